"""Choosing a smear's stain."""

import streamlit as st

from pages.state.draft import Draft
from thyroboard.cytology.fields import STAINS, Stain


def choose_stain(draft: Draft) -> None:
    def apply_choice(stain: Stain) -> None:
        draft.update_settings("the stain", stain=stain)

    st.segmented_control(
        "Stain",
        list(STAINS),
        format_func=STAINS.__getitem__,
        required=True,
        width="stretch",
        label_visibility="collapsed",
        **draft.bind_widget("stain", draft.study.settings.get("stain"), apply_choice),
    )
