"""Read the text that a viewer shows for a PDF: its pages, tables and filled-in form fields."""

import io
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

from pdfminer.converter import PDFPageAggregator
from pdfminer.layout import LTChar, LTCurve, LTFigure, LTImage, LTPage, LTRect
from pdfminer.pdfdocument import PDFDocument, PDFEncryptionError
from pdfminer.pdfinterp import PDFPageInterpreter
from pdfminer.pdfpage import PDFPage
from pdfminer.pdftypes import PDFStream, resolve1, stream_value
from pdfminer.utils import apply_matrix_rect, decode_text

from thyroboard.errors import InputError
from thyroboard.io.files import (
    MAX_DOCUMENT_DEPTH,
    MAX_PDF_CONTENT_BYTES,
    MAX_PDF_OBJECTS,
    MAX_PDF_PAGES,
    check_count,
)
from thyroboard.io.layout import (
    UNFILLED,
    Line,
    is_table_header,
    join_pages,
    split_running_lines,
)
from thyroboard.io.pdf_streams import BoundedParser, BoundedResources
from thyroboard.io.pdf_tables import (
    MAX_RULES,
    Fragment,
    UnruledTableReader,
    group_rows,
    merge_ruled_tables,
)
from thyroboard.io.symbols import decode_symbols

_MIN_LETTERS = 20  # a scanner's stamp or a page number is no text layer
_MARGIN_FRACTION = 0.2  # of the page's height, where running headers and footers may be
_MAX_BOX_SIDE = 16  # of a check box, in points
_HIDDEN_FLAGS = 0b100010  # an annotation's Hidden and NoView bits

logging.getLogger("pdfminer").setLevel(logging.CRITICAL)  # its warnings quote the document


class _Interpreter(PDFPageInterpreter):
    device: _Device

    def execute(self, streams: Sequence[object]) -> None:
        for stream in streams:
            self.device.content_bytes += len(stream_value(stream).get_data())
            check_count(
                self.device.content_bytes,
                MAX_PDF_CONTENT_BYTES,
                "bytes of page content in this PDF",
            )
        super().execute(streams)


class _Device(PDFPageAggregator):
    """Collects a page's objects, and records which characters are not painted."""

    content_bytes = 0

    def begin_page(self, page: PDFPage, ctm: Any) -> None:
        super().begin_page(page, ctm)
        self.page_matrix, self.object_count = ctm, 0
        self.unpainted: set[Any] = set()

    def begin_figure(self, *args: Any) -> None:
        check_count(len(self._stack), MAX_DOCUMENT_DEPTH, "levels of nesting in this PDF")
        self._count_objects(1)
        super().begin_figure(*args)

    def render_string(self, textstate: Any, *args: Any) -> None:
        objects = self.cur_item._objs
        start = len(objects)
        super().render_string(textstate, *args)
        self._count_objects(len(objects) - start)
        if textstate.render in (3, 7):
            self.unpainted.update(objects[start:])

    def handle_undefined_char(self, font: Any, cid: int) -> str:
        return "\ufffd"

    def _count_objects(self, count: int) -> None:
        self.object_count += count
        check_count(self.object_count, MAX_PDF_OBJECTS, "characters or more on a page of this PDF")


def read_pdf(content: bytes) -> str:
    """Return the text of every page, or raise InputError naming a page that has none to read."""
    try:
        document = PDFDocument(BoundedParser(io.BytesIO(content)))
    except PDFEncryptionError:
        raise InputError("The PDF is locked with a password. Paste its text instead.") from None
    pages = list(islice(PDFPage.create_pages(document), 10 * MAX_PDF_PAGES))
    check_count(len(pages), MAX_PDF_PAGES, "pages in this PDF")
    if not pages or resolve1(document.catalog.get("NeedsRendering")):
        raise InputError("The PDF is damaged, or is a dynamic XFA form. Print it to a new PDF.")
    resources = BoundedResources()
    device = _Device(resources)
    contents, heights, min_letter_counts = [], [], []
    for page in pages:
        _Interpreter(resources, device).process_page(page)
        layout = device.get_result()
        objects = list(_iter_objects(layout))
        shapes = [x for x in objects if isinstance(x, LTCurve)]
        image_area = sum(x.width * x.height for x in objects if isinstance(x, LTImage))
        image_fraction = image_area / (layout.width * layout.height)
        if image_fraction > 0.5:
            min_letter_counts.append(4 * _MIN_LETTERS)
        else:  # text may also be drawn as outlines
            has_graphics = image_fraction > 0.05 or sum(len(x.pts) > 5 for x in shapes) > 20
            min_letter_counts.append(_MIN_LETTERS if has_graphics else 0)
        characters = _list_visible_characters(layout, objects, device.unpainted)
        fragments = _build_fragments(_remove_struck_text(characters, shapes))
        fragments += _iter_annotations(page, device.page_matrix, fragments[:])
        boxes, shapes = _find_check_boxes(shapes, fragments)
        contents.append((fragments + boxes, shapes))
        heights.append(layout.height)
    tables = UnruledTableReader()
    page_lines = [
        _build_lines(fragments, height, tables)
        for fragments, height in zip(merge_ruled_tables(contents), heights, strict=True)
    ]
    bodies, running_lines = split_running_lines(page_lines)
    text = join_pages(bodies, running_lines)
    if sum(map(str.isalpha, text)) < _MIN_LETTERS:
        raise InputError(
            "This PDF is a scan without a text layer. Run OCR on it, or paste the text."
        )
    for number, (body, min_count) in enumerate(zip(bodies, min_letter_counts, strict=True), 1):
        letter_count = sum(map(str.isalpha, "".join(body)))
        if letter_count < max(min_count, "".join(body).count("\ufffd") * 4):
            raise InputError(
                f"The PDF has no readable text layer on page {number} of {len(pages)}, so the "
                "report would be incomplete. Run OCR on it, or paste the text."
            )
    return text


