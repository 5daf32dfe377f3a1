"""The Meeting page's agenda and actions, through Streamlit's AppTest."""

import datetime
from pathlib import Path

from streamlit.testing.v1 import AppTest

from pages.server.access import COOKIE
from thyroboard import meetings
from thyroboard.cases.repository import save_case
from thyroboard.cases.schema import Case

PAGE = Path(__file__).parents[2] / "pages" / "meeting.py"


def click_button(page, label):
    next(button for button in page.button if button.label == label).click().run()
    assert not page.exception


def test_clear_is_undone_and_an_action_is_closed(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    monkeypatch.setattr("streamlit.runtime.context.ContextProxy.cookies", {COOKIE: "a" * 32})
    case = save_case(Case(label="Mrs Okafor"))
    meeting = meetings.create_meeting(datetime.date(2025, 1, 7), ["Dr Lindqvist"], [case.id])
    meetings.record_decision(meeting, case.id, "Lobectomy", due_on=datetime.date(2025, 2, 1))
    page = AppTest.from_file(PAGE, default_timeout=60).run()
    assert page.text[0].value == "Attendees: Dr █████████"
    assert any("Overdue" in text.value and "Okafor" not in text.value for text in page.markdown)

    click_button(page, "Clear")
    assert meetings.load_meeting(meeting.id).agenda == ()
    click_button(page, "Undo clear")
    assert meetings.load_meeting(meeting.id) == meeting
    click_button(page, "Minutes as text")
    assert "Mrs ██████\nDecision: Lobectomy\nDue 2025-02-01" in page.code[0].value
    click_button(page, "Done")
    assert meetings.list_open_actions() == []
