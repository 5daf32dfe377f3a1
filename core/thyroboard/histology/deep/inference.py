"""Apply a patch classifier to a patient's fields or a slide's tiles."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree
from scipy.special import logsumexp

from thyroboard.errors import InputError
from thyroboard.estimators.image_models import PATCHES_AN_IMAGE, DeepModel, Patching
from thyroboard.estimators.model import DIGEST_LENGTH, UNCERTAIN
from thyroboard.estimators.onnx_inference import Network, load_network
from thyroboard.explain.perturbations import scale_stains
from thyroboard.explain.shapley import RegionValues, explain_regions
from thyroboard.histology.fields import SectionAnalysis
from thyroboard.histology.measurement import BLANK, OUT_OF_FOCUS, check_colours
from thyroboard.io.slides import Slide
from thyroboard.microscopy.fields import prepare_view
from thyroboard.microscopy.scanning import read_field
from thyroboard.runtime.cache import build_source_key, get_or_compute
from thyroboard.runtime.parallel import Progress, map_parallel
from thyroboard.schema.assessment import TRAINED_MODEL_KEY, Prediction, Region, check_basis
from thyroboard.schema.source import Box, Source, resample_image
from thyroboard.schema.study import Study

MIN_NUCLEI_FRACTION = 0.1
_NUCLEUS_RADIUS_UM = 3.5
_MIN_TISSUE_FRACTION = 0.2


class PatchImage(NamedTuple):
    rgb: np.ndarray  # at the model's scale, and mirrored out to at least one patch
    zoom: float  # from the source
    corners: np.ndarray
    relaxed: bool = False  # too few places held a tenth of the nuclei


def prepare_patch_image(source: Source, patching: Patching) -> PatchImage:
    zoom = source.mpp / patching.mpp if source.mpp and patching.mpp else 1
    rgb, side_px = prepare_view(source.rgb, zoom), patching.side_px
    zoom = rgb.shape[1] / source.box.right
    if min(rgb.shape[:2]) < side_px:
        rgb = np.pad(
            rgb, [(0, max(side_px - side, 0)) for side in (*rgb.shape[:2], side_px)], "reflect"
        )
    if patching.places == "grid":
        return PatchImage(rgb, zoom, locate_grid_patches(rgb, side_px))
    nuclei = find_blobs(rgb, _NUCLEUS_RADIUS_UM / (patching.mpp or 0.5))
    return PatchImage(rgb, zoom, *locate_nuclear_patches(nuclei, rgb.shape, side_px))


def cut_patch(rgb: np.ndarray, corner: np.ndarray, patching: Patching) -> np.ndarray:
    (left, top), side_px = corner, patching.side_px
    patch = rgb[top : top + side_px, left : left + side_px]
    return np.ascontiguousarray(resample_image(patch, patching.input_px / side_px))


def locate_grid_patches(rgb: np.ndarray, side_px: int) -> np.ndarray:
    """Evenly over the picture, leaving out glass and the blank round an eyepiece's view."""
    lefts, tops = (
        np.linspace(0, side - side_px, int(np.ceil(side / side_px - 0.1))).round().astype(int)
        for side in rgb.shape[1::-1]
    )
    corners = []
    for top in tops:
        for left in lefts:
            green = rgb[top : top + side_px : 4, left : left + side_px : 4, 1]
            if (green < 215).mean() >= _MIN_TISSUE_FRACTION and green.std() > 4:
                corners.append((left, top))
    return np.array(corners, int).reshape(-1, 2)


def find_blobs(rgb: np.ndarray, radius_px: float) -> np.ndarray:
    """Dark spots of about this size, as (x, y), by the Laplacian of Gaussian."""
    zoom = min(3 / radius_px, 1)
    # Red, which eosin and blood hardly absorb.
    red, sigma = resample_image(cv2.extractChannel(rgb, 0), zoom), radius_px * zoom / np.sqrt(2)
    response = sigma**2 * cv2.Laplacian(cv2.GaussianBlur(red.astype(np.float32), (0, 0), sigma), -1)
    peaks = (response == cv2.dilate(response, np.ones((5, 5)))) & (response > 12)
    return (np.argwhere(peaks)[:, ::-1] + 0.5) / zoom


def locate_nuclear_patches(
    nuclei: np.ndarray, shape: tuple[int, ...], side_px: int
) -> tuple[np.ndarray, bool]:
    """Fifteen patches centred on random nuclei, each holding a tenth of them all. Where too few do,
    as in any large picture, a patch need only be among the fuller half; that is the second result.
    """
    tried = np.random.default_rng(0).permutation(nuclei)[:2000]
    corners = (tried - side_px / 2).clip(0, np.subtract(shape[1::-1], side_px)).astype(int)
    if not len(corners):
        return corners, False
    held = KDTree(nuclei).query_ball_point(
        corners + side_px / 2, side_px / 2, np.inf, return_length=True
    )
    full = held >= MIN_NUCLEI_FRACTION * len(nuclei)
    relaxed = bool(full.sum() < min(PATCHES_AN_IMAGE, len(corners)))
    return corners[held >= np.median(held) if relaxed else full][:PATCHES_AN_IMAGE], relaxed