def _iter_objects(container: LTPage | LTFigure) -> Iterator[Any]:
    for item in container:
        yield from _iter_objects(item) if isinstance(item, LTFigure) else [item]


def _is_white(color: Any) -> bool:
    return color in (1, (1,), (1, 1, 1), (0, 0, 0, 0))


def _list_visible_characters(page: LTPage, objects: list[Any], unpainted: set[Any]) -> list[LTChar]:
    """Keep unpainted or white text only on a backdrop, where it is an OCR layer or a heading."""
    images: list[Any] = [x for x in objects if isinstance(x, LTImage)]
    backdrops = images + [
        x
        for x in objects
        if isinstance(x, LTCurve) and x.fill and not _is_white(x.non_stroking_color)
    ]

    def is_visible(char: LTChar) -> bool:
        state = char.graphicstate
        if char in unpainted:
            required = images
        elif _is_white(state.ncolor) and state.ncs.name != "Separation":
            required = backdrops
        else:
            required = [page]
        return any(x.is_hoverlap(char) and x.is_voverlap(char) for x in required[:MAX_RULES])

    return [x for x in objects if isinstance(x, LTChar) and is_visible(x)]


def _remove_struck_text(characters: list[LTChar], shapes: list[LTCurve]) -> list[LTChar]:
    """Drop text with a line through it, as tracked deletions are printed. A rule is longer."""
    by_baseline = defaultdict(list)
    for char in characters:
        by_baseline[round(char.matrix[5], 1), round(char.height)].append(char)
    struck: set[LTChar] = set()
    for line in [shape for shape in shapes if shape.height < 1.5 < shape.width][:MAX_RULES]:
        crossed = [
            char
            for (baseline, size), row in by_baseline.items()
            if 0.15 * size < (line.y0 + line.y1) / 2 - baseline < 0.45 * size
            for char in row
            if line.x0 < (char.x0 + char.x1) / 2 < line.x1
        ]
        if sum(char.width for char in crossed) > 0.8 * line.width:
            struck.update(crossed)
    return [char for char in characters if char not in struck]


def _build_fragments(characters: list[LTChar]) -> list[Fragment]:
    fragments: list[Fragment] = []
    drawn = set()
    for char in characters:
        text = decode_symbols(char.get_text(), str(char.fontname))
        size, y = max(char.height, 1), char.matrix[5]
        key = (text, round(char.x0, 1), round(char.y0, 1))
        if key in drawn:  # overprinted to look bold
            continue
        drawn.add(key)
        if "Dingbats" in str(char.fontname) and text.strip():
            text = "☐" if text in "opqr❏❐❑❒" else "☒"
        if abs(char.matrix[1]) > abs(char.matrix[0]) / 5:
            continue  # rotated text is collected below
        last = fragments[-1] if fragments else None
        if (
            last
            and abs(y - last.y) < max(size, last.size) / 2
            and -size < char.x0 - last.right < size / 2
        ):
            is_superscript = char.y0 > last.y and size < 0.85 * last.size
            if is_superscript and text.isdigit() and not last.text[-1].isdigit():
                text = f"^{text}"  # a note's number must not join the word before it
            has_gap = char.x0 - last.right > size / 7 and not last.text.endswith(" ")
            last.text += f" {text}" if has_gap and text != " " else text
            last.right = char.x1
        elif text.strip():
            fragments.append(Fragment(text, char.x0, char.x1, y, size, len(fragments)))
    rotated = [x for x in characters if abs(x.matrix[1]) > abs(x.matrix[0]) / 5]
    if len(rotated) > len(characters) / 2:
        raise InputError("The text on a page of the PDF is sideways. Rotate the page and save it.")
    if rotated:  # a watermark or a note in the margin goes below the page's last line
        text = "".join(char.get_text() for char in rotated)
        fragments.append(Fragment(text, 0, 0, -10, 1, len(fragments)))
    return fragments


