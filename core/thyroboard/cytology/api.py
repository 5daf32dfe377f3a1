"""Assess smear fields or a whole smear in one call."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from thyroboard.cytology.analysis import analyze, analyze_fields, format_candidates
from thyroboard.cytology.bands import pool_counts
from thyroboard.cytology.detection import run_detector
from thyroboard.cytology.fields import THRESHOLD_REACH, CytologySettings, parse_stain
from thyroboard.cytology.measurement import (
    COARSEST_MPP,
    describe_extractor,
    measure_scanned,
    measure_smears,
)
from thyroboard.errors import InputError
from thyroboard.estimators.image_models import Detector
from thyroboard.estimators.serialization import as_kind, load_any
from thyroboard.explain.stability import analyze_with_stability
from thyroboard.io.images import ImageInputs, as_sources
from thyroboard.microscopy.results import (
    SlideResults,
    build_empty_results,
    describe_coverage,
    to_percent_measurements,
)
from thyroboard.microscopy.scanning import SlideMethod, SlideScan, compute_role_areas, scan_file
from thyroboard.modality import get_modality
from thyroboard.nuclei.segmenter import SMEARS
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import Assessment, Correction
from thyroboard.schema.study import Study, confirm_image_kinds
from thyroboard.stats.intervals import estimate_clustered_fraction


def assess(
    images: ImageInputs,
    mpp: float | None = None,
    *,
    stain: str | None = None,
    threshold: float = 0.0,
    corrections: Sequence[Correction] = (),
    model: Detector | str | os.PathLike | None = None,
    confirm_kind: bool = False,
    stability: bool = False,
) -> Assessment:
    """Count the grooved nuclei in one nodule's smear fields.

    Parameters
    ----------
    images : path, numpy.ndarray, or a sequence of them
        The fields, as image files or as RGB arrays of shape (height, width, 3).
    mpp : float, optional
        The scale in µm per pixel, from 0.02 to 20. It replaces any scale in the files.
    stain : {"pap", "he", "romanowsky"}, optional
        The stain. Without it, the nuclei are counted but the count is not interpreted.
    threshold : float, default 0
        The groove score, from -4 to 4, at which a nucleus becomes a candidate. A lower value
        gives more candidates.
    corrections : sequence of Correction, optional
        The user's `NucleusDecision`, `Mark` and `SignOff` records, in order. A later one wins.
        The percentage gets a band only when they decide enough of the random sample.
    model : Detector or path, optional
        A trained detector or its file, which then proposes the grooves.
    confirm_kind : bool, default False
        Assess an image even if the image-kind check says that it is not a smear.
    stability : bool, default False
        Assess the images again under changes that should not matter, and give each prediction its
        `stability`. It takes about twelve times as long.

    Returns
    -------
    Assessment
        One result for all the fields. Its `status` is "cannot_assess", with a `reason`, if the
        images can be read but not counted.

    Raises
    ------
    InputError
        If `images` is empty, a file or array cannot be read, `stain` is unknown, or `mpp` or
        `threshold` is out of range.

    Examples
    --------
    >>> from thyroboard import cytology
    >>> assessment = cytology.assess("smear.png", stain="pap")
    >>> assessment.measurements["has_groove_estimate"]  # nothing has been reviewed yet
    0
    """
    if isinstance(model, str | os.PathLike):
        model = as_kind(load_any(Path(model)), Detector)
    study = measure_study(images, mpp, validate_settings(stain, threshold))
    study = run_detector(replace(study, corrections=tuple(corrections)), model)
    if confirm_kind:
        study = confirm_image_kinds(study)
    if stability:
        return analyze_with_stability(get_modality("cytology"), study, [model] if model else [])
    return analyze(study, model)


def validate_settings(stain: str | None, threshold: float) -> CytologySettings:
    if not abs(threshold) <= THRESHOLD_REACH:
        raise InputError(f"The threshold must lie within ±{THRESHOLD_REACH:g}, not {threshold:g}.")
    return CytologySettings(
        stain=None if stain is None else parse_stain(stain), threshold=threshold
    )


def measure_study(images: ImageInputs, mpp: float | None, settings: CytologySettings) -> Study:
    """Segment and measure the fields, which is the slow half of `assess`."""
    sources = tuple(as_sources(images, mpp).values())
    if not sources:
        raise InputError("There is no image to assess.")
    return Study(sources, settings=settings.model_dump(), evidence=measure_smears(sources))


_MIN_NUCLEI_PER_TILE = 10
SLIDE_METHOD = SlideMethod(
    "cytology", True, SMEARS.mpp, COARSEST_MPP, measure_scanned, describe_extractor
)


def assess_slide(
    path: str | os.PathLike,
    mpp: float | None = None,
    *,
    stain: str | None = None,
    threshold: float = 0.0,
    regions: str | os.PathLike | None = None,
    tiles: int | None = None,
    progress: Progress | None = None,
    confirm_kind: bool = False,
) -> Assessment:
    """Count the groove candidates in a scanned smear.

    Parameters
    ----------
    path : path
        An SVS, NDPI, MRXS, BIF, DICOM or TIFF slide.
    mpp : float, optional
        The scale in µm per pixel, from 0.02 to 20. It replaces any scale in the file.
    stain : {"pap", "he", "romanowsky"}, optional
        The stain. Without it, the nuclei are counted but the count is not interpreted.
    threshold : float, default 0
        The groove score, from -4 to 4, at which a nucleus becomes a candidate. A lower value
        gives more candidates.
    regions : path, optional
        The outlines to assess, as QuPath GeoJSON or Aperio XML. The default is such a file with the
        slide's name if there is one, and otherwise all of the tissue.
    tiles : int, optional
        The maximum number of tiles to measure, sampled evenly. The default is all of them.
    progress : callable, optional
        Called with the completed fraction, from 0 to 1.
    confirm_kind : bool, default False
        Assess an image even if the image-kind check says that it is not a smear.

    Returns
    -------
    Assessment
        One result for the slide, with its tile counts. The candidates are not reviewed.

    Raises
    ------
    InputError
        If the slide or `regions` cannot be read, `stain` is unknown, or `mpp`, `threshold` or
        `tiles` is out of range.
    """
    settings = validate_settings(stain, threshold)
    scan = scan_file(
        Path(path), SLIDE_METHOD, mpp, regions, tiles, progress, confirm_kind=confirm_kind
    )
    return analyze_slide(scan, settings).assessment


def analyze_slide(scan: SlideScan, settings: CytologySettings) -> SlideResults:
    if not (tiles := scan.measured):
        return build_empty_results(scan)
    study, slide = scan.build_study(tiles), scan.slide
    slide_evidence = study.evidence[slide.digest]
    tumour_area = compute_role_areas(scan.regions, slide.box)["tumour"]
    inside = slide_evidence.objects[
        shapely.contains_xy(tumour_area, *slide_evidence.objects[["x_px", "y_px"]].to_numpy().T)
    ]
    rejection = slide_evidence.rejection or (
        "No nucleus lies in the regions. Draw others." if inside.empty else None
    )
    evidence = {slide.digest: replace(slide_evidence, objects=inside, rejection=rejection)}
    study = replace(study, settings=settings.model_dump(), evidence=evidence)
    analysis = analyze_fields(study)
    nuclei = analysis.fields[0].nuclei
    by_tile = nuclei.groupby("tile")[["software_grooved", "software_counted"]].sum()
    # Grooves come in patches, so the interval must know which nuclei share a tile.
    total = pool_counts(*by_tile.to_numpy(int).T)
    analysis = replace(analysis, tally=replace(analysis.tally, before=total, after=total))
    assessment = analyze(study, None, analysis)
    counts, coverage_remark = describe_coverage(scan, tiles)
    measurements = {
        name: value for name, value in assessment.measurements.items() if "review" not in name
    }
    changes = {
        "measurements": counts | measurements | to_percent_measurements("grooved", total.fraction),
        "fields": [],
        "remarks": [coverage_remark, *assessment.remarks],
    }
    nuclei = nuclei.rename(columns={"left_out": "why_not"})
    assessment = assessment.model_copy(update=changes)
    return SlideResults(scan, tiles, assessment, nuclei, total.fraction, _rank_tiles(by_tile))


def format_slide_summary(findings: SlideResults) -> str:
    measurements = findings.assessment.measurements
    candidates = format_candidates(int(measurements.get("groove_candidates") or 0))
    kept_count = measurements.get("nuclei_kept", 0)
    return f"{candidates} among {kept_count:,} assessable nuclei, not reviewed."


def _rank_tiles(by_tile: pd.DataFrame) -> pd.DataFrame:
    """Rank tiles by their lower confidence limit, so that 2 of 10 does not outrank 30 of 200."""
    rows = {
        position: (100 * fraction.value, f"{grooved} of {counted}", fraction.low)
        for position, grooved, counted in by_tile.itertuples()
        if counted >= _MIN_NUCLEI_PER_TILE
        and (fraction := estimate_clustered_fraction(np.r_[grooved], np.r_[counted]))
    }
    table = pd.DataFrame(list(rows.values()), list(rows), ["value", "caption", "low"])
    return table.sort_values("low", ascending=False)
