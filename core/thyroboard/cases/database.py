"""Persist cases: the SQLite file with its indexes, and the backup that mirrors each case.

A write costs the same in a library of any size, and deleting a case deletes its only backup.
`state.json` records the revision that the backup reflects, which exposes an older or foreign
database.
"""

import errno
import gzip
import re
import secrets
import sqlite3
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from thyroboard.cases.file_store import get_paths, get_used_digests, has_files, link_backup
from thyroboard.cases.meeting_store import migrate_agenda, write_meeting_backups
from thyroboard.cases.schema import FORMAT, Case
from thyroboard.errors import InputError
from thyroboard.paths import ensure_private_directory, get_home, write_atomically
from thyroboard.schema.assessment import Record

SEPARATOR = "\x1f"  # round each item of a list in one cell


def normalize_search_text(text: str) -> str:
    """Remove case and accents from `text`, so that “nguyen” finds “Nguyễn”."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("đ", "d"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def list_tables(database: sqlite3.Connection) -> set[str]:
    rows = database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
    return {name for (name,) in rows}


def read_case(database: sqlite3.Connection, case_id: str) -> Case | None:
    """Return the stored case, or None if its JSON is missing or damaged."""
    query = "SELECT CAST(json AS BLOB) FROM bodies WHERE case_id = ?"
    row = database.execute(query, (case_id,)).fetchone()
    if row is None or row[0] is None:
        return None
    if "checksums" in list_tables(database):
        query = "SELECT crc32 FROM checksums WHERE case_id = ?"
        if database.execute(query, (case_id,)).fetchone() not in (None, (zlib.crc32(row[0]),)):
            return None
    try:
        case = Case.model_validate_json(row[0])
    except ValueError:
        return None
    return case if case.id == case_id else None


def build_search_row(case: Case) -> tuple[str | bool, ...]:
    """Return the case's row of the `cases` table."""
    nodules = case.nodules.values()
    categories = [name for result in case.iter_results() for name in result.summary.categories]
    diagnoses = [nodule.diagnosis for nodule in nodules if nodule.diagnosis]
    decisions = "\n".join(decision.text for decision in case.decisions.values())
    words = [case.label, f"{case.date}", case.question, case.notes, decisions, *categories]
    words += [*diagnoses, *(name for nodule in nodules for name in nodule.molecular)]
    return (
        *(case.id, case.label, case.date.isoformat(), case.generated),
        *(SEPARATOR.join(["", *dict.fromkeys(items), ""]) for items in (categories, diagnoses)),
        *(bool(decisions.strip()), normalize_search_text("\n".join(words))),
    )


def index_case(database: sqlite3.Connection, case: Case) -> None:
    body, nodules = case.model_dump_json(), case.nodules.values()
    database.execute(
        "INSERT INTO cases VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET "
        "label = ?2, date = ?3, generated = ?4, categories = ?5, diagnoses = ?6, decided = ?7, "
        "words = ?8",
        build_search_row(case),
    )
    rows: dict[str, list[tuple]] = {
        "bodies": [(body,)],
        "checksums": [(zlib.crc32(body.encode()),)],
        "pending_backups": [()],
        "follow_ups": _list_follow_up_rows(case),
        "uses": [(digest,) for digest in get_used_digests(case)],
        "profiles": [
            (profile.space, result.generated, nodule.diagnosis, _pack_profile(profile.values))
            for nodule in nodules
            for result in nodule.results.values()
            if (profile := result.profile)
        ],
        "calls": [
            (key, kind, reader, call, _get_software_call(case, key, kind))
            for key, nodule in case.nodules.items()
            for reader, calls in nodule.calls.items()
            for kind, call in calls.items()
        ],
    }
    for table, own in rows.items():
        database.execute(f"DELETE FROM {table} WHERE case_id = ?", (case.id,))
        for row in own:
            database.execute(f"INSERT INTO {table} VALUES (?{', ?' * len(row)})", (case.id, *row))


def _list_follow_up_rows(case: Case) -> list[tuple[bool, str | None]]:
    if (latest := case.latest_decision) is None:
        return []
    has_open_action = any(decision.is_open_action for decision in case.decisions.values())
    return [(has_open_action, f"{latest.present_again_on}" if latest.present_again_on else None)]


def _pack_profile(values: dict[str, float | None]) -> bytes:
    return np.array([values[name] for name in sorted(values)], "<f4").tobytes()


def _get_software_call(case: Case, nodule: str, kind: str) -> str | None:
    own = [result for result in case.nodules[nodule].results.values() if result.kind == kind]
    return own[-1].summary.call if own else None


