"""This browser's background jobs."""

from collections.abc import Callable

import streamlit as st

from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.runtime.jobs import Job, list_jobs, remove_job, submit_job


def submit_draft_job(draft: Draft, title: str, commands: list[list[str]]) -> None:
    submit_job(str(draft.directory), title, commands)


def show_jobs(draft: Draft, show_outcome: Callable[[Job], None]) -> None:
    own = list_jobs(str(draft.directory))
    active = [job for job in own if job.active]

    @st.fragment(run_every=1 if active else None)
    def show_progress() -> None:
        if not all(job.active for job in active):
            st.rerun()
        for job in active:
            with st.container(border=True, horizontal=True, vertical_alignment="center"):
                st.progress(
                    job.fraction,
                    f"**{escape_markdown(job.title)}**: {escape_markdown(job.message)}…",
                )
                st.button("Cancel", key=f"cancel-{job.key}", on_click=remove_job, args=(job,))

    with st.container():
        show_progress()
        for job in reversed([job for job in own if job not in active]):
            with st.container(border=True):
                with st.container(horizontal=True, vertical_alignment="center"):
                    st.markdown(f"**{escape_markdown(job.title)}**", width="stretch")
                    st.button(
                        "Dismiss",
                        key=f"dismiss-{job.key}",
                        type="tertiary",
                        on_click=remove_job,
                        args=(job,),
                    )
                # A run with some unreadable files fails on the command line, but has its result.
                if job.output:
                    show_outcome(job)
                else:
                    st.error(escape_markdown(job.message))
