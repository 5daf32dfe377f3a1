import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from thyroboard.errors import InputError
from thyroboard.io.files import list_files, read_file
from thyroboard.io.tables import convert_column_types, encode_csv, read_table

CLEAN = "patient,Größe,margin\n007,1.5,Smooth\n7,,irregular\n8,12.25,Smooth\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def build_workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["Title"],
        [],
        ["patient", "Größe", "margin"],
        [7, 1.5, "Smooth"],
        [7, None, "irregular"],
        [8, 12.25, "Smooth"],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        SEMICOLONS.encode("cp1252"),
        f"sep=;\n{SEMICOLONS}".encode(),
        f"Thyroid study, 2026\n\n{CLEAN}\n,,\n".encode(),
        f"Thyroid study;;\n;;\n{SEMICOLONS}".encode(),
        CLEAN.replace(",", " , ").replace("\n", ",\n").encode(),
        CLEAN.replace("7,,", "7,n/a,").replace("12.25,Smooth", "12.25,smooth").encode(),
        build_workbook(),
    ],
)
def test_as_people_save_it(content):
    table = read_table(content)
    assert list(table["patient"]) == ["007", "7", "8"]
    typed = convert_column_types(table[["Größe", "margin"]])
    np.testing.assert_array_equal(typed["Größe"], [1.5, np.nan, 12.25])
    assert list(typed["margin"]) == ["Smooth", "irregular", "Smooth"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "2"], [1234.5, 2]),
        (["1.234,5", "2"], [1234.5, 2]),
        (["<0.01", "−3", "5%"], [0.01, -3, 5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["12 mm", "8.5mm", "3"], [12, 8.5, 3]),
    ],
)
def test_numbers(cells, numbers):
    assert list(convert_column_types(pd.DataFrame({"a": cells}))["a"]) == numbers


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b"a,b\n12 mm,1\n1 cm,2\n", "mixes units"),
        (b"a,A\n1,2\n", "both named"),
        (b"a,b\n1,2\n1,2,3\n3,4\n", "Row 3 has 3 cells"),
        (b'a,b\n"1,234",2\n', "decimals or thousands"),
        (b"a,b\n" + b"1,2\n" * 5 + b"1,big\n", "Row 7 has “big” in the column “b”"),
        (b"PK\x03\x04 cut off", "damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x81", "not a text file"),
    ],
)
def test_what_is_wrong_is_named(content, message):
    with pytest.raises(InputError, match=message):
        convert_column_types(read_table(content))


def test_no_exported_cell_runs_as_a_formula():
    exported = encode_csv(pd.DataFrame({"=a": ["=1+1", "@x", "ok"], "b": [-1.5, 2, 3]}))
    assert exported.decode("utf-8-sig").split() == ["'=a,b", "'=1+1,-1.5", "'@x,2.0", "ok,3.0"]


def test_names_in_a_zip_stay_inside_it(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for name in ("../../up.png", "PTC\\1.png", "__MACOSX/._1.png"):
            archive.writestr(name, name)
    assert list_files(path) == [path / "PTC/1.png", path / "up.png"]
    assert read_file(path / "PTC/1.png") == b"PTC\\1.png"


@pytest.mark.parametrize("symbol", "−µ≥°–é")
def test_a_lone_symbol_in_utf_8_is_read_as_itself(symbol):
    rows = "".join(f"A0{row},12.5,smooth,0.125,benign\n" for row in range(4))
    content = f"patient,size_mm,margin,ratio,diagnosis\n{rows}A04,30,smooth,{symbol}0.25,benign\n"
    assert read_table(content.encode())["ratio"].iloc[-1] == f"{symbol}0.25"
