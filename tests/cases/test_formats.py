"""Never rewrite the files in `format-*/`: they are what users have stored."""

import datetime
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.cases.patient import find_nodule_key
from thyroboard import meetings
from thyroboard.cases.archive import export_case, import_case
from thyroboard.cases.context import update_dependent_results
from thyroboard.cases.course import build_course
from thyroboard.cases.database import get_database_path
from thyroboard.cases.integrity import check_library
from thyroboard.cases.loops import unpack_frames
from thyroboard.cases.repository import load_case, read_library_file, save_case
from thyroboard.cases.schema import Case
from thyroboard.cases.search import Query, search_cases
from thyroboard.meetings.images import read_outlines

DIRECTORY = Path(__file__).parent


def open_library(name, home):
    shutil.copytree(DIRECTORY / name / "library", home / "library")
    (row,), _ = search_cases(Query())
    return load_case(row.id)


def read_value(query):
    with closing(sqlite3.connect(get_database_path())) as database:
        return database.execute(query).fetchone()[0]


def read_archived_json(name):
    with zipfile.ZipFile(DIRECTORY / name / "case.thyrocase") as archive:
        return json.loads(archive.read("case.json"))


def move_decision(stored):
    """Return the JSON of a format 1 or 2 case, with its one decision where format 3 has it."""
    text = stored.pop("decision")
    return stored | {"format": 3, "decisions": {"undated": {"text": text}} if text else {}}


def assert_contains(actual, expected):
    """Assert that `actual` has every value of `expected`, at the same path."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected


def test_a_format_1_library_is_read_unchanged_and_upgraded_by_a_save(empty_home):
    case = open_library("format-1", empty_home)
    stored = json.loads(read_value("SELECT json FROM bodies"))
    assert (stored["format"], read_value("PRAGMA user_version")) == (1, 1)
    assert_contains(case.model_dump(mode="json"), move_decision(stored))
    scan, report, *_ = case.iter_results()
    assert scan.observations.diameters_mm
    assert report.observations.bethesda == report.study.assessment.measurements["bethesda"]
    assert report.observations.bethesda

    saved = save_case(case.with_changes(notes="Edited"), seen=case)
    stored = json.loads(read_value("SELECT json FROM bodies"))
    assert (stored["format"], read_value("PRAGMA user_version")) == (3, 3)
    assert (load_case(case.id), check_library().problems) == (saved, [])


def test_a_format_1_archive_loses_nothing():
    case = import_case((DIRECTORY / "format-1/case.thyrocase").read_bytes())
    assert_contains(case.model_dump(mode="json"), move_decision(read_archived_json("format-1")))
    assert import_case(export_case(case)).format == 3


def test_every_format_1_image_can_be_presented_with_its_outlines(empty_home):
    results = open_library("format-1", empty_home).iter_results()
    outlines = [
        read_outlines(own, source.digest) for own in results for source in own.study.sources
    ]
    # Format 1 did not store a scan's outline.
    assert [len(own.polygons) > 0 for own in outlines] == [False, True, True]


def test_a_format_1_report_gains_the_date_that_it_states():
    stored = read_archived_json("format-1")
    (report,) = [r for r in stored["nodules"]["a"]["results"].values() if r["kind"] == "report"]
    report["study"]["texts"][0]["content"] += "\nCollected: 17 March 2025"
    dates = [result.study_date for result in Case.model_validate(stored).iter_results()]
    assert dates == [None, datetime.date(2025, 3, 17), None, None]


def test_format_1_descriptors_without_a_scan_survive_a_change_of_age():
    stored = read_archived_json("format-1")
    scan = next(iter(stored["nodules"]["a"]["results"].values()))
    scan["study"] |= {"sources": [], "evidence": {}, "corrections": [], "settings": {}}
    case = Case.model_validate(stored).with_changes(age=33)
    assert update_dependent_results(case) == case


@pytest.mark.parametrize("nodules", [None, [], {"a": 1}, {"a": {"results": {"r": {}}}}])
def test_damaged_format_1_is_a_validation_error(nodules):
    with pytest.raises(ValueError, match="not in format 1"):
        Case.model_validate({"format": 1, "label": "A", "nodules": nodules})


def test_format_2_opens_whole(empty_home):
    case = open_library("format-2", empty_home)
    assert_contains(
        case.model_dump(mode="json"),
        move_decision(json.loads(read_value("SELECT json FROM bodies"))),
    )
    imported = import_case((DIRECTORY / "format-2/case.thyrocase").read_bytes())
    assert_contains(
        imported.model_dump(mode="json"),
        move_decision(read_archived_json("format-2")) | {"id": imported.id},
    )
    for own in (case, imported):
        course = build_course(own, find_nodule_key(own, "right"))
        assert (course.growth.status, course.pathology.stage) == ("grown", "II (T2 N1a)")
        assert (own.blood_tests.tsh_miu_l, own.history) == (1.8, ("radiation",))


@pytest.mark.parametrize(
    ("name", "is_database_lost"), [("format-1", False), ("format-2", False), ("format-2", True)]
)
def test_the_single_agenda_becomes_two_meetings(empty_home, name, is_database_lost):
    def check_meetings():
        board, demonstration = meetings.list_meetings()
        assert (board.agenda, board.date) == (("second", "first"), datetime.date.today())
        assert (demonstration.agenda, demonstration.is_demonstration) == (("example-benign",), True)
        minutes = meetings.format_minutes(board, mask=False)
        assert "1. Second\nUndated decision: Repeat FNA; tell Okafor\n" in minutes
        assert load_case("absent").latest_decision.text == "Discharge"
        assert meetings.list_open_actions() == []

    shutil.copytree(DIRECTORY / name / "agenda", empty_home / "library")
    if not is_database_lost:
        content = get_database_path().read_bytes()
        check_meetings()
        assert get_database_path().read_bytes() == content
        save_case(Case(label="New"))
        check_meetings()
    get_database_path().unlink()
    assert check_library().problems == []
    check_meetings()


def test_format_3_opens_whole(empty_home):
    case = open_library("format-3", empty_home)
    assert_contains(case.model_dump(mode="json"), json.loads(read_value("SELECT json FROM bodies")))
    (meeting,), (action,) = meetings.list_meetings(), meetings.list_open_actions()
    assert meeting.model_dump(mode="json") == json.loads(read_value("SELECT json FROM meetings"))
    assert (action.key, action.decision.text) == (meeting.id, "Lobectomy\nCheck calcium")
    (result,) = case.iter_results()
    ((loop,), (view,)) = result.loops.values(), result.views
    assert (len(unpack_frames(read_library_file(loop.file))), view.box) == (2, (4, 4, 20, 16))
