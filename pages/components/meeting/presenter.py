"""The full-screen presentation. The browser gets every screen, and steps through them itself."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import streamlit as st

from pages.components.case import blind
from pages.components.case.decisions import show_decision_dialog
from pages.components.case.masking import get_shown_case, is_masking
from pages.components.viewer import SHARED_SCRIPT
from pages.components.viewer.images import TILE_PX
from thyroboard.cases.loops import FRAMES_PER_SECOND
from thyroboard.cases.schema import Case, Meeting, View
from thyroboard.errors import InputError
from thyroboard.meetings.decisions import locate_decision
from thyroboard.meetings.images import set_view_marked
from thyroboard.meetings.layout import FONT_SIZES_EM, Column, Paragraph
from thyroboard.meetings.masking import mask_attendees
from thyroboard.meetings.screens import GENERATED, Screen, list_agenda_screens, list_case_screens
from thyroboard.schema.assessment import NOTICE

type ScreenData = dict[str, Any]


def _read_asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


_PRESENTER = st.components.v2.component(
    "presenter",
    html=_read_asset("presenter.html"),
    css=_read_asset("presenter.css"),
    js=SHARED_SCRIPT + _read_asset("stage.js") + _read_asset("presenter.js"),
    isolate_styles=False,  # OpenSeadragon looks for its elements in the document
)
_BLIND_COLUMN = Column(
    "Read blind", (Paragraph("This case waits for your own reading. Press D to make it.", "lead"),)
)


def show_presenter(meeting: Meeting | None, cases: Sequence[Case], start_case_id: str) -> None:
    """Present `cases`, as the agenda of `meeting` if there is one."""
    screens_by_case = _get_screens_by_case(meeting, cases)
    screens = [screen for own in screens_by_case.values() for screen in own]
    if meeting:
        labels = [own[0]["title"] for own in screens_by_case.values()]
        shown = mask_attendees(meeting, cases) if is_masking() else meeting
        screens[:0] = map(_serialize_screen, list_agenda_screens(shown, labels))
    key = f"presenter-{meeting.id if meeting else ''}-{start_case_id}"

    def handle_action() -> None:
        if action := st.session_state[key].action:
            _apply_action(action, meeting)

    data = {
        "screens": screens,
        "startKey": screens_by_case.get(start_case_id, screens)[0]["key"],
        "status": f"{'Names masked' if is_masking() else 'Names shown'}. {NOTICE}",
        "message": st.session_state.pop("presenter_message", None),
        "fontSizes": FONT_SIZES_EM,
        "tilePx": TILE_PX,
        "framesPerSecond": FRAMES_PER_SECOND,
    }
    _PRESENTER(key=key, data=data, on_action_change=handle_action)
    deciding_id = st.session_state.pop("deciding", None)
    if case := next((case for case in cases if case.id == deciding_id), None):
        show_decision_dialog(case, *locate_decision(case, meeting))
    if st.session_state.pop("is_closing_to_case", False):
        st.switch_page("pages/case.py", query_params={"case": start_case_id})


def _apply_action(action: dict[str, Any], meeting: Meeting | None) -> None:
    if action["type"] == "mark":
        _mark_view(action)
    elif action["type"] == "form" and action["isBlind"]:
        st.query_params.from_dict(
            {"case": action["caseId"]} | ({"meeting": meeting.id} if meeting else {})
        )
    elif action["type"] == "form":
        st.session_state["deciding"] = action["caseId"]
    elif meeting:
        st.query_params.from_dict({"meeting": meeting.id})
    else:
        st.session_state["is_closing_to_case"] = True


def _mark_view(action: dict[str, Any]) -> None:
    image, is_marked = action["image"], action["isMarked"]
    text = "This view is now a screen after its image." if is_marked else "The view is removed."
    try:
        view = View.model_validate(action["view"] | {"image": image["digest"]})
        set_view_marked(
            action["caseId"], image["noduleKey"], image["resultKey"], view, is_marked=is_marked
        )
    except InputError as error:
        text = str(error)
    st.session_state["presenter_message"] = {"id": secrets.token_hex(4), "text": text}


def _get_screens_by_case(
    meeting: Meeting | None, cases: Sequence[Case]
) -> dict[str, list[ScreenData]]:
    """Return each case's screens. They are built again only for a case that has changed."""
    previous, current = st.session_state.get("presenter_screens", {}), {}
    for case in cases:
        inputs = (case, meeting, is_masking(), blind.is_any_reading_due([case]))
        cached_inputs, screens = previous.get(case.id, (None, None))
        current[case.id] = (
            inputs,
            screens if cached_inputs == inputs else _build_screens(meeting, case),
        )
    st.session_state["presenter_screens"] = current
    return {case_id: screens for case_id, (_, screens) in current.items()}


def _build_screens(meeting: Meeting | None, case: Case) -> list[ScreenData]:
    shown, is_blind = get_shown_case(case), blind.is_any_reading_due([case])
    if is_blind:
        screens = [Screen(f"{case.id}-blind", shown.label, "", [_BLIND_COLUMN])]
    else:
        screens = list_case_screens(shown, *locate_decision(case, meeting))
    facts = {"flag": f"{GENERATED}." if case.generated else "", "isBlind": is_blind}
    return [_serialize_screen(screen, case.id) | facts for screen in screens]


def _serialize_screen(screen: Screen, case_id: str = "") -> ScreenData:
    data: ScreenData = {
        "key": screen.key,
        "caseId": case_id,
        "title": screen.title,
        "subtitle": screen.subtitle,
        "hasAlignedRows": screen.has_aligned_rows,
        "columns": [
            {
                "paragraphs": [paragraph._asdict() for paragraph in column.titled_paragraphs],
                "isHighlighted": column.is_highlighted,
            }
            for column in screen.columns
        ],
    }
    if image := screen.image:
        data["image"] = {
            "url": f"/api/case/{case_id}/{image.nodule_key}/{image.result_key}/{image.digest}",
            "noduleKey": image.nodule_key,
            "resultKey": image.result_key,
            "digest": image.digest,
            "offersOutlines": image.offers_outlines,
            "isLoop": image.is_loop,
            "view": image.view and image.view.model_dump(),
        }
    return data
