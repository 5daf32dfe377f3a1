"""Read frames, their geometry, and the study's date from ultrasound DICOM. No tag is stored."""

import datetime
import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from thyroboard.errors import InputError
from thyroboard.io.files import check_image_size
from thyroboard.io.images import convert_to_eight_bit
from thyroboard.io.video import FrameSelector, decode_video
from thyroboard.schema.source import Box

if TYPE_CHECKING:
    import pydicom  # slow to import, and most scans are not DICOM

_TISSUE_2D, _CENTIMETRES = 1, 3  # codes of a region's spatial format and physical units
_MAX_AGE_YEARS = 120

logging.getLogger("pydicom").disabled = True  # it quotes tags


@dataclass(frozen=True)
class Calibration:
    box: Box
    mm_per_px: tuple[float, float]  # across and down
    fits: bool  # a region past the image's edge means that the image was cropped or resized


@dataclass(frozen=True)
class Frame:
    rgb: np.ndarray
    number: int  # counted from 1
    frames: int
    calibrations: tuple[Calibration, ...]
    modality: str
    pixel_spacing_mm: tuple[float, float] | None = None  # PixelSpacing, across and down
    pixel_aspect: float | None = None  # PixelAspectRatio, as height over width


@dataclass(frozen=True)
class StudyTags:
    """What a case's intake offers for confirmation. None is absent or invalid."""

    study_date: datetime.date | None = None
    age_years: int | None = None
    description: str = ""  # free text that may name the side


def read_study_tags(content: bytes) -> StudyTags:
    """Return the date, the patient's age at that date, and the description of a DICOM file."""
    import pydicom

    with _convert_errors():
        dataset = pydicom.dcmread(io.BytesIO(content), stop_before_pixels=True, force=True)
        dates = (_read_date(dataset, f"{name}Date") for name in ("Study", "Series", "Content"))
        study_date = next(filter(None, dates), None)
        birth_date, age_years = _read_date(dataset, "PatientBirthDate"), None
        if age := re.fullmatch(r"(\d{1,3})([DWMY])", str(dataset.get("PatientAge", "")).strip()):
            age_years = int(age[1]) // {"D": 365, "W": 52, "M": 12, "Y": 1}[age[2]]
        elif study_date and birth_date:
            is_before_birthday = study_date.timetuple()[1:3] < birth_date.timetuple()[1:3]
            age_years = study_date.year - birth_date.year - is_before_birthday
        laterality = dataset.get("ImageLaterality") or dataset.get("Laterality")
        texts = [dataset.get(keyword) for keyword in ("SeriesDescription", "ImageComments")]
        texts.append({"R": "right", "L": "left"}.get(str(laterality)))
        is_valid_age = age_years is not None and 0 <= age_years <= _MAX_AGE_YEARS
        description = ". ".join(map(str, filter(None, texts)))
        return StudyTags(study_date, age_years if is_valid_age else None, description)


def _read_date(dataset: pydicom.Dataset, keyword: str) -> datetime.date | None:
    """Return a date tag, or None if it is invalid or an anonymiser's placeholder such as 1900."""
    with suppress(ValueError):
        date = datetime.date.fromisoformat(str(dataset.get(keyword, "")).strip().replace(".", ""))
        if 1900 < date.year < 2100:
            return date
    return None


def is_dicom(content: bytes) -> bool:
    """Return whether `content` is DICOM, with or without the preamble."""
    return content[128:132] == b"DICM" or content[:2] in (b"\x08\x00", b"\x02\x00")


def decode_dicom(stream: BinaryIO, select_frames: FrameSelector) -> Iterator[Frame]:
    """Yield the selected frames, without decoding the others."""
    import pydicom

    with _convert_errors():
        stream.seek(0)
        dataset = pydicom.dcmread(stream, defer_size="1 MB", force=True)
        if "PixelData" not in dataset:
            raise InputError("This DICOM file holds no picture, or is cut off.")
        check_image_size(dataset.Columns, dataset.Rows)
        frame_count = int(dataset.get("NumberOfFrames") or 1)
        is_video = dataset.file_meta.get("TransferSyntaxUID") in pydicom.uid.MPEGTransferSyntaxes
        video = io.BytesIO(_join_fragments(dataset.PixelData)) if is_video else None
    if video:
        for rgb, number, frame_count, pixel_aspect in decode_video(video, select_frames):
            with _convert_errors():
                frame = _describe_frame(rgb, number, frame_count, dataset)
            yield replace(frame, pixel_aspect=frame.pixel_aspect or pixel_aspect)
        return
    for number in select_frames(frame_count):
        with _convert_errors():
            rgb = _convert_to_display_rgb(_decode_frame(stream, dataset, number - 1), dataset)
            frame = _describe_frame(rgb, number, frame_count, dataset)
        yield frame


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception:  # its text may quote a tag, so it goes no further
        raise InputError("The DICOM file is damaged, or cannot be decoded.") from None


