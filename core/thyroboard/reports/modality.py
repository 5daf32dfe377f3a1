"""FNA reports as a Modality, with the case card of one nodule of a report."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from thyroboard.agreement.published import describe_category_review
from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.serialization import AnyModel
from thyroboard.io.tables import encode_csv
from thyroboard.modality import (
    ExportFiles,
    Modality,
    Models,
    ReaderQuestion,
    SummarizedStudy,
    select_model,
)
from thyroboard.nlp.text_kinds import TextKind
from thyroboard.reports.analysis import (
    PREDICTION_KEY,
    WEIGHED,
    analyze,
    compute_likelihood_ratio,
    describe_fuzzy_matches,
    is_ptc_or_niftp_raised,
)
from thyroboard.reports.bethesda import describe_disagreement, get_category_facts
from thyroboard.reports.exports import build_findings_table
from thyroboard.reports.features import build_feature_row, describe_extractor, encode_categories
from thyroboard.reports.findings import NoduleFindings, StatedCategory, read_nodules
from thyroboard.reports.molecular_risk import MolecularInterpretation, interpret_result
from thyroboard.reports.observations import extract_observations
from thyroboard.reports.parsing import Report, parse_report
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import (
    TRAINED_MODEL_KEY,
    Assessment,
    Basis,
    Profile,
    Reason,
    Record,
    Summary,
    Topic,
)
from thyroboard.schema.observations import BethesdaCategory, CaseContext, Observations
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.summary import (
    describe_model_answers,
    format_odds_factor,
    select_top_reasons,
    summarize_rejection,
    to_sentence_case,
)

_NIFTP_KEYWORDS = ("NIFTP", "noninvasive follicular", "non-invasive follicular")


class ReportSettings(Record):
    nodule: str = ""  # the key of the nodule to assess; by default the first
    # The category of the nodule's FNA, for a molecular report that does not quote it.
    fna_category: BethesdaCategory | None = Field(default=None, exclude_if=operator.not_)


class ReportModality(Modality):
    """A study has one text. Parsing it takes a millisecond, so it has no stored evidence."""

    settings_type = ReportSettings
    question = ReaderQuestion("Bethesda category", ("I", "II", "III", "IV", "V", "VI"))
    text_kinds = (TextKind.FNA, TextKind.MOLECULAR, TextKind.UNKNOWN)
    roles = {"report": "FNA or molecular report"}
    feature_levels = ("not described", "described")

    def measure(self, study: Study, models: Models = (), progress: Progress | None = None) -> Study:
        return study

    def analyze(self, study: Study, models: Models = ()) -> Assessment:
        model = select_model(models, TabularModel)
        return analyze(study.texts[0], *read_study_nodule(study), study.corrections, model)

    def summarize(self, study: Study, models: Models = ()) -> SummarizedStudy:
        return _summarize_nodule(self.analyze(study, models), *read_study_nodule(study))

    def export(self, study: Study, models: Models = ()) -> dict[str, ExportFiles]:
        table = build_findings_table([(study.texts[0], self.analyze(study, models))])
        return {study.texts[0].digest: {"findings.csv": lambda: encode_csv(table)}}

    def deidentify(self, source: Source) -> np.ndarray:
        return np.zeros_like(source.rgb)  # an image of a report cannot be masked

    def embed_study(self, study: Study, model: AnyModel) -> np.ndarray | None:
        if not study.texts or not isinstance(model, TabularModel):
            return None
        prediction = self.analyze(study, [model]).find_prediction(TRAINED_MODEL_KEY)
        if prediction and prediction.answer:
            return build_feature_row(model, *read_study_nodule(study))
        return None

    def list_nodule_keys(self, text: str) -> list[str]:
        return [nodule.key for nodule in read_nodules(parse_report(text))]

    def apply_context(self, study: Study, context: CaseContext) -> Study:
        if parse_report(study.texts[0].content).kind is not TextKind.MOLECULAR:
            return study
        return replace(study, settings=study.settings | {"fna_category": context.bethesda})

    def extract_observations(self, assessment: Assessment) -> Observations:
        return extract_observations(assessment)


def read_study_nodule(study: Study) -> tuple[Report, NoduleFindings]:
    report = parse_report(study.texts[0].content)
    nodules, key = read_nodules(report, study.corrections), study.settings.get("nodule")
    reading = next((nodule for nodule in nodules if nodule.key == key), nodules[0])
    if (number := study.settings.get("fna_category")) and not reading.category.number:
        reading = replace(reading, category=StatedCategory(number, malignant=number == 6))
    return report, reading


def _summarize_nodule(
    assessment: Assessment, report: Report, reading: NoduleFindings
) -> SummarizedStudy:
    if assessment.reason:
        return SummarizedStudy(assessment, summarize_rejection(assessment.reason))
    number = reading.category.number
    known = get_category_facts(number) if number else {}
    caveats = [
        reading.category.remark,
        reading.molecular.remark,
        describe_disagreement(number, reading.states, reading.other_tumour),
        describe_fuzzy_matches(report, reading),
    ]
    notes = [f"Nodule {reading.title} of the report."] * bool(reading.key)
    notes += describe_model_answers(p for p in assessment.predictions if p.key == TRAINED_MODEL_KEY)
    titles = {
        name: f"{report.lexicon.titles[name]}: {state}" for name, state in reading.states.items()
    }
    # Findings that are present come first, and among them those that bear on PTC.
    ranked = sorted(
        titles, key=lambda name: (reading.states[name] != "present", name not in WEIGHED)
    )
    summary = Summary(
        answer=f"Bethesda {known['numeral']}" if known else "No Bethesda category",
        detail=f"{known['title']}. Risk in adults {known['risk_2023']}." if known else "",
        caveats=tuple(filter(None, caveats)),
        tone="worrying" if (number or 0) > 4 else "reassuring" if number == 2 else "neutral",
        basis=Basis.LITERATURE,
        reasons=tuple(Reason(text=to_sentence_case(titles[name])) for name in ranked[:3]),
        notes=tuple(notes),
        agreement=describe_category_review(known["numeral"]) if known else "",
        topic=_summarize_niftp_ratio(assessment, titles),
        categories=(f"Bethesda {known['numeral']}",) if known else (),
        call=known.get("numeral"),
        facts=_list_conflict_facts(reading),
    )
    if molecular := interpret_result(number, reading.molecular):
        summary = _add_molecular_result(summary, molecular, has_category=bool(known))
    space = f"report: {describe_extractor(report.lexicon.digest, False)}"
    profile = Profile(space=space, values=dict(encode_categories(report, reading, False)))
    return SummarizedStudy(assessment, summary, profile if reading.findings else None)


def _summarize_niftp_ratio(assessment: Assessment, titles: Mapping[str, str]) -> Topic | None:
    """Return the ratio of classic PTC to NIFTP. `titles` has each finding's text, by its name."""
    prediction = assessment.get_prediction(PREDICTION_KEY)
    if prediction.explanation is None:
        return None
    ratio = float(assessment.measurements["likelihood_ratio"])
    weights = prediction.explanation.contributions
    return Topic(
        keywords=_NIFTP_KEYWORDS,
        note=f"If it is classic PTC or NIFTP, the description {prediction.answer} (likelihood "
        f"ratio {max(ratio, 1 / ratio):.1f}). Only the resected capsule can show NIFTP.",
        reasons=select_top_reasons(
            {titles[name]: weight for name, weight in weights.items()},
            partial(format_odds_factor, positive="classic PTC", negative="NIFTP"),
        ),
        scale="Each finding multiplies the odds between classic PTC and NIFTP",
    )


