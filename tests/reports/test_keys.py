import textwrap

import pytest

from tests.reports import laboratory_scoring, scoring
from thyroboard import reports
from thyroboard.reports.parsing import RESECTION


def test_invented_fna_reports():
    assert scoring.count_matches(scoring.iter_fna_pairs())[1] >= 0.95
    assert all(truth == found for _, truth, found in scoring.iter_bethesda_pairs())


@pytest.mark.parametrize("report", laboratory_scoring.REPORTS, ids=lambda report: report["style"])
def test_reports_of_other_laboratories(report):
    actual = laboratory_scoring.get_actual_entries(report)
    assert actual == laboratory_scoring.get_expected_entries(report)


def test_real_tcga_sentences(shared):
    assert scoring.count_matches(scoring.iter_tcga_pairs(shared))[1] >= 0.95


def test_negation_on_the_half_that_the_rules_never_saw(shared):
    """The goal is 0.95. This holds what has been reached: see docs/reports.md."""
    rows = list(scoring.iter_negex_rows(shared))
    assert (
        scoring.compute_f1(
            [negated for _, _, negated in rows],
            [scoring.is_denied(text, span) for text, span, _ in rows],
        )
        >= 0.94
    )


def test_resection_reports_get_findings_but_no_prediction(shared):
    with_psammoma_bodies = 0
    for row in scoring.read_rows(shared / "reports/tcga-thca/reports.csv"):
        (assessment,) = reports.assess(row["text"])
        assert (assessment.reason, assessment.predictions) == (RESECTION, [])
        with_psammoma_bodies += any(
            finding.name == "psammoma_bodies" for finding in assessment.findings
        )
    assert with_psammoma_bodies == 27  # ten more say "calcification of non-psammoma type"


def list_predictions(texts):
    return [p for text in texts for a in reports.assess(text) for p in a.predictions]


def test_published_case_reports_are_declined_with_a_reason(shared):
    rows = scoring.read_rows(shared / "reports/fna-case-reports/cases.csv")
    predictions = list_predictions(row["fna_text"] for row in rows)
    assert [(p.answer, bool(p.reason)) for p in predictions] == [(None, True)] * 8


def test_invented_fna_reports_get_both_answers():
    predictions = list_predictions(report["text"] for report in scoring.load_fna_reports())
    assert {p.answer for p in predictions} >= {"favours NIFTP", "favours classic PTC"}


def wrap_lines(text, width):
    return "\n".join(
        textwrap.fill(line, width, break_on_hyphens=False, break_long_words=False)
        for line in text.split("\n")
    )


@pytest.mark.parametrize(
    "change",
    [
        str.upper,
        str.lower,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").replace(": ", ":\u00a0"),
        lambda text: wrap_lines(text, 80),
        lambda text: wrap_lines(text, 80).upper(),
    ],
    ids=["upper", "lower", "crlf", "cr", "wrapped", "wrapped upper"],
)
def test_the_form_of_a_report_changes_nothing(change):
    def summarize_results(text):
        return [
            (a.measurements["bethesda"], scoring.to_label_set(a.findings))
            for a in reports.assess(text)
        ]

    assert [
        r["text"]
        for r in scoring.load_fna_reports()
        if summarize_results(change(r["text"])) != summarize_results(r["text"])
    ] == []
