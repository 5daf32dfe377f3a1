"""Select each field's assessable nuclei, and apply the user's review to their grooves."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import shapely
from pydantic import Field
from scipy.spatial import KDTree

from thyroboard.cytology.detection import FieldDetections, assign_detection_scores
from thyroboard.cytology.grooves import load_groove_rule
from thyroboard.errors import InputError
from thyroboard.estimators.image_kind import find_unconfirmed_mismatch
from thyroboard.schema.assessment import (
    Correction,
    ImageKind,
    Mark,
    NucleusDecision,
    Record,
    SignOff,
)
from thyroboard.schema.source import Source
from thyroboard.schema.study import Evidence, Study

Stain = Literal["pap", "he", "romanowsky"]
STAINS: dict[Stain, str] = {"pap": "Papanicolaou", "he": "H&E", "romanowsky": "Diff-Quik or MGG"}
THRESHOLD_REACH = 4.0
_SPELLINGS: dict[Stain, tuple[str, ...]] = {
    "pap": ("pap", "papanicolaou"),
    "he": ("he", "hande"),
    "romanowsky": ("romanowsky", "diffquik", "diffquick", "dq", "mgg", "giemsa"),
}


class CytologySettings(Record):
    stain: Stain | None = None  # no default: the same share means different things on each
    # A nucleus that scores this or more is a candidate.
    threshold: float = Field(default=0.0, ge=-THRESHOLD_REACH, le=THRESHOLD_REACH)


def parse_stain(name: str) -> Stain:
    for stain, spellings in _SPELLINGS.items():
        if re.sub(r"[\W_]", "", name.casefold()) in spellings:
            return stain
    raise InputError(f"The stain must be pap, he or romanowsky, not “{name}”.")


_LYMPHOCYTE_UM = 5.5
_DARKEST = 50  # mean grey level
_MIN_SHARPNESS = 0.47
_MIN_FOCUS = 2.3  # set on the tuning half of models/grooves/ptc_smear_labels.csv
_MAX_CONTACT = 0.55  # of the outline; nuclei in a flat sheet touch less


class ExclusionReason(StrEnum):
    DROPPED = "dropped by the user"
    CUT = "cut by the edge"
    LYMPHOCYTE = "lymphocyte-sized"
    DEBRIS = "too large for one nucleus"
    OVERLAPPED = "overlapped"
    LOBED = "lobed or smeared, like a neutrophil"
    ALONE = "in no group, like a macrophage"
    DARK = "too dark to show any detail"
    BLURRED = "blurred"


def find_exclusion_reasons(nuclei: pd.DataFrame, mpp: float | None) -> np.ndarray:
    """Return each nucleus's exclusion reason, which is empty if it is assessable."""
    if nuclei.empty:
        return np.empty(0, str)
    diameter_px = 2 * np.sqrt(nuclei["area_px"].to_numpy() / np.pi)
    # Well above the median, so that it is a follicular nucleus even among many lymphocytes.
    typical_px = np.quantile(diameter_px, 0.7)
    small = (diameter_px < 0.66 * typical_px) | (diameter_px * (mpp or np.inf) < _LYMPHOCYTE_UM)
    misshapen = (nuclei["solidity"] < 0.9) | (nuclei["elongation"] > 2.5)
    doubled = (diameter_px > 1.1 * typical_px) & (nuclei["solidity"] < 0.935)
    blurred = nuclei["sharpness"] < _MIN_SHARPNESS
    if "focus" in nuclei:  # evidence stored by version 0.1.0 lacks the column
        blurred |= nuclei["focus"] < _MIN_FOCUS
    reasons = {
        ExclusionReason.CUT: nuclei["cut"],
        ExclusionReason.LYMPHOCYTE: small,
        ExclusionReason.DEBRIS: diameter_px > 1.6 * typical_px,
        ExclusionReason.OVERLAPPED: doubled | (nuclei["contact"] > _MAX_CONTACT),
        ExclusionReason.LOBED: misshapen,
        ExclusionReason.DARK: nuclei["brightness"] < _DARKEST,
        ExclusionReason.BLURRED: blurred,
        ExclusionReason.ALONE: _find_isolated(nuclei, np.maximum(diameter_px, typical_px), small),
    }
    return np.select(list(reasons.values()), list(reasons), "")


def _find_isolated(nuclei: pd.DataFrame, diameter_px: np.ndarray, small: np.ndarray) -> np.ndarray:
    """Flag isolated nuclei: follicular cells cohere, and a macrophage has wide cytoplasm."""
    centres = nuclei[["x_px", "y_px"]].to_numpy()
    return KDTree(centres[~small]).query(centres, k=3)[0][:, 2] > 2.1 * diameter_px


_USUAL_DIAMETER_PX = 30


class FindingStatus(StrEnum):
    NONE = ""
    CANDIDATE = "candidate"
    CONFIRMED = "confirmed"
    ADDED = "added"  # by the user, where the software saw none
    REJECTED = "rejected"


class Decision(IntEnum):
    """The user's own answer to whether one nucleus is grooved."""

    NO = -1
    UNDECIDED = 0
    YES = 1
    DROPPED = 2


COUNTED_AS_GROOVED = (FindingStatus.CANDIDATE, FindingStatus.CONFIRMED, FindingStatus.ADDED)


