"""Every finding, and the category, for the user to correct."""

from functools import partial

import streamlit as st

from pages.components.text import escape_markdown, truncate_text
from pages.state.draft import Draft
from thyroboard.reports.analysis import WEIGHED
from thyroboard.reports.bethesda import format_category_name
from thyroboard.reports.findings import NoduleFindings
from thyroboard.reports.parsing import Report
from thyroboard.schema.assessment import CategoryCorrection, Excerpt, FindingCorrection

_SILENT = "not mentioned"
_STATES = ("present", "uncertain", "absent", _SILENT)


def show_checklist(draft: Draft, source: str, report: Report, reading: NoduleFindings) -> None:
    titles, found = report.lexicon.titles, {finding.name: finding for finding in reading.findings}
    nodule = f"{source[:12]}-{reading.key}"

    def correct_finding(name: str, state: str) -> None:
        correction = {
            "source": source,
            "nodule": reading.key,
            "finding": name,
            "state": None if state == _SILENT else state,
        }
        draft.correct(FindingCorrection.model_validate(correction))

    def correct_category(number: int) -> None:
        draft.correct(
            CategoryCorrection(source=source, nodule=reading.key, category=number or None)
        )

    shown = list(dict.fromkeys([*WEIGHED, "psammoma_bodies", *found]))
    for name in shown:
        finding = found.get(name)
        state = finding.state if finding else _SILENT
        note = (
            " · :violet[your call]" if finding and finding.state != finding.software_state else ""
        )
        quantity = f", {finding.quantity}" if finding and finding.quantity else ""
        with st.container(
            horizontal=True, vertical_alignment="center", gap="xsmall", key=f"finding-{name}"
        ):
            st.markdown(
                f"{escape_markdown(titles.get(name, name))}{quantity}{note}", width="stretch"
            )
            st.segmented_control(
                name,
                _STATES,
                required=True,
                format_func=str.capitalize,
                label_visibility="collapsed",
                **draft.bind_widget(f"flip-{name}-{nodule}", state, partial(correct_finding, name)),
            )
    left, right = st.columns(2)
    left.selectbox(
        "Add a finding",
        [name for name in titles if name not in shown],
        None,
        titles.__getitem__,
        **draft.bind_widget(f"add-{nodule}", None, partial(correct_finding, state="present")),
    )
    right.selectbox(
        "Bethesda category",
        range(7),
        format_func=lambda number: format_category_name(number) if number else "None stated",
        **draft.bind_widget(f"call-{nodule}", reading.category.number or 0, correct_category),
    )


def choose_description(draft: Draft, source: str, report: Report, reading: NoduleFindings) -> None:
    """Ask which text describes this nodule, in a report that does not say."""
    options = {
        section.span: f"{section.title or 'Text'}: "
        f"{truncate_text(' '.join(report.text[slice(*section.span)].split()), 60)}"
        for section in report.sections
    }
    st.selectbox(
        "Weigh a section, or select text on the left",
        list(options),
        None,
        options.__getitem__,
        **draft.bind_widget(
            f"excerpt-{source[:12]}-{reading.key}",
            None,
            lambda span: draft.correct(Excerpt(source=source, nodule=reading.key, span=span)),
        ),
    )
