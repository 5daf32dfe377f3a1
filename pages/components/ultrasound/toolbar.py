"""Scale, further stills, outline files and downloads."""

from functools import partial

import streamlit as st

from pages.components.case.saving import save_to_case
from pages.components.download import show_download_button
from pages.components.draft_controls import show_new_patient_menu, show_undo_buttons
from pages.components.model_choice import choose_model
from pages.components.ultrasound import state
from pages.components.upload import show_file_drop
from pages.state.draft import Draft
from thyroboard.errors import InputError
from thyroboard.explain.stability import attach_stability
from thyroboard.modality import get_modality
from thyroboard.schema.assessment import Assessment
from thyroboard.ultrasound.analysis import Still
from thyroboard.ultrasound.api import build_hint_corrections, validate_spacing
from thyroboard.ultrasound.measurement import EXPORTS
from thyroboard.ultrasound.scans import COARSEST_MM, FINEST_MM, Scan

_DOWNLOADS = {"mask.png": "Mask (PNG)", "overlay.png": "Scan with outline (PNG)"}


def show_toolbar(draft: Draft, still: Still, assessment: Assessment) -> None:
    study, scan, nodule = draft.study, still.scan, still.nodule
    assessment = attach_stability(get_modality("ultrasound"), study, assessment)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        _show_scale_menu(draft, still)
        with st.popover("Add a still", key=draft.get_key(f"still-{len(study.sources)}")):
            label = "Other views of this same nodule, whose scores are pooled"
            show_file_drop(label, partial(state.add_still, draft), "still")
        with st.popover("Outline file", key=draft.get_key(f"outline-{len(study.corrections)}")):
            _show_mask_upload(draft, scan)
        show_undo_buttons(draft)
        with st.popover("Download", icon=":material/download:"):
            show_download_button(
                "Assessment (JSON)",
                lambda: assessment.model_dump_json(indent=1).encode(),
                "assessment.json",
                draft.get_key("assessment"),
            )
            for name, label in _DOWNLOADS.items() if nodule.outline else ():
                encode = partial(EXPORTS[name], scan.source, nodule)
                show_download_button(label, encode, name, draft.get_key(name))
        save_to_case(
            draft, "ultrasound", state.get_models(study), loop_path=state.get_cine_path(draft)
        )
        show_new_nodule_menu(draft)
        choose_model(draft, "ultrasound", "Bundled models", width_px=180)


def _show_mask_upload(draft: Draft, scan: Scan) -> None:
    label_key = draft.get_key("mask-label")

    def apply_mask(content: bytes, _name: str) -> None:
        label = st.session_state.get(label_key)
        (hint,) = build_hint_corrections(scan.source, content, None, scan.settings, label)
        state.add_hint(draft, hint)

    st.text_input("Mask label", key=label_key, placeholder="Only if the file has several")
    show_file_drop(
        "A mask image, or an ImageJ ROI, NIfTI, NRRD or LabelMe file",
        apply_mask,
        "mask",
        several=False,
    )


def show_new_nodule_menu(draft: Draft) -> None:
    show_new_patient_menu(draft, "New nodule", "this nodule")


def _show_scale_menu(draft: Draft, still: Still) -> None:
    nodule = still.nodule
    spacing = nodule.mm_per_px[0] if nodule.mm_per_px else None
    label = f"{spacing:.3g} mm/pixel" if spacing else "Set the scale"
    typed_mm = still.scan.settings.mm_per_px

    def set_spacing(mm_per_px: float | None) -> None:
        state.update_shown_still(draft, "the scale", mm_per_px=mm_per_px)

    with st.popover(
        label,
        icon=":material/straighten:",
        key=draft.get_key(f"scale-{spacing}"),
    ):
        if nodule.calibration and not spacing:
            st.markdown(nodule.spacing_remark)
            st.button(
                f"{nodule.calibration.mm_per_px[0]:.3g} mm per pixel is right",
                on_click=lambda: state.update_shown_still(draft, "the scale", confirmed=True),
            )
        st.number_input(
            "Millimetres per pixel",
            FINEST_MM,
            COARSEST_MM,
            step=0.01,
            format="%.4f",
            **draft.bind_in_menu("spacing", typed_mm, set_spacing),
        )
        if typed_mm:
            label = "Forget this scale"
            if nodule.calibration:
                label = f"Use the file's {nodule.calibration.mm_per_px[0]:.3g} mm per pixel"
            st.button(label, on_click=set_spacing, args=(None,))
        st.caption("Or turn on *Whole frame*, and trace the depth scale with the *Ruler*.")


@st.dialog("How long is that line?")
def request_line_length(draft: Draft, length_px: float) -> None:
    with st.form("ruler", border=False):
        length_mm = st.number_input("Length in mm", 0.1, value=None, format="%g")
        if st.form_submit_button("Set the scale", type="primary") and length_mm:
            try:
                state.update_shown_still(
                    draft, "the scale", mm_per_px=validate_spacing(length_mm / max(length_px, 1))
                )
            except InputError as error:
                st.error(str(error))
            else:
                st.rerun()
