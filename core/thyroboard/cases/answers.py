"""Extract from a case the answers that can be compared with a final diagnosis."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from thyroboard.cases.derived_index import get_patient_id
from thyroboard.cases.diagnoses import MALIGNANCY, PTC_NUCLEI, PTC_OR_NIFTP, QUESTIONS, Question
from thyroboard.cases.recording import reopen_result
from thyroboard.cases.repository import read_library_file
from thyroboard.cases.schema import Case, Nodule, Result
from thyroboard.cytology.bands import MIN_NUCLEI
from thyroboard.errors import InputError
from thyroboard.estimators.image_models import AnyClassifier, DeepModel
from thyroboard.estimators.model import DIGEST_LENGTH, TabularModel
from thyroboard.histology.api import PATCHY
from thyroboard.modality import MODALITIES, get_modality
from thyroboard.registry import list_classifiers
from thyroboard.runtime.cache import build_cache_key
from thyroboard.schema.assessment import (
    TRAINED_MODEL_KEY,
    Assessment,
    FindingCorrection,
    Mark,
    Override,
    Prediction,
)
from thyroboard.training.training_patients import find_training_patients

_GROOVED_PERCENT = 20


class Scale(NamedTuple):
    """Which answers count as negative and as positive. Any other is an abstention."""

    question: Question
    negatives: tuple[str, ...]
    positives: tuple[str, ...]

    def get_call(self, answer: str | None) -> int | None:
        if answer in self.positives:
            return 1
        return 0 if answer in self.negatives else None


_ACR_LEVELS = Scale(MALIGNANCY, ("TR1", "TR2", "TR3"), ("TR4", "TR5"))
_BANDS = Scale(MALIGNANCY, ("low",), ("high",))
_BETHESDA = Scale(MALIGNANCY, ("II",), ("V", "VI"))
_GROOVES = Scale(PTC_NUCLEI, ("no",), ("yes",))
_NUCLEI = Scale(PTC_NUCLEI, ("not PTC-like",), ("PTC-like", PATCHY))
_READER_SCALES = {
    "ultrasound": _ACR_LEVELS,
    "report": _BETHESDA,
    "cytology": _GROOVES,
    "histology": _NUCLEI,
}


class Measure(NamedTuple):
    """One of the software's answers. It is a prediction's, or else `read_answer` returns it."""

    title: str
    scale: Scale
    prediction_key: str = ""
    read_answer: Callable[[Result], str | None] = lambda _: None
    applies_to: Callable[[Result], object] = lambda result: result.inputs


def _read_acr_level(result: Result) -> str | None:
    """Return the level, or the lowest of a range whose ends give the same call."""
    score = result.observations.imaging
    assert score
    low, high = f"TR{score.acr_level_min}", f"TR{score.acr_level_max}"
    return low if _ACR_LEVELS.get_call(low) == _ACR_LEVELS.get_call(high) else None


def _read_groove_candidates(result: Result) -> str | None:
    values = result.study.assessment.measurements if result.study.assessment else {}
    percent = values.get("grooved_percent_before_review")
    if percent is None or (values.get("nuclei_kept_before_review") or 0) < MIN_NUCLEI:
        return None
    return "yes" if percent >= _GROOVED_PERCENT else "no"


_ACR_MEASURE = Measure(
    "ACR TI-RADS level",
    _ACR_LEVELS,
    read_answer=_read_acr_level,
    applies_to=lambda result: result.observations.imaging,
)
MEASURES = {  # by kind of result
    "radiology": (_ACR_MEASURE,),
    "ultrasound": (
        _ACR_MEASURE,
        Measure("Image network", _BANDS, "image_malignancy"),
        Measure("Radiomic model", _BANDS, "radiomic_malignancy"),
    ),
    "report": (
        Measure(
            "Bethesda category",
            _BETHESDA,
            read_answer=lambda result: result.summary.call,
            applies_to=lambda r: r.observations.bethesda and not r.observations.is_molecular_report,
        ),
        Measure(
            "Likelihood ratio",
            Scale(PTC_OR_NIFTP, ("favours NIFTP",), ("favours classic PTC",)),
            "ptc_vs_niftp",
            applies_to=lambda result: not result.observations.is_molecular_report,
        ),
    ),
    "cytology": (
        Measure(
            "Grooves, as reviewed",
            _GROOVES,
            read_answer=lambda result: result.summary.call,
            applies_to=lambda result: result.study.corrections,
        ),
        Measure(
            "Groove candidates, before review",
            _GROOVES,
            read_answer=_read_groove_candidates,
            applies_to=lambda r: (
                not (r.slide or r.study.model_digest or r.study.settings.get("threshold"))
            ),
        ),
    ),
    "histology": (Measure("Nuclear score", _NUCLEI, "nuclear_score"),),
}
# The corrections that give the user's own verdict. A drawn region only says where to look.
_VERDICT_TYPES = {"histology": (Override, Mark), "report": (FindingCorrection,)}


class Answer(NamedTuple):
    kind: str
    rater: str  # a measure's title, a model's name or a reader
    is_reader: bool
    model_digest: str  # "" for a reader or a published scale, or if nothing could be assessed
    classes: tuple[str, str]  # a key of `QUESTIONS`
    answer: str | None
    call: int | None  # an index of `classes`, or None for an abstention
    is_training_patient: bool = False
    is_original_unknown: bool = False  # it was overruled, and cannot be reproduced


def classify_result(case: Case, result: Result) -> bool | None:
    """Return whether `result` is generated, or None for an example in a real patient's case."""
    if case.generated or not result.generated:
        return case.generated
    return None if any(r.inputs and not r.generated for r in case.iter_results()) else True


