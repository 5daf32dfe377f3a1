import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shap

from tests import tables
from thyroboard import histology
from thyroboard.estimators.model import Candidate, Predictor
from thyroboard.explain.shapley import compute_shap_values, predict_case
from thyroboard.registry import find_model
from thyroboard.synthetic.histology import EXAMPLES
from thyroboard.training.model_selection import search_pipelines
from thyroboard.training.recipe import BAYES, FORESTS, LOGISTIC, NEIGHBOURS, POLYNOMIAL, RBF, TREE

CLASSIFIERS = [
    RBF[1],
    POLYNOMIAL[1],
    LOGISTIC[1],
    NEIGHBOURS[1],
    BAYES,
    TREE,
    FORESTS[0],
]


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c")])
@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda classifier: classifier.kind)
def test_values_add_up_and_match_the_shap_librarys_exact_ones(classifier, classes, tmp_path):
    dataset = tables.build_table_dataset(tables.generate_clinic_table(60, classes), tmp_path)
    sample = dataset.sample(dataset.list_features())
    candidate = Candidate(classifier=classifier, quantile=True, selection="chi2", count=5)
    pipeline = search_pipelines([candidate], [sample], 0)[0].pipeline
    predictor = Predictor(
        pipeline=pipeline, plausible_from=np.zeros(len(classes)), background=sample.rows[:32]
    )
    row = sample.rows[np.isnan(sample.rows).any(axis=1)][-1]
    base, values = compute_shap_values(predictor, row)
    np.testing.assert_allclose(
        base + values.sum(axis=0), pipeline.predict_probabilities(row[None])[0], atol=1e-12
    )
    peer = shap.KernelExplainer(
        pipeline.predict_probabilities, predictor.background
    )  # exact at four features
    np.testing.assert_allclose(values, peer.shap_values(row, l1_reg=False, silent=True), atol=0.015)


def test_a_model_declines_what_is_unlike_its_training_cases(clinic_model):
    assert all(predict_case(clinic_model, row).answer for row in clinic_model.results.rows)
    row = np.array([50, 19.5, 1, 0])
    assert predict_case(clinic_model, row).reason is None
    assert "size_mm" in predict_case(clinic_model, row * [1, 10, 1, 1]).reason
    assert predict_case(clinic_model, np.full(4, np.nan)).answer is None
    answers = [
        predict_case(clinic_model, np.array([50, size, 1, 0])).answer for size in range(12, 28)
    ]
    assert list(dict.fromkeys(answers)) == ["benign", "uncertain", "malignant"]


def test_the_bundled_model_answers_for_generated_examples_only():
    model = find_model("generated-nuclei")
    for name, answer in (("bland", "not PTC-like"), ("papillary", "PTC-like")):
        prediction = histology.assess(EXAMPLES[name].build_source(), model=model).predictions[0]
        assert (prediction.answer, prediction.basis) == (answer, "generated")
        explanation = prediction.explanation
        assert explanation.base + sum(explanation.contributions.values()) == pytest.approx(
            prediction.probabilities["PTC-like"]
        )
    declined, score = histology.assess(
        EXAMPLES["papillary"].build_source().rgb, 0.25, model=model
    ).predictions[:2]
    assert (declined.answer, declined.probabilities, declined.explanation) == (None, None, None)
    assert "real patient" in declined.reason
    assert score.answer == "PTC-like"


def test_a_model_declines_nuclei_from_another_segmenter(florid):
    assessment = histology.assess(
        florid.source, nuclei=florid.labels, model=find_model("generated-nuclei")
    )
    assert "another segmenter" in assessment.predictions[0].reason


def test_values_are_deterministic_across_threads_and_keep_the_global_random_state(clinic_model):
    predictor, row = clinic_model.predictor, clinic_model.results.rows[0]
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: compute_shap_values(predictor, row, 1)[1], range(8))
    np.testing.assert_array_equal(others, [first] * 7)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
