"""Generated fields, each opened with one click."""

import functools
from collections.abc import Hashable, Iterable
from typing import Protocol

import streamlit as st

from pages.state.draft import Draft
from thyroboard.schema.study import Study


class Example(Hashable, Protocol):
    @property
    def title(self) -> str: ...
    @property
    def truth(self) -> str: ...
    def build_study(self) -> Study: ...


@functools.cache
def _build_study_cached(example: Example) -> Study:
    return example.build_study()


def show_example_buttons(draft: Draft, examples: Iterable[Example]) -> bool:
    """Show the examples, and return whether one was opened."""
    opened = False
    # An example must never push out a patient's images and corrections.
    busy = draft.has_unsaved_work
    for column, example in zip(st.columns(3), examples, strict=True):
        with column.container(border=True, gap="xsmall", height="stretch"):
            study = _build_study_cached(example)
            st.image(
                study.sources[0].rgb[380:660, 400:900], width="stretch", alt="A generated field"
            )
            if st.button(example.title, width="stretch", disabled=busy):
                draft.start_new(study)
                opened = True
            st.caption(f"Generated, not a patient. Drawn {example.truth}.")
    if busy:
        st.caption(
            "A patient's checklist is open. Choose *New patient* under *Second opinion* first."
        )
    return opened
