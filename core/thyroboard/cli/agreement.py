"""`thyroboard agreement`"""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from thyroboard.cli.options import AsJson, exit_on_input_error, print_figures
from thyroboard.errors import InputError


def measure_agreement(
    file: Annotated[Path, typer.Argument(metavar="RATINGS", help="A CSV, TSV or xlsx table.")],
    layout: Annotated[
        Literal["wide", "long", "counts"] | None,
        typer.Option(help="A column a reader, a row a rating, or votes by category."),
    ] = None,
    truth: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The reference standard.")
    ] = None,
    readers: Annotated[
        list[str] | None,
        typer.Option("--reader", metavar="COLUMN", help="A reader's ratings. May be repeated."),
    ] = None,
    ignored: Annotated[
        list[str] | None,
        typer.Option("--ignore", metavar="COLUMN", help="A column to omit. May be repeated."),
    ] = None,
    case: Annotated[str | None, typer.Option(metavar="COLUMN", help="The case's id.")] = None,
    patient: Annotated[str | None, typer.Option(metavar="COLUMN", help="The patient's id.")] = None,
    positive: Annotated[str | None, typer.Option(metavar="CATEGORY")] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model", metavar="MODEL", help="A model's file or name, or its column in the table."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how far readers agree, and place a model among them."""
    from thyroboard.agreement.panel import (
        build_rater_from_column,
        build_rater_from_model,
        compute_accuracy_by_agreement,
        compute_panel_statistics,
        list_panel_notices,
        rank_readers,
    )
    from thyroboard.agreement.ratings import Role, describe_roles, list_columns, read_ratings
    from thyroboard.io.files import read_file
    from thyroboard.io.tables import format_list, read_table

    with exit_on_input_error(file):
        table = read_table(read_file(file))
        model_columns = [
            n for n in list_columns(table) if model and n.casefold() == model.casefold()
        ]
        roles: dict[str, Role] = dict.fromkeys(readers or (), "reader")
        roles |= dict.fromkeys(model_columns, "model")
        roles |= dict.fromkeys(ignored or (), "ignored")
        roles |= {case or "": "case", patient or "": "patient"}
        ratings, rater = read_ratings(table, layout, truth, positive, roles), None
    with exit_on_input_error(model):
        if model and model.casefold() in map(str.casefold, ratings.readers):
            ratings, rater = build_rater_from_column(ratings, model)
        elif model:
            from thyroboard.estimators.serialization import as_classifier
            from thyroboard.registry import find_model
            from thyroboard.training.links import load_case_identifiers

            found = as_classifier(find_model(model))
            ratings, rater = build_rater_from_model(ratings, found, load_case_identifiers(found))
    notices, standings = list_panel_notices(ratings), rank_readers(ratings, rater)
    details: dict[str, Any] = {
        "metrics": {"fleiss_kappa": None},
        "layout": ratings.layout,
        "cases": len(ratings.cases),
        "readers": ratings.readers,
        "roles": ratings.roles,
        "categories": ratings.categories,
        "agreement_with_the_others": standings,
    }
    lines = [
        f"{name} sides with the others' majority in {fraction.format_interval('.0%')}."
        for name, fraction in standings.items()
    ]
    if rater:
        from thyroboard.agreement.panel import (
            AVERAGE,
            NOT_TESTED,
            compare_with_readers,
            is_simulated,
        )

        notices.append(rater.describe_coverage())
        details["matched_cases"] = rater.case_count
        details["accuracy_by_agreement"] = compute_accuracy_by_agreement(ratings, rater).to_dict(
            "records"
        )
        try:
            contrasts = compare_with_readers(ratings, rater)
        except InputError as error:
            notices.append(str(error))
        else:
            is_tested = not is_simulated(ratings, rater)
            if not is_tested:
                notices.append(NOT_TESTED)
            details["comparison"] = contrasts
            lines += [
                f"{c.measure}: readers {c.of_reader.format_interval()}, model "
                f"{c.of_model.format_interval()}" + (f", p {c.p_text}" if is_tested else "")
                for c in contrasts
                if c.reader == AVERAGE
            ]
    who = (
        f"{len(ratings.readers)} readers ({format_list(ratings.readers)})"
        if ratings.readers
        else "vote counts"
    )
    heading = f"{len(ratings.cases):,} cases, {who}; categories: {', '.join(ratings.categories)}"
    heading += f"\n  {describe_roles(ratings.roles)}"
    print_figures(
        heading,
        compute_panel_statistics(ratings),
        notices + lines * (not as_json),
        details,
        as_json,
    )
