"""The button by which a page's result joins a case."""

from collections.abc import Callable, Sequence
from pathlib import Path

import streamlit as st

from pages.components.case.editing import save_with_context
from pages.components.case.masking import get_shown_case, is_masking
from pages.components.text import escape_markdown, truncate_text
from pages.components.upload import queue_error
from pages.state.draft import STALE_MESSAGE, Draft
from thyroboard.cases.deidentification.fields import prepare_row
from thyroboard.cases.loops import attach_loops, pack_loop
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import find_case, load_case
from thyroboard.cases.schema import MAX_LINE_LENGTH, Case, Kind, PackedResult, Result, generate_id
from thyroboard.cases.search import Query, search_cases
from thyroboard.errors import InputError
from thyroboard.estimators.serialization import AnyModel
from thyroboard.schema.study import Study

_OFFERED = 100
Save = Callable[[Case, str, str | None], None]


def save_to_case(
    draft: Draft,
    kind: Kind,
    models: Sequence[AnyModel | None],
    part: Study | None = None,
    *,
    loop_path: Path | None = None,
) -> None:
    """Show the button that saves the draft's study, or `part` of it, to a case.

    If `loop_path` exists, it is the cine loop that the study's first source is a frame of.
    """
    study = part or draft.study

    def pack_result() -> PackedResult:
        packed = record_study(kind, study, list(filter(None, models)))
        if loop_path and loop_path.exists():
            return attach_loops(packed, [pack_loop(loop_path, study.sources[0])])
        return packed

    add_to_case(draft, pack_result)


def add_to_case(draft: Draft, pack: Callable[[], PackedResult]) -> None:
    origin = draft.study.origin

    def save_result(case: Case, nodule: str, replacing: str | None) -> None:
        key, old = generate_id(), case.nodules[nodule].results.get(replacing or "")
        seen = case if find_case(case.id) else None
        try:
            if not draft.is_current:
                raise InputError(STALE_MESSAGE)
            result, files = pack()
            changes: dict[str, Result | None] = {key: result}
            if replacing and old:
                changes = {key: result.with_annotations_from(old), replacing: None}
            save_with_context(seen, case.with_results(nodule, changes), files)
        except InputError as error:
            queue_error(escape_markdown(str(error)))
            st.rerun()
        if replacing and not old:
            queue_error("That result was changed in another tab, so yours is saved beside it.")
        draft.mark_saved(case.id, nodule, key)
        st.switch_page("pages/case.py", query_params={"case": case.id, "nodule": nodule})

    case = origin and find_case(origin.case)
    if origin and case and origin.nodule in case.nodules:
        label = f"Save to “{escape_markdown(truncate_text(get_shown_case(case).label, 16))}”"
        if st.button(label, type="primary", help="This replaces the saved result."):
            save_result(case, origin.nodule, origin.result)
        asked = st.button("Other case", help="Add it to another case or nodule.")
    else:
        asked = st.button("Add to case", icon=":material/folder:")
    if asked:
        _choose_case(save_result)


@st.dialog("Add this result to a case")
def _choose_case(save: Save) -> None:
    recent, _ = search_cases(Query(), _OFFERED)
    rows = [prepare_row(row, mask=is_masking()) for row in recent]
    titles = {"": "A new case"} | {row.id: f"{row.label} ({row.date})" for row in rows}
    if chosen := st.selectbox("Case", list(titles), format_func=titles.__getitem__):
        case = load_case(chosen)
    else:
        label = st.text_input(
            "Label", max_chars=MAX_LINE_LENGTH, placeholder="Not the patient's name"
        )
        case = Case(label=label.strip() or "Untitled case")
    nodules = {
        key: f"{n}. {one.title}"
        for n, (key, one) in enumerate(get_shown_case(case).nodules.items(), start=1)
    }
    nodule = next(iter(nodules))
    if len(nodules) > 1:
        nodule = st.selectbox("Nodule", list(nodules), format_func=nodules.__getitem__)
    if st.button("Add", type="primary"):
        save(case, nodule, None)
