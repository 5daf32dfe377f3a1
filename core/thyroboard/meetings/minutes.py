"""A meeting's minutes, as text to copy into the record and as a PDF."""

from typing import Any, NamedTuple

from thyroboard.cases.board import find_conflicts
from thyroboard.cases.deidentification.fields import PreparedCase
from thyroboard.cases.patient import build_patient_table
from thyroboard.cases.pdf import MASKING_STATUS, compile_template, read_card_images, serialize_case
from thyroboard.cases.schema import Meeting
from thyroboard.meetings.decisions import list_earlier_decisions
from thyroboard.meetings.masking import prepare_meeting
from thyroboard.meetings.screens import GENERATED
from thyroboard.schema.assessment import NOTICE

_NO_DECISION = "None recorded at this meeting."


class Minute(NamedTuple):
    """What the minutes say about one case."""

    label: str
    entries: list[tuple[str, str]]  # each a title and its text
    decision: str
    follow_up: str


def build_minute(case: PreparedCase, meeting: Meeting) -> Minute:
    table = build_patient_table(case)
    entries = [
        ("Patient", f"{GENERATED}. {case.patient}" if case.generated else case.patient),
        ("Tests and history", case.clinical_facts),
        ("Question", case.question),
    ]
    for key, (title, *cells) in table.rows.items():
        findings = zip(table.columns[1:], cells, strict=True)
        number, _, site = title.partition(". ")
        texts = [site, *(f"{column}: {cell}" for column, cell in findings if cell)]
        if texts != ["Nodule"]:
            entries.append((f"Nodule {number}", ". ".join(texts) + "."))
        entries += [("Conflict", f"{rule.title}.") for rule in find_conflicts(case, key)]
    entries.append(("Lymph nodes", table.lymph_nodes.removeprefix("Lymph nodes: ")))
    for earlier in list_earlier_decisions(case, meeting.id, meeting.date):
        entries.append((earlier.title, earlier.text))
    decision = case.decisions.get(meeting.id)
    return Minute(
        case.label,
        [(title, text) for title, text in entries if text],
        decision.text if decision else _NO_DECISION,
        decision.follow_up_text if decision else "",
    )


def format_minute(case: PreparedCase, meeting: Meeting) -> str:
    """Return the minute of one case, without the meeting's heading."""
    minute = build_minute(case, meeting)
    entries = [*minute.entries, ("Decision", minute.decision)]
    lines = [f"{title}: {text}".replace("\n", "\n  ") for title, text in entries]
    return "\n".join(filter(None, [minute.label, *lines, minute.follow_up]))


def format_heading(meeting: Meeting) -> str:
    attendees = f"\nAttendees: {'; '.join(meeting.attendees)}" if meeting.attendees else ""
    return meeting.title + attendees


def format_minutes(meeting: Meeting, *, mask: bool = True) -> str:
    """Return the minutes as plain text, with identifiers masked unless `mask` is false."""
    shown, cases = prepare_meeting(meeting, mask=mask)
    minutes = [f"{n}. {format_minute(case, shown)}" for n, case in enumerate(cases, start=1)]
    return "\n\n".join([format_heading(shown), *minutes, f"{MASKING_STATUS[mask]} {NOTICE}"])


def render_minutes_pdf(meeting: Meeting, *, mask: bool = True, with_cases: bool = False) -> bytes:
    """Return the minutes as a PDF. With `with_cases`, each case's own pages follow them."""
    shown, cases = prepare_meeting(meeting, mask=mask)
    appended = cases if with_cases else []
    data: dict[str, Any] = {
        "meeting": {
            "title": shown.title,
            "attendees": shown.attendees,
            "minutes": [build_minute(case, shown)._asdict() for case in cases],
        },
        "cases": list(map(serialize_case, appended)),
    }
    return compile_template("cases", data, read_card_images(appended), mask)
