"""Convert outlines to a label image. Unlike `labels`, this module does not import numba."""

import numpy as np
import shapely


def rasterize_outlines(outlines: np.ndarray, ids: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Label the pixels whose centres lie inside each outline: the inverse of `trace_outlines`."""
    labels = np.zeros(shape[:2], np.int32)
    boxes = np.rint(shapely.bounds(outlines)).clip(0, shape[1::-1] * 2).astype(int)
    for label, outline, (left, top, right, bottom) in zip(ids, outlines, boxes, strict=True):
        y, x = np.ogrid[top:bottom, left:right]
        labels[top:bottom, left:right][shapely.contains_xy(outline, x + 0.5, y + 0.5)] = label
    return labels
