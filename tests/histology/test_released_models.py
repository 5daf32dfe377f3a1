"""A model that version 0.1.0 trained runs with that version's segmenter."""

from pathlib import Path

import pandas as pd
import pytest

from thyroboard import histology
from thyroboard.estimators.serialization import load_any
from thyroboard.histology import cohorts
from thyroboard.io.images import encode_png
from thyroboard.synthetic.histology import Atypia, Tissue, generate_field

MODEL_FILE = Path(__file__).parents[1] / "estimators" / "format-1" / "nuclei.thyromodel"
RELEASED_PROBABILITY = 0.090992  # that version's output for `borderline`


@pytest.fixture(scope="module")
def borderline():
    return generate_field(Tissue(Atypia(0.45, 0.45, 0.45), 704, 576, seed=13)).source


def test_the_model_gives_the_released_probability(borderline):
    prediction = histology.assess(borderline, model=MODEL_FILE).get_prediction("trained_model")
    assert prediction.probabilities["PTC-like"] == pytest.approx(RELEASED_PROBABILITY, abs=0.003)


def test_a_cohort_is_measured_with_the_models_segmenter(borderline, tmp_path):
    (file := tmp_path / "field.png").write_bytes(encode_png(borderline.rgb))
    entries = pd.DataFrame([{"case": "a", "file": file, "digest": borderline.digest, "mpp": 0.25}])
    model = load_any(MODEL_FILE)
    measured = cohorts.measure(entries, None, model.feature_extractor)
    rows = measured.table[[feature.name for feature in model.card.features]].to_numpy()
    assert measured.measured_by == model.feature_extractor
    probability = model.predictor.pipeline.predict_probabilities(rows)[0, 1]
    assert probability == pytest.approx(RELEASED_PROBABILITY, abs=0.003)
