"""Choosing a folder or file on the computer that runs Thyroboard."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import streamlit as st

from thyroboard.io.tables import TABLE_SUFFIXES


def choose_directory(
    choose: Callable[[Path], None],
    key: str,
    label: str = "Or a folder, zip or table on this computer",
    suffixes: Sequence[str] = (".zip", *TABLE_SUFFIXES),
) -> None:
    path_key, step_key = f"{key}-path", f"{key}-step"
    st.session_state.setdefault(path_key, str(Path.home()))
    # A path copied from a file manager often comes in quotes.
    path = Path(st.text_input(label, key=path_key).strip().strip("\"'"))
    inside = []
    with suppress(OSError, RuntimeError, ValueError):
        path = path.expanduser()
        inside = [
            child.name
            for child in sorted(path.iterdir())
            if not child.name.startswith(".")
            and (child.suffix.lower() in suffixes or child.is_dir())
        ]

    def open_directory(target: Path) -> None:
        st.session_state[path_key], st.session_state[step_key] = str(target), None

    with st.container(horizontal=True, gap="xsmall"):
        st.button(
            "Up",
            icon=":material/arrow_upward:",
            key=f"{key}-up",
            on_click=open_directory,
            args=(path.parent,),
        )
        st.selectbox(
            "Go into",
            inside,
            None,
            placeholder="Go into…",
            label_visibility="collapsed",
            key=step_key,
            on_change=lambda: open_directory(path / (st.session_state[step_key] or "")),
        )
        st.button("Use this", key=f"{key}-use", on_click=choose, args=(path,))
