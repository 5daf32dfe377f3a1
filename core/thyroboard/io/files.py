"""Read files in directories and zips, within the size limits on all input."""

import functools
import io
import os
import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from thyroboard.errors import InputError
from thyroboard.paths import IS_WINDOWS

MAX_IMAGE_PIXELS = 120_000_000  # a phone's largest usual photograph is 108 million
MAX_ANALYSED_PIXELS = 250_000_000  # after resampling to the segmenter's scale
MAX_SLIDE_PIXELS = 200 * 10**9  # a whole slide at 40× has under 30 billion
MAX_ANNOTATION_BYTES = 100 * 2**20
MAX_REGIONS = 2_000  # on one slide
MAX_FILE_BYTES = 2**30  # a table, or one file in a zip once unpacked
MAX_COHORT_FILES = 100_000
MAX_TABLE_CELLS = 20_000_000
MAX_TRAINING_CASES = 20_000
MAX_FEATURES = 2_000
MAX_CATEGORIES = 30  # of a feature, of the classes, or of a rating
MAX_MODEL_BYTES = 2**31  # unpacked; a large foundation model takes 1.3 GB
MAX_CASE_BYTES = 2**31  # an imported case, unpacked
MAX_CASE_INDEX_BYTES = 50 * 2**20  # its case.json
MAX_READERS = 200
MAX_REPORT_CHARACTERS = 500_000  # a long resection report has 30,000
MAX_DOCUMENT_BYTES = 100 * 2**20  # a PDF, or a Word file once unpacked
MAX_NODULES = 12  # in one report
MAX_PDF_PAGES = 200
MAX_PDF_OBJECTS = 50_000  # characters and forms on one page
MAX_PDF_CONTENT_BYTES = 10 * 2**20  # drawing instructions, counted each time that they run
MAX_DOCUMENT_DEPTH = 100  # nested XML elements, RTF groups or PDF forms
MAX_TABLE_COLUMNS = 100  # of a table in a document; Word allows 63
MAX_MARKUP_BYTES = 20 * 2**20  # an RTF or HL7 file
MAX_BOXES = 5_000  # in one label file
MAX_VIDEO_FRAMES = 20_000  # 11 minutes at 30 frames a second
MAX_VIDEO_PIXELS = 10_000_000  # in one frame; 4K has 8.8 million
MAX_VOLUME_BYTES = 2**30  # a NIfTI or NRRD mask, unpacked
MAX_MASK_LABELS = 30
MAX_MASK_VERTICES = 20_000  # in an ImageJ ROI or a LabelMe file


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}, and the limit is {limit:,}.")


def check_analysed_size(pixels: float) -> None:
    if pixels > MAX_ANALYSED_PIXELS:
        raise InputError(
            f"At the working scale this image would have {pixels / 1e6:,.0f} million pixels, and "
            f"the limit is {MAX_ANALYSED_PIXELS // 10**6} million. Check its scale, or crop it."
        )


def check_image_size(width_px: int, height_px: int) -> None:
    if width_px * height_px > MAX_IMAGE_PIXELS:
        raise InputError(
            f"The image has {width_px:,} × {height_px:,} pixels, and the limit is "
            f"{MAX_IMAGE_PIXELS // 10**6} million. Crop it, or save it as a tiled TIFF and open it "
            "as a slide."
        )


def is_collection(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def list_files(collection: Path) -> list[Path]:
    """List the files in a directory or zip, except the hidden ones of macOS and Office."""
    if collection.is_dir():
        files: list[Path] = []
        for directory, _, names in os.walk(collection, followlinks=True):
            files += [Path(directory, name) for name in names]
            check_count(len(files), MAX_COHORT_FILES, "files or more in this folder")
    else:
        files = [collection / name for name in _list_zip_members(collection)[1]]
        check_count(len(files), MAX_COHORT_FILES, "files in this zip")
    hidden = (".", "__MACOSX", "~$")
    return sorted(
        f
        for f in files
        if not any(part.startswith(hidden) for part in f.relative_to(collection).parts)
    )


def read_file(path: Path) -> bytes:
    with open_binary(path) as stream:
        return stream.read()


def open_binary(file: Path | bytes) -> BinaryIO:
    """Open a file, a zip's member or an upload as a seekable stream."""
    if isinstance(file, bytes):
        return io.BytesIO(file)
    try:
        if archive := _find_archive(file):
            opened, members = _list_zip_members(archive)
            member = members[file.relative_to(archive).as_posix()]
            check_count(member.file_size, MAX_FILE_BYTES, "bytes in this file")
            return io.BytesIO(opened.read(member))
        check_count(file.stat().st_size, MAX_FILE_BYTES, "bytes in this file")
        return file.open("rb") if file.is_file() else io.BytesIO(file.read_bytes())  # a pipe
    except InputError:
        raise
    except FileNotFoundError, KeyError:
        raise InputError("There is no such file.") from None
    except OSError as error:
        raise InputError(f"The file cannot be opened: {error.strerror}.") from None
    except Exception as error:  # each way of packing raises its own
        raise InputError("The zip is damaged, or locked with a password.") from error


def get_file_version(path: Path) -> tuple[str, int, int] | None:
    """Return the path, size and change time of the file or its container; None if missing."""
    try:
        stat = next(filter(Path.is_file, path.parents), path).stat()  # of its zip or slide
    except OSError:
        return None
    # On Windows, ctime is the time of creation, which an edit leaves as it is.
    return str(path), stat.st_size, stat.st_mtime_ns if IS_WINDOWS else stat.st_ctime_ns


def decode_text(content: bytes) -> str:
    import chardet

    encoding = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content) + 1,
        prefer_superset=True,
    )["encoding"]
    if encoding is None:
        raise InputError("This is not a text file that can be read. Save it as UTF-8.")
    return content.decode(encoding, errors="replace")


def _find_archive(path: Path) -> Path | None:
    return next((p for p in path.parents if p.suffix.lower() == ".zip" and p.is_file()), None)


def _list_zip_members(archive: Path) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    return _open_zip(archive, get_file_version(archive))


@functools.lru_cache(4)
def _open_zip(
    archive: Path, _version: object
) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    try:
        opened = zipfile.ZipFile(archive)
    except OSError as error:
        raise InputError(f"The file cannot be opened: {error.strerror}.") from None
    except zipfile.BadZipFile:
        raise InputError("The zip is damaged or cut off. Save or copy it again.") from None
    members = {}
    for member in opened.infolist():
        # Names stay inside the zip, whatever they claim.
        parts = [
            part for part in re.split(r"[\\/]", member.filename) if part not in ("", ".", "..")
        ]
        if parts and not member.is_dir():
            members[str(PurePosixPath(*parts))] = member
    return opened, members
