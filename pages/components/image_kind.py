"""Overruling the check of an image's kind."""

from collections.abc import Callable

import streamlit as st

from thyroboard.estimators.image_kind import DESCRIPTIONS
from thyroboard.schema.assessment import ImageKind


def show_kind_override(expected: ImageKind, confirm: Callable[[], None]) -> None:
    st.button(f"It is {DESCRIPTIONS[expected]}: assess it", on_click=confirm, type="primary")
