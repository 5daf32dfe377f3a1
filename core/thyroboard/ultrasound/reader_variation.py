"""Predict how radiologists would score a nodule, from how eight departed from a consensus.

Each descriptor has a table of readers' points by the consensus's points. The descriptors are taken
as independent, so the distribution of a reader's total is the convolution of their rows.
"""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from thyroboard.paths import BUNDLED_MODELS
from thyroboard.schema.assessment import Record

if TYPE_CHECKING:
    from thyroboard.ultrasound.guidelines import Descriptors

COUNTS_FILE = BUNDLED_MODELS / "reader-variation" / "counts.json"
GROUPS = ("composition", "echogenicity", "shape", "margin")
FOCUS_TITLES = {
    "macrocalcification": "macrocalcification",
    "rim": "rim calcification",
    "punctate": "punctate foci",
}
CITATION = "Buda 2019"
METHOD = (
    "Modelled on eight radiologists' ACR TI-RADS readings of 99 biopsied nodules, taking these "
    "descriptors as the experts' consensus. It is not a risk of cancer."
)
_MIN_DISPUTED_VARIANCE = 1e-9

type Distribution = dict[int, float]  # probability by points
type AcrRules = Mapping[str, Any]  # the `acr` table of `guidelines.toml`


class ReaderCounts(Record):
    # Readings by descriptor, by the consensus's points, and by the reader's points.
    readings: dict[str, dict[int, dict[int, int]]]


@dataclass(frozen=True)
class ReaderSpread:
    level_fractions: dict[int, float]  # for each ACR level from 1 to 5
    fna_fraction: float | None  # None without a size
    disputed_descriptor: str | None  # None if no descriptor changes the outcome

    def describe_advice(self) -> str:
        """Return a sentence on FNA or, without a size, on the most frequent level."""
        if self.fna_fraction is None:
            level = max(self.level_fractions, key=self.level_fractions.__getitem__)
            fraction, action = self.level_fractions[level], f"call this TR{level}"
        else:
            fraction, action = self.fna_fraction, "advise FNA by ACR TI-RADS"
        amount = f"About {fraction:.0%}"
        if not 0.01 <= fraction <= 0.99:
            amount = "Under 1%" if fraction < 0.01 else "Over 99%"
        text = f"{amount} of radiologists would {action}"
        if name := self.disputed_descriptor:
            text += f"; they differ most on {FOCUS_TITLES.get(name, name)}"
        return f"{text} (modelled on {CITATION})."

    def describe_levels(self) -> str:
        parts = [
            f"TR{n} {value:.0%}" for n, value in self.level_fractions.items() if value >= 0.005
        ]
        return f"Expected levels among radiologists: {', '.join(parts)}."


@functools.cache
def load_reader_counts() -> ReaderCounts:
    return ReaderCounts.model_validate_json(COUNTS_FILE.read_bytes())


def predict_reader_spread(nodule: Descriptors, acr: AcrRules) -> ReaderSpread | None:
    """Return the readers' expected results, or None for a child or an anechoic nodule."""
    points = {group: acr["points"][group][getattr(nodule, group)] for group in GROUPS}
    points |= {f: acr["points"]["foci"][f] if f in nodule.foci else 0 for f in FOCUS_TITLES}
    counts = load_reader_counts()
    if nodule.is_child or any(value not in counts.readings[name] for name, value in points.items()):
        return None
    return compute_spread(counts, points, nodule.size_mm, acr["levels"])


def describe_reader_spread(spread: ReaderSpread | None) -> str:
    if spread is None:
        return "Radiologists' agreement is not known for a child, or for an anechoic nodule."
    return spread.describe_advice()


def to_measurements(spread: ReaderSpread | None) -> dict[str, float | str | None]:
    return {
        "reader_fna_fraction": spread.fna_fraction if spread else None,
        **{
            f"reader_tr{n}_fraction": spread.level_fractions[n] if spread else None
            for n in range(1, 6)
        },
        "reader_disputed_descriptor": spread.disputed_descriptor if spread else None,
    }


def compute_spread(
    counts: ReaderCounts,
    points: Mapping[str, int],
    size_mm: float | None,
    levels: Sequence[Mapping[str, Any]],
) -> ReaderSpread:
    """Return the readers' results for a nodule with the consensus's `points` by descriptor.

    The disputed descriptor explains the most variance of the advice or, without a size, the level.
    """
    rows: dict[str, Distribution] = {}
    for name, value in points.items():
        row = counts.readings[name][value]
        rows[name] = {given: count / sum(row.values()) for given, count in row.items()}
    level_by_total = [
        next(level for level in levels if total >= level["points"])
        for total in range(sum(map(max, rows.values())) + 1)
    ]
    outcomes = [
        level["level"] if size_mm is None else "fna" in level and size_mm >= level["fna"]
        for level in level_by_total
    ]

    def compute_mean(fixed: Mapping[str, Distribution]) -> float:
        return sum(p * outcomes[total] for total, p in _convolve_rows(rows | dict(fixed)).items())

    mean = compute_mean({})
    variances = {
        name: sum(p * (compute_mean({name: {given: 1}}) - mean) ** 2 for given, p in row.items())
        for name, row in rows.items()
    }
    disputed = max(variances, key=variances.__getitem__)
    level_fractions = dict.fromkeys(range(1, 6), 0.0)
    for total, probability in _convolve_rows(rows).items():
        level_fractions[level_by_total[total]["level"]] += probability
    return ReaderSpread(
        level_fractions,
        None if size_mm is None else min(mean, 1.0),
        disputed if variances[disputed] > _MIN_DISPUTED_VARIANCE else None,
    )


def _convolve_rows(rows: Mapping[str, Distribution]) -> Distribution:
    """Return the distribution of the total. A composition of 0 points ends the scoring."""
    totals = {given: p for given, p in rows["composition"].items() if given}
    for row in (row for name, row in rows.items() if name != "composition"):
        extended: Distribution = defaultdict(float)
        for total, probability in totals.items():
            for given, p in row.items():
                extended[total + given] += probability * p
        totals = extended
    return totals | {0: rows["composition"].get(0, 0.0)}