def _join_fragments(pixel_data: bytes) -> bytes:
    """Return the video in encapsulated `pixel_data`, whose first item is the offset table."""
    from pydicom import encaps

    encaps.parse_basic_offsets(items := io.BytesIO(pixel_data))
    return b"".join(encaps.generate_fragments(items))


def _describe_frame(
    rgb: np.ndarray, number: int, frame_count: int, dataset: pydicom.Dataset
) -> Frame:
    aspect = _read_pair(dataset, "PixelAspectRatio")
    spacing = _read_pair(dataset, "PixelSpacing")
    calibrations = _read_calibrations(dataset)
    if rgb.shape[:2] != (dataset.Rows, dataset.Columns):  # a video encoded at another size
        calibrations = tuple(replace(calibration, fits=False) for calibration in calibrations)
    return Frame(
        rgb,
        number,
        frame_count,
        calibrations,
        str(dataset.get("Modality", "")),
        spacing if spacing and max(spacing) < 10 else None,
        aspect[1] / aspect[0] if aspect else None,
    )


def _decode_frame(stream: BinaryIO, dataset: pydicom.Dataset, index: int) -> np.ndarray:
    from pydicom import pixels, uid

    syntax = dataset.file_meta.get("TransferSyntaxUID")
    if syntax and not syntax.is_deflated and int(dataset.get("NumberOfFrames") or 1) > 1:
        # From a stream, pydicom reads one frame; from a dataset, it first copies all of them.
        stream.seek(0)
        return pixels.pixel_array(stream, index=index)
    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    return pixels.pixel_array(dataset, index=index)


def _read_pair(dataset: pydicom.Dataset, keyword: str) -> tuple[float, float] | None:
    """Return a tag's (vertical, horizontal) values as (across, down), or None if invalid."""
    try:
        down, across = map(float, dataset.get(keyword, ()))
    except TypeError, ValueError:
        return None
    return (across, down) if 0 < across < np.inf and 0.01 < down / across < 100 else None


def _apply_voi(samples: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray | None:
    """Apply the modality LUT and the first VOI LUT or window, or return None without one."""
    from pydicom import pixels

    if tables := dataset.get("VOILUTSequence"):
        values = pixels.apply_voi(pixels.apply_modality_lut(samples, dataset).astype(int), dataset)
        low, high = 0, 2 ** tables[0].LUTDescriptor[2] - 1
    elif dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
        values = pixels.apply_windowing(pixels.apply_modality_lut(samples, dataset), dataset)
        low, high = pixels.apply_windowing(np.array([-1e12, 1e12]), dataset)
    else:
        return None
    return np.rint((values.astype(float) - low) / (high - low) * 255).clip(0, 255).astype(np.uint8)


def _convert_to_display_rgb(samples: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray:
    from pydicom import pixels

    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return np.ascontiguousarray(
            convert_to_eight_bit(pixels.apply_color_lut(samples, dataset)[..., :3])
        )
    windowed = _apply_voi(samples, dataset) if samples.ndim == 2 else None
    if windowed is not None:
        samples = windowed
    elif dataset.BitsStored == 16:  # often the container's depth, not the data's
        samples = convert_to_eight_bit(samples)
    else:
        offset = 2 ** (dataset.BitsStored - 1) if samples.min() < 0 else 0
        samples = ((samples.astype(int) + offset) >> max(dataset.BitsStored - 8, 0)).astype("u1")
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        samples = 255 - samples
    return np.dstack([samples] * 3) if samples.ndim == 2 else samples


def _read_calibrations(dataset: pydicom.Dataset) -> tuple[Calibration, ...]:
    calibrations = []
    for region in dataset.get("SequenceOfUltrasoundRegions", ()):
        units = [region.get(f"PhysicalUnits{axis}Direction") for axis in "XY"]
        kind = [region.get("RegionSpatialFormat"), *units]
        across, down = (10 * abs(region.get(f"PhysicalDelta{axis}") or 0) for axis in "XY")
        if kind == [_TISSUE_2D, _CENTIMETRES, _CENTIMETRES] and 0 < across < 10 and 0 < down < 10:
            edges = ("MinX0", "MinY0", "MaxX1", "MaxY1")
            box = Box(*(int(region.get(f"RegionLocation{edge}") or 0) for edge in edges))
            fits = box.right <= dataset.Columns and box.bottom <= dataset.Rows
            calibrations.append(Calibration(box, (across, down), fits))
    return tuple(calibrations)
