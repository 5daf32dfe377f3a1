"""Train a groove detector on mosaics of a YOLO cohort's fields."""

import datetime
import math
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version

import cv2
import numpy as np
import pandas as pd

from thyroboard.cytology.detector_evaluation import (
    BoxCohort,
    CohortImages,
    compute_detection_metrics,
    estimate_detection_metrics,
    find_best_confidence,
    match_detections,
    match_field_detections,
    split_cohort,
    with_scales,
)
from thyroboard.estimators.box_maps import CELL_PX, build_target_maps, decode_detections
from thyroboard.estimators.image_models import Detector, DetectorCard, Epoch, History
from thyroboard.estimators.model import DIGEST_LENGTH
from thyroboard.estimators.onnx_inference import Network, load_network, predict_tiled
from thyroboard.estimators.serialization import finalize_model
from thyroboard.networks import require_torch
from thyroboard.runtime.cache import get_checkpoint_path
from thyroboard.runtime.parallel import Progress, count_workers
from thyroboard.schema.assessment import Basis
from thyroboard.training.recipe import Recipe
from thyroboard.training.training_patients import hash_patients

TILE_PX = 640
BATCH = 2
_ON_A_GROOVE = 0.8  # the share of crops; the rest teach blood, colloid and glass
Image = Callable[[int], tuple[np.ndarray, np.ndarray]]  # a field's pixels, and its boxes in them


