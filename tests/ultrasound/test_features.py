import csv

import cv2
import nibabel
import numpy as np
import pytest
import shapely

from thyroboard.nuclei.labels import LabelImage, trace_outlines
from thyroboard.texture.features import (
    DIRECTIONS,
    compute_cooccurrence_features,
    compute_gabor_maps,
    compute_histogram_features,
    compute_run_length_features,
)
from thyroboard.ultrasound.localization import trace_mask
from thyroboard.ultrasound.outliner import select_component
from thyroboard.ultrasound.radiomics import (
    MAPPED,
    compute_texture_map,
    list_features,
    measure_diameters,
    measure_morphology,
)

HISTOGRAM = {
    name: f"stat_{name}" for name in ("min", "p10", "median", "mean", "p90", "max", "range")
} | {
    "interquartile_range": "stat_iqr",
    "variance": "stat_var",
    "variation": "stat_cov",
    "skewness": "stat_skew",
    "kurtosis": "stat_kurt",
    "entropy": "ih_entropy",
    "uniformity": "ih_uniformity",
}
MATRICES = {
    "contrast": "cm_contrast",
    "dissimilarity": "cm_dissimilarity",
    "homogeneity": "cm_inv_diff",
    "energy": "cm_energy",
    "entropy": "cm_joint_entr",
    "correlation": "cm_corr",
    "short_runs": "rlm_sre",
    "long_runs": "rlm_lre",
    "bright_runs": "rlm_hgre",
    "grey_nonuniformity": "rlm_glnu",
    "run_nonuniformity": "rlm_rlnu",
    "run_percentage": "rlm_r_perc",
}


def test_the_ibsi_phantom(shared):
    directory = shared / "ultrasound" / "ibsi"
    image, mask = (
        nibabel.load(directory / f"{name}.nii.gz").get_fdata() for name in ("phantom", "mask")
    )
    levels = np.ascontiguousarray((image * (mask > 0)).astype(np.uint8).T)
    found = {
        HISTOGRAM[name]: value
        for name, value in compute_histogram_features(levels[levels > 0]).items()
    }
    each = [
        compute_cooccurrence_features(plane, angle) | compute_run_length_features(plane, angle)
        for plane in levels
        for angle in DIRECTIONS
    ]
    found |= {f"{MATRICES[name]}_2D_avg": np.mean([row[name] for row in each]) for name in each[0]}
    rows = csv.DictReader(
        (directory / "reference_values.csv").read_text().splitlines(), delimiter=";"
    )
    # The tolerance is 0, on values published to three figures.
    reference = {row["tag"]: float(row["reference value"]) for row in rows if row["tag"] in found}
    assert len(found) == 26
    assert {tag: float(f"{value:.3g}") for tag, value in found.items()} == reference


def test_shapes_of_known_geometry():
    disc = measure_morphology(shapely.Point(0, 0).buffer(50, 64))
    assert (disc["roundness"], disc["rectangularity"], disc["concavity"]) == pytest.approx(
        (1, np.pi / 4, 0), abs=0.01
    )
    notched = measure_morphology(shapely.box(0, 0, 40, 80) - shapely.box(30, 30, 40, 62))
    assert (notched["concavity"], notched["taller_than_wide_ratio"]) == pytest.approx((0.1, 2))
    assert measure_diameters(
        shapely.Polygon([(-30, 0), (0, 10), (30, 0), (0, -10)])
    ) == pytest.approx((60, 20))


def test_gabor_finds_the_direction_of_stripes():
    stripes = np.tile(128 + 60 * np.sin(np.arange(96) * np.pi / 4), (96, 1)).astype(np.uint8)
    for image, direction in ((stripes, 0), (stripes.T.copy(), 90)):
        maps = compute_gabor_maps(image, image > 0)
        assert max(maps, key=lambda key: maps[key].mean()) == (8, direction)


def test_every_texture_feature_has_a_map_and_contrast_lies_in_the_rough_half():
    grey = np.full((24, 40), 100, np.uint8)
    grey[:, 20:] = np.random.default_rng(0).integers(40, 200, (24, 20))
    assert len(list_features()) == 96
    maps = {
        name: compute_texture_map(name, grey, grey > 0)
        for name in list_features()
        if name.startswith(MAPPED)
    }
    assert all(np.isfinite(values).all() for values in maps.values())
    contrast = maps["cooccurrence_contrast_0"]
    assert contrast[:, :8].max() == 0 < contrast[:, 28:].min()


@pytest.mark.parametrize("sigma_px", [0.5, 1, 3, 8])
def test_a_mask_is_traced_as_a_nucleus_is_from_the_same_point(sigma_px):
    for seed in range(30):
        noise = np.random.default_rng(seed).normal(size=(70, 90))
        field = cv2.GaussianBlur(noise, (0, 0), sigma_px)
        mask = select_component(field > np.quantile(field, 0.1 + seed / 50))
        (expected,) = trace_outlines(LabelImage.of(mask)).to_polygons()
        assert shapely.equals_exact(trace_mask(mask), expected)
