"""A saved result's menu: its caption, date, nodule and provenance."""

import datetime

import streamlit as st

from pages.components.case.editing import (
    confirm_unmasked_edit,
    report_input_errors,
    save_edit,
    show_date_box,
)
from pages.components.case.masking import is_masking
from pages.components.text import escape_markdown
from thyroboard.cases.deidentification.fields import PreparedCase
from thyroboard.cases.schema import MAX_LINE_LENGTH, Case
from thyroboard.nlp.dates import parse_typed_date


def show_result_menu(case: Case, shown: PreparedCase, nodule: str, key: str) -> None:
    result, shown_result = case.nodules[nodule].results[key], shown.nodules[nodule].results[key]
    with st.popover("Details", type="tertiary", key=f"details-{key}"):
        box = f"caption-{key}-{hash(result.caption)}"

        def save_caption() -> None:
            captioned = result.model_copy(update={"caption": (typed := st.session_state[box])})
            save_edit(case, case.with_results(nodule, {key: captioned}), typed=typed)

        if confirm_unmasked_edit("Caption", result.caption, shown_result.caption, box):
            st.text_input("Caption", result.caption, MAX_LINE_LENGTH, box, on_change=save_caption)
        _show_date_editor(case, nodule, key)
        for number, (target, other) in enumerate(shown.nodules.items(), start=1):
            if target != nodule:
                st.button(
                    f"Move to {number}\\. {escape_markdown(other.title)}",
                    key=f"move-{key}-{target}",
                    icon=":material/move_item:",
                    on_click=save_edit,
                    args=(case, case.with_moved_result(key, nodule, target)),
                )
        assessment = shown_result.study.assessment
        predictions = assessment.predictions if assessment else []
        models = dict.fromkeys(f"{p.model} ({p.model_digest[:8]})" for p in predictions)
        st.caption(
            escape_markdown(
                f"Saved on {result.saved_on} by {shown_result.software}. Corrections: "
                f"{len(result.study.corrections)}. Models: {', '.join(models) or 'none'}. "
                "It stays as it is until you save it again, or change a fact that it depends on."
            )
        )
        without = case.with_results(nodule, {key: None})
        st.button(
            "Remove it for good", key=f"remove-{key}", on_click=save_edit, args=(case, without)
        )


def _show_date_editor(case: Case, nodule: str, key: str) -> None:
    """Show the study date for editing. While masking is on, the box starts empty."""
    result = case.nodules[nodule].results[key]
    shown_date = None
    if isinstance(result.study_date, datetime.date) and not is_masking():
        shown_date = result.study_date
    box = f"study-date-{key}-{hash(result.study_date)}-{bool(shown_date)}"

    def save_date() -> None:
        with report_input_errors():
            study_date = parse_typed_date(st.session_state[box])
            dated = result.model_copy(update={"study_date": study_date})
            save_edit(case, case.with_results(nodule, {key: dated}))

    label = "Change the study date" if result.study_date else "Study date"
    show_date_box(label, shown_date, key=box, on_change=save_date)