_SUFFIX = ".json.gz"
_BACKFILL_BATCH_SIZE = 25
CASE_ID_PATTERN = re.compile(r"[a-z0-9-]{1,40}")


class Revision(Record):
    library_id: str
    number: int  # incremented by every write transaction


class BackupState(Record):
    revision: Revision
    agenda: list[str] = []  # the single agenda of format 2; meetings have their own files
    flags: list[str] = []
    # Cases that predate the backup are copied in batches, in ID order. None once all are copied.
    backfill_cursor: str | None = ""
    is_exact: bool = True  # False if inferred, because state.json was unreadable


class Backup(Record):
    revision: Revision
    row_id: int  # orders the cases of one date
    case: Case


def read_revision(database: sqlite3.Connection) -> Revision | None:
    if "revision" not in list_tables(database):
        return None
    row = database.execute("SELECT library_id, number FROM revision").fetchone()
    if row is None or not isinstance(row[0], str) or not isinstance(row[1], int):
        return None
    return Revision(library_id=row[0], number=row[1])


def read_state() -> BackupState | None:
    """Return the backup's state, or None if there is no backup."""
    try:
        return BackupState.model_validate_json((_get_directory() / "state.json").read_bytes())
    except OSError, ValueError:
        revisions = [backup.revision for backup in map(read_backup, list_case_ids()) if backup]
    if not revisions:
        return None
    return BackupState(
        revision=max(revisions, key=lambda revision: revision.number), is_exact=False
    )


def get_backed_up_revision(state: BackupState | None) -> int:
    """Return the number of the last revision that the backup is known to hold in full."""
    return state.revision.number if state and state.is_exact else 0


def list_case_ids() -> set[str]:
    paths = (_get_directory() / "cases").glob(f"*{_SUFFIX}")
    return set(
        filter(CASE_ID_PATTERN.fullmatch, (path.name.removesuffix(_SUFFIX) for path in paths))
    )


def has_backup(case_id: str) -> bool:
    return bool(CASE_ID_PATTERN.fullmatch(case_id)) and _get_path(case_id).is_file()


def read_backup(case_id: str) -> Backup | None:
    """Return the case's backup, or None if it is missing or damaged."""
    try:
        if not has_backup(case_id):
            return None
        backup = Backup.model_validate_json(gzip.decompress(_get_path(case_id).read_bytes()))
    except OSError, EOFError, ValueError, zlib.error:
        return None
    return backup if backup.case.id == case_id else None


def write_backup(database: sqlite3.Connection, case: Case, revision: Revision) -> None:
    (row_id,) = database.execute("SELECT rowid FROM cases WHERE id = ?", (case.id,)).fetchone()
    content = Backup(revision=revision, row_id=row_id, case=case).model_dump_json().encode()
    ensure_private_directory("library/backup/cases")
    write_atomically(_get_path(case.id), gzip.compress(content, compresslevel=1), durably=True)
    for digest, path in get_paths(case).items():
        link_backup(digest, path)


def delete_backup(case_id: str) -> None:
    if has_backup(case_id):
        _get_path(case_id).unlink()
    for path in (_get_directory() / "cases").glob("*.partial"):  # from an interrupted write
        path.unlink()


def update_backups(database: sqlite3.Connection, previous_state: BackupState | None) -> None:
    """Bring the backup up to the committed revision. The caller holds the library's lock."""
    revision = read_revision(database)
    assert revision
    pending = database.execute(
        "SELECT case_id, id IS NULL AS is_deleted FROM pending_backups "
        "LEFT JOIN cases ON id = case_id ORDER BY is_deleted DESC"
    ).fetchall()
    for case_id, is_deleted in pending:
        if is_deleted:
            delete_backup(case_id)
        elif case := read_case(database, case_id):
            write_backup(database, case, revision)
    write_meeting_backups(database, get_backed_up_revision(previous_state))
    cursor = previous_state.backfill_cursor if previous_state else ""
    state = BackupState(
        revision=revision,
        flags=[name for (name,) in database.execute("SELECT name FROM flags")],
        backfill_cursor=None
        if cursor is None
        else _write_missing_backups(database, revision, cursor),
    )
    write_atomically(
        ensure_private_directory("library/backup") / "state.json", state.model_dump_json().encode()
    )


def _write_missing_backups(
    database: sqlite3.Connection, revision: Revision, cursor: str
) -> str | None:
    rows = database.execute(
        "SELECT id FROM cases WHERE id > ? ORDER BY id LIMIT ?", (cursor, _BACKFILL_BATCH_SIZE)
    ).fetchall()
    for (case_id,) in rows:
        if not has_backup(case_id) and (case := read_case(database, case_id)):
            write_backup(database, case, revision)
    return rows[-1][0] if len(rows) == _BACKFILL_BATCH_SIZE else None


