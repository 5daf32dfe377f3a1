"""The track record as a table, with each rater's misses behind a button."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Any

import streamlit as st

from pages.components.case.masking import get_shown_case
from pages.components.text import escape_markdown
from thyroboard.cases.repository import find_case
from thyroboard.cases.track_record import (
    TrackRecord,
    compute_track_records,
    list_unrecognised_diagnoses,
)
from thyroboard.modality import MODALITIES

_MAX_LISTED_CASES = 50
_WIDTHS = (27, 17, 17, 17, 13, 11)
_BORDERLINE_TITLES = {
    "exclude": "NIFTP left out",
    "benign": "NIFTP as benign",
    "malignant": "NIFTP as malignant",
}


def show_track_records() -> None:
    top, bar = st.container(horizontal=True, vertical_alignment="center"), st.empty()
    top.header("Track record against your final diagnoses", anchor=False, width="stretch")
    borderline: Any = top.selectbox(
        "How NIFTP counts",
        list(_BORDERLINE_TITLES),
        format_func=_BORDERLINE_TITLES.__getitem__,
        label_visibility="collapsed",
        width=200,
    )

    def compute_records(generated: bool) -> list[TrackRecord]:
        return compute_track_records(
            generated=generated,
            borderline=borderline,
            progress=lambda fraction: bar.progress(fraction, "Reading the new cases…"),  # type: ignore[arg-type]
        )

    records = compute_records(False)
    generated = not records or top.toggle("Generated cases")
    if generated:
        records = compute_records(True)
    bar.empty()
    if not records:
        st.markdown("Give a saved case its final diagnosis under *Edit*, and it is counted here.")
        return
    if generated:
        st.markdown(":orange[These are generated cases, which say nothing about patients.]")
    _show_table(records)
    st.caption(
        "Each nodule counts once, by its latest result, and the software by its answer before "
        "anyone overruled it. Sensitivity, specificity and κ leave out indeterminate answers. "
        "The intervals are 95%. Nodules without surgery rarely have a final diagnosis, so these "
        "figures do not hold for all nodules."
    )
    for is_generated in dict.fromkeys((False, generated)):
        if nodules := list_unrecognised_diagnoses(generated=is_generated):
            with st.expander(
                f"Final diagnoses that are hedged or not recognised: {len(nodules):,}"
            ):
                _show_case_links((case_id, nodule, "") for case_id, nodule in nodules)


def _show_table(records: list[TrackRecord]) -> None:
    version_counts = Counter((record.kind, record.rater) for record in records)
    for kind, group in itertools.groupby(enumerate(records), lambda item: item[1].kind):
        with st.container(border=True, gap="xsmall"):
            titles = (
                f"**{MODALITIES[kind].title}**",
                "Sensitivity",
                "Specificity",
                "κ",
                "Indeterminate",
            )
            for column, title in zip(st.columns(_WIDTHS), titles, strict=False):
                column.markdown(title)
            for index, record in group:
                _show_row(record, index, version_counts[kind, record.rater] > 1)


def _show_row(record: TrackRecord, index: int, has_versions: bool) -> None:
    title = f"Reader {record.rater}" if record.is_reader else record.rater
    if has_versions and record.model_digest:
        title += f", version {record.model_digest[:6]}"
    columns = st.columns(_WIDTHS, vertical_alignment="center")
    columns[0].markdown(escape_markdown(title), help=escape_markdown(record.describe_counts()))
    for column, name, label in ((columns[1], "sensitivity", 1), (columns[2], "specificity", 0)):
        row = record.confusion[label]
        counts = f"{row[label]:,} of {sum(row):,} {record.classes[label]}"
        column.markdown(f"{_format_estimate(record, name, '.0%')}  \n:small[{counts}]")
    accuracy = ""
    if "accuracy" in record.estimates:
        right, baseline = (record.estimates[n].value for n in ("accuracy", "majority_accuracy"))
        accuracy = f"  \n:small[{right:.0%} right; commonest class {baseline:.0%}]"
    columns[3].markdown(_format_estimate(record, "kappa", ".2f") + accuracy)
    excluded_count = sum(record.excluded_counts.values())
    excluded = f"  \n:small[{excluded_count:,} more left out]" if excluded_count else ""
    abstention_count = sum(record.abstention_counts)
    total_count = abstention_count + sum(map(sum, record.confusion))
    columns[4].markdown(f"{abstention_count:,} of {total_count:,}{excluded}")
    text = "1 miss" if len(record.misses) == 1 else f"{len(record.misses):,} misses"
    if columns[5].button(text, key=f"misses-{index}", disabled=not record.misses, width="stretch"):
        _show_misses(record, title)


def _format_estimate(record: TrackRecord, name: str, form: str) -> str:
    if name not in record.estimates:
        return "–"
    value, _, interval = record.estimates[name].format_interval(form).partition(" ")
    return f"**{value}** {interval}".strip()


@st.dialog("Misses", width="medium")
def _show_misses(record: TrackRecord, title: str) -> None:
    st.markdown(f"**{escape_markdown(title)}.** {escape_markdown(record.describe_counts())}")
    _show_case_links(
        (miss.case_id, miss.nodule, f"called {miss.answer}, and was {miss.diagnosis}")
        for miss in record.misses
    )


def _show_case_links(nodules: Iterable[tuple[str, str, str]]) -> None:
    """Link to each case ID and nodule key, with its text or else its typed diagnosis."""
    nodules = list(nodules)
    with st.container(gap=None):
        for case_id, key, text in nodules[:_MAX_LISTED_CASES]:
            if (case := find_case(case_id)) and key in case.nodules:
                shown = get_shown_case(case)
                st.page_link(
                    "pages/case.py",
                    label=escape_markdown(f"{shown.label}: {text or shown.nodules[key].diagnosis}"),
                    icon=":material/folder_open:",
                    query_params={"case": case_id, "nodule": key},
                )
    if len(nodules) > _MAX_LISTED_CASES:
        st.caption(f"These are the first {_MAX_LISTED_CASES} of {len(nodules):,}.")
