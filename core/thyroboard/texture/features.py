"""Compute a region's texture features: histogram, co-occurrence, run length, Gabor and Haar.

`levels` holds grey levels from 1, and 0 outside the region.
"""

import cv2
import numpy as np

DIRECTIONS = {0: (0, 1), 45: (1, -1), 90: (1, 0), 135: (1, 1)}  # degrees, to (down, across)


def compute_cooccurrence_features(levels: np.ndarray, direction: int) -> dict[str, float]:
    counts = _count_pairs(levels, *DIRECTIONS[direction])
    fractions = (counts + counts.T) / max(2 * counts.sum(), 1)
    grey = np.arange(len(fractions))
    distance, marginal = abs(grey[:, None] - grey), fractions.sum(axis=0)
    centred = grey - marginal @ grey
    variance = marginal @ centred**2
    return {
        "contrast": (fractions * distance**2).sum(),
        "dissimilarity": (fractions * distance).sum(),
        "homogeneity": (fractions / (1 + distance)).sum(),
        "energy": (fractions**2).sum(),
        "entropy": compute_entropy(fractions),
        "correlation": centred @ fractions @ centred / variance if variance > 1e-12 else 1.0,
    }


def compute_run_length_features(levels: np.ndarray, direction: int) -> dict[str, float]:
    counts = _count_runs(levels, *DIRECTIONS[direction])
    by_grey, by_length, runs = counts.sum(axis=1), counts.sum(axis=0)[1:], counts.sum()
    lengths = np.arange(1, len(by_length) + 1)
    return {
        "short_runs": by_length @ (1 / lengths**2) / runs,
        "long_runs": by_length @ lengths**2 / runs,
        "bright_runs": by_grey @ np.arange(len(by_grey)) ** 2 / runs,
        "grey_nonuniformity": by_grey @ by_grey / runs,
        "run_nonuniformity": by_length @ by_length / runs,
        "run_percentage": runs / (by_length @ lengths),
    }


def compute_entropy(fractions: np.ndarray) -> float:
    fractions = fractions[fractions > 0]
    return float(-fractions @ np.log2(fractions))


def _unroll_lines(levels: np.ndarray, down: int, across: int) -> np.ndarray:
    """Return all lines of `levels` in one direction, end to end, with zeros around each."""
    height, width = levels.shape
    step = down * (width + 1) + across  # in the flat array, where a zero ends each row
    flat = np.zeros((height * (width + 1) // step + 3) * step, levels.dtype)
    flat[step : step + height * (width + 1)].reshape(height, -1)[:, :width] = levels
    return flat.reshape(-1, step).T.ravel()


def _count_pairs(levels: np.ndarray, down: int, across: int) -> np.ndarray:
    lines, size = _unroll_lines(levels, down, across), int(levels.max()) + 1
    counts = _count_cells(lines[:-1], lines[1:], (size, size))
    counts[0], counts[:, 0] = 0, 0
    return counts


def _count_runs(levels: np.ndarray, down: int, across: int) -> np.ndarray:
    lines = _unroll_lines(levels, down, across)
    starts = np.flatnonzero(lines[:-1] != lines[1:]) + 1
    run_levels, lengths = lines[starts[:-1]], np.diff(starts)
    shape = int(levels.max()) + 1, max(levels.shape) + 1
    return _count_cells(run_levels[run_levels > 0], lengths[run_levels > 0], shape)


def _count_cells(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    cells = rows.astype(np.intp) * shape[1] + columns
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def compute_histogram_features(values: np.ndarray) -> dict[str, float]:
    """Return first-order statistics of the non-negative integer `values`."""
    fractions = np.bincount(values) / len(values)
    grey = np.arange(len(fractions))
    mean = fractions @ grey
    variance, third, fourth = (fractions @ (grey - mean) ** power for power in (2, 3, 4))
    ordered = np.repeat(grey, np.bincount(values))
    lowest, p10, p25, median, p75, p90, highest = ordered[
        np.rint(np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1]) * (len(values) - 1)).astype(int)
    ]
    is_constant = variance < 1e-12
    return {
        "min": lowest,
        "p10": p10,
        "median": median,
        "mean": mean,
        "p90": p90,
        "max": highest,
        "range": highest - lowest,
        "interquartile_range": p75 - p25,
        "variance": variance,
        "variation": 0.0 if is_constant else np.sqrt(variance) / mean,
        "skewness": 0.0 if is_constant else third / variance**1.5,
        "kurtosis": 0.0 if is_constant else fourth / variance**2 - 3,
        "entropy": compute_entropy(fractions),
        "uniformity": fractions @ fractions,
    }


WAVELENGTHS_PX = (4, 8, 16)


def compute_gabor_maps(grey: np.ndarray, mask: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """Return the magnitude of one-octave Gabor responses, by (wavelength, direction)."""
    centred = np.where(mask, grey - grey[mask].mean(), 0).astype(np.float32)
    maps = {}
    for wavelength in WAVELENGTHS_PX:
        sigma = 0.56 * wavelength
        steps = np.arange(-round(2.5 * sigma), round(2.5 * sigma) + 1)
        window = np.exp(-(steps**2) / (2 * sigma**2))
        window /= window.sum()
        for direction, step in DIRECTIONS.items():
            # Shifting the wave to zero frequency leaves a separable blur in place of a 2D kernel.
            down, across = (
                np.exp(2j * np.pi * np.arange(side) * part / np.hypot(*step) / wavelength).astype(
                    np.complex64
                )
                for side, part in zip(grey.shape, step, strict=True)
            )
            shifted = (centred * down[:, None] * across).view(np.float32).reshape(*grey.shape, 2)
            blurred = cv2.sepFilter2D(shifted, -1, window, window, borderType=cv2.BORDER_CONSTANT)
            maps[wavelength, direction] = abs(blurred.view(np.complex64)[..., 0])
    return maps


def compute_haar_bands(grey: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
    """Return two levels of orthonormal Haar bands, with NaN for blocks not inside `mask`."""
    low = np.where(mask, grey.astype(np.float32), np.nan)
    bands: dict[str, np.ndarray] = {}
    for level in (1, 2):
        low = np.pad(low, ((0, len(low) % 2), (0, low.shape[1] % 2)), constant_values=np.nan)
        a, b, c, d = low[::2, ::2] / 2, low[::2, 1::2] / 2, low[1::2, ::2] / 2, low[1::2, 1::2] / 2
        bands |= {
            f"LH{level}": a + b - c - d,
            f"HL{level}": a - b + c - d,
            f"HH{level}": a - b - c + d,
        }
        low = a + b + c + d
    return bands | {"LL2": low}


def compute_band_features(band: np.ndarray) -> dict[str, float]:
    """Return a band's mean square, and its entropy in bins of one grey level."""
    values = band[~np.isnan(band)].astype(float)
    if not len(values):
        return {"energy": 0.0, "entropy": 0.0}
    rounded = np.rint(values).astype(int)
    return {
        "energy": values @ values / len(values),
        "entropy": compute_entropy(np.bincount(rounded - rounded.min()) / len(values)),
    }
