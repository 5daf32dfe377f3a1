"""Adapt the bundled nodule classifier to a cohort, and evaluate one on held-out patients."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from thyroboard.errors import InputError
from thyroboard.estimators.bands import choose_thresholds, measure_bands
from thyroboard.estimators.image_models import (
    Head,
    NoduleCard,
    NoduleModel,
    NodulePredictor,
    References,
    compute_residuals,
    fit_outlier_detector,
)
from thyroboard.estimators.model import HeldOut
from thyroboard.estimators.serialization import finalize_model
from thyroboard.networks import require_torch
from thyroboard.runtime.cache import get_checkpoint_path
from thyroboard.runtime.distributed import map_distributed
from thyroboard.runtime.parallel import Progress, count_workers, map_parallel
from thyroboard.schema.assessment import check_basis
from thyroboard.stats.metrics import estimate_metrics
from thyroboard.training.dataset import group_cases
from thyroboard.training.external_validation import ExternalValidation, encode_known_labels
from thyroboard.training.links import save_links
from thyroboard.training.model_selection import format_duration
from thyroboard.training.recipe import Recipe
from thyroboard.training.review import Review, check_trainable, require_images
from thyroboard.training.splits import split_holdout
from thyroboard.training.trainer import collect_card_fields, infer_basis
from thyroboard.training.training_patients import (
    ALL_PATIENTS_TRAINED,
    find_training_patients,
    hash_patients,
)
from thyroboard.ultrasound import malignancy, views
from thyroboard.ultrasound.analysis import NETWORK_DIRECTORY, load_bundled_network
from thyroboard.ultrasound.augmentation import BoxedNodule, build_classifier_batch
from thyroboard.ultrasound.cohorts import measure_entry

Stage = Callable[[str], Progress | None]  # given a title
ENCODER_DIRECTORY = NETWORK_DIRECTORY / "encoder"
_CAVEAT = "Trained on one cohort. Accuracy falls elsewhere, so the ratio is shrunk."
_EMBEDDING_SIZE = 48
_RESIDUAL_MARGIN = 1.25  # over the largest residual of a validation still
_BATCH_SIZE = 16
_LEARNING_RATE = 2e-4
_CORE_S_PER_IMAGE, _CORE_S_PER_STEP = 0.25, 2.0


@dataclass(frozen=True, eq=False)
class NoduleSample:
    """A cohort's usable stills. `case_indices` has each still's row in `cases`."""

    cases: pd.DataFrame
    case_indices: np.ndarray
    crops: Sequence[np.ndarray]
    boxed: Sequence[BoxedNodule] = ()
    notices: Sequence[str] = ()

    @property
    def labels(self) -> np.ndarray:
        return self.cases["label"].eq("malignant").to_numpy(int)

    @property
    def patients(self) -> np.ndarray:
        return pd.factorize(self.cases["group"])[0]

    def select_stills(self, *case_sets: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.case_indices, np.concatenate(case_sets)))

    def pool_stills(self, values: np.ndarray) -> np.ndarray:
        """Return each case's mean of the stills' `values`."""
        return pd.DataFrame(values).groupby(self.case_indices).mean().to_numpy(float)


class CaseSplit(NamedTuple):
    training: np.ndarray
    validation: np.ndarray  # chooses the checkpoint and the bands' thresholds
    test: np.ndarray  # gives the card's figures and the likelihood ratios


def load_sample(review: Review, progress: Progress | None = None) -> NoduleSample:
    """Outline and crop the nodule in each of the cohort's images."""
    require_images(review)
    entries = review.entries.reset_index(drop=True)
    outcomes = list(map_distributed(_crop_entry, entries.to_dict("records"), progress))
    usable = [outcome for outcome in outcomes if isinstance(outcome, tuple)]
    notices = [
        f"{name} is left out. {outcome}"
        for name, outcome in zip(entries["name"], outcomes, strict=True)
        if not isinstance(outcome, tuple)
    ]
    if not usable:
        raise InputError(f"No image is usable. {notices[0]}")
    entries = entries[[isinstance(outcome, tuple) for outcome in outcomes]]
    crops, boxed = zip(*usable, strict=True)
    cases = group_cases(entries).reset_index()
    return NoduleSample(cases, pd.factorize(entries["case"])[0], crops, boxed, notices)


