"""The directories of drafts and of the demo's visitors: their quotas, and when they are deleted."""

import hashlib
import json
import os
import threading
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from thyroboard.errors import InputError
from thyroboard.paths import delete_directory, ensure_private_directory, get_home, get_owner_home
from thyroboard.schema.text import Text

DRAFT_EXPIRY_S = 24 * 3600
EDITED_EXPIRY_S = 30 * DRAFT_EXPIRY_S  # for a draft that holds corrections or other entries
HEADER_FILE = "draft.json"


def get_draft_directory(browser_key: str, page: str) -> Path:
    """Return the directory of this browser's draft for `page`, and mark it as used."""
    # Hashed, so that the key cannot be read off the disk, nor lead out of the folder.
    directory = (
        ensure_private_directory("drafts")
        / f"{hashlib.sha256(browser_key.encode()).hexdigest()}-{page}"
    )
    if directory.exists():
        os.utime(directory)
    return directory


def delete_expired_drafts() -> None:
    for directory in ensure_private_directory("drafts").iterdir():
        idle_s = time.time() - directory.stat().st_mtime
        if idle_s > DRAFT_EXPIRY_S and (idle_s > EDITED_EXPIRY_S or not _is_edited(directory)):
            delete_directory(directory)


def _is_edited(directory: Path) -> bool:
    for file_name, key in (("study.json", "corrections"), (HEADER_FILE, "undo_steps")):
        with suppress(OSError, ValueError):
            if json.loads((directory / file_name).read_bytes()).get(key):
                return True
    return False


def delete_drafts_of(case_id: str, digests: Collection[str]) -> None:
    """Delete every browser's drafts that came from this case or hold one of these inputs."""
    drafts = ensure_private_directory("drafts")
    doomed = list(drafts.glob(f"*-intake-{case_id}.*"))
    for index in drafts.glob("*/study.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # a damaged draft
            study = json.loads(index.read_bytes())
            own = {source["digest"] for source in study["sources"]}
            own |= {Text(**text).digest for text in study["texts"]}
            if not own.isdisjoint(digests) or (study["origin"] or {}).get("case") == case_id:
                doomed.append(index.parent)
    for directory in doomed:
        delete_directory(directory)


VISITOR_EXPIRY_S = 2 * 3600
MAX_VISITOR_BYTES = 500 * 10**6
# A visitor can get a new home by discarding the cookie, so the total is limited too.
MAX_TOTAL_BYTES = 5 * 10**9
MAX_CONCURRENT_TASKS = 2  # of all visitors together
_TASK_SLOTS = threading.BoundedSemaphore(MAX_CONCURRENT_TASKS)
_TASK_LOCKS: weakref.WeakValueDictionary[Path, threading.Lock] = weakref.WeakValueDictionary()
_TASK_LOCKS_GUARD = threading.Lock()
_USAGE_MAX_AGE_S = 5
_usage_by_home: dict[Path, tuple[float, int]] = {}  # the time of measurement, and the bytes


def get_visitor_home(browser_key: str) -> Path:
    """Return the visitor's home, which may not exist yet, and postpone its expiry."""
    directory = _get_root() / hashlib.sha256(browser_key.encode()).hexdigest()
    with suppress(OSError):
        _get_root().mkdir(mode=0o700, parents=True, exist_ok=True)
        os.utime(directory)
    return directory


def delete_expired_homes() -> None:
    for directory in _get_root().glob("*"):
        if time.time() - directory.stat().st_mtime > VISITOR_EXPIRY_S:
            delete_directory(directory)
            _usage_by_home.pop(directory, None)


def is_visitor_home() -> bool:
    return get_home().parent == _get_root()


def is_path_allowed(path: Path) -> bool:
    """Return whether the current user may read `path`. A visitor may read only its own home."""
    return not is_visitor_home() or path.resolve().is_relative_to(get_home().resolve())


def check_disk_quota(added_bytes: int) -> None:
    """Raise `InputError` if `added_bytes` more would exceed a visitor's quota."""
    if not is_visitor_home():
        return
    if _measure_usage_bytes(get_home(), max_age_s=0) + added_bytes > MAX_VISITOR_BYTES:
        raise InputError(
            f"The demo stores up to {MAX_VISITOR_BYTES // 10**6:,} MB for each visitor. "
            "Use a smaller file, or delete a case or a draft."
        )
    total_bytes = sum(
        _measure_usage_bytes(path, _USAGE_MAX_AGE_S) for path in _get_root().glob("*")
    )
    if total_bytes + added_bytes > MAX_TOTAL_BYTES:
        raise InputError("The demo's storage is full. Try again later.")


@contextmanager
def acquire_task_slot() -> Iterator[None]:
    """Wait until this visitor runs no other task, and fewer than `MAX_CONCURRENT_TASKS` run."""
    with _TASK_LOCKS_GUARD:
        visitor_lock = _TASK_LOCKS.setdefault(get_home(), threading.Lock())
    with visitor_lock, _TASK_SLOTS:
        yield


def _measure_usage_bytes(directory: Path, max_age_s: float) -> int:
    cached = _usage_by_home.get(directory)
    if cached and time.monotonic() - cached[0] < max_age_s:
        return cached[1]
    bytes_by_inode = {}  # hard links count once
    for parent, _, names in directory.walk():
        for name in names:
            with suppress(FileNotFoundError):
                status = (parent / name).stat()
                bytes_by_inode[status.st_ino] = status.st_size
    usage_bytes = sum(bytes_by_inode.values())
    _usage_by_home[directory] = time.monotonic(), usage_bytes
    return usage_bytes


def _get_root() -> Path:
    return get_owner_home() / "visitors"
