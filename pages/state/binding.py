"""Bind widgets to stored state, and release them when that state is discarded."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

_BOUND_VALUES, _BOUND_PAGE = "bound values", "bound page"


def track_page(url_path: str) -> None:
    """Resend every bound value after a change of page, where a widget mounts at its default."""
    if st.session_state.get(_BOUND_PAGE) != url_path:
        st.session_state.update({_BOUND_PAGE: url_path, _BOUND_VALUES: {}})


def bind_widget(key: str, value: Any, change: Callable[[Any], None]) -> dict[str, Any]:
    """Return options for a widget that shows `value` and passes the user's value to `change`.

    Keep `key` the same from run to run. If a quick second click lands on a widget whose key was
    removed, Streamlit treats all the removed widgets as changed.
    """
    agreed = st.session_state.setdefault(_BOUND_VALUES, {})

    def handle_change() -> None:
        change(chosen := st.session_state[key])
        agreed[key] = chosen

    # The next click can cut a callback short, and Streamlit does not call it again.
    if key in agreed and value == agreed[key] != st.session_state.get(key, value):
        handle_change()
        st.rerun()
    # Setting it sends it to the browser, where it would undo a click made in the meantime.
    if key not in agreed or key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    agreed[key] = value
    return {"key": key, "on_change": handle_change}


def release_widgets(key_part: str) -> None:
    """Drop the callbacks of the widgets whose key contains `key_part`. Not for use in a callback.

    Streamlit keeps a removed widget's callback until the tab is closed, and with it the images
    that the callback refers to. It has no public call for this.
    """
    context: Any = get_script_run_ctx()
    metadata_by_id = context.session_state._state._new_widget_state.widget_metadata
    for widget_id in [widget_id for widget_id in metadata_by_id if key_part in widget_id]:
        del metadata_by_id[widget_id]
