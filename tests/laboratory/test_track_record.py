import datetime
import json

import pytest
from scipy.stats import binomtest
from typer.testing import CliRunner

from tests.laboratory.library import (
    read_home,
    record_report,
    save_contingency_library,
    save_nodules,
)
from thyroboard.cases.board import list_cards
from thyroboard.cases.deidentification.fields import prepare_case
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import delete_case, save_case
from thyroboard.cases.schema import Result
from thyroboard.cases.track_record import list_unrecognised_diagnoses
from thyroboard.cli.main import app
from thyroboard.errors import InputError
from thyroboard.laboratory import compute_track_records
from thyroboard.schema.assessment import FindingCorrection, Override
from thyroboard.schema.study import Study

BETHESDA = "Bethesda category"


def get_record(rater=BETHESDA, generated=True, **options):
    records = compute_track_records(generated=generated, **options)
    return next(record for record in records if record.rater == rater)


def list_quotes(case):
    (card,) = list_cards(prepare_case(case), "n0")
    return [note for note in card.summary.notes if "this library" in note]


def test_40_generated_cases_match_a_calculation_from_their_contingency_table():
    cases = save_contingency_library()
    record = get_record()
    assert record.confusion == ((11, 1), (3, 16))
    assert (record.abstention_counts, record.excluded_counts) == ((3, 2), {"NIFTP": 4})
    chance = (12 * 14 + 19 * 17) / 31**2
    assert {name: estimate.value for name, estimate in record.estimates.items()} == pytest.approx(
        {
            "sensitivity": 16 / 19,
            "specificity": 11 / 12,
            "accuracy": 27 / 31,
            "majority_accuracy": 19 / 31,
            "kappa": (27 / 31 - chance) / (1 - chance),
        }
    )
    sensitivity, kappa = record.estimates["sensitivity"], record.estimates["kappa"]
    expected = binomtest(16, 19).proportion_ci(method="wilson")
    assert (sensitivity.low, sensitivity.high) == pytest.approx(expected, abs=0.01)
    assert 0.4 < kappa.low < kappa.value < kappa.high <= 1
    assert [miss.case_id for miss in record.misses] == ["id-g16", "id-g17", "id-g18", "id-g32"]
    assert get_record("AB").confusion == ((11, 1), (5, 16))
    assert get_record(borderline="malignant").confusion == ((11, 1), (3, 20))
    assert get_record(borderline="benign").confusion == ((11, 5), (3, 16))
    assert compute_track_records() == []

    output = CliRunner().invoke(app, ["laboratory", "record", "--generated", "--json"]).stdout
    assert json.loads(output.splitlines()[0])["confusion"] == [[11, 1], [3, 16]]
    output = CliRunner().invoke(app, ["laboratory", "record", "--generated"]).stdout
    assert "Of 21 malignant: 16 right, 3 wrong, 2 indeterminate." in output

    # A card counts neither its own case nor a copy of it.
    assert "sensitivity 83%" in list_quotes(cases[0])[0]  # 15 of 18
    save_case(cases[16].with_changes(id="id-imported"))
    assert get_record().excluded_counts["copy of another case"] == 1
    assert "sensitivity 89%" in list_quotes(cases[16])[0]  # 16 of 18
    assert list_quotes(save_nodules("Real", ("", [record_report("VI", generated=False)]))) == []
    for case in cases[21:24]:  # which leaves 9 benign patients with an answer
        delete_case(case.id)
    assert list_quotes(cases[0]) == []


def test_generated_and_real_cases_never_mix():
    real, generated = record_report("VI", generated=False), record_report("II")
    save_nodules("Real", ("PTC", [real]))
    save_nodules("Generated", ("PTC", [generated]), generated=True)
    save_nodules("Both", ("PTC", [real, generated]))
    assert get_record(generated=False).confusion == ((0, 0), (0, 2))
    assert get_record().confusion == ((0, 0), (1, 0))
    assert "kappa" not in get_record().estimates


