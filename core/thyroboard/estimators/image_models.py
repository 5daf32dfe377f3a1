"""Trained models that read pixels: the patch and nodule classifiers, and the groove detector.

A classifier's network turns a patch into a map of features, and the map's mean is the patch's
vector. A linear head turns vectors into class scores, so the same head on each cell is an exact
heat map.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from thyroboard.estimators.bands import Bands
from thyroboard.estimators.model import (
    BaseCard,
    HeldOut,
    PaperFigure,
    PatientHashes,
    TabularModel,
    TrainedModel,
    choose_plausible_answers,
)
from thyroboard.estimators.pipeline import Calibration, Floats, Integers
from thyroboard.schema.assessment import Basis, Estimate, Record
from thyroboard.stats.logistic import compute_softmax

TIE = -1
PATCHES_AN_IMAGE = 15  # where they are placed on nuclei


class Patching(Record):
    places: Literal["grid", "nuclei"]
    side_px: int = Field(ge=32, le=1024)
    input_px: int = Field(ge=32, le=1024)  # that a patch is resized to
    mpp: float | None = Field(default=None, ge=0.02, le=20)  # None if the cohort had no scale


class DeepCard(BaseCard):
    network: str
    patching: Patching


class Head(Record):
    weights: Floats  # (feature, class)
    biases: Floats
    pooling: Literal["mean", "vote"]
    plausible_from: Floats  # for each class, the probability from which it cannot be ruled out
    # Of the log of a vote's mean probabilities. A "mean" head has its own in `weights`.
    calibration: Calibration | None = Field(default=None, exclude_if=operator.not_)

    def compute_scores(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.weights + self.biases

    def pool_fields(self, fields: Sequence[np.ndarray]) -> tuple[np.ndarray, int]:
        """Pool each field's (patch, class) scores into the case's probabilities and class."""
        if self.pooling == "mean":
            probabilities = compute_softmax(
                np.mean([scores.mean(axis=0) for scores in fields], axis=0)
            )
            return probabilities, int(probabilities.argmax())
        by_field = np.array([compute_softmax(scores).mean(axis=0) for scores in fields])
        probabilities, votes = by_field.mean(axis=0), np.bincount(by_field.argmax(axis=1))
        if self.calibration:
            probabilities = self.calibration.apply(compute_log_scores(probabilities[None]))[0]
        return probabilities, int(votes.argmax()) if sum(votes == max(votes)) == 1 else TIE

    def choose_answers(self, probabilities: np.ndarray, calls: np.ndarray) -> np.ndarray:
        """Return each case's class, or -1 for uncertain."""
        if self.pooling == "mean":
            return choose_plausible_answers(probabilities, self.plausible_from)
        if self.calibration is None:
            return calls
        # A vote is uncertain unless its class is also the single most probable one.
        is_most_probable = probabilities >= probabilities.max(axis=1, keepdims=True) - 1e-9
        is_confirmed = (is_most_probable.sum(axis=1) == 1) & (probabilities.argmax(axis=1) == calls)
        return np.where(is_confirmed, calls, -1)


def compute_log_scores(probabilities: np.ndarray) -> np.ndarray:
    """Return the logarithms of `probabilities`, finite even where a network saturates."""
    return np.log(probabilities.astype(float).clip(1e-9))


class OutlierDetector(Record):
    """Where the training fields' vectors lie."""

    means: Floats
    spreads: Floats
    farthest: float

    def standardize_vectors(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.means) / self.spreads

    def compute_distances(self, vectors: np.ndarray) -> np.ndarray:
        return np.sqrt((self.standardize_vectors(vectors) ** 2).mean(axis=-1))


_FARTHER_THAN_ANY_BY = 1.25


def fit_outlier_detector(vectors: np.ndarray) -> OutlierDetector:
    count, means, variances = len(vectors), vectors.mean(axis=0), vectors.var(axis=0, dtype=float)
    floor = (
        np.sqrt(variances).mean() / 10 + 1e-9
    )  # or a feature that never fired would decide alone
    # Each field against the others, as a new one will be; against itself it would look too near.
    away = (vectors - means) * count / (count - 1)
    others = (variances * count / (count - 1) - away**2 / count).clip(0)
    distances = np.sqrt(((away / (np.sqrt(others) + floor)) ** 2).mean(axis=1))
    farthest = _FARTHER_THAN_ANY_BY * np.quantile(distances, 0.99)
    return OutlierDetector(means=means, spreads=np.sqrt(variances) + floor, farthest=farthest)


class DeepPredictor(Record):
    head: Head
    familiar: OutlierDetector


