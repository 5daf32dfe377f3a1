"""The view that only a deep model has."""

import numpy as np
import pandas as pd
import streamlit as st

from pages.components.charts import show_chart
from pages.components.tables import show_table
from thyroboard.estimators.image_models import DeepModel
from thyroboard.plotting.charts import plot_epochs
from thyroboard.plotting.performance import plot_confusion


def show_by_class(model: DeepModel) -> None:
    results, classes = model.results, model.card.classes
    tables = {"Whole images": results.image_counts, "Patches": results.patch_counts}
    counts = {title: table for title, table in tables.items() if table is not None}
    columns = {
        title: [
            f"{right:,} of {size:,} ({right / max(size, 1):.0%})"
            for right, size in zip(
                [*table.diagonal(), table.trace(), table.sum(axis=1).max()],
                [*table.sum(axis=1), table.sum(), table.sum()],
                strict=True,
            )
        ]
        for title, table in counts.items()
    }
    left, right = st.columns(2, gap="large")
    with left:
        show_table(
            pd.DataFrame({"Right": [*classes, "All", "Always the commonest class"]} | columns)
        )
    with right.container(gap=None):
        title, table = list(counts.items())[-1]
        st.markdown(f"**{title}: calls against the truth**")
        show_chart(plot_confusion(table, classes), "patch-confusion", "Calls against the truth")
    if results.losses:
        training, validation = zip(*results.losses, strict=True)
        curves, kept = (
            {"Training": training, "Validation": validation},
            int(np.argmin(validation)) + 1,
        )
        with left:
            show_chart(
                plot_epochs(curves, "Loss of the final network", kept), "losses", "Loss by epoch"
            )
