import json
import socket

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.app import (
    click_role,
    click_when_idle,
    download_link,
    fill_when_idle,
    paste_image,
    reload_when_idle,
    to_screen_point,
    upload_files,
    wait_until_idle,
)
from thyroboard.io.images import encode_png

YELLOW_PIXELS = """() => {
  const canvas = document.querySelector('.tb-overlay');
  const data = canvas?.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data ?? [];
  let count = 0;
  for (let i = 0; i < data.length; i += 4)
    count += data[i] > 240 && data[i + 2] < 90 && data[i + 3] > 99;
  return count;
}"""


def locate_result(page):
    return page.locator(".st-key-result")


def open_fields(visit, files):
    page = visit("histology")
    upload_files(page, files)
    page.wait_for_function(f"({YELLOW_PIXELS})() > 2000")
    wait_until_idle(page)
    return page


def read_cache_times(server_home, source):
    """Return the times of `source`'s entries only, because background jobs write others."""
    paths = (server_home / "cache").glob(f"{source.digest[:16]}*")
    return {path: path.stat().st_mtime_ns for path in paths}


def draw_region(page, tool, shape, points):
    click_role(page, tool)
    page.mouse.move(*to_screen_point(page, shape, *points[0]))
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*to_screen_point(page, shape, *point), steps=4)
    page.mouse.up()


def test_from_upload_to_explained_result_and_corrections(visit, florid, server_home):
    page = open_fields(visit, {"field.png": encode_png(florid.source.rgb, 0.25)})
    expect(locate_result(page)).to_contain_text("PTC-like nuclei")
    expect(locate_result(page)).to_contain_text("score 3 of 3")
    expect(page.locator(".st-key-waterfall")).to_contain_text("Nuclear area")
    expect(page.locator(".st-key-agreement-ptc-like-nuclei")).to_contain_text("Thompson 2018")
    expect(page.locator(".tb-scale")).to_contain_text("µm")
    cache_times = read_cache_times(server_home, florid.source)
    assert cache_times

    before = pd.read_csv(download_link(page, "CSV"))
    nucleus = before.query("kept and scored and 200 < x_px < 400 and 200 < y_px < 400").iloc[0]
    spot = to_screen_point(page, florid.labels.shape, nucleus["x_px"], nucleus["y_px"])
    page.mouse.click(*spot)
    expect(page.locator(".tb-values")).to_contain_text(
        f"{nucleus['area_um2']:.1f}".removesuffix(".0")
    )
    click_role(page, "Drop or keep")
    page.mouse.click(*spot)
    expect(page.locator(".tb-values")).to_contain_text("dropped by the user")
    assert pd.read_csv(download_link(page, "CSV"))["kept"].sum() == before["kept"].sum() - 1

    for column, score in ((0, 2), (1, 1)):
        click_when_idle(locate_result(page).get_by_text("Absent").nth(column))
        expect(locate_result(page)).to_contain_text(f"score {score} of 3")
    expect(locate_result(page)).to_contain_text("do not exclude follicular carcinoma")
    click_role(page, "Features", "tab")
    expect(page.locator(".tb-legend")).to_contain_text("Nuclear area")
    click_when_idle(page.get_by_title("Show in the picture").first)
    expect(page.locator(".tb-values")).to_contain_text("Counted")
    click_role(page, "Left out", "tab")
    expect(
        page.get_by_role("cell", name="Cut by the edge").or_(
            page.get_by_role("rowheader", name="Cut by the edge")
        )
    ).to_be_visible()
    click_role(page, "Outlines")
    page.wait_for_function(f"({YELLOW_PIXELS})() === 0")

    click_role(page, "FNA report", "link")
    expect(page.get_by_text("What does this FNA report say?")).to_be_visible()
    click_role(page, "Histology", "link")
    reload_when_idle(page)
    expect(locate_result(page)).to_contain_text("score 1 of 3")
    assert len(json.loads(download_link(page, "Assessment").read_text())["corrections"]) == 3
    click_role(page, "Undo")
    expect(locate_result(page)).to_contain_text("score 2 of 3")
    # Any measuring would have read or written the cache.
    assert read_cache_times(server_home, florid.source) == cache_times


@pytest.mark.figures
def test_control_region_and_scale_bar_on_an_image_without_a_scale(visit, bland, florid):
    rgb = np.hstack([florid.source.rgb, bland.source.rgb])
    page = open_fields(visit, {"photo.png": encode_png(rgb)})
    expect(locate_result(page)).to_contain_text("Size is not measured")
    draw_region(page, "Draw control", rgb.shape, [(710, 5), (1400, 5), (1400, 570), (710, 570)])
    expect(locate_result(page)).to_contain_text("score 3 of 3")
    expect(page.get_by_text("the patient's own control").first).to_be_visible()
    draw_region(page, "Trace scale bar", rgb.shape, [(200, 300), (1000, 300)])
    fill_when_idle(page.get_by_label("Length in µm"), "200")
    click_when_idle(page.get_by_role("dialog").get_by_role("button", name="Set the scale"))
    expect(page.locator(".st-key-waterfall").first).to_contain_text("µm²")
    (image,) = json.loads(download_link(page, "Assessment").read_text())["settings"]["images"]
    assert (image["mpp"], image["origin"]) == (pytest.approx(0.25, rel=0.01), "scale bar")


def test_several_files_with_bad_ones_and_markup_in_their_names(visit, bland, florid, server_home):
    name = "**Doe** <b>x ![a](y) :red[z].png"
    files = {
        "a.png": encode_png(bland.source.rgb, 0.25),
        name: b"",
        "b.png": encode_png(florid.source.rgb, 0.25),
    }
    page = open_fields(visit, files)
    assert name in page.get_by_test_id("stAlert").inner_text().replace("\u2060", "")
    expect(locate_result(page)).to_contain_text("Image 1: 0")
    expect(locate_result(page)).to_contain_text("score 3 of 3")
    assert "Doe" not in (server_home / "server.log").read_text()
    click_role(page, "New patient")
    click_role(page, "Discard")
    expect(page.get_by_text("Drop or paste")).to_be_visible()


def test_paste(visit):
    page = visit("histology")
    page.get_by_text("Drop or paste").wait_for()
    paste_image(page, encode_png(np.full((200, 200, 3), 240, np.uint8)))
    expect(locate_result(page)).to_contain_text("blank glass")


@pytest.mark.figures
def test_an_example_opens_in_one_click(visit):
    page = visit("histology")
    click_when_idle(page.get_by_role("button", name="Papillary-type nuclei"))
    expect(locate_result(page)).to_contain_text("PTC-like nuclei")
    expect(page.locator(".tb-flag")).to_contain_text("Generated")


def test_one_user_never_sees_anothers_upload(visit, address, bland):
    owner, other = (
        open_fields(visit, {"a.png": encode_png(bland.source.rgb, 0.25)}),
        visit("histology"),
    )
    expect(other.get_by_text("Drop or paste")).to_be_visible()
    for path in ("tiles/0/0/0", "portraits/50/50/20", "objects", "downloads/overlay.png"):
        url = f"{address}/api/histology/{bland.source.digest}/{path}"
        assert (owner.request.get(url).status, other.request.get(url).status) == (200, 404)
    assert owner.request.get(url, headers={"Host": "rebound.example"}).status == 400


def test_the_server_listens_on_one_loopback_address_only(address):
    with socket.socket() as probe:  # a server on every interface would answer here too
        probe.settimeout(2)
        assert probe.connect_ex(("127.0.0.2", int(address.rsplit(":", 1)[1]))) != 0
