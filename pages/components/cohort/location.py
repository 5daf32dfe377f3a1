"""Where a cohort lies: in an upload, or in a folder on this machine."""

import secrets
from collections.abc import Callable
from pathlib import Path

import streamlit as st

from pages.components.directories import choose_directory
from pages.components.text import escape_markdown
from pages.components.upload import show_file_drop
from pages.state.draft import Draft
from thyroboard.paths import ensure_private_directory
from thyroboard.runtime.parallel import Progress


def choose_cohort_path(draft: Draft, requested: str) -> Path | None:
    """Ask for a cohort, or name the one that was chosen."""
    if not draft.get_value("path"):
        _request_cohort(draft, requested)
        return None
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(escape_markdown(draft.get_value("name")), anchor=False, width="content")
        st.button(
            "Choose another cohort",
            on_click=draft.set_values,
            kwargs={"path": None},
            type="tertiary",
        )
    return Path(draft.get_value("path"))


def read_once[Read](draft: Draft, key: object, read: Callable[[Progress], Read]) -> Read:
    """Read the cohort, showing progress, and again only when `key` changes."""
    key, slot = (draft.get_value("visit"), key), st.empty()

    def show_progress(fraction: float) -> None:
        slot.progress(fraction, "Reading the files…")

    if st.session_state.get("cohort-read", (None,))[0] != key:
        try:
            st.session_state["cohort-read"] = key, read(show_progress)
        finally:
            slot.empty()
    return st.session_state["cohort-read"][1]


def _request_cohort(draft: Draft, requested: str) -> None:
    def apply_choice(path: Path, name: str | None = None) -> None:
        draft.set_values(
            path=str(path.absolute()),
            name=name or path.name or str(path),
            choices={},
            visit=secrets.token_hex(4),
        )

    def accept_file(content: bytes, name: str) -> None:
        (directory := ensure_private_directory("uploads") / secrets.token_hex(16)).mkdir()
        (
            path := directory / ("cohort.zip" if name.lower().endswith(".zip") else "cohort.table")
        ).write_bytes(content)
        apply_choice(path, name)

    uploaded, local = st.columns(2, gap="large")
    with uploaded:
        show_file_drop(requested, accept_file, "cohort", several=False)
    with local:
        choose_directory(apply_choice, "cohort-folder")
