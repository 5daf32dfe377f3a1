"""Windows' rules for open files, encodings and file names, simulated on any system."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.slide_files import write_slide
from thyroboard import paths, registry
from thyroboard.io import files, studies
from thyroboard.io.slides import open_slide
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study

RGB = np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8)


def raise_if_open(path):
    if any(Path(file.path).is_relative_to(path) for file in psutil.Process().open_files()):
        raise PermissionError(13, "The file is in use", str(path))


@pytest.fixture
def slide_path(tmp_path):
    (tmp_path / "draft").mkdir()
    write_slide(path := tmp_path / "draft" / "upload.svs", RGB, (512, 512))
    open_slide(path)
    with pytest.raises(PermissionError):
        raise_if_open(path)
    return path


def test_an_open_slide_is_closed_to_be_replaced(slide_path, monkeypatch):
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda a, b: raise_if_open(b) or replace(a, b))
    paths.write_atomically(slide_path, b"new")
    assert slide_path.read_bytes() == b"new"


def test_an_open_slide_is_closed_to_be_deleted(slide_path, monkeypatch):
    rmtree = shutil.rmtree
    monkeypatch.setattr(shutil, "rmtree", lambda path: raise_if_open(path) or rmtree(path))
    paths.delete_directory(slide_path.parent)
    assert not slide_path.parent.exists()


def test_a_lasting_permission_error_is_raised(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "_RETRY_DELAYS_S", (0,))
    with (tmp_path / "held").open("w"), pytest.raises(PermissionError):
        paths.retry_while_in_use(raise_if_open, tmp_path / "held")


def test_a_drafts_pixels_are_not_mapped_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(studies, "IS_WINDOWS", True)
    studies.save_study(Study((Source.from_rgb(RGB, "field"),)), tmp_path)
    (source,) = studies.load_study(tmp_path).sources
    np.testing.assert_array_equal(source.rgb, RGB)
    assert not isinstance(source.rgb, np.memmap)


def test_a_files_version_has_its_modification_time_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "IS_WINDOWS", True)
    (path := tmp_path / "scan.png").write_bytes(b"12")
    os.utime(path, ns=(0, 10**9))
    assert files.get_file_version(path) == (str(path), 2, 10**9)


@pytest.mark.parametrize("name", ["AUX", "con", "COM1"])
def test_a_model_file_gets_no_reserved_name(name, tmp_path):
    with paths.use_home(tmp_path):
        assert registry.find_free_model_path(name).name == f"{name.lower()}-2.thyromodel"


def test_redirected_output_is_utf8_whatever_the_code_page(tmp_path):
    (tmp_path / "Łódź.txt").write_text("Thyroid FNA. Rare grooves.")
    output = subprocess.check_output(
        [sys.executable, "-m", "thyroboard", "report", tmp_path / "Łódź.txt"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert "Łódź.txt" in output.decode()
