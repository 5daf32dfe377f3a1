"""Find the descriptors, points, level and recommendation that one clause of a report states."""

import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from thyroboard.nlp.lexicon import Lexicon
from thyroboard.nlp.patterns import compile_phrases, resolve_span_states
from thyroboard.schema.assessment import Span

PHRASES = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text("utf-8"))
TOPICS = {name: compile_phrases(patterns) for name, patterns in PHRASES["topics"].items()}
_DESCRIPTORS = [
    (group, value, compile_phrases(patterns))
    for group, values in PHRASES["descriptors"].items()
    for value, patterns in values.items()
]
_SHORT_FORMS = {
    group: {value: compile_phrases(patterns) for value, patterns in values.items()}
    for group, values in PHRASES["cells"].items()
}
_ADVICE = {name: compile_phrases(patterns) for name, patterns in PHRASES["recommendations"].items()}


class Recommendation(StrEnum):
    NONE = "none"
    FOLLOW_UP = "follow-up"
    FNA = "fna"

    @property
    def rank(self) -> int:
        return list(Recommendation).index(self)


@dataclass(frozen=True, slots=True)
class Stated[Value]:
    """A value that the report states, and where."""

    value: Value
    span: Span


@dataclass(frozen=True, slots=True)
class StatedLevel:
    system: str  # "acr", "ata", "eu", "k", "u" (British) or "other" (a TI-RADS with 4a to 4c)
    level: int | str


# A denial ends at a comma or "and", unless it goes on to a list with "or". It also ends at a line
# break, unless a long line only wraps there.
_LINE_WRAP = r"(?:(?<=[^\n]{45})\n(?-i:(?=[a-z]))|(?<=\bwithout)\n)"
_SCOPE_END = re.compile(
    rf"(?:,|\band\b|\s[-–—]\s|(?!{_LINE_WRAP})\n)(?!(?:[^.;:\n]|{_LINE_WRAP}){{0,60}}\bn?or\b)"
    r"|\bnot\s(?:seen|present|identified|visible)\s(?:previously|before|on\s(?:the\s)?(?:prior|previous|last))"
    r"|\bchange\s(?:of|in)\b|[;\t]|:(?=\s?\d\s?p)",
    re.I,
)
# These deny a whole list, whether or not it ends with "or".
_LIST_DENIAL = re.compile(
    r"\b(?:negative\sfor|lacks\sthe|none\sof\sthe|there\sare\sno)\s(?=[^\n]*$)", re.IGNORECASE
)
_MIN_LEGEND_VALUES = 4  # of one group: a key to the points lists them all
_LABEL = re.compile(
    r"\b(shape|echogenicity|margin|foci|calcification)s?\s?[:=\t–-]\s*(?:\(?\d\s?(?:points?|pts?)?\W{1,3})?",
    re.I,
)
_CONTRAST_IN_TIME = re.compile(
    r"\b(?:previous\w*|formerly|prior|earlier|before|last|ago|now|today|is|has|20\d\d)\b|\(was\b",
    re.IGNORECASE,
)
_COMPARATIVE = re.compile(
    r"\b(?:previously|formerly|was)\s(?:\w+\sas\s|(?!\w+ed\s|seen\s))(?:\w+\s)?$", re.IGNORECASE
)


