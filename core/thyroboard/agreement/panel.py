"""Measure how far a panel of readers agrees, and compare a model with that panel."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.stats import norm

from thyroboard.agreement.categories import is_negative
from thyroboard.agreement.matching import ModelCase, match_cases
from thyroboard.agreement.ratings import SIMULATED_READER_PREFIX, Ratings
from thyroboard.errors import InputError
from thyroboard.estimators.image_models import AnyClassifier
from thyroboard.io.tables import format_list, normalize_name
from thyroboard.schema.assessment import Basis, Estimate, Record
from thyroboard.stats.intervals import bootstrap_intervals
from thyroboard.stats.metrics import (
    compute_cohen_kappa,
    compute_fleiss_kappa,
    compute_percent_agreement,
    compute_specific_agreement,
    count_below,
)

TITLES = {
    "percent_agreement": "Overall agreement",
    "positive_agreement": "Positive agreement",
    "negative_agreement": "Negative agreement",
    "mean_majority_share": "Mean majority share",
    "fleiss_kappa": "Fleiss' kappa",
    "cohen_kappa": "Cohen's kappa, mean of pairs",
    "linear_kappa": "Weighted kappa, linear",
    "quadratic_kappa": "Weighted kappa, quadratic",
}


@dataclass(frozen=True)
class ModelRater:
    """A model's calls on the panel's cases, -1 where it has none."""

    name: str
    calls: np.ndarray
    scores: np.ndarray | None = None  # its probability of the positive category
    truth: np.ndarray | None = None  # the labels that it was judged by
    is_generated: bool = False  # it was trained on generated cases

    @property
    def case_count(self) -> int:
        return int((self.calls >= 0).sum())

    def describe_coverage(self) -> str:
        text = f"{self.name} is matched to {self.case_count:,} of the {len(self.calls):,} cases."
        if self.case_count < len(self.calls):
            text += " It and the readers are ranked and compared on those cases only."
        return text


def compute_panel_statistics(ratings: Ratings) -> dict[str, Estimate]:
    votes, fractions = ratings.votes, compute_majority_fractions(ratings)
    pair_tables = _build_pair_tabulator(ratings.calls, len(ratings.categories))
    pairs = np.triu_indices(len(ratings.readers), 1)
    powers = {"cohen_kappa": 0} | (
        {"linear_kappa": 1, "quadratic_kappa": 2} if ratings.graded else {}
    )

    def compute_statistics(weights: np.ndarray) -> dict[str, float]:
        statistics = {"percent_agreement": compute_percent_agreement(votes, weights)}
        if len(ratings.categories) == 2:
            negative, positive = compute_specific_agreement(votes, weights)
            statistics |= {"positive_agreement": positive, "negative_agreement": negative}
        statistics["mean_majority_share"] = float(np.average(fractions, weights=weights))
        statistics["fleiss_kappa"] = compute_fleiss_kappa(votes, weights)
        if ratings.readers:
            tables = pair_tables(weights)[pairs]
            for name, power in powers.items():
                values = compute_cohen_kappa(tables, power)
                statistics[name] = np.nansum(values) / np.isfinite(values).sum()
        return statistics

    return bootstrap_intervals(compute_statistics, ratings.patients)


def list_panel_notices(ratings: Ratings) -> list[str]:
    notices = list(ratings.notices)
    if np.count_nonzero(ratings.votes.sum(axis=0)) == 1:
        notices.append("Every rating is the same, so agreement is complete and kappa is undefined.")
    elif compute_majority_fractions(ratings).min() == 1:
        notices.append(
            "All readers agree on every case, so there is no spread to give an interval."
        )
    return notices


def compute_pairwise_kappas(ratings: Ratings, rater: ModelRater | None = None) -> pd.DataFrame:
    names, calls = _append_rater(ratings, rater)
    kappas = compute_cohen_kappa(
        _build_pair_tabulator(calls, len(ratings.categories))(_get_case_weights(ratings, rater))
    )
    np.fill_diagonal(kappas, np.nan)
    return pd.DataFrame(kappas, names, names)


def compute_majority_fractions(ratings: Ratings) -> np.ndarray:
    return ratings.votes.max(axis=1) / ratings.votes.sum(axis=1)


def find_majority(votes: np.ndarray) -> np.ndarray:
    """Return each case's category with the most votes, or -1 for a tie."""
    is_unique = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    return np.where(is_unique, votes.argmax(axis=1), -1)


