"""The Radiology report page's logic, through Streamlit's AppTest and without a browser."""

from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from pages.server.access import COOKIE

PAGE = Path(__file__).parents[2] / "pages" / "radiology.py"
REPORT = "Thyroid: 12 mm solid hypoechoic left nodule with smooth margins and no calcification."


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    monkeypatch.setattr("streamlit.runtime.context.ContextProxy.cookies", {COOKIE: "a" * 32})
    # AppTest cannot mount a custom component.
    monkeypatch.setattr("pages.components.radiology.result.show_marked_phrases", lambda *_: None)
    return AppTest.from_file(PAGE, default_timeout=60).run()


def read_report(page, text):
    page.text_area[0].set_value(text)
    next(button for button in page.button if button.label == "Read it").click().run()


def get_shown_text(page):
    assert not page.exception
    return " ".join(element.value for element in (*page.markdown, *page.header))


def test_entering_the_missing_descriptor_narrows_the_range_for_that_patient_only(page):
    read_report(page, REPORT)
    assert "TR4 to TR5" in get_shown_text(page)
    next(box for box in page.selectbox if box.label == "Shape").set_value("taller-than-wide").run()
    assert "TR5, highly suspicious" in get_shown_text(page)
    assert "of radiologists would advise FNA" in get_shown_text(page)
    next(button for button in page.button if button.label.startswith("Discard")).click().run()
    read_report(page, REPORT)
    assert "Not stated: shape" in get_shown_text(page)


def test_added_nodule_is_assessed_beside_the_one_that_was_read(page):
    read_report(page, REPORT)
    next(button for button in page.button if button.label == "Add a nodule").click().run()
    assert "Size not stated" in get_shown_text(page)
    next(box for box in page.selectbox if box.label == "Side").set_value("right").run()
    next(box for box in page.selectbox if box.label == "Composition").set_value("cystic").run()
    assert "TR1" in get_shown_text(page)
    assert page.pills[0].options == ["Nodule 1, left", "Nodule 2, right"]
    page.pills[0].set_value("1").run()
    assert "TR4 to TR5" in get_shown_text(page)


def test_pasted_checklist_is_read_by_its_columns(page):
    checklist = "Feature\tPresent\tAbsent\nTaller than wide\t\tX\nMicrocalcifications\t\tX"
    read_report(page, f"Left thyroid nodule, 12 mm, solid, hypoechoic and smooth.\n{checklist}")
    assert "TR4, moderately suspicious" in get_shown_text(page)


def test_a_nodule_can_be_added_where_none_was_read(page):
    read_report(page, "Thyroid ultrasound. Both lobes are normal in size and echotexture.")
    assert "Cannot assess" in get_shown_text(page)
    next(button for button in page.button if button.label == "Add a nodule").click().run()
    next(box for box in page.selectbox if box.label == "Composition").set_value("cystic").run()
    assert "TR1" in get_shown_text(page)
