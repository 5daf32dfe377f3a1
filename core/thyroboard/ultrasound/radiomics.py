"""Compute 96 radiomic features in Shin's families, which docs/ultrasound.md lists."""

import cv2
import numpy as np
import shapely

from thyroboard.estimators.pipeline import Feature
from thyroboard.texture.features import (
    DIRECTIONS,
    compute_band_features,
    compute_cooccurrence_features,
    compute_gabor_maps,
    compute_haar_bands,
    compute_histogram_features,
    compute_run_length_features,
)

# Increment the version when any value changes. A model runs with the extractor that it names.
NATIVE_EXTRACTOR = "ultrasound radiomics 1"
TEXTURE_MM_PER_PX = 0.07  # 718 pixels, as in most of TN5000, across a 50 mm linear probe
RESAMPLED_EXTRACTOR = f"{NATIVE_EXTRACTOR}, at {TEXTURE_MM_PER_PX} mm per pixel"
_MIN_RESAMPLED_PX, _MAX_RESAMPLED_PX = 8, 2000  # bounds that only a wrong scale reaches
GREYS_A_LEVEL = 8  # 32 levels of a fixed width, so that brightness keeps its meaning


def compute_radiomics(
    grey: np.ndarray, usable: np.ndarray, outline: shapely.Polygon
) -> dict[str, float]:
    """Return all features. `usable` masks the nodule's pixels, without any overlay."""
    grey, usable = crop_to_mask(grey, usable)
    features = {
        f"grey_{name}": value for name, value in compute_histogram_features(grey[usable]).items()
    }
    features |= measure_morphology(outline) | compute_matrix_features(quantize_levels(grey, usable))
    for (wavelength, direction), response in compute_gabor_maps(grey, usable).items():
        features[f"gabor_{wavelength}px_{direction}"] = response[usable].mean()
    for band, values in compute_haar_bands(grey, usable).items():
        features |= {
            f"haar_{name}_{band}": value for name, value in compute_band_features(values).items()
        }
    return {name: float(value) for name, value in features.items()}


