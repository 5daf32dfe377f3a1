"""What was understood of a cohort."""

import streamlit as st

from pages.components.tables import show_table
from pages.components.text import escape_markdown
from thyroboard.training.review import Review


def show_summary(review: Review) -> None:
    titles = {
        "label": "Class",
        "patients": "Patients" if review.identified else "Independent groups",
    }
    titles |= {"cases": "Nodules"} if review.unit == "nodule" else {}
    titles |= {"entries": "Images" if review.table is None else "Rows"}
    show_table(review.counts.reset_index()[list(titles)].rename(columns=titles))
    if review.notices:
        st.warning("\n".join(f"- {escape_markdown(notice)}" for notice in review.notices))
    if len(review.left_out):
        with st.expander(f"{len(review.left_out):,} left out", expanded=len(review.left_out) <= 5):
            table = review.left_out[["name", "reason"]].rename(columns=str.capitalize)
            st.dataframe(table, hide_index=True)
    elif not review.notices:
        st.caption("Nothing is unreadable, duplicated or labelled twice.")
