"""Scan a slide: find its tissue, order its tiles as an even sample, and measure them."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import shapely

from thyroboard.errors import InputError
from thyroboard.estimators.image_kind import classify_images, describe_mismatch
from thyroboard.estimators.onnx_inference import GRID_PX, round_zoom_to_grid
from thyroboard.io.annotations import read_regions, read_sidecar_regions
from thyroboard.io.files import read_file
from thyroboard.io.slides import Slide, open_slide
from thyroboard.io.studies import decode_evidence, encode_evidence
from thyroboard.runtime.cache import build_source_key, get_or_compute
from thyroboard.runtime.distributed import map_distributed, raise_if_error
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import ImageKind, Region
from thyroboard.schema.source import Box, Source
from thyroboard.schema.study import Evidence, Study

_OVERVIEW_MPP, _OVERVIEW_MAX_PX = 8, 3000
_DIMMEST_GLASS = 225  # where tissue fills the scan, there is no glass to measure
_THINNEST_STROKE_UM = 60


@dataclass(frozen=True, eq=False)
class Tissue:
    """Two masks of the overview's size."""

    requested: np.ndarray
    ink: np.ndarray
    stretch: tuple[float, float]  # the slide's pixels to one of theirs, across and down

    def is_inked(self, points_px: np.ndarray) -> np.ndarray:
        columns, rows = (points_px / self.stretch).astype(int).T
        return self.ink[rows.clip(0, len(self.ink) - 1), columns.clip(0, self.ink.shape[1] - 1)]


@functools.lru_cache(4)
def find_tissue(slide: Slide, smear: bool) -> Tissue:
    """Mask the tissue and the ink. In a smear, tissue is cell clusters, not blood or colloid."""
    mpp = slide.mpp or _OVERVIEW_MPP
    zoom = min(mpp / _OVERVIEW_MPP, _OVERVIEW_MAX_PX / max(slide.size), 1)
    rgb = slide.read_region(slide.box, zoom=zoom)
    red, green, blue = cv2.split(rgb.astype(np.int16))
    darkest, lightest = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    glass = max(float(np.quantile(darkest[::4, ::4], 0.9)), _DIMMEST_GLASS)
    black = (lightest < 80) & (lightest - darkest < 25)
    if smear:
        # Nuclei absorb red, which blood does not. Stains may be as blue as ink, but not as flat.
        requested = red < 0.8 * glass
        flat = cv2.morphologyEx(red, cv2.MORPH_GRADIENT, np.ones((3, 3))) < 12
        inky = black | (flat & ((green - red > 60) | (blue - red > 110)))
    else:
        # H&E absorbs green most; green and blue pens absorb red.
        requested = (darkest < 0.92 * glass) & (lightest - darkest > 10)
        inky = black | (green - red > 15) | (blue - red > 100)
    stroke = np.ones((max(round(_THINNEST_STROKE_UM * zoom / mpp), 3) | 1,) * 2, np.uint8)
    strokes = cv2.morphologyEx(
        inky.view(np.uint8), cv2.MORPH_OPEN, stroke, borderType=cv2.BORDER_CONSTANT, borderValue=0
    )
    ink = cv2.dilate(strokes, np.ones((5, 5), np.uint8)) > 0
    stretch = slide.size[0] / rgb.shape[1], slide.size[1] / rgb.shape[0]
    return Tissue(requested & ~ink, ink, stretch)


_MIN_TISSUE_FRACTION = 0.01
_GOLDEN = (5**0.5 - 1) / 2


def compute_role_areas(regions: Sequence[Region], whole: Box) -> dict[str, shapely.Geometry]:
    """Return the tumour and control areas. A later region overrides; tumour is the default."""
    drew_tumour = any(region.role == "tumour" for region in regions)
    areas = {
        "tumour": shapely.Polygon() if drew_tumour else shapely.box(*whole),
        "control": shapely.Polygon(),
    }
    for region in regions:
        shape = shapely.make_valid(
            shapely.Polygon(region.points), method="structure", keep_collapsed=False
        )
        areas = {
            role: area | shape if role == region.role else area - shape
            for role, area in areas.items()
        }
    return areas


