"""Assess H&E fields or a whole section in one call."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from thyroboard.errors import InputError
from thyroboard.estimators.image_models import FieldClassifier
from thyroboard.estimators.serialization import as_field_classifier, load_any
from thyroboard.explain.stability import analyze_with_stability
from thyroboard.histology.analysis import HIGH_SCORE, LOW_SCORE, SCORE_KEY, analyze, run_networks
from thyroboard.histology.fields import (
    MIN_FOCAL_FRACTION,
    HistologySettings,
    SectionField,
    analyze_fields,
)
from thyroboard.histology.measurement import (
    COARSEST_MPP,
    get_version,
    measure_outlined,
    measure_scanned,
    measure_sections,
)
from thyroboard.histology.score import (
    MIN_NUCLEUS_COUNT,
    PTC_LIKE,
    Score,
    build_measure_table,
    compute_steps,
    load_reference,
    score_areas,
)
from thyroboard.io.images import ImageInputs, as_sources, read_labels
from thyroboard.io.slides import Slide
from thyroboard.microscopy.results import (
    SlideResults,
    build_empty_results,
    describe_coverage,
    to_percent_measurements,
)
from thyroboard.microscopy.scanning import SlideMethod, SlideScan, sample_fields, scan_file
from thyroboard.modality import get_modality
from thyroboard.nuclei.segmenter import SECTIONS
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import Assessment, Correction, Estimate, Prediction, Region
from thyroboard.schema.study import Study, confirm_image_kinds
from thyroboard.stats.intervals import estimate_clustered_fraction

ModelArgument = FieldClassifier | str | os.PathLike


def assess(
    images: ImageInputs,
    mpp: float | None = None,
    *,
    control: ImageInputs = (),
    same_zoom: bool = False,
    nuclei: str | os.PathLike | np.ndarray | None = None,
    corrections: Sequence[Correction] = (),
    model: ModelArgument | list[ModelArgument] | None = None,
    confirm_kind: bool = False,
    stability: bool = False,
) -> Assessment:
    """Score the nuclei in one patient's H&E fields.

    Parameters
    ----------
    images : path, numpy.ndarray, or a sequence of them
        The fields, as image files or as RGB arrays of shape (height, width, 3).
    mpp : float, optional
        The scale in µm per pixel, from 0.02 to 20. It replaces any scale in the files, and
        applies to `control` too.
    control : path, numpy.ndarray, or a sequence of them, optional
        Fields of normal thyroid to compare with. The default is the bundled reference.
    same_zoom : bool, default False
        State that `images` and `control` have the same magnification, so that sizes can be
        compared without a scale.
    nuclei : path or numpy.ndarray, optional
        A label image, with 0 for background, to use in place of the segmenter. It requires a
        single field.
    corrections : sequence of Correction, optional
        The user's `Region`, `Mark` and `Override` records, in order. A later one wins.
    model : classifier, path, or a list of them, optional
        Trained models or their files. Their predictions come first.
    confirm_kind : bool, default False
        Assess an image even if the image-kind check says that it is not a tissue section.
    stability : bool, default False
        Assess the images again under changes that should not matter, and give each prediction its
        `stability`. It takes about twelve times as long.

    Returns
    -------
    Assessment
        One result for all the fields. Its `status` is "cannot_assess", with a `reason`, if the
        images can be read but not scored.

    Raises
    ------
    InputError
        If `images` is empty, a file or array cannot be read, `mpp` is out of range, or `nuclei`
        does not match a single field.

    Examples
    --------
    >>> from thyroboard import histology
    >>> assessment = histology.assess("field.png", mpp=0.25, control="normal.png")
    >>> assessment.get_prediction("nuclear_score").answer
    'PTC-like'
    """
    study = measure_study(
        images, mpp, control=control, same_zoom=same_zoom, nuclei=nuclei, confirm_kind=confirm_kind
    )
    study, models = (
        replace(study, corrections=(*study.corrections, *corrections)),
        load_models(model),
    )
    study = run_networks(study, models)
    if stability:
        return analyze_with_stability(get_modality("histology"), study, models)
    return analyze(study, models)


def load_models(model: ModelArgument | list[ModelArgument] | None) -> list[FieldClassifier]:
    given = model if isinstance(model, list) else [model] if model else []
    return [
        as_field_classifier(load_any(Path(m))) if isinstance(m, str | os.PathLike) else m
        for m in given
    ]


def measure_study(
    images: ImageInputs,
    mpp: float | None = None,
    *,
    control: ImageInputs = (),
    same_zoom: bool = False,
    nuclei: str | os.PathLike | np.ndarray | None = None,
    confirm_kind: bool = False,
) -> Study:
    """Segment and measure the fields and controls, which is the slow half of `assess`."""
    controls, fields = as_sources(control, mpp), as_sources(images, mpp)
    if not fields:
        raise InputError("There is no image to assess.")
    if nuclei is None:
        evidence = measure_sections(list((controls | fields).values()))
    elif len(fields) == 1:
        labels = nuclei if isinstance(nuclei, np.ndarray) else read_labels(os.fspath(nuclei))
        evidence = measure_sections(list(controls.values()))
        evidence |= {digest: measure_outlined(field, labels) for digest, field in fields.items()}
    else:
        raise InputError(f"A label image belongs to one field, and there are {len(fields)}.")
    settings = HistologySettings(controls=tuple(controls), same_zoom=same_zoom)
    study = Study(
        tuple((fields | controls).values()),
        settings=settings.model_dump(mode="json"),
        evidence=evidence,
    )
    return confirm_image_kinds(study) if confirm_kind else study


PATCHY = "PTC-like in places"
CROWDING = ("nearest_", "neighbours_")  # wrong beside a tile that has not been measured


SLIDE_METHOD = SlideMethod(
    "histology", False, SECTIONS.mpp, COARSEST_MPP, measure_scanned, get_version
)


def assess_slide(
    path: str | os.PathLike,
    mpp: float | None = None,
    *,
    regions: str | os.PathLike | None = None,
    tiles: int | None = None,
    model: ModelArgument | list[ModelArgument] | None = None,
    progress: Progress | None = None,
    confirm_kind: bool = False,
) -> Assessment:
    """Score the nuclei in a scanned H&E section.

    Parameters
    ----------
    path : path
        An SVS, NDPI, MRXS, BIF, DICOM or TIFF slide.
    mpp : float, optional
        The scale in µm per pixel, from 0.02 to 20. It replaces any scale in the file.
    regions : path, optional
        The outlines to assess, as QuPath GeoJSON or Aperio XML. The default is such a file with the
        slide's name if there is one, and otherwise all of the tissue.
    tiles : int, optional
        The maximum number of tiles to measure, sampled evenly. The default is all of them.
    model : classifier, path, or a list of them, optional
        Trained models or their files. Their predictions come first.
    progress : callable, optional
        Called with the completed fraction, from 0 to 1.
    confirm_kind : bool, default False
        Assess an image even if the image-kind check says that it is not a tissue section.

    Returns
    -------
    Assessment
        One result for the slide, with its tile counts and the percentage of PTC-like tiles.

    Raises
    ------
    InputError
        If the slide, `regions` or `model` cannot be read, or `mpp` or `tiles` is out of range.
    """
    scan = scan_file(
        Path(path), SLIDE_METHOD, mpp, regions, tiles, progress, confirm_kind=confirm_kind
    )
    return with_models(analyze_slide(scan), load_models(model)).assessment


def analyze_slide(scan: SlideScan) -> SlideResults:
    if not (tiles := scan.measured):
        return build_empty_results(scan)
    study = scan.build_study(tiles)
    analysis = analyze_fields(study)
    (whole,) = analysis.fields
    assessment = analyze(study, None, analysis)
    counts, coverage_remark = describe_coverage(scan, tiles)
    ranked = _rank_tiles(whole, whole.score) if whole.score else None
    fraction = None
    if ranked is not None:
        fraction = estimate_clustered_fraction(ranked["value"] >= 2, np.ones(len(ranked)))
    measurements = {
        name: None if name.startswith(CROWDING) and len(tiles) < len(scan.tiles) else value
        for name, value in assessment.measurements.items()
    }
    changes = {
        "measurements": counts | to_percent_measurements("ptc_like_tiles", fraction) | measurements,
        "remarks": [coverage_remark, *assessment.remarks],
    }
    nuclei = whole.nuclei.rename(columns={"left_out_of_score": "why_not"})
    assessment = _flag_focal_change(assessment.model_copy(update=changes), fraction)
    comparisons = whole.score.comparisons if whole.score else {}
    return SlideResults(scan, tiles, assessment, nuclei, fraction, ranked, comparisons)


def format_slide_summary(findings: SlideResults) -> str:
    measured = findings.assessment.measurements
    fraction = ""
    if findings.fraction:
        fraction = f"; {findings.fraction.format_interval('.0%')} of the tiles are PTC-like"
    low, high = measured.get("nuclear_score_min"), measured.get("nuclear_score_max")
    return f"Nuclear score {low if low == high else f'{low} to {high}'} of 3 overall{fraction}."


def with_models(findings: SlideResults, models: Sequence[FieldClassifier]) -> SlideResults:
    assessment, scan = findings.assessment, findings.scan
    if not models or assessment.status != "assessed":
        return findings
    return with_predictions(findings, predict_slide(scan.slide, scan.regions, tuple(models)))


def with_predictions(findings: SlideResults, first: list[Prediction]) -> SlideResults:
    changes = {"predictions": first + findings.assessment.predictions}
    return replace(findings, assessment=findings.assessment.model_copy(update=changes))


def predict_slide(
    slide: Slide, regions: Sequence[Region], models: tuple[FieldClassifier, ...]
) -> list[Prediction]:
    study = measure_study(sample_fields(slide, SLIDE_METHOD, regions), confirm_kind=True)
    predictions = analyze(run_networks(study, models), models).predictions
    return [p for p in predictions if p.model_digest in {model.digest for model in models}]


def _flag_focal_change(assessment: Assessment, fraction: Estimate | None) -> Assessment:
    """Answer `PATCHY` if enough tiles are PTC-like, which the pooled score would hide."""
    if not fraction or fraction.value < MIN_FOCAL_FRACTION:
        return assessment
    total = assessment.get_prediction(SCORE_KEY)
    if total.answer == PTC_LIKE:
        return assessment
    patchy = total.model_copy(update={"answer": PATCHY, "reason": None})
    changes = {
        "predictions": [patchy if p is total else p for p in assessment.predictions],
        "remarks": [*(remark for remark in assessment.remarks if remark != LOW_SCORE), HIGH_SCORE],
    }
    return assessment.model_copy(update=changes)


def _rank_tiles(whole: SectionField, score: Score) -> pd.DataFrame:
    """Score each tile against the whole slide's normal values, highest score first."""
    nuclei = whole.select_scored("tumour")
    by_tile = build_measure_table(nuclei, score.comparisons["area"].column).groupby(nuclei["tile"])
    values = by_tile.mean()[by_tile.size() >= MIN_NUCLEUS_COUNT]
    scores = score_areas(compute_steps(values, score.comparisons, load_reference().spreads))
    points = scores.sort_values(["points", "total_steps"], ascending=False)["points"]
    return pd.DataFrame({"value": points, "caption": [f"Score {count}" for count in points]})
