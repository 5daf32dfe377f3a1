"""The network architectures and their losses, on pretrained encoders from timm."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import nn
from torch.nn import functional

from thyroboard.errors import InputError

logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the classifier that we leave off

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_SD = (0.229, 0.224, 0.225)


def create_encoder(name: str, pretrained: bool, **options: Any) -> Any:
    """Create an encoder from a timm name, an `hf-hub:` name or a timm model directory."""
    try:
        source = f"local-dir:{name}" if Path(name, "config.json").is_file() else name
        return timm.create_model(source, pretrained=pretrained, **options)
    except Exception as error:  # timm passes on whatever the hub's client or the file system raises
        raise InputError(
            f"The encoder “{name}” cannot be loaded. Check its name. Its weights are downloaded "
            "from Hugging Face on first use, which needs a connection."
        ) from error


class Standardise(nn.Module):
    """From RGB in 0-255."""

    mean: torch.Tensor
    sd: torch.Tensor

    def __init__(
        self, mean: tuple[float, ...] = IMAGENET_MEAN, sd: tuple[float, ...] = IMAGENET_SD
    ) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("sd", sd)):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1), False)

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        return (rgb - self.mean) / self.sd


class FrozenEncoder(nn.Module):
    """Map RGB in 0-255 to a map of features whose mean describes the patch."""

    def __init__(self, name: str, pretrained: bool = True) -> None:
        super().__init__()
        self.encoder = create_encoder(name, pretrained, num_classes=0)
        config = self.encoder.pretrained_cfg
        self.standardise = Standardise(config["mean"], config["std"])
        self.input_px: int = config["input_size"][-1]
        self.is_transformer = hasattr(self.encoder, "num_prefix_tokens")
        if not self.is_transformer:
            self.encoder = create_encoder(
                name, pretrained, features_only=True, out_indices=(-3, -2, -1)
            )
        self.eval()

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        pixels = self.standardise(rgb)
        return self._encode_tokens(pixels) if self.is_transformer else self._encode_stages(pixels)

    def _encode_stages(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return the encoder's feature maps.

        The last stage has learned ImageNet's objects; the two before it keep the texture.
        """
        stages = self.encoder(pixels)
        if getattr(self.encoder, "output_fmt", "NCHW") == "NHWC":
            stages = [stage.permute(0, 3, 1, 2) for stage in stages]
        size = stages[1].shape[2:]
        shrunk = functional.adaptive_avg_pool2d(stages[0], size)
        return torch.cat([shrunk, stages[1], functional.interpolate(stages[2], size)], dim=1)

    def _encode_tokens(self, pixels: torch.Tensor) -> torch.Tensor:
        """Join each patch token with the class token, on which foundation models are trained."""
        tokens, prefix = self.encoder.forward_features(pixels), self.encoder.num_prefix_tokens
        cells = tokens[:, prefix:]
        if prefix:
            cells = torch.cat([cells, tokens[:, :1].expand_as(cells)], dim=2)
        return cells.transpose(1, 2).unflatten(2, self.encoder.patch_embed.grid_size)


def freeze_early_stages[Network: nn.Module](network: Network) -> Network:
    """Fix the stem and first two stages of `network.encoder`, an EfficientNet.

    They work at the highest resolution, so on a CPU this saves about a third of a step.
    """
    encoder: Any = network.encoder
    for stage in (encoder.conv_stem, encoder.bn1, *encoder.blocks[:2]):
        stage.requires_grad_(False)
        # Batch normalisation must keep its statistics too, although `train` is called each step.
        stage.register_forward_pre_hook(_switch_to_evaluation)
    return network


def _switch_to_evaluation(module: nn.Module, _inputs: object) -> None:
    module.eval()