def resample_texture(
    grey: np.ndarray, usable: np.ndarray, mm_per_px: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Crop both arrays to `usable`, and resample them to square pixels of `TEXTURE_MM_PER_PX`."""
    grey, usable = crop_to_mask(grey, usable)
    size = np.multiply(grey.shape[::-1], mm_per_px) / TEXTURE_MM_PER_PX
    width, height = size.round().clip(_MIN_RESAMPLED_PX, _MAX_RESAMPLED_PX).astype(int).tolist()
    method = cv2.INTER_AREA if width < grey.shape[1] else cv2.INTER_CUBIC
    mask = cv2.resize(255 * usable.astype(np.uint8), (width, height), interpolation=cv2.INTER_AREA)
    return cv2.resize(grey, (width, height), interpolation=method), mask > mask.max() // 2


def crop_to_mask(grey: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    left, top, width, height = cv2.boundingRect(usable.astype(np.uint8))
    window = np.s_[top : top + height, left : left + width]
    return grey[window], usable[window]


def quantize_levels(grey: np.ndarray, usable: np.ndarray) -> np.ndarray:
    return np.where(usable, grey // GREYS_A_LEVEL + 1, 0).astype(np.uint8)


def compute_matrix_features(levels: np.ndarray) -> dict[str, float]:
    families = {"cooccurrence": compute_cooccurrence_features, "runs": compute_run_length_features}
    return {
        f"{family}_{name}_{direction}": value
        for family, measure in families.items()
        for direction in DIRECTIONS
        for name, value in measure(levels, direction).items()
    }


def measure_morphology(outline: shapely.Polygon) -> dict[str, float]:
    """Return scale-free shape features, after smoothing away the outline's pixel steps."""
    smooth = outline.simplify(0.01 * np.sqrt(outline.area))
    hull, (left, top, right, bottom) = outline.convex_hull, outline.bounds
    longest, across = measure_diameters(outline)
    rim = shapely.get_coordinates(
        smooth.exterior.interpolate(np.linspace(0, 1, 128, endpoint=False), normalized=True)
    )
    radii = np.hypot(*(rim - shapely.get_coordinates(outline.centroid)).T)
    return {
        "roundness": 4 * outline.area / (np.pi * longest**2),
        "circularity": 4 * np.pi * smooth.area / smooth.length**2,
        "rectangularity": outline.area / shapely.oriented_envelope(outline).area,
        "concavity": 1 - outline.area / hull.area,
        "convexity": smooth.convex_hull.length / smooth.length,
        "elongation": longest / across,
        "radial_variation": radii.std() / radii.mean(),
        "taller_than_wide_ratio": (bottom - top) / (right - left),
    }


def measure_diameters(outline: shapely.Polygon) -> tuple[float, float]:
    """Return the longest diameter and the width perpendicular to it."""
    points = shapely.get_coordinates(outline.convex_hull)
    chords = (points - points[:, None]).reshape(-1, 2)
    lengths = np.linalg.norm(chords, axis=1)
    along = chords[lengths.argmax()] / lengths.max()
    return float(lengths.max()), float(np.ptp(points @ [-along[1], along[0]]))


# What a radiologist would call each feature, or each family of them, by the start of its name.
_PLAIN_TITLES = {
    "grey_min": "Darkest echoes",
    "grey_p10": "Level of the dark parts",
    "grey_median": "Echogenicity",
    "grey_mean": "Echogenicity",
    "grey_p90": "Level of the bright parts",
    "grey_max": "Brightest echoes",
    "grey_skewness": "Bright foci on a dark ground",
    "grey_kurtosis": "Isolated extreme echoes",
    "grey_uniformity": "Uniform echo level",
    "grey_": "Heterogeneous echo level",
    "roundness": "Round shape",
    "circularity": "Smooth, round outline",
    "rectangularity": "Boxy shape",
    "concavity": "Lobulation",
    "convexity": "Smooth margin",
    "elongation": "Elongated shape",
    "radial_variation": "Irregular or oval outline",
    "taller_than_wide_ratio": "Taller than wide",
    "cooccurrence_homogeneity": "Smooth texture",
    "cooccurrence_energy": "Uniform texture",
    "cooccurrence_entropy": "Heterogeneous texture",
    "cooccurrence_correlation": "Coarse texture",
    "cooccurrence_": "Speckle contrast",
    "runs_short": "Fine texture",
    "runs_long": "Even stretches",
    "runs_bright": "Bright stretches",
    "runs_": "Size and evenness of the texture",
    "gabor_": "Streaks",
    "haar_": "Detail",
}


def _format_feature_title(name: str) -> str:
    """Return a radiologist's word for the feature `name`, with its technical name in brackets."""
    plain = next(title for prefix, title in _PLAIN_TITLES.items() if name.startswith(prefix))
    technical = name.replace("cooccurrence_", "").replace("runs_", "", 1).replace("_", " ")
    if name[-1].isdigit() and name.startswith(("cooccurrence", "runs", "gabor")):
        technical += "°"
    return plain if technical.startswith(plain.lower()) else f"{plain} ({technical})"


def list_features() -> dict[str, Feature]:
    square = np.ones((8, 8), np.uint8)
    return {
        name: Feature(name=name, title=_format_feature_title(name))
        for name in compute_radiomics(square, square > 0, shapely.box(0, 0, 8, 8))
    }


MAPPED = ("grey_", "cooccurrence_", "runs_", "gabor_", "haar_")
_WINDOWS_ACROSS = 22


def compute_texture_map(name: str, grey: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return the feature `name` in a window around each nodule pixel, with NaN elsewhere."""
    grey, usable = crop_to_mask(grey, usable)
    family, *middle, last = name.split("_")
    if family == "gabor":
        return np.where(
            usable, compute_gabor_maps(grey, usable)[int(middle[0][:-2]), int(last)], np.nan
        )

    def measure_window(patch: np.ndarray, inside: np.ndarray) -> float:
        if family == "grey":
            return compute_histogram_features(patch[inside])[name.removeprefix("grey_")]
        if family == "haar":
            return compute_band_features(compute_haar_bands(patch, inside)[last])[middle[0]]
        measure = compute_run_length_features if family == "runs" else compute_cooccurrence_features
        return measure(quantize_levels(patch, inside), int(last))["_".join(middle)]

    step_px = max(max(grey.shape) // _WINDOWS_ACROSS, 3)
    half_window_px = max(3 * step_px // 2, 6)
    coarse = np.zeros((*(-(-side // step_px) for side in grey.shape), 2), np.float32)
    for row, column in np.ndindex(coarse.shape[:2]):
        y, x = (index * step_px + step_px // 2 for index in (row, column))
        window = np.s_[
            max(y - half_window_px, 0) : y + half_window_px,
            max(x - half_window_px, 0) : x + half_window_px,
        ]
        if usable[window].sum() > 8:
            coarse[row, column] = measure_window(grey[window], usable[window]), 1
    values, weights = cv2.split(
        cv2.resize(coarse, None, fx=step_px, fy=step_px)[: len(grey), : grey.shape[1]]
    )
    return np.where(usable & (weights > 0), values / weights.clip(1e-6), np.nan)
