"""A stage that rests on an assumed M0 says so, and gives the stage for M1."""

import pytest

from thyroboard import resection


@pytest.mark.parametrize(
    ("histologic_type", "age_years", "m0_stage", "m1_stage"),
    [("papillary", 40, "I", "II"), ("papillary", 60, "I", "IVB"), ("medullary", 40, "I", "IVC")],
)
def test_the_stage_states_an_assumed_m0(histologic_type, age_years, m0_stage, m1_stage):
    def get_stage(**entries):
        assessment = resection.compute_stage(
            histologic_type, age_years=age_years, size_mm=15, n_category="N0", **entries
        )
        return assessment.get_prediction("stage_group")

    assert get_stage().answer == m0_stage
    assert get_stage().reason.endswith(f"M0 is assumed; M1 would give stage {m1_stage}.")
    assert "assumed" not in get_stage(metastasis="M0").reason
    assert get_stage(metastasis="M1").answer == m1_stage