def _find_check_boxes(
    shapes: list[LTCurve], fragments: list[Fragment]
) -> tuple[list[Fragment], list[LTCurve]]:
    """Return the check boxes that are drawn as squares, as Word prints them, and other shapes."""
    small = [x for x in shapes if max(x.width, x.height) < _MAX_BOX_SIDE][:MAX_RULES]
    squares = [x for x in small if isinstance(x, LTRect) and min(x.width, x.height) > 4]
    boxes, box_shapes = [], set()
    for box in squares:
        if box in box_shapes or not box.stroke or abs(box.width - box.height) > 1:
            continue
        inside = [x for x in small if box.is_hoverlap(x) and box.is_voverlap(x)]
        box_shapes.update(inside)
        beside = [x for x in fragments if box.y0 - 3 < x.y < box.y1]
        if not beside or any(x.left < box.x0 + box.width / 2 < x.right for x in beside):
            continue  # a decoration, or a box whose mark is a character or a form field
        is_checked = any(
            min(x.width, x.height) > 1
            and (not isinstance(x, LTRect) or (x.fill and not _is_white(x.non_stroking_color)))
            for x in inside
        )
        label = min(beside, key=lambda x: abs(x.left - box.x1))
        text = "☒" if is_checked else "☐"
        boxes.append(replace(label, text=text, left=box.x0, right=box.x1))
    return boxes, [shape for shape in shapes if shape not in box_shapes]


def _iter_annotations(page: PDFPage, matrix: Any, printed: list[Fragment]) -> Iterator[Fragment]:
    """Yield the values of form fields and typed-on text, each ordered after its nearest label."""
    for reference in resolve1(page.annots) or ():
        annotation = resolve1(reference) or {}
        subtype = _format_value(annotation.get("Subtype"))
        if (
            subtype not in ("Widget", "FreeText")
            or resolve1(annotation.get("F", 0)) & _HIDDEN_FLAGS
        ):
            continue
        entries, parent = dict(annotation), annotation
        for _ in range(MAX_DOCUMENT_DEPTH):  # a field inherits from its ancestors
            parent = resolve1(parent.get("Parent")) or {}
            entries = parent | entries
        text = _format_value(entries.get("V" if subtype == "Widget" else "Contents"))
        if _format_value(entries.get("FT")) == "Btn":
            if resolve1(entries.get("Ff", 0)) & 1 << 16:  # a push button
                continue
            text = "☐" if (_format_value(entries.get("AS")) or text) in ("", "Off") else "☒"
        for option in map(resolve1, resolve1(entries.get("Opt")) or ()):
            if isinstance(option, list) and _format_value(option[0]) == text:
                text = _format_value(option[1])
                break
        rectangle: Any = tuple(map(resolve1, resolve1(entries["Rect"])))
        left, bottom, right, top = apply_matrix_rect(matrix, rectangle)
        beside = [x for x in printed if bottom - 4 <= x.y <= top]
        y = max((x.y for x in beside), default=top - 10)
        before = [x for x in printed if x.y > y + 2 or (x in beside and x.left < left)]
        label = min(before, key=lambda x: (round(x.y), abs(left - x.right)), default=None)
        if not text.strip() and label and label in beside and label.text.rstrip().endswith(":"):
            text = UNFILLED
        if text.strip():
            yield Fragment(text, left, right, y, 10, label.index + 0.5 if label else -1)


def _format_value(value: Any) -> str:
    value = resolve1(value)
    if isinstance(value, list):
        return ", ".join(map(_format_value, value))
    if isinstance(value, PDFStream):
        value = value.get_data()
    if isinstance(value, bytes):
        text = value[3:].decode() if value.startswith(b"\xef\xbb\xbf") else decode_text(value)
        return "\n".join(text.splitlines())
    return str(getattr(value, "name", ""))


def _build_lines(
    fragments: list[Fragment], height: float, tables: UnruledTableReader
) -> list[Line]:
    rows = group_rows(sorted(fragments, key=lambda fragment: -fragment.y))
    # Columns of prose are drawn one after the other, so their drawing order is the reading order.
    column_row_count = sum(
        min(len(a.text.split()), len(b.text.split())) > 3 for row in rows for a, b in pairwise(row)
    )
    has_header = any(is_table_header(["", *(x.text.strip() for x in row[-2:])]) for row in rows)
    has_header = has_header or any(tables.is_continued([row]) for row in rows)
    if column_row_count > 1 and not has_header:
        rows = group_rows(sorted(fragments, key=lambda fragment: fragment.index))
    lines = []
    while rows:
        row = rows[0]
        is_in_margin = not _MARGIN_FRACTION < row[0].y / height < 1 - _MARGIN_FRACTION
        text = tables.pop_text(rows, is_in_margin)
        lines.append(Line(text, row[0].y if is_in_margin and "\n" not in text else None))
    return lines