def build_batch(
    image: Image, grooves: Sequence[int], seed: int, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """Build the batch for a step, deterministically. `grooves` has each field's count."""
    rng = np.random.default_rng([seed, step])
    tiles = [build_mosaic(image, grooves, rng) for _ in range(BATCH)]
    maps = [build_target_maps(boxes, (TILE_PX // CELL_PX,) * 2) for _, boxes in tiles]
    return np.stack([rgb for rgb, _ in tiles]), np.stack(maps)


def build_mosaic(
    image: Image, grooves: Sequence[int], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    tile, placed = np.empty((TILE_PX, TILE_PX, 3), np.uint8), []
    x, y = (rng.uniform(0.35, 0.65, 2) * TILE_PX).astype(int)
    for left, right in ((0, x), (x, TILE_PX)):
        for top, bottom in ((0, y), (y, TILE_PX)):
            on_groove = rng.random() < _ON_A_GROOVE
            fractions = np.sqrt(grooves) if on_groove else np.ones(len(grooves))
            rgb, boxes = image(rng.choice(len(grooves), p=fractions / fractions.sum()))
            size = np.array([right - left, bottom - top])
            tile[top:bottom, left:right], boxes = _sample_crop(rgb, boxes, size, on_groove, rng)
            placed.append(np.add(boxes, (left, top, left, top)))
    return tile, np.vstack(placed)


def _sample_crop(
    rgb: np.ndarray, boxes: np.ndarray, size: np.ndarray, on_groove: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    # Mostly quarter turns, because an upright box round a tilted nucleus is only an estimate.
    angle = rng.integers(4) * np.pi / 2 + rng.uniform(-0.3, 0.3) * (rng.random() < 0.5)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turn *= np.exp(rng.uniform(-0.22, 0.22)) * np.array([rng.choice([-1, 1]), 1])
    focus = rng.choice(centres) if on_groove else rng.uniform(0, rgb.shape[1::-1])
    shift = rng.uniform(0.25, 0.75, 2) * size - turn @ focus
    # OpenCV counts from the first pixel's centre. A mirrored border would hold unlabelled grooves.
    matrix = np.c_[turn, shift + turn.sum(axis=1) / 2 - 0.5]
    crop = cv2.warpAffine(rgb, matrix, size.tolist(), flags=cv2.INTER_CUBIC, borderValue=(240,) * 3)
    centres, halves = centres @ turn.T + shift, np.sqrt(halves**2 @ turn.T**2)  # as of an ellipse
    inside = ((centres > 0) & (centres < size)).all(axis=1)
    moved = np.c_[centres - halves, centres + halves][inside].clip(0, np.tile(size, 2))
    return cv2.LUT(crop, _sample_stain_curves(rng)), moved


def _sample_stain_curves(rng: np.random.Generator) -> np.ndarray:
    strength = np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.1, 3))
    curves = 255 * (np.arange(256)[:, None] / 255) ** strength * np.exp(rng.normal(0, 0.04, 3))
    return curves.clip(0, 255).astype(np.uint8)[None]


ENCODER = "resnet18.a1_in1k"
_FINEST_MPP = 0.25  # finer pictures are shrunk: they cost more and show no more of a groove
_STEP_CORE_S = 0.8
_VALIDATED = ("map_50_95", "map_50", "precision", "recall", "f1")  # the first chooses the epoch


def count_epochs_and_steps(cohort: BoxCohort, recipe: Recipe, preset: str) -> tuple[int, int]:
    """Return the counts of epochs and of steps per epoch, within the preset's limits."""
    settings, fields = recipe.presets[preset].settings, split_cohort(cohort, 0).training
    tiles = np.ceil(fields[["width_px", "height_px"]] / TILE_PX).prod(axis=1).sum()
    steps = np.clip(math.ceil(tiles / BATCH), *settings["steps"])
    return settings["epochs"], int(steps)


def estimate_training_s(cohort: BoxCohort, recipe: Recipe, preset: str) -> float:
    """Roughly, without a GPU."""
    return (
        math.prod(count_epochs_and_steps(cohort, recipe, preset))
        * _STEP_CORE_S
        / count_workers()
        * 1.2
    )


def train_detector(
    cohort: BoxCohort,
    recipe: Recipe,
    name: str,
    preset: str,
    seed: int = 0,
    pretrained: bool = True,
    progress: Progress | None = None,
) -> Detector:
    """Train a detector. An interrupted run resumes from its last epoch."""
    split = split_cohort(cohort, seed)
    require_torch()
    from thyroboard.networks.architectures import BoxNet, compute_box_losses
    from thyroboard.networks.training import (
        Schedule,
        Task,
        export_onnx,
        read_history,
        train_network,
    )

    training, validation, test = map(with_scales, split)
    mpp = float(np.clip(training["mpp"].median(), _FINEST_MPP, 1))
    epochs, steps = count_epochs_and_steps(cohort, recipe, preset)
    watched = CohortImages(
        _sample_validation_fields(validation, recipe.presets[preset].settings["watched"], seed), mpp
    )
    task = Task(
        partial(build_batch, CohortImages(training, mpp).read, training["grooves"].tolist(), seed),
        compute_box_losses,
        partial(_validate_epoch, watched),
    )
    labelled = [(f.digest, f.mpp, f.boxes.tolist()) for f in training.itertuples()]
    checkpoint = get_checkpoint_path(
        recipe.name, labelled, list(validation["digest"]), preset, seed, pretrained
    )
    network = train_network(
        partial(BoxNet, ENCODER, pretrained=pretrained),
        task,
        Schedule(epochs * steps, validations=epochs, seed=seed),
        checkpoint,
        progress=progress,
    )
    onnx = export_onnx(network)
    validation_matches, test_matches = (
        match_field_detections(load_network(onnx), CohortImages(fields, mpp))
        for fields in (validation, test)
    )
    confidence = find_best_confidence(validation_matches)
    keys = ("object_loss", "box_loss", *_VALIDATED, "validation_object_loss", "validation_box_loss")
    history = History(
        epochs=tuple(
            Epoch(**dict(zip(keys, losses + own, strict=True)))
            for losses, own in read_history(checkpoint)
        ),
        trained=tuple(training["digest"].str[:DIGEST_LENGTH]),
        validated=tuple(validation["digest"].str[:DIGEST_LENGTH]),
        patient_hashes=hash_patients(split.list_training_slides()),
    )
    card = DetectorCard(
        modality=recipe.modality,
        name=name,
        recipe=recipe.name,
        preset=preset,
        basis=Basis.GENERATED if training["generated"].any() else Basis.PATIENTS,
        trained_on=datetime.date.today().isoformat(),
        software=f"Thyroboard {version('thyroboard')}, PyTorch {version('torch')}",
        seed=seed,
        encoder=ENCODER if pretrained else "resnet18, from random weights",
        mpp=mpp,
        confidence=confidence,
        best_epoch=int(np.argmax([epoch.map_50_95 for epoch in history.epochs])) + 1,
        unit=cohort.unit,
        fields=(len(training), len(validation)),
        grooves=(training["grooves"].sum(), validation["grooves"].sum()),
        test_fields=len(test),
        test_grooves=test["grooves"].sum(),
        metrics=estimate_detection_metrics(test_matches, confidence, test),
        paper=recipe.paper,
        departures=recipe.departures + recipe.presets[preset].departures,
    )
    checkpoint.unlink()
    return finalize_model(Detector(card, history, onnx))


def _sample_validation_fields(fields: pd.DataFrame, max_count: int, seed: int) -> pd.DataFrame:
    """Sample the fields that each epoch is validated on. At least one has a groove."""
    shuffled = fields.sample(frac=1, random_state=seed)
    first = shuffled.index[np.argmax(shuffled["grooves"] > 0)]
    return shuffled.loc[list(dict.fromkeys([first, *shuffled.index]))[:max_count]]


def _validate_epoch(images: CohortImages, network: Network) -> list[float]:
    from thyroboard.networks.architectures import compute_map_losses

    truths, found, losses = [], [], []
    for number in range(len(images.fields)):
        rgb, boxes = images.read(number)
        maps = predict_tiled(network, rgb)
        truths.append(boxes)
        found.append(decode_detections(maps))
        losses.append(compute_map_losses(maps, build_target_maps(boxes, maps.shape)))
    judged = match_detections(truths, found)
    scores = compute_detection_metrics(judged, find_best_confidence(judged))
    mean_losses = np.average(losses, axis=0, weights=judged.grooves.clip(1))
    return [*(scores[name] for name in _VALIDATED), *mean_losses]
