"""Choosing, adding and removing smear fields."""

import streamlit as st

from pages.components.cytology.downloads import LABELS, TRAINING_SET
from pages.components.fields.state import FieldReceiver, remove_source
from pages.components.fields.toolbar import choose_field, show_common_buttons
from pages.components.model_choice import choose_model
from pages.components.upload import show_file_drop
from pages.state.draft import Draft
from thyroboard.cytology.analysis import SmearAnalysis
from thyroboard.cytology.fields import SmearField


def show_toolbar(draft: Draft, reading: SmearAnalysis) -> SmearField:
    """Show the toolbar, and return the selected field."""
    fields = reading.fields
    notes = [" (cannot assess)" if f.rejection else " (reviewed)" * f.signed_off for f in fields]
    first = next((f for f in fields if not (f.rejection or f.signed_off)), fields[0])
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        field = fields[choose_field(draft, [field.source for field in fields], notes, first.source)]
        choose_model(draft, "cytology", "The shipped groove score")
        with st.popover(
            "Images",
            icon=":material/add_photo_alternate:",
            key=draft.get_key(f"images-{len(fields)}"),
        ):
            show_file_drop(
                "More fields of this nodule, in the same stain", FieldReceiver(draft), "more"
            )
            st.button(
                "Remove this image", on_click=remove_source, args=(draft, field.source.digest)
            )
        any_reviewed = any(field.signed_off for field in fields)
        offered = {n: label for n, label in LABELS.items() if any_reviewed or n != TRAINING_SET}
        show_common_buttons("cytology", draft, field.source, offered, [reading.detector])
    return field