def find_descriptors(text: str, span: Span, lexicon: Lexicon) -> list[tuple[str, Stated[str]]]:
    """Return each descriptor's group and value. A doubted descriptor is left out."""
    matches = [
        (match.span(), group, value)
        for group, value, pattern in [*_DESCRIPTORS, ("", "", TOPICS["look_alike"])]
        for match in pattern.finditer(text, *span)
    ]
    disjoint: list[tuple[Span, str, str]] = []
    for match in sorted(matches, key=lambda match: (match[0][0], -match[0][1])):
        if not disjoint or match[0][0] >= disjoint[-1][0][1]:
            disjoint.append(match)
    descriptors, start = [], span[0]
    list_denial = _LIST_DENIAL.search(text, *span)
    marks = _SCOPE_END.finditer(text, *span)
    ends = [mark.start() for mark in marks if not list_denial or mark.start() < list_denial.start()]
    for end in [*ends, span[1]]:
        if any(first < end < last for (first, last), _, _ in disjoint):
            continue
        own = [match for match in disjoint if start <= match[0][0] < end]
        states = (
            resolve_span_states(text, (start, end), [m[0] for m in own], lexicon) if own else []
        )
        for (own_span, group, value), state in zip(own, states, strict=True):
            # A report that is written in the past tense has "was" without a contrast.
            if _COMPARATIVE.search(text, start, own_span[0]) and _CONTRAST_IN_TIME.search(
                text, *span
            ):
                continue
            if state == "absent" and value in PHRASES["denied"]:
                descriptors.append((group, Stated(PHRASES["denied"][value], own_span)))
            elif state == "present" and group:
                descriptors.append((group, Stated(value, own_span)))
        start = end
    for label in _LABEL.finditer(text, *span):
        group = label[1].lower().replace("calcification", "foci")
        if not any(own == group and s.value != "unspecified" for own, s in descriptors):
            answer_end = min(label.end() + 20, span[1])
            if answers := find_short_forms(text, (label.end(), answer_end), group):
                # The label "Echogenic foci" is no mention of foci.
                descriptors = [pair for pair in descriptors if pair[0] != group] + answers[:1]
    return [] if _is_legend(descriptors) else descriptors


def _is_legend(descriptors: list[tuple[str, Stated[str]]]) -> bool:
    values = {(group, s.value) for group, s in descriptors if s.value not in PHRASES["aliases"]}
    counts = Counter(group for group, _ in values if group != "foci")
    return max(counts.values(), default=0) >= _MIN_LEGEND_VALUES


def find_short_forms(text: str, span: Span, group: str) -> list[tuple[str, Stated[str]]]:
    """Return values such as "Macro", in a `span` that is known to be about `group`."""
    return [
        (group, Stated(value, match.span()))
        for value, pattern in _SHORT_FORMS.get(group, {}).items()
        if (match := pattern.search(text, *span))
    ]


_NUMERALS = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}
_NUMERALS |= {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5}
_COUNT_WORDS = (
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
)
_FILLER = (
    r"(?:[\s:=(®–-]|\b(?:risk|category|cat|level|score|class\w*|grade|is|now|of|tr|20\d\d)\b){0,12}"
)
_LEVEL = re.compile(
    rf"\b(?:(?:(?P<system>acr|eu|k)[\s-]?)?ti[\s-]?rads{_FILLER}(?:tr)?|(?P<short>tr|eu|u)[\s-]?)"
    rf"(?P<number>[1-5]|(?:{'|'.join(_NUMERALS)})(?=[abc]?\b))(?P<subclass>[abc])?\b"
    r"(?![.,]\d|\s?(?:points?|pts?|[cm]m)\b)"
    r"|\bata\b[^.;\n]{0,30}?\b(?P<pattern>very low|low|intermediate|high|benign)\b"
    r"|\b(?P<leading>very low|low|intermediate|high)[\s-](?:suspicion|risk)[^.;\n]{0,25}\bata\b",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"\b(?:total(?:\s(?:points|score))?|(?<!\d )points|point\stotal"
    r"|(?<!rads\s)(?<!icity\s)(?<!graphy\s)(?<!larity\s)score)(?:\s(?:of|is))?[\s:=]{1,4}"
    r"(?P<labelled>\d\d?)\b(?![.,]\d|\s?[cm]m)"
    r"|(?<![\d>≥.–-])(?<![>/]=)(?<![>≥] )(?<![>/]= )"
    rf"(?P<counted>\d\d?|\b(?:{'|'.join(_COUNT_WORDS)})(?=\spoints))"
    r"\s?(?:total\s)?(?:points?|pts?)\b",
    re.IGNORECASE,
)
_SCORE_BEFORE_LEVEL = re.compile(
    r"(?:acr\s)?ti[\s-]?rads\sscore(?:\sof)?[\s:=]{1,4}(?P<points>\d\d?)\W{1,4}"
    r"(?:(?:acr\s)?ti[\s-]?rads\s)?(?:tr|category|level)",
    re.IGNORECASE,
)
_LEVEL_LABEL_CHARS = 30  # the level may be on the next line
_BEFORE_TOTAL = re.compile(r"(?:=|total\w*|\b(?:tr|rads)[\s-]?\d)[\s(,:]{0,4}$", re.IGNORECASE)
_EARLIER_VALUE = re.compile(
    r"\b(?:previous(?:ly)?|prior|formerly|was|from)\b(?!\s(?:biops|sampl|aspir|seen|noted|descr))"
    r"[^,;.()\d]{0,22}$",
    re.IGNORECASE,
)


