"""Held-out figures of labels that are independent of the features must be at chance level."""

from typing import get_args

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from thyroboard.estimators.model import Candidate, Classifier
from thyroboard.stats import intervals
from thyroboard.stats.metrics import estimate_auc_within_splits, estimate_metrics
from thyroboard.training.fitting import Sample
from thyroboard.training.model_selection import search_pipelines
from thyroboard.training.splits import Scheme, build_outer_splits
from thyroboard.training.trainer import cross_validate

# The patients in each class, and the maximum row count of a patient.
COHORTS = {"balanced": ((8, 8), 1), "unbalanced": ((18, 6), 1), "repeated rows": ((10, 6), 4)}


def generate_noise(patient_counts, max_row_count, seed):
    rng, patient_count = np.random.default_rng(seed), sum(patient_counts)
    patients = np.arange(patient_count).repeat(rng.integers(1, max_row_count + 1, patient_count))
    labels = rng.permutation(np.arange(2).repeat(patient_counts))[patients]
    rows = rng.normal(size=(patient_count, 10))[patients] + rng.normal(0, 0.3, (len(patients), 10))
    return Sample(rows, labels, patients, np.zeros(10, int))


def validate_sample(sample, scheme, kind="linear-svm", seed=0):
    splits = build_outer_splits(scheme, sample.labels, sample.patients, seed)
    return cross_validate([Candidate(classifier=Classifier(kind=kind))], sample, splits, seed)


def compute_held_out_metrics(sample, scheme, kind, seed):
    if scheme != "five-to-one":
        return validate_sample(sample, scheme, kind, seed).metrics
    ((train, test),) = build_outer_splits(scheme, sample.labels, sample.patients, seed)
    candidates = [Candidate(classifier=Classifier(kind=kind))]
    pipeline = search_pipelines(candidates, [sample.take(train)], seed)[0].pipeline
    probabilities = pipeline.predict_probabilities(sample.rows[test])
    return estimate_metrics(sample.labels[test], probabilities, sample.patients[test])


@pytest.mark.parametrize(
    ("scheme", "cohort", "kind", "seed_count"),
    [
        pytest.param("leave-one-patient-out", "balanced", "bayes", 30, marks=pytest.mark.figures),
        *(
            pytest.param(scheme, cohort, "linear-svm", 100, marks=pytest.mark.figures)
            for scheme in get_args(Scheme)
            for cohort in COHORTS
        ),
    ],
)
def test_random_labels_average_chance_level(scheme, cohort, kind, seed_count, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 2)
    figures = []
    for seed in range(seed_count):
        sample = generate_noise(*COHORTS[cohort], seed)
        metrics = compute_held_out_metrics(sample, scheme, kind, seed)
        balanced_accuracy = (metrics["sensitivity"].value + metrics["specificity"].value) / 2
        figures.append((metrics["auc"].value, balanced_accuracy))
    print(scheme, cohort, "AUC and balanced accuracy:", np.mean(figures, axis=0).round(3))
    assert np.mean(figures, axis=0) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("cohort", COHORTS)
def test_constant_features_give_every_held_out_case_the_same_probability(cohort):
    sample = generate_noise(*COHORTS[cohort], 0)
    sample.rows[:] = 1
    validation = validate_sample(sample, "leave-one-patient-out")
    assert np.ptp(validation.probabilities, axis=0).max() < 1e-9
    assert validation.metrics["auc"].value == 0.5
    assert validation.metrics["accuracy"].value == validation.metrics["majority_accuracy"].value


@pytest.mark.parametrize("class_count", [2, 3])
def test_auc_within_splits_matches_scikit_learn_on_each_split(class_count):
    rng, labels, patients = np.random.default_rng(0), np.arange(240) % class_count, np.arange(240)
    scores = (rng.normal(size=(240, class_count)) + np.eye(class_count)[labels]).round(1)
    tests = np.split(patients, 4)
    expected = [
        roc_auc_score(labels[test] == label, scores[test, label])
        for test in tests
        for label in ([1] if class_count == 2 else range(3))
    ]
    shifted = [(test, scores[test] + 10 * fold) for fold, test in enumerate(tests)]
    estimate = estimate_auc_within_splits(labels, patients, shifted)
    assert estimate.value == pytest.approx(np.mean(expected))
    pooled = estimate_metrics(labels, scores, patients)["auc"]
    assert estimate.high - estimate.low == pytest.approx(pooled.high - pooled.low, rel=0.2)
