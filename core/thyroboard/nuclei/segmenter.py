"""Segment nuclei with the bundled networks: choose the zoom, predict maps, and cut instances.

The zoom serves the segmenter alone. It is no estimate of the scale: it makes large nuclei in a
small image and small nuclei in a large one look alike.
"""

import functools
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numba
import numpy as np

from thyroboard.estimators.onnx_inference import (
    Network,
    load_network,
    predict_maps,
    round_zoom_to_grid,
)
from thyroboard.io.files import check_analysed_size
from thyroboard.io.images import to_rgb_array
from thyroboard.nuclei.labels import LabelImage, fill_holes, trace_outlines
from thyroboard.nuclei.rasterization import rasterize_outlines
from thyroboard.paths import BUNDLED_MODELS
from thyroboard.runtime.parallel import Progress, map_parallel
from thyroboard.schema.source import Scale, resample_image


@dataclass(frozen=True)
class Thresholds:
    nucleus: float  # probability above which a pixel is nucleus
    seed: float  # depth above which it is the core of one
    smallest_px: int


def cut_instances(maps: np.ndarray, shape: tuple[int, ...], thresholds: Thresholds) -> np.ndarray:
    """Convert half-resolution (nucleus, depth, contact) maps, 0-255, to labels of `shape`."""

    def upsample_map(half: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(cv2.resize(half, None, fx=2, fy=2)[: shape[0], : shape[1]])

    inside = upsample_map(maps[..., 0]) > 255 * thresholds.nucleus
    height = upsample_map(cv2.multiply(maps[..., 1], 255 - maps[..., 2], scale=1 / 255))
    _, labels = cv2.connectedComponents((inside & (height > 255 * thresholds.seed)).view(np.uint8))
    _run_watershed(labels, height, inside)
    fill_holes(labels)
    _remove_small_labels(labels.ravel(), thresholds.smallest_px)
    return labels


@numba.njit(cache=True, nogil=True)
def _remove_small_labels(labels: np.ndarray, min_area_px: int) -> None:
    """Erase labels smaller than `min_area_px`, and renumber the rest from 1, in place."""
    areas_px = np.zeros(labels.max() + 1, np.int64)
    for label in labels:
        if label:
            areas_px[label] += 1
    is_kept = areas_px >= max(min_area_px, 1)
    new_labels = is_kept.cumsum() * is_kept
    for index in range(len(labels)):
        labels[index] = new_labels[labels[index]]


@numba.njit(cache=True, nogil=True)
def _run_watershed(labels: np.ndarray, height: np.ndarray, inside: np.ndarray) -> None:
    """Grow the labelled cores downhill in `height`, in place.

    One queue for each of the 256 heights replaces the usual heap, so the time is linear.
    """
    rows, columns = labels.shape
    capacity = np.count_nonzero(inside)
    pixels, following = np.empty(capacity, np.int32), np.full(capacity, -1, np.int32)
    first, last = np.full(256, -1), np.full(256, -1)
    queued = 0
    for y in range(rows):
        for x in range(columns):
            if labels[y, x]:
                pixels[queued], following[queued], first[255] = y * columns + x, first[255], queued
                last[255] = max(last[255], 0)
                queued += 1
    for level in range(255, -1, -1):
        entry = first[level]
        while entry >= 0:
            y, x = divmod(pixels[entry], columns)
            for near_y, near_x in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                if not (0 <= near_y < rows and 0 <= near_x < columns):
                    continue
                if inside[near_y, near_x] and labels[near_y, near_x] == 0:
                    labels[near_y, near_x] = labels[y, x]
                    queue = min(int(height[near_y, near_x]), level)
                    if last[queue] < 0:
                        first[queue] = queued
                    else:
                        following[last[queue]] = queued
                    pixels[queued], last[queue] = near_y * columns + near_x, queued
                    queued += 1
            entry = following[entry]


ZOOM_VERSION = 2  # part of every cache key that depends on the zoom
_TRIAL_ZOOMS = (1 / 6, 1 / 3, 2 / 3, 4 / 3, 8 / 3)
_MIN_ZOOM, _MAX_ZOOM = 1 / 10, 4.0
_CROP_COUNT, _TRIAL_CROP_PX, _FINAL_CROP_PX = 3, 176, 288
# Follicles, seen at low power, pass for a few large nuclei that fill the image.
_PLAUSIBLE_COUNT, _MAX_PLAUSIBLE_COVERAGE = 10, 0.3
_AGREEMENT_OCTAVES = 0.5


class _ZoomTrial(NamedTuple):
    quality: float
    proposed_zoom: float  # would bring the nuclei that were found to the training diameter


def find_best_zoom(
    rgb: np.ndarray, network: Network, thresholds: Thresholds, best_diameter_px: float
) -> float:
    """Segment several crops at zooms an octave apart, and refine the best-supported proposal."""
    reduction = min(512 / max(rgb.shape), 1)
    red = resample_image(cv2.extractChannel(rgb, 0), reduction).astype(np.float32)
    detail = abs(red - cv2.GaussianBlur(red, (0, 0), 4))

    def run_trial(zoom: float, crop_px: int = _TRIAL_CROP_PX) -> _ZoomTrial:
        crops = [
            resample_image(crop, zoom) for crop in _select_crops(rgb, detail, round(crop_px / zoom))
        ]
        maps = list(map_parallel(lambda crop: predict_maps(network, crop), crops))
        areas_px = np.concatenate(
            [
                np.bincount(cut_instances(crop_maps, crop.shape, thresholds).ravel())[1:]
                for crop, crop_maps in zip(crops, maps, strict=True)
            ]
        )
        if len(areas_px) < 3:
            return _ZoomTrial(0.0, zoom)
        probability = np.concatenate([crop_maps[..., 0].ravel() for crop_maps in maps]) / 255
        confidence = (probability**2).sum() / probability.sum()
        sampled_px = sum(crop[..., 0].size for crop in crops)
        image_count = len(areas_px) * rgb[..., 0].size * zoom**2 / sampled_px
        plausibility = image_count / (image_count + _PLAUSIBLE_COUNT)
        plausibility *= min(_MAX_PLAUSIBLE_COVERAGE * sampled_px / areas_px.sum(), 1) ** 0.25
        diameter_px = 2 * np.sqrt(np.quantile(areas_px, 0.6) / np.pi)
        proposed_zoom = np.clip(zoom * best_diameter_px / diameter_px, _MIN_ZOOM, _MAX_ZOOM)
        sample_weight = len(areas_px) / (len(areas_px) + 1)
        return _ZoomTrial(confidence * plausibility * sample_weight, float(proposed_zoom))

    qualities, proposals = np.array(list(map_parallel(run_trial, _TRIAL_ZOOMS))).T
    if not qualities.any():
        return min(1.0, 2000 / max(rgb.shape))
    # Real nuclei are found at neighbouring zooms too, and lead to the same proposal.
    agrees = abs(np.log2(proposals[:, None] / proposals)) <= _AGREEMENT_OCTAVES
    support = qualities**4 * (agrees @ qualities)
    final_zoom = run_trial(proposals[support.argmax()], _FINAL_CROP_PX).proposed_zoom
    # In steps, so that an image and its mirror image or JPEG copy usually get the same zoom.
    return 2 ** (round(4 * np.log2(final_zoom)) / 4)


def _select_crops(rgb: np.ndarray, detail: np.ndarray, side_px: int) -> list[np.ndarray]:
    """Return up to `_CROP_COUNT` squares with the most `detail`, a reduced map of `rgb`."""
    reduction, size_px = len(detail) / len(rgb), np.array(rgb.shape[:2])
    if size_px.prod() <= _CROP_COUNT * side_px**2:
        return [rgb]
    window_px = int(side_px * reduction) | 1
    mean_detail = cv2.blur(detail, (window_px, window_px), borderType=cv2.BORDER_CONSTANT)
    crops: list[np.ndarray] = []
    while len(crops) < _CROP_COUNT and mean_detail.max() >= 0:
        peak = np.array(np.unravel_index(mean_detail.argmax(), mean_detail.shape))
        corner = np.minimum((peak + 0.5) / reduction - side_px / 2, size_px - side_px)
        top, left = corner.clip(0).astype(int)
        crops.append(rgb[top : top + side_px, left : left + side_px])
        start, stop = (peak - window_px).clip(0), peak + window_px
        mean_detail[start[0] : stop[0], start[1] : stop[1]] = -1
    return crops


@dataclass(frozen=True)
class SegmenterSpec:
    """The location of a segmenter's files, and the scale at which it works."""

    directory: Path
    mpp: float
    diameter_px: float  # of the median nucleus in training
    tile_px: int = 1104  # a slide's tile, with its margins, is then one piece


SECTIONS = SegmenterSpec(BUNDLED_MODELS / "nuclei", 0.25, 24)
# Version 0.1.0's. It runs only for the models that were trained on its nuclei.
SECTIONS_V1 = SegmenterSpec(BUNDLED_MODELS / "nuclei-v1", 0.25, 24, tile_px=576)
SMEARS = SegmenterSpec(BUNDLED_MODELS / "smear-nuclei", 0.32, 30)


@dataclass(frozen=True)
class Segmentation:
    rgb: np.ndarray  # the image as the network saw it
    labels: np.ndarray  # of the same size
    nucleus_map: np.ndarray  # the network's probability in 0-255, at half that size

    @property
    def confidence(self) -> float:
        """Return the mean nucleus probability, weighted by that probability."""
        nucleus = self.nucleus_map
        return cv2.norm(nucleus, cv2.NORM_L2SQR) / max(255 * cv2.norm(nucleus, cv2.NORM_L1), 1)


@dataclass(frozen=True)
class Segmenter:
    network: Network
    thresholds: Thresholds
    spec: SegmenterSpec

    def find(self, rgb: np.ndarray, zoom: float, progress: Progress | None = None) -> Segmentation:
        check_analysed_size(rgb.shape[0] * rgb.shape[1] * zoom**2)
        rgb = resample_image(rgb, zoom, exactly=True)
        maps = predict_maps(self.network, rgb, progress, self.spec.tile_px)
        labels = cut_instances(maps, rgb.shape, self.thresholds)
        return Segmentation(rgb, labels, cv2.extractChannel(maps, 0))

    def zoom_for(self, rgb: np.ndarray, mpp: float | None) -> float:
        if mpp is None:
            return find_best_zoom(rgb, self.network, self.thresholds, self.spec.diameter_px)
        return round_zoom_to_grid(Scale(mpp).mpp / self.spec.mpp)

    def predict_labels(self, rgb: np.ndarray, mpp: float | None) -> np.ndarray:
        """Return a label image of the same size as `rgb`."""
        labels = self.find(rgb, self.zoom_for(rgb, mpp)).labels
        if labels.shape == rgb.shape[:2]:
            return labels
        nuclei = LabelImage.of(labels)
        stretch = (rgb.shape[1] / labels.shape[1], rgb.shape[0] / labels.shape[0])
        return rasterize_outlines(
            trace_outlines(nuclei).to_polygons(stretch), nuclei.ids, rgb.shape
        )


@functools.cache
def load_segmenter(spec: SegmenterSpec = SECTIONS) -> Segmenter:
    network = load_network(spec.directory / "model.onnx")
    return Segmenter(network, _load_thresholds(spec), spec)


@functools.cache
def compute_segmenter_digest(spec: SegmenterSpec = SECTIONS) -> str:
    weights = (spec.directory / "model.onnx").read_bytes()
    return hashlib.sha256(weights + repr(_load_thresholds(spec)).encode()).hexdigest()


def _load_thresholds(spec: SegmenterSpec) -> Thresholds:
    return Thresholds(**json.loads((spec.directory / "thresholds.json").read_bytes()))


def segment(rgb: np.ndarray, mpp: float | None = None) -> np.ndarray:
    """Segment the nuclei in an H&E image.

    Parameters
    ----------
    rgb : numpy.ndarray
        An H&E image of shape (height, width, 3), as integers or as floats in 0-1 or 0-255.
    mpp : float, optional
        The scale in µm per pixel, from 0.02 to 20. Without it, the image is segmented at the zoom
        that suits the network best.

    Returns
    -------
    numpy.ndarray
        Integer labels of shape (height, width): 0 for background, and one value for each nucleus.

    Raises
    ------
    InputError
        If `rgb` has the wrong shape or too many pixels, or `mpp` is out of range.
    """
    return load_segmenter().predict_labels(to_rgb_array(rgb), mpp)