def find_level(text: str, span: Span) -> Stated[StatedLevel] | None:
    """Return the clause's level, or None if it has none or several of one system."""
    levels = find_levels(text, span)
    distinct = {s.value for s in levels if s.value.system == levels[0].value.system}
    return levels[0] if len(distinct) == 1 else None


def find_levels(text: str, span: Span) -> list[Stated[StatedLevel]]:
    """Return the current levels in `span`. In "TI-RADS score 5 (TR4)", 5 is the points."""
    levels = []
    for match in _LEVEL.finditer(text, *span):
        if _EARLIER_VALUE.search(text, span[0], match.start()):
            continue
        if _SCORE_BEFORE_LEVEL.match(text, match.start()):
            continue
        if pattern := match["pattern"] or match["leading"]:
            level = StatedLevel("ata", pattern.lower())
        else:
            number = _NUMERALS.get(match["number"].lower()) or int(match["number"])
            system = (match["system"] or match["short"] or "acr").lower().replace("tr", "acr")
            level = StatedLevel(system, number)
            if match["subclass"]:
                level = StatedLevel("other", f"{number}{match['subclass'].lower()}")
        levels.append(Stated(level, match.span()))
    return levels


def find_points(text: str, span: Span, has_descriptors: bool) -> Stated[int] | None:
    """Return the total points. A count right after a descriptor is that descriptor's own."""
    score = _SCORE_BEFORE_LEVEL.search(text, span[0], span[1] + _LEVEL_LABEL_CHARS)
    if score and score.end("points") <= span[1]:
        return Stated(int(score["points"]), score.span("points"))
    for match in reversed(list(_TOTAL.finditer(text, *span))):
        if _EARLIER_VALUE.search(text, span[0], match.start()):
            continue
        prefix = text[span[0] : match.start()]
        is_total = bool(match["labelled"] or _BEFORE_TOTAL.search(prefix))
        is_only_count = len(_TOTAL.findall(text, *span)) == 1
        is_beside_level = is_only_count and bool(_LEVEL.search(text, *span))
        if is_total or is_beside_level or not (has_descriptors or ":" in prefix):
            count = (match["labelled"] or match["counted"]).lower()
            return Stated(
                int(count) if count.isdigit() else _COUNT_WORDS.index(count), match.span()
            )
    return None


def find_recommendation(text: str, span: Span) -> Stated[Recommendation] | None:
    matches = {name: pattern.search(text, *span) for name, pattern in _ADVICE.items()}
    is_history = TOPICS["earlier_fna"].search(text, *span) and not re.search(
        r"recommend|advis|suggest|repeat|consider|further|indicated|required|need",
        text[slice(*span)],
        re.IGNORECASE,
    )
    if is_history:
        return None
    if matches["fna"] and not matches["no_fna"]:
        return Stated(Recommendation.FNA, matches["fna"].span())
    denial = matches["no_follow_up"]
    if matches["follow_up"] and not denial:
        return Stated(Recommendation.FOLLOW_UP, matches["follow_up"].span())
    denial = denial or matches["no_fna"]
    return Stated(Recommendation.NONE, denial.span()) if denial else None
