from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests import tables
from tests.browser.app import (
    choose_option,
    click_role,
    click_when_idle,
    fill_when_idle,
    upload_files,
)
from thyroboard.estimators.serialization import encode_model, load_model
from thyroboard.io.images import encode_png
from thyroboard.synthetic.canvas import Atypia
from thyroboard.synthetic.histology import Tissue, generate_field

VIEWS = {
    "What it relies on": "SHAP: change in probability",
    "New case": "Enter the values that you know",
    "Cohort map": "Held-out errors",
    "Search": "Leaderboard",
    "Side by side": "Each was judged",
    "Card": "Departures from the paper",
}


@pytest.mark.figures
def test_from_a_zip_of_fields_to_an_explained_prediction(visit, cohort_zip, server_home):
    page = visit("train")
    choose_option(page, "What to learn from", "nuclear features")
    upload_files(page, {"study.zip": cohort_zip})
    expect(page.get_by_text("1 left out")).to_be_visible()
    choose_option(page, "Method", "Untuned baseline")
    fill_when_idle(page.get_by_role("textbox", name="Name of the model"), "Our *lab*")
    click_when_idle(
        page.get_by_role("button", name="play_arrow Train").or_(
            page.get_by_role("button", name="Train", exact=True)
        )
    )
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="study.zip")).to_be_visible()
    click_when_idle(page.get_by_role("button", name="See the results"))
    expect(page.get_by_text("commonest class 50%")).to_be_visible()
    for view, words in VIEWS.items():
        click_role(page, view, "tab")
        expect(page.get_by_text(words).first).to_be_visible()
    click_role(page, "Download")
    with page.expect_download() as file:
        click_role(page, "The model, for a colleague")
    assert load_model(Path(file.value.path())).card.name == "Our *lab*"

    page = visit("histology")
    new = generate_field(Tissue(Atypia(0.95, 0.95, 0.95), 512, 448, seed=7)).source.rgb
    upload_files(page, {"new.png": encode_png(new, 0.25)})
    choose_option(page, "Trained model", "Our *lab*")
    expect(page.locator(".st-key-model-result")).to_contain_text("probability of PTC-like")
    expect(page.locator(".st-key-model-waterfall")).to_contain_text("other features")
    choose_option(page, "Trained model", "Generated nuclei")
    expect(page.locator(".st-key-model-result")).to_contain_text("no number for a real patient")
    assert "Surname" not in (server_home / "server.log").read_text()


@pytest.mark.figures
def test_a_colleagues_model_on_a_table_chosen_from_a_directory(visit, clinic_model, tmp_path):
    tables.generate_clinic_table(seed=5).to_csv(tmp_path / "other.csv", index=False)
    page = visit("models")
    click_role(page, "Add a model")
    upload_files(page, {"bad.thyromodel": b"PK", "good.thyromodel": encode_model(clinic_model)})
    expect(page.get_by_role("heading", name="Is it malignant or benign?")).to_be_visible()
    click_role(page, "New case", "tab")
    choose_option(page, "Start from", "case 1 (")
    expect(page.locator(".st-key-model-waterfall")).to_contain_text("margin")
    click_role(page, "Another cohort", "tab")
    fill_when_idle(page.get_by_label("on this computer"), str(tmp_path))
    page.keyboard.press("Enter")
    choose_option(page, "Go into", "other.csv")
    click_role(page, "Use this")
    click_role(page, "Try it as it is")
    expect(page.get_by_text("On 60 rows")).to_be_visible()


@pytest.mark.figures
def test_a_mistake_opens_its_case(visit):
    page = visit("models")
    choose_option(page, "Model", "Generated nuclei")
    click_role(page, "Mistakes", "tab")
    click_role(page, "Open its images")
    expect(page.locator(".st-key-model-result")).to_contain_text("trained on this very case")


@pytest.mark.figures
def test_a_deep_model_from_a_zip_to_its_heat_map(visit, cohort_zip, florid):
    page = visit("train")
    upload_files(page, {"study.zip": cohort_zip})
    fill_when_idle(page.get_by_role("textbox", name="Name of the model"), "Our patches")
    expect(page.get_by_text("Without a GPU it should take")).to_be_visible()
    click_when_idle(page.get_by_role("button", name="Train", exact=True).last)
    click_when_idle(page.get_by_role("button", name="See the results"))
    expect(page.get_by_text("With the stain shifted")).to_be_visible()
    click_role(page, "Images and patches", "tab")
    expect(page.get_by_text("Always the commonest class")).to_be_visible()

    page = visit("histology")
    upload_files(page, {"new.png": encode_png(florid.source.rgb, 0.25)})
    choose_option(page, "Trained model", "Our patches")
    expect(page.locator(".st-key-model-result")).to_contain_text("probability of PTC-like")
    expect(page.locator(".st-key-beside")).to_contain_text("PTC-like (3 of 3)")
    expect(page.get_by_text("training patches nearest")).to_be_visible()
    expect(page.locator(".tb-legend")).to_contain_text("For PTC-like")
    click_when_idle(page.get_by_text("Patch votes"))
    expect(page.locator(".tb-legend")).to_contain_text("of 4 patches")
    click_when_idle(page.get_by_text("SHAP of a patch"))
    expect(page.get_by_text("with all blurred")).to_be_visible()
    choose_option(page, "Trained model", "Generated tissue")
    expect(page.locator(".st-key-model-result")).to_contain_text("no number for a real patient")


@pytest.mark.figures
def test_the_agreement_page(visit):
    page = visit("agreement")
    for modality in ("Histology", "Cytology", "FNA report", "Ultrasound"):
        expect(page.locator(".js-plotly-plot")).to_contain_text(modality)
    click_role(page, "Try a generated panel")
    for words in ("Fleiss' kappa", "Cases left", "All readers"):
        expect(page.get_by_text(words).first).to_be_visible()
    click_role(page, "Close")
    expect(page.get_by_text("Your own readers")).to_be_visible()
    upload_files(page, {"same.csv": b"<b>A</b>;B\nx;x\nx;x\n"})
    expect(page.get_by_text("kappa is undefined")).to_be_visible()
