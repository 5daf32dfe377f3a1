"""A page's handle on the patient that it shows.

A `Draft` is fixed to one id. Widgets take their keys from it, so a new patient gets new widgets,
and a callback that outlives its patient is refused.
"""

import hashlib
import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import streamlit as st

from pages.components.upload import queue_error
from pages.server.access import COOKIE
from pages.state import history, store
from pages.state.binding import bind_widget, release_widgets
from pages.state.store import Snapshot, StaleDraftError
from thyroboard.errors import InputError
from thyroboard.runtime.retention import get_draft_directory
from thyroboard.schema.assessment import Correction
from thyroboard.schema.study import Origin, Study

STALE_MESSAGE = "Nothing was changed: another tab has since opened a different patient here."
_MAX_UNDO_STEPS = 500


@dataclass(frozen=True)
class Draft:
    directory: Path
    opened: Snapshot  # as it was when this run of the page began

    @classmethod
    def of(cls, page: str) -> Draft:
        """Return this browser's draft for `page`, from any page."""
        directory = get_draft_directory(st.context.cookies[COOKIE], page)
        return cls(directory, store.read_draft(directory))

    @classmethod
    def open_page(cls, page: str) -> Draft:
        """Return the draft that the running page shows.

        If another tab has replaced it, the run starts again, which drops any click that was made
        on the earlier patient.
        """
        draft = cls.of(page)
        shown_id = _get_shown_ids().get(draft.directory, draft.id)
        _get_shown_ids()[draft.directory] = draft.id
        if shown_id != draft.id:
            st.rerun()
        widget_owner_ids = st.session_state.setdefault("widget owner ids", {})
        if (previous_id := widget_owner_ids.get(draft.directory, draft.id)) != draft.id:
            release_widgets(previous_id)
        widget_owner_ids[draft.directory] = draft.id
        return draft

    @property
    def id(self) -> str:
        return self.opened.header.id

    @property
    def is_current(self) -> bool:
        return store.read_draft(self.directory).header.id == self.id

    @property
    def study(self) -> Study:
        return self._read_snapshot().study

    @property
    def view(self) -> dict[str, Any]:
        return self._read_snapshot().header.view

    def get_key(self, name: str) -> str:
        """Return a widget or session-state key that no other patient has."""
        return f"{name}-{self.id}"

    def bind_widget(self, name: str, value: Any, change: Callable[[Any], None]) -> dict[str, Any]:
        """Return the options of a widget that shows `value` and passes the user's to `change`."""
        return bind_widget(self.get_key(name), value, change)

    def bind_in_menu(self, name: str, value: Any, change: Callable[[Any], None]) -> dict[str, Any]:
        """Bind an input inside a popover, which the browser mounts later, at its default value."""
        key = self.get_key(f"{name}-{value}")
        return {"key": key, "value": value, "on_change": lambda: change(st.session_state[key])}

    def edit(self, change: Callable[[Study], Study], undo_label: str | None = None) -> None:
        """Change the Study. With `undo_label`, which completes "Undid …", Undo can reverse it."""

        def apply_change(snapshot: Snapshot) -> Snapshot:
            header, study = snapshot.header, change(snapshot.study)
            if undo_label and _compute_fingerprint(study) != _compute_fingerprint(snapshot.study):
                view = header.view
                if len(study.corrections) > len(snapshot.study.corrections):
                    view = view | history.locate_correction(study.corrections[-1])
                step = history.compute_step(study, snapshot.study, undo_label, view)
                steps = (*header.undo_steps, step)[-_MAX_UNDO_STEPS:]
                header = header.model_copy(update={"undo_steps": steps, "redo_steps": ()})
            return Snapshot(header, study)

        self._update_snapshot(apply_change)

    def correct(self, *corrections: Correction, settings: dict[str, Any] | None = None) -> None:
        """Add `corrections`, and change any `settings` that go with them, as one step of Undo."""

        def apply_change(study: Study) -> Study:
            changed = study.settings | (settings or {})
            return replace(study, corrections=(*study.corrections, *corrections), settings=changed)

        if corrections:
            self.edit(apply_change, history.describe_correction(corrections[-1]))

    def update_settings(self, undo_label: str | None, **changes: object) -> None:
        self.edit(lambda study: replace(study, settings=study.settings | changes), undo_label)

    def update_view(self, **changes: object) -> None:
        self._update_header(lambda header: {"view": header.view | changes})

    def get_value(self, name: str, default: Any = None) -> Any:
        return self._read_snapshot().header.values.get(name, default)

    def set_values(self, **values: object) -> None:
        self._update_header(lambda header: {"values": header.values | values})

    def attach_file(self, content: bytes, name: str | None = None) -> Path:
        """Keep an upload with this patient, and return its path."""
        try:
            return store.write_attachment(
                self.directory, self.id, name or secrets.token_hex(8), content
            )
        except StaleDraftError:
            raise InputError(STALE_MESSAGE) from None

    def get_attachment_path(self, name: str) -> Path:
        return store.get_attachment_path(self.directory, name)

    def get_next_step(self, *, redo: bool = False) -> history.Step | None:
        return _get_next_step(self._read_snapshot(), redo)

    def apply_next_step(self, *, redo: bool = False) -> None:
        """Undo or redo one step, and show the image, frame or nodule that it changes."""

        def apply_change(snapshot: Snapshot) -> Snapshot:
            header, step = snapshot.header, _get_next_step(snapshot, redo)
            if step is None:
                return snapshot
            study = history.apply_step(snapshot.study, step)
            reverse = history.compute_step(study, snapshot.study, step.label, step.view)
            taken, given = ("redo_steps", "undo_steps") if redo else ("undo_steps", "redo_steps")
            changes = {
                taken: getattr(header, taken)[:-1],
                given: (*getattr(header, given), reverse),
                "view": header.view | step.view,
            }
            return Snapshot(header.model_copy(update=changes), study)

        self._update_snapshot(apply_change)

    def clear_history(self) -> None:
        self._update_header(lambda _: {"undo_steps": (), "redo_steps": ()})

    def start_new(self, study: Study | None = None, kept_attachment: str | None = None) -> Draft:
        """Discard this patient, and return the next one's draft."""
        try:
            snapshot = store.replace_draft(self.directory, self.id, study, kept_attachment)
        except StaleDraftError:
            self._reject_stale_edit()
            return self
        _get_shown_ids()[self.directory] = snapshot.header.id
        return Draft(self.directory, snapshot)

    def discard(self) -> None:
        """Call `start_new` from a widget's callback, which must return nothing."""
        self.start_new()

    def mark_saved(self, case_id: str, nodule_key: str, result_key: str) -> None:
        def add_origin(study: Study) -> Study:
            fingerprint = _compute_fingerprint(study)
            origin = Origin(
                case=case_id, nodule=nodule_key, result=result_key, fingerprint=fingerprint
            )
            return replace(study, origin=origin)

        if self.is_current:
            self.edit(add_origin)

    @property
    def has_unsaved_work(self) -> bool:
        """Whether discarding would lose anything of a patient's. An example does not count."""
        study = self.study
        if study.origin:
            return study.origin.fingerprint != _compute_fingerprint(study)
        generated = [s.generated for s in study.sources] + [t.generated for t in study.texts]
        if generated:
            return not all(generated)
        return bool(study.corrections or self.get_next_step())

    def _read_snapshot(self) -> Snapshot:
        latest = store.read_draft(self.directory)
        return latest if latest.header.id == self.id else self.opened

    def _update_snapshot(self, change: Callable[[Snapshot], Snapshot]) -> None:
        try:
            store.update_draft(self.directory, self.id, change)
        except StaleDraftError:
            self._reject_stale_edit()

    def _update_header(self, get_changes: Callable[[store.Header], dict[str, Any]]) -> None:
        self._update_snapshot(
            lambda s: s._replace(header=s.header.model_copy(update=get_changes(s.header)))
        )

    def _reject_stale_edit(self) -> None:
        # If this tab started the new patient itself, its last edit of the old one is moot.
        if _get_shown_ids().get(self.directory) != store.read_draft(self.directory).header.id:
            queue_error(STALE_MESSAGE)


def _get_shown_ids() -> dict[Path, str]:
    """Return the id that this tab last showed or started, by draft directory."""
    return st.session_state.setdefault("shown draft ids", {})


def _get_next_step(snapshot: Snapshot, redo: bool) -> history.Step | None:
    steps = snapshot.header.redo_steps if redo else snapshot.header.undo_steps
    if steps:
        return steps[-1]
    return None if redo else history.build_removal_step(snapshot.study)


def _compute_fingerprint(study: Study) -> str:
    settings = {name: value for name, value in study.settings.items() if name != "shown"}
    parts = study.sources, study.texts, settings, study.corrections, study.model_digest, study.sweep
    return hashlib.sha256(json.dumps(parts, default=repr, sort_keys=True).encode()).hexdigest()
