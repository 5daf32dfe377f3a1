"""A resection through the command line and in a case."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from thyroboard.cases.archive import export_case, import_case
from thyroboard.cases.deidentification.fields import list_strings, prepare_case
from thyroboard.cases.pdf import render_cases_pdf
from thyroboard.cases.recording import record_study, reopen_result
from thyroboard.cases.repository import delete_case, read_library_file, save_case
from thyroboard.cases.schema import Case
from thyroboard.cli.main import app
from thyroboard.resection.entries import DEFINITIONS
from thyroboard.resection.modality import UNCONFIRMED, ResectionModality
from thyroboard.schema.assessment import EntryCorrection, SignOff
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text
from thyroboard.synthetic.resection import EXAMPLES

REPORT = EXAMPLES["Synoptic report"].content


def run_command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)


def build_case(study):
    result, files = record_study("resection", study)
    return Case(label="Case", nodules={"a": {"results": {"r": result}}}), files


def test_the_resection_command(tmp_path):
    (tmp_path / "a.txt").write_text(REPORT)
    outcome = run_command("resection", tmp_path / "a.txt", "--age", 61, "--out", tmp_path / "out")
    expected = {
        "histologic_variant": "classical",
        "tumour_size_mm": 24,
        "tumour_site": "right",
        "extrathyroidal_extension": "none",
        "margins": "R0",
        "nodes_positive": 3,
        "nodes_examined": 9,
        "t_category": "T2",
        "stage_group": "II",
        "ata_2015_risk": "intermediate",
        "ata_2025_risk": "low-intermediate",
    }
    assert expected.items() <= json.loads(outcome.stdout)["measurements"].items()
    table = pd.read_csv(tmp_path / "out" / "a.findings.csv").set_index("entry")
    assert table.loc["tumour_size_mm", "phrase"] == "2.4 x 1.9 x 1.6 cm"


@pytest.mark.parametrize(
    ("vessel_count", "expected"), [(0, "low"), (3, "low-intermediate"), (4, "high")]
)
def test_the_stage_command(vessel_count, expected):
    arguments = f"stage --type follicular --age 40 --size-mm 35 --vessels {vessel_count}"
    measurements = json.loads(run_command(*arguments.split()).stdout)["measurements"]
    assert (measurements["stage_group"], measurements["ata_2025_risk"]) == ("I", expected)


@pytest.mark.parametrize("option", ["--size-mm=-2", "--age=nan", "--variant=tall"])
def test_an_invalid_option_is_a_usage_error(option):
    assert run_command("stage", "--type", "papillary", option).exit_code == 2


def test_the_card_carries_the_caveats():
    text = EXAMPLES["Narrative report, 7th edition"]
    study = Study(texts=(text,), settings={"age_years": 60})
    summary = ResectionModality().summarize(study).summary
    assert summary.answer == "Stage I"
    assert UNCONFIRMED in summary.caveats
    assert all(words in " ".join(summary.caveats) for words in ("7th edition", "(M0)"))
    confirmed = Study(texts=(text,), corrections=(SignOff(source=text.digest),))
    assert UNCONFIRMED not in ResectionModality().summarize(confirmed).summary.caveats


def test_a_stated_metastasis_outranks_the_settings():
    study = Study(texts=(Text(f"{REPORT} pM1"),), settings={"age_years": 60, "metastasis": "M0"})
    assert ResectionModality().analyze(study).measurements["stage_group"] == "IVB"


def test_an_exported_case_has_no_identifier_and_the_same_results(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    text = Text(f"Patient: Margaret Okonkwo   MRN: 48213377\n{REPORT}")
    corrections = (EntryCorrection(source=text.digest, entry="margins", value="R1 posterior"),)
    study = Study(texts=(text,), settings={"age_years": 61}, corrections=corrections)
    case, files = build_case(study)
    save_case(case, files)
    assert render_cases_pdf([case]).startswith(b"%PDF")
    archive = export_case(case)
    delete_case(case.id)
    imported = import_case(archive)
    assert not any(word in " ".join(list_strings(imported)) for word in ("Okonkwo", "48213377"))
    (result,) = imported.iter_results()
    reopened = ResectionModality().analyze(reopen_result(result, read_library_file))
    assert reopened.measurements == ResectionModality().analyze(study).measurements


def test_masking_leaves_every_option_and_result_intact():
    corrections = tuple(
        EntryCorrection(entry=key, value=option)
        for key, definition in DEFINITIONS.items()
        for option in reversed(definition.options)
    )
    studies = [Study(corrections=corrections), *(Study(texts=(t,)) for t in EXAMPLES.values())]
    for study in studies:
        case, _ = build_case(study)
        assert set(list_strings(case)) - set(list_strings(prepare_case(case))) == set()
