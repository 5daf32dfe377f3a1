"""Select each field's nuclei after the user's corrections, and score them against normal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Final

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from thyroboard.estimators.image_kind import find_unconfirmed_mismatch
from thyroboard.histology.score import (
    MIN_NUCLEUS_COUNT,
    Comparison,
    Limitation,
    Score,
    build_judgements,
    build_measure_table,
    compute_steps,
    load_reference,
    score_areas,
)
from thyroboard.nuclei.morphology import measure_crowding
from thyroboard.schema.assessment import Correction, ImageKind, Mark, Override, Record, Region
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study


class HistologySettings(Record):
    controls: tuple[str, ...] = ()  # digests of the sources that show normal follicular cells
    same_zoom: bool = False  # all fields were taken at one zoom, so their pixels compare
    beside: str | None = None  # the digest of a feature model to set beside a deep one
    checklist: dict[str, str] = {}  # the pathologist's entries; see `who.ITEMS`
    blind_score: str | None = None  # their nuclear score, if given before the software's was shown
    shown: bool = False  # whether the software's has been


class ExclusionReason(StrEnum):
    OUTSIDE = "outside the drawn region"
    DROPPED = "dropped by the user"
    CUT = "cut by the edge"
    MERGED = "merged with another"
    STROMA = "stromal or on its own"
    LYMPHOCYTE = "lymphocyte"
    SLIVER = "sliver of a nucleus"
    SMALL = "under half the median area"
    LARGE = "over twice the median area"
    LONG = "over 2.5 times as long as wide"


def select_nuclei(
    nuclei: pd.DataFrame, corrections: Sequence[Correction], is_control: bool
) -> pd.DataFrame:
    """Add `role` (tumour, control or empty), and two reasons that are empty where a nucleus counts:
    `left_out` of Böhland's features and `left_out_of_score`.
    """
    role = _assign_roles(nuclei, corrections, is_control)
    marks = _apply_marks(nuclei, corrections)
    common = np.select(
        [role == "", marks < 0, nuclei["cut"]],
        [ExclusionReason.OUTSIDE, ExclusionReason.DROPPED, ExclusionReason.CUT],
        "",
    ).astype(object)
    features, score = common.copy(), common.copy()
    lonely = _find_isolated(nuclei)
    # Tumour and control are each judged against their own typical nucleus.
    for group in ("tumour", "control"):
        open_ = (role == group) & (common == "")
        if open_.any():
            features[open_] = _filter_for_features(nuclei[open_])
            score[open_] = _filter_for_score(nuclei[open_], lonely[open_])
    score[(marks > 0) & (role != "")] = ""
    return nuclei.assign(
        role=role, left_out=features.astype(str), left_out_of_score=score.astype(str)
    )


def _assign_roles(
    nuclei: pd.DataFrame, corrections: Sequence[Correction], is_control: bool
) -> np.ndarray:
    regions = [c for c in corrections if isinstance(c, Region)]
    whole = "control" if is_control else "tumour"
    role = np.full(len(nuclei), "" if any(r.role == whole for r in regions) else whole, object)
    for region in regions:
        polygon = shapely.make_valid(shapely.Polygon(region.points), method="structure")
        role[shapely.contains_xy(polygon, nuclei["x_px"].to_numpy(), nuclei["y_px"].to_numpy())] = (
            region.role
        )
    return role


def _apply_marks(nuclei: pd.DataFrame, corrections: Sequence[Correction]) -> np.ndarray:
    """Return 1 for each nucleus that the user kept, -1 for each dropped, and otherwise 0."""
    state = np.zeros(len(nuclei), int)
    if marks := [c for c in corrections if isinstance(c, Mark)]:
        tree = shapely.STRtree(nuclei["outline"].to_numpy())
        for mark in marks:
            state[tree.query(shapely.Point(mark.point), "intersects")] = 1 if mark.keep else -1
    return state


def _filter_for_features(nuclei: pd.DataFrame) -> np.ndarray:
    size = nuclei["area_px"] / nuclei["area_px"].median()
    return np.select(
        [size < 0.5, size > 2, nuclei["elongation"] > 1 / 0.4],
        [ExclusionReason.SMALL, ExclusionReason.LARGE, ExclusionReason.LONG],
        "",
    )


def _filter_for_score(nuclei: pd.DataFrame, lonely: np.ndarray) -> np.ndarray:
    """Keep follicular nuclei however large or long. No rule needs the scale."""
    area, width, long, density = (
        nuclei[name].to_numpy() for name in ("area_px", "width_px", "elongation", "density")
    )
    # Well above the median, so that it is a follicular nucleus even among many lymphocytes.
    typical_area, typical_width = np.quantile(area, 0.7), np.quantile(width, 0.7)
    typical_density = np.median(density[area >= typical_area])
    return np.select(
        [
            (area > 1.7 * typical_area) & (long > 1.5) & (nuclei["solidity"] < 0.85),
            lonely | (long > 3.5) | ((long > 2) & (width < 0.65 * typical_width)),
            (area < 0.62 * typical_area) & (long < 1.4) & (density > 1.15 * typical_density),
            area < 0.35 * typical_area,
        ],
        [
            ExclusionReason.MERGED,
            ExclusionReason.STROMA,
            ExclusionReason.LYMPHOCYTE,
            ExclusionReason.SLIVER,
        ],
        "",
    )


def _find_isolated(nuclei: pd.DataFrame) -> np.ndarray:
    """Flag nuclei without two neighbours within a few widths, as follicular cells have."""
    if nuclei.empty:
        return np.zeros(0, bool)
    centres = nuclei[["x_px", "y_px"]].to_numpy()
    second_nearest_px = KDTree(centres).query(centres, k=3)[0][:, 2]
    return second_nearest_px > 3 * np.maximum(
        nuclei["width_px"].to_numpy(), nuclei["width_px"].median()
    )


MIN_REASSURING_COUNT = 40
MIN_FOCAL_FRACTION = 0.05  # of a field's neighbourhoods, or of a slide's tiles
_MIN_REASSURING_SHARPNESS = 0.47  # about a Gaussian blur of 0.4 µm
_MIN_FOLLICULAR_FRACTION = 0.6
_MIN_AREA_UM2 = 14.0  # three steps below the reference, and about a lymphocyte
_MIN_NEIGHBOURHOOD_COUNT = 50


def find_limitations(
    nuclei: pd.DataFrame, measures: pd.DataFrame, comparisons: dict[str, Comparison]
) -> tuple[Limitation, ...]:
    """Return what prevents a reassuring score.

    `nuclei` are all of a field's tumour nuclei, and `measures` has a row for each scored one.
    """
    reasons = nuclei["left_out_of_score"]
    scored = nuclei[reasons == ""]
    eligible_count = (~reasons.isin([ExclusionReason.CUT, ExclusionReason.DROPPED])).sum()
    neighbourhoods = _split_neighbourhoods(scored[["x_px", "y_px"]].to_numpy())
    steps = compute_steps(
        measures.groupby(neighbourhoods).mean(), comparisons, load_reference().spreads
    )
    is_focal = len(steps) > 1 and (score_areas(steps)["points"] >= 2).mean() >= MIN_FOCAL_FRACTION
    applies = {
        Limitation.LITTLE_EPITHELIUM: len(scored) < _MIN_FOLLICULAR_FRACTION * eligible_count,
        Limitation.TINY_NUCLEI: scored["area_um2"].median() < _MIN_AREA_UM2,
        Limitation.FOCAL_CHANGE: is_focal,
        Limitation.SOFT_FOCUS: scored["sharpness"].median() < _MIN_REASSURING_SHARPNESS,
        Limitation.FEW_NUCLEI: len(scored) < MIN_REASSURING_COUNT,
    }
    return tuple(limitation for limitation in applies if applies[limitation])


def _split_neighbourhoods(centres_px: np.ndarray) -> np.ndarray:
    """Return a neighbourhood number for each centre, by halving along the longer side."""
    numbers = np.zeros(len(centres_px), int)
    pending = [np.arange(len(centres_px))]
    while pending:
        indices = pending.pop()
        if len(indices) < 2 * _MIN_NEIGHBOURHOOD_COUNT:
            numbers[indices] = indices[0]
            continue
        points = centres_px[indices]
        middle = len(indices) // 2
        order = indices[np.argpartition(points[:, np.ptp(points, axis=0).argmax()], middle)]
        pending += [order[:middle], order[middle:]]
    return numbers


@dataclass(frozen=True, eq=False)
class SectionField:
    source: Source
    nuclei: pd.DataFrame
    is_control: bool
    rejection: str | None
    is_other_kind: bool = False  # the obstacle is the image's kind, which the user can overrule
    score: Score | None = None

    def select_scored(self, role: str) -> pd.DataFrame:
        """Return the nuclei of `role` that count towards the score."""
        return self.nuclei[(self.nuclei["role"] == role) & (self.nuclei["left_out_of_score"] == "")]

    @cached_property
    def kept(self) -> pd.DataFrame:
        """The tumour nuclei that count towards Böhland's features."""
        return self.nuclei[(self.nuclei["role"] == "tumour") & (self.nuclei["left_out"] == "")]


