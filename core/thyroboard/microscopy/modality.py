"""The part of the Modality protocol that sections and smears share, for fields and for slides."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from thyroboard.microscopy.exports import encode_label_image
from thyroboard.microscopy.fields import measure_with_cache
from thyroboard.microscopy.results import SlideResults
from thyroboard.microscopy.scanning import SlideMethod, SlideScan
from thyroboard.modality import ExportFiles, Modality, Models, list_modalities
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import Summary
from thyroboard.schema.source import Source
from thyroboard.schema.study import Evidence, Study


class MicroscopyModality(Modality):
    """A modality whose evidence is nuclei, in fields or in the tiles of a slide."""

    slide_method: SlideMethod
    slide_title: str
    field_encoders: Mapping[str, Callable[[Any], bytes]]  # by file-name suffix
    compute_evidence_key: Callable[[Source], str]
    measure_field: Callable[[Source, Progress], Evidence]
    build_empty_evidence: Callable[[Source, str], Evidence]
    summarize_slide: Callable[[SlideResults], Summary]
    format_slide_summary: Callable[[SlideResults], str]

    @abstractmethod
    def run_networks(self, study: Study, models: Models) -> Study:
        """Return `study` with the outputs of those `models` that are networks."""

    @abstractmethod
    def list_fields(self, study: Study, models: Models) -> Sequence[Any]:
        """Return each field's analysis, which has its `source` and its `nuclei`."""

    @abstractmethod
    def format_counts(self, study: Study, models: Models) -> list[str]:
        """Return the counts of nuclei as lines for the terminal."""

    @abstractmethod
    def analyze_slide(
        self, scan: SlideScan, settings: Mapping[str, Any], models: Models = ()
    ) -> SlideResults:
        """Assess the tiles of `scan` that have been measured."""

    def measure(self, study: Study, models: Models = (), progress: Progress | None = None) -> Study:
        pending = [source for source in study.sources if source.digest not in study.evidence]
        found = measure_with_cache(pending, self.compute_evidence_key, self.measure_field, progress)
        return self.run_networks(replace(study, evidence=study.evidence | found), models)

    def export(self, study: Study, models: Models = ()) -> dict[str, ExportFiles]:
        files: dict[str, ExportFiles] = {}
        for field in self.list_fields(study, models):
            suffix, labels = encode_label_image(field.nuclei, field.source.rgb.shape)
            encoders = {
                name: partial(encode, field) for name, encode in self.field_encoders.items()
            }
            files[field.source.digest] = {**encoders, suffix: partial(bytes, labels)}
        return files

    def deidentify(self, source: Source) -> np.ndarray:
        return source.rgb  # a micrograph has no frame; its user blacks out any lettering

    def combine_studies(self, studies: Sequence[tuple[str, Study]]) -> list[Study]:
        return [merge_studies([study for _, study in studies])]


def list_microscopy_modalities() -> dict[str, MicroscopyModality]:
    modalities = list_modalities().items()
    return {name: one for name, one in modalities if isinstance(one, MicroscopyModality)}


def merge_studies(studies: Sequence[Study]) -> Study:
    """Pool the fields of `studies` into one study with the first one's settings."""
    sources = {source.digest: source for study in studies for source in study.sources}
    evidence = {digest: found for study in studies for digest, found in study.evidence.items()}
    corrections = tuple(dict.fromkeys(c for study in studies for c in study.corrections))
    outputs: dict[str, dict[str, Any]] = {}
    for study in studies:
        for model_digest, by_source in study.network_outputs.items():
            outputs.setdefault(model_digest, {}).update(by_source)
    return replace(
        studies[0],
        sources=tuple(sources.values()),
        evidence=evidence,
        corrections=corrections,
        network_outputs=outputs,
    )
