"""Verify the library's database and files, and rebuild them from backups."""

import itertools
import secrets
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from thyroboard.cases.database import (
    CASE_ID_PATTERN,
    Backup,
    DamagedLibraryError,
    Revision,
    build_search_row,
    connect_database,
    create_schema,
    get_backed_up_revision,
    get_database_path,
    has_backup,
    has_expected_schema,
    index_case,
    list_case_ids,
    lock_library,
    open_transaction,
    read_backup,
    read_case,
    read_revision,
    read_state,
    translate_errors,
    write_backup,
)
from thyroboard.cases.file_store import (
    clear_marks,
    get_paths,
    is_in_drafts,
    is_intact,
    list_digests,
    list_marked,
    locate_stored_slide,
    restore_from_backup,
)
from thyroboard.cases.meeting_store import repair_meetings, restore_meetings
from thyroboard.cases.repository import DamagedCaseError, find_case, save_case
from thyroboard.cases.schema import Case
from thyroboard.errors import InputError
from thyroboard.paths import ensure_private_directory, link_or_copy, retry_while_in_use

# Each table and index is a separate B-tree, so one may be readable where another is not.
_CASE_ID_QUERIES = (
    "SELECT id FROM cases NOT INDEXED",
    "SELECT id FROM cases ORDER BY id",
    "SELECT case_id FROM bodies NOT INDEXED",
    "SELECT case_id FROM bodies ORDER BY case_id",
)


@dataclass(frozen=True)
class RebuildResult:
    restored_count: int
    lost_case_ids: list[str]
    quarantine_path: Path | None  # of the old database, unless it was missing or empty


def rebuild_database() -> RebuildResult:
    """Replace the database atomically, and keep the old one in `library/quarantine/`."""
    with lock_library():
        path = get_database_path()
        new_path = path.with_name("rebuild.partial")
        has_old_database = path.is_file() and path.stat().st_size > 0
        quarantine_path = None
        _delete_database(new_path)  # from an interrupted rebuild
        try:
            with (
                closing(sqlite3.connect(path if has_old_database else ":memory:")) as old_database,
                closing(connect_database(new_path)) as database,
            ):
                # This makes SQLite read a file that is shorter than its header states.
                _read_rows(old_database, "PRAGMA writable_schema = ON")
                restored_count, lost_case_ids = _fill_database(database, old_database)
            if has_old_database:
                quarantine_directory = ensure_private_directory("library/quarantine")
                quarantine_path = quarantine_directory / f"cases-{secrets.token_hex(4)}.sqlite"
                link_or_copy(path, quarantine_path)
            clear_marks()  # they were made for the old database
            _get_journal_path(path).unlink(missing_ok=True)
            retry_while_in_use(new_path.replace, path)
        finally:
            _delete_database(new_path)
    return RebuildResult(restored_count, lost_case_ids, quarantine_path)


def _fill_database(
    database: sqlite3.Connection, old_database: sqlite3.Connection
) -> tuple[int, list[str]]:
    state, old_revision = read_state(), None
    with suppress(sqlite3.DatabaseError, UnicodeError):
        old_revision = read_revision(old_database)
    old_ids = [row[0] for query in _CASE_ID_QUERIES for row in _read_rows(old_database, query)]
    case_ids = dict.fromkeys(
        [
            *filter(CASE_ID_PATTERN.fullmatch, map(str, old_ids)),
            *sorted(list_case_ids()),
        ]
    )

    create_schema(database)
    database.execute("BEGIN IMMEDIATE")
    lost_case_ids = []
    for case_id in case_ids:
        backup = read_backup(case_id)
        case = _choose_latest(_extract_readable_case(old_database, case_id), old_revision, backup)
        if case is None:
            lost_case_ids.append(case_id)
            continue
        index_case(database, case)
        if backup:
            update = "UPDATE OR IGNORE cases SET rowid = ? WHERE id = ?"
            database.execute(update, (backup.row_id, case_id))
        if backup and backup.case == case:
            database.execute("DELETE FROM pending_backups WHERE case_id = ?", (case_id,))

    agenda = _read_rows(old_database, "SELECT case_id FROM agenda ORDER BY place")
    flags = _read_rows(old_database, "SELECT name FROM flags")
    if state:
        revision = state.revision
        database.execute(
            "INSERT INTO revision VALUES (?, ?)", (revision.library_id, revision.number + 1)
        )
        flags += [(name,) for name in state.flags]
        if state.is_exact:
            agenda = [(case_id,) for case_id in state.agenda]
    database.executemany(
        "INSERT OR IGNORE INTO agenda (case_id) SELECT id FROM cases WHERE id = ?", agenda
    )
    database.executemany("INSERT OR IGNORE INTO flags VALUES (?)", flags)
    meeting_rows = _read_rows(old_database, "SELECT revision, CAST(json AS BLOB) FROM meetings")
    restore_meetings(database, meeting_rows, get_backed_up_revision(state))
    database.execute("COMMIT")
    return len(case_ids) - len(lost_case_ids), lost_case_ids


