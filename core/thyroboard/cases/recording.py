"""Pack a study or a slide's results as a saved result, and reopen it."""

import datetime
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from thyroboard.cases.migration import read_stated_date
from thyroboard.cases.repository import compute_file_digest
from thyroboard.cases.schema import UNASSESSED, Files, Kind, PackedResult, Result, SlideReference
from thyroboard.errors import InputError
from thyroboard.explain.stability import mark_summarized_study
from thyroboard.io.images import encode_jpeg, encode_png, read_image
from thyroboard.io.studies import decode_evidence, encode_evidence, restore_study, serialize_study
from thyroboard.microscopy.exports import render_overview
from thyroboard.microscopy.modality import list_microscopy_modalities
from thyroboard.microscopy.results import SlideResults
from thyroboard.microscopy.scanning import read_field
from thyroboard.modality import Models, SummarizedStudy, get_modality
from thyroboard.schema.assessment import Summary
from thyroboard.schema.observations import Observations
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.summary import render_previews
from thyroboard.ultrasound.modality import remove_scan_frame


def record_study(kind: Kind, study: Study, models: Models = ()) -> PackedResult:
    """Measure, assess and pack a study. File names, which often name patients, are dropped."""
    study = replace(
        study,
        sources=tuple(replace(s, name=f"Image {n}") for n, s in enumerate(study.sources, start=1)),
        texts=tuple(replace(text, name="Report") for text in study.texts),
        origin=None,
    )
    if kind == UNASSESSED:
        found = _summarize_unassessed(study.sources[0])
    else:
        study = get_modality(kind).measure(study, models)
        found = get_modality(kind).summarize(study, models)
        found = mark_summarized_study(get_modality(kind), study, found)
    observations = Observations()
    if found.assessment:
        observations = get_modality(kind).extract_observations(found.assessment)
    inputs = {source.digest: encode_png(np.asarray(source.rgb)) for source in study.sources}
    inputs |= {evidence.key: encode_evidence(evidence) for evidence in study.evidence.values()}
    jpegs = dict(zip(("plain", "marked"), map(encode_jpeg, found.images or ()), strict=False))
    result = Result(
        kind=kind,
        saved_on=datetime.date.today(),
        software=f"Thyroboard {version('thyroboard')}",
        study=serialize_study(replace(study, assessment=found.assessment)),
        files={key: compute_file_digest(content) for key, content in inputs.items()},
        summary=found.summary,
        profile=found.profile,
        slide=None,
        study_date=read_stated_date(text.content for text in study.texts),
        observations=observations,
        loops={},
        views=(),
        **{name: compute_file_digest(content) for name, content in jpegs.items()},
    )
    files = {
        compute_file_digest(content): content for content in (*inputs.values(), *jpegs.values())
    }
    # As it will be read back, so that it equals the stored one.
    return PackedResult(Result.model_validate_json(result.model_dump_json()), files)


def reopen_result(result: Result, files: Files) -> Study:
    """Return the study of a saved result, with its inputs and corrections. No model runs."""

    def load_pixels(digest: str) -> np.ndarray:
        if (source := read_image(files(result.files[digest]))).digest != digest:
            raise InputError("One of this case's pictures is damaged.")
        return source.rgb

    return restore_study(
        result.study, load_pixels, lambda key: decode_evidence(files(result.files[key]))
    )


def deidentify_image(kind: Kind, source: Source) -> np.ndarray:
    """Return the exportable pixels. An unassessed image may be an ultrasound screen."""
    return (
        remove_scan_frame(source) if kind == UNASSESSED else get_modality(kind).deidentify(source)
    )


def _summarize_unassessed(source: Source) -> SummarizedStudy:
    shown = replace(source, rgb=deidentify_image(UNASSESSED, source))
    images = render_previews(shown, shown.box, np.array([]), [])
    return SummarizedStudy(None, Summary(answer="Not assessed"), None, images)


_WIDTH_PX = 800


def record_slide(findings: SlideResults) -> PackedResult:
    scan, slide = findings.scan, findings.scan.slide
    if not findings.tiles:
        raise InputError("No part of this slide has been measured, so there is nothing to save.")
    field = read_field(slide, findings.hot_spots[0][0] if findings.hot_spots else findings.tiles[0])
    settings = {
        name: value for name, value in findings.assessment.settings.items() if name != "images"
    }
    modality = list_microscopy_modalities()[scan.method.name]
    field_settings = modality.settings_type(**settings).model_dump(mode="json")
    result, files = record_study(scan.method.name, Study((field,), settings=field_settings))
    jpegs = dict(
        zip(
            ("plain", "marked"), map(encode_jpeg, render_overview(findings, _WIDTH_PX)), strict=True
        )
    )
    unnamed = findings.assessment.model_copy(
        update={"sources": ["Slide"], "fields": [], "settings": settings}
    )
    changes = {
        "study": result.study.model_copy(update={"assessment": unnamed}),
        "summary": modality.summarize_slide(findings),
        "profile": None,  # the hot spot's would not be the slide's
        "slide": SlideReference(
            path=str(slide.path), digest=slide.digest, mpp=slide.mpp, regions=scan.regions
        ),
        **{name: compute_file_digest(content) for name, content in jpegs.items()},
    }
    return PackedResult(
        Result.model_validate_json(result.model_copy(update=changes).model_dump_json()),
        {**files, **{compute_file_digest(content): content for content in jpegs.values()}},
    )