@dataclass(frozen=True, eq=False)
class SectionAnalysis:
    fields: list[SectionField]
    control: pd.DataFrame | None  # the patient's normal nuclei, where there are enough
    control_offered: bool

    @property
    def tumour_fields(self) -> list[SectionField]:
        return [field for field in self.fields if not field.is_control]

    @property
    def control_rejection(self) -> str | None:
        """Why an image that holds a control cannot be used, if one cannot."""
        return next((f.rejection for f in self.fields if f.is_control and f.rejection), None)

    @property
    def lead(self) -> SectionField | None:
        """The field that scores highest: the change is often patchy."""
        ranked = [(field.score.rank, i) for i, field in enumerate(self.fields) if field.score]
        return self.fields[max(ranked)[1]] if ranked else None


def analyze_fields(study: Study) -> SectionAnalysis:
    settings = HistologySettings(**study.settings)
    fields = [
        _select_field_nuclei(source, study, source.digest in settings.controls)
        for source in study.sources
    ]
    normal = [
        f.select_scored("control").assign(source=f.source.digest) for f in fields if not f.rejection
    ]
    control = pd.concat(normal) if sum(map(len, normal)) >= MIN_NUCLEUS_COUNT else None
    offered = any(f.is_control or (f.nuclei["role"] == "control").any() for f in fields)
    return SectionAnalysis(
        [_score_field(field, control, study, settings) for field in fields], control, offered
    )


