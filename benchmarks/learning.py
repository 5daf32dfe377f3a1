"""Forward selection, the search and SHAP, on a table the size of Böhland's: 156 × 72."""

from functools import partial

import numpy as np
from sklearn.datasets import make_classification
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.timing import measure_seconds, print_comparison
from thyroboard.estimators.model import Candidate, Predictor
from thyroboard.explain.shapley import compute_shap_values
from thyroboard.runtime.parallel import count_workers
from thyroboard.training.fitting import Sample, select_forward
from thyroboard.training.model_selection import estimate_seconds, search_pipelines
from thyroboard.training.recipe import (
    BAYES,
    FORESTS,
    LOGISTIC,
    NEIGHBOURS,
    POLYNOMIAL,
    RBF,
    TREE,
    build_full_grid,
    build_grid,
    build_quick_grid,
)
from thyroboard.training.splits import build_outer_splits
from thyroboard.training.trainer import cross_validate

ROWS, LABELS = make_classification(
    156, 72, n_informative=10, n_redundant=20, flip_y=0.05, random_state=4
)
SAMPLE = Sample(StandardScaler().fit_transform(ROWS), LABELS, np.arange(156), np.zeros(72, int))


def time_forward_selection(count: int = 22) -> None:
    folds = SAMPLE.split_inner_folds(0)
    ours = partial(select_forward, RBF[1], SAMPLE.rows, LABELS, folds, count)
    peer = SequentialFeatureSelector(SVC(), n_features_to_select=count, cv=folds)
    peer_s = measure_seconds(lambda: peer.fit(SAMPLE.rows, LABELS), 1, False)
    print_comparison(
        f"Forward selection of {count}",
        measure_seconds(ours, 1),
        "SequentialFeatureSelector",
        peer_s,
    )
    print("Same features:", sorted(ours()) == list(peer.get_support(indices=True)))


def time_search_over_counts(counts: range = range(1, 16)) -> None:
    """Both use every core."""
    candidates = build_grid(RBF[1:2], [(False, False)], {"forward": counts}, 72)
    pipeline = make_pipeline(SequentialFeatureSelector(SVC(), cv=4), SVC())
    options = {"sequentialfeatureselector__n_features_to_select": list(counts)}
    peer = GridSearchCV(pipeline, options, cv=SAMPLE.split_inner_folds(0), n_jobs=count_workers())
    ours_s = measure_seconds(lambda: search_pipelines(candidates, [SAMPLE], 0, by_accuracy=True), 1)
    peer_s = measure_seconds(lambda: peer.fit(SAMPLE.rows, LABELS), 1, False)
    print_comparison(f"Search over 1 to {counts[-1]} features", ours_s, "GridSearchCV", peer_s)


def time_default_search() -> None:
    candidates, splits = (
        build_quick_grid(156, 72),
        build_outer_splits("folds", LABELS, SAMPLE.patients, 0),
    )
    taken_s = measure_seconds(lambda: cross_validate(candidates, SAMPLE, splits, 0), 1, False)
    print(
        f"Default search, nested: {taken_s:.0f} s; estimated "
        f"{estimate_seconds(candidates, SAMPLE):.0f} s"
    )
    print(
        "Full search, estimated: "
        f"{estimate_seconds(build_full_grid(156, 72), SAMPLE) / 3600:.0f} hours"
    )


def time_shap() -> None:
    others = (POLYNOMIAL[1], NEIGHBOURS[1], BAYES, TREE, FORESTS[2])
    for classifier in (RBF[1], LOGISTIC[1], *others):
        pipeline = search_pipelines([Candidate(classifier=classifier, quantile=True)], [SAMPLE], 0)[
            0
        ].pipeline
        predictor = Predictor(
            pipeline=pipeline, plausible_from=np.zeros(2), background=SAMPLE.rows[:32]
        )
        print(
            f"SHAP, {classifier.text}: "
            f"{measure_seconds(partial(compute_shap_values, predictor, SAMPLE.rows[-1])):.3f} s"
        )


if __name__ == "__main__":
    time_default_search()
    time_shap()
    time_forward_selection()
    time_search_over_counts()
