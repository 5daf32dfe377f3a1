"""The picture viewer and its gallery. They pass on what the user does and decide nothing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import streamlit as st

from pages.components.viewer.images import TILE_PX
from thyroboard.schema.assessment import Point


def _read_asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


SHARED_SCRIPT = _read_asset("overlay.js") + _read_asset("library.js")
_VIEWER = st.components.v2.component(
    "viewer",
    html=_read_asset("viewer.html"),
    css=_read_asset("viewer.css"),
    js=SHARED_SCRIPT + _read_asset("viewer.js"),
    isolate_styles=False,  # OpenSeadragon looks for its elements in the document
)
_GALLERY = st.components.v2.component(
    "gallery", css=_read_asset("gallery.css"), js=_read_asset("gallery.js")
)


class Edit(NamedTuple):
    tool: Literal["tumour", "control", "groove", "mark", "ruler", "patch"]
    points: tuple[Point, ...]
    keep: bool  # whether the object under a click is left out now


def show_viewer(scene: dict[str, Any], on_edit: Callable[[Edit], None], key: str) -> None:
    """Show `scene`, which `viewer.js` describes."""

    def handle_edit() -> None:
        if edit := st.session_state[key].edit:
            points = tuple(zip(edit["points"][::2], edit["points"][1::2], strict=True))
            on_edit(Edit(edit["tool"], points, edit.get("keep", False)))

    _VIEWER(key=key, data=scene | {"tilePx": TILE_PX}, on_edit_change=handle_edit)


def show_gallery(rows: dict[str, list[dict[str, Any]]], key: str) -> None:
    """Show titled rows of {url, caption, label}. A click shows that object in the viewer."""
    _GALLERY(key=key, data=[{"title": title, "items": items} for title, items in rows.items()])