def _crop_entry(entry: dict) -> tuple[np.ndarray, BoxedNodule] | str:
    scan, nodule = measure_entry(entry)
    if nodule.rejection:
        return nodule.rejection
    crop = malignancy.crop_nodule(scan.source, nodule)
    boxed = malignancy.isolate_nodule(scan.source, nodule)
    # Keep only what augmentation can reach, so that memory does not grow with the frame's size.
    left, top, right, bottom = views.expand_box(crop.window, 0.3).clip(0).astype(int)
    grey = boxed.grey[top:bottom, left:right].copy()
    return crop.rgb, replace(boxed, grey=grey, box=np.subtract(boxed.box, [left, top] * 2))


def compute_vectors(
    onnx: bytes, crops: Sequence[np.ndarray], progress: Progress | None = None
) -> np.ndarray:
    def compute_vector(crop: np.ndarray) -> np.ndarray:
        return malignancy.compute_feature_map(onnx, crop).mean(axis=(0, 1))

    return np.array(list(map_parallel(compute_vector, crops, progress)))


def _find_seen_cases(model: NoduleModel, sample: NoduleSample, vectors: np.ndarray) -> np.ndarray:
    """Return whether each case's patient has a scan that `model` was fitted to."""
    is_seen = [malignancy.is_reference_scan(model, vector) for vector in vectors]
    return np.isin(sample.patients, sample.patients[sample.case_indices[is_seen]])


def train_nodule_model(
    review: Review,
    recipe: Recipe,
    name: str,
    preset: str,
    seed: int = 0,
    stage: Stage = lambda _: None,
) -> tuple[NoduleModel, list[str]]:
    """Return the model and the notices to show beside its figures, and store its links."""
    settings = recipe.presets[preset].settings
    check_classes(review, recipe)
    infer_basis(review.entries)  # refuse a mixed cohort before the work
    if settings:
        require_torch()
    sample, bundled = load_sample(review, stage("Outlining")), load_bundled_network()
    onnx, notices = bundled.onnx, list(sample.notices)
    vectors = compute_vectors(onnx, sample.crops, stage("Encoding"))
    is_seen = _find_seen_cases(bundled, sample, vectors)
    if is_seen.any():
        notices.append(
            f"The bundled network has learned from {is_seen.sum():,} of these cases' patients, so "
            "they are used for training only."
        )
    split = _split_cases(sample, is_seen, seed)
    if settings:
        identity = review.entries[["digest", "mask", "label", "group"]].to_csv(), preset, seed
        onnx, head = _fine_tune(sample, split, settings, seed, identity, stage("Training"))
        vectors = compute_vectors(onnx, sample.crops, stage("Encoding again"))
    else:
        training = split.training
        head = _refit_head(bundled, sample.pool_stills(vectors)[training], sample.labels[training])
    library = "torch" if settings else "scikit-learn"
    card_fields = collect_card_fields(recipe, preset, review.classes, sample.cases, library) | {
        "name": name,
        "seed": seed,
        "unit": review.unit,
        "columns": review.key_columns,
        "network": f"{bundled.card.network}, then adapted to this cohort",
        "caveat": _CAVEAT,
    }
    model = build_nodule_model(onnx, head, sample, vectors, split, card_fields)
    model = finalize_model(model)
    save_links(model, sample.cases.iloc[split.test], sample.cases["patient"].drop(split.test))
    return model, notices


def check_classes(review: Review, recipe: Recipe) -> None:
    if review.classes != tuple(recipe.classes):
        raise InputError(
            "This recipe needs the classes “benign” and “malignant”, with malignant as the "
            "positive one. Assign each diagnosis to one of them (--class DIAGNOSIS=CLASS)."
        )


