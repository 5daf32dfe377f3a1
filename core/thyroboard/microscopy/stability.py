"""The perturbations of a field that routine staining, optics and storage cause."""

from functools import partial

import cv2
import numpy as np

from thyroboard.explain.perturbations import (
    GAMMA_PERTURBATIONS,
    JPEG_PERTURBATION,
    apply_tone_curve,
    build_pixel_perturbation,
    magnify_sources,
    scale_stains,
    transform_sources,
)
from thyroboard.schema.source import Source
from thyroboard.schema.stability import Perturbation
from thyroboard.schema.study import Study

_BLUR_UM = 0.3
_ASSUMED_MPP = 0.5  # of a field without a scale


def _blur_field(source: Source) -> np.ndarray:
    return cv2.GaussianBlur(source.rgb, (0, 0), _BLUR_UM / (source.mpp or _ASSUMED_MPP))


# Haematoxylin and eosin stand in for a smear's nuclear stain and counterstain.
_PERTURBATIONS = (
    build_pixel_perturbation("20% less nuclear stain", scale_stains, haematoxylin=0.8),
    build_pixel_perturbation("25% more nuclear stain", scale_stains, haematoxylin=1.25),
    build_pixel_perturbation("20% less counterstain", scale_stains, eosin=0.8),
    build_pixel_perturbation("25% more counterstain", scale_stains, eosin=1.25),
    build_pixel_perturbation("15% less light", apply_tone_curve, gain=0.85),
    *GAMMA_PERTURBATIONS,
    Perturbation("softer focus", partial(transform_sources, _blur_field)),
    Perturbation("5% less magnification", partial(magnify_sources, 0.95)),
    Perturbation("5% more magnification", partial(magnify_sources, 1.05)),
    JPEG_PERTURBATION,
)


def list_field_perturbations(_study: Study) -> tuple[Perturbation, ...]:
    return _PERTURBATIONS
