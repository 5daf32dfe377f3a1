"""Embed a field or an outlined nodule as a vector, so that similar images are near."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thyroboard.errors import InputError
from thyroboard.estimators.onnx_inference import load_network
from thyroboard.histology.deep.cohort import embed_patch
from thyroboard.histology.deep.inference import cut_patch, prepare_patch_image
from thyroboard.histology.deep.training import BUNDLED_FILE, PATCHING
from thyroboard.laboratory.examples import list_outlined_stills, list_tumour_images
from thyroboard.nuclei.segmenter import SECTIONS, SMEARS, SegmenterSpec, load_segmenter
from thyroboard.schema.assessment import ImageKind
from thyroboard.schema.source import COARSEST_MPP, FINEST_MPP, Box, Scale, Source
from thyroboard.schema.study import Study
from thyroboard.ultrasound.analysis import load_bundled_network
from thyroboard.ultrasound.malignancy import compute_feature_map, crop_nodule
from thyroboard.ultrasound.measurement import mask_screen_frame

_VERSION = 2  # raise it when a vector changes
_MAX_IMAGES = 4  # of one study
_MAX_PATCHES = 6  # of one field
_MIN_CONTRAST = 30  # grey levels; a flatter patch is not stretched further
_PREVIEW_PX = (360, 270)  # at the patches' scale, about as many nuclei as a case's card shows


class Embedding(NamedTuple):
    vector: np.ndarray
    preview: np.ndarray  # RGB, of the first image


def embed_study(kind: ImageKind, study: Study) -> Embedding:
    """Return the mean over a study's images. Raises InputError if none shows tissue or a nodule."""
    embeddings = _EMBEDDERS[kind](study)
    vector = np.mean([embedding.vector for embedding in embeddings], axis=0, dtype=np.float32)
    return Embedding(vector, embeddings[0].preview)


@functools.cache
def get_embedding_version(kind: ImageKind) -> str:
    """Identify the network for `kind`. Only vectors of one version compare."""
    if kind is ImageKind.ULTRASOUND:
        return f"{_VERSION} {load_bundled_network().digest[:16]}"
    return f"{_VERSION} {hashlib.sha256(BUNDLED_FILE.read_bytes()).hexdigest()[:16]}"


def _sample_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    count = min(len(items), max_count)
    return [items[int((index + 0.5) * len(items) / count)] for index in range(count)]


def _embed_fields(spec: SegmenterSpec, study: Study) -> list[Embedding]:
    sources = _sample_evenly(list_tumour_images(study), _MAX_IMAGES)
    embeddings = [own for source in sources if (own := _embed_field(spec, source))]
    if not embeddings:
        raise InputError("It shows no tissue.")
    return embeddings


@functools.lru_cache(_MAX_IMAGES)  # a page looks its fields up again after every click
def _embed_field(spec: SegmenterSpec, source: Source) -> Embedding | None:
    """Embed patches at one scale, which the size of the nuclei gives if the file has none."""
    if not source.mpp:
        mpp = spec.mpp * load_segmenter(spec).zoom_for(source.rgb, None)
        source = replace(source, scale=Scale(float(np.clip(mpp, FINEST_MPP, COARSEST_MPP))))
    image, network = prepare_patch_image(source, PATCHING), load_network(BUNDLED_FILE)
    if not len(image.corners):
        return None
    corners = _sample_evenly(list(image.corners), _MAX_PATCHES)
    patches = [cut_patch(image.rgb, corner, PATCHING) for corner in corners]
    darkest = corners[int(np.argmin([patch.mean() for patch in patches]))]
    limits = np.subtract(image.rgb.shape[1::-1], _PREVIEW_PX).clip(0)
    left, top = (darkest + (PATCHING.side_px - np.array(_PREVIEW_PX)) // 2).clip(0, limits)
    return Embedding(
        np.mean([embed_patch(network, _remove_stain_colour(patch)) for patch in patches], axis=0),
        image.rgb[top : top + _PREVIEW_PX[1], left : left + _PREVIEW_PX[0]],
    )


def _remove_stain_colour(rgb: np.ndarray) -> np.ndarray:
    """Return the red channel at a fixed contrast. Haematoxylin absorbs red, unlike eosin."""
    red = rgb[..., 0].astype(np.float32)
    low, high = np.quantile(red, [0.01, 0.99])
    grey = 20 + 215 * (red - low) / max(high - low, _MIN_CONTRAST)
    return np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3)


def _embed_nodules(study: Study) -> list[Embedding]:
    model, embeddings = load_bundled_network(), []
    for source, nodule in _sample_evenly(list_outlined_stills(study), _MAX_IMAGES):
        features = compute_feature_map(model.onnx, crop_nodule(source, nodule).rgb)
        standardized = model.predictor.outlier_detector.standardize_vectors(features.mean((0, 1)))
        masked = replace(source, rgb=mask_screen_frame(source, nodule))
        zoom = min(_PREVIEW_PX[0] / (nodule.window.right - nodule.window.left), 1)
        preview = masked.read_region(Box(*nodule.window), zoom=zoom)
        embeddings.append(Embedding(standardized @ model.references.projection, preview))
    return embeddings


_EMBEDDERS: dict[ImageKind, Callable[[Study], list[Embedding]]] = {
    ImageKind.SECTION: functools.partial(_embed_fields, SECTIONS),
    ImageKind.SMEAR: functools.partial(_embed_fields, SMEARS),
    ImageKind.ULTRASOUND: _embed_nodules,
}
