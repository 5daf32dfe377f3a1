"""A usual and a tenfold input for each feature. Each `draw` is one that no cache has seen."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.slides import load_real_fields
from benchmarks.timing import DATA
from scripts.segmenter_training.datasets import load_smears
from thyroboard.io.images import encode_png, read_image
from thyroboard.schema.source import Box, resample_image
from thyroboard.synthetic.histology import tile_mirrored, write_pyramid

_REPORT = "Sheets of cells with rare grooves but no pseudoinclusions. Colloid is scant. "
Write = Callable[[Path, int, int], Path]  # into a folder: at this multiple of the size, this draw


class Feature(NamedTuple):
    usual: str
    write: Write
    command: tuple[str, ...]
    python: str  # an expression in `file`
    page: str | None
    shows: str = ".st-key-result h2"  # once the page has the answer


def _write_tiled(rgb: np.ndarray, mpp: float | None, path: Path, times: int, draw: int) -> Path:
    width, height = (round(side * times**0.5) for side in (1916, 1053))
    path.write_bytes(encode_png(tile_mirrored(rgb, Box(draw, 0, width + draw, height)), mpp))
    return path


def write_section(directory: Path, times: int, draw: int) -> Path:
    return _write_tiled(load_real_fields()[9], 0.25, directory / "section.png", times, draw)


def write_smear(directory: Path, times: int, draw: int) -> Path:
    field = load_smears(DATA / "cytology", "test")[2]
    return _write_tiled(field.rgb, field.mpp, directory / "smear.png", times, draw)


def write_scan(directory: Path, times: int, draw: int) -> Path:
    rgb = read_image(sorted((DATA / "ultrasound/ddti").glob("*.jpg"))[42 + draw]).rgb
    (path := directory / "scan.png").write_bytes(encode_png(resample_image(rgb, times**0.5)))
    return path


def write_report(directory: Path, times: int, draw: int) -> Path:
    text = f"MICROSCOPY: {_REPORT * 12 * times}\nDIAGNOSIS: Bethesda III. Slide {draw}."
    (path := directory / "report.txt").write_text(text)
    return path


def write_slide(directory: Path, times: int, draw: int) -> Path:
    rgb, size = load_real_fields()[draw], (2048, 1536) if times == 1 else (6144, 5120)
    write_pyramid(path := directory / "slide.tif", lambda box: tile_mirrored(rgb, box), size, 0.25)
    return path


def write_cohort_table(directory: Path, times: int, draw: int) -> Path:
    values = np.random.default_rng(draw).normal(size=(100 * times, 20))
    table = pd.DataFrame(values).add_prefix("marker ")
    diagnoses = np.where(values[:, :3].sum(axis=1) > 0, "malignant", "benign")
    table.assign(diagnosis=diagnoses).to_csv(path := directory / "cohort.csv", index=False)
    return path


def write_ratings(directory: Path, times: int, draw: int) -> Path:
    calls = np.random.default_rng(draw).choice(["PTC-like", "not PTC-like"], (100 * times, 10))
    pd.DataFrame(calls).add_prefix("reader ").to_csv(
        path := directory / "ratings.csv", index_label="case"
    )
    return path


FEATURES = {
    "H&E field": Feature(
        "1916×1053", write_section, ("histology",), "histology.assess(file)", "histology"
    ),
    "smear field": Feature(
        "1916×1053", write_smear, ("cytology",), "cytology.assess(file)", "cytology"
    ),
    "ultrasound": Feature(
        "560×360",
        write_scan,
        ("ultrasound",),
        "ultrasound.assess(file)",
        "ultrasound",
        "text=of surroundings",
    ),
    "report": Feature(
        "150 words",
        write_report,
        ("report",),
        "reports.assess(file.read_text())",
        "report",
        ".st-key-category h2",
    ),
    "slide": Feature(
        "3 million pixels",
        write_slide,
        ("histology",),
        "histology.assess_slide(file)",
        "slide",
        "text=From all",
    ),
    "training": Feature("100 × 20", write_cohort_table, ("train", "table"), "", None),
    "agreement": Feature("100 × 10", write_ratings, ("agreement",), "", "agreement", "text=Fleiss"),
}
