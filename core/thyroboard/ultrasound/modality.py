"""Ultrasound as a Modality, with the case card of a nodule's stills or of its descriptors alone."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.serialization import AnyModel
from thyroboard.modality import ExportFiles, Modality, Models, ReaderQuestion, SummarizedStudy
from thyroboard.plotting.overlay import COUNTED
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import (
    TRAINED_MODEL_KEY,
    Assessment,
    ImageKind,
    Profile,
    Summary,
)
from thyroboard.schema.observations import CaseContext, Observations
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.summary import (
    describe_model_answers,
    format_odds_factor,
    render_previews,
    select_top_reasons,
    summarize_rejection,
)
from thyroboard.ultrasound import analysis
from thyroboard.ultrasound.guidelines import (
    Descriptors,
    assess_descriptors,
)
from thyroboard.ultrasound.layout import find_layout
from thyroboard.ultrasound.localization import locate_nodule
from thyroboard.ultrasound.malignancy import run_classifier
from thyroboard.ultrasound.measurement import EXPORTS, analyze_nodule, mask_screen_frame
from thyroboard.ultrasound.observations import extract_observations, fill_descriptors
from thyroboard.ultrasound.radiology.ranges import compute_score_range
from thyroboard.ultrasound.radiomics import NATIVE_EXTRACTOR, list_features
from thyroboard.ultrasound.scans import UltrasoundSettings, list_scans, replace_scans
from thyroboard.ultrasound.stability import SWEEP_PLAN
from thyroboard.ultrasound.summary import summarize_guidelines


class UltrasoundModality(Modality):
    """A study has the stills of one nodule, or none if it holds descriptors alone."""

    settings_type = UltrasoundSettings
    question = ReaderQuestion("ACR TI-RADS level", ("TR1", "TR2", "TR3", "TR4", "TR5"))
    outline_title = "Nodule outline"
    image_kind = ImageKind.ULTRASOUND
    sweep_plan = SWEEP_PLAN
    roles = {"ultrasound": "Ultrasound"}
    feature_titles = {name: feature.title for name, feature in list_features().items()}

    def measure(self, study: Study, models: Models = (), progress: Progress | None = None) -> Study:
        scans = list_scans(study)
        evidence = {scan.source.digest: locate_nodule(scan, study.corrections) for scan in scans}
        study = replace(study, evidence=evidence, network_outputs={})
        outputs = {still.scan.source.digest: still.output for still in list_stills(study, models)}
        return replace(study, network_outputs={analysis.select_network(models).digest: outputs})

    def analyze(self, study: Study, models: Models = ()) -> Assessment:
        settings = UltrasoundSettings(**study.settings)
        if not study.sources and (descriptors := settings.get_descriptors()):
            return assess_descriptors(descriptors)
        return analysis.analyze(list_stills(study, models), settings, study.corrections, models)

    def summarize(self, study: Study, models: Models = ()) -> SummarizedStudy:
        assessment, descriptors = self.analyze(study, models), get_descriptors(study)
        if descriptors and not study.sources:
            return SummarizedStudy(assessment, _summarize_guidelines(descriptors))
        return _summarize_stills(study, assessment, models)

    def export(self, study: Study, models: Models = ()) -> dict[str, ExportFiles]:
        return {
            still.scan.source.digest: {
                name: functools.partial(encode, still.scan.source, still.nodule)
                for name, encode in EXPORTS.items()
                if still.nodule.outline
            }
            for still in list_stills(study, models)
        }

    def deidentify(self, source: Source) -> np.ndarray:
        return remove_scan_frame(source)

    def combine_studies(self, studies: Sequence[tuple[str, Study]]) -> list[Study]:
        scans = [scan for _, study in studies for scan in list_scans(study)]
        corrections = tuple(one for _, study in studies for one in study.corrections)
        return [replace_scans(Study(corrections=corrections), scans)]

    def embed_study(self, study: Study, model: AnyModel) -> np.ndarray | None:
        stills = list_stills(self.measure(study, [model]), [model])
        if all(still.nodule.rejection for still in stills):
            return None
        if isinstance(model, TabularModel):
            decline_reason = analysis.check_tabular_model(model, stills, is_child=False)
            return None if decline_reason else analysis.build_feature_row(model, stills)
        outputs = analysis.list_usable_outputs(stills)
        return np.mean([output.vector for output in outputs], axis=0) if outputs else None

    def apply_context(self, study: Study, context: CaseContext) -> Study:
        return fill_descriptors(study, context)

    def extract_observations(self, assessment: Assessment) -> Observations:
        return extract_observations(assessment)


def get_descriptors(study: Study) -> Descriptors | None:
    return UltrasoundSettings(**study.settings).get_descriptors()


def list_stills(study: Study, models: Models = ()) -> list[analysis.Still]:
    """Return the stills of a measured study, each with its measurements and network output."""
    model, stills = analysis.select_network(models), []
    outputs = study.network_outputs.get(model.digest, {})
    for scan in list_scans(study):
        nodule, output = analyze_nodule(scan, study.evidence[scan.source.digest]), None
        if not nodule.rejection:
            # Network outputs are not stored, so a reopened study has none.
            output = outputs.get(scan.source.digest) or run_classifier(model, scan.source, nodule)
        stills.append(analysis.Still(scan, nodule, output))
    return stills


def remove_scan_frame(source: Source) -> np.ndarray:
    """Return the image, black outside the scan if it is an ultrasound screen with a frame."""
    layout = find_layout(source.rgb)
    return source.rgb * layout.scan[..., None] if layout.panes else source.rgb


def _summarize_stills(study: Study, assessment: Assessment, models: Models) -> SummarizedStudy:
    main, descriptors = (
        analysis.select_main_still(list_stills(study, models)),
        get_descriptors(study),
    )
    source, nodule = main.scan.source, main.nodule
    from_image = (
        summarize_rejection(nodule.rejection) if nodule.rejection else _summarize_image(assessment)
    )
    summary = from_image
    if descriptors:
        summary = _summarize_guidelines(descriptors)
        if not nodule.rejection:
            summary = _add_image_answer(summary, from_image)
    chosen = analysis.select_tabular_model(models)
    prediction = assessment.find_prediction(TRAINED_MODEL_KEY)
    notes = describe_model_answers([prediction] if chosen and prediction else [])
    if nodule.layout.panes:
        source = replace(source, rgb=mask_screen_frame(source, nodule))
    outlines = np.array([nodule.outline] if nodule.outline else [])
    profile = Profile(space=f"ultrasound: {NATIVE_EXTRACTOR}", values=dict(nodule.native_features))
    caveats = (*summary.caveats, *analysis.describe_candidate(main))
    return SummarizedStudy(
        assessment,
        summary.model_copy(update={"caveats": caveats, "notes": (*summary.notes, *notes)}),
        profile if profile.values else None,
        render_previews(source, nodule.pane, outlines, [COUNTED] * len(outlines)),
    )


def _summarize_image(assessment: Assessment) -> Summary:
    prediction = assessment.get_prediction(analysis.IMAGE_KEY)
    if not prediction.explanation:
        size_mm = assessment.measurements.get("longest_diameter_mm")
        return Summary(
            answer=f"Outlined, {size_mm:.0f} mm" if size_mm else "Outlined",
            detail=f"No answer from the image. {prediction.reason}",
        )
    return Summary(
        answer=f"{str(prediction.answer).capitalize()} suspicion by the image",
        detail=analysis.describe_risk(assessment) or "",
        caveats=(prediction.reason,) if prediction.reason else (),
        # A low band alone does not reassure: the guidelines have not been applied.
        tone="worrying" if prediction.answer == "high" else "neutral",
        basis=prediction.basis,
        reasons=select_top_reasons(
            prediction.explanation.contributions,
            functools.partial(format_odds_factor, positive="malignant", negative="benign"),
        ),
        scale="Each region multiplies the network's odds",
        facts=(f"image band {prediction.answer}",),
    )


def _add_image_answer(guidelines: Summary, from_image: Summary) -> Summary:
    """Put the image's answer under the guidelines', which keep the headline."""
    basis = f" (basis: {from_image.basis})" if from_image.basis else ""
    note = " ".join([f"{from_image.answer}{basis}.", from_image.detail, *from_image.caveats])
    changes: dict[str, object] = {
        "notes": (*guidelines.notes, note),
        "facts": guidelines.facts + from_image.facts,
    }
    if guidelines.tone == "reassuring" and from_image.tone == "worrying":
        changes["tone"] = "neutral"
    return guidelines.model_copy(update=changes)


def _summarize_guidelines(descriptors: Descriptors) -> Summary:
    summary = summarize_guidelines(compute_score_range(dict(descriptors)))
    return summary.model_copy(update={"call": summary.categories[0]})
