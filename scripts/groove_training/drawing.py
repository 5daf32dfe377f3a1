"""Grooves and their look-alikes, drawn into real nuclei to fit the filter and the rule on."""

import numpy as np


def draw_groove(inside: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
    """Return a groove's strength, from 0 to 1, at each pixel of the nucleus mask `inside`.

    Like the real grooves of the tuning half, it is uneven, often off-centre, and may fade out
    little more than halfway across.
    """
    along, away_um = _sample_arc_coordinates(inside, mpp, rng)
    fading = ((rng.uniform(0.35, 1.6) - along * rng.choice([-1, 1])) * 3).clip(0, 1)
    amplitude, frequency, phase = rng.uniform(0, 0.2), rng.uniform(2, 6), rng.normal(0, 9)
    unevenness = 1 - amplitude * (1 + np.sin(frequency * along + phase))
    profile = np.exp(-((away_um / rng.uniform(0.22, 0.48)) ** 2) / 2)
    return profile * fading * unevenness * inside


def look_alike_in(inside: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
    """What is no groove: the edge of an overlap or fold, a broad dark core, or a nucleolus."""
    along, away_um = _sample_arc_coordinates(inside, mpp, rng)
    edge = (0.5 + away_um / rng.uniform(0.5, 1.2)).clip(0, 1)
    core = np.exp(-((away_um / rng.uniform(1.1, 2)) ** 2) / 2)
    nucleolus = np.exp(-((away_um / 0.7) ** 2 + ((along - rng.normal(0, 0.3)) / 0.2) ** 2) / 2)
    return (edge, edge, core, 1.5 * nucleolus)[rng.integers(4)] * inside


def _sample_arc_coordinates(
    inside: np.ndarray, mpp: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's place along a random arc, in radii, and its distance from it in µm."""
    y, x = np.mgrid[: inside.shape[0], : inside.shape[1]]
    offsets = x - x[inside].mean() + 1j * (y - y[inside].mean())
    radius_px, long_axis = np.sqrt(inside.sum() / np.pi), np.angle((offsets[inside] ** 2).sum()) / 2
    angle = long_axis + (rng.normal(0, 0.3) if rng.random() < 0.6 else rng.uniform(0, np.pi))
    turned = offsets * np.exp(-1j * angle) / radius_px
    along, across = turned.real, turned.imag - rng.uniform(-0.45, 0.45)
    return along, (across - rng.normal(0, 0.14) * along**2) * radius_px * mpp


def apply_stain(
    rgb: np.ndarray, line: np.ndarray, rng: np.random.Generator, is_smooth: bool = False
) -> np.ndarray:
    """Scale the stain's optical density along `line`, since a grey line would differ in colour.

    With `is_smooth` the contrast is that of real grooves in powdery chromatin. In coarse chromatin
    so faint a line is invisible.
    """
    depth = rng.uniform(0.08, 0.3) if is_smooth else rng.uniform(0.17, 0.5)
    if rng.random() < 0.15:
        depth = -depth
    power = np.exp(depth * line, dtype=np.float32)[..., None]
    return np.rint(255 * (rgb / np.float32(255)) ** power).astype(np.uint8)
