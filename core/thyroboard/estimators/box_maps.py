"""Encode boxes as a detector's target maps, and decode its output maps, as in CenterNet.

Boxes are rows of left, top, right and bottom.
"""

from typing import NamedTuple

import cv2
import numpy as np

from thyroboard.stats.logistic import compute_logistic

CELL_PX = 4
_UNIT_PX = 16  # of the distances, so that their logarithms start near 0
_MIN_CONFIDENCE = 0.01


class Detections(NamedTuple):
    boxes: np.ndarray
    confidences: np.ndarray  # from the highest down


def build_target_maps(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Encode `boxes` as training targets of `shape`: heat, four log distances and a weight."""
    maps = np.zeros((*shape[:2], 6), np.float32)
    for left, top, right, bottom in boxes:
        column, row = int((left + right) / 2 / CELL_PX), int((top + bottom) / 2 / CELL_PX)
        if not (0 <= row < shape[0] and 0 <= column < shape[1]):
            continue
        sigma = max(np.sqrt((right - left) * (bottom - top)) / CELL_PX / 5, 0.6)
        radius = int(3 * sigma) + 1
        window = np.s_[
            max(row - radius, 0) : min(row + radius + 1, shape[0]),
            max(column - radius, 0) : min(column + radius + 1, shape[1]),
        ]
        rows, columns = np.mgrid[window]
        gaussian = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * sigma**2))
        y, x = (rows + 0.5) * CELL_PX, (columns + 0.5) * CELL_PX
        distances = np.dstack([x - left, y - top, right - x, bottom - y]).clip(1) / _UNIT_PX
        targets = np.dstack([gaussian, np.log(distances), gaussian * (gaussian > 0.4)])
        nearer = gaussian > maps[window][..., 0]
        maps[window][nearer] = targets[nearer]
    return maps


def decode_detections(maps: np.ndarray) -> Detections:
    heat = np.ascontiguousarray(maps[..., 0])
    confidences = compute_logistic(heat.astype(float))
    peaks = (heat == cv2.dilate(heat, np.ones((5, 5)))) & (confidences > _MIN_CONFIDENCE)
    rows, columns = np.nonzero(peaks)
    centres = (np.c_[columns, rows] + 0.5) * CELL_PX
    distances = _UNIT_PX * np.exp(maps[rows, columns, 1:].clip(-4, 4))
    order = np.argsort(-heat[peaks], kind="stable")
    boxes = np.c_[centres - distances[:, :2], centres + distances[:, 2:]]
    return Detections(boxes[order], confidences[peaks][order])
