"""Tabs of which only the open one is computed."""

from collections.abc import Iterable
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

_LAST_TABS = "last tabs"


def show_tabs(
    titles: Iterable[str], key: str, bind: Literal["query-params"] | None = None
) -> tuple[str, DeltaGenerator]:
    """Show a page's tabs, and return the title and the container of the open one."""
    titles = list(titles)
    # In the browser, a block inherits the children of the block of the same type that it replaces.
    # New tabs can then select an old title, whose panel the server leaves empty. Alternating
    # between nested and bare tabs whenever `titles` changes prevents that inheritance.
    last_titles, is_nested = st.session_state.get(_LAST_TABS, (titles, False))
    if titles != last_titles:
        is_nested = not is_nested
    st.session_state[_LAST_TABS] = (titles, is_nested)
    create_tabs = st.container().tabs if is_nested else st.tabs
    tabs = create_tabs(titles, key=key, on_change="rerun", bind=bind)
    return next((title, tab) for title, tab in zip(titles, tabs, strict=True) if tab.open)
