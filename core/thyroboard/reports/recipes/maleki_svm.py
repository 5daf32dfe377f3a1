"""Maleki 2019: classic PTC or NIFTP, from 32 categories of words in the microscopic description."""

from thyroboard.estimators.model import Candidate, Classifier, PaperFigure
from thyroboard.training.recipe import Example, Preset, Recipe


def _list_cost_candidates(cases: int, width: int) -> list[Candidate]:
    costs = (0.1, 0.3, 1, 3, 10, 30, 100)
    return [
        Candidate(classifier=Classifier(kind="lasso-svm", setting=cost), scale=False)
        for cost in costs
    ]


RECIPE = Recipe(
    name="maleki-svm",
    title="FNA reports: NIFTP or classic PTC (Maleki 2019)",
    modality="report",
    example=Example("reports", "reports.csv", "maleki-svm"),
    question="Classic PTC or NIFTP?",
    presets={
        "negation": Preset(
            "With negation",
            "Thyroboard's own reading of each finding; each patient is held out once.",
            _list_cost_candidates,
            departures=(
                "Denied and doubted findings count as 0, and synonyms that the paper lacks "
                "are read.",
                "It tests as many pairs as it takes to hold out every patient, not all pairs.",
            ),
        ),
        "published": Preset(
            "As published",
            "The paper's 59 phrases on stemmed text, ignoring negation; every pair is held out.",
            _list_cost_candidates,
            by_accuracy=True,
            max_splits=1000,
            departures=("Past 1,000 pairs, only enough are tested to hold out every patient.",),
        ),
    },
    classes={
        "NIFTP": ("EFVPTC", "NIFTP/EFVPTC", "noninvasive EFVPTC"),
        "classic PTC": (
            "cPTC",
            "PTC",
            "classical PTC",
            "classic",
            "classical",
            "conventional PTC",
            "papillary carcinoma",
            "papillary thyroid carcinoma",
            "classic papillary thyroid carcinoma",
        ),
    },
    scheme="leave-one-of-each-class-out",
    reader="thyroboard.reports.features",
    one_finding_rule="pseudoinclusions",
    paper=PaperFigure(
        source="Maleki 2019, on its own 59 reports",
        metrics={"accuracy": 0.7605, "sensitivity": 0.726, "specificity": 0.816, "auc": 0.79},
    ),
    departures=(
        "C is chosen on inner folds of each training set. The paper does not say how it chose.",
        "A case's held-out probabilities are averaged over its pairs, and intervals resample "
        "patients.",
    ),
)