def rank_readers(ratings: Ratings, rater: ModelRater | None = None) -> dict[str, Estimate]:
    """Estimate each reader's agreement with the majority of the others, skipping ties.

    The model has no vote. It is compared with each of the same leave-one-out majorities, so that
    it does not benefit from a larger panel than the readers do. With a model, only the cases that
    it has a call for count, for the readers too.
    """
    own_votes = ratings.calls[..., None] == np.arange(len(ratings.categories))
    others = [find_majority(ratings.votes - own_votes[:, i]) for i in range(len(ratings.readers))]
    comparisons = {
        name: (ratings.calls[:, i], [others[i]]) for i, name in enumerate(ratings.readers)
    }
    if rater:
        comparisons[rater.name] = (rater.calls, others or [find_majority(ratings.votes)])
    is_included = _get_case_weights(ratings, rater) > 0
    tallies = {
        name: (
            ((calls == np.array(majorities)) & (calls >= 0)).sum(axis=0)[is_included],
            ((np.array(majorities) >= 0) & (calls >= 0)).sum(axis=0)[is_included],
        )
        for name, (calls, majorities) in comparisons.items()
    }
    return bootstrap_intervals(
        lambda w: {
            name: w @ is_correct / (w @ compared)
            for name, (is_correct, compared) in tallies.items()
        },
        ratings.patients[is_included],
    )


def get_reference_standard(ratings: Ratings, rater: ModelRater | None) -> np.ndarray | None:
    """Return the table's reference standard, or else the model's held-out labels."""
    return ratings.truth if ratings.truth is not None or rater is None else rater.truth


def compute_accuracy_by_agreement(ratings: Ratings, rater: ModelRater) -> pd.DataFrame:
    """Tabulate accuracy on the cases at or above each majority fraction (Böhland's Figure 9).

    Without a reference standard the truth is the panel's majority, as in the paper.
    """
    truth = get_reference_standard(ratings, rater)
    if truth is None:
        truth = find_majority(ratings.votes)
    is_scored = (truth >= 0) & (rater.calls >= 0)
    fractions = compute_majority_fractions(ratings)[is_scored]
    truth, is_correct = truth[is_scored], (rater.calls == truth)[is_scored]
    rows = [
        (
            min_value,
            is_correct[kept].mean(),
            fractions[kept].mean(),
            np.bincount(truth[kept]).max() / kept.sum(),
            kept.sum(),
        )
        for min_value in np.unique(fractions)
        if (kept := fractions >= min_value).any()
    ]
    return pd.DataFrame(
        rows, columns=["least_share", "model", "experts", "commonest_class", "cases"]
    )


def _get_case_weights(ratings: Ratings, rater: ModelRater | None) -> np.ndarray:
    """Return 0 for each case that `rater` has no call for, and otherwise 1."""
    return np.ones(len(ratings.cases)) if rater is None else (rater.calls >= 0).astype(float)


def _append_rater(ratings: Ratings, rater: ModelRater | None) -> tuple[list[str], np.ndarray]:
    if rater is None:
        return list(ratings.readers), ratings.calls
    return [*ratings.readers, rater.name], np.c_[ratings.calls, rater.calls]