def _choose_latest(
    case: Case | None, revision: Revision | None, backup: Backup | None
) -> Case | None:
    """Choose between `case`, from a database at `revision`, and its `backup`."""
    if backup is None:
        return case
    if case is None or revision is None or revision.library_id != backup.revision.library_id:
        return backup.case
    return case if revision.number > backup.revision.number else backup.case


def _extract_readable_case(database: sqlite3.Connection, case_id: str) -> Case | None:
    try:
        return read_case(database, case_id)
    except sqlite3.DatabaseError, UnicodeError:
        return None


def _read_rows(database: sqlite3.Connection, query: str) -> list[tuple[Any, ...]]:
    """Return the rows that precede the first unreadable one."""
    rows: list[tuple[Any, ...]] = []
    with suppress(sqlite3.DatabaseError, UnicodeError):
        rows.extend(database.execute(query))
    return rows


def _get_journal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


def _delete_database(path: Path) -> None:
    path.unlink(missing_ok=True)
    _get_journal_path(path).unlink(missing_ok=True)


_BATCH_SIZE = 100  # cases a transaction, so that a check does not block saving


@dataclass
class CheckReport:
    case_count: int = 0
    file_count: int = 0
    repairs: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # damage that could not be repaired
    notes: list[str] = field(default_factory=list)


def check_library() -> CheckReport:
    """Verify the database, every case, its backup and the digests of its files."""
    report = CheckReport()
    try:
        _check_database()
        _check_content(report, was_rebuilt=False)
    except DamagedLibraryError as error:
        report = CheckReport(repairs=report.repairs)
        _rebuild_and_report(error.cause, report)
        _check_content(report, was_rebuilt=True)
    return report


def finish_backup() -> None:
    """Back up cases that predate the backup, and store their uploaded slides before they expire."""
    if not get_database_path().exists():
        return
    previous_cursor = None
    while True:
        with open_transaction(writing=True):
            pass  # backs up one batch
        state = read_state()
        if state is None or state.backfill_cursor in (None, previous_cursor):
            break
        previous_cursor = state.backfill_cursor
    with open_transaction() as database:
        query = "SELECT case_id FROM bodies WHERE instr(json, '\"slide\":{')"
        case_ids = [case_id for (case_id,) in database.execute(query)]
    for case_id in case_ids:
        with suppress(DamagedCaseError):
            if case := find_case(case_id):
                _check_slides(case, CheckReport())


def _check_content(report: CheckReport, *, was_rebuilt: bool) -> None:
    with open_transaction(writing=True):
        pass  # completes an interrupted deletion, so that its backup is not restored
    with open_transaction(writing=True) as database:
        restored_ids, lost_ids = repair_meetings(database)
        report.repairs += [f"Meeting {key}: restored from its backup." for key in restored_ids]
        report.repairs += [
            f"Meeting {key}: damaged, with no usable backup, and removed. Its decisions are kept."
            for key in lost_ids
        ]
        rows = database.execute("SELECT id FROM cases UNION SELECT case_id FROM bodies")
        case_ids = sorted({key for (key,) in rows} | list_case_ids())

    verified_files: dict[Path, bool] = {}
    for batch in itertools.batched(case_ids, _BATCH_SIZE, strict=False):
        with open_transaction(writing=True) as database:
            cases = [_check_case(database, case_id, report) for case_id in batch]
        for case in filter(None, cases):
            report.case_count += 1
            with translate_errors(writing=True):
                _check_files(case, verified_files, report)
            _check_slides(case, report)
    report.file_count = len(verified_files)

    with lock_library(), open_transaction() as database:
        used = {digest for (digest,) in database.execute("SELECT DISTINCT digest FROM uses")}
        unknown_count = len(list_digests() - used - list_marked())
    if unknown_count:
        messages = report.problems if was_rebuilt else report.notes
        messages.append(f"Stored files that belong to no known case are kept: {unknown_count:,}.")


