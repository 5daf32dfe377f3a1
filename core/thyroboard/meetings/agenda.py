"""Create, find and change meetings and their agendas."""

import datetime
import sqlite3
from collections.abc import Callable, Iterable, Sequence

from thyroboard.cases.database import list_tables, lock_library, open_transaction
from thyroboard.cases.meeting_store import read_meetings, remove_meeting, write_meeting
from thyroboard.cases.repository import CASE_NOT_FOUND, find_case, save_case
from thyroboard.cases.schema import MAX_LINE_LENGTH, Meeting
from thyroboard.cases.search import list_cases
from thyroboard.errors import InputError
from thyroboard.io.files import check_count

MAX_ATTENDEES = 60
_MEETING_NOT_FOUND = "There is no such meeting. It may have been deleted."


def list_meetings() -> list[Meeting]:
    """Return every meeting, the latest first and the demonstration last."""
    with open_transaction() as database:
        meetings = _read_meetings(database)
    return sorted(meetings, key=lambda own: (own.is_demonstration, -own.date.toordinal()))


def load_meeting(id_or_date: str) -> Meeting:
    """Return the meeting with this id, or the only one on this ISO date."""
    matches = [
        meeting
        for meeting in list_meetings()
        if id_or_date == meeting.id
        or (id_or_date == meeting.date.isoformat() and not meeting.is_demonstration)
    ]
    if len(matches) > 1:
        ids = ", ".join(meeting.id for meeting in matches)
        raise InputError(f"Several meetings are on {id_or_date}. Give one of their IDs: {ids}.")
    if not matches:
        raise InputError(_MEETING_NOT_FOUND)
    return matches[0]


def select_next_meeting(meetings: Sequence[Meeting]) -> Meeting | None:
    """Return today's meeting or the next one, or else the first of `list_meetings`."""
    today = datetime.date.today()
    upcoming = [own for own in meetings if own.date >= today and not own.is_demonstration]
    return min(upcoming, key=lambda own: own.date, default=meetings[0] if meetings else None)


def create_meeting(
    date: datetime.date, attendees: Iterable[str] = (), case_ids: Sequence[str] = ()
) -> Meeting:
    """Create a meeting of `case_ids`, followed by the cases that are due to be presented again."""
    meeting = Meeting(date=date, attendees=_clean_attendees(attendees))
    _validate_cases(meeting, case_ids)
    agenda = tuple(dict.fromkeys([*case_ids, *list_returning_cases(meeting)]))
    return save_meeting(meeting.model_copy(update={"agenda": agenda}))


def save_meeting(meeting: Meeting) -> Meeting:
    with open_transaction(writing=True) as database:
        write_meeting(database, meeting)
    return meeting


def delete_meeting(meeting_id: str) -> None:
    """Delete a meeting. Its cases and their decisions are kept."""
    with open_transaction(writing=True) as database:
        remove_meeting(database, meeting_id)


def edit_meeting(meeting_id: str, date: datetime.date, attendees: Iterable[str]) -> Meeting:
    """Change a meeting's date and attendees. Its decisions take the new date."""
    changes: dict[str, object] = {"date": date, "attendees": _clean_attendees(attendees)}
    with lock_library():
        stored = load_meeting(meeting_id)
        # A damaged case raises here, before anything is written.
        cases = list(filter(None, map(find_case, (*stored.agenda, *stored.cleared))))
        meeting = _update_meeting(meeting_id, lambda _: changes)
        for case in cases:
            if (decision := case.decisions.get(meeting_id)) and decision.date != date:
                moved = decision.model_copy(update={"date": date})
                save_case(case.with_decision(meeting_id, moved), seen=case)
    return meeting


def add_to_agenda(meeting_id: str, *case_ids: str) -> Meeting:
    """Append those `case_ids` that the agenda lacks."""
    _validate_cases(load_meeting(meeting_id), case_ids)
    return _update_meeting(
        meeting_id, lambda meeting: {"agenda": tuple(dict.fromkeys(meeting.agenda + case_ids))}
    )


