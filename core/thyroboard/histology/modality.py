"""Histology as a Modality: its case card and its exported files, for fields and for slides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from thyroboard.agreement.published import describe_criterion_agreement
from thyroboard.errors import InputError
from thyroboard.estimators.image_models import DeepModel, FieldClassifier
from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.serialization import AnyModel
from thyroboard.histology.analysis import (
    HIGH_SCORE,
    LOW_SCORE,
    NO_SCALE,
    SCORE_KEY,
    UNVALIDATED,
    analyze,
    compare_models,
    describe_comparison,
    explain_uncertainty,
    list_cautions,
    run_networks,
)
from thyroboard.histology.api import (
    PATCHY,
    SLIDE_METHOD,
    analyze_slide,
    format_slide_summary,
    with_models,
)
from thyroboard.histology.consultation import describe_expert_agreement
from thyroboard.histology.deep.inference import CAPSULE, analyze_with_network
from thyroboard.histology.features import (
    FEATURES,
    GLOSSARY,
    build_feature_row,
    check_model,
    describe_extractor,
    pool_features,
)
from thyroboard.histology.fields import (
    HistologySettings,
    SectionAnalysis,
    SectionField,
    analyze_fields,
)
from thyroboard.histology.measurement import (
    build_empty_evidence,
    compute_evidence_key,
    measure_field,
)
from thyroboard.histology.score import (
    CRITERIA,
    NOT_PTC_LIKE,
    POINT_STEPS,
    PTC_LIKE,
    UNCERTAIN,
    Criterion,
    Score,
    find_deciding_key,
)
from thyroboard.histology.stability import SWEEP_PLAN
from thyroboard.histology.who import (
    INCOMPLETE,
    Entries,
    classify_tumour,
    find_base_name,
    list_notes,
)
from thyroboard.io.images import encode_png
from thyroboard.microscopy.exports import encode_geojson
from thyroboard.microscopy.modality import MicroscopyModality, merge_studies
from thyroboard.microscopy.results import SlideResults, describe_coverage
from thyroboard.microscopy.scanning import SlideScan
from thyroboard.modality import Models, ReaderQuestion, SummarizedStudy
from thyroboard.plotting.overlay import CONTROL, COUNTED, LEFT_OUT, draw_outlines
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
)

CLASS_COLOURS = {"Scored": COUNTED, "Control": CONTROL, "Left out": LEFT_OUT}


def classify_nuclei(nuclei: pd.DataFrame) -> np.ndarray:
    conditions = [nuclei["left_out_of_score"] != "", nuclei["role"] == "control"]
    return np.select(conditions, ["Left out", "Control"], "Scored")


def encode_nuclei_csv(field: SectionField) -> bytes:
    nuclei = field.nuclei.assign(
        kept=field.nuclei["left_out"] == "", scored=field.nuclei["left_out_of_score"] == ""
    )
    columns = ["x_px", "y_px", "role", "kept", "left_out", "scored", "left_out_of_score", *GLOSSARY]
    return nuclei[columns].to_csv(float_format="%.6g").encode()


def encode_nuclei_geojson(field: SectionField) -> bytes:
    classes = classify_nuclei(field.nuclei)
    return encode_geojson(field.nuclei, list(GLOSSARY), classes, CLASS_COLOURS)


def encode_overlay_png(field: SectionField) -> bytes:
    colours = [CLASS_COLOURS[name] for name in classify_nuclei(field.nuclei)]
    return encode_png(draw_outlines(field.source, field.nuclei["outline"].to_numpy(), colours))


EXPORTS: dict[str, Callable[[SectionField], bytes]] = {
    "nuclei.csv": encode_nuclei_csv,
    "nuclei.geojson": encode_nuclei_geojson,
    "overlay.png": encode_overlay_png,
}


HEADLINES = {
    "PTC-like": "PTC-like nuclei",
    "not PTC-like": "Not PTC-like",
    "uncertain": "Uncertain",
    PATCHY: PATCHY,
}
TONES: dict[str | None, Tone] = {
    "PTC-like": "worrying",
    "not PTC-like": "reassuring",
    None: "neutral",
}


_STEP_LEGEND = "A step is one standard deviation among non-PTC fields"
_FINDING_TITLES = {  # for a criterion that is present, and for one that is absent
    "size_and_shape": ("Nuclei enlarged, elongated or overlapping", "Size and shape normal"),
    "membrane": ("Membranes irregular", "Membranes regular"),
    "chromatin": ("Chromatin cleared", "Chromatin not cleared"),
}


def _summarize_fields(study: Study, models: Sequence[FieldClassifier]) -> SummarizedStudy:
    checklist = HistologySettings(**study.settings).checklist
    if not study.sources:
        return SummarizedStudy(None, _summarize_checklist(checklist))
    reading = analyze_fields(study)
    assessment, field = analyze(study, models, reading), reading.lead or reading.fields[0]
    nuclei, profile = field.select_scored("tumour")[: None if field.score else 0], None
    box = find_densest_box(field.source, nuclei)
    images = render_previews(
        field.source, box, nuclei["outline"].to_numpy(), [COUNTED] * len(nuclei)
    )
    if field.score:
        summary = _summarize_score(reading, field.score, classify_tumour(checklist) != INCOMPLETE)
        space = describe_extractor(study.evidence[field.source.digest].facts["segmenter"])
        profile = Profile(space=f"histology: {space}", values=pool_features(reading.tumour_fields))
    else:
        summary = summarize_rejection(assessment.reason or field.rejection)
    summary = _with_checklist(_with_models(summary, assessment, models), checklist)
    return SummarizedStudy(assessment, summary, profile, images)


def _describe_criterion(criterion: Criterion, state: str | None, steps: float | None) -> Reason:
    """Return the finding in words, with its distance from the cut-off if `steps` decided it."""
    if state not in ("present", "absent"):
        return Reason(text=f"{criterion.name} undecided")
    title = _FINDING_TITLES[criterion.key][state == "absent"]
    if steps is None:
        return Reason(text=f"{title}, by the pathologist")
    margin = steps - POINT_STEPS
    side = "over" if margin >= 0 else "under"
    return Reason(text=title, weight=margin, label=f"{abs(margin):.1f} steps {side} the cut-off")


def _build_score_summary(
    answer: str, call: str | None, reasons: Sequence[Reason], caveats: Sequence[str]
) -> Summary:
    return Summary(
        answer=HEADLINES[answer],
        caveats=tuple(caveats),
        tone=TONES[call],
        basis=Basis.HEURISTIC,
        reasons=tuple(reasons),
        scale=_STEP_LEGEND if any(reason.label for reason in reasons) else "",
        categories=(call,) if call else (),
        call=call,
    )


def _summarize_score(reading: SectionAnalysis, score: Score, is_capsule_judged: bool) -> Summary:
    reasons = [
        _describe_criterion(
            j.criterion, j.finding.state, j.explanation.output if j.override is None else None
        )
        for j in score.judgements
    ]
    # Once the capsule has been judged, the caution about bland nuclei is out of date.
    is_caution_obsolete = is_capsule_judged and score.answer == NOT_PTC_LIKE
    caveats = [UNVALIDATED] if is_caution_obsolete else list_cautions(score)
    if score.answer != UNCERTAIN and "area" not in score.comparisons:
        caveats.append(NO_SCALE)
    call = None if score.answer == UNCERTAIN else score.answer
    uncertainty = explain_uncertainty(score) or ""
    changes = {
        "detail": f"Suggested nuclear score {score.text} of 3. {uncertainty}".strip(),
        "agreement": describe_criterion_agreement(score.deciding_key),
        "notes": (describe_comparison(reading, score),) if reading.control_offered else (),
    }
    return _build_score_summary(score.answer, call, reasons, caveats).model_copy(update=changes)


def _with_models(
    summary: Summary, assessment: Assessment, models: Sequence[FieldClassifier]
) -> Summary:
    digests = {model.digest for model in models}
    notes = describe_model_answers(p for p in assessment.predictions if p.model_digest in digests)
    if any(isinstance(model, DeepModel) for model in models):
        notes.append(CAPSULE)
    at_odds = any(disagree for disagree, _ in compare_models(models, assessment.predictions))
    return summary.model_copy(
        update={"notes": (*notes, *summary.notes), "facts": ("models at odds",) * at_odds}
    )


def _summarize_checklist(checklist: Entries) -> Summary:
    """Return the card of a study without images, whose answer is the checklist's category."""
    summary = _with_checklist(Summary(answer="No images"), checklist)
    if not checklist:
        return summary
    changes = {
        "answer": classify_tumour(checklist),
        "detail": "By the pathologist's checklist, without images.",
        "basis": Basis.LITERATURE,
        "caveats": summary.caveats[1:],  # the first repeats the answer
    }
    return summary.model_copy(update=changes)


