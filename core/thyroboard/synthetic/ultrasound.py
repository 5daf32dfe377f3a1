"""Generate an ultrasound image of a thyroid nodule, with its true outline."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from thyroboard.io.images import encode_png
from thyroboard.paths import write_atomically
from thyroboard.schema.source import Source

MM_PER_PX = 0.1
_HEIGHT_PX, _WIDTH_PX = 330, 420


@dataclass(frozen=True)
class Lesion:
    width_mm: float = 20
    depth_mm: float = 13
    echo: float = 0.7  # amplitude, against the gland's
    lobulation: float = 0.02
    mottling: float = 0.1
    foci: int = 0
    seed: int = 0


EXAMPLES = {
    "Smooth solid nodule": Lesion(22, 14, 0.8, seed=1),
    "Dark, lobulated nodule": Lesion(12, 14, 0.33, 0.1, 0.25, foci=7, seed=2),
}


def generate_scan(lesion: Lesion, name: str = "Generated scan") -> tuple[Source, np.ndarray]:
    rng = np.random.default_rng(lesion.seed)

    def generate_noise(across_px: float, down_px: float) -> np.ndarray:
        white = rng.standard_normal((_HEIGHT_PX, _WIDTH_PX), np.float32)
        smooth = cv2.GaussianBlur(white, (0, 0), across_px, sigmaY=down_px)
        return smooth / smooth.std()

    y, x = np.indices((_HEIGHT_PX, _WIDTH_PX))
    depth = y + 3 * generate_noise(60, 60) - 14 * ((x - 210) / 210) ** 2
    # Skin, fat, fascia, strap muscle, capsule, gland, capsule and deep muscle.
    echo = np.interp(
        depth,
        [0, 10, 16, 36, 41, 46, 66, 71, 77, 255, 262, 275, 330],
        [1.9, 1.5, 0.6, 0.6, 1.8, 0.35, 0.35, 1.9, 1, 0.9, 1.5, 0.35, 0.2],
    )
    echo *= np.exp(generate_noise(22, 1.3) * np.where((depth < 72) | (depth > 258), 0.45, 0.05))
    position = (x - rng.normal(210, 18)) / (5 * lesion.width_mm) + 1j * (y - rng.normal(162, 4)) / (
        5 * lesion.depth_mm
    )
    edge = 1 + sum(
        rng.normal(0, lesion.lobulation / 2) * np.cos(n * np.angle(position) + rng.uniform(0, 7))
        for n in range(3, 8)
    )
    reach = abs(position) / edge
    echo = np.where(reach < 1, lesion.echo * np.exp(lesion.mottling * generate_noise(9, 7)), echo)
    echo *= 1 - 0.65 * np.exp(-(((reach - 1) / 0.045) ** 2))  # the halo
    for row, column in rng.choice(np.argwhere(reach < 0.75), lesion.foci):
        echo += 2.2 * np.exp(-(((x - column) / 2.6) ** 2) - ((y - row) / 1.6) ** 2)
    speckle = np.hypot(generate_noise(2.2, 0.7), generate_noise(2.2, 0.7))
    grey = (
        88 * cv2.GaussianBlur((echo * speckle).astype(np.float32), (0, 0), 1.1, sigmaY=0.7) ** 0.62
    )
    frame = ((25, 25), (45, 45))
    rgb = np.dstack([np.pad(grey.clip(0, 220).astype(np.uint8), frame)] * 3)
    return Source.from_rgb(rgb, name, generated=True), np.pad(reach < 1, frame)


def list_cohort_lesions(seed: int = 0) -> dict[str, tuple[str, Lesion]]:
    """Return 80 diagnoses and lesions by name, with darker and rougher carcinomas."""
    rng, lesions = np.random.default_rng(seed), {}
    for number in range(80):
        carcinoma = number % 10 < 3
        width_mm = rng.uniform(11, 27)
        lesion = Lesion(
            width_mm,
            min(width_mm * rng.uniform(0.55, 1.15), 16.5),
            float(np.clip(rng.normal(0.78 - 0.2 * carcinoma, 0.2), 0.28, 1.3)),
            abs(rng.normal(0.03 + 0.03 * carcinoma, 0.035)),
            abs(rng.normal(0.13 + 0.08 * carcinoma, 0.08)),
            int(rng.integers(9)) * (rng.random() < 0.25),
            1000 * (seed + 1) + number,
        )
        lesions[f"G{number + 1:03d}"] = "carcinoma" if carcinoma else "adenoma", lesion
    return lesions


def write_cohort(directory: Path, seed: int = 0) -> None:
    """Write the cohort of `list_cohort_lesions`, whose proportions are the paper's."""
    for name, (diagnosis, lesion) in list_cohort_lesions(seed).items():
        source, mask = generate_scan(lesion)
        (own := directory / diagnosis / name).mkdir(parents=True, exist_ok=True)
        write_atomically(own / "scan.png", encode_png(source.rgb, generated=True))
        write_atomically(own / "scan.mask.png", encode_png(255 * mask.astype(np.uint8)))