def _build_pair_tabulator(calls: np.ndarray, categories: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from case weights to (reader, reader, category, category) tables."""
    readers = calls.shape[1]
    one_hot = (calls[..., None] == np.arange(categories)).reshape(len(calls), -1).astype(float)
    shape = (readers, categories, readers, categories)
    return lambda weights: ((one_hot.T * weights) @ one_hot).reshape(shape).swapaxes(1, 2)


def build_rater_from_column(ratings: Ratings, reader: str) -> tuple[Ratings, ModelRater]:
    """Remove the column `reader` from the panel, and return it as a model's calls."""
    names = [name.casefold() for name in ratings.readers]
    if reader.casefold() not in names or len(names) < 3:
        raise InputError(
            "The model must be one of at least three readers. They are: "
            f"{format_list(ratings.readers)}."
        )
    index = names.index(reader.casefold())
    calls = ratings.calls[:, index]
    votes = ratings.votes - (calls[:, None] == np.arange(len(ratings.categories)))
    rated = votes.sum(axis=1) >= 2
    if (calls[rated] >= 0).sum() < 2:
        raise InputError(
            "Too few cases have two ratings and a call of the model: "
            f"{(calls[rated] >= 0).sum()}, and 2 are needed."
        )
    panel = replace(
        ratings,
        cases=tuple(np.array(ratings.cases)[rated].tolist()),
        identifiers=tuple(compress(ratings.identifiers, rated)),
        patients=ratings.patients[rated],
        votes=votes[rated],
        readers=ratings.readers[:index] + ratings.readers[index + 1 :],
        calls=np.delete(ratings.calls, index, axis=1)[rated],
        truth=None if ratings.truth is None else ratings.truth[rated],
    )
    return panel, ModelRater(ratings.readers[index], calls[rated])


def build_rater_from_model(
    ratings: Ratings, model: AnyClassifier, cases: Sequence[ModelCase]
) -> tuple[Ratings, ModelRater]:
    """Match a model's held-out predictions to `ratings` by the identifiers in `cases`."""
    rows = match_cases(ratings.identifiers, cases)
    if (matched := rows >= 0).sum() < 2:
        raise InputError(
            f"The table's cases ({format_list(ratings.cases, 3)}) are not those of this model "
            f"({format_list([case.name for case in cases], 3)}): {matched.sum()} match by patient "
            "and nodule, and 2 are needed."
        )
    codes, results = _map_category_codes(ratings, model), model.results
    probabilities = results.probabilities[rows]
    binary = len(ratings.categories) == len(codes) == 2
    # If the table names no patients, take them from the model.
    if len(set(ratings.patients)) == len(rows):
        patient_ids = np.where(matched, results.patients[rows], -1 - ratings.patients)
        ratings = replace(ratings, patients=pd.factorize(patient_ids)[0])
    return ratings, ModelRater(
        model.card.name,
        np.where(matched, codes[results.calls[rows]], -1),
        probabilities[:, codes.argmax()] if binary else None,
        np.where(matched, codes[results.labels[rows]], -1),
        model.card.basis is Basis.GENERATED,
    )


def _map_category_codes(ratings: Ratings, model: AnyClassifier) -> np.ndarray:
    """Return the index in `ratings.categories` of each of the model's classes."""
    categories = [normalize_name(name) for name in ratings.categories]
    classes = [normalize_name(name) for name in model.card.classes]
    if set(classes) <= set(categories):
        return np.array([categories.index(name) for name in classes])
    negatives = [[is_negative(name) for name in names] for names in (classes, categories)]
    if all(sorted(own) == [False, True] for own in negatives):  # yes and no against X and not X
        return np.array([negatives[1].index(negative) for negative in negatives[0]])
    raise InputError(
        f"The model answers {format_list(model.card.classes)}, but the readers answered "
        f"{format_list(ratings.categories)}."
    )


def compute_clustered_aucs(
    positive: np.ndarray, scores: np.ndarray, patients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each test's AUC and the (test, test) covariance, for (case, test) `scores`.

    This is Obuchowski's method, which is DeLong's if each patient has one case. Each class needs
    two patients.
    """
    patient_indices = np.unique(patients, return_inverse=True)[1]
    count = patient_indices.max() + 1
    residuals = []
    for in_class in (positive, ~positive):
        placements = np.column_stack(
            [count_below(test[~in_class], test[in_class]) for test in scores.T]
        ) / np.sum(~in_class)
        placements = placements if in_class is positive else 1 - placements
        aucs = placements.mean(axis=0)
        by_patient = np.zeros((count, scores.shape[1]))
        np.add.at(by_patient, patient_indices[in_class], (placements - aucs) / in_class.sum())
        residuals.append((by_patient, len(set(patient_indices[in_class]))))
    (positives, positive_count), (negatives, negative_count) = residuals
    covariance = (
        positives.T @ positives * positive_count / (positive_count - 1)
        + negatives.T @ negatives * negative_count / (negative_count - 1)
        + (positives.T @ negatives + negatives.T @ positives) * count / (count - 1)
    )
    return aucs, covariance


AVERAGE = "All readers"
MIN_PATIENTS = 5
NOT_TESTED = "The readers or the cases are simulated, so no difference is tested."


class Contrast(Record):
    reader: str
    measure: str
    of_reader: Estimate
    of_model: Estimate
    p_value: float | None  # None where the data leave the test undefined

    @property
    def p_text(self) -> str:
        if self.p_value is None:
            return "not testable"
        return "under 0.001" if self.p_value < 0.001 else f"{self.p_value:.3f}"


def is_simulated(ratings: Ratings, rater: ModelRater) -> bool:
    """Return whether the readers or the model's cases are generated."""
    has_simulated_reader = any(name.startswith(SIMULATED_READER_PREFIX) for name in ratings.readers)
    return rater.is_generated or has_simulated_reader


def compare_with_readers(ratings: Ratings, rater: ModelRater) -> list[Contrast]:
    """Compare the model with the pooled readers and with each one, on the cases both rated.

    A comparison that `is_simulated` has no p values.
    """
    truth = get_reference_standard(ratings, rater)
    if truth is None or len(ratings.categories) != 2 or not ratings.readers:
        raise InputError(
            "This comparison needs each reader's own calls, two categories, and a reference "
            "standard in a column named “truth”."
        )
    is_scored = (truth >= 0) & (rater.calls >= 0)
    min_count = min(len(set(ratings.patients[is_scored & (truth == label)])) for label in (0, 1))
    if min_count < MIN_PATIENTS:
        raise InputError(
            f"This comparison needs at least {MIN_PATIENTS} patients in each class, and one class "
            f"has {min_count}."
        )
    panels = {AVERAGE: ratings.calls} | {
        name: ratings.calls[:, [i]] for i, name in enumerate(ratings.readers)
    }
    contrasts = []
    for name, calls in panels.items():
        shared = is_scored & (calls >= 0).any(axis=1)
        for measure, cases in (
            ("accuracy", shared),
            ("sensitivity", shared & (truth == 1)),
            ("specificity", shared & (truth == 0)),
        ):
            if cases.any():
                outcome = _fit_gee(
                    calls[cases], rater.calls[cases], truth[cases], ratings.patients[cases]
                )
                contrasts.append(Contrast(reader=name, measure=measure, **outcome))
        complete = is_scored & (calls >= 0).all(axis=1)
        if min(len(set(ratings.patients[complete & (truth == label)])) for label in (0, 1)) >= 2:
            scores = np.c_[calls, rater.calls if rater.scores is None else rater.scores][complete]
            outcome = _compare_aucs(truth[complete] == 1, scores, ratings.patients[complete])
            contrasts.append(Contrast(reader=name, measure="AUC", **outcome))
    if is_simulated(ratings, rater):
        return [contrast.model_copy(update={"p_value": None}) for contrast in contrasts]
    return contrasts


def _fit_gee(
    calls: np.ndarray, model_calls: np.ndarray, truth: np.ndarray, patients: np.ndarray
) -> dict:
    """Compare correctness of readers and model by logistic GEE, clustered by patient."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_estimating_equations import GEE

    case, reader = np.nonzero(calls >= 0)
    is_correct = np.r_[calls[case, reader] == truth[case], model_calls == truth].astype(float)
    by_model = np.r_[np.zeros(len(case)), np.ones(len(truth))]
    fractions = [is_correct[by_model == who].mean() for who in (0, 1)]
    p_value = None
    # At 0% or 100% the log odds are infinite, and the test says nothing.
    if all(0 < fraction < 1 for fraction in fractions) and len(set(patients)) > 1:
        with warnings.catch_warnings(action="ignore"):
            design, groups = (
                np.c_[np.ones(len(is_correct)), by_model],
                np.r_[patients[case], patients],
            )
            fitted = GEE(is_correct, design, groups, family=Binomial()).fit()
            p_value = _compute_p_value(fitted.params[1], fitted.cov_robust[1, 1])
    return {
        "of_reader": Estimate(value=fractions[0]),
        "of_model": Estimate(value=fractions[1]),
        "p_value": p_value,
    }


def _compare_aucs(positive: np.ndarray, scores: np.ndarray, patients: np.ndarray) -> dict:
    """Compare the model's AUC (the last column of `scores`) with the readers' mean AUC."""
    aucs, covariance = compute_clustered_aucs(positive, scores, patients)
    model = np.eye(len(aucs))[-1]
    readers = (1 - model) / (len(aucs) - 1)

    def estimate_contrast(weights: np.ndarray) -> Estimate:
        value, margin = weights @ aucs, 1.96 * np.sqrt(max(weights @ covariance @ weights, 0))
        if margin > 1e-9:
            return Estimate(value=value, low=max(value - margin, 0), high=min(value + margin, 1))
        return Estimate(value=value)

    contrast = model - readers
    return {
        "of_reader": estimate_contrast(readers),
        "of_model": estimate_contrast(model),
        "p_value": _compute_p_value(contrast @ aucs, contrast @ covariance @ contrast),
    }


def _compute_p_value(difference: float, variance: float) -> float | None:
    return float(2 * norm.sf(abs(difference) / np.sqrt(variance))) if variance > 1e-12 else None
