import pytest

from thyroboard import reports
from thyroboard.agreement.published import describe_criterion_agreement
from thyroboard.histology.score import find_deciding_key


@pytest.mark.parametrize(
    ("numeral", "expected"),
    [("I", "No figure"), ("II", "62%"), ("III", "37%"), ("IV", "37%"), ("V", "86%"), ("VI", "86%")],
)
def test_a_report_has_the_review_figure_of_its_own_category(numeral, expected):
    (assessment,) = reports.assess(f"Thyroid FNA. Diagnosis: Bethesda {numeral}.")
    assert expected in assessment.remarks[-1]


def test_a_report_without_a_category_has_no_figure():
    assert reports.assess("Thyroid FNA. Sheets of cells with grooves.")[0].agreement == []


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ([("present", 9), ("absent", 1), ("present", 6)], "chromatin: substantial, κ 0.68"),
        ([("present", 9), ("uncertain", 3), ("absent", 3.5)], "membrane: substantial, κ 0.61"),
        ([("present", 0), ("absent", 9), ("present", 6)], "size and shape: moderate, κ 0.54"),
    ],
)
def test_the_deciding_criterion_gives_or_withholds_the_second_point(outcomes, expected):
    by_key = dict(zip(("size_and_shape", "membrane", "chromatin"), outcomes, strict=True))
    assert expected in describe_criterion_agreement(find_deciding_key(by_key))
