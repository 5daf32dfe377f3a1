"""Install the example cases in the background, so that a first visit waits for nothing."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import streamlit as st

from pages.server.warm_up import wait_for_imports
from thyroboard.cases.repository import has_had_examples
from thyroboard.paths import bind_to_home, get_home

NEW_CASE_KEY = "new-case"
_POLL_INTERVAL_S = 1
_EXECUTOR = ThreadPoolExecutor(1)
_LOCK = threading.Lock()


class _Installation:
    def __init__(self) -> None:
        self.fraction = 0.0
        self.future: Future[None] = _EXECUTOR.submit(bind_to_home(self._run_installation))

    def _run_installation(self) -> None:
        wait_for_imports()
        from thyroboard.synthetic.cases import install_examples

        install_examples(lambda fraction: setattr(self, "fraction", fraction))


_installation_by_home: dict[Path, _Installation] = {}


def show_example_installation() -> None:
    """Start the installation if this library has never had examples, and show its progress."""
    home = get_home()
    with _LOCK:
        installation = _installation_by_home.get(home)
        if installation and installation.future.done():
            del _installation_by_home[home]
            installation.future.result()  # raises its error on the page; a reload tries again
        if has_had_examples():
            return
        if home not in _installation_by_home:
            _installation_by_home[home] = _Installation()
        installation = _installation_by_home[home]
    if not st.session_state.get(NEW_CASE_KEY):  # a rerun would close that button's dialog
        _show_progress(installation)


@st.fragment(run_every=_POLL_INTERVAL_S)
def _show_progress(installation: _Installation) -> None:
    st.progress(installation.fraction, "Adding six example cases. You can start meanwhile.")
    if installation.future.done():
        st.rerun()
