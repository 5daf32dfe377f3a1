"""Read an image, however it was saved, as upright 8-bit RGB with its scale."""

import base64
import functools
import io
import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

import cv2
import numpy as np
import pi_heif
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin, UnidentifiedImageError

from thyroboard.errors import InputError
from thyroboard.io.files import check_image_size
from thyroboard.schema.source import FINEST_MPP, Scale, ScaleOrigin, Source


def convert_to_eight_bit(samples: np.ndarray) -> np.ndarray:
    """Scale `samples` to uint8, inferring the bit depth from the maximum value.

    Cameras store 10, 12 or 14 bits in 16, and a bright-field image nearly fills its range.
    """
    if samples.dtype == np.uint8:
        return samples
    if samples.ndim == 3 and samples.shape[2] in (2, 4):  # alpha may use another range
        return np.dstack(
            [convert_to_eight_bit(samples[..., :-1]), convert_to_eight_bit(samples[..., -1])]
        )
    if samples.dtype.kind == "i" and samples.itemsize <= 4:
        # Black is the type's minimum, unless the values are a camera's, which start near 0.
        limits, low, high = np.iinfo(samples.dtype), int(samples.min()), int(samples.max())
        if high > limits.max // 2 or -low > high / 8:
            return ((samples.astype(np.int64) - limits.min) >> limits.bits - 8).astype(np.uint8)
    if samples.dtype.kind in "fb":
        samples = np.nan_to_num(samples.astype(np.float32), posinf=0)
        samples = np.rint(samples * (255 if samples.max() < 2 else 1)).astype(np.int64)
    bits = int(samples.max()).bit_length()
    return (samples.clip(0) >> max(bits + bits % 2 - 8, 0)).astype(np.uint8)


MICRONS_PER_INCH = 25_400
# A 4× objective. Screens, printers and flatbed scanners (72 to 9,600 dpi) are all coarser.
COARSEST_TAGGED_MPP = 2.6


def parse_resolution_tag(across_per_um: float, down_per_um: float) -> Scale | None:
    """Convert pixels per µm to a `Scale`, or to None if no microscope has that resolution.

    Raises `InputError` for non-square pixels, which would distort every nuclear measurement.
    """
    resolutions = across_per_um, down_per_um
    if not all(1 / COARSEST_TAGGED_MPP <= value <= 1 / FINEST_MPP for value in resolutions):
        return None
    if not math.isclose(*resolutions, rel_tol=0.02):
        raise InputError(
            f"The pixels are not square: {1 / across_per_um:.3g} µm wide and "
            f"{1 / down_per_um:.3g} µm high. Export the image with square pixels."
        )
    return Scale(round(1 / across_per_um, 5), ScaleOrigin.FILE)


_MICRONS_PER_UNIT = {
    "nm": 1e-3,
    **dict.fromkeys(("µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer"), 1),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("in", "inch"), MICRONS_PER_INCH),
    "m": 1e6,
}

logging.getLogger("tifffile").disabled = True  # it logs file names, which may be patients' names
logging.getLogger("imagecodecs").disabled = True  # it warns of metadata that Pillow reads instead


def is_tiff(stream: BinaryIO) -> bool:
    stream.seek(0)
    magic = stream.read(4)
    stream.seek(0)
    return magic in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_tiff(stream: BinaryIO) -> tuple[Image.Image, Scale | None]:
    with tifffile.TiffFile(stream) as file:
        page = find_main_series(file).keyframe
        image = decode_tiff_samples(_read_tiff_samples(file), page)
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        return image, read_tiff_scale(file)


def find_main_series(file: tifffile.TiffFile) -> tifffile.TiffPageSeries:
    """Return the first of the largest images in `file`, other than a label or macro image."""
    return max(
        file.series,
        key=lambda series: (
            not re.fullmatch(r"(?i)(label|macro)( image)?", series.name),
            series.keyframe.imagewidth * series.keyframe.imagelength,
        ),
    )


def has_ycbcr_samples(page: tifffile.TiffPage) -> bool:
    """Return whether `page` decodes to YCbCr. Image codecs, such as JPEG, return RGB."""
    is_converted = page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS and page.shaped[0] == 1
    return page.photometric == tifffile.PHOTOMETRIC.YCBCR and not is_converted


