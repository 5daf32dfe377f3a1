"""An answer, with where it comes from."""

import functools
from collections.abc import Iterable
from typing import Literal

import numpy as np
import streamlit as st

from pages.components.charts import show_chart
from pages.components.counterfactuals import show_counterfactuals
from pages.components.text import escape_markdown
from thyroboard.estimators.image_models import AnyClassifier
from thyroboard.estimators.model import UNCERTAIN, TabularModel
from thyroboard.estimators.serialization import AnyModel
from thyroboard.plotting.explanations import plot_waterfall
from thyroboard.schema.assessment import Basis, Counterfactual, Prediction

Tone = Literal["orange", "blue", "violet", "gray"]
_BAND_TONES: dict[str, Tone] = {"low": "blue", "intermediate": "gray", "high": "orange"}
_BASES = {
    Basis.PATIENTS: "Fitted to real, labelled patients. Its card gives the held-out figures.",
    Basis.LITERATURE: "A published rule, or published counts.",
    Basis.HEURISTIC: "This project's own cut-offs on measurements, checked on few real cases.",
    Basis.GENERATED: "Fitted to generated examples, to show how the method behaves.",
}


def show_basis_badge(basis: Basis) -> None:
    st.badge(f"Basis: {basis}", color="violet", help=_BASES[basis])


def show_verdict(
    answer: str, tone: Tone, basis: Basis | None, detail: str = "", key: str = ""
) -> None:
    """Show the answer. `answer` and `detail` are Markdown, so escape users' text in them."""
    with st.container(horizontal=True, vertical_alignment="center", key=f"verdict{key}"):
        st.header(f":{tone}[{answer}]", anchor=False, width="content")
        st.markdown(detail, width="stretch")
        if basis:
            show_basis_badge(basis)


def show_cannot_assess(reason: str, key: str = "") -> None:
    show_verdict("Cannot assess", "gray", None, key=key)
    st.markdown(reason)


def show_band(prediction: Prediction, detail: str, key: str) -> None:
    if prediction.answer is None:
        show_cannot_assess(escape_markdown(prediction.reason or ""), key)
        return
    answer = f"{prediction.answer.capitalize()} suspicion"
    show_verdict(answer, _BAND_TONES[prediction.answer], prediction.basis, detail, key)


def get_model_titles(models: Iterable[AnyModel]) -> dict[str, str]:
    """Return each model's title by digest, with a date and a number where names repeat."""
    titles: dict[str, str] = {}
    for model in models:
        clash = model.card.name in titles.values()
        titles[model.digest] = (
            model.card.name + f" ({model.card.trained_on}, {model.digest[:4]})" * clash
        )
    return titles


def format_probability(fraction: float) -> str:
    """Format a probability, never as 0% or 100%, which no cohort of this size supports."""
    return "under 1%" if fraction < 0.01 else "over 99%" if fraction > 0.99 else f"{fraction:.0%}"


def get_leading_class(prediction: Prediction) -> str:
    """Return the positive class of two, or else the answer, or else the most probable class."""
    fractions = prediction.probabilities or {}
    if len(fractions) == 2:
        return list(fractions)[1]
    return (
        prediction.answer
        if prediction.answer in fractions
        else max(fractions, key=fractions.__getitem__)
    )


def show_model_answer(prediction: Prediction) -> None:
    """Show a trained model's answer and probability, or why it gives none."""
    if prediction.answer is None:
        show_cannot_assess(escape_markdown(prediction.reason or ""), "model")
        return
    if prediction.probabilities is None:
        show_band(prediction, "", "model")
        st.caption(escape_markdown(prediction.reason or ""))
        return
    classes = list(prediction.probabilities)
    tone: Tone = (
        "gray"
        if prediction.answer == UNCERTAIN
        else "blue"
        if prediction.answer == classes[0]
        else "orange"
    )
    shown = get_leading_class(prediction)
    fraction = prediction.probabilities[shown]
    answer = escape_markdown(prediction.answer[:1].upper() + prediction.answer[1:])
    if prediction.answer == "NIFTP":  # only the resected capsule can say that it is
        answer = "Favours NIFTP"
    show_verdict(
        answer,
        tone,
        prediction.basis,
        f"**{format_probability(fraction)}**"
        + f" probability of {escape_markdown(shown)}"
        * (len(classes) == 2 or shown != prediction.answer),
        "model",
    )
    if prediction.reason:
        st.caption(escape_markdown(prediction.reason))


def show_model_card(model: AnyClassifier, prediction: Prediction) -> None:
    """Show a trained model's answer with its held-out accuracy."""
    accuracy, majority = (model.card.metrics[name] for name in ("accuracy", "majority_accuracy"))
    with st.container(border=True, gap="xsmall", key="model-result"):
        show_model_answer(prediction)
        if len(fractions := prediction.probabilities or {}) > 2:
            ranked = sorted(fractions, key=fractions.__getitem__, reverse=True)
            badges = [
                f"{escape_markdown(name)} {format_probability(fractions[name])}"
                for name in ranked
                if fractions[name] >= 0.01
            ]
            badges += [f"{len(ranked) - len(badges)} more under 1%"] * (len(badges) < len(ranked))
            st.markdown(" ".join(f":gray-badge[{badge}]" for badge in badges))
        st.caption(
            f"{escape_markdown(model.card.name)}: held-out accuracy "
            f"{accuracy.format_interval('.0%')} on "
            f"{len(model.results.labels):,} {model.card.unit}s; commonest class "
            f"{majority.value:.0%}."
        )


def show_model_waterfall(
    model: TabularModel,
    prediction: Prediction,
    row: np.ndarray,
    *,
    has_counterfactuals: bool = True,
) -> None:
    """Show how each feature moves the output, and the smallest changes that alter the answer."""
    if not (explanation := prediction.explanation):
        return
    labels = {
        f.name: f"{f.title}: {f.format_value(value)}"
        for f, value in zip(model.card.features, row, strict=True)
    }
    output_text, number_format = f"{explanation.output:.2f}: {prediction.answer}", ".2f"
    if prediction.probabilities:
        output_text, number_format = format_probability(explanation.output), ".0%"
    figure = plot_waterfall(
        {"This case": explanation},
        labels,
        f"SHAP: {explanation.scale}",
        (explanation.base, "average case"),
        output_text=output_text,
        number_format=number_format,
    )
    show_chart(figure, "model-waterfall", "How each feature moves the output")
    if has_counterfactuals:
        show_counterfactuals(_find_counterfactuals(model, row.astype(float).tobytes()))


@functools.lru_cache(16)
def _find_counterfactuals(model: TabularModel, row: bytes) -> tuple[Counterfactual, ...]:
    from thyroboard.probing.new_cases import find_row_counterfactuals  # slow to import

    return find_row_counterfactuals(model, np.frombuffer(row))
