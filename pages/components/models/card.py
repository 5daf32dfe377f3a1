"""A model's card, and two models side by side."""

import streamlit as st

from pages.components.charts import show_chart
from pages.components.models.headline import METRICS, select_paper_figure
from pages.components.models.performance import get_curve_data
from pages.components.tables import show_table
from pages.components.text import escape_markdown
from thyroboard.estimators.image_models import AnyClassifier, DetectorCard, NoduleModel
from thyroboard.estimators.model import BaseCard, TabularModel
from thyroboard.plotting.performance import plot_roc


def list_card_facts(model: AnyClassifier) -> dict[str, str]:
    card, labels = model.card, model.results.labels
    counts = ", ".join(f"{(labels == i).sum():,} “{name}”" for i, name in enumerate(card.classes))
    patients = (
        f"{card.patients:,} patients" if card.patients else "patients who were not identified"
    )
    return {
        "Question": card.question,
        "Basis": card.basis,
        "Cases": f"{len(labels):,} {card.unit}s from {patients}: {counts}",
        "Recipe": f"{card.recipe}, {card.preset}; seed {card.seed}",
        **_describe_method(model),
        "Trained": f"{card.trained_on}, with {card.software}",
    }


def _describe_method(model: AnyClassifier) -> dict[str, str]:
    if isinstance(model, TabularModel):
        return {
            "Pipeline": model.card.chosen.text,
            "Features": f"{len(model.predictor.pipeline.used)} used of {len(model.card.features)}",
            "Measured by": model.card.measured_by or "the user's own table",
        }
    if isinstance(model, NoduleModel):
        return {"Pipeline": model.card.network, "Limits": model.card.caveat}
    patching = model.card.patching
    scale = f"{patching.mpp:.3g} µm per pixel" if patching.mpp else "the cohort's unknown scale"
    positions = "on a grid" if patching.places == "grid" else "centred on nuclei"
    return {
        "Pipeline": model.card.network,
        "Patches": f"{patching.side_px} pixels at {scale}, {positions}",
    }


def show_card(model: AnyClassifier) -> None:
    card = model.card
    rows = list_card_facts(model)
    if untuned := card.metrics.get("untuned_accuracy"):
        rows["Untuned baseline"] = f"{untuned.value:.0%} accuracy on the same folds"
    show_facts(card, rows)


def show_facts(card: BaseCard | DetectorCard, rows: dict[str, str]) -> None:
    if paper := select_paper_figure(card.paper, card.basis):
        rows["The paper's figures"] = f"{paper.source}. They are not this model's."
    left, right = st.columns([3, 2], gap="large")
    with left:
        show_table([{"": name, card.name: value} for name, value in rows.items()])
    if card.departures:
        lines = "".join(f"\n- {escape_markdown(line)}" for line in card.departures)
        right.markdown(f"**Departures from the paper**\n{lines}")


def has_same_question(model: AnyClassifier, other: AnyClassifier) -> bool:
    """Return whether two models choose among the same classes, however they word the question."""
    return sorted(_list_class_keys(model)) == sorted(_list_class_keys(other))


def _list_class_keys(model: AnyClassifier) -> list[str]:
    return [name.casefold() for name in model.card.classes]


def show_comparison(model: AnyClassifier, others: dict[str, AnyClassifier]) -> None:
    if not others:
        st.markdown("No other model answers this question. Train one, or add a colleague's file.")
        return
    other = others[st.selectbox("Compare with", list(others), width=420)]
    pair = {f"{letter}: {m.card.name}": m for letter, m in zip("AB", (model, other), strict=True)}
    figures = {**METRICS, "majority_accuracy": ("Commonest class", ".0%")}
    rows = [
        {"": title}
        | {
            name: m.card.metrics[key].format_interval(form) if key in m.card.metrics else ""
            for name, m in pair.items()
        }
        for key, (title, form) in figures.items()
    ]
    rows += [
        {"": key} | {name: list_card_facts(m)[key] for name, m in pair.items()}
        for key in ("Question", "Basis", "Cases", "Pipeline")
    ]
    left, right = st.columns([3, 2], gap="large")
    with left:
        show_table(rows)
    with right:
        positive = _list_class_keys(model)[-1]
        curves = {
            name: get_curve_data(m, _list_class_keys(m).index(positive)) for name, m in pair.items()
        }
        show_chart(plot_roc(curves), "both-rocs", "ROC curves of both models")
        st.caption(
            "Each was judged on its own cohort. Only figures from the same cases rank two models."
        )
