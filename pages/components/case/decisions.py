"""A case's decisions: their history, and the form that records one."""

import datetime

import streamlit as st

from pages.components.case.editing import confirm_unmasked_edit, report_input_errors
from pages.components.case.masking import get_shown_case
from pages.components.text import escape_markdown
from thyroboard.cases.deidentification.fields import PreparedCase
from thyroboard.cases.schema import MAX_LINE_LENGTH, MAX_PARAGRAPH_LENGTH, Case, Decision
from thyroboard.errors import InputError
from thyroboard.meetings.dates import parse_date
from thyroboard.meetings.decisions import complete_action, locate_decision, save_decision


def show_decisions(case: Case, shown: PreparedCase) -> None:
    """Show the decisions from the newest to the oldest, and the button that records today's."""
    new_key, date = locate_decision(case, None)
    if new_key not in case.decisions and st.button("Record a decision", icon=":material/gavel:"):
        show_decision_dialog(case, new_key, date)
    for key, decision in reversed(shown.sort_decisions().items()):
        with st.container(border=True, horizontal=True, key=f"decision-{key}"):
            show_decision_text(decision, decision.title)
            if decision.owner or decision.due_on:
                show_done_button(case.id, key, is_done=decision.is_done)
            if st.button("Edit", f"edit-decision-{key}", icon=":material/edit:"):
                show_decision_dialog(case, key, decision.date)


def show_decision_text(decision: Decision, title: str, badge: str = "") -> None:
    with st.container(gap=None):
        st.markdown(f"**{escape_markdown(title)}** {badge}")
        st.text("\n".join(filter(None, (decision.text, decision.follow_up_text))))


def show_done_button(case_id: str, key: str, *, is_done: bool) -> None:
    def toggle_done() -> None:
        with report_input_errors():
            complete_action(case_id, key, is_done=not is_done)

    label, icon = ("Reopen", ":material/undo:") if is_done else ("Done", ":material/check:")
    st.button(label, f"done-{case_id}-{key}", icon=icon, on_click=toggle_done)


# Without a rerun, a dismissed form would show again while the next one loads.
@st.dialog("The board's decision", width="medium", on_dismiss="rerun")
def show_decision_dialog(case: Case, key: str, date: datetime.date | None) -> None:
    """Edit the decision `key` of `case`, which is or was made on `date`."""
    stored = case.decisions.get(key, Decision(text=""))
    shown = get_shown_case(case).decisions.get(key, stored)
    # The key follows the stored decision, so that the form never offers an outdated one.
    form_key = f"decision-{case.id}-{key}-{hash(stored)}"
    stored_text, shown_text = (f"{own.text}\n{own.follow_up_text}" for own in (stored, shown))
    if not confirm_unmasked_edit("Decision", stored_text, shown_text, f"{form_key}-text"):
        return
    with st.form(form_key, border=False):
        text = st.text_area(
            "Decision", stored.text, 170, MAX_PARAGRAPH_LENGTH, key=f"{form_key}-text"
        )
        with st.container(horizontal=True):
            owner = st.text_input(
                "Owner", stored.owner, MAX_LINE_LENGTH, placeholder="Name or role"
            )
            due_text, again_text = (
                st.text_input(label, f"{value or ''}", placeholder="A date, or 6 weeks")
                for label, value in (
                    ("Due", stored.due_on),
                    ("Present again on", stored.present_again_on),
                )
            )
        if not st.form_submit_button("Save", type="primary"):
            return
    start = date or datetime.date.today()
    try:
        due_on, again_on = parse_date(due_text, start), parse_date(again_text, start)
        save_decision(case, key, date, text, owner=owner, due_on=due_on, present_again_on=again_on)
    except InputError as error:
        st.error(escape_markdown(str(error)))
    else:
        st.rerun()