def remove_from_agenda(meeting_id: str, *case_ids: str) -> Meeting:
    """Remove `case_ids` from the agenda. Their decisions stay with the cases."""
    return _update_meeting(
        meeting_id,
        lambda meeting: {"agenda": tuple(key for key in meeting.agenda if key not in case_ids)},
    )


def move_earlier(meeting_id: str, case_id: str) -> Meeting:
    def swap_with_previous(meeting: Meeting) -> dict[str, object]:
        agenda = list(meeting.agenda)
        if case_id in agenda[1:]:
            index = agenda.index(case_id)
            agenda.insert(index - 1, agenda.pop(index))
        return {"agenda": tuple(agenda)}

    return _update_meeting(meeting_id, swap_with_previous)


def clear_agenda(meeting_id: str) -> Meeting:
    """Empty the agenda, and keep it for `undo_clear`."""
    return _update_meeting(
        meeting_id, lambda meeting: {"agenda": (), "cleared": meeting.agenda or meeting.cleared}
    )


def undo_clear(meeting_id: str) -> Meeting:
    """Restore the cleared agenda, ahead of any case that was added since."""
    return _update_meeting(
        meeting_id,
        lambda own: {"agenda": tuple(dict.fromkeys(own.cleared + own.agenda)), "cleared": ()},
    )


def list_returning_cases(meeting: Meeting) -> list[str]:
    """Return the cases whose latest decision asks to present them again by the meeting's date.

    A case that is on this agenda is omitted, as is one on any agenda from the requested date on,
    unless that meeting has passed without a decision about it.
    """
    with open_transaction() as database:
        if "follow_ups" not in list_tables(database):
            return []
        rows = database.execute(
            "SELECT id, present_again_on FROM follow_ups JOIN cases ON id = case_id "
            "WHERE present_again_on <= ? AND generated = ? ORDER BY present_again_on",
            (meeting.date.isoformat(), meeting.is_demonstration),
        ).fetchall()
        upcoming = [own for own in read_meetings(database) if own.date >= datetime.date.today()]
    return [
        case_id
        for case_id, date_text in rows
        if case_id not in meeting.agenda
        and not any(case_id in own.agenda and f"{own.date}" >= date_text for own in upcoming)
    ]


def _clean_attendees(attendees: Iterable[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(filter(None, (" ".join(name.split()) for name in attendees))))
    check_count(len(names), MAX_ATTENDEES, "attendees")
    check_count(
        max(map(len, names), default=0), MAX_LINE_LENGTH, "characters in an attendee's name"
    )
    return names


def _validate_cases(meeting: Meeting, case_ids: Sequence[str]) -> None:
    rows = list_cases(case_ids)
    if len(rows) < len(case_ids):
        raise InputError(CASE_NOT_FOUND)
    if meeting.is_demonstration and not all(row.generated for row in rows):
        raise InputError("A patient cannot join the demonstration meeting. Create a meeting.")


def _read_meetings(database: sqlite3.Connection) -> list[Meeting]:
    """Return the meetings without the cases that have been deleted."""
    existing_ids = {case_id for (case_id,) in database.execute("SELECT id FROM cases")}
    return [
        meeting.model_copy(
            update={
                name: tuple(key for key in getattr(meeting, name) if key in existing_ids)
                for name in ("agenda", "cleared")
            }
        )
        for meeting in read_meetings(database)
    ]


def _update_meeting(
    meeting_id: str, get_changes: Callable[[Meeting], dict[str, object]]
) -> Meeting:
    """Read and change a meeting in one transaction, so that two tabs keep each other's edits."""
    with open_transaction(writing=True) as database:
        stored = next((own for own in _read_meetings(database) if own.id == meeting_id), None)
        if stored is None:
            raise InputError(_MEETING_NOT_FOUND)
        meeting = Meeting.model_validate(dict(stored) | get_changes(stored))
        write_meeting(database, meeting)
    return meeting
