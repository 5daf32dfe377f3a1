"""The reference directories that Similar cases searches."""

import json
from pathlib import Path

import streamlit as st

from pages.components import jobs
from pages.components.directories import choose_directory
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.laboratory.references import delete_reference, list_references
from thyroboard.runtime.jobs import Job

_MAX_LISTED_FAILURES = 3


def show_references(draft: Draft) -> None:
    def submit_indexing(directory: Path) -> None:
        command = ["laboratory", "index", "--json", "--", str(directory.absolute())]
        jobs.submit_draft_job(draft, f"Indexing {directory.name}", [command])

    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Reference images", anchor=False, width="stretch")
        with st.popover("Add a folder", icon=":material/create_new_folder:"):
            st.markdown(
                "It needs a subfolder for each diagnosis, or a table of files and diagnoses."
            )
            choose_directory(submit_indexing, "reference", "A folder or zip on this computer")
    st.caption("*Similar cases* also searches these, such as a teaching set.")
    jobs.show_jobs(draft, _show_outcome)
    for reference in list_references():
        path = reference.path
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"{escape_markdown(str(path))}: {reference.describe_counts()}", width="stretch"
            )
            st.button("Index again", key=f"index-{path}", on_click=submit_indexing, args=(path,))
            st.button("Remove", key=f"remove-{path}", on_click=delete_reference, args=(path,))


def _show_outcome(job: Job) -> None:
    report = json.loads(job.output)
    st.markdown(f"Indexed images: **{report['image_count']:,}**.")
    if failures := [f"{name}: {reason}" for name, reason in report["failures"].items()]:
        listed = " ".join(failures[:_MAX_LISTED_FAILURES])
        st.caption(escape_markdown(f"Left out: {len(failures):,}. {listed}"))
