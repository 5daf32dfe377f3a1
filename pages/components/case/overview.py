"""One case on one screen."""

from collections import Counter
from functools import partial

import streamlit as st

from pages.components.case import blind, downloads
from pages.components.case.decisions import show_decisions
from pages.components.case.drafts import get_draft_for, open_result
from pages.components.case.editing import report_input_errors, save_edit
from pages.components.case.export import export_dialog
from pages.components.case.facts import show_facts_dialog, show_new_nodule_dialog
from pages.components.case.intake import show_intake
from pages.components.case.markup import render_card, render_course, render_heading, render_timeline
from pages.components.case.masking import get_shown_case, show_masking_menu
from pages.components.case.result_menu import show_result_menu
from pages.components.case.similar import show_similar
from pages.components.case.similar_images import show_images_like_result
from pages.components.meeting.editing import show_agenda_menu
from pages.components.tables import show_table
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.cases.board import list_cards, list_missing_kinds
from thyroboard.cases.deidentification.fields import PreparedCase
from thyroboard.cases.repository import delete_case
from thyroboard.cases.schema import UNASSESSED, Case, Result
from thyroboard.modality import MODALITIES

_ACROSS = 4


def show_overview(case: Case) -> None:
    nodule = st.query_params.get("nodule", "")
    nodule = nodule if nodule in case.nodules else next(iter(case.nodules))
    shown = get_shown_case(case)  # for display; edits apply to `case`
    owes_reading = blind.is_reading_due(case, nodule)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.button("All cases", icon=":material/arrow_back:", on_click=st.query_params.clear)
        _choose_nodule(shown, nodule)
        if not owes_reading:
            _show_actions(case, nodule)
    if owes_reading:
        blind.show_blind_form(case, shown, nodule)
        return
    st.html(
        render_heading(shown, nodule)
        + render_course(shown, nodule, blind.list_unread_nodules(case))
        + render_timeline(shown, nodule)
    )
    if not case.nodules[nodule].results or st.session_state.get("adding") == case.id:
        with st.container(border=True, gap="xsmall"):
            if show_intake(case, st.session_state.get(f"default-nodule-{case.id}")):
                st.session_state.update({"adding": None})
                st.rerun()
    card_counts: Counter[str] = Counter()
    for position, card in enumerate(list_cards(shown, nodule)):
        if position % _ACROSS == 0:
            columns = st.columns(_ACROSS, gap="xsmall")
        card_counts[kind := card.result.kind] += 1
        with columns[position % _ACROSS].container(
            border=True, gap="xsmall", height="stretch", key=f"card-{kind}-{card_counts[kind]}"
        ):
            st.html(render_card(card))
            st.space("stretch")
            _show_card_buttons(case, shown, nodule, card.key)
    _show_add_buttons(case, nodule)
    show_decisions(case, shown)
    if shown.notes:
        st.text(shown.notes)
    _show_comparisons(shown, nodule)


def _choose_nodule(case: PreparedCase, selected_key: str) -> None:
    for number, (key, nodule) in enumerate(
        case.nodules.items() if len(case.nodules) > 1 else (), start=1
    ):
        st.button(
            f"{number}\\. {escape_markdown(nodule.title)}",
            type="primary" if key == selected_key else "secondary",
            on_click=st.query_params.update,
            kwargs={"nodule": key},
        )


def _show_actions(case: Case, nodule: str) -> None:
    st.space("stretch")
    if st.button("Edit", icon=":material/edit:"):
        show_facts_dialog(case, nodule)
    adding = None if st.session_state.get("adding") == case.id else case.id
    st.button(
        "Add files",
        icon=":material/add:",
        on_click=st.session_state.update,
        args=({"adding": adding, f"default-nodule-{case.id}": None},),
    )
    _show_more_menu(case, nodule)
    show_masking_menu(case)
    downloads.show_pdf_button(case)
    show_agenda_menu(case)
    if st.button("Present", type="primary", icon=":material/present_to_all:"):
        st.switch_page("pages/meeting.py", query_params={"case": case.id})


