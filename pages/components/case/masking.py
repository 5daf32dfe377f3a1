"""The session's masking switch, and a case's added names."""

import streamlit as st

from pages.components.case.blind import is_any_reading_due
from pages.components.case.editing import save_edit
from thyroboard.cases.deidentification.fields import (
    PreparedCase,
    add_names,
    list_report_texts,
    prepare_case,
)
from thyroboard.cases.schema import Case


def is_masking() -> bool:
    return st.session_state.get("masking", True)


def get_shown_case(case: Case) -> PreparedCase:
    """Return `case` as this session displays it."""
    return prepare_case(case, mask=is_masking())


def show_masking_menu(case: Case | None = None) -> None:
    """Show whether names are masked, with the switch and, for a `case`, its names and reports."""
    label, icon = "Names masked", ":material/visibility_off:"
    if not is_masking():
        label, icon = ":orange[Names shown]", ":material/visibility:"
    with st.popover(label, icon=icon):
        st.toggle(
            "Mask names, dates and record numbers, on screen and in PDFs",
            is_masking(),
            on_change=lambda: st.session_state.update(masking=not is_masking()),
        )
        if case is None:
            return
        show_added_names(case, "menu")
        reports = [] if is_any_reading_due([case]) else list_report_texts(prepare_case(case))
        if reports:
            st.caption("This case's reports, when masked.")
        for text in reports:
            st.code(text, None, wrap_lines=True, height=220)


def show_added_names(case: Case, key_prefix: str) -> None:
    """Show a box that adds a name to mask throughout `case`."""
    key = f"{key_prefix}-added-name-{case.id}"

    def store_name() -> None:
        save_edit(case, add_names(case, [st.session_state[key]]))
        st.session_state[key] = ""

    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall"):
        st.text_input(
            "Also mask",
            key=key,
            placeholder="A name or number that was missed",
            on_change=store_name,
        )
        # The names themselves are not listed, because this may be on a projector.
        if case.names_to_mask:
            st.button(
                f"Remove the last of {len(case.names_to_mask)}",
                key=f"{key}-remove",
                on_click=save_edit,
                args=(case, case.with_changes(names_to_mask=case.names_to_mask[:-1])),
            )