def _get_directory() -> Path:
    return get_home() / "library" / "backup"


def _get_path(case_id: str) -> Path:
    return _get_directory() / "cases" / f"{case_id}{_SUFFIX}"


_LOCK_TIMEOUT_S = 60
_CASE_ID_COLUMN = "case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE"
_CASE_TABLES = {"cases", "bodies", "uses", "profiles", "calls", "agenda", "flags"}
_CASE_SCHEMA = f"""
CREATE TABLE cases (
    id TEXT PRIMARY KEY, label TEXT, date TEXT, generated INTEGER,
    categories TEXT, diagnoses TEXT, decided INTEGER, words TEXT);
CREATE TABLE bodies ({_CASE_ID_COLUMN} PRIMARY KEY, json TEXT);
CREATE TABLE uses ({_CASE_ID_COLUMN}, digest TEXT, PRIMARY KEY (case_id, digest));
CREATE INDEX uses_by_digest ON uses (digest);
CREATE TABLE profiles (
    {_CASE_ID_COLUMN}, space TEXT, generated INTEGER, diagnosis TEXT, numbers BLOB);
CREATE INDEX profiles_by_case ON profiles (case_id);
CREATE TABLE calls (
    {_CASE_ID_COLUMN}, nodule TEXT, kind TEXT, reader TEXT, call TEXT, software TEXT);
CREATE INDEX calls_by_case ON calls (case_id);
CREATE TABLE agenda (place INTEGER PRIMARY KEY, {_CASE_ID_COLUMN} UNIQUE);
CREATE TABLE flags (name TEXT PRIMARY KEY);
PRAGMA user_version = {FORMAT};
"""
# A library in an older format lacks these tables until it is first written to.
_ADDED_TABLES = (
    "revision (library_id TEXT, number INTEGER)",
    "pending_backups (case_id TEXT PRIMARY KEY)",
    "checksums (case_id TEXT PRIMARY KEY REFERENCES bodies ON DELETE CASCADE, crc32 INTEGER)",
    "meetings (id TEXT PRIMARY KEY, revision INTEGER, json TEXT)",
    f"follow_ups ({_CASE_ID_COLUMN} PRIMARY KEY, has_open_action INTEGER, present_again_on TEXT)",
)


