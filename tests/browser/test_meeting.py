from pathlib import Path

import pypdf
from playwright.sync_api import expect

from tests.browser.app import click_role, open_context, run_app
from tests.browser.presenting import FIND_LAYOUT_FAULTS, iter_screens, wait_until_drawn
from tests.meetings.board import IDENTIFIERS, create_board
from thyroboard.cases.repository import load_case
from thyroboard.paths import use_home

COUNT_PAINTED_PIXELS = """(name) => {
  const canvas = document.querySelector(`.tb-presenter .${name}`);
  if (!canvas.width) return 0;
  const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
  return new Uint32Array(data.buffer).reduce((count, pixel) => count + (pixel !== 0), 0);
}"""


def type_decision(page, text, *fields):
    page.keyboard.press("d")
    expect(page.get_by_role("textbox", name="Decision")).to_be_focused()
    page.keyboard.type(text)
    for field in fields:
        page.keyboard.press("Tab")
        page.keyboard.insert_text(field)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator(".tb-presenter .highlighted")).to_contain_text(text.split("\n")[-1])


def delay_request(route):
    route.request.frame.page.wait_for_timeout(500)
    route.continue_()


def zoom_and_mark_view(page):
    assert page.evaluate(COUNT_PAINTED_PIXELS, "overlay") == 0
    page.keyboard.press("o")
    expect(page.locator(".legend")).to_have_text("Scored nuclei")
    page.wait_for_function(f"({COUNT_PAINTED_PIXELS})('overlay') > 1000")
    for key in ("+", "+", "Shift+ArrowRight", "m"):
        page.keyboard.press(key)
    expect(page.locator(".tb-presenter .message")).to_contain_text("now a screen")


def test_a_meeting_is_presented_by_keyboard_and_kept_across_a_restart(browser, tmp_path):
    with use_home(tmp_path):
        meeting = create_board(tmp_path)
    with open_context(browser) as context:
        errors, subtitles, image_count = [], [], 0
        context.on("weberror", lambda error: errors.append(error.error))
        page = context.new_page()
        # The form's one-line fields then load after its text area, which takes the focus.
        page.route("**/TextInput.*.js", delay_request, times=1)
        with run_app(tmp_path) as address:
            page.goto(f"{address}/meeting")
            page.get_by_role("button", name="Start").press("Enter")
            for key in iter_screens(page):
                subtitles.append(subtitle := page.locator(".subtitle").inner_text())
                assert page.evaluate(FIND_LAYOUT_FAULTS) == [], key
                assert not IDENTIFIERS.search(page.content()), key
                if page.locator(".has-image").count():
                    image_count += 1
                    assert page.evaluate(COUNT_PAINTED_PIXELS, "underlay") > 300_000, key
                if subtitle.endswith("image 2 of 3"):
                    zoom_and_mark_view(page)
                elif subtitle.endswith(
                    "whole slide"
                ):  # its overview is too coarse to fill the screen
                    page.wait_for_function(COUNT_PAINTED_PIXELS, arg="tiles canvas")
                elif "cine loop" in subtitle:
                    expect(page.locator(".legend")).to_contain_text("of 4")
                elif key == "whole-decision-0":
                    fields = ("Surgery", "6 weeks", "2031-06-03")
                    type_decision(page, "Completion\nCheck calcium", *fields)
                elif key == "aspirate-decision-0":
                    type_decision(page, "Lobectomy")
            assert subtitles[1:3] == ["History and question", "Nodules"]
            assert image_count == 10 + 1  # with the marked view
            page.keyboard.press("Escape")
            expect(page.get_by_text("Decided")).to_have_count(2)

        with run_app(tmp_path) as address:
            page.goto(f"{address}/meeting")
            actions = page.locator("[class*=st-key-action-]")
            expect(actions).to_contain_text("Owner: Surgery · Due 2031-04-15")
            with page.expect_download() as download:
                click_role(page, "Minutes as PDF")
            sheets = pypdf.PdfReader(Path(download.value.path())).pages
            page.goto(f"{address}/meeting?meeting={meeting.id}&case=aspirate")
            assert wait_until_drawn(page) == "aspirate-history-0"
    minutes = " ".join(" ".join(sheet.extract_text() for sheet in sheets).split())
    assert "Tumour board, 2031-03-04" in minutes
    assert "Decision: Completion Check calcium Owner: Surgery" in minutes
    assert "Present again on 2031-06-03" in minutes
    assert "Decision: Lobectomy" in minutes
    assert not IDENTIFIERS.search(minutes)
    with use_home(tmp_path):
        (view,) = [view for result in load_case("whole").iter_results() for view in result.views]
    left, top, right, bottom = view.box
    assert (view.has_outlines, round((bottom - top) * 1.6**2 / 288, 1)) == (True, 1)
    assert left + right > 384  # panned to the right
    assert errors == []
    assert "Traceback" not in (tmp_path / "server.log").read_text()
