"""`thyroboard histology`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thyroboard.cli.options import (
    AsJson,
    ConfirmKind,
    FailureLog,
    Mpp,
    Out,
    Pool,
    Regions,
    Scheduler,
    Stability,
    Tiles,
    connect_cluster,
    exit_on_input_error,
    find_inputs,
    suspend_garbage_collection,
)

if TYPE_CHECKING:
    from thyroboard.estimators.image_models import FieldClassifier
    from thyroboard.schema.source import Source


def assess_histology(
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE...", help="Fields, slides or folders.")
    ],
    mpp: Mpp = None,
    control: Annotated[
        list[Path] | None,
        typer.Option(metavar="IMAGE", help="The patient's normal follicles. May be repeated."),
    ] = None,
    same_zoom: Annotated[
        bool, typer.Option("--same-zoom", help="The control was taken at the same zoom.")
    ] = False,
    nuclei: Annotated[
        Path | None, typer.Option(metavar="LABELS", help="Use this label image; do not segment.")
    ] = None,
    pool: Pool = False,
    model_names: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="MODEL", help="A model's file or name. May be repeated."),
    ] = None,
    regions: Regions = None,
    tiles: Tiles = None,
    confirm_kind: ConfirmKind = False,
    stability: Stability = False,
    out: Out = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Outline the nuclei in H&E, and say whether they look PTC-like."""
    with suspend_garbage_collection():
        from thyroboard.cli.microscopy import MicroscopyCommand, find_images
        from thyroboard.histology.api import measure_study
        from thyroboard.histology.modality import HistologyModality
        from thyroboard.histology.score import compute_rule_digest
        from thyroboard.io.files import get_file_version
        from thyroboard.io.images import IMAGE_SUFFIXES, as_sources, read_labels
        from thyroboard.io.slides import is_slide

    model, failures = list(map(_load_classifier, model_names or ())), FailureLog()
    stems = find_images(images, failures)
    if (control or nuclei) and any(map(is_slide, stems)):
        raise typer.BadParameter(
            "A slide takes neither. Outline its control in --regions.",
            param_hint="--control or --nuclei",
        )
    if nuclei and len(stems) != 1:
        raise typer.BadParameter(
            "A label image belongs to exactly one image.", param_hint="--nuclei"
        )
    if nuclei and stability:
        raise typer.BadParameter(
            "It tests the segmenter, so omit --nuclei.", param_hint="--stability"
        )
    controls: dict[str, Source] = {}
    labels, failed_before = None, failures.count
    for path in find_inputs(control, IMAGE_SUFFIXES, failures) if control else ():
        with failures.suppress_input_error(path):
            controls |= as_sources(path, mpp)
    if nuclei:
        with failures.suppress_input_error(nuclei):
            labels = read_labels(nuclei)
    if failures.count > failed_before:  # going on without them would answer another question
        raise typer.Exit(1)

    scales = [source.described for source in controls.values()]
    work = MicroscopyCommand(
        HistologyModality(),
        partial(
            measure_study,
            mpp=mpp,
            control=list(controls.values()),
            same_zoom=same_zoom,
            nuclei=labels,
        ),
        model,
        {},
        (compute_rule_digest(), scales, same_zoom, nuclei and get_file_version(nuclei.absolute())),
        *(mpp, regions, tiles, confirm_kind, stability),
    )
    with connect_cluster(scheduler):
        work.run(stems, failures, pool, out, as_json)
    failures.exit_if_any()


def _load_classifier(name: str) -> FieldClassifier:
    from thyroboard.estimators.serialization import as_field_classifier
    from thyroboard.registry import find_model

    with exit_on_input_error(name):
        return as_field_classifier(find_model(name))
