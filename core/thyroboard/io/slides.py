"""Open a slide in place, and read regions of its pyramid, but never its label or macro image."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
import openslide
import tifffile

from thyroboard.errors import InputError
from thyroboard.io.files import (
    MAX_IMAGE_PIXELS,
    MAX_SLIDE_PIXELS,
    check_count,
    check_image_size,
    get_file_version,
)
from thyroboard.io.images import (
    GENERATOR,
    convert_to_srgb,
    decode_tiff_samples,
    find_main_series,
    has_ycbcr_samples,
    is_tiff,
    is_truncated,
    parse_resolution_tag,
    read_tiff_scale,
)
from thyroboard.paths import get_owner_home, open_file_cache_clearers
from thyroboard.schema.source import Box, Scale, Source

NOT_A_SLIDE = (
    "This is not an SVS, NDPI, MRXS, BIF, DICOM or TIFF slide, or part of it is missing. "
    "An MRXS file needs its folder beside it, and a DICOM slide all of its files."
)


class Pyramid(Protocol):
    size: tuple[int, int]
    downsamples: Sequence[float]  # full-resolution pixels to one of each level's, rising
    scale: Scale | None
    generated: bool
    digest: str

    def read(self, level: int, box: Box) -> np.ndarray:
        """Read `box`, given in the pixels of `level`. Unscanned areas are white."""


def open_pyramid(path: Path) -> Pyramid:
    vendor = openslide.OpenSlide.detect_format(path)
    with path.open("rb") as stream:
        has_tiff_header = is_tiff(stream)
    # OpenSlide sees only the first level of an OME-TIFF, and no TIFF that is stored in strips.
    if has_tiff_header and vendor in (None, "generic-tiff"):
        return _TiffPyramid(path)
    if vendor is None:
        raise InputError(NOT_A_SLIDE)
    if has_tiff_header and vendor not in ("hamamatsu", "dicom"):
        with tifffile.TiffFile(path) as file:
            if is_truncated(file.pages.first):  # OpenSlide would notice only on reaching the end
                raise EOFError
    return _OpenSlidePyramid(path)


class _OpenSlidePyramid:
    generated = False

    def __init__(self, path: Path) -> None:
        self.slide = slide = openslide.OpenSlide(path)
        properties = slide.properties
        # As in QuPath, coordinates count from the corner of the scanned part, so its outlines fit.
        defaults = {"x": 0, "y": 0, "width": slide.dimensions[0], "height": slide.dimensions[1]}
        left, top, width, height = (
            int(properties.get(f"openslide.bounds-{name}", value))
            for name, value in defaults.items()
        )
        self.corner, self.size = (left, top), (width, height)
        self.downsamples: Sequence[float] = slide.level_downsamples
        across, down = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        self.scale = parse_resolution_tag(1 / across, 1 / down) if across and down else None
        content = properties.get("openslide.quickhash-1") or _hash_file_sample(path)
        self.digest = hashlib.sha256(f"{content}{self.size}".encode()).hexdigest()

    def read(self, level: int, box: Box) -> np.ndarray:
        offset = np.multiply((box.left, box.top), self.downsamples[level])
        x, y = np.rint(self.corner + offset).astype(int).tolist()
        size = box.right - box.left, box.bottom - box.top
        region = self.slide.read_region((x, y), level, size)
        if np.asarray(region.getchannel("A")).min() == 255:
            region = region.convert("RGB")
        return convert_to_srgb(region)  # OpenSlide attaches the slide's ICC profile


class _TiffPyramid:
    def __init__(self, path: Path) -> None:
        self.file = file = tifffile.TiffFile(path)
        file.filehandle.set_lock(True)
        series = find_main_series(file)
        self.page = page = series.keyframe
        # Red, green and blue lie in one page, or in a page each.
        channel_count = len(series.pages) * page.samplesperpixel
        is_rgb = channel_count in (3, 4) and not set(series.axes) & set("ZT")
        if not is_rgb or series.dtype != np.uint8:
            raise InputError(
                f"This TIFF is not one 8-bit RGB picture: it has shape {series.shape} and type "
                f"{series.dtype}. Export the slide as 8-bit RGB."
            )
        check_image_size(page.tilewidth or page.imagewidth, page.tilelength or page.rowsperstrip)
        self.levels: list[list[Any]] = [list(level.pages) for level in series.levels]
        if any(one is None or is_truncated(one) for pages in self.levels for one in pages):
            raise EOFError
        self.size = page.imagewidth, page.imagelength
        self.downsamples: Sequence[float] = [
            page.imagewidth / level.keyframe.imagewidth for level in series.levels
        ]
        self.scale, self.generated = read_tiff_scale(file), page.software == GENERATOR
        self.digest = _hash_file_sample(path)

    def read(self, level: int, box: Box) -> np.ndarray:
        planes = [self._read_samples(page, box) for page in self.levels[level]]
        samples = np.dstack(planes[:3])
        image = decode_tiff_samples(samples, self.levels[level][0].keyframe)
        image.info["icc_profile"] = self.page.iccprofile  # reduced levels may omit it
        return convert_to_srgb(image)

    def _read_samples(self, page: tifffile.TiffPage, box: Box) -> np.ndarray:
        key = page.keyframe
        width, height = key.tilewidth or key.imagewidth, key.tilelength or key.rowsperstrip
        columns, rows = -(-key.imagewidth // width), -(-key.imagelength // height)
        segment_indices = [
            (plane * rows + row) * columns + column
            for plane, row, column in itertools.product(
                range(key.shaped[0]),
                range(box.top // height, min(-(-box.bottom // height), rows)),
                range(box.left // width, min(-(-box.right // width), columns)),
            )
        ]
        shape = box.bottom - box.top, box.right - box.left, key.samplesperpixel
        is_cmyk = key.photometric == tifffile.PHOTOMETRIC.SEPARATED
        samples = np.full(shape, 0 if is_cmyk else 255, np.uint8)  # white, for missing tiles
        if has_ycbcr_samples(key):
            samples[..., 1:3] = 128
        for stored, index in self.file.filehandle.read_segments(
            [page.dataoffsets[i] for i in segment_indices],
            [page.databytecounts[i] for i in segment_indices],
            indices=segment_indices,
        ):
            segment, (plane, _, y, x, _), _ = key.decode(stored, index, jpegtables=page.jpegtables)
            if segment is not None:
                top, left = max(box.top - y, 0), max(box.left - x, 0)
                part = segment[0, top : box.bottom - y, left : box.right - x]
                target = samples[y + top - box.top :, x + left - box.left :, plane:]
                target[: part.shape[0], : part.shape[1], : part.shape[2]] = part
        return samples


def _hash_file_sample(path: Path) -> str:
    """Hash 64 evenly spaced blocks of the file, because reading all of it takes minutes."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(size // 64, 2**16)):
            file.seek(start)
            digest.update(file.read(2**16))
    return digest.hexdigest()


