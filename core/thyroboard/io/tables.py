"""Read and write tables. Cells are read as text, so `007` stays `007`, and are typed afterwards."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from thyroboard.errors import AmbiguousColumnError, InputError
from thyroboard.io.files import (
    MAX_CATEGORIES,
    MAX_FILE_BYTES,
    MAX_REPORT_CHARACTERS,
    MAX_TABLE_CELLS,
    check_count,
    decode_text,
)

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_SEPARATORS = "\t;,|"
_HEAD_ROWS = 40
# Matches a sentence, which cannot be a column's name.
_PROSE = re.compile(r"\w \w+\. [A-Z]\w+[ ,]|(?:\w+\W+){3}\w{4,}\.$")
csv.field_size_limit(MAX_REPORT_CHARACTERS * 2)


def read_table(content: bytes) -> pd.DataFrame:
    """Read CSV, TSV or xlsx. The index is each row's number in the file; a blank cell is ''."""
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            "This is an old or password-protected Excel file. Save it as .xlsx or CSV."
        )
    is_workbook = content.startswith(b"PK\x03\x04")
    raw = _iter_workbook_rows(content) if is_workbook else _iter_text_rows(content)
    rows, cells = {}, 0
    for number, row in enumerate(raw, start=1):
        check_count(cells := cells + len(row), MAX_TABLE_CELLS, "cells or more in this table")
        if any(row := [unicodedata.normalize("NFC", cell).strip() for cell in row]):
            rows[number] = row
    header_number = _find_header_index(rows)
    header = rows[header_number]
    if any(map(_PROSE.search, header)):
        raise InputError(
            "The first row must name the columns. Add a row such as “report” above it."
        )
    body = {n: row for n, row in rows.items() if n > header_number and row != header}
    for number, row in body.items():
        if any(row[len(header) :]):
            raise InputError(
                f"Row {number} has {len(row)} cells, but the header has {len(header)}. "
                "Put quotes around any cell that holds the separator."
            )
    if not body:
        raise InputError("The table has a header but no rows.")
    table = pd.DataFrame(
        [(row + [""] * len(header))[: len(header)] for row in body.values()], list(body)
    )
    names = [" ".join(name.split()) or f"column {i + 1}" for i, name in enumerate(header)]
    if repeated := [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]:
        raise InputError(f"Two columns are both named “{repeated[0]}”. Rename one.")
    return table.set_axis(names, axis=1).loc[
        :, [bool(name) or table[i].any() for i, name in enumerate(header)]
    ]


def normalize_name(name: str) -> str:
    """Fold the case of `name`, and reduce its punctuation and spacing to single spaces."""
    return re.sub(r"[\W_]+", " ", name.casefold()).strip()


def find_column(table: pd.DataFrame, given: str | None, usual: Sequence[str] = ()) -> str | None:
    """Return the `given` column or, if that is None, the first one with a `usual` name.

    An empty `given` selects no column.
    """
    by_name = {normalize_name(column).replace(" ", ""): column for column in table.columns}
    if given is None:
        keys = (normalize_name(name).replace(" ", "") for name in usual)
        return next((by_name[key] for key in keys if key in by_name), None)
    if not given or given in table.columns:
        return given or None
    if column := by_name.get(normalize_name(given).replace(" ", "")):
        return column
    raise InputError(
        f"There is no column “{given}”. The columns are: {format_list(table.columns)}."
    )


def find_text_column(table: pd.DataFrame, given: str | None) -> str:
    """Return the `given` column, or else the only column of long texts."""
    if named := find_column(table, given or None):
        return named
    lengths = table.map(len).mean()
    long = lengths.index[lengths > max(lengths.max() / 3, 20)] if len(lengths) else []
    if len(long) == 1:
        return long[0]
    usual = ("microscopic description", "report", "report text", "text", "description")
    if named := find_column(table, None, usual):
        return named
    raise build_ambiguous_column_error(table, "the reports", "--text-column")


def build_ambiguous_column_error(
    table: pd.DataFrame, what: str, option: str
) -> AmbiguousColumnError:
    message = (
        f"Which column holds {what}? Name it with {option}. The columns are: {format_list(table)}."
    )
    return AmbiguousColumnError(message, list(table), option)


def format_list(names: Iterable[object], max_count: int = 12) -> str:
    texts = list(map(str, names))
    remainder = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + remainder


