from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile

from tests.slide_files import encode_qupath, write_slide
from thyroboard import cytology, histology
from thyroboard.cytology.api import SLIDE_METHOD as CYTOLOGY_SLIDE_METHOD
from thyroboard.cytology.api import analyze_slide as analyze_cytology_slide
from thyroboard.cytology.fields import CytologySettings
from thyroboard.errors import InputError
from thyroboard.histology.api import PATCHY
from thyroboard.histology.api import SLIDE_METHOD as HISTOLOGY_SLIDE_METHOD
from thyroboard.histology.api import analyze_slide as analyze_histology_slide
from thyroboard.histology.features import FEATURES
from thyroboard.histology.fields import analyze_fields
from thyroboard.histology.measurement import OUT_OF_FOCUS, measure_sections
from thyroboard.io.images import read_image
from thyroboard.io.slides import open_slide
from thyroboard.microscopy.results import build_review_study
from thyroboard.microscopy.scanning import order_evenly, scan_file, start_scan
from thyroboard.schema.assessment import Region
from thyroboard.schema.source import Source, resample_image
from thyroboard.synthetic.histology import NODULE_PX, PEN

NODULE = shapely.Point(NODULE_PX[:2]).buffer(NODULE_PX[2])


@pytest.fixture(scope="module")
def whole(example_slide):
    return analyze_histology_slide(scan_file(example_slide, HISTOLOGY_SLIDE_METHOD))


def test_every_beginning_of_the_order_is_spread_evenly():
    cells = np.argwhere(np.ones((40, 56)))
    order = order_evenly(cells)
    assert sorted(order) == list(range(len(cells)))
    for count in (16, 50, 200):
        x, y = cells[order[:count]].T
        quadrants = np.histogram2d(x, y, 2, [(0, 40), (0, 56)])[0]
        assert np.abs(quadrants - count / 4).max() <= 2 + count / 50


def test_a_nodule_that_the_average_hides_is_found(whole):
    assert whole.assessment.get_prediction("nuclear_score").answer == PATCHY
    for position, points in whole.ranked["value"].items():
        tile = shapely.box(*whole.tiles[position])
        assert points >= 2 or not NODULE.contains(tile)
        assert points < 2 or NODULE.intersects(tile)
    assert NODULE.contains(shapely.Point(whole.find_densest_point(whole.hot_spots[0][0])))


def test_reviewing_hot_spots_keeps_the_slides_regions_and_control(whole, example_slide):
    slide = open_slide(example_slide)
    areas = {"tumour": NODULE.buffer(-200), "control": shapely.box(4300, 2300, 5600, 3100)}
    regions = [
        Region(source=slide.digest, role=role, points=tuple(area.exterior.coords))
        for role, area in areas.items()
    ]
    scan = start_scan(slide, HISTOLOGY_SLIDE_METHOD, regions)
    list(scan.measure())
    findings = analyze_histology_slide(scan)
    study = build_review_study(findings, {})
    reading = analyze_fields(replace(study, evidence=measure_sections(study.sources)))
    slide_area, field_area = findings.comparisons["area"], reading.lead.score.comparisons["area"]
    assert (field_area.against, reading.lead.score.answer) == ("control", "PTC-like")
    assert field_area.normal == pytest.approx(slide_area.normal, rel=0.02)
    for (tile, _), field in zip(findings.hot_spots, reading.tumour_fields, strict=True):
        centres = field.select_scored("tumour")[["x_px", "y_px"]].to_numpy() + tile[:2]
        assert shapely.contains_xy(areas["tumour"], *centres.T).all()


def test_glass_ink_and_blur_are_skipped(whole):
    positions = whole.nuclei[["x_px", "y_px"]].to_numpy().T
    assert not shapely.contains_xy(shapely.box(*PEN), *positions).any()
    assert shapely.contains_xy(shapely.box(*PEN.expand_by(400)), *positions).sum() > 100
    assert whole.scan.found[5040, 1008, 6048, 2016].rejection == OUT_OF_FOCUS
    assert not whole.scan.tissue.requested[:10, :10].any()