class DeepResults(HeldOut):
    winners: Integers  # each case's call, or TIE
    # (truth, call) counts. A head that was fitted to whole cases has none for patches.
    image_counts: Integers
    patch_counts: Integers | None = None
    losses: tuple[tuple[float, float], ...] = ()  # by epoch: training, validation
    trained: tuple[str, ...]  # short digests of the pixels that the final model learned from

    @property
    def calls(self) -> np.ndarray:
        return resolve_ties(self.winners, self.labels, self.probabilities)


def resolve_ties(winners: np.ndarray, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Replace each `TIE` in `winners` with the most probable wrong class."""
    wrong = np.where(np.eye(probabilities.shape[1])[labels], -1, probabilities).argmax(axis=1)
    return np.where(winners == TIE, wrong, winners)


@dataclass(frozen=True, eq=False)
class DeepModel(TrainedModel):
    model_type = "image_classifier"
    card: DeepCard
    predictor: DeepPredictor
    results: DeepResults
    onnx: bytes

    @property
    def feature_extractor(self) -> str:
        return self.card.network

    @property
    def patient_hashes(self) -> PatientHashes | None:
        return self.results.patient_hashes

    @property
    def held_out_answers(self) -> np.ndarray:
        return self.predictor.head.choose_answers(self.results.probabilities, self.results.winners)

    def is_consistent(self) -> bool:
        # The network is checked on first use: loading every model's would take seconds.
        head, detector, results = self.predictor.head, self.predictor.familiar, self.results
        features, classes = len(detector.means), len(self.card.classes)
        tables = (results.image_counts, results.patch_counts)
        return bool(
            results.matches_card(self.card)
            and head.weights.shape == (features, classes)
            and head.biases.shape == head.plausible_from.shape == (classes,)
            and (head.calibration is None or head.calibration.biases.shape == (classes,))
            and (head.calibration is None or 0 <= head.calibration.slope < np.inf)
            and detector.spreads.shape == detector.means.shape == (features,)
            and detector.spreads.min() > 0
            and results.winners.shape == results.labels.shape
            and TIE <= results.winners.min() <= results.winners.max() < classes
            and all(table is None or table.shape == (classes, classes) for table in tables)
        )


class NoduleCard(BaseCard):
    network: str
    caveat: str  # shown beside every answer


class NodulePredictor(Record):
    head: Head
    outlier_detector: OutlierDetector
    bands: Bands  # of the log odds


def compute_residuals(standardized: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Return the root mean square of what the components in `projection` do not explain."""
    return np.sqrt(((standardized - standardized @ projection @ projection.T) ** 2).mean(axis=-1))


class References(Record):
    """The nodules that the model was fitted to, as embeddings. It holds no image."""

    projection: Floats  # (feature, component), from standardized vectors
    max_residual: float  # beyond which a vector is unlike these nodules
    embeddings: Floats  # (nodule, component), each of unit length
    labels: Integers
    # Of a public data set only: each nodule's file stem, and its box in that file.
    names: tuple[str, ...] = ()
    boxes: tuple[tuple[int, int, int, int], ...] = ()
    # The same for the test cases, in the order of the model's results. Only its map reads them.
    test_embeddings: Floats | None = Field(default=None, exclude_if=lambda value: value is None)
    test_boxes: tuple[tuple[int, int, int, int], ...] = Field(default=(), exclude_if=operator.not_)


@dataclass(frozen=True, eq=False)
class NoduleModel(TrainedModel):
    model_type = "nodule_classifier"
    card: NoduleCard
    predictor: NodulePredictor
    results: HeldOut
    onnx: bytes
    references: References

    @property
    def feature_extractor(self) -> str:
        return self.card.network

    @property
    def patient_hashes(self) -> PatientHashes | None:
        return self.results.patient_hashes

    @property
    def held_out_answers(self) -> np.ndarray:
        """Each case's class, or -1 for the intermediate band."""
        benign, malignant = np.log(self.results.probabilities.clip(1e-12)).T
        return np.array([0, -1, 1])[
            np.digitize(malignant - benign, self.predictor.bands.thresholds)
        ]

    def compute_log_odds(self, vectors: np.ndarray) -> np.ndarray:
        scores = self.predictor.head.compute_scores(vectors)
        return scores[..., 1] - scores[..., 0]

    def compute_similarities(self, vector: np.ndarray, *, is_whitened: bool = False) -> np.ndarray:
        """Return the cosine similarity of the network's `vector` to each reference nodule.

        Whitening weighs all components alike, so that only a copy of a scan is similar to it.
        """
        standardized = self.predictor.outlier_detector.standardize_vectors(vector)
        rows = np.vstack([standardized @ self.references.projection, self.references.embeddings])
        if is_whitened:
            rows /= self.references.embeddings.std(axis=0).clip(1e-3)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
        return rows[1:] @ rows[0]

    def find_outliers(self, vectors: np.ndarray) -> np.ndarray:
        """Return whether each vector is far from the training nodules, or off their subspace."""
        detector, references = self.predictor.outlier_detector, self.references
        residuals = compute_residuals(detector.standardize_vectors(vectors), references.projection)
        is_far = detector.compute_distances(vectors) > detector.farthest
        return is_far | (residuals > references.max_residual)

    def is_consistent(self) -> bool:
        head, detector = self.predictor.head, self.predictor.outlier_detector
        references, feature_count = self.references, len(detector.means)
        reference_count, component_count = references.embeddings.shape
        test_embeddings = references.test_embeddings
        test_shape = (len(self.results.labels), component_count)
        return bool(
            self.results.matches_card(self.card)
            and self.predictor.bands.is_consistent()
            and head.weights.shape == (feature_count, len(self.card.classes)) == (feature_count, 2)
            and head.biases.shape == (2,)
            and detector.spreads.shape == detector.means.shape == (feature_count,)
            and detector.spreads.min() > 0
            and references.projection.shape == (feature_count, component_count)
            and references.labels.shape == (reference_count,)
            and set(references.labels) <= {0, 1}
            and len(references.names) == len(references.boxes) in (0, reference_count)
            and len(references.test_boxes) in (0, test_shape[0])
            and (test_embeddings is None or test_embeddings.shape == test_shape)
        )


FieldClassifier = TabularModel | DeepModel  # what can be applied to microscope fields
AnyClassifier = FieldClassifier | NoduleModel


FIGURES = {
    "map_50": "mAP 0.5",
    "map_50_95": "mAP 0.5:0.95",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}


class DetectorCard(Record):
    format: Literal[1] = 1
    modality: str
    name: str
    question: str = "Which nuclei are grooved?"
    recipe: str
    preset: str
    basis: Basis
    trained_on: str  # the date
    software: str
    seed: int
    encoder: str
    mpp: float = Field(ge=0.1, le=2)  # that it works at
    confidence: float = Field(gt=0, lt=1)  # from which a box counts; the best for F1
    best_epoch: int
    unit: str  # what was split: slide or field
    fields: tuple[int, int]  # to train on, and to validate on
    grooves: tuple[int, int]
    # Without a test split, `metrics` are from the validation fields.
    test_fields: int = Field(default=0, ge=0, exclude_if=operator.not_)
    test_grooves: int = Field(default=0, ge=0, exclude_if=operator.not_)
    metrics: dict[str, Estimate]
    paper: PaperFigure | None = None
    departures: tuple[str, ...] = ()

    def describe_metrics(self) -> str:
        """Return a sentence that says which fields `metrics` are from."""
        if self.test_fields:
            return (
                f"On {self.test_fields:,} test fields with {self.test_grooves:,} grooves, which "
                "chose neither the weights, the epoch nor the threshold."
            )
        return (
            f"On {self.fields[1]:,} validation fields, which also chose the epoch and the "
            "threshold, so new slides will do worse. Train it again to get test figures."
        )


class Epoch(Record):
    object_loss: float
    box_loss: float
    validation_object_loss: float
    validation_box_loss: float
    precision: float
    recall: float
    f1: float
    map_50: float
    map_50_95: float


class History(Record):
    epochs: tuple[Epoch, ...] = Field(min_length=1)
    # Short digests of the fields' pixels, by which a later trial knows that it has seen one.
    trained: tuple[str, ...]
    validated: tuple[str, ...]
    patient_hashes: PatientHashes | None = Field(default=None, exclude_if=operator.not_)


@dataclass(frozen=True, eq=False)
class Detector(TrainedModel):
    model_type = "detector"
    card: DetectorCard
    history: History
    onnx: bytes

    @property
    def feature_extractor(self) -> str:
        return self.card.encoder

    @property
    def patient_hashes(self) -> PatientHashes | None:
        return self.history.patient_hashes

    def is_consistent(self) -> bool:
        from thyroboard.estimators.onnx_inference import load_network  # slow to import

        maps = load_network(self.onnx)(np.zeros((1, 32, 48, 3), np.uint8))
        return maps.shape == (1, 8, 12, 5) and set(FIGURES) <= self.card.metrics.keys()
