"""Cytology as a Modality: its case card and its exported files, for fields and for slides."""

import io
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely

from thyroboard.agreement.published import describe_agreement
from thyroboard.cytology.analysis import (
    FIELDS_CAVEAT,
    SCORE_CAVEAT,
    SmearAnalysis,
    analyze,
    analyze_fields,
    format_candidates,
    format_evidence,
    format_headline,
)
from thyroboard.cytology.api import SLIDE_METHOD, analyze_slide, format_slide_summary
from thyroboard.cytology.bands import MIN_NUCLEI, MIN_SETTLED_SAMPLE_SIZE, GrooveTally
from thyroboard.cytology.detection import run_detector
from thyroboard.cytology.fields import STAINS, CytologySettings, FindingStatus, SmearField
from thyroboard.cytology.grooves import MEASURES, load_groove_rule
from thyroboard.cytology.measurement import (
    build_empty_evidence,
    compute_evidence_key,
    measure_field,
)
from thyroboard.cytology.stability import SWEEP_PLAN
from thyroboard.estimators.image_models import Detector
from thyroboard.io.images import encode_png
from thyroboard.io.yolo import CLASS, encode_boxes
from thyroboard.microscopy.exports import encode_geojson
from thyroboard.microscopy.modality import MicroscopyModality
from thyroboard.microscopy.results import SlideResults, describe_coverage
from thyroboard.microscopy.scanning import SlideScan
from thyroboard.modality import Models, ReaderQuestion, SummarizedStudy, select_model
from thyroboard.plotting.overlay import CONFIRMED, COUNTED, LEFT_OUT, PLAIN, draw_outlines
from thyroboard.schema.assessment import (
    TRAINED_MODEL_KEY,
    Assessment,
    Basis,
    ImageKind,
    Profile,
    Reason,
    Summary,
    Tone,
)
from thyroboard.schema.study import Study
from thyroboard.summary import (
    describe_model_answers,
    find_densest_box,
    render_previews,
    summarize_rejection,
    to_sentence_case,
)

CLASS_COLOURS = {
    "Grooved": CONFIRMED,
    "Candidate": COUNTED,
    "No groove": PLAIN,
    "Left out": LEFT_OUT,
}
_VALUES = ["score", *MEASURES, "inclusion_contrast", "area_px"]


def classify_nuclei(nuclei: pd.DataFrame) -> np.ndarray:
    conditions = {
        "Left out": nuclei["left_out"] != "",
        "Grooved": nuclei["grooves"].isin([FindingStatus.CONFIRMED, FindingStatus.ADDED]),
        "Candidate": nuclei["grooves"] == FindingStatus.CANDIDATE,
    }
    return np.select(list(conditions.values()), list(conditions), "No groove")


def encode_nuclei_csv(field: SmearField) -> bytes:
    nuclei = field.nuclei.assign(
        kept=field.nuclei["left_out"] == "", grooved=field.nuclei.index.isin(field.grooved.index)
    )
    decided = ["kept", "left_out", "grooved", "grooves", "pseudoinclusions"]
    table = nuclei[["x_px", "y_px", *decided, *_VALUES]]
    if field.finds is None:
        table = table.join(load_groove_rule().compute_contributions(nuclei).add_prefix("shap_"))
    return table.to_csv(float_format="%.6g").encode()


def encode_nuclei_geojson(field: SmearField) -> bytes:
    return encode_geojson(field.nuclei, _VALUES, classify_nuclei(field.nuclei), CLASS_COLOURS)


def encode_overlay_png(field: SmearField) -> bytes:
    colours = [CLASS_COLOURS[name] for name in classify_nuclei(field.nuclei)]
    return encode_png(draw_outlines(field.source, field.nuclei["outline"].to_numpy(), colours))


def encode_grooves_yolo(field: SmearField) -> bytes:
    """Return a YOLO label file with a box around each grooved nucleus."""
    boxes = shapely.bounds(field.grooved["outline"].to_numpy())
    return encode_boxes(boxes, field.source.rgb.shape)


