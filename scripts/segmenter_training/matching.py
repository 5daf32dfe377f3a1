"""How well one label image matches another: AJI, panoptic quality, Dice and counts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Match:
    aji: float
    panoptic_quality: float
    dice: float
    recall: float  # of nuclei, paired at IoU above 0.5
    precision: float


def match_instances(truth: np.ndarray, found: np.ndarray) -> Match:
    """Score `found` against `truth`, from one table of overlaps.

    AJI follows Kumar 2017: each true nucleus takes the found one of highest IoU, and found
    nuclei that none took count against it. Panoptic quality pairs nuclei at IoU above 0.5.
    """
    if not truth.any():
        raise ValueError("The true labels hold no nucleus, so the scores are undefined.")
    if not found.any():
        return Match(0.0, 0.0, 0.0, 0.0, 0.0)
    pixels = np.ones(truth.size, np.int32)
    table = sparse.coo_array((pixels, (truth.ravel(), found.ravel()))).toarray()
    true_areas, found_areas = table.sum(axis=1)[1:], table.sum(axis=0)[1:]
    overlap = table[1:, 1:][true_areas > 0][:, found_areas > 0]
    true_areas, found_areas = true_areas[true_areas > 0], found_areas[found_areas > 0]
    union = true_areas[:, None] + found_areas - overlap
    iou = overlap / union

    hit = overlap.any(axis=1)
    partner = iou.argmax(axis=1)[hit]
    unmatched_px = true_areas[~hit].sum() + np.delete(found_areas, partner).sum()
    return Match(
        aji=float(overlap[hit, partner].sum() / (union[hit, partner].sum() + unmatched_px)),
        panoptic_quality=float(2 * iou[iou > 0.5].sum() / (len(true_areas) + len(found_areas))),
        dice=float(2 * overlap.sum() / (true_areas.sum() + found_areas.sum())),
        recall=float((iou > 0.5).sum() / len(true_areas)),
        precision=float((iou > 0.5).sum() / len(found_areas)),
    )
