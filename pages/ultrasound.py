"""The Ultrasound page: find a nodule, and ask whether it is malignant and whether it needs FNA."""

import functools
from collections.abc import Callable

import streamlit as st

from pages.components.agreement_panel import show_agreement_panel
from pages.components.case.saving import save_to_case
from pages.components.stability import show_stability
from pages.components.tabs import show_tabs
from pages.components.ultrasound import advice, form, malignancy, models, state, toolbar
from pages.components.ultrasound.image_panel import LINE_LENGTH_KEY, show_image_panel
from pages.components.ultrasound.readers import show_reader_spread
from pages.components.upload import accept_pasted_files, show_file_drop, show_queued_errors
from pages.state.draft import Draft
from thyroboard.agreement.published import get_published_figures
from thyroboard.ultrasound import analysis
from thyroboard.ultrasound.modality import UltrasoundModality, list_stills
from thyroboard.ultrasound.scans import UltrasoundSettings

FOLLICULAR_TAB = "Adenoma or carcinoma?"

draft, modality = Draft.open_page("ultrasound"), UltrasoundModality()
open_file = functools.partial(state.open_file, draft)
accept_pasted_files(open_file)
with st.container():  # always there, so that what follows keeps its position and its state
    show_queued_errors()
    form.confirm_earlier_descriptors(draft)
    chosen = state.get_models(draft.study)
    with st.spinner("Looking for the nodule…"):
        state.load_viewed_frame(draft)
        stills = list_stills(modality.measure(draft.study, chosen), chosen)
    nodule = analysis.select_main_still(stills).nodule if stills else None
    if nodule:
        form.sync_with_outline(draft, nodule)
    settings = UltrasoundSettings(**draft.study.settings)
    descriptors = settings.get_descriptors()
    assessment = (
        analysis.analyze(stills, settings, draft.study.corrections, chosen) if stills else None
    )
with st.container():
    if assessment:
        toolbar.show_toolbar(draft, stills[state.get_shown_index(draft)], assessment)
image_column, result_column = st.columns([48, 52])

# Each view returns the texture feature to draw on the scan, if it has one.
views: dict[str, Callable[[], str | None]] = {
    "Descriptors": lambda: form.show_descriptor_form(draft, nodule),
    "Guidelines": lambda: advice.show_descriptor_evidence(descriptors, has_table=bool(stills)),
}
has_band = False
if assessment and assessment.status == "assessed":
    network = analysis.select_network(chosen)
    has_band = assessment.get_prediction(analysis.IMAGE_KEY).answer is not None
    views = {
        "Why this band": functools.partial(
            malignancy.show_image_evidence, draft, network, stills, assessment
        ),
        **views,
        "Radiomics": functools.partial(models.show_companion_evidence, draft, stills, assessment),
    }
    if follicular := analysis.list_follicular_models(stills, settings.is_child):
        views[FOLLICULAR_TAB] = lambda: models.show_follicular_evidence(draft, follicular, stills)
    if model := analysis.select_tabular_model(chosen):
        views["Chosen model"] = functools.partial(models.show_model_evidence, draft, model, stills)

with result_column.container(gap="xsmall"):
    with st.container(gap="xsmall"):
        if assessment and assessment.status == "assessed":
            malignancy.show_image_answer(assessment)
        if has_band:
            show_stability(draft, "ultrasound", *chosen)
    advice.show_advice_card(descriptors, has_table=not stills)  # beside a scan it is in a tab
    title, tab = show_tabs(views, draft.get_key("tab"))
    with tab.container(gap="xsmall"):
        mapped = views[title]()

with image_column.container(key="pinned", gap="xsmall"):
    if stills:
        show_image_panel(draft, stills, mapped, has_band)
    else:
        label = "Drop or paste a scan: a screenshot, DICOM or a video loop."
        show_file_drop(label, open_file, "scan", several=False)
        if state.show_example_buttons(draft):
            st.rerun()
        with st.container(horizontal=True, gap="xsmall"):
            if descriptors:
                save_to_case(draft, "ultrasound", [])
            toolbar.show_new_nodule_menu(draft)
if title == FOLLICULAR_TAB:
    show_agreement_panel(get_published_figures("ultrasound-follicular"), "follicular", follicular)
elif descriptors:
    show_reader_spread(descriptors)
    figures = get_published_figures("ultrasound-descriptors")
    show_agreement_panel(figures, "descriptors", [network] if has_band else [])
if line_px := st.session_state.pop(draft.get_key(LINE_LENGTH_KEY), None):
    toolbar.request_line_length(draft, line_px)
