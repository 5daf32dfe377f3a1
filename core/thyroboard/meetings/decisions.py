"""Record a board's decisions on their cases, and list the actions that are still open."""

import datetime
from typing import NamedTuple

from thyroboard.cases.database import list_tables, open_transaction
from thyroboard.cases.deidentification.fields import PreparedCase, prepare_case
from thyroboard.cases.repository import load_case, save_case
from thyroboard.cases.schema import (
    MAX_LINE_LENGTH,
    MAX_PARAGRAPH_LENGTH,
    Case,
    Decision,
    Meeting,
    generate_id,
)
from thyroboard.errors import InputError
from thyroboard.io.files import check_count
from thyroboard.meetings.agenda import list_meetings


class Action(NamedTuple):
    case_id: str
    label: str  # the case's
    key: str  # the decision's
    decision: Decision

    @property
    def is_overdue(self) -> bool:
        return bool(self.decision.due_on and self.decision.due_on < datetime.date.today())


def find_todays_meeting(case_id: str) -> Meeting | None:
    today = datetime.date.today()
    return next((m for m in list_meetings() if m.date == today and case_id in m.agenda), None)


def locate_decision(case: Case, meeting: Meeting | None) -> tuple[str, datetime.date]:
    """Return the key and date of the decision to make at `meeting`, or else of today's."""
    if meeting := meeting or find_todays_meeting(case.id):
        return meeting.id, meeting.date
    today = datetime.date.today()
    keys = (key for key, decision in case.decisions.items() if decision.date == today)
    return next(keys, generate_id()), today


def save_decision(
    case: Case,
    key: str,
    date: datetime.date | None,
    text: str,
    *,
    owner: str = "",
    due_on: datetime.date | None = None,
    present_again_on: datetime.date | None = None,
) -> Case:
    """Store the decision `key` of `case`, as it was seen. With every field empty, remove it."""
    text, owner = "\n".join(text.strip().splitlines()), " ".join(owner.split())
    check_count(len(text), MAX_PARAGRAPH_LENGTH, "characters in a decision")
    check_count(len(owner), MAX_LINE_LENGTH, "characters in an owner's name")
    if not text and (owner or due_on or present_again_on):
        raise InputError("The decision has no text. Write what was decided.")
    for title, later in (("due date", due_on), ("date to present again", present_again_on)):
        if date and later and later < date:
            raise InputError(f"The {title}, {later}, is before the decision's date, {date}.")
    decision = Decision(
        text=text,
        date=date,
        owner=owner,
        due_on=due_on,
        present_again_on=present_again_on,
        is_done=key in case.decisions and case.decisions[key].is_done,
    )
    return save_case(case.with_decision(key, decision if text else None), seen=case)


def record_decision(
    meeting: Meeting,
    case_id: str,
    text: str,
    *,
    owner: str = "",
    due_on: datetime.date | None = None,
    present_again_on: datetime.date | None = None,
) -> Case:
    """Record or replace the decision of `meeting` about a case, and return the stored case."""
    if not any(own.id == meeting.id and case_id in own.agenda for own in list_meetings()):
        raise InputError("This case is not on the meeting's agenda. Add it first.")
    return save_decision(
        load_case(case_id),
        meeting.id,
        meeting.date,
        text,
        owner=owner,
        due_on=due_on,
        present_again_on=present_again_on,
    )


def complete_action(case_id: str, key: str, *, is_done: bool = True) -> Case:
    """Close the action of the decision `key`, or reopen it if `is_done` is false."""
    case = load_case(case_id)
    if key not in case.decisions:
        raise InputError("This case has no such decision. It may have been removed.")
    decision = case.decisions[key].model_copy(update={"is_done": is_done})
    return save_case(case.with_decision(key, decision), seen=case)


def list_open_actions(*, mask: bool = True, generated: bool = False) -> list[Action]:
    """Return the patients' open actions, or else the examples', by due date with undated last."""
    with open_transaction() as database:
        if "follow_ups" not in list_tables(database):
            return []
        query = "SELECT id FROM follow_ups JOIN cases ON id = case_id WHERE has_open_action"
        rows = database.execute(f"{query} AND generated = ?", (generated,)).fetchall()
    cases = [prepare_case(load_case(case_id), mask=mask) for (case_id,) in rows]
    actions = [
        Action(case.id, case.label, key, decision)
        for case in cases
        for key, decision in case.sort_decisions().items()
        if decision.is_open_action
    ]
    return sorted(actions, key=lambda action: action.decision.due_on or datetime.date.max)


def list_earlier_decisions(case: PreparedCase, key: str, date: datetime.date) -> list[Decision]:
    """Return the decisions up to `date` other than the one under `key`, the newest first."""
    return [
        decision
        for own_key, decision in reversed(case.sort_decisions().items())
        if own_key != key and (decision.date or date) <= date
    ]
