import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
from typer.testing import CliRunner

from thyroboard import probing
from thyroboard.cli.main import app
from thyroboard.io.images import read_image
from thyroboard.modality import get_modality
from thyroboard.paths import BUNDLED_MODELS
from thyroboard.probing.case_images import load_case_study, render_thumbnails
from thyroboard.probing.cohort_map import build_cohort_map
from thyroboard.registry import add_model, find_model
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.ultrasound.references import save_reference_directory


def find_nearest_rank(cohort, vector, index):
    """Return how many cases lie nearer to `vector` on the map than the case at `index` does."""
    distances = np.linalg.norm(cohort.cases[["x", "y"]] - cohort.project(vector), axis=1)
    return int((distances < distances[index]).sum())


def test_the_map_is_scikit_learns_pca_of_the_prepared_features(clinic_model):
    prepared = clinic_model.predictor.pipeline.preparation.apply(clinic_model.results.rows)
    expected = PCA(2).fit_transform(scale(prepared).clip(-4, 4))
    actual = probing.map_cohort(clinic_model)[["x", "y"]].to_numpy()
    assert abs(actual) == pytest.approx(abs(expected), abs=1e-6)


def test_subgroup_errors_match_a_direct_count_with_wilson_intervals(clinic_model):
    results = clinic_model.results
    index = [feature.name for feature in clinic_model.card.features].index("margin")
    margins = np.array(clinic_model.card.features[index].categories)[
        results.rows[:, index].astype(int)
    ]
    is_wrong = results.probabilities.argmax(axis=1) != results.labels
    table = probing.compute_subgroup_errors(clinic_model, "Margin")
    assert set(table["subgroup"]) == set(margins)
    for row in table.itertuples():
        errors = is_wrong[margins == row.subgroup]
        expected = binomtest(errors.sum(), len(errors)).proportion_ci(method="wilson")
        assert (row.error_count, row.case_count) == (errors.sum(), len(errors))
        # With one case for each patient, the design effect is still n / (n - 1).
        assert (row.low, row.high) == pytest.approx(tuple(expected), abs=0.015)


def test_the_map_command_cuts_a_number_into_thirds_and_keeps_unknown_values(clinic_model, tmp_path):
    path = add_model(clinic_model, tmp_path / "clinic.thyromodel")
    arguments = ["map", str(path), "--by", "TSH", "--json", "--out", str(tmp_path / "map.csv")]
    rows = list(map(json.loads, CliRunner().invoke(app, arguments).stdout.splitlines()))
    cases = pd.read_csv(tmp_path / "map.csv")
    assert (rows[-1]["subgroup"], rows[-1]["case_count"]) == ("unknown", cases["TSH"].isna().sum())
    expected_counts = [(cases["TSH"] <= cases["TSH"].quantile(n / 3)).sum() for n in (1, 2, 3)]
    assert np.cumsum([row["case_count"] for row in rows[:-1]]).tolist() == expected_counts
    assert sum(row["case_count"] for row in rows) == len(cases) == 60


def test_a_generated_case_opens_at_its_own_point_and_a_real_scan_is_not_placed():
    model, modality = find_model("generated-shin-svm"), get_modality("ultrasound")
    study = load_case_study(model, 5)
    assert find_nearest_rank(build_cohort_map(model), modality.embed_study(study, model), 5) == 0
    real = Study((Source.from_rgb(study.sources[0].rgb, "real"),), corrections=study.corrections)
    assert modality.embed_study(real, model) is None


@pytest.mark.parametrize("name", ["malignancy", "malignancy-radiomics"])
def test_a_tn5000_case_is_found_in_the_users_copy(name, shared, tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    model, directory = find_model(name), shared / "ultrasound" / "tn5000"
    cohort = build_cohort_map(model)
    assert render_thumbnails(model, [3]) == {}
    save_reference_directory(directory)
    assert list(render_thumbnails(model, [3])) == [3]

    manifest = pd.read_csv(directory / "manifest.csv")
    labels = manifest.set_index(manifest["file"].str.extract(r"(\d+)")[0])["label"]
    assert labels[cohort.cases["case"]].tolist() == cohort.cases["true class"].tolist()
    study = load_case_study(model, 3)
    expected = read_image(directory / "images" / f"{cohort.cases['case'][3]}.webp")
    assert study.sources[0].digest == expected.digest
    vector = get_modality("ultrasound").embed_study(study, model)
    assert find_nearest_rank(cohort, vector, 3) <= 10


def test_every_bundled_card_is_listed_without_links_or_commands():
    cards = {card.id: card for card in probing.list_bundled_cards()}
    assert cards.keys() == {path.parent.name for path in BUNDLED_MODELS.glob("*/README.md")}
    for name in ("nuclei", "smear-nuclei", "nodule", "grooves", "nuclear-score", "malignancy"):
        assert "|---" in "".join(cards[name].sections.values()), f"{name} has no table of figures"
        assert cards[name].sections["Limits"]
    for card in cards.values():
        text = card.introduction + "".join(card.sections.values())
        assert "](" not in text
        assert "```" not in text
