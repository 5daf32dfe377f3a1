"""Split a report into the sentences of its findings, lymph nodes and impression."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from thyroboard.nlp.lexicon import Lexicon
from thyroboard.nlp.patterns import compile_phrases
from thyroboard.nlp.sentences import split_sentences
from thyroboard.nlp.sizes import find_sizes
from thyroboard.schema.assessment import Span
from thyroboard.ultrasound.radiology.mentions import PHRASES, TOPICS


class SectionKind(StrEnum):
    FINDINGS = "findings"
    NODES = "nodes"
    IMPRESSION = "impression"
    HISTORY = "history"  # with the comparison and the technique
    REFERENCES = "references"
    ADDENDUM = "addendum"  # only one that corrects the text above it


@dataclass(frozen=True, slots=True)
class Sentence:
    span: Span
    is_list_item: bool
    is_paragraph_start: bool


@dataclass(frozen=True, slots=True)
class Section:
    kind: SectionKind
    sentences: list[Sentence]


_REFERRING_KINDS = (SectionKind.IMPRESSION, SectionKind.ADDENDUM)
_HEADING = re.compile(
    r"(?:^|(?<=\.\s))[ \t*#]{0,8}(?:"
    + "|".join(
        f"(?P<{kind}>{compile_phrases(names).pattern})"
        for kind, names in PHRASES["headings"].items()
    )
    + r")[ *]{0,4}(?::|$|(?<=\s)[-–—]\s|(?<=impression)|(?<=conclusion),|(?<=in\ssummary))",
    re.IGNORECASE | re.MULTILINE,
)
_FINDINGS_START = re.compile(
    r"\n[ \t]*\n|\n(?=[^\n:]{2,30}:|\W{0,9}(?:the|there|right|left|nodule)\b)"
    r"|\.\s(?=(?:the\s)?(?:right|left)\s(?:thyroid\s)?lobe|there\s|the\sthyroid)",
    re.IGNORECASE,
)
_LINE_END = re.compile(r"\.[ \t]*\n|\n(?=\W{0,9}[A-Z](?:[a-z]|\s))")
_SENTENCE_END = re.compile(r"[.?]\s(?=[A-Z])")
_NODULE_HEADING = re.compile(r"^\W{0,9}nodule\W{0,3}(\d\d?)\b(?![.,]\d)", re.I | re.MULTILINE)
_LIST_MARK = r"(?:\(?(?:\d\d?|[a-h])[.)](?!\d)|[•▪●*-](?!-))"
_MARK_BEFORE = re.compile(rf"(?:^|\n)[ \t]*{_LIST_MARK}[ \t]*$")
_MARK_AT_START = re.compile(rf"\s*{_LIST_MARK}")
_BLANK_LINE_BEFORE = re.compile(r"\n[ \t]*\n\s*$")
_LEGEND_ROW = re.compile(
    r"^\W{0,9}(?:tr|(?:acr\s|eu-?)?ti-?rads)\s?[1-5]\b(?!.*(?:right|left|isthm)).*$",
    re.IGNORECASE | re.MULTILINE,
)
_MIN_LEGEND_ROWS = 3
_MAX_HISTORY_LINE_CHARS = 200


def split_sections(text: str, lexicon: Lexicon, excluded: list[Span]) -> list[Section]:
    """Return the sections about this study, without the sentences that overlap `excluded`.

    The impression follows the findings even if it is printed first, because it refers to them.
    """
    excluded = [*excluded, *_find_legend_rows(text)]
    sections = []
    for kind, section_span in _iter_section_spans(text):
        sentences = [
            _build_sentence(text, (start, end))
            for start, end in split_sentences(text, *section_span, lexicon)
            if text[start:end].strip()
            and not any(first < end - 1 and start < last for first, last in excluded)
        ]
        sections.append(Section(kind, sentences))
    return sorted(sections, key=lambda section: section.kind in _REFERRING_KINDS)


def _build_sentence(text: str, span: Span) -> Sentence:
    window = (max(span[0] - 12, 0), span[0])
    return Sentence(
        span,
        is_list_item=bool(_MARK_BEFORE.search(text, *window) or _MARK_AT_START.match(text, *span)),
        is_paragraph_start=bool(_BLANK_LINE_BEFORE.search(text, *window)),
    )


def _iter_section_spans(text: str) -> Iterator[tuple[SectionKind, Span]]:
    headings = _find_headings(text)
    ends = [*(heading.start() for heading in headings), len(text)]
    findings_start = max(
        (h.start() for h in headings if h[0].strip(" \t*#:").lower().startswith("finding")),
        default=0,
    )
    has_diagnosis = any("diagnosis" in heading[0].lower() for heading in headings)
    sizes = find_sizes(text) if has_diagnosis else []
    first_size_start = sizes[0].span[0] if sizes else 0
    yield SectionKind.FINDINGS, (0, ends[0])
    for heading, end in zip(headings, ends[1:], strict=True):
        kind, start = SectionKind(heading.lastgroup or ""), heading.end()
        if "diagnosis" in heading[0].lower() and start <= first_size_start:
            kind = SectionKind.HISTORY  # above the findings, it is the referrer's diagnosis
        if kind is SectionKind.HISTORY:
            is_delimited = start < findings_start
            yield SectionKind.FINDINGS, (_find_history_end(text, start, end, is_delimited), end)
        elif kind is SectionKind.IMPRESSION:
            impression_end = _find_impression_end(text, start, end)
            yield kind, (start, impression_end)
            yield SectionKind.FINDINGS, (impression_end, end)
        elif kind is SectionKind.ADDENDUM:
            is_correction = TOPICS["correction"].search(text, heading.start(), end)
            has_subject = TOPICS["nodule"].search(text, 0, heading.start())
            yield kind if is_correction and has_subject else SectionKind.FINDINGS, (start, end)
        elif kind is not SectionKind.REFERENCES:
            yield kind, (start, end)


def _find_headings(text: str) -> list[re.Match[str]]:
    """Return the headings. A title that repeats, such as "Plan:", is a field of each nodule."""
    matches = [(match, match[0].strip(" \t*#:").lower()) for match in _HEADING.finditer(text)]
    counts = Counter(title for _, title in matches)
    headings, seen_titles = [], set()
    for match, title in matches:
        is_first_history = match.lastgroup == SectionKind.HISTORY and title not in seen_titles
        is_final = match.lastgroup == SectionKind.NODES or title.startswith(("impr", "conclu"))
        if counts[title] == 1 or is_first_history or is_final:
            headings.append(match)
        seen_titles.add(title)
    return headings


def _find_history_end(text: str, start: int, end: int, is_delimited: bool) -> int:
    """Return where findings resume. If no "Findings" heading follows, a history is one line."""
    start = min(start + 2, end)
    patterns = [_FINDINGS_START] if is_delimited else [_FINDINGS_START, _LINE_END]
    if not is_delimited and "\n" not in text[start : start + _MAX_HISTORY_LINE_CHARS]:
        patterns.append(_SENTENCE_END)  # the findings are on the same line
    return min((m.end() for p in patterns if (m := p.search(text, start, end))), default=end)


def _find_impression_end(text: str, start: int, end: int) -> int:
    """Return the start of a further numbered nodule, which shows that the heading was a field."""
    known_labels = set(_NODULE_HEADING.findall(text, 0, start))
    if not known_labels:
        return end
    headings = _NODULE_HEADING.finditer(text, start, end)
    return next((heading.start() for heading in headings if heading[1] not in known_labels), end)


def _find_legend_rows(text: str) -> list[Span]:
    """Return the lines of a key to the levels, each of which starts with a level."""
    rows = [row.span() for row in _LEGEND_ROW.finditer(text)]
    adjacent = {
        row for pair in itertools.pairwise(rows) if pair[1][0] - pair[0][1] <= 2 for row in pair
    }
    return sorted(adjacent) if len(adjacent) >= _MIN_LEGEND_ROWS else []
