"""Compute the three-point nuclear score (Nikiforov 2016) as a rule on measurements.

A step is one standard deviation of a measure among real non-PTC fields. Each measure contributes
the steps by which it exceeds normal, and a criterion's measures add up to its total.
`scripts/measure_nuclear_reference.py` measures them again, which a new segmenter needs.
"""

import functools
import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

import numpy as np
import pandas as pd

from thyroboard.paths import BUNDLED_MODELS
from thyroboard.schema.assessment import Explanation, Finding, Record, State

MIN_NUCLEUS_COUNT = 20
RAISED_STEPS = 2.0  # beyond this, one measure is outside the range of non-PTC fields
POINT_STEPS = 5.0  # from this total, a criterion scores its point
STEP_SCALE = f"steps above normal; {POINT_STEPS:g} score the point"
OVERLAP_MIN_CONTACT = 0.2
CLEARED_MIN_CLEARING = 0.5
# The flat lining of a stretched follicle is long and irregular, but it raises none of these.
_SPECIFIC_MEASURES = ("area", "cleared_fraction", "pallor")
PTC_LIKE, NOT_PTC_LIKE, UNCERTAIN = "PTC-like", "not PTC-like", "uncertain"


@dataclass(frozen=True)
class Criterion:
    key: str
    name: str
    question: str
    measures: tuple[str, ...]


CRITERIA = (
    Criterion(
        "size_and_shape",
        "Size and shape",
        "Are the nuclei enlarged, elongated or overlapping?",
        ("area", "overlap_fraction", "elongation"),
    ),
    Criterion(
        "membrane",
        "Membrane",
        "Are the nuclear membranes irregular?",
        ("irregularity", "notch_depth"),
    ),
    Criterion(
        "chromatin",
        "Chromatin",
        "Is the chromatin cleared or marginated?",
        ("cleared_fraction", "pallor"),
    ),
)
MEASURE_TITLES = {
    "area": "Nuclear area",
    "overlap_fraction": "Overlapping nuclei",
    "elongation": "Elongation",
    "irregularity": "Irregular contour",
    "notch_depth": "Notching",
    "cleared_fraction": "Cleared nuclei",
    "pallor": "Pallor",
}


class Limitation(StrEnum):
    """A reason why a field's measures cannot support the answer "not PTC-like"."""

    FEW_NUCLEI = "few nuclei"
    SOFT_FOCUS = "soft focus"
    FOCAL_CHANGE = "focal change"
    # These two also withhold "PTC-like": the nuclei may not be follicular at all.
    LITTLE_EPITHELIUM = "little epithelium"
    TINY_NUCLEI = "tiny nuclei"


@dataclass(frozen=True)
class Comparison:
    """A measure's value in the field, and in normal follicular cells."""

    column: str  # the measure's name; for the area, with its unit
    value: float
    normal: float
    against: Literal["control", "reference"] = "reference"


@dataclass(frozen=True)
class CriterionResult:
    criterion: Criterion
    explanation: Explanation  # steps by measure, without any that could not be measured
    override: bool | None

    @property
    def raised_measures(self) -> list[str]:
        steps = self.explanation.contributions
        return [measure for measure in steps if steps[measure] > RAISED_STEPS]

    @property
    def suggested(self) -> bool | None:
        """Return the software's call: None if a measure is raised or missing without a point."""
        if self.explanation.output >= POINT_STEPS:
            return True
        is_complete = len(self.explanation.contributions) == len(self.criterion.measures)
        return False if is_complete and not self.raised_measures else None

    @property
    def present(self) -> bool | None:
        return self.suggested if self.override is None else self.override

    @property
    def is_suspicious(self) -> bool:
        if self.override is not None:
            return self.override
        return bool(self.suggested or self.raised_measures)

    @property
    def finding(self) -> Finding:
        states: dict[bool | None, State] = {True: "present", False: "absent", None: "uncertain"}
        return Finding(
            name=self.criterion.key,
            state=states[self.present],
            software_state=states[self.suggested],
        )


@dataclass(frozen=True)
class Score:
    comparisons: dict[str, Comparison]
    judgements: tuple[CriterionResult, ...]
    limitations: tuple[Limitation, ...] = ()

    @property
    def low(self) -> int:
        return sum(judgement.present is True for judgement in self.judgements)

    @property
    def high(self) -> int:
        return sum(judgement.present is not False for judgement in self.judgements)

    @property
    def text(self) -> str:
        return str(self.low) if self.low == self.high else f"{self.low} to {self.high}"

    @property
    def is_suspicious(self) -> bool:
        is_focal = Limitation.FOCAL_CHANGE in self.limitations
        return is_focal or any(judgement.is_suspicious for judgement in self.judgements)

    @property
    def rests_on_shape(self) -> bool:
        """Whether the software alone gave two points, to nuclei neither enlarged nor cleared."""
        if self.low < 2 or any(judgement.override for judgement in self.judgements):
            return False
        raised = {measure for one in self.judgements for measure in one.raised_measures}
        return raised.isdisjoint(_SPECIFIC_MEASURES)

    @property
    def answer(self) -> str:
        """Return the answer that two equal overrides give, or else the one with evidence."""
        overrides = [judgement.override for judgement in self.judgements]
        if overrides.count(True) >= 2:
            return PTC_LIKE
        if overrides.count(False) >= 2:
            return NOT_PTC_LIKE
        if self.low >= 2 and not self.rests_on_shape:
            doubts = {Limitation.LITTLE_EPITHELIUM, Limitation.TINY_NUCLEI}
            return PTC_LIKE if doubts.isdisjoint(self.limitations) else UNCERTAIN
        return UNCERTAIN if self.is_suspicious or self.limitations else NOT_PTC_LIKE

    @property
    def deciding_key(self) -> str:
        return find_deciding_key(
            {j.criterion.key: (j.finding.state, j.explanation.output) for j in self.judgements}
        )

    @property
    def rank(self) -> tuple[int, int, float]:
        """Return a key that orders fields by concern, lowest for one that is only limited."""
        priority = {PTC_LIKE: 3, NOT_PTC_LIKE: 1, UNCERTAIN: 2 if self.is_suspicious else 0}
        total_steps = sum(judgement.explanation.output for judgement in self.judgements)
        return priority[self.answer], self.low, total_steps


