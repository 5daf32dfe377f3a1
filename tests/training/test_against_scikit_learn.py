from typing import get_args

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, SequentialFeatureSelector, chi2
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from thyroboard.estimators.model import Candidate, Classifier
from thyroboard.stats.metrics import compute_predictive_values, compute_roc_curve, estimate_metrics
from thyroboard.training.fitting import Sample, fit_classifier, fit_family, select_forward
from thyroboard.training.splits import split_stratified

PEERS = {
    Classifier(kind="rbf", setting=2): OneVsRestClassifier(SVC(C=2)),
    Classifier(kind="poly", setting=0.5): OneVsRestClassifier(SVC(C=0.5, kernel="poly")),
    Classifier(kind="logistic"): LogisticRegression(),
    Classifier(kind="neighbours", setting=5): KNeighborsClassifier(5),
    Classifier(kind="bayes"): GaussianNB(),
    Classifier(kind="tree"): DecisionTreeClassifier(random_state=0),
    Classifier(kind="forest", setting=20): RandomForestClassifier(20, random_state=0),
    Classifier(kind="linear-svm"): LinearSVC(loss="hinge", random_state=0),
    Classifier(kind="lasso-svm", setting=0.3): LinearSVC(penalty="l1", C=0.3, random_state=0),
    Classifier(kind="network", setting=12): MLPClassifier(
        (12,), "tanh", solver="lbfgs", alpha=0.5, max_iter=100, random_state=0
    ),
}


def test_every_kind_of_classifier_has_a_peer():
    kinds = get_args(Classifier.model_fields["kind"].annotation)
    assert {classifier.kind for classifier in PEERS} == set(kinds)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("classifier", PEERS, ids=lambda classifier: classifier.kind)
def test_stored_numbers_reproduce_the_classifier(classifier, classes):
    rows, labels = make_classification(160, 8, n_informative=4, n_classes=classes, random_state=0)
    scores = fit_classifier(classifier, rows[:100], labels[:100], 0).compute_scores(rows[100:])
    peer = PEERS[classifier].fit(rows[:100], labels[:100])
    if hasattr(peer, "decision_function"):
        margins = scores[:, 1] - scores[:, 0] if classes == 2 else scores
        np.testing.assert_allclose(margins, peer.decision_function(rows[100:]), atol=1e-8)
    elif classifier.kind == "network":
        np.testing.assert_allclose(
            softmax(scores, axis=1), peer.predict_proba(rows[100:]), atol=1e-8
        )
    else:
        np.testing.assert_allclose(np.exp(scores) - 0.01, peer.predict_proba(rows[100:]), atol=1e-8)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"quantile": True}, [QuantileTransformer(n_quantiles=50), StandardScaler()]),
        ({"scale": False}, []),
        ({"selection": "chi2", "count": 3}, [MinMaxScaler(), SelectKBest(chi2, k=3)]),
    ],
)
def test_preparation(options, steps):
    rows, labels = make_classification(160, 8, random_state=1)
    rows[::7, 2], rows[:, 3] = np.nan, rows[:, 3].round()
    candidate = Candidate(classifier=Classifier(kind="bayes"), **options)
    ((preparation, _),) = fit_family(
        [candidate], Sample(rows[:100], labels[:100], np.arange(100), np.zeros(8, int)), 0
    )
    peer = make_pipeline(SimpleImputer(strategy="median"), *steps).fit(rows[:100], labels[:100])
    in_order = preparation.apply(rows[100:])[:, np.argsort(preparation.sources)]
    np.testing.assert_allclose(in_order, peer.transform(rows[100:]), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "peer"), [("rbf", SVC()), ("logistic", LogisticRegression())])
def test_forward_selection_picks_the_same_features(kind, peer, seed):
    rows, labels = make_classification(90, 12, n_informative=5, flip_y=0.1, random_state=seed)
    folds = split_stratified(labels, np.arange(90), 4, seed)
    path = select_forward(Classifier(kind=kind), rows, labels, folds, 4)
    expected = SequentialFeatureSelector(peer, n_features_to_select=4, cv=folds).fit(rows, labels)
    assert sorted(path) == list(expected.get_support(indices=True))


@pytest.mark.parametrize("classes", [2, 3])
def test_metrics(classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, classes, 200)
    votes = rng.integers(1, 6, (200, classes)) + 2 * np.eye(classes)[labels]
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    calls, found = (
        probabilities.argmax(axis=1),
        estimate_metrics(labels, probabilities, np.arange(200)),
    )
    assert found["accuracy"].value == pytest.approx(metrics.accuracy_score(labels, calls))
    assert found["kappa"].value == pytest.approx(metrics.cohen_kappa_score(labels, calls))
    scores = probabilities[:, 1] if classes == 2 else probabilities
    assert found["auc"].value == pytest.approx(
        metrics.roc_auc_score(labels, scores, multi_class="ovr")
    )
    expected = metrics.roc_curve(labels == 1, probabilities[:, 1], drop_intermediate=False)[:2]
    np.testing.assert_allclose(compute_roc_curve(labels == 1, probabilities[:, 1]), expected)


def test_intervals_count_patients_not_rows():
    labels, right = np.arange(100) % 2, np.arange(100) < 80
    probabilities = np.eye(2)[np.where(right, labels, 1 - labels)]
    accuracy = estimate_metrics(
        labels.repeat(5), probabilities.repeat(5, axis=0), np.arange(100).repeat(5)
    )["accuracy"]
    assert accuracy.high - accuracy.low == pytest.approx(
        2 * 1.96 * np.sqrt(0.8 * 0.2 / 100), rel=0.1
    )
    perfect = estimate_metrics(labels[:10], np.eye(2)[labels[:10]], np.arange(10))
    assert perfect["accuracy"].low == pytest.approx(0.7225, abs=1e-3)  # Wilson, 10 of 10


def test_predictive_values():
    assert compute_predictive_values(0.9, 0.8, 0.1) == pytest.approx((9 / 27, 72 / 73))
    assert compute_predictive_values(0, 1, 0.1)[0] is None
