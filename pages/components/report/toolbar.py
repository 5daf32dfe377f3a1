"""Choosing a report, a nodule and a model; downloads."""

import hashlib
from dataclasses import replace

import streamlit as st

from pages.components.tables import show_csv_download
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.estimators.model import TabularModel
from thyroboard.paths import bind_to_home
from thyroboard.reports import assess
from thyroboard.reports.bethesda import get_category_facts
from thyroboard.reports.exports import build_findings_table
from thyroboard.reports.findings import NoduleFindings
from thyroboard.schema.assessment import Assessment
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text


def choose_text(draft: Draft) -> Text:
    """Return the report that is shown. The rows of a table are different patients."""
    texts = draft.study.texts
    digests = [text.digest for text in texts]
    index = digests.index(draft.view["source"]) if draft.view.get("source") in digests else 0
    if draft.study.origin and draft.get_value("last source", digests[index]) != digests[index]:
        draft.edit(lambda study: replace(study, origin=None))
    draft.set_values(**{"last source": digests[index]})
    if len(texts) > 1:
        st.selectbox(
            "Report",
            range(len(texts)),
            format_func=lambda i: f"{texts[i].name}: {texts[i].content[:60]}",
            label_visibility="collapsed",
            **draft.bind_widget(
                "row", index, lambda i: draft.update_view(source=digests[i], nodule=None)
            ),
        )
    else:
        st.markdown(
            f"**{escape_markdown(texts[0].name)}**"
            + " :gray-badge[Written for Thyroboard, about no patient]" * texts[0].generated,
            width="stretch",
        )
    return texts[index]


def _get_priority(reading: NoduleFindings) -> float:
    """Return a sort key in which an undecided category outranks a benign one."""
    if reading.rejection:
        return 0
    if reading.category.malignant:
        return 6
    return reading.category.number or 2.5


def choose_nodule(draft: Draft, source: Text, readings: list[NoduleFindings]) -> NoduleFindings:
    if len(readings) == 1:
        return readings[0]
    titles = [
        f"Nodule {reading.title}"
        + (
            f": Bethesda {get_category_facts(reading.category.number)['numeral']}"
            if reading.category.number
            else ""
        )
        for reading in readings
    ]
    # The most worrying first: nobody should miss it behind a benign one.
    worst = max(range(len(readings)), key=lambda i: _get_priority(readings[i]))
    keys = [reading.key for reading in readings]
    shown_key = draft.view.get("nodule", draft.study.settings.get("nodule"))
    index = keys.index(shown_key) if shown_key in keys else worst
    draft.update_view(nodule=keys[index])
    # The key follows the titles: a control whose labels change can show another selection.
    st.segmented_control(
        "Nodule",
        range(len(readings)),
        required=True,
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        **draft.bind_widget(
            f"nodule-{source.digest}-{titles}", index, lambda i: draft.update_view(nodule=keys[i])
        ),
    )
    return readings[index]


def show_downloads(study: Study, model: TabularModel | None) -> None:
    def assess_texts() -> list[tuple[Text, Assessment]]:
        return [
            (text, found)
            for text in study.texts
            for found in assess(text, corrections=study.corrections, model=model)
        ]

    state = repr(([text.digest for text in study.texts], study.corrections, study.model_digest))
    stem = f"report-{hashlib.sha256(state.encode()).hexdigest()[:10]}"
    with st.popover("Download", icon=":material/download:"):
        show_csv_download(
            "Findings as a table (CSV)",
            lambda: build_findings_table(assess_texts()),
            f"{stem}.findings.csv",
        )
        st.download_button(
            "Assessments (JSON, a line a nodule)",
            bind_to_home(
                lambda: "".join(f"{one.model_dump_json()}\n" for _, one in assess_texts())
            ),
            f"{stem}.assessments.jsonl",
            on_click="ignore",
            icon=":material/download:",
        )
