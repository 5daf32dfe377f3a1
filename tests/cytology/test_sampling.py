from dataclasses import replace

import numpy as np
import pytest

from tests.cytology.simulation import (
    compute_coverage,
    estimate_after,
    estimate_when_settled,
    simulate_smear,
)
from thyroboard.cytology.analysis import analyze, analyze_fields
from thyroboard.cytology.api import measure_study
from thyroboard.cytology.bands import interpret_fraction
from thyroboard.cytology.fields import CytologySettings, Decision
from thyroboard.cytology.modality import CytologyModality
from thyroboard.cytology.sampling import GrooveEstimate
from thyroboard.schema.assessment import Estimate, Mark, NucleusDecision, SignOff


@pytest.fixture
def study(smear):
    return measure_study(smear.source, None, CytologySettings(stain="pap"))


def add_corrections(study, *corrections):
    return replace(study, corrections=(*study.corrections, *corrections))


def get_undecided(study):
    """Return the source and point of each undecided nucleus, in the gallery's order."""
    reading = analyze_fields(study)
    queue = reading.tally.queue
    is_undecided = queue.decisions == Decision.UNDECIDED
    targets = []
    for index, label in zip(
        queue.field_indices[is_undecided], queue.labels[is_undecided], strict=True
    ):
        field = reading.fields[index]
        point = field.nuclei.at[label, "outline"].representative_point()
        targets.append({"source": field.source.digest, "point": (point.x, point.y)})
    return targets


def review_sample(study, answers):
    pairs = zip(get_undecided(study), answers, strict=False)
    return add_corrections(
        study, *(NucleusDecision(**target, present=answer) for target, answer in pairs)
    )


@pytest.mark.parametrize(("nucleus_count", "field_count"), [(150, 1), (1000, 4)])
@pytest.mark.parametrize(("fraction", "excluded"), [(0.05, 0.2), (0.3, 0.1)])
def test_coverage_and_power_at_80_decisions(fraction, excluded, nucleus_count, field_count):
    rng = np.random.default_rng(1)
    smears = [simulate_smear(rng, fraction, nucleus_count, field_count) for _ in range(300)]
    estimates = [estimate_after(smear, 80) for smear in smears]
    assert compute_coverage(estimates, fraction) >= 0.93
    assert compute_coverage(estimates, excluded) <= 0.1
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(fraction, abs=0.01)


@pytest.mark.parametrize("fraction", [0.1, 0.2])
def test_coverage_when_stopping_at_a_band_edge(fraction):
    rng = np.random.default_rng(2)
    smears = [simulate_smear(rng, fraction, 300) for _ in range(200)]
    estimates = [estimate_when_settled(smear, 200, step=10) for smear in smears]
    assert compute_coverage(estimates, fraction) >= 0.93


def test_marking_grooves_outside_the_sample_does_not_bias_the_estimate():
    rng = np.random.default_rng(3)
    smears = [simulate_smear(rng, 0.15, 400) for _ in range(200)]
    estimates = [
        estimate_after(smear, 80, (smear.decisions == Decision.YES) & (rng.random(400) < 0.5))
        for smear in smears
    ]
    assert compute_coverage(estimates, 0.15) >= 0.93
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(0.15, abs=0.01)


def test_dropped_nuclei_do_not_bias_the_estimate():
    rng = np.random.default_rng(4)
    errors = []
    for _ in range(200):
        smear = simulate_smear(rng, 0.2, 600, recall=0.8)
        is_dropped = ~smear.is_high_score & (rng.random(600) < 0.5)
        smear = replace(smear, decisions=np.where(is_dropped, Decision.DROPPED, smear.decisions))
        expected = np.mean(smear.decisions[~is_dropped] == Decision.YES)
        errors.append(estimate_after(smear, 120).value - expected)
    assert np.mean(errors) == pytest.approx(0, abs=0.015)


def test_fields_that_differ_widen_the_interval():
    rng = np.random.default_rng(5)
    uniform, patchy = (
        estimate_after(simulate_smear(rng, fraction, 600, 4), 120)
        for fraction in (0.25, [0, 0, 0.5, 0.5])
    )
    assert patchy.high - patchy.low > 1.5 * (uniform.high - uniform.low)


