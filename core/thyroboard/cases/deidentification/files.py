"""De-identifying a result's files for export: its images and its tables of objects."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image

from thyroboard.cases.deidentification.fields import Transform, map_strings
from thyroboard.cases.recording import deidentify_image
from thyroboard.cases.repository import compute_file_digest, read_library_file
from thyroboard.cases.schema import PackedResult, Result
from thyroboard.io.images import encode_jpeg, encode_png, read_image
from thyroboard.io.studies import decode_evidence, encode_evidence
from thyroboard.schema.source import Box, Source
from thyroboard.summary import render_previews

# Left, top, right and bottom, as fractions of an image's width and height.
Rectangle = tuple[float, float, float, float]
Blackouts = Mapping[str, Sequence[Rectangle]]  # by `ExportImage.key`


class ExportImage(NamedTuple):
    key: str  # identifies the image before and after a black-out
    title: str
    digest: str  # of the file that goes out


def clean_files(
    result: Result, blackouts: Blackouts, mask: Transform
) -> tuple[PackedResult, list[ExportImage]]:
    """Return `result` with all of its outgoing files, and the list of its images.

    The library never held DICOM tags, EXIF or file names, so only pixels and tables are cleaned.
    """
    # A loop stays behind, because its frames cannot be checked for lettering in the preview.
    loop_files = {loop.file for loop in result.loops.values()}
    views = tuple(view for view in result.views if view.image not in loop_files)
    result = result.model_copy(update={"loops": {}, "views": views})
    files = {digest: read_library_file(digest) for digest in result.all_files}
    renamed: dict[str, str] = {}
    images, blacked_out_sources = [], []

    def store_file(old_digest: str, content: bytes) -> str:
        renamed[old_digest] = digest = compute_file_digest(content)
        files[digest] = content
        return digest

    boxes_by_evidence: dict[str | None, list[Box]] = {}
    for stored in result.study.sources:
        file_digest, rectangles = result.files[stored.digest], blackouts.get(stored.digest, ())
        source = read_image(files[file_digest])
        rgb = deidentify_image(result.kind, source)
        if rectangles or rgb is not source.rgb:
            boxes = _convert_to_boxes(rectangles, rgb)
            source = Source.from_rgb(_fill_boxes(rgb, boxes), "", generated=stored.generated)
            file_digest = store_file(file_digest, encode_png(source.rgb))
            renamed[stored.digest] = source.digest
            if boxes:
                blacked_out_sources.append(source)
                boxes_by_evidence[result.study.evidence.get(stored.digest)] = boxes
        images.append(ExportImage(stored.digest, stored.name, file_digest))
    for key in result.study.evidence.values():
        content = _clean_evidence(files[result.files[key]], boxes_by_evidence.get(key, ()), mask)
        store_file(result.files[key], content)

    card_digests = list(dict.fromkeys(filter(None, (result.marked, result.plain))))
    # A card is a crop at an unrecorded position, so a black-out cannot be transferred to it.
    # A slide's card is its overview, which is independent of the source.
    replacement = blacked_out_sources[0] if blacked_out_sources and not result.slide else None
    for digest in card_digests:
        content = _encode_card(replacement) if replacement else files[digest]
        if not replacement and (rectangles := blackouts.get(card_digests[0], ())):
            rgb = np.asarray(Image.open(io.BytesIO(content), formats=["JPEG"]).convert("RGB"))
            content = encode_jpeg(_fill_boxes(rgb, _convert_to_boxes(rectangles, rgb)))
        store_file(digest, content)
    if card_digests and not replacement:
        images.append(ExportImage(card_digests[0], "Card", renamed[card_digests[0]]))
    result = replace_digests(result, renamed)
    return PackedResult(result, {digest: files[digest] for digest in result.all_files}), images


def replace_digests(result: Result, digests: Mapping[str, str]) -> Result:
    """Replace each key of `digests` by its value, wherever `result` refers to it."""
    stored = result.model_dump_json()
    for old, new in digests.items():
        stored = stored.replace(old, new)
    return Result.model_validate_json(stored)


def _convert_to_boxes(rectangles: Sequence[Rectangle], rgb: np.ndarray) -> list[Box]:
    """Return the pixel boxes that cover `rectangles`, rounded outwards."""
    size_px = np.array(rgb.shape[1::-1])
    boxes = []
    for rectangle in rectangles:
        corners_px = np.sort(np.clip(rectangle, 0, 1).reshape(2, 2), axis=0) * size_px
        edges_px = np.concatenate([np.floor(corners_px[0]), np.ceil(corners_px[1])])
        boxes.append(Box(*edges_px.astype(int).tolist()))
    return boxes


def _fill_boxes(rgb: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    filled = np.array(rgb)
    for box in boxes:
        filled[box.top : box.bottom, box.left : box.right] = 0
    return filled


def _encode_card(source: Source) -> bytes:
    plain, _ = render_previews(source, source.box, np.array([]), [])
    return encode_jpeg(plain)


def _clean_evidence(content: bytes, boxes: Sequence[Box], mask: Transform) -> bytes:
    """Mask a table's text, and drop the objects in `boxes`, whose outlines may trace letters."""
    evidence = decode_evidence(content)
    objects = evidence.objects
    for box in boxes:
        objects = objects[~shapely.intersects(objects["outline"].to_numpy(), shapely.box(*box))]
    for column in objects.select_dtypes(["object", "str"]).columns.drop("outline"):
        texts = {value for value in objects[column] if isinstance(value, str)}
        changes = {text: map_strings(text, mask) for text in texts}
        if any(old != new for old, new in changes.items()):
            objects = objects.replace({column: changes})
    facts, rejection = map_strings((evidence.facts, evidence.rejection), mask)
    if objects is evidence.objects and (facts, rejection) == (evidence.facts, evidence.rejection):
        return content
    return encode_evidence(replace(evidence, objects=objects, facts=facts, rejection=rejection))