def find_deciding_key(outcomes: Mapping[str, tuple[str | None, float]]) -> str:
    """Return the criterion that gives or withholds the second point, from each state and total.

    Two points of three make the nuclei PTC-like, so that is the middle one by strength.
    """
    strengths = {"absent": 0, "present": 2}
    return sorted(outcomes, key=lambda k: (strengths.get(outcomes[k][0] or "", 1), outcomes[k][1]))[
        1
    ]


def build_measure_table(nuclei: pd.DataFrame, area_column: str | None) -> pd.DataFrame:
    """Return a row a nucleus, such that the mean of each column is a measure of the field.

    `area` is the logarithm of `area_column`, and is left out if that is None.
    """
    # The outlines of the smaller half are mostly tangential cuts, and have few pixels.
    is_large = nuclei["area_px"] >= nuclei["area_px"].median()
    columns = {
        "overlap_fraction": nuclei["contact"] > OVERLAP_MIN_CONTACT,
        "elongation": nuclei["elongation"],
        "irregularity": nuclei["irregularity"].where(is_large),
        "notch_depth": nuclei["notch_depth"].where(is_large),
        "cleared_fraction": nuclei["clearing"] > CLEARED_MIN_CLEARING,
        "pallor": nuclei["pallor"],
    }
    if area_column:
        columns = {"area": np.log(nuclei[area_column])} | columns
    return pd.DataFrame(columns, dtype=float)


def compute_steps(
    values: pd.DataFrame, comparisons: Mapping[str, Comparison], spreads: Mapping[str, float]
) -> pd.DataFrame:
    """Return by how many steps each row of measure `values` exceeds normal, at least 0."""
    normal = {measure: comparisons[measure].normal for measure in values}
    if "area" in normal:
        normal["area"] = np.log(normal["area"])
    steps = (values.to_numpy(float) - list(normal.values())) / [spreads[name] for name in normal]
    return pd.DataFrame(np.fmax(steps, 0), values.index, values.columns)  # NaN becomes 0


def build_judgements(
    steps: pd.Series, overrides: Mapping[str, bool]
) -> tuple[CriterionResult, ...]:
    return tuple(
        CriterionResult(
            criterion,
            Explanation.from_additive_terms(
                STEP_SCALE, steps[_select_measures(criterion, steps.index)].to_dict()
            ),
            overrides.get(criterion.key),
        )
        for criterion in CRITERIA
    )


def score_areas(steps: pd.DataFrame) -> pd.DataFrame:
    """Return the `points` and `total_steps` of small areas of a field or slide, a row each.

    Stroma and inflammation imitate the other two criteria in a small area, so an area without the
    point for size and shape gets at most 1. So does one whose points rest on shape alone.
    """
    has_point = [
        steps[_select_measures(criterion, steps.columns)].sum(axis=1) >= POINT_STEPS
        for criterion in CRITERIA
    ]
    points = np.sum(has_point, axis=0)
    is_specific = (steps.filter(_SPECIFIC_MEASURES) > RAISED_STEPS).any(axis=1)
    points = np.where(has_point[0] & is_specific, points, np.minimum(points, 1))
    return pd.DataFrame({"points": points, "total_steps": steps.sum(axis=1)}, steps.index)


def _select_measures(criterion: Criterion, available: Iterable[str]) -> list[str]:
    return [measure for measure in criterion.measures if measure in set(available)]


REFERENCE_FILE = BUNDLED_MODELS / "nuclear-score" / "reference.json"


class Reference(Record):
    segmenter: str
    means: dict[str, float]  # by measure; `area` is the logarithm of µm²
    spreads: dict[str, float]  # the standard deviation between fields
    quantiles: dict[str, list[float]]  # evenly spaced, so they stand in for the nuclei in a chart

    @property
    def area_um2(self) -> float:
        return math.exp(self.means["area"])


@functools.cache
def load_reference() -> Reference:
    return Reference.model_validate_json(REFERENCE_FILE.read_bytes())


@functools.cache
def compute_rule_digest() -> str:
    rule = (CRITERIA, RAISED_STEPS, POINT_STEPS, OVERLAP_MIN_CONTACT, CLEARED_MIN_CLEARING)
    return hashlib.sha256(repr((rule, load_reference())).encode()).hexdigest()
