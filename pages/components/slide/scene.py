"""A slide as the viewer wants it."""

import functools
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from pages.components.fields.scene import build_url, format_css_colour, serialize_outlines
from pages.components.slide.result import find_classifier
from pages.components.slide.state import SlideSettings, get_regions
from pages.state.draft import Draft
from thyroboard.estimators.image_models import DeepModel
from thyroboard.histology.api import CROWDING
from thyroboard.histology.deep.inference import predict_tiles
from thyroboard.histology.features import GLOSSARY, IN_PIXELS
from thyroboard.io.images import encode_data_url, encode_png
from thyroboard.io.slides import Slide
from thyroboard.microscopy.exports import get_value_range, map_to_viridis, render_tile_map
from thyroboard.microscopy.results import SlideResults
from thyroboard.microscopy.scanning import measure_tile
from thyroboard.plotting.overlay import CONTROL, COUNTED, LEFT_OUT, PLAIN
from thyroboard.schema.source import Box

MAX_OUTLINED_TILES = 20
_STYLES = COUNTED, CONTROL, PLAIN, LEFT_OUT
_VOTE = "vote:"


def build_scene(draft: Draft, settings: SlideSettings, slide: Slide) -> dict[str, Any]:
    return {
        "picture": {
            "url": build_url("slide", slide, "tiles"),
            "width": slide.size[0],
            "height": slide.size[1],
        },
        "mpp": slide.mpp,
        "flag": "Generated example, not a patient" * slide.generated,
        "tools": ["tumour", "control"] if "control" in settings.modality.roles else ["tumour"],
        "styles": [{"colour": format_css_colour(colour), "filled": False} for colour in _STYLES],
        "legend": [],
        "regions": [
            {
                "colour": format_css_colour(COUNTED if r.role == "tumour" else CONTROL),
                "points": np.ravel(r.points).tolist(),
            }
            for r in get_regions(draft.study)
        ],
    }


def choose_map(draft: Draft, findings: SlideResults) -> dict[str, Any]:
    """Show the map selector, and return the map's additions to the scene."""
    slide, smear = findings.scan.slide, findings.scan.method.smear
    titles, model = _map_titles(findings), find_classifier(draft.study.model_digest)
    if isinstance(model, DeepModel) and not smear:
        votes = {_VOTE + name: f"The network's vote for {name}" for name in model.card.classes}
        titles = {"": titles[""]} | votes | titles
    name = st.selectbox(
        "Map",
        list(titles),
        format_func=titles.__getitem__,
        key=draft.get_key(f"map-{findings.scan.method.name}"),
        label_visibility="collapsed",
    )
    if name == "":
        values = pd.Series([]) if findings.ranked is None else findings.ranked["value"]
        (low, high), unit = get_value_range(findings), "% or more" * smear
    elif isinstance(model, DeepModel) and name.startswith(_VOTE):
        with st.spinner("The network is voting on each tile…"):
            values = 100 * _predict_tile_votes(model, findings)[name.removeprefix(_VOTE)]
        low, high, unit = 0, 100, "%"
        if values.empty:
            st.caption("The network can judge none of these tiles.")
    else:
        values = findings.average_by_tile(name)
        (low, high), unit = values.quantile([0.02, 0.98]).fillna(0), GLOSSARY[name].unit
    side_px, layer = (
        findings.scan.method.get_side_px(slide),
        render_tile_map(findings, values, low, high),
    )
    shades = [format_css_colour(colour) for colour in map_to_viridis(np.linspace(0, 1, 8)).tolist()]
    return {
        "map": {
            "url": encode_data_url(encode_png(layer)),
            "cellPx": side_px,
            "mostCells": MAX_OUTLINED_TILES,
        },
        "objects": build_url("slide", slide, f"objects?version={hash(findings)}"),
        "legend": [
            {"colours": shades, "text": f"{titles[name]}: {low:.3g} to {high:.3g} {unit}"},
            {
                "colours": [format_css_colour(COUNTED)],
                "text": "Close up: " + ("candidates" if smear else "scored"),
            },
            {
                "colours": [format_css_colour(PLAIN if smear else CONTROL)],
                "text": "not marked" if smear else "control",
            },
            {"colours": [format_css_colour(LEFT_OUT)], "text": "left out"},
        ],
    }


def serialize_objects(findings: SlideResults, view: Box) -> dict[str, Any]:
    """Return the nuclei of the measured tiles that start in `view`, with their cached outlines."""
    slide, method = findings.scan.slide, findings.scan.method
    positions = [
        position
        for position, tile in enumerate(findings.tiles)
        if tile.clip_to(view)[:2] == tile[:2] and tile.left < view.right and tile.top < view.bottom
    ]
    parts = []
    for position in positions[:MAX_OUTLINED_TILES]:
        nuclei, outlines = (
            findings.get_tile_nuclei(position),
            measure_tile(slide, method, findings.tiles[position]).objects["outline"],
        )
        parts.append(nuclei.assign(outline=outlines[nuclei["label"]].to_numpy()))
    nuclei = pd.concat(parts or [findings.nuclei[:0]])
    left_out = nuclei["why_not"] != ""
    other = ~nuclei["software_grooved"] if method.smear else nuclei["role"] == "control"
    area_um2 = (nuclei["area_px"].astype(float) * (slide.mpp or 1) ** 2).round(1)
    return serialize_outlines(nuclei) | {
        "styleOf": np.select([left_out, other], [3, 2 if method.smear else 1], 0).tolist(),
        "reasons": nuclei["why_not"].tolist(),
        "values": [
            ["Nuclear area", "µm²", area_um2.tolist()],
            ["Elongation", "", nuclei["elongation"].astype(float).round(2).tolist()],
        ],
    }


def _map_titles(findings: SlideResults) -> dict[str, str]:
    hidden = (*IN_PIXELS.values(), *([] if findings.is_whole else CROWDING))
    names = [name for name in GLOSSARY if name in findings.nuclei and not name.startswith(hidden)]
    first = "Groove candidates" if findings.scan.method.smear else "Nuclear score"
    return {"": first} | {name: GLOSSARY[name].name for name in names}


@functools.lru_cache(2)
def _predict_tile_votes(model: DeepModel, findings: SlideResults) -> pd.DataFrame:
    sharp = [
        position
        for position, tile in enumerate(findings.tiles)
        if not findings.scan.found[tile].rejection
    ]
    votes = predict_tiles(
        model, findings.scan.slide, [findings.tiles[position] for position in sharp]
    )
    return votes.set_axis([sharp[row] for row in votes.index])
