"""De-identify a meeting together with its cases."""

from collections.abc import Sequence
from typing import NamedTuple

from thyroboard.cases.deidentification.fields import (
    PreparedCase,
    find_case_identifiers,
    prepare_case,
)
from thyroboard.cases.deidentification.text import Identifiers, find_identifiers, mask_text
from thyroboard.cases.repository import load_case
from thyroboard.cases.schema import Case, Meeting
from thyroboard.meetings.agenda import load_meeting


class PreparedMeeting(NamedTuple):
    meeting: Meeting
    cases: list[PreparedCase]  # in the agenda's order


def prepare_meeting(meeting: Meeting, *, mask: bool = True) -> PreparedMeeting:
    """Return the stored state of `meeting` and its cases, masked unless `mask` is false."""
    meeting = load_meeting(meeting.id)
    cases = list(map(load_case, meeting.agenda))
    prepared = [prepare_case(case, mask=mask) for case in cases]
    return PreparedMeeting(mask_attendees(meeting, cases) if mask else meeting, prepared)


def mask_attendees(meeting: Meeting, cases: Sequence[Case]) -> Meeting:
    """Mask the names that the attendees' entries show, and those known from `cases`."""
    if not meeting.attendees:
        return meeting
    found = [find_identifiers(meeting.attendees), *map(find_case_identifiers, cases)]
    identifiers = Identifiers(
        frozenset().union(*(own.names for own in found)),
        frozenset().union(*(own.numbers for own in found)),
        tuple(name for own in found for name in own.added_names),
    )
    attendees = tuple(mask_text(attendee, identifiers) for attendee in meeting.attendees)
    return meeting.model_copy(update={"attendees": attendees})
