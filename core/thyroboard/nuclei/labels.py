"""Index a label image by nucleus, and convert between labels and outlines."""

from dataclasses import dataclass

import numba
import numpy as np
import pandas as pd
import shapely

from thyroboard.errors import InputError

_MAX_UINT16_HEIGHT_PX = 510  # no pixel is then deeper than 255, whose square fits in 16 bits


@dataclass(frozen=True)
class LabelImage:
    labels: np.ndarray  # int32, 0 for background
    ids: np.ndarray  # each nucleus's label as the caller gave it
    boxes: np.ndarray  # a row (label, top, bottom, left, right) a nucleus
    depth_px2: np.ndarray  # squared distance to the nearest pixel outside the nucleus

    @classmethod
    def of(cls, labels: np.ndarray) -> LabelImage:
        if labels.ndim != 2 or labels.dtype.kind not in "iub":
            raise InputError(
                "Labels must be a two-dimensional array of integers, 0 or more; "
                f"labels has shape {labels.shape} and dtype {labels.dtype}."
            )
        if (min_label := labels.min(initial=0)) < 0:
            raise InputError(f"Labels must be integers, 0 or more; the minimum is {min_label}.")
        ids = None
        if labels.max(initial=0) > labels.size:  # too sparse to index a table by
            ids = np.union1d(np.zeros(1, labels.dtype), labels)
            labels = np.searchsorted(ids, labels)
        labels = np.require(labels, np.int32, ["C", "W"])
        boxes = _find_boxes(labels)
        present = boxes[:, 0] if ids is None else ids[boxes[:, 0]]
        max_height_px = (boxes[:, 2] - boxes[:, 1]).max(initial=0)
        is_shallow = max_height_px <= _MAX_UINT16_HEIGHT_PX
        depth_px2 = np.zeros(labels.shape, np.uint16 if is_shallow else np.int32)
        _fill_depths(labels, boxes, depth_px2)
        return cls(labels, present, boxes, depth_px2)

    @property
    def index(self) -> pd.Index:
        """The index of a table with one row for each nucleus."""
        return pd.Index(self.ids.astype(np.int64), name="label")


@numba.njit(cache=True, nogil=True)
def fill_holes(labels: np.ndarray) -> None:
    """Fill the holes in each nucleus, in place, because a pseudoinclusion is part of it."""
    for label, top, bottom, left, right in _find_boxes(labels):
        window = labels[top:bottom, left:right]
        if not _has_broken_row(window, label):
            continue
        height, width = window.shape
        enclosed = np.ones((height + 2, width + 2), np.bool_)
        enclosed[0, 0], pending = False, [(0, 0)]
        while pending:
            y, x = pending.pop()
            for near_y, near_x in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                if (
                    0 <= near_y < height + 2
                    and 0 <= near_x < width + 2
                    and enclosed[near_y, near_x]
                ):
                    in_window = 0 < near_y <= height and 0 < near_x <= width
                    if not in_window or window[near_y - 1, near_x - 1] != label:
                        enclosed[near_y, near_x] = False
                        pending.append((near_y, near_x))
        for y in range(height):
            for x in range(width):
                if enclosed[y + 1, x + 1]:
                    window[y, x] = label


@numba.njit(cache=True, nogil=True)
def _has_broken_row(window: np.ndarray, label: int) -> bool:
    """Return whether some row has several runs of `label`, as a row through a hole must."""
    for y in range(window.shape[0]):
        run_count = int(window[y, 0] == label)
        for x in range(1, window.shape[1]):
            run_count += window[y, x] == label and window[y, x - 1] != label
        if run_count > 1:
            return True
    return False


