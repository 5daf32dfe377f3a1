"""Rebuild a PDF's tables from the positions of its text and rules, across page breaks."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest

from pdfminer.layout import LTCurve

from thyroboard.io.layout import (
    UNFILLED,
    find_header_rows,
    format_table,
    has_page_number,
    has_values,
    is_continuation,
    is_section_heading,
    is_table_header,
    is_value,
)

MAX_RULES = 1_000  # a page with more straight lines is a drawing, not a table
_MAX_ROW_SPACING = 4  # in font sizes
# An unmarked row of a table without borders, as opposed to a heading or a diagnosis below it.
_UNMARKED_LABEL = re.compile(r"(?!Benign|Malignant|Susp|Non|Atypia of)[A-Z][a-z]+(?: [a-z]+){0,2}")


@dataclass
class Fragment:
    """A run of text on one baseline. Coordinates are in points, with y upwards."""

    text: str
    left: float
    right: float
    y: float
    size: float
    index: float  # in drawing order


def group_rows(fragments: list[Fragment]) -> list[list[Fragment]]:
    """Group consecutive fragments that share a baseline, and order each group from the left."""
    rows: list[list[Fragment]] = []
    for fragment in fragments:
        if rows and abs(rows[-1][0].y - fragment.y) < fragment.size / 2:
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    return [_merge_words(sorted(row, key=lambda fragment: fragment.left)) for row in rows]


def _merge_words(row: list[Fragment]) -> list[Fragment]:
    """Merge fragments that only the wide spaces of a justified line separate."""
    merged = row[:1]
    for fragment in row[1:]:
        last = merged[-1]
        if fragment.left - last.right < 1.5 * fragment.size:
            text = f"{last.text.rstrip()} {fragment.text}"
            merged[-1] = replace(last, text=text, right=fragment.right, index=fragment.index)
        else:
            merged.append(fragment)
    return merged


def join_row(row: list[Fragment]) -> str:
    text = row[0].text.strip()
    for previous, fragment in pairwise(row):
        is_tab = fragment.left - previous.right > 2 * fragment.size and not text.endswith(":")
        text += ("\t" if is_tab else " ") + fragment.text.strip()
    return text


@dataclass
class _RuledTable:
    rows: list[list[str]]
    rule_positions: list[float]  # of the vertical rules
    anchor: Fragment  # stands for the table among its page's fragments
    page_index: int


def merge_ruled_tables(
    pages: Sequence[tuple[list[Fragment], list[LTCurve]]],
) -> list[list[Fragment]]:
    """Replace the fragments inside each grid of ruled cells with one that holds its text."""
    tables: list[_RuledTable] = []
    merged_pages = []
    for page_index, (fragments, shapes) in enumerate(pages):
        others, page_tables = _find_ruled_tables(fragments, shapes, page_index)
        for table in page_tables:
            aligned = (x for x in tables[:-MAX_RULES:-1] if _has_same_columns(x, table))
            if previous := next(aligned, None):
                _continue_table(previous, table)
            tables.append(table)
        merged_pages.append(others)
    for table in tables:
        if text := format_table(table.rows):
            merged_pages[table.page_index].append(replace(table.anchor, text=text))
    return merged_pages


def _has_same_columns(first: _RuledTable, second: _RuledTable) -> bool:
    a, b = first.rule_positions, second.rule_positions
    return len(a) == len(b) and math.dist(a, b) < 9


def _continue_table(previous: _RuledTable, table: _RuledTable) -> None:
    """Give `table` the header of `previous` if it continues it, and rejoin a row cut in two."""
    is_next_page = table.page_index == previous.page_index + 1
    header_rows, rows = find_header_rows(previous.rows), table.rows
    if is_next_page and len(previous.rows) == 1 and previous.rows[0] != rows[0]:
        joined = previous.rows + rows
        if previous.rows[0] in find_header_rows(joined)[:1] and rows[0][0]:
            previous.rows, table.rows = [], joined  # the page ended after the header's first row
            return
    is_continued = bool(header_rows) and is_continuation(header_rows[-1], rows[0])
    if header_rows and rows[: len(header_rows)] == header_rows:  # repeated on each page
        rows, is_continued = rows[len(header_rows) :], True
    elif find_header_rows(rows) and not is_continued:
        return
    has_body = len(previous.rows) > len(header_rows)
    if is_next_page and has_body and rows and _is_row_remainder(previous.rows[-1], rows[0]):
        pairs = zip_longest(previous.rows[-1], rows[0], fillvalue="")
        previous.rows[-1], rows = [f"{a}\n{b}".strip() for a, b in pairs], rows[1:]
    if header_rows and not is_continued:
        is_continued = any(is_continuation(header_rows[-1], row) for row in rows) or (
            is_next_page and not is_table_header(header_rows[-1])
        )
    table.rows = header_rows + rows if is_continued and rows else rows


def _is_row_remainder(row: list[str], next_row: list[str]) -> bool:
    """Return whether `next_row` starts in the middle of a cell, and has no values of its own."""
    starts_inside = not next_row[0] or (next_row[0][0].islower() and row[0][:1].isupper())
    has_own_value = any(
        is_value(cell) and (not above or is_value(above))
        for above, cell in zip(row, next_row, strict=False)
    )
    return starts_inside and not has_own_value


def _find_ruled_tables(
    fragments: list[Fragment], shapes: list[LTCurve], page_index: int
) -> tuple[list[Fragment], list[_RuledTable]]:
    """Return the fragments outside any grid, and the tables from the top of the page down."""
    edges = [
        (min(a[0], b[0]), max(a[0], b[0]), min(a[1], b[1]), max(a[1], b[1]))
        for shape in shapes
        if shape.stroke or min(shape.width, shape.height) < 3
        for a, b in pairwise([*shape.pts, shape.pts[0]])
    ]
    if len(edges) > 4 * MAX_RULES:
        return fragments, []
    vertical = [(x0, y0, y1) for x0, x1, y0, y1 in edges if x1 - x0 < 1]
    horizontal = [(y0, x0, x1) for x0, x1, y0, y1 in edges if y1 - y0 < 1]
    rows: dict[tuple[int, int], dict[int, list[Fragment]]] = defaultdict(dict)
    rules, others = {}, []
    for fragment in fragments:
        x, y = fragment.left + 1, fragment.y + fragment.size / 3
        xs = sorted(at for at, start, end in vertical if start <= y <= end)
        xs = xs[:1] + [b for a, b in pairwise(xs) if b - a > 4]
        ys = [at for at, start, end in horizontal if start <= x <= end]
        if len(xs) > 2 and ys and xs[0] < x < xs[-1] and min(ys) < y < max(ys):
            span = round(min(at for at in ys if at > y)), round(max(at for at in ys if at <= y))
            rows[span].setdefault(sum(at < x for at in xs) - 1, []).append(fragment)
            rules[span] = xs
        else:
            others.append(fragment)
    row_spans: list[list[tuple[int, int]]] = []
    for span in sorted(rows, reverse=True):
        if not row_spans or row_spans[-1][-1][1] - span[0] > 4:
            row_spans.append([])
        row_spans[-1].append(span)
    tables = []
    for spans in row_spans:
        cells = [
            [
                "\n".join(map(join_row, group_rows(rows[span].get(column, []))))
                for column in range(max(len(rules[span]) - 1, max(rows[span]) + 1))
            ]
            for span in spans
        ]
        first = next(iter(rows[spans[0]].values()))[0]
        tables.append(_RuledTable(cells, rules[spans[-1]], replace(first, size=1), page_index))
    return others, tables


class UnruledTableReader:
    """Reads tables without vertical rules. A header lasts through subheadings and page breaks."""

    def __init__(self) -> None:
        self.columns: list[Fragment] = []  # the last row of the header
        self.header_rows: list[list[str]] = []
        self.label_left: float | None = None  # of the labels, until other text ends their table

    def pop_text(self, rows: list[list[Fragment]], is_in_margin: bool) -> str:
        """Remove the first of `rows`, or the table that starts there, and return its text."""
        if self._has_second_header_row(rows) or self.is_continued(rows[:2]):
            return self._pop_body(rows)
        row = rows.pop(0)
        columns = _add_blank_corner(row, rows)
        names = _list_texts(columns)
        has_next_row = rows and row[0].y - rows[0][0].y < _MAX_ROW_SPACING * row[0].size
        next_row = _list_texts(rows[0]) if has_next_row else []
        is_header = is_table_header(names) or (
            len(next_row) == len(names) and names in find_header_rows([names, next_row])
        )
        if len(row) < 2 or not is_header:
            if has_values(names):
                self.label_left = row[0].left
                return format_table([names])
            return self._format_line(row, rows[0] if has_next_row else [], is_in_margin)
        self.columns, self.header_rows = columns, [names]
        return self._pop_body(rows) or join_row(row)

    def _format_line(
        self, row: list[Fragment], next_row: list[Fragment], is_in_margin: bool
    ) -> str:
        """Return the text of a row without values, marked as unfilled if it is a table's label."""
        text = join_row(row)
        if is_section_heading(text):
            self.label_left = None
            return text
        label_left = self.label_left
        if next_row and has_values(_list_texts(next_row)):
            label_left = next_row[0].left
        is_aligned = label_left is not None and abs(row[0].left - label_left) < row[0].size
        if is_aligned and _UNMARKED_LABEL.fullmatch(text) and not has_page_number(text):
            self.label_left = label_left
            return f"{text}: {UNFILLED}"
        if not is_in_margin:  # a running header or footer does not end a table
            self.label_left = None
        return text

    def is_continued(self, rows: list[list[Fragment]]) -> bool:
        """Return whether the first of `rows` has a label, and values under the last header."""
        row = rows[0]
        if not self.columns or not is_table_header(self.header_rows[-1]):
            return False
        if rows[1:] and row[0].y - rows[1][0].y < 1.1 * row[0].size and len(row) == 1:
            row = row + rows[1]  # values centred beside a wrapped label
        if len(row) < 2 or row[0].right >= self.columns[1].left:
            return False
        is_aligned = all(
            any(_measure_gap(column, cell) < 2 * column.size for column in self.columns)
            for cell in row[1:]
        )
        return is_aligned and is_continuation(self.header_rows[-1], self._assign_columns(row))

    def _has_second_header_row(self, rows: list[list[Fragment]]) -> bool:
        if not rows or len(self.header_rows) != 1:
            return False
        names = _list_texts(_add_blank_corner(rows[0], rows[1:]))
        return len(find_header_rows([*self.header_rows, names])) == 2

    def _pop_body(self, rows: list[list[Fragment]]) -> str:
        if self._has_second_header_row(rows):
            self.columns = _add_blank_corner(rows.pop(0), rows)
            self.header_rows.append(_list_texts(self.columns))
        body: list[list[str]] = []
        previous_y = rows[0][0].y if rows else 0
        while rows:
            first, cells = rows[0][0], self._assign_columns(rows[0])
            has_aligned_values = self.is_continued(rows[:1])
            is_prose = first.left <= self.columns[0].right and first.right >= self.columns[1].left
            is_footer = has_page_number(join_row(rows[0])) and not has_aligned_values
            if is_prose or is_footer or previous_y - first.y > _MAX_ROW_SPACING * first.size:
                break
            is_label_wrapped = cells[0][:1].islower() and not has_aligned_values
            if body and (not cells[0] or (is_label_wrapped and body[-1][0][:1].isupper())):
                cells = [f"{a} {b}".strip() for a, b in zip(body.pop(), cells, strict=True)]
            elif not (
                any(cells[1:]) or _UNMARKED_LABEL.fullmatch(cells[0]) or self.is_continued(rows[:2])
            ):
                break
            body.append(cells)
            if is_section_heading(cells[0]):
                self.label_left = None
            elif first.right < self.columns[1].left:
                self.label_left = first.left
            previous_y = rows.pop(0)[0].y
        return format_table(self.header_rows + body) if body else ""

    def _assign_columns(self, row: list[Fragment]) -> list[str]:
        cells = [""] * len(self.columns)
        for fragment in row:
            gaps = [_measure_gap(column, fragment) for column in self.columns]
            cells[gaps.index(min(gaps))] += f"{fragment.text} "
        return [cell.strip() for cell in cells]


def _list_texts(row: list[Fragment]) -> list[str]:
    return [fragment.text.strip() for fragment in row]


def _measure_gap(first: Fragment, second: Fragment) -> float:
    return max(first.left - second.right, second.left - first.right)


def _add_blank_corner(header: list[Fragment], rows: list[list[Fragment]]) -> list[Fragment]:
    """Add a column for the labels, if the first of `rows` starts to the left of `header`."""
    if len(header) > 1 and rows and rows[0][0].right < header[0].left:
        return [replace(rows[0][0], text=""), *header]
    return header
