"""Nothing that was done for patient A reaches patient B, by any route and without a reload."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.app import (
    choose_option,
    click_role,
    click_when_idle,
    fill_when_idle,
    paste_image,
    to_screen_point,
    upload_files,
    wait_until_idle,
)
from tests.slide_files import write_slide
from tests.ultrasound.scans import draw_scan, encode_dicom
from thyroboard.io.images import encode_png

FIELD_SHAPE = (420, 520)
REPORT = (
    "A. Right lobe: Cells with {}. Bethesda VI.\nB. Left lobe: Colloid, no grooves. Bethesda II."
)
READ_CONTROLS = """() => [...document.querySelectorAll(
  '[data-testid=stMain] :is(input:not([type=file]), [aria-checked], [aria-selected])'
)].map((control) => [control.checked, control.value, control.ariaChecked, control.ariaSelected])"""


@dataclass
class Scenario:
    link: str
    draft_name: str
    files: dict  # by patient, (name, content); "A2" is a second image of A
    change_controls: Callable
    new_button: str
    ready_selector: str
    can_remove_all: bool = False
    can_paste: bool = True


def open_patient(page, scenario, patient):
    upload_files(page, dict([scenario.files[patient]]))
    wait_until_ready(page, scenario)


def wait_until_ready(page, scenario):
    page.locator(scenario.ready_selector).first.wait_for()
    wait_until_idle(page)


def click_text(page, text):
    click_when_idle(page.get_by_text(text).first)


def close_menu(page):
    wait_until_idle(page)
    page.keyboard.press("Escape")


def add_image(page, scenario, box_index):
    click_role(page, "Images")
    upload_files(
        page, dict([scenario.files["A2"]]), page.get_by_test_id("stFileUploader").nth(box_index)
    )
    expect(page.get_by_role("button", name="Remove this image")).to_have_count(0)


def drop_a_nucleus(page):
    click_role(page, "Drop or keep")
    page.mouse.click(*to_screen_point(page, FIELD_SHAPE, 200, 200))


def set_scale_for_all(page):
    click_role(page, "µm/pixel")
    click_role(page, "20×")
    click_role(page, "0.5 µm/pixel")
    click_text(page, "For all 2 images")
    close_menu(page)


def edit_histology(page, scenario):
    click_text(page, "Absent")
    drop_a_nucleus(page)
    add_image(page, scenario, 1)
    click_text(page, "taken at the same zoom")
    set_scale_for_all(page)
    choose_option(page, "Trained model", "Generated nuclei")
    click_role(page, "Features", "tab")


def edit_cytology(page, scenario):
    click_text(page, "Papanicolaou")
    click_role(page, "Cannot tell")
    page.keyboard.type("ynw")
    click_text(page, "Threshold and training labels")
    page.get_by_role("slider").press("ArrowLeft")
    drop_a_nucleus(page)
    add_image(page, scenario, 0)
    set_scale_for_all(page)


def edit_ultrasound(page, _):
    click_role(page, "Descriptors", "tab")
    for label, option in (("Composition", "Solid"), ("Shape", "Taller"), ("Margin", "Smooth")):
        choose_option(page, label, option)
    for text in (
        "Punctate",
        "Use hypoechoic",
        "Use 2",
        "Suspicious nodes",
        "Transverse",
        "Whole f",
    ):
        click_text(page, text)
    fill_when_idle(page.get_by_role("spinbutton", name="Age"), "12")
    page.get_by_role("slider").press("ArrowRight")
    click_role(page, "mm/pixel")
    fill_when_idle(page.get_by_role("spinbutton", name="Millimetres per pixel"), "0.3")
    page.keyboard.press("Enter")
    click_role(page, "Radiomics", "tab")


def edit_report(page, _):
    click_text(page, "Nodule B")
    click_role(page, "Findings", "tab")
    click_when_idle(page.locator(".st-key-finding-psammoma_bodies").get_by_text("Present"))
    choose_option(page, "Add a finding", "Hyperchromasia")
    choose_option(page, "Bethesda category", "Follicular neoplasm")


def edit_second_opinion(page, _):
    for key, answer in (("nuclei", "2-3"), ("border", "Infiltrative"), ("necrosis", "Present")):
        click_when_idle(page.locator(f".st-key-entry-{key}").get_by_text(answer))
    click_when_idle(page.locator(".st-key-result").get_by_text("Absent").first)
    click_text(page, "Similar cases")
    fill_when_idle(page.get_by_role("textbox", name="Reference"), "Reference of patient A")
    page.keyboard.press("Enter")


def edit_slide(page, _):
    choose_option(page, "Map", "Elongation")
    choose_option(page, "Trained model", "Generated nuclei")
    click_role(page, "Draw tumour")
    page.mouse.move(*to_screen_point(page, (512, 512), 10, 10))
    page.mouse.down()
    for point in ((500, 10), (500, 400), (10, 400)):
        page.mouse.move(*to_screen_point(page, (512, 512), *point), steps=3)
    page.mouse.up()
    click_role(page, "µm/pixel")
    click_role(page, "60×")
    choose_option(page, "Kind of slide", "FNA smear")
    click_role(page, "assess it")


@pytest.fixture(scope="module")
def scenarios(bland, florid, smear, tmp_path_factory):
    def encode_fields(images, control_mpp):
        height, width = FIELD_SHAPE
        scales = {"A": 0.25, "A2": control_mpp, "B": 0.25}
        return {
            patient: (f"{patient}.png", encode_png(np.array(rgb[:height, :width]), scales[patient]))
            for patient, rgb in zip(scales, images, strict=True)
        }

    sections = encode_fields((florid.source.rgb, bland.source.rgb, bland.source.rgb[150:]), None)
    smear_rgb = smear.source.rgb
    smears = encode_fields((smear_rgb[200:, 200:], smear_rgb[500:], smear_rgb[300:, 600:]), 0.25)
    scans = {
        "A": ("A", encode_dicom(np.stack([draw_scan()[0], draw_scan(20)[0]]))),
        "B": ("B", encode_dicom(draw_scan(14)[0])),
    }
    reports = {
        patient: (f"{patient}.txt", REPORT.format(finding).encode())
        for patient, finding in (("A", "grooves"), ("B", "papillae"))
    }
    directory = tmp_path_factory.mktemp("slides")
    slides = {
        patient: (
            "a.tif",
            write_slide(directory / patient, field.source.rgb, (512, 512)).read_bytes(),
        )
        for patient, field in (("A", florid), ("B", bland))
    }
    result, scan = ".st-key-result", ".st-key-pinned svg"
    return {
        "histology": Scenario(
            "Histology", "histology", sections, edit_histology, "New patient", result, True
        ),
        "cytology": Scenario(
            "Cytology", "cytology", smears, edit_cytology, "New patient", result, True
        ),
        "ultrasound": Scenario(
            "Ultrasound",
            "ultrasound",
            scans,
            edit_ultrasound,
            "New nodule",
            scan + " polygon.outline",
        ),
        "report": Scenario(
            "FNA report", "report", reports, edit_report, "New report", result, can_paste=False
        ),
        "second_opinion": Scenario(
            "Second opinion",
            "histology",
            sections,
            edit_second_opinion,
            "New patient",
            "[data-testid=stImage]",
        ),
        "slide": Scenario("Slide", "slide", slides, edit_slide, "Close", result, can_paste=False),
    }


def read_state(page, scenario, server_home):
    """Return the stored Study, from which the JSON is computed, and every control's value."""
    wait_until_ready(page, scenario)
    (cookie,) = (c["value"] for c in page.context.cookies() if c["name"] == "thyroboard_browser")
    name = f"{hashlib.sha256(cookie.encode()).hexdigest()}-{scenario.draft_name}"
    study = json.loads((server_home / "drafts" / name / "study.json").read_text())
    for source in study["sources"]:
        del source["name"]
    study["settings"].pop("path", None)
    controls = [
        [None if str(value).startswith("1. ") else value for value in control]
        for control in page.evaluate(READ_CONTROLS)
    ]
    return study, controls


