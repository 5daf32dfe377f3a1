"""The slide's scale, regions and model, and where its result goes."""

from functools import partial

import streamlit as st

from pages.components.case.saving import add_to_case
from pages.components.draft_controls import show_undo_buttons
from pages.components.fields.scale import OBJECTIVES_MPP
from pages.components.model_choice import choose_model
from pages.components.slide import state
from pages.components.slide.opening import show_kind_box
from pages.components.slide.result import with_model
from pages.components.tables import show_csv_download
from pages.components.text import escape_markdown, truncate_text
from pages.components.upload import show_file_drop
from pages.state.draft import Draft
from thyroboard.cases.recording import record_slide
from thyroboard.io.annotations import read_regions
from thyroboard.io.slides import Slide
from thyroboard.microscopy.exports import build_tile_table
from thyroboard.microscopy.results import SlideResults
from thyroboard.schema.source import COARSEST_MPP, FINEST_MPP


def show_toolbar(
    draft: Draft, settings: state.SlideSettings, slide: Slide, findings: SlideResults | None
) -> None:
    study = draft.study
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(f"**{escape_markdown(truncate_text(settings.name, 30))}**", width="stretch")
        show_kind_box(draft, settings)
        if not settings.modality.slide_method.smear:
            choose_model(draft, settings.kind, "Nuclear score only", 175)
        with st.popover(
            f"{slide.mpp:.3g} µm/pixel" if slide.mpp else "Scale",
            icon=":material/straighten:",
            key=draft.get_key(f"scale-{slide.mpp}"),
        ):
            request_scale(draft, slide, "menu")
        with st.popover(
            "Regions",
            icon=":material/gesture:",
            key=draft.get_key(f"regions-{len(study.corrections)}"),
        ):
            show_file_drop(
                "Import QuPath GeoJSON or Aperio XML",
                lambda content, _: draft.correct(*read_regions(content, slide)),
                "regions",
            )
            st.button(
                "Remove all regions",
                on_click=state.remove_regions,
                args=(draft,),
                disabled=not study.corrections,
            )
        show_undo_buttons(draft)
        if findings and findings.tiles:
            name = f"tiles-{hash(findings):x}.csv"
            show_csv_download("Tiles", partial(build_tile_table, findings), name)
            add_to_case(draft, lambda: record_slide(with_model(findings, study.model_digest)))
        with st.popover("Close", icon=":material/close:", key=draft.get_key("close")):
            st.button(
                "Close this slide, and discard its regions", on_click=draft.discard, type="primary"
            )


def request_scale(draft: Draft, slide: Slide, key: str) -> None:
    def set_scale(mpp: float | None) -> None:
        draft.update_settings("the scale", mpp=mpp)

    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("Scanned at", width="content")
        for objective, mpp in OBJECTIVES_MPP.items():
            st.button(objective, key=f"{key}-{objective}", on_click=set_scale, args=(mpp,))
    st.number_input(
        "Or µm per pixel",
        FINEST_MPP,
        COARSEST_MPP,
        step=0.01,
        format="%.3f",
        **draft.bind_in_menu(f"{key}-mpp", slide.mpp, set_scale),
    )
