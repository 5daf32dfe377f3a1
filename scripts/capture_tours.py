"""Follow the steps of `docs/tours/` in Chromium, and save the tours' screenshots.

Run `python -m scripts.capture_tours` after changing a page that a tour shows. The server uses an
empty temporary home, so the screenshots contain generated data only.
"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect

from tests.browser.app import (
    SCREEN,
    choose_option,
    click_role,
    run_app,
    run_browser,
    wait_until_idle,
)
from tests.browser.presenting import iter_screens, wait_until_drawn

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "docs" / "tours"
TIMEOUT_MS = 300_000
WEBP_QUALITY = 85
HISTOLOGY_EXAMPLE = "Papillary-type nuclei"
CHECKLIST_ENTRIES = {
    "nuclei": "2-3",
    "border": "Encapsulated",
    "examined": "Whole",
    "capsule": "Questionable",
    "vessels": "None",
    "papillae": "Under",
    "psammoma": "Absent",
    "subtype": "Absent",
}


def save_screenshot(page: Page, name: str) -> None:
    """Save the viewport as `name`.webp in `OUTPUT_DIRECTORY`."""
    page.mouse.move(0, 0)  # hides tooltips and chart toolbars
    wait_until_idle(page)
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)  # a chart that is still loading
    wait_until_idle(page)
    screenshot = Image.open(io.BytesIO(page.screenshot(animations="disabled")))
    screenshot.save(OUTPUT_DIRECTORY / f"{name}.webp", quality=WEBP_QUALITY)


def run_board_tour(page: Page) -> None:
    """Follow `tumour-board.md`."""
    click_role(page, "Meeting", "link")
    click_role(page, "Start")
    wait_until_drawn(page)
    page.keyboard.press("n")
    wait_until_drawn(page)
    page.keyboard.press("n")
    screen_keys = iter_screens(page)
    for _ in screen_keys:
        if "Findings" in page.locator(".subtitle").inner_text():
            break
    save_screenshot(page, "board-findings")
    for _ in screen_keys:
        if page.locator(".has-image").count():
            break
    page.keyboard.press("o")
    save_screenshot(page, "board-image")
    page.keyboard.press("d")
    expect(page.get_by_role("textbox", name="Decision")).to_be_focused()
    page.keyboard.insert_text("No completion thyroidectomy. Repeat the scan.")
    for value in ("Radiology", "6 months"):
        page.keyboard.press("Tab")
        page.keyboard.insert_text(value)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    wait_until_idle(page)
    page.keyboard.press("Escape")
    page.get_by_text("Owner: Radiology").first.wait_for()
    save_screenshot(page, "board-actions")
    with page.expect_download():
        click_role(page, "Minutes as PDF")


def run_second_opinion_tour(page: Page) -> None:
    """Follow `second-opinion.md`."""
    click_role(page, "Histology", "link")
    click_role(page, HISTOLOGY_EXAMPLE)
    page.get_by_role("button", name="Test stability").wait_for()
    save_screenshot(page, "opinion-nuclei")
    click_role(page, "Second opinion", "link")
    for key, answer in CHECKLIST_ENTRIES.items():
        wait_until_idle(page)
        page.locator(f".st-key-entry-{key}").get_by_text(answer).click()
    category = page.locator(".st-key-who")
    expect(category).to_contain_text("Well-differentiated tumour")
    category.scroll_into_view_if_needed()
    save_screenshot(page, "opinion-checklist")
    with page.expect_download():
        click_role(page, "Consultation sheet")


def run_model_tour(page: Page) -> None:
    """Follow `exploring-a-model.md`."""
    click_role(page, "Ultrasound", "link")
    click_role(page, "Dark, lobulated nodule")
    click_role(page, "Test stability")
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("combobox", name="Answer").wait_for()
    save_screenshot(page, "model-stability")
    dialog.get_by_role("button", name="Close").click()
    wait_until_idle(page)
    page.get_by_text("Research", exact=True).filter(visible=True).first.click()
    page.locator("a[href$='/models']").filter(visible=True).first.click()
    page.get_by_role("tab", name="Cohort map").wait_for()
    choose_option(page, "Model", "Generated nuclei")
    click_role(page, "Cohort map", "tab")
    page.locator(".scatterlayer .point").first.wait_for()
    save_screenshot(page, "model-map")
    click_role(page, "What it relies on", "tab")
    save_screenshot(page, "model-features")


def run_tours() -> None:
    """Start a server and a browser, and capture each tour."""
    expect.set_options(timeout=TIMEOUT_MS)
    with (
        tempfile.TemporaryDirectory() as home,
        run_app(Path(home)) as address,
        run_browser() as browser,
    ):
        page = browser.new_page(viewport=SCREEN, color_scheme="light")
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(address)
        page.get_by_text("Nondiagnostic aspirate").first.wait_for()  # the last example installed
        expect(page.get_by_text("Adding six example cases")).to_have_count(0)
        for run_tour in (run_board_tour, run_second_opinion_tour, run_model_tour):
            run_tour(page)


if __name__ == "__main__":
    run_tours()
