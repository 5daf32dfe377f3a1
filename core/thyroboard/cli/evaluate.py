"""`thyroboard evaluate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thyroboard.cli.cohorts import (
    ChoicesFile,
    Classes,
    CohortPath,
    Label,
    Nodule,
    Patient,
    build_cohort_choices,
    collect_notices,
    load_box_cohort,
    load_reviewed_cohort,
    measure_cohort,
    serialize_problems,
)
from thyroboard.cli.options import (
    AsJson,
    FailureLog,
    Mpp,
    Scheduler,
    TextColumn,
    connect_cluster,
    exit_on_input_error,
    print_figures,
)
from thyroboard.cli.output import start_stage

if TYPE_CHECKING:
    from thyroboard.estimators.image_models import Detector
    from thyroboard.training.recipe import Recipe


def evaluate_model(
    model_name: Annotated[str, typer.Argument(metavar="MODEL", help="A model's file or name.")],
    cohort: CohortPath,
    refit: Annotated[
        bool, typer.Option("--refit", help="Cross-validate the model's settings on this cohort.")
    ] = False,
    new_patients: Annotated[
        bool,
        typer.Option("--new-patients", help="Identifiers shared with training are a coincidence."),
    ] = False,
    label: Label = None,
    patient: Patient = None,
    nodule: Nodule = None,
    mpp: Mpp = None,
    text_column: TextColumn = None,
    classes: Classes = None,
    scheduler: Scheduler = None,
    choices_file: ChoicesFile = None,
    as_json: AsJson = False,
) -> None:
    """Try a model on another cohort, and show which features have shifted."""
    from thyroboard.estimators.image_models import Detector, NoduleModel
    from thyroboard.estimators.model import TabularModel
    from thyroboard.registry import find_model, find_recipe
    from thyroboard.training.external_validation import infer_cohort_choices, run_trial

    choices = build_cohort_choices(
        choices_file,
        classes,
        label=label,
        patient=patient,
        nodule=nodule,
        mpp=mpp,
        text=text_column,
    )
    with exit_on_input_error(model_name):
        model = find_model(model_name)
        recipe = find_recipe(model.card.recipe)
    if refit and not isinstance(model, TabularModel):
        raise typer.BadParameter("Train a network afresh instead.", param_hint="--refit")
    if isinstance(model, Detector):
        _evaluate_on_boxes(
            model, recipe, cohort, choices.mpp, new_patients=new_patients, as_json=as_json
        )
        return
    failures = FailureLog()
    with connect_cluster(scheduler), exit_on_input_error(cohort.name):
        review = load_reviewed_cohort(
            cohort, recipe, infer_cohort_choices(model, choices), failures
        )
        if isinstance(model, TabularModel):
            dataset, notices = measure_cohort(review, recipe, model.feature_extractor)
            trial = run_trial(model, dataset, refit, start_stage("Refitting"), new_patients)
        elif isinstance(model, NoduleModel):
            from thyroboard.ultrasound.training import run_nodule_trial

            trial = run_nodule_trial(model, review, start_stage, new_patients)
            notices = collect_notices(review, [])
        else:
            from thyroboard.histology.deep.training import run_deep_trial

            trial = run_deep_trial(model, review, start_stage, new_patients)
            notices = collect_notices(review, [])
    notices = trial.notices + notices
    if trial.shifts and not as_json:
        notices.append(
            "Most shifted, in training SDs: "
            + ", ".join(f"{s.title} {s.sds:+z.1f}" for s in trial.shifts[:5])
        )
    heading = (
        f"{trial.model}, {'refitted' if refit else 'as it is'}, on {trial.cases:,} {trial.unit}s "
        f"(basis: {trial.basis}):"
    )
    print_figures(
        heading, trial.estimates, notices, trial.model_dump(exclude={"estimates"}), as_json
    )
    failures.exit_if_any()


def _evaluate_on_boxes(
    detector: Detector,
    recipe: Recipe,
    directory: Path,
    mpp: float | None,
    *,
    new_patients: bool,
    as_json: bool,
) -> None:
    from thyroboard.cytology.detector_evaluation import evaluate_detector

    failures = FailureLog()
    with exit_on_input_error(directory.name):
        cohort = load_box_cohort(directory, recipe, mpp, failures)
        figures, count, notices = evaluate_detector(
            detector, cohort, start_stage("Detecting"), new_patients
        )
    card = detector.card
    details = {"model": card.name, "model_digest": detector.digest, "fields": count}
    details["excluded_fields"] = len(cohort.fields) - count
    heading = f"{card.name}, on {count:,} fields (basis: {card.basis}):"
    print_figures(heading, figures, notices, details | serialize_problems(cohort), as_json)
    failures.exit_if_any()
