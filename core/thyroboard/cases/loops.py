"""Keep a cine loop with its result, as a zip of JPEG frames that are black outside the scan."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from thyroboard.cases.repository import compute_file_digest
from thyroboard.cases.schema import MAX_LOOP_FRAMES, Loop, PackedResult
from thyroboard.errors import InputError
from thyroboard.io.images import encode_jpeg
from thyroboard.schema.source import Source, resample_image
from thyroboard.ultrasound.layout import get_usable_layout
from thyroboard.ultrasound.scans import sample_scans

FRAMES_PER_SECOND = 15  # of playback; the file's own rate is not read
_MAX_SIDE_PX = 1024
_QUALITY = 80


class PackedLoop(NamedTuple):
    source_digest: str  # of the still
    frame_count: int
    content: bytes


def pack_loop(file: Path | bytes, still: Source) -> PackedLoop:
    """Encode up to `MAX_LOOP_FRAMES` evenly spaced frames of the loop that `still` is from."""
    return pack_frames((scan.source for scan in sample_scans(file, "", MAX_LOOP_FRAMES)), still)


def pack_frames(frames: Iterable[Source], still: Source) -> PackedLoop:
    """Encode the `frames` that have the size of `still`, black outside its scan area."""
    scan_area = get_usable_layout(still).scan[..., None]
    zoom = min(_MAX_SIDE_PX / max(still.rgb.shape), 1)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for index, frame in enumerate(frame for frame in frames if frame.box == still.box):
            jpeg = encode_jpeg(resample_image(frame.rgb * scan_area, zoom), _QUALITY)
            archive.writestr(zipfile.ZipInfo(f"{index}.jpg"), jpeg)  # with a constant timestamp
        frame_count = len(archive.namelist())
    return PackedLoop(still.digest, frame_count, content.getvalue())


def attach_loops(packed: PackedResult, loops: Iterable[PackedLoop]) -> PackedResult:
    """Return `packed` with those `loops` whose still is one of its sources."""
    attached, files = dict(packed.result.loops), dict(packed.files)
    for loop in loops:
        if loop.frame_count and loop.source_digest in packed.result.inputs:
            digest = compute_file_digest(loop.content)
            attached[loop.source_digest] = Loop(file=digest, frame_count=loop.frame_count)
            files[digest] = loop.content
    return PackedResult(packed.result.model_copy(update={"loops": attached}), files)


def unpack_frames(content: bytes) -> list[bytes]:
    """Return the JPEG frames of a loop's file, in order."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if 0 < sum(member.file_size for member in members) <= len(content):
                return [archive.read(member) for member in members]
    except zipfile.BadZipFile:
        pass
    raise InputError("This cine loop is damaged. Add its file to the case again.")
