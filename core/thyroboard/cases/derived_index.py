"""Indexes that are derived from the cases, updated when they are read, and safe to delete.

They have a database of their own, so that they are no part of the library's stored format.
"""

import shutil
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from thyroboard.cases.database import (
    connect_database,
    list_tables,
    open_transaction,
    read_case,
)
from thyroboard.cases.schema import Case
from thyroboard.errors import InputError
from thyroboard.paths import ensure_private_directory, get_home, use_home
from thyroboard.runtime.parallel import Progress, iter_with_progress

WORKSPACE_PREFIX = "library-training-"  # of a directory in `drafts`, with copies of cases' images
_BATCH_SIZE = 200  # cases in a transaction
_SCHEMA = """
CREATE TABLE IF NOT EXISTS versions (
    case_id TEXT, name TEXT, version TEXT, PRIMARY KEY (case_id, name));
CREATE TABLE IF NOT EXISTS entries (
    case_id TEXT, name TEXT, fields TEXT, vector BLOB,
    FOREIGN KEY (case_id, name) REFERENCES versions ON DELETE CASCADE);
CREATE INDEX IF NOT EXISTS entries_by_case ON entries (case_id, name);
"""


class IndexDefinition(NamedTuple):
    name: str
    version: str  # entries of another version are built again
    build_entries: Callable[[Case], Iterable[tuple[str, bytes]]]  # each is JSON and a vector


def get_patient_id(case_id: str) -> str:
    """Return the identifier of a case's patient in a model that is trained from the library."""
    return f"case {case_id}"


def read_checksums() -> dict[str, int | None]:
    """Return each case's checksum by its ID. It is None for a case that 0.1.0 saved last."""
    with open_transaction() as database:
        if "checksums" not in list_tables(database):
            return dict(database.execute("SELECT id, NULL FROM cases"))
        query = "SELECT id, crc32 FROM cases LEFT JOIN checksums ON id = case_id"
        return dict(database.execute(query))


def read_index(
    index: IndexDefinition, progress: Progress | None = None
) -> list[tuple[str, str, bytes]]:
    """Update `index` for the changed cases, and return each entry's case ID, JSON and vector."""
    with use_home(get_home()):  # a session that disconnects meanwhile no longer has its home
        try:
            ensure_private_directory("indexes")
            return _read_updated(_get_path(), index, progress)
        except (
            sqlite3.Error,
            OSError,
            InputError,
        ):  # it is damaged, or the disk is full or read-only
            with suppress(OSError):
                _get_path().unlink()
        return _read_updated(":memory:", index, progress)


def delete_derived_data(case_id: str) -> None:
    """Delete a case's index entries, its links from models, and any training run's copy of it."""
    if _get_path().exists():
        try:
            with closing(connect_database(_get_path())) as database:
                database.execute("DELETE FROM versions WHERE case_id = ?", (case_id,))
        except sqlite3.Error:
            _get_path().unlink(missing_ok=True)
    for workspace in (get_home() / "drafts").glob(f"{WORKSPACE_PREFIX}*"):
        if (workspace / get_patient_id(case_id)).exists():
            shutil.rmtree(workspace, ignore_errors=True)
    if (get_home() / "links").exists():
        from thyroboard.training.links import delete_patient_links

        delete_patient_links(get_patient_id(case_id))


def _get_path() -> Path:
    return get_home() / "indexes" / "cases.sqlite"


def _read_updated(
    path: Path | str, index: IndexDefinition, progress: Progress | None
) -> list[tuple[str, str, bytes]]:
    with closing(connect_database(path)) as database:
        database.executescript(_SCHEMA)
        query = "SELECT case_id, version FROM versions WHERE name = ?"
        indexed = dict(database.execute(query, (index.name,)))
        prefix = f"{metadata.version('thyroboard')} {index.version}"
        expected = {key: f"{prefix} {crc32}" for key, crc32 in read_checksums().items()}
        if indexed != expected:
            changed = {key: new for key, new in expected.items() if indexed.get(key) != new}
            try:
                _index_cases(database, index, changed, progress)
            finally:  # last, to include a case that was deleted while it was being indexed
                deleted = (indexed.keys() | changed.keys()) - read_checksums().keys()
                query = "DELETE FROM versions WHERE case_id = ?"
                database.executemany(query, [(key,) for key in deleted])
        query = "SELECT case_id, fields, vector FROM entries WHERE name = ?"
        return database.execute(query, (index.name,)).fetchall()


def _index_cases(
    database: sqlite3.Connection,
    index: IndexDefinition,
    versions: Mapping[str, str],
    progress: Progress | None,
) -> None:
    pending = {}
    for count, case_id in enumerate(iter_with_progress(iter(versions), len(versions), progress), 1):
        with open_transaction() as library:
            case = read_case(library, case_id)
        if case:  # a damaged one is tried again, since a repair leaves its checksum unchanged
            pending[case_id] = list(index.build_entries(case))
        if len(pending) < _BATCH_SIZE and count < len(versions):
            continue
        database.execute("BEGIN IMMEDIATE")
        for key, entries in pending.items():
            owner = key, index.name
            database.execute("DELETE FROM versions WHERE case_id = ? AND name = ?", owner)
            database.execute("INSERT INTO versions VALUES (?, ?, ?)", (*owner, versions[key]))
            rows = [(*owner, *entry) for entry in entries]
            database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", rows)
        database.execute("COMMIT")
        pending.clear()
