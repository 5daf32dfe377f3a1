"""A slide's results so far, kept current in the background, and its tiles for review."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from thyroboard.errors import InputError
from thyroboard.microscopy.scanning import SlideScan, read_field
from thyroboard.paths import bind_to_home
from thyroboard.runtime.parallel import format_time_left
from thyroboard.schema.assessment import Assessment, Correction, Estimate, KindConfirmation, Region
from thyroboard.schema.source import Box, Source
from thyroboard.schema.study import Study

HOT_SPOTS = 7


@dataclass(frozen=True, eq=False)
class SlideResults:
    scan: SlideScan
    tiles: list[Box]  # those measured
    assessment: Assessment
    nuclei: pd.DataFrame  # by tile; `why_not` is empty for one that counts
    fraction: Estimate | None = None  # of tiles that are PTC-like, or of nuclei that are grooved
    # By place in `tiles`, most telling first: `value` to map, and a `caption`.
    ranked: pd.DataFrame | None = None
    comparisons: Mapping[str, Any] = field(default_factory=dict)  # a section's, by measure

    @property
    def is_whole(self) -> bool:
        return len(self.tiles) == len(self.scan.tiles)

    @property
    def hot_spots(self) -> list[tuple[Box, str]]:
        """The most telling tiles, no two of them neighbours."""
        spots: list[tuple[Box, str]] = []
        if self.ranked is None:
            return spots
        values = self.ranked["value"]
        for position, caption in self.ranked["caption"][values >= values.max() / 2].items():
            tile, reach_px = self.tiles[position], self.scan.method.get_side_px(self.scan.slide)
            if all(np.abs(np.subtract(tile[:2], other[:2])).max() > reach_px for other, _ in spots):
                spots.append((tile, caption))
            if len(spots) == HOT_SPOTS:
                break
        return spots

    def get_tile_nuclei(self, position: int) -> pd.DataFrame:
        start, end = self.nuclei["tile"].searchsorted([position, position + 1])
        return self.nuclei.iloc[start:end]

    def find_densest_point(self, tile: Box) -> tuple[int, int]:
        """Return the position of the counted nucleus in `tile` whose neighbours are nearest."""
        nuclei = self.get_tile_nuclei(self.tiles.index(tile))
        positions = nuclei[["x_px", "y_px"]][nuclei["why_not"] == ""].to_numpy()
        x, y = positions[KDTree(positions).query(positions, [min(10, len(positions))])[0].argmin()]
        return round(x), round(y)

    def average_by_tile(self, column: str) -> pd.Series:
        counted = self.nuclei["why_not"] == ""
        return self.nuclei[column][counted].groupby(self.nuclei["tile"][counted]).mean().dropna()


def build_empty_results(scan: SlideScan) -> SlideResults:
    """Return the rejection of a scan that has no tiles."""
    assessment = Assessment.model_validate(
        {
            "sources": [scan.slide.name],
            "modality": scan.method.name,
            "status": "cannot_assess",
            "reason": scan.rejection,
            "generated": scan.slide.generated,
            "corrections": scan.regions,
        }
    )
    return SlideResults(scan, [], assessment, pd.DataFrame({"tile": [], "why_not": []}))


def describe_coverage(scan: SlideScan, tiles: Sequence[Box]) -> tuple[dict[str, int], str]:
    """Return the counts of tiles, and a sentence on how many were measured."""
    skipped = sum(bool(scan.found[tile].rejection) for tile in tiles)
    counts = {"tiles": len(scan.tiles), "tiles_measured": len(tiles), "tiles_skipped": skipped}
    where = "the regions" if any(r.role == "tumour" for r in scan.regions) else "the slide"
    text = f"From an even sample of {len(tiles):,} of the {len(scan.tiles):,} tiles in {where}."
    if len(tiles) == len(scan.tiles):
        text = f"From all {len(tiles):,} tiles in {where}."
    return counts, text + f" {skipped:,} skipped as blurred, inked or without nuclei." * bool(
        skipped
    )


def to_percent_measurements(name: str, fraction: Estimate | None) -> dict[str, float | None]:
    ends = {"": "value", "_low": "low", "_high": "high"}
    return {
        f"{name}_percent{end}": 100 * getattr(fraction, part) if fraction else None
        for end, part in ends.items()
    }


_FIRST_TILES = 6
# Reading all the nuclei again after each tile would take quadratic time.
_GROWTH = 1.4


class BackgroundScan:
    """Starts at once. To resume one that was stopped, start another on the same scan."""

    def __init__(
        self,
        scan: SlideScan,
        read: Callable[[SlideScan], SlideResults],
        so_far: SlideResults | None = None,
    ) -> None:
        self.scan, self.read = scan, read
        self.findings = so_far
        self.error: str | None = None
        self.done = len(scan.measured)
        self.time_left = ""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=bind_to_home(self._run_worker), daemon=True)
        self._thread.start()

    @property
    def active(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        self._stopping.set()

    def _run_worker(self) -> None:
        try:
            self._measure_tiles()
        except InputError as error:
            self.error = str(error)
        if self.findings is None or len(self.findings.tiles) < self.done:
            self.findings = self.read(self.scan) if self.done or not self.error else None

    def _measure_tiles(self) -> None:
        start, before, next_at = time.monotonic(), self.done, float(_FIRST_TILES)
        for _ in self.scan.measure():
            self.done += 1
            fraction = (self.done - before) / (len(self.scan.tiles) - before)
            self.time_left = format_time_left(time.monotonic() - start, fraction)
            if self.done >= next_at:
                self.findings, next_at = self.read(self.scan), self.done * _GROWTH
            if self._stopping.is_set():
                return


_REVIEW_NUCLEUS_COUNT = 300
_MIN_REVIEW_TILES, _MAX_REVIEW_TILES = 7, 20
_MAX_CONTROL_TILES = 6


def build_review_study(findings: SlideResults, settings: dict[str, Any]) -> Study:
    """Return an unmeasured study of a smear's random tiles, or of a section's hot spots.

    Each hot spot is compared as it was on the slide.
    """
    scan = findings.scan
    hot_spots = [tile for tile, _ in findings.hot_spots]
    controls = [tile for tile in _select_control_tiles(findings) if tile not in hot_spots]
    names = {tile: f"Hot spot {number}" for number, tile in enumerate(hot_spots, start=1)}
    if scan.method.smear:
        tiles = _sample_smear_tiles(findings)
        names = {tile: f"Random tile {number}" for number, tile in enumerate(tiles, start=1)}
    names |= {tile: f"Control {number}" for number, tile in enumerate(controls, start=1)}
    sources: dict[str, Source] = {}
    corrections: list[Correction] = []
    control_digests = []
    for tile, name in names.items():
        source = read_field(scan.slide, tile, name)
        if source.digest in sources:
            continue
        sources[source.digest] = source
        corrections += _translate_regions(scan.regions, tile, source.digest)
        if scan.is_kind_confirmed:
            corrections.append(KindConfirmation(source=source.digest))
        if tile in controls:
            control_digests.append(source.digest)
    if control_digests:
        settings = settings | {"controls": control_digests}
    return Study(tuple(sources.values()), settings=settings, corrections=tuple(corrections))


def _sample_smear_tiles(findings: SlideResults) -> list[Box]:
    """Return a simple random sample of the tiles that have assessable nuclei.

    Hot spots are selected for their candidates, so a review of them would overstate the fraction.
    """
    counts = findings.nuclei["tile"][findings.nuclei["why_not"] == ""].value_counts().sort_index()
    shuffled = counts.sample(frac=1, random_state=0)
    needed = int(shuffled.cumsum().searchsorted(_REVIEW_NUCLEUS_COUNT)) + 1
    tile_count = min(max(needed, _MIN_REVIEW_TILES), _MAX_REVIEW_TILES)
    return [findings.tiles[index] for index in shuffled.index[:tile_count]]


def _select_control_tiles(findings: SlideResults) -> list[Box]:
    """Return the tiles that hold the most scored control nuclei."""
    nuclei = findings.nuclei
    if findings.scan.method.smear:
        return []
    counts = nuclei["tile"][
        (nuclei["role"] == "control") & (nuclei["why_not"] == "")
    ].value_counts()
    return [findings.tiles[index] for index in counts.index[:_MAX_CONTROL_TILES]]


def _translate_regions(regions: tuple[Region, ...], tile: Box, digest: str) -> list[Region]:
    """Return the regions that reach into `tile`, in its own pixels."""
    return [
        Region(
            source=digest, role=region.role, points=np.subtract(region.points, tile[:2]).tolist()
        )
        for region in regions
        if shapely.box(*tile).intersects(shapely.make_valid(shapely.Polygon(region.points)))
    ]
