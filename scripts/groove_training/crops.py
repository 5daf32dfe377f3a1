"""Batches for the line filter: real nuclei, half of them with a groove drawn in."""

from collections.abc import Sequence

import cv2
import numpy as np

from scripts.groove_training.datasets import Sheet
from scripts.groove_training.drawing import apply_stain, draw_groove, look_alike_in
from thyroboard.cytology.grooves import filter_input
from thyroboard.nuclei.segmenter import SMEARS

_SIDE_PX = 48
_BATCH = 32
_SMOOTHED_FRACTION = 0.4


def build_batch(sheets: Sequence[Sheet], step: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(step)
    fractions = np.array([len(sheet.chosen) * (2 if sheet.is_smear else 1) for sheet in sheets])
    chosen = rng.choice(len(sheets), _BATCH, p=fractions / fractions.sum())
    inputs, lines = zip(*(_sample_crop(sheets[number], rng) for number in chosen), strict=True)
    return np.stack(inputs), np.stack(lines)[..., None].astype(np.float32)


def _sample_crop(sheet: Sheet, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    label, top, bottom, left, right = rng.choice(sheet.chosen)
    centre = np.array([left + right, top + bottom]) / 2
    turn = cv2.getRotationMatrix2D(
        centre.tolist(), rng.uniform(0, 360), np.exp(rng.uniform(-0.2, 0.2))
    )
    turn[:, 2] += _SIDE_PX / 2 - centre
    rgb, labels = (
        cv2.warpAffine(image, turn, (_SIDE_PX,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        for image, flags in ((sheet.rgb, cv2.INTER_LANCZOS4), (sheet.labels, cv2.INTER_NEAREST))
    )
    rgb = cv2.LUT(
        rgb, np.rint(255 * np.linspace(0, 1, 256) ** rng.uniform(0.65, 1.2)).astype(np.uint8)
    )
    is_smooth = rng.random() < _SMOOTHED_FRACTION
    if is_smooth:
        rgb = _smooth_chromatin(rgb, labels, rng)
    line = np.zeros(labels.shape)
    if rng.random() < 0.25:
        rgb = apply_stain(rgb, look_alike_in(labels == label, SMEARS.mpp, rng), rng)
    if rng.random() < 0.5:
        rgb = apply_stain(
            rgb, line := draw_groove(labels == label, SMEARS.mpp, rng), rng, is_smooth
        )
    # After the drawing, so that being sharper or smoother than its surroundings gives no line away.
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    grey = cv2.GaussianBlur(grey, (5, 5), rng.uniform(0.1, 0.5))
    grey = cv2.add(grey, rng.uniform(0, 2) * rng.standard_normal(grey.shape), dtype=cv2.CV_8U)
    if rng.random() < 0.5:
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 98)))
        grey = np.asarray(
            cv2.imdecode(cv2.imencode(".jpg", grey, quality)[1], cv2.IMREAD_GRAYSCALE)
        )
    return filter_input(grey, labels), line


def _smooth_chromatin(rgb: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make coarse chromatin pale and powdery, as in wet-fixed PTC, and keep the membrane dark."""
    smoothed = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(1.2, 2.5))
    texture_weight = rng.uniform(0.1, 0.4)
    blended = cv2.addWeighted(rgb, texture_weight, smoothed, 1 - texture_weight, 0)
    rim = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0
    membrane = cv2.GaussianBlur(rim.astype(np.float32), (0, 0), 0.8)
    exponent = rng.uniform(0.6, 1) * (1 + rng.uniform(0, 0.5) * membrane)
    return np.rint(255 * (blended / 255) ** exponent[..., None]).astype(np.uint8)
