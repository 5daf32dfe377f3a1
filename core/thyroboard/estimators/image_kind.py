"""Classify an image as a tissue section, a smear, an ultrasound frame or something else.

A linear head reads the bundled encoder's embedding, and statistics of colour and layout.
`models/image-kind/` has its card, and `scripts/train_image_kind.py` fits it.
"""

import functools
import itertools
import json
from collections.abc import Iterable, Mapping

import cv2
import numpy as np

from thyroboard.estimators.onnx_inference import load_network
from thyroboard.paths import BUNDLED_MODELS
from thyroboard.runtime.parallel import map_parallel
from thyroboard.schema.assessment import Correction, ImageKind, KindConfirmation

HEAD_FILE = BUNDLED_MODELS / "image-kind" / "head.json"
_ENCODER_FILE = BUNDLED_MODELS / "encoder" / "model.onnx"
_INPUT_PX = 224
_MIN_QUARTERED_PX = 1800
_LEVELS = np.arange(256).clip(1)[:, None]
COLOUR_STATISTIC_COUNT, LAYOUT_STATISTIC_COUNT = 20, 24
DESCRIPTIONS = {
    ImageKind.SECTION: "a tissue section",
    ImageKind.SMEAR: "a cytology smear",
    ImageKind.ULTRASOUND: "an ultrasound image",
    ImageKind.OTHER: "something other than a section, a smear or an ultrasound image",
}
_PAGES = {
    ImageKind.SECTION: "Histology",
    ImageKind.SMEAR: "Cytology",
    ImageKind.ULTRASOUND: "Ultrasound",
}


def embed_image(rgb: np.ndarray) -> np.ndarray:
    """Return the encoder's mean features of `rgb`, then its colour and its layout statistics.

    In a very large image the cells would vanish, so its quarters are averaged with the whole.
    """
    views = [rgb]
    if min(rgb.shape[:2]) >= _MIN_QUARTERED_PX:
        views += [part for half in np.array_split(rgb, 2) for part in np.array_split(half, 2, 1)]
    return np.mean([_embed_view(view) for view in views], axis=0)


def _embed_view(rgb: np.ndarray) -> np.ndarray:
    step = max(min(rgb.shape[:2]) // (4 * _INPUT_PX), 1)
    resized = cv2.resize(rgb[::step, ::step], (_INPUT_PX, _INPUT_PX), interpolation=cv2.INTER_AREA)
    features = load_network(_ENCODER_FILE)(resized[None])[0].mean(axis=(0, 1))
    return np.r_[features, _measure_colours(resized), _measure_layout(resized)]


def _measure_layout(rgb: np.ndarray) -> list[float]:
    """Describe how stain and glass are spread: a smear is dense clusters with glass between."""
    white = np.quantile(rgb[::2, ::2].reshape(-1, 3), 0.98, axis=0).clip(1)
    densities = cv2.LUT(rgb, -np.log((_LEVELS / white).clip(max=1)).astype(np.float32)[None])
    density = cv2.transform(densities, np.full((1, 3), 1 / 3))
    statistics = []
    for width_px in (1, 5, 13):
        is_glass = (density < 0.07).view(np.uint8)
        glass = cv2.morphologyEx(is_glass, cv2.MORPH_OPEN, np.ones((width_px, width_px)))
        glass_by_block = glass.reshape(7, _INPUT_PX // 7, 7, -1).mean(axis=(1, 3))
        statistics += [np.sqrt(glass.mean()), (glass_by_block > 0.08).mean()]
    for channel in (density, densities[..., 0]):
        blurred = [channel, *(cv2.GaussianBlur(channel, (0, 0), sigma) for sigma in (1, 3, 8, 20))]
        bands = [*(fine - coarse for fine, coarse in itertools.pairwise(blurred)), blurred[-1]]
        statistics += [band.std() / (channel.std() + 0.01) for band in bands]
    statistics += np.sqrt(np.quantile(density, [0.25, 0.5, 0.9, 0.99])).tolist()
    for low, high in np.quantile(density, [(0.95, 1), (0.4, 0.7)]):  # nuclei, then counterstain
        stain = densities[(density >= low) & (density <= high)].sum(axis=0) + 1
        statistics += (3 * stain[[0, 2]] / stain.sum()).tolist()
    return statistics


def _measure_colours(rgb: np.ndarray) -> np.ndarray:
    """Return the square roots of the fractions of pixels in each class of hue and brightness."""
    hue, saturation, value = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL))
    is_coloured = (saturation > 40) & (value > 40)
    hues = np.bincount(hue[is_coloured] // 22, minlength=12)
    greys = np.bincount(value[~is_coloured] // 64, minlength=4)
    saturations = np.bincount(saturation[is_coloured] // 64, minlength=4)
    return np.sqrt(np.r_[hues, greys, saturations] / hue.size)


def classify_images(images: Iterable[np.ndarray]) -> ImageKind:
    """Return the most probable kind of one or more RGB images of the same specimen."""
    kinds, weights, intercepts = _load_head()
    embedding = np.mean(list(map_parallel(embed_image, list(images))), axis=0)
    return kinds[int(np.argmax(weights @ embedding + intercepts))]


def describe_mismatch(found: ImageKind, expected: ImageKind) -> str | None:
    """Return why an image of kind `found` is not assessed as `expected`, or None if they match."""
    if found == expected:
        return None
    remedy = f"Assess it under {_PAGES[found]}" if found in _PAGES else "Choose another image"
    return f"This looks like {DESCRIPTIONS[found]}. {remedy}, or confirm its kind."


def find_unconfirmed_mismatch(
    facts: Mapping[str, object], expected: ImageKind, corrections: Iterable[Correction]
) -> str | None:
    """Check the `image_kind` in an image's evidence `facts`, unless `corrections` confirm it."""
    if any(isinstance(correction, KindConfirmation) for correction in corrections):
        return None
    return describe_mismatch(ImageKind(str(facts.get("image_kind", expected))), expected)


@functools.cache
def _load_head() -> tuple[list[ImageKind], np.ndarray, np.ndarray]:
    head = json.loads(HEAD_FILE.read_bytes())
    return (
        list(map(ImageKind, head["kinds"])),
        np.array(head["weights"]),
        np.array(head["intercepts"]),
    )
