import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.images import encode_image
from thyroboard.errors import InputError
from thyroboard.io.images import encode_labels, encode_png, read_image, read_labels, to_rgb_array

RGB = np.random.default_rng(0).integers(0, 256, (30, 44, 3), np.uint8)
DEEP = RGB.astype(np.uint16)
OPAQUE = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])


def encode_tiff(samples, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, samples, **options)
    return stream.getvalue()


def encode_rotated(format, **options):
    exif = Image.Exif()
    exif[274] = 6
    return encode_image(np.rot90(RGB), format, exif=exif, **options)


SAME_IMAGE = {
    "png": lambda: encode_image(RGB, "PNG"),
    "bmp": lambda: encode_image(RGB, "BMP"),
    "webp": lambda: encode_image(RGB, "WEBP", lossless=True),
    "rgba png": lambda: encode_image(OPAQUE, "PNG"),
    "rgba tiff": lambda: encode_image(OPAQUE, "TIFF"),
    "lzw tiff": lambda: encode_image(RGB, "TIFF", compression="tiff_lzw"),
    "cmyk tiff": lambda: encode_image(Image.fromarray(RGB).convert("CMYK"), "TIFF"),
    "16-bit png": lambda: imagecodecs.png_encode(DEEP * 257),
    "12-bit png": lambda: imagecodecs.png_encode(DEEP * 16),
    "16-bit tiff": lambda: encode_tiff(DEEP * 257),
    "12-bit tiff": lambda: encode_tiff(np.uint16(RGB / 255 * 4095 + 0.5)),
    "12-bit with 16-bit alpha": lambda: encode_tiff(
        np.dstack([DEEP * 16, np.full((30, 44), 65535, "u2")])
    ),
    "float tiff": lambda: encode_tiff(np.float32(RGB / 255), photometric="rgb"),
    "planar tiff": lambda: encode_tiff(
        RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "imagej channels": lambda: encode_tiff(
        RGB.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}
    ),
    "big-endian bigtiff": lambda: encode_tiff(DEEP * 257, bigtiff=True, byteorder=">"),
    "exif png": lambda: encode_rotated("PNG"),
    "exif webp": lambda: encode_rotated("WEBP", lossless=True),
    "exif tiff": lambda: encode_tiff(np.rot90(RGB), extratags=[(274, "H", 1, 6)]),
}


@pytest.mark.parametrize("form", SAME_IMAGE)
def test_every_lossless_form_gives_the_same_pixels(form):
    source = read_image(SAME_IMAGE[form]())
    np.testing.assert_array_equal(source.rgb, RGB)
    assert source.scale is None


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP"])
def test_palette(format):
    image = Image.fromarray(RGB).quantize(64)
    np.testing.assert_array_equal(read_image(encode_image(image, format)).rgb, image.convert("RGB"))


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [("RGB", "JPEG", {}), ("CMYK", "JPEG", {}), ("YCbCr", "TIFF", {"compression": "jpeg"})],
)
def test_lossy_forms_keep_their_colours(mode, format, options):
    pink = Image.new("RGB", (32, 32), (220, 130, 190))
    rgb = read_image(encode_image(pink.convert(mode), format, **options)).rgb
    np.testing.assert_allclose(rgb, np.array(pink), atol=3)


def test_heic(request):
    """The fixture is 64 × 48, pink on the left and violet on the right."""
    rgb = read_image(request.path.with_name("two-colours.heic")).rgb
    assert rgb.shape == (48, 64, 3)
    np.testing.assert_allclose([rgb[24, 8], rgb[24, 56]], [(220, 130, 190), (80, 50, 150)], atol=4)


def test_transparent_is_glass_whatever_colour_hides_under_it():
    rgba = OPAQUE.copy()
    rgba[:10, :, 3] = 0
    rgb = read_image(encode_image(rgba, "PNG")).rgb
    assert (rgb[:10] == 255).all()
    np.testing.assert_array_equal(rgb[10:], RGB[10:])


@pytest.mark.parametrize(
    "content",
    [
        encode_png(RGB, 0.25),
        encode_tiff(RGB, resolution=(40_000, 40_000), resolutionunit="CENTIMETER"),
        encode_tiff(RGB, imagej=True, resolution=(4, 4), metadata={"unit": "micron"}),
        encode_tiff(RGB, ome=True, metadata={"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}),
        encode_tiff(
            RGB, description="Aperio Image Library|AppMag = 40|MPP = 0.2500", metadata=None
        ),
    ],
    ids=["png", "tiff", "imagej", "ome", "aperio"],
)
def test_scale_from_the_file(content):
    assert read_image(content).mpp == pytest.approx(0.25)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "BMP"])
@pytest.mark.parametrize("dpi", [72, 96, 300, 9600])
def test_a_printing_resolution_is_no_scale(format, dpi):
    assert read_image(encode_image(RGB, format, dpi=(dpi, dpi))).scale is None


def test_generated_mark_survives_a_file():
    assert read_image(encode_png(RGB, generated=True)).generated
    assert not read_image(encode_png(RGB)).generated


@pytest.mark.parametrize("form", [*SAME_IMAGE, "jpeg"])
def test_cut_off_files_are_refused(form):
    content = encode_image(RGB, "JPEG") if form == "jpeg" else SAME_IMAGE[form]()
    for fraction in (0.01, 0.3, 0.6):
        with pytest.raises(InputError, match=r"cut off|not a PNG"):
            read_image(content[: int(fraction * len(content))])


def test_empty_missing_and_foreign_files(tmp_path):
    for file, message in [
        (b"", "empty"),
        (tmp_path / "no.png", "No such"),
        (b"%PDF-1.7", "not a PNG"),
    ]:
        with pytest.raises(InputError, match=message):
            read_image(file)


def test_huge_image_is_refused_from_its_header():
    png = bytearray(encode_image(RGB, "PNG"))
    png[16:24] = struct.pack(">II", 40_000, 40_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(InputError, match="40,000 × 40,000 pixels, and the limit is 120 million"):
        read_image(bytes(png))


@pytest.mark.parametrize(
    "pixels", [RGB / 255, RGB.astype(float), RGB.astype(int), OPAQUE, DEEP * 257]
)
def test_arrays(pixels):
    np.testing.assert_array_equal(to_rgb_array(pixels), RGB)


@pytest.mark.parametrize(("highest", "suffix"), [(65_535, "png"), (65_536, "tif")])
def test_labels_round_trip(highest, suffix):
    labels = np.array([[0, 1], [300, highest]], np.int32)
    written_as, content = encode_labels(labels)
    assert written_as == suffix
    np.testing.assert_array_equal(read_labels(content), labels)


@pytest.mark.parametrize("is_exif_last", [False, True])
def test_a_pngs_orientation_applies_before_or_after_its_pixels(is_exif_last):
    rgb = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn clockwise
    Image.fromarray(rgb).save(saved := io.BytesIO(), "PNG", exif=exif)
    png = saved.getvalue()
    if is_exif_last:
        start, end = png.index(b"eXIf") - 4, png.index(b"IDAT") - 4
        png = png[:start] + png[end:-12] + png[start:end] + png[-12:]
    np.testing.assert_array_equal(read_image(png).rgb, np.rot90(rgb, -1))
