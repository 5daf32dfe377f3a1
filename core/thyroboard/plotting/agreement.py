"""Plot published agreement, and a panel of readers with or without a model among them."""

import html
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from thyroboard.agreement.published import KAPPA_BANDS, PublishedFigure
from thyroboard.plotting.charts import (
    AWAY,
    FAINT,
    NEUTRAL,
    TOWARDS,
    build_axis,
    build_figure,
    build_row_axis,
    build_shaded_band,
    build_top_label,
)
from thyroboard.schema.assessment import Estimate


def plot_published_agreement(
    figures: Sequence[PublishedFigure], models: Sequence[PublishedFigure] = ()
) -> go.Figure:
    """Plot the kappas of `models` and of experts on their bands, then experts' percentages."""
    kappas = [*models, *(figure for figure in figures if figure.is_kappa)]
    ordered = kappas + [figure for figure in figures if not figure.is_kappa]
    labels = [
        f"{html.escape(figure.task, quote=False)} · <i>{figure.citation}</i>" for figure in ordered
    ]
    if len({figure.modality for figure in figures}) > 1:
        labels = [f"<b>{f.modality}</b>: {text}" for f, text in zip(ordered, labels, strict=True)]
    rows, experts = list(range(len(ordered))), ordered[len(models) :]
    min_value = min(0, *(figure.value for figure in ordered))
    points = {
        "type": "scatter",
        "mode": "markers+text",
        "x": [figure.value for figure in ordered],
        "y": rows,
        "text": [f"  {figure.text}" for figure in ordered],
        "textposition": "middle right",
        "cliponaxis": False,
        "marker": {
            "size": 11,
            "color": [TOWARDS] * len(models) + [AWAY if f.is_kappa else NEUTRAL for f in experts],
            "symbol": ["square"] * len(models)
            + ["circle" if f.is_kappa else "diamond" for f in experts],
        },
        "hovertext": [f"{figure.statistic}; {figure.readers}" for figure in ordered],
        "hoverinfo": "text",
    }
    bands = [
        (round(low, 1), round(low, 1) + 0.2, name)
        for low, name in KAPPA_BANDS
        if kappas and low >= 0
    ]
    return build_figure(
        [points],
        27 * max(len(ordered), 2) + 56,
        xaxis={"range": [min_value, 1], "dtick": 0.2, "showgrid": False, "zeroline": False},
        yaxis={
            "tickvals": rows,
            "ticktext": labels,
            "range": [len(ordered) - 0.5, -0.5],
            "zeroline": False,
        },
        shapes=[
            build_shaded_band(low + 0.003, high - 0.003, -0.5, len(kappas) - 0.5, layer="below")
            for low, high, _ in bands
        ],
        annotations=[build_top_label((low + high) / 2, name) for low, high, name in bands],
    )


def plot_level_fractions(fractions: Mapping[str, float], own_level: str) -> go.Figure:
    """Plot the fraction of readers who would give each level, with `own_level` marked."""
    bars = {
        "type": "bar",
        "x": [f"<b>{name}, as entered</b>" if name == own_level else name for name in fractions],
        "y": list(fractions.values()),
        "text": [f"{fraction:.0%}" for fraction in fractions.values()],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": [AWAY if name == own_level else NEUTRAL for name in fractions]},
        "hoverinfo": "skip",
    }
    return build_figure([bars], 170, yaxis={"visible": False})


HEIGHT_PX = 340


def plot_pairwise_kappas(kappas: pd.DataFrame) -> go.Figure:
    heat = {
        "type": "heatmap",
        "z": kappas.to_numpy(),
        "text": kappas.map(
            lambda value: "" if np.isnan(value) or len(kappas) > 14 else f"{value:z.2f}"
        ).to_numpy(),
        "texttemplate": "%{text}",
        "colorscale": "Viridis",
        "zmin": 0,
        "zmax": 1,
        "xgap": 2,
        "ygap": 2,
        "colorbar": {"thickness": 8, "title": {"text": "κ"}},
        "hovertemplate": "κ %{z:.2f}<extra></extra>",
        "hoverongaps": False,
    }
    numbers = list(range(len(kappas)))
    return build_figure(
        [heat],
        max(HEIGHT_PX, 16 * len(kappas)),
        xaxis={
            "tickvals": numbers,
            "ticktext": [number + 1 for number in numbers],
            "showgrid": False,
        },
        yaxis=build_row_axis(
            (f"{name} ({i + 1})" for i, name in enumerate(kappas.index)), showgrid=False
        ),
    )


