"""Find sizes of one to three diameters in a text, and convert them to millimetres."""

import re
from dataclasses import dataclass
from typing import Literal

from thyroboard.nlp.number_words import DIGIT_WORD, NUMBER_WORDS, parse_number_words
from thyroboard.schema.assessment import Span

LengthUnit = Literal["mm", "cm"]

_DICTATED = (
    rf"\b(?:{NUMBER_WORDS}|\d{{1,2}}(?=\spoint)|(?=point))"
    rf"(?:\s?point\s(?:{DIGIT_WORD}|\d))?(?<=\w)\b"
)
# OCR puts a space after the point of "0. 8", which no sentence ends with.
_NUMBER = rf"(?:{_DICTATED}|0\. \d\d?(?!\d)|\d{{1,3}}(?:[.,·]\d\d?)?(?!\d)|\.\d\d?(?!\d))"
_UNIT = r"(?:[cm]ms?|(?:centi|milli)met(?:er|re)s?)(?![a-wyz²³^]|[23]\b|/s)"
AXIS = (
    r"(?:a[-/.]?p|tv|tr|trv|trans\w*|cc|si|ml|axial|sag\w*|long\w*|length|wid(?:e|th)|breadth|deep|depth"
    r"|height|high|tall|antero-?posterior(?:ly)?|cranio-?caudal(?:ly)?|[lwhdt])\b"
)
_GAP = r"\s{0,3}"
_AXIS_SUFFIX = rf"{_GAP}(?:[(\[]{AXIS}[)\]]|(?:in\s)?(?:{AXIS}|thick\b))"
_TIMES = rf"(?:{_AXIS_SUFFIX})?{_GAP}(?:[x×*✕]|by\b){_GAP}(?:{AXIS}[\s:=]{{1,3}})?"
# The unit follows its number, or an axis label as in "13 (AP) mm", or stands in parentheses.
_UNIT_SUFFIX = rf"(?:-|{_GAP}(?:[(\[]?{AXIS}[)\]]?{_GAP})?){_UNIT}|{_GAP}\({_UNIT}\)"
_SIZE = re.compile(
    # The lookbehind keeps a match from starting inside a number, a word or a date.
    rf"(?<![\w/])(?<!\d[.,·])(?=[\d.efnopstz])"
    rf"(?:(?P<minimum>{_NUMBER})(?:{_GAP}{_UNIT})?(?:(?<!y)[-–]|\sto\s))?"
    rf"(?P<diameters>{_NUMBER}/{_NUMBER}/{_NUMBER}{_GAP}{_UNIT}"  # two would be a fraction
    rf"|{_NUMBER}(?:(?:{_GAP}{_UNIT}\.?)?{_TIMES}{_NUMBER}){{0,2}}"
    rf"(?:{_UNIT_SUFFIX})?)",
    re.IGNORECASE,
)
_DIAMETER = re.compile(rf"(?P<number>{_NUMBER})(?P<unit>{_UNIT_SUFFIX})?", re.IGNORECASE)
# As in "a nodule of mm 23" and "Size (cm): 2.3".
_LEADING_UNIT = re.compile(rf"(?:(?<![\w/])[cm]m\.? |(?i:\({_UNIT}\):\s{{0,3}}))\Z")
_CENTIMETRES = re.compile("cm|centi", re.IGNORECASE)
_UPPER_BOUND = re.compile(r"(?:<|≤|\b(?:less|smaller)\sthan|\bunder|\bbelow)\s?$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Size:
    diameters_mm: tuple[float, ...]  # one to three, in the order written
    span: Span
    is_upper_bound: bool = False  # "<1 mm" or "less than 1 cm"
    minimum_mm: float | None = None  # the start of a range such as "2-5 mm" or "from 8 to 12 mm"

    @property
    def largest_mm(self) -> float:
        return max(self.diameters_mm)


def find_sizes(
    text: str, start: int = 0, end: int | None = None, *, default_unit: LengthUnit | None = None
) -> list[Size]:
    """Return the sizes in `text[start:end]`, with spans that index `text`.

    A diameter without a unit takes the next one: "1,2 x 0,8 cm" is 12 by 8 mm. Numbers without any
    unit are a size only with `default_unit`, which is for a table that has the unit in its header.
    Areas and volumes ("2 mm²", "4 cm3") are not sizes.
    """
    sizes: list[Size] = []
    for match in _SIZE.finditer(text, start, len(text) if end is None else end):
        diameters = list(_DIAMETER.finditer(match["diameters"]))
        units = [diameter["unit"] for diameter in diameters if diameter["unit"]]
        unit = units[-1] if units else default_unit
        if not units:
            free_start = max(sizes[-1].span[1] if sizes else start, match.start() - 18)
            if leading := _LEADING_UNIT.search(text, free_start, match.start()):
                unit = leading[0]
        if unit is None:
            continue
        diameters_mm: list[float] = []
        for diameter in reversed(diameters):
            unit = diameter["unit"] or unit
            diameters_mm.insert(0, _convert_to_mm(diameter["number"], unit))
        if not all(diameters_mm):
            continue
        span, minimum_mm = match.span("diameters"), None
        if match["minimum"] and (minimum := _DIAMETER.match(match[0])):
            minimum_mm = _convert_to_mm(minimum["number"], minimum["unit"] or unit)
            span = match.span()
        is_upper_bound = bool(_UPPER_BOUND.search(text, max(span[0] - 14, 0), span[0]))
        sizes.append(Size(tuple(diameters_mm), span, is_upper_bound, minimum_mm))
    return sizes


def format_diameters(diameters_mm: tuple[float, ...]) -> str:
    return " × ".join(f"{diameter:g}" for diameter in diameters_mm) + " mm"


def _convert_to_mm(number: str, unit: str) -> float:
    whole, _, tenths = number.lower().partition("point")
    if tenths or whole[0].isalpha():
        value = parse_number_words(whole) + parse_number_words(tenths) / 10
    else:
        value = float(re.sub(r"[.,·] ?", ".", number))
    return round(value * (10 if _CENTIMETRES.search(unit) else 1), 2)
