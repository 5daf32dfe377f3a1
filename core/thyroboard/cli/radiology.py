"""`thyroboard radiology`, which is also `thyroboard tirads --report`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thyroboard.cli.options import (
    AsJson,
    FailureLog,
    Out,
    TextColumn,
    find_inputs,
    read_piped_input,
)

if TYPE_CHECKING:
    from thyroboard.cli.batch import BatchInput, Outcome
    from thyroboard.schema.assessment import Assessment


def assess_radiology_reports(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Files or folders; - is standard input.")
    ],
    age: Annotated[float | None, typer.Option(help="In years, in place of the report's.")] = None,
    text_column: TextColumn = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Read ultrasound reports: each nodule's size and descriptors, and the guidelines' advice."""
    from thyroboard.cli.batch import ResultManifest, assess_all
    from thyroboard.io.documents import REPORT_SUFFIXES

    if age is not None and not 0 <= age <= 120:
        raise typer.BadParameter(f"It is {age:g}; expected 0 to 120.", param_hint="--age")
    failures = FailureLog()
    stems = find_inputs(files, REPORT_SUFFIXES, failures, strict=True)
    piped = read_piped_input(stems)
    recipe = repr((age, text_column, piped))
    manifest = (
        ResultManifest(out.absolute(), "radiology", recipe, lists_reports=True) if out else None
    )
    assess_all(stems, partial(_assess_file, age, text_column, piped), manifest, failures, as_json)
    failures.exit_if_any()


def _assess_file(
    age_years: float | None, text_column: str | None, piped: bytes | None, one: BatchInput
) -> tuple[Outcome, dict[str, bytes]]:
    from thyroboard.cli.batch import AssessmentOutput, Outcome, read_input
    from thyroboard.errors import InputError
    from thyroboard.io.documents import read_reports
    from thyroboard.ultrasound.radiology.analysis import assess_report

    content = read_input(one, piped)
    assessments, failures = [], []
    for text in read_reports(content, str(one.given), text_column):
        try:
            assessments += assess_report(text, age_years=age_years)
        except InputError as error:
            failures.append((text.name, str(error)))
    lines = "".join(f"{assessment.model_dump_json()}\n" for assessment in assessments)
    results = [AssessmentOutput(one, _format_summary(one)) for one in assessments]
    return Outcome(results=results, failures=failures), {"assessments.jsonl": lines.encode()}


def _format_summary(assessment: Assessment) -> list[str]:
    from thyroboard.nlp.sizes import format_diameters

    diameters = assessment.measurements.get("diameters_mm")
    parts = (
        [format_diameters(tuple(diameters))] if diameters and isinstance(diameters, list) else []
    )
    parts += [finding.name for finding in assessment.findings]
    return [f"{'; '.join(parts)}."] if parts else []
