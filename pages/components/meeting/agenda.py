"""A meeting's agenda and outputs, and the open actions."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from pages.components.case import blind
from pages.components.case.decisions import show_decision_text, show_done_button
from pages.components.case.downloads import show_unless_blind
from pages.components.case.masking import is_masking
from pages.components.meeting.editing import apply_change
from pages.components.text import escape_markdown
from thyroboard import meetings
from thyroboard.cases.deidentification.fields import prepare_row
from thyroboard.cases.repository import load_case
from thyroboard.cases.schema import Case, Meeting
from thyroboard.cases.search import Query, list_cases, search_cases
from thyroboard.meetings import agenda
from thyroboard.meetings.masking import mask_attendees, prepare_meeting
from thyroboard.meetings.minutes import format_heading, format_minute

_OFFERED_CASE_COUNT = 12


def show_agenda(meeting: Meeting, cases: Sequence[Case]) -> None:
    shown = mask_attendees(meeting, cases) if is_masking() else meeting
    if shown.attendees:
        st.text(f"Attendees: {'; '.join(shown.attendees)}")
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.subheader("Agenda", anchor=False, width="stretch")
        if meeting.cleared:
            st.button(
                "Undo clear",
                icon=":material/undo:",
                on_click=apply_change,
                args=(agenda.undo_clear, meeting.id),
            )
        if cases:
            st.button("Clear", on_click=apply_change, args=(agenda.clear_agenda, meeting.id))
        if st.button("Add cases", icon=":material/add:"):
            _show_add_dialog(meeting.id)
    if not cases:
        st.caption("The agenda is empty.")
    with st.container(gap=None):
        decided_ids = {case.id for case in cases if meeting.id in case.decisions}
        for number, row in enumerate(list_cases(meeting.agenda), start=1):
            label = prepare_row(row, mask=is_masking()).label
            _show_row(meeting.id, row.id, number, label, is_decided=row.id in decided_ids)
        for row in list_cases(agenda.list_returning_cases(meeting)):
            label = prepare_row(row, mask=is_masking()).label
            _show_offer(
                meeting.id, row.id, label, ":orange-badge[Due to be presented again]", "due"
            )
    if cases:
        _show_outputs(meeting, cases)


def _show_row(meeting_id: str, case_id: str, number: int, label: str, *, is_decided: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key=f"row-{case_id}"):
        st.button(
            f"{number}\\. **{escape_markdown(label)}**",
            type="tertiary",
            on_click=st.query_params.from_dict,
            args=({"meeting": meeting_id, "case": case_id},),
        )
        st.markdown(":blue-badge[Decided]" if is_decided else "", width="stretch")
        if st.button("Open", f"open-{case_id}"):
            st.switch_page("pages/case.py", query_params={"case": case_id})
        st.button(
            "Earlier",
            f"up-{case_id}",
            on_click=apply_change,
            args=(agenda.move_earlier, meeting_id, case_id),
            disabled=number == 1,
        )
        st.button(
            "Take off",
            f"off-{case_id}",
            on_click=apply_change,
            args=(agenda.remove_from_agenda, meeting_id, case_id),
        )


def _show_offer(meeting_id: str, case_id: str, label: str, remark: str, key: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key=f"row-{key}-{case_id}"):
        st.markdown(f"{escape_markdown(label)} {remark}", width="stretch")
        st.button(
            "Add",
            f"add-{key}-{case_id}",
            on_click=apply_change,
            args=(agenda.add_to_agenda, meeting_id, case_id),
        )


@st.dialog("Add cases", on_dismiss="rerun")
def _show_add_dialog(meeting_id: str) -> None:
    meeting = agenda.load_meeting(meeting_id)
    words = st.text_input("Search labels and notes", icon=":material/search:")
    rows, _ = search_cases(Query(words))
    offered = [
        row
        for row in rows
        if row.id not in meeting.agenda and (row.generated or not meeting.is_demonstration)
    ]
    with st.container(gap=None):
        for row in offered[:_OFFERED_CASE_COUNT]:
            remark = f":gray[{'Generated example' if row.generated else row.date}]"
            label = prepare_row(row, mask=is_masking()).label
            _show_offer(meeting_id, row.id, label, remark, "found")
    st.caption(f"Cases on the agenda: {len(meeting.agenda)}. Other matches: {len(offered):,}.")


def _show_outputs(meeting: Meeting, cases: Sequence[Case]) -> None:
    def write_file(render: Callable[..., bytes]) -> bytes:
        with st.spinner("Writing…"):
            return render(meeting, mask=is_masking())

    outputs: dict[str, tuple[str, Callable[..., bytes]]] = {
        "Minutes as PDF": ("minutes.pdf", meetings.render_minutes_pdf),
        "Minutes and cases": ("cases.pdf", partial(meetings.render_minutes_pdf, with_cases=True)),
        "PowerPoint deck": ("deck.pptx", meetings.render_deck),
    }
    with st.container(horizontal=True, gap="xsmall"):
        is_blind = blind.is_any_reading_due(cases)
        if st.button("Minutes as text", icon=":material/content_copy:", disabled=is_blind):
            _show_minutes_dialog(meeting)
        for label, (name, render) in outputs.items():
            show_unless_blind(label, cases, partial(write_file, render), f"{meeting.date}-{name}")


@st.dialog("Minutes", width="large")
def _show_minutes_dialog(meeting: Meeting) -> None:
    shown, cases = prepare_meeting(meeting, mask=is_masking())
    masking_note = " For the real names, turn off *Names masked* first." if is_masking() else ""
    st.caption(f"Each box holds one patient, to copy into that patient's record.{masking_note}")
    for case in cases:
        st.code(f"{format_heading(shown)}\n\n{format_minute(case, shown)}", None, wrap_lines=True)


def show_open_actions(*, generated: bool) -> None:
    actions = meetings.list_open_actions(mask=is_masking(), generated=generated)
    if blind.get_blind_reader():  # a decision would reveal the answers
        actions = [a for a in actions if not blind.is_any_reading_due([load_case(a.case_id)])]
    st.subheader("Open actions", anchor=False)
    if not actions:
        st.caption("There are none. A decision with an owner or a due date is listed here.")
    for action in actions:
        with st.container(
            border=True, horizontal=True, key=f"action-{action.case_id}-{action.key}"
        ):
            badge = ":orange-badge[Overdue]" if action.is_overdue else ""
            show_decision_text(action.decision, action.label, badge)
            show_done_button(action.case_id, action.key, is_done=False)
