"""Lay a model's cases out in two dimensions, and count its held-out errors by subgroup."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from thyroboard.errors import InputError
from thyroboard.estimators.image_models import AnyClassifier, DeepModel, NoduleModel
from thyroboard.estimators.model import TabularModel, TrainedModel
from thyroboard.estimators.serialization import as_classifier
from thyroboard.histology.deep.cohort import load_exemplars
from thyroboard.io.tables import find_column
from thyroboard.registry import find_model
from thyroboard.stats.intervals import estimate_clustered_fraction
from thyroboard.training.links import load_links

CASE, X, Y, GROUP = "case", "x", "y", "patient group"
CLASS, OUTCOME = "true class", "held-out outcome"
RIGHT, WRONG, NOT_HELD_OUT = "right", "wrong", "not held out"
_MAX_Z_SCORE = 4.0  # so that one extreme value does not set an axis
_MAX_LEVELS = 6  # a numeric column with more distinct values is cut into thirds
type ModelArgument = AnyClassifier | str | os.PathLike


@dataclass(frozen=True, eq=False)
class CohortMap:
    """`cases` has the model's held-out cases first, in the order of its results."""

    cases: pd.DataFrame
    project: Callable[[np.ndarray], np.ndarray]  # from `Modality.embed_study` to x and y
    variance_fraction: float  # that the two axes show

    @property
    def attribute_names(self) -> list[str]:
        return [name for name in self.cases if name not in (CASE, X, Y, GROUP)]


def map_cohort(model: ModelArgument) -> pd.DataFrame:
    """Place a classifier's cases on the first two principal components of what it sees.

    Parameters
    ----------
    model : classifier, name or path
        A trained model.

    Returns
    -------
    pandas.DataFrame
        A row for each case, with `case`, `x`, `y`, `true class`, `held-out outcome`, its
        diagnosis, held-out probabilities and features. `x` and `y` are NaN if the model's file
        holds nothing to place the case by.

    Raises
    ------
    InputError
        If `model` cannot be found or read, or is a detector.
    """
    return build_cohort_map(_load_classifier(model)).cases.copy()


def compute_subgroup_errors(model: ModelArgument, column: str = "diagnosis") -> pd.DataFrame:
    """Count a classifier's held-out errors in each subgroup of its cohort.

    Parameters
    ----------
    model : classifier, name or path
        A trained model.
    column : str, default "diagnosis"
        The column of `map_cohort` that defines the subgroups. A number is cut into thirds.

    Returns
    -------
    pandas.DataFrame
        A row for each `subgroup`, with `case_count`, `error_count`, and `error_rate` with its 95%
        interval from `low` to `high`. `majority_error_rate` is the rate of always answering the
        subgroup's commonest class.

    Raises
    ------
    InputError
        If `model` cannot be found or read, is a detector, or has no such column.

    Examples
    --------
    >>> from thyroboard import probing
    >>> probing.compute_subgroup_errors("malignancy")["subgroup"].tolist()
    ['benign', 'malignant']
    """
    cohort = build_cohort_map(_load_classifier(model))
    held_out = cohort.cases[cohort.cases[OUTCOME] != NOT_HELD_OUT]
    name = find_column(held_out[cohort.attribute_names], column)
    if name is None:
        raise InputError("Name the column that defines the subgroups.")
    rows = []
    for subgroup, cases in held_out.groupby(_cut_into_subgroups(held_out[name]), observed=True):
        by_patient = cases[OUTCOME].eq(WRONG).groupby(cases[GROUP]).agg(["sum", "size"])
        rate = estimate_clustered_fraction(*by_patient.to_numpy().T)
        assert rate
        rows.append(
            {
                "subgroup": subgroup,
                "case_count": len(cases),
                "error_count": int(by_patient["sum"].sum()),
                "error_rate": rate.value,
                "low": rate.low,
                "high": rate.high,
                "majority_error_rate": 1 - cases[CLASS].value_counts(normalize=True).max(),
            }
        )
    return pd.DataFrame(rows)


def build_cohort_map(model: AnyClassifier) -> CohortMap:
    # The names are read each time, because they depend on whose home this is.
    cases, project, variance_fraction = _compute_layout(model)
    names = load_links(model).cases
    if isinstance(model, NoduleModel):
        count = len(model.references.labels)
        names = [*names, *(model.references.names or (f"scan {i + 1}" for i in range(count)))]
    return CohortMap(cases.assign(**{CASE: names}), project, variance_fraction)


def _load_classifier(model: ModelArgument) -> AnyClassifier:
    return as_classifier(model if isinstance(model, TrainedModel) else find_model(model))


