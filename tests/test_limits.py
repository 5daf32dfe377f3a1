"""Each limit in the manual, just past its edge: refused by name, and in little memory."""

import io
import os
import struct
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pypdf
import pytest
import shapely
import tifffile

from tests.slide_files import encode_qupath
from thyroboard import histology, reports
from thyroboard.agreement.ratings import read_ratings
from thyroboard.cases.archive import import_case
from thyroboard.errors import InputError
from thyroboard.estimators.serialization import load_any
from thyroboard.io.annotations import read_regions
from thyroboard.io.documents import read_reports
from thyroboard.io.files import (
    MAX_ANNOTATION_BYTES,
    MAX_BOXES,
    MAX_CASE_BYTES,
    MAX_CASE_INDEX_BYTES,
    MAX_CATEGORIES,
    MAX_COHORT_FILES,
    MAX_DOCUMENT_BYTES,
    MAX_FEATURES,
    MAX_FILE_BYTES,
    MAX_MODEL_BYTES,
    MAX_PDF_PAGES,
    MAX_READERS,
    MAX_REGIONS,
    MAX_REPORT_CHARACTERS,
    MAX_TABLE_CELLS,
    MAX_TRAINING_CASES,
    list_files,
    read_file,
)
from thyroboard.io.images import read_image
from thyroboard.io.slides import open_slide
from thyroboard.io.tables import read_table
from thyroboard.io.yolo import read_boxes
from thyroboard.registry import find_recipe
from thyroboard.schema.source import Source
from thyroboard.training.dataset import load_review

SLIDE = Source.from_rgb(np.zeros((9, 9, 3), np.uint8), "")


def build_oversized_zip(name, size):
    """A zip whose one member says that it unpacks to `size`."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"x")
    content = bytearray(packed.getvalue())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, size)
    return bytes(content)


def write_empty_tiff(path, width, height, tile_px):
    tiles = (b"" for _ in range(-(-width // tile_px) * -(-height // tile_px)))
    shape, tile = (height, width, 3), (tile_px,) * 2
    tifffile.imwrite(
        path, tiles, shape=shape, dtype="u1", tile=tile, compression="zlib", bigtiff=True
    )
    return path


def write_sparse_file(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def write_crowded_zip(path):
    for number in range(MAX_COHORT_FILES + 1):
        os.close(os.open(f"{path}/{number}", os.O_CREAT))
    return path


def build_long_pdf():
    writer = pypdf.PdfWriter()
    for _ in range(MAX_PDF_PAGES + 1):
        writer.add_blank_page(9, 9)
    writer.write(content := io.BytesIO())
    return content.getvalue()


def build_cohort_reader(path, rows, columns, classes=2):
    table = pd.DataFrame(np.arange(rows * columns).reshape(rows, columns)).add_prefix("x")
    table.assign(diagnosis=[f"kind {row % classes}" for row in range(rows)]).to_csv(
        path, index=False
    )
    return lambda: load_review(path, find_recipe("table"))


def build_ratings_reader(readers, categories):
    cells = [[f"kind {(row + r) % categories}" for r in range(readers)] for row in range(100)]
    table = pd.DataFrame(cells).add_prefix("reader ")
    return lambda: read_ratings(table.assign(case=[f"c{row}" for row in range(100)]))


def bind_arguments(function, *arguments):
    return lambda: function(*arguments)


def generate_pink_image(side_px):
    speckles = np.random.default_rng(0).integers(
        (200, 90, 170), (250, 130, 220), (5, 5, 3), np.uint8
    )
    return np.tile(speckles, (side_px // 5, side_px // 5, 1))


PAST_THE_EDGE = {
    "image": lambda at: bind_arguments(
        read_image, write_empty_tiff(at / "a.tif", 12_000, 10_001, 4096)
    ),
    "resampled image": lambda _: bind_arguments(histology.assess, generate_pink_image(4945), 0.8),
    "slide": lambda at: bind_arguments(
        open_slide, write_empty_tiff(at / "a.tif", 500_000, 400_001, 8192)
    ),
    "annotations": lambda _: bind_arguments(read_regions, bytes(MAX_ANNOTATION_BYTES + 1), SLIDE),
    "regions": lambda _: bind_arguments(
        read_regions,
        encode_qupath(*[("Tumor", shapely.box(0, 0, 5, 5))] * (MAX_REGIONS + 1)),
        SLIDE,
    ),
    "report": lambda _: bind_arguments(reports.assess, "a" * (MAX_REPORT_CHARACTERS + 1)),
    "PDF pages": lambda _: bind_arguments(read_reports, build_long_pdf(), "a.pdf"),
    "PDF": lambda _: bind_arguments(read_reports, b"%PDF-" + bytes(MAX_DOCUMENT_BYTES), "a.pdf"),
    "Word file": lambda _: bind_arguments(
        read_reports, build_oversized_zip("a", MAX_DOCUMENT_BYTES + 1), "a.docx"
    ),
    "file": lambda at: bind_arguments(
        read_file, write_sparse_file(at / "a.csv", MAX_FILE_BYTES + 1)
    ),
    "workbook": lambda _: bind_arguments(read_table, build_oversized_zip("a", MAX_FILE_BYTES + 1)),
    "cells": lambda _: bind_arguments(read_table, b"a,b\n" * 40 + b"," * MAX_TABLE_CELLS),
    "cohort's files": lambda at: bind_arguments(list_files, write_crowded_zip(at)),
    "cases": lambda at: build_cohort_reader(at / "a.csv", MAX_TRAINING_CASES + 1, 2),
    "features": lambda at: build_cohort_reader(at / "a.csv", 10, MAX_FEATURES + 1),
    "classes": lambda at: build_cohort_reader(at / "a.csv", 200, 2, MAX_CATEGORIES + 1),
    "readers": lambda _: build_ratings_reader(MAX_READERS + 1, 2),
    "ratings": lambda _: build_ratings_reader(3, MAX_CATEGORIES + 1),
    "boxes": lambda _: bind_arguments(read_boxes, "0 .5 .5 .1 .1\n" * (MAX_BOXES + 1), ["groove"]),
    "model": lambda _: bind_arguments(
        load_any, build_oversized_zip("card.json", MAX_MODEL_BYTES + 1)
    ),
    "case": lambda _: bind_arguments(
        import_case, build_oversized_zip("case.json", MAX_CASE_BYTES + 1)
    ),
    "case's index": lambda _: bind_arguments(
        import_case, build_oversized_zip("case.json", MAX_CASE_INDEX_BYTES + 1)
    ),
}


@pytest.mark.parametrize("name", PAST_THE_EDGE)
def test_past_a_limit(name, tmp_path):
    work = PAST_THE_EDGE[name](tmp_path)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="the limit is"):
            work()
        assert tracemalloc.get_traced_memory()[1] < 500e6
    finally:
        tracemalloc.stop()
