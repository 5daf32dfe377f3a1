"""Split a sentence into clauses that are each about one subject."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from thyroboard.nlp.dates import DateMention
from thyroboard.nlp.lexicon import Lexicon
from thyroboard.nlp.locations import Location, find_locations
from thyroboard.nlp.sizes import find_sizes
from thyroboard.schema.assessment import Span
from thyroboard.ultrasound.radiology.clauses import (
    Clause,
    Subject,
    find_own_locations,
    read_clause,
)
from thyroboard.ultrasound.radiology.mentions import TOPICS, Stated, find_levels
from thyroboard.ultrasound.radiology.nodules import Diameters, ReportedNodule
from thyroboard.ultrasound.radiology.sections import Sentence

_MAX_CLAUSE_CHARS = 1_000  # bounds the work in a text without punctuation
_NEXT_SUBJECT = (
    r"(?:an?|the|another|one|nodule)\s(?:[\w.,×-]+\s){0,12}?(?:nodule|lesion|mass|cyst|node|lobe)\b"
)
_CLAUSE_START = re.compile(
    r";\s(?!other\s|(?:superior|inferior|upper|lower|mid\w*)\s*$)|\b(?:while|whereas)\b"
    r"|(?<!which\s)\bthere\s(?:is|are)\s(?:also\s)?an?\b"
    rf"|(?:,|\band|\bas\swell\sas)\s(?={_NEXT_SUBJECT}|another|a\ssecond|the\s(?:second|other)\b"
    r"|nodule\s#?\d|(?:[\w-]+\s){0,2}(?:follow-?\s?up|surveillance|fna|biopsy)\s(?:of|for)\s)"
    r"|,(?=\s(?:and\s|with\s)?no\s(?:\w+\s){0,2}(?:lymph|nodes|adenopathy|parathyroid))"
    r"|,(?=\sboth\s(?!(?:solid|cystic)\sand\s(?:solid|cystic))(?:solid|cystic|spongiform|\w+echoic))"
    rf"|\n(?=(?-i:An?\s|The\s))(?={_NEXT_SUBJECT})"
    rf"|\b(?:and\s(?=(?:next\sto|below|above|beside)\sit,?\s{_NEXT_SUBJECT})"
    rf"|with\s(?=an\sadjacent\s)(?={_NEXT_SUBJECT}))"
    r"|(?<=[cm]m)\sand\s(?=\d)|\n(?=\W{0,4}(?:#|nodule\s#?|(?-i:N))\d\b(?![.,]\d))"
    r"|(?<!the\s)(?<!in\s)(?<!of\s)\b(?=(?:right|left)\slobe\smeasures)",
    re.IGNORECASE,
)
# The first clause of "the right lobe is hypoechoic and contains a nodule".
_GLAND_BEFORE_NODULE = re.compile(
    r"\W*(?:the\s)?(?:(?:right|left|thyroid)\s){0,2}(?:lobe|isthmus|thyroid|gland)\s(?:is|appears)\s"
    r"(?:(?!nodule|lesion|mass|cyst)[^.;]){1,120}?"
    rf"(?=\b(?:(?:and|but)\s(?:contains|harbou?rs|shows|has)|with)\s{_NEXT_SUBJECT})",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r",|\b(?:and|but)\b", re.IGNORECASE)
_SEMICOLON = re.compile(";")
_JUNCTION = re.compile(r"\b(?:junction\sof|between)\s(?:\w+\s){1,5}$", re.IGNORECASE)
_OPEN_LINE_END = re.compile(r"\b(?:the|of|in|on|(?:location|side|site):)\s*$", re.IGNORECASE)
_LOBE_HEADING = re.compile(
    r"\n(?=[ *]{0,8}(?:right|left|isthmus)(?: thyroid)?(?: lobe)?[ *]{0,4}[:\n])", re.IGNORECASE
)
_RULE_START = re.compile(r"[,;(]|\bbut\b|\bwith\b", re.IGNORECASE)
# "8 and 13 mm" has its unit once.
_NUMBER_LIST = re.compile(
    r"(?:\d[\d.]{0,4},\s){0,5}\d[\d.]{0,4},?\sand\s\d[\d.]{0,4}\s?([cm])m", re.I
)


@dataclass(frozen=True)
class ClauseSplitter:
    text: str
    lexicon: Lexicon
    dates: list[DateMention]

    def split_sentence(self, sentence: Sentence) -> list[Clause]:
        """Return the clauses of `sentence` that are about this patient's study."""
        if TOPICS["boilerplate"].search(self.text, *sentence.span):
            return []
        clauses = [
            clause
            for span in _split_at_subjects(self.text, sentence.span)
            for clause in self._iter_clauses(_remove_general_rule(self.text, span))
        ]
        if clauses:
            clauses[0].is_list_item = sentence.is_list_item
        return clauses

    def _iter_clauses(self, span: Span) -> Iterator[Clause]:
        """Yield the clause at `span`, or one for each nodule that it enumerates."""
        clause = read_clause(self.text, span, self.lexicon, self.dates)
        has_size_list = clause.has_topic("counted_nodules") and _NUMBER_LIST.search(clause.text)
        if clause.has_topic("respectively") or (has_size_list and len(clause.sizes) == 1):
            yield from self._split_parallel_lists(clause)
            return
        while cut := _find_item_boundary(self.text, clause):
            yield read_clause(self.text, (clause.span[0], cut), self.lexicon, self.dates)
            clause = read_clause(self.text, (cut, span[1]), self.lexicon, self.dates)
        yield clause

    def _split_parallel_lists(self, clause: Clause) -> list[Clause]:
        """Return a clause for each position in parallel lists that end with "respectively"."""
        if clause.subject not in (Subject.NODULE, Subject.NODULE_GROUP):
            return [
                replace(clause, content=ReportedNodule(spans=[clause.span]), subject=Subject.GLAND)
            ]
        start, end = clause.span
        cuts = [start, *(mark.start() for mark in _SEPARATOR.finditer(self.text, start, end)), end]
        locations = [
            mention.location
            for part in itertools.pairwise(cuts)
            for mention in find_locations(self.text, *part)
        ]
        sides = [location.side for location in locations if location.side]
        sites = [location.level for location in locations if location.level]
        sizes, levels = _list_sizes(self.text, clause), find_levels(self.text, clause.span)
        count = max(len(sizes), len(levels), len(clause.labels))
        items = []
        for index in range(count):
            content = ReportedNodule(
                location=Location(_get_item(sides, index, count), _get_item(sites, index, count)),
                size=sizes[index] if len(sizes) == count else None,
                mentions=clause.content.list_unambiguous_mentions(),
                level=_get_item(levels, index, count),
                spans=[clause.span],
            )
            labels = clause.labels[index : index + 1]
            items.append(
                replace(
                    clause,
                    content=content,
                    labels=labels,
                    subject=Subject.NODULE,
                    is_additional=bool(sizes),
                )
            )
        return items


