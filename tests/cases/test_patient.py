import datetime
import io
import itertools
import re
import zipfile

import pypdf
import pytest
from typer.testing import CliRunner

from tests.cases.patient import FNA, REPORTS, RESECTION, drop_files, encode_still, find_nodule_key
from tests.ultrasound.scans import draw_scan
from thyroboard.cases.archive import export_case, import_case
from thyroboard.cases.board import list_cards
from thyroboard.cases.context import update_dependent_results
from thyroboard.cases.course import build_course
from thyroboard.cases.deidentification.fields import prepare_case
from thyroboard.cases.intake import read_item
from thyroboard.cases.matching import NoduleSite, build_location, match_nodules
from thyroboard.cases.patient import build_patient_table, list_timeline
from thyroboard.cases.pdf import render_cases_pdf
from thyroboard.cases.repository import save_case
from thyroboard.cases.schema import Case
from thyroboard.cli.main import app

MOLECULAR = b"Afirma GSC report\nCollected: 2025-04-02\nThyroid, left lobe.\nResult: Suspicious."
LEFT_FNA = b"Collected: 2025-03-25\nThyroid, left lobe, FNA.\nDIAGNOSIS: Bethesda III."


@pytest.fixture(scope="module")
def patient():
    return drop_files(REPORTS)[0]


def read_index(content):
    return zipfile.ZipFile(io.BytesIO(content)).read("case.json").decode()


def get_row(case, side, mask=True):
    table = build_patient_table(prepare_case(case, mask=mask))
    return dict(zip(table.columns, table.rows[find_nodule_key(case, side)], strict=True))


def test_four_reports_make_two_nodules_with_growth_risk_and_stage(patient):
    right, left = get_row(patient, "right"), get_row(patient, "left")
    assert (patient.age, len(patient.nodules)) == (58, 2)
    assert right["Growth"] == "ACR growth: from 12 × 10 × 9 mm in 12 months, volume +258%"
    assert left["Growth"].startswith("No ACR growth")
    assert (right["FNA"], left["FNA"]) == ("Bethesda VI", "Bethesda III")
    # Prior odds 22:78, times the negative likelihood ratio (4/45) / (99/145).
    assert (right["Molecular test"], left["Pathology"]) == ("", "")
    assert left["Molecular test"].startswith("Afirma GSC benign: risk 4% (")
    assert "Stage II (T2 N1a)" in right["Pathology"]
    assert "1 of 4 positive" in build_patient_table(prepare_case(patient)).lymph_nodes


def test_the_pdf_and_the_command_tell_the_same_story(patient):
    save_case(patient)
    printed = CliRunner().invoke(app, ["case", "show", patient.id]).stdout
    pages = pypdf.PdfReader(io.BytesIO(render_cases_pdf([patient]))).pages
    for output in (
        printed,
        " ".join(word for page in pages for word in page.extract_text().split()),
    ):
        for words in ("ACR growth", "risk 4%", "Stage II", "13 months earlier", "completion"):
            assert words in output
        assert not re.search("Advice: FNA|2024|2025-0|March", output)
    assert "2024-03-18" in CliRunner().invoke(app, ["case", "show", patient.id, "--no-mask"]).stdout


def test_an_export_has_no_date_and_keeps_the_growth(patient):
    content = export_case(patient)
    assert not re.search(r"202[45]-\d\d|March", read_index(content))
    imported = import_case(content)
    for side in ("right", "left"):
        assert get_row(imported, side, mask=False) == get_row(patient, side)


def test_a_quoted_date_becomes_an_interval_and_survives_a_change_of_age():
    text = (
        "THYROID ULTRASOUND\nExam date: 2025-03-17\nComparison: 2024-02-19\nRight lobe: solid "
        "nodule, 24 x 12 x 12 mm, previously 20 x 10 x 10 mm on 2024-02-19."
    )
    content = export_case(drop_files({"scan.txt": text.encode()})[0])
    assert "2024" not in read_index(content)
    imported = update_dependent_results(import_case(content).with_changes(age=50))
    assert "in 13 months" in get_row(imported, "right")["Growth"]


def test_a_study_added_after_an_import_has_no_invented_interval(patient):
    later = b"THYROID ULTRASOUND\nExam date: 2026-05-20\nLeft lobe: solid nodule, 40 x 30 x 20 mm."
    case = drop_files({"scan.txt": later}, import_case(export_case(patient)))[0]
    key = find_nodule_key(case, "left")
    assert build_course(case, key).growth is None
    dates = [entry.date_text for entry in list_timeline(prepare_case(case), key)]
    assert (dates[0], dates[-1]) == ("13 months earlier (imported)", "latest study")


@pytest.mark.parametrize(("age", "is_masked"), [(89, False), (97, True)])
def test_an_age_over_89_is_masked_everywhere(age, is_masked):
    files = {
        name: content.replace(b"57-year", f"{age}-year".encode())
        for name, content in REPORTS.items()
    }
    case = drop_files(files, Case(label="A", age=age, notes=f"A {age}-year-old woman."))[0]
    index = read_index(export_case(case))
    assert bool(re.search(rf'"age\w*":{age}|{age}-year', index)) != is_masked
    assert prepare_case(case).patient == ("90 years or over" if is_masked else "89 years")


