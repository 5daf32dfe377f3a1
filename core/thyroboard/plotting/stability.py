"""Plot one answer of a stability sweep against each perturbation."""

import html
import math
from collections.abc import Sequence

import plotly.graph_objects as go

from thyroboard.plotting.charts import (
    AWAY,
    TOWARDS,
    build_axis,
    build_figure,
    build_row_axis,
    build_vertical_line,
)
from thyroboard.schema.study import SweepSeries

_ROW_PX = 32
_MIN_SPAN = 0.3  # so that a negligible movement does not fill the axis


def plot_sweep(titles: Sequence[str], series: SweepSeries, total_count: int) -> go.Figure:
    """Plot a row for each point, with room for `total_count`. A changed answer is a diamond."""
    scores = [score for score in series.scores if score is not None] or [0]
    baseline = series.scores[0] or 0
    span = max(max(scores) - min(scores), _MIN_SPAN * max(abs(baseline), 1))
    texts, colours, symbols = [], [], []
    for answer, score in zip(series.answers, series.scores, strict=True):
        is_changed = answer != series.answers[0]
        text = "no answer" if score is None else f"{score:z.2f}"
        if answer:
            text = html.escape(answer) + ("" if score is None else f", {text}")
        texts.append(f"<b>{text}</b>" if is_changed else text)
        colours.append(TOWARDS if is_changed else AWAY)
        symbols.append("x" if score is None else "diamond" if is_changed else "circle")
    x_values = [baseline if score is None else score for score in series.scores]
    x_range, text_positions = _compute_x_layout(x_values, span)
    points = {
        "x": x_values,
        "y": list(range(len(titles))),
        "mode": "markers+text",
        "text": texts,
        "textposition": text_positions,
        "marker": {"color": colours, "symbol": symbols, "size": 11},
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    return build_figure(
        [points],
        _ROW_PX * total_count + 70,
        xaxis=build_axis(series.scale, range=x_range, zeroline=False),
        yaxis=build_row_axis(titles, range=[total_count - 0.5, -0.5], showgrid=False),
        shapes=[build_vertical_line(baseline, layer="below")],
    )


def _compute_x_layout(x_values: Sequence[float], span: float) -> tuple[list[float], list[str]]:
    """Return the axis range and each label's position. Values in [0, 1] keep the axis within it."""
    lowest, highest = min(x_values), max(x_values)
    padding, label_width = 0.15 * span, 0.6 * span
    min_x, max_x = -math.inf, math.inf
    if lowest >= 0 and highest <= 1:
        min_x, max_x, label_width = 0, 1, min(label_width, 0.5)
    positions = ["middle left" if x + label_width > max_x else "middle right" for x in x_values]
    left = lowest - (label_width if "middle left" in positions else padding)
    return [max(left, min_x), min(highest + label_width, max_x)], positions
