"""Dropping a patient's files, and confirming the kind, date and nodule of each."""

import datetime
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from pages.components.case.editing import show_date_box
from pages.components.text import escape_markdown, truncate_text
from pages.components.upload import show_file_drop
from pages.state.draft import Draft
from thyroboard.cases import intake
from thyroboard.cases.intake import IntakeItem
from thyroboard.cases.matching import NoduleSite, generate_nodule_key, match_nodules
from thyroboard.cases.repository import compute_file_digest, save_case
from thyroboard.cases.schema import Case
from thyroboard.cytology.fields import STAINS
from thyroboard.errors import InputError
from thyroboard.io.checklists import format_typed_checklists
from thyroboard.io.images import encode_data_url, encode_png
from thyroboard.nlp.dates import parse_typed_date
from thyroboard.schema.source import COARSEST_MPP, FINEST_MPP, resample_image
from thyroboard.schema.text import Text

_LEAVE_OUT = "leave out"


class _File(NamedTuple):
    widget_key: str
    container: DeltaGenerator
    parts: list[tuple[IntakeItem, NoduleSite]]
    has_invalid_date: bool = False


def show_intake(case: Case, default_nodule: str | None = None) -> bool:
    """Show the intake form, and return whether it added results to the case.

    `default_nodule` is offered for files that match several nodules.
    """
    draft = Draft.open_page(f"intake-{case.id}.files")
    items = _show_file_inputs(draft)
    if not items:
        return False
    st.markdown("**Check the kind, date and nodule of each.**")
    with st.container(horizontal=True, gap="xsmall"):
        confirmed = [
            _confirm_file(case, draft.get_key(key), *named) for key, named in items.items()
        ]
    files = [file for file in confirmed if file.parts]
    chosen = [item for file in files for item, _ in file.parts]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        by_nodule = _confirm_nodules(draft, case, files, default_nodule)
        age = case.age
        if age is None:
            stated_age = intake.infer_age(chosen)
            key = draft.get_key(f"age-{stated_age}")
            age = st.number_input("Age", 0, 120, stated_age, key=key, width=130)
        stain, mpp = _show_microscope_settings(draft, chosen)
        has_open_date = any(item.date_candidates and not item.study_date for item in chosen)
        has_open_date |= any(file.has_invalid_date for file in confirmed)
        is_ready = bool(by_nodule) and not has_open_date
        is_run = st.button(
            "Run them",
            type="primary",
            icon=":material/play_arrow:",
            disabled=not is_ready,
            help=None if is_ready else "Choose each nodule and date that is still open.",
        )
        st.button("Discard these files", on_click=draft.discard, type="tertiary")
    if not (is_run and is_ready):
        return False
    bar = st.progress(0.03, "Assessing…")

    def show_progress(fraction: float) -> None:
        bar.progress(fraction, "Assessing…")

    edited = case.with_changes(age=age)
    save_case(*intake.add_items(edited, by_nodule, stain, mpp, show_progress), seen=case)
    draft.discard()
    _read_item_cached.cache_clear()
    return True


def _show_file_inputs(draft: Draft) -> dict[str, tuple[str, IntakeItem]]:
    """Show the drop area, and return each file's name and item by a stable key."""

    def accept_file(content: bytes, name: str) -> None:
        attachment_name = compute_file_digest(content)[:16]
        if attachment_name in draft.get_value("files", {}):
            raise InputError("This file is already listed.")
        try:
            _read_item_cached(path := draft.attach_file(content, attachment_name), name)
        except InputError:
            path.unlink()
            raise
        draft.set_values(files=draft.get_value("files", {}) | {path.name: name})

    left, right = st.columns(2)
    with left:
        label = "Drop all of this patient's scans, smears, sections and reports"
        show_file_drop(label, accept_file, draft.get_key("case-files"))
    pasted = right.text_area("Or paste a report", height=98, key=draft.get_key("pasted")).strip()
    items = {
        file: (name, _read_item_cached(draft.get_attachment_path(file), name))
        for file, name in draft.get_value("files", {}).items()
    }
    if pasted:
        items[f"pasted-{hash(pasted)}"] = (
            "Pasted report",
            intake.build_item(Text(format_typed_checklists(pasted))),
        )
    return items


@functools.lru_cache(32)
def _read_item_cached(path: Path, name: str) -> IntakeItem:
    return intake.read_item(path.read_bytes(), name)