def _show_more_menu(case: Case, nodule: str) -> None:
    """Show the actions that open a dialog. A click gives the menu a new key, which closes it."""
    click_count = st.session_state.get("more-clicks", 0)
    show_button = partial(
        st.button,
        type="tertiary",
        on_click=st.session_state.update,
        args=({"more-clicks": click_count + 1},),
    )
    with st.popover("More", key=f"more-{click_count}"):
        if show_button("Add a nodule", icon=":material/add_circle:"):
            show_new_nodule_dialog(case)
        is_blind = blind.is_any_reading_due([case])
        if show_button("Export", icon=":material/ios_share:", disabled=is_blind):
            export_dialog(case.id)
        if show_button("Delete", icon=":material/delete:"):
            _delete_dialog(case, nodule)


def _show_add_buttons(case: Case, nodule: str) -> None:
    """Show one line with a button for each modality that the nodule lacks."""
    kinds = list_missing_kinds(case, nodule)
    if not (kinds and case.nodules[nodule].results):
        return
    with st.container(horizontal=True, vertical_alignment="center", key="missing"):
        st.caption("Missing:", width="content")
        for kind in kinds:
            st.button(
                MODALITIES[kind].title,
                type="tertiary",
                icon=":material/add:",
                on_click=st.session_state.update,
                args=({"adding": case.id, f"default-nodule-{case.id}": nodule},),
            )


def _show_card_buttons(case: Case, shown: PreparedCase, nodule: str, key: str) -> None:
    result = case.nodules[nodule].results[key]
    with st.container(horizontal=True, gap="xsmall"):
        if result.kind != UNASSESSED and st.button("Open", key=f"open-{key}"):
            draft = get_draft_for(result)
            if draft.has_unsaved_work:
                _replace_dialog(draft, case, nodule, key)
            else:
                _open_result(draft, case, nodule, key)
        show_result_menu(case, shown, nodule, key)


def _open_result(draft: Draft, case: Case, nodule: str, key: str) -> None:
    result = case.nodules[nodule].results[key]
    open_result(draft, case, nodule, key)
    st.switch_page(_get_page_path(result))


def _get_page_path(result: Result) -> str:
    if result.slide:
        return "pages/slide.py"
    only_checklist = "checklist" in result.study.settings and not result.study.sources
    return f"pages/{'second_opinion' if only_checklist else result.kind}.py"


@st.dialog("That page has work that is in no case")
def _replace_dialog(draft: Draft, case: Case, nodule: str, key: str) -> None:
    st.page_link(_get_page_path(case.nodules[nodule].results[key]), label="Go and look at it first")
    if st.button("Discard it, and open this", type="primary"):
        _open_result(draft, case, nodule, key)


@st.dialog("Delete for good?")
def _delete_dialog(case: Case, nodule: str) -> None:
    if len(case.nodules) > 1 and st.button("Delete this nodule only"):
        save_edit(
            case,
            case.with_changes(
                nodules={key: one for key, one in case.nodules.items() if key != nodule}
            ),
        )
        st.rerun()
    if st.button("Delete the case, with its files and drafts", type="primary"):
        with report_input_errors():
            delete_case(case.id)
            st.query_params.clear()
        st.rerun()


def _show_comparisons(case: PreparedCase, nodule: str) -> None:
    own = case.nodules[nodule]
    if called_kinds := {kind for calls in own.calls.values() for kind in calls}:
        st.subheader("Readers' own calls", anchor=False)
        show_table(
            [
                {"Reader": reader}
                | {
                    one.title: calls.get(kind)
                    for kind, one in MODALITIES.items()
                    if kind in called_kinds
                }
                for reader, calls in own.calls.items()
            ]
        )
    if compared := {MODALITIES[r.kind].title: r for r in own.results.values() if r.profile}:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.subheader("Similar cases", anchor=False, width="content")
            chosen = st.segmented_control("By", list(compared), label_visibility="collapsed")
        if chosen and (profile := compared[chosen].profile):
            show_images_like_result(compared[chosen], case.id)
            show_similar(profile, compared[chosen].generated, case.id)
