import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tests import tables
from thyroboard import probing
from thyroboard.cli.main import app
from thyroboard.errors import InputError
from thyroboard.registry import add_model, find_model
from thyroboard.training.links import build_feature_table

HEADER = "patient,age,size_mm,TSH,margin\n"


@pytest.fixture
def run_predict(clinic_model, tmp_path):
    model_path = add_model(clinic_model, tmp_path / "clinic.thyromodel")

    def run_command(text, *options, model=model_path):
        (tmp_path / "new.csv").write_text(text)
        arguments = ["predict", str(model), str(tmp_path / "new.csv"), "--json", *map(str, options)]
        outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return outcome, [json.loads(line) for line in outcome.stdout.splitlines()]

    return run_command


def test_each_row_gets_the_pipelines_probability_and_an_explanation_that_ends_there(clinic_model):
    table = tables.generate_clinic_table().drop(columns="diagnosis")[:4]
    expected = clinic_model.predictor.pipeline.predict_probabilities(clinic_model.results.rows[:4])
    assessments = probing.predict(clinic_model, table[table.columns[::-1]])
    assert [one.sources[0] for one in assessments] == table["patient"].tolist()
    for assessment, (_, probability) in zip(assessments, expected, strict=True):
        prediction = assessment.get_prediction("trained_model")
        explanation = prediction.explanation
        assert prediction.probabilities["malignant"] == pytest.approx(probability)
        assert explanation.base + sum(explanation.contributions.values()) == pytest.approx(
            probability
        )


def test_a_table_as_people_save_it_gives_the_clean_result(run_predict):
    _, (clean,) = run_predict(f"{HEADER}A,50,27.5,,irregular\n")
    _, (saved,) = run_predict("Patient;Margin;Size mm;tsh;AGE\nA;Irregular;27,5 mm;n/a;50\n")
    assert saved == clean
    assert clean["predictions"][0]["answer"] == "malignant"
    assert clean["predictions"][0]["reason"] == "Unknown, and so taken as typical: TSH."


def test_unusual_values_get_a_caveat_a_refusal_or_an_error_for_their_own_row(run_predict, tmp_path):
    rows = ["old,85,20,1,smooth", "new,50,20,1,spiculated", "huge,50,900,1,smooth"]
    rows += ["word,50,large,1,smooth", "cm,50,2 cm,1,smooth", "blank,,,,smooth"]
    outcome, results = run_predict(HEADER + "\n".join(rows), "--out", tmp_path / "out.csv")
    reasons = {one["sources"][0]: one["predictions"][0]["reason"] for one in results}
    assert "“age” is 85, outside the training range" in reasons["old"]
    assert "has not seen “spiculated”" in reasons["new"]
    assert "unlike the cases" in reasons["huge"]
    assert "missing" in reasons["blank"]
    assert [one["status"] for one in results] == ["assessed"] * 2 + ["cannot_assess"] * 2
    assert [line.split(":")[0] for line in outcome.stderr.splitlines()] == ["word", "cm"]
    assert outcome.exit_code == 1
    assert pd.read_csv(tmp_path / "out.csv")["case"].tolist() == list(reasons)


def test_a_table_whose_only_row_is_unreadable_gets_one_line(run_predict):
    outcome, results = run_predict(f"{HEADER}A,50,large,1,smooth\n")
    assert (outcome.exit_code, results) == (1, [])
    assert "Write a number there" in outcome.stderr


def test_a_missing_column_or_an_image_model_is_named(run_predict):
    outcome, _ = run_predict("age,TSH,margin\n50,1,smooth\n")
    assert "lacks: size_mm" in outcome.stderr
    outcome, _ = run_predict(f"{HEADER}A,50,20,1,smooth\n", model="malignancy")
    assert "thyroboard ultrasound IMAGE" in outcome.stderr
    assert outcome.exit_code == 1


def test_a_counterfactual_typed_back_in_gives_its_answer(run_predict):
    _, (result,) = run_predict(f"{HEADER}A,50,27,1,irregular\n", "--counterfactuals")
    counterfactuals = result["predictions"][0]["counterfactuals"]
    assert {one["answer"] for one in counterfactuals} == {"uncertain", "benign"}
    for one in counterfactuals:
        values = {"age": "50", "size_mm": "27", "TSH": "1", "margin": "irregular"}
        values |= {c.split("”")[0][1:]: c.split()[2] for c in one["changes"]}
        _, (edited,) = run_predict(f"{HEADER}A,{','.join(values.values())}\n")
        assert edited["predictions"][0]["answer"] == one["answer"]


def test_a_generated_model_answers_only_for_generated_rows_of_its_extractor():
    model = find_model("generated-shin-svm")
    table = build_feature_table(model)[:1]
    (accepted,), (real,), (other,) = (
        probing.predict(model, one)
        for one in (table, table.drop(columns="generated"), table.assign(measured_by="other"))
    )
    assert accepted.status == "assessed"
    assert "no number for a real patient" in real.reason
    assert "another segmenter" in other.reason


def test_the_radiomic_model_gives_its_band_and_no_probability():
    model = find_model("malignancy-radiomics")
    index = int(np.argsort(model.results.probabilities[:, 1])[-100])
    (assessment,) = probing.predict(model, build_feature_table(model)[index : index + 1])
    assert (assessment.predictions[0].answer, assessment.predictions[0].probabilities) == (
        "high",
        None,
    )


def test_the_python_call_raises_for_an_unreadable_cell(clinic_model):
    table = pd.DataFrame([{"age": 50, "size_mm": "large", "TSH": 1, "margin": "smooth"}])
    with pytest.raises(InputError, match="row 2: The column “size_mm” has “large”"):
        probing.predict(clinic_model, table)
