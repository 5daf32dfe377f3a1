"""From a nodule's measured stills and the user's descriptors to an assessment."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from thyroboard.estimators.bands import BANDS, Bands
from thyroboard.estimators.image_models import NoduleModel
from thyroboard.estimators.model import TabularModel, TrainedModel
from thyroboard.estimators.serialization import as_kind, load_any, load_model
from thyroboard.explain.shapley import check_applicability, predict_case
from thyroboard.modality import Models, select_model
from thyroboard.paths import BUNDLED_MODELS
from thyroboard.schema.assessment import (
    Assessment,
    Corrections,
    Estimate,
    FieldResult,
    Prediction,
)
from thyroboard.stats.bayes import compute_posttest_probability
from thyroboard.stats.logistic import compute_logistic
from thyroboard.ultrasound import malignancy
from thyroboard.ultrasound.guidelines import Descriptors, apply_guidelines, assess_descriptors
from thyroboard.ultrasound.measurement import MeasuredNodule
from thyroboard.ultrasound.outliner import compute_outliner_digest
from thyroboard.ultrasound.radiomics import NATIVE_EXTRACTOR, RESAMPLED_EXTRACTOR
from thyroboard.ultrasound.scans import Scan, UltrasoundSettings

IMAGE_KEY, RADIOMIC_KEY = "image_malignancy", "radiomic_malignancy"
NETWORK_DIRECTORY = BUNDLED_MODELS / "malignancy"
COMPANION_DIRECTORY = BUNDLED_MODELS / "malignancy-radiomics"
FOLLICULAR = ("generated-shin-ann", "generated-shin-svm")
CHILD = "This is a child, and the model is for adults."
LOW_BAND_CONFLICT = (
    "The image's band is low, but a guideline advises FNA. The guideline's advice stands."
)
_TRAINING_SCAN = "The model learned from this very scan, so this is no test of it."
_COMPANION_CAVEAT = "It is weaker than the network, and depends more on the machine's settings."
_ISOECHOIC_RATIOS = (0.85, 1.15)  # this project's own bounds, for a suggestion only


@dataclass(frozen=True, eq=False)
class Still:
    scan: Scan
    nodule: MeasuredNodule
    output: malignancy.NetworkOutput | None  # None if the nodule was rejected


class BandedAnswer(NamedTuple):
    prediction: Prediction
    measurements: dict[str, float | None]


@functools.cache
def load_bundled_model(name: str) -> TabularModel:
    return load_model(BUNDLED_MODELS / name)


@functools.cache
def load_bundled_network() -> NoduleModel:
    return as_kind(load_any(NETWORK_DIRECTORY), NoduleModel)


@functools.cache
def load_companion() -> tuple[TabularModel, Bands]:
    """Load the radiomic model of malignancy, and the bands of its probability."""
    bands = Bands.model_validate_json((COMPANION_DIRECTORY / "bands.json").read_bytes())
    return load_model(COMPANION_DIRECTORY), bands


def select_network(models: Models) -> NoduleModel:
    """Return the user's nodule classifier among `models`, or else the bundled one."""
    return select_model(models, NoduleModel) or load_bundled_network()


def select_tabular_model(models: Models) -> TabularModel | None:
    """Return the user's radiomic model. The companion is left out: it answers by band instead."""
    model = select_model(models, TabularModel)
    return None if model and is_companion(model) else model


def is_companion(model: TrainedModel) -> bool:
    return (
        model.feature_extractor == RESAMPLED_EXTRACTOR
        and model.digest == load_companion()[0].digest
    )


def select_main_still(stills: Sequence[Still]) -> Still:
    """Return the assessable still in which the nodule is largest, in millimetres where known."""

    def rank_still(still: Still) -> tuple[bool, float, float]:
        nodule = still.nodule
        area_px = nodule.outline.area if nodule.outline else 0
        return not nodule.rejection, nodule.measurements.get("longest_diameter_mm") or 0, area_px

    return max(stills, key=rank_still)


def suggest_descriptors(nodule: MeasuredNodule, transverse: bool) -> dict[str, Any]:
    """Return the descriptors that the measurements suggest. Shape needs a `transverse` view."""
    suggestions: dict[str, Any] = {}
    if (size_mm := nodule.measurements.get("longest_diameter_mm")) and 0.1 <= size_mm <= 300:
        suggestions["size_mm"] = round(size_mm, 1)
    if ratio := nodule.measurements.get("echogenicity_ratio"):
        low, high = _ISOECHOIC_RATIOS
        suggestions["echogenicity"] = "isoechoic"
        if not low <= ratio <= high:
            suggestions["echogenicity"] = "hypoechoic" if ratio < low else "hyperechoic"
    if transverse and (ratio := nodule.measurements.get("taller_than_wide_ratio")):
        suggestions["shape"] = "taller-than-wide" if ratio > 1 else "wider-than-tall"
    return suggestions