def decode_tiff_samples(samples: np.ndarray, page: tifffile.TiffPage) -> Image.Image:
    """Interpret `samples` by the page's photometric interpretation and extra samples."""
    photometric, mode = tifffile.PHOTOMETRIC(page.photometric).name, None
    if photometric not in ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "SEPARATED", "YCBCR"):
        raise InputError(f"This TIFF's colour space is {photometric}. Export it as RGB.")
    if photometric == "PALETTE" and page.colormap is not None:
        samples = convert_to_eight_bit(page.colormap).T[samples.astype(np.uint16)]
    elif photometric == "SEPARATED":
        samples, mode = (samples[..., :4] >> 8 * (samples.itemsize - 1)).astype(np.uint8), "CMYK"
    elif samples.dtype == np.uint8 and page.bitspersample in (2, 4):
        samples = samples * (255 // (2**page.bitspersample - 1))
    if photometric == "MINISWHITE":
        if samples.dtype.kind == "u" and page.bitspersample > 8:  # the maximum is not white
            samples = (samples >> page.bitspersample - 8).astype(np.uint8)
        samples = convert_to_eight_bit(samples).copy()
        np.atleast_3d(samples)[..., 0] ^= 255
    samples = convert_to_eight_bit(samples)
    if has_ycbcr_samples(page):
        samples = np.dstack([_convert_ycbcr_to_rgb(samples[..., :3], page), samples[..., 3:]])
    if page.extrasamples == (tifffile.EXTRASAMPLE.UNSPECIFIED,) and not mode:
        samples = samples[..., 0] if samples.shape[2] == 2 else samples[..., :3]
    if page.extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,) and not mode:
        premultiplied = "La" if samples.shape[2] == 2 else "RGBa"
        image = Image.frombytes(premultiplied, samples.shape[1::-1], samples.tobytes())
        image = image.convert(premultiplied.upper())
    elif mode:
        image = Image.frombytes(mode, samples.shape[1::-1], samples.tobytes())
    else:
        image = Image.fromarray(samples)
    image.info["icc_profile"] = page.iccprofile
    return image


def _convert_ycbcr_to_rgb(samples: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    """Apply section 21 of TIFF 6.0, with the page's luma coefficients and reference range."""

    def read_rationals(tag: str, default: tuple[float, ...]) -> np.ndarray:
        pairs = page.tags.valueof(tag)
        return np.divide(pairs[::2], pairs[1::2]) if pairs else np.array(default)

    red, green, blue = read_rationals("YCbCrCoefficients", (0.299, 0.587, 0.114))
    reference = read_rationals("ReferenceBlackWhite", (0, 255, 128, 255, 128, 255))
    black, white = reference.reshape(3, 2).T / (257 if reference.max() > 255 else 1)
    from_cb, from_cr = 2 - 2 * blue, 2 - 2 * red
    matrix = np.array(
        [[1, 0, from_cr], [1, -from_cb * blue / green, -from_cr * red / green], [1, from_cb, 0]]
    ) * ((255, 127, 127) / (white - black))
    return cv2.transform(np.ascontiguousarray(samples), np.c_[matrix, -matrix @ black])


def is_truncated(page: tifffile.TiffPage | tifffile.TiffFrame) -> bool:
    ends = np.add(page.dataoffsets, page.databytecounts)
    return bool(ends.max(initial=0) > page.parent.filehandle.size)


def _read_tiff_samples(file: tifffile.TiffFile) -> np.ndarray:
    """Return the main image with shape (height, width) or (height, width, samples)."""
    series = find_main_series(file)
    page = series.keyframe
    check_image_size(page.imagewidth, page.imagelength)
    has_missing_pages = (file.imagej_metadata or {}).get("images", 1) * page.size > series.size
    if has_missing_pages or is_truncated(page):
        raise EOFError
    # ImageJ and OME may store red, green and blue as three pages.
    stored = series if series.axes == "CYX" and series.shape[0] == 3 else page
    if set(stored.axes) - set("YXSC") or page.samplesperpixel > 4:
        raise InputError(
            f"This TIFF holds a volume or many channels (shape {stored.shape}). "
            "Export one RGB image."
        )
    if has_ycbcr_samples(page) and page.subsampling not in (None, (1, 1)):
        raise InputError("This TIFF holds subsampled YCbCr. Export it as RGB.")
    samples = stored.asarray()
    return np.moveaxis(samples, 0, -1) if stored.axes[0] in "SC" else samples


def read_tiff_scale(file: tifffile.TiffFile) -> Scale | None:
    """Return the scale of the main image, from OME-XML, Aperio's description or the tags."""
    page = find_main_series(file).keyframe
    for pixels in ElementTree.fromstring(file.ome_metadata or "<OME/>").iterfind(".//{*}Pixels"):
        size = int(pixels.get("SizeX", 0)), int(pixels.get("SizeY", 0))
        if size == (page.imagewidth, page.imagelength):
            width_um, height_um = (
                float(pixels.get(f"PhysicalSize{axis}", 0))
                * _MICRONS_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
                for axis in "XY"
            )
            if width_um:
                return parse_resolution_tag(1 / width_um, 1 / (height_um or width_um))
            break
    if stated := re.search(r"\bMPP = (\d*\.?\d+(?:[eE]-?\d+)?)", page.description):
        mpp = float(stated[1])
        return parse_resolution_tag(1 / mpp, 1 / mpp) if mpp else None
    name = (file.imagej_metadata or {}).get("unit") or getattr(page.resolutionunit, "name", "")
    if microns := _MICRONS_PER_UNIT.get(str(name).lower()):
        across, down = page.resolution
        return parse_resolution_tag(across / microns, down / microns)
    return None


IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".heic", ".heif", ".tif", ".tiff", ".bmp", ".webp")
GENERATOR = "Thyroboard example generator"
_PILLOW_FORMATS = ("PNG", "JPEG", "HEIF", "BMP", "WEBP")

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `check_image_size` does this job, with a message for users


