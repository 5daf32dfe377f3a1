"""Generate FNA smears with known grooves: the app's examples, and a YOLO cohort."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from thyroboard.cytology.fields import Stain
from thyroboard.io.images import encode_png
from thyroboard.io.yolo import CLASS, encode_boxes
from thyroboard.nuclei.labels import LabelImage
from thyroboard.paths import write_atomically
from thyroboard.runtime.parallel import Progress, map_parallel
from thyroboard.schema.source import Scale, ScaleOrigin, Source
from thyroboard.schema.study import Study
from thyroboard.synthetic.canvas import H_AND_E, MPP, Canvas, Nucleus, draw_nucleus, smooth_step
from thyroboard.synthetic.histology import GeneratedField

_STAINS: dict[Stain, np.ndarray] = {
    "he": H_AND_E,
    "pap": np.array([[0.9, 1.05, 0.5], [0.8, 0.3, 0.3], [0.08, 0.72, 0.5]], np.float32),
    "romanowsky": np.array([[0.85, 1.5, 0.36], [0.8, 0.8, 0.16], [0.62, 0.74, 0.62]], np.float32),
}
_RED_CELL_PX = 3.4 / MPP
_COARSE_PX = 4  # whatever is diffuse or out of focus is drawn on a grid of this step


@dataclass(frozen=True)
class Smear:
    stain: Stain
    atypia: float  # from 0, small and dark, to 1, large, oval and pale
    grooved_fraction: float
    inclusion_fraction: float = 0.0
    width_px: int = 1500
    height_px: int = 1200
    seed: int = 0

    @property
    def radius_px(self) -> float:
        flattened = 1.1 if self.stain == "romanowsky" else 1  # by drying
        return (3.9 + 1.2 * self.atypia) * flattened / MPP


def generate_smear(smear: Smear, name: str = "Generated smear") -> GeneratedField:
    """Return a field whose labels and table hold every nucleus in the focal plane.

    Light passes through the whole smear, so the optical densities of its layers add up.
    """
    shape, rng = (smear.height_px, smear.width_px), np.random.default_rng(smear.seed)
    canvas = Canvas(np.zeros((*shape, 3), np.float32), np.zeros(shape, np.int32), rng)
    coarse_shape = (math.ceil(shape[0] / _COARSE_PX), math.ceil(shape[1] / _COARSE_PX))
    coarse = Canvas(np.zeros((*coarse_shape, 3), np.float32), np.zeros(coarse_shape, np.int32), rng)
    thickness = _generate_thickness(coarse)
    follicular = list(_generate_sheets(coarse, thickness, smear))
    distance = _compute_distance_radii(follicular, coarse_shape, smear.radius_px)
    cells = [("follicular", nucleus) for nucleus in follicular]
    for x, y in _sample_points(distance > 4, 1 / 150_000, rng):
        cells.append(("lymphocyte", Nucleus(x, y, 2.5 / MPP, 1.05, 0, density=1.7)))
    # Nuclei that overlap lie in different layers, so that each shows through the other.
    layers = (canvas, replace(canvas, stain=np.zeros((*shape, 3), np.float32)))
    truth = {}
    for label, (cell, nucleus) in enumerate(cells, start=1):
        if draw_nucleus(layers[rng.integers(2)], nucleus, label):
            truth[label] = {"cell": cell, **vars(nucleus)}
    canvas.stain[:] += layers[1].stain
    _add_background(coarse, distance)
    _add_cytoplasm(coarse, distance, thickness, smear)
    granules = 1 + 0.09 * canvas.generate_noise(3)
    # A nucleus displaces most of the cytoplasm in its own column.
    granules *= 1 - 0.55 * cv2.blur((canvas.labels > 0).astype(np.float32), (3, 3))
    for channel, diffuse in enumerate(cv2.split(coarse.stain)):
        canvas.stain[..., channel] += granules * cv2.resize(diffuse, shape[::-1])
    _add_red_cells(canvas, (distance > 2.2) & (coarse.generate_noise(16) > 0.5))
    rgb = canvas.render_rgb(_STAINS[smear.stain])
    source = Source.from_rgb(rgb, name, Scale(MPP, ScaleOrigin.FILE), generated=True)
    return GeneratedField(source, canvas.labels, pd.DataFrame.from_dict(truth, orient="index"))


def _generate_thickness(coarse: Canvas) -> np.ndarray:
    """Return a map that is positive on the fragments, and highest where they are folded."""
    rows, columns = np.indices(coarse.labels.shape, np.float32)
    off_centre = np.hypot(columns / columns.max() - 0.5, rows / rows.max() - 0.5)
    return coarse.generate_noise(30) + 0.25 * coarse.generate_noise(9) + 2.3 - 7 * off_centre


def _generate_sheets(coarse: Canvas, thickness: np.ndarray, smear: Smear) -> Iterator[Nucleus]:
    """Yield nuclei on a warped hexagonal grid, more disordered the more atypical they are."""
    rng, width, height = coarse.rng, smear.width_px, smear.height_px
    spacing_px = 2.6 * smear.radius_px
    streaming, pallor, shift_x, shift_y = (coarse.generate_noise(size) for size in (40, 25, 36, 36))
    rows, columns = np.mgrid[: int(height / spacing_px / 0.866) + 1, : int(width / spacing_px) + 1]
    positions = np.c_[(columns + rows % 2 / 2).ravel(), 0.866 * rows.ravel()] * spacing_px
    positions += rng.normal(0, (0.09 + 0.03 * smear.atypia) * spacing_px, positions.shape)
    for x, y in positions:
        index = (
            int(np.clip(y, 0, height - 1)) // _COARSE_PX,
            int(np.clip(x, 0, width - 1)) // _COARSE_PX,
        )
        x, y = x + 14 * shift_x[index], y + 14 * shift_y[index]
        if thickness[index] < 0 or not (0 <= x < width and 0 <= y < height):
            continue
        chance = rng.random()
        has_inclusion = chance > 1 - smear.inclusion_fraction
        # An inclusion compresses the chromatin around it.
        density = rng.normal(0.92 - 0.07 * pallor[index], 0.08) + 0.35 * has_inclusion
        yield Nucleus(
            x=x,
            y=y,
            radius_px=smear.radius_px * rng.lognormal(0, 0.08),
            aspect=1 + rng.gamma(4, 0.03 + 0.05 * smear.atypia),
            angle=streaming[index] + rng.normal(0, 0.5),
            density=density,
            groove_px=1.7,
            membrane=0.15 * smear.atypia,
            chromatin=rng.normal(0.27 + 0.28 * smear.atypia, 0.06),
            finding="groove"
            if chance < smear.grooved_fraction
            else "pseudoinclusion"
            if has_inclusion
            else "none",
        )


def _compute_distance_radii(
    nuclei: list[Nucleus], coarse_shape: tuple[int, int], radius_px: float
) -> np.ndarray:
    """Return each coarse pixel's distance from the nearest centre of `nuclei`, in nuclear radii."""
    is_empty = np.ones(coarse_shape, np.uint8)
    for nucleus in nuclei:
        is_empty[int(nucleus.y) // _COARSE_PX, int(nucleus.x) // _COARSE_PX] = 0
    return cv2.distanceTransform(is_empty, cv2.DIST_L2, 5) * _COARSE_PX / radius_px


def _sample_points(coarse_mask: np.ndarray, per_px2: float, rng: np.random.Generator) -> np.ndarray:
    """Return random (x, y) points on `coarse_mask`, in the pixels of the field."""
    points = np.argwhere(coarse_mask[:-1, :-1])[:, ::-1]
    chosen = rng.choice(points, int(len(points) * _COARSE_PX**2 * per_px2))
    return (chosen + rng.random(chosen.shape)) * _COARSE_PX


def _draw_defocused_discs(
    coarse: Canvas, mask: np.ndarray, per_px2: float, radius_px: float, blur_px: float
) -> np.ndarray:
    """Return the summed density of random discs on `mask`, as seen outside the focal plane."""
    centres = np.zeros(mask.shape, np.float32)
    columns, rows = (_sample_points(mask, per_px2, coarse.rng) // _COARSE_PX).astype(int).T
    centres[rows, columns] = coarse.rng.uniform(0.5, 1.2, len(rows))
    side = 2 * round(radius_px / _COARSE_PX) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)).astype(np.float32)
    return cv2.GaussianBlur(cv2.filter2D(centres, -1, disc), (0, 0), blur_px / _COARSE_PX)