SCANNER_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".bif", ".dcm", ".scn", ".btf")
SLIDE_SUFFIXES = (*SCANNER_SUFFIXES, ".tif", ".tiff")
_BLOCK_PX = 2048  # the maximum side of one read, before downsampling


@dataclass(frozen=True, kw_only=True)
class Slide(Source):
    """A `Source` whose `rgb` is empty and whose pixels come from `read_region`.

    `digest` hashes a sample of the file, which identifies it after a move. Only `version` shows
    that it is unmodified.
    """

    path: Path
    version: object
    size: tuple[int, int]

    @property
    def box(self) -> Box:
        return Box(0, 0, *self.size)

    def _read(self, box: Box, zoom: float) -> np.ndarray:
        with _convert_reader_errors():
            pyramid = _open_pyramid_cached(self.path, self.version)
            level = sum(downsample * zoom < 1.02 for downsample in pyramid.downsamples[1:])
            downsample = pyramid.downsamples[level]
            spans = (
                _split_into_blocks(box[axis], box[axis + 2], downsample, zoom) for axis in (0, 1)
            )
            across, down = spans

            def read_block(
                left: int, right: int, width: int, top: int, bottom: int, height: int
            ) -> np.ndarray:
                rgb = pyramid.read(level, Box(left, top, right, bottom))
                interpolation = cv2.INTER_AREA if zoom * downsample < 1 else cv2.INTER_CUBIC
                return cv2.resize(rgb, (width, height), interpolation=interpolation)

            return np.vstack([np.hstack([read_block(*x, *y) for x in across]) for y in down])


