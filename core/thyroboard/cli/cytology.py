"""`thyroboard cytology`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from thyroboard.cli.options import (
    AsJson,
    ConfirmKind,
    FailureLog,
    ModelName,
    Mpp,
    Out,
    Pool,
    Regions,
    Scheduler,
    Stability,
    Tiles,
    connect_cluster,
    convert_to_usage_error,
    load_chosen_model,
    suspend_garbage_collection,
)


def assess_cytology(
    images: Annotated[
        list[Path], typer.Argument(metavar="IMAGE...", help="Fields, slides or folders.")
    ],
    mpp: Mpp = None,
    stain: Annotated[
        str | None,
        typer.Option(metavar="pap|he|romanowsky", help="Without it, the count is not interpreted."),
    ] = None,
    threshold: Annotated[
        float, typer.Option(help="From -4 to 4. A lower one gives more candidates.")
    ] = 0.0,
    pool: Pool = False,
    model_name: ModelName = None,
    regions: Regions = None,
    tiles: Tiles = None,
    confirm_kind: ConfirmKind = False,
    stability: Stability = False,
    out: Out = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Find groove candidates in FNA smears. For a percentage, review them in the dashboard."""
    with suspend_garbage_collection():
        from thyroboard.cli.microscopy import MicroscopyCommand, find_images
        from thyroboard.cytology.api import measure_study, validate_settings
        from thyroboard.cytology.grooves import load_groove_rule
        from thyroboard.cytology.modality import CytologyModality
        from thyroboard.estimators.image_models import Detector
        from thyroboard.io.slides import is_slide

    with convert_to_usage_error("--stain or --threshold"):
        settings = validate_settings(stain, threshold)
    detector, failures = load_chosen_model(model_name, Detector), FailureLog()
    stems = find_images(images, failures)
    if detector and any(map(is_slide, stems)):
        raise typer.BadParameter("A detector reads fields, not whole slides.", param_hint="--model")
    work = MicroscopyCommand(
        CytologyModality(),
        partial(measure_study, mpp=mpp, settings=settings),
        [detector] if detector else [],
        settings.model_dump(),
        (load_groove_rule().digest, settings),
        *(mpp, regions, tiles, confirm_kind, stability),
    )
    with connect_cluster(scheduler):
        work.run(stems, failures, pool, out, as_json)
    failures.exit_if_any()
