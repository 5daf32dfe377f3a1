"""Distribute columns of text over 16:9 screens, for the projector and the deck alike.

Lengths are in em, where a screen is 32 em high. Text that does not fit moves on to another
screen. Widths are estimated on the generous side, since the final font is not known.
"""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from thyroboard.schema.assessment import Tone

type Style = Literal["lead", "answer", "body", "heading", "note", "source"]
SCREEN_HEIGHT_EM, SCREEN_WIDTH_EM = 32, 32 * 16 / 9
CONTENT_HEIGHT_EM, CONTENT_WIDTH_EM = 25.6, 54.0
COLUMN_GAP_EM, COLUMN_PADDING_EM, PARAGRAPH_GAP_EM = 0.7, 0.7, 0.32
LINE_HEIGHT = 1.2
FONT_SIZES_EM: dict[Style, float] = {
    "lead": 1.4,
    "answer": 1.15,
    "body": 0.95,
    "heading": 0.8,
    "note": 0.8,
    "source": 0.68,
}
BOLD_STYLES: tuple[Style, ...] = ("lead", "answer", "heading")
_TEXT_HEIGHT_EM = CONTENT_HEIGHT_EM - 2 * COLUMN_PADDING_EM
_MAX_WORD_LENGTH = 40  # characters; a longer run, as in Thai, can be split anywhere


class Paragraph(NamedTuple):
    text: str
    style: Style = "body"
    label: str = ""  # in bold, before the text
    tone: Tone = "neutral"


class Column(NamedTuple):
    title: str
    paragraphs: tuple[Paragraph, ...]
    is_highlighted: bool = False

    @property
    def titled_paragraphs(self) -> tuple[Paragraph, ...]:
        return (Paragraph(self.title, "heading"), *self.paragraphs)


def split_lines(text: str, style: Style = "body") -> list[Paragraph]:
    """Return a paragraph for each line of `text` that is not blank."""
    return [Paragraph(line.strip(), style) for line in text.splitlines() if line.strip()]


def get_column_width_em(column_count: int) -> float:
    return (CONTENT_WIDTH_EM - (column_count - 1) * COLUMN_GAP_EM) / column_count


def paginate_columns(columns: Sequence[Column], max_column_count: int) -> list[list[Column]]:
    """Return the columns of each screen. Empty columns are omitted.

    A screen takes as many columns as fit its height. Only a column that is too long at the full
    width is split.
    """
    remaining, screens = [column for column in columns if column.paragraphs], []
    while remaining:
        # Four columns give two screens of two, not of three and one.
        screen_count = math.ceil(len(remaining) / max_column_count)
        counts = range(math.ceil(len(remaining) / screen_count), 0, -1)
        count = next((n for n in counts if all(_fits_screen(c, n) for c in remaining[:n])), 0)
        if count:
            screens.append(remaining[:count])
        else:
            screens += [[part] for part in _split_column(remaining[0])]
        remaining = remaining[max(count, 1) :]
    return screens


def select_font_scale(columns: Sequence[Column]) -> float:
    """Return the factor, from 1 to 1.3, by which the text of one screen can be enlarged."""
    scales = (s for s in (1.3, 1.2, 1.1) if all(_fits_screen(c, len(columns), s) for c in columns))
    return next(scales, 1)


def _fits_screen(column: Column, column_count: int, font_scale: float = 1) -> bool:
    width_em = _get_text_width_em(column_count) / font_scale
    heights = (_estimate_height_em(own, width_em) for own in column.titled_paragraphs)
    return sum(heights) * font_scale <= _TEXT_HEIGHT_EM


def _get_text_width_em(column_count: int) -> float:
    return get_column_width_em(column_count) - 2 * COLUMN_PADDING_EM


def _split_column(column: Column) -> Iterator[Column]:
    """Yield parts of `column`. A heading is repeated above the part that continues its text."""
    part = column._replace(paragraphs=())
    heading: tuple[Paragraph, ...] = ()
    for paragraph in itertools.chain.from_iterable(map(_split_paragraph, column.paragraphs)):
        extended = part._replace(paragraphs=(*part.paragraphs, paragraph))
        if paragraph.style == "heading":
            heading = (paragraph,)
        elif part.paragraphs and not _fits_screen(extended, 1):
            is_heading_last = part.paragraphs[-1:] == heading
            if kept := part.paragraphs[:-1] if is_heading_last else part.paragraphs:
                yield part._replace(paragraphs=kept)
            title = f"{column.title}, continued"
            extended = column._replace(title=title, paragraphs=(*heading, paragraph))
        part = extended
    yield part


def _split_paragraph(paragraph: Paragraph) -> Iterator[Paragraph]:
    """Yield parts of `paragraph` that each fit on one screen at the full width."""
    line_height_em = FONT_SIZES_EM[paragraph.style] * LINE_HEIGHT
    line_count = int((_TEXT_HEIGHT_EM - 5) / line_height_em)  # the rest is for titles
    lines = _wrap_text(paragraph.text, paragraph.style, _get_text_width_em(1))
    for start in range(0, len(lines), line_count):
        text = "".join(lines[start : start + line_count]).strip()
        yield paragraph._replace(text=text, label="" if start else paragraph.label)


def _estimate_height_em(paragraph: Paragraph, width_em: float) -> float:
    lines = _wrap_text(f"{paragraph.label} {paragraph.text}", paragraph.style, width_em)
    return len(lines) * FONT_SIZES_EM[paragraph.style] * LINE_HEIGHT + PARAGRAPH_GAP_EM


def _wrap_text(text: str, style: Style, width_em: float) -> list[str]:
    """Return the estimated lines of `text`, each with its trailing space."""
    scale = FONT_SIZES_EM[style] * (1.08 if style in BOLD_STYLES else 1)
    max_width = width_em / scale
    lines, line_width = [""], 0.0
    for word in re.findall(rf"\S{{1,{_MAX_WORD_LENGTH}}}\s*", text):
        word_width = sum(map(_estimate_character_width, word))
        if lines[-1] and line_width + word_width > max_width:
            lines.append("")
            line_width = 0
        lines[-1] += word
        line_width += word_width
    return lines


def _estimate_character_width(character: str) -> float:
    """Return about the advance of `character` in Arial, as a fraction of the font size."""
    if unicodedata.east_asian_width(character) in "WF" or character == "W":
        return 1
    if character in " .,:;'()fijlrt":
        return 0.29
    if character in "mw█%M":
        return 0.82
    return 0.7 if character.isupper() else 0.55
