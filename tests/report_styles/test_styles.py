import pytest

from tests.report_styles.scoring import count_outcomes


@pytest.mark.parametrize(
    ("kind", "min_right_count", "max_wrong_count"),
    [("fna", 619, 0), ("resection", 1029, 2), ("radiology", 575, 0)],
)
def test_development_reports(kind, min_right_count, max_wrong_count):
    """Both wrong values are a gross strap muscle invasion that the report only implies."""
    counts = count_outcomes(kind, "development")
    assert counts["right"] >= min_right_count
    assert counts["wrong"] <= max_wrong_count