def compute_tissue_fractions(tissue: Tissue, tiles: np.ndarray) -> np.ndarray:
    """Return the fraction of tissue in each row of `tiles`: left, top, right and bottom."""
    sums, edges = cv2.integral(tissue.requested.view(np.uint8)), tiles / np.tile(tissue.stretch, 2)
    left, top = np.floor(edges[:, :2]).astype(int).T
    right, bottom = np.minimum(np.ceil(edges[:, 2:]), tissue.requested.shape[::-1]).astype(int).T
    held = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return held / ((right - left) * (bottom - top)).clip(1)


def plan_tiles(whole: Box, side_px: int, tissue: Tissue, regions: Sequence[Region]) -> list[Box]:
    """Return the tiles to measure. Tumour and control alternate, so a first estimate has both."""
    corners = np.mgrid[: whole.right : side_px, : whole.bottom : side_px].reshape(2, -1).T
    tiles = np.c_[corners, np.minimum(corners + side_px, whole[2:])]
    tiles = tiles[compute_tissue_fractions(tissue, tiles) >= _MIN_TISSUE_FRACTION]
    shapes, turns = shapely.box(*tiles.T), np.full(len(tiles), np.inf)
    for area in compute_role_areas(regions, whole).values():
        shapely.prepare(area)
        own = np.flatnonzero(shapely.intersects(area, shapes) & ~shapely.touches(area, shapes))
        own = own[order_evenly(tiles[own, :2] // side_px)]
        turns[own] = np.minimum(turns[own], np.arange(len(own)))
    order = np.argsort(turns, kind="stable")[: np.isfinite(turns).sum()]
    return [Box(*tile) for tile in tiles[order].tolist()]


def order_evenly(cells: np.ndarray) -> np.ndarray:
    """Order `cells` so that every prefix is an even sample.

    They are sorted along a Z-order curve, which is then visited in golden-ratio steps.
    """
    bits = np.arange(20)
    along = ((cells[..., None] >> bits & 1) << (2 * bits + [[0], [1]])).sum(axis=(1, 2))
    visits = ((0.5 + np.arange(3 * len(cells)) * _GOLDEN) % 1 * len(cells)).astype(int)
    first_visits = visits[np.sort(np.unique(visits, return_index=True)[1])]
    return np.argsort(along)[first_visits]


# The margin is one step of the grid, so a nucleus whose centre is in the tile lies whole within it.
_MARGINS_A_TILE = 21


@dataclass(frozen=True)
class SlideMethod:
    """How a modality measures a slide."""

    name: str
    smear: bool
    mpp: float  # its working scale
    coarsest_mpp: float
    measure: Callable[[Source], Evidence]
    version: Callable[[], str]

    def get_margin_px(self, slide: Slide) -> int:
        return round(GRID_PX / round_zoom_to_grid((slide.mpp or self.mpp) / self.mpp))

    def get_side_px(self, slide: Slide) -> int:
        return _MARGINS_A_TILE * self.get_margin_px(slide)


def read_field(slide: Slide, box: Box, name: str = "") -> Source:
    return Source.from_rgb(slide.read_region(box), name, slide.scale, generated=slide.generated)


def measure_tile(slide: Slide, method: SlideMethod, tile: Box) -> Evidence:
    """Return the nuclei whose centres lie in `tile`, in the slide's pixels."""
    key = build_source_key(
        slide.digest, slide.version, slide.mpp, method.name, method.version(), tile
    )
    return get_or_compute(
        key, lambda: _measure_tile(slide, method, tile, key), encode_evidence, decode_evidence
    )


def _measure_tile(slide: Slide, method: SlideMethod, tile: Box, key: str) -> Evidence:
    seen = tile.expand_by(method.get_margin_px(slide)).clip_to(slide.box)
    found = method.measure(read_field(slide, seen))
    nuclei = found.objects[: 0 if found.rejection else None]
    x_px, y_px = nuclei["x_px"] + seen.left, nuclei["y_px"] + seen.top
    own = x_px.between(tile.left, tile.right, "left") & y_px.between(tile.top, tile.bottom, "left")
    nuclei = nuclei.assign(x_px=x_px, y_px=y_px)[own]
    # A slide has a million nuclei, so each keeps only the points and digits that matter.
    outlines = shapely.simplify(nuclei["outline"].to_numpy(), 0.6, preserve_topology=False)
    nuclei = nuclei.astype(dict.fromkeys(nuclei.select_dtypes(float), np.float32)).assign(
        outline=shapely.transform(outlines, lambda points: points + seen[:2])
    )
    return replace(found, key=key, objects=nuclei)


_KIND_TILE_COUNT = 4
NO_SCALE = "This slide does not say its scale. Give it: about 0.25 µm per pixel at 40×, 0.5 at 20×."


@dataclass(frozen=True, eq=False)
class SlideScan:
    slide: Slide
    method: SlideMethod
    regions: tuple[Region, ...]
    tissue: Tissue
    tiles: list[Box]  # in the order of measuring
    rejection: str | None  # why there are none
    found: dict[Box, Evidence] = field(default_factory=dict)  # without outlines
    is_kind_confirmed: bool = False
    is_other_kind: bool = False  # the obstacle is the slide's kind, which the user can overrule

    @property
    def measured(self) -> list[Box]:
        return [tile for tile in self.tiles if tile in self.found]

    def measure(self, max_count: int | None = None) -> Iterator[float]:
        """Measure the first `most` tiles, or all. Yields the share done, so stop at any time."""
        requested = self.tiles[:max_count]
        pending = [tile for tile in requested if tile not in self.found]
        outcomes = map_distributed(
            partial(_measure_without_outlines, self.slide, self.method), pending
        )
        for done, (tile, outcome) in enumerate(zip(pending, outcomes, strict=True), start=1):
            nuclei = (evidence := raise_if_error(outcome)).objects
            clean = ~self.tissue.is_inked(nuclei[["x_px", "y_px"]].to_numpy())
            self.found[tile] = replace(evidence, objects=nuclei[clean])
            yield 1 - (len(pending) - done) / len(requested)

    def build_study(self, tiles: Sequence[Box]) -> Study:
        """Return `tiles` as one field, so that relative measures are relative to all of them.

        Each nucleus has its `tile`, as an index into `tiles`, and its `label` in that tile.
        """
        parts = [self.found[tile] for tile in tiles]
        nuclei = pd.concat([part.objects for part in parts]).reset_index()
        numbers = np.repeat(np.arange(len(parts), dtype=np.int32), [len(p.objects) for p in parts])
        rejections = Counter(part.rejection for part in parts)
        evidence = Evidence(
            self.slide.digest,
            nuclei.assign(tile=numbers, outline=None),
            next((part.facts for part in parts if part.facts), {}),
            None if None in rejections else rejections.most_common(1)[0][0],
        )
        return Study(
            (self.slide,), evidence={self.slide.digest: evidence}, corrections=self.regions
        )


def start_scan(
    slide: Slide, method: SlideMethod, regions: Sequence[Region] = (), *, confirm_kind: bool = False
) -> SlideScan:
    if slide.mpp is None:
        raise InputError(NO_SCALE)
    tissue = find_tissue(slide, method.smear)
    tiles, rejection = plan_tiles(slide.box, method.get_side_px(slide), tissue, regions), None
    if slide.mpp > method.coarsest_mpp:
        tiles, rejection = (
            [],
            "The scan is too coarse to show the inside of a nucleus. Scan at 40×.",
        )
    elif not tiles:
        what = "cell clusters" if method.smear else "tissue"
        rejection = f"Found no {what} " + (
            "in the regions. Draw others." if regions else "on this slide."
        )
    elif not confirm_kind and (mismatch := _check_kind(slide, method, tissue, tiles)):
        return SlideScan(slide, method, tuple(regions), tissue, [], mismatch, is_other_kind=True)
    return SlideScan(
        slide, method, tuple(regions), tissue, tiles, rejection, is_kind_confirmed=confirm_kind
    )


def _check_kind(slide: Slide, method: SlideMethod, tissue: Tissue, tiles: list[Box]) -> str | None:
    """Classify the fullest of the first tiles, which are an even sample."""
    sample = tiles[: 4 * _KIND_TILE_COUNT]
    fullest = np.argsort(-compute_tissue_fractions(tissue, np.array(sample)), kind="stable")
    found = classify_images(slide.read_region(sample[i]) for i in fullest[:_KIND_TILE_COUNT])
    return describe_mismatch(found, ImageKind.SMEAR if method.smear else ImageKind.SECTION)


def scan_file(
    path: Path,
    method: SlideMethod,
    mpp: float | None = None,
    regions: str | os.PathLike | None = None,
    max_tiles: int | None = None,
    progress: Progress | None = None,
    *,
    confirm_kind: bool = False,
) -> SlideScan:
    """Open and measure. `regions` is a file of annotations, by default one beside the slide."""
    if max_tiles is not None and max_tiles < 1:
        raise InputError("Ask for at least one tile.")
    slide = open_slide(path, mpp)
    drawn = (
        read_regions(read_file(Path(regions)), slide)
        if regions
        else read_sidecar_regions(path, slide)
    )
    scan = start_scan(slide, method, drawn, confirm_kind=confirm_kind)
    for fraction in scan.measure(max_tiles):
        if progress:
            progress(fraction)
    return scan


def _measure_without_outlines(slide: Slide, method: SlideMethod, tile: Box) -> Evidence:
    evidence = measure_tile(slide, method, tile)
    return replace(evidence, objects=evidence.objects.drop(columns="outline"))


FIELDS_A_SLIDE = 16


def sample_boxes(slide: Slide, method: SlideMethod, regions: Sequence[Region]) -> list[Box]:
    """Return an even sample of the tiles that hold the most tumour."""
    scan = start_scan(slide, method, regions, confirm_kind=True)
    if scan.rejection:
        raise InputError(scan.rejection)
    tiles, tumour = np.array(scan.tiles), compute_role_areas(regions, slide.box)["tumour"]
    inside = shapely.area(shapely.intersection(shapely.box(*tiles.T), tumour))
    if not inside.any():
        raise InputError("No tissue lies in the tumour regions. Draw others.")
    fullness = compute_tissue_fractions(scan.tissue, tiles) * (inside >= 0.9 * inside.max())
    full = np.flatnonzero(fullness >= np.median(fullness[fullness > 0]) / 2)
    return [scan.tiles[position] for position in full[:FIELDS_A_SLIDE]]


def sample_fields(slide: Slide, method: SlideMethod, regions: Sequence[Region]) -> list[Source]:
    boxes = sample_boxes(slide, method, regions)
    return [read_field(slide, box, f"Field {number}") for number, box in enumerate(boxes, start=1)]


def list_slide_field_paths(path: Path, mpp: float | None, method: SlideMethod) -> list[str]:
    """Return a slide's fields as a cohort's paths, named by their edges: `a.svs/0,0,512,512`."""
    slide = open_slide(path, mpp)
    regions = read_sidecar_regions(path, slide)
    key = build_source_key(slide.digest, "fields", slide.version, slide.mpp, method.name, regions)
    boxes = get_or_compute(key, lambda: sample_boxes(slide, method, regions))
    return [str(path / ",".join(map(str, box))) for box in boxes]


def read_field_path(path: Path) -> Source:
    box = Box(*map(int, path.name.split(",")))
    return read_field(open_slide(path.parent), box, f"{path.parent.name} at {box.left}, {box.top}")
