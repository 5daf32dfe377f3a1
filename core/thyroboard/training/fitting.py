"""Fit candidate pipelines with scikit-learn, sharing their common steps, and keep only numbers."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import chi2
from sklearn.linear_model import LogisticRegression, lasso_path
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from thyroboard.estimators.model import Candidate, Classifier
from thyroboard.estimators.pipeline import (
    Fitted,
    Gaussians,
    Linear,
    Neighbours,
    Perceptron,
    Preparation,
    SupportVectors,
    Trees,
    compute_squared_distances,
)
from thyroboard.training.splits import Split, split_stratified

MAX_SVC_STEPS = 200_000  # on unscaled features the solver may otherwise never stop

# A candidate that has not converged is simply judged by how it does.
warnings.filterwarnings("ignore", category=ConvergenceWarning)


def fit_classifier(
    classifier: Classifier, columns: np.ndarray, labels: np.ndarray, seed: int
) -> Fitted:
    """Fit `classifier`. `labels` must contain every class index from 0."""
    setting = classifier.setting
    match classifier.kind:
        case "rbf" | "poly":
            return _fit_support_vectors(classifier.kind, setting, columns, labels)
        case "neighbours":
            one_hot = np.eye(labels.max() + 1)[labels]
            return Neighbours(count=min(int(setting), len(labels)), rows=columns, classes=one_hot)
        case "bayes":
            with np.errstate(all="ignore"):
                bayes = GaussianNB().fit(columns, labels)
            return Gaussians(
                means=bayes.theta_, variances=bayes.var_.clip(1e-30), priors=bayes.class_prior_
            )
        case "tree":
            return _extract_trees([DecisionTreeClassifier(random_state=seed).fit(columns, labels)])
        case "forest":
            return _extract_trees(
                RandomForestClassifier(int(setting), random_state=seed)
                .fit(columns, labels)
                .estimators_
            )
        case "network":
            network = MLPClassifier(
                (int(setting),), "tanh", solver="lbfgs", alpha=0.5, max_iter=100, random_state=seed
            ).fit(columns, labels)
            output = Linear(weights=network.coefs_[1].T, intercepts=network.intercepts_[1])
            return Perceptron(
                weights=network.coefs_[0], biases=network.intercepts_[0], output=output
            )
        case "linear-svm":
            linear = LinearSVC(loss="hinge", C=setting, random_state=seed)
        case "logistic":
            linear = LogisticRegression(alpha=1 / setting, max_iter=300)
        case "lasso-svm":
            linear = LinearSVC(penalty="l1", C=setting, random_state=seed)
    linear.fit(columns, labels)
    return Linear(weights=linear.coef_, intercepts=linear.intercept_)


def compute_default_gamma(columns: np.ndarray) -> float:
    """scikit-learn's `gamma="scale"`."""
    variance = columns.var()
    return 1 / (columns.shape[1] * variance) if variance > 0 else 1.0


def _fit_support_vectors(
    kernel: Any, cost: float, columns: np.ndarray, labels: np.ndarray
) -> SupportVectors:
    gamma = compute_default_gamma(columns)
    targets = [1] if labels.max() == 1 else range(labels.max() + 1)
    weights, intercepts = np.zeros((len(targets), len(labels))), np.zeros(len(targets))
    for row, target in enumerate(targets):
        svc = SVC(C=cost, kernel=kernel, gamma=gamma, max_iter=MAX_SVC_STEPS).fit(
            columns, labels == target
        )
        weights[row, svc.support_], intercepts[row] = svc.dual_coef_[0], svc.intercept_[0]
    support = weights.any(axis=0)
    return SupportVectors(
        kernel=kernel,
        gamma=gamma,
        vectors=columns[support],
        weights=weights[:, support],
        intercepts=intercepts,
    )


def _extract_trees(estimators: list[Any]) -> Trees:
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    return Trees(
        roots=roots,
        features=np.concatenate([tree.feature.clip(-1) for tree in trees]),
        thresholds=np.concatenate([tree.threshold for tree in trees]),
        children=np.vstack(
            [
                np.c_[tree.children_left, tree.children_right] + root
                for tree, root in zip(trees, roots, strict=True)
            ]
        ),
        shares=np.vstack([tree.value[:, 0] for tree in trees]),
    )


def select_forward(
    classifier: Classifier,
    columns: np.ndarray,
    labels: np.ndarray,
    folds: list[Split],
    count: int,
    seed: int = 0,
) -> np.ndarray:
    """Return the first `count` columns selected by mean accuracy. A tie goes to the first.

    The best few are a prefix of the best many, so one path serves every count in a search.
    """
    accuracy = _build_accuracy_function(classifier, labels, seed)
    chosen: list[int] = []
    # Last round's accuracies. They only order the work: likely winners first, and hard folds first.
    previous = np.zeros((columns.shape[1], len(folds)))
    with config_context(assume_finite=True, skip_parameter_validation=True):
        while len(chosen) < min(count, columns.shape[1]):
            best, min_errors, fold_order = -1, np.inf, np.argsort(previous.mean(axis=0))
            for column in np.argsort(-previous.mean(axis=1), kind="stable").tolist():
                if column in chosen:
                    continue
                trial, errors = columns[:, sorted([*chosen, column])], 0.0
                to_beat = min_errors + (1e-9 if column < best else -1e-9)
                for fold in fold_order:
                    if errors > to_beat:  # it cannot win even if the other folds are perfect
                        break
                    previous[column, fold] = accuracy(trial, *folds[fold])
                    errors += 1 - previous[column, fold]
                if errors <= to_beat:
                    best, min_errors = column, errors
            chosen.append(best)
    return np.array(chosen)