def _with_checklist(summary: Summary, checklist: Entries) -> Summary:
    if not checklist:
        return summary
    name = classify_tumour(checklist)
    # The base name stays a category, so that a filter finds every subtype.
    names = () if name == INCOMPLETE else tuple(dict.fromkeys((find_base_name(checklist), name)))
    kappas = " ".join(describe_expert_agreement(checklist))
    caveats = (f"By the pathologist's checklist: {name}.", *list_notes(checklist, name))
    return summary.model_copy(
        update={
            "caveats": caveats + summary.caveats,
            "agreement": f"Experts on the deciding criterion. {kappas}"
            if kappas
            else summary.agreement,
            # Bland nuclei do not reassure beside a checklist, which may name a carcinoma.
            "tone": "neutral" if summary.tone == "reassuring" else summary.tone,
            "categories": summary.categories + names,
            "facts": summary.facts
            + ("psammoma bodies",) * (checklist.get("psammoma") == "present"),
        }
    )


def summarize_slide(results: SlideResults) -> Summary:
    assessment = results.assessment
    if assessment.status != "assessed":
        return summarize_rejection(assessment.reason)
    total = assessment.get_prediction(SCORE_KEY)
    trained = [p for p in assessment.predictions if p.key == TRAINED_MODEL_KEY]
    answer = total.answer or UNCERTAIN
    call = {PATCHY: PTC_LIKE, UNCERTAIN: None}.get(answer, answer)
    cautions = {PTC_LIKE: [HIGH_SCORE], NOT_PTC_LIKE: [LOW_SCORE], None: []}[call]
    outcomes = {
        criterion.key: (part.answer, part.explanation.output)
        for criterion in CRITERIA
        if (part := assessment.get_prediction(criterion.key)).explanation
    }
    reasons = [_describe_criterion(criterion, *outcomes[criterion.key]) for criterion in CRITERIA]
    _, coverage = describe_coverage(results.scan, results.tiles)
    changes = {
        "detail": f"{format_slide_summary(results)} {total.reason or ''}".strip(),
        "notes": (*describe_model_answers(trained), coverage),
        "agreement": describe_criterion_agreement(find_deciding_key(outcomes)),
    }
    summary = _build_score_summary(answer, call, reasons, [UNVALIDATED, *cautions])
    return summary.model_copy(update=changes)


