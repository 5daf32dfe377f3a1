"""Böhland's features the slow and obvious way, as the truth for the fast ones."""

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops, shannon_entropy


def compute_reference_features(rgb, labels, mpp):
    grey = np.rint(rgb.mean(axis=2)).astype(int)
    regions = regionprops(labels)
    centres = [region.centroid for region in regions]
    distances = cdist(centres, centres) + np.diag([np.inf] * len(regions))
    mean_radius = np.mean([np.sqrt(region.area / np.pi) for region in regions])
    rows = {}
    for region, away in zip(regions, distances, strict=True):
        mask, crop = region.image, grey[region.slice]
        row = {
            "area_um2": region.area * mpp**2,
            "perimeter_um": region.perimeter * mpp,
            "eccentricity": region.eccentricity,
            "solidity": region.solidity,
        }
        channels = np.c_[rgb[region.slice][mask], crop[mask]].T
        for name, values in zip(("red", "green", "blue", "grey"), channels, strict=True):
            row |= {f"{name}_mean": values.mean(), f"{name}_sd": values.std()}
        row["grey_entropy"] = shannon_entropy(crop[mask])
        for distance in (1, 2):
            # Level 256 stands for the outside, and is cut from the matrix.
            matrix = graycomatrix(
                np.where(mask, crop, 256), [distance], np.arange(4) * np.pi / 4, 257, True
            )
            pooled = matrix[:256, :256].sum(axis=3, keepdims=True)
            for name in ("energy", "homogeneity", "dissimilarity", "correlation"):
                row[f"{name}_d{distance}"] = graycoprops(pooled, name)[0, 0]
        zones = dict(zip(("border", "middle", "centre"), _split_zones(mask, crop), strict=True))
        for i, statistic in enumerate(("mean", "sd")):
            for a, b in (("border", "middle"), ("border", "centre"), ("middle", "centre")):
                row[f"{a}_{b}_{statistic}_ratio"] = zones[a][i] / (zones[a][i] + zones[b][i])
        row["nearest_um"] = away.min() * mpp
        for radius in (3, 5, 7, 9, 15, 20, 25, 30):
            row[f"neighbours_{radius}r"] = np.count_nonzero(away <= radius * mean_radius)
        rows[region.label] = row
    return pd.DataFrame.from_dict(rows, orient="index")


def _split_zones(mask, grey):
    """Sort three copies of every pixel by depth, with ties averaged, and cut the list in three."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1][mask].round(6)
    powers = pd.DataFrame({"first": grey[mask], "second": grey[mask] ** 2}, dtype=float)
    shared = powers.groupby(depth).transform("mean").to_numpy()[np.argsort(depth)]
    means = [third.mean(axis=0) for third in np.split(shared.repeat(3, axis=0), 3)]
    return [(first, np.sqrt(second - first**2)) for first, second in means]
