"""The manual's commands and code run as they are written."""

import io
import re
import shlex
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import shapely
from typer.testing import CliRunner

from tests.cli.test_report import write_pdf
from tests.slide_files import encode_qupath, write_slide
from tests.ultrasound.scans import encode_dicom
from thyroboard.cli.main import app
from thyroboard.io.images import encode_png
from thyroboard.paths import APP_DIRECTORY
from thyroboard.synthetic.ultrasound import Lesion, generate_scan

PAGES = {
    page: page.read_text()
    for page in (APP_DIRECTORY / "README.md", *APP_DIRECTORY.glob("docs/**/*.md"))
}


def find_code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", "\n".join(PAGES.values()), re.M | re.S)


@pytest.fixture
def examples(tmp_path, monkeypatch, bland, florid, smear):
    """Change to a directory that has each file that the manual names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path / "home"))
    images = {
        ("field.png", "a.png", "b.png"): florid.source.rgb,
        ("normal.png",): bland.source.rgb,
        ("smears/1.png", "c.png", "d.png"): smear.source.rgb[:500, :600],
    }
    Path("smears").mkdir()
    for names, rgb in images.items():
        for name in names:
            Path(name).write_bytes(encode_png(rgb, 0.25))
    Path("scan.dcm").write_bytes(encode_dicom(generate_scan(Lesion())[0].rgb[..., 0]))
    write_pdf("fna.pdf", "MICROSCOPY: Sheets of cells with grooves. DIAGNOSIS: Bethesda V.")
    for name in ("section.svs", "smear.mrxs", "archive/1.svs"):
        write_slide(Path(name), florid.source.rgb, (512, 512))
    Path("outlines.geojson").write_bytes(encode_qupath(("Tumor", shapely.box(0, 0, 500, 500))))
    return florid.source.rgb


def test_the_commands(examples, cohort_zip):
    with zipfile.ZipFile(io.BytesIO(cohort_zip)) as archive:
        archive.extractall(members=[name for name in archive.namelist() if name.endswith("/1.png")])
    Path("study").rename("cohort")
    calls = ["not PTC-like", "PTC-like"] * 6
    table = pd.DataFrame(
        {"patient": [f"Surname{n}" for n in range(12)], "A": calls, "B": sorted(calls)}
    )
    table.to_excel("readers.xlsx", index=False)
    lines = [line for block in find_code_blocks("sh") for line in block.splitlines()]
    # A cluster has a test of its own.
    commands = [
        line for line in lines if line.startswith("thyroboard ") and "--scheduler" not in line
    ]
    assert len(commands) >= 9
    for command in commands:
        outcome = CliRunner().invoke(
            app, shlex.split(command, comments=True)[1:], catch_exceptions=False
        )
        assert outcome.exit_code == 0, (command, outcome.output)


def test_the_python(examples):
    names = {"rgb": examples}
    for block in find_code_blocks("python"):
        exec(block, names)
    assert names["assessment"].predictions[0].answer == "PTC-like"


def test_the_synopsis_names_only_real_options():
    for command, rest in re.findall(
        r"^thyroboard (\w+) (.*)", PAGES[APP_DIRECTORY / "docs/interfaces.md"], re.M
    ):
        shown = CliRunner().invoke(app, [command, "--help"]).output
        assert set(re.findall(r"--[\w-]+", rest)) <= set(re.findall(r"--[\w-]+", shown)), command


def test_the_links_lead_somewhere():
    for page, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if heading:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], (
                    heading
                )