def test_the_interval_narrows_and_a_stopped_scan_resumes(whole, example_slide):
    scan = start_scan(open_slide(example_slide), HISTOLOGY_SLIDE_METHOD)
    list(scan.measure(10))
    early = analyze_histology_slide(scan)
    assert early.assessment.measurements["neighbours_30r_mean"] is None
    assert early.fraction.low < whole.fraction.value < early.fraction.high
    assert early.fraction.high - early.fraction.low > whole.fraction.high - whole.fraction.low
    assert len(list(scan.measure())) == len(scan.tiles) - 10
    assert analyze_histology_slide(scan).assessment == whole.assessment


@pytest.mark.parametrize(
    "kind", ["generated", pytest.param("real at 20×", marks=pytest.mark.figures), "real at 0.23 µm"]
)
def test_a_region_of_a_slide_agrees_with_the_same_pixels_as_one_image(
    tmp_path, kind, florid, request
):
    rgb, mpp, size = florid.source.rgb, 0.25, (2560, 1536)
    if kind != "generated":
        directory = request.getfixturevalue("shared") / "histology/monuseg/test/images"
        rgb = read_image(sorted(directory.iterdir())[3]).rgb
    if kind == "real at 20×":
        rgb, mpp, size = resample_image(rgb, 0.5), 0.499, (1536, 1024)
    if kind == "real at 0.23 µm":
        mpp = 0.227
    path = write_slide(tmp_path / "a.tif", rgb, size, mpp)
    outline = shapely.Polygon(np.array([(0.1, 0.05), (0.95, 0.2), (0.8, 0.9), (0.05, 0.8)]) * size)
    (tmp_path / "a.geojson").write_bytes(encode_qupath(("Tumor", outline)))
    tiled = histology.assess_slide(path).measurements
    image = Source.from_rgb(tifffile.imread(path), "")
    region = Region(source=image.digest, role="tumour", points=tuple(outline.exterior.coords))
    single = histology.assess(image, mpp, corrections=[region]).measurements
    assert tiled["tiles"] >= 5
    for name in (
        "nuclei_kept",
        *(name for name in FEATURES if name.endswith("_mean")),
    ):
        assert tiled[name] == pytest.approx(single[name], rel=0.01), name


def test_a_smear_is_counted_in_its_clusters(tmp_path, smear):
    rgb = np.full((3072, 3072, 3), 243, np.uint8)
    rgb[:1000, 2100:] = (235, 150, 150)  # blood
    rgb[1500:2460, 500:1700] = smear.source.rgb
    path = write_slide(tmp_path / "a.tif", rgb, (3072, 3072), smear.source.mpp, compression="zlib")
    tiled, single = (
        cytology.assess_slide(path, stain="pap", confirm_kind=True),
        cytology.assess(smear.source, stain="pap"),
    )
    assert tiled.measurements["tiles"] <= 4
    assert tiled.measurements["nuclei_kept"] == pytest.approx(
        single.measurements["nuclei_kept"], rel=0.1
    )
    low, high = (tiled.measurements[f"grooved_percent_{end}"] for end in ("low", "high"))
    assert 0 < low < single.measurements["grooved_percent"] < high
    assert tiled.get_prediction("groove_fraction").answer is None


def test_a_smear_is_reviewed_on_random_tiles_not_hot_spots(tmp_path, smear):
    rgb = np.full((3072, 3072, 3), 243, np.uint8)
    rgb[1500:2460, 500:1700] = smear.source.rgb
    path = write_slide(tmp_path / "a.tif", rgb, (3072, 3072), 0.25, compression="zlib")
    findings = analyze_cytology_slide(
        scan_file(path, CYTOLOGY_SLIDE_METHOD, None, None, None, None, confirm_kind=True),
        CytologySettings(),
    )
    study = build_review_study(findings, {})
    assert len(findings.hot_spots) < len(study.sources) == len(findings.tiles)


def test_blank_coarse_and_unscaled_slides_say_why(tmp_path, bland):
    blank = write_slide(tmp_path / "a.tif", np.full((9, 9, 3), 240, np.uint8))
    assert "no tissue" in histology.assess_slide(blank).reason
    assert (
        "too coarse" in histology.assess_slide(write_slide(blank, bland.source.rgb, mpp=2)).reason
    )
    with pytest.raises(InputError, match="scale"):
        histology.assess_slide(write_slide(blank, bland.source.rgb, mpp=None))
