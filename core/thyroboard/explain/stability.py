"""Rerun a study under perturbations that should not matter, and mark the answers that change."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from thyroboard.errors import InputError
from thyroboard.modality import Modality, Models, SummarizedStudy
from thyroboard.runtime.cache import build_cache_key
from thyroboard.runtime.parallel import map_parallel
from thyroboard.schema.assessment import TRAINED_MODEL_KEY, Assessment, Prediction, Stability
from thyroboard.schema.stability import Perturbation, SweepPlan
from thyroboard.schema.study import Study, Sweep, SweepSeries

_MAX_CONCURRENT_PIXELS = 8_000_000  # a larger study is perturbed one copy at a time
_MAX_NAMED_PERTURBATIONS = 3
_SCORE_TOLERANCE = 0.01  # an export masks a scan's frame, which can move its score this much


class SweepStep(NamedTuple):
    sweep: Sweep  # with every point up to this one
    study: Study  # this point's, measured if it could be
    total_count: int  # of the points in the finished sweep


def iter_sweep(modality: Modality, study: Study, models: Models = ()) -> Iterator[SweepStep]:
    """Yield a step for the unchanged study, and then one for each of the modality's perturbations.

    Raises InputError if the modality declares none, or the study cannot be assessed.
    """
    if not (plan := modality.sweep_plan):
        raise InputError("Stability can be tested only for an image.")
    original = modality.measure(plan.select_inputs(study), models)
    baseline = modality.analyze(original, models)
    if baseline.status != "assessed":
        raise InputError(f"There is no answer to test. {baseline.reason}")
    perturbations = plan.list_perturbations(original)

    def assess_perturbed(perturbation: Perturbation) -> tuple[Study, Assessment | None]:
        perturbed = perturbation.apply(original)
        try:
            perturbed = modality.measure(perturbed, models)
        except InputError:  # for example, the magnified image is past the size limit
            return perturbed, None
        return perturbed, modality.analyze(perturbed, models)

    def iter_outcomes() -> Iterator[tuple[Study, Assessment | None]]:
        # The first perturbation has every core to itself, so that its point arrives early.
        is_large = sum(s.rgb.size for s in original.sources) > 3 * _MAX_CONCURRENT_PIXELS
        serial_count = len(perturbations) if is_large else 1
        yield from map(assess_perturbed, perturbations[:serial_count])
        yield from map_parallel(assess_perturbed, perturbations[serial_count:])

    titles = ("no change", *(perturbation.title for perturbation in perturbations))
    assessments = []
    for measured, assessment in chain([(original, baseline)], iter_outcomes()):
        assessments.append(assessment)
        sweep = Sweep(
            sources=tuple(source.digest for source in study.sources),
            fingerprint=_compute_fingerprint(modality, plan, study),
            titles=titles[: len(assessments)],
            series=tuple(_build_series(plan, p, assessments) for p in baseline.predictions),
        )
        yield SweepStep(sweep, measured, len(titles))


def analyze_with_stability(modality: Modality, study: Study, models: Models = ()) -> Assessment:
    """Assess a measured study, and give each prediction that reads the images its stability."""
    assessment = modality.analyze(study, models)
    if assessment.status != "assessed":
        return assessment
    for step in iter_sweep(modality, study, models):
        study = replace(study, sweep=step.sweep)
    return attach_stability(modality, study, assessment)


def get_current_sweep(modality: Modality, study: Study) -> Sweep | None:
    """Return the study's sweep, unless its images, settings or corrections have since changed."""
    sweep, plan = study.sweep, modality.sweep_plan
    if not (sweep and plan) or sweep.sources != tuple(source.digest for source in study.sources):
        return None
    return sweep if sweep.fingerprint == _compute_fingerprint(modality, plan, study) else None


def match_series(
    modality: Modality, study: Study, assessment: Assessment
) -> dict[int, SweepSeries]:
    """Return the series that still describe a prediction of `assessment`, by its index."""
    sweep, plan = get_current_sweep(modality, study), modality.sweep_plan
    if not (sweep and plan):
        return {}
    matches = {}
    for index, prediction in enumerate(assessment.predictions):
        current = _build_series(plan, prediction, [assessment])
        for series in sweep.series:
            if _has_same_baseline(series, current):
                matches[index] = series
    return matches


