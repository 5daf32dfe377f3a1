"""A case as a sequence of screens: history, nodules, findings and images, options and decision."""

import datetime
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thyroboard.cases.board import Card, extract_excerpt, find_conflicts, list_cards
from thyroboard.cases.course import build_course
from thyroboard.cases.deidentification.fields import PreparedCase
from thyroboard.cases.options import list_options
from thyroboard.cases.patient import PatientTable, build_patient_table, list_timeline
from thyroboard.cases.schema import UNASSESSED, Decision, Meeting, View
from thyroboard.meetings.decisions import list_earlier_decisions
from thyroboard.meetings.layout import Column, Paragraph, paginate_columns, split_lines

GENERATED = "Generated example, not a patient"
_MAX_LISTED_ATTENDEES = 12  # on a line each


class ScreenImage(NamedTuple):
    nodule_key: str
    result_key: str
    digest: str  # of a source, a slide or a loop's file
    offers_outlines: bool
    is_loop: bool = False
    view: View | None = None


class Screen(NamedTuple):
    key: str  # unique within a meeting, and stable while the case is edited
    title: str
    subtitle: str
    columns: Sequence[Column] = ()
    image: ScreenImage | None = None
    has_aligned_rows: bool = False


def list_agenda_screens(meeting: Meeting, labels: Sequence[str]) -> list[Screen]:
    """Return the opening screens. `meeting` and the cases' `labels` are already masked."""
    agenda = [Paragraph(label, "body", f"{n}.") for n, label in enumerate(labels, start=1)]
    separator = "\n" if len(meeting.attendees) <= _MAX_LISTED_ATTENDEES else "; "
    attendees = split_lines(separator.join(meeting.attendees))
    columns = [Column("Agenda", tuple(agenda)), Column("Attendees", tuple(attendees))]
    subtitle = "Generated examples, not patients" if meeting.is_demonstration else ""
    return [
        Screen(f"agenda-{index}", meeting.title, subtitle, own)
        for index, own in enumerate(paginate_columns(columns, 2))
    ]


def list_case_screens(case: PreparedCase, decision_key: str, date: datetime.date) -> list[Screen]:
    """Return the screens of `case`, ending with its decision `decision_key`, made on `date`."""

    def build_screens(name: str, subtitle: str, columns: list[Column], count: int) -> list[Screen]:
        return [
            Screen(f"{case.id}-{name}-{index}", case.label, subtitle, own)
            for index, own in enumerate(paginate_columns(columns, count))
        ]

    table = build_patient_table(case)
    history = _build_history(case, list_earlier_decisions(case, decision_key, date), table)
    opening, nodules = [history, _build_timeline(case, table)], _build_nodule_columns(table)
    if len(nodules) == 1:
        screens = build_screens("history", "History and question", opening + nodules, 3)
    else:
        screens = build_screens("history", "History and question", opening, 2)
        screens += [
            screen._replace(has_aligned_rows=True)
            for screen in build_screens("nodules", "Nodules", nodules, 4)
        ]
    for nodule_key in case.nodules:
        nodule_title, cards = _get_nodule_title(table, nodule_key), list_cards(case, nodule_key)
        columns = [_build_card(card) for card in cards if card.result.kind != UNASSESSED]
        screens += build_screens(f"findings-{nodule_key}", f"{nodule_title} · Findings", columns, 3)
        for card in cards:
            screens += _list_image_screens(case, nodule_key, nodule_title, card)
    closing = [_build_options(case, table), _build_decision(case.decisions.get(decision_key))]
    return screens + build_screens("decision", "Options and decision", closing, 2)


def _get_nodule_title(table: PatientTable, nodule_key: str) -> str:
    numbered_title = table.rows[nodule_key][0]
    return numbered_title if len(table.rows) > 1 else numbered_title.removeprefix("1. ")


def _build_history(case: PreparedCase, earlier: list[Decision], table: PatientTable) -> Column:
    paragraphs = split_lines(case.question, "lead")
    for text in (case.patient, case.clinical_facts, table.lymph_nodes, case.notes):
        paragraphs += split_lines(text)
    for decision in earlier:
        paragraphs += [Paragraph(decision.title, "heading"), *split_lines(decision.text, "note")]
        paragraphs += split_lines(decision.follow_up_text, "source")
    title = "Question and history" if case.question else "History"
    return Column(title, tuple(paragraphs or [Paragraph("No history has been entered.")]))


