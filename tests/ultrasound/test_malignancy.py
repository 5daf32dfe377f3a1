"""Finding and classifying nodules, on real scans that no bundled model trained on."""

import io
import itertools
import math

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from scripts.ultrasound_training.datasets import load_gland_frames
from tests.ultrasound.scans import draw_scan, encode_dicom
from thyroboard import ultrasound
from thyroboard.cases.board import find_conflicts
from thyroboard.cases.recording import record_study
from thyroboard.cases.schema import Case, Nodule
from thyroboard.errors import InputError
from thyroboard.estimators.bands import choose_thresholds, measure_bands
from thyroboard.explain.shapley import compute_exact_shap_values
from thyroboard.io.images import read_image
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.ultrasound import analysis, views
from thyroboard.ultrasound.malignancy import OUT_OF_DISTRIBUTION
from thyroboard.ultrasound.measurement import NO_NODULE, measure_nodule
from thyroboard.ultrasound.references import read_reference_crops
from thyroboard.ultrasound.scans import Scan, ScanSettings

SUSPICIOUS = {
    "composition": "solid",
    "echogenicity": "hypoechoic",
    "shape": "taller-than-wide",
    "margin": "irregular",
    "foci": ["punctate"],
    "size_mm": 20,
}


def read_grey(path):
    return np.array(Image.open(path).convert("L"))


