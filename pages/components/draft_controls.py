"""The buttons that act on a whole draft: Undo, Redo and New patient."""

import streamlit as st

from pages.state.draft import Draft


def show_new_patient_menu(draft: Draft, label: str, discarded: str) -> None:
    with st.popover(label, icon=":material/restart_alt:", key=draft.get_key("new-patient")):
        st.button(f"Discard {discarded}", on_click=draft.discard, type="primary")


def show_undo_buttons(draft: Draft) -> None:
    _show_button(draft, "Undo", "Undid", redo=False)
    if draft.get_next_step(redo=True):
        _show_button(draft, "Redo", "Redid", redo=True)


def _show_button(draft: Draft, label: str, past_tense: str, *, redo: bool) -> None:
    def handle_click() -> None:
        step = draft.get_next_step(redo=redo)
        draft.apply_next_step(redo=redo)
        if step and draft.is_current:
            st.toast(f"{past_tense} {step.label}{_describe_view(draft)}.")

    st.button(
        label,
        draft.get_key(label.lower()),
        icon=f":material/{label.lower()}:",
        on_click=handle_click,
        disabled=draft.get_next_step(redo=redo) is None,
    )


def _describe_view(draft: Draft) -> str:
    view, digests = draft.view, [source.digest for source in draft.study.sources]
    if "frame" in view:
        return f" on frame {view['frame']}"
    if len(digests) > 1 and view.get("source") in digests:
        return f" on image {digests.index(view['source']) + 1}"
    return ""
