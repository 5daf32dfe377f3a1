"""Slides in cases and in cohorts."""

import io
import zipfile

import numpy as np
import shapely

from tests.slide_files import encode_qupath, write_slide
from thyroboard.cases.archive import export_case
from thyroboard.cases.pdf import render_cases_pdf
from thyroboard.cases.recording import record_slide
from thyroboard.cases.repository import delete_case, save_case
from thyroboard.cases.schema import Case
from thyroboard.histology.api import SLIDE_METHOD, analyze_slide
from thyroboard.microscopy.scanning import scan_file
from thyroboard.registry import find_recipe
from thyroboard.training.dataset import build_dataset, load_review


def test_a_case_refers_to_its_slide_and_an_export_does_not_name_it(tmp_path, florid):
    path = write_slide(tmp_path / "Surname.tif", florid.source.rgb)
    result, files = record_slide(analyze_slide(scan_file(path, SLIDE_METHOD)))
    case = Case(label="With a slide")
    case = save_case(case.with_results(next(iter(case.nodules)), {"a": result}), files)
    assert (result.slide.path, result.summary.answer) == (str(path), "PTC-like nuclei")
    path.unlink()
    assert render_cases_pdf([case]).startswith(b"%PDF")
    assert b"Surname" not in zipfile.ZipFile(io.BytesIO(export_case(case))).read("case.json")
    delete_case(case.id)


def test_a_cohorts_slide_is_one_case_measured_in_its_tumour(tmp_path, bland, florid):
    rgb = np.hstack([np.tile(f.source.rgb, (2, 2, 1))[:1024, :1024] for f in (bland, florid)])
    write_slide(tmp_path / "ptc/half.tif", rgb, (2048, 1024))
    (tmp_path / "ptc/half.geojson").write_bytes(
        encode_qupath(("Tumor", shapely.box(1024, 0, 2048, 1024)))
    )
    write_slide(tmp_path / "adenoma/plain.tif", bland.source.rgb, (2048, 1024))
    (tmp_path / "adenoma/empty.svs").touch()
    recipe = find_recipe("bohland-features")
    review = load_review(tmp_path, recipe)
    assert review.left_out["name"].tolist() == ["adenoma/empty.svs"]
    assert review.entries.groupby("name")["group"].agg(["size", "nunique"]).values.tolist() == [
        [2, 1],
        [1, 1],
    ]
    plain, half = build_dataset(review, recipe).table["area_um2_mean"]
    assert half > 1.5 * plain
