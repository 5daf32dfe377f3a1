"""The quick step: turn measured nuclei and the user's review into an assessment."""

import hashlib
from dataclasses import dataclass
from functools import partial

from thyroboard.agreement.published import get_published_figures
from thyroboard.cytology.bands import RULES, GrooveCount, GrooveTally, Interpretation, count_grooves
from thyroboard.cytology.fields import CytologySettings, FindingStatus, SmearField, read_fields
from thyroboard.cytology.grooves import RULE_NAME, load_groove_rule
from thyroboard.estimators.image_models import Detector
from thyroboard.schema.assessment import (
    TRAINED_MODEL_KEY,
    Assessment,
    Basis,
    Explanation,
    FieldResult,
    Finding,
    Prediction,
    State,
    check_basis,
)
from thyroboard.schema.study import Study


def format_candidates(candidate_count: int) -> str:
    noun = "candidate" if candidate_count == 1 else "candidates"
    return f"{candidate_count:,} groove {noun}"


def format_headline(tally: GrooveTally, meaning: Interpretation) -> str:
    """Return a count before review, an interval during it, and a percentage once it has a band."""
    estimate = tally.estimate
    if estimate and meaning.answer:
        decimals = 1 if estimate.is_full_count else 0
        return f"{estimate.value:.{decimals}%} grooved"
    if estimate:
        return f"{estimate.low:.0%} to {estimate.high:.0%} grooved"
    if meaning.answer:
        return f"At least {tally.confirmed_count / tally.after.assessable:.0%} grooved"
    undecided_count = tally.statuses["grooves"][FindingStatus.CANDIDATE]
    if tally.confirmed_count and not undecided_count:
        noun = "groove" if tally.confirmed_count == 1 else "grooves"
        return f"{tally.confirmed_count:,} {noun} confirmed"
    return format_candidates(undecided_count)


def format_evidence(tally: GrooveTally) -> str:
    """Return the counts that the headline rests on, without a full stop."""
    estimate, nuclei = tally.estimate, f"{tally.after.assessable:,} assessable nuclei"
    if estimate is None:
        if tally.confirmed_count:
            return f"Confirmed in {tally.confirmed_count:,} of {nuclei}"
        return f"Among {nuclei}"
    if estimate.is_full_count:
        interval = f"{estimate.low:.0%} to {estimate.high:.0%}"
        return f"{tally.confirmed_count:,} of {nuclei} ({interval}), all reviewed"
    return (
        f"Estimate {estimate.fraction.format_interval('.0%')}, from a random sample of "
        f"{estimate.sample_size:,} of {tally.after.assessable:,} nuclei"
    )


QUESTION = "What does the share of grooved nuclei suggest?"
SCORE_CAVEAT = (
    "The score only proposes candidates. On the one real case checked, it missed most grooves."
)
FIELDS_CAVEAT = (
    "The estimate holds for the smear only if its fields were not chosen for their grooves."
)


@dataclass(frozen=True, eq=False)
class SmearAnalysis:
    fields: list[SmearField]
    tally: GrooveTally
    detector: Detector | None  # the one that scored the nuclei
    decline_reason: str | None  # why the one that was asked for did not

    @property
    def rejection(self) -> str | None:
        if self.tally.after.assessable:
            return None
        return " ".join(
            dict.fromkeys(f.rejection or _describe_no_assessable_nuclei(f) for f in self.fields)
        )


def analyze_fields(study: Study, detector: Detector | None = None) -> SmearAnalysis:
    generated = [source.generated for source in study.sources]
    decline_reason = check_basis(detector.card.basis, generated) if detector else None
    detector = None if decline_reason else detector
    fields = read_fields(study, study.network_outputs[detector.digest] if detector else None)
    return SmearAnalysis(fields, count_grooves(fields), detector, decline_reason)


def analyze(
    study: Study, model: Detector | None = None, reading: SmearAnalysis | None = None
) -> Assessment:
    """Assess a measured study. Pass `reading` if `analyze_fields` has already been called on it."""
    reading, settings = reading or analyze_fields(study, model), CytologySettings(**study.settings)
    assessment = partial(
        Assessment,
        sources=[source.name for source in study.sources],
        modality="cytology",
        generated=any(source.generated for source in study.sources),
        settings=settings.model_dump() | {"images": [s.described for s in study.sources]},
        corrections=study.corrections,
        measurements=_collect_measurements(reading.fields, reading.tally),
        fields=[
            FieldResult(
                source=f.source.name,
                reason=f.rejection,
                measurements=_collect_measurements([f], count_grooves([f])),
            )
            for f in reading.fields
        ],
        agreement=[] if reading.rejection else [f.brief for f in get_published_figures("grooves")],
    )
    if reading.rejection:
        return assessment(status="cannot_assess", reason=reading.rejection)
    meaning = reading.tally.interpret_for_stain(settings.stain)
    remarks = []
    if meaning.answer:
        remarks += [meaning.text, FIELDS_CAVEAT]
    if not reading.detector:
        remarks.append(SCORE_CAVEAT)
    return assessment(
        status="assessed",
        findings=_list_findings(reading.tally),
        predictions=[
            _predict_groove_fraction(reading.tally, meaning),
            *([_predict_with_detector(model, reading)] if model else []),
            *(
                []
                if reading.detector
                else _explain_best_candidate(reading.fields, settings.threshold)
            ),
        ],
        remarks=remarks,
    )


