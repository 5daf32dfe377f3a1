"""Measure each nucleus's colour and chromatin, and assemble Böhland's 36 features.

Every measure is a ratio within one cell, so the strength of the stain largely cancels out. The red
channel's optical density follows haematoxylin and hardly eosin.
"""

from functools import partial

import cv2
import numba
import numpy as np
import pandas as pd

from thyroboard.errors import InputError
from thyroboard.io.images import to_rgb_array
from thyroboard.nuclei.labels import LabelImage, Trace
from thyroboard.nuclei.morphology import measure_crowding, measure_shapes
from thyroboard.runtime.parallel import map_parallel
from thyroboard.schema.source import Scale
from thyroboard.texture.label_cooccurrence import STATISTICS, compute_label_cooccurrence

_ZONES = ("border", "middle", "centre")
_BATCH = 2000  # nuclei; fewer are not worth a thread


def measure_colours(rgb: np.ndarray, nuclei: LabelImage) -> dict[str, np.ndarray]:
    rgb = np.ascontiguousarray(rgb, np.uint8).view()
    rgb.flags.writeable = False  # as a decoded image is, so that numba compiles one signature
    grey = cv2.transform(rgb, np.full((1, 3), 1 / 3))
    batches = np.array_split(nuclei.boxes, len(nuclei.boxes) // _BATCH + 1)
    parts = list(map_parallel(partial(_measure_colour_batch, rgb, grey, nuclei), batches))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _measure_colour_batch(
    rgb: np.ndarray, grey: np.ndarray, nuclei: LabelImage, boxes: np.ndarray
) -> dict[str, np.ndarray]:
    moments, entropy = _compute_colour_moments(rgb, grey, nuclei.labels, nuclei.depth_px2, boxes)
    means = moments[..., 0]
    sds = np.sqrt((moments[..., 1] - means**2).clip(0))
    columns: dict[str, np.ndarray] = {}
    for index, channel in enumerate(("red", "green", "blue", "grey")):
        columns |= {f"{channel}_mean": means[:, index], f"{channel}_sd": sds[:, index]}
    columns["grey_entropy"] = entropy
    for distance_px in (1, 2):
        values = compute_label_cooccurrence(grey, nuclei.labels, boxes, distance_px)
        columns |= {f"{name}_d{distance_px}": values[:, i] for i, name in enumerate(STATISTICS)}
    for statistic, zones in (("mean", means[:, 4:]), ("sd", sds[:, 4:])):
        for a, b in ((0, 1), (0, 2), (1, 2)):
            both = zones[:, a] + zones[:, b]
            ratio = np.divide(zones[:, a], both, out=np.full(len(both), 0.5), where=both > 1e-4)
            columns[f"{_ZONES[a]}_{_ZONES[b]}_{statistic}_ratio"] = ratio
    return columns


@numba.njit(cache=True, nogil=True)
def _compute_colour_moments(
    rgb: np.ndarray, grey: np.ndarray, labels: np.ndarray, depth_px2: np.ndarray, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and mean square of each channel and zone, and the entropy of grey."""
    moments, entropy = np.zeros((len(boxes), 7, 2)), np.zeros(len(boxes))
    for row in range(len(boxes)):
        label, top, bottom, left, right = boxes[row]
        histogram = np.zeros(256, np.int64)
        rings = np.zeros((depth_px2[top:bottom, left:right].max() + 1, 3))
        for y in range(top, bottom):
            for x in range(left, right):
                if labels[y, x] != label:
                    continue
                for channel in range(4):
                    value = float(rgb[y, x, channel] if channel < 3 else grey[y, x])
                    moments[row, channel, 0] += value
                    moments[row, channel, 1] += value**2
                histogram[grey[y, x]] += 1
                ring = depth_px2[y, x]
                rings[ring, 0] += 1
                rings[ring, 1] += grey[y, x]
                rings[ring, 2] += float(grey[y, x]) ** 2
        area = histogram.sum()
        for count in histogram:
            if count:
                entropy[row] -= count / area * np.log2(count / area)
        # A ring of equal depth that straddles two zones is shared between them, so the zones
        # are exactly equal, and the same however the image is turned.
        filled = 0.0
        for ring in range(len(rings)):
            size = rings[ring, 0]
            for zone in range(3 if size else 0):
                inside = min(filled + size, (zone + 1) * area / 3) - max(filled, zone * area / 3)
                for power in range(2):
                    moments[row, 4 + zone, power] += (
                        3 * max(inside, 0) / size * rings[ring, 1 + power]
                    )
            filled += size
        for part in range(7):
            moments[row, part, 0] /= area
            moments[row, part, 1] /= area
    return moments, entropy


_DENSITY = -np.log10((np.arange(256, dtype=np.float32) + 1) / 256)
_RING_COUNT, _RIM_RING_COUNT, _FIRST_CENTRE_RING = 8, 3, 4
_CYTOPLASM_RADII = 1.35  # where the cytoplasm is sampled, from the nucleus's centre


def measure_chromatin(
    rgb: np.ndarray, nuclei: LabelImage, outlines: Trace, centres_px: np.ndarray
) -> dict[str, np.ndarray]:
    """Return `clearing`, `pallor`, `margination` and the mean optical `density` of each nucleus.

    `clearing` is 0 where the centre is as dark as the rim, and 1 where it is as light as the
    cytoplasm. `pallor` is the cytoplasm's haematoxylin over the centre's, up to 1.
    """
    count = len(nuclei.boxes)
    max_depth_px = _find_max_depths(nuclei.labels, nuclei.depth_px2, nuclei.boxes)
    cytoplasm_pixels, cytoplasm_rows = _sample_cytoplasm(nuclei.labels, outlines, centres_px)
    # Blurring by a tenth of a radius brings sharp scans and soft photographs closer together.
    blur_px = max(0.1 * float(np.median(max_depth_px)), 0.5) if count else 1.0
    cytoplasm_counts = np.bincount(cytoplasm_rows, minlength=count)

    def measure_zones(channel: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the mean density of each whole nucleus, its rim, its centre and its cytoplasm."""
        blurred = cv2.GaussianBlur(channel, (0, 0), blur_px)
        sums, sizes = _sum_rings(
            blurred, nuclei.labels, nuclei.depth_px2, nuclei.boxes, max_depth_px
        )

        def average_rings(rings: slice) -> np.ndarray:
            return sums[:, rings].sum(axis=1) / sizes[:, rings].sum(axis=1).clip(1)

        # The darkest of the outer rings, so that an outline a pixel too wide does not hide the rim.
        rim = (sums / sizes.clip(1))[:, :_RIM_RING_COUNT].max(axis=1).clip(0.01)
        densities = _DENSITY[blurred.ravel()[cytoplasm_pixels]]
        cytoplasm = np.bincount(cytoplasm_rows, densities, count) / cytoplasm_counts.clip(1)
        if cytoplasm_counts.any():  # a nucleus that others enclose takes the field's
            cytoplasm[cytoplasm_counts == 0] = np.median(cytoplasm[cytoplasm_counts > 0])
        return average_rings(np.s_[:]), rim, average_rings(np.s_[_FIRST_CENTRE_RING:]), cytoplasm

    red_mean, red_rim, red_centre, red_cytoplasm = measure_zones(cv2.extractChannel(rgb, 0))
    _, rim, centre, cytoplasm = measure_zones(cv2.transform(rgb, np.full((1, 3), 1 / 3)))
    return {
        "clearing": ((rim - centre) / (rim - cytoplasm).clip(0.02)).clip(-1, 2),
        "pallor": (red_cytoplasm / red_centre.clip(0.01)).clip(0, 1),
        "margination": (1 - red_centre / red_rim).clip(-1),
        "density": red_mean,
    }


@numba.njit(cache=True, nogil=True)
def _find_max_depths(labels: np.ndarray, depth_px2: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the distance in pixels from each nucleus's deepest pixel to its outline."""
    max_depth_px2 = np.zeros(len(boxes))
    for row in range(len(boxes)):
        label, top, bottom, left, right = boxes[row]
        for y in range(top, bottom):
            for x in range(left, right):
                if labels[y, x] == label:
                    max_depth_px2[row] = max(max_depth_px2[row], depth_px2[y, x])
    return np.sqrt(max_depth_px2) - 0.5


@numba.njit(cache=True, nogil=True)
def _sum_rings(
    channel: np.ndarray,
    labels: np.ndarray,
    depth_px2: np.ndarray,
    boxes: np.ndarray,
    max_depth_px: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the summed density and the pixel count, by nucleus and by ring from the outside in."""
    sums, sizes = np.zeros((len(boxes), _RING_COUNT)), np.zeros((len(boxes), _RING_COUNT))
    for row in range(len(boxes)):
        label, top, bottom, left, right = boxes[row]
        for y in range(top, bottom):
            for x in range(left, right):
                if labels[y, x] == label:
                    depth_px = np.sqrt(float(depth_px2[y, x])) - 0.5
                    ring = min(int(_RING_COUNT * depth_px / max_depth_px[row]), _RING_COUNT - 1)
                    sums[row, ring] += _DENSITY[channel[y, x]]
                    sizes[row, ring] += 1
    return sums, sizes


def _sample_cytoplasm(
    labels: np.ndarray, outlines: Trace, centres_px: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return flat indices of background pixels around the nuclei, and the row of each's nucleus."""
    nucleus_rows = np.repeat(np.arange(len(centres_px)), np.diff(outlines.starts))
    points = centres_px[nucleus_rows] + _CYTOPLASM_RADII * (
        outlines.points - centres_px[nucleus_rows]
    )
    x, y = points.astype(np.intp).T
    pixels = np.ravel_multi_index((y, x), labels.shape, mode="clip")
    is_background = labels.ravel()[pixels] == 0
    return pixels[is_background], nucleus_rows[is_background]


VERSION = 1  # increment when any value changes: caches and trained models depend on it


def measure(rgb: np.ndarray, labels: np.ndarray, mpp: float | None = None) -> pd.DataFrame:
    """Measure Böhland's 36 features for every nucleus in a label image.

    Parameters
    ----------
    rgb : numpy.ndarray
        An H&E image of shape (height, width, 3), as integers or as floats in 0-1 or 0-255.
    labels : numpy.ndarray
        Non-negative integer labels of shape (height, width), with 0 for background.
    mpp : float, optional
        The scale in µm per pixel, from 0.02 to 20. Without it, sizes are in pixels.

    Returns
    -------
    pandas.DataFrame
        One row for each label, indexed by `label`; no nucleus is filtered out. The sizes are
        `area_um2`, `perimeter_um` and `nearest_um`, or without `mpp`, `area_px`, `perimeter_px`
        and `nearest_px`. The API reference lists every column.

    Raises
    ------
    InputError
        If `rgb` or `labels` has the wrong shape or type, or `mpp` is out of range.

    Examples
    --------
    >>> import numpy as np
    >>> from thyroboard import nuclei
    >>> labels = np.zeros((40, 40), int)
    >>> labels[10:30, 10:30] = 7
    >>> table = nuclei.measure(np.full((40, 40, 3), 128, np.uint8), labels, mpp=0.5)
    >>> table["area_um2"].to_dict()
    {7: 100.0}
    """
    rgb, labels = to_rgb_array(rgb), np.asarray(labels)
    check_same_size(rgb, labels)
    nuclei = LabelImage.of(labels)
    shape = measure_shapes(nuclei)
    crowding = measure_crowding(np.c_[shape["x"], shape["y"]], shape["area"])
    length, area, pixel = ("px", "px", 1.0) if mpp is None else ("um", "um2", Scale(mpp).mpp)
    columns = {
        f"area_{area}": shape["area"] * pixel**2,
        f"perimeter_{length}": shape["perimeter"] * pixel,
        "eccentricity": shape["eccentricity"],
        "solidity": shape["solidity"],
        **measure_colours(rgb, nuclei),
        f"nearest_{length}": crowding.pop("nearest") * pixel,
        **crowding,
    }
    return pd.DataFrame(columns, index=pd.Index(nuclei.ids, name="label"))


def check_same_size(rgb: np.ndarray, labels: np.ndarray) -> None:
    if labels.shape != rgb.shape[:2]:
        found, expected = (" × ".join(map(str, s[::-1])) for s in (labels.shape, rgb.shape[:2]))
        raise InputError(f"The labels are {found} pixels, but the image is {expected}.")
