import io

import pytest
from pypdf import PdfReader

from tests.histology.test_who import CLEAN, INVASIVE, NIFTP, STORED
from thyroboard.cases.deidentification.fields import list_strings, prepare_case
from thyroboard.cases.pdf import render_consultation_pdf
from thyroboard.cases.recording import record_study
from thyroboard.cases.schema import Case
from thyroboard.histology.consultation import (
    compose_report_text,
    describe_expert_agreement,
    list_next_steps,
)
from thyroboard.histology.who import ITEMS
from thyroboard.schema.study import Study


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        (CLEAN, []),
        (CLEAN | {"examined": "in part"}, ["whole capsule"]),
        (CLEAN | {"capsule": "questionable"}, ["deeper levels"]),
        (CLEAN | {"vessels": "questionable"}, ["deeper levels", "CD31"]),
        (NIFTP, ["VE1"]),
    ],
)
def test_the_next_steps(entries, expected):
    assert all(
        words in step for words, step in zip(expected, list_next_steps(entries), strict=True)
    )


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({}, []),
        (INVASIVE, ["κ 0.27"]),
        (CLEAN | {"vessels": "1-3"}, ["κ 0.35"]),
        (CLEAN | {"capsule": "questionable"}, ["κ 0.19"]),
        (NIFTP, ["κ 0.45", "κ 0.27", "κ 0.35"]),
        (NIFTP | {"papillae": "1% or more"}, ["True papillae: no published kappa"]),
        (INVASIVE | {"necrosis": "present", "mitoses": "5 or more"}, ["necrosis: no", "mm²: no"]),
    ],
)
def test_the_agreement_is_that_of_the_deciding_criterion(entries, expected):
    sentences = describe_expert_agreement(entries)
    assert all(words in sentence for words, sentence in zip(expected, sentences, strict=True))


def test_the_wording_states_only_what_was_entered():
    assert compose_report_text({"capsule": "present"}) is None
    text = compose_report_text(STORED | {"capsule": "present", "mitoses": "3 or 4"})
    assert text.startswith("Follicular carcinoma (WHO 2022).\nCapsular invasion is present.")
    assert "short of the criteria for high-grade" in text
    assert "ascular" not in text


def test_the_card_has_the_category_and_its_high_grade_note():
    study = Study(settings={"checklist": CLEAN | {"necrosis": "present"}})
    summary = record_study("histology", study).result.summary
    assert summary.answer == "Noninvasive follicular tumour with high-grade features"
    assert "Consider a high-grade" in summary.caveats[0]


def test_masking_leaves_every_entry_and_name_intact():
    for key, item in ITEMS.items():
        for option in item.options:
            checklist = INVASIVE | {"oncocytes": "75% or more", key: option}
            result, _ = record_study("histology", Study(settings={"checklist": checklist}))
            case = Case(label="Case", nodules={"a": {"results": {"r": result}}})
            assert list_strings(prepare_case(case)) == list_strings(case)


def test_the_sheet_of_a_stored_checklist():
    study = Study(settings={"checklist": STORED | {"invasion": "questionable"}})
    pdf = render_consultation_pdf(record_study("histology", study), "Sheet")
    text = " ".join(PdfReader(io.BytesIO(pdf)).pages[0].extract_text().split())
    assert all(words in text for words in ("vascular invasion questionable", "CD31", "Harahap"))