def build_feature_row(model: TabularModel, stills: Sequence[Still]) -> np.ndarray:
    """Return the mean features of the assessable `stills`, by the extractor that `model` names."""
    is_resampled = model.feature_extractor == RESAMPLED_EXTRACTOR
    rows = []
    for nodule in (still.nodule for still in stills if not still.nodule.rejection):
        features = nodule.features if is_resampled else nodule.native_features
        rows.append([features.get(feature.name) for feature in model.card.features])
    return np.array(rows, float).mean(axis=0)


def check_tabular_model(model: TabularModel, stills: Sequence[Still], is_child: bool) -> str | None:
    """Return why `model` cannot answer for these stills, or None if it can."""
    if is_child:
        return CHILD
    if model.card.modality != "ultrasound":
        return "This model was not trained on ultrasound images."
    is_resampled = model.feature_extractor == RESAMPLED_EXTRACTOR
    generated = [still.scan.source.generated for still in stills]
    return check_applicability(
        model, generated, RESAMPLED_EXTRACTOR if is_resampled else NATIVE_EXTRACTOR
    )


def predict_with_model(model: TabularModel, stills: Sequence[Still], is_child: bool) -> Prediction:
    decline_reason = check_tabular_model(model, stills, is_child)
    return _predict_row(model, tuple(build_feature_row(model, stills)), decline_reason)


@functools.lru_cache(8)  # the page assesses again after every click
def _predict_row(
    model: TabularModel, row: tuple[float, ...], decline_reason: str | None
) -> Prediction:
    return predict_case(model, np.array(row), decline_reason)


def list_follicular_models(stills: Sequence[Still], is_child: bool) -> list[TabularModel]:
    """Return the bundled adenoma-or-carcinoma models that can answer: none, for a real patient."""
    if not all(still.scan.source.generated for still in stills):
        return []
    models = map(load_bundled_model, FOLLICULAR)
    return [model for model in models if not check_tabular_model(model, stills, is_child)]


def list_usable_outputs(stills: Sequence[Still]) -> list[malignancy.NetworkOutput]:
    return [still.output for still in stills if still.output and not still.output.decline_reason]


def predict_from_image(
    model: NoduleModel, stills: Sequence[Still], settings: UltrasoundSettings
) -> BandedAnswer:
    """Pool the log odds of the assessable `stills` into a band, with its ratio and risk."""
    build_prediction = functools.partial(
        Prediction,
        key=IMAGE_KEY,
        question="Is it malignant, by the image?",
        basis=model.card.basis,
        model=model.card.name,
        model_digest=model.digest,
    )
    outputs = list_usable_outputs(stills)
    if settings.is_child or not outputs:
        reasons = [still.output.decline_reason for still in stills if still.output]
        prediction = build_prediction(
            answer=None, reason=CHILD if settings.is_child else reasons[0]
        )
        return BandedAnswer(prediction, {"malignancy_score": None})
    explanation = malignancy.pool_explanations([output.explanation for output in outputs])
    band = model.predictor.bands.get_band(explanation.output)
    caveats = [model.card.caveat]
    is_training_scan = any(malignancy.is_reference_scan(model, one.vector) for one in outputs)
    if is_training_scan:
        caveats.append(_TRAINING_SCAN)
    if left_out_count := len(stills) - len(outputs):
        caveats.append(f"{left_out_count} of {len(stills)} stills could not be used.")
    ratio = model.predictor.bands.compute_shrunk_ratio(band)
    risk = compute_posttest_probability(settings.pretest_probability, ratio)
    neighbour_labels = model.references.labels[malignancy.find_neighbours(model, outputs)]
    measurements: dict[str, float | None] = {
        "malignancy_score": float(compute_logistic(explanation.output)),
        "pretest_probability": settings.pretest_probability,
        "similar_count": len(neighbour_labels),
        "similar_malignant_count": int(neighbour_labels.sum()),
    }
    if is_training_scan:
        measurements["is_training_scan"] = 1
    for name, estimate in (("likelihood_ratio", ratio), ("malignancy_risk", risk)):
        measurements |= {
            name: estimate.value,
            f"{name}_low": estimate.low,
            f"{name}_high": estimate.high,
        }
    prediction = build_prediction(answer=band, reason=" ".join(caveats), explanation=explanation)
    return BandedAnswer(prediction, measurements)


