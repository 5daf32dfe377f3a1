"""Narrow a trained ResNet U-Net by channel selection and least squares (He, Zhang and Sun, 2017).

Layer by layer, the most informative channels are kept, and a convolution is fitted that predicts
them from the narrowed layers before it. Each layer thereby corrects the errors of earlier ones.
"""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from thyroboard.networks.architectures import UNet

_SAMPLE_COUNT = 40_000  # positions in each covariance or regression
_RIDGE = 2e-4  # as a fraction of the mean variance


class _Channels(NamedTuple):
    indices: list[int]
    gains: torch.Tensor  # equal magnitudes suit Adam and 8-bit quantization

    def select_features(self, features: torch.Tensor) -> torch.Tensor:
        return features[:, self.indices] * self.gains[:, None, None]


@torch.no_grad()
def prune_unet(
    network: UNet, rgb: torch.Tensor, encoder_widths: Sequence[int], decoder_widths: Sequence[int]
) -> UNet:
    """Return a copy of `network` with these widths, which imitates it on the batch `rgb`."""
    original = copy.deepcopy(network).eval()
    _fold_batch_norms(original)
    narrow = copy.deepcopy(original)
    pruner = _Pruner(original, rgb)
    pruner.prune_decoder(narrow, pruner.prune_encoder(narrow, rgb, encoder_widths), decoder_widths)
    return narrow


def _fold_batch_norms(module: nn.Module) -> None:
    """Merge each batch normalization into the convolution that is registered before it."""
    previous_name = ""
    for name, child in list(module.named_children()):
        if isinstance(child, nn.BatchNorm2d):
            setattr(module, previous_name, fuse_conv_bn_eval(getattr(module, previous_name), child))
            setattr(module, name, nn.Identity())
        else:
            _fold_batch_norms(child)
            previous_name = name


