"""Draw stain and nuclei on a generated slide, and render it as a microscope would."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

MPP = 0.25
# Optical density in red, green and blue of one unit of haematoxylin, eosin and haemoglobin.
H_AND_E = np.array([[0.80, 1.00, 0.42], [0.13, 0.92, 0.36], [0.16, 1.25, 0.90]], np.float32)


@dataclass(frozen=True)
class Canvas:
    stain: np.ndarray  # (height, width, 3): nuclear stain, counterstain, haemoglobin
    labels: np.ndarray
    rng: np.random.Generator

    def generate_noise(self, grain_px: float, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """Return smooth noise with an SD of 1."""
        height, width = shape or self.labels.shape
        step = max(grain_px / 1.5, 1)
        coarse = self.rng.standard_normal(
            (int(height / step) + 3, int(width / step) + 3), np.float32
        )
        coarse = cv2.GaussianBlur(coarse, (0, 0), 0.6 * grain_px / step)
        noise = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
        return noise / noise.std()

    def paint_stain(
        self, cover: np.ndarray, *amounts: np.ndarray | float, window: tuple = np.s_[:, :]
    ) -> None:
        """Blend towards these amounts of the three stains where `cover` is 1."""
        for channel, amount in enumerate(amounts):
            below = self.stain[(*window, channel)]
            below += cover * (amount - below)

    def render_rgb(self, stains: np.ndarray) -> np.ndarray:
        """Render the canvas. `stains` has one row of optical densities for each stain."""
        light = 246 * np.exp(-cv2.transform(self.stain.clip(0), stains.T))
        light = cv2.GaussianBlur(light, (0, 0), 0.75)
        light += 1.5 * self.rng.standard_normal(light.shape, np.float32)
        return light.clip(0, 255).astype(np.uint8)


def smooth_step(distance_px: np.ndarray | float, width_px: float = 1.0) -> np.ndarray:
    """Return a ramp from 0 at a distance of -`width_px` to 1 at +`width_px`."""
    return np.clip(0.5 + np.asarray(distance_px) / (2 * width_px), 0, 1)


@dataclass(frozen=True)
class Atypia:
    """The severity of each nuclear criterion, from 0 (bland) to 1 (florid)."""

    size: float = 0.0
    membrane: float = 0.0
    chromatin: float = 0.0

    @property
    def radius_px(self) -> float:
        return (2.85 + 1.6 * self.size) / MPP


# Measures as the real PTC fields do, in area, overlap and the fraction of cleared nuclei.
PAPILLARY = Atypia(size=0.62, membrane=0.7, chromatin=0.53)


@dataclass(frozen=True)
class Nucleus:
    x: float
    y: float
    radius_px: float
    aspect: float
    angle: float
    density: float
    membrane: float = 0.0
    chromatin: float = 0.0
    finding: Literal["groove", "pseudoinclusion", "none", "by chance"] = "by chance"
    groove_px: float = 0.95  # about half its width


def draw_nucleus(canvas: Canvas, nucleus: Nucleus, label: int) -> bool:
    """Paint and label `nucleus`. Return False without drawing if it is off the canvas."""
    rng, radius = canvas.rng, nucleus.radius_px
    reach = 1.3 * radius * np.sqrt(nucleus.aspect) + 3
    window = tuple(
        slice(max(int(centre - reach), 0), min(int(centre + reach), side))
        for centre, side in zip((nucleus.y, nucleus.x), canvas.labels.shape, strict=True)
    )
    if any(side.stop - side.start < 4 for side in window):
        return False
    y, x = np.ogrid[window]
    turned = (x - nucleus.x + 1j * (y - nucleus.y)) * np.exp(-1j * nucleus.angle)
    along = turned.real / np.sqrt(nucleus.aspect) / radius
    across = turned.imag * np.sqrt(nucleus.aspect) / radius
    depth_px = (
        _sample_outline(np.arctan2(across, along), nucleus.membrane, rng) - np.hypot(along, across)
    ) * radius

    def draw_spot(size_px: float, distance: float) -> np.ndarray:
        centre = distance * np.exp(2j * np.pi * rng.random())
        return smooth_step(size_px - radius * abs(along + 1j * across - centre))

    clear = nucleus.chromatin
    grain = canvas.generate_noise(1.3, depth_px.shape)
    chromatin = (1 - 0.8 * clear) * (1 + 0.2 * grain) + 0.22 * (grain - 1.2).clip(0)
    rim = np.exp(-(((depth_px - 1) / 1.35) ** 2))
    chromatin += rim * (0.2 + 0.85 * clear) * (1 + 0.22 * grain)
    for _ in range(rng.integers(1, 3)):  # nucleoli move to the rim as the chromatin clears
        chromatin += 0.6 * draw_spot(rng.uniform(1, 1.9), rng.uniform(0.6 * clear, 0.75))
    eosin = 0.2 * (1 - 0.7 * clear)
    finding = _sample_finding(nucleus, rng)
    if finding == "groove":
        groove_px = radius * (across - rng.normal(0, 0.15) - rng.normal(0, 0.2) * along**2)
        chromatin += 0.55 * np.exp(-((groove_px / nucleus.groove_px) ** 2))
    elif finding == "pseudoinclusion":  # cytoplasm, with a dark rim
        inclusion = draw_spot(0.5 * radius, 0.15)
        chromatin += inclusion * (0.15 - chromatin) + 2.4 * inclusion * (1 - inclusion)
        eosin += 0.35 * inclusion
    canvas.paint_stain(
        0.94 * smooth_step(depth_px), nucleus.density * chromatin, eosin, 0, window=window
    )
    canvas.labels[window][depth_px > 0] = label
    return True


def _sample_finding(nucleus: Nucleus, rng: np.random.Generator) -> str:
    if nucleus.finding != "by chance":
        return nucleus.finding
    if rng.random() < 0.45 * nucleus.membrane:
        return "groove"
    return "pseudoinclusion" if rng.random() < 0.06 * nucleus.membrane else "none"


def _sample_outline(bearing: np.ndarray, membrane: float, rng: np.random.Generator) -> np.ndarray:
    """Return a random outline's distance from the centre at each bearing, in radii."""
    edge = np.ones_like(bearing)
    for lobes in (3, 4, 5):
        size = rng.normal(0, 0.012 + 0.045 * membrane)
        edge += size * np.cos(lobes * bearing + rng.uniform(0, 2 * np.pi))
    for _ in range(rng.binomial(3, 0.55 * membrane)):
        away = np.angle(np.exp(1j * (bearing - rng.uniform(0, 2 * np.pi))))
        edge -= rng.uniform(0.18, 0.38) * np.exp(-((away / rng.uniform(0.22, 0.4)) ** 2))
    return edge.clip(0.45)