def attach_stability(modality: Modality, study: Study, assessment: Assessment) -> Assessment:
    """Give each swept prediction its `stability`, and each fragile one a caveat in its `reason`."""
    predictions = list(assessment.predictions)
    for index, series in match_series(modality, study, assessment).items():
        assert study.sweep
        scores = [score for score in series.scores if score is not None]
        stability = Stability(
            min=min(scores, default=None),
            max=max(scores, default=None),
            answer_changes=series.is_fragile,
        )
        reasons = (predictions[index].reason, describe_fragility(study.sweep, series))
        changes = {"stability": stability, "reason": " ".join(filter(None, reasons)) or None}
        predictions[index] = predictions[index].model_copy(update=changes)
    return assessment.model_copy(update={"predictions": predictions})


def mark_summarized_study(
    modality: Modality, study: Study, summarized: SummarizedStudy
) -> SummarizedStudy:
    """Add the study's sweep to its assessment, and each fragile answer to its card's caveats."""
    assessment, summary = summarized.assessment, summarized.summary
    if not (assessment and study.sweep):
        return summarized
    caveats = [
        describe_fragility(study.sweep, series)
        for series in match_series(modality, study, assessment).values()
        if series.subject and series.is_fragile
    ]
    return summarized._replace(
        assessment=attach_stability(modality, study, assessment),
        summary=summary.model_copy(update={"caveats": (*caveats, *summary.caveats)}),
    )


def describe_fragility(sweep: Sweep, series: SweepSeries) -> str:
    """Return the caveat that names what changes the answer of `series`, or "" if nothing does."""
    titles_by_answer: dict[str | None, list[str]] = {}
    for title, answer in zip(sweep.titles, series.answers, strict=True):
        if answer != series.answers[0]:
            titles_by_answer.setdefault(answer, []).append(title)
    clauses = []
    for answer, titles in titles_by_answer.items():
        named = titles[:_MAX_NAMED_PERTURBATIONS]
        if len(titles) > len(named):
            named[-1] = f"{len(titles) - len(named) + 1} other changes"
        outcome = f"becomes “{answer}”" if answer else "is withheld"
        clauses.append(f"{outcome} with {' or '.join(named)}")
    if not clauses:
        return ""
    return f"Fragile: {series.subject or 'this answer'} {', and '.join(clauses)}."


def _build_series(
    plan: SweepPlan, baseline: Prediction, assessments: list[Assessment | None]
) -> SweepSeries:
    """Collect the answer and the score of the prediction `baseline` from each assessment."""
    declared, class_name, scale = plan.scores.get(baseline.key), None, ""
    if declared:
        scale = declared.scale
    elif probabilities := baseline.probabilities:
        class_name = max(probabilities, key=probabilities.__getitem__)
        if len(probabilities) == 2:
            class_name = list(probabilities)[1]
        scale = f"probability of {class_name}"
    elif baseline.explanation:
        scale = baseline.explanation.scale

    def read_point(assessment: Assessment | None) -> tuple[str | None, float | None]:
        predictions = assessment.predictions if assessment else []
        identity = (baseline.key, baseline.model_digest)
        found = next((p for p in predictions if (p.key, p.model_digest) == identity), None)
        if not (assessment and found):
            return None, None
        if declared:
            answer = found.answer if declared.has_categorical_answer else None
            return answer, assessment.measurements[declared.measurement]
        if class_name:
            return found.answer, (found.probabilities or {}).get(class_name)
        return found.answer, found.explanation.output if found.explanation else None

    answers, scores = zip(*map(read_point, assessments), strict=True)
    subject = plan.subjects.get(baseline.key, "")
    if baseline.key == TRAINED_MODEL_KEY:
        subject = f"the answer of {baseline.model}"
    return SweepSeries(
        key=baseline.key,
        model_digest=baseline.model_digest,
        question=baseline.question,
        subject=subject,
        scale=scale,
        answers=answers,
        scores=scores,
    )


def _has_same_baseline(stored: SweepSeries, current: SweepSeries) -> bool:
    if (stored.key, stored.model_digest) != (current.key, current.model_digest):
        return False
    return stored.answers[0] == current.answers[0] and math.isclose(
        stored.scores[0] or 0, current.scores[0] or 0, abs_tol=_SCORE_TOLERANCE
    )


def _compute_fingerprint(modality: Modality, plan: SweepPlan, study: Study) -> str:
    """Digest the swept inputs except the pixels, whose digests change when a case is exported."""
    study = plan.select_inputs(study)
    settings = modality.settings_type(**study.settings).model_dump(mode="json")
    corrections = [one.model_dump(mode="json") for one in study.corrections]
    text = json.dumps([settings, corrections, [s.mpp for s in study.sources]], sort_keys=True)
    for index, source in enumerate(study.sources):
        text = text.replace(source.digest, str(index))
    return build_cache_key(text)
