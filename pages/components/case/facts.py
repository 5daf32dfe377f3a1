"""The form for a case's clinical facts."""

import streamlit as st

from pages.components.case.editing import save_with_context, show_date_box
from pages.components.text import escape_markdown
from thyroboard.cases.board import MOLECULAR
from thyroboard.cases.schema import (
    BLOOD_TEST_TITLES,
    HISTORY_TITLES,
    MAX_LINE_LENGTH,
    MAX_PARAGRAPH_LENGTH,
    Case,
    Nodule,
    generate_id,
)
from thyroboard.errors import InputError
from thyroboard.nlp.dates import parse_typed_date

_SEXES = ("", "female", "male", "other")
_SIDES = ("", "right", "left", "isthmus")


@st.dialog("New case", width="medium")
def show_new_case_dialog() -> None:
    case = Case(label="?")
    _show_case_form(None, case, next(iter(case.nodules)))


@st.dialog("Edit the case", width="medium")
def show_facts_dialog(case: Case, nodule_key: str) -> None:
    _show_case_form(case, case, nodule_key)


@st.dialog("Add a nodule", width="medium")
def show_new_nodule_dialog(case: Case) -> None:
    with st.form("new-nodule", border=False):
        nodule_facts = _read_nodule_facts(Nodule())
        if st.form_submit_button("Save", type="primary"):
            key = generate_id()
            _save_and_open(case, case.with_nodule(key, **nodule_facts), key)


def _show_case_form(seen: Case | None, case: Case, nodule_key: str) -> None:
    """Edit the facts of `case` and of one nodule. `seen` is None if the case is new."""
    with st.form("facts", border=False):
        message_slot = st.empty()
        with st.container(horizontal=True):
            label = st.text_input(
                "Label",
                case.label if seen else "",
                MAX_LINE_LENGTH,
                help="It goes on the projector and into exports, with any name or number masked.",
            ).strip()
            date_text = show_date_box("Date", case.date, width=130)
            age = st.number_input("Age", 0, 120, case.age, width=110)
            sex = st.selectbox("Sex", _SEXES, _SEXES.index(case.sex), placeholder=" ", width=110)
        with st.container(horizontal=True):
            blood_tests = {
                name: st.number_input(
                    f"{title}, {unit}", 0.0, None, getattr(case.blood_tests, name), format="%g"
                )
                for name, (title, unit) in BLOOD_TEST_TITLES.items()
            }
        history = st.multiselect(
            "History and spread", list(HISTORY_TITLES), case.history, HISTORY_TITLES.__getitem__
        )
        question = st.text_input("Question for the board", case.question, MAX_PARAGRAPH_LENGTH)
        nodule_facts = _read_nodule_facts(case.nodules[nodule_key])
        notes = st.text_area("Notes", case.notes, 68, MAX_PARAGRAPH_LENGTH)
        if not st.form_submit_button("Save", type="primary"):
            return
        try:
            date = parse_typed_date(date_text)
            if not (label and date):
                raise InputError("Give the case a label and a date.")
        except InputError as error:
            message_slot.error(escape_markdown(str(error)))
            return
        edited = case.with_changes(
            label=label,
            date=date,
            age=age,
            sex=sex,
            question=question,
            notes=notes,
            blood_tests=blood_tests,
            history=history,
        )
        _save_and_open(seen, edited.with_nodule(nodule_key, **nodule_facts), nodule_key)


def _read_nodule_facts(nodule: Nodule) -> dict[str, object]:
    with st.container(horizontal=True):
        side = st.selectbox("Side", _SIDES, _SIDES.index(nodule.side), placeholder=" ", width=120)
        site = st.text_input("Site", nodule.site, MAX_LINE_LENGTH, placeholder="upper pole")
        size_mm = st.number_input("Size, mm", 0.1, 300.0, nodule.size_mm, 1.0, "%g", width=130)
    with st.container(horizontal=True):
        offered = dict.fromkeys((*MOLECULAR, *nodule.molecular))
        molecular = st.multiselect(
            "Molecular results", offered, nodule.molecular, accept_new_options=True
        )
        diagnosis = st.text_input("Final diagnosis", nodule.diagnosis, MAX_LINE_LENGTH)
    return {
        "side": side,
        "site": site,
        "size_mm": size_mm,
        "molecular": [name[:MAX_LINE_LENGTH] for name in molecular],
        "diagnosis": diagnosis.strip(),
    }


def _save_and_open(seen: Case | None, edited: Case, nodule_key: str) -> None:
    try:
        save_with_context(seen, edited)
    except InputError as error:
        st.error(escape_markdown(str(error)))
    else:
        st.query_params.from_dict({"case": edited.id, "nodule": nodule_key})
        st.rerun()
