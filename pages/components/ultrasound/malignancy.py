"""The image's answer, and its evidence: SHAP by region, and the most similar biopsied nodules."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import streamlit as st

from pages.components.charts import show_chart
from pages.components.prediction import show_band
from pages.components.reference_scans import show_reference_directory_picker
from pages.components.text import escape_markdown
from pages.server.access import is_visitor
from pages.state.draft import Draft
from thyroboard.errors import InputError
from thyroboard.estimators.bands import Bands
from thyroboard.estimators.image_models import NoduleModel
from thyroboard.plotting.explanations import plot_waterfall
from thyroboard.schema.assessment import Assessment, Prediction
from thyroboard.ultrasound import analysis
from thyroboard.ultrasound.malignancy import find_neighbours
from thyroboard.ultrasound.references import (
    get_reference_directory,
    read_reference_crops,
)
from thyroboard.ultrasound.scans import UltrasoundSettings

_REGION_LABELS = {
    "interior": "Interior",
    "margin": "Margin",
    "surroundings": "Surroundings",
    "posterior": "Posterior features",
}
_SHOWN_NEIGHBOURS = 10


def show_image_answer(assessment: Assessment) -> None:
    prediction = assessment.get_prediction(analysis.IMAGE_KEY)
    with st.container(border=True, gap="xxsmall", key="malignancy"):
        pooled = f" ({len(assessment.sources)} stills)" if len(assessment.sources) > 1 else ""
        st.markdown(f"**{prediction.question}**{pooled}")
        show_band(prediction, "", "image")
        if risk := analysis.describe_risk(assessment):
            st.markdown(risk)
            st.caption(escape_markdown(prediction.reason or ""))
    if analysis.LOW_BAND_CONFLICT in assessment.remarks:
        st.warning(f"**Conflict.** {analysis.LOW_BAND_CONFLICT}")


def describe_held_out_band(bands: Bands, prediction: Prediction) -> str:
    """Return how the held-out nodules in the band of `prediction` turned out."""
    statistics = bands.get_statistics(prediction.answer)  # type: ignore[arg-type]
    benign_total = sum(one.benign_count for one in bands.statistics)
    malignant_total = sum(one.malignant_count for one in bands.statistics)
    return (
        f"Held out, this band had {statistics.malignant_count} of {malignant_total} cancers and "
        f"{statistics.benign_count} of {benign_total} benign nodules: a likelihood ratio of "
        f"{statistics.likelihood_ratio.format_interval()} before shrinking."
    )


def show_image_evidence(
    draft: Draft, model: NoduleModel, stills: Sequence[analysis.Still], assessment: Assessment
) -> None:
    prediction = assessment.get_prediction(analysis.IMAGE_KEY)
    if not (explanation := prediction.explanation):
        st.markdown("The network gives no answer for this scan, so there is nothing to explain.")
        return
    figure = plot_waterfall(
        {"This nodule": explanation},
        _REGION_LABELS,
        "SHAP: ← benign · log odds · malignant →",
        output_text=f"{explanation.output:z.2f}: {prediction.answer}",
    )
    show_chart(figure, "region-waterfall", "How each region of the image moves the score")
    neighbours = find_neighbours(model, analysis.list_usable_outputs(stills))
    labels = model.references.labels
    st.markdown(
        f"**{labels[neighbours].sum()} of the {len(neighbours)}** most similar biopsied nodules "
        f"were malignant, against {labels.mean():.0%} of all {len(labels):,}."
    )
    st.caption(describe_held_out_band(model.predictor.bands, prediction))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        _show_pretest_input(draft)
        has_images = model.references.names and not is_visitor()
        if has_images:
            show_reference_directory_picker("Show the similar scans")
    if has_images and (directory := get_reference_directory()):
        _show_neighbour_images(model, directory, neighbours[:_SHOWN_NEIGHBOURS].tolist())


def _show_pretest_input(draft: Draft) -> None:
    def set_percent(percent: float) -> None:
        draft.update_settings("the pre-test probability", pretest_probability=percent / 100)

    percent = round(100 * UltrasoundSettings(**draft.study.settings).pretest_probability, 1)
    st.number_input(
        "Probability of cancer before the scan, %",
        0.1,
        99.9,
        step=5.0,
        format="%g",
        width=280,
        **draft.bind_in_menu("pretest", percent, set_percent),
    )


def _show_neighbour_images(model: NoduleModel, directory: Path, indices: list[int]) -> None:
    crops = {}
    with suppress(InputError):  # the directory has moved, which the caption below reports
        crops = read_reference_crops(model, indices, directory)
    if not crops:
        st.caption("The chosen folder has none of TN5000's images, such as 000001.jpg.")
        return
    captions = [model.card.classes[model.references.labels[index]].capitalize() for index in crops]
    st.image(list(crops.values()), captions, width=112, alt=captions)
