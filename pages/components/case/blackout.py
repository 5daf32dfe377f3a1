"""An outgoing image, on which the user drags rectangles to black out."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import streamlit as st
from PIL import Image

from thyroboard.cases.deidentification.files import Rectangle
from thyroboard.io.images import encode_data_url, encode_jpeg

_MAX_PREVIEW_SIZE_PX = (1400, 1400)
_BLACKOUT = st.components.v2.component(
    "blackout",
    html='<div class="frame"><img draggable="false"><div class="selection" hidden></div></div>',
    css="""
    .frame { position: relative; width: fit-content; }
    img { display: block; max-width: 100%; cursor: crosshair; touch-action: none; }
    .selection {
      position: absolute; background: #000c; outline: 1px solid #fff; pointer-events: none;
    }
    """,
    js=Path(__file__).with_suffix(".js").read_text("utf-8"),
)


def show_blackout_editor(
    content: bytes, title: str, key: str, on_rectangle: Callable[[Rectangle], None]
) -> None:
    """Show the whole of the image file `content`, and pass each dragged rectangle on."""

    def handle_rectangle() -> None:
        if rectangle := st.session_state[key].get("rectangle"):
            left, top, right, bottom = map(float, rectangle)
            on_rectangle((left, top, right, bottom))

    image = Image.open(io.BytesIO(content), formats=["PNG", "JPEG"]).convert("RGB")
    image.thumbnail(_MAX_PREVIEW_SIZE_PX)
    url = encode_data_url(encode_jpeg(np.asarray(image)), "jpeg")
    _BLACKOUT(data={"url": url, "title": title}, key=key, on_rectangle_change=handle_rectangle)