def read_image(file: Path | str | bytes, name: str | None = None) -> Source:
    """Read a path, or the bytes of an upload. The content decides the format, not the name."""
    with _open_image_file(file) as stream:
        if is_tiff(stream):
            image, scale = read_tiff(stream)
        else:
            image, scale = _read_with_pillow(stream)
        generated = image.info.get("Software") == GENERATOR
        ImageOps.exif_transpose(image, in_place=True)
        rgb = convert_to_srgb(image)
    name = name or ("image" if isinstance(file, bytes) else str(file))
    # A file name need not be valid Unicode, but JSON must be.
    return Source.from_rgb(rgb, name.encode(errors="replace").decode(), scale, generated=generated)


def to_rgb_array(pixels: np.ndarray) -> np.ndarray:
    """Convert a grey, RGB or RGBA array (integers, or floats in 0-1 or 0-255) to uint8 RGB."""
    pixels = np.asarray(pixels)
    if pixels.size == 0 or not (pixels.ndim == 2 or pixels.shape[2:] in {(3,), (4,)}):
        raise InputError(f"Expected an array of shape (height, width, 3), not {pixels.shape}.")
    check_image_size(pixels.shape[1], pixels.shape[0])
    pixels = convert_to_eight_bit(pixels)
    if pixels.shape[2:] == (3,):
        return np.ascontiguousarray(pixels)
    return convert_to_srgb(Image.fromarray(pixels))


def read_labels(file: Path | str | bytes) -> np.ndarray:
    """Read a label image as saved: one integer a pixel, 0 for background."""
    with _open_image_file(file) as stream:
        if is_tiff(stream):
            with tifffile.TiffFile(stream) as tiff:
                labels = _read_tiff_samples(tiff)
        else:
            image = Image.open(stream, formats=_PILLOW_FORMATS)
            check_image_size(*image.size)
            if image.format == "JPEG":
                raise InputError("JPEG blurs labels into each other. Save them as PNG or TIFF.")
            labels = np.asarray(image)
    if labels.ndim == 3:  # a colour a nucleus, on black
        labels = labels[..., :3] @ 256 ** np.arange(labels[..., :3].shape[2])
    return labels


def encode_png(pixels: np.ndarray, mpp: float | None = None, *, generated: bool = False) -> bytes:
    """Encode a PNG from which `read_image` recovers `mpp` and `generated`."""
    text = PngImagePlugin.PngInfo()
    if generated:
        text.add_text("Software", GENERATOR)
    dpi = (MICRONS_PER_INCH / mpp,) * 2 if mpp else None
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG", pnginfo=text, dpi=dpi, compress_level=1)
    return encoded.getvalue()


def encode_jpeg(rgb: np.ndarray, quality: int = 88) -> bytes:
    Image.fromarray(rgb).save(encoded := io.BytesIO(), "JPEG", quality=quality, subsampling=0)
    return encoded.getvalue()


