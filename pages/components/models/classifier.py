"""A classifier on the Models page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from pages.components.models import (
    card,
    cohort_map,
    deep,
    explaining,
    external_validation,
    mistakes,
    new_case,
    nodule,
    performance,
    search,
)
from pages.components.models.headline import select_paper_figure, show_metrics
from pages.components.prediction import show_basis_badge
from pages.components.text import escape_markdown
from thyroboard.estimators.image_models import AnyClassifier, NoduleModel
from thyroboard.estimators.model import TabularModel


def show_classifier(
    model: AnyClassifier, path: Path, others: dict[str, AnyClassifier]
) -> dict[str, Callable[[], None]]:
    """Show its headline, and return its views by title."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(escape_markdown(model.card.question), anchor=False, width="content")
        show_basis_badge(model.card.basis)
        st.caption(
            f"Held out, on {len(model.results.labels):,} {model.card.unit}s, "
            f"with 95% intervals {_describe_resampling(model)}."
        )
        if not isinstance(model, TabularModel):
            new_case.show_page_link(model)
        classes, label = model.card.classes, 1
        if len(classes) > 2:
            label = st.selectbox(
                "Charts are for", range(len(classes)), format_func=classes.__getitem__, width=220
            )
    show_metrics(model.card.metrics, select_paper_figure(model.card.paper, model.card.basis))

    own: dict[str, Callable[[], None]]
    if isinstance(model, TabularModel):
        own = {
            "What it relies on": partial(explaining.show_shap, model, label),
            "New case": partial(new_case.show_new_case, model, label),
            "Search": partial(search.show_search, model, label),
        }
    elif isinstance(model, NoduleModel):
        own = {"Bands": partial(nodule.show_bands, model)}
    else:
        own = {"Images and patches": partial(deep.show_by_class, model)}
    return {
        "Performance": partial(performance.show_performance, model, label),
        "Cohort map": partial(cohort_map.show_cohort_map, model),
        "Mistakes": partial(mistakes.show_mistakes, model),
        **own,
        "Side by side": partial(card.show_comparison, model, others),
        "Another cohort": partial(external_validation.show_trial, model, str(path)),
        "Card": partial(card.show_card, model),
    }


def _describe_resampling(model: AnyClassifier) -> str:
    """Name the unit that the model's intervals resample."""
    if model.card.patients:
        return "by patient"
    unit, group_count = model.card.unit, len(set(model.results.patients))
    if group_count == len(model.results.labels):
        return f"per {unit}: patients were not identified"
    return f"by block of related {unit}s ({group_count:,} blocks): patients were not identified"