def add_to_new_case(page, label):
    click_role(page, "Add to case")
    fill_when_idle(page.get_by_role("textbox", name="Label"), label)
    click_when_idle(page.get_by_role("dialog").get_by_role("button", name="Add", exact=True))
    expect(page.locator(".tb-card").first).to_be_visible()


def open_from_case(page, label):
    click_role(page, "Case", "link")
    fill_when_idle(page.get_by_placeholder("Search labels"), label)
    page.keyboard.press("Enter")
    click_role(page, label)
    expect(page.locator(".tb-card").first).to_be_visible()
    click_when_idle(page.get_by_role("button", name="Open", exact=True))


def start_by_new_button(page, scenario, _):
    click_role(page, scenario.new_button)
    click_role(page, "discard")
    open_patient(page, scenario, "B")


def start_by_removing_all(page, scenario, _):
    for _ in range(2):
        click_role(page, "Images")
        click_role(page, "Remove this image")
    open_patient(page, scenario, "B")


def start_by_pasting(page, scenario, _):
    add_to_new_case(page, "saved before a paste")
    click_role(page, scenario.link, "link")
    wait_until_ready(page, scenario)
    paste_image(page, scenario.files["B"][1])
    expect(page.get_by_role("button", name="Add to case")).to_be_visible()


