import itertools
import math
from collections import Counter

import pytest

from scripts.ultrasound_training.readers import count_readings, estimate_brier_scores, read_ratings
from thyroboard import ultrasound
from thyroboard.ultrasound.guidelines import RULES, Descriptors, assess_descriptors
from thyroboard.ultrasound.reader_variation import ReaderCounts, compute_spread, load_reader_counts

FORM = {
    "composition": "solid",
    "echogenicity": "isoechoic",
    "shape": "wider-than-tall",
    "margin": "smooth",
    "foci": ["none"],
    "size_mm": 18,
}


def measure_nodule(**changes):
    return assess_descriptors(Descriptors(**FORM | changes)).measurements


def test_held_out_fractions_beat_the_constant_and_the_consensus(shared):
    consensus, readers = read_ratings(shared / "ultrasound")
    scores = estimate_brier_scores(consensus, readers)
    assert scores["constant less model"].low > 0
    assert scores["consensus less model"].low > 0
    assert scores["model"].value == pytest.approx(0.148, abs=5e-4)  # as the card states
    assert count_readings(consensus, readers) == load_reader_counts()


def test_a_worked_example():
    counts = ReaderCounts(
        readings={
            "composition": {2: {0: 1, 2: 9}},
            "echogenicity": {1: {1: 1}},
            "margin": {0: {0: 1, 2: 1}},
        }
    )
    points = {"composition": 2, "echogenicity": 1, "margin": 0}
    spread = compute_spread(counts, points, 15, RULES["acr"]["levels"])
    assert spread.level_fractions == pytest.approx({1: 0.1, 2: 0, 3: 0.45, 4: 0.45, 5: 0})
    assert (spread.fna_fraction, spread.disputed_descriptor) == (pytest.approx(0.45), "margin")
    spread = compute_spread(counts, points, 25, RULES["acr"]["levels"])
    assert (spread.fna_fraction, spread.disputed_descriptor) == (pytest.approx(0.9), "composition")


def test_the_fraction_equals_a_sum_over_every_reading():
    points = dict.fromkeys(load_reader_counts().readings, 0) | {"composition": 2, "echogenicity": 1}
    rows = [load_reader_counts().readings[name][value] for name, value in points.items()]
    weights = Counter()
    for reading in itertools.product(*rows):
        is_advised = reading[0] > 0 and sum(reading) >= 4  # at 18 mm, TR4 and TR5
        weights[is_advised] += math.prod(row[n] for row, n in zip(rows, reading, strict=True))
    assert measure_nodule()["reader_fna_fraction"] == pytest.approx(weights[True] / weights.total())


def test_the_fraction_rises_with_size_and_suspicion():
    by_size = [measure_nodule(size_mm=n)["reader_fna_fraction"] for n in (9, 10, 15, 25)]
    assert 0 == by_size[0] < by_size[1] < by_size[2] < by_size[3] < 1
    assert measure_nodule(foci=["punctate"])["reader_fna_fraction"] > by_size[2]
    assert measure_nodule(size_mm=9)["reader_disputed_descriptor"] is None


@pytest.mark.parametrize(
    "changes",
    [{"size_mm": None}, {"age": 12}, {"composition": "cystic", "echogenicity": "anechoic"}],
)
def test_there_is_no_fraction_outside_the_study(changes):
    assert measure_nodule(**changes)["reader_fna_fraction"] is None


def test_a_radiology_report_has_a_fraction_only_with_every_descriptor():
    text = "Thyroid: 18 mm solid isoechoic left nodule with smooth margins and no calcification"
    (incomplete,) = ultrasound.assess_report(f"{text}.")
    (complete,) = ultrasound.assess_report(f"{text}, wider than tall.")
    assert incomplete.measurements["reader_fna_fraction"] is None
    assert complete.measurements["reader_fna_fraction"] == measure_nodule()["reader_fna_fraction"]