def _select_field_nuclei(source: Source, study: Study, is_control: bool) -> SectionField:
    evidence = study.evidence[source.digest]
    corrections = [c for c in study.corrections if c.source == source.digest]
    nuclei = select_nuclei(evidence.objects, corrections, is_control)
    # As in the paper, crowding is among the nuclei that pass its filter.
    kept = nuclei[nuclei["left_out"] == ""]
    crowding = measure_crowding(kept[["x_px", "y_px"]].to_numpy(), kept["area_px"].to_numpy())
    nuclei = nuclei.join(
        pd.DataFrame(crowding, kept.index).rename(columns={"nearest": "nearest_px"})
    )
    mpp = source.mpp or np.nan
    nuclei = nuclei.assign(
        area_um2=nuclei["area_px"] * mpp**2,
        perimeter_um=nuclei["perimeter_px"] * mpp,
        nearest_um=nuclei["nearest_px"] * mpp,
    )
    mismatch = find_unconfirmed_mismatch(evidence.facts, ImageKind.SECTION, corrections)
    return SectionField(source, nuclei, is_control, mismatch or evidence.rejection, bool(mismatch))


def _score_field(
    field: SectionField, control: pd.DataFrame | None, study: Study, settings: HistologySettings
) -> SectionField:
    if field.is_control or field.rejection:
        return field
    tumour = field.select_scored("tumour")
    if len(tumour) < MIN_NUCLEUS_COUNT:
        reason = (
            f"Too few follicular nuclei: {len(tumour)} of the {MIN_NUCLEUS_COUNT} that a score "
            "needs. Choose a larger or more cellular field or region."
        )
        return replace(field, rejection=reason)
    overrides = {
        c.finding: c.present
        for c in study.corrections
        if isinstance(c, Override) and c.source == field.source.digest
    }
    reference = load_reference()
    area = _compare_area(field.source, tumour, control, settings.same_zoom)
    measures = build_measure_table(tumour, area.column if area else None)
    values = measures.mean()
    comparisons = {"area": area} if area else {}
    if control is None:
        normal = {name: reference.means[name] for name in values.index if name != "area"}
    else:
        normal = build_measure_table(control, None).mean().to_dict()
    against: Final = "reference" if control is None else "control"
    comparisons |= {name: Comparison(name, values[name], normal[name], against) for name in normal}
    steps = compute_steps(values.to_frame().T, comparisons, reference.spreads).iloc[0]
    limitations = find_limitations(
        field.nuclei[field.nuclei["role"] == "tumour"], measures, comparisons
    )
    return replace(field, score=Score(comparisons, build_judgements(steps, overrides), limitations))


def _compare_area(
    source: Source, tumour: pd.DataFrame, control: pd.DataFrame | None, same_zoom: bool
) -> Comparison | None:
    """Compare areas in µm² given two scales, in pixels given one zoom, or with the reference."""
    if control is not None:
        at_this_zoom = control if same_zoom else control[control["source"] == source.digest]
        for column, normal in (("area_um2", control), ("area_px", at_this_zoom)):
            areas = normal[column].dropna()
            if len(areas) >= MIN_NUCLEUS_COUNT and tumour[column].notna().all():
                value = _compute_geometric_mean(tumour[column])
                return Comparison(column, value, _compute_geometric_mean(areas), "control")
    if source.mpp:
        value = _compute_geometric_mean(tumour["area_um2"])
        return Comparison("area_um2", value, load_reference().area_um2)
    return None


def _compute_geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values.to_numpy(float)).mean()))
