"""The gallery in which the user decides on a random sample of nuclei, and on the candidates."""

from pathlib import Path
from typing import Any

import streamlit as st

from pages.components.cytology.evidence import explain_nucleus
from pages.components.cytology.review_items import build_views
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.cytology.analysis import SCORE_CAVEAT, SmearAnalysis
from thyroboard.cytology.fields import THRESHOLD_REACH, CytologySettings, FindingStatus, SmearField
from thyroboard.schema.assessment import Correction, Mark, NucleusDecision, SignOff

_GALLERY = st.components.v2.component(
    "review",
    **{
        kind: Path(__file__).with_suffix(f".{kind}").read_text("utf-8")  # type: ignore[arg-type]
        for kind in ("html", "css", "js")
    },
)


def show_review(draft: Draft, reading: SmearAnalysis, field: SmearField) -> None:
    views, progress = build_views(reading, field), _get_progress(draft)
    if not views["sample"]:
        st.markdown("No nucleus can be reviewed. Count some with *Drop or keep*.")
        return
    _GALLERY(
        key=draft.get_key("review"),
        data={
            "studyKey": " ".join([draft.id, *(one.source.digest for one in reading.fields)]),
            "shownSource": field.source.digest,
            "views": views,
            **progress,
        },
        on_message_change=lambda: _apply_update(draft),
    )
    with st.container():  # always present, so that the expander keeps its state
        digest, label = progress["explained"] or ("", 0)
        for one in reading.fields:
            if one.source.digest == digest and label in one.nuclei.index:
                explain_nucleus(draft.study, reading, one, label)
    with st.expander("Threshold and training labels"):
        _show_candidate_controls(draft, reading, field)


def _show_candidate_controls(draft: Draft, reading: SmearAnalysis, field: SmearField) -> None:
    digest = field.source.digest
    waiting = (field.counted["grooves"] == FindingStatus.CANDIDATE).sum()
    label = "This image has no other grooves"
    if waiting:
        label += f" (candidates to decide first: {waiting:,})"
    st.checkbox(
        label,
        disabled=bool(waiting),
        help="Look over the picture, and add any that were missed with *Mark grooves*. "
        "The image can then be downloaded for training. The percentage does not change.",
        **draft.bind_widget(
            f"signed-{digest}",
            field.signed_off,
            lambda done: draft.correct(SignOff(source=digest, done=done)),
        ),
    )
    st.slider(
        "Threshold: a lower one gives more candidates",
        -THRESHOLD_REACH,
        THRESHOLD_REACH,
        step=0.25,
        **draft.bind_widget(
            "threshold",
            CytologySettings(**draft.study.settings).threshold,
            lambda threshold: draft.update_settings("the threshold", threshold=threshold),
        ),
    )
    detector = reading.detector
    st.caption(
        f"Proposed by {escape_markdown(detector.card.name)} (basis: {detector.card.basis}), "
        "which found "
        f"{detector.card.metrics['recall'].format_interval('.0%')} of the grooves in its "
        "validation fields."
        if detector
        else SCORE_CAVEAT
    )


def _apply_update(draft: Draft) -> None:
    """Apply the gallery's decisions, which it resends until they are acknowledged."""
    update, progress = st.session_state[draft.get_key("review")].message, _get_progress(draft)
    if not update:
        return
    progress["explained"] = update["explained"]
    for decision in update["decisions"]:  # each is one step of Undo
        if decision["number"] > progress["acknowledged"]:
            draft.correct(*_build_corrections(decision))
            progress["acknowledged"] = decision["number"]


def _build_corrections(decision: dict[str, Any]) -> list[Correction]:
    source, point, status = decision["source"], decision["point"], decision["status"]
    if status == "dropped":
        return [Mark(source=source, point=point, keep=False)]
    verdict = NucleusDecision(
        source=source, point=point, finding=decision["finding"], present=status == "yes"
    )
    if decision["wasDropped"]:
        return [Mark(source=source, point=point, keep=True), verdict]
    return [verdict]


def _get_progress(draft: Draft) -> dict[str, Any]:
    """Return a plain dict, because the next key can stop a run at any access to session state."""
    return st.session_state.setdefault(
        draft.get_key("review progress"), {"acknowledged": 0, "explained": None}
    )
