"""The clickable map of a model's cases, and its errors by subgroup."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
import streamlit as st

from pages.components.models.images import show_missing_images, show_open_button, show_thumbnail
from pages.components.models.new_case import get_typed_case
from pages.components.prediction import format_probability
from pages.components.tables import show_table
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.estimators.image_models import AnyClassifier
from thyroboard.estimators.model import TabularModel
from thyroboard.modality import MODALITIES, get_modality
from thyroboard.plotting.charts import AWAY, SERIES, TOWARDS
from thyroboard.plotting.cohort_map import plot_cohort_map
from thyroboard.probing import cohort_map
from thyroboard.probing.case_images import render_thumbnails
from thyroboard.probing.cohort_map import CASE, CLASS, OUTCOME, CohortMap, X, Y
from thyroboard.summary import to_sentence_case

_OUTCOME_COLOURS = {
    cohort_map.NOT_HELD_OUT: "rgba(138, 145, 156, 0.3)",
    cohort_map.RIGHT: AWAY,
    cohort_map.WRONG: TOWARDS,
}
_MAP_THUMBNAIL_COUNT = 16


def show_cohort_map(model: AnyClassifier) -> None:
    cohort, key = cohort_map.build_cohort_map(model), model.digest[:16]
    map_column, case_column = st.columns([62, 38], gap="medium")
    with map_column.container(horizontal=True, vertical_alignment="center"):
        column = st.selectbox(
            "Colour by",
            cohort.attribute_names,
            format_func=lambda name: f"Colour by {name}",
            label_visibility="collapsed",
            key=f"colour-{key}",
            width=360,
        )
        has_thumbnails = model.card.modality in MODALITIES and st.toggle("Thumbnails")
    points = cohort.cases[[X, Y, CASE, column]].set_axis(["x", "y", "name", "value"], axis=1)
    points = points.dropna(subset="x")
    if points.empty:
        map_column.markdown("This model's example patches stayed on the computer that trained it.")
    else:
        patient = _locate_patient(model, cohort)
        selected_index = st.session_state.get(f"selected-{key}")
        if selected_index is None and patient is not None:
            selected_index = int(((points[["x", "y"]] - patient) ** 2).sum(axis=1).idxmin())
        with map_column:
            spread = _select_spread_points(points) if has_thumbnails else []
            with st.spinner("Reading the images…"):
                thumbnails = render_thumbnails(model, spread)
            colours = select_colours(column, model.card.classes)
            figure = plot_cohort_map(points, colours, selected_index, patient, thumbnails)
            st.plotly_chart(
                figure,
                key=f"map-{key}",
                on_select=lambda: _store_selection(key),
                selection_mode="points",
                alt="A map of the model's cases",
                config={"displayModeBar": False},
            )
            st.caption(
                f"The two principal components of what the model sees hold "
                f"{cohort.variance_fraction:.0%} of its variance, so cases that are near here can "
                "still differ."
            )
        with case_column.container(border=True, gap="xsmall", key="map-case"):
            if selected_index is None:
                st.markdown("Click a point to see its case.")
                if has_thumbnails and not thumbnails:
                    show_missing_images(model)
            else:
                _show_case(model, cohort, selected_index)
    with case_column:
        _show_subgroup_errors(model, "diagnosis" if column == OUTCOME else column)


def select_colours(column: str, classes: Sequence[str]) -> dict[str, str]:
    """Return the fixed colours of `column`'s values. A class keeps its colour in the other tabs."""
    if column == CLASS:
        return dict(zip(classes, cycle(SERIES)))
    return _OUTCOME_COLOURS if column == OUTCOME else {}


def _store_selection(key: str) -> None:
    for point in st.session_state[f"map-{key}"].selection.points:
        if (index := int(np.ravel(point["customdata"])[0])) >= 0:
            st.session_state[f"selected-{key}"] = index


def _locate_patient(model: AnyClassifier, cohort: CohortMap) -> np.ndarray | None:
    """Return the position of the patient on the modality's page, or else of the typed case."""
    vector = None
    if model.card.modality in MODALITIES:
        study = Draft.of(model.card.modality).study
        with st.spinner("Placing the open patient…"):
            vector = get_modality(model.card.modality).embed_study(study, model)
    if vector is None and isinstance(model, TabularModel):
        case = get_typed_case(model)
        if not case.decline_reason and not np.isnan(case.row).all():
            vector = case.row
    return None if vector is None else cohort.project(vector)


def _select_spread_points(points: pd.DataFrame) -> list[int]:
    """Select points by farthest-point sampling, so that their thumbnails hardly overlap."""
    positions = points[["x", "y"]].to_numpy()
    positions = positions / np.ptp(positions, axis=0).clip(1e-9)
    selected = [int(np.linalg.norm(positions - positions.mean(axis=0), axis=1).argmin())]
    distances = np.linalg.norm(positions - positions[selected[0]], axis=1)
    while len(selected) < _MAP_THUMBNAIL_COUNT and distances.max() > 0:
        selected.append(int(distances.argmax()))
        distances = np.minimum(
            distances, np.linalg.norm(positions - positions[selected[-1]], axis=1)
        )
    return points.index[selected].tolist()


def _show_case(model: AnyClassifier, cohort: CohortMap, index: int) -> None:
    case, results = cohort.cases.loc[index], model.results
    outcome = "It was not held out, so it has no test result."
    if index < len(results.labels):
        call = results.calls[index]
        outcome = (
            f"Held out, it was called {escape_markdown(model.card.classes[call])} "
            f"({format_probability(results.probabilities[index, call])}): **{case[OUTCOME]}**."
        )
    jpeg = render_thumbnails(model, [index]).get(index)
    with st.container(horizontal=True):
        if jpeg:
            show_thumbnail(jpeg, 150)
        with st.container(gap="xsmall"):
            name, diagnosis = escape_markdown(case[CASE]), escape_markdown(case["diagnosis"])
            st.markdown(f"**{name}**, {diagnosis}. {outcome}")
            if jpeg:
                show_open_button(model, index)
            else:
                show_missing_images(model)


def _show_subgroup_errors(model: AnyClassifier, column: str) -> None:
    rows = []
    for row in cohort_map.compute_subgroup_errors(model, column).itertuples():
        rate = f"{row.error_rate:.0%} ({row.low:.0%} to {row.high:.0%})"
        cells = {
            to_sentence_case(column): row.subgroup,
            "Wrong": f"{row.error_count:,} of {row.case_count:,}",
            "Error rate": rate,
        }
        if column not in (CLASS, "diagnosis"):  # within one class the baseline is never wrong
            cells["By the commonest class"] = f"{row.majority_error_rate:.0%}"
        rows.append(cells)
    st.markdown("**Held-out errors**, with 95% intervals")
    show_table(rows)
