"""`thyroboard case`"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thyroboard.cli.options import AsJson, exit_on_input_error

if TYPE_CHECKING:
    from thyroboard.cases.deidentification.fields import PreparedCase


def check_cases(as_json: AsJson = False) -> None:
    """Verify every case and file in the library, and restore what the backup allows."""
    from thyroboard.cases.integrity import check_library

    with exit_on_input_error("library"):
        report = check_library()
    if as_json:
        print(json.dumps(asdict(report)))
    else:
        summary = (
            f"Cases: {report.case_count:,}. Files: {report.file_count:,}. "
            f"Repairs: {len(report.repairs):,}. Problems left: {len(report.problems):,}."
        )
        print(*report.repairs, *report.notes, summary, sep="\n")
    for problem in report.problems:
        print(problem, file=sys.stderr)
    if report.problems:
        raise typer.Exit(1)


case = typer.Typer(help="The library of saved cases.", no_args_is_help=True)
CaseId = Annotated[str, typer.Argument(metavar="ID", help="See `thyroboard case list`.")]
File = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)]
Mask = Annotated[bool, typer.Option(help="Mask names, dates and record numbers.")]
AddedNames = Annotated[
    list[str] | None,
    typer.Option("--mask-name", metavar="NAME", help="Mask this name too. It can be repeated."),
]


@case.command("list")
def list_cases(
    words: Annotated[list[str] | None, typer.Argument(help="Only cases with all of these.")] = None,
    as_json: AsJson = False,
    mask: Mask = True,
) -> None:
    """List the saved cases, newest first."""
    from thyroboard.cases.deidentification.fields import prepare_row
    from thyroboard.cases.search import Query, search_cases

    with exit_on_input_error("library"):
        found, _ = search_cases(Query(" ".join(words or ())))
    for stored_row in found:
        row = prepare_row(stored_row, mask=mask)
        line = "  ".join([row.id, row.date, row.label, ", ".join(row.categories + row.diagnoses)])
        print(json.dumps(row._asdict()) if as_json else escape_control_characters(line))


@case.command("show")
def show_case(case_id: CaseId, as_json: AsJson = False, mask: Mask = True) -> None:
    """Print a case's findings, timeline, options and conflicts."""
    from thyroboard.cases.deidentification.fields import prepare_case
    from thyroboard.cases.repository import load_case
    from thyroboard.schema.assessment import NOTICE

    with exit_on_input_error(case_id):
        found = prepare_case(load_case(case_id), mask=mask)
    if as_json:
        latest = found.latest_decision
        print(
            json.dumps(found.model_dump(mode="json") | {"decision": latest.text if latest else ""})
        )
        return
    lines = [f"{found.label}, {found.date}" + " (generated)" * found.generated, found.question]
    lines += [found.clinical_facts, *_list_nodule_lines(found)]
    for decision in found.sort_decisions().values():
        lines += [f"{decision.title}:", *(f"  {line}" for line in decision.text.splitlines())]
        lines += [f"  {decision.follow_up_text}"] if decision.follow_up_text else []
    print(*map(escape_control_characters, filter(None, lines)), NOTICE, sep="\n")


def _list_nodule_lines(found: PreparedCase) -> list[str]:
    from thyroboard.cases import board
    from thyroboard.cases.course import build_course
    from thyroboard.cases.options import list_options
    from thyroboard.cases.patient import build_patient_table, list_timeline
    from thyroboard.cases.schema import get_kind_title

    lines, table = [], build_patient_table(found)
    for key, (_, *cells) in table.rows.items():
        lines.append(board.format_case_facts(found, key))
        for card in board.list_cards(found, key):
            title = f"{card.title} ({card.date_text})" if card.date_text else card.title
            basis = f" Basis: {card.summary.basis}." if card.summary.basis else ""
            lines.append(f"  {title}: {card.summary.answer}. {card.summary.detail}{basis}")
            lines += [f"    {note}" for note in card.summary.caveats + card.summary.notes]
        lines += [f"  {get_kind_title(k)}: missing" for k in board.list_missing_kinds(found, key)]
        columns = zip(table.columns[1:], cells, strict=True)
        lines += [f"  Summary, {column}: {cell}" for column, cell in columns if cell]
        lines += [f"  Timeline, {date}: {text}" for date, text in list_timeline(found, key)]
        for option in list_options(found, key, build_course(found, key)):
            source = f" ({option.source})" if option.source else ""
            lines.append(f"  Option: {option.text}{source}")
        lines += [f"  Conflict: {c.title}. {c.reason}" for c in board.find_conflicts(found, key)]
    return [*lines, table.lymph_nodes]


@case.command("export")
def export(
    case_id: CaseId,
    file: File,
    text: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="TXT", help="Send this in place of a report's text. One for each, in order."
        ),
    ] = None,
    added_names: AddedNames = None,
) -> None:
    """Write a case as one file. Its text is masked, and shown for you to check."""
    from thyroboard.cases.archive import encode_export, list_exported_texts, prepare_export
    from thyroboard.cases.deidentification.fields import (
        add_names,
        list_report_texts,
        list_typed_fields,
    )
    from thyroboard.cases.repository import load_case
    from thyroboard.io.files import decode_text, read_file
    from thyroboard.paths import write_atomically

    with exit_on_input_error(case_id):
        found = add_names(load_case(case_id), added_names or ())
        texts = list_exported_texts(found)
        if len(text or ()) > len(texts):
            raise typer.BadParameter(f"The case has {len(texts)} reports.", param_hint="--text")
        texts |= {
            key: decode_text(read_file(path)) for key, path in zip(texts, text or (), strict=False)
        }
        prepared = prepare_export(found, texts)
        write_atomically(file, encode_export(prepared))
    for title, content in list_typed_fields(prepared.case):
        print(escape_control_characters(f"{title}: {content}"), file=sys.stderr)
    for content in list_report_texts(prepared.case):
        print(
            "This report text goes out:",
            *map(escape_control_characters, content.splitlines()),
            sep="\n  ",
            file=sys.stderr,
        )
    if image_count := sum(map(len, prepared.images.values())):
        print(
            f"Images that go out: {image_count}. Lettering in them is not masked; to check and "
            "black it out, export from the Case page.",
            file=sys.stderr,
        )


@case.command("import")
def import_file(file: File, as_json: AsJson = False) -> None:
    """Add an exported case to the library, and print its ID."""
    from thyroboard.cases.archive import import_case
    from thyroboard.io.files import read_file

    with exit_on_input_error(file):
        added = import_case(read_file(file), lambda notice: print(notice, file=sys.stderr))
    print(json.dumps({"id": added.id, "label": added.label}) if as_json else added.id)


@case.command("pdf")
def write_pdf(
    case_id: CaseId,
    file: File,
    mask: Mask = True,
    added_names: AddedNames = None,
) -> None:
    """Write a case as a PDF."""
    from thyroboard.cases.deidentification.fields import add_names
    from thyroboard.cases.pdf import render_cases_pdf
    from thyroboard.cases.repository import load_case
    from thyroboard.paths import write_atomically

    with exit_on_input_error(case_id):
        found = add_names(load_case(case_id), added_names or ())
        write_atomically(file, render_cases_pdf([found], mask=mask))


@case.command("delete")
def delete_stored_case(case_id: CaseId) -> None:
    """Delete a case for good, with its files, drafts and cached features."""
    from thyroboard.cases.repository import delete_case

    with exit_on_input_error(case_id):
        delete_case(case_id)


def escape_control_characters(line: str) -> str:
    """Escape `line`, so that an imported case's text cannot control the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in line)
