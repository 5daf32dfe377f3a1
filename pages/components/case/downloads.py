"""What leaves the library: PDFs and other downloads."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from pages.components.case.blind import is_any_reading_due
from pages.components.case.masking import is_masking
from pages.components.download import show_download_button
from thyroboard.cases.pdf import render_cases_pdf
from thyroboard.cases.schema import Case
from thyroboard.paths import bind_to_home


def show_pdf_button(case: Case) -> None:
    make_pdf = partial(render_cases_pdf, [case], mask=is_masking())
    show_unless_blind("PDF", [case], make_pdf, "case.pdf")


def show_unless_blind(
    label: str, cases: Sequence[Case], make_file: Callable[[], bytes], name: str
) -> None:
    """Offer a file about `cases`, once the user has no blind reading of them left to make."""
    if is_any_reading_due(cases):
        reason = "It shows answers for nodules that you have yet to read blind."
        st.button(label, icon=":material/download:", disabled=True, help=reason)
    else:
        show_download_button(label, make_file, name, name.replace(".", "-"))


def show_deferred_download(
    label: str, make: Callable[[], bytes], stem: str, state: object, suffix: str
) -> None:
    """Offer a download named after `state`, since Streamlit identifies large files by a sample."""
    name = f"{stem}-{hashlib.sha256(repr(state).encode()).hexdigest()[:10]}{suffix}"
    st.download_button(
        label, bind_to_home(make), name, on_click="ignore", icon=":material/download:"
    )
