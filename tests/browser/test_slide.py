import re
import shutil

import numpy as np
from playwright.sync_api import expect

from tests.browser.app import (
    click_role,
    click_when_idle,
    fill_when_idle,
    to_screen_point,
)
from thyroboard.synthetic.histology import NODULE_PX, SIZE_PX


def open_in_position(page, path):
    fill_when_idle(page.get_by_label("A slide on this computer"), str(path))
    page.keyboard.press("Enter")
    click_role(page, "Use this")


def draw_circle(page, x, y, radius):
    turns = np.linspace(0, 2 * np.pi, 16)
    points = [
        to_screen_point(page, SIZE_PX[::-1], x + radius * np.cos(t), y + radius * np.sin(t))
        for t in turns
    ]
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point)
    page.mouse.up()


def test_open_zoom_draw_save_and_find_it_after_a_move(visit, example_slide, tmp_path):
    page = visit("slide")
    open_in_position(page, path := shutil.copy(example_slide, tmp_path / "a.tif"))
    expect(page.locator(".tb-scale")).to_contain_text("µm")
    click_when_idle(page.get_by_role("button", name="Draw tumour"))
    draw_circle(page, *NODULE_PX[:2], 900)
    result = page.locator(".st-key-result")
    expect(result).to_contain_text(re.compile(r"From all \d tiles in the regions"))
    expect(result).to_contain_text("PTC-like nuclei")
    expect(result).to_contain_text("Nuclear score 2")

    with (
        page.expect_response(re.compile("/tiles/0/")) as tile,
        page.expect_response(re.compile("/objects")) as close_up,
    ):
        click_when_idle(page.get_by_role("button", name="Hot spot").first)
    assert len(close_up.value.json()["outlines"]) > 100
    assert tile.value.ok
    stranger = visit("slide")
    assert stranger.request.get(tile.value.url).status == 404
    assert stranger.request.get(close_up.value.url).status == 404

    click_role(page, "Add to case")
    click_when_idle(page.get_by_role("dialog").get_by_role("button", name="Add", exact=True))
    expect(page.locator(".tb-card .answer")).to_have_text("PTC-like nuclei")
    moved = path.rename(tmp_path / "b.tif")
    click_when_idle(page.get_by_role("button", name="Open", exact=True))
    expect(page.get_by_text("no longer where it was")).to_be_visible()
    open_in_position(page, moved)
    expect(result).to_contain_text("tiles in the regions")
