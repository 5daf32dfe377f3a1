import datetime
from collections import Counter

import pytest

from tests.reports import laboratory_scoring, molecular_scoring, scoring
from tests.ultrasound.radiology.scoring import REPORTS as RADIOLOGY_REPORTS
from thyroboard.nlp.dates import find_age, find_study_date
from thyroboard.nlp.text_kinds import classify_text


def test_kinds_of_the_written_reports():
    expected = {report["text"]: "radiology" for report in RADIOLOGY_REPORTS}
    expected |= {report["text"]: report.get("kind", "fna") for report in molecular_scoring.REPORTS}
    expected |= {report["text"]: "fna" for report in scoring.load_fna_reports()}
    expected |= {
        report["text"]: "fna"
        for report in laboratory_scoring.REPORTS
        if not any("!" in entry for entry in report["expected"])
    }
    expected |= dict.fromkeys(["", "Minutes of the meeting."], "unknown")
    actual = {text: classify_text(text) for text in expected}
    assert [(text[:90], kind) for text, kind in actual.items() if kind != expected[text]] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Thyroid ultrasound\nSolid nodule, cold on the nuclear medicine scan.", "radiology"),
        ("Thyroid ultrasound\nFNA is warranted given concern for carcinoma.", "radiology"),
        ("Thyroid ultrasound\nSolid nodule. FNA in 2021 was benign.", "radiology"),
        ("Clinical: lump.\nRight nodule, isoechoic, wider than tall. Needs FNA.", "radiology"),
        ("Thyroid ultrasound showed a nodule. FNA showed papillary carcinoma.", "fna"),
        ("Clinical: isoechoic nodule, wider than tall.\nFNA: benign.", "fna"),
        ("Clinical: isoechoic nodule, wider than tall.\nFNA: benign follicular cells.", "fna"),
        ("Thyroid FNA with nuclear enlargement.", "fna"),
    ],
)
def test_imaging_report_can_mention_an_aspirate(text, expected):
    assert classify_text(text) == expected


def test_kinds_of_real_reports(shared):
    resections = scoring.read_rows(shared / "reports/tcga-thca/reports.csv")
    assert Counter(classify_text(row["text"]) for row in resections) == {
        "resection": len(resections)
    }
    aspirates = scoring.read_rows(shared / "reports/fna-case-reports/cases.csv")
    assert {classify_text(row["fna_text"]) for row in aspirates} == {"fna"}


def test_dates_and_ages_of_the_keys():
    for report in (*RADIOLOGY_REPORTS, *molecular_scoring.REPORTS):
        if "date" in report:
            assert find_study_date(report["text"]).date.isoformat() == report["date"]
        age = find_age(report["text"])
        assert (age and age.years) == report.get("age")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DOB: 02/03/1970  Collected: 04/05/2025  Reported: 04/15/2025", ["2025-04-05"]),
        ("DOB: 22/03/1970\nDate of procedure:\n04/05/2025", ["2025-05-04"]),
        ("Exam date: 04/05/2025", ["2025-04-05", "2025-05-04"]),
        ("Received 3rd March 2024. Signed 9 Mar 2024.", ["2024-03-03"]),
        ("Printed 2025-01-09. Compared with the study of 2024-02-01. Born 1 May 1960.", []),
        ("Date: 31/02/2025", []),
    ],
)
def test_study_date(text, expected):
    mention = find_study_date(text)
    assert list(mention.candidates if mention else ()) == list(
        map(datetime.date.fromisoformat, expected)
    )


@pytest.mark.parametrize(
    ("text", "expected_years"),
    [
        ("Radiation at age 12. She is a 44-year-old teacher.", 44),
        ("Mother had cancer, age 50.", None),
        ("Age: 8 months", None),
        ("Nodule for 3 years. Page 2.", None),
        ("Sex/Age: F/61", 61),
    ],
)
def test_stated_age(text, expected_years):
    age = find_age(text)
    assert (age and age.years) == expected_years
