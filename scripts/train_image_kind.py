"""Fit the image-kind head, and cross-validate it by leaving out one source at a time.

Usage: `python -m scripts.train_image_kind DATA_DIRECTORY`. Embeddings are checkpointed in
`checkpoints/image-kind/`; delete that directory after changing a source or an augmentation.
"""

import json
import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pydicom.data
import skimage.data
import sklearn.datasets
from sklearn.linear_model import LogisticRegression

from thyroboard.estimators.image_kind import (
    COLOUR_STATISTIC_COUNT,
    HEAD_FILE,
    LAYOUT_STATISTIC_COUNT,
    embed_image,
)
from thyroboard.io.slides import open_slide
from thyroboard.runtime.parallel import map_parallel
from thyroboard.schema.assessment import ImageKind
from thyroboard.synthetic.canvas import Atypia
from thyroboard.synthetic.cytology import Smear, generate_smear
from thyroboard.synthetic.histology import Tissue, generate_field, generate_type
from thyroboard.synthetic.ultrasound import Lesion, generate_scan
from thyroboard.ultrasound.scans import read_scan

CHECKPOINT_DIRECTORY = Path("checkpoints/image-kind")
APPEARANCE_ALPHA, LAYOUT_ALPHA, LAYOUT_VOTE = 2000.0, 30.0, 0.5
STATISTIC_WEIGHT = 4.0  # the few statistics would otherwise be lost among the encoder's features
Loader = Callable[[], np.ndarray]


@dataclass(frozen=True)
class ImageSet:
    name: str
    kind: ImageKind
    loaders: Sequence[Loader]
    source: str | None  # the unit that cross-validation leaves out; None for generated images
    augmented_count: int = 240


def load_file(path: Path) -> np.ndarray:
    return read_scan(path.read_bytes(), path.name).source.rgb


def load_slide_region(path: Path) -> np.ndarray:
    slide = open_slide(path)
    return slide.read_region(slide.box)


