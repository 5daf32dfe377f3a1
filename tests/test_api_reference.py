"""The public API's docstrings and docs/api.md describe the code as it is."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

from scripts.build_api_reference import (
    REFERENCE_FILE,
    get_parameters,
    list_public_objects,
    parse_entries,
    render_reference,
    split_sections,
)
from thyroboard import nuclei
from thyroboard.io.images import encode_png
from thyroboard.synthetic.ultrasound import Lesion, generate_scan

PUBLIC_OBJECTS = list_public_objects()
FUNCTIONS_WITHOUT_ERRORS = ("probing.list_bundled_cards", "ultrasound.find_counterfactuals")


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_the_docstring_covers_every_parameter_the_result_and_the_errors(name):
    function = PUBLIC_OBJECTS[name]
    sections = split_sections(inspect.getdoc(function))
    documented = [
        term.partition(" : ")[0] for term in parse_entries(sections.get("Parameters", ""))
    ]
    assert documented == list(get_parameters(function))
    assert name in FUNCTIONS_WITHOUT_ERRORS or parse_entries(sections["Raises"])
    assert inspect.isclass(function) or parse_entries(sections["Returns"])


def test_the_reference_matches_the_docstrings():
    actual = REFERENCE_FILE.read_text("utf-8")
    assert actual == render_reference(), "Run `python -m scripts.build_api_reference`."


@pytest.mark.parametrize("mpp", [0.25, None])
def test_the_reference_lists_the_columns_of_the_nuclei_table(mpp):
    section = REFERENCE_FILE.read_text("utf-8").partition("## Columns of nuclei.measure")[2]
    expected = []
    for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE):
        with_scale, _, without_scale = cell.partition(" or ")
        expected += re.findall(r"`(\w+)`", with_scale if mpp else without_scale or with_scale)
    table = nuclei.measure(np.zeros((9, 9, 3), np.uint8), np.ones((9, 9), int), mpp)
    assert [table.index.name, *table.columns] == expected


def test_the_examples_give_the_documented_output(tmp_path, monkeypatch, bland, florid, smear):
    monkeypatch.chdir(tmp_path)
    images = {
        "field.png": florid.source.rgb,
        "normal.png": bland.source.rgb,
        "smear.png": smear.source.rgb[:500, :600],
        "scan.png": generate_scan(Lesion(seed=2))[0].rgb,
    }
    for filename, rgb in images.items():
        Path(filename).write_bytes(encode_png(rgb, 0.25))
    source = "\n\n".join(map(inspect.getdoc, PUBLIC_OBJECTS.values()))
    examples = doctest.DocTestParser().get_doctest(source, {}, "public API", None, 0)
    results = doctest.DocTestRunner().run(examples)
    assert results.attempted
    assert not results.failed
