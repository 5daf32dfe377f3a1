"""`thyroboard meeting`"""

import datetime
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from thyroboard import meetings
from thyroboard.cli.case import CaseId, File, Mask, escape_control_characters
from thyroboard.cli.options import AsJson, exit_on_input_error
from thyroboard.errors import InputError
from thyroboard.paths import write_atomically

meeting = typer.Typer(help="Meetings, their decisions, minutes and decks.", no_args_is_help=True)
MeetingId = Annotated[str, typer.Argument(metavar="MEETING", help="Its ID, or its ISO date.")]
CaseIds = Annotated[list[str], typer.Argument(metavar="ID...", help="See `thyroboard case list`.")]
LaterDate = Annotated[
    str, typer.Option(metavar="DATE", help="A date, or an interval such as “6 weeks”.")
]


@meeting.command("new")
def create_meeting(
    date_text: Annotated[str, typer.Argument(metavar="DATE")],
    case_ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    attendees: Annotated[
        list[str] | None, typer.Option("--attendee", metavar="NAME", help="It can be repeated.")
    ] = None,
) -> None:
    """Create a meeting of these cases and of those due to return, and print its ID."""
    from thyroboard.meetings.dates import parse_date

    with exit_on_input_error("meeting"):
        today = datetime.date.today()
        date = parse_date(date_text, today) or today
        print(meetings.create_meeting(date, attendees or (), case_ids or ()).id)


@meeting.command("list")
def list_meetings(as_json: AsJson = False) -> None:
    """List the meetings, latest first, with the IDs of their cases."""
    with exit_on_input_error("library"):
        found = meetings.list_meetings()
    for own in found:
        line = "  ".join([own.id, own.title, *own.agenda])
        print(own.model_dump_json(include={"id", "date", "agenda"}) if as_json else line)


@meeting.command("add")
def add_cases(meeting_id: MeetingId, case_ids: CaseIds) -> None:
    """Add cases to the end of the agenda."""
    with exit_on_input_error(meeting_id):
        meetings.add_to_agenda(meetings.load_meeting(meeting_id).id, *case_ids)


@meeting.command("remove")
def remove_cases(meeting_id: MeetingId, case_ids: CaseIds) -> None:
    """Take cases off the agenda."""
    with exit_on_input_error(meeting_id):
        meetings.remove_from_agenda(meetings.load_meeting(meeting_id).id, *case_ids)


@meeting.command("decide")
def record_decision(
    meeting_id: MeetingId,
    case_id: CaseId,
    lines: Annotated[list[str], typer.Argument(metavar="LINE...", help="The decision.")],
    owner: Annotated[str, typer.Option(metavar="NAME", help="Who will act on it.")] = "",
    due: LaterDate = "",
    present_again: LaterDate = "",
) -> None:
    """Record or replace the meeting's decision about a case."""
    from thyroboard.meetings.dates import parse_date

    with exit_on_input_error(meeting_id):
        found = meetings.load_meeting(meeting_id)
        meetings.record_decision(
            found,
            case_id,
            "\n".join(lines),
            owner=owner,
            due_on=parse_date(due, found.date),
            present_again_on=parse_date(present_again, found.date),
        )


@meeting.command("actions")
def list_actions(as_json: AsJson = False, mask: Mask = True) -> None:
    """List the patients' open actions, by due date."""
    with exit_on_input_error("library"):
        actions = meetings.list_open_actions(mask=mask)
    for case_id, label, key, decision in actions:
        if as_json:
            names = {"case_id": case_id, "label": label, "key": key}
            print(json.dumps(names | decision.model_dump(mode="json")))
        else:
            _print_lines(["  ".join([case_id, key, label, decision.text, decision.follow_up_text])])


@meeting.command("done")
def complete_action(
    case_id: CaseId,
    key: Annotated[str, typer.Argument(metavar="KEY", help="See `thyroboard meeting actions`.")],
) -> None:
    """Close an action."""
    with exit_on_input_error(case_id):
        meetings.complete_action(case_id, key)


@meeting.command("minutes")
def write_minutes(
    meeting_id: MeetingId,
    file: Annotated[Path | None, typer.Argument(metavar="[PDF]", dir_okay=False)] = None,
    with_cases: Annotated[
        bool, typer.Option("--with-cases", help="Append each case's pages to the PDF.")
    ] = False,
    mask: Mask = True,
) -> None:
    """Print the minutes as text, or write them as a PDF."""
    with exit_on_input_error(meeting_id):
        found = meetings.load_meeting(meeting_id)
        if file and file.suffix.lower() != ".pdf":
            raise InputError(f"{file.name} does not end in .pdf. For text, leave the file out.")
        if file:
            pdf = meetings.render_minutes_pdf(found, mask=mask, with_cases=with_cases)
            write_atomically(file, pdf)
        elif with_cases:
            raise typer.BadParameter("It needs a PDF file.", param_hint="--with-cases")
        else:
            _print_lines(meetings.format_minutes(found, mask=mask).splitlines())


@meeting.command("deck")
def write_deck(meeting_id: MeetingId, file: File, mask: Mask = True) -> None:
    """Write the meeting as an editable PowerPoint file."""
    with exit_on_input_error(meeting_id):
        write_atomically(file, meetings.render_deck(meetings.load_meeting(meeting_id), mask=mask))


def _print_lines(lines: Iterable[str]) -> None:
    print(*map(escape_control_characters, lines), sep="\n")
