"""Plot SHAP values: the waterfall of one case, and summaries across a cohort."""

import html
from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
from scipy.stats import rankdata

from thyroboard.estimators.pipeline import Feature
from thyroboard.plotting.charts import (
    AWAY,
    NEUTRAL,
    SERIES,
    TOWARDS,
    build_axis,
    build_figure,
    build_row_axis,
    build_top_label,
    build_vertical_line,
)
from thyroboard.schema.assessment import Explanation

MAX_BARS = 9
_ROW_PX = 24


def plot_waterfall(
    explanations: Mapping[str, Explanation],
    labels: Mapping[str, str],
    axis_title: str,
    cut_off: tuple[float, str] | None = None,
    *,
    output_text: str | None = None,
    number_format: str = ".2f",
) -> go.Figure:
    """Plot one waterfall for each titled explanation, from its base to its output.

    `output_text` labels the output with the figure that the page shows beside the chart.
    """
    rows: list[tuple[str, float, float, str, str]] = []  # label, start, length, colour, text
    for title, explanation in explanations.items():
        level = explanation.base
        for label, value in _select_largest(explanation, labels):
            rows.append(
                (label, level, value, TOWARDS if value > 0 else AWAY, f"{value:+z{number_format}}")
            )
            level += value
        total = (
            f"<b>{html.escape(output_text or format(explanation.output, f'z{number_format}'))}</b>"
        )
        heading = f"<b>{html.escape(title)}</b>"
        rows.append((heading, explanation.base, level - explanation.base, NEUTRAL, total))
    names, starts, lengths, colours, texts = zip(*rows, strict=True)
    ends = np.r_[starts, np.add(starts, lengths), cut_off[:1] if cut_off else []]
    margin = (0.17 + 0.012 * len(output_text or "")) * max(float(np.ptp(ends)), 0.1)
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": list(range(len(rows))),
        "base": starts,
        "x": lengths,
        "marker": {"color": colours},
        "text": texts,
        "textposition": "outside",
        "constraintext": "none",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    return build_figure(
        [bars],
        _ROW_PX * len(rows) + 70,
        xaxis={
            "title": {"text": axis_title, "standoff": 4},
            "range": [ends.min() - margin, ends.max() + margin],
            "tickformat": ".0%" if number_format.endswith("%") else "",
        },
        yaxis={
            "tickvals": bars["y"],
            "ticktext": names,
            "autorange": "reversed",
            "showgrid": False,
            "zeroline": False,
        },
        shapes=[build_vertical_line(cut_off[0], layer="below")] if cut_off else [],
        annotations=[build_top_label(*cut_off)] if cut_off else [],
    )


def _select_largest(explanation: Explanation, labels: Mapping[str, str]) -> list[tuple[str, float]]:
    ranked = sorted(explanation.contributions.items(), key=lambda item: -abs(item[1]))
    bars = [(html.escape(labels.get(name, name), quote=False), value) for name, value in ranked]
    if len(bars) > MAX_BARS:
        rest = bars[MAX_BARS - 1 :]
        bars[MAX_BARS - 1 :] = [(f"{len(rest)} other features", sum(value for _, value in rest))]
    return bars


HEIGHT_PX = 400


def plot_beeswarm(
    features: Sequence[Feature], values: np.ndarray, shap: np.ndarray, scale: str
) -> go.Figure:
    """Plot a row for each feature and a dot for each case, from (case, feature) arrays."""
    bins = np.digitize(shap, np.linspace(shap.min(), shap.max() + 1e-9, 60))
    heights = np.zeros(shap.shape)
    for row, column in enumerate(bins.T):
        position = rankdata(column, "ordinal") - rankdata(column, "min")
        spread = (position + 1) // 2 * np.where(position % 2, 1, -1)
        heights[:, row] = row + 0.38 * spread / max(abs(spread).max(), 4)
    ranks = rankdata(values, axis=0, nan_policy="omit")
    dots = {
        "x": shap.ravel(),
        "y": heights.ravel(),
        "mode": "markers",
        "marker": {
            "size": 5,
            "color": np.nan_to_num(ranks / len(ranks), nan=0.5).ravel(),
            "colorscale": [[0, AWAY], [0.5, NEUTRAL], [1, TOWARDS]],
            "cmin": 0,
            "cmax": 1,
            "colorbar": {
                "tickvals": [0.02, 0.98],
                "ticktext": ["Low", "High"],
                "thickness": 8,
                "len": 0.6,
            },
        },
        "hovertext": [
            html.escape(f.format_value(v))
            for row in values
            for f, v in zip(features, row, strict=True)
        ],
        "hoverinfo": "text",
    }
    return build_figure(
        [dots],
        HEIGHT_PX,
        xaxis=build_axis(f"SHAP: change in {scale}", zeroline=True),
        yaxis=build_row_axis(f.title for f in features),
    )


def plot_dependence(
    feature: Feature,
    values: np.ndarray,
    shap: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
) -> go.Figure:
    ticks = {
        "tickvals": list(range(len(feature.categories))),
        "ticktext": list(map(html.escape, feature.categories)),
    }
    traces = [
        {
            "x": values[labels == i],
            "y": shap[labels == i],
            "mode": "markers",
            "name": html.escape(name),
        }
        | {"marker": {"color": SERIES[i % len(SERIES)], "symbol": i, "size": 7, "opacity": 0.8}}
        for i, name in enumerate(classes)
    ]
    title = f"{feature.title} {feature.unit}"
    return build_figure(
        traces,
        HEIGHT_PX - 55,
        showlegend=True,
        xaxis=build_axis(title, **(ticks if feature.categories else {})),
        yaxis=build_axis("SHAP value"),
    )


def plot_weights(titles: Sequence[str], weights: np.ndarray, classes: Sequence[str]) -> go.Figure:
    """Plot the non-zero `weights` relative to the largest, as in Maleki's Figure 2."""
    order = [i for i in np.argsort(-weights) if weights[i]]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": weights[order] / abs(weights).max(),
        "y": list(range(len(order))),
        "marker": {"color": [TOWARDS if weights[i] > 0 else AWAY for i in order]},
        "hoverinfo": "x",
    }
    return build_figure(
        [bars],
        22 * len(order) + 80,
        xaxis=build_axis(
            f"Weight: from {classes[0]} (−) to {classes[1]} (+)", range=[-1.05, 1.05], zeroline=True
        ),
        yaxis=build_row_axis(titles[i] for i in order),
    )
