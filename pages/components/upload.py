"""Files from the picker, a drop or the clipboard."""

import base64
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.typing import UploadedFile

from pages.components.text import escape_markdown
from pages.state.binding import release_widgets
from thyroboard.errors import InputError
from thyroboard.runtime.retention import check_disk_quota

Accept = Callable[[bytes, str], None]  # takes content and name; raises InputError to refuse
_PASTE = st.components.v2.component(
    "paste", js=Path(__file__).with_name("paste.js").read_text("utf-8")
)


def show_file_drop(label: str, accept: Accept, key: str, *, several: bool = True) -> None:
    """Pass each dropped file to `accept` once, and then empty the uploader."""
    # An uploader is emptied by giving it a new key.
    upload_counts = st.session_state.setdefault("upload counts", Counter())
    widget = f"uploader-{key}-{upload_counts[key]}-files"
    release_widgets(f"uploader-{key}-{upload_counts[key] - 1}-files")

    def handle_change() -> None:
        given = st.session_state[widget] if several else [st.session_state[widget]]
        files = [file for file in given if isinstance(file, UploadedFile)]
        _accept_files([(file.getvalue(), file.name) for file in files], accept)
        context: Any = get_script_run_ctx()
        for file in files:  # or each would stay in memory until the tab is closed
            context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)
        upload_counts[key] += 1

    st.file_uploader(label, accept_multiple_files=several, key=widget, on_change=handle_change)


def accept_pasted_files(accept: Accept) -> None:
    def handle_change() -> None:
        files = st.session_state["paste"].files or []
        _accept_files([(base64.b64decode(file["content"]), file["name"]) for file in files], accept)

    _PASTE(key="paste", on_files_change=handle_change)


def show_queued_errors() -> None:
    if refusals := st.session_state.pop("refusals", []):
        st.error("  \n".join(refusals), icon=":material/error:")


def _accept_files(files: list[tuple[bytes, str]], accept: Accept) -> None:
    for content, name in files:
        try:
            check_disk_quota(len(content))
            accept(content, name)
        except InputError as error:
            queue_error(f"**{escape_markdown(name)}**: {escape_markdown(str(error))}")


def queue_error(markdown: str) -> None:
    """Queue an error from a callback, for `show_queued_errors` to show."""
    refusals = st.session_state.setdefault("refusals", [])
    if markdown not in refusals:
        refusals.append(markdown)
