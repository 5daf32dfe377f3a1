import itertools
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from thyroboard import reports, ultrasound
from thyroboard.cli.main import app
from thyroboard.estimators.model import UNCERTAIN, check_distribution
from thyroboard.explain.counterfactuals import describe_feature_edits, search_feature_edits
from thyroboard.registry import find_model

TR4_AT_12_MM = {
    "composition": "solid",
    "echogenicity": "hypoechoic",
    "shape": "wider-than-tall",
    "margin": "smooth",
    "foci": ("none",),
    "size_mm": 12,
}


def group_by_answer(counterfactuals):
    grouped = {}
    for one in counterfactuals:
        grouped.setdefault(one.answer, set()).add(one.changes)
    return grouped


def predict_answers(model, rows):
    probabilities = model.predictor.pipeline.predict_probabilities(rows)
    return np.array([*model.card.classes, UNCERTAIN])[model.predictor.choose_answers(probabilities)]


def test_descriptor_counterfactuals_match_the_acr_table():
    # It has 4 points. TR5 takes 7 and FNA from 10 mm; TR4 has FNA from 15 and follow-up from 10.
    found = ultrasound.find_counterfactuals(ultrasound.Descriptors(**TR4_AT_12_MM))
    assert group_by_answer(found) == {
        "FNA": {
            ("it were taller than wide",),
            ("the margin were extending beyond the gland",),
            ("it had punctate foci",),
            ("it measured 15 mm or more",),
        },
        "no FNA or follow-up": {
            ("it were mixed cystic and solid",),
            ("it were isoechoic",),
            ("it measured under 10 mm",),
        },
    }


def test_without_a_size_the_level_is_the_answer():
    nodule = ultrasound.Descriptors(**TR4_AT_12_MM | {"size_mm": None})
    grouped = group_by_answer(ultrasound.find_counterfactuals(nodule))
    assert grouped["TR1"] == {("it were spongiform",)}
    assert grouped["TR2"] == {("it were mixed cystic and solid", "it were isoechoic")}


def test_the_tirads_command_prints_counterfactuals():
    arguments = ["tirads", "--composition=solid", "--echogenicity=hypoechoic", "--foci=none"]
    arguments += ["--shape=wider-than-tall", "--margin=smooth", "--size-mm=12", "--counterfactuals"]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert "It would be “FNA” if it measured 15 mm or more." in output


def test_a_report_rewritten_as_its_counterfactual_gets_that_answer():
    def assess_states(states, **options):
        text = " ".join(
            f"{'No ' if state == 'absent' else ''}{name} are seen."
            for name, state in states.items()
        )
        (assessment,) = reports.assess(f"MICROSCOPY: Enlarged nuclei. {text}", **options)
        return assessment.get_prediction("ptc_vs_niftp")

    states = {"grooves": "present", "pseudoinclusions": "present", "sheets": "present"}
    prediction = assess_states(states, counterfactuals=True)
    assert prediction.answer == "favours classic PTC"
    assert {one.answer for one in prediction.counterfactuals} == {
        "favours neither",
        "favours NIFTP",
    }
    for one in prediction.counterfactuals:
        edited = states | dict(change.split(" were ") for change in one.changes)
        mentioned = {name: state for name, state in edited.items() if state != "not mentioned"}
        assert assess_states(mentioned).answer == one.answer


def test_a_counterfactual_never_offers_niftp_against_psammoma_bodies():
    text = "MICROSCOPY: Grooves and pseudoinclusions. Psammoma bodies are present."
    output = CliRunner().invoke(app, ["report", "-", "--counterfactuals", "--json"], text).stdout
    answers = {one["answer"] for one in json.loads(output)["predictions"][0]["counterfactuals"]}
    assert answers == {"favours neither"}


@pytest.mark.parametrize("case_index", range(0, 60, 7))
def test_a_feature_edit_is_as_short_as_exhaustive_search_finds(clinic_model, case_index):
    rows = clinic_model.results.rows
    row = rows[case_index]
    edits = {edit.answer: edit.row for edit in search_feature_edits(clinic_model, row)}
    assert predict_answers(clinic_model, np.array(list(edits.values()))).tolist() == list(edits)
    for edited in edits.values():
        assert np.array_equal(np.isnan(edited), np.isnan(row))

    single_edits = []
    for feature, other in itertools.product(np.flatnonzero(~np.isnan(row)), rows):
        if not np.isnan(other[feature]):
            single_edits.append(np.where(np.arange(len(row)) == feature, other, row))
    single_edits = np.array(single_edits)
    is_accepted = [reason is None for reason in check_distribution(clinic_model, single_edits)]
    expected = set(predict_answers(clinic_model, single_edits[is_accepted]))
    expected -= set(predict_answers(clinic_model, row[None]))
    assert expected == {answer for answer in edits if np.nansum(abs(edits[answer] - row) > 0) == 1}


def test_edits_of_a_real_model_hold_and_have_no_needless_change():
    model = find_model("malignancy-radiomics")
    lengths = []
    by_confidence = np.argsort(-model.results.probabilities.max(axis=1))
    for row in model.results.rows[by_confidence[[0, 5, 20, 100, 500, 1500, 3000]]]:
        edits = search_feature_edits(model, row)
        for edit, worded in zip(edits, describe_feature_edits(model, row, edits), strict=True):
            changed = np.flatnonzero(edit.row != row)
            reverted = [np.where(np.arange(len(row)) == i, row, edit.row) for i in changed]
            assert predict_answers(model, edit.row[None]) == [edit.answer]
            assert edit.answer not in predict_answers(model, np.array(reverted))
            assert len(worded.changes) == len(changed)
            lengths.append(len(changed))
    assert max(lengths) > 1
