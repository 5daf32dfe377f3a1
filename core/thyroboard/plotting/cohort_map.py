"""Plot a map of a cohort."""

import html
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from thyroboard.io.images import encode_data_url
from thyroboard.plotting.charts import AWAY, NEUTRAL, SERIES, TOWARDS, build_figure

_HEIGHT_PX = 350
_THUMBNAIL_FRACTION = 0.18  # of each axis
_PATIENT_COLOUR = "#F0E442"


def plot_cohort_map(
    points: pd.DataFrame,
    colours: Mapping[str, str],
    selected_index: int | None = None,
    patient: np.ndarray | None = None,
    thumbnails: Mapping[int, bytes] | None = None,
) -> go.Figure:
    """Plot `points`, which has `x`, `y`, `name` and `value`. A click returns a row's index.

    A numeric `value` is a colour scale. A category takes its colour, and its order, from `colours`.
    """
    size_px = 10 if len(points) < 500 else 6

    def build_trace(rows: pd.DataFrame, name: str, **marker: Any) -> dict[str, Any]:
        values = rows["value"].map("{:.3g}".format if rows["value"].dtype.kind == "f" else str)
        return {
            "x": rows["x"].round(3).tolist(),
            "y": rows["y"].round(3).tolist(),
            "customdata": rows.index.tolist(),
            "hovertext": (rows["name"] + ": " + values).map(html.escape).tolist(),
            "hoverinfo": "text",
            "mode": "markers",
            "name": html.escape(name),
            "showlegend": bool(name),
            "marker": {"size": size_px, "opacity": 0.85, **marker},
            "unselected": {"marker": {"opacity": 0.85}},
        }

    if points["value"].dtype.kind == "f":
        known = points.dropna(subset="value")
        scale = {
            "colorscale": [[0, AWAY], [0.5, "#BFB8C4"], [1, TOWARDS]],
            "cmin": known["value"].quantile(0.02),
            "cmax": known["value"].quantile(0.98),
            "colorbar": {"thickness": 8, "len": 0.7},
        }
        traces = [
            build_trace(points.drop(known.index), "unknown", color=NEUTRAL, opacity=0.3),
            build_trace(known, "", color=known["value"].tolist(), **scale),
        ]
    else:
        others = sorted(set(points["value"]) - colours.keys())
        palette = dict(colours) | {name: SERIES[i % len(SERIES)] for i, name in enumerate(others)}
        traces = [
            build_trace(points[points["value"] == name], name, color=colour, symbol=index % 6)
            for index, (name, colour) in enumerate(palette.items())
        ]
    if selected_index in points.index:
        ring = {"symbol": "circle-open", "size": 20, "color": "#7C5CDB", "line": {"width": 3}}
        traces.append(build_trace(points.loc[[selected_index]], "", **ring))
    if patient is not None:
        row = pd.DataFrame([[*patient, "This patient", "open now"]], [-1], list(points))
        star = {"symbol": "star", "size": 22, "line": {"width": 1.5, "color": "black"}}
        traces.append(build_trace(row, "This patient", color=_PATIENT_COLOUR, **star))
    sizes = _THUMBNAIL_FRACTION * np.ptp(points[["x", "y"]].to_numpy(), axis=0)
    images = [
        {
            "source": encode_data_url(jpeg, "jpeg"),
            **dict(zip(("x", "y"), points.loc[index, ["x", "y"]], strict=True)),
            **dict(zip(("sizex", "sizey"), sizes, strict=True)),
            **{"xref": "x", "yref": "y", "xanchor": "center", "yanchor": "middle"},
        }
        for index, jpeg in (thumbnails or {}).items()
    ]
    hidden = {"showticklabels": False, "showgrid": False, "zeroline": False}
    return build_figure(
        [trace for trace in traces if trace["x"]],
        _HEIGHT_PX,
        showlegend=True,
        xaxis=hidden,
        yaxis=hidden,
        images=images,
    )
