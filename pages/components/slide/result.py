"""The slide's answer so far, its progress and its hot spots."""

import functools

import streamlit as st

from pages.components.cytology.stain import choose_stain
from pages.components.fields.scene import build_url
from pages.components.histology.evidence import show_criteria_chart
from pages.components.image_kind import show_kind_override
from pages.components.model_choice import find_model_by_digest
from pages.components.prediction import show_cannot_assess, show_model_card, show_verdict
from pages.components.slide import runs
from pages.components.slide.state import SlideSettings
from pages.components.text import escape_markdown
from pages.components.viewer import show_gallery
from pages.components.viewer.images import MAX_REACH_PX
from pages.state.draft import Draft
from thyroboard.errors import InputError
from thyroboard.estimators.image_models import DeepModel, FieldClassifier
from thyroboard.estimators.model import TabularModel
from thyroboard.histology.analysis import NOT_MEASURED
from thyroboard.histology.api import predict_slide, with_predictions
from thyroboard.histology.score import CRITERIA
from thyroboard.microscopy.results import BackgroundScan, SlideResults, build_review_study
from thyroboard.schema.assessment import TRAINED_MODEL_KEY, ImageKind

_predictions = functools.lru_cache(16)(predict_slide)


def find_classifier(digest: str | None) -> FieldClassifier | None:
    return find_model_by_digest(digest, DeepModel) or find_model_by_digest(digest, TabularModel)


def with_model(findings: SlideResults, digest: str | None) -> SlideResults:
    model, scan = find_classifier(digest), findings.scan
    if not model or scan.method.smear or findings.assessment.status != "assessed":
        return findings
    return with_predictions(findings, _predictions(scan.slide, scan.regions, (model,)))


def show_progress_line(
    draft: Draft, run: BackgroundScan, shown: SlideResults | None, active: bool
) -> None:
    """Show the scan's progress. `active` is whether `run` was running when `shown` was read."""
    total = len(run.scan.tiles)

    @st.fragment(run_every=0.7 if active else None)
    def show_progress() -> None:
        if run.findings is not shown or run.active != active:
            st.rerun()
        if run.done == total:
            return
        with st.container(horizontal=True, vertical_alignment="center", key="slide-progress"):
            doing = run.time_left or "starting" if active else "stopped"
            st.progress(run.done / total, f"{run.done:,} of {total:,} tiles; {doing}")
            if active:
                st.button("Stop", on_click=run.stop)
            elif st.button("Resume"):
                runs.ensure_run(draft, run.scan.slide, resume=True)
                st.rerun()

    show_progress()
    if run.error:
        st.error(escape_markdown(run.error))


def show_result_card(draft: Draft, findings: SlideResults) -> None:
    modality = SlideSettings(**draft.study.settings).modality
    assessment, summary = findings.assessment, modality.summarize_slide(findings)
    with st.container(border=True, gap="xsmall", key="result"):
        if assessment.status != "assessed":
            show_cannot_assess(assessment.reason or "")
            if findings.scan.is_other_kind:
                expected = ImageKind.SMEAR if findings.scan.method.smear else ImageKind.SECTION
                show_kind_override(
                    expected,
                    lambda: draft.update_settings(
                        "the confirmation of the slide's kind",
                        confirmed_kind=findings.scan.method.name,
                    ),
                )
            return
        tone = {"worrying": "orange", "reassuring": "blue", "neutral": "gray"}[summary.tone]
        show_verdict(summary.answer, tone, summary.basis, "" if findings.is_whole else "so far")  # type: ignore[arg-type]
        st.markdown(summary.detail)
        if findings.scan.method.smear:
            st.markdown(f"{summary.reasons[0].text}; not reviewed.")
            choose_stain(draft)
        st.markdown(summary.agreement)
        st.caption(
            " ".join(r for r in assessment.remarks if r not in (NOT_MEASURED, summary.detail))
        )
    if (model := find_classifier(draft.study.model_digest)) and not findings.scan.method.smear:
        try:
            with st.spinner("Asking the model…"):
                show_model_card(
                    model,
                    with_model(findings, draft.study.model_digest).assessment.get_prediction(
                        TRAINED_MODEL_KEY
                    ),
                )
        except InputError as error:
            st.markdown(escape_markdown(str(error)))


def show_hot_spots(draft: Draft, findings: SlideResults) -> None:
    slide, spots = findings.scan.slide, findings.hot_spots
    if not spots:
        st.caption("No tile has enough nuclei to judge by itself.")
        return
    reach_px = min(round(40 / (slide.mpp or 1)), MAX_REACH_PX)
    items = [
        {
            "url": build_url("slide", slide, f"portraits/{x}/{y}/{reach_px}"),
            "caption": caption,
            "label": list(tile),
        }
        for tile, caption in spots
        for x, y in [findings.find_densest_point(tile)]
    ]
    show_gallery({"The most telling tiles. Click one to go there.": items}, "hot-spots")
    kind = findings.scan.method.name
    target = Draft.of(kind)
    tiles = "random tiles" if findings.scan.method.smear else "them"
    label = f"Review {tiles} on the {kind.capitalize()} page"
    if st.button(label + ", in place of what is open there" * target.has_unsaved_work):
        settings = SlideSettings(**draft.study.settings).modality_settings
        target.start_new(build_review_study(findings, settings))
        st.switch_page(f"pages/{kind}.py")


def show_explanation(findings: SlideResults) -> None:
    assessment = findings.assessment
    explanations = {
        criterion.name: explanation
        for criterion in CRITERIA
        if (explanation := assessment.get_prediction(criterion.key).explanation)
    }
    show_criteria_chart(explanations, findings.comparisons)
    st.caption(f"Over all the tumour's nuclei together. {NOT_MEASURED}")
