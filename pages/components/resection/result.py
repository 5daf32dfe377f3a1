"""The stage, the recurrence risks and the radioiodine advice, with what decides each."""

from collections.abc import Mapping

import streamlit as st

from pages.components.prediction import show_verdict
from thyroboard.resection.analysis import (
    NO_DIAGNOSIS,
    describe_diagnosis,
    list_assumptions,
    list_warnings,
)
from thyroboard.resection.entries import UNSTAGED_TYPES, Entries
from thyroboard.resection.form import Form
from thyroboard.resection.modality import describe_tumour
from thyroboard.resection.rule_tables import RuleTable, load_tables
from thyroboard.resection.staging import Outcome, compute_radioiodine_outcome, list_changes
from thyroboard.schema.assessment import Basis
from thyroboard.summary import to_sentence_case


def show_result(form: Form, outcomes: Mapping[str, Outcome], has_text: bool) -> None:
    entries, tables = form.entries, load_tables()
    with st.container(border=True, gap="xsmall", key="result"):
        if entries.histologic_type is None:
            show_verdict("No diagnosis yet", "gray", None)
            st.markdown(NO_DIAGNOSIS if has_text else "Start with the diagnosis.")
            return
        if entries.histologic_type in UNSTAGED_TYPES:
            show_verdict(describe_diagnosis(entries) or "", "blue", Basis.LITERATURE)
            st.markdown("It has no stage or recurrence class, and needs no radioiodine.")
        else:
            _show_stage(entries, outcomes)
            risk_keys = [key for key in tables if tables[key].radioiodine and outcomes[key].low]
            if risk_keys:
                for column, key in zip(st.columns(len(risk_keys)), risk_keys, strict=True):
                    with column.container(gap="xxsmall"):
                        _show_risk(tables[key], outcomes[key], entries)
            else:
                st.markdown(outcomes["ata_2015_risk"].reason)
        if warnings := list_warnings(form, outcomes):
            st.warning(" ".join(warnings))
        for assumption in list_assumptions(entries, outcomes):
            st.caption(assumption)


def _show_stage(entries: Entries, outcomes: Mapping[str, Outcome]) -> None:
    stage, t_category = outcomes["stage_group"], outcomes["t_category"]
    m_category = entries.metastasis or "M0 assumed"
    categories = [t_category.text, entries.n_category or "N unknown", m_category]
    detail = f"**{', '.join(filter(None, categories))}**  \n{describe_tumour(entries)}"
    answer = f"Stage {stage.text}" if stage.text else "No stage group"
    show_verdict(answer, "violet" if stage.value else "gray", Basis.LITERATURE, detail)
    table = load_tables()["stage_group"]
    st.markdown(
        f"{table.edition}. {stage.reason}",
        help=f"{t_category.text}. {t_category.reason}  \n{table.verification}",
    )


def _show_risk(table: RuleTable, risk: Outcome, entries: Entries) -> None:
    advice = compute_radioiodine_outcome(table, risk, entries)
    heading = f"{table.title}: **{risk.text}**"
    if recurrence := table.recurrence.get(risk.value or ""):
        heading += f" ({recurrence} recur)"
    if not table.is_checked:
        heading += " :gray-badge[secondary sources]"
    st.markdown(heading, help=table.verification)
    st.caption(risk.reason)
    st.markdown(f"Radioiodine: **{advice.text}**")
    if detail := advice.reason.partition(". ")[2]:
        st.caption(detail)


def show_changes(entries: Entries, outcomes: Mapping[str, Outcome]) -> None:
    """Show, for each result, the changes of one entry that would alter it."""
    for key, table in sorted(load_tables().items(), key=lambda item: item[0] == "t_category"):
        lines = []
        for change in list_changes(table, entries):
            line = f"\n- {change.format_text()}"
            if advice := table.radioiodine.get(change.result):
                line += f" (radioiodine: {advice})"
            lines.append(line)
        if lines:
            current = to_sentence_case(outcomes[key].text or "none")
            st.markdown(f"**{table.title}: {current}**{''.join(lines)}")
