import json

import cv2
import pytest
from typer.testing import CliRunner

from tests.laboratory.library import read_home, save_nodules
from thyroboard import laboratory
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import delete_case
from thyroboard.cli.main import app
from thyroboard.errors import InputError
from thyroboard.io.images import encode_png, read_image
from thyroboard.laboratory.lookup import build_result_query, find_nearest_images
from thyroboard.laboratory.references import get_index_path, list_references
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study


def crop_field(field, left_px, generated=True):
    rgb = field.source.rgb[:448, left_px : left_px + 448]
    return Source.from_rgb(rgb, "field", field.source.scale, generated=generated)


def write_image(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_png(source.rgb, source.mpp, generated=source.generated))
    return path


def run_command(*arguments):
    return CliRunner().invoke(app, ["laboratory", *map(str, arguments)])


def test_saved_cases_find_each_other_but_not_themselves(bland, florid, empty_home):
    def save_field(label, diagnosis, source):
        return save_nodules(label, (diagnosis, [record_study("histology", Study((source,)))]))

    cases = [
        save_field("Query", "PTC", crop_field(florid, 0)),
        save_field("Copy", "PTC", crop_field(florid, 0)),
        save_field("Far", "FA", crop_field(bland, 0)),
        save_field("Near", "NIFTP", crop_field(florid, 200)),
        save_field("Undiagnosed", "", crop_field(florid, 100)),
        save_field("Real", "PTC", crop_field(florid, 50, generated=False)),
    ]
    query = build_result_query(cases[0].nodules["n0"].results["r0"])
    found = find_nearest_images(query, cases[0].id)
    assert [(one.case_id, one.diagnosis) for one in found] == [
        ("id-near", "NIFTP"),
        ("id-far", "follicular adenoma"),
    ]
    assert read_image(found[0].jpeg).rgb.ndim == 3
    for case in cases:
        delete_case(case.id)
    assert b"id-near" not in read_home(empty_home)
    assert query.vector.tobytes()[:64] not in read_home(empty_home)
    assert find_nearest_images(query) == []


def test_a_reference_directory_is_indexed_once_and_follows_its_files(bland, florid, tmp_path):
    directory = tmp_path / "teaching set"
    near = write_image(directory / "PTC" / "1.png", crop_field(florid, 200))
    far = write_image(directory / "Adenoma" / "1.png", crop_field(bland, 0))
    write_image(directory / "PTC" / "real.png", crop_field(florid, 50, generated=False))
    (directory / "PTC" / "broken.png").write_bytes(b"no image")
    outcome = run_command("index", directory, "--json")
    assert (outcome.exit_code, json.loads(outcome.stdout)["image_count"]) == (1, 3)
    assert outcome.stderr.count("PTC/broken.png") == 1
    assert laboratory.index_reference_directory(directory).embedded_count == 0

    query = write_image(tmp_path / "query.png", crop_field(florid, 0))
    lines = run_command("similar", query, "--json").stdout.splitlines()
    assert [json.loads(line)["file"] for line in lines] == [str(near), str(far)]
    far.unlink()
    assert laboratory.index_reference_directory(directory)[:2] == (2, 0)
    assert [one.diagnosis for one in laboratory.find_similar_images(query)] == ["PTC"]

    get_index_path(directory).write_bytes(b"damaged" * 1000)
    assert laboratory.find_similar_images(query) == list_references() == []
    assert laboratory.index_reference_directory(directory)[:2] == (2, 2)
    assert run_command("index", directory, "--remove").exit_code == 0
    assert (list_references(), near.exists()) == ([], True)


def test_a_directory_that_cannot_be_indexed_names_the_cause(bland, tmp_path):
    with pytest.raises(InputError, match="no such directory"):
        laboratory.index_reference_directory(tmp_path / "missing")
    write_image(tmp_path / "flat" / "1.png", crop_field(bland, 0))
    with pytest.raises(InputError, match="one subfolder a diagnosis"):
        laboratory.index_reference_directory(tmp_path / "flat")
    (tmp_path / "flat" / "labels.csv").write_text("file,diagnosis\n2.png,PTC\n")
    with pytest.raises(InputError, match=r"2\.png: There is no such file"):
        laboratory.index_reference_directory(tmp_path / "flat")
    assert list_references() == []


@pytest.mark.figures
def test_a_real_field_is_found_when_mirrored_and_enlarged_without_a_scale(shared):
    directory = shared / "histology" / "teaching-fields"
    laboratory.index_reference_directory(directory)
    rgb = cv2.resize(read_image(directory / "ptc_2.jpg").rgb[:, ::-1], None, fx=1.5, fy=1.5)
    assert laboratory.find_similar_images(rgb)[0].file.name == "ptc_2.jpg"


@pytest.mark.figures
def test_real_ptc_is_nearer_to_ptc_than_to_normal_tissue_of_the_same_colour(shared, tmp_path):
    directory = shared / "histology" / "teaching-fields"
    for diagnosis, name in (("PTC", "ptc_2.jpg"), ("normal", "normal_1.png")):
        write_image(tmp_path / "set" / diagnosis / "1.png", read_image(directory / name))
    laboratory.index_reference_directory(tmp_path / "set")
    assert laboratory.find_similar_images(directory / "ptc_1.jpg")[0].diagnosis == "PTC"
