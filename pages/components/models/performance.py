"""How a model did, and what another threshold or prevalence would make of it."""

import numpy as np
import pandas as pd
import streamlit as st

from pages.components.charts import show_chart
from pages.components.tables import show_table
from pages.components.text import escape_markdown
from thyroboard.estimators.image_models import AnyClassifier
from thyroboard.plotting.performance import Curve, plot_calibration, plot_confusion, plot_roc
from thyroboard.stats.metrics import compute_confusion, compute_predictive_values


def get_curve_data(model: AnyClassifier, label: int) -> Curve:
    return model.results.labels == label, model.results.probabilities[:, label]


def show_performance(model: AnyClassifier, label: int) -> None:
    card, results = model.card, model.results
    calls = results.calls
    positive, scores = get_curve_data(model, label)
    folds = [
        (positive[results.folds == f], scores[results.folds == f]) for f in np.unique(results.folds)
    ]
    charts = {
        f"ROC for {card.classes[label]}": plot_roc(
            {"All folds": (positive, scores)}, folds if len(folds) <= 10 else ()
        ),
        "Calls against the truth": plot_confusion(
            compute_confusion(results.labels, calls, len(card.classes)), card.classes
        ),
        "Calibration": plot_calibration(positive, scores),
    }
    for i, (column, (title, figure)) in enumerate(zip(st.columns(3), charts.items(), strict=True)):
        with column.container(gap=None):
            st.markdown(f"**{escape_markdown(title)}**")
            show_chart(figure, f"performance-{i}", title)
    left, right = st.columns(2, gap="large")
    with left:
        _show_by_diagnosis(model, calls)
    with right:
        _show_threshold(model, label)


def _show_by_diagnosis(model: AnyClassifier, calls: np.ndarray) -> None:
    results = model.results
    st.markdown("**Accuracy by diagnosis**")
    cases = pd.DataFrame(
        {"diagnosis": results.diagnoses, "label": results.labels, "right": calls == results.labels}
    )
    counts = cases.groupby(["label", "diagnosis"])["right"].agg(["sum", "size"]).reset_index()
    show_table(
        [
            {
                "Diagnosis": name,
                "Class": model.card.classes[label],
                "Right": f"{right} of {size} ({right / size:.0%})",
            }
            for label, name, right, size in counts.itertuples(index=False)
        ]
    )
    answers = model.held_out_answers
    sure = answers >= 0
    rest = (
        f", and is right in {(answers == results.labels)[sure].mean():.0%} of the rest"
        if sure.any()
        else ""
    )
    st.caption(f"In use it answers *uncertain* for {1 - sure.mean():.0%} of these cases{rest}.")


@st.fragment
def _show_threshold(model: AnyClassifier, label: int) -> None:
    positive, scores = get_curve_data(model, label)
    st.markdown("**In your own practice**")
    name = escape_markdown(model.card.classes[label])
    threshold = st.slider(f"Call it {name} from a probability of", 0, 100, 50, format="%d%%") / 100
    prevalence = st.slider(
        f"Share of your cases that are {name}",
        1,
        99,
        int(np.clip(100 * positive.mean(), 1, 99)),
        format="%d%%",
    )
    sensitivity, specificity = (
        (scores[positive] >= threshold).mean(),
        (scores[~positive] < threshold).mean(),
    )
    figures = (
        sensitivity,
        specificity,
        *compute_predictive_values(sensitivity, specificity, prevalence / 100),
    )
    titles = ("Sensitivity", "Specificity", "Right when positive", "Right when negative")
    for column, title, figure in zip(st.columns(4), titles, figures, strict=True):
        column.metric(title, None if figure is None else f"{figure:.0%}")
    st.caption(
        "The last two are the positive and negative predictive values. A threshold picked on "
        "these cases looks better here than it will on new ones."
    )