def _cut_into_subgroups(values: pd.Series) -> pd.Series:
    if values.dtype.kind != "f":
        return values.fillna("unknown")
    if values.nunique() <= _MAX_LEVELS:
        bins = values
    else:
        bins = pd.qcut(values, 3, labels=False, duplicates="drop").fillna(0).mask(values.isna())
    titles = {}
    for key, (low, high) in values.groupby(bins).agg(["min", "max"]).iterrows():
        titles[key] = f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
    order = list(dict.fromkeys([*titles.values(), "unknown"]))
    return pd.Series(pd.Categorical(bins.map(titles).fillna("unknown"), order), values.index)


@functools.lru_cache(8)
def _compute_layout(
    model: AnyClassifier,
) -> tuple[pd.DataFrame, Callable[[np.ndarray], np.ndarray], float]:
    """Return the unnamed cases, the projection and the fraction of the variance that it keeps."""
    cases = _build_case_table(model)
    embeddings, embed = _embed_cases(model)
    known = embeddings[np.isfinite(embeddings).all(axis=1)]
    centre, axes = np.zeros(embeddings.shape[1]), np.zeros((embeddings.shape[1], 2))
    variance_fraction = 0.0
    if len(known):
        centre = known.mean(axis=0)
        _, singular_values, components = np.linalg.svd(known - centre, full_matrices=False)
        axes[:, : len(components[:2])] = components[:2].T
        variances = singular_values**2
        variance_fraction = float(variances[:2].sum() / max(variances.sum(), 1e-12))
    x, y = ((embeddings - centre) @ axes).T
    cases = pd.concat([pd.DataFrame({CASE: "", X: x, Y: y}), cases], axis=1)
    return cases, lambda vector: (embed(vector[None])[0] - centre) @ axes, variance_fraction


def _build_case_table(model: AnyClassifier) -> pd.DataFrame:
    results, classes = model.results, np.array(model.card.classes)
    columns = {
        GROUP: results.patients,
        CLASS: classes[results.labels],
        OUTCOME: np.where(results.calls == results.labels, RIGHT, WRONG),
        "diagnosis": results.diagnoses,
    }
    for index in [1] if len(classes) == 2 else range(len(classes)):
        columns[f"held-out probability of {classes[index]}"] = results.probabilities[:, index]
    if isinstance(model, TabularModel):
        for feature, values in zip(model.card.features, model.results.rows.T, strict=True):
            is_taken = feature.title in (*columns, CASE, X, Y)
            title = f"{feature.title} (feature)" if is_taken else feature.title
            columns[title] = (
                list(map(feature.format_value, values)) if feature.categories else values
            )
    cases = pd.DataFrame(columns)
    if isinstance(model, NoduleModel):
        references = model.references
        names = classes[references.labels]
        training = pd.DataFrame({CLASS: names, OUTCOME: NOT_HELD_OUT, "diagnosis": names})
        cases = pd.concat([cases, training], ignore_index=True)
        if references.boxes and references.test_boxes:
            left, top, right, bottom = np.array(references.test_boxes + references.boxes, float).T
            cases["diameter in pixels"] = np.maximum(right - left, bottom - top)
            cases["depth over width"] = (bottom - top) / (right - left)
    return cases


def _embed_cases(model: AnyClassifier) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return each case's embedding, or NaN, and the function that embeds a new case's vectors."""
    if isinstance(model, TabularModel):
        return _embed_rows(model)
    if isinstance(model, DeepModel):
        return _embed_patches(model)
    references = model.references
    held_out = references.test_embeddings
    if held_out is None:
        held_out = np.full((len(model.results.labels), references.embeddings.shape[1]), np.nan)

    def embed_vectors(vectors: np.ndarray) -> np.ndarray:
        standardized = model.predictor.outlier_detector.standardize_vectors(vectors)
        embeddings = standardized @ references.projection
        return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)

    return np.vstack([held_out, references.embeddings]), embed_vectors


def _embed_rows(model: TabularModel) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    prepare_rows = model.predictor.pipeline.preparation.apply
    prepared = prepare_rows(model.results.rows)
    means, spreads = prepared.mean(axis=0), prepared.std(axis=0).clip(1e-9)

    def embed_rows(rows: np.ndarray) -> np.ndarray:
        return ((prepare_rows(rows) - means) / spreads).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)

    return embed_rows(model.results.rows), embed_rows


def _embed_patches(model: DeepModel) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Embed each case as the mean of its example patches, which an imported model lacks."""
    detector = model.predictor.familiar
    vectors = np.full((len(model.results.labels), len(detector.means)), np.nan)
    if exemplars := load_exemplars(model):
        means = pd.DataFrame(exemplars.vectors, dtype=float).groupby(exemplars.results).mean()
        means = means[means.index >= 0]
        vectors[means.index] = means
    return detector.standardize_vectors(vectors), detector.standardize_vectors
