"""A model's held-out figures."""

from collections.abc import Mapping

import streamlit as st

from thyroboard.estimators.image_models import FIGURES
from thyroboard.estimators.model import PaperFigure
from thyroboard.schema.assessment import Basis, Estimate

METRICS = {
    "accuracy": ("Accuracy", ".0%"),
    "sensitivity": ("Sensitivity", ".0%"),
    "specificity": ("Specificity", ".0%"),
    "kappa": ("Kappa", ".2f"),
    "auc": ("AUC", ".2f"),
}


def select_paper_figure(paper: PaperFigure | None, basis: Basis) -> PaperFigure | None:
    """Return `paper`, or None for a generated model, whose figures are not comparable with it."""
    return None if basis is Basis.GENERATED else paper


def show_metrics(metrics: Mapping[str, Estimate], paper: PaperFigure | None = None) -> None:
    known = METRICS | {name: (title, ".2f") for name, title in FIGURES.items()}
    shown = [name for name in known if name in metrics]
    for column, name in zip(st.columns(len(shown), gap="xsmall"), shown, strict=True):
        (title, form), figure = known[name], metrics[name]
        lines = [
            f"{figure.low:z{form}} to {figure.high:{form}}"
            if figure.low is not None
            else "no interval"
        ]
        if name == "accuracy":
            lines[0] += f" · **commonest class {metrics['majority_accuracy'].value:.0%}**"
            if shifted := metrics.get("shifted_accuracy"):
                lines.append(f"With the stain shifted: {shifted.value:.0%}")
            if rule := metrics.get("one_finding_accuracy"):
                lines.append(f"Pseudoinclusions alone: {rule.value:.0%}")
        if paper and name in paper.metrics:
            lines.append(f"The paper's own: {paper.metrics[name]:{form}}")
        with column.container(border=True, gap=None, height="stretch"):
            st.metric(title, f"{figure.value:z{form}}")
            st.caption("  \n".join(lines))
