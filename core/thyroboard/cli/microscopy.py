"""What `histology` and `cytology` share: fields one by one or pooled, and slides."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from thyroboard.cli.batch import (
    AssessmentOutput,
    BatchInput,
    Outcome,
    ResultManifest,
    assess_all,
    encode_assessment,
    encode_study_files,
    write_pooled,
)
from thyroboard.cli.options import FailureLog, find_inputs
from thyroboard.cli.output import show_progress_bar
from thyroboard.errors import InputError
from thyroboard.explain.stability import analyze_with_stability
from thyroboard.io.files import get_file_version
from thyroboard.io.images import IMAGE_SUFFIXES, read_image
from thyroboard.io.slides import SCANNER_SUFFIXES, is_slide, open_slide
from thyroboard.microscopy.exports import build_slide_files
from thyroboard.microscopy.modality import MicroscopyModality, merge_studies
from thyroboard.microscopy.scanning import scan_file
from thyroboard.modality import Models
from thyroboard.runtime.distributed import map_distributed
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study, confirm_image_kinds


@dataclass(frozen=True)
class MicroscopyCommand:
    modality: MicroscopyModality
    build_study: Callable[[Source], Study]
    models: Models
    slide_settings: Mapping[str, Any]
    settings: object  # all else that a result depends on
    mpp: float | None
    regions: Path | None
    max_tiles: int | None
    confirm_kind: bool = False
    stability: bool = False

    def run(
        self,
        stems: dict[Path, Path],
        failures: FailureLog,
        pool: bool,
        out: Path | None,
        as_json: bool,
    ) -> None:
        slides = set(filter(is_slide, stems))
        if self.regions and (len(stems) != 1 or not slides):
            raise typer.BadParameter("Regions belong to exactly one slide.", param_hint="--regions")
        if pool and slides:
            raise typer.BadParameter("A slide is assessed by itself.", param_hint="--pool")
        if self.stability and slides:
            raise typer.BadParameter("It tests fields, not slides.", param_hint="--stability")
        if pool:
            self._assess_pooled(stems, failures, out, as_json)
            return
        method = self.modality.slide_method
        drawn = self.regions and get_file_version(self.regions.absolute())
        recipe = repr(
            (
                method.version(),
                self.settings,
                [model.digest for model in self.models],
                self.mpp,
                drawn,
                self.max_tiles,
                self.confirm_kind,
                self.stability,
            )
        )
        manifest = ResultManifest(out.absolute(), method.name, recipe) if out else None
        assess_all(stems, self._assess_input, manifest, failures, as_json, in_process=slides)

    def _assess_input(self, one: BatchInput) -> tuple[Outcome, dict[str, bytes]]:
        if is_slide(one.path):
            scan = scan_file(
                one.given,
                self.modality.slide_method,
                self.mpp,
                self.regions,
                self.max_tiles,
                one.progress,
                confirm_kind=self.confirm_kind,
            )
            results = self.modality.analyze_slide(scan, self.slide_settings, self.models)
            lines = [self.modality.format_slide_summary(results)] if results.fraction else []
            output = AssessmentOutput(results.assessment, lines)
            files = build_slide_files(results) if one.writes_files else {}
        else:
            study = self._measure_file((one.given, one.path))
            output = self._analyze_fields(study)
            files = (
                encode_study_files(self.modality, study, self.models) if one.writes_files else {}
            )
        return Outcome(results=[output]), files | encode_assessment(output.assessment)

    def _measure_file(self, paths: tuple[Path, Path]) -> Study:
        study = self.build_study(read_image(paths[1], str(paths[0])))
        study = confirm_image_kinds(study) if self.confirm_kind else study
        return self.modality.measure(study, self.models)

    def _analyze_fields(self, study: Study) -> AssessmentOutput:
        lines = self.modality.format_counts(study, self.models)
        if self.stability:
            return AssessmentOutput(
                analyze_with_stability(self.modality, study, self.models), lines
            )
        return AssessmentOutput(self.modality.analyze(study, self.models), lines)

    def _assess_pooled(
        self, stems: dict[Path, Path], failures: FailureLog, out: Path | None, as_json: bool
    ) -> None:
        studies = {}
        with show_progress_bar("Assessing") as progress:
            outcomes = map_distributed(
                self._measure_file, [(given, given.absolute()) for given in stems], progress
            )
            for given, outcome in zip(stems, outcomes, strict=True):
                if isinstance(outcome, InputError):
                    failures.add(given, str(outcome))
                else:
                    studies[stems[given]] = outcome
        if not studies:
            return
        with failures.suppress_input_error("--pool"):
            pooled = merge_studies(list(studies.values()))
            exports = self.modality.export(pooled, self.models) if out else {}
            digests = {stem: study.sources[0].digest for stem, study in studies.items()}
            write_pooled(self._analyze_fields(pooled), exports, digests, out, as_json)


def find_images(paths: Sequence[Path], failures: FailureLog) -> dict[Path, Path]:
    """Find fields and slides. A DICOM slide is several files, of which the first stands for all."""
    stems, series = find_inputs(paths, (*IMAGE_SUFFIXES, *SCANNER_SUFFIXES), failures), set()
    for path in [path for path in stems if path.suffix.lower() == ".dcm"]:
        with suppress(InputError):  # it is reported in its turn
            if (own := (path.parent, open_slide(path).digest)) in series:
                del stems[path]
            series.add(own)
    return stems
