"""Splits that never put one patient on both sides."""

import itertools
import warnings
from typing import Literal

import numpy as np

from thyroboard.errors import InputError

Split = tuple[np.ndarray, np.ndarray]  # indices to train on, and to test on
Scheme = Literal["folds", "leave-one-patient-out", "leave-one-of-each-class-out", "five-to-one"]


def split_stratified(
    labels: np.ndarray, patients: np.ndarray, count: int, seed: int
) -> list[Split]:
    """Return `count` stratified folds, or fewer if a class has fewer patients."""
    from sklearn.model_selection import StratifiedGroupKFold

    count = min(count, *(len(set(patients[labels == label])) for label in set(labels)))
    if count >= 2:
        with warnings.catch_warnings(action="ignore"):
            splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
            splits = [
                (train, test)
                for train, test in splitter.split(labels, labels, patients)
                if len(test)
            ]
        if all(len(set(labels[train])) == len(set(labels)) for train, _ in splits):
            return splits
    raise InputError(
        "One class has too few patients to be split into folds. Add more, or merge it."
    )


def split_holdout(labels: np.ndarray, patients: np.ndarray, one_in: int, seed: int) -> Split:
    """Return one fold, with every class on both sides."""
    for train, test in split_stratified(labels, patients, one_in, seed):
        if set(labels[test]) == set(labels):
            return train, test
    raise InputError("No share of the patients holds every class. Add more, or merge a class.")


def split_leave_one_out(patients: np.ndarray) -> list[Split]:
    return [_split_off_patients(patients, [patient]) for patient in np.unique(patients)]


def split_leave_pair_out(
    labels: np.ndarray, patients: np.ndarray, seed: int = 0, max_count: int | None = None
) -> list[Split]:
    """Every combination of one patient from each class; or, past `most`, just enough seeded
    combinations to test each patient.
    """
    rng = np.random.default_rng(seed)
    groups = [rng.permutation(np.unique(patients[labels == label])) for label in np.unique(labels)]
    if max_count is None or np.prod([float(len(group)) for group in groups]) <= max_count:
        return [
            _split_off_patients(patients, list(chosen)) for chosen in itertools.product(*groups)
        ]
    rounds = range(max(map(len, groups)))
    return [
        _split_off_patients(patients, [group[i % len(group)] for group in groups]) for i in rounds
    ]


def build_outer_splits(
    scheme: Scheme, labels: np.ndarray, patients: np.ndarray, seed: int, max_count: int = 0
) -> list[Split]:
    if scheme == "leave-one-patient-out":
        return split_leave_one_out(patients)
    if scheme == "leave-one-of-each-class-out":
        return split_leave_pair_out(labels, patients, seed, max_count)
    if scheme == "five-to-one":
        return [split_holdout(labels, patients, 6, seed)]
    return split_stratified(labels, patients, 5, seed)


def _split_off_patients(patients: np.ndarray, left_out: list[int]) -> Split:
    held = np.isin(patients, left_out)
    return np.flatnonzero(~held), np.flatnonzero(held)
