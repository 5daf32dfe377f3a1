"""Choosing, adding and removing fields and controls."""

from functools import partial

import streamlit as st

from pages.components.fields.state import FieldReceiver, remove_source
from pages.components.fields.toolbar import choose_field, show_common_buttons
from pages.components.histology.downloads import LABELS
from pages.components.histology.state import add_control, get_models, set_control
from pages.components.model_choice import choose_model
from pages.components.upload import show_file_drop
from pages.state.draft import Draft
from thyroboard.histology.fields import SectionAnalysis, SectionField


def show_toolbar(draft: Draft, reading: SectionAnalysis) -> SectionField:
    """Show the toolbar, and return the selected field."""
    fields = reading.fields
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        notes = [" (control)" * field.is_control for field in fields]
        first = (reading.lead or fields[0]).source
        field = fields[choose_field(draft, [field.source for field in fields], notes, first)]
        digest = field.source.digest
        choose_model(draft, "histology", "Nuclear score only")
        with st.popover(
            "Images",
            icon=":material/add_photo_alternate:",
            key=draft.get_key(f"images-{len(fields)}"),
        ):
            show_file_drop("More fields of this tumour", FieldReceiver(draft), "more")
            show_file_drop(
                "A control: this patient's normal follicles",
                partial(add_control, FieldReceiver(draft)),
                "control",
            )
            with st.container(horizontal=True):
                st.button(
                    "Use this image as " + ("tumour" if field.is_control else "the control"),
                    on_click=set_control,
                    args=(draft, digest, not field.is_control),
                )
                st.button("Remove this image", on_click=remove_source, args=(draft, digest))
        show_common_buttons("histology", draft, field.source, LABELS, get_models(draft.study))
    return field
