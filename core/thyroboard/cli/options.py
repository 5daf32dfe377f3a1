"""The options, input discovery and error handling that the commands share."""

import gc
import glob
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from thyroboard.errors import InputError, describe_os_error
from thyroboard.modality import MODALITIES

if TYPE_CHECKING:
    from thyroboard.estimators.serialization import AnyModel
    from thyroboard.schema.assessment import Estimate

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines and nothing else.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", file_okay=False, help="Write the evidence here.")
]
ModelName = Annotated[
    str | None, typer.Option("--model", metavar="MODEL", help="A trained model's file or name.")
]
TextColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of reports in a table.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")
]
_OWN_OUTPUTS = (".nuclei", ".overlay", ".findings", ".mask", ".results", ".map", ".tiles")
_ANNOTATION_SUFFIXES = (".xml", ".geojson", ".json", ".roi", ".nrrd", ".nii", ".gz")
MANIFEST_DIRECTORY = ".thyroboard"


class FailureLog:
    """Reports each input that fails in one line, and remembers that one did."""

    def __init__(self) -> None:
        self.count = 0
        self.skipped: dict[Path, str] = {}  # files in a directory that are no input, with reasons

    def add(self, subject: object, message: str) -> None:
        self.count += 1
        print(" ".join(f"{subject}: {message}".splitlines()), file=sys.stderr)

    @contextmanager
    def suppress_input_error(self, subject: object) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(subject, str(error))
        except BrokenPipeError:
            raise
        except OSError as error:
            self.add(error.filename or subject, describe_os_error(error))

    def exit_if_any(self) -> None:
        if self.count:
            raise typer.Exit(1)


def find_inputs(
    paths: Sequence[Path], suffixes: Sequence[str], failures: FailureLog, *, strict: bool = False
) -> dict[Path, Path]:
    """Map each input file to its output stem, which mirrors subdirectories and never collides.

    Other files in a directory go to `failures.skipped`. With `strict`, they count as failures.
    """
    files: dict[Path, Path] = {}
    roots = []
    for path in paths:
        found = _list_inputs(path, suffixes, failures, strict) if path.is_dir() else [path]
        if not found:
            failures.add(path, f"This folder holds no file ending in {', '.join(suffixes)}.")
        files |= {Path(os.path.abspath(file)): file for file in found}  # noqa: PTH100 (keeps links)
        roots.append(os.path.abspath(path if path.is_dir() else path.parent))  # noqa: PTH100
    if len({Path(root).drive.casefold() for root in roots}) > 1:
        raise typer.BadParameter("The inputs are on several drives. Run the command once for each.")
    root = os.path.commonpath(roots)
    stems = Counter(str(file.with_suffix("")).casefold() for file in files)
    return {
        given: (
            file if stems[str(file.with_suffix("")).casefold()] > 1 else file.with_suffix("")
        ).relative_to(root)
        for file, given in files.items()
    }


def read_piped_input(stems: dict[Path, Path]) -> bytes | None:
    """Return the standard input if `stems` has the file "-", and give that file a usable stem."""
    if Path("-") not in stems:
        return None
    stems[Path("-")] = Path("stdin")
    return sys.stdin.buffer.read()


def _list_inputs(
    directory: Path, suffixes: Sequence[str], failures: FailureLog, strict: bool
) -> list[Path]:
    inputs, skipped = [], {}
    for file in sorted(directory.rglob("*")):
        # macOS leaves `._name.png` beside each image, and Office `~$name.docx`.
        is_hidden = any(part.startswith((".", "~$")) for part in file.relative_to(directory).parts)
        if is_hidden or (file.is_dir() and not file.is_symlink()) or _is_own_output(file):
            continue
        if not file.is_file():
            skipped[file] = "It is not a regular file, or is a link to a directory or to nothing."
        elif file.suffix.lower() not in suffixes:
            skipped[file] = f"Its name does not end in {', '.join(filter(None, suffixes))}."
        elif file.stem.endswith(_OWN_OUTPUTS) and not strict:
            skipped[file] = "It is named like an output. Give its path to assess it."
        else:
            inputs.append(file)
    stems = {file.with_suffix("") for file in inputs}
    for file, reason in skipped.items():
        stem = file.with_name(file.name.removesuffix(".gz") or file.name).with_suffix("")
        is_annotation = file.suffix.lower() in _ANNOTATION_SUFFIXES and stem in stems
        is_slide_part = Path(f"{file.parent}.mrxs").exists()
        if not strict and (is_annotation or is_slide_part):
            failures.skipped[file] = "It accompanies the image of the same name."
            continue
        failures.skipped[file] = reason
        if inputs:  # otherwise the directory as a whole is reported
            print(" ".join(f"{file}: Skipped. {reason}".splitlines()), file=sys.stderr)
            failures.count += strict
    return inputs


