"""Perturb every image of a study, keeping its corrections and settings attached."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from thyroboard.runtime.cache import build_source_key
from thyroboard.schema.assessment import Correction, Mark, Region
from thyroboard.schema.source import Source, resample_image
from thyroboard.schema.stability import Perturbation
from thyroboard.schema.study import Study

_LEVELS = np.arange(256) / 255
_OPTICAL_DENSITIES = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def scale_stains(rgb: np.ndarray, haematoxylin: float = 1, eosin: float = 1) -> np.ndarray:
    """Multiply each stain's optical density, by Ruifrok and Johnston's deconvolution."""
    from skimage.color import hed_from_rgb, rgb_from_hed

    mixing = hed_from_rgb * [haematoxylin, eosin, 1] @ rgb_from_hed
    light = cv2.exp(cv2.transform(cv2.LUT(rgb, _OPTICAL_DENSITIES), -mixing.T))
    return cv2.convertScaleAbs(light, alpha=256, beta=-1)


def apply_tone_curve(rgb: np.ndarray, gain: float = 1, gamma: float = 1) -> np.ndarray:
    """Map each level x, on a scale of 0 to 1, to `gain` × x ** `gamma`."""
    return cv2.LUT(rgb, (255 * gain * _LEVELS**gamma).round().clip(0, 255).astype(np.uint8))


def compress_jpeg(rgb: np.ndarray, quality: int) -> np.ndarray:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)


def build_pixel_perturbation(
    title: str, transform: Callable[..., np.ndarray], **parameters: float
) -> Perturbation:
    """Return the perturbation that applies `transform` with `parameters` to each image."""
    return Perturbation(
        title, partial(transform_sources, lambda source: transform(source.rgb, **parameters))
    )


def transform_sources(transform: Callable[[Source], np.ndarray], study: Study) -> Study:
    """Return an unmeasured study in which each source has the pixels that `transform` gives it."""
    sources, settings = {}, json.dumps(study.settings)
    for source in study.sources:
        rgb = transform(source)
        # Deleting the original from the cache then deletes this one's evidence too.
        digest = build_source_key(source.digest, Source.from_rgb(rgb, "").digest)
        sources[source.digest] = replace(source, digest=digest, rgb=rgb)
        settings = settings.replace(source.digest, digest)
    corrections = tuple(
        one.model_copy(update={"source": sources[one.source].digest})
        for one in study.corrections
        if one.source in sources
    )
    return Study(tuple(sources.values()), settings=json.loads(settings), corrections=corrections)


def magnify_sources(zoom: float, study: Study) -> Study:
    """Resample each image and its regions and marks by `zoom`, without changing its scale."""
    magnified = transform_sources(lambda source: resample_image(source.rgb, zoom), study)
    corrections = tuple(_scale_correction(one, zoom) for one in magnified.corrections)
    return replace(magnified, corrections=corrections)


def _scale_correction(correction: Correction, zoom: float) -> Correction:
    if isinstance(correction, Region):
        points = tuple((x * zoom, y * zoom) for x, y in correction.points)
        return correction.model_copy(update={"points": points})
    if isinstance(correction, Mark):
        x, y = correction.point
        return correction.model_copy(update={"point": (x * zoom, y * zoom)})
    return correction


GAMMA_PERTURBATIONS = tuple(
    build_pixel_perturbation(f"a gamma of {gamma}", apply_tone_curve, gamma=gamma)
    for gamma in (0.8, 1.25)
)
JPEG_PERTURBATION = build_pixel_perturbation("JPEG quality 75", compress_jpeg, quality=75)
