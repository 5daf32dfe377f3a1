"""Plot a model's performance on held-out patients."""

import html
from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
from scipy.stats import beta

from thyroboard.plotting.charts import (
    AWAY,
    NEUTRAL,
    SERIES,
    TOWARDS,
    build_axis,
    build_figure,
    build_row_axis,
    build_shaded_band,
)
from thyroboard.stats.metrics import compute_roc_curve

HEIGHT_PX = 290
Curve = tuple[np.ndarray, np.ndarray]  # which cases are positive, and their scores
_DIAGONAL = {
    "x": [0, 1],
    "y": [0, 1],
    "mode": "lines",
    "showlegend": False,
    "hoverinfo": "skip",
} | {"line": {"color": NEUTRAL, "dash": "dot", "width": 1}}


def plot_roc(curves: Mapping[str, Curve], folds: Sequence[Curve] = ()) -> go.Figure:
    def build_trace(curve: Curve, name: str, colour: str, width: float) -> dict:
        false, true = compute_roc_curve(*curve)
        style = {"color": colour, "width": width}
        return {
            "x": false,
            "y": true,
            "mode": "lines",
            "name": html.escape(name),
            "line": style,
            "hoverinfo": "name",
        }

    both_classes = [curve for curve in folds if 0 < curve[0].mean() < 1]
    traces = [
        build_trace(curve, "Each fold", NEUTRAL, 1) | {"showlegend": i == 0}
        for i, curve in enumerate(both_classes)
    ]
    traces += [
        build_trace(curve, name, SERIES[i % len(SERIES)], 3)
        for i, (name, curve) in enumerate(curves.items())
    ]
    return build_figure(
        [_DIAGONAL, *traces],
        HEIGHT_PX,
        showlegend=True,
        xaxis=_build_fraction_axis("1 − specificity"),
        yaxis=_build_fraction_axis("Sensitivity"),
    )


def plot_confusion(table: np.ndarray, classes: Sequence[str]) -> go.Figure:
    ticks = {
        "tickvals": list(range(len(classes))),
        "ticktext": list(map(html.escape, classes)),
        "showgrid": False,
        "zeroline": False,
    }
    heat = {
        "type": "heatmap",
        "z": table / table.sum(axis=1, keepdims=True).clip(1),
        "text": table,
        "texttemplate": "%{text}",
        "textfont": {"size": 18},
        "colorscale": [[0, "#E8F1F8"], [1, "#00619A"]],
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "xgap": 3,
        "ygap": 3,
        "hoverinfo": "skip",
    }
    return build_figure(
        [heat],
        HEIGHT_PX,
        xaxis=build_axis("Model's call", **ticks),
        yaxis=build_axis("Truth", autorange="reversed", **ticks),
    )


def plot_calibration(outcomes: np.ndarray, probabilities: np.ndarray) -> go.Figure:
    """Plot observed against predicted rates in equal-sized bins, with Jeffreys intervals."""
    groups = np.array_split(np.argsort(probabilities), int(np.clip(len(outcomes) // 14, 3, 10)))
    hits, sizes = np.array([(outcomes[group].sum(), len(group)) for group in groups]).T
    low, high = beta.interval(0.95, hits + 0.5, sizes - hits + 0.5)
    fractions = hits / sizes
    points = {
        "x": [probabilities[group].mean() for group in groups],
        "y": fractions,
        "mode": "markers+lines",
        "line": {"color": AWAY},
        "error_y": {
            "array": (high - fractions).clip(0),
            "arrayminus": (fractions - low).clip(0),
            "thickness": 1,
        },
        "hoverinfo": "skip",
    }
    return build_figure(
        [_DIAGONAL, points],
        HEIGHT_PX,
        xaxis=_build_fraction_axis("Probability given"),
        yaxis=_build_fraction_axis("How often it was so"),
    )


def plot_shifts(titles: Sequence[str], sds: Sequence[float], used: Sequence[bool]) -> go.Figure:
    rows = list(range(len(titles)))
    bars = {"type": "bar", "orientation": "h", "x": sds, "y": rows, "hoverinfo": "x"}
    return build_figure(
        [bars | {"marker": {"color": [TOWARDS if flag else NEUTRAL for flag in used]}}],
        24 * len(rows) + 70,
        xaxis=build_axis("Shift of the mean, in SDs of the training cases", zeroline=True),
        yaxis=build_row_axis(titles),
        shapes=[build_shaded_band(-0.5, 0.5, 0, 1, yref="paper")],
    )


def _build_fraction_axis(title: str) -> dict:
    return build_axis(title, range=[-0.02, 1.02], tickformat=".0%", zeroline=False)
