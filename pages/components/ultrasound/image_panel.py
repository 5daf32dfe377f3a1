"""The shown still: which one, its pane, nodule and frame, the canvas, and the sizes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from pages.components.image_kind import show_kind_override
from pages.components.prediction import show_cannot_assess
from pages.components.ultrasound import state
from pages.components.ultrasound.canvas import show_canvas
from pages.state.draft import Draft
from thyroboard.schema.assessment import ImageKind, KindConfirmation, Mark, Point, Region
from thyroboard.ultrasound.analysis import Still

LINE_LENGTH_KEY = "line_px"  # of the ruler's line, until its length in mm is asked
_SIZES = {
    "longest_diameter_mm": "Longest **{:.1f} mm**",
    "cross_diameter_mm": "across **{:.1f} mm**",
    "taller_than_wide_ratio": "depth ÷ width **{:.2f}**",
    "echogenicity_ratio": "echo **{:.0%}** of surroundings",
}


def show_image_panel(
    draft: Draft, stills: Sequence[Still], mapped: str | None, has_band: bool
) -> None:
    """Show the chosen still. `mapped` names a texture feature to draw in place of the heat map."""
    still = stills[state.get_shown_index(draft)]
    source, nodule = still.scan.source, still.nodule
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        _show_selectors(draft, stills, still)
    with st.container(gap="xsmall"):
        if nodule.rejection:
            show_cannot_assess(nodule.rejection, "scan")
        if nodule.is_other_kind:
            confirmation = KindConfirmation(source=source.digest)
            show_kind_override(ImageKind.ULTRASOUND, functools.partial(draft.correct, confirmation))
    canvas = st.container()
    sizes = [
        text.format(value)
        for name, text in _SIZES.items()
        if (value := nodule.measurements.get(name))
    ]
    st.markdown(" · ".join(sizes + [":violet[generated]"] * source.generated))
    with st.container(horizontal=True):
        output = (
            still.output if has_band and still.output and not still.output.decline_reason else None
        )
        label = "Heat map: :orange[malignant], :blue[benign]"
        is_heat_shown = st.toggle(label, True, key=draft.get_key("heat-map"), disabled=not output)
        is_whole = st.toggle(
            "Whole frame", key=draft.get_key("whole-frame"), help="It may carry the patient's name."
        )
    with canvas:
        show_canvas(
            source,
            nodule,
            is_whole,
            mapped or (output if is_heat_shown else None),
            functools.partial(_apply_edit, draft, still),
            draft.get_key("scan"),
        )


def _apply_edit(draft: Draft, still: Still, tool: str, points: list[Point]) -> None:
    digest = still.scan.source.digest
    if tool == "ruler":
        aspect = still.nodule.pixel_aspect  # a scale is the width of a pixel
        length_px = math.dist(*((x, y * aspect) for x, y in points))
        st.session_state[draft.get_key(LINE_LENGTH_KEY)] = length_px
    elif tool == "click":
        state.add_hint(draft, Mark(source=digest, point=points[0], keep=True))
    else:
        state.add_hint(
            draft, Region.model_validate({"source": digest, "role": tool, "points": points})
        )


def _show_selectors(draft: Draft, stills: Sequence[Still], still: Still) -> None:
    settings, nodule = still.scan.settings, still.nodule
    index, panes = state.get_shown_index(draft), nodule.layout.panes

    def show_selector(noun: str, count: int, number: int, choose: Callable[[int], Any]) -> None:
        if count > 1:
            st.segmented_control(
                noun,
                range(1, count + 1),
                format_func=lambda one: f"{noun} {one}",
                required=True,
                label_visibility="collapsed",
                **draft.bind_widget(f"{noun}-{count}", number, choose),
            )

    show_selector(
        "Still",
        len(stills),
        index + 1,
        lambda n: draft.update_view(source=stills[n - 1].scan.source.digest),
    )
    # It precedes the selectors that change with the frame. If it moved, it would lose the focus.
    if state.has_cine(draft):
        st.slider(
            "Frame",
            1,
            settings.frames,
            width=240,
            **draft.bind_widget(
                "frame", settings.frame, lambda frame: draft.update_view(frame=frame)
            ),
        )
    show_selector(
        "Pane",
        len(panes),
        panes.index(nodule.pane) + 1 if nodule.pane in panes else 1,
        lambda n: state.update_shown_still(draft, "the choice of pane", pane=n, candidate=None),
    )
    show_selector(
        "Nodule",
        len(nodule.candidates),
        settings.candidate or 1,
        lambda n: state.update_shown_still(draft, "the choice of nodule", candidate=n),
    )
    if index:
        st.button(
            "Remove this still", type="tertiary", on_click=state.remove_shown_still, args=(draft,)
        )
