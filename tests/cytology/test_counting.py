import io
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from tests.images import compress_jpeg
from thyroboard import cytology
from thyroboard.cytology.analysis import analyze_fields
from thyroboard.cytology.api import measure_study
from thyroboard.cytology.bands import pool_counts
from thyroboard.cytology.fields import CytologySettings
from thyroboard.cytology.modality import encode_training_zip
from thyroboard.errors import InputError
from thyroboard.io.yolo import read_yolo_directory
from thyroboard.schema.assessment import Mark, NucleusDecision, SignOff
from thyroboard.schema.source import resample_image
from thyroboard.synthetic.cytology import EXAMPLES, generate_smear


def analyze_field(source, *corrections):
    study = measure_study(source, None, CytologySettings())
    return analyze_fields(replace(study, corrections=corrections)).fields[0]


def get_truth(nuclei, generated):
    labels = generated.labels[nuclei["y_px"].astype(int), nuclei["x_px"].astype(int)]
    return generated.nuclei.reindex(labels).set_axis(nuclei.index)


def get_centre(nucleus):
    return nucleus["x_px"], nucleus["y_px"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_give_the_grooves_that_were_drawn(name):
    generated = generate_smear(EXAMPLES[name].smear)
    field = analyze_field(generated.source)
    truth = get_truth(field.counted, generated)
    assert set(truth["cell"]) == {"follicular"}  # no red cell, colloid or lymphocyte
    assert len(truth) > 0.8 * (generated.nuclei["cell"] == "follicular").sum()
    flagged, drawn = field.counted["software_grooved"], truth["finding"] == "groove"
    assert flagged[drawn].mean() >= 0.75
    assert flagged[~drawn].mean() <= 0.03


def test_pseudoinclusions_are_flagged(smear):
    nuclei = analyze_field(smear.source).counted
    drawn = get_truth(nuclei, smear)["finding"] == "pseudoinclusion"
    flagged = nuclei["pseudoinclusions"] == "candidate"
    assert drawn.sum() >= 3
    assert flagged[drawn].mean() > 0.7
    assert flagged[~drawn].mean() < 0.03


@pytest.mark.parametrize(
    ("change", "mpp"),
    [
        (np.rot90, 0.25),
        (compress_jpeg, 0.25),
        (lambda rgb: rgb, None),
        (lambda rgb: resample_image(rgb, 1.6), None),
    ],
)
def test_the_share_does_not_depend_on_how_the_image_was_saved(smear, change, mpp):
    plain, changed = (
        cytology.assess(*arguments).measurements["grooved_percent"]
        for arguments in ((smear.source,), (change(smear.source.rgb), mpp))
    )
    assert changed == pytest.approx(plain, abs=3)


@pytest.mark.parametrize(
    ("change", "mpp", "words"),
    [
        (lambda rgb: resample_image(rgb, 0.3), 0.83, "too coarse"),
        (lambda rgb: resample_image(rgb, 0.3), None, "too coarse"),
        (lambda rgb: np.full_like(rgb, 240), 0.25, "blank"),
        (lambda rgb: rgb[..., [1, 1, 1]], 0.25, "grey"),
        (lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 3), 0.25, "blurred"),
    ],
)
def test_what_cannot_show_a_groove_gets_no_number(smear, change, mpp, words):
    assessment = cytology.assess(change(smear.source.rgb), mpp, stain="pap", confirm_kind=True)
    assert assessment.status == "cannot_assess"
    assert words in assessment.reason
    assert assessment.predictions == []
    assert assessment.measurements["grooved_percent"] is None


def test_one_fields_interval_is_wilsons_and_patchy_fields_widen_it():
    fraction = pool_counts(np.array([30]), np.array([200])).fraction
    assert (fraction.low, fraction.high) == pytest.approx(
        binomtest(30, 200).proportion_ci(method="wilson")
    )
    assert pool_counts(np.array([15, 15]), np.array([100, 100])).fraction == fraction
    assert pool_counts(np.array([30, 0]), np.array([100, 100])).fraction.high > fraction.high + 0.2


def test_each_correction_moves_the_count_and_leaves_the_softwares_own(smear):
    source, field = smear.source, analyze_field(smear.source)
    grooved, counted = len(field.grooved), len(field.counted)
    candidate, plain = field.grooved.iloc[0], field.counted.query("grooves == ''").iloc[0]
    left_out = field.nuclei.query("left_out == 'lymphocyte-sized'").iloc[0]
    glass = np.argwhere(cv2.dilate(np.uint8(smear.labels > 0), np.ones((60, 60))) == 0)[5000][::-1]
    for correction, change in (
        (
            NucleusDecision(source=source.digest, point=get_centre(candidate), present=False),
            (-1, 0),
        ),
        (NucleusDecision(source=source.digest, point=get_centre(candidate), present=True), (0, 0)),
        (NucleusDecision(source=source.digest, point=get_centre(plain), present=True), (1, 0)),
        (NucleusDecision(source=source.digest, point=get_centre(left_out), present=True), (1, 1)),
        (NucleusDecision(source=source.digest, point=tuple(glass), present=True), (1, 1)),
        (Mark(source=source.digest, point=get_centre(candidate), keep=False), (-1, -1)),
    ):
        found = cytology.assess(source, corrections=[correction]).measurements
        assert (found["nuclei_grooved"] - grooved, found["nuclei_kept"] - counted) == change
        assert found["nuclei_grooved_before_review"] == grooved


def test_evidence_stored_without_focus_is_still_read(smear):
    study = measure_study(smear.source, None, CytologySettings())
    evidence = {
        digest: replace(one, objects=one.objects.drop(columns="focus"))
        for digest, one in study.evidence.items()
    }
    assert (
        analyze_fields(replace(study, evidence=evidence)).tally.after
        == analyze_fields(study).tally.after
    )


def test_the_explanation_adds_up_to_the_score(smear):
    explanation = cytology.assess(smear.source).get_prediction("groove_candidate").explanation
    total = explanation.base + sum(explanation.contributions.values())
    assert total == pytest.approx(analyze_field(smear.source).counted["score"].max())


def test_reviewed_fields_come_back_from_their_yolo_directory(smear, tmp_path):
    source = smear.source
    chosen = analyze_field(source).grooved[:4]
    verdicts = [
        NucleusDecision(source=source.digest, point=get_centre(n), present=True)
        for _, n in chosen.iterrows()
    ]
    fields = [
        analyze_field(source, *verdicts, SignOff(source=source.digest)),
        analyze_field(source.rgb[::-1]),
    ]
    zipfile.ZipFile(io.BytesIO(encode_training_zip(fields))).extractall(tmp_path)
    (image,), problems = read_yolo_directory(tmp_path)
    assert problems == []
    middles = image.boxes.reshape(-1, 2, 2).mean(axis=1) * source.rgb.shape[1::-1]
    np.testing.assert_allclose(middles, pd.DataFrame(chosen[["x_px", "y_px"]]), atol=3)


def test_stains_are_spelled_many_ways(smear):
    for name, stain in (("Diff-Quik", "romanowsky"), ("H&E", "he"), (" PAP", "pap")):
        assert cytology.assess(smear.source, stain=name).settings["stain"] == stain
    with pytest.raises(InputError, match="pap, he or romanowsky"):
        cytology.assess(smear.source, stain="PAS")