def encode_training_zip(fields: Sequence[SmearField]) -> bytes:
    """Return the signed-off fields as one slide of a zipped YOLO directory.

    In any other field a missed groove would be labelled negative. File names are digests, so the
    zips of many cases unpack into one directory.
    """
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("classes.txt", f"{CLASS}\n")
        archive.writestr("data.yaml", f"train: images\nval: images\nnc: 1\nnames: [{CLASS}]\n")
        for field in fields:
            if field.signed_off:
                source = field.source
                stem = f"slide-{fields[0].source.digest[:10]}/{source.digest[:16]}"
                png = encode_png(source.rgb, source.mpp, generated=source.generated)
                archive.writestr(f"images/{stem}.png", png)
                archive.writestr(f"labels/{stem}.txt", encode_grooves_yolo(field))
    return packed.getvalue()


EXPORTS: dict[str, Callable[[SmearField], bytes]] = {
    "nuclei.csv": encode_nuclei_csv,
    "nuclei.geojson": encode_nuclei_geojson,
    "overlay.png": encode_overlay_png,
    "grooves.txt": encode_grooves_yolo,
}


_CALL_FRACTION = 0.2
_TYPICAL_PTC_FRACTIONS = {"romanowsky": 0.08}  # `_CALL_FRACTION` on the other stains
_TONES: dict[str | None, Tone] = {"towards": "worrying", "away": "reassuring"}


def _summarize_fields(study: Study, detector: Detector | None) -> SummarizedStudy:
    reading, stain = analyze_fields(study, detector), CytologySettings(**study.settings).stain
    assessment, tally = analyze(study, detector, reading), reading.tally
    field = max(reading.fields, key=lambda field: (len(field.grooved), len(field.counted)))
    images = render_previews(
        field.source,
        find_densest_box(field.source, field.counted),
        field.grooved["outline"].to_numpy(),
        [CLASS_COLOURS[name] for name in classify_nuclei(field.grooved)],
    )
    if not (candidate_fraction := tally.after.fraction):
        return SummarizedStudy(assessment, summarize_rejection(reading.rejection), None, images)
    meaning, enough = tally.interpret_for_stain(stain), tally.after.assessable >= MIN_NUCLEI
    inclusions = tally.statuses["pseudoinclusions"]
    reasons = [
        format_evidence(tally),
        STAINS[stain] if stain else "Stain not given",
        *(
            f"Pseudoinclusions: {inclusions[status]} {word}"
            for status, word in (
                (FindingStatus.CONFIRMED, "confirmed"),
                (FindingStatus.CANDIDATE, "to review"),
            )
            if inclusions[status]
        ),
    ]
    notes = (
        describe_model_answers([assessment.get_prediction(TRAINED_MODEL_KEY)]) if detector else []
    )
    caveats = []
    if meaning.answer:
        caveats = [meaning.text, FIELDS_CAVEAT]
    elif not (tally.estimate or reading.detector):
        caveats = [SCORE_CAVEAT]
    # Before review, many candidates are enough to raise a conflict, which asks for the review.
    fraction = tally.estimate.value if tally.estimate else candidate_fraction.value
    summary = Summary(
        answer=format_headline(tally, meaning),
        detail=f"{to_sentence_case(meaning.answer)}." if meaning.answer else meaning.text,
        caveats=tuple(caveats),
        tone=_TONES.get(meaning.points, "neutral"),
        basis=Basis.LITERATURE if tally.estimate or meaning.answer else Basis.HEURISTIC,
        reasons=tuple(Reason(text=text) for text in reasons[:3]),
        notes=tuple(notes),
        agreement=describe_agreement("grooves"),
        call=_get_call(tally) if enough else None,
        facts=_list_conflict_facts(fraction, tally.after.assessable, stain),
    )
    profile = Profile(space=f"cytology: {stain}", values=_compute_profile_values(reading))
    return SummarizedStudy(assessment, summary, profile, images)


def _get_call(tally: GrooveTally) -> str | None:
    """Answer the readers' question, whether a fifth of the nuclei are grooved, if review can."""
    estimate = tally.estimate
    if tally.confirmed and tally.confirmed.value >= _CALL_FRACTION:
        return "yes"
    if estimate is None or estimate.sample_size < MIN_SETTLED_SAMPLE_SIZE:
        return None
    if estimate.is_full_count or estimate.high < _CALL_FRACTION:
        return "no"
    return "yes" if estimate.low >= _CALL_FRACTION else None


