import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely

from tests.images import encode_image
from thyroboard import histology, nuclei
from thyroboard.io.images import encode_labels, read_image, read_labels
from thyroboard.schema.source import resample_image


def save_image(path, rgb, format="PNG"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(encode_image(rgb, format))


def parse_results(outcome):
    return [json.loads(line) for line in outcome.stdout.splitlines()]


@pytest.mark.parametrize("zoom", [1, 0.5])
def test_files_and_json_agree_with_python(run, florid, zoom):
    rgb, mpp = resample_image(florid.source.rgb, zoom), 0.25 / zoom
    save_image("a.png", rgb)
    (result,) = parse_results(run("histology", "a.png", "--mpp", mpp, "--json", "--out", "out"))
    assert result == json.loads(histology.assess("a.png", mpp).model_dump_json())
    labels, table = (
        read_labels("out/a.nuclei.png"),
        pd.read_csv("out/a.nuclei.csv", index_col="label"),
    )
    np.testing.assert_array_equal(labels, nuclei.segment(rgb, mpp))
    assert list(np.unique(labels)[1:]) == list(table.index)
    assert table["kept"].sum() == result["measurements"]["nuclei_kept"]
    assert table["area_um2"][table["kept"]].mean() == pytest.approx(
        result["measurements"]["area_um2_mean"]
    )
    assert read_image("out/a.overlay.png").rgb.shape == rgb.shape
    features = json.loads(Path("out/a.nuclei.geojson").read_text())["features"]
    polygons = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert shapely.is_valid(polygons).all()
    np.testing.assert_allclose(shapely.area(polygons), table["area_px"], rtol=0.05)
    np.testing.assert_allclose(shapely.get_x(shapely.centroid(polygons)), table["x_px"], atol=0.2)


def test_a_bad_file_is_one_line_and_the_rest_go_on(run, bland):
    save_image("in/a/x.PNG", bland.source.rgb)
    save_image("in/b/x.png", np.full((80, 80, 3), 240, np.uint8))
    save_image("in/b/x.bmp", bland.source.rgb, "BMP")
    Path("in/b/empty.jpg").touch()
    outcome = run("histology", "in", "missing.png", "--json", "--out", "out")
    assert outcome.exit_code == 1
    assert [result["status"] for result in parse_results(outcome)] == [
        "assessed",
        "assessed",
        "cannot_assess",
    ]
    assert [line.split(":")[0] for line in outcome.stderr.splitlines()] == [
        "in/b/empty.jpg",
        "missing.png",
    ]
    tables = {str(path.relative_to("out/in")) for path in Path("out").rglob("*.nuclei.csv")}
    assert tables == {"a/x.nuclei.csv", "b/x.png.nuclei.csv", "b/x.bmp.nuclei.csv"}


def test_pool_and_control(run, bland, florid):
    save_image("normal.png", bland.source.rgb)
    save_image("t/1.png", np.fliplr(bland.source.rgb))
    save_image("t/2.png", florid.source.rgb)
    (result,) = parse_results(
        run("histology", "t", "--pool", "--control", "normal.png", "--same-zoom", "--json")
    )
    assert [field["measurements"]["nuclear_score"] for field in result["fields"]] == [0, 3]
    assert "PTC-like" in run("histology", "t", "--pool").stdout
    assert run("histology", "t", "--control", "missing.png").exit_code == 1


def test_supplied_labels_are_measured_as_given(run, bland):
    save_image("a.png", bland.source.rgb)
    Path("labels.png").write_bytes(encode_labels(bland.labels)[1])
    run("histology", "a.png", "--nuclei", "labels.png", "--mpp", 0.4, "--out", ".")
    expected = nuclei.measure(bland.source.rgb, bland.labels, 0.4).iloc[:, :27]
    np.testing.assert_allclose(
        pd.read_csv("a.nuclei.csv")[expected.columns], expected, rtol=1e-4, atol=1e-6
    )


@pytest.mark.parametrize(
    "call", [["--mpp", "0"], ["--mpp", "nan"], ["b.png", "--nuclei", "l.png"], ["--what"]]
)
def test_wrong_calls_exit_2(run, call):
    assert run("histology", "a.png", *call).exit_code == 2
