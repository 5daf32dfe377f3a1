import io
import re
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browser.app import click_role, click_when_idle, fill_when_idle, wait_until_idle
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import delete_case, load_case
from thyroboard.cases.repository import save_case as save_cases_case
from thyroboard.cases.schema import Case
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text


@pytest.fixture
def save_case(server_home, monkeypatch):
    """Return a function that saves a patient's case in the server's library."""
    monkeypatch.setenv("THYROBOARD_HOME", str(server_home))
    saved_ids = []

    def save(surname):
        text = Text(f"Name:\n{surname}\nMICROSCOPY: Frequent grooves.\nDIAGNOSIS: Bethesda V.")
        report = record_study("report", Study(texts=(text,))).result
        photograph = Source.from_rgb(np.full((200, 400, 3), (230, 150, 200), np.uint8), "")
        image, files = record_study("picture", Study((photograph,)))
        image = image.model_copy(update={"caption": f"Slide of {surname}"})
        case = Case(
            label=f"{surname}, repeat",
            notes=f"{surname} lives at the lighthouse.",
            decisions={"a": {"text": f"Offer {surname} a lobectomy"}},
            nodules={"a": {"results": {"report": report, "image": image}}},
        )
        saved_ids.append(save_cases_case(case, files).id)
        return case

    yield save
    for case_id in saved_ids:
        delete_case(case_id)


def test_the_page_and_the_export_show_no_name(visit, save_case):
    case = save_case("Okafor")
    page = visit(f"?case={case.id}")
    expect(page.get_by_text("lives at the lighthouse")).to_be_visible()
    wait_until_idle(page)
    assert "Okafor" not in page.content()

    click_role(page, "More")
    click_role(page, "Export")
    dialog = page.get_by_role("dialog").filter(has_text="Export this case")
    fill_when_idle(dialog.get_by_role("textbox", name="Also mask"), "Lighthouse")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("lives at the ██████████")
    wait_until_idle(page)
    image = dialog.get_by_role("img", name="Image 1")
    image.drag_to(image, source_position={"x": 5, "y": 5}, target_position={"x": 200, "y": 100})
    expect(dialog.get_by_role("button", name="Undo")).to_be_visible()
    click_role(page, "Prepare the file")
    with page.expect_download() as download:
        click_role(page, "Download the case")
    with zipfile.ZipFile(download.value.path()) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert not re.search(b"okafor|lighthouse", files.pop("case.json"), re.IGNORECASE)
    assert len(files) == 2
    for content in files.values():
        brightness = np.asarray(Image.open(io.BytesIO(content)).convert("L").resize((4, 4), 0))
        assert brightness[0, 0] < 8 < brightness[3, 3]

    click_when_idle(dialog.get_by_role("button", name="Close"))
    expect(page.get_by_text("lives at the lighthouse")).to_have_count(0)
    click_when_idle(page.locator(".st-key-edit-decision-a").get_by_role("button"))
    click_when_idle(page.locator("[class*=st-key-unmask-decision]").get_by_role("button"))
    decision_box = page.get_by_role("textbox", name="Decision")
    expect(decision_box).to_have_value("Offer Okafor a lobectomy")
    fill_when_idle(decision_box, "Offer Okafor surgery")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Offer ██████ surgery")).to_be_visible()
    assert load_case(case.id).latest_decision.text == "Offer Okafor surgery"

    click_role(page, "Names masked")
    expect(page.get_by_label("Mask names, dates")).to_be_checked()
    click_when_idle(page.get_by_text("Mask names, dates"))
    expect(page.locator(".tb-heading")).to_contain_text("Okafor")


def test_present_asks_a_blind_reader_for_a_call_first(visit, save_case):
    case = save_case("Lindqvist")
    page = visit("")
    click_role(page, "Read blind")
    fill_when_idle(page.get_by_role("textbox", name="Your initials"), "AB")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Reading blind")).to_be_visible()
    page.keyboard.press("Escape")
    wait_until_idle(page)
    assert "Lindqvist" not in page.content()
    click_when_idle(page.locator(f".st-key-present-{case.id}").get_by_role("button"))
    expect(page.get_by_role("button", name="Record my reading").first).to_be_disabled()
    expect(page.get_by_role("button", name="PDF").first).to_be_disabled()
    wait_until_idle(page)
    assert "Bethesda V" not in page.content()
    click_when_idle(page.locator(".st-key-blind-report").get_by_text("IV", exact=True))
    click_role(page, "Record my reading")
    expect(page.locator(".tb-presenter")).to_contain_text("Bethesda V")
    assert "Lindqvist" not in page.content()
    assert load_case(case.id).nodules["a"].calls == {"AB": {"report": "IV"}}
