"""Damaged databases, cases and files."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from thyroboard.cases import database
from thyroboard.cases.archive import import_case
from thyroboard.cases.database import (
    DamagedLibraryError,
    get_database_path,
    has_backup,
    list_case_ids,
)
from thyroboard.cases.file_store import get_file_path, list_digests
from thyroboard.cases.integrity import CheckReport, check_library, finish_backup
from thyroboard.cases.repository import (
    delete_case,
    load_case,
    mark_examples_installed,
    read_library_file,
    save_case,
)
from thyroboard.cases.schema import Case
from thyroboard.cases.search import Query, search_cases
from thyroboard.cli.main import app
from thyroboard.errors import InputError
from thyroboard.histology.measurement import measure_sections
from thyroboard.meetings import create_meeting, list_meetings
from thyroboard.paths import use_home

FORMAT_1 = Path(__file__).with_name("format-1")


def run_command(*arguments):
    return CliRunner().invoke(app, ["case", *map(str, arguments)])


def execute_sql(script):
    with closing(sqlite3.connect(get_database_path())) as database:
        database.executescript(script)


def list_labels():
    return [row.label for row in search_cases(Query())[0]]


def damage_database(damage, older_content, tmp_path):
    path = get_database_path()
    content = path.read_bytes()
    path.unlink()
    if damage == "another application":
        execute_sql("CREATE TABLE songs (title TEXT); PRAGMA user_version = 7")
    elif damage == "another library":
        with use_home(tmp_path / "other"):
            mark_examples_installed()
            shutil.copy(get_database_path(), path)
    elif damage != "missing":
        contents = {
            "empty": b"",
            "truncated": content[: len(content) // 2],
            "overwritten": b"not a database" * 100,
            "older": older_content,
            "undecodable schema": content.replace(b"CREATE TABLE calls", b"CREATE \xffABLE calls"),
        }
        path.write_bytes(contents[damage])


@pytest.mark.parametrize(
    "damage",
    [
        "missing",
        "empty",
        "truncated",
        "overwritten",
        "older",
        "undecodable schema",
        "another application",
        "another library",
    ],
)
def test_an_unsound_database_deletes_nothing_and_is_restored(make_case, tmp_path, damage):
    first = save_case(*make_case("scan", label="First"))
    older_content = get_database_path().read_bytes()
    first = save_case(first.with_changes(question="Lobectomy"), seen=first)
    second = save_case(*make_case("scan", "section", label="Second"))
    delete_case(save_case(*make_case("report", label="Deleted")).id)
    meeting = create_meeting(first.date, ["Surgery"], [second.id, first.id])
    damage_database(damage, older_content, tmp_path)

    for action in (
        list_labels,
        lambda: delete_case(first.id),
        lambda: save_case(Case(label="New")),
    ):
        with pytest.raises(DamagedLibraryError, match="case check"):
            action()
    result = run_command("check")
    assert (result.exit_code, "Cases restored: 2" in result.stdout) == (0, True), result.output
    assert (load_case(first.id), load_case(second.id)) == (first, second)
    assert (list_labels(), list_meetings()) == (["Second", "First"], [meeting])
    delete_case(first.id)
    assert all(map(read_library_file, second.all_files))
    assert check_library().repairs == []
    for path in get_database_path().parent.rglob("*.sqlite"):
        assert b"First" not in path.read_bytes()


def test_an_older_database_is_detected_without_the_state_file(empty_home):
    case = save_case(Case(label="Old"))
    older_content = get_database_path().read_bytes()
    save_case(case.with_changes(label="New"), seen=case)
    get_database_path().write_bytes(older_content)
    (empty_home / "library/backup/state.json").write_bytes(b"")
    assert check_library().problems == []
    assert list_labels() == ["New"]


def test_files_without_a_database_or_backup_are_kept(empty_home, make_case):
    shutil.copytree(FORMAT_1 / "library", empty_home / "library")
    digests, original_content = list_digests(), get_database_path().read_bytes()
    get_database_path().write_bytes(b"")
    assert run_command("list").exit_code == 1
    result = run_command("check")
    assert (result.exit_code, "no known case are kept: 11" in result.stderr) == (1, True)
    delete_case(save_case(*make_case("scan")).id)
    assert list_digests() == digests

    save_case(Case(label="Saved meanwhile"))
    get_database_path().write_bytes(original_content)
    report = check_library()
    assert (report.case_count, report.file_count, report.problems) == (2, 11, [])


def test_a_truncated_database_without_a_backup_yields_its_readable_cases(empty_home):
    for number in range(20):
        save_case(Case(label=f"Case {number}", notes="x" * 3000))
    shutil.rmtree(empty_home / "library/backup")
    os.truncate(get_database_path(), get_database_path().stat().st_size - 3 * 4096)
    report = check_library()
    assert 0 < len(report.problems) == 20 - len(list_labels()) < 10
    assert len(list(empty_home.glob("library/quarantine/*"))) == 1


def test_check_leaves_a_sound_released_library_as_it_is(empty_home):
    shutil.copytree(FORMAT_1 / "library", empty_home / "library")
    assert check_library() == CheckReport(case_count=1, file_count=11)


@pytest.mark.parametrize(
    "script", ["ALTER TABLE cases RENAME decided TO decidex", "UPDATE cases SET label = 'Ourz'"]
)
def test_check_repairs_damage_that_sqlite_accepts(script):
    save_case(Case(label="Ours"))
    execute_sql(script)
    assert len(check_library().repairs) == 1
    assert list_labels() == ["Ours"]


def test_a_released_library_is_backed_up_in_batches(empty_home, monkeypatch):
    monkeypatch.setattr(database, "_BACKFILL_BATCH_SIZE", 2)
    case_ids = {save_case(Case(label=label)).id for label in "abcde"}
    shutil.rmtree(empty_home / "library/backup")
    execute_sql("DROP TABLE revision; DROP TABLE pending_backups; DROP TABLE checksums")
    mark_examples_installed()
    assert len(list_case_ids()) == 2
    finish_backup()
    assert list_case_ids() == case_ids


@pytest.mark.parametrize("tables", [["uses"], ["uses", "bodies", "cases"]])
def test_missing_rows_do_not_expose_shared_files_to_deletion(make_case, tables):
    kept, deleted = (save_case(*make_case("scan")) for _ in range(2))
    for table in tables:
        execute_sql(
            f"DELETE FROM {table} WHERE {'id' if table == 'cases' else 'case_id'} = '{kept.id}'"
        )
    delete_case(deleted.id)
    assert all(map(read_library_file, kept.all_files))
    assert len(check_library().repairs) == 1
    assert load_case(kept.id) == kept


@pytest.mark.parametrize(
    "expression",
    ["substr(json, 1, 50)", "NULL", "CAST(x'ff' AS TEXT)", "replace(json, 'Ours', 'Ourz')"],
)
def test_damaged_json_is_read_from_the_backup_or_can_be_deleted(make_case, empty_home, expression):
    case = save_case(*make_case("scan", "report", label="Ours"))
    execute_sql(f"UPDATE bodies SET json = {expression}")
    assert load_case(case.id) == case
    assert check_library().repairs == [f"Case {case.id}: restored from its backup."]

    execute_sql(f"UPDATE bodies SET json = {expression}")
    os.truncate(next(empty_home.glob("library/backup/cases/*")), 20)
    result = run_command("show", case.id)
    assert result.exit_code == 1
    assert all(text in result.stderr for text in ("Ours", "Bethesda VI", "is damaged"))
    assert run_command("check").exit_code == 1
    assert run_command("delete", case.id).exit_code == 0
    assert (list_labels(), list_digests(), list_case_ids()) == ([], set(), set())


@pytest.mark.parametrize("damage", ["missing", "damaged"])
def test_a_bad_file_fails_export_and_import_restores_it(tmp_path, damage):
    case = import_case((FORMAT_1 / "case.thyrocase").read_bytes())
    digest = next(result.marked for result in case.iter_results() if result.kind == "histology")
    path = get_file_path(digest)
    if damage == "missing":
        path.unlink()
    else:
        os.truncate(path, 100)
    result = run_command("export", case.id, tmp_path / "out.thyrocase")
    assert (result.exit_code, f"is {damage}" in result.stderr) == (1, True)
    assert not (tmp_path / "out.thyrocase").exists()
    assert run_command("import", FORMAT_1 / "case.thyrocase").stdout.strip() == case.id
    assert read_library_file(digest)
    assert len(list_labels()) == 1


def test_check_restores_a_missing_file_and_reports_a_damaged_one(make_case):
    case = save_case(*make_case("scan"))
    missing, damaged, *_ = sorted(case.all_files)
    get_file_path(missing).unlink()
    os.truncate(get_file_path(damaged), 100)
    save_case(case.with_changes(question="Lobectomy"), seen=case)  # a bad file blocks no edit
    result = run_command("check", "--json")
    (problem,) = json.loads(result.stdout)["problems"]
    assert (result.exit_code, f"{damaged[:12]} is damaged" in problem) == (1, True)
    assert read_library_file(missing)


def test_an_interrupted_deletion_is_completed_and_not_restored(make_case, monkeypatch):
    case = save_case(*make_case("scan"))

    def interrupt(_case_id):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(database, "delete_backup", interrupt)
        with pytest.raises(KeyboardInterrupt):
            delete_case(case.id)
    assert check_library().case_count == 0
    save_case(Case(label="Next"))
    assert (has_backup(case.id), list_digests()) == (False, set())


def test_a_failed_save_leaves_no_files(make_case):
    case, files = make_case("scan", "section")
    with pytest.raises(InputError, match="missing"):
        save_case(case, dict(list(files.items())[1:]))
    assert list_digests() == set()


def test_a_truncated_cache_entry_is_recomputed(florid, empty_home):
    (expected,) = measure_sections([florid.source]).values()
    (entry,) = empty_home.glob("cache/*")
    os.truncate(entry, 1000)
    (evidence,) = measure_sections([florid.source]).values()
    assert len(evidence.objects) == len(expected.objects)
    assert entry.stat().st_size > 1000


_ON_SMALL_DISK = """
set -e
mount -t tmpfs -o size=8m tmpfs "$THYROBOARD_HOME"
cp -r "$SOURCE_LIBRARY" "$THYROBOARD_HOME/library"
mount -o remount,ro "$THYROBOARD_HOME"
"$PYTHON" -m thyroboard case list
"$PYTHON" -m thyroboard case delete "$CASE_ID" 2>&1 || echo "exit status $?"
mount -o remount,rw "$THYROBOARD_HOME"
cat /dev/zero > "$THYROBOARD_HOME/filler" || true
"$PYTHON" -m thyroboard case delete "$CASE_ID"
cp -r "$THYROBOARD_HOME/library" "$SOURCE_LIBRARY.after"
"""


@pytest.mark.parametrize("origin", ["current", "released"])
def test_a_read_only_disk_is_readable_and_a_full_one_allows_deletion(
    make_case, tmp_path, empty_home, origin
):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("Cannot mount a small file system: user namespaces are unavailable.")
    if origin == "released":  # it has no reserve
        shutil.copytree(FORMAT_1 / "library", empty_home / "library")
    else:
        save_case(*make_case("report"))
    (row,), _ = search_cases(Query())
    (tmp_path / "mount").mkdir()
    environment = os.environ | {
        "THYROBOARD_HOME": str(tmp_path / "mount"),
        "SOURCE_LIBRARY": str(empty_home / "library"),
        "PYTHON": sys.executable,
        "CASE_ID": row.id,
    }
    output = subprocess.check_output(
        [*unshare, "sh", "-c", _ON_SMALL_DISK], env=environment, text=True
    )
    listing, error, status = output.splitlines()
    assert (row.label in listing, "Read-only" in error, status) == (True, True, "exit status 1")
    shutil.rmtree(empty_home / "library")
    (empty_home / "library.after").rename(empty_home / "library")
    assert (list_labels(), list_digests(), list_case_ids()) == ([], set(), set())
