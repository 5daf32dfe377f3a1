"""Assess any number of files in parallel, past bad ones, and skip those that a rerun has done."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from thyroboard.cli.options import MANIFEST_DIRECTORY, FailureLog
from thyroboard.cli.output import print_assessment, show_progress_bar
from thyroboard.errors import InputError
from thyroboard.io.files import read_file
from thyroboard.paths import write_atomically
from thyroboard.runtime.distributed import call_safely, map_distributed
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import NOTICE, Assessment, Record

if TYPE_CHECKING:
    from thyroboard.modality import ExportFiles, Modality, Models
    from thyroboard.schema.study import Study


class AssessmentOutput(NamedTuple):
    assessment: Assessment
    summary: list[str]  # for the terminal


class Outcome(Record):
    results: list[AssessmentOutput]
    failures: list[tuple[str, str]] = []  # of the reports in one table


class _Entry(Record):
    given: str
    path: str
    key: str
    files: list[str]
    outcome: Outcome


@dataclass(frozen=True)
class ResultManifest:
    """`recipe` has all that a result depends on, but for its input."""

    directory: Path
    modality: str
    recipe: str
    lists_reports: bool = False  # one file may hold several reports and nodules

    def find_outcome(self, path: Path, stem: Path) -> Outcome | None:
        if not (entry := self._read_entry(self._get_entry_path(stem))):
            return None
        if entry.path != str(path) and Path(entry.path).exists() and not path.samefile(entry.path):
            raise InputError(
                f"Its results would overwrite those of {entry.path}. Choose another --out, or give "
                "both files in one run."
            )
        is_whole = all((self.directory / name).exists() for name in entry.files)
        return entry.outcome if entry.key == self._compute_key(path) and is_whole else None

    def store_outcome(
        self, given: Path, path: Path, stem: Path, outcome: Outcome, files: dict[str, bytes]
    ) -> None:
        names = write_outputs(self.directory, stem, files)
        entry = _Entry(
            given=_encode_path(given),
            path=_encode_path(path),
            key=self._compute_key(path),
            files=list(map(_encode_path, names)),
            outcome=outcome,
        )
        (file := self._get_entry_path(stem)).parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(file, entry.model_dump_json().encode())

    def write_table(self, failures: dict[Path, tuple[Path, str]], skipped: dict[Path, str]) -> None:
        """Write a row for every input with results in `directory`, failure and skipped file."""
        import pandas as pd

        from thyroboard.io.tables import encode_csv

        rows = [
            {"file": _encode_path(given), "status": "failed", "reason": reason}
            for given, reason in failures.values()
        ]
        rows += [
            {"file": _encode_path(given), "status": "skipped", "reason": reason}
            for given, reason in skipped.items()
        ]
        for entry in map(
            self._read_entry, (self.directory / MANIFEST_DIRECTORY).glob(f"{self.modality}-*")
        ):
            if entry and Path(entry.path) not in failures:
                rows += _iter_result_rows(entry.given, entry.outcome, self.lists_reports)
        rows.sort(key=lambda row: row["file"])
        table = pd.DataFrame(rows, dtype=object)
        first = [
            name
            for name in ("file", "report", "nodule", "status", "answer", "basis", "reason")
            if name in table
        ]
        table = table[first + list(table.columns.difference(first, sort=False))].assign(
            notice=NOTICE
        )
        self.directory.mkdir(parents=True, exist_ok=True)
        write_atomically(self.directory / f"{self.modality}.results.csv", encode_csv(table))

    def _get_entry_path(self, stem: Path) -> Path:
        return (
            self.directory
            / MANIFEST_DIRECTORY
            / f"{self.modality}-{_hash_repr(str(stem).casefold())}"
        )

    def _compute_key(self, path: Path) -> str:
        from thyroboard.io.files import get_file_version

        beside = (path.with_suffix(suffix) for suffix in (".geojson", ".xml"))
        return _hash_repr(
            (
                version("thyroboard"),
                self.recipe,
                get_file_version(path),
                *map(get_file_version, beside),
            )
        )

    def _read_entry(self, file: Path) -> _Entry | None:
        with suppress(OSError, ValueError):
            return _Entry.model_validate_json(file.read_bytes())
        return None


def write_outputs(directory: Path, stem: Path, files: dict[str, bytes]) -> list[Path]:
    names = [stem.with_name(f"{stem.name}.{ending}") for ending in files]
    (directory / stem).parent.mkdir(parents=True, exist_ok=True)
    for name, content in zip(names, files.values(), strict=True):
        write_atomically(directory / name, content)
    return names


def encode_study_files(modality: Modality, study: Study, models: Models) -> dict[str, bytes]:
    """Return the evidence files of the first input of a measured study, by file-name suffix."""
    digest = study.sources[0].digest if study.sources else study.texts[0].digest
    return {suffix: encode() for suffix, encode in modality.export(study, models)[digest].items()}


def encode_assessment(assessment: Assessment) -> dict[str, bytes]:
    return {"assessment.json": assessment.model_dump_json(indent=1).encode()}


def write_pooled(
    output: AssessmentOutput,
    exports: Mapping[str, ExportFiles],
    digests: Mapping[Path, str],
    output_directory: Path | None,
    as_json: bool,
) -> None:
    """Print a pooled assessment, and write each input's files. `digests` is by output stem."""
    print_assessment(*output, as_json)
    if output_directory:
        for stem, digest in digests.items():
            files = {suffix: encode() for suffix, encode in exports[digest].items()}
            write_outputs(output_directory, stem, files | encode_assessment(output.assessment))


