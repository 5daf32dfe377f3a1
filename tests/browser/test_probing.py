import re

import pytest
from playwright.sync_api import expect

from tests.browser.app import (
    choose_option,
    click_role,
    click_when_idle,
    fill_when_idle,
    upload_files,
    wait_until_idle,
)
from thyroboard.estimators.serialization import encode_model
from thyroboard.io.images import encode_png, read_image
from thyroboard.paths import use_home
from thyroboard.ultrasound.references import save_reference_directory

HAS_IMAGE_BESIDE_PROGRESS = """() =>
  document.querySelector("[role=dialog]:has([role=progressbar]) img[alt='No change']")"""


def run_sweep(page, last_title, expects_progress=False):
    """Sweep the open image, and check that its points and images stream in."""
    click_role(page, "Test stability")
    dialog = page.get_by_role("dialog")
    if expects_progress:  # a small field's sweep can end before the browser has drawn it
        page.wait_for_function(HAS_IMAGE_BESIDE_PROGRESS)  # it polls on every frame
    expect(dialog.get_by_role("combobox", name="Answer")).to_be_visible()
    expect(dialog.get_by_role("img", name=last_title)).to_be_attached()
    expect(dialog.locator(".scatterlayer .point")).to_have_count(12)
    click_when_idle(dialog.get_by_role("button", name="Close"))
    expect(page.get_by_role("button", name="See the test")).to_be_visible()
    expect(page.locator(".st-key-stability")).to_contain_text(re.compile("Stable|Fragile"))


@pytest.mark.figures
def test_sweeps_the_cohort_map_and_a_typed_case(visit, address, shared, server_home, clinic_model):
    page, tn5000 = visit("histology"), shared / "ultrasound" / "tn5000"
    field = read_image(shared / "histology/teaching-fields/ptc_2.jpg").rgb[200:456, 680:936]
    page.get_by_text("Or open an example").wait_for()
    upload_files(page, {"field.png": encode_png(field, 0.5)})
    run_sweep(page, "JPEG quality 75")

    with use_home(server_home):
        save_reference_directory(tn5000)
    page.goto(f"{address}/models")
    choose_option(page, "Model", "Malignancy network")  # another test may have added a model
    click_role(page, "Cohort map", "tab")
    wait_until_idle(page)
    box = page.locator(".scatterlayer .point").last.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=50)
    expect(page.locator(".st-key-map-case").get_by_role("img")).to_be_visible()
    click_role(page, "Open its images")
    expect(page.locator(".st-key-malignancy")).to_contain_text("suspicion")
    run_sweep(page, "The outline 5% down and right", expects_progress=True)

    page.goto(f"{address}/models")
    click_role(page, "Add a model")
    upload_files(page, {"clinic.thyromodel": encode_model(clinic_model)})
    click_role(page, "New case", "tab")
    choose_option(page, "margin", "irregular")
    for name, value in {"size": "28", "age": "91"}.items():
        fill_when_idle(page.get_by_role("spinbutton", name=name), value)
        page.keyboard.press("Enter")
    result = page.locator(".st-key-model-result")
    expect(result).to_contain_text("“age” is 91, outside the training range")
    expect(result.get_by_role("heading")).to_have_text("Malignant")
    expect(page.get_by_text("Benign if")).to_be_visible()
    (server_home / "tn5000-directory.txt").unlink()  # the server is shared with other tests