def open_slide(path: Path, mpp: float | None = None, name: str | None = None) -> Slide:
    """Open the slide at `path`. If given, `mpp` replaces the scale in the file."""
    name = (name or str(path)).encode(errors="replace").decode()
    path = path.absolute()
    if not path.is_file():
        in_zip = any(parent.is_file() for parent in path.parents)
        raise InputError(
            "Unpack the zip: slides open in place." if in_zip else "There is no such file."
        )
    if not path.stat().st_size:
        raise InputError("The file is empty. Save or copy it again.")
    with _convert_reader_errors():
        pyramid = _open_pyramid_cached(path, version := _get_version(path))
    check_count(math.prod(pyramid.size), MAX_SLIDE_PIXELS, "pixels in this slide")
    return Slide(
        name,
        pyramid.digest,
        np.empty((0, 0, 3), np.uint8),
        pyramid.scale if mpp is None else Scale(mpp),
        pyramid.generated,
        path=path,
        version=version,
        size=pyramid.size,
    )


def is_slide(path: Path) -> bool:
    """Return whether `path` has a scanner's suffix, or is a pyramidal or oversized TIFF."""
    if (suffix := path.suffix.lower()) in SCANNER_SUFFIXES:
        return True
    if suffix in SLIDE_SUFFIXES:
        # Whatever is wrong with it, the reader of fields will name it.
        with suppress(Exception), tifffile.TiffFile(path) as file:
            series = find_main_series(file)
            page = series.keyframe
            is_large = page.imagewidth * page.imagelength > MAX_IMAGE_PIXELS
            return is_large or bool(page.subifds) or series.is_pyramidal
    return False


def _get_version(path: Path) -> object:
    """Return a value that changes when the file does.

    For an upload it is the digest of the whole file, so that the same slide uploaded again finds
    its tiles in the cache.
    """
    home = get_owner_home().absolute()
    if any(path.is_relative_to(home / name) for name in ("drafts", "library", "visitors")):
        status = path.stat()
        return _hash_whole_file(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    return get_file_version(path)


@functools.lru_cache(64)
def _hash_whole_file(path: Path, _status: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _split_into_blocks(
    start: int, end: int, downsample: float, zoom: float
) -> list[tuple[int, int, int]]:
    """Split one axis into blocks of (start in the level, end in the level, output length)."""
    output_px = max(round((end - start) * zoom), 1)
    count = min(math.ceil((end - start) / downsample / _BLOCK_PX), output_px)
    boundaries = np.linspace(0, output_px, count + 1).round()
    positions = ((start + boundaries * (end - start) / output_px) / downsample).round()
    blocks = zip(positions[:-1], positions[1:], np.diff(boundaries), strict=True)
    return [(int(first), int(max(last, first + 1)), int(length)) for first, last, length in blocks]


@functools.lru_cache(8)
def _open_pyramid_cached(path: Path, _version: object) -> Pyramid:
    return open_pyramid(path)


open_file_cache_clearers.append(_open_pyramid_cached.cache_clear)


@contextmanager
def _convert_reader_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"The file cannot be opened: {error.strerror}.") from None
    except Exception as error:  # decoders raise a dozen unrelated types
        # After one error, OpenSlide refuses every read of that handle.
        _open_pyramid_cached.cache_clear()
        raise InputError("The slide is damaged or cut off. Copy it again.") from error
