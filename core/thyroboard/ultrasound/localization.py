"""Choose the pane, the nodule and its outline in a scan, from the outliner and the user's hints."""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import shapely
from shapely import affinity
from skimage.measure import find_contours

from thyroboard.errors import InputError
from thyroboard.estimators.image_kind import classify_images, describe_mismatch
from thyroboard.io.masks import MIN_PIXELS
from thyroboard.runtime.cache import build_source_key
from thyroboard.runtime.parallel import map_parallel
from thyroboard.schema.assessment import Corrections, ImageKind, KindConfirmation, Mark, Region
from thyroboard.schema.source import Box, Source
from thyroboard.schema.study import Evidence
from thyroboard.ultrasound import outliner
from thyroboard.ultrasound.layout import Layout, get_layout, get_usable_layout
from thyroboard.ultrasound.scans import MAX_STILLS, Scan, read_scan, sample_scans

NOT_ULTRASOUND = (
    "This does not look like a grey-scale ultrasound image. Use a B-mode picture of the nodule."
)
_SAMPLED_FRAME_COUNT = 24


@functools.lru_cache(MAX_STILLS)
def locate_nodule(scan: Scan, corrections: Corrections = ()) -> Evidence:
    """Run the networks: check the kind of image, then outline the nodule.

    The last correction applies: an outline as it is, and a box or a click as a hint. Without one,
    `facts["candidates"]` has the box of each nodule in the pane, by descending confidence.
    """
    source, settings = scan.source, scan.settings
    inputs = (source.digest, settings.pane, settings.candidate, settings.modality, corrections)
    key = build_source_key(*inputs, outliner.compute_outliner_digest())
    hints = [c for c in corrections if isinstance(c, Region | Mark) and c.source == source.digest]
    # One confirmation holds for every frame of a loop.
    is_confirmed = any(isinstance(correction, KindConfirmation) for correction in corrections)
    if not is_confirmed and (mismatch := _check_kind(scan, hints)):
        return Evidence(key, _build_objects(None), rejection=mismatch)
    layout = get_usable_layout(source)
    panes = layout.panes
    if settings.pane:
        if settings.pane > len(panes):
            raise InputError(f"There is no pane {settings.pane}: the picture has {len(panes)}.")
        panes = (panes[settings.pane - 1],)
        hints = [hint for hint in hints if _find_nearest_pane(hint, layout) in panes]
    candidates: list[Box] = []
    if hints:
        pane = _find_nearest_pane(hints[-1], layout)
        outline = _outline_from_hint(source, pane, hints[-1])
    else:
        pane, outline, candidates = _outline_unaided(source, panes, settings.candidate or 1)
    facts = {"pane": list(map(int, pane)), "candidates": [list(box) for box in candidates]}
    return Evidence(key, _build_objects(outline), facts)


def read_best_frame(file: Path | bytes, name: str) -> Scan:
    """Read a still, or the frame of a loop in which a nodule is largest, among an even sample."""
    first = read_scan(file, name)
    if first.settings.frames == 1:
        return first
    panes = get_usable_layout(first.source).panes

    def measure_area_px(scan: Scan) -> float:
        found = (outliner.detect_nodules(_read_grey(scan.source, pane)) for pane in panes)
        return max((shapely.box(*nodules[0].box).area for nodules in found if nodules), default=0)

    scans = list(sample_scans(file, name, _SAMPLED_FRAME_COUNT))
    return scans[int(np.argmax(list(map_parallel(measure_area_px, scans))))]