def _confirm_file(case: Case, widget_key: str, name: str, item: IntakeItem) -> _File:
    """Show a file with its role and date. It has no parts if it is left out or unreadable."""
    container = st.container(border=True, width=245, gap="xsmall")
    with container:
        st.caption(escape_markdown(truncate_text(name)))
        if isinstance(item.content, Text):
            st.text(truncate_text(" ".join(item.content.content.split()), 90))
            roles, digest = intake.list_text_roles(), item.content.digest
        else:
            rgb = item.content.source.rgb
            thumbnail = resample_image(rgb, min(190 / rgb.shape[1], 120 / len(rgb)))
            st.image(encode_data_url(encode_png(thumbnail)), alt="The dropped picture")
            roles, digest = intake.list_image_roles(), item.content.source.digest
        is_repeated = digest in case.digests
        if is_repeated:
            st.markdown(":orange[Already in this case.]")
        roles[_LEAVE_OUT] = "Leave out"
        role = st.selectbox(
            "What it is",
            list(roles),
            list(roles).index(_LEAVE_OUT if is_repeated else item.role),
            roles.__getitem__,
            key=f"role-{widget_key}",
            label_visibility="collapsed",
        )
        if role == _LEAVE_OUT:
            return _File(widget_key, container, [])
        item = replace(item, role=role)
        try:
            item = replace(item, study_date=_confirm_date(f"date-{widget_key}", item))
        except InputError as error:
            st.error(escape_markdown(str(error)))
            return _File(widget_key, container, [], has_invalid_date=True)
        try:
            return _File(widget_key, container, intake.split_item(item))
        except InputError as error:
            st.error(f"Left out. {escape_markdown(str(error))}")
            return _File(widget_key, container, [])


def _confirm_date(widget_key: str, item: IntakeItem) -> datetime.date | None:
    if not item.accepts_date:
        return None
    if item.date_candidates:
        return st.selectbox(
            "Study date",
            item.date_candidates,
            None,
            lambda date: f"{date.day} {date:%B %Y}",
            key=widget_key,
            placeholder="Which is meant?",
        )
    return parse_typed_date(show_date_box("Study date", item.study_date, key=widget_key))


def _confirm_nodules(
    draft: Draft, case: Case, files: Sequence[_File], default_nodule: str | None
) -> dict[str, list[IntakeItem]]:
    """Ask for each part's nodule, and return the items by nodule key, or nothing if one is open."""
    sites, suggestions = match_nodules(case, [[site for _, site in file.parts] for file in files])
    titles = {key: f"{n}. {site.title}" for n, (key, site) in enumerate(sites.items(), start=1)}
    has_unmatched_images = any(
        keys == [None] and not isinstance(file.parts[0][0].content, Text)
        for file, keys in zip(files, suggestions, strict=True)
    )
    if has_unmatched_images and not default_nodule:
        default_nodule = st.selectbox(
            "Nodule of the unmatched images",
            list(titles),
            None,
            titles.__getitem__,
            key=draft.get_key(f"default-nodule-{list(titles.values())}"),
            width=250,
        )
    titles |= {generate_nodule_key(sites): "A new nodule", _LEAVE_OUT: "Leave out"}
    by_nodule: dict[str | None, list[IntakeItem]] = {}
    for file, keys in zip(files, suggestions, strict=True):
        for (item, site), suggested in zip(file.parts, keys, strict=True):
            is_sideless_image = not (isinstance(item.content, Text) or site.location.side)
            key = suggested or (default_nodule if is_sideless_image else None)
            is_described = site.location.side or site.size_mm
            chosen = file.container.selectbox(
                escape_markdown(f"{site.title} is") if is_described else "Nodule",
                list(titles),
                list(titles).index(key) if key else None,
                titles.__getitem__,
                # A new suggestion needs a new widget, or the earlier one would stay selected.
                key=f"nodule-{file.widget_key}-{item.role}-{item.nodule}-{key}-{list(sites)}",
                placeholder="Which nodule?",
            )
            if chosen != _LEAVE_OUT:
                by_nodule.setdefault(chosen, []).append(item)
    if None in by_nodule:
        return {}
    return {key: by_nodule[key] for key in titles if key in by_nodule}


def _show_microscope_settings(
    draft: Draft, items: Sequence[IntakeItem]
) -> tuple[str | None, float | None]:
    """Return the stain and the scale in µm per pixel, asking only for what `items` need."""
    stain, mpp = None, None
    if any(item.accepts_setting("stain") for item in items):
        stain = st.selectbox(
            "The smears' stain",
            list(STAINS),
            None,
            STAINS.__getitem__,
            key=draft.get_key("stain"),
            width=200,
        )
    if any(item.is_scale_missing for item in items):
        mpp = st.number_input(
            "µm per pixel, if known",
            FINEST_MPP,
            COARSEST_MPP,
            None,
            0.01,
            "%.3f",
            key=draft.get_key("mpp"),
            width=200,
        )
    return stain, mpp
