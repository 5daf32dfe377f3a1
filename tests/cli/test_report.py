import json
import subprocess
import sys
import textwrap
from pathlib import Path

import docx
import fpdf
import pandas as pd
import pytest

from thyroboard import reports
from thyroboard.synthetic.reports import EXAMPLES

REPORT = EXAMPLES["Two nodules"].content


def summarize_results(result):
    return result["measurements"]["bethesda"], [(f["name"], f["state"]) for f in result["findings"]]


def write_pdf(name, text):
    document = fpdf.FPDF()
    document.add_page()
    document.set_font("helvetica")
    document.multi_cell(120, text=text)
    document.output(name)


def test_every_kind_of_file_gives_pythons_result(run):
    Path("in").mkdir()
    Path("in/a.txt").write_text(REPORT, "utf-16")
    write_pdf("in/b.pdf", REPORT)
    document = docx.Document()
    for section in REPORT.split("\n\n"):
        for cell, text in zip(
            document.add_table(1, 2).rows[0].cells, section.split(":\n"), strict=True
        ):
            cell.text = text
    document.save("in/c.docx")
    pd.DataFrame({"id": [7], "Befund": [REPORT]}).to_csv("in/d.csv", sep=";", index=False)
    pd.DataFrame({"id": [7], "Befund": [REPORT]}).to_excel("in/e.xlsx", index=False)
    outcome = run("report", "in", "-", "--json", input=textwrap.indent(REPORT, "  "))
    expected = [summarize_results(assessment.model_dump()) for assessment in reports.assess(REPORT)]
    assert [
        summarize_results(json.loads(line)) for line in outcome.stdout.splitlines()
    ] == expected * 6
    assert "Likelihood ratio for classic PTC" in run("report", "in/a.txt").stdout


def test_unreadable_files_are_each_one_clear_line(run):
    write_pdf("scan.pdf", "")
    Path("cut.docx").write_bytes(b"PK\x03\x04")
    Path("empty.txt").touch()
    Path("long.txt").write_text("grooves " * 70_000)
    outcome = run("report", "scan.pdf", "cut.docx", "empty.txt", "long.txt")
    assert outcome.exit_code == 1
    assert all(
        words in line
        for words, line in zip(
            ("text layer", "damaged", "empty", "limit"), outcome.stderr.splitlines(), strict=True
        )
    )


def test_a_formula_stays_text_in_the_exports(run):
    Path("=cmd.txt").write_text('=HYPERLINK("x") <b>Thyroid</b> grooves')
    run("report", "=cmd.txt", "--out", "out")
    assert pd.read_csv("out/=cmd.findings.csv").loc[0, ["report", "words"]].tolist() == [
        "'=cmd.txt",
        "grooves",
    ]


@pytest.mark.figures
def test_maleki_svm_trains_from_a_table_and_predicts(run):
    run("examples", "reports", "r.csv", "--count", 24)
    trained = json.loads(
        run("train", "maleki-svm", "r.csv", "--out", "m", "--preset", "published", "--json").stdout
    )
    assert (trained["basis"], trained["classes"]) == ("generated", ["NIFTP", "classic PTC"])
    assert "one_finding_accuracy" in trained["metrics"]
    assert json.loads(run("evaluate", "m", "r.csv", "--json").stdout)["cases"] == 24
    lines = run("report", "r.csv", "--model", "m", "--json").stdout.splitlines()
    assert sum(bool(json.loads(line)["predictions"][0]["probabilities"]) for line in lines) >= 20


def test_reading_a_report_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "thyroboard", "report", "-"]
    done = subprocess.run(command, input="grooves", text=True, capture_output=True, check=True)
    imported = set(done.stderr.split())
    assert "thyroboard.reports.mentions" in imported
    assert not {"numpy", "pandas"} & imported


def test_every_file_in_a_directory_gets_a_row(run):
    Path("in").mkdir()
    Path("in/FNA.results.txt").write_text("Grooves.")
    Path("in/a.rtf").write_text(r"{\rtf1 Grooves.}")
    Path("in/b.doc").write_bytes(b"\xd0\xcf\x11\xe0")
    Path("in/c.odt").write_text("Grooves.")
    for _ in range(2):  # a rerun ignores the first run's outputs
        outcome = run("report", "in", "--out", "in/out")
        table = pd.read_csv("in/out/report.results.csv", index_col="file")
        assert table["status"].to_dict() == {
            "in/FNA.results.txt": "assessed",
            "in/a.rtf": "assessed",
            "in/b.doc": "failed",
            "in/c.odt": "skipped",
        }
    assert "does not end in" in table.loc["in/c.odt", "reason"]
    assert "c.odt: Skipped" in outcome.stderr
    Path("in/b.doc").unlink()
    assert run("report", "in").exit_code == 1
