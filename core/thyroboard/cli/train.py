"""`thyroboard train`"""

import sys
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
    convert_to_usage_error,
    exit_on_input_error,
    print_figures,
)
from thyroboard.cli.output import start_stage

if TYPE_CHECKING:
    from thyroboard.estimators.image_models import AnyClassifier, DeepModel, NoduleModel
    from thyroboard.estimators.model import TabularModel
    from thyroboard.histology.deep.cohort import TrainingRequest
    from thyroboard.training.recipe import Recipe
    from thyroboard.training.review import Review


_DETAILS = (
    "name",
    "recipe",
    "preset",
    "basis",
    "seed",
    "classes",
    "unit",
    "patients",
    "departures",
)


def train_model(
    recipe_name: Annotated[
        str, typer.Argument(metavar="RECIPE", help="See `thyroboard models --recipes`.")
    ],
    cohort: CohortPath,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="MODEL",
            dir_okay=False,
            help="Without it, the model joins your own in the dashboard.",
        ),
    ] = None,
    label: Label = None,
    patient: Patient = None,
    nodule: Nodule = None,
    mpp: Mpp = None,
    text_column: TextColumn = None,
    classes: Classes = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The one that sensitivity is for.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="No feature. May be repeated.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="See `thyroboard models --recipes`.")] = None,
    name: Annotated[str | None, typer.Option(help="What the model is called.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    predictions: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV", dir_okay=False, help="Write folds and held-out predictions here."
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The network. For embedding, any timm name or folder."),
    ] = None,
    augmentation: Annotated[
        str | None, typer.Option(metavar="minimal|standard|big|auto", help="For bohland-cnn.")
    ] = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="A network starts from random weights.")
    ] = False,
    scheduler: Scheduler = None,
    choices_file: ChoicesFile = None,
    as_json: AsJson = False,
) -> None:
    """Train a model on a cohort, and report how it does on held-out patients."""
    from thyroboard.estimators.model import TabularModel
    from thyroboard.io.tables import encode_csv
    from thyroboard.paths import write_atomically
    from thyroboard.registry import add_model, find_recipe
    from thyroboard.training.links import build_held_out_table
    from thyroboard.training.review import check_trainable

    with convert_to_usage_error("RECIPE"):
        recipe = find_recipe(recipe_name)
    if preset and preset not in recipe.presets:
        raise typer.BadParameter(
            f"Choose one of {', '.join(recipe.presets)}.", param_hint="--preset"
        )
    request = None
    if recipe.model_type == "image_classifier":
        from thyroboard.histology.deep.training import build_training_request

        with convert_to_usage_error("--encoder or --augmentation"):
            request = build_training_request(
                recipe, preset, encoder, augmentation, seed, not from_scratch
            )
    elif encoder or augmentation:
        raise typer.BadParameter("This recipe has none.", param_hint="--encoder or --augmentation")
    for path in filter(None, (out, predictions)):
        if path.exists() and cohort.exists() and path.samefile(cohort):
            raise typer.BadParameter(f"{path} is the cohort itself, and would be overwritten.")
    choices = build_cohort_choices(
        choices_file,
        classes,
        label=label,
        patient=patient,
        nodule=nodule,
        mpp=mpp,
        text=text_column,
        positive=positive,
        ignore=ignore or (),
    )
    choices, failures = choices.model_copy(update={"preset": preset}), FailureLog()
    name = name or (out.stem if out else recipe.name)
    with exit_on_input_error(cohort.name):
        for path in filter(None, (out, predictions)):  # fail now, not after an hour's work
            path.parent.mkdir(parents=True, exist_ok=True)
    if recipe.model_type == "detector":
        preset = preset or next(iter(recipe.presets))
        _train_on_boxes(
            recipe,
            cohort,
            out,
            name,
            preset,
            mpp=choices.mpp,
            seed=seed,
            pretrained=not from_scratch,
            as_json=as_json,
        )
        return
    with connect_cluster(scheduler), exit_on_input_error(cohort.name):
        review = load_reviewed_cohort(cohort, recipe, choices, failures)
        check_trainable(review.entries)
        model: AnyClassifier
        if request:
            model, notices = _train_deep(review, request, name)
        elif recipe.model_type == "nodule_classifier":
            model, notices = _train_nodule_model(review, recipe, name, preset, seed)
        else:
            model, notices = _train_tabular_model(review, recipe, name, preset, seed)
        path = add_model(model, out)
        if predictions:
            write_atomically(predictions, encode_csv(build_held_out_table(model)))
    card, cases = model.card, len(model.results.labels)
    details = card.model_dump(include=set(_DETAILS))
    details |= {"model": str(path), "model_digest": model.digest, "cases": cases}
    if isinstance(model, TabularModel):
        details["features"] = [model.card.features[i].name for i in model.predictor.pipeline.used]
        details["pipeline"] = model.card.chosen.text
    else:
        details["pipeline"] = model.feature_extractor
    heading = (
        f"{path}: {details['pipeline']}. Held out, on {cases:,} {card.unit}s (basis: {card.basis}):"
    )
    print_figures(heading, card.metrics, notices, details, as_json)
    failures.exit_if_any()


