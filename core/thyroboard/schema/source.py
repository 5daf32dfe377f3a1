"""A picture to be assessed, and its scale.

Coordinates everywhere are (x, y) in full-resolution pixels of the picture as displayed.
The origin is the top left corner of the top left pixel, whose centre is (0.5, 0.5).
"""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import cv2
import numpy as np

from thyroboard.errors import InputError

FINEST_MPP, COARSEST_MPP = 0.02, 20.0


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def clip_to(self, outer: Box) -> Box:
        return Box(
            *map(max, self[:2], outer[:2], strict=True),
            *map(min, self[2:], outer[2:], strict=True),
        )

    def expand_by(self, margin_px: int) -> Box:
        return Box(
            *(edge - margin_px for edge in self[:2]), *(edge + margin_px for edge in self[2:])
        )


class ScaleOrigin(StrEnum):
    FILE = "file"
    TYPED = "typed"
    OBJECTIVE = "objective"
    SCALE_BAR = "scale bar"


@dataclass(frozen=True)
class Scale:
    mpp: float
    origin: ScaleOrigin = ScaleOrigin.TYPED

    def __post_init__(self) -> None:
        if not FINEST_MPP <= self.mpp <= COARSEST_MPP:
            raise InputError(
                f"A scale of {self.mpp:g} µm per pixel is outside {FINEST_MPP} to "
                f"{COARSEST_MPP:g}. A scan at 40× is about 0.25, and one at 20× about 0.5."
            )


@dataclass(frozen=True)
class Source:
    """One field. `digest` identifies its pixels; `name` is for display only."""

    name: str
    digest: str
    rgb: np.ndarray = field(repr=False, compare=False)
    scale: Scale | None = None
    generated: bool = False

    @classmethod
    def from_rgb(
        cls, rgb: np.ndarray, name: str, scale: Scale | None = None, *, generated: bool = False
    ) -> Source:
        rgb = np.ascontiguousarray(rgb)
        digest = hashlib.sha256(str(rgb.shape).encode())
        digest.update(rgb.data)
        return cls(name, digest.hexdigest(), rgb, scale, generated)

    @property
    def box(self) -> Box:
        return Box(0, 0, self.rgb.shape[1], self.rgb.shape[0])

    @property
    def mpp(self) -> float | None:
        return self.scale.mpp if self.scale else None

    @property
    def described(self) -> dict[str, object]:
        """What an assessment records of it."""
        scale = vars(self.scale) if self.scale else {"mpp": None}
        return {"name": self.name, "digest": self.digest, **scale}

    def read_region(self, box: Box, mpp: float | None = None, *, zoom: float = 1.0) -> np.ndarray:
        """Return the part of `box` inside the image, resampled to `mpp`, or else by `zoom`."""
        if mpp is not None:
            if self.mpp is None:
                raise InputError("This picture has no scale, so it cannot be read in µm.")
            zoom = self.mpp / mpp
        return self._read(box.clip_to(self.box), zoom)

    def _read(self, box: Box, zoom: float) -> np.ndarray:
        return resample_image(self.rgb[box.top : box.bottom, box.left : box.right], zoom)


def resample_image(image: np.ndarray, zoom: float, *, exactly: bool = False) -> np.ndarray:
    """Resize `image` by `zoom`, without aliasing.

    Its edges stay its edges unless `exactly` is set, which keeps `zoom` itself, so that a part of
    the image gives the same pixels as the whole.
    """
    if zoom == 1:
        return image
    size = [max(round(side * zoom), 1) for side in image.shape[1::-1]]
    how = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    if exactly and min(size) > 1:
        return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=how)
    return cv2.resize(image, size, interpolation=how)
