"""The FNA report page's logic, through Streamlit's AppTest and without a browser."""

import gc
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from pages.server.access import COOKIE
from pages.state.draft import Draft
from thyroboard.io.files import MAX_REPORT_CHARACTERS

PAGE = Path(__file__).parents[2] / "pages" / "report.py"


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    monkeypatch.setattr("streamlit.runtime.context.ContextProxy.cookies", {COOKIE: "a" * 32})
    # AppTest cannot mount a custom component.
    monkeypatch.setattr("pages.components.report.marked_text.show_marked_text", lambda *_: None)
    return AppTest.from_file(PAGE, default_timeout=60).run()


def click_button(page, label):
    next(button for button in page.button if button.label.startswith(label)).click().run()
    assert not page.exception


def read_report(page, text):
    page.text_area[0].set_value(text)
    click_button(page, "Read it")
    return " ".join(element.value for element in (*page.markdown, *page.subheader))


def test_a_second_report_shows_nothing_of_the_first(page):
    assert "97% (97 to 100)" in read_report(page, "DIAGNOSIS: Malignant (Bethesda VI).")
    click_button(page, "Discard")
    shown = read_report(page, "DIAGNOSIS: Benign (Bethesda II).")
    assert "4% (2 to 7)" in shown
    assert "97%" not in shown


def test_a_discarded_report_does_not_stay_in_memory(page):
    def count_drafts():
        gc.collect()
        return sum(type(candidate) is Draft for candidate in gc.get_objects())

    draft_counts = []
    for number in range(4):
        read_report(page, f"Rare grooves in {number} sheets.")
        click_button(page, "Discard")
        draft_counts.append(count_drafts())
    assert draft_counts[3] == draft_counts[1]


def test_a_pasted_text_over_the_limit_is_refused_and_kept(page):
    text = "a" * (MAX_REPORT_CHARACTERS + 1)
    read_report(page, text)
    assert f"{MAX_REPORT_CHARACTERS:,}" in page.error[0].value
    assert page.text_area[0].value == text