def describe_risk(assessment: Assessment) -> str | None:
    """Return a sentence with the image's risk and likelihood ratio, or None if it has no band."""
    values: dict[str, Any] = dict(assessment.measurements)
    if values.get("malignancy_risk") is None:
        return None
    risk, ratio = (
        Estimate(value=values[name], low=values[f"{name}_low"], high=values[f"{name}_high"])
        for name in ("malignancy_risk", "likelihood_ratio")
    )
    return (
        f"Risk {risk.format_interval('.1%' if risk.value < 0.02 else '.0%')}, from "
        f"{100 * values['pretest_probability']:g}% before the scan; likelihood ratio "
        f"{ratio.format_interval('.2f' if ratio.value < 1 else '.1f')}."
    )


def predict_from_radiomics(stills: Sequence[Still], is_child: bool) -> Prediction:
    return band_companion_prediction(predict_with_model(load_companion()[0], stills, is_child))


def name_companion_bands(probabilities: np.ndarray) -> np.ndarray:
    """Return the band of each row of the companion's (row, class) `probabilities`."""
    return np.array(BANDS)[np.digitize(probabilities[:, 1], load_companion()[1].thresholds)]


def band_companion_prediction(prediction: Prediction) -> Prediction:
    """Return the companion's band, without its probability, which is at TN5000's prevalence."""
    bands = load_companion()[1]
    changes: dict[str, Any] = {"key": RADIOMIC_KEY, "question": "Is it malignant, by radiomics?"}
    if prediction.explanation:
        changes |= {
            "answer": bands.get_band(prediction.explanation.output),
            "probabilities": None,
            "reason": _COMPANION_CAVEAT,
            "explanation": prediction.explanation.model_copy(update={"scale": "malignancy score"}),
        }
    return prediction.model_copy(update=changes)


def describe_candidate(still: Still) -> list[str]:
    """Return a remark on which nodule was assessed, if the still shows several."""
    count, number = len(still.nodule.candidates), still.scan.settings.candidate or 1
    return [f"This is nodule {number} of {count} found in the scan."] if count > 1 else []


def is_fna_advised(descriptors: Descriptors) -> bool:
    return any(result.advice == "fna" for result in apply_guidelines(descriptors).values())


def analyze(
    stills: Sequence[Still],
    settings: UltrasoundSettings,
    corrections: Corrections = (),
    models: Models = (),
) -> Assessment:
    """Assess one nodule. The guidelines use only the descriptors, never a measurement."""
    main, descriptors = select_main_still(stills), settings.get_descriptors()
    nodule, guided = main.nodule, assess_descriptors(descriptors) if descriptors else None
    measurements = {
        **(guided.measurements if guided else {}),
        **nodule.features,
        **nodule.measurements,
    }
    remarks = list(guided.remarks) if guided else []
    predictions: list[Prediction] = []
    if not nodule.rejection:
        from_image = predict_from_image(select_network(models), stills, settings)
        measurements |= from_image.measurements
        if model := select_tabular_model(models):
            predictions.append(predict_with_model(model, stills, settings.is_child))
        predictions += [from_image.prediction, *(guided.predictions if guided else [])]
        predictions.append(predict_from_radiomics(stills, settings.is_child))
        for model in list_follicular_models(stills, settings.is_child):
            predictions.append(predict_with_model(model, stills, settings.is_child))
        if from_image.prediction.answer == "low" and descriptors and is_fna_advised(descriptors):
            remarks.insert(0, LOW_BAND_CONFLICT)
    if nodule.candidates:
        measurements["nodules_found"] = len(nodule.candidates)
    remarks += describe_candidate(main)
    if nodule.outline and not nodule.mm_per_px:
        remarks.append(nodule.spacing_remark)
    geometry = main.scan.settings.model_dump(mode="json", include={"frame", "frames", "pane"})
    geometry |= {
        "scan_area": nodule.pane,
        "mm_per_px": nodule.mm_per_px,
        "outliner": compute_outliner_digest(),
    }
    return Assessment(
        sources=[still.scan.source.name for still in stills],
        modality="ultrasound",
        status="cannot_assess" if nodule.rejection else "assessed",
        reason=nodule.rejection,
        generated=any(still.scan.source.generated for still in stills),
        settings=geometry | (guided.settings if guided else {}),
        corrections=corrections,
        measurements=measurements,
        predictions=predictions,
        fields=[_describe_still(still) for still in stills] if len(stills) > 1 else [],
        agreement=guided.agreement if guided else [],
        remarks=remarks,
    )


def _describe_still(still: Still) -> FieldResult:
    reason = still.output.decline_reason if still.output else still.nodule.rejection
    score = (
        float(compute_logistic(still.output.explanation.output))
        if still.output and not reason
        else None
    )
    return FieldResult(
        source=still.scan.source.name,
        reason=reason,
        measurements={**still.nodule.measurements, "malignancy_score": score},
    )
