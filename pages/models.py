"""The Models page: how good a model is, and how it behaves."""

from functools import partial

import streamlit as st

from pages.components.models.bundled import show_bundled_card
from pages.components.models.card import has_same_question
from pages.components.models.classifier import show_classifier
from pages.components.models.detector import show_detector
from pages.components.prediction import get_model_titles
from pages.components.recovery import show_unreadable_models
from pages.components.tables import show_csv_download
from pages.components.tabs import show_tabs
from pages.components.upload import show_file_drop, show_queued_errors
from pages.server.access import CLOSED, is_visitor
from pages.state.draft import Draft
from thyroboard.estimators.image_models import Detector
from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.serialization import SUFFIX, AnyModel, encode_model, load_any
from thyroboard.probing.bundled_cards import list_bundled_cards
from thyroboard.registry import add_model, delete_model, list_models, open_model
from thyroboard.schema.assessment import Basis
from thyroboard.training.links import build_feature_table, build_held_out_table

draft = Draft.open_page("models")
paths = {model.digest: path for path, model in list_models().items()}
models = {digest: open_model(path) for digest, path in paths.items()}
# A bundled card's key is its model's digest or, if it is no trained model's, its directory's name.
digests = {path.name: digest for digest, path in paths.items() if path.is_dir()}
cards = {digests.get(card.id, card.id): card for card in list_bundled_cards()}
titles = {key: card.title for key, card in cards.items()} | get_model_titles(models.values())
generated = [key for key, model in models.items() if model.card.basis is Basis.GENERATED]
keys = sorted(dict.fromkeys([*models, *cards]), key=generated.__contains__)


def accept_model(content: bytes, _name: str) -> None:
    added = load_any(content)
    if added.digest not in models:
        add_model(added)
    draft.set_values(shown=added.digest)


def show_downloads(model: AnyModel) -> None:
    stem = f"{paths[model.digest].stem}-{model.digest[:8]}"
    st.download_button(
        "The model, for a colleague",
        lambda: encode_model(model),
        stem + SUFFIX,
        on_click="ignore",
        icon=":material/download:",
    )
    if not isinstance(model, Detector):
        st.caption(
            "It holds each case's measurements, but no names and no images. The tables below "
            "do name patients."
        )
        held_out = partial(build_held_out_table, model)
        show_csv_download("Folds and held-out predictions", held_out, f"{stem}.held-out.csv")
    if isinstance(model, TabularModel):
        features = partial(build_feature_table, model)
        show_csv_download("The cohort's features", features, f"{stem}.features.csv")


show_queued_errors()
show_unreadable_models()
key = draft.get_value("shown") if draft.get_value("shown") in keys else keys[0]
model, path = models.get(key), paths.get(key)
with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
    st.selectbox(
        "Model",
        keys,
        keys.index(key),
        titles.__getitem__,
        label_visibility="collapsed",
        key=f"model-{key}",
        on_change=lambda: draft.set_values(shown=st.session_state[f"model-{key}"]),
    )
    with st.popover("Download", icon=":material/download:", disabled=model is None):
        if model:
            show_downloads(model)
    with st.popover("Add a model", icon=":material/upload:", key=f"add-{len(models)}"):
        if is_visitor():
            st.markdown(CLOSED)
        else:
            show_file_drop("A colleague's model file", accept_model, "model-file")
    is_bundled = path is None or path.is_dir()
    with st.popover("Delete", icon=":material/delete:", disabled=is_bundled, key=f"delete-{key}"):
        st.button("Delete this model for good", type="primary", on_click=delete_model, args=(path,))

if model is None or path is None:
    st.subheader(cards[key].title, anchor=False)
    show_bundled_card(cards[key])
    st.stop()

if isinstance(model, Detector):
    views = show_detector(model, path)
else:
    others = {
        titles[digest]: other
        for digest, other in models.items()
        if digest != key and not isinstance(other, Detector) and has_same_question(model, other)
    }
    views = show_classifier(model, path, others)
if key in cards:
    views["Data and limits"] = partial(show_bundled_card, cards[key])
if is_visitor():  # it would read this computer's folders
    del views["Another cohort"]
title, tab = show_tabs(views, "view", bind="query-params")
with tab:
    views[title]()
