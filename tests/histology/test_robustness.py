import cv2
import numpy as np
import pytest
import skimage.data

from tests import images
from thyroboard import histology
from thyroboard.histology.api import measure_study
from thyroboard.histology.measurement import BLANK, TOO_COARSE, check_colours
from thyroboard.io.images import read_image
from thyroboard.microscopy.fields import clean_view
from thyroboard.schema.source import resample_image


@pytest.fixture(scope="module")
def real_fields(shared, thyroid_tiles):
    """Fields that the segmenter never saw, with their scales."""
    monuseg = sorted((shared / "histology/monuseg/test/images").iterdir())[::2]
    thyroid = thyroid_tiles["benign follicles"][::2] + thyroid_tiles["pale nuclei"][:1]
    return [(read_image(path).rgb, 0.25) for path in monuseg] + [
        (resample_image(rgb, 2), 0.25) for rgb in thyroid
    ]


def count_and_area(rgb, mpp):
    measured = histology.assess(rgb, mpp).measurements
    return np.array([measured["nuclei_found"], measured["area_um2_mean"]])


@pytest.mark.parametrize(
    ("change", "zoom", "limit"),
    [
        (np.fliplr, 1, 0.03),
        (np.rot90, 1, 0.03),
        (images.compress_jpeg, 1, 0.03),
        (np.asarray, 0.5, 0.1),
    ],
    ids=["flip", "quarter turn", "jpeg", "half resolution"],
)
@pytest.mark.figures
def test_count_and_area_are_stable(real_fields, change, zoom, limit, record_property):
    moves = [
        abs(
            count_and_area(resample_image(change(rgb), zoom), mpp / zoom) / count_and_area(rgb, mpp)
            - 1
        )
        for rgb, mpp in real_fields
    ]
    record_property("median", str(np.median(moves, axis=0)))
    assert (np.median(moves, axis=0) < limit).all()


@pytest.mark.figures
def test_an_eyepiece_photograph_gives_the_nuclei_of_its_disc(real_fields, record_property):
    def measure_in_disc(rgb, mpp, radius_px):
        (evidence,) = measure_study(rgb, mpp).evidence.values()
        assert evidence.rejection is None
        table = evidence.objects
        inside = np.hypot(table["x_px"] - len(rgb) / 2, table["y_px"] - len(rgb) / 2) < radius_px
        return np.array([inside.sum(), table["area_px"][inside & ~table["cut"]].mean()])

    moves = []
    for rgb, mpp in real_fields:
        photo, radius_px = images.simulate_eyepiece(rgb)
        moves.append(
            abs(measure_in_disc(photo, mpp, np.inf) / measure_in_disc(rgb, mpp, radius_px) - 1)
        )
    record_property("median", str(np.median(moves, axis=0)))
    assert (np.median(moves, axis=0) < 0.1).all()


def test_vignetting_and_cast_are_undone(bland):
    rgb = bland.source.rgb
    photo, radius_px = images.simulate_eyepiece(rgb)
    view = clean_view(photo)
    assert view.field.area == pytest.approx(np.pi * radius_px**2, rel=0.06)
    core = np.s_[100:-100, 170:-170]
    error, before = (abs(image[core].astype(int) - rgb[core]).mean() for image in (view.rgb, photo))
    assert error < 12 < 35 < before


@pytest.mark.figures
def test_scans_are_neither_corrected_nor_refused_for_their_colours(shared):
    scans = [
        read_image(path).rgb for path in sorted((shared / "histology").glob("[mt]*/**/images/*"))
    ]
    assert len(scans) > 150
    assert not any(clean_view(rgb).corrected for rgb in scans)
    assert {check_colours(rgb) for rgb in scans} <= {None, BLANK}


@pytest.mark.parametrize("mpp", [0.25, None])
def test_cannot_assess_names_the_cause(bland, mpp):
    rng, rgb = np.random.default_rng(0), bland.source.rgb
    cases = [
        (rng.normal(238, 2, (300, 400, 3)).astype(np.uint8), "blank glass"),
        (np.zeros((200, 200, 3), np.uint8), "nothing at all"),
        (rng.rayleigh(40, (300, 400)).clip(0, 255).astype(np.uint8), "grey"),
        (skimage.data.astronaut(), "not those of H&E|clearly like nuclei"),
        (skimage.data.coffee(), "not those of H&E|clearly like nuclei"),
        (skimage.data.immunohistochemistry(), "not those of H&E"),
        (cv2.GaussianBlur(rgb, (0, 0), 5), "out of focus"),
        (rgb[200:330, 200:330], "Too few"),
    ]
    for image, cause in cases:
        assessment = histology.assess(image, mpp, confirm_kind=True)
        assert (assessment.status, assessment.predictions) == ("cannot_assess", [])
        assert any(words in assessment.reason for words in cause.split("|")), assessment.reason


def test_low_power_is_not_scored(bland):
    assert histology.assess(resample_image(bland.source.rgb, 0.2), 1.25).reason == TOO_COARSE


def test_real_ultrasound_is_not_scored(shared):
    frames = sorted((shared / "ultrasound" / "ddti").rglob("*.jpg"))[::40]
    assert {histology.assess(frame).status for frame in frames} == {"cannot_assess"}
