"""Check a smear field's quality, then segment its nuclei and measure their lines."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import pandas as pd
import shapely

from thyroboard.cytology.grooves import (
    LINE_POINTS,
    compute_filter_digest,
    compute_optical_density,
    measure_inclusions,
    measure_lines,
    measure_visibility,
    predict_line_likeness,
)
from thyroboard.microscopy.fields import (
    CorrectedView,
    compute_stretch,
    measure_geometry,
    measure_slide_tile,
    measure_whole_field,
    measure_with_cache,
    sample_stain,
)
from thyroboard.nuclei.bands import measure_in_bands
from thyroboard.nuclei.labels import LabelImage, trace_outlines
from thyroboard.nuclei.morphology import measure_membranes, measure_shapes
from thyroboard.nuclei.segmenter import (
    SMEARS,
    ZOOM_VERSION,
    Segmentation,
    compute_segmenter_digest,
    load_segmenter,
)
from thyroboard.runtime.cache import build_source_key
from thyroboard.runtime.parallel import Progress, call_parallel
from thyroboard.schema.source import Source
from thyroboard.schema.study import Evidence

COARSEST_MPP = 0.55  # a groove is then about one pixel wide
_MAX_ZOOM = 1.9  # with no scale: nuclei under about 16 pixels across
_MIN_CONFIDENCE = 0.6

BLANK = "The picture shows blank glass, or nothing at all. Choose a field with cells."
GREY = "The picture is grey, like an ultrasound frame. Use a colour picture of a stained smear."
TOO_COARSE = (
    "The resolution is too coarse to show a groove. Use the 40× objective, or check the scale."
)
NO_CLEAR_NUCLEI = (
    "Nothing in the picture looks clearly like nuclei. Choose a field of follicular cells at 40×, "
    "and check its scale."
)


def check_image(rgb: np.ndarray, mpp: float | None) -> str | None:
    if defect := sample_stain(rgb).lack:
        return BLANK if defect == "blank" else GREY
    return TOO_COARSE if (mpp or 0) > COARSEST_MPP else None


def check_segmentation(segmentation: Segmentation, zoom: float, mpp: float | None) -> str | None:
    if not segmentation.labels.any() or segmentation.confidence < _MIN_CONFIDENCE:
        return NO_CLEAR_NUCLEI
    return TOO_COARSE if mpp is None and zoom > _MAX_ZOOM else None


VERSION = 2  # increment when any measured value changes, and set the groove rule again
LINE_COLUMNS = [f"line_{axis}{point}" for point in range(LINE_POINTS) for axis in "xy"]


def measure_smears(
    sources: Sequence[Source], progress: Progress | None = None
) -> dict[str, Evidence]:
    """Return each source's nuclei by its digest, from the cache where they are known."""
    return measure_with_cache(sources, compute_evidence_key, measure_field, progress)


def compute_evidence_key(source: Source) -> str:
    return build_source_key(
        source.digest, "cytology", source.mpp, describe_extractor(), ZOOM_VERSION
    )


def describe_extractor() -> str:
    segmenter, lines = compute_segmenter_digest(SMEARS)[:12], compute_filter_digest()[:12]
    return f"segmenter {segmenter}, lines {lines}, measures {VERSION}"


def _measure_view(source: Source, view: CorrectedView, progress: Progress | None) -> Evidence:
    if rejection := check_image(view.rgb, source.mpp):
        return build_empty_evidence(source, rejection)
    segmenter = load_segmenter(SMEARS)
    zoom = segmenter.zoom_for(view.rgb, source.mpp)
    segmentation = segmenter.find(view.rgb, zoom, progress)
    return Evidence(
        compute_evidence_key(source),
        build_nuclei_table(source, segmentation.rgb, segmentation.labels, view.field),
        {"zoom": zoom, "light_corrected": view.corrected},
        check_segmentation(segmentation, zoom, source.mpp),
    )


measure_field = partial(measure_whole_field, _measure_view)
measure_scanned = partial(measure_slide_tile, _measure_view)


def build_empty_evidence(source: Source, rejection: str) -> Evidence:
    rgb, labels = np.zeros((1, 1, 3), np.uint8), np.zeros((1, 1), np.int32)
    table = build_nuclei_table(source, rgb, labels, shapely.box(*source.box))
    return Evidence(compute_evidence_key(source), table, rejection=rejection)


def build_nuclei_table(
    source: Source, rgb: np.ndarray, labels: np.ndarray, field: shapely.Polygon
) -> pd.DataFrame:
    """Return one row for each nucleus, in the source's pixels even if `rgb` is resampled."""
    nuclei, stretch = LabelImage.of(labels), compute_stretch(source, labels)
    geometry, chromatin = call_parallel(
        lambda: _build_geometry_table(nuclei, stretch, field),
        lambda: measure_in_bands(nuclei, partial(_measure_band, rgb, stretch)),
    )
    return geometry.join(chromatin)


def build_visibility_table(
    source: Source, rgb: np.ndarray, nuclei: LabelImage, field: shapely.Polygon
) -> pd.DataFrame:
    """Return only the columns that decide whether a nucleus is assessable."""
    geometry = _build_geometry_table(nuclei, compute_stretch(source, nuclei.labels), field)
    return geometry.assign(**measure_visibility(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), nuclei))


def _build_geometry_table(
    nuclei: LabelImage, stretch: tuple[float, float], field: shapely.Polygon
) -> pd.DataFrame:
    shape, traced = measure_shapes(nuclei), trace_outlines(nuclei)
    columns = measure_geometry(shape, traced, stretch, field) | measure_membranes(traced, shape)
    return pd.DataFrame(columns, nuclei.index)


def _measure_band(
    rgb: np.ndarray, stretch: tuple[float, float], rows: slice, nuclei: LabelImage
) -> pd.DataFrame:
    """Return the focus, line and inclusion of the `nuclei` in `rgb[rows]`."""
    grey = cv2.cvtColor(rgb[rows], cv2.COLOR_RGB2GRAY)
    shape, density = measure_shapes(nuclei), compute_optical_density(grey)
    likeness = predict_line_likeness(grey, nuclei.labels)
    (lines, paths), visibility, inclusion_contrast = call_parallel(
        lambda: measure_lines(density, likeness, nuclei, shape),
        lambda: measure_visibility(grey, nuclei),
        lambda: measure_inclusions(density, nuclei, shape["area"]),
    )
    paths[..., 1] += rows.start
    points = (paths * stretch).reshape(-1, len(LINE_COLUMNS)).T
    columns = visibility | lines | {"inclusion_contrast": inclusion_contrast}
    columns |= dict(zip(LINE_COLUMNS, points, strict=True))
    return pd.DataFrame(columns, nuclei.index)
