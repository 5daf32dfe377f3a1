"""The user's own panel of readers."""

import pandas as pd
import streamlit as st

from pages.components.charts import show_chart
from pages.components.tables import show_table
from pages.components.text import escape_markdown
from thyroboard.agreement.panel import (
    NOT_TESTED,
    TITLES,
    ModelRater,
    compare_with_readers,
    compute_accuracy_by_agreement,
    compute_majority_fractions,
    compute_pairwise_kappas,
    compute_panel_statistics,
    get_reference_standard,
    is_simulated,
    list_panel_notices,
    rank_readers,
)
from thyroboard.agreement.published import get_kappa_band
from thyroboard.agreement.ratings import Ratings
from thyroboard.errors import InputError
from thyroboard.plotting.agreement import (
    plot_accuracy_by_agreement,
    plot_majority_fractions,
    plot_pairwise_kappas,
    plot_reader_ranking,
)


def show_statistics(ratings: Ratings) -> None:
    statistics = compute_panel_statistics(ratings)
    for column, (name, figure) in zip(
        st.columns(len(statistics), gap="xsmall"), statistics.items(), strict=True
    ):
        form = ".2f" if name.endswith("kappa") else ".0%"
        notes = [get_kappa_band(figure.value)] * name.endswith("kappa")
        notes += [] if figure.low is None else [f"{figure.low:z{form}} to {figure.high:z{form}}"]
        with column.container(border=True, gap=None, height="stretch"):
            st.metric(TITLES[name], f"{figure.value:z{form}}")
            st.caption(" · ".join(notes))
    if notices := list_panel_notices(ratings):
        st.info(escape_markdown(" ".join(notices)))


def show_charts(ratings: Ratings, rater: ModelRater | None) -> None:
    charts = {}
    if standings := rank_readers(ratings, rater):
        charts["Each against the others"] = plot_reader_ranking(
            standings, rater.name if rater else None
        )
    if ratings.readers:
        charts["Reader by reader"] = plot_pairwise_kappas(compute_pairwise_kappas(ratings, rater))
    charts["Each case's majority"] = plot_majority_fractions(
        ratings.cases, compute_majority_fractions(ratings)
    )
    if rater and len(curve := compute_accuracy_by_agreement(ratings, rater)):
        charts["Accuracy as readers agree more (Böhland's Figure 9)"] = plot_accuracy_by_agreement(
            curve
        )
    columns = st.columns(2, gap="large")
    for position, (title, figure) in enumerate(charts.items()):
        with columns[position % 2].container(gap=None):
            st.markdown(f"**{title}**")
            show_chart(figure, f"readers-{position}", title)
    if rater:
        truth = (
            "the readers' majority"
            if get_reference_standard(ratings, rater) is None
            else "the reference standard"
        )
        st.caption(
            f"Accuracy is against {truth}. The readers' majority share is not an accuracy, so "
            "it is no like-for-like bar."
        )


def show_comparison(ratings: Ratings, rater: ModelRater) -> None:
    """Show the model beside each reader. A test against simulated readers would mean nothing."""
    st.subheader("The model against each reader", anchor=False)
    try:
        contrasts = compare_with_readers(ratings, rater)
    except InputError as error:
        st.caption(str(error))
        return
    is_tested = not is_simulated(ratings, rater)
    rows: dict[str, dict[str, str]] = {}
    for c in contrasts:
        form = ".2f" if c.measure == "AUC" else ".0%"
        title = c.measure[0].upper() + c.measure[1:]
        text = f"{c.of_reader.value:{form}}, model {c.of_model.value:{form}}"
        cells = rows.setdefault(c.reader, {"Reader": c.reader})
        cells[title] = f"{text} (p {c.p_text})" if is_tested else text
    show_table(pd.DataFrame(rows.values()))
    if not is_tested:
        st.caption(NOT_TESTED)
        return
    st.caption(
        "As in Shin 2020: GEE for the percentages and Obuchowski's test for the AUC, both "
        "clustered "
        "by patient and neither corrected for the number of tests. A reader's AUC rests on one "
        "yes-or-no call, which favours a model that gives probabilities."
    )
