"""Internal errors, unreadable models and unwritable homes."""

import io
import json
import zipfile
from pathlib import Path

import pytest

from thyroboard.errors import InputError
from thyroboard.registry import (
    delete_model,
    find_free_model_path,
    find_model,
    find_unreadable_models,
)


def raise_key_error(*_arguments, **_options):
    raise KeyError("Surname")


@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        ("thyroboard.cli.batch._assess_unless_done", ["report", "report.txt"]),
        ("thyroboard.cases.search.search_cases", ["case", "list"]),
    ],
)
def test_only_debug_prints_the_traceback(run, monkeypatch, target, arguments):
    Path("report.txt").write_text("No grooves.")
    monkeypatch.setattr(target, raise_key_error)
    for result in (run("--debug", *arguments), run(*arguments, "--debug")):
        assert (result.exit_code, result.stderr.count("in raise_key_error")) == (1, 1)
    result = run(*arguments)
    assert (result.exit_code, "(KeyError). Add --debug" in result.stderr) == (1, True)
    assert "Surname" not in result.output


def test_an_unwritable_home_allows_assessing_and_explains_the_rest(run, monkeypatch, tmp_path):
    Path("report.txt").write_text("No grooves.")
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path / "report.txt" / "home"))
    assert run("report", "report.txt").exit_code == run("models").exit_code == 0
    result = run("case", "check")
    assert (result.exit_code, "set THYROBOARD_HOME" in result.stderr) == (1, True)


def test_unreadable_models_are_named_and_can_be_deleted(run, monkeypatch, tmp_path):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    newer = io.BytesIO()
    with zipfile.ZipFile(newer, "w") as archive:
        archive.writestr("card.json", json.dumps({"format": 99}))
    find_free_model_path("Newer").write_bytes(newer.getvalue())
    find_free_model_path("Cut off").write_bytes(newer.getvalue()[:40])
    result = run("models")
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 2)
    for name, reason in (("newer", "newer Thyroboard"), ("Cut off", "damaged")):
        with pytest.raises(InputError, match=reason):
            find_model(name)
    for path in find_unreadable_models():
        delete_model(path)
    assert run("models").exit_code == 0
