"""The evidence beside the picture: why, each feature, and what was left out."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import streamlit as st

from pages.components.charts import show_chart
from pages.components.fields.scene import NucleusThumbnails
from pages.components.viewer import show_gallery
from thyroboard.histology.analysis import NOT_MEASURED, describe_comparison
from thyroboard.histology.features import GLOSSARY, IN_PIXELS
from thyroboard.histology.fields import SectionAnalysis, SectionField
from thyroboard.histology.score import (
    MEASURE_TITLES,
    POINT_STEPS,
    Comparison,
    Score,
    load_reference,
)
from thyroboard.plotting.charts import plot_distributions
from thyroboard.plotting.explanations import plot_waterfall
from thyroboard.schema.assessment import Explanation


def show_explanation(reading: SectionAnalysis, score: Score) -> None:
    show_criteria_chart(
        {j.criterion.name: j.explanation for j in score.judgements}, score.comparisons
    )
    st.caption(f"{describe_comparison(reading, score)} {NOT_MEASURED}")


def show_criteria_chart(
    explanations: Mapping[str, Explanation], comparisons: Mapping[str, Comparison]
) -> None:
    labels = {measure: _format_comparison(measure, c) for measure, c in comparisons.items()}
    axis_title = "SHAP: steps (SD of non-PTC fields)"
    figure = plot_waterfall(explanations, labels, axis_title, (POINT_STEPS, "scores a point"))
    show_chart(figure, "waterfall", "How each measure adds up to its criterion")


def show_feature_explorer(reading: SectionAnalysis, field: SectionField) -> str:
    """Show the features, and return the one that the nuclei are coloured by."""
    hidden = IN_PIXELS.values() if field.source.mpp else IN_PIXELS.keys()
    names = [name for name in GLOSSARY if name not in hidden]
    names.sort(key=lambda name: not name.startswith("area"))
    name = st.selectbox(
        "Feature",
        names,
        format_func=lambda name: GLOSSARY[name].name,
        key="feature",
        label_visibility="collapsed",
        persist_state="session",
    )
    term = GLOSSARY[name]
    st.caption(term.meaning)
    values = (
        field.select_scored("control" if field.is_control else "tumour")[name]
        .dropna()
        .sort_values()
    )
    if not values.empty:
        normal = _get_normal_values(reading, field, name)
        marks = (
            {"Reference": load_reference().area_um2} if name == "area_um2" and not normal else {}
        )
        figure = plot_distributions(
            {"This image": values.to_numpy(), **normal}, f"{term.name} {term.unit}", marks
        )
        show_chart(figure, "distribution", f"Distribution of {term.name}")
        if not normal and not marks:
            st.caption("This feature has no reference values here. Add a control to compare it.")
        extremes = {"Highest": values[::-1], "Lowest": values}
        portraits = NucleusThumbnails("histology", field.source, field.nuclei)
        show_gallery(
            {title: portraits.build_row(v.map("{:.3g}".format)) for title, v in extremes.items()},
            "extremes",
        )
    return name


def show_exclusions(field: SectionField) -> None:
    nuclei = field.nuclei
    reasons = {"From the score": "left_out_of_score", "From Böhland's features": "left_out"}
    counts = pd.DataFrame(
        {title: nuclei[column].value_counts() for title, column in reasons.items()}
    )
    counts = counts.drop("", errors="ignore").fillna(0).astype(int)
    st.markdown(f"Of {len(nuclei):,} nuclei found, these are left out:")
    st.table(counts.rename(index=str.capitalize).rename_axis("Reason"), border="horizontal")
    st.caption("The score keeps large and long nuclei, which the paper's filter drops.")
    portraits = NucleusThumbnails("histology", field.source, nuclei)
    show_gallery(portraits.group_by_reason(nuclei["left_out_of_score"]), "left-out")


def _format_comparison(measure: str, comparison: Comparison) -> str:
    number_format = {"area": ".0f", "elongation": ".2f", "pallor": ".2f"}.get(measure, ".3f")
    if measure.endswith("_fraction"):
        number_format = ".0%"
    unit = f" {GLOSSARY[comparison.column].unit}" if measure == "area" else ""
    return (
        f"{MEASURE_TITLES[measure]} {comparison.value:z{number_format}}{unit} "
        f"({comparison.against} {comparison.normal:z{number_format}})"
    )


def _get_normal_values(
    reading: SectionAnalysis, field: SectionField, name: str
) -> dict[str, np.ndarray]:
    if reading.control is not None:
        # Pixels compare only where the score itself found that they do.
        area = field.score.comparisons.get("area") if field.score else None
        comparable = name not in IN_PIXELS.values() or area is not None
        if comparable and len(values := reading.control[name].dropna()):
            return {"Control": values.to_numpy()}
    quantiles = load_reference().quantiles
    return {"Reference": np.array(quantiles[name])} if name in quantiles else {}