def test_a_nodule_counts_once_by_its_latest_result():
    def record_dated(category, year):
        result, files = packed = record_report(category)
        dated = result.model_copy(update={"study_date": datetime.date(year, 1, 1)})
        return packed._replace(result=dated, files=files)

    save_nodules("A", ("PTC", [record_dated("VI", 2025), record_dated("II", 2020)]))
    assert get_record().confusion == ((0, 0), (0, 1))


def test_several_nodules_of_one_patient_widen_the_interval():
    for index, category in enumerate(["VI"] * 4 + ["II"] * 2):
        save_nodules(f"P{index}", *[("PTC", [record_report(category)])] * 4)
    record = get_record()
    assert (record.confusion[1], record.patient_counts) == ((8, 16), (0, 6))
    independent = binomtest(16, 24).proportion_ci(method="wilson")
    assert record.estimates["sensitivity"].low < independent.low - 0.1


def test_a_report_counts_as_it_was_read_before_correction():
    flips = [
        FindingCorrection(source="", finding=name, state="present")
        for name in ("pseudoinclusions", "papillae", "sheets")
    ]
    description = "Microfollicles with rare grooves. No pseudoinclusions, papillae or sheets."
    packed = record_report("V", description, corrections=flips)
    assert packed.result.study.assessment.predictions[0].answer == "favours classic PTC"
    save_nodules("A", ("Classic PTC", [packed]))
    assert [miss.answer for miss in get_record("Likelihood ratio").misses] == ["favours NIFTP"]

    # The answer of a rule that has since changed cannot be reproduced.
    content = packed.result.model_dump_json()
    digest = packed.result.study.assessment.predictions[0].model_digest
    older = packed._replace(result=Result.model_validate_json(content.replace(digest, "0" * 64)))
    delete_case("id-a")
    save_nodules("B", ("Classic PTC", [older]))
    assert list(get_record("Likelihood ratio").excluded_counts.values()) == [1]


def test_an_overruled_nuclear_score_counts_as_the_software_gave_it(bland):
    source = bland.source
    overrides = tuple(
        Override(source=source.digest, finding=name, present=True)
        for name in ("membrane", "chromatin")
    )
    packed = record_study("histology", Study((source,), corrections=overrides))
    assert packed.result.summary.call == "PTC-like"
    save_nodules("A", ("NIFTP", [packed]))
    record = get_record("Nuclear score")
    assert record.confusion[1][1] == 0
    assert record.confusion[1][0] + record.abstention_counts[1] == 1


def test_the_index_follows_edits_survives_damage_and_forgets_a_deleted_case(empty_home):
    case = save_nodules("A", ("?PTC", [record_report("VI")], {"Zebedee": {"report": "VI"}}))
    assert list_unrecognised_diagnoses(generated=True) == [(case.id, "n0")]
    save_case(case.with_nodule("n0", diagnosis="PTC"), seen=case)
    assert get_record().confusion == ((0, 0), (0, 1))
    (empty_home / "indexes" / "cases.sqlite").write_bytes(b"damaged" * 1000)
    for _ in range(2):
        assert get_record("Zebedee").confusion == ((0, 0), (0, 1))
    assert b"Zebedee" in read_home(empty_home / "indexes")
    delete_case(case.id)
    for text in (b"Zebedee", case.id.encode()):
        assert text not in read_home(empty_home)


def test_indexing_keeps_its_home_when_the_session_disconnects(monkeypatch, tmp_path):
    for label in "AB":
        save_nodules(label, ("PTC", [record_report("VI")]))

    def disconnect_session(_fraction):
        monkeypatch.setattr("thyroboard.paths.find_home", lambda: tmp_path / "visitor")

    assert get_record(progress=disconnect_session).confusion == ((0, 0), (0, 2))


def test_an_unknown_policy_is_refused():
    with pytest.raises(InputError, match="expected one of exclude"):
        compute_track_records(borderline="maybe")