def plot_reader_ranking(agreements: Mapping[str, Estimate], model: str | None) -> go.Figure:
    ranked = sorted(agreements.items(), key=lambda item: -item[1].value)
    points = {
        "x": [fraction.value for _, fraction in ranked],
        "y": list(range(len(ranked))),
        "mode": "markers",
        "marker": {
            "size": 12,
            "color": [TOWARDS if name == model else AWAY for name, _ in ranked],
            "symbol": ["diamond" if name == model else "circle" for name, _ in ranked],
        },
        "error_x": {
            "array": [(fraction.high or fraction.value) - fraction.value for _, fraction in ranked],
            "arrayminus": [
                0 if fraction.low is None else fraction.value - fraction.low
                for _, fraction in ranked
            ],
            "color": NEUTRAL,
            "thickness": 1,
        },
        "hovertemplate": "%{x:.0%}<extra></extra>",
    }
    return build_figure(
        [points],
        max(HEIGHT_PX, 16 * len(ranked)),
        xaxis=build_axis("Agreement with the majority of the others", tickformat=".0%"),
        yaxis=build_row_axis(name for name, _ in ranked),
    )


def plot_majority_fractions(cases: tuple[str, ...], fractions: np.ndarray) -> go.Figure:
    order = np.argsort(fractions, kind="stable")
    bars = {"type": "bar", "y": fractions[order], "marker": {"color": AWAY, "line": {"width": 0}}}
    bars |= {
        "hovertext": [html.escape(cases[i]) for i in order],
        "hovertemplate": "%{hovertext}: %{y:.0%}<extra></extra>",
    }
    return build_figure(
        [bars],
        HEIGHT_PX,
        bargap=0.1 if len(cases) < 150 else 0,
        xaxis=build_axis("Cases, from the most disputed", showticklabels=False),
        yaxis=build_axis("Readers in the majority", tickformat=".0%", range=[0, 1]),
    )


def plot_accuracy_by_agreement(curve: pd.DataFrame) -> go.Figure:
    """Plot accuracy against the minimum majority fraction, as in Böhland's Figure 9."""
    lines = {
        "model": ("Model's accuracy", TOWARDS, "diamond"),
        "experts": ("Readers' majority share", AWAY, "circle"),
        "commonest_class": ("Always the commonest class", NEUTRAL, "x"),
    }
    left = {
        "type": "bar",
        "x": curve["least_share"],
        "y": curve["cases"],
        "name": "Cases left",
        "marker": {"color": FAINT},
    }
    traces = [
        left | {"text": curve["cases"], "textposition": "inside", "insidetextanchor": "start"}
    ] + [
        {
            "x": curve["least_share"],
            "y": curve[column],
            "name": name,
            "yaxis": "y2",
            "mode": "lines+markers",
        }
        | {"marker": {"color": colour, "symbol": symbol, "size": 8}, "cliponaxis": False}
        for column, (name, colour, symbol) in lines.items()
    ]
    return build_figure(
        traces,
        HEIGHT_PX,
        showlegend=True,
        xaxis=build_axis("Cases with at least this majority share", tickformat=".0%"),
        yaxis={"visible": False, "range": [0, 2.5 * curve["cases"].max()]},
        yaxis2={
            "overlaying": "y",
            "tickmode": "linear",
            "dtick": 0.1,
            "tickformat": ".0%",
            "range": [min(0.3, curve["model"].min()), 1.01],
        },
    )
