"""The result card: the answer, and each criterion for the user to confirm or overrule."""

from functools import partial

import streamlit as st

from pages.components.image_kind import show_kind_override
from pages.components.prediction import Tone, show_cannot_assess, show_verdict
from pages.state.draft import Draft
from thyroboard.agreement.published import describe_criterion_agreement
from thyroboard.histology.analysis import (
    NO_SCALE,
    ONLY_CONTROLS,
    describe_comparison,
    explain_uncertainty,
    list_cautions,
)
from thyroboard.histology.fields import HistologySettings, SectionAnalysis, SectionField
from thyroboard.histology.score import CriterionResult, Score
from thyroboard.schema.assessment import Basis, ImageKind, KindConfirmation, Override

_HEADLINES: dict[str, tuple[str, Tone]] = {
    "PTC-like": ("PTC-like nuclei", "orange"),
    "not PTC-like": ("Not PTC-like", "blue"),
    "uncertain": ("Uncertain", "gray"),
}


def show_result_card(draft: Draft, reading: SectionAnalysis, shown: SectionField) -> None:
    with st.container(border=True, gap="xsmall", key="result"):
        lead = reading.lead
        if lead is None or lead.score is None:
            other = next((field.rejection for field in reading.tumour_fields), None)
            show_cannot_assess(shown.rejection or other or ONLY_CONTROLS)
            _show_kind_override(draft, shown)
            return
        headline, tone = _HEADLINES[lead.score.answer]
        show_verdict(headline, tone, Basis.HEURISTIC, f"nuclear score **{lead.score.text}** of 3")
        if len(reading.tumour_fields) > 1:
            st.markdown(_format_image_scores(reading, shown))
        if shown.score:
            _show_criteria(draft, shown, shown.score)
            _show_open_points(draft, reading, shown.score)
        else:
            st.markdown(shown.rejection or "The image on the left is the control.")
            _show_kind_override(draft, shown)
        st.markdown(describe_criterion_agreement(lead.score.deciding_key))
        st.caption(" ".join(list_cautions(lead.score)))


def _show_open_points(draft: Draft, reading: SectionAnalysis, score: Score) -> None:
    """Show what is unsettled, and any comparison that differs from the one the user set up."""
    area = score.comparisons.get("area")
    is_size_compared = area is not None and area.against == "control"
    sentences = [explain_uncertainty(score) or ""]
    if area is None and NO_SCALE not in sentences[0]:
        sentences.append(NO_SCALE)
    if reading.control_offered and (reading.control_rejection or not is_size_compared):
        sentences.append(describe_comparison(reading, score))
    if any(sentences):
        st.markdown(" ".join(sentences))
    needs_same_zoom = reading.control is not None and not is_size_compared
    if needs_same_zoom or HistologySettings(**draft.study.settings).same_zoom:
        _show_same_zoom_box(draft)


def _show_kind_override(draft: Draft, field: SectionField) -> None:
    if field.is_other_kind:
        confirmation = KindConfirmation(source=field.source.digest)
        show_kind_override(ImageKind.SECTION, partial(draft.correct, confirmation))


def _show_same_zoom_box(draft: Draft) -> None:
    def set_same_zoom(same_zoom: bool) -> None:
        draft.update_settings("“same zoom”", same_zoom=same_zoom)

    st.checkbox(
        "The control was taken at the same zoom",
        **draft.bind_widget(
            "same-zoom", HistologySettings(**draft.study.settings).same_zoom, set_same_zoom
        ),
    )


def _format_image_scores(reading: SectionAnalysis, shown: SectionField) -> str:
    scores = [
        f":{'violet' if field is shown else 'gray'}-badge"
        f"[Image {number}: {field.score.text if field.score else 'no score'}]"
        for number, field in enumerate(reading.fields, start=1)
        if not field.is_control
    ]
    return "The highest of " + " ".join(scores)


def _show_criteria(draft: Draft, field: SectionField, score: Score) -> None:
    for column, judgement in zip(st.columns(3, gap="xsmall"), score.judgements, strict=True):
        with column:
            _show_criterion(draft, field, judgement)


def _show_criterion(draft: Draft, field: SectionField, judgement: CriterionResult) -> None:
    criterion, digest = judgement.criterion, field.source.digest

    def store_override(present: bool) -> None:
        draft.correct(Override(source=digest, finding=criterion.key, present=present))

    overruled = judgement.present != judgement.suggested
    note = ""
    if overruled:
        note = " · :violet[your call]"
    elif judgement.present is None:
        note = " · :orange[raised]" if judgement.raised_measures else " · unscored"
    st.segmented_control(
        f"**{criterion.name}**{note}",
        [False, True],
        required=True,
        format_func=lambda present: "Present" if present else "Absent",
        width="stretch",
        **draft.bind_widget(f"{criterion.key}-{digest}", judgement.present, store_override),
    )
