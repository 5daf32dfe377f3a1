"""Check an H&E field's quality, then segment and measure its nuclei."""

import hashlib
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import pandas as pd
import shapely

from thyroboard.errors import InputError
from thyroboard.microscopy.fields import (
    CorrectedView,
    compute_stretch,
    measure_geometry,
    measure_slide_tile,
    measure_whole_field,
    measure_with_cache,
    sample_stain,
)
from thyroboard.nuclei.features import VERSION, check_same_size, measure_chromatin, measure_colours
from thyroboard.nuclei.labels import LabelImage, trace_outlines
from thyroboard.nuclei.morphology import measure_membranes, measure_shapes
from thyroboard.nuclei.segmenter import (
    SECTIONS,
    ZOOM_VERSION,
    Segmentation,
    SegmenterSpec,
    compute_segmenter_digest,
    load_segmenter,
)
from thyroboard.runtime.cache import build_source_key
from thyroboard.runtime.parallel import Progress, call_parallel
from thyroboard.schema.source import Source, resample_image
from thyroboard.schema.study import Evidence

COARSEST_MPP = 0.8  # a nucleus is then about eight pixels across
MIN_SHARPNESS = 0.4  # about a Gaussian blur of 0.7 µm
MIN_CONFIDENCE = 0.5

BLANK = "The picture shows blank glass, or nothing at all. Choose a field with tissue."
GREY = (
    "The picture is grey, like an ultrasound frame, and has no H&E colours. "
    "Use a colour picture of an H&E section."
)
NOT_H_AND_E = (
    "The colours are not those of H&E: this looks like another stain, or a photograph of "
    "something else. Use a picture of an H&E section."
)
TOO_COARSE = (
    "The magnification is too low to show the inside of a nucleus. "
    "Use the 20× or 40× objective, or check the scale."
)
OUT_OF_FOCUS = "The field is out of focus. Focus on the nuclear membranes and take it again."
NO_CLEAR_NUCLEI = (
    "Nothing in the picture looks clearly like nuclei. Choose a field of follicular cells, "
    "at 20× or 40×, and check its scale."
)


def check_colours(rgb: np.ndarray) -> str | None:
    """Return why a sample of the pixels in `rgb` is not H&E, or None if it is."""
    coloured, white, defect = sample_stain(rgb)
    if defect:
        return BLANK if defect == "blank" else GREY
    # From blue-violet through pink to the red of blood, green is the darkest channel, or nearly.
    red, green, blue = coloured
    in_gamut = green - np.minimum(red, blue) < 0.15 * np.ptp(coloured, axis=0)
    # Saffron, which some laboratories add, turns the stroma yellow but leaves the nuclei violet.
    darkest = green <= np.quantile(green, 0.15)
    violet = green < np.minimum(red, blue)
    with_saffron = violet[darkest].mean() > 0.7 and (in_gamut | (blue > 0.5 * white)).mean() > 0.9
    return None if in_gamut.mean() > 0.7 or with_saffron else NOT_H_AND_E


def check_optics(segmentation: Segmentation, zoom: float, sharpness: float) -> str | None:
    """Return why the segmented image is too coarse, blurred or unclear, or None."""
    if zoom > COARSEST_MPP / SECTIONS.mpp:
        return TOO_COARSE
    if sharpness < MIN_SHARPNESS:
        return OUT_OF_FOCUS
    _, green, blue, _ = cv2.mean(segmentation.rgb, (segmentation.labels > 0).view(np.uint8))
    haematoxylin = blue > green
    return None if haematoxylin and segmentation.confidence >= MIN_CONFIDENCE else NO_CLEAR_NUCLEI


def measure_sharpness(rgb: np.ndarray) -> float:
    """Return the ratio of membrane-sized to nucleus-sized detail in the red channel."""
    red = resample_image(cv2.extractChannel(rgb, 0), 0.5).astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(red, (0, 0), sigma) for sigma in (0.7, 1.5, 3.5))
    return cv2.norm(fine, middle) / max(cv2.norm(middle, coarse), 1e-6)


SUPPLIED_LABELS = "supplied labels"
_SCORE_COLUMNS_VERSION = 2  # increment when a column changes that only the nuclear score reads


