"""The `thyroboard` command, which starts the dashboard by default."""

import io
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from thyroboard.cli.agreement import measure_agreement
from thyroboard.cli.case import case, check_cases
from thyroboard.cli.cytology import assess_cytology
from thyroboard.cli.evaluate import evaluate_model
from thyroboard.cli.examples import examples
from thyroboard.cli.generic import build_command
from thyroboard.cli.histology import assess_histology
from thyroboard.cli.laboratory import laboratory
from thyroboard.cli.meeting import meeting
from thyroboard.cli.models import print_models
from thyroboard.cli.probing import map_model_cohort, predict_table
from thyroboard.cli.radiology import assess_radiology_reports
from thyroboard.cli.report import assess_reports
from thyroboard.cli.resection import assess_resections, stage_tumour
from thyroboard.cli.train import train_model
from thyroboard.cli.ultrasound import assess_ultrasound, score_descriptors
from thyroboard.errors import DEBUG_VARIABLE, InputError, describe_os_error, is_debug_enabled
from thyroboard.modality import MODALITIES
from thyroboard.paths import APP_DIRECTORY

DEFAULT_PORT = 8501
Port = Annotated[int, typer.Option(min=1, max=65535, help="The dashboard's port on this machine.")]


def serve_dashboard(
    port: Port = DEFAULT_PORT,
    address: Annotated[
        str, typer.Option(help="Listen here. Anyone not at this computer gets a demo.")
    ] = "localhost",
) -> None:
    """Open the dashboard."""
    # Only `streamlit run` reads the settings beside the app.
    options = [f"--server.port={port}", f"--server.address={address}"]
    sys.argv = ["streamlit", "run", str(APP_DIRECTORY / "app.py"), *options]
    runpy.run_module("streamlit", run_name="__main__")


class ErrorHandlingGroup(TyperGroup):
    """Reports any error in one line, and accepts `--debug` before or after a command's name."""

    def main(self, args: Sequence[str] | None = None, *positional: Any, **options: Any) -> Any:
        # On Windows, a redirected stream would use a code page that lacks “≥” and “κ”.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
        arguments = list(sys.argv[1:] if args is None else args)
        option_count = arguments.index("--") if "--" in arguments else len(arguments)
        enables_debug = False
        if "--debug" in arguments[:option_count]:
            arguments.remove("--debug")
            args, enables_debug = arguments, not is_debug_enabled()
        if enables_debug:
            os.environ[DEBUG_VARIABLE] = "1"  # worker processes and jobs inherit it
        try:
            return super().main(args, *positional, **options)
        except Exception as error:
            if is_debug_enabled():
                traceback.print_exc()
            print(_describe_error(error), file=sys.stderr)
            sys.exit(1)
        finally:
            if enables_debug:
                del os.environ[DEBUG_VARIABLE]


def _describe_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return " ".join(str(error).splitlines())
    if isinstance(error, OSError):
        return f"{error.filename or 'thyroboard'}: {describe_os_error(error)}"
    # The exception's message is left out, since it may quote a patient's file.
    return f"Thyroboard failed ({type(error).__name__}). Add --debug for the traceback."


_COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serve_dashboard,
    "histology": assess_histology,
    "cytology": assess_cytology,
    "report": assess_reports,
    "ultrasound": assess_ultrasound,
    "tirads": score_descriptors,
    "resection": assess_resections,
    "stage": stage_tumour,
    "radiology": assess_radiology_reports,
    "train": train_model,
    "evaluate": evaluate_model,
    "predict": predict_table,
    "map": map_model_cohort,
    "agreement": measure_agreement,
    "models": print_models,
}
case.command("check")(check_cases)


def main(
    context: typer.Context,
    port: Port = DEFAULT_PORT,
    # Declared for --help. `ErrorHandlingGroup` consumes it.
    debug: Annotated[
        bool,
        typer.Option("--debug", help="Print the traceback of an internal error, with any command."),
    ] = False,
) -> None:
    """Explained decision support for thyroid nodules. With no command, open the dashboard.

    For research and teaching. Not a medical device.
    """
    if context.invoked_subcommand is None:
        serve_dashboard(port)


def build_app() -> typer.Typer:
    """Return the command line, with a command for every registered modality."""
    # Rich tracebacks print local variables, which may hold patients' data.
    app = typer.Typer(
        cls=ErrorHandlingGroup,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(invoke_without_command=True)(main)
    for name in dict.fromkeys((*_COMMANDS, *MODALITIES)):
        app.command(name)(_COMMANDS.get(name) or build_command(name))
    app.add_typer(case, name="case")
    app.add_typer(meeting, name="meeting")
    app.add_typer(laboratory, name="laboratory")
    app.add_typer(examples, name="examples")
    return app


app = build_app()
