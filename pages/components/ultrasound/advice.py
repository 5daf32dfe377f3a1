"""What the four guidelines advise, the risk by the descriptors, and the evidence for both."""

import streamlit as st

from pages.components.charts import show_chart
from pages.components.counterfactuals import show_counterfactuals
from pages.components.prediction import show_verdict
from thyroboard.plotting.explanations import plot_waterfall
from thyroboard.schema.assessment import Basis
from thyroboard.ultrasound.counterfactuals import find_counterfactuals
from thyroboard.ultrasound.descriptor_risk import describe_observed_rate, predict_descriptor_risk
from thyroboard.ultrasound.guidelines import (
    PREDICTION_KEY,
    QUESTION,
    Descriptors,
    apply_guidelines,
    assess_descriptors,
    compute_acr_points,
    list_cautions,
    list_overrides,
    predict_readers,
)
from thyroboard.ultrasound.reader_variation import describe_reader_spread


def show_advice_card(nodule: Descriptors | None, has_table: bool = True) -> None:
    with st.container(border=True, gap="xxsmall", key="advice"):
        if nodule is None:
            st.markdown(f"**{QUESTION}** Give the five descriptors, and four guidelines answer.")
            return
        st.markdown(f"**{QUESTION}**")
        found = apply_guidelines(nodule)
        if first := list_overrides(nodule):
            st.warning("  \n".join(first))
        acr = found["acr"]
        tone = "gray" if first or not acr.advice else "orange" if acr.advice == "fna" else "blue"
        answer = "FNA is advised" if acr.advice == "fna" else acr.advice_text
        if first and acr.advice:
            answer = f"By size alone: {answer}"
        show_verdict(answer, tone, Basis.LITERATURE, f"ACR **{acr.name}**")  # type: ignore[arg-type]
        if has_table:
            show_guideline_table(nodule)
        if cautions := list_cautions(nodule, found):
            st.markdown(" ".join(cautions))
        st.markdown(describe_reader_spread(predict_readers(nodule)))
        risk = predict_descriptor_risk(nodule)
        if risk.answer:
            st.markdown(
                f"**{risk.question} {risk.answer}.** {describe_observed_rate(int(acr.level))}"
            )
            st.caption(risk.reason)
        else:
            st.markdown(f"**{risk.question}** No answer. {risk.reason}")


def show_guideline_table(nodule: Descriptors) -> None:
    with st.container(key="guidelines"):
        st.table(
            [
                {
                    "Guideline": each.system,
                    "Category": f"**{each.name}** :gray[{each.why}]",
                    "Risk": each.risk or "–",
                    "Advice": each.advice_text,
                }
                for each in apply_guidelines(nodule).values()
            ],
            border="horizontal",
            hide_index=True,
        )


def show_descriptor_evidence(nodule: Descriptors | None, has_table: bool) -> None:
    """Show what each descriptor adds to the ACR points, and to the risk."""
    if nodule is None:
        st.markdown("Give the descriptors first.")
        return
    if has_table:
        show_guideline_table(nodule)
    show_counterfactuals(find_counterfactuals(nodule))
    explanation = assess_descriptors(nodule).get_prediction(PREDICTION_KEY).explanation
    assert explanation
    labels = {name: name.replace("-", " ").capitalize() for name in compute_acr_points(nodule)}
    figure = plot_waterfall({"This nodule": explanation}, labels, "ACR TI-RADS points", (3, "TR3"))
    show_chart(figure, "acr-waterfall", "The points that each descriptor adds")
    risk = predict_descriptor_risk(nodule)
    if explanation := risk.explanation:
        figure = plot_waterfall(
            {"This nodule": explanation},
            {name: name.capitalize() for name in explanation.contributions},
            f"SHAP: {explanation.scale}",
            (explanation.base, "average nodule"),
            output_text=f"risk {risk.answer}",
        )
        show_chart(figure, "risk-waterfall", "How each descriptor moves the risk")
