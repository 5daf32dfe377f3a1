"""Paint papillary-type changes onto outlined nuclei.

No training section is thyroid. Without these the network loses cleared nuclei, rounds off
notched ones and splits grooved ones, which are just the ones that matter.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from scripts.segmenter_training.datasets import OutlinedField


def smooth_noise(rng: np.random.Generator, side_px: int, grain_px: float) -> np.ndarray:
    """A square of noise with an SD near 1 that varies over `grain_px`."""
    cells = int(side_px / grain_px) + 2
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (side_px, side_px), interpolation=cv2.INTER_CUBIC)


def clear_chromatin(
    rgb: np.ndarray, depth: np.ndarray, folds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fade the inside of some nuclei in a square float crop, leaving rim, folds and specks."""
    side_px = len(rgb)
    inside = np.clip((depth - rng.uniform(0.1, 0.3)) / rng.uniform(0.1, 0.3), 0, 1)
    strength = rng.uniform(0.4, 0.9) + 0.25 * smooth_noise(rng, side_px, 30)
    specks = 0.15 * smooth_noise(rng, side_px, rng.uniform(2, 5))
    fade = (inside * (1 - folds) * np.clip(strength + specks, 0, 0.95))[..., None]
    pale = np.array([226, 218, 238], np.float32) + np.float32(rng.uniform(-20, 15))
    return rgb + fade * (np.maximum(pale, rgb) - rgb)


def add_membrane_folds(
    field: OutlinedField, rng: np.random.Generator, *, some_pale: bool = False
) -> tuple[OutlinedField, np.ndarray]:
    """Give nuclei notches, grooves and pseudoinclusions. Also returns where the folds lie, 0-1.

    `some_pale` is for air-dried smears, where a groove can be paler than the chromatin.
    """
    rgb, labels = field.rgb, field.labels.copy()
    bites, folds = np.zeros((2, *labels.shape), np.uint8)
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is not None and (mask := (labels[box] == label).astype(np.uint8)).sum() > 150:
            bite, fold = _draw_folds(mask, rng)
            bites[box] |= bite & mask
            folds[box] |= fold & mask
    outside = (cv2.dilate((labels > 0).astype(np.uint8), np.ones((3, 3))) == 0).astype(np.float32)
    cytoplasm = cv2.GaussianBlur(rgb * outside[..., None], (0, 0), 4)
    cytoplasm /= cv2.GaussianBlur(outside, (0, 0), 4)[..., None] + 1e-6
    labels[bites > 0] = 0
    cover, lines = (
        cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.8) for mask in (bites, folds)
    )
    shade = 1 - 0.4 * lines
    if some_pale:
        shade = np.where(labels % 3 == 0, 1 + 1.2 * lines, shade)
    painted = rgb * (shade * (1 - cover))[..., None] + cytoplasm * cover[..., None]
    folded = replace(field, rgb=painted.clip(0, 255).astype(np.uint8), labels=labels)
    return folded, (1.8 * lines).clip(0, 1)


def _draw_folds(mask: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    radius_px, centre = np.sqrt(mask.sum() / np.pi), np.array(mask.shape[::-1]) / 2
    edge = np.vstack(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])[:, 0]
    bite, fold = np.zeros((2, *mask.shape), np.uint8)
    for point in rng.choice(edge, rng.integers(1, 4) * (rng.random() < 0.45)):
        inward = np.degrees(np.arctan2(*(centre - point)[::-1]))
        axes = (radius_px * rng.uniform((0.25, 0.15), (0.6, 0.45))).round().astype(int)
        cv2.ellipse(bite, point.tolist(), axes.tolist(), inward, 0, 360, 1, -1)
    kind = rng.random()
    if kind < 0.55:  # a groove, near the long axis
        start = np.argmax(np.hypot(*(edge - centre).T))
        ends = (start + len(edge) * (np.array([0, 0.5]) + rng.normal(0, 0.06, 2))).astype(
            int
        ) % len(edge)
        path = np.array([edge[ends[0]], centre + rng.normal(0, 0.15 * radius_px, 2), edge[ends[1]]])
        cv2.polylines(fold, [path.round().astype(np.int32)], False, 1)
    elif kind < 0.63:
        cv2.circle(fold, centre.astype(int).tolist(), int(radius_px * rng.uniform(0.35, 0.6)), 1)
    return bite, fold