class DamagedLibraryError(InputError):
    """The database cannot account for the library's content, so nothing may rely on it."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The case library's database {cause}. Nothing has been deleted. "
            "Run “thyroboard case check” to restore it."
        )
        self.cause = cause


class NewerLibraryError(InputError):
    """The database has a format that this version does not know."""


class DiskFullError(InputError):
    """A write failed for lack of disk space."""


def get_database_path() -> Path:
    return get_home() / "library" / "cases.sqlite"


@contextmanager
def lock_library() -> Iterator[None]:
    """Exclude other writers of the database, the files and the backups. The lock is reentrant."""
    with translate_errors(writing=True):
        path = ensure_private_directory("library") / "lock"
        with FileLock(path, timeout=_LOCK_TIMEOUT_S, is_singleton=True):
            yield


@contextmanager
def open_transaction(*, writing: bool = False) -> Iterator[sqlite3.Connection]:
    """Open an atomic transaction. A committed write is on disk, and then in the backup.

    Raises
    ------
    DamagedLibraryError
        If the database is missing, empty, corrupt, foreign or older than the backup.
    """
    if not writing:
        with translate_errors(writing=False), closing(_open_for_reading()) as database:
            yield database
        return
    with lock_library():
        state = read_state()
        with closing(_open_for_writing(state)) as database:
            database.execute("BEGIN IMMEDIATE")
            _start_revision(database, state)
            yield database
            database.execute("COMMIT")
            # The commit stands. `pending_backups` makes the next write retry a failed backup.
            with suppress(OSError, InputError):
                update_backups(database, state)


def connect_database(path: Path | str) -> sqlite3.Connection:
    """Connect without validating the database."""
    database = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_S, isolation_level=None)
    try:
        # Deleted text is overwritten, and no write-ahead log keeps an older copy.
        database.executescript(
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA"
        )
    except BaseException:
        database.close()
        raise
    return database


def has_expected_schema(database: sqlite3.Connection) -> bool:
    """Compare the schema with the expected one.

    SQLite's integrity check accepts a damaged column name or constraint that still parses.
    """

    def read_definitions(connection: sqlite3.Connection) -> dict[str, list[str]]:
        rows = connection.execute("SELECT name, sql FROM sqlite_schema WHERE sql IS NOT NULL")
        return {name: str(sql).split() for name, sql in rows}

    with closing(connect_database(":memory:")) as reference:
        create_schema(reference)
        expected = read_definitions(reference)
    actual = read_definitions(database)
    return all(actual[name] == expected[name] for name in actual.keys() & expected.keys())


def create_schema(database: sqlite3.Connection) -> None:
    database.executescript(f"BEGIN IMMEDIATE; {_CASE_SCHEMA}")
    _create_added_tables(database)
    database.execute("COMMIT")


@contextmanager
def translate_errors(*, writing: bool) -> Iterator[None]:
    """Convert errors from SQLite and the file system to `InputError`."""
    try:
        yield
    except Timeout:
        raise InputError("Not saved: another process is using the library. Try again.") from None
    except UnicodeDecodeError:  # SQLite's message quotes a damaged schema
        raise DamagedLibraryError("is damaged") from None
    except (OSError, sqlite3.DatabaseError) as error:
        raise _translate_error(error, writing) from error


def _open_for_reading() -> sqlite3.Connection:
    """Connect without creating any file, so that a read-only home can be read."""
    # A writer updates the database first and the state last, so read them in the opposite order.
    state = read_state()
    if database := _open_existing(state):
        return database
    database = connect_database(":memory:")
    create_schema(database)
    return database


def _open_for_writing(state: BackupState | None) -> sqlite3.Connection:
    if database := _open_existing(state):
        database.execute("COMMIT")
        return database
    database = connect_database(get_database_path())
    try:
        create_schema(database)
    except sqlite3.Error:
        database.close()
        raise
    return database


def _open_existing(state: BackupState | None) -> sqlite3.Connection | None:
    """Return the validated database in a read transaction, or None if the library is new."""
    has_content = state is not None or has_files()
    if not get_database_path().exists():
        if has_content:
            raise DamagedLibraryError("is missing")
        return None
    database = connect_database(get_database_path())
    try:
        database.execute("BEGIN")
        if _validate_database(database, state):
            return database
    except BaseException:
        database.close()
        raise
    database.close()
    if has_content:
        raise DamagedLibraryError("is empty")
    return None


def _validate_database(database: sqlite3.Connection, state: BackupState | None) -> bool:
    """Return whether the database has a schema. Raise if it is not this library's latest."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    tables = list_tables(database)
    if version > FORMAT and (not tables or "cases" in tables):
        raise NewerLibraryError(
            f"The case library has format {version}, from a newer Thyroboard. Upgrade."
        )
    if not tables:
        return False
    if version < 1 or not tables >= _CASE_TABLES:
        raise DamagedLibraryError("does not have Thyroboard's tables")
    if state:
        revision = read_revision(database)
        if revision is None or revision.library_id != state.revision.library_id:
            raise DamagedLibraryError("is an old copy, or belongs to another library")
        if revision.number < state.revision.number:
            raise DamagedLibraryError("is older than its backup")
    return True


def _create_added_tables(database: sqlite3.Connection) -> None:
    for table in _ADDED_TABLES:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table}")


def _start_revision(database: sqlite3.Connection, state: BackupState | None) -> None:
    _create_added_tables(database)
    # This tells an older release to leave the new cases.
    database.execute(f"PRAGMA user_version = {FORMAT}")
    revision = read_revision(database)
    if revision is None:
        database.execute("INSERT INTO revision VALUES (?, 0)", (secrets.token_hex(16),))
    elif state and state.is_exact and state.revision == revision:
        database.execute("DELETE FROM pending_backups")
    database.execute("UPDATE revision SET number = number + 1")
    migrate_agenda(database)


def _translate_error(error: Exception, writing: bool) -> InputError:
    sqlite_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if sqlite_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
        return DamagedLibraryError("is damaged")
    if isinstance(error, sqlite3.OperationalError) and not sqlite_code:  # text that is not UTF-8
        return DamagedLibraryError("is damaged")
    no_space_codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if sqlite_code == sqlite3.SQLITE_FULL or getattr(error, "errno", 0) in no_space_codes:
        return DiskFullError(
            "Not saved: the disk is full. The earlier version is kept. Free some space."
        )
    cause = getattr(error, "strerror", None) or error
    if writing:
        return InputError(
            f"Not saved: {cause}. The earlier version is kept. "
            "Check that the disk is writable and has free space."
        )
    return InputError(f"The case library cannot be read: {cause}.")
