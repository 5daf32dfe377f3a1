"""From an upload or a folder to reviewed YOLO labels."""

from functools import partial

import pandas as pd
import streamlit as st

from pages.components.cohort.location import choose_cohort_path, read_once
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.cytology.detector_evaluation import BoxCohort, review_boxes
from thyroboard.errors import InputError
from thyroboard.training.recipe import Recipe


def pick_boxes(draft: Draft, recipe: Recipe) -> BoxCohort | None:
    """Returns the folder's fields once there is one that can be read."""
    requested = "A zip of pictures with YOLO labels, from LabelImg, Roboflow or the Cytology page"
    if not (path := choose_cohort_path(draft, requested)):
        return None
    try:
        cohort = read_once(draft, recipe.name, partial(review_boxes, path, recipe, None))
    except InputError as error:
        st.error(escape_markdown(str(error)))
        return None
    st.markdown(cohort.summary)
    if cohort.notices:
        st.warning("\n".join(f"- {escape_markdown(notice)}" for notice in cohort.notices))
    if problems := cohort.unreadable + cohort.problems:
        with st.expander("By file and line", expanded=len(problems) <= 5):
            table = pd.DataFrame(problems, columns=["File", "Line", "What was done"])
            st.dataframe(table.astype({"Line": "Int64"}), hide_index=True, placeholder="")
    return cohort
