from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests import tables
from thyroboard.errors import InputError
from thyroboard.training.external_validation import run_trial
from thyroboard.training.fitting import Sample
from thyroboard.training.links import build_feature_table
from thyroboard.training.model_selection import compute_conformal_thresholds, fit_calibration
from thyroboard.training.recipe import (
    BAYES,
    NEIGHBOURS,
    RBF,
    UNTUNED,
    Preset,
    build_full_grid,
    build_grid,
    build_papers_best_grid,
)
from thyroboard.training.splits import build_outer_splits
from thyroboard.training.trainer import cross_validate, train_tabular_model


@pytest.mark.figures
def test_the_real_table(shared, tmp_path, record_property):
    table = pd.read_csv(shared / "ultrasound/xi2022/thyroid_clean.csv")
    card = train_tabular_model(
        tables.build_table_dataset(table, tmp_path, label="mal"), tables.RECIPE, "Xi"
    ).card
    assert (card.patients, card.classes) == (579, ("0", "1"))
    record_property("metrics", str(card.metrics))
    assert card.metrics["auc"].value >= 0.82


def test_nothing_is_learned_from_noise(tmp_path, record_property):
    aucs = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(
            rng.normal(size=(60, 120)).repeat(3, axis=0) + rng.normal(0, 0.02, (180, 120))
        ).add_prefix("x")
        table = pd.concat(
            [
                table,
                pd.DataFrame(
                    {"patient": np.arange(60).repeat(3), "label": rng.integers(0, 2, 60).repeat(3)}
                ),
            ],
            axis=1,
        )
        # Every other cohort does not even name its patients.
        dataset = tables.build_table_dataset(
            table.drop(columns="patient") if seed % 2 else table, tmp_path
        )
        sample = dataset.sample(dataset.list_features())
        assert len(set(sample.patients)) == 60
        candidates = build_grid(
            [RBF[1], NEIGHBOURS[0], BAYES],
            [(False, True)],
            {"none": [0], "chi2": [5, 22]},
            120,
        )
        held_out = cross_validate(
            candidates,
            sample,
            build_outer_splits("folds", sample.labels, sample.patients, seed),
            seed,
        )
        aucs.append(held_out.metrics["auc"].value)
    record_property("auc", float(np.mean(aucs)))
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.06)


def test_a_folds_predictions_do_not_depend_on_its_own_labels_or_its_other_cases():
    rng = np.random.default_rng(0)
    rows, labels, patients = rng.normal(size=(50, 6)), np.arange(50) % 2, np.arange(50)
    rows[:, 0] += labels
    rows[::9, 1] = np.nan
    split = (patients[10:], patients[:10])
    candidates = build_grid([RBF[1]], [(True, True)], {"chi2": [2], "forward": [1, 2]}, 6)

    def predict_first_case(rows, labels):
        return cross_validate(
            candidates, Sample(rows, labels, patients, np.zeros(6, int)), [split, split[::-1]], 0
        ).probabilities[0]

    changed = rows.copy()
    changed[1:10] += 50
    np.testing.assert_array_equal(
        predict_first_case(rows, labels),
        predict_first_case(changed, np.r_[1 - labels[:10], labels[10:]]),
    )


@pytest.mark.figures
def test_three_classes_with_gaps_and_categories_train_the_same_twice(tmp_path):
    dataset = tables.build_table_dataset(
        tables.generate_clinic_table(45, ("benign", "borderline", "malignant")), tmp_path
    )
    candidates = build_grid(RBF[1:2], [(True, False)], {"forward": [1, 3]}, 6)
    recipe = replace(tables.RECIPE, presets={"small": Preset("", "", lambda *_: candidates)})
    model, again = (train_tabular_model(dataset, recipe, "Three") for _ in range(2))
    assert model.card.metrics["auc"].value > 0.8
    assert model.card.features[model.predictor.pipeline.used[0]].name == "size_mm"
    assert model.digest == again.digest


def test_the_full_grid_holds_the_papers_choices():
    full = build_full_grid(156, 72)
    assert set(build_papers_best_grid(156, 72)) | {UNTUNED} <= set(full)
    assert {c.count for c in full if c.selection == "forward"} == set(range(1, 26))
    assert {c.classifier.kind for c in full} == {
        "rbf",
        "poly",
        "neighbours",
        "bayes",
        "tree",
        "logistic",
        "forest",
    }


def test_calibration_recovers_true_probabilities_and_conformal_sets_cover():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1, 2, 8000)
    labels = (rng.random(8000) < expit(log_odds)).astype(int)
    scores = np.c_[np.zeros(8000), 7 * log_odds + 3]
    probabilities = fit_calibration(scores[:4000], labels[:4000]).apply(scores)
    assert abs(probabilities[:, 1] - expit(log_odds)).max() < 0.03
    plausible = probabilities[4000:] >= compute_conformal_thresholds(
        probabilities[:4000], labels[:4000]
    )
    covered = [plausible[labels[4000:] == label, label].mean() for label in (0, 1)]
    assert min(covered) == pytest.approx(0.9, abs=0.02)
    assert fit_calibration(-scores, labels).slope == 0


def test_a_trial_shows_the_shift_and_never_scores_training_cases_in_sample(clinic_model, tmp_path):
    own = run_trial(
        clinic_model, tables.build_table_dataset(tables.generate_clinic_table(), tmp_path)
    )
    assert own.metrics["accuracy"] == clinic_model.card.metrics["accuracy"].value
    assert "60 cases were in the training cohort" in own.notices[0]

    other = tables.generate_clinic_table(80, seed=1).rename(columns={"size_mm": "Size mm"})
    other["Size mm"] += 15
    as_it_is, refitted = (
        run_trial(clinic_model, tables.build_table_dataset(other, tmp_path), refit)
        for refit in (False, True)
    )
    assert (as_it_is.shifts[0].feature, as_it_is.shifts[0].sds) == (
        "size_mm",
        pytest.approx(2.4, abs=0.5),
    )
    assert as_it_is.metrics["accuracy"] < 0.7 < refitted.metrics["accuracy"]

    one_class = run_trial(clinic_model, tables.build_table_dataset(other[::2], tmp_path))
    assert one_class.metrics["auc"] is None
    with pytest.raises(InputError, match="lacks: age"):
        run_trial(clinic_model, tables.build_table_dataset(other.drop(columns="age"), tmp_path))


def test_exported_features_train_the_same_model(clinic_model, tmp_path):
    again = train_tabular_model(
        tables.build_table_dataset(build_feature_table(clinic_model), tmp_path),
        tables.RECIPE,
        "Again",
        "baseline",
    )
    np.testing.assert_allclose(
        again.results.probabilities, clinic_model.results.probabilities, atol=1e-6
    )
