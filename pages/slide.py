"""The Slide page: a whole section or smear, mapped tile by tile."""

import streamlit as st

from pages.components.slide import result, runs, state
from pages.components.slide.opening import choose_slide
from pages.components.slide.scene import build_scene, choose_map
from pages.components.slide.toolbar import request_scale, show_toolbar
from pages.components.text import escape_markdown
from pages.components.upload import show_queued_errors
from pages.components.viewer import Edit, show_viewer
from pages.state.draft import Draft
from thyroboard.errors import InputError
from thyroboard.schema.assessment import Region

draft = Draft.open_page("slide")
settings, slide, run = state.get_settings(draft.study), None, None
with st.container():  # always there, so that what follows keeps its place and its state
    show_queued_errors()
    try:
        slide = settings.open_slide() if settings else None
        if slide and slide.mpp:
            with st.spinner("Finding the tissue…"):
                run = runs.ensure_run(draft, slide)
    except InputError as error:
        slide = None
        st.warning(escape_markdown(str(error)), icon=":material/link_off:")
        st.button("Forget that slide", on_click=draft.discard)

if not (settings and slide):
    with st.container(key="prose"):
        choose_slide(draft)
    st.stop()

active = bool(run and run.active)
findings = run.findings if run else None
show_toolbar(draft, settings, slide, findings)
image_column, result_column = st.columns([57, 43])
shown = build_scene(draft, settings, slide)

with result_column.container(gap="xsmall"):
    if run:
        result.show_progress_line(draft, run, findings, active)
    else:
        st.subheader("What is its scale?", anchor=False)
        st.markdown("The file does not say, and the size of the nuclei counts.")
        request_scale(draft, slide, "first")
    if findings:
        result.show_result_card(draft, findings)
    if findings and findings.assessment.status == "assessed":
        score_tabs = ["Why the score"] if findings.comparisons else []
        spots, *reasons = st.tabs(["Map and hot spots", *score_tabs])
        with spots.container(gap="xsmall"):
            shown |= choose_map(draft, findings)
            result.show_hot_spots(draft, findings)
        for tab in reasons:
            with tab:
                result.show_explanation(findings)


def apply_edit(edit: Edit, digest: str = slide.digest) -> None:
    if edit.tool in ("tumour", "control"):
        draft.correct(Region(source=digest, role=edit.tool, points=edit.points))


with image_column.container(key="pinned"):
    show_viewer(shown, apply_edit, draft.get_key("viewer"))
