from dataclasses import replace

import numpy as np
import pytest

from thyroboard import histology
from thyroboard.explain.shapley import explain_regions
from thyroboard.histology.deep.cohort import find_nearest_exemplars, load_exemplars
from thyroboard.histology.deep.inference import predict_patches
from thyroboard.registry import find_model
from thyroboard.schema.assessment import Region
from thyroboard.schema.source import Scale, Source, resample_image
from thyroboard.synthetic.histology import generate_type

LESIONS = [(300, 900), (1000, 350), (980, 1020)]
RADIUS_PX = 190


@pytest.fixture(scope="module")
def model():
    return find_model("generated-tissue")


def build_generated_source(rgb, mpp=0.25):
    return Source.from_rgb(rgb, "field", Scale(mpp), generated=True)


@pytest.fixture(scope="module")
def planted():
    normal, tumour = (generate_type(kind, 1, 1344) for kind in ("normal", "papillary carcinoma"))
    y, x = np.indices(normal.shape[:2])
    discs = [np.hypot(x - cx, y - cy)[..., None] < RADIUS_PX for cx, cy in LESIONS]
    return [build_generated_source(np.where(disc, tumour, normal)) for disc in discs]


def count_peaks_on_lesions(model, planted):
    hits = 0
    for source, centre in zip(planted, LESIONS, strict=True):
        heat = predict_patches(model, source).compute_heat_map(
            model.card.classes.index("papillary carcinoma")
        )
        peak = np.array(np.unravel_index(np.nanargmax(heat), heat.shape))[::-1] * 1344 / len(heat)
        hits += np.hypot(*(peak - centre)) < RADIUS_PX
    return hits


def test_the_heat_map_peaks_on_a_planted_lesion(model, planted):
    assert count_peaks_on_lesions(model, planted) == len(LESIONS)


def test_with_random_weights_it_does_not(model, planted):
    onnx = pytest.importorskip("onnx", reason="Editing a network needs the `train` extra.")
    hits = 0
    for seed in range(3):
        rng, network = np.random.default_rng(seed), onnx.load_from_string(model.onnx)
        for weight in network.graph.initializer:
            if (values := onnx.numpy_helper.to_array(weight)).ndim == 4 and values.size > 3:
                weight.CopyFrom(onnx.numpy_helper.from_array(rng.permuted(values), weight.name))
        head = model.predictor.head
        head = head.model_copy(update={"weights": rng.permuted(head.weights)})
        predictor = model.predictor.model_copy(update={"head": head})
        hits += count_peaks_on_lesions(
            replace(model, onnx=network.SerializeToString(), predictor=predictor), planted
        )
    assert hits <= 3  # of nine; a lesion covers a sixteenth of the field


def test_a_drawn_region_decides_which_patches_count(model, planted):
    whole = histology.assess(planted[0], model=model).predictions[0]
    region = Region(
        source=planted[0].digest, role="tumour", points=[(150, 930), (430, 930), (300, 1080)]
    )
    part = histology.assess(planted[0], model=model, corrections=[region]).predictions[0]
    assert (
        part.probabilities["papillary carcinoma"] > 2 * whole.probabilities["papillary carcinoma"]
    )


@pytest.mark.parametrize("kind", ["medullary carcinoma", "papillary carcinoma"])
def test_a_new_field_at_any_scale_and_its_nearest_patches(model, kind):
    rgb = generate_type(kind, 2)
    for source in (
        build_generated_source(rgb),
        build_generated_source(resample_image(rgb, 0.5), 0.5),
    ):
        assessment = histology.assess(source, model=model)
        fractions = assessment.predictions[0].probabilities
        assert max(fractions, key=fractions.get) == kind
        assert any("Capsular invasion" in remark for remark in assessment.remarks)
    exemplars = load_exemplars(model)
    closest = find_nearest_exemplars(model, exemplars, predict_patches(model, source).vectors[0], 3)
    assert {model.card.classes[label] for label in exemplars.labels[closest]} == {kind}


def test_it_declines_a_patient_a_missing_scale_and_what_it_has_never_seen(model, florid):
    rgb = florid.source.rgb
    for source, words in (
        (Source.from_rgb(rgb, "", Scale(0.25)), "no number for a real patient"),
        (Source.from_rgb(rgb, "", generated=True), "Give the scale"),
        (build_generated_source(rgb, 0.08), "unlike the images"),
    ):
        prediction = histology.assess(source, model=model).predictions[0]
        assert words in prediction.reason
        assert prediction.probabilities is None


def test_superpixel_shap_is_exact_for_a_sum_over_pixels(florid):
    rgb = florid.source.rgb[:224, :224]

    def compute_output(image):
        return np.abs(image[:40, :40] - rgb[:40, :40].astype(float)).mean()

    regions, values, base = explain_regions(compute_output, rgb)
    assert base + values.sum() == pytest.approx(0, abs=1e-9)
    assert set(np.flatnonzero(values)) == set(np.unique(regions[:40, :40]))
    assert len(np.unique(regions)) == 16
