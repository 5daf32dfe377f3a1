"""Whole outputs for fixed generated inputs, so that a refactoring cannot change them unnoticed.

After a change of behaviour that is meant, run with `THYROBOARD_UPDATE_GOLDEN=1` and read the diff.
The image tests run with `make figures`, because another processor can round a pixel differently.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from tests.slide_files import write_slide
from thyroboard import cytology, histology, reports, ultrasound
from thyroboard.cases.recording import record_study
from thyroboard.cytology.api import measure_study as measure_cytology_study
from thyroboard.cytology.api import validate_settings
from thyroboard.histology.api import measure_study as measure_histology_study
from thyroboard.registry import find_model, list_models
from thyroboard.schema.study import Study
from thyroboard.synthetic.reports import EXAMPLES
from thyroboard.synthetic.ultrasound import Lesion, generate_scan

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
SHAP_TOLERANCE = 0.03  # a trained model's contributions are sampled
DESCRIPTORS = ultrasound.Descriptors(
    composition="solid",
    echogenicity="hypoechoic",
    shape="taller-than-wide",
    margin="smooth",
    foci=("punctate",),
    size_mm=14,
)


def assert_close(actual, expected, path, tolerance=1e-4):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key, value in expected.items():
            is_sampled = key == "explanation" and expected.get("probabilities")
            assert_close(
                actual[key], value, f"{path}.{key}", SHAP_TOLERANCE if is_sampled else tolerance
            )
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, (one, value) in enumerate(zip(actual, expected, strict=True)):
            assert_close(one, value, f"{path}[{index}]", tolerance)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=5e-3, abs=tolerance), path
    else:
        assert actual == expected, path


def check_golden(name, outputs):
    text = json.dumps(outputs, default=lambda record: record.model_dump(mode="json"))
    actual = json.loads(text, parse_float=lambda number: float(f"{float(number):.6g}"))
    path = GOLDEN_DIRECTORY / f"{name}.json"
    if os.environ.get("THYROBOARD_UPDATE_GOLDEN"):
        path.write_text(json.dumps(actual, indent=1, ensure_ascii=False) + "\n", "utf-8")
    assert_close(actual, json.loads(path.read_text("utf-8")), name)


@pytest.mark.figures
def test_histology(bland, florid, tmp_path):
    models = [find_model(name) for name in ("generated-nuclei", "generated-tissue")]
    slide = write_slide(tmp_path / "a.tif", florid.source.rgb, (1024, 512), compression="zlib")
    outputs = {
        "assessment": histology.assess(florid.source, control=bland.source, model=models),
        "summary": record_study("histology", measure_histology_study(bland.source)).result.summary,
        "slide": histology.assess_slide(slide).predictions,
    }
    check_golden("histology", outputs)


@pytest.mark.figures
def test_cytology(smear):
    study = measure_cytology_study(smear.source, None, validate_settings("pap", 0))
    outputs = {
        "assessment": cytology.assess(smear.source, stain="pap"),
        "summary": record_study("cytology", study).result.summary,
    }
    check_golden("cytology", outputs)


@pytest.mark.figures
def test_ultrasound():
    source = generate_scan(Lesion(seed=2))[0]
    study = Study((source,), settings={"mm_per_px": 0.1, "descriptors": DESCRIPTORS.model_dump()})
    outputs = {
        "assessment": ultrasound.assess(source, 0.1, descriptors=DESCRIPTORS),
        "real": ultrasound.assess(np.array(source.rgb), box=(140, 110, 370, 270)).predictions,
        "summary": record_study("ultrasound", study).result.summary,
    }
    check_golden("ultrasound", outputs)


def test_reports():
    texts = list(EXAMPLES.values())
    outputs = {
        "assessments": [reports.assess(text) for text in texts],
        "summary": record_study("report", Study(texts=(texts[0],))).result.summary,
    }
    check_golden("reports", outputs)


def test_bundled_model_digests():
    bundled = {path.name: model.digest for path, model in list_models().items() if path.is_dir()}
    check_golden("digests", bundled)
