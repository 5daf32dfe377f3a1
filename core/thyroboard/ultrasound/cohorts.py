"""A cohort's ultrasound images and masks as radiomic features, a row a nodule."""

from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from thyroboard.io.files import get_file_version
from thyroboard.io.images import IMAGE_SUFFIXES
from thyroboard.runtime.cache import build_cache_key, get_or_compute
from thyroboard.runtime.distributed import map_distributed
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import Correction
from thyroboard.schema.study import Study
from thyroboard.training.dataset import MeasuredCohort
from thyroboard.training.review import Survey, compute_thumbnail
from thyroboard.ultrasound.api import build_hint_corrections, open_scan
from thyroboard.ultrasound.layout import find_layout
from thyroboard.ultrasound.measurement import MeasuredNodule, measure_nodule
from thyroboard.ultrasound.outliner import compute_outliner_digest
from thyroboard.ultrasound.radiomics import NATIVE_EXTRACTOR, RESAMPLED_EXTRACTOR, list_features
from thyroboard.ultrasound.scans import MAX_STILLS, Scan, replace_scans

SUFFIXES = (*IMAGE_SUFFIXES, ".dcm")
MISSING_VALUE_NOTICES = {"mask": "have no mask, so they are outlined unaided and unchecked."}
FEATURES = list_features()


def survey_file(path: Path) -> Survey:
    source = open_scan(path, frame=1).source
    left, top, right, bottom = next(iter(find_layout(source.rgb).panes), source.box)
    grey = cv2.cvtColor(source.rgb[top:bottom, left:right], cv2.COLOR_RGB2GRAY).astype(np.float32)
    # Every neck has the same layers, so only what varies along them tells two scans apart.
    return Survey(
        digest=source.digest,
        width_px=source.box.right,
        height_px=source.box.bottom,
        generated=source.generated,
        thumbnail=compute_thumbnail(grey - grey.mean(axis=1, keepdims=True)),
    )


def measure(
    entries: pd.DataFrame, progress: Progress | None, feature_extractor: str = ""
) -> MeasuredCohort:
    """Measure each nodule, averaging its views. An image with no mask is outlined unaided.

    Texture is resampled only if every image has a spacing, so that all rows compare, and never
    if `feature_extractor` names the native one.
    """
    outcomes = list(map_distributed(_compute_features, entries.to_dict("records"), progress))
    measured = [outcome for outcome in outcomes if isinstance(outcome, dict)]
    has_spacing = all(RESAMPLED_EXTRACTOR in by_extractor for by_extractor in measured)
    is_resampled = has_spacing and feature_extractor != NATIVE_EXTRACTOR
    extractor = RESAMPLED_EXTRACTOR if is_resampled else NATIVE_EXTRACTOR
    views = pd.DataFrame(
        [by_extractor[extractor] for by_extractor in measured],
        entries["case"][[isinstance(outcome, dict) for outcome in outcomes]],
        list(FEATURES),
        float,
    )
    failures = {
        name: str(outcome)
        for name, outcome in zip(entries["name"], outcomes, strict=True)
        if not isinstance(outcome, dict)
    }
    return MeasuredCohort(views.groupby(level=0, sort=False).mean(), failures, extractor)


def measure_entry(entry: dict) -> tuple[Scan, MeasuredNodule]:
    """Measure a cohort's image within its mask or box."""
    scan, hints = _read_entry(entry["file"], entry["mask"])
    return scan, measure_nodule(scan, hints)


def read_case_study(files: list[str], masks: list[str], _mpps: list[float | None]) -> Study:
    scans, hints = zip(*map(_read_entry, files[:MAX_STILLS], masks, strict=False), strict=True)
    return replace_scans(Study(corrections=tuple(chain(*hints))), scans)


def _read_entry(file: str, mask: str) -> tuple[Scan, list[Correction]]:
    """Read an image with the hint that its mask gives. A mask of a loop is of its first frame."""
    scan = open_scan(file, frame=1 if mask else None)
    return scan, build_hint_corrections(scan.source, mask or None, settings=scan.settings)


def _compute_features(entry: dict) -> dict[str, dict[str, float]] | str:
    """Return the entry's features by extractor, or why it has none."""
    mask_version = get_file_version(Path(entry["mask"])) if entry["mask"] else None
    file_version = get_file_version(Path(entry["file"]))  # the pixels' digest omits the spacing
    key = build_cache_key(
        RESAMPLED_EXTRACTOR, file_version, mask_version, compute_outliner_digest()
    )

    def measure_features() -> dict[str, dict[str, float]] | str:
        _, nodule = measure_entry(entry)
        by_extractor = {NATIVE_EXTRACTOR: nodule.native_features}
        if nodule.mm_per_px:
            by_extractor[RESAMPLED_EXTRACTOR] = nodule.features
        return nodule.rejection or by_extractor

    return get_or_compute(key, measure_features)