def _build_accuracy_function(
    classifier: Classifier, labels: np.ndarray, seed: int
) -> Callable[[np.ndarray, np.ndarray, np.ndarray], float]:
    def score_any_classifier(columns: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
        fitted = fit_classifier(classifier, columns[train], labels[train], seed)
        return float((fitted.compute_scores(columns[test]).argmax(axis=1) == labels[test]).mean())

    svc = SVC(C=classifier.setting, kernel="precomputed", max_iter=MAX_SVC_STEPS)

    def score_binary_rbf(columns: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
        # One vectorised kernel serves fitting and testing; libsvm would compute it pair by pair.
        known = columns[train]
        kernel = np.exp(-compute_default_gamma(known) * compute_squared_distances(columns, known))
        svc.fit(kernel[train], labels[train])
        margins = kernel[test][:, svc.support_] @ svc.dual_coef_[0] + svc.intercept_[0]
        return float(((margins > 0) == labels[test]).mean())

    return (
        score_binary_rbf if classifier.kind == "rbf" and labels.max() == 1 else score_any_classifier
    )


QUANTILES = 50
INNER_FOLDS = 4


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    category_counts: np.ndarray  # of each feature; 0 for a number

    def take(self, indices: np.ndarray) -> Sample:
        return Sample(
            self.rows[indices], self.labels[indices], self.patients[indices], self.category_counts
        )

    def split_inner_folds(self, seed: int) -> list[Split]:
        return split_stratified(self.labels, self.patients, INNER_FOLDS, seed)

    @property
    def width(self) -> int:
        """How many columns a classifier sees."""
        return len(_list_encoded_columns(self.category_counts))


def get_family_key(candidate: Candidate) -> tuple[object, ...]:
    """Candidates of one family share their preparation and their order of features."""
    selector = candidate.classifier if candidate.selection == "forward" else None
    return candidate.quantile, candidate.scale, candidate.selection, selector


def fit_family(
    candidates: list[Candidate], sample: Sample, seed: int
) -> list[tuple[Preparation, Fitted]]:
    first = candidates[0]
    preparation = fit_preparation(first, sample)
    columns = preparation.apply(sample.rows)
    order = np.arange(columns.shape[1])
    if first.selection == "chi2":
        with np.errstate(invalid="ignore"):
            order = np.argsort(
                -np.nan_to_num(chi2(columns.clip(0), sample.labels)[0]), kind="stable"
            )
    elif first.selection == "lasso":
        order = _rank_by_lasso(
            columns, sample.labels, max(candidate.count for candidate in candidates)
        )
    elif first.selection == "forward":
        max_count = max(candidate.count for candidate in candidates)
        order = select_forward(
            first.classifier,
            columns,
            sample.labels,
            sample.split_inner_folds(seed),
            max_count,
            seed,
        )
    fitted = []
    for candidate in candidates:
        kept = order[: candidate.count or None]
        classifier = fit_classifier(candidate.classifier, columns[:, kept], sample.labels, seed)
        fitted.append((preparation.take(kept), classifier))
    return fitted


def fit_preparation(candidate: Candidate, sample: Sample) -> Preparation:
    """Gaps take the median, or a category's share. χ² and LASSO use min-max, not scaling."""
    sources, codes = _list_encoded_columns(sample.category_counts).T
    values = np.ma.masked_invalid(sample.rows[:, sources])
    fills = np.where(
        codes < 0, np.ma.median(values, axis=0).filled(0), (values == codes).mean(axis=0).filled(0)
    )
    plain = Preparation(
        sources=sources,
        codes=codes,
        fills=fills,
        quantiles=np.empty((len(sources), 0)),
        offsets=np.zeros(len(sources)),
        scales=np.ones(len(sources)),
    )
    if candidate.quantile:
        levels = np.linspace(0, 1, min(QUANTILES, len(sample.rows)))
        quantiles = np.quantile(
            plain.expand_columns(sample.rows), levels, 0, method="averaged_inverted_cdf"
        )
        plain = plain.model_copy(update={"quantiles": quantiles.T})
    columns = plain.apply(sample.rows)
    if candidate.selection in ("chi2", "lasso"):
        offsets, scales = columns.min(axis=0), np.ptp(columns, axis=0)
    elif candidate.scale:
        offsets, scales = columns.mean(axis=0), columns.std(axis=0)
    else:
        return plain
    return plain.model_copy(
        update={"offsets": offsets, "scales": np.where(np.ptp(columns, axis=0) > 0, scales, 1)}
    )


def _rank_by_lasso(columns: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Ease the penalty until `count` columns are in the model, and rank them by weight there."""
    targets = np.eye(labels.max() + 1)[labels].T[int(labels.max() == 1) :]
    sizes = sum(
        abs(
            lasso_path(
                columns - columns.mean(axis=0), own - own.mean(), eps=0.01, alphas=30, tol=1e-3
            )[1]
        )
        for own in targets
    )
    enough = np.count_nonzero(sizes, axis=0) >= count
    return np.argsort(-np.asarray(sizes)[:, enough.argmax() if enough.any() else -1], kind="stable")


def _list_encoded_columns(category_counts: np.ndarray) -> np.ndarray:
    """Return (feature, category or -1) for each column. Two categories share one column."""
    return np.array(
        [
            (feature, code)
            for feature, count in enumerate(category_counts.tolist())
            for code in ([-1] if count == 0 else [1] if count == 2 else range(count))
        ]
    )
