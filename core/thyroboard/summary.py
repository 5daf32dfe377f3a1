"""Build the parts of a case card that every modality has: reasons, notes and previews."""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd
import shapely

from thyroboard.plotting.overlay import Colour, draw_outlines
from thyroboard.schema.assessment import Prediction, Reason, Summary
from thyroboard.schema.source import Box, Source, resample_image

_WIDTH_PX, _HEIGHT_PX = 800, 600
_NUCLEI_ACROSS = 22


def to_sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def summarize_rejection(reason: str | None) -> Summary:
    return Summary(answer="Cannot assess", detail=reason or "")


def select_top_reasons(
    weights: Mapping[str, float], format_weight: Callable[[float], str]
) -> tuple[Reason, ...]:
    """Return the three largest non-zero `weights`, each labelled by `format_weight`."""
    ranked = sorted(weights.items(), key=lambda item: -abs(item[1]))
    return tuple(
        Reason(text=to_sentence_case(text), weight=weight, label=format_weight(weight))
        for text, weight in ranked[:3]
        if weight
    )


def format_odds_factor(log_odds: float, *, positive: str, negative: str) -> str:
    """Return a term of the log odds as a factor for the class that its sign favours."""
    factor = round(math.exp(abs(log_odds)), 1)
    if factor == 1:
        return "no effect"
    return f"×{factor:.1f} for {positive if log_odds > 0 else negative}"


def describe_model_answers(predictions: Iterable[Prediction]) -> list[str]:
    """Return a note with the answer and any caveat of each model that the user chose."""
    notes = []
    for prediction in predictions:
        answer, probabilities = prediction.answer, prediction.probabilities or {}
        text = "no answer"
        if answer in probabilities:
            text = f"{answer}, {min(probabilities[answer], 0.99):.0%} (basis: {prediction.basis})"
        elif answer:
            text = f"{answer} (basis: {prediction.basis})"
        notes.append(f"{prediction.model}: {text}. {prediction.reason or ''}".strip())
    return notes


def render_previews(
    source: Source, box: Box, outlines: np.ndarray, colours: list[Colour]
) -> tuple[np.ndarray, np.ndarray]:
    rgb = source.read_region(box)
    zoom = min(_WIDTH_PX / rgb.shape[1], _HEIGHT_PX / len(rgb))
    shown = Source("", "", resample_image(rgb, zoom), generated=source.generated)
    moved = shapely.transform(outlines, lambda points: (points - box[:2]) * zoom)
    return shown.rgb, draw_outlines(shown, moved, colours, thickness_px=2, captioned=False)


def find_densest_box(source: Source, nuclei: pd.DataFrame) -> Box:
    """Return the box that holds the most `nuclei`, at a size that resolves their interior."""
    if nuclei.empty:
        return source.box
    whole = np.array(source.box[2:])
    across_px = _NUCLEI_ACROSS * 2 * np.sqrt(nuclei["area_px"].median() / np.pi)
    size = np.minimum(np.array([1, _HEIGHT_PX / _WIDTH_PX]) * across_px, whole)
    positions = nuclei[["x_px", "y_px"]].to_numpy()
    corners = (positions[:: len(positions) // 200 + 1] - size / 2).clip(0, whole - size)
    held = [
        ((positions >= corner) & (positions < corner + size)).all(axis=1).sum()
        for corner in corners
    ]
    best = corners[np.argmax(held)]
    return Box(*np.r_[best, best + size].astype(int).tolist())
