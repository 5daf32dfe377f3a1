"""Export a segmenter as ONNX with 8-bit weights and activations."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnxruntime import quantization
from torch import nn
from torch.nn import functional

from thyroboard.networks.training import export_onnx

_MEAN_LEVEL = 114  # close to the mean of each channel, so that the padding hardly changes
_MAX_LOGIT = 6.5


class _SubtractMean(nn.Module):
    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        return rgb - _MEAN_LEVEL


@torch.no_grad()
def _fold_standardization(network: Any) -> None:
    """Merge each channel's scaling into the first convolution, to save a seventh of the time."""
    convolution, mean, sd = network.encoder.conv1, network.standardise.mean, network.standardise.sd
    convolution.weight /= sd
    convolution.bias += (convolution.weight * (_MEAN_LEVEL - mean)).sum((1, 2, 3))
    network.standardise = _SubtractMean()


@torch.no_grad()
def _pack_head(head: nn.Conv2d) -> nn.Module:
    """Return the 3×3 `head` as a strided convolution that gives four pixels at once.

    The 8-bit kernels compute 16 output channels at a time, and the head alone has three.
    """
    shifted = [functional.pad(head.weight, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)]
    packed = nn.Conv2d(head.in_channels, 4 * head.out_channels, 4, stride=2, padding=1)
    weight, bias = torch.stack(shifted, dim=1).flatten(end_dim=1), head.state_dict()["bias"]
    packed.load_state_dict({"weight": weight, "bias": bias.repeat_interleave(4)})
    # Clipping spends the 256 levels where they matter.
    return nn.Sequential(packed, nn.Hardtanh(-_MAX_LOGIT, _MAX_LOGIT), nn.PixelShuffle(2))


class _CalibrationImages(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self.inputs = ({"rgb": rgb[None]} for rgb in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.inputs, None)


def export_quantized(network: Any, calibration_images: np.ndarray) -> bytes:
    """Export a U-Net without batch normalization, with its activations' ranges on the images."""
    _fold_standardization(network := copy.deepcopy(network))
    network.head = _pack_head(network.head)
    with tempfile.TemporaryDirectory() as directory:
        exported, folded, quantized = (Path(directory, f"{stage}.onnx") for stage in range(3))
        exported.write_bytes(export_onnx(network))
        quantization.quant_pre_process(exported, folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            quantized,
            _CalibrationImages(calibration_images),
            op_types_to_quantize=["Conv", "Add", "Relu", "Clip", "MaxPool", "Resize"],
            per_channel=True,
            reduce_range=True,  # 7-bit weights cannot overflow on processors without VNNI
            extra_options={"CalibMovingAverage": True},  # ignores the rare extremes
            activation_type=quantization.QuantType.QUInt8,
        )
        return quantized.read_bytes()
