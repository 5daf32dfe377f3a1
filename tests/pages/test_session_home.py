import threading
from types import SimpleNamespace

import pytest

from pages.server import access
from thyroboard.errors import InputError
from thyroboard.paths import get_owner_home


@pytest.fixture
def context(monkeypatch):
    """Replace `st.context` with that of a run whose browser has disconnected."""
    context = SimpleNamespace(headers={}, cookies={})
    monkeypatch.setattr(access, "st", SimpleNamespace(context=context))
    monkeypatch.setattr(access, "get_script_run_ctx", lambda suppress_warning: object())
    monkeypatch.setattr(access, "_script_thread", threading.local())
    return context


def test_a_run_keeps_its_home_after_the_browser_disconnects(context):
    context.headers["x-thyroboard-role"] = "owner"
    access.get_session_home()
    context.headers.clear()
    assert access.get_session_home() == get_owner_home()


def test_a_run_that_never_saw_its_browser_gets_no_home(context):
    with pytest.raises(InputError, match="lost its connection"):
        access.get_session_home()
