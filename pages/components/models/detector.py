"""A groove detector on the Models page."""

import json
from collections.abc import Callable
from pathlib import Path

import streamlit as st

from pages.components import jobs
from pages.components.charts import show_chart
from pages.components.cohort.boxes import pick_boxes
from pages.components.models.card import show_facts
from pages.components.models.external_validation import select_patient_options
from pages.components.models.headline import select_paper_figure, show_metrics
from pages.components.models.new_case import show_page_link
from pages.components.prediction import show_basis_badge
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.estimators.image_models import FIGURES, Detector
from thyroboard.plotting.charts import plot_epochs
from thyroboard.registry import find_recipe
from thyroboard.runtime.jobs import Job
from thyroboard.schema.assessment import Estimate

_CHARTS = {
    "Object loss": {"object_loss": "Training", "validation_object_loss": "Validation"},
    "Box loss": {"box_loss": "Training", "validation_box_loss": "Validation"},
    "At the best threshold": {name: FIGURES[name] for name in ("precision", "recall", "f1")},
    "Mean average precision": {name: FIGURES[name] for name in ("map_50", "map_50_95")},
}


def show_detector(detector: Detector, path: Path) -> dict[str, Callable[[], None]]:
    """Show its headline, and return its views by title."""
    card = detector.card
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(escape_markdown(card.question), anchor=False, width="content")
        show_basis_badge(card.basis)
        st.caption(f"{card.describe_metrics()} 95% intervals by {escape_markdown(card.unit)}.")
        show_page_link(detector)
    show_metrics(card.metrics, select_paper_figure(card.paper, card.basis))
    return {
        "By epoch": lambda: _show_epochs(detector),
        "Another cohort": lambda: _show_trial(detector, path),
        "Card": lambda: _show_card(detector),
    }


def _show_epochs(detector: Detector) -> None:
    epochs = detector.history.epochs
    for column, (title, names) in zip(st.columns(len(_CHARTS)), _CHARTS.items(), strict=True):
        curves = {label: [getattr(e, name) for e in epochs] for name, label in names.items()}
        with column:
            show_chart(
                plot_epochs(curves, title, detector.card.best_epoch), title, f"{title} by epoch"
            )
    st.caption("The dotted line is the epoch that was kept: the best by mAP 0.5:0.95.")


def _show_trial(detector: Detector, path: Path) -> None:
    draft = Draft.of(f"trial-{detector.digest[:16]}")
    jobs.show_jobs(draft, _show_outcome)
    if not pick_boxes(draft, find_recipe("rende-detector")):
        return
    options = select_patient_options(draft)
    if st.button("Try it as it is", type="primary"):
        command = ["evaluate", str(path), draft.get_value("path"), "--json", *options]
        jobs.submit_draft_job(draft, f"On {draft.get_value('name')}", [command])
        st.rerun()


def _show_outcome(job: Job) -> None:
    report = json.loads(job.output)
    show_metrics({name: Estimate(**figure) for name, figure in report["estimates"].items()})
    st.caption(escape_markdown(" ".join([f"On {report['fields']:,} fields.", *report["notices"]])))


def _show_card(detector: Detector) -> None:
    card = detector.card
    trained, validated = (
        f"{fields:,} fields with {grooves:,} grooves"
        for fields, grooves in zip(card.fields, card.grooves, strict=True)
    )
    rows = {
        "Basis": card.basis,
        "Trained on": trained,
        "Validated on": f"{validated}, split by {card.unit}",
        "Figures": card.describe_metrics(),
        "Recipe": f"{card.recipe}, {card.preset}; seed {card.seed}",
        "Network": f"{card.encoder}, at {card.mpp:.3g} µm per pixel",
        "Threshold": f"a confidence of {card.confidence:.2f}, the best for F1",
        "Trained": f"{card.trained_on}, with {card.software}",
    }
    show_facts(card, rows)
