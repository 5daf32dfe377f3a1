"""Recipes, which declare a paper's method, and Böhland's grids of candidate pipelines."""

import importlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import pandas as pd

from thyroboard.estimators.model import Candidate, Classifier, ModelType, PaperFigure
from thyroboard.training.splits import Scheme


@dataclass(frozen=True)
class Tabulated:
    """What a recipe's reader returns: a row a text."""

    table: pd.DataFrame
    reasons: list[str]  # why each is unusable, or ""
    measured_by: str


@dataclass(frozen=True)
class Preset:
    title: str
    summary: str
    # Given the numbers of cases and columns. A network has `settings` instead.
    candidates: Callable[[int, int], list[Candidate]] = lambda _cases, _columns: []
    by_accuracy: bool = False
    max_splits: int = 0  # up to this many, leaving one of each class out tries every combination
    departures: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Example:
    """A demonstration: `thyroboard examples GENERATOR OUTPUT`, then training on its cohort."""

    generator: str
    output: str  # relative to the directory of examples
    recipe: str
    cohort: str = ""  # relative to `output`
    options: tuple[str, ...] = ()  # of `thyroboard train`


@dataclass(frozen=True)
class Recipe:
    """A training method: the type of model, the cohort that it reads and its presets.

    `measurer` names the module that turns a cohort's files into features, as
    `thyroboard.histology.cohorts` does. `reader` names one that does so for a column of text.
    """

    name: str
    title: str
    modality: str
    presets: Mapping[str, Preset]  # the first is the default
    model_type: ModelType = "tabular"
    example: Example = Example("cohort", "", "bohland-features", cohort="cohort")
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the diagnoses in each
    question: str = ""  # asked when the classes are the recipe's own
    scheme: Scheme = "folds"
    measurer: str | None = None
    reader: str | None = None
    keeps_all: bool = False  # `classes` apply only if they hold every diagnosis
    # An image classifier's choices; the first is the default.
    encoders: tuple[str, ...] = ()
    augmentations: tuple[str, ...] = ()
    baseline: Candidate | None = None  # an untuned pipeline to show beside the result
    one_finding_rule: str | None = None  # a 0/1 feature that, alone, is a baseline
    paper: PaperFigure | None = None
    departures: tuple[str, ...] = ()

    def load_measurer(self) -> ModuleType:
        return importlib.import_module(self.measurer or self.reader or "")


RBF = [Classifier(kind="rbf", setting=cost) for cost in (0.5, 1, 2)]
POLYNOMIAL = [Classifier(kind="poly", setting=cost) for cost in (0.5, 1, 2)]
LOGISTIC = [Classifier(kind="logistic", setting=cost) for cost in (0.5, 1, 2)]
NEIGHBOURS = [Classifier(kind="neighbours", setting=count) for count in (2, 5, 10)]
BAYES, TREE = Classifier(kind="bayes"), Classifier(kind="tree")
FORESTS = [Classifier(kind="forest", setting=trees) for trees in (50, 100, 200)]
UNTUNED = Candidate(classifier=RBF[1])
COUNTS = range(1, 26)


def build_grid(
    classifiers: Sequence[Classifier],
    transforms: Sequence[tuple[bool, bool]],
    selections: dict[str, Sequence[int]],
    width: int,
) -> list[Candidate]:
    """Return every combination, once.

    `transforms` are (quantile, scale); counts are capped at `width`.
    """
    candidates = (
        Candidate.model_validate(
            {
                "classifier": classifier,
                "quantile": quantile,
                "scale": scale and selection != "chi2",  # min-max undoes it
                "selection": selection,
                "count": min(count, width),
            }
        )
        for classifier, (quantile, scale), selection in itertools.product(
            classifiers, transforms, selections
        )
        for count in selections[selection]
    )
    return list(dict.fromkeys(candidates))


def build_quick_grid(cases: int, width: int) -> list[Candidate]:
    """Build a grid sized by the data and never by elapsed time, so that it is deterministic."""
    smooth = [*LOGISTIC, *RBF * (cases <= 3000), *NEIGHBOURS[1:], BAYES]
    counts = [count for count in (5, 10, 22) if count < width]
    candidates = build_grid(
        smooth, [(False, True), (True, True)], {"none": [0], "chi2": counts}, width
    )
    candidates += build_grid(FORESTS[1:2], [(False, False)], {"none": [0]}, width)
    if cases <= 400 and cases * width <= 20_000:
        candidates += build_grid(RBF[1:2], [(True, False)], {"forward": range(1, 13)}, width)
    return candidates


def build_full_grid(cases: int, width: int) -> list[Candidate]:
    selections: dict[str, Sequence[int]] = {"none": [0], "chi2": COUNTS, "forward": COUNTS}
    transforms = [(quantile, scale) for quantile in (False, True) for scale in (False, True)]
    # Neither transform changes the order of values, which is all that a tree sees.
    return build_grid(
        [*RBF, *POLYNOMIAL, *NEIGHBOURS, BAYES, *LOGISTIC], transforms, selections, width
    ) + build_grid([TREE, *FORESTS], transforms[:1], selections, width)


def build_papers_best_grid(cases: int, width: int) -> list[Candidate]:
    return build_grid([*RBF, *POLYNOMIAL], [(True, False)], {"forward": [22]}, width)


_DEPARTURES = (
    "The choice of pipeline is made inside each outer fold. The paper chose outside them, "
    "which flatters the figure.",
    "The call is the likelier class after calibration, not the classifier's raw vote.",
)
BOHLAND_PRESETS = {
    "quick": Preset(
        "Quick search",
        "The most useful part of the paper's grid, chosen by AUC.",
        build_quick_grid,
        departures=(
            *_DEPARTURES,
            "It searches part of the grid, and chooses by AUC in place of accuracy.",
        ),
    ),
    "published": Preset(
        "As published",
        "The paper's best pipeline: quantiles, 22 features by forward selection, a tuned SVC.",
        build_papers_best_grid,
        by_accuracy=True,
        departures=_DEPARTURES,
    ),
    "full": Preset(
        "Full search",
        "The paper's whole grid, chosen by accuracy.",
        build_full_grid,
        by_accuracy=True,
        departures=(
            *_DEPARTURES,
            "Forests have 50, 100 or 200 trees, and trees run without transforms.",
        ),
    ),
    "baseline": Preset(
        "Untuned baseline",
        "The paper's baseline: scaling and a default SVC on all features.",
        lambda cases, width: [UNTUNED],
        departures=_DEPARTURES[1:],
    ),
}