def encode_csv(table: pd.DataFrame) -> bytes:
    """Encode `table` for a spreadsheet, with an apostrophe before any formula-like text."""

    def escape_formula(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
        return f"'{cell}" if is_formula else cell

    escaped = table.map(escape_formula).rename(columns=escape_formula)
    return escaped.to_csv(index=False).encode("utf-8-sig")


def _iter_text_rows(content: bytes) -> Iterator[list[str]]:
    text = re.sub(r"(?i)\Asep=.(?=[\r\n])", "", decode_text(content))

    def parse_rows(separator: str, source: str, strict: bool = False) -> Any:
        return csv.reader(
            io.StringIO(source, newline=""),
            delimiter=separator,
            skipinitialspace=separator != "\t",
            strict=strict,
        )

    def score_separator(separator: str) -> float:
        """Count the leading rows that `separator` splits into the same number of cells."""
        widths = Counter(map(len, islice(parse_rows(separator, text[:130_000]), _HEAD_ROWS)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    line_count = 0
    try:
        separator = max(_SEPARATORS, key=score_separator)
        first_wide: list[str] = next(
            (row for row in parse_rows(separator, text[:130_000]) if len(row) > 1), []
        )
        # One column of sentences has commas too, but they separate nothing.
        if any(map(_PROSE.search, first_wide)):
            separator = "\x1f"
        reader, lines = parse_rows(separator, text), io.StringIO(text, newline="")
        for row in reader:
            source = "".join(islice(lines, reader.line_num - line_count))
            # A stray quotation mark is harmless, unless its cell takes in a line break.
            if '"' in source and any("\n" in cell or "\r" in cell for cell in row):
                list(parse_rows(separator, re.sub('" +', '"', source), strict=True))
            line_count = reader.line_num
            yield row
    except csv.Error:
        raise InputError(
            f"A quotation mark in the row on line {line_count + 1} is never closed."
        ) from None


def _iter_workbook_rows(content: bytes) -> Iterator[list[str]]:
    import openpyxl

    try:
        unpacked = sum(
            member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()
        )
        check_count(unpacked, MAX_FILE_BYTES, "bytes in this workbook once unpacked")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets, cell_count = [], 0
        for sheet in workbook.worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # the stored range may be stale
            rows = []
            for row in sheet.iter_rows():
                cell_count += len(row) or 1
                check_count(cell_count, MAX_TABLE_CELLS, "cells or more in this table")
                rows.append([_format_cell(cell.value, cell.number_format or "") for cell in row])
            sheets.append(rows)
        # The data, not a cover sheet of notes.
        rows = max(sheets, key=_count_filled_cells)
        width = max(map(len, rows), default=0)
        for row in rows:
            yield row + [""] * (width - len(row))
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError("This is not an Excel workbook, or it is damaged.") from error


def _count_filled_cells(rows: list[list[str]]) -> int:
    return sum(sum(map(bool, row)) for row in rows)


def _format_cell(value: object, number_format: str) -> str:
    if isinstance(value, int) and re.fullmatch("0+", number_format):
        return f"{value:0{len(number_format)}d}"
    return "" if value is None else str(value)


def _find_header_index(rows: dict[int, list[str]]) -> int:
    """Return the number of the first row that spans most columns, which skips any title."""
    filled = {number: sum(map(bool, row)) for number, row in list(rows.items())[:_HEAD_ROWS]}
    if not filled:
        raise InputError("The table is empty.")
    usual = sorted(filled.values())[len(filled) // 2]
    length = Counter(len(rows[number]) for number in reversed(filled)).most_common(1)[0][0]
    for needed in (length, 0):
        for number, count in filled.items():
            if (
                count > 0.6 * usual
                and len(rows[number]) >= needed
                and not re.match(r"#\s", rows[number][0])
            ):
                return number
    return next(iter(filled))


_MISSING = {
    "",
    "na",
    "n/a",
    "#n/a",
    "n.a.",
    "nan",
    "null",
    "?",
    ".",
    "-",
    "--",
    "–",
    "—",
    "missing",
}
_NUMBER = r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?"
_PLAIN = r"-?[0-9]{{1,9}}(?:[{0}][0-9]+)?(?:[eE]-[0-9]+)?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d*)?"


def is_missing(cells: pd.Series) -> pd.Series:
    # A lone dash is a result, not a gap, in a column that also has a plus.
    markers = _MISSING - {"-"} if cells.eq("+").any() else _MISSING
    return cells.str.casefold().isin(markers)


def as_words(cells: pd.Series) -> pd.Series:
    """Unify cells that differ only in case or spacing, and replace missing values with ''."""
    cells = cells.str.normalize("NFKC").str.replace(r"\s+", " ", regex=True)
    cells = cells.str.replace(r"^(\d+)[.,]0+$|^([^.]{3,})\.$", r"\1\2", regex=True)  # 1.0; Benign.
    spellings = cells.value_counts().index
    commonest = {spelling.casefold(): spelling for spelling in reversed(spellings)}
    return cells.map({s: commonest[s.casefold()] for s in spellings}).mask(is_missing(cells), "")


def as_numbers(cells: pd.Series, decimal_comma: bool = False) -> pd.Series | None:
    """Parse `cells` as floats, or return None if they are words.

    A limit such as <0.01 counts as its bound. `decimal_comma` resolves cells such as 1,234 when
    the rest of the column does not.
    """
    given, mark = cells[~is_missing(cells)], "," if decimal_comma else "."
    if given.empty:
        return None
    if given.str.fullmatch(_PLAIN.format(mark)).all():  # most are, and the rest is slow
        return given.str.replace(",", ".").astype(float).reindex(cells.index)
    given = _strip_unit(_strip_grouping(given))
    numeric = given.str.fullmatch(_NUMBER)
    if numeric.mean() < 0.8:
        return None
    mark = detect_decimal_mark(given[numeric]) or mark
    other = "." if mark == "," else ","
    grouped = given.str.fullmatch(_GROUPED.format(f"[{other}]", f"[{mark}]"))
    plain = given.mask(grouped, given.str.replace(other, "")).str.replace(",", ".")
    values = pd.to_numeric(plain.where(numeric), errors="coerce").astype(float)
    if (bad := ~(values.abs() < 1e30)).mean() > 0.2:  # dates such as 04.01.2027
        return None
    if bad.any():
        raise InputError(
            f"Row {bad.idxmax()} has “{cells[bad.idxmax()]}” in the column “{cells.name}”, which "
            "otherwise holds numbers. Write a number there, or leave it empty."
        )
    return values.reindex(cells.index, fill_value=np.nan)


def detect_decimal_mark(cells: pd.Series) -> str | None:
    """Return the decimal mark that `cells` use unambiguously, or None."""
    numbers = (bare := _strip_grouping(cells))[bare.str.fullmatch(_NUMBER)]
    for mark in ",.":
        ends_in_fraction = numbers.str.contains(rf"^[^{mark}]*[{mark}]\d*(?:[eE].*)?$")
        if (
            ends_in_fraction & ~numbers.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
        ).any():
            return mark
    return None


def convert_column_types(table: pd.DataFrame) -> pd.DataFrame:
    """Convert each column to floats, or else to normalized words."""
    decimal_comma, columns = _has_decimal_commas(table), {}
    for name, cells in table.items():
        numbers = as_numbers(cells, decimal_comma)
        columns[name] = as_words(cells) if numbers is None else numbers
    return pd.DataFrame(columns, table.index)


def _has_decimal_commas(table: pd.DataFrame) -> bool:
    with_commas = [cells for _, cells in table.items() if cells.str.contains(",").any()]
    if "," in map(detect_decimal_mark, with_commas):
        return True
    for cells in with_commas:
        if len(ambiguous := cells[cells.str.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}")]):
            if any(detect_decimal_mark(table[name]) for name in table):
                return False
            raise InputError(
                f"Row {ambiguous.index[0]} has “{ambiguous.iloc[0]}” in the column “{cells.name}”: "
                "the comma could mark decimals or thousands. "
                "Use a decimal point, and no thousands mark."
            )
    return False


def _strip_grouping(cells: pd.Series) -> pd.Series:
    normalized = cells.str.normalize("NFKC").str.replace("−", "-")
    unsigned = normalized.str.replace(r"^[<>≤≥]=? ?| ?%$", "", regex=True)
    return unsigned.str.replace("(\\d)[ '\u00a0\u202f](\\d{3})", r"\1\2", regex=True)


def _strip_unit(cells: pd.Series) -> pd.Series:
    """Drop a unit such as "mm" that follows the numbers. Grades such as 4a and 4b stay words."""
    parts = cells.str.extract(r"^(?P<number>[\d.,]+) ?(?P<unit>[^\W\d_][^\W\d_/]*[/^\w]*)?$")
    units = parts["unit"].dropna().str.casefold().unique()
    if parts["number"].notna().mean() < 0.8 or not len(units) or min(map(len, units)) < 2:
        return cells
    if len(units) > 1:
        if cells.nunique() <= MAX_CATEGORIES and not {"mm", "cm"} <= set(units):
            return cells
        raise InputError(
            f"The column “{cells.name}” mixes units ({', '.join(units[:4])}). Use one."
        )
    return parts["number"].fillna(cells)
