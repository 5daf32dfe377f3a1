import json
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from thyroboard import histology
from thyroboard.histology.analysis import analyze
from thyroboard.histology.api import measure_study
from thyroboard.histology.fields import analyze_fields
from thyroboard.histology.score import load_reference
from thyroboard.nuclei.segmenter import compute_segmenter_digest
from thyroboard.schema.assessment import Mark, Override, Region
from thyroboard.synthetic.canvas import Atypia
from thyroboard.synthetic.histology import EXAMPLES, Tissue, generate_field


def get_states(assessment):
    return {finding.name: finding.state for finding in assessment.findings}


def get_answer(assessment):
    return assessment.get_prediction("nuclear_score").answer


def test_reference_values_come_from_the_bundled_segmenter():
    assert load_reference().segmenter == compute_segmenter_digest()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("bland", "not PTC-like"), ("borderline", "uncertain"), ("papillary", "PTC-like")],
)
def test_examples(name, expected):
    assessment = histology.assess(EXAMPLES[name].build_source())
    assert assessment.generated
    assert get_answer(assessment) == expected
    remarks = " ".join(assessment.remarks)
    assert "1 real PTC case" in remarks
    assert ("Mimics" in remarks) == (expected == "PTC-like")
    assert ("do not exclude follicular carcinoma" in remarks) == (expected == "not PTC-like")
    assert not re.search("NIFTP|benign", assessment.model_dump_json(exclude={"agreement"}))
    if expected == "uncertain":
        assert "nuclear area" in assessment.get_prediction("nuclear_score").reason


@pytest.mark.parametrize("criterion", range(3))
def test_each_generated_change_scores_its_own_point_only(bland, criterion):
    changed = generate_field(Tissue(Atypia(*np.eye(3)[criterion]), 704, 576, seed=1))
    assessment = histology.assess(changed.source, control=bland.source)
    assert [state == "present" for state in get_states(assessment).values()] == list(
        np.eye(3)[criterion]
    )


def test_a_soft_or_sparse_field_does_not_reassure(bland):
    rgb = bland.source.rgb
    for image, cause in ((cv2.GaussianBlur(rgb, (0, 0), 1.8), "focus"), (rgb[:330, :330], "Fewer")):
        prediction = histology.assess(image, 0.25).get_prediction("nuclear_score")
        assert prediction.answer == "uncertain"
        assert cause in prediction.reason


def test_the_result_states_the_comparison_that_was_made(bland, florid):
    def get_remarks(control):
        return " ".join(histology.assess(florid.source, control=control).remarks)

    assert "Scored against 1" in get_remarks(bland.source)
    assert "Size is scored against reference values" in get_remarks(bland.source.rgb)
    blurred = replace(
        bland.source, digest="0" * 64, rgb=cv2.GaussianBlur(bland.source.rgb, (0, 0), 5)
    )
    assert "not the control. The field is out of focus" in get_remarks(blurred)


def test_json_shape(florid):
    result = json.loads(histology.assess(florid.source).model_dump_json())
    assert (result["format"], result["status"], result["reason"]) == (1, "assessed", None)
    assert sum(name.endswith(("_mean", "_sd")) for name in result["measurements"]) == 72
    for prediction in result["predictions"]:
        assert (prediction["basis"], prediction["probabilities"]) == ("heuristic", None)
    keys = [prediction["key"] for prediction in result["predictions"]]
    assert keys == ["nuclear_score", "size_and_shape", "membrane", "chromatin"]


def test_explanations_follow_the_generated_atypia(bland, florid):
    normal, tumour = (histology.assess(field.source) for field in (bland, florid))
    for assessment, points in ((normal, [0, 0, 0]), (tumour, [1, 1, 1])):
        explanation = assessment.get_prediction("nuclear_score").explanation
        assert list(explanation.contributions.values()) == points
        assert explanation.output == assessment.measurements["nuclear_score"] == sum(points)
    for key in ("size_and_shape", "membrane", "chromatin"):
        low, high = (a.get_prediction(key).explanation.contributions for a in (normal, tumour))
        assert max(high.values()) > max(low.values())


def test_without_a_scale_size_is_unmeasured_unless_a_control_shares_the_zoom(bland, florid):
    tumour, normal = florid.source.rgb, bland.source.rgb
    for unscored in (histology.assess(tumour), histology.assess(tumour, control=normal)):
        measured = unscored.measurements
        assert "area" not in unscored.get_prediction("size_and_shape").explanation.contributions
        assert all(value is None for name, value in measured.items() if "_um" in name)
        assert measured["solidity_mean"] > 0.8
    compared = histology.assess(tumour, control=normal, same_zoom=True).measurements
    assert compared["area_px_typical"] / compared["area_px_normal"] == pytest.approx(2.4, abs=0.3)


def test_regions_in_one_photograph_compare_size_without_a_scale(bland, florid):
    study = measure_study(np.hstack([florid.source.rgb, bland.source.rgb]))
    right = Region(
        source=study.sources[0].digest,
        role="control",
        points=((704, 0), (1408, 0), (1408, 576), (704, 576)),
    )
    assert analyze(replace(study, corrections=(right,))).measurements["nuclear_score"] == 3
    as_tumour = right.model_copy(update={"role": "tumour"})
    assert analyze(replace(study, corrections=(as_tumour,))).predictions[0].answer == "not PTC-like"


def test_the_highest_field_leads_and_features_pool_over_all(bland, florid):
    both = histology.assess([bland.source, florid.source, bland.source])
    alone = [histology.assess(field.source).measurements for field in (bland, florid)]
    assert [field.measurements["nuclear_score_max"] for field in both.fields] == [0, 3]
    assert get_answer(both) == "PTC-like"
    pooled = np.average(
        [m["area_um2_mean"] for m in alone], weights=[m["nuclei_kept"] for m in alone]
    )
    assert both.measurements["area_um2_mean"] == pytest.approx(pooled)


def test_overrides_and_dropped_nuclei_are_followed_and_recorded(florid):
    digest, before = florid.source.digest, histology.assess(florid.source)
    read = analyze_fields(measure_study(florid.source)).fields[0]
    nucleus = read.select_scored("tumour").query("left_out == ''").iloc[0]
    corrections = [
        Override(source=digest, finding=name, present=False) for name in ("membrane", "chromatin")
    ]
    corrections.append(Mark(source=digest, point=(nucleus["x_px"], nucleus["y_px"]), keep=False))
    after = histology.assess(florid.source, corrections=corrections)
    assert get_answer(after) == "not PTC-like"
    assert (after.findings[2].state, after.findings[2].software_state) == ("absent", "present")
    assert after.measurements["nuclei_kept"] == before.measurements["nuclei_kept"] - 1
    assert list(after.corrections) == corrections
