import datetime
import sqlite3
from contextlib import closing

import pytest

from thyroboard import meetings
from thyroboard.cases.archive import export_case, import_case
from thyroboard.cases.database import get_database_path
from thyroboard.cases.integrity import check_library
from thyroboard.cases.repository import EditConflictError, delete_case, load_case, save_case
from thyroboard.cases.schema import DEMONSTRATION_ID, Case, Decision, Meeting
from thyroboard.errors import InputError
from thyroboard.meetings import agenda
from thyroboard.meetings.dates import parse_date
from thyroboard.meetings.decisions import locate_decision, save_decision

TODAY = datetime.date.today()


def add_days(day_count):
    return TODAY + datetime.timedelta(day_count)


@pytest.fixture
def meeting():
    for key in "abc":
        save_case(Case(id=key, label=f"Case {key}"))
    return meetings.create_meeting(TODAY, [" Surgery ", "", "Surgery", "Pathology"], list("abc"))


def test_the_agenda_keeps_its_order_and_drops_a_deleted_case(meeting):
    meetings.add_to_agenda(meeting.id, "a")
    agenda.move_earlier(meeting.id, "c")
    delete_case("a")
    stored = meetings.load_meeting(f"{TODAY}")
    assert (stored.agenda, stored.attendees) == (("c", "b"), ("Surgery", "Pathology"))
    with pytest.raises(InputError, match="no such case"):
        meetings.add_to_agenda(meeting.id, "a")
    meetings.create_meeting(TODAY)
    with pytest.raises(InputError, match="Several meetings"):
        meetings.load_meeting(f"{TODAY}")


def test_undoing_a_clear_keeps_what_was_added_since(meeting):
    meetings.remove_from_agenda(meeting.id, "a")
    agenda.clear_agenda(meeting.id)
    assert agenda.clear_agenda(meeting.id).agenda == ()  # from a second tab
    meetings.add_to_agenda(meeting.id, "a")
    assert agenda.undo_clear(meeting.id).agenda == ("b", "c", "a")


def test_the_examples_stay_apart_from_patients(meeting):
    example = save_case(Case(label="Example", generated=True))
    demonstration = agenda.save_meeting(Meeting(id=DEMONSTRATION_ID, date=add_days(1)))
    with pytest.raises(InputError, match="cannot join the demonstration"):
        meetings.add_to_agenda(DEMONSTRATION_ID, "a")
    meetings.add_to_agenda(DEMONSTRATION_ID, example.id)
    meetings.record_decision(demonstration, example.id, "Observe", owner="Surgery")
    assert (meetings.list_open_actions(), len(meetings.list_open_actions(generated=True))) == (
        [],
        1,
    )
    meetings.create_meeting(add_days(7))
    assert agenda.select_next_meeting(meetings.list_meetings()) == meeting


def test_a_case_returns_with_its_earlier_decision(meeting):
    meetings.record_decision(meeting, "b", "Repeat FNA", present_again_on=add_days(28))
    assert meetings.create_meeting(add_days(21)).agenda == ()
    later = meetings.create_meeting(add_days(28), [], ["c"])
    assert later.agenda == ("c", "b")
    assert meetings.create_meeting(add_days(35)).agenda == ()  # it is already scheduled
    meetings.record_decision(later, "b", "Lobectomy\r\nCheck calcium")
    assert f"Decision of {TODAY}: Repeat FNA\nDecision: Lobectomy\n  Check calcium" in (
        meetings.format_minutes(later)
    )
    assert "Lobectomy" not in meetings.format_minutes(meeting)
    agenda.delete_meeting(later.id)
    assert len(load_case("b").decisions) == 2
    assert meetings.create_meeting(add_days(42)).agenda == ()


def test_open_actions_are_ordered_by_due_date_and_can_be_closed(meeting):
    meetings.record_decision(meeting, "a", "Call her", owner="Dr Okafor")
    meetings.record_decision(meeting, "b", "Book surgery", due_on=add_days(5))
    meetings.record_decision(meeting, "c", "Discharge")
    actions = [(own.case_id, own.decision.owner) for own in meetings.list_open_actions()]
    assert actions == [("b", ""), ("a", "Dr ██████")]
    meetings.complete_action("b", meeting.id)
    assert [own.decision.owner for own in meetings.list_open_actions(mask=False)] == ["Dr Okafor"]


def test_an_export_has_a_decisions_text_and_no_date_or_action(meeting):
    case = meetings.record_decision(meeting, "a", "Lobectomy", owner="Surgery", due_on=add_days(5))
    assert import_case(export_case(case)).decisions == {meeting.id: Decision(text="Lobectomy")}


def test_a_decision_follows_its_meeting_and_bad_ones_are_refused(meeting):
    seen = load_case("a")
    assert locate_decision(seen, None) == (meeting.id, TODAY)
    meetings.record_decision(meeting, "a", "Observe")
    with pytest.raises(EditConflictError):
        save_decision(seen, meeting.id, TODAY, "Operate")
    save_decision(seen, "other", TODAY, "From another tab")
    agenda.edit_meeting(meeting.id, add_days(-1), [])
    assert [own.date for own in load_case("a").sort_decisions().values()] == [add_days(-1), TODAY]
    for text, details, message in (
        ("", {"owner": "Surgery"}, "no text"),
        ("Observe", {"due_on": add_days(-9)}, "before the decision's date"),
        ("x" * 4001, {}, "limit is 4,000"),
    ):
        with pytest.raises(InputError, match=message):
            meetings.record_decision(meeting, "b", text, **details)
    assert list(meetings.record_decision(meeting, "a", " ").decisions) == ["other"]


def test_a_damaged_meeting_opens_from_its_backup_and_a_deleted_one_stays_deleted(meeting):
    agenda.delete_meeting(meetings.create_meeting(add_days(1)).id)
    with closing(sqlite3.connect(get_database_path())) as database, database:
        database.execute("UPDATE meetings SET json = '{'")
    assert meetings.list_meetings() == [meeting]
    assert check_library().repairs == [f"Meeting {meeting.id}: restored from its backup."]
    assert (check_library().repairs, meetings.list_meetings()) == ([], [meeting])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" ", "None"),
        ("6 weeks", "2027-03-14"),
        ("In 1 Month", "2027-02-28"),
        ("1y", "2028-01-31"),
        ("2027-03-04", "2027-03-04"),
        ("4 March 2027", "2027-03-04"),
        ("25/03/2027", "2027-03-25"),
    ],
)
def test_dates_are_read_as_they_are_typed(text, expected):
    assert str(parse_date(text, datetime.date(2027, 1, 31))) == expected


@pytest.mark.parametrize("text", ["soon", "2027-02-30", "999 years", "03/04/2027", "6"])
def test_a_doubtful_date_is_refused(text):
    with pytest.raises(InputError, match=r"not a date|2027-03-04 or 2027-04-03"):
        parse_date(text, TODAY)


def test_a_damaged_case_leaves_its_meeting_and_decisions_on_one_date(meeting, empty_home):
    save_decision(load_case("a"), meeting.id, TODAY, "Lobectomy")
    with closing(sqlite3.connect(get_database_path())) as database, database:
        database.execute("UPDATE bodies SET json = NULL WHERE case_id = 'b'")
    next(empty_home.glob("library/backup/cases/b*")).write_bytes(b"")
    with pytest.raises(InputError, match="is damaged"):
        agenda.edit_meeting(meeting.id, add_days(7), [])
    assert agenda.load_meeting(meeting.id).date == TODAY
    assert load_case("a").decisions[meeting.id].date == TODAY
