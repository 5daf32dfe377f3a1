import io
from dataclasses import replace
from html import escape

import pypdf
import pytest

from pages.components.case.markup import render_card
from thyroboard.cases.board import list_cards
from thyroboard.cases.deidentification.fields import prepare_case
from thyroboard.cases.pdf import render_cases_pdf
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import save_case
from thyroboard.histology.analysis import LOW_SCORE, UNVALIDATED
from thyroboard.histology.api import measure_study
from thyroboard.histology.modality import HistologyModality
from thyroboard.histology.who import INCOMPLETE, ITEMS, evaluate_checklist
from thyroboard.schema.assessment import Override, Reason
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text
from thyroboard.summary import format_odds_factor

DESCRIPTORS = {
    "composition": "solid",
    "echogenicity": "isoechoic",
    "shape": "wider-than-tall",
    "margin": "smooth",
    "foci": ["punctate"],
    "size_mm": 14,
}


def test_an_incomplete_checklist_keeps_every_note():
    checklist = {"necrosis": "present", "examined": "in part"}
    summary = record_study("histology", Study(settings={"checklist": checklist})).result.summary
    opinion = evaluate_checklist(checklist)
    assert opinion.category == INCOMPLETE
    assert "high-grade" in opinion.notes[0]
    assert summary.caveats == tuple(opinion.notes)


def test_a_criterion_points_the_way_that_its_words_do(results):
    reasons = results["section"].result.summary.reasons
    for reason in reasons:
        if reason.weight is not None:
            is_normal = reason.text.endswith(("normal", " regular", "not cleared"))
            assert (reason.weight < 0) == is_normal == ("under the cut-off" in reason.label)
    assert sum(reason.weight is not None for reason in reasons) >= 2


def test_overruled_criteria_have_no_bar_and_a_carcinoma_is_not_reassuring(florid):
    overrides = tuple(
        Override(source=florid.source.digest, finding=key, present=False)
        for key in ("size_and_shape", "membrane", "chromatin")
    )
    study = replace(measure_study(florid.source), corrections=overrides)
    summary = HistologyModality().summarize(study).summary
    assert summary.reasons[1] == Reason(text="Membranes regular, by the pathologist")
    assert (summary.tone, summary.caveats) == ("reassuring", (UNVALIDATED, LOW_SCORE))
    checklist = {key: item.options[0] for key, item in ITEMS.items()} | {"capsule": "present"}
    study = replace(study, settings=study.settings | {"checklist": checklist})
    summary = HistologyModality().summarize(study).summary
    assert (summary.tone, summary.caveats[1:]) == ("neutral", (UNVALIDATED,))
    assert "follicular carcinoma" in summary.caveats[0]


@pytest.mark.parametrize(
    ("log_odds", "expected"), [(0.693, "×2.0 for A"), (-1.099, "×3.0 for B"), (-0.01, "no effect")]
)
def test_log_odds_are_worded_as_a_factor(log_odds, expected):
    assert format_odds_factor(log_odds, positive="A", negative="B") == expected


@pytest.mark.parametrize(
    ("question", "is_shown"),
    [("", False), ("Lobectomy or total?", False), ("Could this be a niftp?", True)],
)
def test_the_niftp_ratio_is_shown_only_if_the_case_asks(make_case, question, is_shown):
    (card,) = list_cards(prepare_case(make_case("report", question=question)[0]), "a")
    markup = render_card(card)
    assert ("NIFTP" in markup) == ("for classic PTC" in markup) == is_shown


def test_an_outline_without_descriptors_has_no_agreement(results):
    result = results["scan"].result
    assert (result.summary.agreement, result.study.assessment.agreement) == ("", [])


def test_a_report_and_typed_descriptors_give_the_same_card():
    text = (
        "Thyroid ultrasound. Right lobe: 14 mm solid, isoechoic, wider-than-tall nodule with "
        "smooth margins and punctate echogenic foci."
    )
    read = record_study("radiology", Study(texts=(Text(text),))).result.summary
    typed = record_study("ultrasound", Study(settings={"descriptors": DESCRIPTORS})).result.summary
    assert [reason.weight_text for reason in typed.reasons] == ["3 points", "2 points", "1 point"]
    assert "They disagree" in typed.detail  # EU-TIRADS 5 advises FNA, and TR4 does not
    assert (read.answer, read.reasons, read.detail) == (
        typed.answer,
        typed.reasons,
        typed.detail,
    )


def test_caveats_and_units_reach_the_page_and_the_pdf(make_case):
    case = save_case(*make_case("section", "scan"))
    pages = pypdf.PdfReader(io.BytesIO(render_cases_pdf([case]))).pages
    printed = "".join(page.extract_text() for page in pages)
    cards = list_cards(prepare_case(case), "a")
    assert UNVALIDATED in cards[-1].summary.caveats
    for card in cards:
        summary = card.summary
        for text in (*summary.caveats, *(r.weight_text for r in summary.reasons), summary.scale):
            assert escape(text) in render_card(card)
            assert "".join(filter(str.isalnum, text)) in "".join(filter(str.isalnum, printed))
