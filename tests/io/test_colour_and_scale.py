"""ICC profiles, photometric interpretations and scales, in fields and in slides."""

import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from tests.images import encode_image
from thyroboard.errors import InputError
from thyroboard.io.images import read_image
from thyroboard.io.slides import open_slide

PINK = (220, 120, 180)
RGB = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def build_swapped_profile():
    """Return sRGB with the red and blue primaries exchanged."""
    profile = bytearray(SRGB_PROFILE)
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    struct.pack_into("4s", profile, red, b"bXYZ")
    struct.pack_into("4s", profile, blue, b"rXYZ")
    return bytes(profile)


def read_field_and_slide(path):
    slide = open_slide(path)
    return read_image(path).rgb, slide.read_region(slide.box)


def test_icc_profile_of_a_png():
    content = encode_image(RGB, "PNG", icc_profile=build_swapped_profile())
    np.testing.assert_allclose(read_image(content).rgb, RGB[..., ::-1], atol=1)


@pytest.mark.parametrize("profile", [SRGB_PROFILE, b"invalid"], ids=["srgb", "invalid"])
def test_srgb_and_invalid_profiles_keep_the_pixels(profile):
    content = encode_image(RGB, "PNG", icc_profile=profile)
    np.testing.assert_array_equal(read_image(content).rgb, RGB)


@pytest.mark.parametrize("description", ["", "Aperio Image Library\n64x64|MPP = 0.25"])
def test_icc_profile_of_a_slide(tmp_path, description):
    options = {"tile": (32, 32), "description": description, "metadata": None}
    tifffile.imwrite(path := tmp_path / "a.svs", RGB, iccprofile=build_swapped_profile(), **options)
    for rgb in read_field_and_slide(path):
        np.testing.assert_allclose(rgb, RGB[..., ::-1], atol=1)


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        ((157, 141, 173), {"photometric": "ycbcr", "subsampling": (1, 1)}, PINK),
        (PINK, {"compression": "jpeg"}, PINK),
        ((35, 135, 75, 0), {"photometric": "separated"}, PINK),
        ((0, 0, 0, 0), {"extrasamples": ["unassalpha"]}, (255, 255, 255)),
        ((110, 60, 90, 128), {"extrasamples": ["assocalpha"]}, (237, 187, 217)),
        ((*PINK, 0), {"extrasamples": ["unspecified"]}, PINK),
    ],
    ids=["ycbcr", "jpeg", "cmyk", "alpha", "premultiplied", "unspecified"],
)
def test_photometric_interpretations(tmp_path, samples, options, expected):
    pixels = np.full((64, 64, len(samples)), samples, np.uint8)
    tifffile.imwrite(path := tmp_path / "a.tif", pixels, tile=(32, 32), **options)
    for rgb in read_field_and_slide(path):
        np.testing.assert_allclose(rgb, np.full((64, 64, 3), expected), atol=2)


@pytest.mark.parametrize("value", [np.uint8(20), np.uint16(20 * 257)])
def test_min_is_white(tmp_path, value):
    tifffile.imwrite(path := tmp_path / "a.tif", np.full((8, 8), value), photometric="miniswhite")
    assert (read_image(path).rgb == 235).all()


@pytest.mark.parametrize("rgb", [RGB, RGB | 128], ids=["full range", "bright"])
def test_signed_samples(tmp_path, rgb):
    samples = (rgb.astype(int) * 257 - 32768).astype(np.int16)
    tifffile.imwrite(path := tmp_path / "a.tif", samples, photometric="rgb")
    np.testing.assert_array_equal(read_image(path).rgb, rgb)


def test_cielab_is_refused():
    with pytest.raises(InputError, match="CIELAB"):
        read_image(encode_image(Image.new("LAB", (8, 8)), "TIFF"))


@pytest.mark.parametrize("open_file", [read_image, open_slide])
def test_ome_scale_is_that_of_the_largest_image(tmp_path, open_file):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        file.write(RGB[:16, :16], metadata={"PhysicalSizeX": 2000, "PhysicalSizeXUnit": "nm"})
        file.write(RGB, metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25})
    source = open_file(path)
    assert (source.box.right, source.mpp) == (64, 0.25)
    metadata = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    tifffile.imwrite(path := tmp_path / "b.ome.tif", RGB, metadata=metadata)
    with pytest.raises(InputError, match="not square"):
        open_file(path)