def _check_database() -> None:
    with lock_library(), open_transaction() as database:
        is_consistent = database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        if not is_consistent or not has_expected_schema(database):
            raise DamagedLibraryError("is damaged")


def _rebuild_and_report(cause: str, report: CheckReport) -> None:
    result = rebuild_database()
    report.repairs.append(
        f"The database {cause}, so it has been rebuilt. Cases restored: {result.restored_count:,}."
    )
    report.problems += [
        _describe_lost_case(case_id)
        for case_id in result.lost_case_ids
        if not has_backup(case_id)  # `_check_case` reports the others
    ]
    if result.quarantine_path:
        report.notes.append(
            f"The old database is kept as {result.quarantine_path} until a case in it is deleted."
        )


def _check_case(database: sqlite3.Connection, case_id: str, report: CheckReport) -> Case | None:
    case, backup = read_case(database, case_id), read_backup(case_id)
    row = database.execute("SELECT * FROM cases WHERE id = ?", (case_id,)).fetchone()
    if case is None and backup is None:
        if row or has_backup(case_id):
            report.problems.append(_describe_lost_case(case_id))
        return None
    if case is None:
        assert backup
        index_case(database, backup.case)
        report.repairs.append(f"Case {case_id}: restored from its backup.")
        return backup.case
    rows = database.execute("SELECT digest FROM uses WHERE case_id = ?", (case_id,))
    indexed_digests = {digest for (digest,) in rows}
    if row != build_search_row(case) or not case.digests <= indexed_digests:
        index_case(database, case)
        report.repairs.append(f"Case {case_id}: indexed again.")
    elif backup is None or backup.case != case:
        revision = read_revision(database)
        assert revision
        write_backup(database, case, revision)
    return case


def _check_files(case: Case, verified_files: dict[Path, bool], report: CheckReport) -> None:
    for digest, path in get_paths(case).items():
        name = "its uploaded slide" if path.parent.name == digest else f"file {digest[:12]}"
        if path not in verified_files:
            verified_files[path] = is_intact(digest, path)
        if verified_files[path]:
            continue
        with lock_library():
            current = find_case(case.id)
            if current is None or digest not in get_paths(current):
                continue  # removed while the check was running
            verified_files[path] = restore_from_backup(digest, path)
        if verified_files[path]:
            report.repairs.append(f"Case {case.id}: restored {name} from the backup.")
        else:
            damage = "damaged" if path.exists() else "missing"
            report.problems.append(
                f"Case {case.id}: {name} is {damage}. Import the case again, or save the result "
                "again from its original input."
            )


def _check_slides(case: Case, report: CheckReport) -> None:
    """Check the slides that are not stored in the library."""
    if any(result.slide and is_in_drafts(result.slide) for result in case.iter_results()):
        with suppress(InputError):  # reported below
            case = save_case(case, seen=case)
    for reference in (result.slide for result in case.iter_results()):
        if not reference or not reference.path or locate_stored_slide(reference):
            continue
        if is_in_drafts(reference):
            report.problems.append(
                f"Case {case.id}: its uploaded slide is not in the library. Open the result, "
                "upload the slide and save it again."
            )
        elif not Path(reference.path).is_file():
            report.notes.append(f"Case {case.id}: its slide has moved, or its drive is offline.")


def _describe_lost_case(case_id: str) -> str:
    return f"Case {case_id}: damaged, with no usable backup. Import an exported copy, or delete it."
