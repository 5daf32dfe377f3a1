"""The command of a registered modality that has no command module of its own."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thyroboard.cli.options import AsJson, FailureLog, Out, find_inputs
from thyroboard.modality import MODALITIES, get_modality

if TYPE_CHECKING:
    from thyroboard.cli.batch import BatchInput, Outcome


def build_command(name: str) -> Callable[..., None]:
    """Return a command that assesses each file with the modality's default settings."""

    def assess_files(
        files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files or folders.")],
        out: Out = None,
        as_json: AsJson = False,
    ) -> None:
        from thyroboard.cli.batch import ResultManifest, assess_all
        from thyroboard.io.documents import REPORT_SUFFIXES
        from thyroboard.io.images import IMAGE_SUFFIXES

        failures, reads_images = FailureLog(), get_modality(name).image_kind is not None
        stems = find_inputs(files, IMAGE_SUFFIXES if reads_images else REPORT_SUFFIXES, failures)
        manifest = ResultManifest(out.absolute(), name, "") if out else None
        assess_all(stems, partial(_assess_file, name), manifest, failures, as_json)
        failures.exit_if_any()

    assess_files.__doc__ = f"Assess files as {MODALITIES[name].title}."
    return assess_files


def _assess_file(name: str, one: BatchInput) -> tuple[Outcome, dict[str, bytes]]:
    from thyroboard.cli.batch import (
        AssessmentOutput,
        Outcome,
        encode_assessment,
        encode_study_files,
    )
    from thyroboard.io.documents import read_reports
    from thyroboard.io.files import read_file
    from thyroboard.io.images import read_image
    from thyroboard.schema.study import Study

    modality = get_modality(name)
    if modality.image_kind:
        study = modality.measure(Study((read_image(one.path, str(one.given)),)))
    else:
        texts = read_reports(read_file(one.path), str(one.given))
        study = modality.measure(Study(texts=tuple(texts)))
    assessment = modality.analyze(study)
    files = encode_study_files(modality, study, ()) if one.writes_files else {}
    outcome = Outcome(results=[AssessmentOutput(assessment, [])])
    return outcome, files | encode_assessment(assessment)
