"""What the user can say about a cohort: its columns, classes, patients and scale."""

import hashlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import pandas as pd
import streamlit as st

from pages.state.draft import Draft
from thyroboard.errors import AmbiguousColumnError
from thyroboard.schema.source import COARSEST_MPP, FINEST_MPP
from thyroboard.training.cohort import Choices
from thyroboard.training.review import Review


def show_column_question(draft: Draft, error: AmbiguousColumnError) -> None:
    choice, what = ("label", "diagnosis") if error.option == "--label" else ("text", "reports")
    st.selectbox(
        f"Which column holds the {what}?", error.header, None, **_bind_choice(draft, choice)
    )


def show_questions(draft: Draft, review: Review, choices: Choices) -> None:
    cohort = review.cohort
    if cohort.header:
        roles = {
            "label": ("Diagnosis", "diagnosis"),
            "patient": ("Patient", "patient"),
            "nodule": ("Nodule", "nodule"),
        }
        for column, (choice, (title, role)) in zip(st.columns(3), roles.items(), strict=True):
            options = [*[""] * (choice != "label"), *cohort.header]
            chosen = options.index(cohort.columns[role] or "")
            column.selectbox(
                f"{title} column",
                options,
                chosen,
                lambda name: name or "None",
                **_bind_choice(draft, choice),
            )
    if cohort.cells is not None and "text" not in cohort.columns:
        options = [*cohort.cells.columns, *choices.ignore]
        st.multiselect(
            "Columns not to learn from",
            options,
            list(choices.ignore),
            **_bind_choice(draft, "ignore"),
        )
    _show_editor(draft, "classes", review.mapping, "Diagnosis", "Class (edit; empty leaves it out)")
    with st.container(horizontal=True):
        if len(review.classes) == 2:
            st.selectbox("Positive class", review.classes, 1, **_bind_choice(draft, "positive"))
        if cohort.cells is None and (choices.mpp or review.entries["mpp"].isna().any()):
            label = "µm per pixel of every image"
            st.number_input(
                label,
                FINEST_MPP,
                COARSEST_MPP,
                choices.mpp,
                0.01,
                "%.3f",
                **_bind_choice(draft, "mpp"),
            )
    if cohort.cells is None and (choices.patients or not review.identified):
        _request_patients(draft, cohort.entries)


def _request_patients(draft: Draft, entries: pd.DataFrame) -> None:
    names = entries["name"].tolist()
    guesses = {name: PurePosixPath(name).stem.replace(" ", "_").rsplit("_", 1)[0] for name in names}
    with st.expander("Which patient is each image from?", expanded=True):
        st.button(
            "The file name, up to its last space or underscore",
            on_click=lambda: _store_choices(draft, patients=guesses),
        )
        _show_editor(
            draft,
            "patients",
            dict(zip(names, entries["patient"], strict=True)),
            "Image",
            "Patient (type or paste)",
        )


def _show_editor(
    draft: Draft, choice: str, current: dict[str, str], fixed: str, editable: str
) -> None:
    def handle_edit(state: dict[str, Any]) -> dict[str, str]:
        names = list(current)
        return current | {
            names[int(row)]: (cells[editable] or "").strip()
            for row, cells in state["edited_rows"].items()
        }

    table = pd.DataFrame({fixed: list(current), editable: list(current.values())}, dtype=object)
    height_px = 35 * min(len(table), 6) + 38
    st.data_editor(
        table,
        height=height_px,
        hide_index=True,
        disabled=[fixed],
        **_bind_choice(draft, choice, handle_edit),
    )


def _bind_choice(
    draft: Draft, choice: str, convert: Callable[[Any], Any] = lambda value: value
) -> dict[str, Any]:
    """Options that store a widget's value. The key follows what is stored, so is never stale."""
    state = repr((draft.get_value("visit"), draft.get_value("choices")))
    key = f"{choice}-{hashlib.sha256(state.encode()).hexdigest()[:8]}"
    return {
        "key": key,
        "on_change": lambda: _store_choices(draft, **{choice: convert(st.session_state[key])}),
    }


def _store_choices(draft: Draft, **changes: Any) -> None:
    choices = draft.get_value("choices", {})
    # Choices that named the old diagnoses or classes no longer apply.
    stale = {"label": ("classes", "positive"), "classes": ("positive",)}.get(
        next(iter(changes)), ()
    )
    draft.set_values(
        choices={name: value for name, value in choices.items() if name not in stale} | changes
    )
