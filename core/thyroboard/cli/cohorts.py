"""Read, review and measure a cohort for `thyroboard train` and `thyroboard evaluate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thyroboard.cli.options import FailureLog
from thyroboard.cli.output import start_stage

if TYPE_CHECKING:
    from thyroboard.cytology.detector_evaluation import BoxCohort
    from thyroboard.training.cohort import Choices
    from thyroboard.training.dataset import Dataset
    from thyroboard.training.recipe import Recipe
    from thyroboard.training.review import Review


CohortPath = Annotated[Path, typer.Argument(metavar="COHORT", help="A table, a folder or a zip.")]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The diagnosis.")]
Patient = Annotated[str | None, typer.Option(metavar="COLUMN", help="The patient; '' for none.")]
Nodule = Annotated[str | None, typer.Option(metavar="COLUMN", help="Which of a patient's nodules.")]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class", metavar="DIAGNOSIS=CLASS", help="With no CLASS, leave it out. May be repeated."
    ),
]
# How the dashboard hands over what its user chose, names of patients included.
ChoicesFile = Annotated[Path | None, typer.Option("--choices", hidden=True, exists=True)]


def build_cohort_choices(
    file: Path | None, classes: list[str] | None, **options: object
) -> Choices:
    from thyroboard.training.cohort import Choices

    if file:
        return Choices.model_validate_json(file.read_bytes())
    if any("=" not in pair for pair in classes or ()):
        raise typer.BadParameter("Write it as DIAGNOSIS=CLASS.", param_hint="--class")
    pairs = (pair.split("=", 1) for pair in classes or ())
    return Choices.model_validate(
        {"classes": {name.strip(): group for name, group in pairs}, **options}
    )


def load_reviewed_cohort(
    path: Path, recipe: Recipe, choices: Choices, failures: FailureLog
) -> Review:
    from thyroboard.training.cohort import read_cohort
    from thyroboard.training.review import review_cohort

    review = review_cohort(
        read_cohort(path, recipe, choices), recipe, choices, start_stage("Reading the files")
    )
    for name, reason, unreadable in review.left_out.itertuples(index=False):
        if unreadable:
            failures.add(name, reason)
        else:
            print(f"{name} is left out. {reason}", file=sys.stderr)
    if column := review.cohort.columns.get("patient"):
        print(f"Patients are told apart by the column “{column}”.", file=sys.stderr)
    if len(review.classes) == 2:
        print(f"The positive class is “{review.classes[1]}”.", file=sys.stderr)
    for label, counts in review.counts.iterrows():
        patients = f"{counts['patients']:,} patients, " * review.identified
        print(
            f"{label}: {patients}{counts['entries']:,} "
            f"{'files' if review.table is None else 'rows'}",
            file=sys.stderr,
        )
    return review


def measure_cohort(
    review: Review, recipe: Recipe, feature_extractor: str = ""
) -> tuple[Dataset, list[str]]:
    """Return the dataset, and the notices to show beside any metric from it."""
    from thyroboard.training.dataset import build_dataset

    dataset = build_dataset(review, recipe, start_stage("Measuring"), feature_extractor)
    failures = [f"{case} is left out. {why}" for case, why in dataset.failures.items()]
    return dataset, collect_notices(review, failures)


def collect_notices(review: Review, later: list[str]) -> list[str]:
    notices = review.notices + later
    if count := len(review.left_out):
        notices.append(
            f"{count:,} of {count + len(review.entries):,} entries were left out on reading."
        )
    return notices


def load_box_cohort(
    directory: Path, recipe: Recipe, mpp: float | None, failures: FailureLog
) -> BoxCohort:
    from thyroboard.cytology.detector_evaluation import review_boxes

    cohort = review_boxes(directory, recipe, mpp, start_stage("Reading the files"))
    for file, _, reason in cohort.unreadable:
        failures.add(file, reason)
    for file, line, text in cohort.problems:
        print(f"{file}{f', line {line}' * bool(line)}: {text}", file=sys.stderr)
    print(cohort.summary, file=sys.stderr)
    return cohort


def serialize_problems(cohort: BoxCohort) -> dict[str, object]:
    return {"problems": [problem._asdict() for problem in cohort.problems + cohort.unreadable]}
