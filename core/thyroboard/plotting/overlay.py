"""Draw outlines on an image."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from thyroboard.schema.assessment import NOTICE
from thyroboard.schema.source import Source

Colour = tuple[int, int, int]
# They stand out on pink and violet, and differ in lightness or along blue-yellow.
COUNTED: Colour = (255, 235, 59)
CONTROL: Colour = (0, 229, 255)
CONFIRMED: Colour = (255, 109, 0)  # it stands out on the green of Papanicolaou too
PLAIN: Colour = (255, 255, 255)
LEFT_OUT: Colour = (60, 60, 60)
_SUBPIXEL_BITS = 4


def draw_outlines(
    source: Source,
    outlines: np.ndarray,
    colours: Sequence[Colour],
    thickness_px: int = 0,
    *,
    captioned: bool = True,
) -> np.ndarray:
    image = np.array(source.rgb)
    if colours and not thickness_px:
        thickness_px = max(round(np.sqrt(np.median(shapely.area(outlines))) / 22), 1)
    for outline, colour in zip(outlines, colours, strict=True):
        points = np.rint((shapely.get_coordinates(outline) - 0.5) * 2**_SUBPIXEL_BITS).astype(
            np.int32
        )
        cv2.polylines(image, [points], True, colour, thickness_px, cv2.LINE_AA, _SUBPIXEL_BITS)
    if not captioned:
        return image
    caption = f"Generated example. {NOTICE}" if source.generated else NOTICE
    size = max(image.shape[1] / 2400, 0.33)
    (width_px, height_px), _ = cv2.getTextSize(caption, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    image[-height_px - 8 :, : width_px + 8] = 255
    corner = (4, len(image) - 5)
    cv2.putText(
        image, caption, corner, cv2.FONT_HERSHEY_SIMPLEX, size, (40, 40, 40), 1, cv2.LINE_AA
    )
    return image
