"""Real nuclei that took no part in training the segmenter or the line filter."""

import numpy as np
import pytest

from scripts.segmenter_training.datasets import load_smears
from scripts.segmenter_training.matching import match_instances
from tests.cytology.drawn import collect_untouched, load_held_out_fields, measure_drawn_grooves
from tests.cytology.ground_truth import count_by_label, read_ptc_smear
from thyroboard.cytology.grooves import load_groove_rule
from thyroboard.cytology.measurement import describe_extractor
from thyroboard.nuclei.segmenter import SMEARS, load_segmenter


def test_the_rule_was_set_on_the_bundled_segmenters_nuclei():
    assert load_groove_rule().measured_by == describe_extractor()


def test_nuclei_are_found(shared):
    fields = load_smears(shared / "cytology", "test")
    scores = [
        match_instances(f.labels, load_segmenter(SMEARS).predict_labels(f.rgb, f.mpp))
        for f in fields
    ]
    assert np.mean([score.recall for score in scores]) >= 0.8
    assert np.mean([score.precision for score in scores]) >= 0.8


def test_real_grooves_are_flagged_and_unfocused_nuclei_are_left_out(shared):
    counts = count_by_label(read_ptc_smear(shared), "tuning")
    counted_fraction = counts["software_counted"] / counts["labelled"]
    assert counted_fraction["out_of_focus"] <= 0.3
    assert counted_fraction[["groove", "no_groove"]].min() >= 0.75
    assert counts.at["groove", "software_grooved"] >= 3
    assert counts.at["no_groove", "software_grooved"] <= 1


@pytest.mark.figures
def test_clear_grooves_are_found_and_untouched_nuclei_are_not_flagged(shared):
    fields = load_held_out_fields(shared, "smears")
    assert collect_untouched(fields)["software_grooved"].mean() <= 0.05  # the card reports 4.1%
    # Floors under what the card reports. The aim, 0.75 over all three contrasts, is not met.
    found = measure_drawn_grooves(fields).groupby("contrast")["found"].mean()
    assert found[0.5] >= 0.7
    assert found.mean() >= 0.42
