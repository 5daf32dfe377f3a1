"""What a model relies on."""

import streamlit as st

from pages.components.charts import show_chart
from thyroboard.estimators.model import TabularModel
from thyroboard.plotting.explanations import plot_beeswarm, plot_dependence

_IN_BEESWARM = 12


def rank_by_influence(model: TabularModel, label: int) -> list[int]:
    influence = abs(model.results.shap[..., label]).mean(axis=0)
    return sorted(model.predictor.pipeline.used, key=lambda feature: -influence[feature])


def show_shap(model: TabularModel, label: int) -> None:
    card, results = model.card, model.results
    ranked = rank_by_influence(model, label)
    values, shap = results.rows[results.explained], results.shap[..., label]
    top = ranked[:_IN_BEESWARM]
    left, right = st.columns(2, gap="large")
    with left:
        figure = plot_beeswarm(
            [card.features[i] for i in top],
            values[:, top],
            shap[:, top],
            f"probability of {card.classes[label]}",
        )
        show_chart(figure, "beeswarm", "SHAP values of the most influential features")
    with right:
        i = st.selectbox(
            "Feature",
            ranked,
            format_func=lambda i: card.features[i].title,
            label_visibility="collapsed",
        )
        figure = plot_dependence(
            card.features[i],
            values[:, i],
            shap[:, i],
            results.labels[results.explained],
            card.classes,
        )
        show_chart(figure, "dependence", "SHAP value against the feature's value")