@dataclass(frozen=True, eq=False)
class SmearField:
    """`nuclei` gains `score`, `left_out`, the status of `grooves` and `pseudoinclusions`, the
    user's `groove_decision`, and the software's own `software_counted` and `software_grooved`.
    """

    source: Source
    nuclei: pd.DataFrame
    rejection: str | None
    signed_off: bool
    finds: FieldDetections | None  # a trained detector's, where one is used
    is_other_kind: bool = False  # the obstacle is the image's kind, which the user can overrule

    @cached_property
    def counted(self) -> pd.DataFrame:
        return self.nuclei[self.nuclei["left_out"] == ""]

    @cached_property
    def grooved(self) -> pd.DataFrame:
        return self.counted[self.counted["grooves"].isin(COUNTED_AS_GROOVED)]


def read_fields(study: Study, finds: dict[str, FieldDetections] | None = None) -> list[SmearField]:
    """Apply the corrections to each field. `finds`, by source digest, replace the rule's scores."""
    threshold = CytologySettings(**study.settings).threshold
    return [
        _review_field(
            source,
            study.evidence[source.digest],
            [c for c in study.corrections if c.source == source.digest],
            threshold,
            (finds or {}).get(source.digest),
        )
        for source in study.sources
    ]


def _review_field(
    source: Source,
    evidence: Evidence,
    corrections: Sequence[Correction],
    threshold: float,
    finds: FieldDetections | None,
) -> SmearField:
    found, rule = evidence.objects, load_groove_rule()
    mismatch = find_unconfirmed_mismatch(evidence.facts, ImageKind.SMEAR, corrections)
    rejection = mismatch or evidence.rejection
    if rejection:
        found, corrections = found[:0], ()
    scores = rule.compute_scores(found) if finds is None else assign_detection_scores(found, finds)
    nuclei = found.assign(score=scores, left_out=find_exclusion_reasons(found, source.mpp))
    nuclei["software_counted"] = nuclei["left_out"] == ""
    nuclei = _with_missed(nuclei, corrections)
    flags = {
        "grooves": nuclei["software_counted"] & (nuclei["score"] >= threshold),
        "pseudoinclusions": nuclei["software_counted"]
        & (nuclei["inclusion_contrast"] >= rule.inclusion_contrast),
    }
    signed_off = next((c.done for c in reversed(corrections) if isinstance(c, SignOff)), False)
    reasons, verdicts = _apply_decisions(nuclei, corrections)
    # A sign-off is no decision on any one nucleus: whoever reviews only the candidates and then
    # signs off misses the same grooves as the score.
    nuclei["groove_decision"] = np.where(
        reasons == ExclusionReason.DROPPED, Decision.DROPPED, verdicts["grooves"]
    )
    if signed_off:
        verdicts["grooves"][verdicts["grooves"] == 0] = -1
    statuses = {name: _assign_statuses(flags[name].to_numpy(), verdicts[name]) for name in flags}
    nuclei = nuclei.assign(left_out=reasons, software_grooved=flags["grooves"], **statuses)
    return SmearField(source, nuclei, rejection, signed_off, finds, bool(mismatch))


def _with_missed(nuclei: pd.DataFrame, corrections: Sequence[Correction]) -> pd.DataFrame:
    """Add a disc of typical size wherever the user marked a nucleus that was not segmented."""
    radius_px = (
        np.sqrt(nuclei["area_px"].median() / np.pi) if len(nuclei) else _USUAL_DIAMETER_PX / 2
    )
    tree = shapely.STRtree(nuclei["outline"].to_numpy())
    discs: list[shapely.Polygon] = []
    for correction in corrections:
        if isinstance(correction, NucleusDecision) and correction.present:
            point = shapely.Point(correction.point)
            if not len(tree.query(point, "intersects")) and not any(map(point.intersects, discs)):
                discs.append(point.buffer(radius_px))
    if not discs:
        return nuclei
    centres = shapely.get_coordinates(shapely.centroid(discs))
    missed = pd.DataFrame(
        {"outline": discs, "x_px": centres[:, 0], "y_px": centres[:, 1]},
        pd.RangeIndex(len(discs), name="label") + nuclei.index.to_numpy().max(initial=0) + 1,
    )
    facts = {
        "area_px": discs[0].area,
        "left_out": ExclusionReason.DROPPED,
        "software_counted": False,
    }
    return pd.concat([nuclei, missed.assign(**facts)])


def _apply_decisions(
    nuclei: pd.DataFrame, corrections: Sequence[Correction]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the exclusion reasons, and the decisions: 1 present, -1 absent and 0 undecided."""
    own_reasons = nuclei["left_out"].to_numpy(object)
    kept = np.zeros(len(nuclei), int)
    verdicts = {name: np.zeros(len(nuclei), int) for name in ("grooves", "pseudoinclusions")}
    tree = shapely.STRtree(nuclei["outline"].to_numpy())
    for correction in corrections:
        if isinstance(correction, Mark | NucleusDecision):
            row = np.sort(tree.query(shapely.Point(correction.point), "intersects"))[:1]
            if isinstance(correction, Mark):
                kept[row] = 1 if correction.keep else -1
            else:
                verdicts[correction.finding][row] = 1 if correction.present else -1
                if correction.present:  # so it can be judged, unless it is dropped later
                    kept[row] = kept[row].clip(0)
    judged = (kept > 0) | (verdicts["grooves"] > 0) | (verdicts["pseudoinclusions"] > 0)
    return np.select([kept < 0, judged], [ExclusionReason.DROPPED, ""], own_reasons).astype(
        str
    ), verdicts


def _assign_statuses(flagged: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    return np.select(
        [flagged & (verdicts > 0), verdicts > 0, flagged & (verdicts < 0), flagged],
        [
            FindingStatus.CONFIRMED,
            FindingStatus.ADDED,
            FindingStatus.REJECTED,
            FindingStatus.CANDIDATE,
        ],
        FindingStatus.NONE,
    )