def compute_input_key(case: Case, result: Result) -> str:
    """Return a key that is equal for copies of a result in two cases.

    Short texts and forms repeat by chance, so their keys include the case's label.
    """
    owner = "" if result.study.sources else case.label if result.inputs else case.id
    selection = result.study.settings.get("nodule"), result.study.settings.get("candidate")
    return build_cache_key(result.kind, sorted(result.inputs), selection, owner)[:16]


def iter_software_answers(case: Case, result: Result) -> Iterator[Answer]:
    """Yield each answer of `result`, as it was before the user overruled anything."""
    if result.kind not in MEASURES or result.study.assessment is None:
        return
    stored = result.study.assessment
    has_model = result.study.model_digest or stored.find_prediction(TRAINED_MODEL_KEY)
    models = {model.digest: model for model in list_classifiers().values()} if has_model else {}
    originals = _predict_without_verdicts(result, stored, models)

    def convert_prediction(rater: str, scale: Scale, prediction: Prediction) -> Answer:
        model = models.get(prediction.model_digest)
        original = originals.get((prediction.key, prediction.model_digest))
        is_seen = stored.measurements.get("is_training_scan") or (
            model and _is_training_patient(model, case, result)
        )
        return _build_answer(result, rater, scale, original.answer if original else None)._replace(
            model_digest=prediction.model_digest,
            is_training_patient=bool(is_seen),
            is_original_unknown=original is None,
        )

    for measure in MEASURES[result.kind]:
        if not measure.applies_to(result):
            continue
        if not measure.prediction_key:
            yield _build_answer(result, measure.title, measure.scale, measure.read_answer(result))
        elif prediction := stored.find_prediction(measure.prediction_key):
            is_chosen = prediction.model_digest == result.study.model_digest
            rater = prediction.model if is_chosen else measure.title
            yield convert_prediction(rater, measure.scale, prediction)
        elif stored.status != "assessed":
            yield _build_answer(result, measure.title, measure.scale, None)
    for prediction in stored.predictions:
        # Without its model, a prediction's training patients cannot be excluded.
        model = models.get(prediction.model_digest) if prediction.key == TRAINED_MODEL_KEY else None
        if model and (question := QUESTIONS.get(model.card.classes)):
            scale = Scale(question, question.classes[:1], question.classes[1:])
            yield convert_prediction(prediction.model, scale, prediction)


def iter_reader_answers(nodule: Nodule, kind: str) -> Iterator[Answer]:
    """Yield the calls that were made blind. An override or a checklist entry is not one."""
    for reader, calls in nodule.calls.items():
        if (answer := calls.get(kind)) and (scale := _READER_SCALES.get(kind)):
            yield Answer(
                kind, reader, True, "", scale.question.classes, answer, scale.get_call(answer)
            )


def select_latest_results(nodule: Nodule, kind: str) -> list[Result]:
    """Return the nodule's results of `kind`, the latest first and any that failed last."""
    results = reversed(nodule.select_results(kind).values()) if kind in MODALITIES else ()
    return sorted(
        results, key=lambda r: bool(r.study.assessment and r.study.assessment.status != "assessed")
    )


def _build_answer(result: Result, rater: str, scale: Scale, answer: str | None) -> Answer:
    classes = scale.question.classes
    return Answer(result.kind, rater, False, "", classes, answer, scale.get_call(answer))


def _is_training_patient(model: AnyClassifier, case: Case, result: Result) -> bool:
    """Match the patient by case ID or label, by an image's digest, or by an image's features."""
    identifiers = pd.Series([get_patient_id(case.id), case.label])
    if find_training_patients(model, identifiers).is_training_patient.any():
        return True
    if isinstance(model, DeepModel):
        return any(digest[:DIGEST_LENGTH] in model.results.trained for digest in result.inputs)
    if isinstance(model, TabularModel) and result.study.sources and result.study.assessment:
        rows, names = model.results.rows, [feature.name for feature in model.card.features]
        tables = result.study.assessment.measurements, result.profile and result.profile.values
        own_rows = (np.array([t.get(name) for name in names], float) for t in tables if t)
        return any(np.isclose(rows, row, equal_nan=True).all(axis=1).any() for row in own_rows)
    return False


def _predict_without_verdicts(
    result: Result, assessment: Assessment, models: Mapping[str, AnyClassifier]
) -> dict[tuple[str, str], Prediction]:
    """Return the predictions by key and model digest, from the stored evidence if overruled.

    One that this release cannot reproduce is missing.
    """
    verdict_types = _VERDICT_TYPES.get(result.kind, ())
    kept = tuple(c for c in result.study.corrections if not isinstance(c, verdict_types))
    if kept != result.study.corrections:
        used = [models[p.model_digest] for p in assessment.predictions if p.model_digest in models]
        modality = get_modality(result.kind)
        try:
            study = replace(reopen_result(result, read_library_file), corrections=kept)
            assessment = modality.analyze(modality.measure(study, used), used)
        except InputError, KeyError:  # a file is missing, or older evidence lacks a column
            return {}
    return {(own.key, own.model_digest): own for own in assessment.predictions}
