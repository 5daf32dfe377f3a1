"""Ronneberger's U-Net, 64 to 1024 channels, as the segmenter's peer. Only its time matters."""

import itertools

import numpy as np
import torch
from torch import nn

WIDTHS = (64, 128, 256, 512, 1024)


def _build_convolution_pair(channels_in: int, width: int) -> nn.Sequential:
    first, second = (
        nn.Conv2d(channels_in, width, 3, padding=1),
        nn.Conv2d(width, width, 3, padding=1),
    )
    return nn.Sequential(first, nn.ReLU(True), second, nn.ReLU(True))


class ClassicUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            _build_convolution_pair(a, b) for a, b in itertools.pairwise((3, *WIDTHS))
        )
        self.rise = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in WIDTHS[-2::-1])
        self.up = nn.ModuleList(_build_convolution_pair(2 * w, w) for w in WIDTHS[-2::-1])
        self.head = nn.Conv2d(WIDTHS[0], 3, 1)

    @torch.inference_mode()
    def forward(self, rgb: np.ndarray) -> torch.Tensor:
        padded = np.pad(rgb, ((0, -rgb.shape[0] % 16), (0, -rgb.shape[1] % 16), (0, 0)))
        skips = [self.down[0](torch.from_numpy(padded[None]).permute(0, 3, 1, 2) / 255)]
        for stage in self.down[1:]:
            skips.append(stage(nn.functional.max_pool2d(skips[-1], 2)))
        features = skips.pop()
        for rise, stage in zip(self.rise, self.up, strict=True):
            features = stage(torch.cat([rise(features), skips.pop()], 1))
        return self.head(features)
