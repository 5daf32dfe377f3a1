"""Train the nodule outliner on DDTI's masks, TN5000's boxes and frames without a nodule.

A teacher first learns to outline DDTI's nodules from close boxes, and turns TN5000's boxes into
pseudo-masks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
import typer

from scripts.ultrasound_training import datasets
from thyroboard.estimators.box_maps import CELL_PX, build_target_maps
from thyroboard.networks.architectures import (
    DetectingUNet,
    compute_box_losses,
    compute_instance_loss,
)
from thyroboard.networks.training import (
    Predict,
    Schedule,
    Task,
    build_predictor,
    choose_device,
    export_onnx,
    train_network,
)
from thyroboard.runtime.parallel import on_one_core
from thyroboard.ultrasound import augmentation, views
from thyroboard.ultrasound.outliner import DIRECTORY, detect_nodules, outline_tight_box

_DECODER = ((128, 1), (96, 1), (48, 1), (24, 1))
_SIDE_PX = views.OUTLINER_PX
_BOX_LOSS_WEIGHT = 0.5
_BATCH_SIZE = 12
_TEACHER_STEPS = 200


@dataclass(frozen=True, eq=False)
class Example:
    grey: np.ndarray
    mask: np.ndarray  # 0 or 255


def train_outliner(
    data: Path,
    output_directory: Path = DIRECTORY,
    checkpoints: Path = Path("checkpoints"),
    encoder: str = "efficientnet_b0.ra_in1k",
    steps: int = 7000,
    worker_count: int = 0,
    seed: int = 0,
) -> None:
    """Retrain the outliner from the sets in DATA. Run it again to resume."""
    for directory in (output_directory, checkpoints):
        directory.mkdir(parents=True, exist_ok=True)
    build_network = partial(DetectingUNet, encoder, decoder=_DECODER)
    outlined = [
        Example(scan.grey, 255 * scan.masks[0].view(np.uint8))
        for scan in datasets.load_cropped_scans(data, "train")
    ]
    outlined_validation = datasets.load_cropped_scans(data, "validation")
    teacher = train_network(
        build_network,
        Task(
            partial(_build_teacher_batch, outlined, seed),
            _compute_losses,
            partial(_validate_teacher, outlined_validation),
        ),
        Schedule(_TEACHER_STEPS, validations=1, seed=seed, worker_count=worker_count),
        checkpoints / "nodule-teacher.pt",
        _print_progress,
    )
    predict = build_predictor(teacher.to(choose_device()))
    boxed_scans = datasets.load_biopsied_scans(data, "train")
    masks = _predict_box_masks([(scan.grey, scan.box) for scan in boxed_scans], predict)
    boxed = [Example(scan.grey, mask) for scan, mask in zip(boxed_scans, masks, strict=True)]
    glands = [Example(grey, 0 * grey) for grey in datasets.load_gland_frames(data, "train")]
    validation = datasets.load_biopsied_scans(data, "validation")[::2]
    network = train_network(
        build_network,
        Task(
            partial(_build_batch, (boxed, outlined, glands), seed),
            _compute_losses,
            partial(_validate_outliner, validation, outlined_validation),
        ),
        Schedule(steps, validations=4, seed=seed, worker_count=worker_count),
        checkpoints / "nodule.pt",
        _print_progress,
    )
    (output_directory / "model.onnx").write_bytes(export_onnx(network, _SIDE_PX))


def _compute_losses(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return the mask's loss, and the losses of the centres and boxes."""
    mask_loss = compute_instance_loss(outputs[:, :1], targets[:, :1])
    box_losses = compute_box_losses(outputs[:, 1:, ::2, ::2], targets[:, 1:, ::2, ::2])
    return torch.cat([mask_loss[None], _BOX_LOSS_WEIGHT * box_losses])


def _print_progress(step: int, loss: float, score: float) -> None:
    print(f"step {step}: loss {loss:.3f}, validation {score:.4f}", flush=True)


def _build_teacher_batch(
    examples: list[Example], seed: int, step: int
) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([seed, step])
    pairs = []
    for index in rng.integers(len(examples), size=_BATCH_SIZE):
        box = datasets.pad_box(examples[index].mask, rng, -0.04, 0.1)  # as in TN5000
        window = views.expand_box(box, views.BOX_MARGIN)
        pairs.append(_render_example(examples[index], window, rng, is_boxed=True))
    return _stack_pairs(pairs)