def start_in_second_tab(page, scenario, _):
    """The first tab, which still shows A, then undoes and discards."""
    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    wait_until_ready(second_tab, scenario)
    start_by_new_button(second_tab, scenario, None)
    second_tab.close()
    click_role(page, scenario.new_button)
    click_role(page, "discard")
    expect(page.get_by_text("another tab has since opened")).to_be_visible()


def start_from_case(page, scenario, label, is_replacing=True):
    open_from_case(page, label)
    if is_replacing:
        click_role(page, "Discard it, and open this")
    expect(page.get_by_role("button", name="Save to")).to_be_visible()
    if scenario.link == "Second opinion":  # a result with images opens on the Histology page
        click_role(page, scenario.link, "link")


@pytest.mark.parametrize(
    "name",
    [
        "ultrasound",
        *(
            pytest.param(name, marks=pytest.mark.figures)
            for name in ("histology", "report", "cytology", "second_opinion", "slide")
        ),
    ],
)
@pytest.mark.parametrize(
    "routes",
    [
        pytest.param([start_by_new_button], id="new"),
        pytest.param(
            [start_by_removing_all, start_by_pasting, start_in_second_tab, start_from_case],
            id="other routes",
            marks=pytest.mark.figures,
        ),
    ],
)
def test_patient_b_is_as_in_a_fresh_session(visit, server_home, scenarios, name, routes):
    scenario, label = scenarios[name], f"second {name.replace('_', ' ')} case"
    fresh = visit(name)
    open_patient(fresh, scenario, "B")
    expected = dict.fromkeys(routes, read_state(fresh, scenario, server_home))
    if start_from_case in routes:
        add_to_new_case(fresh, label)
        start_from_case(fresh := visit(name), scenario, label, is_replacing=False)
        expected[start_from_case] = read_state(fresh, scenario, server_home)
    is_available = {
        start_by_removing_all: scenario.can_remove_all,
        start_by_pasting: scenario.can_paste,
    }
    for route in routes:
        if not is_available.get(route, True):
            continue
        page = visit(name)
        open_patient(page, scenario, "A")
        scenario.change_controls(page, scenario)
        wait_until_idle(page)
        route(page, scenario, label)
        study, controls = read_state(page, scenario, server_home)
        assert (route, study) == (route, expected[route][0])
        assert controls == expected[route][1], (route, controls, expected[route][1])
        page.close()
