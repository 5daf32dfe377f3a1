"""The Laboratory page and the default model, through Streamlit's AppTest."""

from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from pages.server.access import COOKIE
from tests.laboratory.library import save_contingency_library, save_learnable_library
from thyroboard import laboratory

PAGES = Path(__file__).parents[2] / "pages"


@pytest.fixture(autouse=True)
def links(tmp_path, monkeypatch):
    """Return the query of each link to a page, which AppTest cannot resolve."""
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    monkeypatch.setattr("streamlit.runtime.context.ContextProxy.cookies", {COOKIE: "a" * 32})
    monkeypatch.setattr("pages.server.access.is_visitor", lambda: False)
    monkeypatch.setattr("pages.components.report.marked_text.show_marked_text", lambda *_: None)
    queries = []
    monkeypatch.setattr(
        "streamlit.page_link", lambda _, **options: queries.append(options.get("query_params"))
    )
    return queries


def open_page(name):
    return AppTest.from_file(PAGES / f"{name}.py", default_timeout=60).run()


def click_button(page, label):
    next(button for button in page.button if button.label.startswith(label)).click().run()
    assert not page.exception


def test_the_track_record_links_to_its_misses(links):
    save_contingency_library()
    page = open_page("laboratory")
    shown = " ".join(element.value for element in page.markdown)
    assert "These are generated cases" in shown
    assert "16 of 19 malignant" in shown
    click_button(page, "4 misses")
    assert [query["case"] for query in links if query] == ["id-g16", "id-g17", "id-g18", "id-g32"]


def test_a_default_is_chosen_for_a_new_patient_and_can_be_declined():
    save_learnable_library(20, generated=False)
    model = laboratory.train_from_library("maleki-svm").model
    click_button(open_page("laboratory"), "Make it the default")
    page = open_page("report")
    page.text_area[0].set_value("Nuclear grooves are seen. There is abundant colloid.")
    click_button(page, "Read it")
    (choice,) = [box for box in page.selectbox if box.label == "Trained model"]
    assert choice.value == model.digest
    choice.set_value("").run()
    assert [box.value for box in page.run().selectbox if box.label == "Trained model"] == [""]
