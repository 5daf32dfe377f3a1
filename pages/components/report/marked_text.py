"""The report's text, with each finding marked and tinted by its SHAP value."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
from plotly.colors import hex_to_rgb

from thyroboard.plotting.charts import AWAY, NEUTRAL, TOWARDS
from thyroboard.reports.findings import NoduleFindings
from thyroboard.reports.parsing import Report
from thyroboard.schema.assessment import Span


def _format_tint(colour: str, strength: float) -> str:
    return "rgba({}, {}, {}, {:.2f})".format(*hex_to_rgb(colour), 0.2 + 0.4 * strength)


_PLAIN: dict[str, Any] = {"classes": [], "colour": "", "hint": ""}
_Layer = tuple[dict[str, Any], Sequence[Span]]  # a style, and where it applies
_MARKED_TEXT = st.components.v2.component(
    "marked_text",
    html=f"""<div class="tb-marks">
      <div class="tb-report" tabindex="0"></div>
      <div class="tb-key">
        <mark style="--tint: {_format_tint(TOWARDS, 0.5)}">for classic PTC</mark>
        <mark style="--tint: {_format_tint(AWAY, 0.5)}">for NIFTP</mark>
        <mark style="--tint: {_format_tint(NEUTRAL, 0)}">not weighed</mark>
        <span class="absent">absent</span><span class="uncertain">uncertain</span>
        <span class="misspelt">misspelt</span>
        <button class="tb-weigh" title="Select the description with the mouse first">
          Weigh the selected text
        </button>
      </div>
    </div>""",
    css=Path(__file__).with_suffix(".css").read_text("utf-8"),
    js=Path(__file__).with_suffix(".js").read_text("utf-8"),
    isolate_styles=False,  # a selection inside a shadow root is hidden from the document
)


def show_marked_text(
    report: Report,
    reading: NoduleFindings,
    shap: Mapping[str, float],
    on_select: Callable[[Span], None],
    key: str,
) -> None:
    def handle_selection() -> None:
        if span := st.session_state[key].span:
            on_select((span[0], span[1]))

    pieces = _split_styled_text(report, reading, shap)
    _MARKED_TEXT(key=key, data={"pieces": pieces, "hasKey": True}, on_span_change=handle_selection)


def show_marked_phrases(
    text: str, own_spans: Sequence[Span], phrases: Sequence[tuple[Span, str]], key: str
) -> None:
    """Show `text`, dimmed outside `own_spans`, with each of `phrases` marked and given a hint."""
    layers: list[_Layer] = [
        (_PLAIN | {"classes": ["aside"]}, [(0, len(text))]),
        (_PLAIN, own_spans),
    ]
    layers += [(_get_phrase_style(hint), [span]) for span, hint in phrases]
    pieces = _split_by_style(text, layers, _index_layers(text, layers))
    _MARKED_TEXT(key=key, data={"pieces": pieces, "hasKey": False})


def _get_phrase_style(hint: str) -> dict[str, Any]:
    return {"classes": ["finding"], "colour": _format_tint(NEUTRAL, 0.4), "hint": hint}


def _split_styled_text(
    report: Report, reading: NoduleFindings, shap: Mapping[str, float]
) -> list[dict[str, Any]]:
    """Style each character, layer over layer, and split the text where the style changes."""
    layers: list[_Layer] = [
        (_PLAIN | {"classes": ["aside"]}, [(0, len(report.text))]),
        (_PLAIN, reading.spans),
    ]
    layers.append(
        (
            _PLAIN | {"classes": ["category"], "hint": "Bethesda category"},
            list(reading.category.spans),
        )
    )
    layers.append(
        (
            _PLAIN | {"classes": ["cue"]},
            [cue for finding in reading.findings for cue in finding.cues],
        )
    )
    layers.append((_get_phrase_style("Molecular result"), reading.molecular.spans))
    largest = max(map(abs, shap.values()), default=0)
    for finding in reading.findings:
        value = shap.get(finding.name, 0)
        colour = (
            _format_tint(TOWARDS if value > 0 else AWAY, abs(value) / largest)
            if value
            else _format_tint(NEUTRAL, 0)
        )
        hint = ", ".join(
            filter(
                None,
                (
                    report.lexicon.titles.get(finding.name),
                    finding.state,
                    finding.quantity,
                    f"SHAP {value:+z.2f}" * bool(value),
                ),
            )
        )
        layers.append(
            ({"classes": ["finding", finding.state], "colour": colour, "hint": hint}, finding.spans)
        )
    styles = _index_layers(report.text, layers)
    for match in reading.fuzzy_matches:
        start, end = match.span
        base = layers[styles[start]][0]
        hint = "; ".join(filter(None, (f"Read as “{match.term}”", base["hint"])))
        layers.append((base | {"classes": [*base["classes"], "misspelt"], "hint": hint}, []))
        styles[start:end] = len(layers) - 1
    return _split_by_style(report.text, layers, styles)


def _index_layers(text: str, layers: list[_Layer]) -> np.ndarray:
    """Return, for each character, the index of the last layer that covers it."""
    styles = np.zeros(len(text), int)
    for style, (_, spans) in enumerate(layers):
        for start, end in spans:
            styles[start:end] = style
    return styles


def _split_by_style(text: str, layers: list[_Layer], styles: np.ndarray) -> list[dict[str, Any]]:
    starts = np.flatnonzero(np.diff(styles, prepend=-1)).tolist()
    ends = [*starts[1:], len(styles)][: len(starts)]
    return [
        layers[styles[start]][0] | {"text": text[start:end]}
        for start, end in zip(starts, ends, strict=True)
    ]
