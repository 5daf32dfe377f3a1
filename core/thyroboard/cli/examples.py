"""`thyroboard examples`"""

from pathlib import Path
from typing import Annotated

import typer

from thyroboard.cli.options import exit_on_input_error
from thyroboard.cli.output import start_stage

examples = typer.Typer(help="Generated inputs with known truth.", no_args_is_help=True)


@examples.command("install")
def install_cases() -> None:
    """Put the six example cases in the library, as they first were."""
    from thyroboard.synthetic.cases import install_examples

    with exit_on_input_error("library"):
        install_examples(start_stage("Preparing the example cases"))


@examples.command("slide")
def write_slide(file: Annotated[Path, typer.Argument(metavar="TIFF", dir_okay=False)]) -> None:
    """Write a generated slide: bland thyroid round a PTC-like nodule."""
    from thyroboard.synthetic.histology import write_example

    with exit_on_input_error(file):
        write_example(file)


@examples.command("reports")
def write_reports(
    file: Annotated[Path, typer.Argument(metavar="CSV", dir_okay=False)],
    count: Annotated[int, typer.Option(min=10, max=20_000)] = 120,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write a table of FNA descriptions generated to the frequencies of Maleki's Table 4."""
    from thyroboard.io.tables import encode_csv
    from thyroboard.synthetic.reports import generate_reports

    with exit_on_input_error(file):
        file.write_bytes(encode_csv(generate_reports(count, seed)))


@examples.command("nodules")
def write_nodules(
    directory: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)],
    seed: Annotated[int, typer.Option(min=0, max=10**6)] = 0,
) -> None:
    """Write a generated ultrasound cohort, with masks."""
    from thyroboard.synthetic.ultrasound import write_cohort

    with exit_on_input_error(directory):
        write_cohort(directory, seed)


@examples.command("smears")
def write_smears(
    directory: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)],
    seed: Annotated[int, typer.Option(min=0, max=10**6)] = 0,
) -> None:
    """Write generated smears as a YOLO folder, with a box round each grooved nucleus."""
    from thyroboard.synthetic.cytology import write_yolo_directory

    with exit_on_input_error(directory):
        write_yolo_directory(directory, seed, start_stage("Drawing the generated smears"))


@examples.command("tissue")
def write_tissue(
    directory: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)],
) -> None:
    """Write a generated H&E cohort in Wang's seven classes."""
    from thyroboard.synthetic.histology import write_tissue_cohort

    with exit_on_input_error(directory):
        write_tissue_cohort(directory, start_stage("Drawing the generated tissue"))


@examples.command("cohort")
def write_histology_cohort(
    directory: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)],
    seed: Annotated[int, typer.Option(min=0, max=10**6)] = 0,
) -> None:
    """Write a generated H&E cohort to DIR/cohort, and simulated readers to DIR/readers.csv."""
    from thyroboard.synthetic.histology import write_nuclei_cohort

    with exit_on_input_error(directory):
        write_nuclei_cohort(directory, seed, start_stage("Drawing the generated cohort"))
