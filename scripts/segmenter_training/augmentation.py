"""Random training crops that imitate other laboratories, and the maps that the network learns."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.color import hed_from_rgb, rgb_from_hed

from scripts.segmenter_training.atypia import add_membrane_folds, clear_chromatin, smooth_noise
from scripts.segmenter_training.datasets import OutlinedField


def build_target_maps(labels: np.ndarray) -> np.ndarray:
    """Return (height, width, 4): nucleus, depth, contact, and each pixel's weight in the loss.

    Depth runs from 0 at a nucleus's edge to 1 at its centre, whatever its size.
    Contact marks where two nuclei come within two pixels of each other.
    """
    depth = np.zeros(labels.shape, np.float32)
    near = np.zeros(labels.shape, np.uint8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is None:
            continue
        window = tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in box)
        mask = (labels[window] == label).astype(np.uint8)
        distance = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        depth[window] += distance / distance.max()
        near[window] += cv2.dilate(mask, disc)
    contact = (near > 1).astype(np.float32)
    weight = 1 + 3 * cv2.GaussianBlur(contact, (0, 0), 1.5)
    return np.dstack([labels > 0, depth, contact, weight]).astype(np.float32)


CROP_PX = 192
BATCH = 8
FOLDED_FRACTION = 0.22
CLEARED_FRACTION, CLEARED_FRACTION_OF_FOLDED = 0.1, 0.7
_LIGHT_GREEN = np.array([0.80, 0.22, 0.30])  # Papanicolaou's counterstain, as optical density


class Crops:
    """Batches of crops with their target maps; the same step always gives the same batch."""

    def __init__(
        self, fields: list[OutlinedField], mpp: float, seed: int, *, smears: bool = False
    ) -> None:
        rng = np.random.default_rng(seed)
        self.mpp, self.seed, self.smears = mpp, seed, smears
        folded = [add_membrane_folds(field, rng, some_pale=smears) for field in fields]
        self.fields = fields + [field for field, _ in folded]
        self.folds = [None] * len(fields) + [folds for _, folds in folded]
        self.targets = [build_target_maps(field.labels) for field in self.fields]
        # Drawing by nuclei as well as area keeps sparse fields from filling the batches.
        weights = np.array([np.sqrt(f.labels.size * min(f.labels.max(), 600)) for f in fields])
        weights *= [field.weight for field in fields]
        self.shares = np.outer(
            [1 - FOLDED_FRACTION, FOLDED_FRACTION], weights / weights.sum()
        ).ravel()

    def __call__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self.seed, step])
        crops = [
            self._sample_crop(i, rng) for i in rng.choice(len(self.fields), BATCH, p=self.shares)
        ]
        return np.stack([rgb for rgb, _ in crops]), np.stack([maps for _, maps in crops])

    def _sample_crop(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        field = self.fields[index]
        grid = _build_sampling_grid(field.labels.shape, self.mpp / field.mpp, rng)
        if self.smears and rng.random() < 0.65:  # most of a smear is blood
            nuclei = 8 * np.argwhere(field.labels[::8, ::8])
            grid += np.flip(rng.choice(nuclei)) - grid.mean(axis=(0, 1))
        rgb = cv2.remap(field.rgb, grid, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        grid -= field.label_offset_px
        maps = cv2.remap(
            self.targets[index], grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
        )
        image = rgb.astype(np.float32)
        folds, cleared_fraction = np.zeros((), np.float32), CLEARED_FRACTION
        if self.folds[index] is not None:
            folds = cv2.remap(
                self.folds[index], grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
            )
            cleared_fraction = CLEARED_FRACTION_OF_FOLDED
        if rng.random() < cleared_fraction:
            image = clear_chromatin(image, maps[..., 1], folds, rng)
        if self.smears and rng.random() < 0.4:
            image = _apply_single_hue(image, rng)
        if rng.random() < 0.85:
            image = _perturb_stains(image, rng, green=self.smears and rng.random() < 0.15)
        half = cv2.resize(maps, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return _simulate_camera(image, rng), half.clip(0, None)


def _build_sampling_grid(
    shape: tuple[int, ...], step_px: float, rng: np.random.Generator
) -> np.ndarray:
    """Where each crop pixel comes from: turned, mirrored, zoomed, stretched and rippled."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    zoom = np.exp(rng.triangular(-0.6, 0, 0.45) + rng.normal(0, 0.07, 2))
    steps = turn * step_px * zoom * (rng.choice([-1, 1]), 1)
    offsets = np.mgrid[:CROP_PX, :CROP_PX].T.astype(np.float32) - CROP_PX / 2
    if rng.random() < 0.3:
        offsets += np.dstack([smooth_noise(rng, CROP_PX, 12) for _ in "xy"]) * rng.uniform(0.5, 1.5)
    centre = rng.uniform(CROP_PX / 4, np.array(shape[::-1]) - CROP_PX / 4)
    return cv2.transform(np.ascontiguousarray(offsets), np.c_[steps, centre])


def _perturb_stains(rgb: np.ndarray, rng: np.random.Generator, *, green: bool) -> np.ndarray:
    """Change the strength and hue of each stain, in optical density. `green` replaces eosin."""
    hues = np.array([rgb_from_hed[0], _LIGHT_GREEN, rgb_from_hed[2]]) if green else rgb_from_hed
    strength = np.exp(rng.normal(0, 0.22, 3) + rng.normal(-0.05, 0.22))
    stains = strength[:, None] * (hues + rng.normal(0, 0.05, (3, 3)))
    density = cv2.transform(-np.log((rgb + 1) / 256), (hed_from_rgb @ stains).T)
    image = 255 * np.exp(-(density.clip(0, None) ** np.float32(np.exp(rng.normal(0, 0.12)))))
    grey = image.mean(axis=2, keepdims=True)
    return grey + (image - grey) * np.float32(np.exp(rng.normal(0, 0.22)))


def _apply_single_hue(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Tint everything as a nucleus. In an overstained smear, red cells are blue or violet too."""
    density = -np.log((rgb + 1) / 256)
    hue = rng.uniform((0.8, 1.1, 0.2), (1.2, 1.4, 0.6)).astype(np.float32)
    tinted = -np.log((rgb.mean(axis=2, keepdims=True) + 1) / 256) * hue * rng.uniform(1, 1.6)
    return 255 * np.exp(-(density + rng.uniform(0.6, 1) * (tinted - density)))


def _simulate_camera(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Colour cast, a coarser objective, blur or sharpening, noise and JPEG."""
    if rng.random() < 0.4:
        rgb = rgb * np.exp(rng.normal(0, 0.05, 3) + rng.normal(-0.04, 0.08)).astype(np.float32)
    optics = rng.random()
    if optics < 0.25:
        side_px = int(CROP_PX / rng.uniform(1.4, 3))
        coarse = cv2.resize(rgb, (side_px, side_px), interpolation=cv2.INTER_AREA)
        rgb = cv2.resize(coarse, (CROP_PX, CROP_PX), interpolation=cv2.INTER_CUBIC)
    elif optics < 0.45:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.5, 2))
    elif optics < 0.55:
        rgb = rgb + rng.uniform(0.3, 1.2) * (rgb - cv2.GaussianBlur(rgb, (0, 0), 2))
    if rng.random() < 0.25:
        rgb = rgb + rng.uniform(1, 8) * rng.standard_normal(rgb.shape, np.float32)
    image = rgb.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.25:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
        image = np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], 1))
    return image