def load_dicom_sample(name: str) -> np.ndarray:
    pixels = pydicom.dcmread(Path(pydicom.data.__file__).parent / "test_files" / name).pixel_array
    grey = cv2.normalize(pixels.astype(np.float32), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def draw_document(seed: int) -> np.ndarray:
    """A page of random words, with boxes as in a form or chart."""
    rng = np.random.default_rng(seed)
    paper, ink = (250, 20) if seed % 4 else (25, 230)
    page = np.full((800, 700, 3), paper, np.uint8)
    font_scale = rng.uniform(0.4, 1.0)
    for y in range(40, 780, int(45 * font_scale)):
        line = "".join(rng.choice(list("abcdefghiklmnoprstuAT012      "), rng.integers(0, 70)))
        cv2.putText(page, line, (30, y), cv2.FONT_HERSHEY_SIMPLEX, font_scale, (ink,) * 3)
    for _ in range(rng.integers(0, 6)):
        corners, colour = rng.integers(0, 700, (2, 2)).tolist(), rng.integers(0, 255, 3).tolist()
        cv2.rectangle(page, *corners, colour, int(rng.choice([-1, 2])))
    return page


def draw_section(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    follicle_px = (65, 175) if seed % 3 else (35, 60)
    tissue = Tissue(Atypia(*rng.random(3)), 900, 700, seed=seed, follicle_px=follicle_px)
    return generate_field(tissue).source.rgb


def draw_solid_tumour(seed: int) -> np.ndarray:
    return generate_type("medullary carcinoma" if seed % 4 else "anaplastic carcinoma", seed)


def draw_smear(seed: int) -> np.ndarray:
    atypia = np.random.default_rng(seed).random()
    smear = Smear(("pap", "he", "romanowsky")[seed % 3], atypia, 0.2, 0, 1200, 960, seed)
    return generate_smear(smear).source.rgb


def draw_scattered_cells(seed: int) -> np.ndarray:
    """A smear at low power: translucent cells or red cells on glass, around a dense cluster."""
    rng = np.random.default_rng(seed)
    density = np.zeros((448, 448, 3), np.float32)
    stains = np.array([(1.5, 0.7, 0.6), (0.15, 1.5, 0.5), (0.9, 1.3, 0.7), (1.4, 1.3, 0.35)])

    def add_cell(centre: np.ndarray, radius_px: float, stain: np.ndarray, corners: int) -> None:
        angles = np.sort(np.linspace(0, 2 * np.pi, corners + 1)[1:] + rng.normal(0, 0.15, corners))
        radii_px = radius_px * rng.lognormal(0, 1 / max(corners, 6), (corners, 1))
        points = (centre + radii_px * np.c_[np.cos(angles), np.sin(angles)]).astype(np.int32)
        left, top = points.min(axis=0).clip(0)
        window = density[
            top : max(points[:, 1].max() + 1, 0), left : max(points[:, 0].max() + 1, 0)
        ]
        if window.size:
            window += cv2.fillPoly(np.zeros_like(window), [points - (left, top)], stain.tolist())

    nuclear_stain = np.array([1.3, 1.5, rng.uniform(0.3, 1.1)])
    has_blood = seed % 2 == 0
    radius_px = rng.uniform(3, 8) if has_blood else rng.uniform(12, 45)
    palette = rng.uniform(0.15, 1.3) * stains[rng.choice([1, 2, 2, 3] if has_blood else 4, 2)]
    clumping = cv2.resize(rng.random((30, 30)), (448, 448), interpolation=cv2.INTER_CUBIC)
    for centre in rng.uniform(
        0, 448, (int(rng.uniform(0.2, 1.5) * 448**2 / (3 * radius_px**2)), 2)
    ):
        if has_blood and clumping[tuple(centre.astype(int))] > 0.4:
            add_cell(centre, radius_px, palette.mean(axis=0), 14)
        elif not has_blood and rng.random() < 0.7:
            stain = palette[rng.integers(2)] * rng.uniform(0.4, 1.2)
            add_cell(centre, radius_px, stain, 7)
            add_cell(
                centre + rng.normal(0, radius_px / 3, 2), radius_px / 2, stain / 3, 3
            )  # a fold
            add_cell(centre, radius_px * rng.uniform(0.1, 0.25), nuclear_stain, 14)
    if has_blood:
        density = density.clip(max=1.3 * palette.mean(axis=0)).astype(np.float32)
        middle, spread_px = rng.uniform(130, 320, 2), rng.uniform(25, 70, 2)
        for centre in rng.normal(middle, spread_px, (int(spread_px.prod() / radius_px**2 * 2), 2)):
            add_cell(centre, 2.2 * radius_px, 0.15 * stains[3], 9)
            add_cell(centre, 1.2 * radius_px, 0.7 * nuclear_stain, 14)
    grain = cv2.GaussianBlur(rng.normal(1, rng.uniform(0, 1), (448, 448)), (0, 0), 1.5)
    density = cv2.GaussianBlur(density * grain[..., None].clip(0), (0, 0), 0.8)
    return (255 * np.exp(-density)).astype(np.uint8)


def draw_scan(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    lesion = Lesion(rng.uniform(10, 26), rng.uniform(8, 16), rng.uniform(0.3, 1.1), seed=seed)
    return generate_scan(lesion)[0].rgb


def list_image_sets(data_directory: Path) -> list[ImageSet]:
    def list_real(name: str, kind: ImageKind, pattern: str, source: str = "") -> ImageSet:
        paths = sorted((data_directory / name).glob(pattern))
        count = 100 if kind == ImageKind.ULTRASOUND else 320
        return ImageSet(
            name, kind, [partial(load_file, path) for path in paths], source or name, count
        )

    def list_generated(
        kind: ImageKind,
        draw: Callable[[int], np.ndarray],
        count: int = 18,
        augmented_count: int = 160,
    ) -> ImageSet:
        return ImageSet(
            draw.__name__,
            kind,
            [partial(draw, 900 + n) for n in range(count)],
            None,
            augmented_count,
        )

    section, smear, ultrasound, other = ImageKind
    samples = Path(skimage.data.__file__).parent
    photographs: list[Loader] = [
        partial(load_file, path)
        for path in sorted([*samples.glob("*.png"), *samples.glob("*.jpg")])
        if path.stem not in ("ihc", "cell", "chessboard_GRAY")
    ]
    photographs += [
        partial(sklearn.datasets.load_sample_image, name) for name in ("china.jpg", "flower.jpg")
    ]
    photographs += [partial(load_dicom_sample, name) for name in ("CT_small.dcm", "MR_small.dcm")]
    slide = data_directory / "histology/wsi/CMU-1-Small-Region.svs"
    return [
        list_real("histology/monuseg", section, "*/images/*"),
        list_real("histology/tnbc", section, "images/*"),
        list_real("histology/thyroid-tiles", section, "images/*"),
        list_real("histology/teaching-fields", section, "*g"),
        ImageSet("histology/wsi", section, [partial(load_slide_region, slide)], "wsi", 160),
        list_real("cytology/pap-nuclei", smear, "images/*"),
        list_real("cytology/thyroid-fields", smear, "images/*"),
        list_real("cytology/teaching-fields", smear, "*g"),
        list_real("ultrasound/ddti", ultrasound, "*.jpg", "ddti"),
        list_real("ultrasound/ddti-cropped", ultrasound, "images/*", "ddti"),
        list_real("ultrasound/tn5000", ultrasound, "images/*0.webp"),
        list_real("ultrasound/gland-only", ultrasound, "images/*"),
        list_real("ultrasound/dicom", ultrasound, "*.dcm"),
        *(
            ImageSet(f"photographs {n}", other, photographs[n::3], f"other {n}", 120)
            for n in range(3)
        ),
        list_generated(section, draw_section),
        list_generated(section, draw_solid_tumour, 12, 48),
        list_generated(smear, draw_smear),
        list_generated(smear, draw_scattered_cells, 240, 480),
        list_generated(ultrasound, draw_scan),
        list_generated(other, draw_document),
    ]


def augment_image(rgb: np.ndarray, kind: ImageKind, rng: np.random.Generator) -> np.ndarray:
    """Crop and recolour, so that the head reads structure and not one laboratory's stain."""
    height, width = rgb.shape[:2]
    is_microscopy = kind in (ImageKind.SECTION, ImageKind.SMEAR)
    side_fractions = rng.uniform(0.3 if is_microscopy else 0.6, 1) * rng.uniform(0.8, 1, 2)
    crop_height, crop_width = (side_fractions * (height, width)).astype(int)
    top, left = rng.integers(height - crop_height + 1), rng.integers(width - crop_width + 1)
    crop = rgb[top : top + crop_height, left : left + crop_width]
    image = cv2.resize(crop, (336, 336), interpolation=cv2.INTER_AREA) / np.float32(255)
    if is_microscopy:
        image = np.rot90(image, rng.integers(4))
        if rng.random() < 0.5:
            image = _perturb_stains(image, kind, rng)
        if rng.random() < 0.25:
            image = _reduce_magnification(image)
        if kind == ImageKind.SECTION and rng.random() < 0.3:
            image = _mask_part(image, rng)
    elif kind == ImageKind.ULTRASOUND and rng.random() < 0.4:
        image = _add_screen(image, rng)
    gains = rng.uniform(0.85, 1.1) * rng.uniform(0.92, 1.08, 3)
    image = (gains * image ** rng.uniform(0.7, 1.4)).clip(0, 1)
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.5))
    if is_microscopy and rng.random() < 0.1:  # a photograph through the eyepiece
        radius = np.hypot(*(np.indices(image.shape[:2]) / 168 - 1))
        image = image * ((radius < rng.uniform(0.9, 1.25)) * (1 - 0.35 * radius**2))[..., None]
    return np.ascontiguousarray(255 * image[:, :: rng.choice([-1, 1])], np.uint8)


def _perturb_stains(image: np.ndarray, kind: ImageKind, rng: np.random.Generator) -> np.ndarray:
    """Give dense structures a nuclear stain, and the rest a random counterstain."""
    density = -np.log(image.mean(axis=2).clip(0.02))
    density = (density - np.quantile(density, 0.01) * rng.random()).clip(0)
    nuclear = (density / max(np.quantile(density, 0.99), 0.3)).clip(0, 1)[..., None] ** 1.5
    counterstains = [(0.35, 1.7, 0.8), (0.8, 1.5, 0.6)]
    if kind == ImageKind.SMEAR:  # Papanicolaou and Romanowsky
        counterstains += [(1.5, 0.8, 0.7), (1.4, 1.3, 0.35)]
    else:  # eosin with saffron
        counterstains += [(0.5, 1.1, 1.3)]
        density *= rng.uniform(0.4, 1.1)
    counterstain = rng.choice(counterstains) * rng.uniform(0.8, 1.2, 3)
    nuclear_stain = np.array([1.15, 1.35, 0.6]) * rng.uniform(0.8, 1.2, 3)
    return np.exp(-density[..., None] * (nuclear * nuclear_stain + (1 - nuclear) * counterstain))


def _reduce_magnification(image: np.ndarray) -> np.ndarray:
    half = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.pad(half, ((0, len(half)), (0, len(half)), (0, 0)), "symmetric")


def _mask_part(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace most of a section with glass or colloid, as at its edge or in a large follicle."""
    field = cv2.resize(rng.random((3, 3)), image.shape[:2], interpolation=cv2.INTER_CUBIC)
    covered = field < np.quantile(field, rng.uniform(0.3, 1))
    eosin = rng.uniform(0.15, 0.7) if rng.random() < 0.5 else 0
    colour = 0.95 * np.exp(-eosin * np.array([rng.uniform(0.1, 0.5), 1, rng.uniform(0.2, 0.5)]))
    return np.where(covered[..., None], colour + rng.normal(0, 0.006, image.shape), image)


def _add_screen(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Show a scan as a sector on a machine's screen, with lettering and colour Doppler."""
    screen = np.zeros_like(image)
    width, height = rng.integers(150, 320), rng.integers(70, 290)
    left = (336 - width) // 2
    screen[40 : 40 + height, left : left + width] = cv2.resize(image, (int(width), int(height)))
    y, x = np.indices(screen.shape[:2])
    if rng.random() < 0.5:
        screen[abs(x - 168) > rng.uniform(0.4, 1) * y] = 0
    if rng.random() < 0.4:
        flow = cv2.resize(rng.random((20, 20)), (336, 336), interpolation=cv2.INTER_CUBIC)
        in_box = (abs(x - 168) < width / 3) & (abs(y - 40 - height / 2) < height / 3)
        screen[in_box & (flow > 0.7)] = (1, rng.random(), 0)
        screen[in_box & (flow < rng.uniform(0, 0.25))] = (0, 0.2, 1)
    screen[: rng.integers(0, 35)] = rng.uniform(0, 0.45, 3)
    lettering = np.zeros(screen.shape[:2], np.uint8)
    for corner in rng.integers(0, 336, (rng.integers(3, 20), 2)).tolist():
        text = "".join(rng.choice(list("MITBHz0123 "), 7))
        cv2.putText(lettering, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.3, 255)
    return np.maximum(screen, lettering[..., None] / 255)


def embed_set(image_set: ImageSet) -> dict[str, np.ndarray]:
    """Return the embeddings of the set's `original` images, and of `augmented` copies."""
    checkpoint = CHECKPOINT_DIRECTORY / f"{image_set.name.replace('/', '-')}.npz"
    if checkpoint.exists():
        return dict(np.load(checkpoint))
    image_count = len(image_set.loaders)
    indices = np.linspace(0, image_count, image_set.augmented_count, endpoint=False).astype(int)
    copy_counts = np.bincount(indices, minlength=image_count)

    def embed_copies(index: int) -> list[np.ndarray]:
        rng = np.random.default_rng([zlib.crc32(image_set.name.encode()), index])
        rgb = image_set.loaders[index]()
        copies = [augment_image(rgb, image_set.kind, rng) for _ in range(copy_counts[index])]
        return [embed_image(image) for image in (rgb, *copies)]

    by_image = list(map_parallel(embed_copies, range(image_count)))
    original = np.array([rows[0] for rows in by_image])
    augmented = np.array([row for rows in by_image for row in rows[1:]])
    CHECKPOINT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    np.savez(checkpoint, original=original, augmented=augmented)
    return {"original": original, "augmented": augmented}


def fit_head(image_sets: Sequence[ImageSet]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the kinds, and the weights and intercepts for unscaled embeddings."""
    features = np.vstack([embed_set(image_set)["augmented"] for image_set in image_sets])
    labels = [str(s.kind) for s in image_sets for _ in range(s.augmented_count)]
    mean, sd = features.mean(axis=0), features.std(axis=0).clip(1e-6)
    first_statistic = -COLOUR_STATISTIC_COUNT - LAYOUT_STATISTIC_COUNT
    sd[first_statistic:] = sd[first_statistic:].clip(0.05) / STATISTIC_WEIGHT
    # Fitted together, the encoder's features alone would separate the training sources, and the
    # layout, which carries over better to a new stain, would get no weight.
    appearance, layout = (
        LogisticRegression(alpha=alpha, class_weight="balanced", max_iter=2000).fit(part, labels)
        for alpha, part in zip(
            (APPEARANCE_ALPHA, LAYOUT_ALPHA),
            np.hsplit((features - mean) / sd, [-LAYOUT_STATISTIC_COUNT]),
            strict=True,
        )
    )
    weights = np.hstack([appearance.coef_, LAYOUT_VOTE * layout.coef_]) / sd
    intercepts = appearance.intercept_ + LAYOUT_VOTE * layout.intercept_
    return appearance.classes_, weights, intercepts - weights @ mean


def main(data_directory: Path) -> None:
    image_sets = list_image_sets(data_directory)
    for held_out in image_sets:
        if held_out.source is None:
            continue
        kinds, weights, intercepts = fit_head(
            [s for s in image_sets if s.source != held_out.source]
        )
        predicted = kinds[(embed_set(held_out)["original"] @ weights.T + intercepts).argmax(axis=1)]
        errors = {index: str(kind) for index, kind in enumerate(predicted) if kind != held_out.kind}
        print(
            f"{held_out.name}: {len(predicted) - len(errors)} of {len(predicted)}; errors {errors}"
        )
    kinds, weights, intercepts = fit_head(image_sets)
    head = {
        "kinds": kinds.tolist(),
        "weights": weights.astype(float).round(5).tolist(),
        "intercepts": intercepts.astype(float).round(5).tolist(),
    }
    HEAD_FILE.write_text(json.dumps(head) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
