import cv2
import numpy as np
import pytest
from skimage.segmentation import watershed

from scripts.segmenter_training.datasets import load_fields
from scripts.segmenter_training.matching import match_instances
from thyroboard import nuclei
from thyroboard.estimators.onnx_inference import predict_maps
from thyroboard.nuclei.segmenter import (
    SECTIONS,
    SMEARS,
    _run_watershed,
    cut_instances,
    load_segmenter,
)
from thyroboard.schema.source import resample_image


@pytest.mark.figures
def test_monuseg_test_set(shared):
    fields = load_fields(shared / "histology", "test")
    scores = [
        match_instances(field.labels, nuclei.segment(field.rgb, field.mpp)) for field in fields
    ]
    assert len(scores) == 14
    assert np.mean([score.aji for score in scores]) >= 0.675
    assert np.mean([score.panoptic_quality for score in scores]) >= 0.65
    assert np.mean([score.dice for score in scores]) >= 0.80


@pytest.mark.parametrize("preparation", [SECTIONS, SMEARS])
def test_weights_are_small_and_hold_no_paths(preparation):
    weights = (preparation.directory / "model.onnx").read_bytes()
    assert len(weights) <= 15_000_000
    assert b"site-packages" not in weights


def test_cleared_and_grooved_nuclei_are_found_whole(florid):
    found = nuclei.segment(florid.source.rgb, 0.25)
    assert found.max() == pytest.approx(len(np.unique(florid.labels)) - 1, rel=0.12)
    assert match_instances(florid.labels, found).panoptic_quality > 0.7


def test_seams_cut_or_double_no_nucleus(bland):
    segmenter, rgb = load_segmenter(), bland.source.rgb
    whole, tiled = (
        cut_instances(
            predict_maps(segmenter.network, rgb, tile_px=side), rgb.shape, segmenter.thresholds
        )
        for side in (4096, 160)
    )
    assert abs(whole.max() - tiled.max()) <= 1
    assert match_instances(whole, tiled).panoptic_quality > 0.97


@pytest.mark.parametrize("zoom", [0.4, 1, 3.3])
@pytest.mark.parametrize("scale_given", [True, False])
def test_any_magnification(bland, zoom, scale_given):
    found = nuclei.segment(
        resample_image(bland.source.rgb, zoom), 0.25 / zoom if scale_given else None
    )
    truth = cv2.resize(bland.labels, found.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    assert match_instances(truth, found).panoptic_quality > 0.7


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (17, 31)])
@pytest.mark.parametrize("mpp", [0.25, 0.5, None])
def test_any_size(shape, mpp):
    labels = nuclei.segment(np.full((*shape, 3), 240, np.uint8), mpp)
    assert labels.shape == shape
    assert not labels.any()


def test_flood_matches_scikit_images_watershed():
    rng = np.random.default_rng(0)
    seeds = np.zeros((200, 200), np.int32)
    seeds[tuple(rng.integers(0, 200, (2, 30)))] = np.arange(1, 31)
    height = 255 - (6 * cv2.distanceTransform(np.uint8(seeds == 0), cv2.DIST_L2, 5)).clip(
        0, 255
    ).astype(np.uint8)
    inside = height > 120
    expected = watershed(255 - height, seeds, mask=inside)
    _run_watershed(seeds, height, inside)
    assert (seeds == expected).mean() > 0.995