def _build_timeline(case: PreparedCase, table: PatientTable) -> Column:
    paragraphs = []
    for key in case.nodules:
        entries = list_timeline(case, key)
        if entries and len(case.nodules) > 1:
            paragraphs.append(Paragraph(_get_nodule_title(table, key), "heading"))
        paragraphs += [Paragraph(text, "note", f"{date_text}:") for date_text, text in entries]
    return Column("Timeline", tuple(paragraphs))


def _build_nodule_columns(table: PatientTable) -> list[Column]:
    """Return a column a nodule. Each has the same rows, so that they can be read across."""
    columns = []
    for key, (_, *cells) in table.rows.items():
        paragraphs = []
        for title, cell in zip(table.columns[1:], cells, strict=True):
            paragraphs += [Paragraph(title, "source"), Paragraph(cell or "–")]
        if len(table.rows) > 1 and not paragraphs:
            paragraphs = [Paragraph("–")]
        columns.append(Column(_get_nodule_title(table, key), tuple(paragraphs)))
    return columns


def _build_card(card: Card) -> Column:
    summary = card.summary
    paragraphs = [
        Paragraph(summary.answer, "answer", tone=summary.tone),
        Paragraph(summary.detail),
        *(Paragraph(caveat, "note") for caveat in summary.caveats),
    ]
    for reason in summary.reasons:
        weight_text = f" ({reason.weight_text})" if reason.weight_text else ""
        paragraphs.append(Paragraph(reason.text + weight_text, "note", "•"))
    if summary.reasons:
        paragraphs.append(Paragraph(summary.scale, "source"))
    paragraphs += [Paragraph(note, "note") for note in (*summary.notes, card.caption)]
    if card.result.study.texts:
        paragraphs.append(Paragraph(extract_excerpt(card.result), "source", "Report:"))
    paragraphs += [
        Paragraph(f"Basis: {summary.basis}" if summary.basis else "", "source"),
        Paragraph(summary.agreement, "source"),
    ]
    title = " · ".join(filter(None, (card.title, card.date_text)))
    return Column(title, tuple(paragraph for paragraph in paragraphs if paragraph.text))


def _list_image_screens(
    case: PreparedCase, nodule_key: str, nodule_title: str, card: Card
) -> Iterator[Screen]:
    for name, digest, is_loop in _list_images(card):
        offers_outlines = not is_loop and card.result.kind != UNASSESSED
        image = ScreenImage(nodule_key, card.key, digest, offers_outlines, is_loop)
        key = f"{case.id}-{nodule_key}-{card.key}-{digest[:8]}"
        parts = (nodule_title, card.title, card.date_text, name, card.caption)
        subtitle = " · ".join(filter(None, parts))
        yield Screen(key, case.label, subtitle, image=image)
        views = [view for view in card.result.views if view.image == digest]
        for number, view in enumerate(views, start=1):
            title = f"{subtitle} · marked view {number}"
            yield Screen(f"{key}-{number}", case.label, title, image=image._replace(view=view))


def _list_images(card: Card) -> Iterator[tuple[str, str, bool]]:
    """Yield each image's name and digest, and whether it is a loop."""
    result, sources = card.result, card.result.study.sources
    if result.slide:
        yield "whole slide", result.slide.digest, False
    for number, source in enumerate(sources, start=1):
        name = f"image {number} of {len(sources)}" if len(sources) > 1 else ""
        yield "top hot spot" if result.slide else name, source.digest, False
        if loop := result.loops.get(source.digest):
            yield "cine loop, not in real time", loop.file, True


def _build_options(case: PreparedCase, table: PatientTable) -> Column:
    paragraphs = []
    for key in case.nodules:
        own = [
            Paragraph(rule.reason, "note", f"Conflict: {rule.title}.", "worrying")
            for rule in find_conflicts(case, key)
        ]
        for option in list_options(case, key, build_course(case, key)):
            own += [Paragraph(option.text), *split_lines(option.source, "source")]
        if own and len(case.nodules) > 1:
            paragraphs.append(Paragraph(_get_nodule_title(table, key), "heading"))
        paragraphs += own
    return Column("Options", tuple(paragraphs))


def _build_decision(decision: Decision | None) -> Column:
    paragraphs = [Paragraph("Not yet decided.")]
    if decision:
        paragraphs = split_lines(decision.text, "answer")
        paragraphs += split_lines(decision.follow_up_text.replace(" · ", "\n"))
    return Column("Decision", tuple(paragraphs), is_highlighted=True)
