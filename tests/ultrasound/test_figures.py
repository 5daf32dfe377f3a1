"""The cards' held-out figures, within rounding. `make figures` runs these."""

import pytest

from scripts.ultrasound_training import datasets, evaluation


def select_value(figures, prefix):
    (estimate,) = (estimate for name, estimate in figures.items() if name.startswith(prefix))
    return estimate.value


@pytest.mark.figures
def test_detection_and_malignancy_on_tn5000(shared):
    figures = evaluation.measure_tn5000(shared / "ultrasound", "test")
    assert figures["found"].value >= 0.915
    assert figures["AUC"].value >= 0.92
    for name in evaluation.PERTURBATIONS:
        assert figures[f"AUC, {name}"].value >= figures["AUC"].value - 0.02, name


@pytest.mark.figures
def test_outlines_false_alarms_and_another_hospital(shared):
    data = shared / "ultrasound"
    outlines = evaluation.measure_ddti_outlines(data, "test")
    assert outlines["Dice, unaided"].value >= 0.80
    assert outlines["Dice, from a box"].value >= 0.88
    assert select_value(evaluation.measure_false_alarms(data, "test"), "false alarms, gland") < 0.18
    assert select_value(evaluation.measure_ddti_categories(data), "AUC") >= 0.83


def test_no_ddti_image_is_used_twice(shared):
    images = [scan.grey.tobytes() for scan in datasets.load_whole_scans(shared / "ultrasound")]
    assert len(set(images)) == len(images) > 250
