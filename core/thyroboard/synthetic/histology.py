"""Generate H&E fields, cohorts and slides whose nuclei are known."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely
import tifffile

from thyroboard.agreement.ratings import SIMULATED_READER_PREFIX
from thyroboard.histology.recipes.wang import CLASSES
from thyroboard.io.images import GENERATOR, encode_png
from thyroboard.io.tables import encode_csv
from thyroboard.paths import ensure_private_directory, write_atomically
from thyroboard.runtime.parallel import Progress, map_parallel
from thyroboard.schema.source import Box, Scale, ScaleOrigin, Source, resample_image
from thyroboard.schema.study import Study
from thyroboard.synthetic.canvas import (
    H_AND_E,
    MPP,
    PAPILLARY,
    Atypia,
    Canvas,
    Nucleus,
    draw_nucleus,
    smooth_step,
)

_STROMA_PX = 7  # half the gap between two follicles


@dataclass(frozen=True)
class Tissue:
    atypia: Atypia
    width_px: int = 1500
    height_px: int = 1200
    haematoxylin: float = 1.0
    eosin: float = 1.0
    seed: int = 0
    follicle_px: tuple[float, float] = (65, 175)  # the range of their radii


@dataclass(frozen=True)
class GeneratedField:
    source: Source
    labels: np.ndarray
    nuclei: pd.DataFrame  # by label: `cell`, and everything that `Nucleus` was drawn from


def generate_field(tissue: Tissue, name: str = "Generated field") -> GeneratedField:
    shape = (tissue.height_px, tissue.width_px)
    rng = np.random.default_rng(tissue.seed)
    canvas = Canvas(np.zeros((*shape, 3), np.float32), np.zeros(shape, np.int32), rng)
    follicles = _generate_follicles(tissue, rng)
    inside = np.zeros(shape, np.uint8)
    for follicle in follicles:
        cv2.fillPoly(inside, [shapely.get_coordinates(follicle).round().astype(np.int32)], 1)
    depth_px = cv2.GaussianBlur(
        cv2.distanceTransform(inside, cv2.DIST_L2, 5)
        - cv2.distanceTransform(1 - inside, cv2.DIST_L2, 5),
        (0, 0),
        1.2,
    )
    _paint_stroma(canvas, depth_px)
    _paint_follicles(canvas, depth_px, inside, tissue.atypia)
    cells = [*_generate_stromal_cells(follicles, depth_px, rng)]
    cells += [("follicular", n) for f in follicles for n in _generate_lining(f, tissue.atypia, rng)]
    truth = {
        label: {"cell": cell, **vars(nucleus)}
        for label, (cell, nucleus) in enumerate(cells, start=1)
        if draw_nucleus(canvas, nucleus, label)
    }
    rgb = canvas.render_rgb(
        H_AND_E * np.array([[tissue.haematoxylin], [tissue.eosin], [1]], np.float32)
    )
    source = Source.from_rgb(rgb, name, Scale(MPP, ScaleOrigin.FILE), generated=True)
    return GeneratedField(source, canvas.labels, pd.DataFrame.from_dict(truth, orient="index"))


def _generate_follicles(tissue: Tissue, rng: np.random.Generator) -> list[shapely.Polygon]:
    """Return rounded Voronoi cells, whose unevenly spaced centres vary their sizes."""
    frame = shapely.box(0, 0, tissue.width_px, tissue.height_px)
    left, top, right, bottom = frame.buffer(300).bounds
    centres, spacings = np.empty((0, 2)), np.empty(0)
    attempt_count = int(frame.buffer(300).area / 9000 * max(65 / tissue.follicle_px[0], 1) ** 3)
    for centre in rng.uniform((left, top), (right, bottom), (attempt_count, 2)):
        spacing = rng.uniform(*tissue.follicle_px)
        if (np.hypot(*(centres - centre).T) > spacings + spacing).all():
            centres, spacings = np.vstack([centres, centre]), np.append(spacings, spacing)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(centres)))
    cells = shapely.intersection(cells[shapely.intersects(cells, frame)], frame.buffer(300))
    rounding_px = 0.8 * shapely.length(shapely.maximum_inscribed_circle(cells)) - _STROMA_PX
    rounded = shapely.buffer(shapely.buffer(cells, -rounding_px - _STROMA_PX), rounding_px)
    return [
        follicle
        for follicle in rounded
        if follicle.area > 6000 * min(tissue.follicle_px[0] / 65, 1) ** 2
    ]


def _paint_stroma(canvas: Canvas, depth_px: np.ndarray) -> None:
    # Collagen runs in waves along the follicles.
    fibres = np.sin(depth_px * 1.1 + 2.2 * canvas.generate_noise(22)) + 0.5 * canvas.generate_noise(
        2.5
    )
    clefts = smooth_step(1.25 - canvas.generate_noise(9) + 0.5 * fibres, 0.5)
    canvas.paint_stain(clefts, 0.07, 0.42 + 0.13 * fibres)
    stroma_pixels = np.argwhere(depth_px < -19)
    for y, x in stroma_pixels[
        canvas.rng.permutation(len(stroma_pixels))[: len(stroma_pixels) // 2600]
    ]:
        lumen_px = min(-depth_px[y, x] - 3, 26)
        window = np.s_[max(y - 30, 0) : y + 30, max(x - 30, 0) : x + 30]
        rows, columns = np.indices(depth_px[window].shape)
        offset = columns - min(x, 30) + 1j * (rows - min(y, 30))
        lumen = smooth_step(lumen_px - abs(offset))
        canvas.paint_stain(lumen, 0.01, 0.06, 0, window=window)
        for turn in np.arange(3) / 3 + canvas.rng.random():
            away_px = abs(offset - (lumen_px - 10) * np.exp(2j * np.pi * turn))
            red_cell = lumen * smooth_step(canvas.rng.uniform(8, 11) - away_px)
            canvas.paint_stain(red_cell, 0, 0.1, 0.62 + 0.03 * away_px, window=window)


def _paint_follicles(
    canvas: Canvas, depth_px: np.ndarray, inside: np.ndarray, atypia: Atypia
) -> None:
    mottle = 0.6 * canvas.generate_noise(1.6) + 0.5 * canvas.generate_noise(5)
    canvas.paint_stain(
        smooth_step(depth_px),
        0.24 + 0.035 * mottle + 0.2 * atypia.chromatin,
        0.46 + 0.06 * mottle,
        0,
    )
    lumen_px = (
        depth_px - (2.75 + 0.5 * atypia.size) * atypia.radius_px + 1.6 * canvas.generate_noise(9)
    )
    canvas.paint_stain(smooth_step(lumen_px), 0.01, 0.04)
    count, follicle = cv2.connectedComponents(inside)
    # Colloid thickens in tumour, and shrinks from the lining in scallops.
    tone = canvas.rng.normal(0.5 + 0.2 * atypia.size, 0.08, count).astype(np.float32)[follicle]
    scallops_px = (3 + 7 * atypia.size) * (canvas.generate_noise(6) - 0.25).clip(0) ** 0.7
    colloid = tone * (1 + 0.035 * canvas.generate_noise(50) + 0.015 * mottle)
    canvas.paint_stain(smooth_step(lumen_px - scallops_px + 1), 0.07 * colloid, colloid)


def _generate_lining(
    follicle: shapely.Polygon, atypia: Atypia, rng: np.random.Generator
) -> Iterator[Nucleus]:
    ring = follicle.buffer(-(1.3 + 0.25 * atypia.size) * atypia.radius_px).exterior
    spacing_px = (2.6 - 1.3 * min(atypia.size, 0.65)) * atypia.radius_px
    for distance in np.linspace(0, ring.length, int(ring.length / spacing_px), endpoint=False):
        along = distance + rng.normal(0, 0.08 * spacing_px) + np.array([0, 1])
        here, ahead = shapely.get_coordinates(ring.interpolate(along % ring.length))
        x, y = here + rng.normal(0, 1 + 1.3 * atypia.size, 2)
        yield Nucleus(
            x=x,
            y=y,
            radius_px=atypia.radius_px * rng.lognormal(0, 0.07 + 0.03 * atypia.size),
            aspect=1 + rng.gamma(4, 0.04 + 0.06 * atypia.size),
            angle=np.arctan2(*(ahead - here)[::-1])
            + np.pi / 2
            + rng.normal(0, 0.9 - 0.6 * atypia.size),
            density=rng.normal(1.3, 0.1),
            membrane=atypia.membrane,
            chromatin=float(np.clip(atypia.chromatin + rng.normal(0, 0.16), 0, 1)),
        )


def _generate_stromal_cells(
    follicles: list[shapely.Polygon], depth_px: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[str, Nucleus]]:
    for follicle in follicles:
        ring = follicle.buffer(_STROMA_PX).exterior
        for distance in rng.uniform(0, ring.length - 1, rng.integers(1, 3)):
            here, ahead = shapely.get_coordinates(ring.interpolate([distance, distance + 1]))
            angle = np.arctan2(*(ahead - here)[::-1])
            yield "stromal", Nucleus(here[0], here[1], 8, rng.uniform(3.5, 5), angle, density=1.5)
    stroma_pixels = np.argwhere(depth_px < -13)
    for y, x in stroma_pixels[rng.permutation(len(stroma_pixels))[: len(stroma_pixels) // 5000]]:
        yield "lymphocyte", Nucleus(x, y, rng.normal(8.3, 0.4), 1.05, 0, density=2.1)


def generate_solid_tumour(
    side_px: int, stains: np.ndarray, seed: int, *, anaplastic: bool
) -> np.ndarray:
    rng, shape = np.random.default_rng(seed), (side_px, side_px)
    canvas = Canvas(np.zeros((*shape, 3), np.float32), np.zeros(shape, np.int32), rng)
    mottle = 0.6 * canvas.generate_noise(1.6) + 0.5 * canvas.generate_noise(6)
    lumps = canvas.generate_noise(55)
    # Between the cells lies amyloid, which is smooth, or necrosis, which is granular.
    canvas.paint_stain(
        np.ones(shape), 0.1 + 0.06 * anaplastic * mottle, 0.36 + 0.04 * canvas.generate_noise(18)
    )
    edge = -1.0 if anaplastic else -0.4
    canvas.paint_stain(smooth_step(lumps - edge, 0.1), 0.24 + 0.04 * mottle, 0.36 + 0.06 * mottle)
    canvas.paint_stain(smooth_step(canvas.generate_noise(5) - 1.9, 0.4), 0.02, 0.08)
    spacing_px, streaming = (15.5 if anaplastic else 9.5) / MPP, canvas.generate_noise(150)
    rows, columns = np.indices((int(side_px / spacing_px) + 1,) * 2).reshape(2, -1)
    positions = np.c_[columns + rows % 2 / 2, rows] * spacing_px
    for x, y in (positions + rng.normal(0, 0.16 * spacing_px, positions.shape)).clip(
        0, side_px - 1
    ):
        if lumps[int(y), int(x)] > edge + 0.15:
            nucleus = Nucleus(
                x=x,
                y=y,
                radius_px=(rng.lognormal(1.6, 0.3) if anaplastic else rng.normal(3.5, 0.3)) / MPP,
                aspect=1 + rng.gamma(2, 0.55 if anaplastic else 0.12),
                angle=streaming[int(y), int(x)] + rng.normal(0, 0.35),
                density=rng.normal(1.55 if anaplastic else 1.2, 0.15),
                membrane=0.8 * anaplastic,
                chromatin=0.2,
                finding="none",
            )
            draw_nucleus(canvas, nucleus, 1)
    return canvas.render_rgb(stains)


@dataclass(frozen=True)
class SectionExample:
    title: str
    truth: str
    tissue: Tissue

    def build_source(self) -> Source:
        return generate_field(self.tissue, f"Generated: {self.title.lower()}").source

    def build_study(self) -> Study:
        return Study((self.build_source(),))


EXAMPLES = {
    "bland": SectionExample("Bland nuclei", "small, round and dark", Tissue(Atypia(), seed=3)),
    "borderline": SectionExample(
        "Borderline nuclei",
        "enlarged, with slight notching and pallor",
        Tissue(Atypia(size=0.42, membrane=0.4, chromatin=0.38), seed=2),
    ),
    "papillary": SectionExample(
        "Papillary-type nuclei",
        "enlarged and crowded, and some of them cleared or grooved",
        Tissue(PAPILLARY, seed=5),
    ),
}


# Patients, mean atypia and class. NIFTP and follicular carcinoma overlap, as they do in life.
_DIAGNOSES = {
    "Follicular adenoma": (22, 0.14, "not PTC-like"),
    "Follicular carcinoma": (16, 0.33, "not PTC-like"),
    "NIFTP": (10, 0.48, "PTC-like"),
    "FVPTC": (8, 0.66, "PTC-like"),
    "PTC": (16, 0.86, "PTC-like"),
}
_READERS = 8


@dataclass(frozen=True)
class Patient:
    name: str
    diagnosis: str
    tissue: Tissue


def generate_patients(seed: int = 0) -> list[Patient]:
    rng = np.random.default_rng(seed)
    diagnoses = rng.permutation(
        [name for name, (count, _, _) in _DIAGNOSES.items() for _ in range(count)]
    )
    patients = []
    for number, diagnosis in enumerate(diagnoses.tolist(), start=1):
        atypia = np.clip(rng.normal(_DIAGNOSES[diagnosis][1], 0.11) + rng.normal(0, 0.09, 3), 0, 1)
        width_px = int(rng.integers(700, 1500))
        stains = rng.lognormal(0, 0.1, 2)
        tissue = Tissue(
            Atypia(*atypia),
            width_px,
            int(0.8 * width_px),
            stains[0],
            stains[1],
            1000 * (seed + 1) + number,
        )
        patients.append(Patient(f"G{number:03d}", diagnosis, tissue))
    return patients


def write_nuclei_cohort(directory: Path, seed: int = 0, progress: Progress | None = None) -> None:
    """Write `cohort/DIAGNOSIS/PATIENT/field.png` and `readers.csv`. Fields once drawn are kept."""

    def write(patient: Patient) -> None:
        path = directory / "cohort" / patient.diagnosis / patient.name / f"field-{seed}.png"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(
                path, encode_png(generate_field(patient.tissue).source.rgb, MPP, generated=True)
            )

    list(map_parallel(write, generate_patients(seed), progress))
    write_atomically(directory / "readers.csv", encode_csv(generate_panel(seed)))


def generate_panel(seed: int = 0) -> pd.DataFrame:
    """Simulate readers who each compare the true atypia, plus noise, with their own threshold."""
    rng, patients = np.random.default_rng(seed + 1), generate_patients(seed)
    atypia = np.array([np.mean(list(vars(patient.tissue.atypia).values())) for patient in patients])
    calls = {
        f"{SIMULATED_READER_PREFIX}{number}": np.where(
            rng.normal(atypia, rng.uniform(0.12, 0.22)) > rng.normal(0.43, 0.08),
            "PTC-like",
            "not PTC-like",
        )
        for number in range(1, _READERS + 1)
    }
    truth = [_DIAGNOSES[patient.diagnosis][2] for patient in patients]
    return pd.DataFrame({"case": [patient.name for patient in patients], "truth": truth, **calls})


PATIENTS_PER_CLASS = 12
SIDE_PX = 896
# Nuclear size, the other two kinds of atypia, and the follicles' radii.
_FOLLICULAR = {
    "normal": (0.03, 0.03, (65, 175)),
    "adenoma": (0.25, 0.08, (45, 85)),
    "nodular goitre": (0.0, 0.0, (120, 380)),
    "papillary carcinoma": (0.92, 0.9, (65, 175)),
    "follicular carcinoma": (0.4, 0.14, (43, 75)),
}


def generate_type(kind: str, seed: int, side_px: int = SIDE_PX) -> np.ndarray:
    rng = np.random.default_rng(seed)
    haematoxylin, eosin = rng.lognormal(0, 0.14, 2)
    if kind not in _FOLLICULAR:
        stains = H_AND_E * np.array([[haematoxylin], [eosin], [1]], np.float32)
        return generate_solid_tumour(
            side_px, stains, seed, anaplastic=kind.startswith("anaplastic")
        )
    size, other, radii = _FOLLICULAR[kind]
    atypia = Atypia(*rng.normal([size, other, other], 0.08).clip(0, 1))
    return generate_field(
        Tissue(atypia, side_px, side_px, haematoxylin, eosin, seed, radii)
    ).source.rgb


def list_tissue_patients() -> dict[str, str]:
    kinds = list(CLASSES) * PATIENTS_PER_CLASS
    return {f"T{number:03d}": kind for number, kind in enumerate(kinds, start=1)}


def generate_tissue_field(patient: str) -> Source:
    rgb = generate_type(list_tissue_patients()[patient], 5000 + int(patient[1:]))
    return Source.from_rgb(
        rgb, f"Generated: {patient}", Scale(MPP, ScaleOrigin.FILE), generated=True
    )


def write_tissue_cohort(directory: Path, progress: Progress | None = None) -> None:
    """Write `CLASS/PATIENT/field.png`. Fields once drawn are kept."""

    def write(patient: str) -> None:
        if not (
            path := directory / list_tissue_patients()[patient] / patient / "field.png"
        ).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(
                path, encode_png(generate_tissue_field(patient).rgb, MPP, generated=True)
            )

    list(map_parallel(write, list(list_tissue_patients()), progress))


SIZE_PX = 7168, 5120
NODULE_PX = 2560, 2560, 1500  # its centre and radius
PEN = Box(4300, 3300, 6600, 3700)
BLURRED = Box(5000, 900, 6300, 2200)
_GLASS, _INK = (244, 242, 245), (30, 130, 90)
_TILE_PX, _DOWNSAMPLE = 512, 4


def ensure_example_slide() -> Path:
    if not (path := ensure_private_directory("examples") / "slide.tif").exists():
        write_example(path)
    return path


def write_example(path: Path) -> None:
    bland, papillary = (
        generate_field(Tissue(atypia, 1400, 1100, seed=seed)).source.rgb
        for atypia, seed in ((Atypia(), 3), (PAPILLARY, 5))
    )

    def paint_box(box: Box) -> np.ndarray:
        y, x = np.ogrid[box.top : box.bottom, box.left : box.right]

        def is_within(part: Box) -> np.ndarray:
            return (part.left <= x) & (x < part.right) & (part.top <= y) & (y < part.bottom)

        rgb = tile_mirrored(bland, box)
        in_nodule = np.hypot(x - NODULE_PX[0], y - NODULE_PX[1]) < NODULE_PX[2]
        cv2.copyTo(tile_mirrored(papillary, box), in_nodule.view(np.uint8), rgb)
        if (blurred := is_within(BLURRED)).any():
            cv2.copyTo(cv2.GaussianBlur(rgb, (0, 0), 6), blurred.view(np.uint8), rgb)
        rgb[(2 * x / SIZE_PX[0] - 1) ** 4 + (2 * y / SIZE_PX[1] - 1) ** 4 > 0.7] = _GLASS
        rgb[is_within(PEN)] = rgb[is_within(PEN)] * np.divide(_INK, 255)
        return rgb

    write_pyramid(path, paint_box, SIZE_PX, MPP, generated=True)


def tile_mirrored(rgb: np.ndarray, box: Box) -> np.ndarray:
    """Return `box` of a plane that is tiled seamlessly with `rgb` and its reflections."""

    def reflect_indices(start: int, end: int, length: int) -> np.ndarray:
        within = np.arange(start, end) % (2 * length)
        return np.minimum(within, 2 * length - 1 - within)

    rows, columns = (
        reflect_indices(box.top, box.bottom, len(rgb)),
        reflect_indices(box.left, box.right, rgb.shape[1]),
    )
    return rgb.take(rows, 0).take(columns, 1)


def write_pyramid(
    path: Path,
    paint: Callable[[Box], np.ndarray],
    size_px: tuple[int, int],
    mpp: float | None,
    *,
    generated: bool = False,
    compression: str = "jpeg",
) -> None:
    """Write a pyramidal TIFF, calling `paint` for each tile. Its sides are multiples of 512."""
    width, height = size_px
    downsampled = np.empty((height // _DOWNSAMPLE, width // _DOWNSAMPLE, 3), np.uint8)

    def iter_tiles() -> Iterator[np.ndarray]:
        for top in range(0, height, _TILE_PX):
            for left in range(0, width, _TILE_PX):
                rgb = paint(Box(left, top, left + _TILE_PX, top + _TILE_PX))
                small = resample_image(rgb, 1 / _DOWNSAMPLE)
                downsampled[top // _DOWNSAMPLE :, left // _DOWNSAMPLE :][
                    : len(small), : len(small)
                ] = small
                yield rgb

    options: dict[str, Any] = {
        "tile": (_TILE_PX,) * 2,
        "photometric": "rgb",
        "compression": compression,
        "metadata": None,
    }
    temporary_path = path.with_name(f"{path.name}.partial")
    with tifffile.TiffWriter(temporary_path, bigtiff=True) as file:
        file.write(
            iter_tiles(),
            shape=(height, width, 3),
            dtype=np.uint8,
            software=GENERATOR if generated else None,
            resolution=(1e4 / mpp,) * 2 if mpp else None,
            resolutionunit="CENTIMETER" if mpp else None,
            **options,
        )
        level = downsampled
        while max(level.shape) > _TILE_PX / _DOWNSAMPLE:
            file.write(level, subfiletype=1, **options)
            level = resample_image(level, 1 / _DOWNSAMPLE)
    temporary_path.replace(path)
