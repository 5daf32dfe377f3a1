"""The nuclei in each view of the review gallery, in the form that `review.js` describes."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from pages.components.fields.scene import NucleusThumbnails
from thyroboard.cytology.analysis import SmearAnalysis
from thyroboard.cytology.fields import Decision, FindingStatus, SmearField
from thyroboard.cytology.measurement import LINE_COLUMNS

Item = dict[str, Any]
_LOOKAHEAD_COUNT = 100  # undecided nuclei sent ahead, so that fast typing never reaches the end
_STATUS_BY_DECISION = {
    Decision.UNDECIDED: "undecided",
    Decision.YES: "yes",
    Decision.NO: "no",
    Decision.DROPPED: "dropped",
}
_STATUS_BY_PSEUDOINCLUSION = {
    FindingStatus.CANDIDATE: "undecided",
    FindingStatus.CONFIRMED: "yes",
    FindingStatus.ADDED: "yes",
    FindingStatus.REJECTED: "no",
}


def build_views(reading: SmearAnalysis, shown: SmearField) -> dict[str, list[Item]]:
    """Return the sample of all fields, and the candidates of the `shown` field by score."""
    counted = shown.counted
    candidates = counted[counted["grooves"] != FindingStatus.NONE].sort_values(
        "score", ascending=False
    )
    inclusions = counted[counted["pseudoinclusions"] != FindingStatus.NONE]
    inclusions = inclusions.sort_values("inclusion_contrast", ascending=False)
    return {
        "sample": _build_sample_items(reading),
        "candidates": _build_items(shown, candidates, "grooves"),
        "pseudoinclusions": _build_items(shown, inclusions, "pseudoinclusions"),
    }


def _build_sample_items(reading: SmearAnalysis) -> list[Item]:
    queue = reading.tally.queue
    is_sent = np.cumsum(queue.decisions == Decision.UNDECIDED) <= _LOOKAHEAD_COUNT
    items: dict[int, Item] = {}
    for field_index, field in enumerate(reading.fields):
        indices = np.flatnonzero(is_sent & (queue.field_indices == field_index))
        caption = f", in image {field_index + 1}" if len(reading.fields) > 1 else ""
        nuclei = field.nuclei.loc[queue.labels[indices]]
        items.update(zip(indices, _build_items(field, nuclei, "grooves", caption), strict=True))
    return [items[index] for index in sorted(items)]


def _build_items(
    field: SmearField, nuclei: pd.DataFrame, finding: str, caption: str = ""
) -> list[Item]:
    if nuclei.empty:
        return []
    portraits = NucleusThumbnails("cytology", field.source, field.nuclei, 0.85)
    points = shapely.get_coordinates(shapely.point_on_surface(nuclei["outline"].to_numpy()))
    centres = np.tile(portraits.centres.loc[nuclei.index], len(LINE_COLUMNS) // 2)
    lines = ((nuclei[LINE_COLUMNS].to_numpy() - centres) / portraits.reach_px).round(
        3
    )  # from -1 to 1
    if finding == "grooves":
        statuses = nuclei["groove_decision"].map(_STATUS_BY_DECISION)
    else:
        statuses = nuclei[finding].map(_STATUS_BY_PSEUDOINCLUSION)
    has_line = nuclei["software_grooved"] & (finding == "grooves" and field.finds is None)
    return [
        {
            "source": field.source.digest,
            "label": label,
            "finding": finding,
            "status": status,
            "url": portraits.get_url(label),
            "point": point.tolist(),
            "line": line.tolist() if is_traced else [],
            "caption": caption,
        }
        for label, status, point, line, is_traced in zip(
            nuclei.index.tolist(), statuses, points, lines, has_line, strict=True
        )
    ]
