"""The second way of drawing grooves, which no cut-off was set on. Do not change it to suit a score.

A groove is an uneven spline from rim to rim that tapers at one end. It multiplies the stain's
optical density by 1 + contrast, or divides it in one groove of four. The field then becomes a JPEG.
"""

import cv2
import numpy as np
import shapely
from scipy.interpolate import make_interp_spline

from tests.images import compress_jpeg

CONTRASTS = (0.2, 0.35, 0.5)
_FINE = 4


def with_grooves(rgb, outlines, contrast, mpp, rng):
    """Returns the picture, and a point on each groove."""
    exponent, middles = np.ones(rgb.shape[:2], np.float32), []
    for outline in outlines:
        left, top = np.floor(outline.bounds[:2]).astype(int).clip(0)
        right, bottom = np.ceil(outline.bounds[2:]).astype(int)
        window = exponent[top:bottom, left:right]
        path = _sample_path(outline, rng)
        depth = np.zeros(np.multiply(window.shape, _FINE), np.float32)
        along = np.linspace(0, 1, len(path))
        strength = (1 + 0.2 * np.sin(9 * along + rng.uniform(0, 7))) * (4 * (1 - along)).clip(0, 1)
        radius = max(round(rng.uniform(0.3, 0.45) / mpp * _FINE), 1)
        for point, value in zip((path - (left, top)) * _FINE, strength, strict=True):
            cv2.circle(depth, point.astype(int).tolist(), radius, float(value), -1)
        depth = cv2.GaussianBlur(depth, (0, 0), 0.15 / mpp * _FINE)
        depth = cv2.resize(depth, window.shape[::-1], interpolation=cv2.INTER_AREA)
        window *= (1 + contrast * depth) ** (-1 if rng.random() < 0.25 else 1)
        middles.append(path[len(path) // 2])
    painted = 256 * ((rgb + 1.0) / 256) ** exponent[..., None] - 1
    return compress_jpeg(painted.round().clip(0, 255).astype(np.uint8), 92), np.reshape(
        middles, (-1, 2)
    )


def _sample_path(outline, rng):
    rim = outline.exterior
    points = shapely.get_coordinates(rim)
    farthest = points[np.hypot(*(points - points.mean(axis=0)).T).argmax()]
    start = rim.project(shapely.Point(farthest), normalized=True)
    start += rng.normal(0, 0.05) if rng.random() < 0.75 else rng.random()  # mostly lengthwise
    turns = np.array([start, start + 0.5 + rng.normal(0, 0.04)]) % 1
    ends = shapely.get_coordinates(rim.interpolate(turns, normalized=True))
    knots = np.linspace(*ends, 4)
    knots[1:3] += rng.normal(0, 0.035 * np.sqrt(outline.area), (2, 2))
    return make_interp_spline(np.linspace(0, 1, 4), knots)(np.linspace(0.03, 1, 120))
