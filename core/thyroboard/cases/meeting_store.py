"""The `meetings` table, its backup files, and the migration of the earlier single agenda.

Callers hold a transaction, and the library's lock if they write.
"""

import datetime
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from thyroboard.cases.schema import DEMONSTRATION_ID, Meeting
from thyroboard.paths import ensure_private_directory, get_home, write_atomically

_MIGRATED_ID = "agenda"


def read_meetings(database: sqlite3.Connection) -> list[Meeting]:
    """Return every meeting in order of creation. A damaged row is read from its backup."""
    meetings = {meeting.id: meeting for meeting in _convert_agenda(database)}
    if database.execute("SELECT 1 FROM sqlite_schema WHERE name = 'meetings'").fetchone():
        for meeting_id, stored in _read_rows(database).items():
            if meeting := stored or _read_backup(meeting_id):
                meetings[meeting_id] = meeting
    return list(meetings.values())


def write_meeting(database: sqlite3.Connection, meeting: Meeting) -> None:
    """Store `meeting` under the current revision, which marks it for the next backup."""
    database.execute(
        "INSERT INTO meetings VALUES (?, coalesce((SELECT number FROM revision), 1), ?) "
        "ON CONFLICT DO UPDATE SET revision = excluded.revision, json = excluded.json",
        (meeting.id, meeting.model_dump_json()),
    )


def remove_meeting(database: sqlite3.Connection, meeting_id: str) -> None:
    database.execute("DELETE FROM meetings WHERE id = ?", (meeting_id,))
    if path := _list_backup_paths().get(meeting_id):
        path.unlink()


def migrate_agenda(database: sqlite3.Connection) -> None:
    """Move the rows of the `agenda` table, which formats 1 and 2 used, into meetings."""
    for meeting in _convert_agenda(database):
        write_meeting(database, meeting)
    database.execute("DELETE FROM agenda")


def write_meeting_backups(database: sqlite3.Connection, backed_up_revision: int) -> None:
    """Back up each meeting that was written after `backed_up_revision`."""
    for meeting in filter(None, _read_rows(database, backed_up_revision).values()):
        path = ensure_private_directory("library/backup/meetings") / f"{meeting.id}.json"
        write_atomically(path, meeting.model_dump_json().encode(), durably=True)


def restore_meetings(
    database: sqlite3.Connection, old_rows: Iterable[tuple[object, bytes]], backed_up_revision: int
) -> None:
    """Fill a new database from the backups, and from the old rows of (revision, JSON)."""
    meetings = {own.id: own for own in map(_read_backup, _list_backup_paths()) if own}
    for revision, content in old_rows:
        is_newer = isinstance(revision, int) and revision > backed_up_revision
        if (meeting := _parse_meeting(content)) and (is_newer or meeting.id not in meetings):
            meetings[meeting.id] = meeting
    for meeting in meetings.values():
        write_meeting(database, meeting)


def repair_meetings(database: sqlite3.Connection) -> tuple[list[str], list[str]]:
    """Make the rows and the backups agree. Return the ids that were restored, and those lost."""
    rows, restored_ids, lost_ids = _read_rows(database), [], []
    for meeting_id in sorted(rows.keys() | _list_backup_paths().keys()):
        stored, backup = rows.get(meeting_id), _read_backup(meeting_id)
        if stored and stored != backup:
            write_meeting(database, stored)
        elif backup and not stored:
            write_meeting(database, backup)
            restored_ids.append(meeting_id)
        elif not stored:
            remove_meeting(database, meeting_id)
            lost_ids.append(meeting_id)
    return restored_ids, lost_ids


def _convert_agenda(database: sqlite3.Connection) -> list[Meeting]:
    """Return the examples of the single agenda as one meeting, and its patients as another."""
    agendas: dict[str, list[str]] = {}
    query = "SELECT id, generated FROM agenda JOIN cases ON id = case_id ORDER BY place"
    for case_id, is_generated in database.execute(query):
        agendas.setdefault(DEMONSTRATION_ID if is_generated else _MIGRATED_ID, []).append(case_id)
    today = datetime.date.today()
    return [Meeting(id=key, date=today, agenda=tuple(own)) for key, own in agendas.items()]


def _read_rows(database: sqlite3.Connection, after_revision: int = -1) -> dict[str, Meeting | None]:
    query = "SELECT id, CAST(json AS BLOB) FROM meetings WHERE revision > ? ORDER BY rowid"
    rows = database.execute(query, (after_revision,))
    return {meeting_id: _parse_meeting(content) for meeting_id, content in rows}


def _parse_meeting(content: bytes) -> Meeting | None:
    try:
        return Meeting.model_validate_json(content)
    except ValueError:
        return None


def _list_backup_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_get_backup_directory().glob("*.json"))}


def _read_backup(meeting_id: str) -> Meeting | None:
    try:
        return _parse_meeting((_get_backup_directory() / f"{meeting_id}.json").read_bytes())
    except OSError, ValueError:
        return None


def _get_backup_directory() -> Path:
    return get_home() / "library" / "backup" / "meetings"
