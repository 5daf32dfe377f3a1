"""`thyroboard report`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thyroboard.cli.options import (
    AsJson,
    Counterfactuals,
    FailureLog,
    ModelName,
    Out,
    Scheduler,
    TextColumn,
    connect_cluster,
    exit_on_input_error,
    find_inputs,
    load_chosen_model,
    read_piped_input,
)

if TYPE_CHECKING:
    from thyroboard.cli.batch import BatchInput, Outcome
    from thyroboard.estimators.model import TabularModel
    from thyroboard.schema.assessment import Assessment

_PROCESSES_FROM = 500  # files; fewer are read before the processes would have started


def assess_reports(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Files or folders; - is standard input.")
    ],
    text_column: TextColumn = None,
    model_name: ModelName = None,
    counterfactuals: Counterfactuals = False,
    out: Out = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Read FNA reports: findings, Bethesda category, and classic PTC against NIFTP."""
    from thyroboard.cli.batch import ResultManifest, assess_all
    from thyroboard.io.documents import REPORT_SUFFIXES
    from thyroboard.nlp.lexicon import load_lexicon

    model, failures = None, FailureLog()
    if model_name is not None:  # importing it takes longer than all the rest
        from thyroboard.estimators.model import TabularModel

        model = load_chosen_model(model_name, TabularModel)
    stems = find_inputs(files, REPORT_SUFFIXES, failures, strict=True)
    piped = read_piped_input(stems)
    with exit_on_input_error("lexicon"):
        recipe = repr(
            (load_lexicon().digest, text_column, model and model.digest, piped, counterfactuals)
        )
    manifest = ResultManifest(out.absolute(), "report", recipe, lists_reports=True) if out else None
    assess_file = partial(_assess_file, text_column, model, counterfactuals, piped)
    in_process = stems if len(stems) == 1 else ()  # so that one long table shows its progress
    with connect_cluster(scheduler):
        assess_all(
            stems,
            assess_file,
            manifest,
            failures,
            as_json,
            in_process=in_process,
            processes=len(stems) >= _PROCESSES_FROM,
        )
    failures.exit_if_any()


def _assess_file(
    text_column: str | None,
    model: TabularModel | None,
    counterfactuals: bool,
    piped: bytes | None,
    one: BatchInput,
) -> tuple[Outcome, dict[str, bytes]]:
    from thyroboard.cli.batch import AssessmentOutput, Outcome, read_input
    from thyroboard.errors import InputError
    from thyroboard.io.documents import read_reports
    from thyroboard.reports.analysis import assess
    from thyroboard.runtime.parallel import iter_with_progress

    content = read_input(one, piped)
    texts, results, failures = read_reports(content, str(one.given), text_column), [], []
    for text in iter_with_progress(iter(texts), len(texts), one.progress):
        try:
            results += [
                (text, assessment)
                for assessment in assess(text, model=model, counterfactuals=counterfactuals)
            ]
        except InputError as error:
            failures.append((text.name, str(error)))
    files = {}
    if one.writes_files and results:
        from thyroboard.io.tables import encode_csv
        from thyroboard.reports.exports import build_findings_table

        lines = "".join(f"{assessment.model_dump_json()}\n" for _, assessment in results)
        files = {
            "findings.csv": encode_csv(build_findings_table(results)),
            "assessments.jsonl": lines.encode(),
        }
    return Outcome(
        results=[AssessmentOutput(a, _format_summary(a)) for _, a in results], failures=failures
    ), files


def _format_summary(assessment: Assessment) -> list[str]:
    lines = []
    for state in ("present", "uncertain", "absent"):
        names = [
            f.name.replace("_", " ") + f" ({f.quantity})" * bool(f.quantity)
            for f in assessment.findings
            if f.state == state
        ]
        lines += [f"{state.capitalize()}: {', '.join(names)}."] if names else []
    if ratio := assessment.measurements["likelihood_ratio"]:
        low, high = (assessment.measurements[f"likelihood_ratio_{end}"] for end in ("low", "high"))
        lines.append(
            f"Likelihood ratio for classic PTC: {ratio:.2f} (95% interval {low:.2f} to {high:.2f})."
        )
    return lines
