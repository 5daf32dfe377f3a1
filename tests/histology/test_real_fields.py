"""The nuclear score on real thyroid H&E."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from scripts.measure_nuclear_reference import FIELDS_BY_CASE, measure_reference
from tests import images
from thyroboard import histology, nuclei
from thyroboard.histology import fields
from thyroboard.histology.analysis import analyze
from thyroboard.histology.api import measure_study
from thyroboard.histology.score import CRITERIA, POINT_STEPS, load_reference
from thyroboard.io.images import read_image
from thyroboard.schema.assessment import Region
from thyroboard.schema.source import resample_image


@pytest.fixture(scope="module", params=["ptc_1.jpg", "ptc_2.jpg"])
def ptc_field(shared, request):
    return read_image(shared / "histology/teaching-fields" / request.param).rgb


def get_answer(assessment):
    prediction = assessment.find_prediction("nuclear_score")
    return prediction.answer if prediction else assessment.status


def test_real_ptc_is_ptc_like_and_no_part_of_it_reassures(ptc_field):
    study = measure_study(ptc_field, 0.5)
    assert get_answer(analyze(study)) == "PTC-like"
    answers = Counter()
    for left, top in np.mgrid[0:1100:220, 0:560:250].reshape(2, -1).T.tolist():
        corners = np.add((left, top), [(0, 0), (250, 0), (250, 250), (0, 250)]).tolist()
        region = Region(source=study.sources[0].digest, role="tumour", points=corners)
        answers[get_answer(analyze(replace(study, corrections=(region,))))] += 1
    assert answers["not PTC-like"] == 0
    assert answers["PTC-like"] > answers.total() / 2


def test_a_flattened_benign_lining_is_not_ptc_like(shared):
    assessment = histology.assess(shared / "histology/thyroid-tiles/images/n_BN_1_1022.webp", 0.5)
    assert get_answer(assessment) != "PTC-like"


def test_real_ptc_without_a_scale_is_segmented_and_does_not_reassure(ptc_field):
    assessment = histology.assess(ptc_field)
    assert assessment.measurements["nuclei_found"] > 1000
    assert get_answer(assessment) in ("PTC-like", "uncertain")


@pytest.mark.figures
@pytest.mark.parametrize("has_scale", [True, False])
@pytest.mark.parametrize("change", images.PERTURBATIONS)
def test_real_ptc_never_reassures_under_stain_blur_or_scale_changes(
    ptc_field, change, has_scale, record_property
):
    rgb, mpp = images.PERTURBATIONS[change](ptc_field)
    answer = get_answer(histology.assess(rgb, mpp if has_scale else None))
    record_property("answer", answer)
    assert answer in ("PTC-like", "uncertain")


def test_a_ptc_like_minority_is_not_averaged_away(shared, thyroid_tiles):
    tumour = read_image(shared / "histology/teaching-fields/ptc_2.jpg").rgb[200:504, 680:984]
    mosaic = np.hstack([*thyroid_tiles["benign follicles"], tumour])
    prediction = histology.assess(mosaic, 0.5).get_prediction("nuclear_score")
    assert prediction.answer == "uncertain"
    assert "One part of the field is PTC-like" in prediction.reason


@pytest.mark.figures
def test_the_reference_file_is_what_the_script_measures(shared):
    paths = [shared / "histology" / file for files in FIELDS_BY_CASE.values() for file in files]
    measured = measure_reference(paths)
    assert measured.means == pytest.approx(load_reference().means, rel=0.02)
    assert measured.spreads == pytest.approx(load_reference().spreads, rel=0.05)


@pytest.mark.figures
def test_benign_fields_with_their_own_case_left_out_of_the_reference(
    shared, monkeypatch, record_property
):
    answers = Counter()
    for case, files in FIELDS_BY_CASE.items():
        others = [file for name, own in FIELDS_BY_CASE.items() if name != case for file in own]
        reference = measure_reference([shared / "histology" / file for file in others])
        monkeypatch.setattr(fields, "load_reference", lambda reference=reference: reference)
        answers.update(get_answer(histology.assess(shared / "histology" / f, 0.5)) for f in files)
    record_property("answers", str(answers))
    assert answers["PTC-like"] == 0
    assert answers["not PTC-like"] >= answers.total() / 2


@pytest.mark.figures
@pytest.mark.parametrize("mpp", [0.5, None])
def test_no_field_that_is_labelled_normal_is_ptc_like(shared, mpp, record_property):
    paths = sorted((shared / "histology").glob("t[he]*/**/n[_o]*.*[pg]"))
    answers = {path: get_answer(histology.assess(path, mpp)) for path in paths}
    follicular = [
        answers[shared / "histology" / file] for files in FIELDS_BY_CASE.values() for file in files
    ]
    record_property("answers", f"{Counter(answers.values())}; follicular {Counter(follicular)}")
    assert len(answers) == 69
    assert "PTC-like" not in answers.values()
    assert follicular.count("not PTC-like") >= len(follicular) / 2


@pytest.mark.figures
@pytest.mark.parametrize(
    ("index", "change"),
    [(0, images.scale_nuclei), (1, images.add_notches), (2, images.clear_chromatin)],
)
def test_changing_real_nuclei_raises_the_matching_criterion(thyroid_tiles, index, change):
    totals = []
    for tile in thyroid_tiles["benign follicles"][::2]:
        rgb = resample_image(tile, 2)
        assessment = histology.assess(change(rgb, nuclei.segment(rgb, 0.25)), 0.25, control=rgb)
        totals.append([assessment.get_prediction(c.key).explanation.output for c in CRITERIA])
    assert np.median(totals, axis=0)[index] >= POINT_STEPS
    assert np.median(totals, axis=0).argmax() == index