def describe_duration(review: Review, recipe: Recipe, preset: str) -> str:
    step_count = recipe.presets[preset].settings.get("steps", 0)
    core_s = len(review.entries) * _CORE_S_PER_IMAGE + step_count * _CORE_S_PER_STEP
    return f"Without a GPU it should take {format_duration(core_s / count_workers())}."


def _split_cases(sample: NoduleSample, is_seen: np.ndarray, seed: int) -> CaseSplit:
    labels, patients, unseen = sample.labels, sample.patients, np.flatnonzero(~is_seen)
    try:
        check_trainable(sample.cases.iloc[unseen])
    except InputError as error:
        seen_note = "Scans that the bundled network learned from do not count."
        raise InputError(f"{error} {seen_note}" if is_seen.any() else str(error)) from None
    rest, test = (unseen[part] for part in split_holdout(labels[unseen], patients[unseen], 4, seed))
    training, validation = (
        rest[part] for part in split_holdout(labels[rest], patients[rest], 4, seed)
    )
    return CaseSplit(np.r_[training, np.flatnonzero(is_seen)], validation, test)


def _refit_head(bundled: NoduleModel, vectors: np.ndarray, labels: np.ndarray) -> Head:
    """Fit a ridge correction to the bundled head, which a small cohort then changes little."""
    from sklearn.linear_model import LogisticRegression

    head, detector = bundled.predictor.head, bundled.predictor.outlier_detector
    feature_scale = len(detector.means) ** -0.5

    def build_design(rows: np.ndarray) -> np.ndarray:
        return np.c_[
            bundled.compute_log_odds(rows), feature_scale * detector.standardize_vectors(rows)
        ]

    regression = LogisticRegression(class_weight="balanced").fit(build_design(vectors), labels)
    # Every step is linear, so the zero and unit vectors read off the bias and the weights.
    probes = np.vstack([np.zeros(len(detector.means)), np.eye(len(detector.means))])
    scores = regression.decision_function(build_design(probes))[:, None] * [-0.5, 0.5]
    return head.model_copy(update={"weights": scores[1:] - scores[0], "biases": scores[0]})


def _fine_tune(
    sample: NoduleSample,
    split: CaseSplit,
    settings: Any,
    seed: int,
    identity: object,
    progress: Progress | None,
) -> tuple[bytes, Head]:
    from thyroboard.networks.architectures import compute_smoothed_class_loss
    from thyroboard.networks.training import Predict, Schedule, Task, train_network

    labels = sample.labels[sample.case_indices]
    training, validation = (
        sample.select_stills(split.training),
        sample.select_stills(split.validation),
    )

    def compute_log_likelihood(predict: Predict) -> float:
        scores = np.array([predict(sample.crops[index][None])[0, 0, 0] for index in validation])
        return float(np.log(softmax(scores, axis=1)[range(len(scores)), labels[validation]]).mean())

    nodules = [sample.boxed[index] for index in training]
    build_batch = functools.partial(
        build_classifier_batch, nodules, labels[training], _BATCH_SIZE, seed
    )
    checkpoint = get_checkpoint_path("nodule", identity)
    network = train_network(
        load_bundled_encoder,
        Task(build_batch, compute_smoothed_class_loss, compute_log_likelihood),
        Schedule(settings["steps"], _LEARNING_RATE, validations=settings["validations"], seed=seed),
        checkpoint,
        progress=progress,
    )
    checkpoint.unlink()
    return export_classifier(network)


def load_bundled_encoder() -> Any:
    """Return the bundled network as a torch module."""
    from thyroboard.networks.architectures import PatchClassifier

    return PatchClassifier(str(ENCODER_DIRECTORY), classes=2, pretrained=True, dropout=0.1)


def export_classifier(network: Any) -> tuple[bytes, Head]:
    """Return a torch classifier as the ONNX network of its feature map, and its linear head."""
    from thyroboard.networks.architectures import FeatureMap, MirrorAverage
    from thyroboard.networks.training import export_onnx

    feature_map = FeatureMap(network)
    weights, biases = feature_map.get_head_weights()
    head = Head(weights=weights, biases=biases, pooling="mean", plausible_from=0 * biases)
    return export_onnx(MirrorAverage(feature_map), views.CLASSIFIER_PX), head


