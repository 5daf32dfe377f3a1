from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.app import (
    click_role,
    click_when_idle,
    fill_when_idle,
    upload_files,
    wait_until_idle,
)
from tests.ultrasound.scans import draw_scan, encode_dicom

LIST_LOW_CONTRASTS = Path(__file__).with_name("contrast.js").read_text("utf-8")


@pytest.mark.figures
@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_dialogs_keep_bad_entries_and_a_file_is_added_once(visit, scheme):
    page = visit(color_scheme=scheme)
    dialog, scan = page.get_by_role("dialog"), encode_dicom(draw_scan()[0][None])
    click_role(page, "New case")
    fill_when_idle(dialog.get_by_role("textbox", name="Label"), "A label of some length")
    fill_when_idle(dialog.get_by_role("textbox", name="Date"), "2025-02-31")
    click_role(page, "Save")
    expect(dialog).to_contain_text("is not a date")
    fill_when_idle(dialog.get_by_role("textbox", name="Date"), "2011-02-28")
    page.mouse.move(0, 0)
    wait_until_idle(page)
    assert page.evaluate(LIST_LOW_CONTRASTS) == []
    click_role(page, "Save")

    expect(page.get_by_role("button", name="More")).to_be_visible()
    upload_files(page, {"IM1": scan, "Copy of IM1": scan})
    expect(page.get_by_text("This file is already listed")).to_be_visible()
    fill_when_idle(page.get_by_role("textbox", name="Study date"), "2011-02-30")
    page.keyboard.press("Enter")
    expect(page.get_by_text("is not a date")).to_be_visible()
    expect(page.get_by_role("button", name="Run them").first).to_be_disabled()
    fill_when_idle(page.get_by_role("textbox", name="Study date"), "1 Feb 2011")
    page.keyboard.press("Enter")
    expect(page.get_by_text("is not a date")).to_have_count(0)
    click_role(page, "Run them")
    expect(page.locator(".tb-card")).to_have_count(1)
    click_role(page, "Add files")
    upload_files(page, {"IM1": scan})
    expect(page.get_by_text("Already in this case")).to_be_visible()

    click_role(page, "More")
    click_role(page, "Add a nodule")
    expect(page.get_by_role("dialog", name="Add a nodule")).to_be_visible()
    expect(page.get_by_test_id("stPopoverBody")).to_have_count(0)
    page.keyboard.press("Escape")

    click_when_idle(page.locator("[class*=st-key-open-] button"))
    first, last = page.get_by_role("button", name="mm/pixel"), page.get_by_role("combobox").first
    expect(page.get_by_role("button", name="Other case").first).to_be_visible()
    wait_until_idle(page)
    assert last.bounding_box()["y"] == pytest.approx(first.bounding_box()["y"], abs=15)
    assert page.evaluate(LIST_LOW_CONTRASTS) == []
