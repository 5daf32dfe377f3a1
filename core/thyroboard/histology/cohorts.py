"""A cohort's H&E files as Böhland's features, a row a nodule."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from thyroboard.histology.api import SLIDE_METHOD
from thyroboard.histology.features import (
    FEATURES,
    describe_extractor,
    find_segmenter,
    pool_features,
)
from thyroboard.histology.fields import analyze_fields
from thyroboard.histology.measurement import get_version, measure_sections
from thyroboard.io.files import read_file
from thyroboard.io.images import IMAGE_SUFFIXES, read_image
from thyroboard.io.slides import SCANNER_SUFFIXES, SLIDE_SUFFIXES, is_slide
from thyroboard.microscopy.fields import clean_view
from thyroboard.microscopy.scanning import list_slide_field_paths, read_field_path
from thyroboard.nuclei.segmenter import SegmenterSpec, compute_segmenter_digest
from thyroboard.runtime.cache import build_cache_key, get_or_compute
from thyroboard.runtime.distributed import map_distributed
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.source import Scale, Source, resample_image
from thyroboard.schema.study import Study, confirm_image_kinds
from thyroboard.training.dataset import MeasuredCohort
from thyroboard.training.review import Survey, survey_source

SUFFIXES = (*IMAGE_SUFFIXES, *SCANNER_SUFFIXES)
MISSING_VALUE_NOTICES = {
    "mpp": "have no scale, so sizes are not used. Give the scale if you know it."
}


def list_field_paths(path: Path, mpp: float | None) -> list[str]:
    """Return `path` itself or, for a slide, the paths of a sample of its fields."""
    return list_slide_field_paths(path, mpp, SLIDE_METHOD) if is_slide(path) else [str(path)]


def _read_field(path: Path) -> Source:
    if path.parent.suffix.lower() in SLIDE_SUFFIXES and not path.parent.is_dir():
        return read_field_path(path)
    return read_image(read_file(path), path.name)


def survey_file(path: Path) -> Survey:
    source = _read_field(path)
    # Without its border and vignette, or every eyepiece photograph would look like every other.
    small = clean_view(resample_image(source.rgb, min(400 / max(source.rgb.shape), 1))).rgb
    return survey_source(source, small)


def read_case(files: list[str], mpps: list[float | None]) -> list[Source]:
    sources = []
    for file, mpp in zip(files, mpps, strict=True):
        source = _read_field(Path(file))
        sources.append(
            source if mpp == source.mpp else replace(source, scale=Scale(mpp) if mpp else None)
        )
    return sources


def read_case_study(files: list[str], _masks: list[str], mpps: list[float | None]) -> Study:
    return Study(tuple(read_case(files, mpps)))


def measure(
    entries: pd.DataFrame, progress: Progress | None, feature_extractor: str = ""
) -> MeasuredCohort:
    """Measure each nodule, with the segmenter that `feature_extractor` names if it is bundled."""
    cases, spec = dict(iter(entries.groupby("case", sort=False))), find_segmenter(feature_extractor)
    measured = map_distributed(partial(_measure_case, spec), list(cases.values()), progress)
    outcomes = dict(zip(cases, measured, strict=True))
    rows = {case: row for case, row in outcomes.items() if isinstance(row, dict)}
    table = pd.DataFrame(list(rows.values()), list(rows), list(FEATURES), float)
    if entries["mpp"].isna().any():  # or a gap would tell the model which images had a scale
        table = table.drop(columns=[name for name in FEATURES if "_um" in name])
    failures = {str(case): str(reason) for case, reason in outcomes.items() if case not in rows}
    return MeasuredCohort(table, failures, describe_extractor(compute_segmenter_digest(spec)))


def _measure_case(spec: SegmenterSpec, entries: pd.DataFrame) -> dict[str, float | None] | str:
    """Return the case's 72 features, or the reason why all of its fields were rejected."""
    mpps = [None if np.isnan(mpp) else mpp for mpp in entries["mpp"]]
    key = build_cache_key("pooled", list(entries["digest"]), mpps, get_version(spec))
    return get_or_compute(key, lambda: _pool_files(entries["file"], mpps, spec))


def _pool_files(
    files: pd.Series, mpps: list[float | None], spec: SegmenterSpec
) -> dict[str, float | None] | str:
    fields = []
    for file, mpp in zip(files, mpps, strict=True):
        sources = read_case([file], [mpp])
        study = Study(tuple(sources), evidence=measure_sections(sources, spec=spec))
        (field,) = analyze_fields(confirm_image_kinds(study)).fields
        # The pixels have served, and a nodule may have hundreds of fields.
        fields.append(replace(field, source=replace(field.source, rgb=np.empty((0, 0, 3)))))
    rejections = [field.rejection for field in fields if field.rejection]
    return rejections[0] if len(rejections) == len(fields) else pool_features(fields)
