"""The Meeting page: a meeting's agenda and the open actions, or its cases on the projector."""

import streamlit as st

from pages.components.case import blind, downloads
from pages.components.case.masking import get_shown_case, show_masking_menu
from pages.components.meeting.agenda import show_agenda, show_open_actions
from pages.components.meeting.editing import (
    number_titles,
    show_edit_meeting_dialog,
    show_new_meeting_dialog,
)
from pages.components.meeting.presenter import show_presenter
from pages.components.text import escape_markdown
from pages.components.upload import show_queued_errors
from thyroboard.cases.repository import DamagedCaseError, find_case
from thyroboard.cases.schema import Case, Meeting
from thyroboard.meetings.agenda import list_meetings, select_next_meeting


def load_agenda(meeting: Meeting) -> list[Case]:
    """Return the meeting's cases. One that is damaged does not stop the others."""
    cases = []
    for case_id in meeting.agenda:
        try:
            cases.append(find_case(case_id))
        except DamagedCaseError as error:
            st.error(escape_markdown(str(error)))
    return list(filter(None, cases))


def show_toolbar(meeting: Meeting | None) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        if meeting:
            key = f"chosen-meeting-{meeting.id}-{meeting.date}"
            st.selectbox(
                "Meeting",
                list(meetings),
                list(meetings).index(meeting.id),
                number_titles(list(meetings.values())).__getitem__,
                key=key,
                on_change=lambda: st.query_params.from_dict({"meeting": st.session_state[key]}),
                label_visibility="collapsed",
                width=270,
            )
            if st.button("Edit", icon=":material/edit:"):
                show_edit_meeting_dialog(meeting)
        else:
            st.markdown("There is no meeting yet.", width="content")
        if st.button("New meeting", icon=":material/add:"):
            show_new_meeting_dialog()
        st.space("stretch")
        show_masking_menu()
        if meeting and meeting.agenda:
            st.button(
                "Start",
                type="primary",
                icon=":material/present_to_all:",
                on_click=st.query_params.from_dict,
                args=({"meeting": meeting.id, "present": "all"},),
            )


meetings = {meeting.id: meeting for meeting in list_meetings()}
requested = meetings.get(st.query_params.get("meeting", ""))
start_case = find_case(st.query_params.get("case", ""))
with st.container(gap="xsmall"):
    show_queued_errors()
    if start_case and (unread_nodules := blind.list_unread_nodules(start_case)):
        blind.show_blind_form(start_case, get_shown_case(start_case), unread_nodules[0])
        downloads.show_pdf_button(start_case)
    elif requested and requested.agenda and (start_case or "present" in st.query_params):
        show_presenter(requested, load_agenda(requested), start_case.id if start_case else "")
    elif start_case:
        show_presenter(None, [start_case], start_case.id)
    else:
        with st.container(key="prose"):
            shown = requested or select_next_meeting(list(meetings.values()))
            show_toolbar(shown)
            if shown:
                show_agenda(shown, load_agenda(shown))
            show_open_actions(generated=bool(shown and shown.is_demonstration))
