"""Find and outline the nodules in one pane of a scan."""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from thyroboard.estimators.box_maps import decode_detections
from thyroboard.estimators.onnx_inference import Network, load_network
from thyroboard.paths import BUNDLED_MODELS
from thyroboard.runtime.parallel import map_parallel
from thyroboard.stats.logistic import compute_logistic
from thyroboard.ultrasound import views

DIRECTORY = BUNDLED_MODELS / "nodule"
# These thresholds and the padding were chosen on the validation splits.
_MIN_CENTRE_PROBABILITY, _MIN_CONFIDENCE = 0.08, 0.35
_MAX_NODULES = 4  # in one pane
# The second pass pads the detected box by fractions of its own size and of the pane's width.
_BOX_PADDING, _PANE_PADDING = 0.15, 0.02
_MIRRORED_MAPS = [0, 1, 4, 3, 2, 5]  # a mirror swaps the distances to the left and right


class DetectedNodule(NamedTuple):
    box: np.ndarray  # left, top, right and bottom, in the pane's pixels
    confidence: float


@functools.cache
def compute_outliner_digest() -> str:
    return hashlib.sha256((DIRECTORY / "model.onnx").read_bytes()).hexdigest()


def detect_nodules(grey: np.ndarray, network: Network | None = None) -> list[DetectedNodule]:
    """Return the nodules in the pane `grey`, by descending confidence.

    The confidence is the mean of two probabilities: the detector's for the box's centre, and the
    mask's for the middle of the box.
    """
    maps = _predict_maps(network, grey, _build_pane_warp(grey))
    boxes, centre_probabilities = decode_detections(maps[::2, ::2, 1:])
    is_candidate = centre_probabilities >= _MIN_CENTRE_PROBABILITY
    boxes = boxes[is_candidate].clip(0, views.OUTLINER_PX)
    mask_probability = _to_probability(maps)
    stretch = np.tile(grey.shape[::-1], 2) / views.OUTLINER_PX
    nodules: list[DetectedNodule] = []
    for box, centre_probability in zip(boxes, centre_probabilities[is_candidate], strict=True):
        left, top, right, bottom = views.expand_box(box, -0.25).astype(int)
        middle = mask_probability[top : bottom + 1, left : right + 1]
        confidence = float(centre_probability + middle.mean()) / 2
        # A large nodule can have several peaks.
        is_repeat = any(_contains_centre(nodule.box, box * stretch) for nodule in nodules)
        if confidence >= _MIN_CONFIDENCE and not is_repeat:
            nodules.append(DetectedNodule(box * stretch, confidence))
    return sorted(nodules, key=lambda nodule: -nodule.confidence)[:_MAX_NODULES]


def _contains_centre(outer: np.ndarray, inner: np.ndarray) -> bool:
    centre = (inner[:2] + inner[2:]) / 2
    return bool((outer[:2] < centre).all() and (centre < outer[2:]).all())


def outline_tight_box(
    grey: np.ndarray, box: views.Edges, network: Network | None = None
) -> np.ndarray:
    """Return the mask of the nodule whose estimated bounds are `box`. It may be empty."""
    padded = views.expand_box(box, _BOX_PADDING)
    padded += _PANE_PADDING * grey.shape[1] * np.array([-1, -1, 1, 1])
    return outline_box(grey, padded.clip(0, grey.shape[::-1] * 2), network)


def outline_box(grey: np.ndarray, box: views.Edges, network: Network | None = None) -> np.ndarray:
    """Return the mask of the nodule in `box`. It may be empty."""
    warp = views.build_window_warp(views.expand_box(box, views.BOX_MARGIN), views.OUTLINER_PX)
    view_probability = _to_probability(_predict_maps(network, grey, warp, is_boxed=True))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    probability = cv2.warpAffine(view_probability, warp, grey.shape[::-1], flags=flags)
    return select_component(probability > 0.5)


def outline_click(
    grey: np.ndarray, click: Sequence[float], network: Network | None = None
) -> np.ndarray:
    """Return the mask of the nodule under `click` (x, y). It may be empty."""
    warp = _build_pane_warp(grey)
    maps = _predict_maps(network, grey, warp, click=warp @ np.r_[click, 1])
    view_probability = _to_probability(maps)
    mask = select_component(cv2.resize(view_probability, grey.shape[::-1]) > 0.5, click)
    if not mask.any():
        return mask
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    refined = outline_tight_box(grey, (left, top, left + width, top + height), network)
    return refined if refined.any() else mask


def _build_pane_warp(grey: np.ndarray) -> np.ndarray:
    return views.build_window_warp((0, 0, *grey.shape[::-1]), views.OUTLINER_PX)


def _predict_maps(
    network: Network | None,
    grey: np.ndarray,
    warp: np.ndarray,
    is_boxed: bool = False,
    click: np.ndarray | None = None,
) -> np.ndarray:
    """Return the network's maps for one view, averaged with those of its mirror image."""
    network = network or load_network(DIRECTORY / "model.onnx")
    view = views.resample_view(grey, warp, views.OUTLINER_PX)
    batch = views.build_outliner_input(view, is_boxed, click)[None]
    direct, mirrored = map_parallel(network, [batch, batch[:, :, ::-1].copy()])
    return (direct[0] + mirrored[0, :, ::-1][..., _MIRRORED_MAPS]) / 2


def _to_probability(maps: np.ndarray) -> np.ndarray:
    """Return each view pixel's probability of lying in a nodule."""
    logits = cv2.resize(maps[..., 0], (views.OUTLINER_PX, views.OUTLINER_PX))
    return compute_logistic(logits)


def select_component(mask: np.ndarray, click: Sequence[float] | None = None) -> np.ndarray:
    """Return the component of `mask` under `click`, or else its largest."""
    count, components, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    if count == 1:
        return mask
    label = 0
    if click is not None:
        height, width = mask.shape
        label = components[min(int(click[1]), height - 1), min(int(click[0]), width - 1)]
    return components == (label or 1 + statistics[1:, cv2.CC_STAT_AREA].argmax())
