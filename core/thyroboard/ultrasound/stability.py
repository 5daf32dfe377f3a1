"""The perturbations of a scan by a machine's settings, its export and an outline's error."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import shapely
from shapely import affinity

from thyroboard.explain.perturbations import (
    GAMMA_PERTURBATIONS,
    JPEG_PERTURBATION,
    apply_tone_curve,
    build_pixel_perturbation,
    magnify_sources,
)
from thyroboard.schema.assessment import Correction, Mark, Region
from thyroboard.schema.source import Box
from thyroboard.schema.stability import Perturbation, SweepPlan, SweepScore
from thyroboard.schema.study import Study
from thyroboard.ultrasound.analysis import IMAGE_KEY
from thyroboard.ultrasound.layout import get_usable_layout
from thyroboard.ultrasound.scans import (
    COARSEST_MM,
    Scan,
    UltrasoundSettings,
    list_scans,
    replace_scans,
)

_ZOOM = 0.75
_JITTER = 0.05  # as a fraction of the outline's size


def _reduce_resolution(study: Study) -> Study:
    """Resample each still by `_ZOOM`, and change its spacing so that sizes in mm stay the same."""
    study, scans = magnify_sources(_ZOOM, study), []
    for scan in list_scans(study):
        settings = scan.settings
        changes: dict[str, object] = {
            "calibrations": tuple(
                replace(
                    one,
                    box=Box(*(round(edge * _ZOOM) for edge in one.box)),
                    mm_per_px=(one.mm_per_px[0] / _ZOOM, one.mm_per_px[1] / _ZOOM),
                )
                for one in settings.calibrations
            )
        }
        if settings.mm_per_px:
            changes["mm_per_px"] = min(settings.mm_per_px / _ZOOM, COARSEST_MM)
        if settings.pixel_spacing_mm:
            changes["pixel_spacing_mm"] = tuple(mm / _ZOOM for mm in settings.pixel_spacing_mm)
        scans.append(Scan(scan.source, settings.model_copy(update=changes)))
    return replace_scans(study, scans)


def _list_outlines(study: Study) -> list[tuple[str, shapely.Polygon]]:
    return [
        (digest, outline)
        for digest, evidence in study.evidence.items()
        for outline in evidence.objects["outline"]
    ]


def _add_corrections(study: Study, corrections: list[Correction]) -> Study:
    return replace(study, corrections=(*study.corrections, *corrections))


def _transform_outlines(
    transform: Callable[[shapely.Polygon], shapely.Polygon], study: Study
) -> Study:
    regions: list[Correction] = [
        Region(source=digest, role="nodule", points=tuple(transform(outline).exterior.coords))
        for digest, outline in _list_outlines(study)
    ]
    return _add_corrections(study, regions)


def _shift_outline(direction: int, outline: shapely.Polygon) -> shapely.Polygon:
    left, top, right, bottom = outline.bounds
    fraction = direction * _JITTER
    return affinity.translate(outline, fraction * (right - left), fraction * (bottom - top))


def _scale_outline(direction: int, outline: shapely.Polygon) -> shapely.Polygon:
    factor = 1 + 2 * direction * _JITTER
    return affinity.scale(outline, factor, factor)


def _apply_to_same_nodule(perturbation: Perturbation, study: Study) -> Study:
    """Click on the nodule first if there are several, because their ranking could change."""
    sources = {source.digest: source for source in study.sources}
    marks: list[Correction] = []
    for digest, outline in _list_outlines(study):
        candidate_count = len(study.evidence[digest].facts.get("candidates", ()))
        has_several_panes = len(get_usable_layout(sources[digest]).panes) > 1
        if candidate_count > 1 or (candidate_count and has_several_panes):
            point = outline.representative_point()
            marks.append(Mark(source=digest, point=(point.x, point.y), keep=True))
    return perturbation.apply(_add_corrections(study, marks))


_IMAGE_PERTURBATIONS = (
    build_pixel_perturbation("20% less gain", apply_tone_curve, gain=0.8),
    build_pixel_perturbation("25% more gain", apply_tone_curve, gain=1.25),
    *GAMMA_PERTURBATIONS,
    build_pixel_perturbation(
        "a blur of 1 pixel", partial(cv2.GaussianBlur, ksize=(0, 0)), sigmaX=1
    ),
    Perturbation("25% less resolution", _reduce_resolution),
    JPEG_PERTURBATION,
)
_OUTLINE_TRANSFORMS = {
    "a 10% smaller outline": partial(_scale_outline, -1),
    "a 10% larger outline": partial(_scale_outline, 1),
    "the outline 5% up and left": partial(_shift_outline, -1),
    "the outline 5% down and right": partial(_shift_outline, 1),
}


def _list_perturbations(_study: Study) -> list[Perturbation]:
    return [
        *(Perturbation(p.title, partial(_apply_to_same_nodule, p)) for p in _IMAGE_PERTURBATIONS),
        *(
            Perturbation(title, partial(_transform_outlines, transform))
            for title, transform in _OUTLINE_TRANSFORMS.items()
        ),
    ]


def _select_inputs(study: Study) -> Study:
    """Remove the descriptors and the pre-test probability. A child's age stops the models."""
    settings = UltrasoundSettings(**study.settings)
    kept = settings.model_dump(
        mode="json", exclude={"descriptors", "from_outline", "pretest_probability"}
    )
    if settings.is_child:
        kept["descriptors"] = {"age": settings.descriptors["age"]}
    return replace(study, settings=kept)


SWEEP_PLAN = SweepPlan(
    _list_perturbations,
    _select_inputs,
    subjects={IMAGE_KEY: "the image's suspicion"},
    scores={IMAGE_KEY: SweepScore("malignancy_score", "malignancy score")},
)
