"""Which trained model, if any, a page's draft uses."""

from dataclasses import replace

import streamlit as st

from pages.components.prediction import get_model_titles
from pages.state.draft import Draft
from thyroboard.cases.default_models import apply_default_model
from thyroboard.estimators.serialization import AnyModel
from thyroboard.registry import list_models
from thyroboard.schema.study import Study

_DEFAULT_APPLIED = "default model applied"


def get_chosen_model[Kind: AnyModel](study: Study, kind: type[Kind]) -> Kind | None:
    return find_model_by_digest(study.model_digest, kind)


def find_model_by_digest[Kind: AnyModel](digest: str | None, kind: type[Kind]) -> Kind | None:
    models = list_models().values() if digest else ()
    return next((m for m in models if isinstance(m, kind) and m.digest == digest), None)


def select_default_model(draft: Draft, modality: str) -> None:
    """Give a new patient the laboratory's default model, once, so that the user can change it."""
    study = draft.study
    if draft.get_value(_DEFAULT_APPLIED) or not (study.sources or study.texts):
        return
    draft.set_values(**{_DEFAULT_APPLIED: True})
    if not (study.origin or study.model_digest) and apply_default_model(modality, study)[1]:
        draft.edit(lambda latest: apply_default_model(modality, latest)[0])
        st.rerun()


def choose_model(draft: Draft, modality: str, without: str, width_px: int = 220) -> None:
    select_default_model(draft, modality)
    offered = [model for model in list_models().values() if model.card.modality == modality]
    titles = {"": without} | get_model_titles(offered)
    current = draft.study.model_digest if draft.study.model_digest in titles else ""

    def apply_choice(digest: str) -> None:
        draft.edit(lambda study: replace(study, model_digest=digest or None), "the choice of model")

    if offered:
        st.selectbox(
            "Trained model",
            list(titles),
            format_func=titles.__getitem__,
            label_visibility="collapsed",
            width=width_px,
            **draft.bind_widget("model", current, apply_choice),
        )