def test_the_stage_follows_the_cases_age_and_history(patient):
    def get_pathology(**changes):
        return get_row(update_dependent_results(patient.with_changes(**changes)), "right")[
            "Pathology"
        ]

    assert "Stage I (" in get_pathology(age=54)
    assert "Stage II (" in get_pathology(age=55)
    assert "Stage IVB (" in get_pathology(age=55, history=["metastasis"])
    assert update_dependent_results(patient) == patient


def test_the_age_in_a_resection_report_is_the_age_at_diagnosis():
    files = {"resection.txt": f"Age: 53\n{RESECTION}".encode()}
    case = drop_files(files, Case(label="A", age=60))[0]
    assert "Stage I (" in get_row(case, "right")["Pathology"]


def test_a_molecular_report_of_its_own_takes_the_nodules_category():
    case = drop_files({"afirma.txt": MOLECULAR})[0]
    assert "risk" not in get_row(case, "left")["Molecular test"]
    case = drop_files({"fna.txt": LEFT_FNA}, case)[0]
    row = get_row(case, "left")
    # Prior odds 22:78, times the positive likelihood ratio (41/45) / (46/145).
    assert (row["FNA"], row["Molecular test"][:31]) == (
        "Bethesda III",
        "Afirma GSC suspicious: risk 45%",
    )
    cards = list_cards(prepare_case(case), find_nodule_key(case, "left"))
    assert [card.title for card in cards] == ["FNA report", "Molecular report"]


def test_repeat_fnas_are_numbered_and_dated():
    earlier = LEFT_FNA.replace(b"2025-03", b"2024-02").replace(b"III", b"I")
    case = drop_files({"second.txt": LEFT_FNA, "first.txt": earlier})[0]
    cards = list_cards(prepare_case(case), find_nodule_key(case, "left"))
    assert [(card.title, card.date_text, card.summary.answer) for card in cards] == [
        ("FNA report 1", "13 months earlier", "Bethesda I"),
        ("FNA report 2", "latest study", "Bethesda III"),
    ]


def test_a_report_dropped_twice_is_stored_once(patient):
    assert drop_files({"fna.txt": FNA.encode()}, patient)[0] == patient


def test_a_result_moves_to_another_nodule(patient):
    right, left = find_nodule_key(patient, "right"), find_nodule_key(patient, "left")
    (key,) = patient.nodules[right].select_results("resection")
    moved = patient.with_moved_result(key, right, left)
    assert ["Stage" in get_row(moved, side)["Pathology"] for side in ("right", "left")] == [
        False,
        True,
    ]


def build_site(side=None, level=None, size_mm=None):
    return NoduleSite(build_location(side, level), size_mm)


def test_matching_does_not_depend_on_the_order_of_files():
    files = {
        "first": [build_site("right", size_mm=8), build_site("right", size_mm=25)],
        "second": [build_site("right", size_mm=27), build_site("right", size_mm=9)],
        "fna": [build_site("right")],
        "left": [build_site("left", "upper")],
        "image": [build_site()],
    }
    for names in itertools.permutations(files):
        sites, keys = match_nodules(Case(label="A"), [files[name] for name in names])
        by_name = dict(zip(names, keys, strict=True))
        assert len(sites) == 3
        assert by_name["first"] == by_name["second"][::-1]
        assert by_name["fna"] == by_name["image"] == [None]


@pytest.mark.parametrize(
    ("tags", "name", "expected"),
    [
        ({"StudyDate": "20240318", "PatientAge": "057Y"}, "IM1", ("2024-03-18", 57, "")),
        ({"StudyDate": "20240318", "PatientBirthDate": "19700319"}, "IM1", ("2024-03-18", 53, "")),
        ({"StudyDate": "", "PatientAge": "018M"}, "left_upper.dcm", ("None", 1, "left upper")),
        ({"StudyDate": "19000101", "SeriesDescription": "RT LOBE"}, "1", ("None", None, "right")),
        ({"ImageLaterality": "R"}, "left.dcm", ("None", None, "")),
    ],
)
def test_a_dicom_still_gives_its_date_age_and_side(tags, name, expected):
    item = read_item(encode_still(**tags), name)
    assert (str(item.study_date), item.age_years, item.location.title) == expected


def test_the_stills_of_one_date_are_one_result():
    files = {
        f"right-{index}.dcm": encode_still(
            draw_scan(width_mm)[0], StudyDate=date, PatientAge="040Y"
        )
        for index, (date, width_mm) in enumerate(
            [("20250317", 22), ("20240318", 16), ("20250317", 18)]
        )
    }
    (nodule,) = drop_files(files)[0].nodules.values()
    earlier, later = nodule.sort_results().values()
    assert [len(result.study.sources) for result in (earlier, later)] == [1, 2]
    assert nodule.latest_size_mm == pytest.approx(22, abs=3)
    assert later.study.settings["descriptors"] == {"age": 40}


def test_an_ambiguous_date_is_left_to_the_user():
    item = read_item(b"Collected: 03/04/2025\nBethesda II.", "fna.txt")
    expected = (datetime.date(2025, 3, 4), datetime.date(2025, 4, 3))
    assert (item.study_date, item.date_candidates) == (None, expected)
