"""Find the date of a study, and the patient's stated age, in a report."""

import contextlib
import datetime
import re
from dataclasses import dataclass
from enum import IntEnum

from thyroboard.errors import InputError
from thyroboard.nlp.patterns import compile_phrases
from thyroboard.schema.assessment import Span

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_FULL_YEAR = r"(?:19|20)\d\d"
_DATE = re.compile(
    rf"(?<![\w./])(?:(?P<iso>{_FULL_YEAR}[-/.]\d\d?[-/.]\d\d?)"
    rf"|(?P<numeric>\d\d?(?P<separator>[-/.])\d\d?(?P=separator)(?:{_FULL_YEAR}|\d\d))"
    rf"|\d\d?(?:st|nd|rd|th)?(?: of |[-/ .]{{0,2}}){_MONTH}(?:[-/ .,]{{0,2}}{_FULL_YEAR}|[-/]\d\d)"
    rf"|{_MONTH}\.?\s\d\d?(?:st|nd|rd|th)?,?\s{_FULL_YEAR})(?!\d|[./]\d|\s?[cm]m\b)",
    re.IGNORECASE,
)
_LAST_TWO_DIGIT_YEAR = 49  # "50" is 1950
_LABEL_WINDOW_CHARS = 60
_HEADER_CHARS = 300


class DateRole(IntEnum):
    """What a date is of. Of those above `OTHER`, the highest is the study's date."""

    EARLIER_STUDY = 0
    OTHER = 1  # birth, printing or an order
    UNLABELLED = 2
    REPORTED = 3
    GENERIC = 4  # "Date:"
    RECEIVED = 5
    PERFORMED = 6


_LABELS = {
    DateRole.EARLIER_STUDY: compile_phrases(
        [r"compar\w+|prior|previous\w*|earlier|since|last|history|s/p|status post|from|versus|vs"]
    ),
    DateRole.OTHER: compile_phrases(
        [r"d\.?o\.?b|birth\w*|born|print\w*|order\w*|request\w*|admi\w+|due|next|lmp|generated"]
    ),
    DateRole.REPORTED: compile_phrases(
        [r"reported|report date|date of report|signed|verified|authori[sz]ed|dictated|issued"]
    ),
    DateRole.RECEIVED: compile_phrases([r"received|receipt|accession(?:ed| date)"]),
    DateRole.PERFORMED: compile_phrases(
        [
            r"collect\w+|performed|obtained|taken|sampled|exam\w*|study|procedure|surgery|operation",
            r"service|dos|scan(?:ned)?|(?:biopsy|fna|specimen) date|date of (?:biopsy|fna)",
        ]
    ),
    DateRole.GENERIC: compile_phrases([r"dated?"]),
}
_LABEL_START = re.compile(r".*(?:\n|\||[a-z]{3}\.\s|;|\S {3}(?=\s*[^\W\d]))", re.DOTALL)


@dataclass(frozen=True, slots=True)
class DateMention:
    candidates: tuple[datetime.date, ...]  # two where the order of day and month is not settled
    span: Span
    role: DateRole

    @property
    def date(self) -> datetime.date | None:
        """The date, or None if it is ambiguous."""
        return self.candidates[0] if len(self.candidates) == 1 else None


@dataclass(frozen=True, slots=True)
class AgeMention:
    years: int
    span: Span


def find_dates(text: str) -> list[DateMention]:
    """Return the complete dates in `text`.

    "03/04/2025" has two candidates, unless the other dates of that form allow only one order.
    Dates with full stops have the day first.
    """
    matches = [
        (match, by_order) for match in _DATE.finditer(text) if (by_order := _parse_date(match))
    ]
    orders = {
        next(iter(by_order))
        for match, by_order in matches
        if len(by_order) == 1 and match["separator"] in ("/", "-")
    }
    mentions: list[DateMention] = []
    previous_end = 0
    for match, by_order in matches:
        dates = set(by_order.values())
        if len(dates) > 1 and len(orders) == 1:
            dates = {by_order[order] for order in orders}
        role = _infer_role(text, previous_end, match.start())
        if mentions and re.fullmatch(r",|,? and", text[previous_end : match.start()].rstrip()):
            role = mentions[-1].role
        mentions.append(DateMention(tuple(sorted(dates)), match.span(), role))
        previous_end = match.end()
    return mentions


