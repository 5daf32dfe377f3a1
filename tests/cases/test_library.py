import datetime
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from thyroboard.cases.archive import import_case
from thyroboard.cases.database import open_transaction
from thyroboard.cases.file_store import list_digests
from thyroboard.cases.pdf import render_cases_pdf
from thyroboard.cases.recording import reopen_result
from thyroboard.cases.repository import delete_case, load_case, read_library_file, save_case
from thyroboard.cases.schema import Case
from thyroboard.cases.search import (
    Query,
    build_ratings_table,
    list_filter_values,
    search_cases,
)
from thyroboard.cases.similar import find_similar_cases
from thyroboard.errors import InputError
from thyroboard.histology.analysis import analyze
from thyroboard.histology.measurement import measure_sections
from thyroboard.io.studies import save_study
from thyroboard.runtime.retention import get_draft_directory
from thyroboard.schema.assessment import Profile
from thyroboard.schema.text import Text

FORMAT_1 = Path(__file__).with_name("format-1")


def run_saver(*arguments):
    command = [sys.executable, Path(__file__).with_name("saver.py"), *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def test_a_case_reopens_whole_with_no_model(make_case, florid, empty_home, monkeypatch):
    case, files = make_case("scan", "report", "section")
    save_case(case, files)
    monkeypatch.setattr("onnxruntime.InferenceSession.run", lambda *_: pytest.fail("A model ran."))
    assert load_case(case.id) == case
    study = reopen_result(case.nodules["a"].results["section"], read_library_file)
    np.testing.assert_array_equal(study.sources[0].rgb, florid.source.rgb)
    assert analyze(study).measurements == study.assessment.measurements
    assert (empty_home / "library").stat().st_mode & 0o077 == 0


def test_two_tabs_keep_each_others_edits_or_are_told(make_case):
    seen = save_case(*make_case("report"))
    save_case(seen.with_changes(question="Lobectomy"), seen=seen)
    both = save_case(seen.with_nodule("a", size_mm=12), seen=seen)
    assert (both.question, both.nodules["a"].size_mm) == ("Lobectomy", 12)
    with pytest.raises(InputError, match="question was changed in another tab"):
        save_case(seen.with_changes(question="Follow up"), seen=seen)
    assert load_case(seen.id) == both
    delete_case(seen.id)
    with pytest.raises(InputError, match="deleted"):
        save_case(seen.with_changes(age=40), seen=seen)


def test_deleting_leaves_only_what_another_case_uses(make_case, empty_home):
    first = save_case(*make_case("report", "section", label="Zebedee"))
    second = save_case(*make_case("section"))
    study = reopen_result(first.nodules["a"].results["section"], read_library_file)
    measure_sections(study.sources)
    save_study(study, draft := get_draft_directory("browser", "histology"))
    save_study(
        reopen_result(first.nodules["a"].results["report"], None),
        report := get_draft_directory("b", "report"),
    )

    delete_case(first.id)
    assert all(map(read_library_file, second.all_files))
    assert (draft.exists(), report.exists(), len(list(empty_home.glob("cache/*")))) == (
        True,
        False,
        1,
    )
    delete_case(second.id)
    remaining = {path.name: path.read_bytes() for path in empty_home.rglob("*") if path.is_file()}
    assert set(remaining) <= {"cases.sqlite", "state.json", "lock", "reserve"}
    for text in ("Zebedee", "00482913", first.id, second.id):
        assert text.encode() not in b"".join(remaining.values())


def test_200_kills_lose_no_acknowledged_save(make_case):
    case = save_case(*make_case("report", notes="0"))
    assert int(run_saver("kill", case.id, 200)) >= 50
    delete_case(case.id)
    assert list_digests() == set()  # including the files of interrupted saves


@pytest.mark.parametrize("room_bytes", [1000, 30_000])  # too little for the file; for the database
def test_a_full_disk_keeps_the_old_version(make_case, room_bytes):
    case = save_case(*make_case("report", "section", notes="0"))
    message = run_saver("fill", case.id, room_bytes)
    assert message.startswith("Not saved")
    assert "space" in message
    assert load_case(case.id) == case


def test_search_and_filters(make_case):
    old = make_case("report", label="Trần 100%", date=datetime.date(2020, 5, 1))[0]
    save_case(old.with_nodule("a", diagnosis="NIFTP"))
    save_case(Case(label="Other", notes="_ 'quoted"))

    def list_labels(**query):
        return [row.label for row in search_cases(Query(**query))[0]]

    assert list_labels() == ["Other", "Trần 100%"]
    assert (
        list_labels(words="TRAN niftp")
        == list_labels(words="%")
        == list_labels(diagnosis="NIFTP")
        == ["Trần 100%"]
    )
    assert list_labels(words="'quoted") == list_labels(since=datetime.date(2020, 5, 2)) == ["Other"]
    assert (list_labels(category="Bethesda VI"), list_labels(category="Bethesda V")) == (
        ["Trần 100%"],
        [],
    )
    assert list_filter_values("categories") == ["Bethesda VI"]


def test_similar_cases_are_near_and_generated_ones_stay_apart(make_case, results):
    result = results["report"].result
    example = Text("Generated.", generated=True)
    for label, size, pallor in (
        ("near", 9, 1),
        ("far", 1, 5),
        ("farther", 0, 9),
        ("generated", 10, 1),
    ):
        own = result.model_copy(
            update={"profile": Profile(space="x", values={"size": size, "pallor": pallor})}
        )
        if label == "generated":
            own = own.model_copy(
                update={"study": own.study.model_copy(update={"texts": (example,)})}
            )
        save_case(
            Case(label=label, nodules={"a": {"results": {"r": own}, "diagnosis": label.upper()}})
        )
    asked = Profile(space="x", values={"pallor": 1, "size": 10})
    found = find_similar_cases(asked, generated=False)
    assert [near.diagnosis for near in found] == ["NEAR", "FAR", "FARTHER"]
    assert set(found[0].shared) == {"Size: high", "Pallor: low"}
    assert [near.title for near in find_similar_cases(asked, generated=True)] == ["generated"]


def test_a_generated_field_finds_the_bundled_cohort_and_a_patient_does_not(results):
    profile = results["section"].result.profile
    assert {near.diagnosis for near in find_similar_cases(profile, generated=True)} <= {
        "PTC",
        "FVPTC",
    }
    assert len(find_similar_cases(profile, generated=True)) == 5
    assert find_similar_cases(profile, generated=False) == []


def test_readers_calls_become_a_ratings_table(make_case):
    case, files = make_case("report")
    save_case(case.with_nodule("a", calls={"AB": {"report": "V"}, "CD": {"report": "VI"}}), files)
    (row,) = build_ratings_table("report").drop(columns=["case", "patient"]).to_dict("records")
    assert row == {"Reader AB": "V", "Reader CD": "VI", "Thyroboard": "VI"}
    assert build_ratings_table("histology").empty


def test_format_1_still_opens(empty_home):
    """Never rewrite these files: they are what users have stored."""
    shutil.copytree(FORMAT_1 / "library", empty_home / "library")
    (row,), _ = search_cases(Query("fixture"))
    case = load_case(row.id)
    assert [result.kind for result in case.iter_results()] == [
        "ultrasound",
        "report",
        "cytology",
        "histology",
    ]
    assert (case.latest_decision.text, case.nodules["a"].calls) == (
        "Lobectomy",
        {"AB": {"report": "V"}},
    )
    for result in case.iter_results():
        assert reopen_result(result, read_library_file).corrections
    assert render_cases_pdf([case]).startswith(b"%PDF")
    delete_case(case.id)
    assert (
        import_case((FORMAT_1 / "case.thyrocase").read_bytes()).latest_decision.text == "Lobectomy"
    )


def test_a_newer_library_is_left_alone():
    with open_transaction(writing=True) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match="newer Thyroboard"):
        search_cases(Query())
