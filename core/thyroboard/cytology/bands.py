"""Count grooved nuclei across a case's fields, and interpret their fraction for each stain."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from thyroboard.cytology.fields import FindingStatus, SmearField, Stain
from thyroboard.cytology.sampling import (
    GrooveEstimate,
    ReviewQueue,
    build_queue,
    count_confirmed,
    estimate_fraction,
    get_sample_size,
)
from thyroboard.schema.assessment import Estimate, Record
from thyroboard.stats.intervals import estimate_clustered_fraction

MIN_NUCLEI = 100
RULES = Path(__file__).with_suffix(".toml").read_text("utf-8")
NO_STAIN = "Choose the stain: the same share means different things on each."
MIN_SETTLED_SAMPLE_SIZE = 50
UNREVIEWED = (
    "The software misses grooves, so its candidates give no percentage. "
    "Review the random sample on the Cytology page to get one."
)


class Band(Record):
    start: float = Field(alias="from")
    answer: str
    meaning: str
    source: str
    checked: bool
    points: Literal["towards", "away"] | None = None  # to or from PTC


BANDS = {name: [Band(**band) for band in bands] for name, bands in tomllib.loads(RULES).items()}


@dataclass(frozen=True)
class Interpretation:
    answer: str | None
    text: str  # what the answer rests on, or why there is none
    points: str | None = None


def get_bands(stain: Stain) -> list[Band]:
    """Return the bands for `stain`, highest first."""
    return BANDS["air-dried" if stain == "romanowsky" else "wet-fixed"]


def find_band(fraction: float, stain: Stain) -> Band:
    return next(band for band in get_bands(stain) if fraction >= band.start)


def is_settled(estimate: GrooveEstimate, stain: Stain) -> bool:
    """Return whether the sample is large enough and its whole interval lies in one band."""
    if estimate.sample_size < MIN_SETTLED_SAMPLE_SIZE:
        return False
    return find_band(estimate.low, stain) is find_band(estimate.high, stain)


def interpret_fraction(
    estimate: GrooveEstimate | None,
    confirmed: Estimate | None,
    assessable_count: int,
    stain: Stain | None,
) -> Interpretation:
    """Return the band, or the reason why there is none. `confirmed` is a lower bound."""
    if assessable_count < MIN_NUCLEI:
        return Interpretation(
            None,
            f"Too few nuclei to interpret: {assessable_count} of the {MIN_NUCLEI} needed. "
            "Add more fields.",
        )
    if stain is None:
        return Interpretation(None, NO_STAIN if estimate else f"{UNREVIEWED} {NO_STAIN}")
    if estimate and is_settled(estimate, stain):
        return _describe_band(find_band(estimate.value, stain), "The band is settled.")
    if estimate and estimate.is_full_count:
        return _interpret_full_count(estimate, stain)
    top_band = get_bands(stain)[0]
    if confirmed and (confirmed.low or 0) >= top_band.start:
        return _describe_band(top_band, "The confirmed grooves alone settle the band.")
    if estimate is None:
        return Interpretation(None, UNREVIEWED)
    if crossed := _format_crossed_edges(estimate, stain):
        return Interpretation(
            None, f"Not settled: the interval crosses {crossed}. Continue the review."
        )
    return Interpretation(
        None,
        f"Not settled: {estimate.sample_size} of at least {MIN_SETTLED_SAMPLE_SIZE} sampled "
        "nuclei are decided. Continue the review.",
    )


def _interpret_full_count(estimate: GrooveEstimate, stain: Stain) -> Interpretation:
    """Apply the published bands to a full count, even if its interval crosses an edge."""
    band = find_band(estimate.value, stain)
    crossed = _format_crossed_edges(estimate, stain)
    caveat = f"For the whole smear the interval crosses {crossed}; more fields would narrow it."
    if band.points == "away" and find_band(estimate.high, stain).points == "towards":
        return Interpretation(None, f"The fields differ too much for a band. {caveat}")
    return _describe_band(band, caveat)


def _describe_band(band: Band, status: str) -> Interpretation:
    unchecked = "" if band.checked else "; not checked against the source"
    return Interpretation(
        band.answer, f"{status} {band.meaning} ({band.source}{unchecked}).", band.points
    )


def _format_crossed_edges(estimate: GrooveEstimate, stain: Stain) -> str:
    edges = sorted(band.start for band in get_bands(stain))
    return " and ".join(f"{edge:.0%}" for edge in edges if estimate.low < edge <= estimate.high)


@dataclass(frozen=True)
class GrooveCount:
    grooved: int
    assessable: int
    fraction: Estimate | None

    @property
    def text(self) -> str:
        return f"{self.grooved:,} of {self.assessable:,}"


@dataclass(frozen=True)
class GrooveTally:
    before: GrooveCount  # the software's own
    after: GrooveCount  # with the user's corrections; candidates count until they are rejected
    statuses: dict[str, dict[FindingStatus, int]]  # by finding
    signed_off: bool  # true if every field is signed off
    queue: ReviewQueue
    sample_size: int
    confirmed: Estimate | None  # confirmed over assessable nuclei
    estimate: GrooveEstimate | None  # the only fraction that does not depend on the score's recall

    @property
    def confirmed_count(self) -> int:
        counts = self.statuses["grooves"]
        return counts[FindingStatus.CONFIRMED] + counts[FindingStatus.ADDED]

    def interpret_for_stain(self, stain: Stain | None) -> Interpretation:
        return interpret_fraction(self.estimate, self.confirmed, self.after.assessable, stain)


def count_grooves(fields: Sequence[SmearField]) -> GrooveTally:
    counted = [field.counted for field in fields]
    statuses = {}
    for finding in ("grooves", "pseudoinclusions"):
        status_counts = pd.concat([nuclei[finding] for nuclei in counted]).value_counts()
        statuses[finding] = {status: int(status_counts.get(status, 0)) for status in FindingStatus}
    software_counts = np.array(
        [f.nuclei[["software_grooved", "software_counted"]].sum() for f in fields], int
    )
    queue = build_queue(fields)
    return GrooveTally(
        pool_counts(*software_counts.T),
        pool_counts(*np.array([(len(field.grooved), len(field.counted)) for field in fields]).T),
        statuses,
        all(field.signed_off for field in fields if not field.rejection),
        queue,
        get_sample_size(queue),
        count_confirmed(queue),
        estimate_fraction(queue),
    )


def pool_counts(grooved: np.ndarray, assessable: np.ndarray) -> GrooveCount:
    """Sum the counts by field, and estimate the grooved fraction."""
    return GrooveCount(
        int(grooved.sum()), int(assessable.sum()), estimate_clustered_fraction(grooved, assessable)
    )
