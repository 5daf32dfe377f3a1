"""The cases that a model got most wrong while they were held out."""

import numpy as np
import streamlit as st

from pages.components.models.images import show_missing_images, show_open_button, show_thumbnail
from pages.components.prediction import format_probability, show_model_waterfall
from pages.components.text import escape_markdown
from thyroboard.estimators.image_models import TIE, AnyClassifier, DeepModel
from thyroboard.estimators.model import HeldOut, TabularModel
from thyroboard.explain.shapley import predict_case
from thyroboard.probing.case_images import render_thumbnails
from thyroboard.training.links import load_links

_SHOWN_COUNT, _COLUMN_COUNT = 10, 5
_ORDER = "The worst first, with the probability given while each was held out"


def list_worst_cases(results: HeldOut) -> list[int]:
    of_truth = results.probabilities[np.arange(len(results.labels)), results.labels]
    order = np.argsort(of_truth)
    return order[(results.calls != results.labels)[order]][:_SHOWN_COUNT].tolist()


def show_mistakes(model: AnyClassifier) -> None:
    names = load_links(model).cases
    titles = {i: _describe_mistake(model, i, names[i]) for i in list_worst_cases(model.results)}
    if not titles:
        st.markdown("The model made no mistake on its held-out cases.")
    elif isinstance(model, TabularModel):
        _show_explained_mistake(model, titles)
    else:
        _show_gallery(model, titles)


def _describe_mistake(model: AnyClassifier, index: int, name: str) -> str:
    results, call = model.results, model.results.calls[index]
    probability = format_probability(results.probabilities[index, call])
    outcome = f"called {escape_markdown(model.card.classes[call])} ({probability})"
    if isinstance(model, DeepModel) and model.results.winners[index] == TIE:
        outcome = "a tie"
    return f"**{escape_markdown(name)}**, {escape_markdown(results.diagnoses[index])}: {outcome}"


def _show_gallery(model: AnyClassifier, titles: dict[int, str]) -> None:
    thumbnails = render_thumbnails(model, list(titles))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"{_ORDER}.")
        if not thumbnails:
            show_missing_images(model)
    for position, (index, title) in enumerate(titles.items()):
        if position % _COLUMN_COUNT == 0:
            columns = st.columns(_COLUMN_COUNT)
        with columns[position % _COLUMN_COUNT].container(
            border=True, gap="xsmall", height="stretch"
        ):
            if index in thumbnails:
                show_thumbnail(thumbnails[index], 170)
            st.markdown(title)
            if index in thumbnails:
                show_open_button(model, index)


def _show_explained_mistake(model: TabularModel, titles: dict[int, str]) -> None:
    list_column, image_column, chart_column = st.columns([32, 18, 50], gap="medium")
    index = list_column.radio(_ORDER, list(titles), format_func=titles.__getitem__)
    with image_column:
        if jpeg := render_thumbnails(model, [index]).get(index):
            show_thumbnail(jpeg, 224)
            show_open_button(model, index)
        else:
            show_missing_images(model)
    with chart_column:
        row = model.results.rows[index]
        prediction = predict_case(model, row, check_novelty=False)
        assert prediction.explanation
        st.markdown(
            f"Having trained on it, the final model gives a "
            f"{escape_markdown(prediction.explanation.scale)} of "
            f"**{format_probability(prediction.explanation.output)}**."
        )
        show_model_waterfall(model, prediction, row, has_counterfactuals=False)
