import csv
import io
import zipfile
from pathlib import Path

import pytest

from tests import tables
from thyroboard.io.images import encode_png, read_image
from thyroboard.synthetic.canvas import Atypia
from thyroboard.synthetic.cytology import Smear, generate_smear
from thyroboard.synthetic.histology import Tissue, generate_field, write_example
from thyroboard.training.trainer import train_tabular_model

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fail a real-data test that is skipped although ../shared is present."""
    report = yield
    is_skipped = report.skipped and not hasattr(report, "wasxfail")
    if is_skipped and "shared" in item.fixturenames and SHARED.parent.is_dir():
        report.outcome = "failed"
        report.longrepr = (
            f"A real-data test was skipped although ../shared exists: {report.longrepr}"
        )
    return report


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """No test touches the user's own files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THYROBOARD_HOME", str(directory := tmp_path_factory.mktemp("home")))
        yield directory


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("The real data in ../shared is missing.")
    return SHARED


@pytest.fixture(scope="session")
def thyroid_tiles(shared):
    """Real thyroid tiles as RGB, by what the manifest says that they show."""
    directory, tiles = shared / "histology" / "thyroid-tiles", {}
    for row in csv.DictReader((directory / "manifest.csv").read_text().splitlines()):
        tiles.setdefault(row["shows"], []).append(read_image(directory / row["file"]).rgb)
    return tiles


@pytest.fixture(scope="session")
def bland():
    return generate_field(Tissue(Atypia(), 704, 576, seed=11), "bland")


@pytest.fixture(scope="session")
def florid():
    return generate_field(Tissue(Atypia(1, 1.25, 1), 704, 576, seed=12), "florid")


@pytest.fixture(scope="session")
def smear():
    return generate_smear(Smear("pap", 0.8, 0.28, 0.03, 1200, 960, seed=21), "smear")


@pytest.fixture(scope="session")
def example_slide(tmp_path_factory):
    write_example(path := tmp_path_factory.mktemp("slide") / "example.tif")
    return path


@pytest.fixture(scope="session")
def clinic_model(tmp_path_factory):
    dataset = tables.build_table_dataset(
        tables.generate_clinic_table(), tmp_path_factory.mktemp("clinic")
    )
    return train_tabular_model(dataset, tables.RECIPE, "Clinic", "baseline")


@pytest.fixture(scope="session")
def cohort_zip():
    """Twelve generated patients in Böhland's diagnoses, and one file that is no image."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for number in range(12):
            diagnosis, level = [("adenoma", 0.05), ("ptc", 0.9)][number % 2]
            field = generate_field(
                Tissue(Atypia(*[level + number / 130] * 3), 512, 448, seed=100 + number)
            )
            archive.writestr(
                f"study/{diagnosis}/Surname{number}/1.png", encode_png(field.source.rgb, 0.25)
            )
        archive.writestr("study/ptc/Surname1/2.png", b"not a picture")
        archive.writestr("__MACOSX/study/ptc/._1.png", b"")
    return packed.getvalue()
