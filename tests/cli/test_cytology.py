import json
from pathlib import Path

import pandas as pd
import pytest

from thyroboard import cytology
from thyroboard.cytology import detector_training
from thyroboard.cytology.detection import compute_saliency
from thyroboard.cytology.recipes.rende_detector import RECIPE
from thyroboard.estimators.serialization import load_any
from thyroboard.io.images import encode_png
from thyroboard.schema.assessment import TRAINED_MODEL_KEY


def test_the_command_agrees_with_python_and_pools(run, smear):
    for name, rgb in (("a.png", smear.source.rgb), ("b.png", smear.source.rgb[::-1])):
        Path(name).write_bytes(encode_png(rgb, 0.25))
    Path("c.png").write_bytes(b"no picture")
    outcome = run("cytology", "a.png", "c.png", "--stain", "Pap", "--json", "--out", "out")
    assert outcome.exit_code == 1
    assert "c.png" in outcome.stderr
    result = json.loads(outcome.stdout.splitlines()[0])
    assert result == json.loads(cytology.assess("a.png", stain="pap").model_dump_json())
    grooved = result["measurements"]["nuclei_grooved"]
    assert pd.read_csv("out/a.nuclei.csv")["grooved"].sum() == grooved
    assert len(Path("out/a.grooves.txt").read_text().splitlines()) == grooved

    pooled = json.loads(run("cytology", "a.png", "b.png", "--pool", "--json").stdout)
    by_field = [field["measurements"]["nuclei_kept"] for field in pooled["fields"]]
    assert pooled["measurements"]["nuclei_kept"] == sum(by_field)
    assert {p["key"]: p["answer"] for p in result["predictions"]}["groove_fraction"] is None
    printed = run("cytology", "a.png", "--stain", "pap").stdout
    assert f"{grooved} groove candidates" in printed
    assert "%" not in printed.split("not reviewed")[0]
    assert run("cytology", "a.png", "--stain", "PAS").exit_code == 2


@pytest.mark.figures
def test_from_a_yolo_directory_to_a_detector_that_counts(run, smear, monkeypatch):
    pytest.importorskip("torch", reason="Training needs the `train` extra.")
    for name, value in {"epochs": 5, "steps": (14, 14)}.items():
        monkeypatch.setitem(RECIPE.presets["trial"].settings, name, value)
    monkeypatch.setattr(detector_training, "TILE_PX", 256)
    run("examples", "smears", "set")
    with Path("set/slide-1/field-1.txt").open("a") as labels:
        labels.write("0 0.5 0.5 0 0\n")
    outcome = run(
        *("train", "rende-detector", "set", "--out", "d.thyromodel", "--json"),
        *("--preset", "trial", "--from-scratch"),
    )
    report = json.loads(outcome.stdout)
    assert "slide-1/field-1.txt, line" in outcome.stderr
    assert (report["unit"], report["fields"], report["basis"]) == ("slide", [8, 4], "generated")
    assert report["test_fields"] == 2
    assert report["epochs"][-1]["object_loss"] < 0.7 * report["epochs"][0]["object_loss"]

    again = json.loads(run("evaluate", "d.thyromodel", "set", "--json").stdout)
    assert (again["fields"], again["excluded_fields"]) == (2, 12)
    assert again["metrics"] == pytest.approx(report["metrics"])

    generated = cytology.assess(smear.source, model="d.thyromodel", threshold=-4).get_prediction(
        TRAINED_MODEL_KEY
    )
    assert generated.answer is not None
    patient = cytology.assess(smear.source.rgb, 0.25, model="d.thyromodel").get_prediction(
        TRAINED_MODEL_KEY
    )
    assert patient.answer is None
    assert "no number for a real patient" in patient.reason
    crop, falls = compute_saliency(smear.source, load_any(Path("d.thyromodel")), 1, (600, 480))
    assert crop.shape[:2] == falls.shape
    assert "for cytology" in run("report", "-", "--model", "d.thyromodel", input="x").stderr
