import numpy as np
import pytest
import tifffile

from tests.slide_files import write_slide
from thyroboard.errors import InputError
from thyroboard.io.images import read_image
from thyroboard.io.slides import is_slide, open_slide
from thyroboard.schema.source import Box, resample_image

RGB = np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)
LAYOUTS = {
    "tiles": (RGB, {"tile": (128, 256), "photometric": "rgb"}),
    "strips": (RGB, {"rowsperstrip": 48, "photometric": "rgb"}),
    "planes": (
        RGB.transpose(2, 0, 1),
        {"tile": (128, 128), "photometric": "rgb", "planarconfig": "separate"},
    ),
    "a page a colour": (RGB.transpose(2, 0, 1), {"tile": (128, 128), "photometric": "minisblack"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_ome_tiff_gives_back_its_pixels_scale_and_levels(tmp_path, layout):
    pixels, options = LAYOUTS[layout]
    axes = "YXS" if pixels is RGB else "SYX" if "planarconfig" in options else "CYX"
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif", ome=True) as file:
        facts = {"axes": axes, "PhysicalSizeX": 0.3, "PhysicalSizeY": 0.3}
        file.write(pixels, subifds=1, compression="zlib", metadata=facts, **options)
        half = pixels[::2, ::2] if pixels is RGB else pixels[:, ::2, ::2]
        file.write(half, subfiletype=1, compression="zlib", **options)
    slide = open_slide(path)
    assert (is_slide(path), slide.size, slide.mpp) == (True, (900, 700), 0.3)
    np.testing.assert_array_equal(slide.read_region(Box(101, 77, 999, 650)), RGB[77:650, 101:])
    np.testing.assert_array_equal(slide.read_region(slide.box, 0.6), RGB[::2, ::2])


def test_a_large_view_is_read_in_blocks_that_fit_together(tmp_path, bland):
    path = write_slide(tmp_path / "a.tif", bland.source.rgb, (4608, 512), compression="zlib")
    slide, whole = open_slide(path), tifffile.imread(path)
    np.testing.assert_array_equal(slide.read_region(slide.box), whole)
    assert (
        np.abs(
            slide.read_region(slide.box, zoom=0.5) - resample_image(whole, 0.5).astype(int)
        ).max()
        <= 1
    )


def test_every_shared_slide_opens(shared):
    directory = shared / "histology" / "wsi"
    slides = {p.name: open_slide(p) for p in directory.rglob("*") if p.suffix in (".svs", ".dcm")}
    assert len(slides) == 6
    for name, slide in slides.items():
        assert slide.read_region(slide.box).shape == (*slide.size[::-1], 3)
        assert slide.mpp == (None if "no-mpp" in name else pytest.approx(0.499))
    assert slides["boxes_0.dcm"].digest == slides["boxes_1.dcm"].digest
    ours = slides["CMU-1-Small-Region.svs"].read_region(Box(900, 900, 1300, 1200))
    theirs = read_image(directory / "CMU-1-Small-Region.svs").rgb[900:1200, 900:1300]
    assert np.abs(ours - theirs.astype(int)).max() <= 1


def test_a_cut_off_scanner_file_says_so(shared, tmp_path):
    whole = (shared / "histology/wsi/CMU-1-Small-Region.svs").read_bytes()
    (path := tmp_path / "a.svs").write_bytes(whole[: len(whole) // 3])
    with pytest.raises(InputError, match="cut off"):
        open_slide(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.svs", b"", "empty"),
        ("a.mrxs", b"\xff\xd8 no folder", "folder beside"),
        ("a.ndpi", b"II*\0\xff\xff", "cut off"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_slide(tmp_path / name)


def test_an_upload_has_one_version_for_the_same_content(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    (directory := tmp_path / "drafts").mkdir()
    first, again, other = (
        open_slide(write_slide(directory / f"{number}.tif", rgb, (512, 512)))
        for number, rgb in enumerate((RGB, RGB, 255 - RGB))
    )
    assert first.version == again.version != other.version
