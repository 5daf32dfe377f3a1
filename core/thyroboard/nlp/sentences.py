"""Split a report into sections, sentences and phrases."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Literal

from thyroboard.nlp.lexicon import END, Lexicon, PhraseMeaning, is_surname, normalize_word
from thyroboard.schema.assessment import Span

Kind = Literal[
    "description",
    "diagnosis",
    "history",
    "specimen",
    "comment",
    "unheaded",
    "reference",
    "molecular",
]
_Opening = tuple[Kind, str, int, int]  # with its title, and both ends of the heading
_PARAGRAPH_END = re.compile(
    r"\S[ \t]*\n[ \t]*\n"
    r"|(?:\.\s|\n)\s{0,40}+(?=(?:(?!prior|previous|outside|earlier|original)\w{1,20} ){0,3}"
    r"(?:smears?|aspirates?|slides|preparations?|cytospins?|sample|specimen)(?: \w{1,20}){0,5}"
    r" (?:shows?|are|is|contains?|reveals?|consists?|comprises?|demonstrates?)\b)",
    re.IGNORECASE,
)
# "Thyroid, right, FNA:", without the date or the wording of an earlier aspirate.
_RESULT_LINE = re.compile(
    r"\n(?![^\n]{0,200}\b(?:(?:19|20)\d\d|\d+/\d+|ago|prior|previous\w*|last|was|showed)\b)"
    r"(?=[^\n.:]{0,60}\b(?:fna[bc]?|aspirat\w+)\b)(?=[^\n.:]{0,60}\b(?:thyroid|lobe|isthmus)\b)",
    re.IGNORECASE,
)
_SPECIMEN_LINE = re.compile(
    r"^\W{0,20}(?:[a-h1-9][.):]\s|(?:specimen|part|nodule|site) #?[a-h1-9]\b"
    r"|(?:(?:thyroid|fna|of|the),? ){0,4}(?:right|left|isthmus)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_CYTO = r"(?:cyto(?:logic(?:al)?|logy|pathologic(?:al)?|pathology|morphologic(?:al)?)|fna)"
_HEADINGS: dict[Kind, str] = {
    "description": rf"""
        micro(?:scopy|scopic(?:al)?)?
          (?:\ (?:description|examination|exam|findings?|features|appearances?|evaluation|report))?
        | (?:{_CYTO}|morphologic(?:al)?|smear)
          \ (?:description|findings|features|examination|appearances?)
        | (?:cyto)?morphology | description | findings? | smears? | cytology | m/e
        | observations? | (?:on|light)\ microscopy""",
    "diagnosis": rf"""
        (?:(?:final|pathologic(?:al)?|microscopic|{_CYTO}|amended|revised|corrected|updated
            |review|consult(?:ant|ation)?|our|my|current|descriptive|second)\ ){{0,2}}
          (?:diagnos[ie]s|interpretation|impression|opinion|results?|dx)
          (?:\ ?(?:/|and)\ ?(?:interpretation|diagnosis|result))?
        | conclusions? | summary | general\ categori[sz]ation
        | (?:bethesda|diagnostic)(?:\ system)?\ (?:category|classification)
        | category | bethesda | (?:diagnostic|imp|assessment)(?=:)""",
    "history": r"""
        (?:(?:relevant|pertinent|brief)\ )?clinical
          (?:\ (?:history|information|info|details|data|notes?|indications?|diagnosis|impression
                  |summary|findings|hx))?
        | (?:pre-?\ ?op(?:erative)?|post-?op(?:erative)?|provisional)\ diagnosis
        | (?:patient\ |past\ )?history | hx | indications? | reason\ for\ \w+
        | (?:local|physical|on)\ examination | o/e | comparison
        | (?:ultrasound|usg?|imaging|radiology|sonograph\w+)(?:\ findings)?
        | anamnesis | c/o | family\ history | clinical\ (?:query|question)
        | (?:prior|previous|original|outside|submitt(?:ing|ed)|referr(?:ing|al)|contributor'?s?)
          \ (?:fna|cytology|results?|diagnosis|biopsy|interpretation)""",
    "specimen": r"""
        (?:gross|macroscopic|macroscopy|macro)(?:\ (?:description|examination|findings))?
        | (?:nature\ of\ |type\ of\ )?specimens?(?:\(s\))?
          (?:\ (?:type|source|received|submitted|adequacy|description|site))?
        | locali[sz]ation | source | site | procedure
        | (?:statement\ of\ )?adequacy | materials?(?:\ received)?
        | stains? | rose | (?:rapid\ )?on-?\ ?site\ (?:evaluation|assessment|adequacy)
        | (?:immediate|preliminary|on-?\ ?site)
          \ (?:assessment|evaluation|impression|diagnosis|interpretation)""",
    "comment": r"""
        (?:(?:educational|explanatory|diagnostic|diagnosis|additional)\ )?
          (?:comments?|notes?|remarks?)
        | differential(?:\ diagnos[ie]s)? | ddx | discussion | recommendations? | advice | advised?
        | management | addendum | references? | disclaimer | nb | risk\ of\ malignancy | immuno\w+
        | (?:ancillary|molecular|special)(?:\ (?:studies|testing|tests?|stains|results))?
        | (?:about|understanding)\ (?:this|your|the)\ \w+ | what\ (?:this|your)(?:\ \w+)?\ means
        | (?:general\ information|information\ for\ \w+) | glossary | limitations? | adv(?=:)""",
    "unheaded": rf"(?:(?:final|{_CYTO})\ )?report(?=:|\ -)",
}
# A checklist's own labels open a description that has no heading.
_CHECKLIST = r"""
    cellularity | architecture | background | colloid | (?:cell\ )?(?:pattern|arrangement)
    | nuclei | chromatin | nuclear\ (?:features|grooves) | follicular\ cells | grooves
    | (?:pseudo)?inclusions"""
# It starts at the character before a line or a sentence, because `re` skips quickly to a leading
# character class. The lookahead rejects most sentences before any name is tried.
_HEADING = re.compile(
    r"[\n.;|](?:(?<=\n)|(?<!\n)\ |(?<=[.;])\ \ )[ \t*#=_]{0,40}+(?=[^.;|:\t\n(–—-]*+(?![.;|]))(?:"
    + "|".join(
        f"(?P<{kind}>{names})" for kind, names in (_HEADINGS | {"checklist": _CHECKLIST}).items()
    )
    + r")(?P<of>\ \(?[a-h1-9]\)?|,?\ (?:for\ |of\ |from\ |-\ )?\(?(?:the\ )?"
    + r"(?:(?:right|left|isthmus)(?:\ (?:thyroid|lobe|nodule|side|upper|lower|mid|pole)){0,4}"
    + r"|(?:specimen|part|nodule)\ \#?[a-h1-9])\)?)?(?:\ \([^()\n]{1,40}\))?"
    + r"[ *=_]{0,40}(?::|\t|\ [-–—]\ |(?P<bare>\r?$))",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_HEADING_GROUPS = (*_HEADINGS, "checklist")


@dataclass(frozen=True, slots=True)
class Section:
    kind: Kind
    title: str
    span: Span  # without the heading


def find_sections(text: str) -> list[Section]:
    opened: list[_Opening] = [("unheaded", "", 0, 0)]
    for heading in _HEADING.finditer("\n" + text):  # its indices are 1 too high for `text`
        kind = next(filter(heading.group, _HEADING_GROUPS))
        start, title = heading.start(kind) - 1, heading[kind].lower()
        if heading["bare"] is not None and not (
            heading[0][0] == "\n" and _is_on_own_line(text, heading.start())
        ):
            continue
        if opened[-1][0] == "description" and "adequacy" in title:
            continue
        if kind != "checklist":
            end = (heading.start("of") if heading["of"] else heading.end()) - 1
            if "bethesda" in title or title.endswith("category"):
                end = start  # it belongs to what follows, as well as heading it
            opened.append((kind, heading[kind], start, end))  # type: ignore[arg-type]
        elif opened[-1][0] in ("specimen", "diagnosis", "history") and heading["bare"] is None:
            opened.append(("description", "Checklist", start, start))
    opened = _close_history_sections(text, opened)
    ends = [start for _, _, start, _ in opened[1:]] + [len(text)]
    return [
        Section(kind, title, (body, end))
        for (kind, title, _, body), end in zip(opened, ends, strict=True)
        if end > body
    ]


def _close_history_sections(text: str, opened: list[_Opening]) -> list[_Opening]:
    """End each history at its paragraph, so that it excludes an unheaded diagnosis after it."""
    closed = []
    has_diagnosis = any(kind == "diagnosis" for kind, *_ in opened)
    for opening, end in zip(
        opened, [*(start for _, _, start, _ in opened[1:]), len(text)], strict=True
    ):
        closed.append(opening)
        if opening[0] != "history":
            continue
        gap = _PARAGRAPH_END.search(text, opening[3], end)
        if not has_diagnosis and not opening[1].lower().startswith(("prior", "previous")):
            gap = _RESULT_LINE.search(text, opening[3] + 2, gap.end() if gap else end) or gap
        if gap:
            closed.append(("unheaded", "", gap.end(), gap.end()))
        else:
            above, _, last_line = text[opening[3] : end].rstrip().rpartition("\n")
            if (
                above.strip()
                and _SPECIMEN_LINE.match(last_line)
                and not _SPECIMEN_LINE.search(above)
            ):
                start = opening[3] + len(above) + 1
                closed.append(("unheaded", "", start, start))
    return closed


def _is_on_own_line(text: str, start: int) -> bool:
    """Return whether the line at index `start` does not continue a wrapped sentence."""
    above = text[max(start - 200, 0) : max(start - 1, 0)].rsplit("\n", 1)[-1].strip()
    return not above or above[-1] in ".:)-=_" or not text[start : start + 1].islower()


_WORD = r"[^\W_]+(?:[\u00ad\u0300-\u036f]+[^\W_]*)*"
_PLAIN_TOKEN = r"[a-zA-Z0-9]++(?![^\W_]|[-‐‑\u00ad\u0300-\u036f])|[,;:?)]|\((?![-–−+]+\)|[ xX✓]\))"
# A checklist's signs, by the words that they stand for.
_SIGNS = {
    "leader": (r"\.{3,}|(?<!=)=(?= ?\w)|\|(?![ \t]*(?:\n|$))", (":",)),
    "minus": (r"\([-–−]\)|[-–−]ve\b|(?<=[ :])[-–−](?=[ \t]*(?:[,;\n]|$))", (":", "negative", ";")),
    "plus": (r"\(\++\)|\++(?:ve\b)?", (":", "positive", ";")),
    "unticked": (r"\[ ?\]|\( \)|[☐□○]|(?<![^\n])_{2,5}(?= ?\w)(?![xX]_)", (";", "absent", ":")),
    "ticked": (r"[\[(][xX✓][\])]|[☑☒]|_[xX]_", (";",)),
}
# The first group is the usual case, and the last alternative a hyphenated or accented word.
_TOKEN = re.compile(
    f" ?({_PLAIN_TOKEN})|"
    + "".join(f"(?P<{name}>{pattern})|" for name, (pattern, _) in _SIGNS.items())
    + rf"{_WORD}(?:[-‐‑]\s*{_WORD})?"
)
_PARTS = re.compile(_WORD)
_BREAK = re.compile(r"[\n•▪●◦.!](?:(?<![.!])|(?<!\.\.\.)(?=[\s*)\"']|$))(?=\s{0,80}([^\W_]*))")
BULLET = re.compile(
    r"[^\S\n]*(?:[-–—*•▪●◦·>|☐☑☒]|\[.?\]|\([ xX✓]\)|[□○]|_+[xX]?_"
    r"|\(?\d{1,2}[.)](?!\d)|\(?[a-hA-H]\))"
)
_LABEL = re.compile(r"[^\n:.,;]{2,45}(?::|\t| - |\.{3})")
_LAST_WORD_REVERSED = re.compile(r"[^\S\n]*([^\W_]+|[,:-]|)(\s*[:?]|)")
# A sentence cannot end, or begin, with these. In scanned text a line's end looks like a full stop.
_UNFINISHED = {"no", "not", "or", "and", "nor", "of", "with", "without", "are", "is", "the", "for"}
_UNFINISHED |= {"in", "to", "but", "any", "nuclear", "vs", "cat", ",", "-"}
_ELLIPTICAL = {"not", "are", "is", "any", "for"}  # except as in "but inclusions are not. The"
_CONTINUES = {"or", "and", "are", "is", "were", "nor", "of"}
_SAME_PREDICATE = re.compile(r"\s*(?:so (?:is|are|was|were)|as (?:are|were))\b", re.IGNORECASE)
_EPONYMS = {"hurthle", "hürthle", "orphan", "annie", "bethesda", "hashimoto", "category", "pap"}
_ABBREVIATION = re.compile(
    r"(?:\b(?:i\. ?e|e\. ?g|ie|eg|viz|incl|approx|prev|dr|mrs?|prof|rt|lt)"
    r"|(?:[ x✓][\])]|[☐□○☑☒_]) ?(?:[iv]{1,3}|\d))$",  # or the numeral after a tick box
    re.IGNORECASE,
)
# "Suspicious for, though not diagnostic of, X" is read as "suspicious of X".
_CONCESSION = re.compile(
    r"\b(?:suspicious|suggestive)(?P<clause>(?:\s(?:for|of))?[\s,(–—-]+"
    r"(?:but|(?:al)?though|if|yet|albeit|and)\s(?:\w+\s)?not\s(?:\w+\s)?"
    r"(?:diagnostic|conclusive|definit\w+))(?:[,)]?\s(?:of|for)(?P<close>[,)]?))",
    re.IGNORECASE,
)
# In "cannot really be altogether excluded", the adverbs are dropped so that the cue matches.
_HEDGE = re.compile(
    r"\b(?:cannot|not|(?:difficult|hard|unable|impossible)\sto)"
    r"(?P<first>(?:\s(?!been\b|be\b)\w+){0,2})"
    r"(?:\sbe(?:en)?(?P<second>(?:\s\w+){0,2}))?\s(?:exclude|ruled?\sout)",
    re.IGNORECASE,
)
# So are these in "not convincingly seen".
_EMPHATIC_ADVERBS = {"definitely", "definitively", "convincingly", "readily", "clearly", "really"}
_EMPHATIC_ADVERBS |= {"unequivocally", "specifically", "confidently", "actually", "obviously"}
_QUALIFIER_TRIGGERS = {"not", "cannot", "exclude", "rule"}
_UNKNOWN = PhraseMeaning()


@dataclass(frozen=True, slots=True)
class FuzzyMatch:
    span: Span  # of the misspelt word
    term: str


@dataclass(slots=True)
class Phrase:
    meaning: PhraseMeaning
    start: int
    end: int
    text: str  # its first word, folded
    fuzzy_matches: tuple[FuzzyMatch, ...] = ()


def split_sentences(text: str, start: int, end: int, lexicon: Lexicon) -> Iterator[tuple[int, int]]:
    """Yield each sentence's span. A line break that only wraps the text does not end one."""
    body = text[start:end]
    width, narrowest = max(map(len, body.split("\n"))), 24 if "." in body else 45
    for mark in _BREAK.finditer(text, start, end):
        offset, sign, following = mark.start(), mark[0], mark[1].lower()
        continues = False
        if sign in ".\n" and offset > start:
            behind = _LAST_WORD_REVERSED.match(text[max(offset - 24, start) : offset][::-1])
            last, after_colon = (behind[1][::-1].lower(), behind[2]) if behind else ("", "")
            after_last = lexicon.tree.get(last, {})
            is_answer = last == "no" and bool(after_colon)
            if sign == "." and last in _ELLIPTICAL:
                is_answer = mark[1].istitle()
            continues = (
                (last in _UNFINISHED and not is_answer)
                or following in _CONTINUES
                or END in after_last.get(following, ())  # in the middle of a phrase
                or (
                    following in ("so", "as") and bool(_SAME_PREDICATE.match(text, mark.end(), end))
                )
            )
            if sign == ".":  # it may close an abbreviation, or a label such as "Nucleus."
                continues |= bool(_ABBREVIATION.search(text, max(offset - 7, start), offset))
                continues |= offset - start <= len(last) + 2 and bool(
                    after_last.get(END, _UNKNOWN).head
                )
            elif BULLET.match(text, offset + 1, end) or (
                not continues and _LABEL.match(text, offset + 1, end)
            ):
                continues = False
            else:
                line = text[max(offset - 400, 0) : offset].rpartition("\n")[2]
                full = len(line) + 1 + len(following) > 0.85 * width and width > narrowest
                full &= not mark[1].istitle() or following in _EPONYMS or len(following) == 1
                continues = bool(line.strip()) and (
                    continues or last == ":" or full or mark[1][:1].islower()
                )
        if not continues:
            if offset > start:
                yield start, offset
            start = offset + (sign in ".!\n")
    if end > start:
        yield start, end


def tokenize_phrases(text: str, start: int, end: int, lexicon: Lexicon) -> list[Phrase]:
    """Split a sentence into the longest known phrases. An unknown word has an empty meaning."""
    words: list[str] = []
    spans: list[Span] = []
    for token in _TOKEN.finditer(text, start, end):
        if word := token[1]:
            words.append(word.lower())
            spans.append(token.span(1))
        else:
            for word, span in _split_unusual_token(text, token, lexicon):
                words.append(word)
                spans.append(span)
    fuzzy_matches = {}
    if "not" in words or any(map(lexicon.spelling.find_term, set(words) - lexicon.words)):
        fuzzy_matches = _correct_spelling(text, words, spans, lexicon)
    if not _QUALIFIER_TRIGGERS.isdisjoint(words):
        words, spans = _remove_qualifiers(text, words, spans)

    phrases, tree, last_index = [], lexicon.tree, -1
    words.append("")  # no phrase continues with it
    for index, (phrase_start, phrase_end) in enumerate(spans):
        if index <= last_index:
            continue
        word = words[index]
        meaning, node, ahead = _UNKNOWN, tree.get(word), index
        while node is not None:
            if END in node:
                meaning, phrase_end, last_index = node[END], spans[ahead][1], ahead
            ahead += 1
            node = node.get(words[ahead])
        phrase = Phrase(meaning, phrase_start, phrase_end, word)
        if fuzzy_matches and meaning is not _UNKNOWN:
            starts = [word_start for word_start, _ in spans[index : last_index + 1]]
            phrase.fuzzy_matches = tuple(fuzzy_matches[s] for s in starts if s in fuzzy_matches)
        phrases.append(phrase)
    return phrases


def _correct_spelling(
    text: str, words: list[str], spans: list[Span], lexicon: Lexicon
) -> dict[int, FuzzyMatch]:
    """Replace the misspelt entries of `words` in place, and return the matches by start index."""
    matches = {}
    for index, word in enumerate(words):
        if word in lexicon.words or not word.isalpha():
            continue
        term = lexicon.spelling.correct_word(word, words[index - 1] if index else "")
        if term and not is_surname(text, spans[index][0]):
            words[index] = term
            matches[spans[index][0]] = FuzzyMatch(spans[index], term)
    return matches


def _remove_qualifiers(
    text: str, words: list[str], spans: list[Span]
) -> tuple[list[str], list[Span]]:
    """Return both lists without the concessions and adverbs that interrupt a known phrase."""
    removed_indices: set[int] = set()
    for match in _CONCESSION.finditer(text, spans[0][0], spans[-1][1]):
        preposition_start = match.start("close") - 3
        removed_indices.update(range(match.start("clause"), preposition_start))
        removed_indices.update(range(*match.span("close")))
    for match in _HEDGE.finditer(text, spans[0][0], spans[-1][1]):
        removed_indices.update(range(*match.span("first")), range(*match.span("second")))
    for index, word in enumerate(words):
        if word in _EMPHATIC_ADVERBS and _is_negated_verb_phrase(words[max(index - 2, 0) : index]):
            removed_indices.add(spans[index][0])
    is_kept = [start not in removed_indices for start, _ in spans]
    return list(compress(words, is_kept)), list(compress(spans, is_kept))


def _is_negated_verb_phrase(words: list[str]) -> bool:
    """Return whether `words` end in "not", "cannot be", "not been" or the like."""
    negations = [word for word in words if word not in ("be", "been")]
    return bool(negations) and negations[-1] in ("not", "cannot")


def _split_unusual_token(
    text: str, token: re.Match[str], lexicon: Lexicon
) -> list[tuple[str, Span]]:
    if token.lastgroup:
        return [(word, token.span()) for word in _SIGNS[token.lastgroup][1]]
    parts = [
        (normalize_word(part[0]), part.span()) for part in _PARTS.finditer(text, *token.span())
    ]
    whole = "".join([part for part, _ in parts])  # broken at a line's end, or just hyphenated
    return [(whole, token.span())] if whole in lexicon.words else parts
