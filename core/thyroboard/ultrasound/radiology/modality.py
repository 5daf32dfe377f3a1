"""Radiology reports as a Modality, with the case card of one nodule of a report."""

from dataclasses import replace

import numpy as np

from thyroboard.modality import ExportFiles, Modality, Models, SummarizedStudy
from thyroboard.nlp.dates import find_age
from thyroboard.nlp.text_kinds import TextKind
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import Assessment, Summary
from thyroboard.schema.observations import CaseContext, Observations
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.summary import summarize_rejection
from thyroboard.ultrasound.observations import extract_observations
from thyroboard.ultrasound.radiology.analysis import (
    NoduleReading,
    RadiologySettings,
    analyze,
    check_suitability,
    describe_missing,
    describe_sizes,
    list_discrepancies,
    read_nodules,
    reject_report,
)
from thyroboard.ultrasound.radiology.parsing import parse_radiology_report
from thyroboard.ultrasound.radiology.ranges import compute_score_range
from thyroboard.ultrasound.summary import summarize_guidelines


class RadiologyModality(Modality):
    """A study has one text, and its settings select a nodule. It has no stored evidence."""

    settings_type = RadiologySettings
    text_kinds = (TextKind.RADIOLOGY,)
    roles = {"radiology": "Radiology report"}

    def measure(self, study: Study, models: Models = (), progress: Progress | None = None) -> Study:
        return study

    def analyze(self, study: Study, models: Models = ()) -> Assessment:
        return _assess_nodule(study)[0]

    def summarize(self, study: Study, models: Models = ()) -> SummarizedStudy:
        assessment, reading = _assess_nodule(study)
        if reading is None:
            return SummarizedStudy(assessment, summarize_rejection(assessment.reason))
        return SummarizedStudy(assessment, _summarize_nodule(reading))

    def export(self, study: Study, models: Models = ()) -> dict[str, ExportFiles]:
        content = self.analyze(study).model_dump_json(indent=1)
        return {study.texts[0].digest: {"assessment.json": content.encode}}

    def deidentify(self, source: Source) -> np.ndarray:
        return np.zeros_like(source.rgb)  # an image of a report cannot be masked

    def list_nodule_keys(self, text: str) -> list[str]:
        readings = read_nodules(parse_radiology_report(text), RadiologySettings())
        return [reading.key for reading in readings] or [""]

    def apply_context(self, study: Study, context: CaseContext) -> Study:
        if context.age_years is None or find_age(study.texts[0].content):
            return study
        return replace(study, settings=study.settings | {"age_years": context.age_years})

    def extract_observations(self, assessment: Assessment) -> Observations:
        return extract_observations(assessment)


def _assess_nodule(study: Study) -> tuple[Assessment, NoduleReading | None]:
    source, settings = study.texts[0], RadiologySettings(**study.settings)
    report = parse_radiology_report(source.content)
    if reason := check_suitability(report, bool(settings.entries)):
        return reject_report(source, reason), None
    readings = read_nodules(report, settings)
    reading = next((one for one in readings if one.key == settings.nodule), readings[0])
    return analyze(source, report, reading), reading


def _summarize_nodule(reading: NoduleReading) -> Summary:
    score = compute_score_range(reading.form)
    summary = summarize_guidelines(score)
    caveats = [*list_discrepancies(reading, score), *summary.caveats]
    if score.missing:
        caveats.append(describe_missing(score))
    if not reading.is_confirmed:
        caveats.append("Read from the text, and not yet confirmed.")
    notes = (f"Nodule {reading.title}: {describe_sizes(reading)}.", *summary.notes)
    return summary.model_copy(update={"caveats": tuple(caveats), "notes": notes})