class _Pruner:
    """Holds the input and output of each convolution of the original network."""

    def __init__(self, original: UNet, rgb: torch.Tensor) -> None:
        self.original: Any = original
        self.inputs: dict[nn.Module, torch.Tensor] = {}
        self.outputs: dict[nn.Module, torch.Tensor] = {}
        for module in original.modules():
            if isinstance(module, nn.Conv2d):
                module.register_forward_hook(self._record_activations)
        original(rgb)

    def _record_activations(self, module: nn.Module, inputs: tuple, output: torch.Tensor) -> None:
        # The ReLU that follows overwrites the output.
        self.inputs[module], self.outputs[module] = inputs[0], output.clone()

    def prune_encoder(
        self, narrow: Any, rgb: torch.Tensor, widths: Sequence[int]
    ) -> list[torch.Tensor]:
        """Narrow `narrow.encoder`, and return the features of its stem and three stages."""
        encoder, ascents = self.original.encoder, self.original.ascents
        # The blocks of a stage add to the same channels, which all of their readers choose.
        readers = {
            "layer1": [block.conv1 for block in (*encoder.layer1, encoder.layer2[0])]
            + [ascent.skip[0] for ascent in ascents[1:]],
            "layer2": [encoder.layer2[1].conv1, encoder.layer3[0].conv1, ascents[0].skip[0]],
            "layer3": [encoder.layer3[1].conv1, ascents[0].deep[0]],
        }
        streams = [
            self._select_channels(*pair) for pair in zip(readers.values(), widths, strict=True)
        ]
        pixels = narrow.standardise(rgb)
        narrow.encoder.conv1 = self._refit_convolution(encoder.conv1, pixels, streams[0])
        stages = [narrow.encoder.conv1(pixels).relu()]
        features = encoder.maxpool(stages[0])
        for name, stream in zip(readers, streams, strict=True):
            for block, copied in zip(encoder[name], narrow.encoder[name], strict=True):
                features = self._prune_block(block, copied, features, stream)
            stages.append(features)
        return stages

    def _prune_block(
        self, block: Any, narrow: Any, features: torch.Tensor, stream: _Channels
    ) -> torch.Tensor:
        inner = self._select_channels([block.conv2], len(stream.indices))
        narrow.conv1 = self._refit_convolution(block.conv1, features, inner)
        hidden = narrow.conv1(features).relu()
        original_shortcut, shortcut = self.inputs[block.conv1], features
        if block.downsample is not None:
            narrow.downsample[0] = self._refit_convolution(block.downsample[0], features, stream)
            original_shortcut = self.outputs[block.downsample[0]]
            shortcut = narrow.downsample(features)
        residual = stream.select_features(self.outputs[block.conv2] + original_shortcut) - shortcut
        narrow.conv2 = _fit_convolution(block.conv2, hidden, residual)
        return (narrow.conv2(hidden) + shortcut).relu()

    def prune_decoder(self, narrow: Any, stages: list[torch.Tensor], widths: Sequence[int]) -> None:
        ascents, head = self.original.ascents, self.original.head
        last_readers = [*(ascent.deep[0] for ascent in ascents[1:]), head]
        features = stages.pop()
        for ascent, copied, last_reader, width in zip(
            ascents, narrow.ascents, last_readers, widths, strict=True
        ):
            readers = [*(layer[0] for layer in ascent.mix), last_reader]
            skip, channels = stages.pop(), self._select_channels(readers[:1], width)
            copied.deep[0] = self._refit_convolution(ascent.deep[0], features, channels)
            copied.skip[0] = self._refit_convolution(ascent.skip[0], skip, channels)
            features = functional.interpolate(copied.deep(features), scale_factor=2.0)
            features += copied.skip(skip)
            for index, layer in enumerate(copied.mix):
                channels = self._select_channels([readers[index + 1]], width)
                layer[0] = self._refit_convolution(readers[index], features, channels)
                features = layer(features)
        narrow.head = _fit_convolution(head, features, self.outputs[head])

    def _refit_convolution(
        self, original: nn.Conv2d, inputs: torch.Tensor, kept: _Channels
    ) -> nn.Conv2d:
        return _fit_convolution(original, inputs, kept.select_features(self.outputs[original]))

    def _select_channels(self, readers: Sequence[nn.Conv2d], count: int) -> _Channels:
        """Greedily choose the channels that explain most of the variance that `readers` use."""
        covariances, mean_squares = [], []
        for reader in readers:
            rows = self.inputs[reader].permute(0, 2, 3, 1).flatten(end_dim=2)
            rows = rows[torch.randperm(len(rows))[:_SAMPLE_COUNT]]
            mean_squares.append(rows.square().mean(dim=0))
            covariance = (rows * reader.weight.square().sum((0, 2, 3)).sqrt()).T.cov().double()
            covariances.append(covariance / covariance.trace())
        residuals, indices = torch.stack(covariances), list[int]()
        for _ in range(count):
            variances = residuals.diagonal(dim1=1, dim2=2).clamp(min=1e-9)
            explained = (residuals.square().sum(dim=1) / variances).sum(dim=0)
            explained[indices] = -1
            indices.append(index := int(explained.argmax()))
            column = residuals[:, :, index, None]
            residuals = residuals - column * column.mT / variances[:, index, None, None]
        return _Channels(
            indices, torch.stack(mean_squares).mean(dim=0)[indices].clamp(1e-6).rsqrt()
        )


def _fit_convolution(like: nn.Conv2d, inputs: torch.Tensor, targets: torch.Tensor) -> nn.Conv2d:
    """Return the ridge regression of `targets` on `inputs`, with the kernel shape of `like`."""
    size, stride = like.kernel_size[0], like.stride[0]
    windows = (
        functional.pad(inputs, [size // 2] * 4).unfold(2, size, stride).unfold(3, size, stride)
    )
    grid = targets[:, 0].shape
    image, y, x = torch.unravel_index(torch.randperm(grid.numel())[:_SAMPLE_COUNT], grid)
    predictors, responses = windows[image, :, y, x].flatten(1), targets[image, :, y, x]
    centred = predictors - predictors.mean(dim=0)
    gram = (centred.T @ centred).double()
    gram += _RIDGE * gram.diagonal().mean() * torch.eye(len(gram))
    weights = torch.linalg.solve(gram, (centred.T @ responses).double()).float()
    convolution = nn.Conv2d(inputs.shape[1], targets.shape[1], size, stride, size // 2)
    bias = responses.mean(dim=0) - predictors.mean(dim=0) @ weights
    convolution.load_state_dict({"weight": weights.T.reshape_as(convolution.weight), "bias": bias})
    return convolution
