"""The result card: the candidates before review, then the grooved fraction and its band."""

import streamlit as st

from pages.components.cytology.stain import choose_stain
from pages.components.image_kind import show_kind_override
from pages.components.prediction import Tone, show_cannot_assess, show_verdict
from pages.state.draft import Draft
from thyroboard.cytology.analysis import (
    FIELDS_CAVEAT,
    SmearAnalysis,
    format_evidence,
    format_headline,
)
from thyroboard.cytology.fields import CytologySettings, SmearField
from thyroboard.schema.assessment import Basis, ImageKind, KindConfirmation


def show_result_card(draft: Draft, reading: SmearAnalysis, shown: SmearField) -> None:
    tally, stain = reading.tally, CytologySettings(**draft.study.settings).stain
    with st.container(border=True, gap="xsmall", key="result"):
        if tally.after.fraction is None:
            show_cannot_assess(reading.rejection or "")
            _show_kind_override(draft, shown)
            return
        meant = tally.interpret_for_stain(stain)
        tones: dict[str | None, Tone] = {"towards": "orange", "away": "blue"}
        show_verdict(
            format_headline(tally, meant),
            tones.get(meant.points, "gray"),
            Basis.LITERATURE if tally.estimate or meant.answer else Basis.HEURISTIC,
            f"**{meant.answer[0].upper()}{meant.answer[1:]}**" if meant.answer else "",
        )
        image_count = sum(not field.rejection for field in reading.fields)
        images = f", in {image_count} images" if image_count > 1 else ""
        st.markdown(f"{format_evidence(tally)}{images}.")
        choose_stain(draft)
        if meant.answer:
            st.caption(f"{meant.text} {FIELDS_CAVEAT}")
        else:
            st.markdown(f":violet[{meant.text}]")
        if reading.decline_reason:
            st.markdown(f"{reading.decline_reason} The shipped score is used instead.")
        if shown.rejection:
            st.markdown(f"**This image is not counted.** {shown.rejection}")
            _show_kind_override(draft, shown)


def _show_kind_override(draft: Draft, field: SmearField) -> None:
    if field.is_other_kind:
        confirmation = KindConfirmation(source=field.source.digest)
        show_kind_override(ImageKind.SMEAR, lambda: draft.correct(confirmation))
