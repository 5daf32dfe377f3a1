"""Build charts in the shared style, which uses Okabe and Ito's colours."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb

from thyroboard.io.images import encode_data_url, encode_png
from thyroboard.schema.source import resample_image

TOWARDS = "#D55E00"  # towards the finding
AWAY = "#2E8BC8"
NEUTRAL = "#8A919C"
FAINT = "rgba(138, 145, 156, 0.14)"
SERIES = (AWAY, TOWARDS, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8E6FD8")


def build_figure(traces: list[dict[str, Any]], height_px: int, **layout: Any) -> go.Figure:
    shared = {
        "height": height_px,
        "margin": {"l": 4, "r": 12, "t": 24, "b": 4},
        "showlegend": False,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "dragmode": False,
    }
    return go.Figure(traces, shared | layout)


def build_vertical_line(
    x: float, colour: str = NEUTRAL, y0: float = 0, y1: float = 1, **shape: Any
) -> dict[str, Any]:
    line = {"color": colour, "width": 1.5, "dash": "dot"}
    position = {"x0": x, "x1": x, "y0": y0, "y1": y1, "yref": "paper"}
    return {"type": "line", "line": line} | position | shape


def build_shaded_band(x0: float, x1: float, y0: float, y1: float, **shape: Any) -> dict[str, Any]:
    style = {"type": "rect", "fillcolor": FAINT, "line": {"width": 0}}
    return style | {"x0": x0, "x1": x1, "y0": y0, "y1": y1} | shape


def build_top_label(x: float, text: str) -> dict[str, Any]:
    """Return an annotation that puts `text` just above the plot area, at `x`."""
    return {"x": x, "y": 1, "yref": "paper", "yanchor": "bottom", "text": text, "showarrow": False}


def build_axis(title: str, **options: Any) -> dict[str, Any]:
    return {"title": {"text": html.escape(title, quote=False), "standoff": 6}, **options}


def build_row_axis(labels: Iterable[str], **options: Any) -> dict[str, Any]:
    """Return a y-axis with the HTML-escaped `labels` at 0, 1, 2 and so on, from the top."""
    texts = [html.escape(label, quote=False) for label in labels]
    ticks = {
        "tickvals": list(range(len(texts))),
        "ticktext": texts,
        "range": [len(texts) - 0.5, -0.5],
    }
    return {**ticks, "zeroline": False, **options}


def plot_distributions(
    groups: Mapping[str, np.ndarray], axis_title: str, marks: Mapping[str, float]
) -> go.Figure:
    """Plot a histogram for each of one or two `groups`, and a line for each of `marks`."""
    all_values = np.concatenate([*groups.values(), list(marks.values())])
    edges = np.histogram_bin_edges(all_values, 22, tuple(np.quantile(all_values, [0.003, 0.997])))
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": (edges[1:] + edges[:-1]) / 2,
            "y": np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values),
            "marker": {"color": colour, "opacity": 0.65},
            "hoverinfo": "skip",
        }
        for (name, values), colour in zip(groups.items(), (TOWARDS, AWAY), strict=False)
    ]
    return build_figure(
        traces,
        170,
        barmode="overlay",
        bargap=0.04,
        showlegend=True,
        xaxis={"title": {"text": axis_title, "standoff": 4}},
        yaxis={"tickformat": ".0%"},
        shapes=[
            build_vertical_line(x, AWAY, name=name, showlegend=True) for name, x in marks.items()
        ],
    )


_DASHES = ("solid", "dash", "dashdot")


def plot_epochs(curves: Mapping[str, Sequence[float]], title: str, kept: int) -> go.Figure:
    traces = [
        {
            "y": values,
            "x0": 1,
            "name": name,
            "mode": "lines",
            "line": {"color": colour, "dash": dash},
        }
        for (name, values), colour, dash in zip(curves.items(), SERIES, _DASHES, strict=False)
    ]
    return build_figure(
        traces,
        320,
        showlegend=True,
        xaxis=build_axis("Epoch"),
        yaxis=build_axis(title, rangemode="tozero"),
        shapes=[build_vertical_line(kept)],
    )


_HEIGHT_PX = 230
# They stand out on pink and violet, and differ along blue-yellow.
FOR, AGAINST = "#FFEB3B", "#0072B2"


def render_heat_layer(heat: np.ndarray) -> np.ndarray:
    """Return RGBA that is yellow for positive `heat`, blue for negative, clear for 0 or NaN."""
    fractions = np.nan_to_num(heat)
    fractions = fractions / max(abs(fractions).max(), 1e-9)
    colours = np.where(fractions[..., None] > 0, hex_to_rgb(FOR), hex_to_rgb(AGAINST))
    return np.dstack([colours, 190 * abs(fractions)]).astype(np.uint8)


def plot_heat_map(rgb: np.ndarray, heat: np.ndarray) -> go.Figure:
    """Plot `rgb` beside a copy with `heat` overlaid."""
    rgb = resample_image(rgb, 2 * _HEIGHT_PX / len(rgb))
    layer = render_heat_layer(cv2.resize(heat.astype(np.float32), rgb.shape[1::-1]))
    overlaid = rgb + layer[..., 3:] / 255 * (layer[..., :3] - rgb.astype(float))
    both = np.hstack([rgb, np.full((len(rgb), 8, 3), 255), overlaid]).astype(np.uint8)
    image = {"type": "image", "source": encode_data_url(encode_png(both)), "hoverinfo": "skip"}
    hidden = {"visible": False}
    return build_figure(
        [image], _HEIGHT_PX, xaxis=hidden, yaxis=hidden, margin=dict.fromkeys("lrtb", 0)
    )