def _add_background(coarse: Canvas, distance: np.ndarray) -> None:
    """Add a film of colloid, strands of fibrin, precipitate, and defocused cells and debris."""
    film = smooth_step(coarse.generate_noise(26) + 0.4 * coarse.generate_noise(6), 1.4)
    strands = sum(
        np.exp(-((coarse.generate_noise(size) / width) ** 2))
        * smooth_step(coarse.generate_noise(size) - 0.5, 0.8)
        for size, width in ((14, 0.09), (5, 0.2))
    )
    precipitate = (coarse.generate_noise(0.9) - 1.2).clip(0) * film
    is_glass = distance > 3
    is_bloody = is_glass & (coarse.generate_noise(22) > 0.2)
    debris = _draw_defocused_discs(coarse, is_glass, 1 / 45_000, 9, 9)
    coarse.stain[..., 0] += 0.025 * film + 0.05 * strands + 0.06 * precipitate + 0.7 * debris
    coarse.stain[..., 1] += 0.08 * film + 0.07 * strands + 0.06 * precipitate
    coarse.stain[..., 2] += 0.05 + 0.2 * debris
    coarse.stain[..., 2] += 0.2 * _draw_defocused_discs(
        coarse, is_bloody, 1 / 1500, _RED_CELL_PX, 6
    )


