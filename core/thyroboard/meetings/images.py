"""Read a result's images as the board sees them, and mark views of them."""

import functools
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from thyroboard.cases.recording import deidentify_image, reopen_result
from thyroboard.cases.repository import load_case, read_library_file, save_case
from thyroboard.cases.schema import UNASSESSED, Case, Result, SlideReference, View
from thyroboard.errors import InputError
from thyroboard.io.files import check_count
from thyroboard.io.images import encode_jpeg, read_image
from thyroboard.io.slides import Slide, open_slide
from thyroboard.modality import get_modality
from thyroboard.paths import get_home
from thyroboard.runtime.retention import is_path_allowed
from thyroboard.schema.source import Box, Source

MAX_VIEWS = 30  # of one result
MAX_SIDE_PX = 1920  # of an image that fills a screen
SLIDE_UNAVAILABLE = "The slide has moved, so only its stored overview is shown."
_QUALITY = 93  # that of the viewer's tiles, which the overview of a small image replaces
_IMAGE_NOT_FOUND = "This image is no longer in the case."


class Outlines(NamedTuple):
    title: str
    polygons: np.ndarray


def get_result(case: Case, nodule_key: str, result_key: str) -> Result:
    nodule = case.nodules.get(nodule_key)
    if nodule is None or result_key not in nodule.results:
        raise InputError(_IMAGE_NOT_FOUND)
    return nodule.results[result_key]


def is_slide_image(result: Result, digest: str) -> bool:
    return result.slide is not None and result.slide.digest == digest


def open_image(result: Result, digest: str) -> Source:
    """Return a source of `result` without its screen frame, its slide, or a loop's still.

    The stored overview stands in for a slide that cannot be opened.
    """
    if result.slide and result.plain and is_slide_image(result, digest):
        return _open_slide(result.slide) or _decode_image(UNASSESSED, result.plain)
    digest = next((key for key, loop in result.loops.items() if loop.file == digest), digest)
    for stored in result.study.sources:
        if stored.digest == digest:
            return replace(_decode_image(result.kind, result.files[digest]), scale=stored.scale)
    raise InputError(_IMAGE_NOT_FOUND)


def is_substitute(result: Result, digest: str, source: Source) -> bool:
    """Return whether `source`, from `open_image`, is only the overview of a slide."""
    return is_slide_image(result, digest) and not isinstance(source, Slide)


def find_content_box(source: Source) -> Box:
    """Return the box around what is not black, which for an ultrasound is its scan area."""
    if isinstance(source, Slide):
        return source.box
    left, top, width, height = cv2.boundingRect(cv2.cvtColor(source.rgb, cv2.COLOR_RGB2GRAY))
    return Box(left, top, left + width, top + height) if width else source.box


def encode_overview(result: Result, digest: str) -> bytes:
    """Return the whole image as a JPEG of at most `MAX_SIDE_PX`."""
    if result.plain and is_slide_image(result, digest):
        return read_library_file(result.plain)
    source = open_image(result, digest)
    zoom = min(MAX_SIDE_PX / max(source.box), 1)
    return encode_jpeg(source.read_region(source.box, zoom=zoom), _QUALITY)


def read_outlines(result: Result, digest: str) -> Outlines:
    """Return the outlines of an image of `result`, with the user's corrections. No network runs."""
    if is_slide_image(result, digest):
        return Outlines("Map of the software's score", np.array([]))
    if result.kind == UNASSESSED or digest not in result.study.evidence:
        return Outlines("Stored outlines", np.array([]))
    study, modality = reopen_result(result, read_library_file), get_modality(result.kind)
    try:
        polygons = modality.select_outlines(study).get(digest, np.array([]))
    except KeyError:  # an earlier release did not store a column that the selection reads
        stored = study.evidence[digest].objects["outline"].to_numpy()
        return Outlines("Every outline that was stored", stored)
    return Outlines(modality.outline_title, polygons)


def set_view_marked(
    case_id: str, nodule_key: str, result_key: str, view: View, *, is_marked: bool
) -> Case:
    """Add `view` to a result's marked views, or remove it."""
    case = load_case(case_id)
    result = get_result(case, nodule_key, result_key)
    views = tuple(own for own in result.views if own != view)
    if is_marked:
        views += (view,)
        check_count(len(views), MAX_VIEWS, "marked views of one result")
    marked = result.model_copy(update={"views": views})
    return save_case(case.with_results(nodule_key, {result_key: marked}), seen=case)


def _open_slide(reference: SlideReference) -> Slide | None:
    path = Path(reference.path)
    if not is_path_allowed(path):
        return None
    with suppress(InputError):
        slide = open_slide(path, reference.mpp)
        if slide.digest == reference.digest:
            return slide
    return None


def _decode_image(kind: str, file_digest: str) -> Source:
    return _decode_cached_image(get_home(), kind, file_digest)


@functools.lru_cache(4)
def _decode_cached_image(_home: Path, kind: str, file_digest: str) -> Source:
    source = read_image(read_library_file(file_digest))
    return replace(source, rgb=deidentify_image(kind, source))
