"""Changes to a picture that imitate users' microscopes, cameras and patients."""

import io

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.color import hed_from_rgb, rgb_from_hed

from thyroboard.schema.source import resample_image


def encode_image(image, format, **options):
    stream = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        stream, format, **options
    )
    return stream.getvalue()


def compress_jpeg(rgb, quality=90):
    return np.array(Image.open(io.BytesIO(encode_image(rgb, "JPEG", quality=quality))))


def simulate_eyepiece(rgb, seed=0):
    """A warm, vignetted, soft and noisy disc on black. Returns it and the disc's radius."""
    y, x = np.indices(rgb.shape[:2])
    radius_px = 0.49 * min(rgb.shape[:2])
    away = np.hypot(y - rgb.shape[0] / 2, x - rgb.shape[1] / 2) / radius_px
    light = np.cos(0.55 * away.clip(0, 1.2)) ** 4 * ((1 - away) * radius_px / 4 + 0.5).clip(0, 1)
    photo = cv2.GaussianBlur(rgb, (0, 0), 0.7) * light[..., None] * (0.98, 0.9, 0.72)
    photo += np.random.default_rng(seed).normal(5, 2.5, rgb.shape)
    return compress_jpeg(photo.clip(0, 255).astype(np.uint8), 88), radius_px


def _remove_nuclei(rgb, labels):
    return cv2.inpaint(rgb, ndimage.binary_dilation(labels).astype(np.uint8), 3, cv2.INPAINT_TELEA)


def scale_nuclei(rgb, labels, times=1.35):
    """Each nucleus magnified about its own centre; the tissue around it stays."""
    result = rgb.copy()
    y, x = np.indices(labels.shape, np.float32)
    for label in np.unique(labels)[1:]:
        cy, cx = ndimage.center_of_mass(labels == label)
        grid = (np.float32(cx + (x - cx) / times), np.float32(cy + (y - cy) / times))
        mask = cv2.remap(ndimage.binary_dilation(labels == label).astype(np.uint8), *grid, 0) > 0
        result[mask] = cv2.remap(rgb, *grid, cv2.INTER_LINEAR)[mask]
    return result


def add_notches(rgb, labels, seed=0):
    """Two wedges cut from each nucleus, showing the cytoplasm."""
    rng, wedges = np.random.default_rng(seed), np.zeros(labels.shape, np.uint8)
    for label in np.unique(labels)[1:]:
        ys, xs = np.nonzero(labels == label)
        centre, radius, first = xs.mean() + 1j * ys.mean(), np.sqrt(len(xs) / np.pi), rng.random()
        for turn in (first, first + rng.uniform(0.3, 0.5)):
            corners = centre + radius * np.exp(2j * np.pi * turn) * np.array(
                [0.35, 1.4 + 0.7j, 1.4 - 0.7j]
            )
            cv2.fillPoly(wedges, [np.int32(np.c_[corners.real, corners.imag].round())], 1)
    cover = cv2.GaussianBlur(np.float32(wedges), (0, 0), 0.7)[..., None]
    return np.uint8(
        rgb * (1 - cover) + _remove_nuclei(rgb, ndimage.binary_dilation(labels)) * cover
    )


def clear_chromatin(rgb, labels):
    """Two thirds of the stain washed out of all but each nucleus's rim."""
    inner = (ndimage.minimum_filter(labels, 5) == ndimage.maximum_filter(labels, 5)) & (labels > 0)
    left = 1 - 0.67 * cv2.GaussianBlur(np.float32(inner), (0, 0), 1)[..., None]
    return np.uint8(255 * (rgb / 255) ** left)


def scale_stains(rgb, haematoxylin=1.0, eosin=1.0):
    """Multiply each stain's optical density, by Ruifrok and Johnston's deconvolution."""
    density = -np.log(rgb.clip(1) / 255)
    mixing = (
        hed_from_rgb @ np.diag([haematoxylin, eosin, (haematoxylin + eosin) / 2]) @ rgb_from_hed
    )
    return (255 * np.exp(-density @ mixing)).clip(0, 255).astype(np.uint8)


# Changes that must not turn an answer into its opposite. Each maps an image at 0.5 µm per pixel
# to an image and the scale that the user would give for it.
PERTURBATIONS = {
    "weak haematoxylin": lambda rgb: (scale_stains(rgb, haematoxylin=0.7), 0.5),
    "strong haematoxylin": lambda rgb: (scale_stains(rgb, haematoxylin=1.4), 0.5),
    "weak eosin": lambda rgb: (scale_stains(rgb, eosin=0.6), 0.5),
    "strong eosin": lambda rgb: (scale_stains(rgb, eosin=1.4), 0.5),
    "warm, dim light": lambda rgb: ((rgb * (0.9, 0.84, 0.72)).astype(np.uint8), 0.5),
    "blur of 0.3 µm": lambda rgb: (cv2.GaussianBlur(rgb, (0, 0), 0.6), 0.5),
    "blur of 0.5 µm": lambda rgb: (cv2.GaussianBlur(rgb, (0, 0), 1.0), 0.5),
    "JPEG quality 60": lambda rgb: (compress_jpeg(rgb, 60), 0.5),
    "0.7 µm per pixel": lambda rgb: (resample_image(rgb, 0.5 / 0.7), 0.7),
    "scale given 15% low": lambda rgb: (rgb, 0.425),
    "scale given 15% high": lambda rgb: (rgb, 0.575),
}
