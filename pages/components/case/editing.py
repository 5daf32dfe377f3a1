"""Changing a saved case from a page."""

import datetime
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import streamlit as st

from pages.components.text import escape_markdown
from pages.components.upload import queue_error
from thyroboard.cases.repository import save_case
from thyroboard.cases.schema import Case
from thyroboard.errors import InputError


@contextmanager
def report_input_errors(typed: str = "") -> Iterator[None]:
    """Queue a callback's InputError together with what the user `typed`, so that it is not lost."""
    try:
        yield
    except InputError as error:
        queue_error(
            escape_markdown(str(error)) + f" You wrote: “{escape_markdown(typed)}”" * bool(typed)
        )


def save_edit(
    seen: Case, edited: Case, files: Mapping[str, bytes] | None = None, typed: str = ""
) -> None:
    with report_input_errors(typed):
        save_with_context(seen, edited, files)


def save_with_context(
    seen: Case | None, edited: Case, files: Mapping[str, bytes] | None = None
) -> None:
    """Save `edited`, after updating the results that depend on its facts if those have changed."""
    if seen is None or _list_context_inputs(seen) != _list_context_inputs(edited):
        from thyroboard.cases.context import update_dependent_results  # it imports the modalities

        edited = update_dependent_results(edited)
    save_case(edited, files, seen=seen)


def _list_context_inputs(case: Case) -> list[object]:
    nodules = [(own.molecular, list(own.results)) for own in case.nodules.values()]
    return [case.age, case.history, nodules, [result.study_date for result in case.iter_results()]]


def show_date_box(label: str, value: datetime.date | None, **options: Any) -> str:
    """Return the text for `parse_typed_date`. `st.date_input` would drop an invalid date unseen."""
    text = value.isoformat() if value else ""
    return st.text_input(label, text, placeholder="YYYY-MM-DD", **options)


def confirm_unmasked_edit(title: str, stored_text: str, shown_text: str, key: str) -> bool:
    """Return whether to draw the text box for `stored_text`. If not, draw `shown_text` instead.

    A box with masked text would save the mask over the names, so editing takes a click first.
    The box, whose widget key is `key`, then stays until its text is saved or the page is left.
    """
    if shown_text == stored_text:
        return True
    if st.session_state.pop(f"{key}-requested", False):
        st.session_state["unmasked_editor"] = key
        return True
    if st.session_state.get("unmasked_editor") == key and key in st.session_state:
        return True
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.text(f"{title}: {shown_text}", width="stretch")
        st.button(
            "Unmask to edit",
            key=f"unmask-{key}",
            type="tertiary",
            icon=":material/edit:",
            on_click=st.session_state.update,
            args=({f"{key}-requested": True},),
        )
    return False
