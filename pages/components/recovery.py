"""What a page offers in place of a damaged library, case or model."""

from pathlib import Path

import streamlit as st

from pages.components.text import escape_markdown
from thyroboard.errors import InputError


def show_input_error(error: InputError) -> None:
    """Show an error that ended a page, with a button for its remedy where there is one."""
    from thyroboard.cases.database import DamagedLibraryError
    from thyroboard.cases.repository import DamagedCaseError

    st.error(escape_markdown(str(error)))
    if isinstance(error, DamagedLibraryError):
        st.button("Check and restore the library", type="primary", on_click=_check_library)
    elif isinstance(error, DamagedCaseError):
        with st.container(horizontal=True):
            if st.button("Back to the library"):
                st.switch_page("pages/case.py")
            with st.popover("Delete", icon=":material/delete:"):
                st.button(
                    "Delete the case, with its files and drafts",
                    type="primary",
                    on_click=_delete_case,
                    args=(error.case_id,),
                )


def show_unreadable_models() -> None:
    from thyroboard.registry import find_unreadable_models

    reasons = find_unreadable_models()
    if not reasons:
        return
    with st.container(border=True, gap="xsmall"):
        for path, reason in reasons.items():
            _show_unreadable_model(path, reason)


def _show_unreadable_model(path: Path, reason: str) -> None:
    from thyroboard.registry import delete_model

    with st.container(horizontal=True, vertical_alignment="center"):
        message = f":orange[:material/warning: **{escape_markdown(path.stem)}** cannot be opened.]"
        st.markdown(f"{message} {escape_markdown(reason)}", width="stretch")
        with st.popover("Delete", disabled=path.is_dir(), key=f"delete-unreadable-{path.name}"):
            st.button(
                "Delete this file for good",
                key=f"confirm-unreadable-{path.name}",
                type="primary",
                on_click=delete_model,
                args=(path,),
            )


def _check_library() -> None:
    from pages.components.upload import queue_error
    from thyroboard.cases.integrity import check_library

    report = check_library()
    st.toast(f"The library was checked. Cases: {report.case_count:,}.")
    for problem in report.problems[:3]:
        queue_error(escape_markdown(problem))
    if len(report.problems) > 3:
        queue_error("Run “thyroboard case check” to list the other problems.")


def _delete_case(case_id: str) -> None:
    from thyroboard.cases.repository import delete_case

    delete_case(case_id)
    st.query_params.clear()
