"""Run a trained groove detector. Boxes are rows of left, top, right and bottom."""

import functools
from dataclasses import dataclass, replace

import cv2
import numpy as np
import pandas as pd
import shapely
from scipy.special import expit, logit

from thyroboard.estimators.box_maps import CELL_PX, Detections, decode_detections
from thyroboard.estimators.image_models import Detector
from thyroboard.estimators.onnx_inference import Network, load_network, predict_tiled
from thyroboard.microscopy.fields import prepare_view
from thyroboard.nuclei.segmenter import SMEARS
from thyroboard.runtime.parallel import map_parallel
from thyroboard.schema.assessment import check_basis
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study

NO_BOX = -10.0  # the score of a nucleus that no box falls on
_CROP_PX, _PATCH_PX, _SALIENT_PX = 96, 8, 56


@dataclass(frozen=True, eq=False)
class FieldDetections:
    boxes: np.ndarray  # in the source's pixels
    scores: np.ndarray  # log odds above the detector's own threshold
    zoom: float  # from the source to the detector's scale


def run_detector(study: Study, detector: Detector | None) -> Study:
    """Return `study` with the detector's boxes for each usable field, if it may be applied."""
    if not detector or check_basis(detector.card.basis, [s.generated for s in study.sources]):
        return study
    detections = {
        source.digest: _detect_in_source(source, detector, evidence.facts["zoom"])
        for source in study.sources
        if not (evidence := study.evidence[source.digest]).rejection
    }
    return replace(study, network_outputs=study.network_outputs | {detector.digest: detections})


def find_boxes(network: Network, rgb: np.ndarray) -> Detections:
    return decode_detections(predict_tiled(network, rgb))


def assign_detection_scores(nuclei: pd.DataFrame, finds: FieldDetections) -> np.ndarray:
    """Return each nucleus's best score among the boxes whose centres are nearest to it."""
    scores = np.full(len(nuclei), NO_BOX)
    centres = shapely.points(finds.boxes.reshape(-1, 2, 2).mean(axis=1))
    tree = shapely.STRtree(nuclei["outline"].to_numpy())
    (boxes, rows), distances = tree.query_nearest(centres, return_distance=True, all_matches=False)
    near = distances < (finds.boxes[boxes, 2:] - finds.boxes[boxes, :2]).min(axis=1) / 4
    np.maximum.at(scores, rows[near], finds.scores[boxes[near]])
    return scores


def compute_saliency(
    source: Source, detector: Detector, zoom: float, point: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the crop around `point`, and the drop in confidence as each patch is smoothed."""
    rgb = _read_at_zoom(source, zoom)
    x, y = (round(value * zoom) for value in point)
    crop = cv2.getRectSubPix(rgb, (_CROP_PX, _CROP_PX), (x - 0.5, y - 0.5))
    network, smooth = load_network(detector.onnx), cv2.medianBlur(crop, 9)
    middle = _CROP_PX // CELL_PX // 2

    def compute_confidence(corner: tuple[int, int] | None) -> float:
        occluded = crop.copy()
        if corner:
            patch = tuple(slice(start, start + _PATCH_PX) for start in corner)
            occluded[patch] = smooth[patch]
        return expit(
            network(occluded[None])[0, middle - 2 : middle + 2, middle - 2 : middle + 2, 0]
        ).max()

    margin = (_CROP_PX - _SALIENT_PX) // 2
    starts = range(margin, _CROP_PX - margin - _PATCH_PX + 1, _PATCH_PX // 2)
    corners = [(top, left) for top in starts for left in starts]
    saliency, baseline = np.zeros(crop.shape[:2], np.float32), compute_confidence(None)
    for (top, left), confidence in zip(
        corners, map_parallel(compute_confidence, corners), strict=True
    ):
        saliency[top : top + _PATCH_PX, left : left + _PATCH_PX] += (
            max(baseline - confidence, 0) / 4
        )
    return crop[margin:-margin, margin:-margin], saliency[margin:-margin, margin:-margin]


def _read_at_zoom(source: Source, zoom: float) -> np.ndarray:
    return prepare_view(source.read_region(source.box), zoom)


@functools.lru_cache(64)  # so that a click never detects again
def _detect_in_source(source: Source, detector: Detector, segmenter_zoom: float) -> FieldDetections:
    rgb = _read_at_zoom(source, segmenter_zoom * SMEARS.mpp / detector.card.mpp)
    boxes, confidences = find_boxes(load_network(detector.onnx), rgb)
    zoom = rgb.shape[1] / source.box.right
    scores = logit(confidences.clip(max=1 - 1e-9)) - logit(detector.card.confidence)
    return FieldDetections(boxes / zoom, scores, zoom)
