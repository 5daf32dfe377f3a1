"""From an upload or a folder to a reviewed cohort."""

from dataclasses import dataclass

import streamlit as st

from pages.components.cohort import questions, summary
from pages.components.cohort.location import choose_cohort_path, read_once
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.errors import AmbiguousColumnError, InputError
from thyroboard.training.cohort import Choices, read_cohort
from thyroboard.training.recipe import Recipe
from thyroboard.training.review import Review, review_cohort


@dataclass(frozen=True)
class PickedCohort:
    review: Review
    draft: Draft
    choices: Choices

    def build_arguments(self) -> list[str]:
        """The cohort and the user's choices as they are now, for a job's command line."""
        file = self.draft.attach_file(self.choices.model_dump_json().encode())
        return [self.draft.get_value("path"), f"--choices={file}", "--json"]


def pick_cohort(
    draft: Draft, recipe: Recipe, defaults: Choices | None = None
) -> PickedCohort | None:
    """Returns the cohort once there is one that can be read."""
    what = "A zip with a folder a diagnosis and a subfolder a patient, or a table"
    if not (
        path := choose_cohort_path(
            draft, f"{what if recipe.measurer else 'A table'} (CSV, TSV, xlsx)"
        )
    ):
        return None
    choices = Choices(
        **(defaults.model_dump() if defaults else {}) | draft.get_value("choices", {})
    )
    try:
        review = read_once(
            draft,
            (recipe.name, choices),
            lambda show: review_cohort(read_cohort(path, recipe, choices), recipe, choices, show),
        )
    except InputError as error:
        if isinstance(error, AmbiguousColumnError):
            questions.show_column_question(draft, error)
        else:
            st.error(escape_markdown(str(error)))
            if draft.get_value("choices"):
                st.button("Undo my choices", on_click=draft.set_values, kwargs={"choices": {}})
        return None
    understood, asked = st.columns(2, gap="large")
    with understood:
        summary.show_summary(review)
    with asked:
        questions.show_questions(draft, review, choices)
    return PickedCohort(review, draft, choices)