def _select_classifiers(models: Models) -> list[FieldClassifier]:
    return [model for model in models if isinstance(model, FieldClassifier)]


class HistologyModality(MicroscopyModality):
    settings_type = HistologySettings
    outline_title = "Scored nuclei"
    question = ReaderQuestion("The nuclei", (NOT_PTC_LIKE, PTC_LIKE))
    image_kind = ImageKind.SECTION
    sweep_plan = SWEEP_PLAN
    roles = {"tumour": "H&E, tumour", "control": "H&E, normal follicles"}
    feature_titles = {name: feature.title for name, feature in FEATURES.items()}
    slide_method, slide_title = SLIDE_METHOD, "H&E section"
    field_encoders = EXPORTS
    compute_evidence_key = staticmethod(compute_evidence_key)
    measure_field = staticmethod(measure_field)
    build_empty_evidence = staticmethod(build_empty_evidence)
    summarize_slide = staticmethod(summarize_slide)
    format_slide_summary = staticmethod(format_slide_summary)

    def run_networks(self, study: Study, models: Models) -> Study:
        return run_networks(study, _select_classifiers(models))

    def analyze(self, study: Study, models: Models = ()) -> Assessment:
        return analyze(study, _select_classifiers(models))

    def summarize(self, study: Study, models: Models = ()) -> SummarizedStudy:
        return _summarize_fields(study, _select_classifiers(models))

    def embed_study(self, study: Study, model: AnyModel) -> np.ndarray | None:
        if not study.sources or not isinstance(model, FieldClassifier):
            return None
        study = self.measure(study, [model])
        analysis = analyze_fields(study)
        if isinstance(model, TabularModel):
            is_applicable = analysis.lead and not check_model(model, study, analysis)
            return build_feature_row(model, study, analysis) if is_applicable else None
        fields = analyze_with_network(model, study, analysis).looks.values()
        return np.mean([one.vectors.mean(axis=0) for one in fields], axis=0) if fields else None

    def list_fields(self, study: Study, models: Models) -> list[SectionField]:
        return analyze_fields(study).fields

    def select_outlines(self, study: Study) -> dict[str, np.ndarray]:
        return {
            field.source.digest: np.concatenate(
                [field.select_scored(role)["outline"].to_numpy() for role in ("tumour", "control")]
            )
            for field in analyze_fields(study).fields
        }

    def format_counts(self, study: Study, models: Models) -> list[str]:
        fields, lines = analyze_fields(study).tumour_fields, []
        for field in fields:
            prefix = f"{field.source.name}: " if len(fields) > 1 else ""
            score = f"Nuclear score {field.score.text} of 3" if field.score else "No score"
            found_count, scored_count = len(field.nuclei), len(field.select_scored("tumour"))
            lines.append(
                f"{prefix}{score}; {found_count:,} nuclei found, {scored_count:,} follicular."
            )
        return lines

    def analyze_slide(
        self, scan: SlideScan, settings: Mapping[str, Any], models: Models = ()
    ) -> SlideResults:
        return with_models(analyze_slide(scan), _select_classifiers(models))

    def combine_studies(self, studies: Sequence[tuple[str, Study]]) -> list[Study]:
        tumours = [study for role, study in studies if role == "tumour"]
        controls = [study for role, study in studies if role == "control"]
        if not tumours:
            raise InputError("Normal follicles are a control. Add a field of the tumour too.")
        settings = HistologySettings(controls=tuple(one.sources[0].digest for one in controls))
        pooled = merge_studies(tumours + controls)
        return [replace(pooled, settings=settings.model_dump(mode="json"))]
