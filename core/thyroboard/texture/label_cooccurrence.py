"""Compute co-occurrence statistics for every object of a label image in one compiled loop."""

import numba
import numpy as np

STATISTICS = ("energy", "homogeneity", "dissimilarity", "correlation")


@numba.njit(cache=True, nogil=True)
def compute_label_cooccurrence(
    grey: np.ndarray, labels: np.ndarray, boxes: np.ndarray, distance_px: int
) -> np.ndarray:
    """Return `STATISTICS` for each row (label, top, bottom, left, right) of `boxes`.

    The matrix has 256 levels, is symmetric, and pools four directions. Both pixels of a pair lie
    in the object. As in scikit-image, a diagonal step is rounded to whole pixels, and a constant
    object has a correlation of 1. An object too small for any pair counts as constant.
    """
    diagonal = round(distance_px / np.sqrt(2.0))
    steps = ((0, distance_px), (diagonal, diagonal), (distance_px, 0), (diagonal, -diagonal))
    inverse_difference = 1.0 / (1.0 + np.arange(256.0) ** 2)
    # Stamping each cell with its object saves clearing the matrix for the next one.
    counts, stamps = np.zeros(256 * 256, np.int64), np.full(256 * 256, -1, np.int32)
    result = np.empty((len(boxes), 4))
    for row in range(len(boxes)):
        label, top, bottom, left, right = boxes[row]
        pairs = cell_squares = difference = total = squares = products = np.int64(0)
        homogeneity = 0.0
        for down, across in steps:
            for y in range(top, bottom - down):
                for x in range(max(left, left - across), min(right, right - across)):
                    if labels[y, x] != label or labels[y + down, x + across] != label:
                        continue
                    a, b = np.int64(grey[y, x]), np.int64(grey[y + down, x + across])
                    cell = 256 * min(a, b) + max(a, b)
                    seen = counts[cell] if stamps[cell] == row else 0
                    counts[cell], stamps[cell] = seen + 1, row
                    # A pair adds 1 to two mirrored cells, or 2 to one on the diagonal.
                    cell_squares += (2 * seen + 1) * (4 if a == b else 2)
                    pairs += 1
                    difference += abs(a - b)
                    homogeneity += inverse_difference[abs(a - b)]
                    total += a + b
                    squares += a * a + b * b
                    products += a * b
        if pairs == 0:
            result[row] = (1.0, 1.0, 0.0, 1.0)
            continue
        mean = total / (2 * pairs)
        variance = squares / (2 * pairs) - mean**2
        result[row] = (
            np.sqrt(cell_squares) / (2 * pairs),
            homogeneity / pairs,
            difference / pairs,
            (products / pairs - mean**2) / variance if variance > 1e-9 else 1.0,
        )
    return result
