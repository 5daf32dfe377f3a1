"""The interface of trained models, and the tabular model with its out-of-distribution check."""

import operator
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from thyroboard.estimators.pipeline import Feature, Floats, FloatsWithGaps, Integers, Pipeline
from thyroboard.schema.assessment import Basis, Estimate, Record

FORMAT = 1
UNCERTAIN = "uncertain"
DIGEST_LENGTH = 12  # of the image digests that identify a model's training images
ModelType = Literal["tabular", "image_classifier", "nodule_classifier", "detector"]


class PatientHashes(Record):
    """The leading bits of the SHA-256 of each training patient's identifier, in numeric order."""

    bit_count: int = Field(ge=1, le=62)
    prefixes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class TrainedModel(ABC):
    """A model of any type. Its type does not depend on the modality in its card."""

    model_type: ClassVar[ModelType]
    card: Record
    digest: str = field(default="", kw_only=True)  # SHA-256 of the serialized parts

    @property
    @abstractmethod
    def feature_extractor(self) -> str:
        """The feature version or network that it was trained with; "" for a user's own table."""

    @property
    @abstractmethod
    def patient_hashes(self) -> PatientHashes | None:
        """The record of its training patients; None if it has none."""

    @abstractmethod
    def is_consistent(self) -> bool:
        """Return whether the stored arrays have matching shapes and valid indices."""


class Classifier(Record):
    kind: Literal[
        "rbf",
        "poly",
        "neighbours",
        "bayes",
        "tree",
        "logistic",
        "forest",
        "lasso-svm",
        "linear-svm",
        "network",
    ]
    setting: float = Field(default=1.0, gt=0, le=1000)  # C, neighbours, trees or hidden units

    @property
    def text(self) -> str:
        return {
            "rbf": "SVC (RBF, C {:g})",
            "poly": "SVC (polynomial, C {:g})",
            "neighbours": "{:g} nearest neighbours",
            "bayes": "Gaussian naive Bayes",
            "tree": "Decision tree",
            "logistic": "Logistic regression (C {:g})",
            "forest": "Random forest ({:g} trees)",
            "lasso-svm": "Linear SVM (L1, C {:g})",
            "linear-svm": "Linear SVM (C {:g})",
            "network": "Network ({:g} tanh units)",
        }[self.kind].format(self.setting)


class Candidate(Record):
    """One point of a search."""

    classifier: Classifier
    quantile: bool = False
    scale: bool = True
    selection: Literal["none", "chi2", "forward", "lasso"] = "none"
    count: int = Field(default=0, ge=0)

    @property
    def text(self) -> str:
        chosen = {
            "none": "all features",
            "chi2": "{} by χ²",
            "forward": "{} by forward selection",
            "lasso": "{} by LASSO",
        }
        steps = ["quantiles"] * self.quantile + ["scaling"] * self.scale
        return "; ".join([self.classifier.text, chosen[self.selection].format(self.count), *steps])


class PaperFigure(Record):
    source: str
    metrics: dict[str, float]


class BaseCard(Record):
    format: Literal[1] = 1
    name: str
    question: str
    recipe: str
    preset: str
    modality: str
    basis: Basis
    trained_on: str  # the date
    software: str
    seed: int
    classes: tuple[str, ...] = Field(min_length=2)  # of two, the second is the positive one
    unit: str  # what one case is: nodule, image or row
    patients: int | None  # None where they were not identified
    columns: dict[str, str] = {}  # which of the training table held the diagnosis and patient
    metrics: dict[str, Estimate]
    paper: PaperFigure | None = None
    departures: tuple[str, ...] = ()


class TabularCard(BaseCard):
    measured_by: str  # the segmenter and feature version, or "" for a user's own table
    features: tuple[Feature, ...]
    chosen: Candidate


def choose_plausible_answers(probabilities: np.ndarray, plausible_from: np.ndarray) -> np.ndarray:
    """Return each row's class, or -1 where more than one is plausible."""
    alone = (probabilities >= plausible_from).sum(axis=1) == 1
    return np.where(alone, probabilities.argmax(axis=1), -1)


class Predictor(Record):
    pipeline: Pipeline
    plausible_from: Floats  # for each class, the probability from which it cannot be ruled out
    background: FloatsWithGaps  # rows that SHAP compares with

    def choose_answers(self, probabilities: np.ndarray) -> np.ndarray:
        return choose_plausible_answers(probabilities, self.plausible_from)


class Ranked(Record):
    candidate: Candidate
    accuracy: float
    auc: float
    folds_won: int


class FoldChoice(Record):
    candidate: Candidate
    features: tuple[int, ...]


