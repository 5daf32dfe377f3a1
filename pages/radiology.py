"""The Radiology report page: each nodule's descriptors, and the guidelines' advice."""

import streamlit as st

from pages.components.agreement_panel import show_agreement_panel
from pages.components.case.saving import save_to_case
from pages.components.draft_controls import show_new_patient_menu, show_undo_buttons
from pages.components.prediction import show_cannot_assess
from pages.components.radiology import result
from pages.components.radiology.form import (
    select_nodule_study,
    show_add_nodule_button,
    show_nodule_form,
)
from pages.components.radiology.opening import request_radiology_report
from pages.components.report.toolbar import choose_text
from pages.components.text import escape_markdown
from pages.components.ultrasound.readers import show_reader_spread
from pages.components.upload import show_queued_errors
from pages.state.draft import Draft
from thyroboard.agreement.published import get_published_figures
from thyroboard.errors import InputError
from thyroboard.ultrasound.radiology.analysis import (
    RadiologySettings,
    check_suitability,
    read_nodules,
)
from thyroboard.ultrasound.radiology.parsing import parse_radiology_report
from thyroboard.ultrasound.radiology.ranges import compute_score_range

draft = Draft.open_page("radiology")
with st.container():
    show_queued_errors()
if not (study := draft.study).texts:
    request_radiology_report(draft)
    st.stop()

with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
    source = choose_text(draft)
    show_undo_buttons(draft)
    saving = st.container(horizontal=True, gap="xsmall", width="content")
    show_new_patient_menu(draft, "New report", "this text and its corrections")
try:
    report = parse_radiology_report(source.content)
except InputError as error:
    st.error(escape_markdown(str(error)))
    st.stop()

text_column, result_column = st.columns([42, 58])
reading = None
with result_column.container(gap="xsmall"):
    settings = RadiologySettings(**study.settings)
    if reason := check_suitability(report, bool(settings.entries)):
        with st.container(border=True, key="result"):
            show_cannot_assess(reason)
        if not check_suitability(report, has_added_nodule=True):
            show_add_nodule_button(draft, [])
    else:
        readings = read_nodules(report, settings)
        with st.container(horizontal=True, vertical_alignment="center"):
            reading = result.choose_nodule(draft, readings)
            show_add_nodule_button(draft, readings)
        with saving:
            save_to_case(draft, "radiology", [], part=select_nodule_study(study, reading.key))
        with st.container(gap="xsmall"):
            result.show_result(reading)
        show_nodule_form(draft, report, reading)
with text_column.container(key="pinned"):
    result.show_report_text(report, reading, draft.get_key("marked"))
if reading:
    if not (score := compute_score_range(reading.form)).missing:
        show_reader_spread(score.lowest)
    show_agreement_panel(get_published_figures("ultrasound-descriptors"), "descriptors")