SHIFT = 1.35


def shift_stain(rgb: np.ndarray, bluer: bool) -> np.ndarray:
    """Multiply haematoxylin and divide eosin by `SHIFT`, or the reverse if not `bluer`."""
    factor = SHIFT if bluer else 1 / SHIFT
    return scale_stains(rgb, haematoxylin=factor, eosin=1 / factor)


_MAP_SIDE_PX = 400  # at most, of a map over the whole field


@dataclass(frozen=True, eq=False)
class PatchPredictions:
    source: Source
    boxes: np.ndarray  # left, top, right and bottom, in the source's pixels
    vectors: np.ndarray
    maps: np.ndarray  # (patch, row, column, class)
    relaxed: bool

    @property
    def scores(self) -> np.ndarray:
        return self.maps.mean(axis=(1, 2))

    def select_patches(self, patches: np.ndarray) -> PatchPredictions:
        return replace(
            self, boxes=self.boxes[patches], vectors=self.vectors[patches], maps=self.maps[patches]
        )

    def map_cells(self, cells: np.ndarray) -> np.ndarray:
        """Lay (patch, row, column) values on a small map of the field, with NaN where none lies."""
        zoom = min(_MAP_SIDE_PX / max(self.source.rgb.shape[:2]), 1)
        height, width = (max(round(side * zoom), 1) for side in self.source.rgb.shape[:2])
        total, count = np.zeros((2, height, width), np.float32)
        for (left, top, right, bottom), own in zip(
            np.rint(self.boxes * zoom).astype(int), cells, strict=True
        ):
            window = np.s_[top:bottom, left:right]
            laid = cv2.resize(own.astype(np.float32), (max(right - left, 1), max(bottom - top, 1)))
            total[window] += laid[: count[window].shape[0], : count[window].shape[1]]
            count[window] += 1
        return total / np.where(count, count, np.nan)

    def compute_heat_map(self, label: int) -> np.ndarray:
        """Return each cell's margin of this class's score over the highest other score."""
        return self.map_cells(self.maps[..., label] - np.delete(self.maps, label, -1).max(axis=-1))


