"""A case's cards as HTML, for the Case page. Every text is escaped here."""

from collections.abc import Collection
from html import escape

from thyroboard.cases.board import (
    Card,
    extract_excerpt,
    find_conflicts,
    format_case_facts,
)
from thyroboard.cases.course import build_course
from thyroboard.cases.deidentification.fields import PreparedCase
from thyroboard.cases.options import list_options
from thyroboard.cases.patient import build_patient_table, list_timeline
from thyroboard.cases.repository import read_library_file
from thyroboard.cases.schema import Result
from thyroboard.errors import InputError
from thyroboard.io.images import encode_data_url
from thyroboard.schema.assessment import Reason


def render_tag(name: str, kind: str, text: str | None) -> str:
    return f"<{name} class='{kind}'>{escape(text)}</{name}>" if text else ""


def render_card(card: Card, *, blind: bool = False) -> str:
    title, result, summary = render_tag("span", "title", card.title), card.result, card.summary
    basis = (
        render_tag("span", "basis", f"Basis: {summary.basis}")
        if summary.basis and not blind
        else ""
    )
    shown = _render_preview(result, card.title, blind)
    shown += render_tag("p", "caption", " · ".join(filter(None, (card.date_text, card.caption))))
    if not blind:
        shown += render_tag("p", f"answer {summary.tone}", summary.answer) + render_tag(
            "p", "", summary.detail
        )
        shown += "".join(render_tag("p", "caveat", caveat) for caveat in summary.caveats)
        max_count = max((abs(reason.weight or 0) for reason in summary.reasons), default=0)
        reasons = "".join(_render_reason(reason, max_count) for reason in summary.reasons)
        shown += f"<ul>{reasons}</ul>{render_tag('p', 'caption', summary.scale)}"
        shown += "".join(render_tag("p", "note", note) for note in summary.notes)
        shown += render_tag("p", "agreement", summary.agreement)
    return f"<div class='tb-card'><header>{title}{basis}</header>{shown}</div>"


def render_course(case: PreparedCase, nodule: str, unread_nodules: Collection[str]) -> str:
    """Return the table of nodules, and the options and conflicts of `nodule`.

    The table omits `unread_nodules`, which a blind reader has yet to call.
    """
    options = "".join(
        f"<li>{escape(option.text)} {render_tag('span', 'source', option.source)}</li>"
        for option in list_options(case, nodule, build_course(case, nodule))
    )
    if options:
        options = f"<div class='tb-options'><b>Options</b><ul>{options}</ul></div>"
    conflicts = "".join(
        f"<p class='tb-conflict'><b>Conflict: {escape(rule.title)}.</b> {escape(rule.reason)}</p>"
        for rule in find_conflicts(case, nodule)
    )
    return f"<div>{_render_patient_table(case, nodule, unread_nodules)}{options}{conflicts}</div>"


def render_timeline(case: PreparedCase, nodule: str) -> str:
    entries = "".join(
        f"<li><b>{escape(date_text)}</b>{escape(text)}</li>"
        for date_text, text in list_timeline(case, nodule)
    )
    return f"<ol class='tb-timeline' aria-label='Timeline'>{entries}</ol>" if entries else ""


def render_heading(case: PreparedCase, nodule: str, *, blind: bool = False) -> str:
    facts = case.patient if blind else format_case_facts(case, nodule)
    if case.clinical_facts and not blind:
        facts += f" · {case.clinical_facts}"
    question = None if blind else case.question
    flag = render_tag("span", "basis", "Generated example, not a patient" * case.generated)
    return (
        f"<div class='tb-heading'>{render_tag('h2', '', case.label)}"
        f"{render_tag('span', '', facts)}{flag}"
        f"{render_tag('p', 'question', question)}</div>"
    )


def _render_patient_table(case: PreparedCase, nodule: str, unread_nodules: Collection[str]) -> str:
    """Return the table, unless it would only repeat the cards of a single nodule."""
    table = build_patient_table(case)
    course = build_course(case, nodule)
    has_history = course.growth or course.pathology or len(course.aspirates) > 1
    if len(table.rows) == 1 and not (has_history or table.lymph_nodes):
        return ""
    head = "".join(f"<th>{escape(column)}</th>" for column in table.columns)
    rows = "".join(
        f"<tr class='{'selected' if key == nodule else ''}'>"
        f"{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for key, cells in table.rows.items()
        if key not in unread_nodules
    )
    caption = render_tag("caption", "", table.lymph_nodes)
    return f"<table class='tb-patient'>{caption}<tr>{head}</tr>{rows}</table>"


def _render_preview(result: Result, title: str, blind: bool) -> str:
    if digest := result.plain if blind else result.marked:
        try:
            return f"<img alt='{title}' src='{encode_data_url(read_library_file(digest), 'jpeg')}'>"
        except InputError as error:  # the rest of the case can still be read, or deleted
            return render_tag("blockquote", "", str(error))
    if result.study.texts:
        return render_tag("blockquote", "", extract_excerpt(result, blind=blind))
    return ""


def _render_reason(reason: Reason, max_count: float) -> str:
    weight = ""
    if reason.weight is not None:
        side, width = (
            "for" if reason.weight > 0 else "against",
            2.6 * abs(reason.weight) / (max_count or 1),
        )
        weight = f"<i class='{side}' style='width:{width:.2f}em'></i>"
        weight += render_tag("b", "", reason.weight_text)
    return f"<li>{render_tag('span', '', reason.text)}{weight}</li>"
