"""`thyroboard ultrasound` and `thyroboard tirads`"""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thyroboard.cli.options import (
    AsJson,
    ConfirmKind,
    Counterfactuals,
    FailureLog,
    ModelName,
    Out,
    Scheduler,
    Stability,
    connect_cluster,
    convert_to_usage_error,
    exit_on_input_error,
    find_inputs,
    suspend_garbage_collection,
)
from thyroboard.cli.output import print_assessment
from thyroboard.cli.radiology import assess_radiology_reports

if TYPE_CHECKING:
    from thyroboard.modality import Models
    from thyroboard.schema.assessment import Assessment
    from thyroboard.schema.study import Study
    from thyroboard.ultrasound.scans import Scan


def assess_ultrasound(
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE...", help="Images, DICOM files, videos or folders."),
    ],
    mask: Annotated[
        Path | None,
        typer.Option(
            "--mask",
            metavar="MASK",
            help="The outline: an image, ImageJ ROI, NIfTI, NRRD or LabelMe.",
        ),
    ] = None,
    mask_label: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The nodule's, if the mask has several.")
    ] = None,
    box: Annotated[
        str | None, typer.Option(metavar="X0,Y0,X1,Y1", help="Which nodule is meant.")
    ] = None,
    mm_per_px: Annotated[
        float | None, typer.Option(metavar="MM", help="In place of the file's spacing.")
    ] = None,
    confirm_scale: Annotated[
        bool, typer.Option("--confirm-scale", help="Use a DICOM file's doubtful scale.")
    ] = False,
    frame: Annotated[
        int | None, typer.Option(min=1, help="Of a loop, from 1; else where a nodule is largest.")
    ] = None,
    pane: Annotated[
        int | None, typer.Option(min=1, help="From the left; else the clearest nodule's.")
    ] = None,
    nodule: Annotated[
        int | None, typer.Option(min=1, help="Of those found, from 1 by confidence.")
    ] = None,
    pool: Annotated[
        bool, typer.Option("--pool", help="The images are stills of one nodule.")
    ] = False,
    age: Annotated[float | None, typer.Option(min=0, max=120, help="In years.")] = None,
    pretest: Annotated[
        float, typer.Option(metavar="P", help="The probability of cancer before the scan.")
    ] = 0.1,
    model_name: ModelName = None,
    confirm_kind: ConfirmKind = False,
    stability: Stability = False,
    out: Out = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Find, measure and classify a thyroid nodule. For the guidelines, see `tirads`."""
    with suspend_garbage_collection():
        from thyroboard.cli import batch
        from thyroboard.explain.stability import analyze_with_stability
        from thyroboard.io.files import get_file_version
        from thyroboard.io.images import IMAGE_SUFFIXES
        from thyroboard.io.video import VIDEO_SUFFIXES
        from thyroboard.ultrasound import analysis, api
        from thyroboard.ultrasound.modality import UltrasoundModality
        from thyroboard.ultrasound.outliner import compute_outliner_digest
        from thyroboard.ultrasound.radiomics import RESAMPLED_EXTRACTOR

    with convert_to_usage_error("--mm-per-px"):
        api.validate_spacing(mm_per_px)
    with convert_to_usage_error("--pretest"):
        api.validate_pretest(pretest)
    corners, failures, models = _parse_box(box), FailureLog(), _load_models(model_name)
    stems = find_inputs(images, (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, ".dcm", ""), failures)
    if mask and (box or len(stems) != 1):
        raise typer.BadParameter(
            "A mask goes with exactly one image, and no box.", param_hint="--mask"
        )
    if pool and box and len(stems) > 1:
        raise typer.BadParameter("A box cannot serve several stills.", param_hint="--box")
    mask, modality = mask and mask.absolute(), UltrasoundModality()

    def open_input(given: Path, path: Path) -> Scan:
        scan = api.open_scan(path, mm_per_px, frame, pane, confirm_scale, nodule)
        name = str(given).encode(errors="replace").decode()
        return replace(scan, source=replace(scan.source, name=name))

    def assess_stills(scans: list[Scan]) -> tuple[Study, batch.AssessmentOutput]:
        first = scans[0]
        hints = api.build_hint_corrections(first.source, mask, corners, first.settings, mask_label)
        form = {} if age is None else {"age": age}
        study = modality.measure(api.build_study(scans, hints, form, pretest, confirm_kind), models)
        if stability:
            assessment = analyze_with_stability(modality, study, models)
        else:
            assessment = modality.analyze(study, models)
        return study, batch.AssessmentOutput(assessment, _format_summary(assessment))

    def assess_input(one: batch.BatchInput) -> tuple[batch.Outcome, dict[str, bytes]]:
        study, output = assess_stills([open_input(one.given, one.path)])
        files = batch.encode_study_files(modality, study, models) if one.writes_files else {}
        return batch.Outcome(results=[output]), files | batch.encode_assessment(output.assessment)

    if pool:
        scans = {}
        for given, stem in stems.items():
            with failures.suppress_input_error(given):
                scans[stem] = open_input(given, given)
        with failures.suppress_input_error("--pool"):
            if scans:
                study, output = assess_stills(list(scans.values()))
                digests = {stem: scan.source.digest for stem, scan in scans.items()}
                batch.write_pooled(output, modality.export(study, models), digests, out, as_json)
    else:
        versions = [compute_outliner_digest(), RESAMPLED_EXTRACTOR, mask and get_file_version(mask)]
        versions += [model.digest for model in (analysis.select_network(models), *models)]
        options = (mask_label, corners, confirm_scale, mm_per_px, frame, pane, nodule, age, pretest)
        recipe = repr((versions, options, confirm_kind, stability))
        manifest = batch.ResultManifest(out.absolute(), "ultrasound", recipe) if out else None
        with connect_cluster(scheduler):
            batch.assess_all(stems, assess_input, manifest, failures, as_json)
    failures.exit_if_any()


def _load_models(name: str | None) -> Models:
    if name is None:
        return []
    from thyroboard.registry import find_model
    from thyroboard.ultrasound.api import as_ultrasound_model

    with exit_on_input_error(name):
        return [as_ultrasound_model(find_model(name))]


def _format_summary(assessment: Assessment) -> list[str]:
    from thyroboard.ultrasound.analysis import IMAGE_KEY, describe_risk
    from thyroboard.ultrasound.measurement import SIZE_NAMES

    measurements, lines = assessment.measurements, []
    sizes = [
        f"{name.removesuffix('_mm').replace('_', ' ')} {value:.2f}" + " mm" * name.endswith("_mm")
        for name in SIZE_NAMES
        if (value := measurements.get(name)) is not None
    ]
    if sizes:
        lines.append("; ".join(sizes).capitalize())
    if risk := describe_risk(assessment):
        lines += [
            f"By the image, suspicion is {assessment.get_prediction(IMAGE_KEY).answer}. {risk}",
            f"Of the {measurements['similar_count']} most similar biopsied nodules, "
            f"{measurements['similar_malignant_count']} were malignant.",
        ]
    return lines


def _parse_box(box: str | None) -> list[float] | None:
    if box is None:
        return None
    try:
        corners = list(map(float, box.split(",")))
    except ValueError:
        corners = []
    if len(corners) != 4 or not all(map(math.isfinite, corners)):
        raise typer.BadParameter("Write four numbers, as in 120,40,260,150.", param_hint="--box")
    return corners


def _create_choice_option(words: str) -> typer.models.OptionInfo:
    return typer.Option(help=words)


def score_descriptors(
    composition: Annotated[
        str,
        _create_choice_option(
            "cystic, spongiform (over half), wholly-spongiform, mixed, solid or undetermined"
        ),
    ] = "",
    echogenicity: Annotated[
        str,
        _create_choice_option(
            "anechoic, hyperechoic, isoechoic, hypoechoic, very-hypoechoic or undetermined"
        ),
    ] = "",
    shape: Annotated[str, _create_choice_option("wider-than-tall or taller-than-wide")] = "",
    margin: Annotated[
        str,
        _create_choice_option(
            "smooth, ill-defined, lobulated, irregular, extrathyroidal or undetermined"
        ),
    ] = "",
    foci: Annotated[
        list[str] | None,
        _create_choice_option(
            "none, comet-tail, macrocalcification, rim or punctate. May be repeated."
        ),
    ] = None,
    size_mm: Annotated[float | None, typer.Option(help="The largest diameter.")] = None,
    eccentric_solid: Annotated[bool, typer.Option("--eccentric-solid")] = False,
    extrusion: Annotated[
        bool, typer.Option("--extrusion", help="Tissue through a calcified rim.")
    ] = False,
    age: Annotated[float | None, typer.Option(help="In years.")] = None,
    suspicious_nodes: Annotated[bool, typer.Option("--suspicious-nodes")] = False,
    pet_uptake: Annotated[bool, typer.Option("--pet-uptake")] = False,
    earlier_fna: Annotated[bool, typer.Option("--earlier-fna")] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read the descriptors from a radiology report."),
    ] = None,
    counterfactuals: Counterfactuals = False,
    as_json: AsJson = False,
) -> None:
    """Score a nodule's descriptors by ACR TI-RADS, ATA, EU-TIRADS and K-TIRADS."""
    if report:
        given = (
            composition,
            echogenicity,
            shape,
            margin,
            foci,
            size_mm,
            eccentric_solid,
            extrusion,
        )
        if any((*given, suspicious_nodes, pet_uptake, earlier_fna)):
            raise typer.BadParameter("It takes no descriptor but --age.", param_hint="--report")
        if counterfactuals:
            raise typer.BadParameter(
                "Give descriptors, not a report.", param_hint="--counterfactuals"
            )
        return assess_radiology_reports([report], age, as_json=as_json)
    from pydantic import ValidationError

    from thyroboard.ultrasound.counterfactuals import find_counterfactuals
    from thyroboard.ultrasound.guidelines import PREDICTION_KEY, Descriptors, assess_descriptors

    def normalize_word(word: str) -> str:
        return "-".join(word.lower().replace("_", " ").split())

    words = {
        "composition": composition,
        "echogenicity": echogenicity,
        "shape": shape,
        "margin": margin,
    }
    try:
        descriptors = Descriptors.model_validate(
            {name: normalize_word(word) for name, word in words.items()}
            | {"foci": [normalize_word(word) for given in foci or () for word in given.split(",")]}
            | {
                "size_mm": size_mm,
                "eccentric_solid": eccentric_solid,
                "extrusion": extrusion,
                "age": age,
            }
            | {
                "suspicious_nodes": suspicious_nodes,
                "pet_uptake": pet_uptake,
                "earlier_fna": earlier_fna,
            }
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise typer.BadParameter(
            fault["msg"], param_hint=f"--{fault['loc'][0]}".replace("_", "-")
        ) from None
    assessment = assess_descriptors(descriptors)
    if counterfactuals:
        changes = {"counterfactuals": find_counterfactuals(descriptors)}
        predictions = [
            p.model_copy(update=changes) if p.key == PREDICTION_KEY else p
            for p in assessment.predictions
        ]
        assessment = assessment.model_copy(update={"predictions": predictions})
    print_assessment(assessment, [], as_json)
