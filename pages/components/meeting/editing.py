"""Create or edit a meeting, and put a case on an agenda from the Case page."""

import datetime
from collections import Counter
from collections.abc import Callable, Sequence

import streamlit as st

from pages.components.case.editing import report_input_errors
from pages.components.text import escape_markdown
from thyroboard.cases.schema import Case, Meeting
from thyroboard.errors import InputError
from thyroboard.meetings import agenda
from thyroboard.meetings.dates import parse_date


def apply_change(change: Callable[..., object], *arguments: object) -> None:
    """Call `change` from a widget's callback, and queue any InputError for the page."""
    with report_input_errors():
        change(*arguments)


def number_titles(meetings: Sequence[Meeting]) -> dict[str, str]:
    """Return each meeting's title by its id, with a number on all but the first of one date."""
    titles, counts = {}, Counter[str]()
    for meeting in meetings:
        counts[meeting.title] += 1
        count = counts[meeting.title]
        titles[meeting.id] = meeting.title if count == 1 else f"{meeting.title} ({count})"
    return titles


@st.dialog("New meeting")
def show_new_meeting_dialog(case_id: str | None = None) -> None:
    """Create a meeting with the last one's attendees, and with `case_id` if it is given."""
    latest = next((own for own in agenda.list_meetings() if not own.is_demonstration), None)

    def create_meeting(date: datetime.date, attendees: list[str]) -> None:
        meeting = agenda.create_meeting(date, attendees, [case_id] if case_id else [])
        if case_id is None:
            st.query_params.from_dict({"meeting": meeting.id})

    _show_form("new", datetime.date.today(), latest.attendees if latest else (), create_meeting)


@st.dialog("Edit the meeting")
def show_edit_meeting_dialog(meeting: Meeting) -> None:
    def edit_meeting(date: datetime.date, attendees: list[str]) -> None:
        agenda.edit_meeting(meeting.id, date, attendees)

    _show_form(f"{meeting.id}-{hash(meeting)}", meeting.date, meeting.attendees, edit_meeting)
    with st.expander("Delete this meeting"):
        st.caption("Its cases and their decisions are kept. Its minutes cannot be written again.")
        if st.button("Delete for good"):
            apply_change(agenda.delete_meeting, meeting.id)
            st.query_params.clear()
            st.rerun()


def _show_form(
    key: str,
    date: datetime.date,
    attendees: tuple[str, ...],
    save: Callable[[datetime.date, list[str]], None],
) -> None:
    with st.form(f"meeting-form-{key}", border=False):
        date_text = st.text_input("Date", f"{date}")
        lines = st.text_area("Attendees, one on each line", "\n".join(attendees), 170)
        if not st.form_submit_button("Save", type="primary"):
            return
    try:
        if (typed_date := parse_date(date_text, datetime.date.today())) is None:
            raise InputError("A meeting needs a date.")
        save(typed_date, lines.splitlines())
    except InputError as error:
        st.error(escape_markdown(str(error)))
    else:
        st.rerun()


def show_agenda_menu(case: Case) -> None:
    """Show a checkbox for each meeting that `case` can join, and offer a new meeting."""
    today, all_meetings = datetime.date.today(), agenda.list_meetings()
    titles = number_titles(all_meetings)
    meetings = [
        own
        for own in reversed(all_meetings)
        if (case.generated if own.is_demonstration else own.date >= today)
    ]
    label, icon = "Add to agenda", ":material/event:"
    if any(case.id in own.agenda for own in meetings):
        label, icon = "On the agenda", ":material/check:"
    if not meetings:
        if st.button(label, icon=icon):
            show_new_meeting_dialog(case.id)
        return
    # A new key closes the menu, which would otherwise stay open over the dialog.
    menu_count = st.session_state.get("agenda_menu_count", 0)
    with st.popover(label, icon=icon, key=f"agenda-menu-{menu_count}"):
        for meeting in meetings:
            is_listed = case.id in meeting.agenda
            change = agenda.remove_from_agenda if is_listed else agenda.add_to_agenda
            st.checkbox(
                titles[meeting.id],
                is_listed,
                f"listed-{meeting.id}-{case.id}-{is_listed}",
                on_change=apply_change,
                args=(change, meeting.id, case.id),
            )
        st.button(
            "New meeting",
            type="tertiary",
            icon=":material/add:",
            on_click=st.session_state.update,
            args=({"agenda_menu_count": menu_count + 1, "is_creating_meeting": True},),
        )
    if st.session_state.pop("is_creating_meeting", False):
        show_new_meeting_dialog(case.id)
