"""The Models page's logic, through Streamlit's AppTest and without a browser."""

import json
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from pages.server.access import COOKIE
from thyroboard.registry import add_model, find_model

PAGE = Path(__file__).parents[2] / "pages" / "models.py"


@pytest.fixture
def open_page(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    monkeypatch.setattr("streamlit.runtime.context.ContextProxy.cookies", {COOKIE: "a" * 32})

    def run_page(view="Performance", model_key=None):
        page = AppTest.from_file(PAGE, default_timeout=60)
        page.query_params["view"] = view
        page.run()
        if model_key:
            page.selectbox[0].set_value(model_key).run()
            page.session_state["view"] = view
            page.run()
        assert not page.exception
        return page

    return run_page


def find_widget(widgets, label):
    return next(widget for widget in widgets if widget.label.replace("\\", "").startswith(label))


def get_text(page):
    return " ".join(element.value for element in (*page.header, *page.markdown, *page.caption))


def test_the_page_opens_on_the_real_network_with_intervals_by_block(open_page):
    page = open_page("Side by side")
    assert page.selectbox[0].value == find_model("malignancy").digest
    assert "intervals by block" in get_text(page)
    others = find_widget(page.selectbox, "Compare with").options
    assert others == [find_model("malignancy-radiomics").card.name]


def test_a_bundled_segmenter_shows_its_figures_and_limits(open_page):
    text = get_text(open_page(model_key="nuclei"))
    assert "AJI" in text
    assert "#### Limits" in text


def test_a_typed_case_has_a_waterfall_that_ends_at_its_probability(open_page, clinic_model):
    add_model(clinic_model)
    page = open_page("New case")
    assert "Enter the values that you know" in get_text(page)
    find_widget(page.number_input, "size_mm").set_value(21.0).run()
    find_widget(page.number_input, "age").set_value(95.0).run()
    text = get_text(page).replace("\\", "")
    assert "outside the training range" in text
    assert "Unknown, and so taken as typical" in text
    bars = json.loads(page.get("plotly_chart")[0].proto.spec)["data"][0]
    shown = f"{bars['base'][-1] + bars['x'][-1]:.0%}"
    assert bars["text"][-1] == f"<b>{shown}</b>"
    assert f"**{shown}** probability of malignant" in text
    find_widget(page.button, "Clear").click().run()
    assert find_widget(page.number_input, "size_mm").value is None


def test_hiding_features_keeps_their_edits(open_page):
    page = open_page("New case", find_model("generated-shin-ann").digest)
    page.toggle[0].set_value(True).run()
    unedited, edited_value = get_text(page), page.number_input[-1].value * 1.3
    page.number_input[-1].set_value(edited_value).run()
    edited = get_text(page)
    assert edited != unedited
    page.toggle[0].set_value(False).run()
    assert get_text(page) == edited
    page.toggle[0].set_value(True).run()
    assert page.number_input[-1].value == edited_value
