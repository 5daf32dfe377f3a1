"""The offer of a model from the library as the laboratory's default."""

import streamlit as st

from pages.components.text import escape_markdown
from thyroboard.cases.default_models import delete_default_model, list_default_models
from thyroboard.estimators.serialization import AnyModel
from thyroboard.laboratory.api import set_default_model
from thyroboard.laboratory.comparison import load_comparison
from thyroboard.modality import MODALITIES
from thyroboard.registry import list_models
from thyroboard.schema.assessment import Basis


def show_default_offer(model: AnyModel, key: str) -> None:
    """Show how `model` compared with the bundled rule and, if it won, the offer of a default."""
    comparison = load_comparison(model)
    if comparison is None:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        summary = comparison.format_summary()
        scope = " for generated inputs" if model.card.basis is Basis.GENERATED else ""
        if model.digest in {default.digest for default in list_default_models()}:
            st.markdown(f"{summary} **It is the default{scope}.**", width="stretch")
            st.button("Stop using it", key=key, on_click=delete_default_model, args=(model,))
            return
        st.markdown(summary, width="stretch")
        if not comparison.decline_reason:
            label = f"Make it the default{scope}"
            st.button(label, key=key, on_click=set_default_model, args=(model,))


def show_library_models() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Models from your library", anchor=False, width="stretch")
        st.page_link("pages/train.py", label="Train one", icon=":material/arrow_forward:")
    models = {model.digest: model for model in list_models().values() if load_comparison(model)}
    for digest, model in models.items():
        with st.container(border=True, gap="xxsmall"):
            title = MODALITIES[model.card.modality].title
            st.markdown(f"**{escape_markdown(model.card.name)}** · {title}")
            show_default_offer(model, f"default-{digest}")
    if not models:
        st.caption("A model that beats the bundled rule on held-out patients can become a default.")
