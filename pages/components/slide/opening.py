"""Choosing a slide."""

from pathlib import Path

import streamlit as st

from pages.components.directories import choose_directory
from pages.components.slide import state
from pages.components.text import escape_markdown
from pages.components.upload import queue_error, show_file_drop
from pages.server import access
from pages.state.draft import Draft
from thyroboard.errors import InputError
from thyroboard.io.slides import SLIDE_SUFFIXES
from thyroboard.microscopy.modality import list_microscopy_modalities
from thyroboard.synthetic.histology import ensure_example_slide

_KINDS = {name: one.slide_title for name, one in reversed(list_microscopy_modalities().items())}


def choose_slide(draft: Draft) -> None:
    st.header("Where on the slide is it?", anchor=False)
    kind = st.segmented_control(
        "The slide is an",
        list(_KINDS),
        default=state.DEFAULT_KIND,
        required=True,
        format_func=_KINDS.__getitem__,
        key=draft.get_key("new-kind"),
    )

    def apply_choice(path: Path) -> None:
        try:
            state.open_path(draft, path, kind=kind)
        except InputError as error:
            queue_error(f"**{escape_markdown(path.name)}**: {escape_markdown(str(error))}")

    def accept_upload(content: bytes, name: str) -> None:
        state.open_upload(draft, content, name, kind)

    if not access.is_visitor():
        label = (
            "A slide on this computer: SVS, NDPI, MRXS, BIF, DICOM or TIFF. It is opened in place."
        )
        choose_directory(apply_choice, "slide", label, SLIDE_SUFFIXES)
    show_file_drop(
        "Or upload one that is a single file", accept_upload, "slide-file", several=False
    )
    if st.button("Open an example", type="primary"):
        with st.spinner("Drawing the example…"):
            state.open_path(draft, ensure_example_slide(), "Generated: a nodule in bland thyroid")
        st.rerun()
    st.caption("Generated, not a patient: a PTC-like nodule, a pen stroke and a blurred patch.")


def show_kind_box(draft: Draft, settings: state.SlideSettings) -> None:
    def apply_choice(kind: str) -> None:
        draft.update_settings("the kind of slide", kind=kind)

    st.selectbox(
        "Kind of slide",
        list(_KINDS),
        format_func=_KINDS.__getitem__,
        label_visibility="collapsed",
        width=140,
        **draft.bind_widget("kind", settings.kind, apply_choice),
    )