def measure_sections(
    sources: Sequence[Source], progress: Progress | None = None, spec: SegmenterSpec = SECTIONS
) -> dict[str, Evidence]:
    """Return each source's nuclei by its digest, from the cache where they are known."""
    measure = partial(measure_whole_field, partial(_measure_view, spec=spec))
    return measure_with_cache(sources, partial(compute_evidence_key, spec=spec), measure, progress)


def compute_evidence_key(source: Source, spec: SegmenterSpec = SECTIONS) -> str:
    return build_source_key(source.digest, "histology", source.mpp, get_version(spec))


def get_version(spec: SegmenterSpec = SECTIONS) -> str:
    """Identify everything that the measured values depend on."""
    return f"{compute_segmenter_digest(spec)} {VERSION} {_SCORE_COLUMNS_VERSION} {ZOOM_VERSION}"


def _measure_view(
    source: Source, view: CorrectedView, progress: Progress | None, spec: SegmenterSpec = SECTIONS
) -> Evidence:
    if rejection := check_colours(view.rgb):
        return build_empty_evidence(source, rejection)
    if (source.mpp or 0) > COARSEST_MPP:
        return build_empty_evidence(source, TOO_COARSE)
    segmenter = load_segmenter(spec)
    zoom = segmenter.zoom_for(view.rgb, source.mpp)
    segmentation = segmenter.find(view.rgb, zoom, progress)
    table, sharpness = call_parallel(
        lambda: _build_nuclei_table(source, segmentation.rgb, segmentation.labels, view.field),
        lambda: measure_sharpness(segmentation.rgb),
    )
    return Evidence(
        compute_evidence_key(source, spec),
        table.assign(sharpness=sharpness),  # for each nucleus, because a slide's tiles differ
        {"segmenter": compute_segmenter_digest(spec), "light_corrected": view.corrected},
        check_optics(segmentation, zoom, sharpness),
    )


measure_field = partial(measure_whole_field, _measure_view)
measure_scanned = partial(measure_slide_tile, _measure_view)


def build_empty_evidence(source: Source, rejection: str) -> Evidence:
    rgb, labels = np.zeros((1, 1, 3), np.uint8), np.zeros((1, 1), np.int32)
    table = _build_nuclei_table(source, rgb, labels, shapely.box(*source.box))
    return Evidence(
        compute_evidence_key(source), table.assign(sharpness=np.nan), rejection=rejection
    )


def measure_outlined(source: Source, labels: np.ndarray) -> Evidence:
    """Measure the nuclei in the user's `labels`, without resampling the image."""
    check_same_size(source.rgb, labels)
    if (count := np.count_nonzero(np.unique(labels))) > labels.size / 20:
        raise InputError(
            f"The labels look like a photograph: they have {count:,} different values. "
            "Give one number, or one flat colour, a nucleus."
        )
    if count == 1:  # a binary mask
        from scipy import ndimage

        labels = ndimage.label(labels)[0]
    diameter_px = 2 * np.sqrt(np.count_nonzero(labels) / max(len(np.unique(labels)) - 1, 1) / np.pi)
    zoom = min(SECTIONS.diameter_px / max(diameter_px, 1), 2)
    sharpness = measure_sharpness(resample_image(source.rgb, zoom))
    table = _build_nuclei_table(source, source.rgb, labels, shapely.box(*source.box))
    key = build_source_key(
        source.digest, compute_evidence_key(source), hashlib.sha256(labels.tobytes()).hexdigest()
    )
    facts = {"segmenter": SUPPLIED_LABELS, "light_corrected": False}
    return Evidence(key, table.assign(sharpness=sharpness), facts, check_colours(source.rgb))


def _build_nuclei_table(
    source: Source, rgb: np.ndarray, labels: np.ndarray, field: shapely.Polygon
) -> pd.DataFrame:
    """Return one row for each nucleus, in the source's pixels even if `rgb` is resampled."""
    nuclei = LabelImage.of(labels)
    shape, traced = call_parallel(partial(measure_shapes, nuclei), partial(trace_outlines, nuclei))
    chromatin, colours, geometry, membranes = call_parallel(
        lambda: measure_chromatin(rgb, nuclei, traced, np.c_[shape["x"], shape["y"]]),
        lambda: measure_colours(rgb, nuclei),
        lambda: measure_geometry(shape, traced, compute_stretch(source, labels), field),
        lambda: measure_membranes(traced, shape),
    )
    columns = {**geometry, **membranes, **chromatin, **colours}
    return pd.DataFrame(columns, nuclei.index)
