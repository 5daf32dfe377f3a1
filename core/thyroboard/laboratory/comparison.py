"""Compare a model from the library with the bundled rule, on the same held-out patients."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from thyroboard.cases.answers import MEASURES, Measure
from thyroboard.cytology.detection import run_detector
from thyroboard.cytology.fields import read_fields
from thyroboard.estimators.image_models import AnyClassifier, Detector
from thyroboard.estimators.serialization import AnyModel
from thyroboard.laboratory.examples import Example, list_reviewed_fields, open_study
from thyroboard.modality import get_modality
from thyroboard.paths import ensure_private_directory, get_home, write_atomically
from thyroboard.runtime.parallel import Progress, map_parallel
from thyroboard.schema.assessment import Estimate, Override, Record
from thyroboard.stats.intervals import bootstrap_intervals

MIN_PATIENTS_PER_CLASS = 10
MIN_DETECTOR_PATIENTS = 5  # with a groove
_CHANCE_SCORE = 0.5


class Comparison(Record):
    """Both scores on the same held-out patients. It holds no patient's data."""

    bundled_title: str
    metric: str
    patient_count: int
    local: Estimate
    bundled: Estimate
    difference: Estimate
    decline_reason: str | None  # why the model is not offered as the default

    def format_summary(self) -> str:
        return (
            f"On {self.patient_count:,} held-out patients, the {self.metric} is "
            f"{self.local.format_interval('.0%')}, against {self.bundled.format_interval('.0%')} "
            f"for the bundled {self.bundled_title}. "
            f"{self.decline_reason or 'This model is better.'}"
        )


def save_comparison(model: AnyModel, comparison: Comparison) -> None:
    ensure_private_directory("defaults")
    write_atomically(_get_path(model), comparison.model_dump_json().encode())


def load_comparison(model: AnyModel) -> Comparison | None:
    with suppress(OSError, ValueError):
        return Comparison.model_validate_json(_get_path(model).read_bytes())
    return None


def _get_path(model: AnyModel) -> Path:
    return get_home() / "defaults" / f"{model.digest}.json"


def compare_classifier(
    model: AnyClassifier, held_out: Sequence[Example], progress: Progress | None = None
) -> Comparison | None:
    """Compare on `held_out`, in the order of the model's results. None if no rule is comparable."""
    measures = (
        measure
        for measure in MEASURES.get(model.card.modality, ())
        if measure.prediction_key and measure.scale.question.classes == model.card.classes
    )
    measure = next(measures, None)
    if measure is None:
        return None
    calls = map_parallel(
        lambda example: _compute_bundled_call(example, measure), held_out, progress
    )
    results = model.results
    return compare_calls(
        measure.title.lower(),
        results.labels,
        model.held_out_answers,
        np.array(list(calls)),
        results.patients,
    )


def _compute_bundled_call(example: Example, measure: Measure) -> int:
    """Apply today's rule to the input that the model was given. An abstention is -1."""
    assert example.result
    study = open_study(example.result)
    kept = tuple(own for own in study.corrections if not isinstance(own, Override))
    assessment = get_modality(example.result.kind).analyze(replace(study, corrections=kept))
    prediction = assessment.find_prediction(measure.prediction_key)
    call = measure.scale.get_call(prediction.answer if prediction else None)
    return -1 if call is None else call


def compare_calls(
    bundled_title: str,
    labels: np.ndarray,
    local_calls: np.ndarray,
    bundled_calls: np.ndarray,
    patients: np.ndarray,
) -> Comparison:
    """Compare balanced accuracies, in which an abstention (-1) scores as a guess would."""
    scores = [
        np.where(own < 0, _CHANCE_SCORE, own == labels) for own in (local_calls, bundled_calls)
    ]

    def compute_scores(weights: np.ndarray) -> dict[str, float]:
        by_class = np.array([weights * (labels == label) for label in (0, 1)])
        local, bundled = (np.mean(by_class @ own / by_class.sum(axis=1)) for own in scores)
        return {"local": local, "bundled": bundled, "difference": local - bundled}

    estimates, decline_reason = bootstrap_intervals(compute_scores, patients), None
    local_misses, bundled_misses = (
        np.count_nonzero((labels == 1) & (own == 0)) for own in (local_calls, bundled_calls)
    )
    if min(len(set(patients[labels == label])) for label in (0, 1)) < MIN_PATIENTS_PER_CLASS:
        decline_reason = (
            f"A default needs {MIN_PATIENTS_PER_CLASS} held-out patients in each class."
        )
    elif _get_lower_bound(estimates["local"]) <= _CHANCE_SCORE:
        decline_reason = "This model is not clearly better than a guess."
    comparison = _build_comparison(
        bundled_title, "balanced accuracy", estimates, patients, decline_reason
    )
    if comparison.decline_reason or local_misses <= bundled_misses:
        return comparison
    reason = f"But it has more false negatives: {local_misses:,} against {bundled_misses:,}."
    return comparison.model_copy(update={"decline_reason": reason})


def compare_detector(
    detector: Detector, held_out: Sequence[Example], progress: Progress | None = None
) -> Comparison:
    """Compare the candidates that each proposes with the reviewed grooves, nucleus by nucleus."""
    counts = np.array(
        list(map_parallel(lambda one: _count_grooves(one, detector), held_out, progress))
    )
    patients = np.array([example.patient for example in held_out])

    def compute_scores(weights: np.ndarray) -> dict[str, float]:
        matched_counts, total_counts = np.tensordot(weights, counts, 1).T
        local, bundled = 2 * matched_counts / total_counts.clip(1)
        return {"local": local, "bundled": bundled, "difference": local - bundled}

    decline_reason = None
    if len(set(patients)) < MIN_DETECTOR_PATIENTS:
        decline_reason = f"A default needs {MIN_DETECTOR_PATIENTS} held-out patients."
    estimates = bootstrap_intervals(compute_scores, patients)
    return _build_comparison("groove score", "F1 score", estimates, patients, decline_reason)


def _count_grooves(example: Example, detector: Detector) -> np.ndarray:
    """Return, for the detector and the rule, the true candidates and all candidates and grooves."""
    assert example.result
    study = open_study(example.result)
    study = run_detector(replace(study, settings=study.settings | {"threshold": 0.0}), detector)
    detected = read_fields(study, study.network_outputs.get(detector.digest))
    detected_by_digest, counts = {own.source.digest: own for own in detected}, np.zeros((2, 2))
    for field in list_reviewed_fields(study):
        for index, proposer in enumerate((detected_by_digest[field.source.digest], field)):
            is_proposed = proposer.counted["software_grooved"]
            counts[index] += (
                is_proposed[is_proposed.index.isin(field.grooved.index)].sum(),
                is_proposed.sum() + len(field.grooved),
            )
    return counts


def _build_comparison(
    bundled_title: str,
    metric: str,
    estimates: dict[str, Estimate],
    patients: np.ndarray,
    decline_reason: str | None,
) -> Comparison:
    if not decline_reason and _get_lower_bound(estimates["difference"]) <= 0:
        decline_reason = "This model is not clearly better."
    return Comparison(
        bundled_title=bundled_title,
        metric=metric,
        patient_count=len(set(patients)),
        decline_reason=decline_reason,
        **estimates,
    )


def _get_lower_bound(estimate: Estimate) -> float:
    return estimate.value if estimate.low is None else estimate.low