def _describe_no_assessable_nuclei(field: SmearField) -> str:
    reasons = field.nuclei["left_out"].value_counts()
    return (
        f"None of the {len(field.nuclei):,} nuclei can be judged; the commonest reason is "
        f"“{reasons.index[0]}”. Choose a thin, sharp field of follicular cells."
    )


def _collect_measurements(
    fields: list[SmearField], counts: GrooveTally
) -> dict[str, int | float | None]:
    summary: dict[str, int | float | None] = {
        "nuclei_found": sum(len(field.nuclei) for field in fields),
        "groove_candidates": counts.before.grooved,
        "groove_sample_size": counts.sample_size,
        "has_groove_estimate": int(counts.estimate is not None),
        "groove_candidates_unreviewed": counts.statuses["grooves"][FindingStatus.CANDIDATE],
        "pseudoinclusion_candidates": counts.statuses["pseudoinclusions"][FindingStatus.CANDIDATE],
        "fields_reviewed": sum(field.signed_off for field in fields),
    }
    after = counts.after
    if counts.estimate:
        after = GrooveCount(counts.confirmed_count, after.assessable, counts.estimate.fraction)
    for when, count in (("", after), ("_before_review", counts.before)):
        summary[f"nuclei_kept{when}"] = count.assessable
        summary[f"nuclei_grooved{when}"] = count.grooved
        for end, name in (("", "value"), ("_low", "low"), ("_high", "high")):
            fraction = getattr(count.fraction, name, None)
            summary[f"grooved_percent{when}{end}"] = None if fraction is None else 100 * fraction
    return summary


def _list_findings(counts: GrooveTally) -> list[Finding]:
    """List the findings. A candidate is uncertain, and only a review can make a finding absent."""
    findings = []
    is_fully_reviewed = counts.signed_off or bool(counts.estimate and counts.estimate.is_full_count)
    for name, seen in counts.statuses.items():
        proposed = (
            seen[FindingStatus.CANDIDATE]
            + seen[FindingStatus.CONFIRMED]
            + seen[FindingStatus.REJECTED]
        )
        state: State = "uncertain"
        if seen[FindingStatus.CONFIRMED] or seen[FindingStatus.ADDED]:
            state = "present"
        elif name == "grooves" and is_fully_reviewed:
            state = "absent"
        elif not seen[FindingStatus.CANDIDATE]:
            continue
        findings.append(
            Finding(name=name, state=state, software_state="uncertain" if proposed else None)
        )
    return findings


def _predict_groove_fraction(counts: GrooveTally, meaning: Interpretation) -> Prediction:
    confirmed_percent = 100 * counts.confirmed_count / counts.after.assessable
    parts = {"confirmed_grooves": confirmed_percent}
    if counts.estimate:
        parts["estimated_further_grooves"] = 100 * counts.estimate.value - confirmed_percent
    return Prediction(
        key="groove_fraction",
        question=QUESTION,
        answer=meaning.answer,
        reason=None if meaning.answer else meaning.text,
        basis=Basis.LITERATURE,
        model="groove-share",
        model_digest=hashlib.sha256(RULES.encode()).hexdigest(),
        explanation=Explanation.from_additive_terms("percent of nuclei", parts)
        if meaning.answer
        else None,
    )


def _predict_with_detector(detector: Detector, reading: SmearAnalysis) -> Prediction:
    return Prediction(
        key=TRAINED_MODEL_KEY,
        question="How many nuclei does the trained detector propose?",
        answer=None if reading.decline_reason else reading.tally.before.text,
        reason=reading.decline_reason,
        basis=detector.card.basis,
        model=detector.card.name,
        model_digest=detector.digest,
    )


def _explain_best_candidate(fields: list[SmearField], threshold: float) -> list[Prediction]:
    scored = [own for field in fields if len(own := field.counted.dropna(subset="score"))]
    if not scored:
        return []
    nuclei = max(scored, key=lambda own: own["score"].max())
    explanation = load_groove_rule().explain_nucleus(nuclei.loc[[nuclei["score"].idxmax()]])
    return [
        Prediction(
            key="groove_candidate",
            question="Is the clearest line a groove?",
            answer="a candidate" if explanation.output >= threshold else "not a candidate",
            basis=Basis.HEURISTIC,
            model=RULE_NAME,
            model_digest=load_groove_rule().digest,
            explanation=explanation,
        )
    ]