@functools.lru_cache(32)  # so that a click never runs the network again
def predict_patches(model: DeepModel, source: Source) -> PatchPredictions | str:
    """Score each patch of `source`, or return the reason why the model cannot be applied."""
    patching, head = model.card.patching, model.predictor.head
    if patching.mpp and not source.mpp:
        return (
            f"This model works at {patching.mpp:.3g} µm per pixel. Give the scale of every image."
        )
    try:
        network, image = load_model_network(model), prepare_patch_image(source, patching)
    except InputError as error:
        return str(error)
    if rejection := check_colours(image.rgb) or (None if len(image.corners) else BLANK):
        return rejection

    def predict_patch(corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features = network(cut_patch(image.rgb, corner, patching)[None])[0]
        return features.mean(axis=(0, 1)), head.compute_scores(features)

    vectors, maps = map(
        np.array, zip(*map_parallel(predict_patch, list(image.corners)), strict=True)
    )
    boxes = np.c_[image.corners, image.corners + patching.side_px] / image.zoom
    return PatchPredictions(source, boxes, vectors, maps, image.relaxed)


def extract_patch(model: DeepModel, source: Source, box: tuple[float, ...]) -> np.ndarray:
    """Return the patch in `box`, as the network received it."""
    image = prepare_patch_image(source, model.card.patching)
    corner = np.rint(np.multiply(box[:2], image.zoom)).astype(int)
    return cut_patch(image.rgb, corner, model.card.patching)


def explain_patch(
    model: DeepModel, patch: np.ndarray, label: int, progress: Progress | None = None
) -> RegionValues:
    """SHAP values over superpixels, in log odds of one class."""

    def log_odds(shown: np.ndarray) -> float:
        scores = model.predictor.head.compute_scores(
            load_model_network(model)(shown[None])[0].mean(axis=(0, 1))
        )
        return scores[label] - logsumexp(np.delete(scores, label))

    return explain_regions(log_odds, patch, progress)


@functools.lru_cache(4)
def load_model_network(model: DeepModel) -> Network:
    side_px, width = model.card.patching.input_px, len(model.predictor.head.weights)
    try:
        network = load_network(model.onnx)
        shape = network(np.zeros((1, side_px, side_px, 3), np.uint8)).shape
    except Exception:  # onnxruntime's errors share no other class
        shape = ()
    if len(shape) != 4 or shape[-1] != width:
        raise InputError("This model's network is damaged. Ask for a fresh copy.")
    return network


CAPSULE = (
    "Capsular invasion, which separates adenoma from follicular carcinoma, cannot be seen in a "
    "patch."
)
UNFAMILIAR = (
    "This is unlike the images that the model learned from. Check the scale, or use a model "
    "trained on your own laboratory's cases."
)


@dataclass(frozen=True, eq=False)
class DeepAnalysis:
    prediction: Prediction
    looks: dict[str, PatchPredictions]  # of the fields that counted, by digest


def analyze_with_network(model: DeepModel, study: Study, reading: SectionAnalysis) -> DeepAnalysis:
    card, head = model.card, model.predictor.head
    prediction = partial(
        Prediction,
        key=TRAINED_MODEL_KEY,
        question=card.question,
        basis=card.basis,
        model=card.name,
        model_digest=model.digest,
    )
    fields = reading.tumour_fields
    if decline_reason := check_basis(card.basis, [field.source.generated for field in fields]):
        return DeepAnalysis(prediction(answer=None, reason=decline_reason), {})
    outcomes = {
        field.source.digest: field.rejection
        if field.is_other_kind or field.rejection == OUT_OF_FOCUS
        else _select_tumour_patches(
            _check_distribution(model, study.network_outputs[model.digest][field.source.digest]),
            study,
        )
        for field in fields
    }
    looks = {
        digest: patches
        for digest, patches in outcomes.items()
        if isinstance(patches, PatchPredictions)
    }
    reasons = " ".join(dict.fromkeys(why for why in outcomes.values() if isinstance(why, str)))
    if not looks:
        return DeepAnalysis(
            prediction(answer=None, reason=reasons or "There is no tumour field."), {}
        )
    probabilities, call = head.pool_fields([patches.scores for patches in looks.values()])
    answer = head.choose_answers(probabilities[None], np.array([call]))[0]
    notes = {
        f"{len(looks)} of the {len(fields)} images count. Of the rest: {reasons}": reasons,
        "The images' votes are tied.": call < 0,
        "The images' vote and the calibrated probability disagree.": (
            head.pooling == "vote" and answer != call
        ),
        "The model trained on this very case, so this is no test of it.": any(
            digest[:DIGEST_LENGTH] in model.results.trained for digest in looks
        ),
        "Its training images had no scale; use their magnification.": not card.patching.mpp,
        "Too few patches hold a tenth of the nuclei, so they come from the fuller half.": any(
            patches.relaxed for patches in looks.values()
        ),
    }
    return DeepAnalysis(
        prediction(
            answer=UNCERTAIN if answer < 0 else card.classes[answer],
            probabilities=dict(zip(card.classes, probabilities.tolist(), strict=True)),
            reason=" ".join(note for note, holds in notes.items() if holds) or None,
        ),
        looks,
    )


def predict_field(model: DeepModel, source: Source) -> np.ndarray | None:
    """Return each class's probability for one field, or None if the model declines it."""
    if check_basis(model.card.basis, [source.generated]):
        return None
    patches = _check_distribution(model, predict_patches(model, source))
    return (
        model.predictor.head.pool_fields([patches.scores])[0]
        if isinstance(patches, PatchPredictions)
        else None
    )


def _check_distribution(
    model: DeepModel, patches: PatchPredictions | str
) -> PatchPredictions | str:
    detector = model.predictor.familiar
    if (
        isinstance(patches, PatchPredictions)
        and detector.compute_distances(patches.vectors.mean(axis=0)) > detector.farthest
    ):
        return UNFAMILIAR
    return patches


def _select_tumour_patches(patches: PatchPredictions | str, study: Study) -> PatchPredictions | str:
    """Keep the patches mostly in tumour and not in control, if the user drew regions."""
    if isinstance(patches, str):
        return patches
    drawn = [
        c for c in study.corrections if isinstance(c, Region) and c.source == patches.source.digest
    ]
    tumour, control = (
        shapely.union_all(
            [shapely.make_valid(shapely.Polygon(c.points)) for c in drawn if c.role == role]
        )
        for role in ("tumour", "control")
    )
    if drawn:
        requested = (shapely.box(*patches.source.box) if tumour.is_empty else tumour).difference(
            control
        )
        shared = shapely.area(shapely.intersection(shapely.box(*patches.boxes.T), requested))
        if not shared.any():
            return "No patch of tissue lies in the tumour region. Draw it larger."
        patches = patches.select_patches(shared >= shared.max() / 2)
    return patches


def predict_tiles(
    model: DeepModel, slide: Slide, tiles: Sequence[Box], progress: Progress | None = None
) -> pd.DataFrame:
    """Return probabilities by index in `tiles` and by class. A declined tile has no row."""
    votes = map_parallel(partial(_predict_tile, model, slide), tiles, progress)
    rows = {position: vote for position, vote in enumerate(votes) if vote}
    return pd.DataFrame(list(rows.values()), list(rows), list(model.card.classes), float)


def _predict_tile(model: DeepModel, slide: Slide, tile: Box) -> list[float]:
    key = build_source_key(slide.digest, "vote", slide.version, slide.mpp, model.digest, tile)

    def compute_vote() -> list[float]:
        vote = predict_field(model, read_field(slide, tile))
        return [] if vote is None else vote.tolist()

    return get_or_compute(key, compute_vote)