def _compute_profile_values(reading: SmearAnalysis) -> dict[str, float | None]:
    estimate = reading.tally.estimate
    nuclei = pd.concat(f.counted.assign(mpp=f.source.mpp or np.nan) for f in reading.fields)
    numbers = {
        "grooved_percent": 100 * estimate.value if estimate else np.nan,
        "nuclear_area": (nuclei["area_px"] * nuclei["mpp"] ** 2).median(),
        "nuclear_elongation": nuclei["elongation"].median(),
        "nuclear_pallor": nuclei["brightness"].median(),
    }
    return {name: None if np.isnan(value) else value for name, value in numbers.items()}


def _list_conflict_facts(fraction: float, nucleus_count: int, stain: str | None) -> tuple[str, ...]:
    threshold = _TYPICAL_PTC_FRACTIONS.get(stain or "", _CALL_FRACTION)
    if nucleus_count >= MIN_NUCLEI and fraction >= threshold:
        return ("smear has many grooves",)
    return ()


def summarize_slide(results: SlideResults) -> Summary:
    assessment = results.assessment
    if assessment.status != "assessed" or not results.fraction:
        return summarize_rejection(assessment.reason)
    count = int(assessment.measurements["nuclei_kept"] or 0)
    _, coverage = describe_coverage(results.scan, results.tiles)
    return Summary(
        answer=format_candidates(int(assessment.measurements["groove_candidates"] or 0)),
        detail=assessment.get_prediction("groove_fraction").reason or "",
        caveats=(SCORE_CAVEAT,),
        basis=Basis.HEURISTIC,
        reasons=(Reason(text=f"Among {count:,} assessable nuclei"), Reason(text="Not reviewed")),
        notes=(coverage,),
        agreement=describe_agreement("grooves"),
        facts=_list_conflict_facts(results.fraction.value, count, assessment.settings["stain"]),
    )


class CytologyModality(MicroscopyModality):
    settings_type = CytologySettings
    outline_title = "Grooves and groove candidates"
    question = ReaderQuestion("Grooves in a fifth of the nuclei or more", ("no", "yes"))
    image_kind = ImageKind.SMEAR
    sweep_plan = SWEEP_PLAN
    roles = {"smear": "FNA smear"}
    slide_method, slide_title = SLIDE_METHOD, "FNA smear"
    field_encoders = EXPORTS
    compute_evidence_key = staticmethod(compute_evidence_key)
    measure_field = staticmethod(measure_field)
    build_empty_evidence = staticmethod(build_empty_evidence)
    summarize_slide = staticmethod(summarize_slide)
    format_slide_summary = staticmethod(format_slide_summary)

    def run_networks(self, study: Study, models: Models) -> Study:
        return run_detector(study, select_model(models, Detector))

    def analyze(self, study: Study, models: Models = ()) -> Assessment:
        return analyze(study, select_model(models, Detector))

    def summarize(self, study: Study, models: Models = ()) -> SummarizedStudy:
        return _summarize_fields(study, select_model(models, Detector))

    def list_fields(self, study: Study, models: Models) -> list[SmearField]:
        return analyze_fields(study, select_model(models, Detector)).fields

    def select_outlines(self, study: Study) -> dict[str, np.ndarray]:
        fields = analyze_fields(study, None).fields
        return {field.source.digest: field.grooved["outline"].to_numpy() for field in fields}

    def format_counts(self, study: Study, models: Models) -> list[str]:
        analysis = analyze_fields(study, select_model(models, Detector))
        if analysis.rejection:
            return []
        count, found_count = analysis.tally.before, sum(len(f.nuclei) for f in analysis.fields)
        return [
            f"{format_candidates(count.grooved)} among {count.assessable:,} assessable nuclei, "
            f"of {found_count:,} found; not reviewed.",
            *(f"{f.source.name}: {f.rejection}" for f in analysis.fields if f.rejection),
        ]

    def analyze_slide(
        self, scan: SlideScan, settings: Mapping[str, Any], models: Models = ()
    ) -> SlideResults:
        return analyze_slide(scan, CytologySettings(**settings))
