"""How far experts agree on the question that a page answers."""

from collections.abc import Iterable, Sequence

import streamlit as st

from pages.components.charts import show_chart
from thyroboard.agreement.published import PublishedFigure
from thyroboard.estimators.image_models import AnyClassifier
from thyroboard.plotting.agreement import plot_published_agreement
from thyroboard.schema.assessment import Basis


def show_agreement_panel(
    figures: Sequence[PublishedFigure],
    key: str,
    models: Iterable[AnyClassifier] = (),
) -> None:
    """Show the experts' `figures`, if there are any, with the kappa of each model that answered."""
    if not figures:
        return
    model_figures = [
        _describe_model(model, figures[0].question)
        for model in models
        if "kappa" in model.card.metrics
    ]
    with st.container(border=True, key=f"agreement-{key}"):
        st.subheader("How far experts agree", anchor=False)
        show_chart(
            plot_published_agreement(figures, model_figures),
            f"agreement-chart-{key}",
            "Published agreement",
        )
        caption = (
            "Kappa (●) is agreement beyond chance: 0 is none and 1 is perfect; the bands are "
            "Landis and Koch's. Percentages (◆) include chance, so the bands do not apply to them."
        )
        if model_figures:
            caption += (
                " A model's kappa (■) is against the labels of its own held-out cases, so it is no "
                "head-to-head comparison with these experts."
            )
        st.caption(caption)
        with st.expander("Sources", type="compact"):
            st.table(
                [
                    {
                        "Task": figure.task,
                        "Readers": figure.readers,
                        "Figure": f"{figure.text} ({figure.statistic}). {figure.note}",
                        "Source": figure.brief.source,
                    }
                    for figure in figures
                ],
                border="horizontal",
                hide_index=True,
            )


def _describe_model(model: AnyClassifier, question: str) -> PublishedFigure:
    card, kappa = model.card, model.card.metrics["kappa"]
    classes = (
        " or ".join(card.classes) if len(card.classes) == 2 else f"{len(card.classes)} classes"
    )
    return PublishedFigure(
        question=question,
        task=f"{card.name}: {classes}",
        readers=kappa.format_interval(),
        statistic="kappa",
        value=kappa.value,
        source="generated examples" if card.basis is Basis.GENERATED else "held out",
    )
