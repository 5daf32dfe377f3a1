"""Save, open and delete cases, merging the edits of two tabs."""

import hashlib
import itertools
import mmap
import os
import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from thyroboard.cases.database import (
    SEPARATOR,
    DiskFullError,
    delete_backup,
    has_backup,
    index_case,
    list_case_ids,
    lock_library,
    open_transaction,
    read_backup,
    read_case,
)
from thyroboard.cases.deidentification.text import mask_text
from thyroboard.cases.derived_index import delete_derived_data
from thyroboard.cases.file_store import (
    clear_marks,
    delete_files,
    delete_partial_files,
    get_file_path,
    get_used_digests,
    list_marked,
    mark_for_collection,
    resolve_paths,
    store_file,
    store_uploads,
)
from thyroboard.cases.schema import Case
from thyroboard.errors import InputError
from thyroboard.paths import get_home, write_atomically
from thyroboard.runtime.cache import clear_cache, delete_cached_sources
from thyroboard.runtime.retention import check_disk_quota, delete_drafts_of

_MISSING: Any = object()


class EditConflictError(InputError):
    """Two tabs changed the same thing."""


def merge_edits(seen: Case, edited: Case, stored: Case) -> Case:
    """Merge both sides' changes to `seen`, or raise `EditConflictError` if they conflict."""
    if stored == seen:
        return edited
    return Case.model_validate(
        _merge_values(seen.model_dump(), edited.model_dump(), stored.model_dump(), "case")
    )


def _merge_values(seen: Any, edited: Any, stored: Any, name: str) -> Any:
    if edited in (seen, stored):
        return stored
    if stored == seen:
        return edited
    if not all(isinstance(side, dict) for side in (seen, edited, stored)):
        what = "part" if any(isinstance(side, dict) for side in (seen, edited, stored)) else name
        raise EditConflictError(
            f"Not saved: the same {what.replace('_mm', '')} was changed in another tab."
        )
    parts = {
        key: _merge_values(
            seen.get(key, _MISSING), edited.get(key, _MISSING), stored.get(key, _MISSING), key
        )
        for key in stored | edited
    }
    return {key: part for key, part in parts.items() if part is not _MISSING}


CASE_NOT_FOUND = "There is no such case. It may have been deleted."
_MIXED = "A patient's files cannot join a generated example. Make a new case."
# Deleting a row needs space for SQLite's journal. This much is held back for a full disk.
_RESERVE_BYTES = 2 * 2**20


class DamagedCaseError(InputError):
    """Neither a case's JSON nor its backup can be read. The message has what the index holds."""

    def __init__(self, message: str, case_id: str) -> None:
        super().__init__(message)
        self.case_id = case_id


def compute_file_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_library_file(digest: str) -> bytes:
    """Return a stored file's content, verified against `digest`."""
    remedy = "Run “thyroboard case check”, or import the case again."
    try:
        content = get_file_path(digest).read_bytes()
    except OSError:
        message = f"One of this case's files is missing from the library. {remedy}"
        raise InputError(message) from None
    if compute_file_digest(content) != digest:
        raise InputError(f"One of this case's files is damaged. {remedy}")
    return content


def find_case(case_id: str) -> Case | None:
    with open_transaction() as database:
        return _read_stored(database, case_id)


def load_case(case_id: str) -> Case:
    if case := find_case(case_id):
        return case
    raise InputError(CASE_NOT_FOUND)


def save_case(
    case: Case, files: Mapping[str, bytes] | None = None, *, seen: Case | None = None
) -> Case:
    """Add a new case, or store an edit of the version that was `seen`. Returns what is now stored.

    `files` has the content of those that the library may not hold yet. An uploaded slide joins
    the library, and the returned case has its new path.
    """
    check_disk_quota(0)
    with lock_library():
        try:
            with open_transaction(writing=True) as database:
                case = _write_case(database, case, files or {}, seen)
        finally:
            with suppress(OSError, InputError):  # the next write retries
                _collect_garbage()
        _allocate_reserve()
    return case


def add_imported(case: Case, files: Mapping[str, bytes], notify: Callable[[str], object]) -> Case:
    """Add an imported case, restoring any of its files that are missing or damaged.

    It never replaces a case. One that differs from the library's own is added as a copy, whose id
    follows from its content, so that a repeated import finds it. `notify` is told of either event.
    """
    candidate = case
    for attempt in itertools.count():
        with suppress(DamagedCaseError):
            existing = find_case(candidate.id)
            if existing is None or existing == candidate:
                break
        digest = compute_file_digest(f"{attempt}{case.model_dump_json()}".encode())
        candidate = case.with_changes(id=digest[:10])
    saved = save_case(candidate, files, seen=existing)
    if existing:
        notify("This case is already in the library, so nothing was added.")
    elif saved.id != case.id:
        notify("The library has another version of this case, so this one was added as a copy.")
    return saved


def delete_case(case_id: str) -> None:
    """Delete a case and its backup, and the files, drafts and cache entries that only it uses."""
    with lock_library():
        digests = _read_digests(case_id)
        mark_for_collection(digests)
        _delete_row(case_id, digests)
        delete_backup(case_id)
        _delete_quarantined_databases(case_id)
        delete_partial_files()
        unused = _collect_garbage(digests)
        delete_drafts_of(case_id, unused)
        delete_derived_data(case_id)
        with suppress(InputError), open_transaction(writing=True):
            pass  # removes the ID from `pending_backups`
        _allocate_reserve()


def has_had_examples() -> bool:
    """Return whether examples were ever installed, so that deleted ones are not restored."""
    with open_transaction() as database:
        return bool(database.execute("SELECT 1 FROM flags WHERE name = 'examples'").fetchone())


