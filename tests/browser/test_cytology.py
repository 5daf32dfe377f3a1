import io
import json
import zipfile

import pandas as pd
from playwright.sync_api import expect

from tests.browser.app import (
    click_role,
    click_when_idle,
    download_link,
    reload_when_idle,
    to_screen_point,
    upload_files,
)
from thyroboard.io.images import encode_png


def test_review_turns_candidates_into_a_settled_band(visit, smear):
    page = visit("cytology")
    upload_files(page, {"smear.png": encode_png(smear.source.rgb, 0.25)})
    result, state = page.locator(".st-key-result"), page.locator("[class*=st-key-review] .state")
    expect(result).to_contain_text("Choose the stain")
    before = pd.read_csv(download_link(page, "CSV")).query("kept")
    candidate_count = before["grooved"].sum()
    click_when_idle(result.get_by_text("Papanicolaou"))
    expect(result).to_contain_text(f"{candidate_count} groove candidates")
    expect(result).not_to_contain_text("%")

    plain = before.query("not grooved").iloc[len(before) // 3]
    click_role(page, "Mark grooves")
    page.mouse.click(*to_screen_point(page, smear.labels.shape, plain["x_px"], plain["y_px"]))
    expect(result).to_contain_text(f"Confirmed in 1 of {len(before)}")
    click_role(page, "Undo")
    expect(result).to_contain_text(f"Among {len(before)}")

    click_role(page, "Cannot tell")
    page.keyboard.type("yn" * 6, delay=15)
    expect(result).to_contain_text(f"random sample of 12 of {len(before) - 1}")
    expect(result).to_contain_text("Not settled")

    # Why keeps the position and the keyboard focus, as a key and as a tab.
    page.keyboard.press("w")
    expect(page.locator(".st-key-waterfall")).to_contain_text("Ridge contrast")
    page.keyboard.type("yw")
    expect(page.locator(".st-key-waterfall")).to_have_count(0)
    page.keyboard.press("ArrowLeft")
    expect(state).to_have_text("Nucleus 14: yes")
    click_role(page, "Why", "tab")
    expect(state).to_have_count(0)
    click_role(page, "Review", "tab")
    expect(state).to_have_text("Nucleus 14: yes")
    page.keyboard.press("ArrowRight")

    # No key is lost at the fastest typing speed.
    page.keyboard.type("yyn" * 14, delay=15)
    expect(result).to_contain_text("random sample of 55 of")
    expect(result).to_contain_text("The band is settled")
    reload_when_idle(page)
    expect(result).to_contain_text("In the range of PTC")
    assessment = json.loads(download_link(page, "Assessment").read_text())
    answers = {prediction["key"]: prediction["answer"] for prediction in assessment["predictions"]}
    assert answers["groove_fraction"] == "in the range of PTC"
    assert len(assessment["corrections"]) == 56

    undecided_count = assessment["measurements"]["groove_candidates_unreviewed"]
    click_when_idle(page.get_by_text("Threshold and training labels"))
    sign_off = page.get_by_role("checkbox", name="no other grooves")
    expect(sign_off).to_be_disabled()
    click_when_idle(page.locator("[data-view=candidates]"))
    page.keyboard.type("n" * undecided_count, delay=15)
    expect(sign_off).to_be_enabled()
    click_when_idle(page.get_by_text("This image has no other grooves"))
    with zipfile.ZipFile(io.BytesIO(download_link(page, "YOLO").read_bytes())) as archive:
        (labels,) = [name for name in archive.namelist() if name.startswith("labels/")]
        assert len(archive.read(labels).splitlines()) == 35

    click_role(page, "Why", "tab")
    expect(page.locator(".st-key-waterfall")).to_contain_text("Ridge contrast")
    click_role(page, "Left out", "tab")
    expect(page.get_by_text("Lymphocyte-sized")).to_be_visible()
    expect(page.locator(".st-key-agreement-grooves")).to_contain_text("Liu 2019")
