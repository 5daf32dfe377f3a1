"""Fitted classifiers and their preprocessing as plain numbers, which outlive scikit-learn
versions.

`scores` maps prepared rows to a column a class; the highest wins. Calibration makes probabilities.

Rows hold a float a feature: a category is its index in `Feature.categories`, and a gap is NaN.
"""

from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from thyroboard.schema.assessment import Record
from thyroboard.stats.logistic import compute_softmax


def _parse_float_array(value: Any) -> np.ndarray:
    array = np.asarray(value, float)
    if not np.isfinite(array).all():
        raise ValueError(f"array contains {array[~np.isfinite(array)][0]}; expected finite values")
    return array


def _with_nulls(array: np.ndarray) -> list:
    return np.where(np.isnan(array), np.array(None), array).tolist()


_as_list = PlainSerializer(lambda array: array.tolist())
Floats = Annotated[np.ndarray, PlainValidator(_parse_float_array), _as_list]
Integers = Annotated[
    np.ndarray, PlainValidator(lambda value: np.asarray(value, np.int64)), _as_list
]
FloatsWithGaps = Annotated[
    np.ndarray, PlainValidator(lambda value: np.asarray(value, float)), PlainSerializer(_with_nulls)
]


_BLOCK_CELLS = 2_000_000


def _log_fractions(fractions: np.ndarray) -> np.ndarray:
    return np.log(fractions + 0.01)  # a unanimous vote is not infinite evidence


def _expand_binary_margins(margins: np.ndarray) -> np.ndarray:
    return np.c_[-margins, margins] / 2 if margins.shape[1] == 1 else margins


def compute_squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return ((a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T).clip(0)


def _split_into_blocks(rows: np.ndarray, partners: int) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) * partners // _BLOCK_CELLS + 1)


class Linear(Record):
    kind: Literal["linear"] = "linear"
    weights: Floats
    intercepts: Floats

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        return _expand_binary_margins(rows @ self.weights.T + self.intercepts)


class Perceptron(Record):
    kind: Literal["network"] = "network"
    weights: Floats  # (column, hidden unit)
    biases: Floats
    output: Linear

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        return self.output.compute_scores(np.tanh(rows @ self.weights + self.biases))


class SupportVectors(Record):
    """With more than two classes, each against the rest."""

    kind: Literal["svc"] = "svc"
    kernel: Literal["rbf", "poly"]
    gamma: float
    vectors: Floats
    weights: Floats
    intercepts: Floats

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        blocks = [
            self._compute_kernel(block) @ self.weights.T
            for block in _split_into_blocks(rows, len(self.vectors))
        ]
        return _expand_binary_margins(np.vstack(blocks) + self.intercepts)

    def _compute_kernel(self, rows: np.ndarray) -> np.ndarray:
        if self.kernel == "rbf":
            return np.exp(-self.gamma * compute_squared_distances(rows, self.vectors))
        products = self.gamma * rows @ self.vectors.T
        return products * products * products


class Neighbours(Record):
    kind: Literal["neighbours"] = "neighbours"
    count: int = Field(gt=0)
    rows: Floats
    classes: Floats  # one-hot

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        votes = []
        for block in _split_into_blocks(rows, len(self.rows)):
            distances = compute_squared_distances(block, self.rows)
            reach = np.partition(distances, self.count - 1)[:, self.count - 1, None]
            # All that tie for the last place vote, so the order of the rows does not matter.
            votes.append((distances <= reach * (1 + 1e-9) + 1e-12) @ self.classes)
        fractions = np.vstack(votes)
        return _log_fractions(fractions / fractions.sum(axis=1, keepdims=True))


class Gaussians(Record):
    kind: Literal["gaussians"] = "gaussians"
    means: Floats
    variances: Floats
    priors: Floats

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        misfit = [
            ((rows - m) ** 2 / v).sum(axis=1)
            for m, v in zip(self.means, self.variances, strict=True)
        ]
        joint = (
            np.log(self.priors) - (np.transpose(misfit) + np.log(self.variances).sum(axis=1)) / 2
        )
        return _log_fractions(compute_softmax(joint))