def _predict_box_masks(
    boxed_images: Sequence[tuple[np.ndarray, views.Edges]], predict: Predict
) -> list[np.ndarray]:
    """Return a mask of 0 and 255 for each (image, box), with the inscribed ellipse as a prior."""
    offsets = np.linspace(-1, 1, _SIDE_PX // 2) * (1 + 2 * views.BOX_MARGIN)
    prior = 4 * (0.95 - np.hypot(*np.meshgrid(offsets, offsets))).astype(np.float32)
    masks = []
    for start in range(0, len(boxed_images), _BATCH_SIZE):
        chunk = boxed_images[start : start + _BATCH_SIZE]
        warps = [
            views.build_window_warp(views.expand_box(box, views.BOX_MARGIN), _SIDE_PX)
            for _, box in chunk
        ]
        inputs = [
            views.build_outliner_input(views.resample_view(grey, warp, _SIDE_PX), is_boxed=True)
            for (grey, _), warp in zip(chunk, warps, strict=True)
        ]
        for (grey, _), warp, logits in zip(chunk, warps, predict(np.stack(inputs)), strict=True):
            inside = cv2.resize(logits[..., 0] + prior, (_SIDE_PX, _SIDE_PX)) > 0
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            masks.append(
                cv2.warpAffine(255 * inside.view(np.uint8), warp, grey.shape[::-1], flags=flags)
            )
    return masks


def _validate_teacher(scans: list[datasets.OutlinedScan], predict: Predict) -> float:
    rng = np.random.default_rng(0)
    boxed_images = [(scan.grey, datasets.pad_box(scan.masks[0], rng, 0, 0)) for scan in scans]
    masks = _predict_box_masks(boxed_images, predict)
    pairs = zip(scans, masks, strict=True)
    return float(np.mean([datasets.compute_dice(scan.masks[0], mask > 0) for scan, mask in pairs]))


def _validate_outliner(
    boxed: list[datasets.BiopsiedScan], outlined: list[datasets.OutlinedScan], predict: Predict
) -> float:
    """Return the mean of the unaided box IoU on TN5000 and the unaided Dice on DDTI."""

    def outline_unaided(grey: np.ndarray) -> np.ndarray:
        nodules = detect_nodules(grey, predict)
        if not nodules:
            return np.zeros(grey.shape, bool)
        return outline_tight_box(grey, nodules[0].box, predict)

    find_mask = partial(on_one_core, outline_unaided)

    overlaps = [datasets.compute_box_iou(scan.box, find_mask(scan.grey)) for scan in boxed]
    dices = [datasets.compute_dice(scan.masks[0], find_mask(scan.grey)) for scan in outlined]
    return float(np.mean(overlaps) + np.mean(dices)) / 2


def _build_batch(
    sources: tuple[list[Example], ...], seed: int, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mix TN5000, DDTI and the frames without a nodule, which `sources` holds in that order."""
    rng = np.random.default_rng([seed, step])
    pairs = []
    for source_index in rng.choice(len(sources), _BATCH_SIZE, p=(0.68, 0.26, 0.06)):
        examples = sources[source_index]
        pairs.append(_sample_example(examples[rng.integers(len(examples))], rng))
    return _stack_pairs(pairs)


def _stack_pairs(pairs: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    return np.stack([image for image, _ in pairs]), np.stack([target for _, target in pairs])


def _sample_example(example: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    has_nodule, mode = example.mask.any(), rng.random()
    if has_nodule and mode < 0.2:
        box = datasets.pad_box(example.mask, rng, -0.05, 0.45)
        return _render_example(example, views.expand_box(box, views.BOX_MARGIN), rng, is_boxed=True)
    if has_nodule and mode < 0.24:
        return _render_example(example, _sample_window(example, rng), rng, is_clicked=True)
    if has_nodule and mode < 0.42:
        example = _cut_beside_nodule(example, rng)
    return _render_example(example, _sample_window(example, rng), rng)


def _cut_beside_nodule(example: Example, rng: np.random.Generator) -> Example:
    """Keep the columns on one side of a cut, and often add their mirror image.

    The side without the nodule is a negative from the same machine. The side with it keeps narrow
    and symmetric frames from meaning "no nodule", and supplies frames with two nodules.
    """
    left, _, width, _ = cv2.boundingRect(example.mask)
    grey, mask = example.grey, example.mask
    if left < grey.shape[1] - left - width:
        grey, mask, left = grey[:, ::-1], mask[:, ::-1], grey.shape[1] - left - width
    cut = left - grey.shape[1] // 30
    if cut < 0.3 * grey.shape[1]:
        return example
    if rng.random() < 0.65:
        grey, mask = grey[:, :cut], mask[:, :cut]
    else:
        cut = int(cut * rng.uniform(0.6, 1))
        grey, mask = grey[:, cut:][:, ::-1], mask[:, cut:][:, ::-1]
    if rng.random() < 0.5:
        grey, mask = np.hstack([grey, grey[:, ::-1]]), np.hstack([mask, mask[:, ::-1]])
    return Example(np.ascontiguousarray(grey), np.ascontiguousarray(mask))


def _sample_window(example: Example, rng: np.random.Generator) -> np.ndarray:
    """Return a window with another depth, width and aspect ratio that contains the nodule."""
    height, width = example.grey.shape
    insets = rng.uniform([-0.06, -0.06, -0.06, -0.15], [0.2, 0.1, 0.2, 0.45]) * rng.random() ** 0.5
    window = [0, 0, width, height] + insets * [width, height, -width, -height]
    if example.mask.any():
        box = datasets.pad_box(example.mask, rng, -0.03, 0.3)
        if rng.random() < 0.12:  # a magnified scan, or a nodule that fills the lobe
            return datasets.pad_box(example.mask, rng, 0.1, 1.2)
        window = np.r_[np.minimum(window[:2], box[:2]), np.maximum(window[2:], box[2:])]
    return window


def _render_example(
    example: Example,
    window: np.ndarray,
    rng: np.random.Generator,
    is_boxed: bool = False,
    is_clicked: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    grey = example.grey
    if example.mask.any() and rng.random() < 0.15:
        grey = augmentation.draw_calipers(grey, datasets.pad_box(example.mask, rng, 0, 0), rng)
    if rng.random() < 0.15:  # calipers also measure lobes, vessels and the isthmus
        corners = np.sort(rng.uniform(0.05, 0.9, (2, 2)), axis=0) * grey.shape[::-1]
        grey = augmentation.draw_calipers(grey, corners.ravel(), rng)
    if rng.random() < 0.15:
        grey = augmentation.draw_body_mark(grey, rng)
    warp = views.build_window_warp(window, _SIDE_PX)
    warp = augmentation.perturb_warp(warp, _SIDE_PX, 2 if is_boxed else 6, rng)
    view = augmentation.simulate_machine(views.resample_view(grey, warp, _SIDE_PX), rng)
    mask = cv2.warpAffine(example.mask, warp, (_SIDE_PX, _SIDE_PX))
    click = None
    if is_clicked and mask.any():
        depth_px = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
        click = np.flip(rng.choice(np.argwhere(depth_px >= 0.3 * depth_px.max())))
    return views.build_outliner_input(view, is_boxed, click), _build_targets(mask)


def _build_targets(mask: np.ndarray) -> np.ndarray:
    """Return `mask` and the maps of its components' boxes, at half the resolution."""
    statistics = cv2.connectedComponentsWithStats((mask > 127).view(np.uint8))[2][1:]
    boxes = np.c_[statistics[:, :2], statistics[:, :2] + statistics[:, 2:4]]
    is_nodule = statistics[:, cv2.CC_STAT_AREA] >= 0.2 * statistics[:, -1].max(initial=0)
    box_maps = build_target_maps(boxes[is_nodule], (_SIDE_PX // CELL_PX,) * 2)
    half_mask = cv2.resize(mask, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.dstack([half_mask / np.float32(255), box_maps.repeat(2, 0).repeat(2, 1)])


if __name__ == "__main__":
    typer.run(train_outliner)
