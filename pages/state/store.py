"""A browser's draft for one page, on disk, so that a reload loses nothing.

A draft is one patient's Study under one id. Every write names the id that it was meant for.
"""

import functools
import secrets
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import Field

from pages.state.history import Step
from thyroboard.io.studies import INDEX, load_study, save_study
from thyroboard.paths import get_home, get_owner_home, retry_while_in_use, write_atomically
from thyroboard.runtime.retention import HEADER_FILE
from thyroboard.schema.assessment import Record
from thyroboard.schema.study import Study

if TYPE_CHECKING:
    from thyroboard.microscopy.results import BackgroundScan

_LOCK = threading.RLock()
_EMPTY_STUDY = Study()
_MAX_RUNS = 6  # each holds its slide's nuclei; one that is dropped comes back from the cache
_RUNS: dict[str, tuple[object, BackgroundScan]] = {}  # by draft id
_OWNER_DRAFT_IDS: set[str] = set()


class StaleDraftError(Exception):
    """The draft now holds another patient than the one that an edit was meant for."""


class Header(Record):
    """What a draft holds beside its Study. None of it affects an assessment."""

    id: str = Field(default_factory=lambda: secrets.token_hex(6))
    view: dict[str, Any] = {}  # which image, frame, report or nodule is shown
    values: dict[str, Any] = {}  # a page's other choices
    undo_steps: tuple[Step, ...] = ()
    redo_steps: tuple[Step, ...] = ()


class Snapshot(NamedTuple):
    header: Header
    study: Study  # the same object for as long as it does not change


def read_draft(directory: Path) -> Snapshot:
    """Return the draft in `directory`, starting an empty one if it is missing or damaged."""
    with _LOCK:
        header_file, study_file = directory / HEADER_FILE, directory / INDEX
        try:
            header = _parse_header(header_file.read_bytes())
        except FileNotFoundError, ValueError:
            _write_header(directory, header := Header())
        if not study_file.exists():
            return Snapshot(header, _EMPTY_STUDY)
        try:
            return Snapshot(header, _load_study(directory, study_file.read_bytes()))
        except FileNotFoundError, EOFError, ValueError:
            study_file.replace(directory / f"damaged-{INDEX}")
            _write_header(directory, header := Header())
            return Snapshot(header, _EMPTY_STUDY)


def update_draft(directory: Path, draft_id: str, change: Callable[[Snapshot], Snapshot]) -> None:
    """Apply `change` to the latest version, so that two tabs never overwrite each other."""
    with _LOCK:
        before = _read_expected(directory, draft_id)
        after = change(before)
        if after.study is not before.study:
            save_study(after.study, directory)
        if after.header != before.header:
            _write_header(directory, after.header)


def replace_draft(
    directory: Path, draft_id: str, study: Study | None, kept_attachment: str | None = None
) -> Snapshot:
    """Delete the draft, with its run and its other attachments, and start one under a new id."""
    with _LOCK:
        _read_expected(directory, draft_id)
        _stop_run(draft_id)
        for path in [*directory.glob("*"), *directory.glob("attachments/*")]:
            if path.is_file() and path != get_attachment_path(directory, kept_attachment or ""):
                retry_while_in_use(path.unlink)
        if study:
            save_study(study, directory)
        return read_draft(directory)


def write_attachment(directory: Path, draft_id: str, name: str, content: bytes) -> Path:
    """Keep an upload until the draft is replaced."""
    with _LOCK:
        _read_expected(directory, draft_id)
        path = get_attachment_path(directory, name)
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, content)
        return path


def get_attachment_path(directory: Path, name: str) -> Path:
    return directory / "attachments" / name


def get_run(draft_id: str) -> tuple[object, BackgroundScan] | None:
    """Return the draft's background scan, after the request that it was started for."""
    return _RUNS.get(draft_id)


def put_run(draft_id: str, request: object, run: BackgroundScan) -> None:
    """Keep `run`, and stop the oldest beyond the limit. A visitor's never displaces the owner's."""
    with _LOCK:
        _stop_run(draft_id)
        if get_home() == get_owner_home():
            _OWNER_DRAFT_IDS.add(draft_id)
        peers = [i for i in _RUNS if (i in _OWNER_DRAFT_IDS) == (draft_id in _OWNER_DRAFT_IDS)]
        for stopped_id in peers[: 1 - _MAX_RUNS]:
            _stop_run(stopped_id)
        _RUNS[draft_id] = request, run


def _stop_run(draft_id: str) -> None:
    _OWNER_DRAFT_IDS.discard(draft_id)
    if draft_id in _RUNS:
        _RUNS.pop(draft_id)[1].stop()


def _read_expected(directory: Path, draft_id: str) -> Snapshot:
    snapshot = read_draft(directory)
    if snapshot.header.id != draft_id:
        raise StaleDraftError(f"The edit is for draft {draft_id}; {snapshot.header.id} is open.")
    return snapshot


def _write_header(directory: Path, header: Header) -> None:
    directory.mkdir(mode=0o700, exist_ok=True)
    write_atomically(directory / HEADER_FILE, header.model_dump_json().encode())


_parse_header = functools.lru_cache(32)(Header.model_validate_json)


@functools.lru_cache(16)
def _load_study(directory: Path, _index: bytes) -> Study:
    return load_study(directory)
