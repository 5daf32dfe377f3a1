"""Measure each nucleus's size, shape, membrane irregularity and crowding."""

import numba
import numpy as np
from scipy.spatial import KDTree

from thyroboard.nuclei.labels import LabelImage, Trace

_COLUMNS = ("area", "perimeter", "solidity", "x", "y", "xx", "yy", "xy")
_SENTINEL = 1 << 40


def measure_shapes(nuclei: LabelImage) -> dict[str, np.ndarray]:
    """Return `_COLUMNS` (with centre and central moments), axes and eccentricity, in pixels."""
    shape = dict(zip(_COLUMNS, _compute_shape_table(nuclei.labels, nuclei.boxes).T, strict=True))
    middle = (shape["xx"] + shape["yy"]) / 2
    spread = np.hypot((shape["xx"] - shape["yy"]) / 2, shape["xy"])
    shape["major_axis"] = 4 * np.sqrt(middle + spread)
    shape["minor_axis"] = 4 * np.sqrt((middle - spread).clip(0))
    shape["eccentricity"] = np.sqrt((2 * spread / (middle + spread).clip(1e-12)).clip(0, 1))
    return shape


@numba.njit(cache=True, nogil=True)
def _compute_shape_table(labels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    result = np.empty((len(boxes), 8))
    for row in range(len(boxes)):
        label, top, bottom, left, right = boxes[row]
        height, width = bottom - top, right - left
        mask = np.zeros((height + 2, width + 2), np.uint8)
        first, last_negated = np.full(height, _SENTINEL), np.full(height, _SENTINEL)
        area = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0
        for y in range(height):
            for x in range(width):
                if labels[top + y, left + x] == label:
                    mask[y + 1, x + 1] = 1
                    first[y], last_negated[y] = min(first[y], x), -x
                    area, sum_x, sum_y = area + 1, sum_x + x, sum_y + y
                    sum_xx, sum_yy, sum_xy = sum_xx + x * x, sum_yy + y * y, sum_xy + x * y
        hull_area = height - _compute_hull_start_sum(first) - _compute_hull_start_sum(last_negated)
        centre_x, centre_y = sum_x / area, sum_y / area
        result[row] = (
            float(area),
            _measure_perimeter(mask),
            area / hull_area,
            left + centre_x + 0.5,
            top + centre_y + 0.5,
            sum_xx / area - centre_x**2,
            sum_yy / area - centre_y**2,
            sum_xy / area - centre_x * centre_y,
        )
    return result


@numba.njit(cache=True, nogil=True)
def _measure_perimeter(mask: np.ndarray) -> float:
    """Weigh each edge pixel by how the edge passes through it (Benkrid and Crookes)."""
    edge = np.zeros(mask.shape, np.uint8)
    for y in range(1, mask.shape[0] - 1):
        for x in range(1, mask.shape[1] - 1):
            enclosed = mask[y - 1, x] & mask[y + 1, x] & mask[y, x - 1] & mask[y, x + 1]
            edge[y, x] = mask[y, x] > enclosed
    length = 0.0
    for y in range(1, mask.shape[0] - 1):
        for x in range(1, mask.shape[1] - 1):
            if not edge[y, x]:
                continue
            sides = edge[y - 1, x] + edge[y + 1, x] + edge[y, x - 1] + edge[y, x + 1]
            corners = (
                edge[y - 1, x - 1] + edge[y - 1, x + 1] + edge[y + 1, x - 1] + edge[y + 1, x + 1]
            )
            if 2 <= sides <= 3 and corners <= 2:
                length += 1
            elif (sides == 0 and corners == 2) or (sides == 1 and corners == 3):
                length += np.sqrt(2.0)
            elif sides == 1 and 1 <= corners <= 2:
                length += (1 + np.sqrt(2.0)) / 2
    return length


@numba.njit(cache=True, nogil=True)
def _compute_hull_start_sum(first: np.ndarray) -> int:
    """Given each row's first column, sum the first columns whose centres are in the convex hull.

    The hull is that of the midpoints of the pixels' sides; doubled, these are whole numbers.
    """
    left_edge = np.full(2 * len(first) + 1, _SENTINEL)
    for y in range(len(first)):
        if first[y] < _SENTINEL:
            left_edge[2 * y] = min(left_edge[2 * y], 2 * first[y])
            left_edge[2 * y + 1], left_edge[2 * y + 2] = 2 * first[y] - 1, 2 * first[y]
    corners, count = np.empty(len(left_edge), np.int64), 0
    for y in range(len(left_edge)):
        if left_edge[y] == _SENTINEL:
            continue
        while count >= 2:
            a, b = corners[count - 2], corners[count - 1]
            if (left_edge[b] - left_edge[a]) * (y - a) < (left_edge[y] - left_edge[a]) * (b - a):
                break
            count -= 1
        corners[count], count = y, count + 1
    total = 0
    for corner in range(count - 1):
        a, b = corners[corner], corners[corner + 1]
        for y in range(a | 1, b, 2):
            total -= -(left_edge[a] * (b - y) + left_edge[b] * (y - a)) // (
                2 * (b - a)
            )  # rounds up
    return total


