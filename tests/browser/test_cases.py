import re
from pathlib import Path

import pypdf
import pytest
from playwright.sync_api import expect

from tests.browser.app import (
    choose_option,
    click_role,
    click_when_idle,
    fill_when_idle,
    open_context,
    reload_when_idle,
    run_app,
    upload_files,
    wait_until_idle,
)
from tests.cases.patient import REPORTS, build_still_files
from thyroboard.cases.repository import mark_examples_installed, save_case
from thyroboard.cases.schema import Case
from thyroboard.estimators.serialization import encode_model
from thyroboard.io.images import encode_png
from thyroboard.paths import use_home
from thyroboard.synthetic.ultrasound import Lesion, generate_scan

REPORT = b"Patient: Jane Roe\nMICROSCOPY: Sheets of cells. No grooves.\nDIAGNOSIS: Bethesda III."


def read_pdf_text(page, button):
    with page.expect_download() as file:
        click_role(page, button)
    return "".join(sheet.extract_text() for sheet in pypdf.PdfReader(Path(file.value.path())).pages)


@pytest.mark.figures
def test_a_newcomers_first_click_presents_an_example(browser, tmp_path):
    with run_app(tmp_path) as address, open_context(browser) as context:
        (page := context.new_page()).goto(address)
        page.get_by_role("button", name="Present").first.click()
        expect(page.locator(".tb-presenter")).to_contain_text("Generated example")
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name="All cases")).to_be_visible()


def test_a_case_from_four_files_to_its_pdf_across_a_restart(browser, tmp_path, florid, smear):
    with use_home(tmp_path):
        mark_examples_installed()
    files = {
        "scan.png": encode_png(generate_scan(Lesion())[0].rgb),
        "report.txt": REPORT,
        "smear.png": encode_png(smear.source.rgb, 0.25),
        "section.png": encode_png(florid.source.rgb, 0.25),
    }
    with run_app(tmp_path) as address, open_context(browser) as context:
        (page := context.new_page()).goto(address)
        click_role(page, "New case")
        fill_when_idle(page.get_by_role("textbox", name="Label"), "Ours <b>1</b>")
        fill_when_idle(page.get_by_role("textbox", name="Notes"), "Tiếng Việt, αβγ, *stars* #let")
        click_role(page, "Save")
        expect(page.get_by_text("Drop all of this patient's")).to_be_visible()
        upload_files(page, files)
        choose_option(page, "The smears' stain", "Papanicolaou")
        click_role(page, "Run them")
        expect(page.locator(".tb-conflict")).to_contain_text("report denies grooves")
        wait_until_idle(page)
        expect(page.locator(".st-key-card-histology-1")).to_contain_text("score 3 of 3")
        click_when_idle(page.locator(".st-key-card-histology-1").get_by_role("button", name="Open"))
        click_when_idle(page.locator(".st-key-result").get_by_text("Absent").first)
        expect(page.locator(".st-key-result")).to_contain_text("score 2 of 3")
        click_role(page, "Save to")
        expect(page.locator(".st-key-card-histology-1")).to_contain_text("score 2 of 3")
        wait_until_idle(page)
        before = page.locator(".tb-card").all_inner_texts()

    with run_app(tmp_path) as address, open_context(browser) as context:
        (page := context.new_page()).goto(address)
        click_role(page, "Ours <b>1</b>")
        expect(page.locator(".tb-card")).to_have_text(before, use_inner_text=True)
        click_role(page, "Record a decision")
        fill_when_idle(page.get_by_role("textbox", name="Decision"), "Lobectomy")
        click_role(page, "Save")
        expect(page.get_by_role("dialog")).to_have_count(0)
        text = read_pdf_text(page, "PDF")
        assert all(words in text for words in ("Lobectomy", "score 2 of 3", "αβγ, *stars* #let"))
        assert "Roe" not in text
        click_when_idle(page.locator(".st-key-card-histology-1").get_by_role("button", name="Open"))
        expect(page.locator(".st-key-result")).to_contain_text("your call")
    assert "Traceback" not in (tmp_path / "server.log").read_text()


@pytest.mark.parametrize("scans", ["reports", pytest.param("stills", marks=pytest.mark.figures)])
def test_one_drop_gives_two_nodules_with_growth_risk_stage_and_options(visit, server_home, scans):
    with use_home(server_home):
        case = save_case(Case(label="Whole patient"))
    page = visit(f"?case={case.id}")
    expect(page.get_by_text("Drop all of this patient's")).to_be_visible()
    upload_files(page, REPORTS if scans == "reports" else build_still_files())
    expect(page.get_by_role("spinbutton", name="Age")).to_have_value("58")
    click_role(page, "Run them")
    rows, options = page.locator(".tb-patient tr:has(td)"), page.locator(".tb-options")

    def check_both_nodules():
        expect(rows).to_have_count(2)
        expect(rows.filter(has_text="Right lower")).to_contain_text(
            re.compile("mmACR growth: .* in 12 months.*Bethesda VI.*Stage II ")
        )
        expect(rows.filter(has_text="Left upper")).to_contain_text(
            re.compile("(No ACR growth|growth not shown).*Afirma GSC benign: risk 4%")
        )
        expect(page.get_by_text(re.compile("Advice: FNA|2024-03"))).to_have_count(0)

    check_both_nodules()
    click_role(page, "Left upper")
    expect(options).to_contain_text("follow-up, after the negative molecular test")
    click_role(page, "Right lower")
    expect(options).to_contain_text("completion thyroidectomy")
    expect(page.locator(".tb-timeline")).to_contain_text("13 months earlier")