def _iter_result_rows(file: str, outcome: Outcome, lists_reports: bool) -> Iterable[dict[str, Any]]:
    for name, reason in outcome.failures:
        yield {"file": file, "report": name, "status": "failed", "reason": reason}
    for assessment, _ in outcome.results:
        first = next(iter(assessment.predictions), None)
        row: dict[str, Any] = {"file": file, "status": assessment.status}
        if lists_reports:
            row |= {"report": assessment.sources[0], "nodule": assessment.nodule}
        if first:
            row |= {"answer": first.answer, "basis": first.basis.value}
            row |= {f"probability_{name}": p for name, p in (first.probabilities or {}).items()}
        yield row | {
            "reason": assessment.reason or (first and first.reason),
            **assessment.measurements,
        }


def _hash_repr(thing: object) -> str:
    return hashlib.sha256(ascii(thing).encode()).hexdigest()[:32]


def _encode_path(path: Path) -> str:
    """Return `path` as valid Unicode, which JSON requires and a file name does not."""
    return str(path).encode(errors="replace").decode()


class BatchInput(NamedTuple):
    given: Path  # for display
    path: Path  # in full, as a worker needs it
    stem: Path
    writes_files: bool
    progress: Progress | None = None


def read_input(one: BatchInput, piped: bytes | None) -> bytes:
    """Return the content of the file, or `piped` for the file "-"."""
    if piped is not None and str(one.given) == "-":
        return piped
    return read_file(one.path)


Assess = Callable[[BatchInput], tuple[Outcome, dict[str, bytes]]]


def assess_all(
    stems: dict[Path, Path],
    assess: Assess,
    manifest: ResultManifest | None,
    failures: FailureLog,
    as_json: bool,
    *,
    in_process: Collection[Path] = (),
    processes: bool = False,
) -> None:
    """Assess the files on the workers, except those `in_process`, such as slides."""
    inputs = [
        BatchInput(given, given.absolute(), stem, bool(manifest)) for given, stem in stems.items()
    ]
    failed = {}
    with show_progress_bar("Assessing") as progress:
        for one, outcome in _iter_outcomes(
            inputs, partial(_assess_unless_done, assess, manifest), in_process, progress, processes
        ):
            if isinstance(outcome, InputError):
                failures.add(one.given, str(outcome))
                failed[one.path] = one.given, str(outcome)
                continue
            for assessment, summary in outcome.results:
                print_assessment(assessment, summary, as_json)
            for name, reason in outcome.failures:
                failures.add(name, reason)
    if manifest and (inputs or failures.skipped):
        with failures.suppress_input_error(manifest.directory):
            manifest.write_table(
                failed,
                {file: reason for file, reason in failures.skipped.items() if file not in stems},
            )


def _iter_outcomes(
    inputs: list[BatchInput],
    assess: Callable[[BatchInput], Outcome],
    in_process: Collection[Path],
    progress: Progress,
    processes: bool,
) -> Iterator[tuple[BatchInput, Outcome | InputError]]:
    small = [one for one in inputs if one.given not in in_process]

    def report_progress(done: int, fraction: float) -> None:
        progress((done + fraction) / len(inputs))

    for done, pair in enumerate(
        zip(small, map_distributed(assess, small, processes=processes), strict=True)
    ):
        report_progress(done, 1)
        yield pair
    for done, one in enumerate(
        (one for one in inputs if one.given in in_process), start=len(small)
    ):
        yield one, call_safely(assess, one._replace(progress=partial(report_progress, done)))


def _assess_unless_done(
    assess: Assess, manifest: ResultManifest | None, one: BatchInput
) -> Outcome:
    if manifest and (outcome := manifest.find_outcome(one.path, one.stem)):
        return outcome
    outcome, files = assess(one)
    if manifest:
        manifest.store_outcome(one.given, one.path, one.stem, outcome, files)
    return outcome