@pytest.fixture(scope="module")
def assessed(tn5000):
    """Five benign and five malignant test scans, evenly spaced, by ascending score."""
    groups = (group for _, group in tn5000[tn5000["split"] == "test"].groupby("label"))
    rows = [row for group in groups for row in group.iloc[:: len(group) // 5][:5].itertuples()]
    pairs = [(row, ultrasound.assess(row.path)) for row in rows]
    pairs = [pair for pair in pairs if pair[1].measurements.get("malignancy_score") is not None]
    return sorted(pairs, key=lambda pair: pair[1].measurements["malignancy_score"])


def test_real_scans_are_ranked_and_explained_with_no_input(assessed):
    assert len(assessed) >= 9
    assert (
        roc_auc_score([row.label == "malignant" for row, _ in assessed], range(len(assessed))) > 0.8
    )
    bands = [assessment.get_prediction("image_malignancy").answer for _, assessment in assessed]
    assert (bands[0], bands[-1]) == ("low", "high")
    for _, assessment in assessed:
        prediction, values = assessment.predictions[0], assessment.measurements
        assert (prediction.key, prediction.basis) == ("image_malignancy", "patients")
        assert "one hospital" in prediction.reason
        assert "this very scan" not in prediction.reason
        explanation = prediction.explanation
        assert list(explanation.contributions) == list(views.REGIONS)
        total = explanation.base + sum(explanation.contributions.values())
        assert values["malignancy_score"] == pytest.approx(1 / (1 + math.exp(-total)))
        odds = values["likelihood_ratio"] / 9
        assert values["malignancy_risk"] == pytest.approx(odds / (1 + odds))
        assert values["similar_count"] == 25
        assert assessment.get_prediction("radiomic_malignancy").probabilities is None
        assert not any(one.basis == "generated" for one in assessment.predictions)


def test_the_pretest_probability_moves_only_the_risk(assessed):
    row, default = assessed[-1]
    even = ultrasound.assess(row.path, pretest_probability=0.5)
    ratio = default.measurements["likelihood_ratio"]
    assert even.measurements["malignancy_risk"] == pytest.approx(ratio / (1 + ratio))
    assert even.predictions == default.predictions
    with pytest.raises(InputError, match="Write 10% as"):
        ultrasound.assess(row.path, pretest_probability=10)
    child = ultrasound.assess(row.path, age_years=12)
    assert [one.answer for one in child.predictions] == [None, None]
    assert "malignancy_risk" not in child.measurements


def test_stills_are_pooled_in_any_order(assessed):
    (first, low), (second, high) = assessed[0], assessed[-1]
    expected = np.mean([one.predictions[0].explanation.output for one in (low, high)])
    for paths in itertools.permutations([first.path, second.path]):
        pooled = ultrasound.assess([*paths, paths[0]])  # a repeated still counts once
        assert pooled.predictions[0].explanation.output == pytest.approx(expected)
        assert len(pooled.fields) == 2


def test_a_low_band_never_overrides_a_guideline(assessed):
    row, _ = assessed[0]
    study = Study((read_image(row.path),), settings={"descriptors": SUSPICIOUS})
    result = record_study("ultrasound", study).result
    assert result.study.assessment.remarks[0] == analysis.LOW_BAND_CONFLICT
    assert (result.summary.detail, result.summary.tone) == ("Advice: FNA.", "worrying")
    assert any("Low suspicion" in note and "one hospital" in note for note in result.summary.notes)
    (conflict,) = find_conflicts(Case(label="A", nodules={"a": Nodule(results={"s": result})}), "a")
    assert conflict.title == "A low image band, but a guideline advises FNA"


def test_tint_and_a_burned_in_category_leave_the_score(assessed):
    row, plain = assessed[-1]
    grey = cv2.putText(read_grey(row.path), "TIRADS 2", (30, row.height - 20), 0, 0.7, 255, 2)
    tinted = ultrasound.assess((grey[..., None] * [0.8, 0.9, 1]).astype(np.uint8))
    assert tinted.measurements["malignancy_score"] == pytest.approx(
        plain.measurements["malignancy_score"], abs=0.05
    )


def test_a_normal_gland_has_no_nodule(shared):
    frames = load_gland_frames(shared / "ultrasound", "test")[::8]
    reasons = [ultrasound.assess(frame, confirm_kind=True).reason for frame in frames]
    assert reasons.count(NO_NODULE) >= len(frames) - 1


def test_two_nodules_are_offered_and_either_can_be_chosen(tn5000):
    small = tn5000.query("split == 'test' and width == 718 and x_min > 120 and x_max < 300")
    row = next(small.itertuples())
    half = read_grey(row.path)[:, :380]
    source = Source.from_rgb(np.dstack([np.hstack([half, half[:, ::-1]])] * 3), "")
    offered = measure_nodule(Scan(source, ScanSettings())).candidates
    centres = [
        measure_nodule(Scan(source, ScanSettings(candidate=number))).outline.centroid.x
        for number in range(1, len(offered) + 1)
    ]
    expected_x = (row.x_min + row.x_max) / 2
    # The mirror line between them can look like a third nodule.
    assert [min(centres), max(centres)] == pytest.approx([expected_x, 760 - expected_x], abs=15)
    assert "This is nodule 2 of" in " ".join(ultrasound.assess(source, nodule=2).remarks)
    with pytest.raises(InputError, match="no nodule 5"):
        ultrasound.assess(source, nodule=5)


def test_a_loop_opens_where_the_nodule_is_largest(tmp_path):
    frames = np.stack([draw_scan(width_mm)[0] for width_mm in (14, 26, 18)])
    (file := tmp_path / "loop.dcm").write_bytes(encode_dicom(frames))
    assert ultrasound.assess(file).settings["frame"] == 2
    assert ultrasound.assess(file, frame=1).settings["frame"] == 1


def test_an_image_unlike_the_training_scans_is_declined(assessed):
    row = next(row for row, _ in assessed if row.width >= 450)
    grey, mask = read_grey(row.path), np.zeros((row.height, row.width), bool)
    grey[50:350, 150:450] = np.kron(np.indices((20, 20)).sum(axis=0) % 2, np.full((15, 15), 160))
    mask[140:260, 240:360] = True
    prediction = ultrasound.assess(grey, mask=mask).get_prediction("image_malignancy")
    assert (prediction.answer, prediction.reason) == (None, OUT_OF_DISTRIBUTION)


def test_a_training_scan_is_recognized_and_shown_from_the_users_copy(tn5000, tmp_path):
    row = next(tn5000[tn5000["split"] == "train"].itertuples())
    Image.open(row.path).save(copy := io.BytesIO(), "JPEG", quality=90)
    (file := tmp_path / f"{row.path.stem}.jpg").write_bytes(copy.getvalue())
    box = (row.x_min, row.y_min, row.x_max, row.y_max)
    assert "this very scan" in ultrasound.assess(file, box=box).predictions[0].reason
    model = analysis.load_bundled_network()
    index = model.references.names.index(row.path.stem)
    assert list(read_reference_crops(model, [index, index + 1], tmp_path)) == [index]
    test_names = {path.stem for path in tn5000["path"][tn5000["split"] == "test"]}
    assert not test_names & set(model.references.names)


def test_regions_lie_where_a_radiologist_expects():
    rows, columns = np.indices((200, 200))
    labels = views.label_regions(np.hypot(rows - 80, columns - 100) < 40)
    points = {"interior": (80, 100), "margin": (80, 140), "posterior": (170, 110)}
    for name, point in (points | {"surroundings": (10, 100)}).items():
        assert views.REGIONS[labels[point]] == name
    assert views.REGIONS[labels[170, 30]] == "surroundings"


def test_exact_shap_values_match_the_mean_over_all_orders():
    outputs = np.random.default_rng(0).normal(size=(2, 2, 2, 2))
    expected = np.zeros(4)
    for order in itertools.permutations(range(4)):
        present = [0] * 4
        for player in order:
            before = outputs[tuple(present)]
            present[player] = 1
            expected[player] += (outputs[tuple(present)] - before) / 24
    assert compute_exact_shap_values(outputs) == pytest.approx(expected)


def test_band_ratios_match_binormal_theory():
    from scipy.stats import norm

    labels = np.arange(20_000) % 2
    scores = np.random.default_rng(0).normal(2.0 * labels)
    thresholds = choose_thresholds(labels, scores)
    assert thresholds == pytest.approx((2 + norm.ppf(0.05), norm.ppf(0.9)), abs=0.05)
    bands = measure_bands(thresholds, labels, scores, np.arange(len(labels)) // 400)
    benign, malignant = (np.diff(norm.cdf([-np.inf, *thresholds, np.inf], mean)) for mean in (0, 2))
    ratios = [one.likelihood_ratio.value for one in bands.statistics]
    assert ratios == pytest.approx(malignant / benign, rel=0.1)
    assert bands.compute_shrunk_ratio("high").value == pytest.approx(math.sqrt(ratios[2]))


def test_a_tiny_test_set_gives_wide_intervals():
    labels = np.array([0, 0, 1, 1])
    bands = measure_bands((0.4, 0.6), labels, labels.astype(float), np.arange(4))
    assert bands.get_statistics("intermediate").likelihood_ratio.value == 1
    assert all(one.likelihood_ratio.low < 1 < one.likelihood_ratio.high for one in bands.statistics)
