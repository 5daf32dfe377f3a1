"""Measure each nucleus's focus, clearest line and clearest inclusion, and score it as a groove.

Arcs of every direction, offset and bend are tried. The rim is kept out of them, because it is a
dark line too. Lengths are in the segmenter's pixels.
"""

import functools
import hashlib
import itertools
from dataclasses import dataclass

import cv2
import numba
import numpy as np
import pandas as pd

from thyroboard.estimators.onnx_inference import load_network
from thyroboard.nuclei.labels import LabelImage
from thyroboard.paths import BUNDLED_MODELS
from thyroboard.runtime.parallel import map_parallel
from thyroboard.schema.assessment import Explanation, Record

# The 10 keeps a camera's noise in the darkest nuclei from passing for chromatin.
_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 10) / 265)


def compute_optical_density(grey: np.ndarray) -> np.ndarray:
    """Return the optical density of `grey`. Colour is unused, since JPEG subsamples it."""
    return cv2.LUT(grey, _DENSITY)


def measure_visibility(grey: np.ndarray, nuclei: LabelImage) -> dict[str, np.ndarray]:
    """Return each nucleus's `brightness` in grey levels, `sharpness` and `focus`.

    `sharpness` is the ratio of groove-sized to nucleolus-sized detail, which sensor noise and
    neighbouring edges inflate. `focus` is the same ratio for dark ridges alone, chiefly the
    nuclear membrane, which is a thin line only in the focal plane. Neither depends on contrast.
    """
    inside = np.flatnonzero(nuclei.labels)
    pixel_labels = nuclei.labels.ravel()[inside]
    image = grey.astype(np.float32)
    fine, middle, coarse = (
        cv2.GaussianBlur(image, (size, size), sigma).ravel()[inside]
        for size, sigma in ((3, 0.6), (7, 1.2), (13, 2.4))
    )

    def average_by_nucleus(values: np.ndarray) -> np.ndarray:
        return (np.bincount(pixel_labels, values) / np.bincount(pixel_labels).clip(1))[
            nuclei.boxes[:, 0]
        ]

    density = compute_optical_density(grey)
    fine_ridges, coarse_ridges = (
        average_by_nucleus(_compute_ridge_strength(density, sigma_px, inside) ** 2)
        for sigma_px in (1.0, 2.5)
    )
    return {
        "brightness": average_by_nucleus(fine),
        "focus": np.sqrt(fine_ridges / (coarse_ridges + 1e-9)),
        "sharpness": np.sqrt(
            average_by_nucleus((fine - middle) ** 2)
            / (average_by_nucleus((middle - coarse) ** 2) + 1e-6)
        ),
    }


def _compute_ridge_strength(
    density: np.ndarray, sigma_px: float, flat_indices: np.ndarray
) -> np.ndarray:
    """Return the Hessian's most negative eigenvalue, negated and clipped at 0, at each index."""
    smoothed = cv2.GaussianBlur(density, (0, 0), sigma_px)
    xx, yy, xy = (
        cv2.Sobel(smoothed, cv2.CV_32F, dx, dy, ksize=1, scale=scale).ravel()[flat_indices]
        for dx, dy, scale in ((2, 0, 1), (0, 2, 1), (1, 1, 0.25))
    )
    return (np.hypot((xx - yy) / 2, xy) - (xx + yy) / 2).clip(0)


FILE = BUNDLED_MODELS / "grooves" / "lines.onnx"