def mark_examples_installed() -> None:
    with open_transaction(writing=True) as database:
        database.execute("INSERT OR IGNORE INTO flags VALUES ('examples')")


def _read_stored(database: sqlite3.Connection, case_id: str) -> Case | None:
    row = database.execute(
        "SELECT label, date, categories || diagnoses FROM cases WHERE id = ?", (case_id,)
    ).fetchone()
    if row is None:
        return None
    case = read_case(database, case_id)
    if case is None and (backup := read_backup(case_id)):
        case = backup.case
    if case is None:
        label, date, categories = row
        details = ", ".join(filter(None, dict.fromkeys((categories or "").split(SEPARATOR))))
        summary = "".join(
            filter(str.isprintable, f"“{mask_text(label)}” ({date}; {mask_text(details)})")
        )
        raise DamagedCaseError(
            f"The case {summary} is damaged, and has no backup. Import an exported copy, or "
            "delete it.",
            case_id,
        )
    return resolve_paths(case)


def _write_case(
    database: sqlite3.Connection, case: Case, files: Mapping[str, bytes], seen: Case | None
) -> Case:
    stored = _read_stored(database, case.id)
    if bool(stored) != bool(seen):
        raise InputError(CASE_NOT_FOUND if seen else "The library already has this case.")
    if seen and stored:
        case = merge_edits(seen, case, stored)
    if case.generated and any(r.inputs and not r.generated for r in case.iter_results()):
        raise InputError(_MIXED)
    # Files reach the disk before the commit that names them.
    saved_files = stored.all_files if stored else set()
    for digest in case.all_files:
        if digest in files:
            store_file(digest, files[digest])
        elif digest not in saved_files:
            read_library_file(digest)  # raises unless the library has it
    case = store_uploads(case, stored)
    index_case(database, case)
    if stored:
        dropped = get_used_digests(stored) - get_used_digests(case)
        mark_for_collection(dropped)
    return case


def _read_digests(case_id: str) -> set[str]:
    """Return what a case uses, according to every record of it that can be read."""
    with open_transaction() as database:
        has_row = database.execute("SELECT 1 FROM cases WHERE id = ?", (case_id,)).fetchone()
        if not has_row and not has_backup(case_id):
            raise InputError(CASE_NOT_FOUND)
        rows = database.execute("SELECT digest FROM uses WHERE case_id = ?", (case_id,))
        digests = {digest for (digest,) in rows}
        if case := read_case(database, case_id):
            digests |= get_used_digests(case)
    if backup := read_backup(case_id):
        digests |= get_used_digests(backup.case)
    return digests


def _delete_row(case_id: str, digests: set[str]) -> None:
    """Delete the row. On a full disk, free the reserve and cache, then its files, and retry."""

    def execute_delete() -> None:
        with open_transaction(writing=True) as database:
            database.execute("DELETE FROM cases WHERE id = ?", (case_id,))
            database.execute("INSERT OR IGNORE INTO pending_backups VALUES (?)", (case_id,))

    with suppress(InputError):  # SQLite reports an exceeded quota as an I/O error
        return execute_delete()
    _get_reserve_path().unlink(missing_ok=True)
    with suppress(DiskFullError):
        return execute_delete()
    clear_cache()
    with suppress(DiskFullError):
        return execute_delete()
    delete_files(_find_unused(digests, ignored_case_id=case_id))
    try:
        execute_delete()
    except DiskFullError:
        raise DiskFullError(
            "The disk is too full to finish deleting this case. Free 1 MB, and delete it again."
        ) from None


def _collect_garbage(digests: Collection[str] = ()) -> set[str]:
    """Delete those of `digests` and of the marked files that no case uses, and return them."""
    candidates = list_marked().union(digests)
    if not candidates:
        return set()
    unused = _find_unused(candidates)
    delete_files(unused)
    delete_cached_sources(unused)
    clear_marks()
    return unused


def _find_unused(digests: set[str], ignored_case_id: str = "") -> set[str]:
    with open_transaction() as database:
        query = "SELECT 1 FROM uses WHERE digest = ? AND case_id != ?"
        unused = {
            d for d in digests if not database.execute(query, (d, ignored_case_id)).fetchone()
        }
        if not unused:
            return unused
        # Confirm against the table itself, in case its index is damaged.
        query = "SELECT digest FROM uses NOT INDEXED WHERE case_id != ?"
        unused -= {digest for (digest,) in database.execute(query, (ignored_case_id,))}
        # `uses` cannot account for a case that it has no rows for, so read such a case itself.
        indexed_ids = {key for (key,) in database.execute("SELECT DISTINCT case_id FROM uses")}
        stored_ids = {key for (key,) in database.execute("SELECT case_id FROM bodies")}
        for case_id in (stored_ids | list_case_ids()) - indexed_ids - {ignored_case_id}:
            case = read_case(database, case_id)
            if case is None and (backup := read_backup(case_id)):
                case = backup.case
            if case:
                unused -= get_used_digests(case)
    return unused


def _delete_quarantined_databases(case_id: str) -> None:
    """Delete each damaged database that mentions the case, since its rows cannot be removed."""
    for path in (get_home() / "library" / "quarantine").glob("*.sqlite"):
        if not path.stat().st_size:
            continue
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            has_case = data.find(case_id.encode()) >= 0
        if has_case:
            path.unlink()


def _get_reserve_path() -> Path:
    return get_home() / "library" / "reserve"


def _allocate_reserve() -> None:
    with suppress(OSError, InputError):
        if not _get_reserve_path().exists():
            write_atomically(_get_reserve_path(), os.urandom(_RESERVE_BYTES))  # incompressible
