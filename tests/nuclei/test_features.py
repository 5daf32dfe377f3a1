import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import ndimage
from skimage.measure import label

from scripts.segmenter_training.matching import match_instances
from tests.nuclei.plain_features import compute_reference_features
from thyroboard import nuclei
from thyroboard.errors import InputError
from thyroboard.histology.features import BOHLAND
from thyroboard.io.images import read_image, read_labels
from thyroboard.nuclei.labels import LabelImage, trace_outlines
from thyroboard.nuclei.morphology import measure_membranes, measure_shapes
from thyroboard.nuclei.rasterization import rasterize_outlines


def generate_ragged_labels(seed):
    """Touching blobs with holes and thin necks, some cut by the edge."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(90, 120)), 2)
    labels = label(np.digitize(noise, [0.02, 0.2]), connectivity=2)
    return np.where(np.bincount(labels.ravel())[labels] > 15, labels, 0)


def assert_plain(rgb, labels):
    fast, plain = nuclei.measure(rgb, labels, mpp=0.3), compute_reference_features(rgb, labels, 0.3)
    assert list(fast) == list(plain) == list(BOHLAND)
    assert fast.shape == (len(plain), 36)
    pd.testing.assert_frame_equal(
        fast, plain, check_names=False, check_dtype=False, check_index_type=False, atol=1e-6
    )


@pytest.mark.parametrize("seed", range(4))
def test_features_match_scikit_image_on_ragged_shapes(seed):
    rgb = np.random.default_rng(seed).integers(90, 140, (90, 120, 3), np.uint8)
    assert_plain(rgb, generate_ragged_labels(seed))


@pytest.mark.parametrize("side_px", [510, 511, 600])
def test_the_depth_of_a_huge_nucleus_does_not_overflow(side_px):
    labels = np.pad(np.ones((side_px, side_px), int), 1)
    expected = ndimage.distance_transform_edt(labels) ** 2
    np.testing.assert_allclose(LabelImage.of(labels).depth_px2, expected)


def test_features_match_scikit_image_on_real_nuclei(shared):
    directory = shared / "histology" / "tnbc"
    labels = read_labels(directory / "labels/01_2.png")
    whole = np.bincount(labels.ravel())[labels] > 15  # texture is undefined in a one-pixel speck
    assert_plain(read_image(directory / "images/01_2.webp").rgb, labels * whole)


def test_features_do_not_change_when_the_image_is_turned(florid):
    upright = nuclei.measure(florid.source.rgb, florid.labels)
    turned = nuclei.measure(np.rot90(florid.source.rgb), np.rot90(florid.labels))
    pd.testing.assert_frame_equal(upright, turned, atol=1e-5)


def test_an_ellipse_has_its_known_geometry():
    y, x = np.ogrid[-40:41, -60:61]
    labels = 4_000_000_000 * ((x / 50) ** 2 + (y / 30) ** 2 <= 1)
    row = nuclei.measure(np.full((81, 121, 3), 100, np.uint8), labels, mpp=0.1).loc[4_000_000_000]
    assert row["area_um2"] == pytest.approx(np.pi * 5 * 3, rel=0.01)
    assert row["eccentricity"] == pytest.approx(0.8, abs=0.005)
    assert (row["energy_d1"], row["grey_entropy"], row["border_centre_sd_ratio"]) == (1, 0, 0.5)


def test_no_nuclei_keeps_the_columns_and_single_pixels_are_finite():
    rgb, labels = np.zeros((9, 9, 3), np.uint8), np.zeros((9, 9), int)
    assert nuclei.measure(rgb, labels, 0.25).shape == (0, 36)
    labels[1, 1], labels[5, 2:7] = 1, 2
    assert np.isfinite(nuclei.measure(rgb, labels, 0.25)).all(axis=None)


def test_labels_of_another_size_are_refused_with_both_sizes():
    with pytest.raises(InputError, match="8 × 9 pixels, but the image is 9 × 9"):
        nuclei.measure(np.zeros((9, 9, 3), np.uint8), np.ones((9, 8), int))


@pytest.mark.parametrize("seed", range(10))
def test_an_outline_is_valid_and_encloses_exactly_its_object_and_holes(seed):
    found = LabelImage.of(generate_ragged_labels(seed))
    outlines = trace_outlines(found).to_polygons()
    assert shapely.is_valid(outlines).all()
    for i, id_ in enumerate(found.ids):
        drawn = rasterize_outlines(outlines[i : i + 1], [1], found.labels.shape)
        np.testing.assert_array_equal(drawn, ndimage.binary_fill_holes(found.labels == id_))


def test_membrane_measures_see_a_notch_but_not_elongation_or_a_neighbour():
    y, x = np.ogrid[-30:31, -40:41]
    disc, oval = np.hypot(x, y) < 20, np.hypot(x / 1.7, y) < 16
    notched = disc & (np.hypot(x - 19, y) > 8)
    pair = (np.hypot(abs(x) - 15, y) < 18) * (1 + (x > 0))
    found = LabelImage.of(np.vstack([disc, 2 * oval, 3 * notched, np.where(pair, pair + 3, 0)]))
    table = pd.DataFrame(measure_membranes(trace_outlines(found), measure_shapes(found)), found.ids)
    assert (table.loc[[1, 2, 4, 5], "notch_depth"] == 0).all()
    assert table.loc[3, "notch_depth"] > 0.2
    assert table.loc[[1, 2], "irregularity"].max() < 0.02 < 0.08 < table.loc[3, "irregularity"]
    assert table["contact"].gt(0.1).tolist() == [False, False, False, True, True]


def test_matching_on_a_worked_example():
    truth = np.array([[1, 1, 1, 1, 0, 2, 2, 0, 0, 0]])
    found = np.array([[0, 5, 5, 5, 0, 0, 0, 0, 7, 0]])
    scores = match_instances(truth, found)
    assert scores.aji == pytest.approx(3 / (4 + 2 + 1))
    assert scores.panoptic_quality == pytest.approx(0.75 / (1 + 0.5 + 0.5))
    assert scores.dice == pytest.approx(2 * 3 / (6 + 4))
