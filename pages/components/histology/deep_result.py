"""A deep model's answer, beside the answers that come from nuclear features."""

import streamlit as st

from pages.components.histology.state import get_model_prediction
from pages.components.prediction import format_probability, get_model_titles, show_model_card
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.estimators.image_models import DeepModel
from thyroboard.estimators.model import TabularModel
from thyroboard.histology.analysis import compare_predictions, score_predictions
from thyroboard.histology.deep.inference import CAPSULE
from thyroboard.histology.fields import SectionAnalysis
from thyroboard.registry import list_models
from thyroboard.schema.assessment import Prediction


def show_deep_result(
    draft: Draft,
    reading: SectionAnalysis,
    deep: DeepModel,
    prediction: Prediction,
    beside: TabularModel | None,
) -> None:
    show_model_card(deep, prediction)
    if prediction.answer:
        st.caption(CAPSULE)
    if not (lead := reading.lead) or not lead.score:
        return
    if beside:
        other, name = get_model_prediction(beside, draft.study, reading), "the feature model"
        fractions = other.probabilities or {}
        detail = (
            f" ({format_probability(fractions[other.answer])})" if other.answer in fractions else ""
        )
    else:
        other, name = score_predictions(lead.score)[0], "the nuclear score"
        detail = f" ({lead.score.text} of 3)"
    with st.container(border=True, gap="xsmall", key="beside"):
        with st.container(horizontal=True, vertical_alignment="center"):
            _choose_companion_model(draft, beside)
            answer = (
                f"**{escape_markdown(other.answer)}**{detail}"
                if other.answer
                else escape_markdown(other.reason or "")
            )
            st.markdown(f"{answer} :violet-badge[Basis: {other.basis}]", width="stretch")
        if compared := compare_predictions(prediction, other, name):
            at_odds, sentence = compared[0], escape_markdown(compared[1])
            st.markdown(f":orange[**They disagree.** {sentence}]" if at_odds else sentence)


def _choose_companion_model(draft: Draft, beside: TabularModel | None) -> None:
    models = [m for m in list_models().values() if isinstance(m, TabularModel)]
    titles = {"": "Nuclear score"} | get_model_titles(
        m for m in models if m.card.modality == "histology"
    )
    st.selectbox(
        "Beside it, from nuclear features",
        list(titles),
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        width=180,
        **draft.bind_widget(
            "beside-model",
            beside.digest if beside else "",
            lambda digest: draft.update_settings("the choice of model", beside=digest or None),
        ),
    )