def build_nodule_model(
    onnx: bytes,
    head: Head,
    sample: NoduleSample,
    vectors: np.ndarray,
    split: CaseSplit,
    card_fields: dict[str, Any],
) -> NoduleModel:
    """Give a trained network its bands, test figures and references. `vectors` is by still."""
    scores, labels, patients = (
        head.compute_scores(sample.pool_stills(vectors)),
        sample.labels,
        sample.patients,
    )
    log_odds, probabilities = scores[:, 1] - scores[:, 0], softmax(scores, axis=1)
    _, validation, test = split
    thresholds = choose_thresholds(labels[validation], log_odds[validation])
    known = sample.select_stills(split.training, validation)
    detector = fit_outlier_detector(vectors[known])
    standardized = detector.standardize_vectors(vectors)
    components = np.linalg.svd(standardized[sample.select_stills(split.training)], False).Vh
    projection = components[:_EMBEDDING_SIZE].T.round(4)
    residuals = compute_residuals(standardized[sample.select_stills(validation)], projection)
    embeddings = _normalize_embeddings(standardized[known] @ projection)
    test_embeddings = _normalize_embeddings(sample.pool_stills(standardized)[test] @ projection)
    return NoduleModel(
        NoduleCard(
            **card_fields,
            metrics=estimate_metrics(labels[test], probabilities[test], patients[test]),
        ),
        NodulePredictor(
            head=head,
            outlier_detector=detector,
            bands=measure_bands(thresholds, labels[test], log_odds[test], patients[test]),
        ),
        HeldOut(
            labels=labels[test],
            patients=patients[test],
            diagnoses=tuple(sample.cases["diagnosis"].iloc[test]),
            folds=np.zeros(len(test), int),
            probabilities=probabilities[test],
            patient_hashes=hash_patients(sample.cases["patient"].drop(test)),
        ),
        onnx,
        References(
            projection=projection,
            max_residual=_RESIDUAL_MARGIN * residuals.max(),
            embeddings=embeddings,
            labels=labels[sample.case_indices[known]],
            test_embeddings=test_embeddings,
        ),
    )


def _normalize_embeddings(embeddings: np.ndarray) -> np.ndarray:
    return (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).round(3)


def run_nodule_trial(
    model: NoduleModel, review: Review, stage: Stage = lambda _: None, new_patients: bool = False
) -> ExternalValidation:
    """Evaluate `model` on another cohort, without the patients whose scans it was fitted to."""
    sample = load_sample(review, stage("Outlining"))
    if decline_reason := check_basis(model.card.basis, sample.cases["generated"]):
        raise InputError(decline_reason)
    labels = encode_known_labels(model.card.classes, sample.cases["label"])
    vectors = compute_vectors(model.onnx, sample.crops, stage("Classifying"))
    overlap = find_training_patients(model, sample.cases["patient"], new_patients)
    is_new = ~(_find_seen_cases(model, sample, vectors) | overlap.is_training_patient)
    notices = [*overlap.notices, *sample.notices]
    if not is_new.any():
        raise InputError(ALL_PATIENTS_TRAINED)
    if not is_new.all():
        notices.insert(0, overlap.describe_exclusion(int((~is_new).sum()), "cases"))
    if outlier_count := model.find_outliers(vectors).sum():
        notices.append(
            f"{outlier_count:,} images are so unlike its own that it would decline them in use. "
            "They are counted here."
        )
    scores = model.predictor.head.compute_scores(sample.pool_stills(vectors)[is_new])
    estimates = estimate_metrics(labels[is_new], softmax(scores, axis=1), sample.patients[is_new])
    return ExternalValidation(
        model=model.card.name,
        model_digest=model.digest,
        basis=infer_basis(sample.cases),
        refitted=False,
        unit=review.unit,
        cases=int(is_new.sum()),
        excluded_cases=int((~is_new).sum()),
        metrics={"auc": None, "kappa": None} | {name: e.value for name, e in estimates.items()},
        estimates=estimates,
        shifts=[],
        notices=notices,
    )
