"""`thyroboard predict` and `thyroboard map`"""

from pathlib import Path
from typing import Annotated

import typer

from thyroboard.cli.options import AsJson, Counterfactuals, FailureLog, exit_on_input_error
from thyroboard.cli.output import print_assessment

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="A model's file or name.")]
CsvPath = Annotated[
    Path | None, typer.Option(metavar="CSV", dir_okay=False, help="Write a row for each case here.")
]


def predict_table(
    model_name: ModelArgument,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="CSV, TSV or xlsx.")],
    counterfactuals: Counterfactuals = False,
    out: CsvPath = None,
    as_json: AsJson = False,
) -> None:
    """Give an explained prediction for each row of a table. It needs no diagnosis column."""
    from thyroboard.io.files import read_file
    from thyroboard.io.tables import encode_csv
    from thyroboard.paths import write_atomically
    from thyroboard.probing import new_cases
    from thyroboard.registry import find_model

    if out and out.exists() and table.exists() and out.samefile(table):
        raise typer.BadParameter("It would overwrite the table itself.", param_hint="--out")
    with exit_on_input_error(model_name):
        model = new_cases.require_tabular_model(find_model(model_name))
    with exit_on_input_error(table):
        cases, reasons = new_cases.read_new_cases(model, read_file(table))
    failures, assessments = FailureLog(), []
    for name, reason in reasons.items():
        failures.add(name, reason)
    for case in cases:
        assessments.append(new_cases.assess_new_case(model, case, counterfactuals=counterfactuals))
        print_assessment(assessments[-1], [], as_json)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, encode_csv(new_cases.build_prediction_table(assessments)))
    failures.exit_if_any()


def map_model_cohort(
    model_name: ModelArgument,
    by: Annotated[
        str, typer.Option(metavar="COLUMN", help="The column that defines the subgroups.")
    ] = "diagnosis",
    out: CsvPath = None,
    as_json: AsJson = False,
) -> None:
    """Print a model's held-out errors by subgroup, and write the map of its cases."""
    from thyroboard.io.tables import encode_csv
    from thyroboard.paths import write_atomically
    from thyroboard.probing.cohort_map import compute_subgroup_errors, map_cohort

    with exit_on_input_error(model_name):
        subgroups = compute_subgroup_errors(model_name, by)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, encode_csv(map_cohort(model_name)))
    if as_json:
        print(subgroups.to_json(orient="records", lines=True), end="")
        return
    for row in subgroups.itertuples():
        print(
            f"{row.subgroup}: {row.error_count:,} of {row.case_count:,} wrong, "
            f"{row.error_rate:.0%} (95% interval {row.low:.0%} to {row.high:.0%}); "
            f"its commonest class gives {row.majority_error_rate:.0%}"
        )
