"""The radiomic models' answers, each with its SHAP values."""

from collections.abc import Sequence

import streamlit as st

from pages.components.prediction import show_band, show_model_card, show_model_waterfall
from pages.components.ultrasound.malignancy import describe_held_out_band
from pages.state.draft import Draft
from thyroboard.estimators.model import TabularModel
from thyroboard.schema.assessment import Assessment
from thyroboard.ultrasound import analysis
from thyroboard.ultrasound.guidelines import apply_guidelines
from thyroboard.ultrasound.radiomics import MAPPED
from thyroboard.ultrasound.scans import UltrasoundSettings


def show_model_evidence(
    draft: Draft, model: TabularModel, stills: Sequence[analysis.Still]
) -> str | None:
    """Show a model's evidence, and return the texture feature to draw on the scan."""
    is_child = UltrasoundSettings(**draft.study.settings).is_child
    prediction = analysis.predict_with_model(model, stills, is_child)
    st.markdown(f"**{prediction.question}**")
    show_model_card(model, prediction)
    show_model_waterfall(model, prediction, analysis.build_feature_row(model, stills))
    return _choose_texture_feature(draft, model)


def show_companion_evidence(
    draft: Draft, stills: Sequence[analysis.Still], assessment: Assessment
) -> str | None:
    """Show the interpretable model beside the network, and return the texture feature to draw."""
    model, bands = analysis.load_companion()
    prediction = assessment.get_prediction(analysis.RADIOMIC_KEY)
    network_band = assessment.get_prediction(analysis.IMAGE_KEY).answer
    with st.container(border=True, gap="xxsmall", key="companion"):
        st.markdown(f"**{prediction.question}** Shin's method, on ten measured features.")
        show_band(prediction, f"The network: **{network_band or 'no answer'}**", "companion")
        if prediction.answer:
            st.caption(f"{prediction.reason} {describe_held_out_band(bands, prediction)}")
    show_model_waterfall(model, prediction, analysis.build_feature_row(model, stills))
    return _choose_texture_feature(draft, model)


def _choose_texture_feature(draft: Draft, model: TabularModel) -> str | None:
    titles = {f.name: f.title for f in model.card.features if f.name.startswith(MAPPED)}
    return st.selectbox(
        "Show where a texture feature is high (yellow) and low (purple)",
        list(titles),
        None,
        titles.__getitem__,
        key=draft.get_key(f"texture-{model.digest}"),
    )


def show_follicular_evidence(
    draft: Draft, models: Sequence[TabularModel], stills: Sequence[analysis.Still]
) -> str | None:
    by_name = {model.card.name: model for model in models}
    name = st.radio(
        "Model",
        by_name,
        horizontal=True,
        key=draft.get_key("shin-model"),
        label_visibility="collapsed",
    )
    mapped = show_model_evidence(draft, by_name[name], stills)
    st.markdown(
        "On real nodules, Shin's network was right in 74.1%; always answering adenoma gives 72.4%."
    )
    descriptors = UltrasoundSettings(**draft.study.settings).get_descriptors()
    if descriptors and not descriptors.is_child:
        call = "carcinoma" if apply_guidelines(descriptors)["ata"].level == "high" else "adenoma"
        st.markdown(f"By the paper's rule for readers, your ATA pattern is a call of **{call}**.")
    return mapped