def parse_typed_date(text: str, example: str = "2025-03-31") -> datetime.date | None:
    """Return the date that a user typed, or None if `text` is blank.

    Raises InputError, which quotes `example`, unless `text` has one valid and unambiguous date.
    """
    if not (text := " ".join(text.split())):
        return None
    mentions = find_dates(text)
    if len(mentions) != 1:
        raise InputError(f"“{text}” is not a date. Write a date such as {example}.")
    if mentions[0].date is None:
        choices = " or ".join(map(str, mentions[0].candidates))
        raise InputError(f"“{text}” is ambiguous. Write {choices}.")
    return mentions[0].date


def find_study_date(text: str) -> DateMention | None:
    """Return the date of collection or examination, or else of receipt or of the report.

    A date of birth, of printing or of an earlier study is never returned. A date without a label
    counts only near the start of `text`.
    """
    candidates = [
        mention
        for mention in find_dates(text)
        if mention.role > DateRole.UNLABELLED
        or (mention.role == DateRole.UNLABELLED and mention.span[0] < _HEADER_CHARS)
    ]
    return max(candidates, key=lambda mention: mention.role, default=None)


def _parse_date(match: re.Match[str]) -> dict[str, datetime.date]:
    """Return the valid readings of a date, by the order of its parts."""
    numbers = [int(digits) for digits in re.findall(r"\d+", match[0])]
    if match["iso"]:
        readings = {"ymd": (numbers[0], numbers[1], numbers[2])}
    elif match["numeric"]:
        first, second, year = numbers
        readings = {"dmy": (year, second, first)}
        if match["separator"] != "." or second > 12:
            readings["mdy"] = (year, first, second)
    else:
        month = next(n for n, name in enumerate(_MONTHS, start=1) if name in match[0].lower())
        readings = {"named": (numbers[1], month, numbers[0])}
    dates = {}
    for order, (year, month, day) in readings.items():
        century = 0 if year > 99 else 2000 if year <= _LAST_TWO_DIGIT_YEAR else 1900
        with contextlib.suppress(ValueError):
            dates[order] = datetime.date(century + year, month, day)
    return dates


def _infer_role(text: str, previous_end: int, start: int) -> DateRole:
    prefix = text[max(start - _LABEL_WINDOW_CHARS, previous_end) : start]
    prefix = re.sub(r":\s+(?=[^:]*$)", ": ", prefix).rstrip(" |\t")
    label = _LABEL_START.sub("", prefix, count=1)
    # In "DOB: unknown  Exam date:", only the last label counts.
    label = ":".join(label.split(":")[-2:])
    matching = (role for role, pattern in _LABELS.items() if pattern.search(label))
    return next(matching, DateRole.UNLABELLED)


_AGE = re.compile(
    r"\bage(?:\s?/\s?(?:sex|gender))?(?:\s\(years\))?[\s:=|-]{1,6}(?P<labelled>\d{1,3})\b(?![./-]\d)"
    r"|\b(?:sex|gender)\s?/\s?age[\s:]{1,6}[mf]\w*\s?/\s?(?P<after_sex>\d{1,3})\b"
    r"|(?<![\w./])(?P<old>\d{1,3})[\s-]?(?:(?:years?|yrs?|y)[\s-](?:old|of age)|y\.?/?o\b"
    r"|(?:years?|yrs?|y)\s?[/,]?\s?(?:[mf]|(?:fe)?male)\b|(?-i:\s?[MF])(?=,|\swith))"
    r"|\b(?:(?:fe)?male|(?:wo)?man|patient),?\s(?:aged\s)?(?P<after_noun>\d{1,3})"
    r"(?:\s?(?:years?|yrs?|y)\b(?!\s(?:ago|after|post))|(?=[,.]\s))",
    re.IGNORECASE,
)
_OTHER_AGE = re.compile(
    r"\b(?:at(?:\sthe)?|since|over|under|before|after|gestational"
    r"|(?:mother|father|sister|brother|son|daughter|aunt|uncle)\b[^.\n]{0,30})\s$",
    re.IGNORECASE,
)
_OTHER_UNIT = re.compile(r"\s?(?:months?|mo|weeks?|days?)\b", re.IGNORECASE)
_MAX_AGE_YEARS = 120


def find_age(text: str) -> AgeMention | None:
    """Return the patient's stated age. A relative's age, or an age at an earlier event, is not."""
    for match in _AGE.finditer(text):
        years = int(next(filter(None, match.groups())))
        is_other = _OTHER_AGE.search(text, max(match.start() - 45, 0), match.start())
        if not is_other and not _OTHER_UNIT.match(text, match.end()) and years <= _MAX_AGE_YEARS:
            return AgeMention(years, match.span())
    return None
