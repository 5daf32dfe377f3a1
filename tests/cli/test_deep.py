import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import tables
from thyroboard.io.images import encode_png
from thyroboard.synthetic.canvas import Atypia
from thyroboard.synthetic.histology import Tissue, generate_field


@pytest.mark.figures
def test_embedding_shares_the_feature_recipes_folds_and_meets_another_cohort(run, cohort_zip):
    Path("study.zip").write_bytes(cohort_zip)
    outcome = run(
        "train",
        "embedding",
        "study.zip",
        "--out",
        "m.thyromodel",
        "--predictions",
        "deep.csv",
        "--json",
    )
    metrics = json.loads(outcome.stdout)["metrics"]
    assert (metrics["accuracy"], metrics["majority_accuracy"]) == (1, 0.5)
    assert "shifted_accuracy" in metrics
    assert "should take" in outcome.stderr
    with zipfile.ZipFile("m.thyromodel") as archive:
        assert not any(b"Surname" in archive.read(name) for name in archive.namelist())
    run(
        "train",
        "bohland-features",
        "study.zip",
        "--out",
        "f.thyromodel",
        "--preset",
        "baseline",
        "--predictions",
        "features.csv",
    )
    assert pd.read_csv("deep.csv")["fold"].equals(pd.read_csv("features.csv")["fold"])

    assert "trained on all of these" in run("evaluate", "m.thyromodel", "study.zip").stderr
    for number, (diagnosis, level) in enumerate([("FA", 0.1), ("NIFTP", 0.9)]):
        (directory := Path("other", diagnosis, f"p{number}")).mkdir(parents=True)
        rgb = generate_field(Tissue(Atypia(level, level, level), 512, 448, seed=number)).source.rgb
        (directory / "a.png").write_bytes(encode_png(rgb, 0.25))
    # A new image of a training patient.
    (known := Path("other", "NIFTP", "surname1")).mkdir()
    (known / "b.png").write_bytes(encode_png(np.roll(rgb, 200, axis=1), 0.25))
    trial = json.loads(run("evaluate", "m.thyromodel", "other", "--json").stdout)
    assert (trial["cases"], trial["excluded_cases"], trial["metrics"]["accuracy"]) == (2, 1, 1)
    both = run(
        "histology", directory / "a.png", "--model", "m.thyromodel", "--model", "f.thyromodel"
    )
    assert both.stdout.count("basis: patients") == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("embedding",), "learns from images"),
        (("bohland-cnn", "--encoder", "vgg19"), "resnet18"),
        (("bohland-cnn", "--augmentation", "huge"), "minimal"),
        (("table", "--encoder", "resnet18"), "has none"),
    ],
)
def test_a_wrong_call_names_the_cause(run, arguments, words):
    tables.generate_clinic_table().to_csv("table.csv", index=False)
    outcome = run("train", arguments[0], "table.csv", *arguments[1:])
    assert outcome.exit_code
    assert words in outcome.stderr