def trace_mask(mask: np.ndarray) -> shapely.Polygon:
    """Return the outline of the largest connected component of `mask`.

    It runs clockwise from the point above the deepest pixel. The shape features of stored models
    depend on that, because simplifying a ring starts at its first point.
    """
    largest = outliner.select_component(mask.astype(bool)).view(np.uint8)
    left, top, width, height = cv2.boundingRect(largest)
    padded = np.pad(largest[top : top + height, left : left + width], 1)
    rings = [ring[:-1, ::-1] for ring in find_contours(padded, 0.5, fully_connected="high")]
    depth_px = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    y, x = divmod(int(np.rint(depth_px**2).argmax()), width + 2)
    while True:
        start = x, np.flatnonzero(padded[:y, x] == 0)[-1] + 0.5
        ring = next(ring for ring in rings if (ring == start).all(axis=1).any())
        ring = np.roll(ring, -(ring == start).all(axis=1).argmax(), axis=0)
        if shapely.LinearRing(ring).is_ccw:  # clockwise on the screen, where y points down
            return shapely.Polygon(ring + np.array([left, top]) - 0.5)
        x, y = ring[ring[:, 1].argmin()].astype(int)  # that was a hole, so continue above it


def _build_objects(outline: shapely.Polygon | None) -> pd.DataFrame:
    return pd.DataFrame({"outline": [outline] if outline else []}, dtype=object)


def _check_kind(scan: Scan, hints: Sequence[Region | Mark]) -> str | None:
    """Return a mismatch of kind, or None. A DICOM tag or a drawn outline skips the classifier."""
    if scan.settings.modality not in ("", "US", "OT", "SC"):
        return NOT_ULTRASOUND
    is_outlined = any(isinstance(hint, Region) and hint.role == "nodule" for hint in hints)
    found = ImageKind.ULTRASOUND
    if scan.settings.modality != "US" and not is_outlined:
        found = classify_images([scan.source.rgb])
    if mismatch := describe_mismatch(found, ImageKind.ULTRASOUND):
        return mismatch
    return None if get_layout(scan.source).panes else NOT_ULTRASOUND


def _find_nearest_pane(hint: Region | Mark, layout: Layout) -> Box:
    centre = shapely.MultiPoint([hint.point] if isinstance(hint, Mark) else hint.points).centroid
    return min(layout.panes, key=lambda pane: shapely.box(*pane).distance(centre))


def _read_grey(source: Source, window: Box) -> np.ndarray:
    return cv2.cvtColor(source.read_region(window), cv2.COLOR_RGB2GRAY)


def _trace_in_frame(mask: np.ndarray, window: Box) -> shapely.Polygon | None:
    if mask.sum() < MIN_PIXELS:
        return None
    return affinity.translate(trace_mask(mask), window.left, window.top)


def _outline_unaided(
    source: Source, panes: Sequence[Box], candidate: int
) -> tuple[Box, shapely.Polygon | None, list[Box]]:
    """Return the pane of the clearest nodule, its outline number `candidate`, and all its boxes."""
    found = {pane: outliner.detect_nodules(_read_grey(source, pane)) for pane in panes}
    pane = max(panes, key=lambda one: found[one][0].confidence if found[one] else 0)
    if not found[pane]:
        return pane, None, []
    if candidate > len(found[pane]):
        raise InputError(f"There is no nodule {candidate}: {len(found[pane])} were found.")
    boxes = [Box(*map(round, nodule.box + np.tile(pane[:2], 2))) for nodule in found[pane]]
    mask = outliner.outline_tight_box(_read_grey(source, pane), found[pane][candidate - 1].box)
    return pane, _trace_in_frame(mask, pane), boxes


def _outline_from_hint(source: Source, pane: Box, hint: Region | Mark) -> shapely.Polygon | None:
    if isinstance(hint, Mark):
        click = np.subtract(hint.point, pane[:2]).clip(0).tolist()
        return _trace_in_frame(outliner.outline_click(_read_grey(source, pane), click), pane)
    shape = shapely.make_valid(shapely.Polygon(hint.points), method="structure")
    shape = shape.intersection(shapely.box(*source.box))
    if shape.area < MIN_PIXELS:
        return None
    if hint.role != "box":
        return shapely.Polygon(max(shapely.get_parts(shape), key=lambda part: part.area).exterior)
    # A box may reach into a dark part of the scan that the pane missed.
    window = Box(*map(round, shapely.box(*pane).union(shape).bounds))
    box = np.subtract(shape.bounds, window[:2] * 2)
    return _trace_in_frame(outliner.outline_box(_read_grey(source, window), box), window)