def _add_molecular_result(
    summary: Summary, molecular: MolecularInterpretation, has_category: bool
) -> Summary:
    """Return the card with the result in its answer, and its risk in place of the category's."""
    caveats = (*filter(None, [molecular.flag, molecular.explanation]), *summary.caveats)
    answer = f"{summary.answer}; {molecular.title}" if has_category else molecular.title
    changes: dict[str, object] = {"answer": answer, "caveats": caveats}
    if molecular.risk_text:
        changes["detail"] = f"Risk after the test {molecular.risk_text}. {molecular.management}"
    if molecular.tone != "neutral":
        changes["tone"] = molecular.tone
    return summary.model_copy(update=changes)


def _list_conflict_facts(reading: NoduleFindings) -> tuple[str, ...]:
    # As the description leans, before any guard withholds that answer.
    likelihood, states = compute_likelihood_ratio(reading.states), reading.states
    could_be = reading.category.number not in (1, 2) and is_ptc_or_niftp_raised(reading)
    holds = {
        "report denies grooves": states.get("grooves") == "absent",
        "description favours NIFTP": could_be
        and likelihood
        and likelihood.answer == "favours NIFTP",
        "psammoma bodies": states.get("psammoma_bodies") == "present" or reading.psammoma_elsewhere,
        "BRAF V600E": "BRAF V600E" in reading.molecular.variants,
        "other tumour": reading.other_tumour,
    }
    return tuple(fact for fact, is_so in holds.items() if is_so)