def encode_labels(labels: np.ndarray) -> tuple[str, bytes]:
    """Return the suffix and content of a 16-bit PNG, or of a TIFF if a label exceeds 65,535."""
    if labels.max() < 2**16:
        return "png", encode_png(labels.astype(np.uint16))
    encoded = io.BytesIO()
    Image.fromarray(labels.astype(np.int32)).save(encoded, "TIFF", compression="tiff_adobe_deflate")
    return "tif", encoded.getvalue()


@contextmanager
def _open_image_file(file: Path | str | bytes) -> Iterator[BinaryIO]:
    """Open `file`, and convert any decoder's exception to `InputError`."""
    try:
        stream: BinaryIO = io.BytesIO(file) if isinstance(file, bytes) else Path(file).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"The file cannot be opened: {error.strerror}.") from None
    with stream:
        if not stream.read(1):
            raise InputError("The file is empty. Save or copy it again.")
        try:
            yield stream
        except InputError:
            raise
        except UnidentifiedImageError:
            raise InputError("This is not a PNG, JPEG, HEIC, TIFF, BMP or WebP image.") from None
        except Exception as error:  # decoders raise a dozen unrelated types
            raise InputError("The image is damaged or cut off. Save or copy it again.") from error


def _read_with_pillow(stream: BinaryIO) -> tuple[Image.Image, Scale | None]:
    image: Image.Image = Image.open(stream, formats=_PILLOW_FORMATS)
    check_image_size(*image.size)
    dots_per_inch = image.info.get("dpi", (0, 0))
    if image.format == "PNG":
        stream.seek(0)
        image = _decode_png(image, stream.read())
    image.load()
    return image, parse_resolution_tag(*(float(dots) / MICRONS_PER_INCH for dots in dots_per_inch))


def _decode_png(image: Image.Image, content: bytes) -> Image.Image:
    """Return the opened `image`, with the pixels of a 16-bit or a plain RGB file from libpng.

    libpng takes half of Pillow's time. Pillow also keeps only the high byte of 16, which leaves 16
    levels of 12-bit data.
    """
    if content[24] == 16:  # the bit depth
        image.load()  # reads any metadata after the pixels
    elif image.mode != "RGB" or image.has_transparency_data or not _ends_with_pixels(content):
        return image
    import imagecodecs

    decoded = Image.fromarray(convert_to_eight_bit(imagecodecs.png_decode(content)))
    decoded.info = image.info
    return decoded


def _ends_with_pixels(png: bytes) -> bool:
    """Return whether only a checksum and the closing chunk, 16 bytes, follow the last pixels."""
    start = png.rfind(b"IDAT")
    return start + 4 + int.from_bytes(png[start - 4 : start]) + 16 == len(png)


@functools.lru_cache(8)
def _build_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None if `profile` is invalid, is not for `mode`, or is equivalent to sRGB."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        # Vendors' sRGB profiles differ by rounding, which must not change an image's digest.
        colours = (np.indices((16, 16, 16)).T.reshape(64, 64, 3) * 17).astype(np.uint8)
        converted = np.asarray(transform.apply(Image.fromarray(colours)), np.int16)
        if abs(converted - colours).mean() < 1:
            return None
    return transform


def convert_to_srgb(image: Image.Image) -> np.ndarray:
    """Apply the ICC profile of a colour image, and composite any transparency on white."""
    profile, mode = image.info.get("icc_profile"), "CMYK" if image.mode == "CMYK" else "RGB"
    if profile and (transform := _build_srgb_transform(profile, mode)):
        alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
        image = transform.apply(image.convert(mode))
        if alpha is not None:
            image.putalpha(alpha)
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))  # `convert` copies


def encode_data_url(content: bytes, kind: str = "png") -> str:
    """Return a data URL that embeds a small image in a page or chart."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


ImageInput = str | os.PathLike | np.ndarray | Source
ImageInputs = ImageInput | Sequence[ImageInput]


def as_sources(images: ImageInputs, mpp: float | None) -> dict[str, Source]:
    """Load `images` and key them by digest, so that a duplicate counts once."""
    scale = None if mpp is None else Scale(mpp)
    sources: dict[str, Source] = {}
    if isinstance(images, str | os.PathLike | np.ndarray | Source):
        images = [images]
    for number, image in enumerate(images, start=1):
        if isinstance(image, str | os.PathLike):
            image = read_image(os.fspath(image))
        elif not isinstance(image, Source):
            image = Source.from_rgb(to_rgb_array(image), f"array {number}")
        sources.setdefault(image.digest, replace(image, scale=scale or image.scale))
    return sources
