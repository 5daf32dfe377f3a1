import numpy as np
from playwright.sync_api import expect

from tests.browser.app import (
    choose_option,
    click_role,
    click_when_idle,
    fill_when_idle,
    reload_when_idle,
    upload_files,
    wait_until_idle,
)
from tests.ultrasound.scans import draw_scan, encode_dicom

ON_SCREEN = """(svg, [x, y]) => {
    const point = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM());
    return [point.x, point.y];
}"""
# Delivers the message that creates the tabs alone, and those that follow it in one batch.
DELAY_MESSAGES_AFTER_TABS = """{
  const addEventListener = WebSocket.prototype.addEventListener;
  WebSocket.prototype.addEventListener = function (type, listener) {
    let delayed = null;
    function deliver(event) {
      if (delayed) return delayed.push(event);
      listener(event);
      if (new TextDecoder().decode(event.data).includes("-tab-")) {
        delayed = [];
        setTimeout(() => {
          delayed.forEach(listener);
          delayed = null;
        }, 500);
      }
    }
    addEventListener.call(this, type, type === "message" ? deliver : listener);
  };
}"""


def draw_outline(page, tool, *points):
    click_role(page, tool)
    svg = page.get_by_role("img", name="The scan and")
    first, *rest = (svg.evaluate(ON_SCREEN, point) for point in points)
    page.mouse.move(*first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point)
    page.mouse.up()


def enter_descriptors(page):
    choose_option(page, "Composition", "Solid")
    choose_option(page, "Shape", "Wider than tall")
    choose_option(page, "Margin", "Smooth")
    click_when_idle(page.get_by_text("Punctate"))


def test_the_selected_tab_has_its_content_after_the_tabs_change_on_a_slow_connection(visit):
    page = visit("ultrasound")
    page.add_init_script(DELAY_MESSAGES_AFTER_TABS)
    reload_when_idle(page)
    expect(page.get_by_role("combobox", name="Composition")).to_be_visible()
    upload_files(page, {"IM1": encode_dicom(draw_scan()[0])})
    expect(page.locator(".st-key-pinned")).to_contain_text("Longest 2")
    wait_until_idle(page)
    assert page.get_by_role("tab", selected=True).inner_text() == "Why this band"
    assert "SHAP" in page.get_by_role("tabpanel", name="Why this band").inner_text()


def test_from_dicom_to_outline_correction_advice_and_shap(visit):
    page = visit("ultrasound")
    upload_files(page, {"IM1": encode_dicom(np.stack([draw_scan()[0], draw_scan(14)[0]]))})
    sizes, advice = page.locator(".st-key-pinned"), page.locator(".st-key-advice")
    expect(sizes).to_contain_text("Longest 2")
    click_role(page, "Descriptors", "tab")
    click_role(page, "Use hypoechoic")
    draw_outline(page, "Freehand", [160, 190], [250, 140], [340, 190], [250, 240])
    expect(sizes).to_contain_text("Longest 18.0 mm")
    draw_outline(page, "Drag points", [340, 190], [350, 190])
    expect(sizes).to_contain_text("Longest 19.0 mm")
    enter_descriptors(page)
    expect(advice).to_contain_text("FNA from 10 mm")  # a measured size counts once it is taken
    click_role(page, "Use 19.0 mm")
    reload_when_idle(page)
    expect(advice.get_by_role("heading")).to_have_text("FNA is advised")
    expect(advice).to_contain_text("TR5")
    expect(advice).to_contain_text("90 of 267 TR5 nodules")
    click_role(page, "Guidelines", "tab")
    expect(page.get_by_text("Foci: punctate")).to_be_visible()
    expect(page.get_by_text("SHAP: log odds of cancer")).to_be_visible()
    expect(page.get_by_role("tab", name="Adenoma or carcinoma?")).to_have_count(0)
    page.get_by_role("slider").press("ArrowRight")
    expect(sizes).not_to_contain_text("Longest 19.0 mm")
    wait_until_idle(page)
    expect(page.get_by_role("slider")).to_be_focused()
    assert "Surname" not in page.content()


def test_from_upload_to_band_heat_map_and_shap_with_no_click(visit, shared):
    page, images = visit("ultrasound"), shared / "ultrasound" / "tn5000" / "images"
    upload_files(page, {"scan.webp": (images / "003019.webp").read_bytes()})
    answer = page.locator(".st-key-malignancy")
    expect(answer.get_by_role("heading")).to_have_text("High suspicion")
    expect(answer).to_contain_text("from 10% before the scan")
    expect(answer).to_contain_text("one hospital")
    expect(page.get_by_role("img", name="with the heat map")).to_be_visible()
    expect(page.get_by_text("Posterior features")).to_be_visible()
    expect(page.get_by_text("most similar biopsied nodules")).to_be_visible()
    fill_when_idle(page.get_by_role("spinbutton", name="before the scan"), "40")
    page.keyboard.press("Enter")
    expect(answer).to_contain_text("from 40% before the scan")
    click_role(page, "Add a still")
    second = {"other.webp": (images / "003021.webp").read_bytes()}
    upload_files(page, second, page.get_by_test_id("stPopoverBody"))
    expect(answer).to_contain_text("2 stills")


def test_the_form_works_without_a_scan(visit):
    page = visit("ultrasound")
    choose_option(page, "Echogenicity", "Isoechoic")
    enter_descriptors(page)
    expect(page.locator(".st-key-advice")).to_contain_text("Unclassifiable")
    click_when_idle(page.get_by_role("button", name="None"))
    expect(page.locator("[class*=st-key-foci] [aria-pressed=true]")).to_have_text(["None"])
    click_when_idle(page.get_by_text("Suspicious nodes"))
    expect(page.locator(".st-key-advice").get_by_role("alert")).to_contain_text("sample the node")
