"""The steps that sections and smears share in turning a field into Evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import cv2
import numpy as np
import shapely

from thyroboard.estimators.image_kind import classify_images
from thyroboard.io.files import check_analysed_size
from thyroboard.io.studies import decode_evidence, encode_evidence
from thyroboard.nuclei.labels import Trace
from thyroboard.runtime.cache import get_or_compute
from thyroboard.runtime.parallel import Progress, call_parallel
from thyroboard.schema.source import Source, resample_image
from thyroboard.schema.study import Evidence


class StainSample(NamedTuple):
    coloured: np.ndarray  # the coloured pixels, with shape (3, pixel count)
    white: float
    lack: Literal["blank", "grey"] | None


def sample_stain(rgb: np.ndarray) -> StainSample:
    step = max(int(np.sqrt(rgb.size / 300_000)), 1)
    channels = np.moveaxis(rgb[::step, ::step], 2, 0).copy().reshape(3, -1)
    lightest, darkest = channels.max(axis=0), channels.min(axis=0)
    white = float(np.quantile(lightest, 0.995))
    is_stained = darkest < 0.85 * white
    is_coloured = is_stained & (lightest - darkest > 12)
    coloured = channels.compress(is_coloured, axis=1).astype(np.float32)
    if is_stained.mean() < 0.003:
        return StainSample(coloured, white, "blank")
    is_grey = is_coloured.sum() < 0.15 * is_stained.sum()
    return StainSample(coloured, white, "grey" if is_grey else None)


GLASS = 245
_THUMBNAIL_PX = 400
_BLOCK_PX = 16
_VIGNETTED_BELOW = 0.75  # light in the corners, as a share of that in the centre


@dataclass(frozen=True)
class CorrectedView:
    rgb: np.ndarray  # evenly lit; beyond `field` it is filled with the tissue's mean colour
    field: shapely.Polygon  # the part of the picture that shows the slide
    corrected: bool


def prepare_view(rgb: np.ndarray, zoom: float) -> np.ndarray:
    """Return the corrected and resampled input of a trained network, in training and in use."""
    check_analysed_size(rgb.shape[0] * rgb.shape[1] * zoom**2)
    return resample_image(clean_view(rgb).rgb, 1 if abs(zoom - 1) < 0.03 else zoom)


def clean_view(rgb: np.ndarray) -> CorrectedView:
    """Correct a photograph. A scan, which has none of these faults, comes back untouched."""
    height, width = rgb.shape[:2]
    small = resample_image(rgb, min(_THUMBNAIL_PX / max(height, width), 1))
    whole = CorrectedView(rgb, shapely.box(0, 0, width, height), corrected=False)
    if min(small.shape[:2]) < 4 * _BLOCK_PX:
        return whole
    lit = _find_lit_area(small)
    light = _fit_illumination(small, lit)
    vignetted = not lit.all() or _is_vignetted(small, light)
    if not vignetted:
        light[:] = 1
    even = (small / light[..., None])[lit]
    brightness = even.sum(axis=1)
    white = even[brightness >= np.quantile(brightness, 0.997)].mean(axis=0).clip(1)
    # H&E absorbs green most, so a greenish, yellow or blue "white" is the lamp and not the tissue.
    if not vignetted and white[1] < 1.06 * white[[0, 2]].min():
        return whole
    gain = cv2.resize((GLASS / (light[..., None] * white)).astype(np.float32), (width, height))
    cleaned = cv2.multiply(rgb, gain, dtype=cv2.CV_8U)
    if lit.all():
        return CorrectedView(cleaned, whole.field, corrected=True)
    rim = max(
        cv2.findContours(lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len
    )
    field = shapely.convex_hull(shapely.multipoints((rim[:, 0] + 0.5) * width / small.shape[1]))
    beyond = cv2.resize(
        (~lit).view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT
    )
    cleaned[beyond > 0] = (even.mean(axis=0) * GLASS / white).clip(0, 255)
    return CorrectedView(cleaned, field, corrected=True)


def _find_lit_area(small: np.ndarray) -> np.ndarray:
    """Return a mask of everything or, if corners are black, of the convex lit area less its rim."""
    value = np.maximum.reduce(cv2.split(small))
    bright = cv2.medianBlur(value, 7) > 0.25 * np.quantile(value, 0.99)
    dark_corners = np.count_nonzero(~bright[np.ix_([0, -1], [0, -1])])
    if dark_corners == 0 or not 0.05 < bright.mean() < 0.995:
        return np.ones_like(bright)
    contours = cv2.findContours(bright.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[
        0
    ]
    lit = np.zeros(value.shape, np.uint8)
    cv2.fillConvexPoly(lit, cv2.convexHull(max(contours, key=cv2.contourArea)), 1)
    if lit.mean() > 0.985:  # a dark nucleus in a corner
        return np.ones_like(bright)
    lit = cv2.erode(lit, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)))
    return lit > 0 if lit.mean() > 0.03 else np.ones_like(bright)


def _fit_illumination(small: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """Fit a smooth dome to the brightest red of each block: eosin hardly absorbs red."""
    y, x = (np.indices(lit.shape) - np.argwhere(lit).mean(axis=0)[:, None, None]) / np.sqrt(
        lit.sum()
    )
    terms = np.dstack([np.ones_like(x), x, y, x**2 + y**2, (x**2 + y**2) ** 2])
    block = np.ones((_BLOCK_PX // 2 + 1,) * 2, np.uint8)
    peaks = np.log(cv2.dilate(small[..., 0] * lit, block).clip(1).astype(np.float32))
    sampled = lit[::4, ::4]
    known, seen = terms[::4, ::4][sampled], peaks[::4, ::4][sampled]
    weights = np.ones_like(seen)
    for _ in range(5):  # tissue only darkens, so blocks above the dome count for more
        dome = np.linalg.lstsq(known * weights[:, None], seen * weights)[0]
        weights = np.where(seen > known @ dome, 1, 0.4)
    light = np.exp((terms @ dome).clip(-20, 20))
    return (light / light[lit].max()).clip(0.2, 1)


def _is_vignetted(small: np.ndarray, light: np.ndarray) -> bool:
    """Return whether all corners are dim, both in the fitted `light` and at their brightest."""
    side = min(small.shape[:2]) // 5
    ends = (np.s_[:side], np.s_[-side:])
    corners = [
        (light[y, x].mean(), small[y, x].max() / max(small.max(), 1)) for y in ends for x in ends
    ]
    return all(fitted < _VIGNETTED_BELOW and brightest < 0.88 for fitted, brightest in corners)


def measure_with_cache(
    sources: Sequence[Source],
    key_of: Callable[[Source], str],
    measure_field: Callable[[Source, Progress], Evidence],
    progress: Progress | None,
) -> dict[str, Evidence]:
    evidence: dict[str, Evidence] = {}

    def report_progress(fraction: float) -> None:
        if progress:
            progress((len(evidence) + fraction) / len(sources))

    for source in sources:
        measure = partial(measure_field, source, report_progress)
        evidence[source.digest] = get_or_compute(
            key_of(source), measure, encode_evidence, decode_evidence
        )
    return evidence


MeasureView = Callable[[Source, CorrectedView, Progress | None], Evidence]


def measure_whole_field(
    measure_view: MeasureView, source: Source, progress: Progress | None = None
) -> Evidence:
    """Correct and measure one field without the cache, and record its kind unless it is blank."""
    view, kind = call_parallel(
        lambda: clean_view(source.read_region(source.box)), lambda: classify_images([source.rgb])
    )
    evidence = measure_view(source, view, progress)
    if sample_stain(source.rgb).lack == "blank":
        return evidence
    return replace(evidence, facts=evidence.facts | {"image_kind": kind})


def measure_slide_tile(measure_view: MeasureView, source: Source) -> Evidence:
    """Measure a slide's tile, without the cache or eyepiece correction."""
    return measure_view(source, CorrectedView(source.rgb, shapely.box(*source.box), False), None)


def compute_stretch(source: Source, resampled: np.ndarray) -> tuple[float, float]:
    """Return the number of source pixels in one pixel of `resampled`, in x and in y."""
    return source.box.right / resampled.shape[1], source.box.bottom / resampled.shape[0]


def measure_geometry(
    shape: dict[str, np.ndarray],
    traced: Trace,
    stretch: tuple[float, float],
    field: shapely.Polygon,
) -> dict[str, np.ndarray]:
    """Return each nucleus's outline, position and shape, in the source's pixels."""
    across, down = stretch
    pixel = np.sqrt(across * down)
    outlines = traced.to_polygons(stretch)
    inner_field = field.buffer(-1.5 * pixel)
    shapely.prepare(inner_field)
    return {
        "outline": outlines,
        "x_px": shape["x"] * across,
        "y_px": shape["y"] * down,
        "cut": ~shapely.contains(inner_field, outlines),
        "area_px": shape["area"] * pixel**2,
        "perimeter_px": shape["perimeter"] * pixel,
        "width_px": shape["minor_axis"] * pixel,
        "elongation": shape["major_axis"].clip(1) / shape["minor_axis"].clip(1),
        "eccentricity": shape["eccentricity"],
        "solidity": shape["solidity"],
    }