def _get_item[Value](values: Sequence[Value], index: int, count: int) -> Value | None:
    """Return the value for item `index` of `count`. A single value is shared by all."""
    if len(values) == count:
        return values[index]
    return values[0] if len(values) == 1 else None


def _list_sizes(text: str, clause: Clause) -> list[Stated[Diameters]]:
    numbers = _NUMBER_LIST.search(text, *clause.span)
    if not numbers or len(clause.sizes) > 1:
        return clause.sizes
    sizes = find_sizes(text, *numbers.span(), default_unit="cm" if numbers[1] in "cC" else "mm")
    return [Stated(size.diameters_mm, size.span) for size in sizes]


def _remove_general_rule(text: str, span: Span) -> Span:
    """Return `span` up to a condition such as "FNA if over 1.5 cm", which is no advice."""
    rule = TOPICS["general_rule"].search(text, *span)
    if not rule:
        return span
    marks = [mark.start() for mark in _RULE_START.finditer(text, span[0], rule.start())]
    return span[0], max(marks, default=span[0])


def _find_item_boundary(text: str, clause: Clause) -> int | None:
    """Return the separator between the first two items that have a size and a location each."""
    locations = find_own_locations(text, clause.span)
    if len(clause.sizes) < 2 or len(locations) < 2:
        return None
    first_size, second_size = clause.sizes[:2]
    location_start = None  # "upper 7 mm cyst lower 15 mm solid" has no separator
    for first, second in itertools.pairwise(locations):
        start = max(first_size.span[1], first.span[1])
        end = min(second_size.span[0], second.span[0])
        if cut := _find_last_separator(text, start, end):
            return cut
        if first.span[1] <= first_size.span[0] and start <= second.span[0] <= end:
            location_start = second.span[0]
    return location_start


def _find_last_separator(text: str, start: int, end: int) -> int | None:
    separators = list(_SEPARATOR.finditer(text, start, end))
    conjunctions = [mark for mark in separators if mark[0] != ","]
    return (conjunctions or separators)[-1].start() if separators else None


def _is_wrapped_before(text: str, index: int) -> bool:
    """Return whether the line that ends at `index` needs the next one, as "in the" does."""
    return bool(_OPEN_LINE_END.search(text, max(index - 12, 0), index))


def _split_at_subjects(text: str, span: Span) -> list[Span]:
    """Return the parts of a sentence, none of which has two subjects or names both sides."""
    cuts = {span[0], span[1], *range(*span, _MAX_CLAUSE_CHARS)}
    if TOPICS["respectively"].search(text, *span):  # its lists stay in one clause
        cuts.update(mark.start() for mark in _SEMICOLON.finditer(text, *span))
        return list(itertools.pairwise(sorted(cuts)))
    headings = _LOBE_HEADING.finditer(text, span[0], span[1] + 1)  # with the closing line break
    cuts.update(mark.start() for mark in headings if not _is_wrapped_before(text, mark.start()))
    if gland := _GLAND_BEFORE_NODULE.match(text, *span):
        cuts.add(gland.end())
    for mark in _CLAUSE_START.finditer(text, *span):
        # "In the right lobe there is a nodule" is one clause.
        is_first_subject = mark[0].lower() in ("", ", ") or mark[0].lower().startswith("there")
        window = (max(span[0], mark.start() - _MAX_CLAUSE_CHARS), mark.start())
        has_subject = mark[0] == ", " and TOPICS["nodule"].search(text, *window)
        if _JUNCTION.search(text, *window):
            continue
        if not is_first_subject or has_subject or find_sizes(text, *window):
            cuts.add(mark.start())
    for part in list(itertools.pairwise(sorted(cuts))):
        sided = [mention for mention in find_own_locations(text, part) if mention.location.side]
        for first, second in itertools.pairwise(sided):
            cut = _find_last_separator(text, first.span[1], second.span[0])
            is_junction = _JUNCTION.search(text, part[0], cut or part[0])
            if cut and first.location.side != second.location.side and not is_junction:
                cuts.add(cut)
    return list(itertools.pairwise(sorted(cuts)))