@pytest.mark.figures
def test_a_second_opinion_is_blind_until_the_pathologist_has_scored(visit, florid):
    page = visit("second_opinion")
    upload_files(page, {"tumour.png": encode_png(florid.source.rgb, 0.25)})
    expect(page.get_by_role("button", name="Show the software's reading")).to_be_visible()
    entries = {
        "nuclei": "2-3",
        "border": "Encapsulated",
        "examined": "Whole",
        "capsule": "Questionable",
        "vessels": "None",
    }
    for key, answer in (
        entries | {"papillae": "Under", "psammoma": "Absent", "subtype": "Absent"}
    ).items():
        expect(page.locator(".st-key-who")).to_contain_text("Incomplete")
        click_when_idle(page.locator(f".st-key-entry-{key}").get_by_text(answer))
    expect(page.locator(".st-key-who")).to_contain_text("Well-differentiated tumour")
    expect(page.locator(".st-key-result")).to_contain_text("score 3 of 3")
    fill_when_idle(page.get_by_role("textbox", name="Reference"), "Sheet seven")
    text = read_pdf_text(page, "Consultation sheet")
    assert "Sheet seven" in text
    assert "before the software" in text
    assert "invasion, present: Invasive encapsulated" in text

    click_role(page, "Add to case")
    click_when_idle(page.get_by_role("dialog").get_by_role("button", name="Add", exact=True))
    expect(page.locator(".st-key-card-histology-1")).to_contain_text(
        "checklist: Well-differentiated"
    )


@pytest.mark.figures
def test_the_criteria_keep_their_values_on_another_page(visit, florid):
    page = visit("histology")
    upload_files(page, {"tumour.png": encode_png(florid.source.rgb[:420, :520], 0.25)})
    selected = page.locator(".st-key-result [aria-checked=true]")
    expect(selected).to_have_text(["Present"] * 3)
    click_when_idle(page.locator(".st-key-result").get_by_text("Absent").first)
    click_role(page, "Undo")
    expect(selected).to_have_text(["Present"] * 3)
    click_role(page, "Second opinion", "link")
    expect(page.locator(".st-key-who")).to_be_visible()
    wait_until_idle(page)
    expect(selected).to_have_text(["Present"] * 3)


def test_no_entry_of_a_hurried_pathologist_is_lost(visit):
    page = visit("second_opinion")
    entries = page.locator("[class*=st-key-entry-]:has([aria-checked])")
    expect(entries).to_have_count(12)
    wait_until_idle(page)
    entries.evaluate_all("""async (rows) => {
      for (const row of rows) {
        row.querySelector("[aria-checked]").click();
        await new Promise((done) => setTimeout(done, 30));
      }
    }""")
    wait_until_idle(page)
    expect(entries.locator("[aria-checked=true]")).to_have_count(12)
    reload_when_idle(page)
    expect(entries.locator("[aria-checked=true]")).to_have_count(12)


@pytest.mark.figures
def test_through_a_proxy_it_is_a_demo(visit, server_home, clinic_model):
    (server_home / "models").mkdir(exist_ok=True)
    (server_home / "models" / "own.thyromodel").write_bytes(encode_model(clinic_model))
    owner = visit("report")
    click_role(owner, "Two nodules")
    click_role(owner, "Add to case")
    fill_when_idle(owner.get_by_role("textbox", name="Label"), "The owner's")
    click_when_idle(owner.get_by_role("dialog").get_by_role("button", name="Add", exact=True))
    expect(owner.locator(".st-key-card-report-1")).to_contain_text("Bethesda V")

    headers = {"X-Forwarded-For": "192.0.2.7", "X-Thyroboard-Role": "owner"}
    visitor = visit(owner.url.split("/", 3)[3], headers)
    expect(visitor.get_by_text("Demo: your work is private")).to_be_visible()
    expect(visitor.get_by_text(re.compile("^6 cases"))).to_be_visible()
    expect(visitor.get_by_text("The owner's")).to_have_count(0)
    visitor.goto(f"{owner.url.rsplit('/', 1)[0]}/train")
    expect(visitor.get_by_text("closed in the demo")).to_be_visible()
    visitor.goto(f"{owner.url.rsplit('/', 1)[0]}/models")
    click_when_idle(visitor.get_by_role("combobox", name="Model"))
    expect(visitor.get_by_role("option", name="Generated nuclei")).to_be_visible()
    expect(visitor.get_by_role("option", name="Clinic")).to_have_count(0)
