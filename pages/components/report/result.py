"""The Bethesda category, and classic PTC against NIFTP."""

import streamlit as st

from pages.components.prediction import Tone, show_basis_badge, show_verdict
from pages.components.text import escape_markdown
from thyroboard.agreement.published import describe_category_review
from thyroboard.reports.analysis import CONDITIONAL, PREDICTION_KEY
from thyroboard.reports.bethesda import describe_disagreement, get_category_facts
from thyroboard.reports.findings import NoduleFindings
from thyroboard.reports.molecular_risk import MolecularInterpretation
from thyroboard.schema.assessment import Assessment, Basis

_TONES: dict[str, Tone] = {"favours classic PTC": "orange", "favours NIFTP": "blue"}


def show_category_card(reading: NoduleFindings, molecular: MolecularInterpretation | None) -> None:
    number = reading.category.number
    with st.container(border=True, gap="xsmall", key="category"):
        if number is None:
            st.markdown(
                "**No Bethesda category**"
                + ("" if reading.category.remark else " is stated for this nodule.")
            )
        elif molecular and molecular.risk_text:
            known = get_category_facts(number)
            st.markdown(
                f"**Bethesda {known['numeral']}**, {known['title'].lower()}. "
                f"Risk before the test: {known['risk_2023']}."
            )
        else:
            management = molecular and molecular.management
            known = get_category_facts(number)
            show_verdict(
                f"Bethesda {known['numeral']}",
                "orange" if number > 4 else "violet",
                Basis.LITERATURE,
                known["title"],
                "category",
            )
            unchecked = " (not checked against the source)" * bool(known.get("unchecked"))
            st.markdown(
                f"Risk of malignancy in adults: **{known['risk_2023']}**, 2023 edition.  \n"
                f"Usual management: {management or known['management_2023']}",
                help="2023, NIFTP not counted as cancer: "
                f"{known['risk_2023_without_niftp']}{unchecked}.  \n"
                f"2017 edition: {known['risk_2017']}, or {known['risk_2017_without_niftp']} "
                "without NIFTP.",
            )
        for remark in (
            reading.category.remark,
            reading.molecular.remark,
            describe_disagreement(number, reading.states, reading.other_tumour),
        ):
            if remark:
                st.warning(remark)
        if number:
            st.caption(describe_category_review(get_category_facts(number)["numeral"]))


def show_ratio_card(assessment: Assessment) -> None:
    prediction, measured = assessment.get_prediction(PREDICTION_KEY), assessment.measurements
    ratio, low, high = (
        float(measured[f"likelihood_ratio{end}"] or 0) for end in ("", "_low", "_high")
    )
    with st.container(border=True, gap="xsmall", key="result"):
        if not (prediction.answer and ratio and low and high):
            st.markdown(
                f"**Classic PTC or NIFTP: not weighed.** {escape_markdown(prediction.reason or '')}"
            )
            return
        side = "classic PTC" if ratio >= 1 else "NIFTP"
        ratio, low, high = (ratio, low, high) if ratio >= 1 else (1 / ratio, 1 / high, 1 / low)
        with st.container(horizontal=True, vertical_alignment="center"):
            answer = prediction.answer[0].upper() + prediction.answer[1:]
            st.subheader(f":{_TONES.get(prediction.answer, 'gray')}[{answer}]", anchor=False)
            show_basis_badge(prediction.basis)
        st.markdown(
            f"Likelihood ratio **{ratio:.1f}** for {side} (95% interval {low:.1f} to {high:.1f})."
        )
        st.caption(CONDITIONAL)