def _build_convolution(channels_in: int, channels_out: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


class DecoderBlock(nn.Module):
    """Double the resolution and mix in the encoder's features of that size."""

    def __init__(self, deep: int, skip: int, width: int, depth: int) -> None:
        super().__init__()
        # Narrowing both before adding them costs a third of the usual concatenation.
        self.deep = _build_convolution(deep, width, 1)
        self.skip = _build_convolution(skip, width, 1)
        self.mix = nn.Sequential(*(_build_convolution(width, width, 3) for _ in range(depth)))

    def forward(self, deep: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        return self.mix(functional.interpolate(self.deep(deep), scale_factor=2.0) + self.skip(skip))


class UNet(nn.Module):
    """Map RGB in 0-255, with sides that are multiples of 16, to logits at half resolution.

    The maps are smooth, so interpolating them loses nothing, and a full-resolution
    stage would double the cost. `decoder` has each block's width and depth, deepest first. A
    fourth block uses the encoder's last stage, and needs sides that are multiples of 32.
    """

    def __init__(
        self,
        encoder: str,
        maps: int,
        *,
        pretrained: bool = True,
        decoder: Sequence[tuple[int, int]] = ((96, 1), (64, 2), (32, 1)),
    ) -> None:
        super().__init__()
        self.encoder = create_encoder(
            encoder, pretrained, features_only=True, out_indices=tuple(range(len(decoder) + 1))
        )
        *skips, channels = self.encoder.feature_info.channels()
        self.ascents = nn.ModuleList()
        for skip, (width, depth) in zip(reversed(skips), decoder, strict=True):
            self.ascents.append(DecoderBlock(channels, skip, width, depth))
            channels = width
        self.head = nn.Conv2d(channels, maps, 3, padding=1)
        self.standardise = Standardise()

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        *skips, features = self.encoder(self.standardise(rgb))
        for ascent, skip in zip(self.ascents, reversed(skips), strict=True):
            features = ascent(features, skip)
        return self.head(features)


def map_loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy and soft Dice on each map; the last target channel weighs the pixels."""
    maps, weights = targets[:, :-1], targets[:, -1:]
    entropy = functional.binary_cross_entropy_with_logits(logits, maps, weight=weights)
    predicted = logits.sigmoid()
    overlap = (predicted * maps).sum((0, 2, 3))
    # Squares in the denominator make Dice best at the target, for graded maps too.
    total = (predicted.square() + maps.square()).sum((0, 2, 3))
    return entropy + (1 - (2 * overlap + 1) / (total + 1)).mean()


def compute_instance_loss(logits: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """Cross-entropy and each image's own soft Dice, so that a small object counts fully."""
    predicted = logits.sigmoid()
    overlap, total = (predicted * masks).sum((1, 2, 3)), (predicted + masks).sum((1, 2, 3))
    # The constant, in pixels, keeps a gradient on an image whose mask is empty.
    dice = (2 * overlap + 30) / (total + 30)
    return 2 * functional.binary_cross_entropy_with_logits(logits, masks) + (1 - dice).mean()


class DetectingUNet(UNet):
    """A `UNet` whose one map is followed by the five maps of `BoxNet`, with each cell repeated."""

    def __init__(
        self, encoder: str, *, pretrained: bool = True, decoder: Sequence[tuple[int, int]]
    ) -> None:
        super().__init__(encoder, 1, pretrained=pretrained, decoder=decoder)
        width = decoder[-2][0]
        self.box_head = nn.Sequential(_build_convolution(width, width, 3), _build_box_head(width))

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        *skips, features = self.encoder(self.standardise(rgb))
        for ascent, skip in zip(self.ascents[:-1], reversed(skips[1:]), strict=True):
            features = ascent(features, skip)
        boxes = functional.interpolate(self.box_head(features), scale_factor=2.0)
        return torch.cat([self.head(self.ascents[-1](features, skips[0])), boxes], dim=1)


def _build_box_head(width: int) -> nn.Conv2d:
    head = nn.Conv2d(width, 5, 1)
    head.bias = nn.Parameter(torch.tensor([-4.6, 0, 0, 0, 0]))  # centres are rare
    return head


class BoxNet(nn.Module):
    """Map RGB in 0-255 to five maps at quarter resolution: the logit of a centre, and the
    logarithms of the distances to the box's left, top, right and bottom.

    A nucleus is some 30 pixels across, so the encoder's deeper stages would add only cost.
    """

    def __init__(self, encoder: str, *, pretrained: bool = True) -> None:
        super().__init__()
        self.standardise = Standardise()
        self.encoder = create_encoder(encoder, pretrained, features_only=True, out_indices=(1, 2))
        quarter, eighth = self.encoder.feature_info.channels()
        self.ascent = DecoderBlock(eighth, quarter, 48, depth=2)
        self.head = _build_box_head(48)

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        skip, deep = self.encoder(self.standardise(rgb))
        return self.head(self.ascent(deep, skip))


def compute_box_losses(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Return the object loss (CenterNet's focal loss) and the box loss.

    `targets` has the same five maps, with a bump of height 1 for each centre, and then each point's
    weight in the box loss.
    """
    logits, heat, weights = outputs[:, 0], targets[:, 0], targets[:, 5]
    found, centres = logits.sigmoid(), heat == 1
    missed = (1 - found) ** 2 * functional.logsigmoid(logits)
    false = (1 - heat) ** 4 * found**2 * functional.logsigmoid(-logits)
    objects = -torch.where(centres, missed, false).sum() / centres.sum().clamp(1)
    errors = (outputs[:, 1:] - targets[:, 1:5]).abs().mean(dim=1)
    return torch.stack([objects, 2 * (errors * weights).sum() / weights.sum().clamp(1)])


def compute_map_losses(outputs: np.ndarray, targets: np.ndarray) -> list[float]:
    """Return the losses for one image's maps, with channels last."""
    pair = (torch.from_numpy(maps).permute(2, 0, 1)[None] for maps in (outputs, targets))
    return compute_box_losses(*pair).tolist()


def _build_filter_layer(
    channels_in: int, channels: int, stride: int = 1, reach: int = 1
) -> list[nn.Module]:
    convolution = nn.Conv2d(channels_in, channels, 3, stride, reach, reach, bias=False)
    return [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


class LineFilter(nn.Module):
    """Map `cytology.grooves.filter_input` to the logit of a line at each pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_build_filter_layer(3, 16),
            *_build_filter_layer(16, 32, stride=2),
            *(
                layer
                for reach in (1, 2, 2, 1)
                for layer in _build_filter_layer(32, 32, reach=reach)
            ),
            nn.Conv2d(32, 4, 1),
            nn.PixelShuffle(2),
        )

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        return self.layers((channels - 128) / 40) - 4  # lines are rare


def compute_line_loss(logits: torch.Tensor, lines: torch.Tensor) -> torch.Tensor:
    return 100 * functional.binary_cross_entropy_with_logits(logits, lines)


class WangFilter(nn.Module):
    """Take each colour's mean from the patch, and smooth it with a 3×3 mean."""

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        centred = (rgb - rgb.mean(dim=(2, 3), keepdim=True)) / 58  # ImageNet's spread
        return functional.avg_pool2d(centred, 3, 1, 1, count_include_pad=False)


class PatchClassifier(nn.Module):
    """In training it gives class scores, shaped as a map of one cell."""

    def __init__(
        self,
        encoder: str,
        classes: int,
        *,
        pretrained: bool,
        dropout: float,
        wang_filter: bool = False,
        drop_path: float = 0.0,
    ) -> None:
        super().__init__()
        self.prepare = WangFilter() if wang_filter else Standardise()
        self.encoder = create_encoder(
            encoder,
            pretrained,
            num_classes=classes,
            drop_rate=dropout,
            drop_path_rate=drop_path or None,
        )

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        return self.encoder(self.prepare(rgb))[..., None, None]


class FeatureMap(nn.Module):
    """A trained classifier up to its linear head."""

    def __init__(self, classifier: PatchClassifier) -> None:
        super().__init__()
        self.prepare, self.encoder = classifier.prepare, classifier.encoder
        self.is_vgg = hasattr(self.encoder, "pre_logits")
        self.eval()

    def get_head_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights, by (feature, class), and the biases."""
        last = self.encoder.get_classifier()
        if self.is_vgg:
            classes = last.out_features
            return np.eye(classes + self.encoder.num_features, classes), np.zeros(classes)
        return last.weight.numpy(force=True).T, last.bias.numpy(force=True)

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        features = self.encoder.forward_features(self.prepare(rgb))
        return (
            torch.cat([self._compute_vgg_scores(features), features], 1)
            if self.is_vgg
            else features
        )

    def _compute_vgg_scores(self, features: torch.Tensor) -> torch.Tensor:
        """VGG has no pooled head, so each cell gets its features times the score's gradient
        (HiResCAM), shifted so that the cells' mean is the score. For one patch of 224 pixels.
        """
        first, second = self.encoder.pre_logits.fc1, self.encoder.pre_logits.fc2
        last, flat = self.encoder.get_classifier(), features.flatten(1)
        wide, square = first.weight.flatten(1), second.weight.flatten(1)
        hidden = functional.linear(flat, wide, first.bias).relu()
        deeper = functional.linear(hidden, square, second.bias).relu()
        gradients = ((last.weight * (deeper > 0)) @ square * (hidden > 0)) @ wide
        cells = (gradients * flat).unflatten(1, features.shape[1:]).sum(dim=1)[None]
        cells = cells * cells[0, 0].numel()
        return cells - cells.mean(dim=(2, 3), keepdim=True) + last(deeper)[..., None, None]


class MirrorAverage(nn.Module):
    """Average a network's map with that of the mirror image, so that left and right agree."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        direct, mirrored = self.network(torch.cat([rgb, rgb.flip(3)])).chunk(2)
        return (direct + mirrored.flip(3)) / 2


def compute_class_loss(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(scores.flatten(1), labels.flatten().long())


def compute_smoothed_class_loss(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(scores.flatten(1), labels.flatten().long(), label_smoothing=0.1)
