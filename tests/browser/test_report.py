import json
from pathlib import Path

import pandas as pd
import pytest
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
from thyroboard.synthetic.reports import generate_reports

MARKUP = '😀 <img src=x onerror="alert(1)"> **bold** $x$ =SUM(A1)'
REPORT = (
    f"{MARKUP}\nMICROSCOPY: Microfollicles with enlarged nuclei, but no grooves.\nDIAGNOSIS: "
    "Bethesda IV.\nCOMMENT: Papillae and pseudoinclusions."
)


def download_file(page, label):
    click_role(page, "Download")
    with page.expect_download() as file:
        click_role(page, label)
    page.keyboard.press("Escape")
    return Path(file.value.path())


def test_from_pasted_text_to_a_corrected_and_exported_result(visit, server_home):
    page = visit("report")
    fill_when_idle(page.get_by_role("textbox"), REPORT)
    click_role(page, "Read it")
    result = page.locator(".st-key-result")
    expect(page.locator(".st-key-category")).to_contain_text("30% (23 to 34)")
    expect(result).to_contain_text("Favours NIFTP")
    expect(page.locator(".st-key-waterfall")).to_contain_text("Nuclear grooves: absent")
    expect(page.locator(".st-key-agreement-bethesda")).to_contain_text("Cibas 2013")
    wait_until_idle(page)
    assert page.locator(".tb-report").text_content() == REPORT
    assert page.locator(".tb-report mark").all_inner_texts() == [
        "Microfollicles",
        "enlarged nuclei",
        "grooves",
    ]
    assert page.locator(".tb-report img, .tb-report strong").count() == 0

    click_role(page, "Findings", "tab")
    click_when_idle(page.locator(".st-key-finding-psammoma_bodies").get_by_text("Present"))
    expect(result).to_contain_text("rule out NIFTP")
    table = pd.read_csv(download_file(page, "CSV")).set_index("finding")
    assert table.loc["psammoma_bodies", "state"] == "present"
    click_role(page, "Undo")
    expect(result).to_contain_text("Favours NIFTP")

    wait_until_idle(page)
    page.evaluate(
        """() => {
          const node = document.querySelector('.tb-report').lastChild.firstChild;
          getSelection().setBaseAndExtent(node, node.data.indexOf('Papillae'), node, node.length);
        }"""
    )
    click_role(page, "Weigh the selected text")
    expect(result).to_contain_text("Favours classic PTC")
    reload_when_idle(page)
    expect(result).to_contain_text("Favours classic PTC")
    (correction,) = json.loads(download_file(page, "JSON").read_text())["corrections"]
    assert REPORT[slice(*correction["span"])] == "Papillae and pseudoinclusions."
    assert "Microfollicles" not in (server_home / "server.log").read_text()


def test_a_table_of_reports_and_several_nodules(visit):
    page = visit("report")
    rows = [
        "Buy milk and some fresh bread today.",
        "Right: grooves. Bethesda V. Left: no grooves. Bethesda II.",
    ]
    upload_files(
        page, {"all.csv": pd.DataFrame({"report": rows, "id": [1, 2]}).to_csv(index=False).encode()}
    )
    expect(page.locator(".st-key-result")).to_contain_text("Cannot assess")
    choose_option(page, "Report", "row 3")
    expect(page.locator(".st-key-category")).to_contain_text("Suspicious for malignancy")
    click_when_idle(page.get_by_text("Nodule Left"))
    expect(page.locator(".st-key-result")).to_contain_text("does not exclude NIFTP")


@pytest.mark.figures
def test_training_on_a_table_of_reports_and_using_the_model(visit):
    page = visit("train")
    choose_option(page, "What to learn from", "FNA reports")
    upload_files(page, {"reports.csv": generate_reports(40).to_csv(index=False).encode()})
    click_when_idle(page.get_by_role("button", name="Train", exact=True).last)
    click_when_idle(page.get_by_role("button", name="See the results"))
    expect(page.get_by_text("Pseudoinclusions alone")).to_be_visible()
    click_role(page, "Search", "tab")
    expect(page.locator(".st-key-weights")).to_contain_text("Pseudoinclusions")
    click_role(page, "FNA report", "link")
    click_role(page, "Papillary features")
    choose_option(page, "Trained model", "My model")
    expect(page.locator(".st-key-model-result")).to_contain_text("probability of classic PTC")
