"""A reviewed cohort as features, a row a case."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from thyroboard.errors import InputError
from thyroboard.estimators.pipeline import Feature, encode_rows
from thyroboard.runtime.parallel import Progress
from thyroboard.training.cohort import (
    Choices,
    describe_features,
    find_unusable_columns,
    read_cohort,
)
from thyroboard.training.fitting import Sample
from thyroboard.training.recipe import Recipe
from thyroboard.training.review import Review, review_cohort


@dataclass(frozen=True)
class MeasuredCohort:
    """What a recipe's measurer returns."""

    table: pd.DataFrame  # indexed by case
    failures: dict[str, str]  # why a case has no row
    measured_by: str


@dataclass(frozen=True, eq=False)
class Dataset:
    cases: pd.DataFrame  # case, patient, group, diagnosis, label, files, mpps
    table: pd.DataFrame  # in the same order
    classes: tuple[str, ...]
    unit: str
    identified: bool
    generated: np.ndarray  # for each case
    measured_by: str
    known: dict[str, Feature]
    failures: dict[str, str]
    columns: dict[str, str]

    def list_features(self) -> tuple[Feature, ...]:
        usable = self.table.drop(columns=list(find_unusable_columns(self.table)))
        if usable.columns.empty:
            raise InputError(
                "No column is left to learn from: each is constant, an identifier or free text."
            )
        return describe_features(usable, self.cases["group"], self.known)

    def sample(self, features: tuple[Feature, ...]) -> Sample:
        return Sample(
            encode_rows(self.table, features),
            self.cases["label"].map(self.classes.index).to_numpy(int),
            pd.factorize(self.cases["group"])[0],
            np.array([len(feature.categories) for feature in features]),
        )


def build_dataset(
    review: Review, recipe: Recipe, progress: Progress | None = None, feature_extractor: str = ""
) -> Dataset:
    """Measure a reviewed cohort. To test a model on it, pass the model's `feature_extractor`."""
    entries = review.entries
    if entries.empty:
        raise InputError(f"No case is usable. The first: {review.left_out['reason'].iloc[0]}")
    if review.table is None:
        measured = recipe.load_measurer().measure(entries, progress, feature_extractor)
    else:
        measured = MeasuredCohort(
            _pool_rows(review.table, entries["case"]), {}, review.cohort.measured_by
        )
        entries = entries.assign(generated=review.cohort.generated)
    cases = group_cases(entries).loc[measured.table.index].rename_axis("case").reset_index()
    return Dataset(
        cases,
        measured.table.reset_index(drop=True),
        tuple(name for name in review.classes if name in set(cases["label"])),
        review.unit,
        review.identified,
        cases["generated"].to_numpy(bool),
        measured.measured_by,
        recipe.load_measurer().FEATURES if recipe.measurer or recipe.reader else {},
        measured.failures,
        review.key_columns,
    )


def group_cases(entries: pd.DataFrame) -> pd.DataFrame:
    return entries.groupby("case", sort=False).agg(
        **{name: (name, "first") for name in ("patient", "nodule", "group", "diagnosis", "label")},
        files=("file", list),
        masks=("mask", list),
        mpps=("mpp", list),
        generated=("generated", "any"),
    )


def load_review(path: Path, recipe: Recipe) -> Review:
    """Read and review a cohort with the default choices."""
    return review_cohort(read_cohort(path, recipe, Choices()), recipe, Choices())


def load_dataset(path: Path, recipe: Recipe) -> Dataset:
    return build_dataset(load_review(path, recipe), recipe)


def _pool_rows(table: pd.DataFrame, cases: pd.Series) -> pd.DataFrame:
    """Pool each nodule's rows: the mean of a number, the mode of a category."""
    if cases.is_unique:
        return table.set_axis(cases)
    ways = {
        name: "mean" if cells.dtype.kind == "f" else lambda own: own.mode()[0]
        for name, cells in table.items()
    }
    return table.groupby(cases, sort=False).agg(ways)