def _add_cytoplasm(
    coarse: Canvas, distance: np.ndarray, thickness: np.ndarray, smear: Smear
) -> None:
    """Add cytoplasm that frays at a fragment's edge, and the defocused cells of its folds."""
    fraying = 0.3 * coarse.generate_noise(4) + 0.14 * coarse.generate_noise(1.2)
    cover = smooth_step(1.9 + fraying - distance, 0.55)
    # It thins towards the borders between cells.
    density = cover * (1.25 - 0.22 * distance + 0.16 * coarse.generate_noise(5))
    fold = cover * smooth_step(
        0.6 * thickness + coarse.generate_noise(20) - 1.7 + 0.5 * smear.atypia, 1.0
    )
    spacing_px = 2.2 * smear.radius_px
    deep_nuclei = _draw_defocused_discs(coarse, cover > 0.3, spacing_px**-2, smear.radius_px, 6)
    coarse.stain[..., 0] += 0.08 * density + deep_nuclei * (0.06 + 0.26 * fold)
    coarse.stain[..., 1] += 0.32 * density * (1 - 0.75 * fold)
    # The counterstain does not reach the middle of a thick fragment, which stays eosinophilic.
    coarse.stain[..., 2] += 0.04 * density + 0.5 * fold


def _add_red_cells(canvas: Canvas, coarse_mask: np.ndarray) -> None:
    """Add translucent red cells of varied size, shape, pallor and focus."""
    rng, reach = canvas.rng, int(1.5 * _RED_CELL_PX)
    for x, y in _sample_points(coarse_mask, 1 / 1600, rng).astype(int):
        haemoglobin = canvas.stain[max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach, 2]
        rows, columns = np.indices(haemoglobin.shape)
        offsets = columns - min(x, reach) + 1j * (rows - min(y, reach))
        offsets *= np.exp(1j * rng.uniform(0, np.pi)) / (_RED_CELL_PX * rng.normal(1, 0.08))
        radii = np.hypot(offsets.real, offsets.imag * rng.uniform(1, 1.35))
        pallor = rng.uniform(0.1, 0.6) * np.exp(-((radii / 0.5) ** 2))
        edge = smooth_step(1 - radii, rng.uniform(0.08, 0.3))
        haemoglobin += rng.uniform(0.2, 0.5) * (1 - pallor) * edge


_SLIDES, _FIELDS_PER_SLIDE = 7, 2


@dataclass(frozen=True)
class SmearExample:
    title: str
    smear: Smear

    @property
    def truth(self) -> str:
        return f"with a groove in about {self.smear.grooved_fraction:.0%} of the nuclei"

    def build_study(self) -> Study:
        source = generate_smear(self.smear, f"Generated: {self.title}").source
        return Study((source,), settings={"stain": self.smear.stain})


EXAMPLES = {
    "few": SmearExample("Few grooves, Papanicolaou", Smear("pap", 0, 0.02, seed=1)),
    "many": SmearExample("Many grooves, Papanicolaou", Smear("pap", 1, 0.3, 0.02, seed=2)),
    "air-dried": SmearExample("Some grooves, Diff-Quik", Smear("romanowsky", 0.7, 0.08, seed=3)),
}


def write_yolo_directory(directory: Path, seed: int = 0, progress: Progress | None = None) -> None:
    def write(number: int) -> None:
        slide, rng = number // _FIELDS_PER_SLIDE + 1, np.random.default_rng([seed, number])
        stain: Stain = "pap" if slide % 2 else "romanowsky"
        field = generate_smear(
            Smear(stain, rng.uniform(0.5, 1), 0.25, 0.02, 800, 800, int(rng.integers(2**31)))
        )
        boxes = LabelImage.of(field.labels).boxes  # label, top, bottom, left, right
        grooved = boxes[field.nuclei.loc[boxes[:, 0], "finding"] == "groove"]
        path = directory / f"slide-{slide}" / f"field-{number + 1}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, encode_png(field.source.rgb, MPP, generated=True))
        labels = encode_boxes(grooved[:, [3, 1, 4, 2]], field.labels.shape)
        write_atomically(path.with_suffix(".txt"), labels)

    list(map_parallel(write, range(_SLIDES * _FIELDS_PER_SLIDE), progress))
    write_atomically(directory / "classes.txt", f"{CLASS}\n".encode())
