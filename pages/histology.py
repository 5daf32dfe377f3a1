"""The Histology page: are the nuclei in this H&E PTC-like?"""

import streamlit as st

from pages.components.agreement_panel import show_agreement_panel
from pages.components.fields.examples import show_example_buttons
from pages.components.fields.scale import confirm_traced_bar, store_traced_bar
from pages.components.fields.state import FieldReceiver, measure_draft
from pages.components.histology import evidence
from pages.components.histology.deep_evidence import show_deep_evidence
from pages.components.histology.deep_result import show_deep_result
from pages.components.histology.result import show_result_card
from pages.components.histology.scene import build_scene
from pages.components.histology.state import (
    get_analysis,
    get_deep_analysis,
    get_model_prediction,
    get_models,
)
from pages.components.histology.toolbar import show_toolbar
from pages.components.prediction import show_model_card, show_model_waterfall
from pages.components.stability import show_stability
from pages.components.tabs import show_tabs
from pages.components.upload import accept_pasted_files, show_file_drop, show_queued_errors
from pages.components.viewer import Edit, show_viewer
from pages.state.draft import Draft
from thyroboard.agreement.published import get_published_figures
from thyroboard.estimators.image_models import FieldClassifier
from thyroboard.histology.features import build_feature_row
from thyroboard.histology.modality import HistologyModality
from thyroboard.schema.assessment import Mark, Region
from thyroboard.synthetic.histology import EXAMPLES

draft = Draft.open_page("histology")
accept_pasted_files(FieldReceiver(draft, is_paste=True))
with st.container():  # always there, so that what follows keeps its place and its state
    show_queued_errors()
    study = measure_draft(draft, HistologyModality())

if not study.sources:
    with st.container(key="prose"):
        st.header("Are the nuclei PTC-like?", anchor=False)
        show_file_drop(
            "Drop or paste H&E fields of one tumour, at 20× or 40×. "
            "A phone at the eyepiece will do. PNG, JPEG, HEIC, TIFF, BMP or WebP.",
            FieldReceiver(draft),
            "first",
        )
        st.subheader("Or open an example", anchor=False)
        if show_example_buttons(draft, EXAMPLES.values()):
            st.rerun()
    st.stop()

if not study.settings.get("shown"):  # so that no later score of the user's passes for a blind one
    draft.update_settings(None, shown=True)
    study = draft.study
reading = get_analysis(study)
field = show_toolbar(draft, reading)
image_column, result_column = st.columns([57, 43])

coloured_by, shown_by_model = None, {}
with result_column.container(gap="xsmall"):
    deep, model = get_models(study)
    if deep:
        with st.spinner("Classifying the patches…"):
            deep_reading = get_deep_analysis(deep, study, reading)
        show_deep_result(draft, reading, deep, deep_reading.prediction, model)
        look = deep_reading.looks.get(field.source.digest)
    else:
        show_result_card(draft, reading, field)
        if model and reading.lead:
            show_model_card(model, get_model_prediction(model, study, reading))
    if reading.lead or (deep and deep_reading.prediction.answer):
        show_stability(draft, "histology", deep, model)
    offered = {
        "Why the network": deep and look,
        "Why the model": model and reading.lead,
        "Why the score": deep or len(field.nuclei),
        "Features": len(field.nuclei),
        "Left out": len(field.nuclei),
    }
    names = [name for name, is_offered in offered.items() if is_offered]
    if names:
        name, tab = show_tabs(names, draft.get_key("tab"))
        with tab.container(gap="xsmall"):
            if name == "Why the network" and deep and look:
                shown_by_model = show_deep_evidence(draft, deep, deep_reading.prediction, look)
            elif name == "Why the model" and model:
                prediction = get_model_prediction(model, study, reading)
                show_model_waterfall(model, prediction, build_feature_row(model, study, reading))
            elif name == "Features":
                coloured_by = evidence.show_feature_explorer(reading, field)
            elif name == "Left out":
                evidence.show_exclusions(field)
            else:
                if deep:
                    show_result_card(draft, reading, field)
                if field.score:
                    evidence.show_explanation(reading, field.score)


def apply_edit(edit: Edit) -> None:
    digest = field.source.digest
    if edit.tool == "ruler":
        store_traced_bar(draft, edit.points)
    elif edit.tool == "patch":
        draft.update_view(patch=[digest, list(edit.points[0])])
    elif edit.tool == "mark":
        draft.correct(Mark(source=digest, point=edit.points[0], keep=edit.keep))
    elif edit.tool in ("tumour", "control"):
        draft.correct(Region(source=digest, role=edit.tool, points=edit.points))


with image_column.container(key="pinned"):
    show_viewer(
        build_scene(study, field, coloured_by) | shown_by_model, apply_edit, draft.get_key("viewer")
    )
if reading.lead:
    classifiers: list[FieldClassifier] = [deep] if deep and deep_reading.prediction.answer else []
    if model and get_model_prediction(model, study, reading).answer:
        classifiers.append(model)
    show_agreement_panel(get_published_figures("ptc-like-nuclei"), "ptc-like-nuclei", classifiers)
confirm_traced_bar(draft, field.source)