def filter_input(grey: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the line filter's channels: local density, the nuclear interior, and `grey`."""
    density, labels = compute_optical_density(grey), labels.astype(np.float32)
    detail = cv2.addWeighted(density, 130, cv2.blur(density, (13, 13)), -130, 128, dtype=cv2.CV_8U)
    square = np.ones((3, 3), np.uint8)
    inside = (cv2.erode(labels, square) == cv2.dilate(labels, square)) & (labels > 0)
    return cv2.merge([detail, 96 + 64 * inside.view(np.uint8), grey])


_CELL_PX = 128
_FILTER_CONTEXT_PX = 14  # the radius of the filter's receptive field


def predict_line_likeness(grey: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each nuclear pixel's probability of lying on a line, from 0 to 1.

    Most of a smear is background, so each cell of a grid is cropped to its nuclei first.
    """
    network, (height, width) = load_network(FILE), labels.shape
    channels = cv2.copyMakeBorder(
        filter_input(grey, labels), 0, height % 2, 0, width % 2, cv2.BORDER_REFLECT
    )
    is_nuclear, likeness = (labels > 0).view(np.uint8), np.zeros(labels.shape, np.float32)

    def filter_cell(corner: tuple[int, int]) -> None:
        y, x = corner
        left, top, across, down = cv2.boundingRect(is_nuclear[y : y + _CELL_PX, x : x + _CELL_PX])
        if across == 0:
            return
        rows, columns = slice(y + top, y + top + down), slice(x + left, x + left + across)
        seen_rows, seen_columns = _add_filter_context(rows), _add_filter_context(columns)
        logits = network(channels[None, seen_rows, seen_columns])[0, ..., 0]
        logits = logits[rows.start - seen_rows.start :, columns.start - seen_columns.start :]
        likeness[rows, columns] = 1 / (1 + cv2.exp(-logits[:down, :across]))

    corners = itertools.product(range(0, height, _CELL_PX), range(0, width, _CELL_PX))
    list(map_parallel(filter_cell, list(corners)))
    return likeness


def _add_filter_context(span: slice) -> slice:
    """Widen `span` by the filter's context, to even ends because the filter's stride is 2."""
    start, stop = max(span.start - _FILTER_CONTEXT_PX, 0), span.stop + _FILTER_CONTEXT_PX
    return slice(start - start % 2, stop + stop % 2)


@functools.cache
def compute_filter_digest() -> str:
    return hashlib.sha256(FILE.read_bytes()).hexdigest()


LINE_POINTS = 7
_COLUMNS = ("ridge", "clarity", "length", "evenness", "step", "rival", "waist", "bend")
_ANGLES = 20
_BENDS = (-0.28, -0.14, 0.0, 0.14, 0.28)  # rise of the arc, in radii
_MAX_REACH_PX = 30
_RIM_PX = 2.0
_SIDE_PX = 2.5  # from a line to the chromatin that it is compared with


def measure_lines(
    density: np.ndarray, likeness: np.ndarray, nuclei: LabelImage, shape: dict[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the measures, and each line as `LINE_POINTS` points of (x, y)."""
    positions = np.c_[
        shape["x"], shape["y"], shape["major_axis"] / 2, np.sqrt(shape["area"] / np.pi)
    ]
    cores = np.where(nuclei.depth_px2 > _RIM_PX**2, nuclei.labels, 0)
    values, angles, paths = _find_lines(
        density, likeness, cores, nuclei.boxes[:, 0].copy(), positions
    )
    measures = dict(zip(_COLUMNS, values.T, strict=True))
    ridge, bend = measures.pop("ridge"), measures.pop("bend")
    long_axis = np.arctan2(2 * shape["xy"], shape["xx"] - shape["yy"]) / 2
    off_axis = abs((angles - long_axis + np.pi / 2) % np.pi - np.pi / 2)
    return measures | {
        "contrast": 1 - np.exp(-abs(ridge)),
        "straightness": 1 - bend,
        "angle_deg": np.degrees(off_axis),
        "pale": (ridge < 0).astype(float),
    }, paths


@numba.njit(cache=True, nogil=True)
def _find_lines(
    density: np.ndarray,
    likeness: np.ndarray,
    cores: np.ndarray,
    ids: np.ndarray,
    positions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values, angles = np.zeros((len(ids), 8)), np.zeros(len(ids))
    paths = np.zeros((len(ids), LINE_POINTS, 2))
    for row in range(len(ids)):
        x, y, half_px, radius_px = positions[row]
        paths[row, :, 0], paths[row, :, 1] = x, y
        reach = min(int(half_px) + 1, _MAX_REACH_PX)
        rotated = _rotate_likeness(likeness, cores, ids[row], x, y, reach)
        best = np.empty((_ANGLES, 3))
        for angle_index in range(_ANGLES):
            best[angle_index] = _find_best_arc(rotated[angle_index], radius_px)
        angle_index = int(np.argmax(best[:, 0]))
        strength, offset, bend = best[angle_index]
        arc = _trace_arc(reach, offset, bend, radius_px)
        on = np.array([u for u in range(len(arc)) if rotated[angle_index, arc[u], u] > 0])
        if len(on) < 6:
            continue
        angles[row] = angle = np.pi * angle_index / _ANGLES
        heading, along = np.exp(1j * angle), on - reach
        across = offset + bend * radius_px * ((along / radius_px) ** 2 - 1 / 3)
        points = x + 1j * y + heading * (along + 1j * across)
        ridge, step = _measure_line_contrast(density, points, 1j * heading * _SIDE_PX)
        profile = np.array([rotated[angle_index, arc[u], u] for u in on])
        top = np.quantile(profile, 0.85)
        angle_distance = np.abs(
            (np.arange(_ANGLES) - angle_index + _ANGLES // 2) % _ANGLES - _ANGLES // 2
        )
        widths, near = (rotated[angle_index] > 0).sum(axis=1), int(reach + offset)
        values[row] = (
            ridge,
            min(strength / max(2 * (radius_px - _RIM_PX), 6), 1.0),
            min((_find_longest_run(profile > 0.4 * top) + 2 * _RIM_PX) / (2 * radius_px), 1.2),
            np.quantile(profile, 0.15) / top,
            min(abs(step) / max(abs(ridge), 1e-4), 2.0),
            best[angle_distance > _ANGLES // 6, 0].max() / strength,
            1 - widths[near] / max(min(widths[: near + 1].max(), widths[near:].max()), 1),
            abs(bend),
        )
        sampled = points[np.linspace(0, len(on) - 1, LINE_POINTS).astype(np.int64)]
        paths[row, :, 0], paths[row, :, 1] = sampled.real, sampled.imag
    return values, angles, paths


@numba.njit(cache=True, nogil=True, fastmath=True)
def _rotate_likeness(
    likeness: np.ndarray, cores: np.ndarray, label: int, x: float, y: float, reach: int
) -> np.ndarray:
    """Resample `likeness` by (direction, across, along), with 0 only outside the core."""
    side = 2 * reach + 1
    rotated = np.zeros((_ANGLES, side, side), np.float32)
    for angle_index in range(_ANGLES):
        heading = np.exp(1j * np.pi * angle_index / _ANGLES)
        for v in range(side):
            for u in range(side):
                point = complex(x, y) + heading * complex(u - reach, v - reach)
                within = 0 <= point.real < cores.shape[1] and 0 <= point.imag < cores.shape[0]
                if within and cores[int(point.imag), int(point.real)] == label:
                    rotated[angle_index, v, u] = _interpolate_pixel(likeness, point) + 1e-6
    return rotated


@numba.njit(cache=True, nogil=True, fastmath=True)
def _interpolate_pixel(image: np.ndarray, point: complex) -> float:
    x = min(max(point.real - 0.5, 0), image.shape[1] - 1.001)
    y = min(max(point.imag - 0.5, 0), image.shape[0] - 1.001)
    j, i = int(y), int(x)
    top = image[j, i] + (x - i) * (image[j, i + 1] - image[j, i])
    low = image[j + 1, i] + (x - i) * (image[j + 1, i + 1] - image[j + 1, i])
    return top + (y - j) * (low - top)


@numba.njit(cache=True, nogil=True)
def _measure_line_contrast(
    density: np.ndarray, points: np.ndarray, side_offset: complex
) -> tuple[float, float]:
    """Return the line's density above its two sides, and half the difference between them.

    The median prevents a single nucleolus from scoring as a line.
    """
    line = np.array([_interpolate_pixel(density, point) for point in points])
    above = np.array([_interpolate_pixel(density, point + side_offset) for point in points])
    below = np.array([_interpolate_pixel(density, point - side_offset) for point in points])
    return float(np.median(line - (above + below) / 2)), (above - below).mean() / 2


@numba.njit(cache=True, nogil=True)
def _trace_arc(reach: int, offset: float, bend: float, radius_px: float) -> np.ndarray:
    along = np.arange(-reach, reach + 1) / radius_px
    across = reach + offset + bend * radius_px * (along**2 - 1 / 3)
    return np.rint(across).astype(np.int64).clip(0, 2 * reach)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _find_best_arc(likeness: np.ndarray, radius_px: float) -> tuple[float, float, float]:
    """Return the strength, offset and bend of the strongest arc."""
    reach = len(likeness) // 2
    max_count, best = min(int(0.55 * radius_px), reach), (0.0, 0.0, 0.0)
    for bend in _BENDS:
        arc = _trace_arc(reach, 0.0, bend, radius_px)
        for offset in range(-max_count, max_count + 1):
            strength = 0.0
            for u in range(len(arc)):
                strength += likeness[min(max(arc[u] + offset, 0), 2 * reach), u]
            if strength > best[0]:
                best = (strength, float(offset), bend)
    return best


@numba.njit(cache=True, nogil=True)
def _find_longest_run(flags: np.ndarray) -> int:
    longest = run = 0
    for flag in flags:
        run = (run + 1) * flag
        longest = max(longest, run)
    return longest


_RADII = (0.38, 0.48, 0.6)  # of the nucleus's; anything smaller is a vacuole or a nucleolus
_BEARINGS = 12


def measure_inclusions(density: np.ndarray, nuclei: LabelImage, area_px: np.ndarray) -> np.ndarray:
    """Return the contrast, 0 to 1, of each nucleus's best pale disc against its own rim.

    The weakest of the rim's bearings is ignored.
    """
    radii_px = np.sqrt(area_px / np.pi)
    smooth = cv2.GaussianBlur(density, (3, 3), 0.6)
    return 1 - np.exp(
        -_measure_rim_steps(smooth, nuclei.labels, nuclei.depth_px2, nuclei.boxes, radii_px)
    )


@numba.njit(cache=True, nogil=True, fastmath=True)
def _measure_rim_steps(
    density: np.ndarray,
    labels: np.ndarray,
    depth_px2: np.ndarray,
    boxes: np.ndarray,
    radii_px: np.ndarray,
) -> np.ndarray:
    result = np.zeros(len(boxes))
    bearings = np.exp(2j * np.pi * np.arange(_BEARINGS) / _BEARINGS)
    for row in range(len(boxes)):
        label, top, bottom, left, right = boxes[row]
        for fraction in _RADII:
            radius = max(fraction * radii_px[row], 5.0)
            inner = 0.6 * radius * bearings
            for y in range(top, bottom):
                for x in range(left, right):
                    # Well within the nuclear membrane, which rims every cleared nucleus.
                    if labels[y, x] != label or depth_px2[y, x] < (radius + 3.5) ** 2:
                        continue
                    weakest = second = np.inf
                    for i in range(_BEARINGS):
                        within = max(
                            _sample_density(density, y, x, inner[i]),
                            _sample_density(density, y, x, inner[i] / 2),
                        )
                        rim = max(  # it is seldom a perfect circle
                            _sample_density(density, y, x, (radius - 1) * bearings[i]),
                            _sample_density(density, y, x, (radius + 0.5) * bearings[i]),
                            _sample_density(density, y, x, (radius + 2) * bearings[i]),
                        )
                        step = rim - max(within, density[y, x])
                        weakest, second = min(weakest, step), min(second, max(weakest, step))
                        if second <= result[row]:
                            break
                    result[row] = max(result[row], second)
    return result


@numba.njit(cache=True, nogil=True, inline="always")
def _sample_density(density: np.ndarray, y: int, x: int, offset: complex) -> float:
    return density[int(y + offset.imag + 0.5), int(x + offset.real + 0.5)]


RULE_FILE = BUNDLED_MODELS / "grooves" / "rule.json"
RULE_NAME = "groove-score"


@dataclass(frozen=True)
class Measure:
    title: str
    form: str
    direction: int  # which way it may point to a groove
    log_from: float | None = None  # weighed by its logarithm, from this value up


MEASURES = {
    "contrast": Measure("Ridge contrast", "{:.0%}", 1, 0.02),
    "clarity": Measure("Clarity against the chromatin", "{:.0%}", 1, 0.01),
    "length": Measure("Length, in nuclear diameters", "{:.1f}", 1),
    "evenness": Measure("Evenness along it", "{:.0%}", 1),
    "straightness": Measure("Straightness", "{:.0%}", 1),
    "angle_deg": Measure("Angle to the long axis", "{:.0f}°", -1),
    "step": Measure("One-sidedness, as at an edge", "{:.0%}", -1),
    "rival": Measure("Next best line against it", "{:.0%}", -1),
    "waist": Measure("Waist at its ends", "{:.0%}", -1),
    "pale": Measure("Paler than the chromatin", "", -1),
}


class GrooveRule(Record):
    measured_by: str
    base: float  # the score of the average nucleus; 0 is the default threshold
    means: dict[str, float]
    weights: dict[str, float]
    inclusion_contrast: float  # from which a pale disc is a candidate

    def compute_contributions(self, nuclei: pd.DataFrame) -> pd.DataFrame:
        """Return the terms of the additive score, which are its exact SHAP values."""
        return (transform_measures(nuclei) - pd.Series(self.means)) * pd.Series(self.weights)

    def compute_scores(self, nuclei: pd.DataFrame) -> pd.Series:
        return self.base + self.compute_contributions(nuclei).sum(axis=1)

    def explain_nucleus(self, nucleus: pd.DataFrame) -> Explanation:
        terms = self.compute_contributions(nucleus).iloc[0].to_dict()
        output = self.base + sum(terms.values())
        return Explanation(scale="groove score", base=self.base, output=output, contributions=terms)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


def transform_measures(nuclei: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: np.log(nuclei[name].clip(measure.log_from)) if measure.log_from else nuclei[name]
            for name, measure in MEASURES.items()
        }
    )


def measure_labels(nucleus: pd.Series) -> dict[str, str]:
    return {
        name: f"{m.title}: {m.form.format(nucleus[name]) or ('yes' if nucleus[name] else 'no')}"
        for name, m in MEASURES.items()
    }


@functools.cache
def load_groove_rule() -> GrooveRule:
    return GrooveRule.model_validate_json(RULE_FILE.read_bytes())