def measure_membranes(trace: Trace, shape: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `irregularity` and `notch_depth` in radii, and `contact` as a fraction of the outline.

    Where two nuclei touch, the line between them is the software's and not a membrane, so
    those stretches count only towards `contact`.
    """
    ellipses = np.column_stack([shape[name] for name in ("x", "y", "xx", "yy", "xy")])
    values = _measure_outlines(trace.points, trace.touching, trace.starts, ellipses)
    return dict(zip(("irregularity", "notch_depth", "contact"), values.T, strict=True))


@numba.njit(cache=True, nogil=True)
def _measure_outlines(
    points: np.ndarray, touching: np.ndarray, starts: np.ndarray, ellipses: np.ndarray
) -> np.ndarray:
    result = np.zeros((len(ellipses), 3))
    for row in range(len(ellipses)):
        start, n = starts[row], starts[row + 1] - starts[row]
        centre_x, centre_y, xx, yy, xy = ellipses[row]
        xx, yy = xx + 1 / 12, yy + 1 / 12  # a pixel's own extent; keeps a line from being flat
        # Smooth away the pixels' steps, then stretch the best-fitting ellipse to a unit circle.
        u, v = np.empty(n), np.empty(n)
        half_window = max(n // 40, 1)
        for i in range(n):
            x = y = 0.0
            for j in range(-half_window, half_window + 1):
                x += (points[start + (i + j) % n, 0] - centre_x) / (2 * half_window + 1)
                y += (points[start + (i + j) % n, 1] - centre_y) / (2 * half_window + 1)
            u[i], v[i] = x / np.sqrt(4 * xx), (y - x * xy / xx) / np.sqrt(4 * (yy - xy**2 / xx))
        free_count, total, squares, notch = 0, 0.0, 0.0, 0.0
        span = max(n // 12, 1)
        for i in range(n):
            if touching[start + i]:
                continue
            radius = np.hypot(u[i], v[i])
            free_count, total, squares = free_count + 1, total + radius, squares + radius**2
            # How far the point lies inside the chord across the sixth of the outline around it.
            a, b = (i - span) % n, (i + span) % n
            if not (touching[start + a] or touching[start + b]):
                cross = (u[b] - u[a]) * (v[i] - v[a]) - (v[b] - v[a]) * (u[i] - u[a])
                notch = max(notch, cross / max(np.hypot(u[b] - u[a], v[b] - v[a]), 1e-9))
        variance = squares / free_count - (total / free_count) ** 2 if free_count else 0.0
        spread = np.sqrt(max(variance, 0.0))
        result[row] = (spread, notch, 1 - free_count / n)
    return result


RADII = (3, 5, 7, 9, 15, 20, 25, 30)


def measure_crowding(centres_px: np.ndarray, areas_px: np.ndarray) -> dict[str, np.ndarray]:
    """Return the `nearest` distance in pixels (NaN if alone) and neighbour counts at `RADII`."""
    nearest, counts = np.zeros(0), np.zeros((0, len(RADII)), np.int64)
    if len(centres_px):
        nearest = KDTree(centres_px).query(centres_px, k=2)[0][:, 1]
        counts = count_neighbours(centres_px, np.sqrt(areas_px / np.pi).mean() * np.array(RADII))
    columns = {"nearest": np.where(np.isfinite(nearest), nearest, np.nan)}
    return columns | {f"neighbours_{radius}r": counts[:, i] for i, radius in enumerate(RADII)}


def count_neighbours(centres_px: np.ndarray, radii_px: np.ndarray) -> np.ndarray:
    """Count the other centres within each of the ascending `radii_px` of each centre."""
    bands = (centres_px[:, 1] // radii_px[-1]).astype(np.int64)
    band_length_px = centres_px[:, 0].max() + 2 * radii_px[-1]
    # Laid end to end, bands one reach high put all of a centre's neighbours in two short runs.
    positions = bands * band_length_px + centres_px[:, 0]
    order = np.argsort(positions)
    counts = np.empty((len(order), len(radii_px)), np.int64)
    counts[order] = _count_pairs(centres_px[order], positions[order], band_length_px, radii_px)
    return counts.cumsum(axis=1)


@numba.njit(cache=True, nogil=True)
def _count_pairs(
    centres: np.ndarray, positions: np.ndarray, band_length: float, radii: np.ndarray
) -> np.ndarray:
    counts = np.zeros((len(centres), len(radii)), np.int64)
    below = 0
    for a in range(len(centres)):
        while below < len(centres) and positions[below] < positions[a] + band_length - radii[-1]:
            below += 1
        for b, end in ((a + 1, positions[a]), (below, positions[a] + band_length)):
            while b < len(centres) and positions[b] <= end + radii[-1]:
                squared = (centres[a, 0] - centres[b, 0]) ** 2 + (
                    centres[a, 1] - centres[b, 1]
                ) ** 2
                ring = 0
                for radius in radii:
                    ring += squared > radius**2
                if ring < len(radii):
                    counts[a, ring] += 1
                    counts[b, ring] += 1
                b += 1
    return counts