class HeldOut(Record):
    """A row a case. Patients are numbered, never named."""

    labels: Integers
    patients: Integers
    diagnoses: tuple[str, ...]
    folds: Integers
    probabilities: Floats
    names: tuple[str, ...] = ()  # of generated or public cases only
    patient_hashes: PatientHashes | None = Field(default=None, exclude_if=operator.not_)

    @property
    def calls(self) -> np.ndarray:
        """The class that each case is scored on."""
        return self.probabilities.argmax(axis=1)

    def matches_card(self, card: BaseCard) -> bool:
        """Return whether every column has one entry per case, and the card has every metric."""
        case_count, class_count = len(self.labels), len(card.classes)
        return (
            self.probabilities.shape == (case_count, class_count)
            and self.patients.shape == self.folds.shape == (len(self.diagnoses),) == (case_count,)
            and len(self.names) in (0, case_count)
            and set(self.labels) == set(range(class_count))
            and {"accuracy", "majority_accuracy", "auc", "kappa"} <= card.metrics.keys()
        )


class TabularResults(HeldOut):
    rows: FloatsWithGaps
    choices: tuple[FoldChoice, ...]
    leaderboard: tuple[Ranked, ...]
    explained: Integers  # the cases that `shap` covers
    shap: Floats  # (case, feature, class), of the final model


@dataclass(frozen=True, eq=False)
class TabularModel(TrainedModel):
    model_type = "tabular"
    card: TabularCard
    predictor: Predictor
    results: TabularResults

    @property
    def feature_extractor(self) -> str:
        return self.card.measured_by

    @property
    def patient_hashes(self) -> PatientHashes | None:
        return self.results.patient_hashes

    @property
    def held_out_answers(self) -> np.ndarray:
        return self.predictor.choose_answers(self.results.probabilities)

    def is_consistent(self) -> bool:
        card, predictor, results = self.card, self.predictor, self.results
        cases, features, classes = len(results.labels), len(card.features), len(card.classes)
        with np.errstate(all="ignore"):
            outputs = predictor.pipeline.predict_probabilities(predictor.background)
        every_row = np.vstack([results.rows, predictor.background])
        codes = [
            (np.nan_to_num(every_row[:, i]), len(feature.categories))
            for i, feature in enumerate(card.features)
            if feature.categories
        ]
        indices = [
            (results.explained, cases),
            (results.folds, len(results.choices)),
        ]
        indices += [
            (np.array(used), features)
            for used in (predictor.pipeline.used, *(c.features for c in results.choices))
        ]
        return bool(
            results.matches_card(card)
            and outputs.shape[1:] == predictor.plausible_from.shape == (classes,)
            and np.isfinite(outputs).all()
            and not np.isinf(every_row).any()
            and results.rows.shape == (cases, features)
            and results.shap.shape == (len(results.explained), features, classes)
            and all(0 <= values.min() <= values.max() < size for values, size in indices + codes)
        )


_FARTHER_THAN_ANY_BY = 1.5
_RANGES_BEYOND = 1.0


def compute_z_scores(model: TabularModel, rows: np.ndarray) -> np.ndarray:
    """Return each value's distance from the training mean, in SDs, or NaN if undefined."""
    training = model.results.rows
    numeric = np.array([not feature.categories for feature in model.card.features])
    spread = np.where(numeric, np.nanstd(training, axis=0), np.nan)
    return (rows - np.nanmean(training, axis=0)) / np.where(spread > 0, spread, np.nan)


def check_distribution(model: TabularModel, rows: np.ndarray) -> list[str | None]:
    """Return for each row the reason why it is out of distribution, or None."""
    features, used = model.card.features, model.predictor.pipeline.used
    known, scores = (compute_z_scores(model, table) for table in (model.results.rows, rows))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all-NaN slices
        low, high = np.nanmin(known, axis=0), np.nanmax(known, axis=0)
        limit = _FARTHER_THAN_ANY_BY**2 * np.nanquantile(np.nanmean(known**2, axis=1), 0.99)
        far = np.nanmean(scores**2, axis=1) > limit
    # Far as a whole, or far beyond the training range in any feature that it reads.
    beyond = np.nan_to_num(np.maximum(low - scores, scores - high) / (high - low))
    far |= (beyond[:, used] > _RANGES_BEYOND).any(axis=1)
    max_gaps = max(np.isnan(model.results.rows[:, used]).mean(axis=1).max(), 0.5)
    reasons: list[str | None] = []
    for row, is_far, score in zip(rows, far, np.nan_to_num(abs(scores)), strict=True):
        if np.isnan(row[used]).mean() > max_gaps:
            reasons.append("Most of the features that this model needs are missing.")
        elif is_far:
            oddest = " and ".join(f"“{features[i].title}”" for i in np.argsort(-score)[:2])
            reasons.append(
                f"This is unlike the cases that the model learned from, most of all in {oddest}. "
                "Use a model trained on your own laboratory's cases."
            )
        else:
            reasons.append(None)
    return reasons
