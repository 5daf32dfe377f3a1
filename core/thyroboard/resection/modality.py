"""Resection reports as a Modality, with their case card."""

from dataclasses import replace

import numpy as np
import pandas as pd

from thyroboard.io.tables import encode_csv
from thyroboard.modality import ExportFiles, Modality, Models, SummarizedStudy
from thyroboard.nlp.dates import find_age
from thyroboard.nlp.text_kinds import TextKind
from thyroboard.resection.analysis import (
    analyze,
    describe_diagnosis,
    list_assumptions,
    list_warnings,
)
from thyroboard.resection.entries import DEFINITIONS, UNSTAGED_TYPES, Entries
from thyroboard.resection.form import Form, ResectionSettings, fill_form
from thyroboard.resection.observations import extract_observations
from thyroboard.resection.rule_tables import load_tables
from thyroboard.resection.staging import compute_outcomes, compute_radioiodine_outcome
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import Assessment, Basis, Reason, Summary, Tone
from thyroboard.schema.observations import CaseContext, Observations
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text
from thyroboard.summary import summarize_rejection

UNCONFIRMED = "The entries were read from the text, and have not been confirmed."


class ResectionModality(Modality):
    """A study has one text or none. Reading it takes milliseconds, so it has no stored evidence."""

    settings_type = ResectionSettings
    text_kinds = (TextKind.RESECTION,)
    roles = {"resection": "Resection report"}

    def measure(self, study: Study, models: Models = (), progress: Progress | None = None) -> Study:
        return study

    def analyze(self, study: Study, models: Models = ()) -> Assessment:
        return analyze(_get_text(study), ResectionSettings(**study.settings), read_form(study))

    def summarize(self, study: Study, models: Models = ()) -> SummarizedStudy:
        assessment = self.analyze(study)
        return SummarizedStudy(assessment, _summarize_form(read_form(study), assessment))

    def export(self, study: Study, models: Models = ()) -> dict[str, ExportFiles]:
        text = _get_text(study) or Text("")
        table = build_entries_table(text, read_form(study))
        return {text.digest: {"findings.csv": lambda: encode_csv(table)}}

    def deidentify(self, source: Source) -> np.ndarray:
        return np.zeros_like(source.rgb)  # an image of a report cannot be masked

    def apply_context(self, study: Study, context: CaseContext) -> Study:
        # The stage needs the age at diagnosis, so the report's own outranks the case's.
        stated_age = find_age(study.texts[0].content) if study.texts else None
        supplied = {
            "age_years": stated_age.years if stated_age else context.age_years,
            "variants": context.variants,
            "metastasis": "M1" if context.has_metastasis else None,
            "clinical_nodes": context.has_clinical_nodes or None,
        }
        settings = ResectionSettings.model_validate(study.settings | supplied)
        return replace(study, settings=settings.model_dump(mode="json"))

    def extract_observations(self, assessment: Assessment) -> Observations:
        return extract_observations(assessment)


def read_form(study: Study) -> Form:
    return fill_form(_get_text(study), ResectionSettings(**study.settings), study.corrections)


def build_entries_table(text: Text, form: Form) -> pd.DataFrame:
    """Return a row for each entry: its value, the value that was read, and the source phrase."""
    rows = []
    for key in DEFINITIONS:
        row = {"report": text.name, "entry": key, "value": getattr(form.entries, key)}
        if reading := form.readings.entries.get(key):
            phrases = (" ".join(text.content[start:end].split()) for start, end in reading.spans)
            row |= {"software_value": reading.value, "phrase": " … ".join(phrases)}
        rows.append(row)
    columns = ["report", "entry", "value", "software_value", "phrase"]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def describe_tumour(entries: Entries) -> str:
    """Return the diagnosis with the size and site, as far as they are known."""
    parts = [describe_diagnosis(entries)]
    if entries.tumour_size_mm:
        parts.append(f"{entries.tumour_size_mm:g} mm")
    if entries.tumour_site:
        parts.append(DEFINITIONS["tumour_site"].options[entries.tumour_site])
    return ", ".join(filter(None, parts))


def _get_text(study: Study) -> Text | None:
    return study.texts[0] if study.texts else None


def _summarize_form(form: Form, assessment: Assessment) -> Summary:
    entries, outcomes = form.entries, compute_outcomes(form.entries)
    diagnosis = describe_diagnosis(entries)
    if diagnosis is None:
        return summarize_rejection(assessment.reason)
    caveats = [UNCONFIRMED] if form.needs_confirmation else []
    caveats += list_warnings(form, outcomes) + list_assumptions(entries, outcomes)
    answer, reasons = diagnosis, []
    tone: Tone = "reassuring" if entries.histologic_type == "benign" else "neutral"
    if entries.histologic_type not in UNSTAGED_TYPES:
        tone, stage = "worrying", outcomes["stage_group"]
        answer = f"Stage {stage.text}" if stage.text else "No stage group"
        categories = " ".join(filter(None, (outcomes["t_category"].text, entries.n_category)))
        reasons.append(f"AJCC 8: {categories}. {stage.reason}")
        for key, table in load_tables().items():
            if table.radioiodine and (risk := outcomes[key]).text:
                advice = compute_radioiodine_outcome(table, risk, entries)
                reasons.append(
                    f"{table.title}: {risk.text}; radioiodine: {advice.text}. {risk.reason}"
                )
                if not table.is_checked:
                    caveats.append(f"{table.title} is from secondary sources.")
    return Summary(
        answer=answer,
        detail=f"{describe_tumour(entries)}.",
        caveats=tuple(caveats),
        tone=tone,
        basis=Basis.LITERATURE,
        reasons=tuple(Reason(text=text) for text in reasons),
        categories=(f"Resection: {diagnosis.partition(',')[0]}",),
    )
