"""The smallest changes that would alter an answer."""

from collections.abc import Sequence

import streamlit as st

from pages.components.text import escape_markdown
from thyroboard.schema.assessment import Counterfactual
from thyroboard.summary import to_sentence_case

_MAX_ALTERNATIVES = 4


def show_counterfactuals(counterfactuals: Sequence[Counterfactual]) -> None:
    """Show a line for each other answer, with the alternative changes that reach it."""
    alternatives: dict[str, list[str]] = {}
    for one in counterfactuals:
        alternatives.setdefault(one.answer, []).append(escape_markdown(" and ".join(one.changes)))
    lines = []
    for answer, clauses in alternatives.items():
        text = "; or if ".join(clauses[:_MAX_ALTERNATIVES])
        if len(clauses) > _MAX_ALTERNATIVES:
            text += f"; or by {len(clauses) - _MAX_ALTERNATIVES} more of that size"
        lines.append(f"- **{escape_markdown(to_sentence_case(answer))}** if {text}.")
    st.markdown("\n".join(["**What would change the answer**", *lines]))
    if not lines:
        st.caption("The search found no small change that would.")
