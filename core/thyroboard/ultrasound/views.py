"""Render the square views of a scan that the outliner and the malignancy classifier receive.

Training and inference share these functions. A warp is a 2×3 affine map from a scan's pixel
indices to a view's.
"""

from collections.abc import Collection, Sequence

import cv2
import numpy as np

Edges = Sequence[float] | np.ndarray  # left, top, right and bottom
OUTLINER_PX = 256
CLASSIFIER_PX = 192
BOX_MARGIN = 0.12  # the outliner's context around a box, as a fraction of the box's side
REGIONS = ("interior", "margin", "surroundings", "posterior")
_CLICK_RADIUS_PX = 6
_CROP_FACTOR = 1.4  # the classifier's window, in nodule diameters
_CROP_CONTEXT = 0.1  # added to that window, as a fraction of the pane's width
_MARGIN_HALF_WIDTH = 0.1  # as a fraction of the square root of the nodule's area
_HIDDEN_RGB = (0, 0, 255)  # no grey scan has this colour, so it can only mean "unknown"


def build_window_warp(window: Edges, side_px: int) -> np.ndarray:
    """Return the warp that stretches `window` over a square view."""
    left, top, right, bottom = window
    across, down = side_px / (right - left), side_px / (bottom - top)
    return np.array([[across, 0, (0.5 - left) * across - 0.5], [0, down, (0.5 - top) * down - 0.5]])


def expand_box(box: Edges, fraction: float) -> np.ndarray:
    """Move each side of `box` outwards by `fraction` of its width or height."""
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    return np.array(box) + fraction * np.array([-width, -height, width, height])


def compute_crop_window(box: Edges, pane_width_px: float, pixel_aspect: float = 1.0) -> np.ndarray:
    """Return the classifier's window around the nodule's `box`, which is square in millimetres."""
    left, top, right, bottom = box
    diameter_px = max(right - left, (bottom - top) * pixel_aspect)
    half_px = (_CROP_FACTOR * diameter_px + _CROP_CONTEXT * pane_width_px) / 2
    centre = np.array([left + right, top + bottom] * 2) / 2
    return centre + half_px * np.array([-1, -1 / pixel_aspect, 1, 1 / pixel_aspect])


def resample_view(grey: np.ndarray, warp: np.ndarray, side_px: int) -> np.ndarray:
    """Apply `warp` to `grey`, with a low-pass filter along each axis that it shrinks."""
    sigma_x, sigma_y = 0.4 / np.linalg.norm(warp[:, :2], axis=0)
    if max(sigma_x, sigma_y) > 0.5:
        grey = cv2.GaussianBlur(grey, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
    return cv2.warpAffine(grey, warp, (side_px, side_px))


def stretch_contrast(view: np.ndarray) -> np.ndarray:
    """Scale `view` so that its 99th percentile is 220, which cancels the machine's gain."""
    return cv2.convertScaleAbs(view, alpha=220 / max(np.quantile(view[::4, ::4], 0.99), 30))


def build_outliner_input(
    view: np.ndarray, is_boxed: bool = False, click: np.ndarray | None = None
) -> np.ndarray:
    """Return two channels of `view`, and one that marks a box or a `click` in view pixels."""
    view = stretch_contrast(view)
    hint = np.zeros_like(view)
    if is_boxed:
        margin_px = round(OUTLINER_PX * BOX_MARGIN / (1 + 2 * BOX_MARGIN))
        hint[margin_px:-margin_px, margin_px:-margin_px] = 128
    if click is not None:
        cv2.circle(hint, click.round().astype(int).tolist(), _CLICK_RADIUS_PX, 255, -1)
    return cv2.merge([view, view, hint])


def build_classifier_input(view: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(stretch_contrast(view), cv2.COLOR_GRAY2RGB)


def label_regions(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's index in `REGIONS`, given the nodule's `mask` in the same view."""
    inside_px = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
    outside_px = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    half_width_px = _MARGIN_HALF_WIDTH * np.sqrt(mask.sum())
    labels = np.full(mask.shape, REGIONS.index("surroundings"), np.uint8)
    labels[np.maximum.accumulate(mask, axis=0)] = REGIONS.index("posterior")
    labels[outside_px <= half_width_px] = REGIONS.index("margin")
    labels[inside_px > half_width_px] = REGIONS.index("interior")
    return labels


def hide_regions(rgb: np.ndarray, labels: np.ndarray, hidden: Collection[int]) -> np.ndarray:
    """Return the classifier's input `rgb` without the regions whose indices are in `hidden`."""
    result = rgb.copy()
    result[np.isin(labels, list(hidden))] = _HIDDEN_RGB
    return result
