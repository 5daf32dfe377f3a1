"""The Laboratory page: the track record, default models and reference directories."""

import streamlit as st

from pages.components.laboratory.models import show_library_models
from pages.components.laboratory.references import show_references
from pages.components.laboratory.track_record import show_track_records
from pages.components.upload import show_queued_errors
from pages.server.access import is_visitor
from pages.state.draft import Draft

draft = Draft.open_page("laboratory")
with st.container():
    show_queued_errors()
show_track_records()
if not is_visitor():
    show_library_models()
    show_references(draft)
