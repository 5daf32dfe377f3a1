"""What the search tried and chose."""

import streamlit as st

from pages.components.charts import show_chart
from pages.components.models.explaining import rank_by_influence
from pages.components.tables import show_table
from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.pipeline import Linear
from thyroboard.plotting.explanations import plot_weights


def show_search(model: TabularModel, label: int) -> None:
    card, results = model.card, model.results
    left, right = st.columns([3, 2], gap="large")
    with left:
        st.markdown("**Leaderboard**")
        st.caption(
            "Means over the inner folds. These figures chose the winner, so they flatter it; the "
            "held-out ones above do not. The commonest class is "
            f"{card.metrics['majority_accuracy'].value:.0%}."
        )
        show_table(
            [
                {
                    "Pipeline": r.candidate.text,
                    "AUC": f"{r.auc:.3f}",
                    "Accuracy": f"{r.accuracy:.1%}",
                    "Folds won": r.folds_won,
                }
                for r in results.leaderboard
            ]
        )
    with right:
        fitted = model.predictor.pipeline.classifier
        if (
            card.chosen.classifier.kind == "lasso-svm"
            and isinstance(fitted, Linear)
            and len(card.classes) == 2
            and fitted.weights.any()
        ):
            st.markdown("**Weights of the final model**")
            titles = [card.features[i].title for i in model.predictor.pipeline.preparation.sources]
            show_chart(
                plot_weights(titles, fitted.weights[0], card.classes),
                "weights",
                "The model's weights",
            )
            return
        selected = card.chosen.selection != "none"
        st.markdown(
            "**Features in order of selection**" if selected else "**Features by influence**"
        )
        st.caption(f"Of the final model: {card.chosen.text}.")
        features = model.predictor.pipeline.used if selected else rank_by_influence(model, label)
        folds = results.choices
        show_table(
            [
                {
                    "Feature": f"{position}. {card.features[i].title}",
                    "Used in": f"{sum(i in f.features for f in folds)} of {len(folds)} folds",
                }
                for position, i in enumerate(features[:25], start=1)
            ]
        )
