"""Choosing a field, and the buttons that end the toolbar."""

from collections.abc import Mapping, Sequence

import streamlit as st

from pages.components.case.saving import save_to_case
from pages.components.draft_controls import show_new_patient_menu, show_undo_buttons
from pages.components.fields.scale import show_scale_menu
from pages.components.fields.scene import build_url
from pages.components.text import truncate_text
from pages.state.draft import Draft
from thyroboard.cases.schema import Kind
from thyroboard.estimators.serialization import AnyModel
from thyroboard.schema.source import Source


def choose_field(
    draft: Draft, sources: Sequence[Source], notes: Sequence[str], first: Source
) -> int:
    """Show the image selector, and return the index of the selected source."""
    labels = {
        source.digest: f"{number}. {truncate_text(source.name, 44)}{note}"
        for number, (source, note) in enumerate(zip(sources, notes, strict=True), start=1)
    }
    if draft.view.get("source") not in labels:
        draft.update_view(source=first.digest)
    shown = draft.view.get("source", first.digest)
    # The key follows the labels, or the box would keep showing one whose note has changed.
    chosen = st.selectbox(
        "Image",
        list(labels),
        format_func=labels.__getitem__,
        label_visibility="collapsed",
        **draft.bind_widget(
            f"field-{hash(tuple(labels.values()))}",
            shown,
            lambda digest: draft.update_view(source=digest),
        ),
    )
    return list(labels).index(chosen)


def show_common_buttons(
    page: Kind,
    draft: Draft,
    source: Source,
    downloads: Mapping[str, str],
    models: Sequence[AnyModel | None],
) -> None:
    show_scale_menu(draft, source)
    show_undo_buttons(draft)
    with st.popover("Download", icon=":material/download:"):
        for name, label in downloads.items():
            st.link_button(label, build_url(page, source, f"downloads/{name}"), type="tertiary")
    save_to_case(draft, page, models)
    show_new_patient_menu(draft, "New patient", "these images and corrections")
