import json
from pathlib import Path

import pandas as pd
import pytest

from tests import tables
from thyroboard.io.images import encode_png
from thyroboard.synthetic.canvas import Atypia
from thyroboard.synthetic.histology import Tissue, generate_field, generate_panel


def test_train_predict_evaluate_and_compare_with_readers(run, cohort_zip):
    Path("c.zip").write_bytes(cohort_zip)
    outcome = run(
        "train",
        "bohland-features",
        "c.zip",
        "--out",
        "m.zip",
        "--preset",
        "baseline",
        "--predictions",
        "p.csv",
        "--json",
    )
    assert outcome.exit_code == 1
    assert "ptc/Surname1/2.png: This is not a PNG" in outcome.stderr
    trained = json.loads(outcome.stdout)
    assert (
        trained["metrics"]["auc"],
        trained["metrics"]["majority_accuracy"],
        trained["patients"],
    ) == (1, 0.5, 12)
    held_out = pd.read_csv("p.csv")
    assert (set(held_out["fold"]), held_out["patient"].nunique()) == ({1, 2, 3, 4, 5}, 12)

    new = generate_field(Tissue(Atypia(0.95, 0.95, 0.95), 512, 448, seed=7)).source.rgb
    Path("new.png").write_bytes(encode_png(new))
    with_scale, without = (
        json.loads(run("histology", "new.png", "--model", "m.zip", "--json", *more).stdout)[
            "predictions"
        ][0]
        for more in (["--mpp", 0.25], [])
    )
    assert with_scale["probabilities"]["PTC-like"] > 0.6
    assert with_scale["model_digest"] == trained["model_digest"]
    assert "Give the scale" in without["reason"]

    assert (
        json.loads(run("evaluate", "m.zip", "c.zip", "--json").stdout)["metrics"]["kappa"]
        == trained["metrics"]["kappa"]
    )
    held_out[["case"]].assign(A=held_out["class"], B="PTC-like", C=held_out["class"]).to_csv(
        "r.csv", index=False
    )
    placed = json.loads(run("agreement", "r.csv", "--model", "m.zip", "--json").stdout)
    assert placed["accuracy_by_agreement"][0]["model"] == trained["metrics"]["accuracy"]


def test_a_model_without_out_joins_the_catalogue_and_remembers_its_columns(
    run, monkeypatch, tmp_path
):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    for name, seed in (("a.csv", 0), ("b.csv", 1)):
        tables.generate_clinic_table(seed=seed).rename(
            columns={"diagnosis": "mal", "patient": "who"}
        ).to_csv(name, index=False)
    for _ in range(2):
        outcome = run(
            "train",
            "table",
            "a.csv",
            "--label",
            "MAL",
            "--patient",
            "who",
            "--preset",
            "baseline",
            "--name",
            "Ours",
        )
        assert (outcome.exit_code, "majority accuracy" in outcome.stdout) == (0, True)
    listed = [json.loads(line)["id"] for line in run("models", "--json").stdout.splitlines()]
    assert {"generated-nuclei", "ours", "ours-2"} <= set(listed)
    assert json.loads(run("evaluate", "ours", "b.csv", "--json").stdout)["metrics"]["auc"] > 0.8
    assert "Most shifted" in run("evaluate", "ours", "b.csv", "--refit").stdout
    trained = pd.read_csv("a.csv")
    new_rows = trained[:7].apply(lambda cells: cells + 1 if cells.dtype.kind == "f" else cells)
    pd.concat([trained, new_rows]).to_csv("c.csv", index=False)
    validation = json.loads(run("evaluate", "ours", "c.csv", "--json").stdout)
    assert validation["cases"] == len(trained)
    assert "7 new cases of patients that the model trained on" in validation["notices"][1]


def test_a_generated_model_is_not_tried_on_patients(run, cohort_zip):
    Path("c.zip").write_bytes(cohort_zip)
    outcome = run("evaluate", "generated-nuclei", "c.zip", "--json")
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert "no number for a real patient" in outcome.stderr


def test_agreement(run):
    generate_panel().to_excel("r.xlsx", index=False)
    assert "All readers" not in run("agreement", "r.xlsx").stdout
    output = run("agreement", "r.xlsx", "--model", "generated-nuclei").stdout
    assert "AUC: readers" in output
    assert ", p " not in output
    for table, has_p_values in (("r.csv", False), ("people.csv", True)):
        panel = generate_panel().rename(columns={"Simulated reader 1": "software"})
        if has_p_values:
            panel.columns = panel.columns.str.removeprefix("Simulated ")
        panel.to_csv(table, index=False)
        details = json.loads(run("agreement", table, "--model", "software", "--json").stdout)
        assert any(row["p_value"] is not None for row in details["comparison"]) == has_p_values
    Path("same.csv").write_text("a,b\nx,x\nx,x\n")
    metrics = json.loads(run("agreement", "same.csv", "--json").stdout)["metrics"]
    assert (metrics["percent_agreement"], metrics["fleiss_kappa"]) == (1, None)


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ("train nothing a.csv", 2),
        ("train table a.csv --preset x", 2),
        ("train table a.csv", 1),
        ("evaluate a.zip b.csv", 1),
        ("agreement a.csv", 1),
    ],
)
def test_exit_status(run, call, status):
    assert run(*call.split()).exit_code == status