def _is_own_output(file: Path) -> bool:
    """Return whether an earlier run wrote `file`, judging by the records that it left beside it."""
    if file.name.endswith(".results.csv"):
        modality = file.name.removesuffix(".results.csv")
        return modality in MODALITIES or any(
            (file.parent / MANIFEST_DIRECTORY).glob(f"{glob.escape(modality)}-*")
        )
    stem, _, ending = file.stem.rpartition(".")
    is_named_as_output = f".{ending}" in (*_OWN_OUTPUTS, ".assessment", ".assessments")
    return (
        is_named_as_output
        and file.suffix != ".txt"
        and any(
            file.with_name(f"{stem}.{record}").exists()
            for record in ("assessment.json", "assessments.jsonl")
        )
    )


@contextmanager
def exit_on_input_error(subject: object) -> Iterator[None]:
    """Convert an InputError into one line on standard error and exit status 1."""
    failures = FailureLog()
    with failures.suppress_input_error(subject):
        yield
    failures.exit_if_any()


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Exempt the objects that imports create from every collection, including the one at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def connect_cluster(scheduler: str | None) -> Iterator[None]:
    from thyroboard.runtime.distributed import on_cluster

    with ExitStack() as stack:
        with convert_to_usage_error("--scheduler"):
            stack.enter_context(on_cluster(scheduler))
        yield


@contextmanager
def convert_to_usage_error(option: str) -> Iterator[None]:
    """Convert an InputError into a usage error about `option`, with exit status 2."""
    from thyroboard.errors import InputError

    try:
        yield
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def load_chosen_model[Kind: AnyModel](name: str | None, kind: type[Kind]) -> Kind | None:
    if name is None:
        return None
    from thyroboard.estimators.serialization import as_kind
    from thyroboard.registry import find_model

    with exit_on_input_error(name):
        return as_kind(find_model(name), kind)


def print_figures(
    heading: str,
    estimates: dict[str, Estimate],
    notices: list[str],
    details: dict[str, Any],
    as_json: bool,
) -> None:
    from pydantic_core import to_jsonable_python

    from thyroboard.schema.assessment import NOTICE

    if as_json:
        metrics = details.pop("metrics", {}) | {
            name: estimate.value for name, estimate in estimates.items()
        }
        report = {
            "metrics": metrics,
            "estimates": estimates,
            **details,
            "notices": notices,
            "notice": NOTICE,
        }
        print(json.dumps(to_jsonable_python(report), allow_nan=False))
    else:
        figures = [
            f"{name.replace('_', ' '):<22}{estimate.format_interval('.3f')}"
            for name, estimate in estimates.items()
        ]
        print(heading, *figures, *notices, NOTICE, sep="\n  ")


def validate_mpp(mpp: float | None) -> float | None:
    from thyroboard.schema.source import Scale

    with convert_to_usage_error("--mpp"):
        return None if mpp is None else Scale(mpp).mpp


Mpp = Annotated[
    float | None,
    typer.Option(
        metavar="UM", callback=validate_mpp, help="µm per pixel, in place of the files' own."
    ),
]
ConfirmKind = Annotated[
    bool, typer.Option("--confirm-kind", help="Assess an image that looks like another kind.")
]
Stability = Annotated[
    bool, typer.Option("--stability", help="Assess again under changes that should not matter.")
]
Counterfactuals = Annotated[
    bool, typer.Option("--counterfactuals", help="Find the smallest changes that alter the answer.")
]
Pool = Annotated[bool, typer.Option("--pool", help="One result: all are one patient's.")]
Regions = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        exists=True,
        dir_okay=False,
        help="A slide's QuPath GeoJSON or Aperio XML. By default, the file of its name.",
    ),
]
Tiles = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Measure an even sample of N of each slide's tiles."),
]
