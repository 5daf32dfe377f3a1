import json
from pathlib import Path

from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import load_case, save_case
from thyroboard.cases.schema import Case
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text


def test_list_show_export_import_and_pdf(run, monkeypatch, tmp_path):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path / "first"))
    result = record_study(
        "report", Study(texts=(Text("Name: Jo Doe\nNo grooves. Bethesda II."),))
    ).result
    case = save_case(Case(label="Ours\x1b[2J", nodules={"a": {"results": {"r": result}}}))
    shown = run("case", "show", case.id).stdout
    assert "FNA report: Bethesda II" in shown
    assert "Histology: missing" in shown
    assert "\x1b" not in shown
    assert "Name: ██ ███" in run("case", "export", case.id, "a.thyrocase").stderr

    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path / "second"))
    assert run("case", "list", "--json").stdout == ""
    assert run("case", "show", case.id).exit_code == 1
    assert run("case", "import", "a.thyrocase").stdout.strip() == case.id
    listed = json.loads(run("case", "list", "--json").stdout)
    assert (listed["id"], listed["label"]) == (case.id, case.label)
    run("case", "pdf", case.id, "a.pdf")
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")


def test_every_command_masks_unless_told_not_to(run, monkeypatch, tmp_path):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    case = save_case(
        Case(
            label="Rose, repeat",
            question="Surname: Rose",
            decisions={"a": {"text": "Tell Okafor; tulip"}},
        )
    )
    for arguments in (["list"], ["list", "--json"], ["show", case.id], ["show", case.id, "--json"]):
        output = run("case", *arguments).stdout
        assert "repeat" in output
        assert "Rose" not in output
        assert "Okafor" not in output
        assert "Rose" in run("case", *arguments, "--no-mask").stdout
    preview = run("case", "export", case.id, "a.thyrocase", "--mask-name", "Tulip").stderr
    assert "Decision: Tell ██████; █████" in preview
    assert load_case(case.id) == case
