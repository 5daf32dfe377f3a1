"""The library: finding a case, and making or importing one."""

import datetime
from functools import partial
from typing import Literal

import streamlit as st

from pages.components.case.blind import get_blind_reader, show_reader_menu
from pages.components.case.examples import NEW_CASE_KEY
from pages.components.case.facts import show_new_case_dialog
from pages.components.case.masking import is_masking, show_masking_menu
from pages.components.text import escape_markdown
from pages.components.upload import show_file_drop
from thyroboard.cases.deidentification.fields import mask_diagnosis, prepare_row
from thyroboard.cases.search import CaseListing, Query, list_filter_values, search_cases

_ROWS_PER_PAGE = 12
_DATE_RANGE = datetime.date(1900, 1, 1), datetime.date(2099, 12, 31)
_FILTERS: dict[str, Literal["categories", "diagnoses"]] = {
    "Category": "categories",
    "Final diagnosis": "diagnoses",
}


def show_case_list() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Thyroboard", anchor=False, width="content")
        st.markdown(
            "A second opinion on thyroid nodules, from the scan to the section.  \n"
            "Each answer comes with its evidence, and with how far experts agree.  \n"
            "It runs on this computer, and sends no image or report anywhere.",
            width="stretch",
        )
        show_reader_menu()
        show_masking_menu()
        with st.popover("Import", icon=":material/upload:"):
            show_file_drop("An exported case", _import_upload, "case-file", several=False)
        if st.button("New case", type="primary", icon=":material/add:", key=NEW_CASE_KEY):
            show_new_case_dialog()
    query = _read_query()
    page = st.session_state.get(key := f"page-{query}", 0)
    rows, count = search_cases(query, _ROWS_PER_PAGE, page * _ROWS_PER_PAGE)
    with st.container(gap=None):
        for row in rows:
            _show_row(prepare_row(row, mask=is_masking()))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"{count:,} case{'s' * (count != 1)}.", width="content")
        for label, to in (("Newer", page - 1), ("Older", page + 1)):
            if 0 <= to * _ROWS_PER_PAGE < count:
                st.button(
                    label, type="tertiary", on_click=st.session_state.update, args=({key: to},)
                )


def _import_upload(content: bytes, _name: str) -> None:
    from thyroboard.cases.archive import import_case

    st.query_params["case"] = import_case(content, partial(st.toast, duration="long")).id


def _read_query() -> Query:
    with st.container(horizontal=True, gap="xsmall"):
        words = st.text_input(
            "Search",
            placeholder="Search labels and notes",
            icon=":material/search:",
            label_visibility="collapsed",
        )
        category, diagnosis = (
            st.selectbox(
                title,
                list_filter_values(column),
                None,
                format_func=mask_diagnosis if column == "diagnoses" and is_masking() else str,
                disabled=bool(get_blind_reader()),  # a filter would reveal the answers
                placeholder=title,
                label_visibility="collapsed",
                width=220,
            )
            for title, column in _FILTERS.items()
        )
        with st.popover("Dates", icon=":material/calendar_month:"):
            since, until = (st.date_input(label, None, *_DATE_RANGE) for label in ("From", "To"))
    return Query(words, since, until, category, diagnosis)


def _show_row(row: CaseListing) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key=f"row-{row.id}"):
        with st.container(width=270):
            st.button(
                f"**{escape_markdown(row.label)}**",
                key=f"case-{row.id}",
                type="tertiary",
                on_click=st.query_params.from_dict,
                args=({"case": row.id},),
            )
        st.caption("Generated example" if row.generated else row.date, width=130)
        badges = [
            f":gray-badge[{escape_markdown(name)}]"
            for name in row.categories
            if name not in row.diagnoses
        ]
        badges += [f":violet-badge[{escape_markdown(name)}]" for name in row.diagnoses]
        badges += [":blue-badge[Decided]"] * row.decided
        st.markdown("" if get_blind_reader() else " ".join(badges), width="stretch")
        if st.button("Present", key=f"present-{row.id}", icon=":material/present_to_all:"):
            st.switch_page("pages/meeting.py", query_params={"case": row.id})
