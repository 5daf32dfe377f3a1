"""The images of a model's cases: where they are, and opening one on its own page."""

from collections.abc import Callable

import streamlit as st

from pages.components.reference_scans import show_reference_directory_picker
from pages.components.text import escape_markdown
from pages.server.access import is_visitor
from pages.state.draft import Draft
from thyroboard.errors import InputError
from thyroboard.estimators.image_models import AnyClassifier
from thyroboard.estimators.serialization import AnyModel
from thyroboard.io.images import encode_data_url
from thyroboard.modality import MODALITIES
from thyroboard.probing.case_images import is_from_reference_set, load_case_study
from thyroboard.schema.study import Study


def show_thumbnail(jpeg: bytes, width_px: int, caption: str | None = None) -> None:
    st.image(encode_data_url(jpeg, "jpeg"), caption, width=width_px, alt="An image of this case")


def show_missing_images(model: AnyClassifier) -> None:
    """Say why a model's images cannot be shown, and ask for a public data set's directory."""
    if model.card.modality not in MODALITIES:
        return
    if not is_from_reference_set(model) or is_visitor():
        st.caption("This case has no images on this computer.")
        return
    show_reference_directory_picker("Show the scans")


def show_open_button(model: AnyClassifier, index: int) -> None:
    show_page_button(
        model, "Open its images", f"open-{index}", lambda: load_case_study(model, index)
    )


def show_page_button(
    model: AnyModel, label: str, key: str, load_study: Callable[[], Study | None]
) -> None:
    """Show a button that opens the study from `load_study` on the page of the model's modality."""
    modality = model.card.modality
    draft = Draft.of(modality)
    if draft.has_unsaved_work:
        label += f", discarding the unsaved patient on the {MODALITIES[modality].title} page"
    if not st.button(label, key=key):
        return
    try:
        study = load_study()
    except InputError as error:
        st.error(f"Its images have moved or changed since training. {escape_markdown(str(error))}")
        return
    if study is None:
        st.error("Its images are not on this computer.")
        return
    draft.start_new(study)
    st.switch_page(f"pages/{modality}.py")
