"""Search for the smallest changes of a case that give it another answer."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from thyroboard.estimators.model import UNCERTAIN, TabularModel, check_distribution
from thyroboard.estimators.pipeline import OTHER
from thyroboard.schema.assessment import Counterfactual

MAX_FEATURE_CHANGES = 6
_MAX_SEARCHED_FEATURES = 40
_GRID_SIZE = 41
_BEAM_WIDTH = 4
# Maps (row, class) probabilities to each row's answer.
type AnswerFunction = Callable[[np.ndarray], np.ndarray]


class FeatureEdit(NamedTuple):
    answer: str
    row: np.ndarray  # the case after the change


def search_feature_edits(
    model: TabularModel, row: np.ndarray, name_answers: AnswerFunction | None = None
) -> list[FeatureEdit]:
    """Return the smallest edit of `row` that a beam search finds for each other answer.

    An edit is smaller if it changes fewer features and, among those, if it moves them fewer
    standard deviations. Each new value occurs in the training cohort, an unknown value stays
    unknown, and the model does not decline the edited case.
    """
    pipeline, classes = model.predictor.pipeline, np.array([*model.card.classes, UNCERTAIN])

    def predict_answers(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = pipeline.predict_probabilities(rows)
        if name_answers:
            return name_answers(probabilities), probabilities
        return classes[model.predictor.choose_answers(probabilities)], probabilities

    features, values = _list_moves(model, row)
    if not len(features):
        return []
    (original_answer,), _ = predict_answers(row[None])
    found: dict[str, FeatureEdit] = {}
    beam = row[None]
    for _ in range(MAX_FEATURE_CHANGES):
        candidates = np.repeat(beam, len(features), axis=0)
        moved = np.arange(len(candidates)), np.tile(features, len(beam))
        candidates[moved] = np.tile(values, len(beam))
        answers, probabilities = predict_answers(candidates)
        for answer in sorted(set(answers.tolist()) - {original_answer, *found}):
            reaching = candidates[answers == answer]
            nearest = reaching[np.argsort(_measure_distances(model, row, reaching))[:50]]
            accepted = nearest[[reason is None for reason in check_distribution(model, nearest)]]
            if len(accepted):
                edited = _shrink_edit(model, row, accepted[0], answer, predict_answers)
                found[answer] = FeatureEdit(answer, edited)
        if len(found) >= len(classes) - 1:
            break
        beam = _select_beam(row, candidates, probabilities)
    return list(found.values())


def describe_feature_edits(
    model: TabularModel, row: np.ndarray, edits: Iterable[FeatureEdit]
) -> tuple[Counterfactual, ...]:
    """Word each edit by its features' titles and units."""
    counterfactuals = []
    for answer, edited in edits:
        changes = []
        for index in np.flatnonzero(_find_changes(row, edited)):
            feature = model.card.features[index]
            new, old = (feature.format_value(values[index]) for values in (edited, row))
            if new == old:
                new, old = (f"{values[index]:.8g}" for values in (edited, row))
            changes.append(f"“{feature.title}” were {new} instead of {old}")
        counterfactuals.append(Counterfactual(answer=answer, changes=tuple(changes)))
    return tuple(counterfactuals)


def _find_changes(row: np.ndarray, edited: np.ndarray) -> np.ndarray:
    return (edited != row) & ~np.isnan(row)


def _list_observed_values(model: TabularModel, feature: int) -> np.ndarray:
    """Return up to `_GRID_SIZE` evenly ranked training values, or each named category."""
    categories = model.card.features[feature].categories
    if categories:
        return np.array([code for code, name in enumerate(categories) if name != OTHER], float)
    levels = np.linspace(0, 1, _GRID_SIZE)
    return np.unique(np.nanquantile(model.results.rows[:, feature], levels, method="nearest"))


def _list_moves(model: TabularModel, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the feature index and the new value of each possible change of one known feature."""
    influence = abs(model.results.shap).mean(axis=(0, 2))
    known = [i for i in model.predictor.pipeline.used if not np.isnan(row[i])]
    moves = [
        (feature, value)
        for feature in sorted(known, key=lambda i: -influence[i])[:_MAX_SEARCHED_FEATURES]
        for value in _list_observed_values(model, feature)
        if value != row[feature]
    ]
    return np.array([move[0] for move in moves], int), np.array([move[1] for move in moves])


def _measure_distances(model: TabularModel, row: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """Return each edit's size in training SDs, where a change of category counts as 1."""
    is_category = np.array([bool(feature.categories) for feature in model.card.features])
    steps = abs(edited - row) / np.nanstd(model.results.rows, axis=0).clip(1e-12)
    return np.nansum(np.where(is_category, steps > 0, steps), axis=1)


def _select_beam(row: np.ndarray, candidates: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Keep the most probable candidates of each class, one for each set of changed features."""
    beam: list[int] = []
    for class_probabilities in probabilities.T:
        by_features: dict[bytes, int] = {}
        for index in np.argsort(-class_probabilities):
            by_features.setdefault(_find_changes(row, candidates[index]).tobytes(), index)
            if len(by_features) * probabilities.shape[1] >= 2 * _BEAM_WIDTH:
                break
        beam += by_features.values()
    return candidates[np.unique(beam)]


def _shrink_edit(
    model: TabularModel,
    row: np.ndarray,
    edited: np.ndarray,
    answer: str,
    predict_answers: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """Move each changed feature as near to `row` as still gives `answer`."""
    for feature in np.flatnonzero(_find_changes(row, edited)).tolist():
        values = np.r_[row[feature], edited[feature], _list_observed_values(model, feature)]
        candidates = np.tile(edited, (len(values), 1))
        candidates[:, feature] = values
        is_accepted = [reason is None for reason in check_distribution(model, candidates)]
        candidates = candidates[(predict_answers(candidates)[0] == answer) & is_accepted]
        edited = candidates[np.argmin(_measure_distances(model, row, candidates))]
    return edited
