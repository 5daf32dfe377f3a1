"""The Cytology page: what share of the nuclei in these smears is grooved?"""

import shapely
import streamlit as st

from pages.components.agreement_panel import show_agreement_panel
from pages.components.cytology import evidence
from pages.components.cytology.result import show_result_card
from pages.components.cytology.review import show_review
from pages.components.cytology.scene import build_scene
from pages.components.cytology.state import get_analysis
from pages.components.cytology.toolbar import show_toolbar
from pages.components.fields.examples import show_example_buttons
from pages.components.fields.scale import confirm_traced_bar, store_traced_bar
from pages.components.fields.state import FieldReceiver, measure_draft
from pages.components.stability import show_stability
from pages.components.tabs import show_tabs
from pages.components.upload import accept_pasted_files, show_file_drop, show_queued_errors
from pages.components.viewer import Edit, show_viewer
from pages.state.draft import Draft
from thyroboard.agreement.published import get_published_figures
from thyroboard.cytology.modality import CytologyModality
from thyroboard.schema.assessment import Mark, NucleusDecision
from thyroboard.synthetic.cytology import EXAMPLES

draft = Draft.open_page("cytology")
accept_pasted_files(FieldReceiver(draft, is_paste=True))
with st.container():  # always there, so that what follows keeps its place and its state
    show_queued_errors()
    study = measure_draft(draft, CytologyModality())

if not study.sources:
    with st.container(key="prose"):
        st.header("What share of the nuclei is grooved?", anchor=False)
        show_file_drop(
            "Drop or paste FNA smear fields of one nodule, at 40× and in one stain. "
            "PNG, JPEG, HEIC, TIFF, BMP or WebP.",
            FieldReceiver(draft),
            "first",
        )
        st.subheader("Or open an example", anchor=False)
        if show_example_buttons(draft, EXAMPLES.values()):
            st.rerun()
    st.stop()

reading = get_analysis(study)
field = show_toolbar(draft, reading)
image_column, result_column = st.columns([55, 45])

with result_column.container(gap="xsmall"):
    show_result_card(draft, reading, field)
    if not reading.rejection:
        show_stability(draft, "cytology", reading.detector)
    if len(field.nuclei):
        title, tab = show_tabs(["Review", "Why", "Left out"], draft.get_key("tab"))
        with tab.container(gap="xsmall"):
            if title == "Review":
                show_review(draft, reading, field)
            elif title == "Why":
                evidence.show_explanation(draft, reading, field)
            else:
                evidence.show_exclusions(field)


def apply_edit(edit: Edit) -> None:
    digest, point = field.source.digest, edit.points[0]
    if edit.tool == "ruler":
        store_traced_bar(draft, edit.points)
    elif edit.tool == "mark":
        draft.correct(Mark(source=digest, point=point, keep=edit.keep))
    elif shapely.intersects_xy(shapely.box(*field.source.box), *point):
        has_one = shapely.intersects_xy(field.grooved["outline"].to_numpy(), *point).any()
        draft.correct(NucleusDecision(source=digest, point=point, present=not has_one))


with image_column.container(key="pinned"):
    show_viewer(build_scene(study, field), apply_edit, draft.get_key("viewer"))
if not reading.rejection:
    show_agreement_panel(get_published_figures("grooves"), "grooves")
confirm_traced_bar(draft, field.source)
