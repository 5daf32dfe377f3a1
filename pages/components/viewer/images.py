"""The JPEGs that the viewer and the gallery ask for."""

import numpy as np
from PIL import Image
from starlette.exceptions import HTTPException

from thyroboard.io.images import encode_jpeg
from thyroboard.schema.source import Box, Source

TILE_PX = 1024
MAX_REACH_PX = 1000
_PORTRAIT_PX = 192
_QUALITY = 93


def encode_tile(source: Source, level: int, column: int, row: int) -> bytes:
    """Return a tile as JPEG. Level 0 is full resolution, and each next level halves it."""
    span_px = TILE_PX << min(level, 20)
    left, top = column * span_px, row * span_px
    if left >= source.box.right or top >= source.box.bottom:
        raise HTTPException(404)
    return encode_jpeg(
        source.read_region(Box(left, top, left + span_px, top + span_px), zoom=TILE_PX / span_px),
        _QUALITY,
    )


def encode_thumbnail(source: Source, x: int, y: int, reach_px: int) -> bytes:
    """Return the square around a point as JPEG, white outside the image."""
    if x > source.box.right or y > source.box.bottom or not 0 < reach_px <= MAX_REACH_PX:
        raise HTTPException(404)
    region = source.read_region(Box(x - reach_px, y - reach_px, x + reach_px, y + reach_px))
    square = Image.new("RGB", (2 * reach_px,) * 2, "white")
    square.paste(Image.fromarray(region), (max(reach_px - x, 0), max(reach_px - y, 0)))
    return encode_jpeg(np.asarray(square.resize((_PORTRAIT_PX,) * 2)), _QUALITY)
