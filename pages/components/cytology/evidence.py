"""The evidence beside the smear: why a nucleus scored as it did, and what was left out."""

import functools

import pandas as pd
import streamlit as st

from pages.components.charts import show_chart
from pages.components.fields.scene import NucleusThumbnails
from pages.components.viewer import show_gallery
from pages.state.draft import Draft
from thyroboard.cytology.analysis import SmearAnalysis
from thyroboard.cytology.detection import compute_saliency
from thyroboard.cytology.fields import CytologySettings, SmearField
from thyroboard.cytology.grooves import load_groove_rule, measure_labels
from thyroboard.plotting.charts import plot_heat_map
from thyroboard.plotting.explanations import plot_waterfall
from thyroboard.schema.study import Study

_saliency = functools.lru_cache(32)(compute_saliency)


def show_explanation(draft: Draft, reading: SmearAnalysis, field: SmearField) -> None:
    scores = field.counted["score"].dropna().sort_values(ascending=False)
    if scores.empty:
        st.markdown("No nucleus in this image has a score.")
        return
    key = draft.get_key(f"explained-{field.source.digest}")
    shown = st.session_state.get(key)  # set on every run, so that its title follows
    st.session_state[key] = shown if shown in scores.index else int(scores.index[0])
    statuses = field.nuclei["grooves"]
    titles = {
        label: f"Rank {rank}, score {score:z.1f}: {statuses[label] or 'no candidate'}"
        for rank, (label, score) in enumerate(scores.to_dict().items(), start=1)
    }
    with st.container(horizontal=True, vertical_alignment="center"):
        label = st.selectbox(
            "Nucleus",
            list(titles),
            format_func=titles.__getitem__,
            key=key,
            label_visibility="collapsed",
        )
        with st.container(width=70):
            portraits = NucleusThumbnails("cytology", field.source, field.nuclei, 0.85)
            show_gallery({"": portraits.build_row(pd.Series("", [label]))}, "explained-portrait")
    explain_nucleus(draft.study, reading, field, label)


def explain_nucleus(study: Study, reading: SmearAnalysis, field: SmearField, label: int) -> None:
    nucleus = field.nuclei.loc[[label]]
    if nucleus["score"].isna().all():
        st.markdown("You added this nucleus, so it has no score.")
    elif reading.detector and field.finds:
        x, y = nucleus[["x_px", "y_px"]].iloc[0]
        crop, falls = _saliency(field.source, reading.detector, field.finds.zoom, (x, y))
        show_chart(plot_heat_map(crop, falls), "saliency", "Where the detector looks")
        st.caption("Yellow marks the spots whose smoothing lowers the detector's confidence most.")
    else:
        figure = plot_waterfall(
            {"Groove score": load_groove_rule().explain_nucleus(nucleus)},
            measure_labels(nucleus.iloc[0]),
            "SHAP value, from the average nucleus",
            (CytologySettings(**study.settings).threshold, "threshold"),
        )
        show_chart(figure, "waterfall", "How each measure adds up to the groove score")


def show_exclusions(field: SmearField) -> None:
    reasons = field.nuclei["left_out"]
    st.markdown(
        f"Of {len(reasons):,} nuclei found in this image, **{len(field.counted):,}** can be "
        "judged. Count any other with *Drop or keep*."
    )
    counted = reasons.where(
        reasons == "", reasons + ": " + reasons.map(reasons.value_counts()).astype(str)
    )
    show_gallery(
        NucleusThumbnails("cytology", field.source, field.nuclei).group_by_reason(counted),
        "left-out",
    )
