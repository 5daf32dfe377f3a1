import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.ultrasound.scans import draw_scan, encode_dicom
from thyroboard.synthetic.ultrasound import Lesion, generate_scan

DESCRIPTORS = (
    "--composition Solid --echogenicity very_hypoechoic --shape wider-than-tall --foci none"
)


def test_from_dicom_to_outline_correction_and_shap(run):
    grey, mask = draw_scan()
    Path("IM1").write_bytes(encode_dicom(grey))
    Image.fromarray(mask).save("m.png")
    for hint, slack_mm in (([], 3), (["--mask", "m.png"], 0.3)):
        result = json.loads(run("ultrasound", "IM1", "--json", "--out", "out", *hint).stdout)
        assert result["measurements"]["longest_diameter_mm"] == pytest.approx(22, abs=slack_mm)
    why = result["predictions"][0]["explanation"]
    assert why["base"] + sum(why["contributions"].values()) == pytest.approx(why["output"])
    assert Image.open("out/IM1.mask.png").size == grey.shape[::-1]
    assert run("ultrasound", "IM1", "--box", "1,2,x").exit_code == 2


def test_tirads(run):
    result = json.loads(
        run(
            "tirads", *DESCRIPTORS.split(), "--margin", "lobulated", "--size-mm", "10", "--json"
        ).stdout
    )
    expected = {"acr_points": 7, "acr_advice": "fna", "eu_advice": "follow-up"}
    assert expected.items() <= result["measurements"].items()
    assert "disagree" in result["remarks"][-1]
    assert run("tirads", *DESCRIPTORS.split(), "--margin", "fuzzy").exit_code == 2


def test_an_image_needs_no_slow_import(tmp_path):
    source, mask = generate_scan(Lesion())
    Image.fromarray(source.rgb).save(path := tmp_path / "scan.png")
    Image.fromarray(mask > 0).save(mask_path := tmp_path / "mask.png")
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['scipy', 'numba', 'shap', 'pydicom']))\n"
        "from thyroboard.cli.main import app; app()"
    )
    command = [sys.executable, "-c", script, "ultrasound", path, "--mask", mask_path, "--json"]
    assert json.loads(subprocess.check_output(command))["status"] == "assessed"