@pytest.mark.parametrize(
    ("estimate", "nucleus_count", "stain", "answer"),
    [
        (GrooveEstimate(0.35, 0.21, 0.5, 60, False), 200, "pap", "in the range of PTC"),
        (GrooveEstimate(0.35, 0.19, 0.5, 60, False), 200, "pap", None),
        (GrooveEstimate(0.8, 0.5, 0.95, 20, False), 200, "pap", None),
        (GrooveEstimate(0.02, 0, 0.09, 60, False), 200, "he", "PTC less likely"),
        (GrooveEstimate(0.02, 0, 0.11, 60, False), 200, "he", None),
        (GrooveEstimate(0.19, 0.14, 0.25, 200, True), 200, "pap", "grey zone"),
        (GrooveEstimate(0.08, 0.02, 0.3, 200, True), 200, "pap", None),
        (GrooveEstimate(0.01, 0, 0.03, 200, True), 200, "romanowsky", "no conclusion"),
        (
            GrooveEstimate(0.15, 0.06, 0.3, 60, False),
            200,
            "romanowsky",
            "seen in PTC, but not specific",
        ),
        (GrooveEstimate(0.35, 0.21, 0.5, 60, False), 200, None, None),
        (GrooveEstimate(0.35, 0.21, 0.5, 60, False), 99, "pap", None),
        (None, 200, "pap", None),
    ],
)
def test_a_band_needs_a_settled_estimate_or_a_full_count(estimate, nucleus_count, stain, answer):
    confirmed = Estimate(value=0.01, low=0, high=0.03)
    assert interpret_fraction(estimate, confirmed, nucleus_count, stain).answer == answer


def test_the_case_card_has_no_percentage_before_review(study):
    assessment, summary, profile, _ = CytologyModality().summarize(study)
    assert summary.answer == f"{assessment.measurements['groove_candidates']} groove candidates"
    assert "%" not in "".join([summary.detail, *(reason.text for reason in summary.reasons)])
    assert summary.call is None
    assert profile.values["grooved_percent"] is None
    summary = CytologyModality().summarize(review_sample(study, [False] * 80)).summary
    assert (summary.answer, summary.detail) == ("0% grooved", "PTC less likely.")


@pytest.mark.parametrize(("present", "answer"), [(False, None), (True, "in the range of PTC")])
def test_reviewing_only_candidates_gives_only_a_lower_bound(study, present, answer):
    field = analyze_fields(study).fields[0]
    source, points = field.source.digest, field.grooved[["x_px", "y_px"]].to_numpy()
    verdicts = [
        NucleusDecision(source=source, point=point, present=present) for point in points.tolist()
    ]
    assessment = analyze(add_corrections(study, *verdicts, SignOff(source=source)))
    assert assessment.get_prediction("groove_fraction").answer == answer
    assert assessment.measurements["has_groove_estimate"] == 0


def test_the_threshold_and_dropping_leave_the_sample_unchanged(study):
    study = review_sample(study, [True, False, False] * 10)
    lowered = replace(study, settings=study.settings | {"threshold": -3})
    assert analyze_fields(lowered).tally.estimate == analyze_fields(study).tally.estimate
    first, *remaining = get_undecided(study)
    assert get_undecided(add_corrections(study, Mark(**first, keep=False))) == remaining


def test_an_added_image_is_sampled_before_the_band_returns(study, smear):
    reviewed = review_sample(study, [False] * 80)
    both = measure_study(
        [smear.source, smear.source.rgb[::-1]], 0.25, CytologySettings(stain="pap")
    )
    both = add_corrections(both, *reviewed.corrections)
    assert analyze(both).get_prediction("groove_fraction").answer is None
    tally = analyze_fields(review_sample(both, [False] * 40)).tally
    assert tally.sample_size > 60  # the first image's decisions are reused
    assert tally.interpret_for_stain("pap").answer == "PTC less likely"