class Trees(Record):
    """The nodes of one tree or many, end to end. A leaf has the feature -1."""

    kind: Literal["trees"] = "trees"
    roots: Integers
    features: Integers
    thresholds: Floats
    children: Integers  # (node, 2)
    shares: Floats  # (node, class)

    @model_validator(mode="after")
    def _validate_tree_indices(self) -> Trees:
        nodes = len(self.shares)
        shapes = (self.features.shape, self.thresholds.shape, self.children.shape, self.shares.ndim)
        if shapes != ((nodes,), (nodes,), (nodes, 2), 2) or self.roots.ndim != 1:
            raise ValueError(
                f"features, thresholds and children have shapes {shapes[:3]}, and shares and roots "
                f"have {shapes[3]} and {self.roots.ndim} dimensions; expected {nodes} nodes, 2, 1"
            )
        onward = (self.children > np.arange(nodes)[:, None]) & (self.children < nodes)
        if (
            not onward[self.features >= 0].all()
            or not 0 <= self.roots.min() <= self.roots.max() < nodes
        ):
            raise ValueError(
                f"children or roots has an index out of order or outside 0 to {nodes - 1}"
            )
        return self

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        from thyroboard.estimators.tree_votes import average_tree_votes

        if self.features.max() >= rows.shape[1]:
            raise ValueError(
                f"features has index {self.features.max()}; rows has {rows.shape[1]} columns"
            )
        # scikit-learn compares in single precision.
        rows = np.ascontiguousarray(rows, np.float32)
        return _log_fractions(
            average_tree_votes(
                rows, self.roots, self.features, self.thresholds, self.children, self.shares
            )
        )


Fitted = Annotated[
    Linear | Perceptron | SupportVectors | Neighbours | Gaussians | Trees,
    Field(discriminator="kind"),
]


OTHER = "(other)"  # the category of values too rare to learn from, or to pass on


class Feature(Record):
    name: str
    title: str
    unit: str = ""
    categories: tuple[str, ...] = ()

    def format_value(self, value: float) -> str:
        if np.isnan(value):
            return "missing"
        number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3g}"
        return self.categories[int(value)] if self.categories else f"{number} {self.unit}".strip()


def encode_rows(table: pd.DataFrame, features: tuple[Feature, ...]) -> np.ndarray:
    """Encode a table's feature columns as numbers. An unknown category becomes NaN."""
    columns = []
    for feature in features:
        cells = table[feature.name]
        if feature.categories:
            codes = {category.casefold(): code for code, category in enumerate(feature.categories)}
            words = (
                cells
                if cells.dtype.kind != "f"
                else cells.map("{:g}".format).mask(cells.isna(), "")
            )
            cells = (
                words.str.casefold().map(codes).fillna(codes.get(OTHER, np.nan)).mask(words == "")
            )
        columns.append(cells.to_numpy(float))
    return np.column_stack(columns)


class Preparation(Record):
    """What the classifier sees: a column for each number, and for each category of the others."""

    sources: Integers  # the feature behind each column
    codes: Integers  # the category that it stands for, or -1
    fills: Floats
    quantiles: Floats  # (column, level), with no levels where the transform is off
    offsets: Floats
    scales: Floats

    def expand_columns(self, rows: np.ndarray) -> np.ndarray:
        values = rows[:, self.sources]
        columns = np.where(self.codes >= 0, values == self.codes, values)
        return np.where(np.isnan(values), self.fills, columns)

    def apply(self, rows: np.ndarray) -> np.ndarray:
        columns = self.expand_columns(rows)
        if self.quantiles.size:
            levels = np.linspace(0, 1, self.quantiles.shape[1])
            for column, marks in zip(columns.T, self.quantiles, strict=True):
                # As in scikit-learn: the middle of a run of ties, but the very ends at the ends.
                middle = (
                    np.interp(column, marks, levels)
                    - np.interp(-column, -marks[::-1], -levels[::-1])
                ) / 2
                column[:] = np.select([column <= marks[0], column >= marks[-1]], [0, 1], middle)
        return (columns - self.offsets) / self.scales

    def take(self, columns: np.ndarray) -> Preparation:
        return Preparation(**{name: values[columns] for name, values in self})


class Calibration(Record):
    slope: float
    biases: Floats

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return compute_softmax(self.slope * scores + self.biases)


class Pipeline(Record):
    preparation: Preparation
    classifier: Fitted
    calibration: Calibration

    @property
    def used(self) -> list[int]:
        """The features that it reads, in the order of their selection."""
        return list(dict.fromkeys(self.preparation.sources.tolist()))

    def predict_probabilities(self, rows: np.ndarray) -> np.ndarray:
        return self.from_prepared(self.preparation.apply(rows))

    def from_prepared(self, columns: np.ndarray) -> np.ndarray:
        return self.calibration.apply(self.classifier.compute_scores(columns))
