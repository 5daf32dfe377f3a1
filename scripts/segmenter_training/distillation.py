"""Prune a trained segmenter, and fine-tune the result on the original's predictions."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit
from torch import nn

from scripts.segmenter_training.augmentation import Crops
from scripts.segmenter_training.pruning import prune_unet
from thyroboard.networks.architectures import UNet, map_loss
from thyroboard.networks.training import Predict, Schedule, Task, build_predictor, train_network

# The 8-bit kernels work in multiples of 16. Pruning the last block would roughen the outlines.
_ENCODER_WIDTHS, _DECODER_WIDTHS = (48, 80, 128), (64, 48, 32)
_TEACHER_WEIGHT = 0.9  # the labels make up the rest of each target
_VIEW_COUNT = 4  # each batch returns in this many orientations, which saves running the teacher
_PRUNING_BATCH_COUNT = 12


def distil_segmenter(
    teacher: UNet,
    crops: Crops,
    validate: Callable[[Predict], float],
    steps: int,
    checkpoint: Path,
    report: Callable[[int, float, float], None],
) -> nn.Module:
    predict = build_predictor(teacher.to(memory_format=torch.channels_last))
    batch_count = max(steps // _VIEW_COUNT, 1)

    @functools.cache
    def label_batch(index: int) -> tuple[np.ndarray, np.ndarray]:
        rgb, targets = crops(index)
        targets[..., :3] += _TEACHER_WEIGHT * (expit(predict(rgb)) - targets[..., :3])
        return rgb, targets.astype(np.float16)

    def build_batch(step: int) -> tuple[np.ndarray, np.ndarray]:
        turns, index = divmod(step, batch_count)
        rgb, targets = (np.rot90(array, turns, (1, 2)).copy() for array in label_batch(index))
        return rgb, targets

    def build_student() -> nn.Module:
        rgb = np.concatenate([crops(index)[0] for index in range(_PRUNING_BATCH_COUNT)])
        batch = torch.from_numpy(rgb).permute(0, 3, 1, 2).float()
        return prune_unet(teacher, batch, _ENCODER_WIDTHS, _DECODER_WIDTHS)

    schedule = Schedule(steps, 7e-5, weight_decay=0, validations=_VIEW_COUNT, seed=crops.seed)
    task = Task(build_batch, map_loss, validate)
    return train_network(build_student, task, schedule, checkpoint, report)