def _train_tabular_model(
    review: Review, recipe: Recipe, name: str, preset: str | None, seed: int
) -> tuple[TabularModel, list[str]]:
    from thyroboard.training.links import save_links
    from thyroboard.training.model_selection import describe_search_duration
    from thyroboard.training.trainer import train_tabular_model

    print(
        f"The search should take {describe_search_duration(review, recipe, preset)}.",
        file=sys.stderr,
    )
    dataset, notices = measure_cohort(review, recipe)
    model = train_tabular_model(dataset, recipe, name, preset, seed, start_stage("Searching"))
    save_links(model, dataset.cases)
    return model, notices


def _train_nodule_model(
    review: Review, recipe: Recipe, name: str, preset: str | None, seed: int
) -> tuple[NoduleModel, list[str]]:
    from thyroboard.ultrasound.training import describe_duration, train_nodule_model

    preset = preset or next(iter(recipe.presets))
    print(describe_duration(review, recipe, preset), file=sys.stderr)
    model, notices = train_nodule_model(review, recipe, name, preset, seed, start_stage)
    return model, collect_notices(review, notices)


def _train_deep(review: Review, request: TrainingRequest, name: str) -> tuple[DeepModel, list[str]]:
    from thyroboard.histology.deep.cohort import save_exemplars
    from thyroboard.histology.deep.training import describe_duration, train_deep
    from thyroboard.training.links import get_patches_path, save_links

    print(describe_duration(review, request), file=sys.stderr)
    trained = train_deep(review, request, name, start_stage)
    save_links(trained.model, trained.cases, trained.training_patients)
    save_exemplars(trained.exemplars, get_patches_path(trained.model.digest))
    return trained.model, collect_notices(review, trained.notices)


def _train_on_boxes(
    recipe: Recipe,
    directory: Path,
    out: Path | None,
    name: str,
    preset: str,
    *,
    mpp: float | None,
    seed: int,
    pretrained: bool,
    as_json: bool,
) -> None:
    from thyroboard.cytology.detector_evaluation import split_cohort
    from thyroboard.cytology.detector_training import estimate_training_s, train_detector
    from thyroboard.registry import add_model
    from thyroboard.training.links import save_training_patients
    from thyroboard.training.model_selection import format_duration

    failures = FailureLog()
    with exit_on_input_error(directory.name):
        cohort = load_box_cohort(directory, recipe, mpp, failures)
        time = format_duration(estimate_training_s(cohort, recipe, preset))
        print(f"Without a GPU, training should take {time}.", file=sys.stderr)
        detector = train_detector(
            cohort, recipe, name, preset, seed, pretrained, start_stage("Training")
        )
        save_training_patients(detector, split_cohort(cohort, seed).list_training_slides())
        path = add_model(detector, out)
    card = detector.card
    details = card.model_dump(exclude={"metrics", "paper"}) | serialize_problems(cohort)
    details |= {"model": str(path), "model_digest": detector.digest}
    details["epochs"] = detector.history.epochs
    heading = f"{path}: epoch {card.best_epoch} (basis: {card.basis}):"
    print_figures(
        heading, card.metrics, [card.describe_metrics(), *cohort.notices], details, as_json
    )
    failures.exit_if_any()