@numba.njit(cache=True, nogil=True)
def _find_boxes(labels: np.ndarray) -> np.ndarray:
    boxes = np.zeros((labels.max() + 1, 5), np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = labels[y, x]
            if label == 0:
                continue
            if boxes[label, 0] == 0:
                boxes[label, 0], boxes[label, 1], boxes[label, 3] = label, y, x
            boxes[label, 2] = y + 1
            boxes[label, 3] = min(boxes[label, 3], x)
            boxes[label, 4] = max(boxes[label, 4], x + 1)
    return boxes[boxes[:, 0] > 0]


@numba.njit(cache=True, nogil=True)
def _fill_depths(labels: np.ndarray, boxes: np.ndarray, depth_px2: np.ndarray) -> None:
    """Write an exact squared distance transform, in which other nuclei count as background."""
    for row in range(len(boxes)):
        label, top, bottom, left, right = boxes[row]
        height, width = bottom - top, right - left
        vertical = np.zeros((height + 2, width + 2), np.int32)
        for y in range(height):
            for x in range(width):
                if labels[top + y, left + x] == label:
                    vertical[y + 1, x + 1] = vertical[y, x + 1] + 1
        for y in range(height, 0, -1):
            for x in range(1, width + 1):
                vertical[y, x] = min(vertical[y, x], vertical[y + 1, x] + 1)
            for x in range(1, width + 1):
                best, step = vertical[y, x] ** 2, 1
                while step**2 < best:
                    nearer = min(vertical[y, x - step], vertical[y, x + step])
                    best, step = min(best, step**2 + nearer**2), step + 1
                if best:
                    depth_px2[top + y - 1, left + x - 1] = best


@dataclass(frozen=True)
class Trace:
    """All outlines end to end, clockwise, through the middle of each outer pixel side."""

    points: np.ndarray  # (x, y)
    touching: np.ndarray  # whether another nucleus lies just beyond the point
    starts: np.ndarray  # where each outline begins, and where the last ends

    def to_polygons(self, stretch: tuple[float, float] = (1.0, 1.0)) -> np.ndarray:
        owners = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        if not len(owners):
            return np.empty(0, object)
        return shapely.polygons(shapely.linearrings(self.points * stretch, indices=owners))


def trace_outlines(nuclei: LabelImage) -> Trace:
    return Trace(*_trace_boundaries(nuclei.labels, nuclei.depth_px2, nuclei.boxes))


@numba.njit(cache=True, nogil=True)
def _label_at(labels: np.ndarray, y: int, x: int) -> int:
    return labels[y, x] if 0 <= y < labels.shape[0] and 0 <= x < labels.shape[1] else 0


@numba.njit(cache=True, nogil=True)
def _trace_boundaries(
    labels: np.ndarray, depth_px2: np.ndarray, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    max_count = 0
    for value in depth_px2.ravel():
        max_count += 4 * (value == 1)
    points, touching = np.empty((max_count, 2)), np.empty(max_count, np.bool_)
    starts, count = np.zeros(len(boxes) + 1, np.int64), 0
    for row in range(len(boxes)):
        label, top, bottom, left, right = boxes[row]
        # Rise from the deepest pixel, so that a stray speck of the same label is not taken.
        deepest = first_y = first_x = 0
        for y in range(top, bottom):
            for x in range(left, right):
                if labels[y, x] == label and depth_px2[y, x] > deepest:
                    deepest, first_y, first_x = depth_px2[y, x], y, x
        while True:
            while _label_at(labels, first_y - 1, first_x) == label:
                first_y -= 1
            count, turns, highest_y, highest_x = starts[row], 0, first_y, first_x
            y, x, out_y, out_x = first_y, first_x, -1, 0
            while count == starts[row] or (y, x, out_y, out_x) != (first_y, first_x, -1, 0):
                points[count, 0], points[count, 1] = x + (1 + out_x) / 2, y + (1 + out_y) / 2
                beyond = _label_at(labels, y + 2 * out_y, x + 2 * out_x)
                touching[count] = _label_at(labels, y + out_y, x + out_x) > 0 or 0 < beyond != label
                count += 1
                if y < highest_y:
                    highest_y, highest_x = y, x
                on_y, on_x = out_x, -out_y
                if _label_at(labels, y + on_y + out_y, x + on_x + out_x) == label:
                    y, x, out_y, out_x = y + on_y + out_y, x + on_x + out_x, -on_y, -on_x
                    turns -= 1
                elif _label_at(labels, y + on_y, x + on_x) == label:
                    y, x = y + on_y, x + on_x
                else:
                    out_y, out_x = on_y, on_x
                    turns += 1
            if turns > 0:
                break
            first_y, first_x = highest_y, highest_x  # that was a hole: go on from above it
        starts[row + 1] = count
    return points[:count], touching[:count], starts
