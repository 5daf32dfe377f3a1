"""`thyroboard laboratory`"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from thyroboard.cli.case import escape_control_characters
from thyroboard.cli.options import (
    AsJson,
    FailureLog,
    Mpp,
    convert_to_usage_error,
    exit_on_input_error,
    print_figures,
)
from thyroboard.cli.output import start_stage

if TYPE_CHECKING:
    from thyroboard.cases.track_record import TrackRecord

laboratory = typer.Typer(help="Use the library's diagnosed cases.", no_args_is_help=True)
Generated = Annotated[
    bool, typer.Option("--generated", help="Use the generated cases in place of the real ones.")
]
Kind = Annotated[
    Literal["section", "smear", "ultrasound"] | None,
    typer.Option(help="The kind of image. By default it is inferred."),
]
_QUIET_S = 2


@laboratory.command("record")
def print_track_records(
    generated: Generated = False,
    borderline: Annotated[
        Literal["exclude", "benign", "malignant"],
        typer.Option(help="How NIFTP and tumours of uncertain malignant potential count."),
    ] = "exclude",
    as_json: AsJson = False,
) -> None:
    """Compare each software answer and each blind reader with the final diagnoses."""
    from thyroboard.cases.track_record import compute_track_records
    from thyroboard.schema.assessment import NOTICE

    with exit_on_input_error("library"):
        progress = start_stage("Reading the cases", _QUIET_S)
        records = compute_track_records(
            generated=generated, borderline=borderline, progress=progress
        )
    if not records:
        hint = "" if generated else " For generated cases, add --generated."
        print(f"No case has both a result and a final diagnosis.{hint}", file=sys.stderr)
    for record in records:
        if as_json:
            print(record.model_dump_json(ensure_ascii=True))
        else:
            print(*map(escape_control_characters, _list_record_lines(record)), sep="\n  ")
    if records and not as_json:
        print(NOTICE)


def _list_record_lines(record: TrackRecord) -> list[str]:
    from thyroboard.modality import MODALITIES

    rater = f"Reader {record.rater}" if record.is_reader else record.rater
    return [
        f"{MODALITIES[record.kind].title}: {rater}",
        record.describe_counts(),
        *(
            f"{name.replace('_', ' '):<22}{estimate.format_interval('.3f')}"
            for name, estimate in record.estimates.items()
        ),
        *(f"Miss in case {m.case_id}: “{m.answer}” for {m.diagnosis}" for m in record.misses),
    ]


@laboratory.command("train")
def train_model(
    recipe: Annotated[str, typer.Argument(help="See `thyroboard models --recipes`.")],
    preset: Annotated[str | None, typer.Option(help="See `thyroboard models --recipes`.")] = None,
    name: Annotated[str | None, typer.Option(help="What the model is called.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    generated: Generated = False,
    or_generated: Annotated[
        bool, typer.Option("--or-generated", hidden=True)
    ] = False,  # the page's
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="A network starts from random weights.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train a model on the library, and compare it with the bundled rule on held-out patients."""
    from thyroboard.laboratory.api import train_from_library
    from thyroboard.laboratory.examples import has_only_generated_cohort
    from thyroboard.registry import find_recipe

    with convert_to_usage_error("RECIPE"):
        found = find_recipe(recipe)
    generated = generated or (or_generated and has_only_generated_cohort(found))
    model, path, comparison, notices = train_from_library(
        recipe,
        name=name,
        preset=preset,
        seed=seed,
        generated=generated,
        pretrained=not from_scratch,
        stage=start_stage,
    )
    card = model.card
    details = card.model_dump(include={"name", "recipe", "preset", "basis", "classes", "patients"})
    details |= {"model": str(path), "model_digest": model.digest, "comparison": comparison}
    if comparison and not as_json:
        notices.append(comparison.format_summary())
        if not comparison.decline_reason:
            notices.append(f"To use it by default: thyroboard laboratory default {path.stem}")
    heading = f"{path}: on held-out patients (basis: {card.basis}):"
    print_figures(heading, card.metrics, notices, details, as_json)


@laboratory.command("default")
def edit_default_models(
    model: Annotated[str | None, typer.Argument(help="Make this model a default.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Stop using MODEL by default.")] = False,
    as_json: AsJson = False,
) -> None:
    """List, set or remove the models that the dashboard uses for new studies."""
    from thyroboard.cases.default_models import delete_default_model, list_default_models
    from thyroboard.laboratory.api import set_default_model
    from thyroboard.registry import find_model

    if remove and not model:
        raise typer.BadParameter("Name the model.", param_hint="--remove")
    if model:
        with exit_on_input_error(model):
            (delete_default_model if remove else set_default_model)(find_model(model))
    for default in list_default_models():
        card = default.card
        facts = card.model_dump(include={"name", "modality", "basis"}) | {"digest": default.digest}
        line = f"{card.modality}: {card.name} (basis: {card.basis})"
        print(json.dumps(facts) if as_json else escape_control_characters(line))


@laboratory.command("index")
def edit_references(
    directory: Annotated[Path | None, typer.Argument(help="Index these diagnosed images.")] = None,
    kind: Kind = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The diagnosis.")] = None,
    mpp: Mpp = None,
    remove: Annotated[bool, typer.Option("--remove", help="Delete DIRECTORY's index.")] = False,
    as_json: AsJson = False,
) -> None:
    """Index a reference directory for lookup. With no directory, list the indexed ones."""
    from thyroboard.laboratory.api import index_reference_directory
    from thyroboard.laboratory.references import delete_reference, list_references

    if directory is None:
        if remove:
            raise typer.BadParameter("Name the directory.", param_hint="--remove")
        for reference in list_references():
            facts = reference._asdict() | {"path": str(reference.path)}
            line = f"{reference.path}: {reference.describe_counts()}"
            print(json.dumps(facts) if as_json else escape_control_characters(line))
        return
    with exit_on_input_error(directory):
        if remove:
            delete_reference(directory)
            return
        progress = start_stage("Embedding the images")
        report = index_reference_directory(
            directory, kind=kind, label=label, mpp=mpp, progress=progress
        )
    failures = FailureLog()
    for name, reason in report.failures.items():
        failures.add(name, reason)
    line = f"Indexed images: {report.image_count:,}, of which new: {report.embedded_count:,}."
    print(json.dumps(report._asdict()) if as_json else line)
    failures.exit_if_any()


@laboratory.command("similar")
def print_similar_images(
    image: Annotated[Path, typer.Argument(dir_okay=False)],
    kind: Kind = None,
    mpp: Mpp = None,
    count: Annotated[int, typer.Option(min=1, max=100)] = 5,
    as_json: AsJson = False,
) -> None:
    """List the nearest diagnosed images in the library and in the reference directories."""
    from thyroboard.laboratory.api import find_similar_images

    with exit_on_input_error(image):
        found = find_similar_images(image, mpp, kind=kind, count=count)
    if not found:
        print("No diagnosed image of this kind is saved or indexed.", file=sys.stderr)
    for similar in found:
        facts = {name: value for name, value in similar._asdict().items() if name != "jpeg"}
        line = f"{similar.similarity:.2f}  {similar.diagnosis}  {similar.file or similar.case_id}"
        print(json.dumps(facts, default=str) if as_json else escape_control_characters(line))
