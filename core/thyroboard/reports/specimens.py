"""Find a report's references to specimens, and tell which organ or study it is about."""

import bisect
import re
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal

from thyroboard.nlp.patterns import Prefilter
from thyroboard.nlp.sentences import Section
from thyroboard.reports.mentions import Passage, Sentence, Topic

THYROID = "thyroid"
_MAX_TITLE_WORDS = 10
_THYROID_FINDINGS = {
    "follicular_cells",
    "benign_follicular_cells",
    "colloid",
    "scant_colloid",
    "abundant_colloid",
}


def find_source_organ(text: str, passage: Passage) -> Topic | None:
    """Return the organ that `passage` names as the source of the specimen, if it names one."""
    sentence = passage.sentence
    if (
        not sentence.has_topic("organ")
        or not passage.is_about_specimen
        or passage.kind == "comment"
    ):
        return None
    organ = next(topic for topic in sentence.topics if topic.name == "organ")
    if sentence.has_topic("aside") or organ.is_uncertain:
        return None
    evidence_starts = [start for start, _ in sentence.get_evidence_spans()]
    if evidence_starts and min(evidence_starts) < organ.span[0]:
        return None
    prefix = text[sentence.span[0] : organ.span[0]]
    if ":" in prefix and any(
        topic.name == "aspirate" and topic.span[0] < organ.span[0] for topic in sentence.topics
    ):
        return None  # in "FNA: parathyroid tissue", the organ is the diagnosis
    is_label = ":" in text[organ.span[1] : min(evidence_starts, default=sentence.span[1])]
    is_title = passage.kind == "unheaded" and sentence.words <= _MAX_TITLE_WORDS
    is_title &= not sentence.has_topic("metastasis")
    if is_label or (is_title and not evidence_starts):
        return organ
    if passage.kind == "specimen":
        return organ
    if sentence.has_topic("aspirate") and not sentence.has_verb_before(organ.span[0]):
        return organ
    return None


def find_other_organ(text: str, passages: list[Passage]) -> str | None:
    """Return the organ that these passages sample, or None if it is or may be the thyroid."""
    sources = [find_source_organ(text, passage) for passage in passages]
    organs = [source.word for source in sources if source]
    if organs:
        return None if THYROID in organs else organs[0]
    own = [p for p in passages if p.is_about_specimen and p.kind != "comment"]
    named = [
        (topic.word, passage.kind)
        for passage in own
        for topic in passage.sentence.topics
        if topic.name == "organ"
        and not topic.is_uncertain
        and not passage.sentence.has_topic("aside")
    ]
    if not named or any(organ == THYROID for organ, _ in named):
        return None
    if any(category.names_bethesda for p in own for category in p.sentence.categories):
        return None
    diagnosed = [organ for organ, kind in named if kind == "diagnosis"]
    if diagnosed:
        return diagnosed[0]
    has_thyroid_findings = any(
        mention.finding in _THYROID_FINDINGS and mention.state == "present"
        for passage in own
        for mention in passage.sentence.mentions
    )
    return None if has_thyroid_findings else named[0][0]


_ID = r"(?:[a-h]|[1-9])\b"
_NOT_A_QUANTITY = r"(?![.,/-]\d| ?(?:[cm]m|ml|cc|x|%|pass(?:es)?|slides|months?|years?)(?!\w))"
_LETTER_RANGE = r"[a-g][-–][b-h]\b"
_IDS = (
    rf"(?P<ids>{_LETTER_RANGE}"
    rf"|{_ID}(?: ?(?:,|and|&) ?#?{_ID}(?! (?:few|\w+ing|\w+ed|\w+ar)\b))*)"
)
_NOUN = (
    r"(?:specimen|part|nodule|site|sample|lesion|aspirate|fnac?|mass|target"
    r"|container|pot|jar|vial|tube)s?"
)
_PREPOSITION = "in|from|of|for|whereas|while"
# It starts at the white space before the label, to which `re` skips quickly.
_LINE_LABEL = re.compile(
    r"[\n ](?<![^\s.:;|] )(?:(?<=\n)|(?<=[.:;|] )|(?<=\S  ))[ \t*•-]{0,20}"
    rf"[(#\[]?{_IDS}(?:[.):\]](?![\d.]|e\.|g\.)| [-–] |\t| (?=\((?:right|left|isth)))",
    re.IGNORECASE | re.MULTILINE,
)
_INLINE_LABEL = re.compile(
    rf"(?:\b(?P<noun>{_NOUN})\s(?:no\.? ?|number |labell?ed )?[#(\"“]? ?|#"
    rf"|(?P<bracket>\(|(?<=\s)(?={_ID}\) ))"
    rf"|\b(?P<preposition>{_PREPOSITION})\s)"
    rf"{_IDS}(?(bracket)\)){_NOT_A_QUANTITY}",
    re.IGNORECASE,
)
_AFTER_BARE_LETTER = re.compile(r"\s*(?:[.,;:)]|$|(?:shows?|is|are|and|but|has|contains?)\b)", re.I)
_SIDE = "right|left|isthm(?:us|ic)|rt|lt"
_LEVEL = "upper|lower|mid(?:dle)?|superior|inferior|anterior|posterior|medial|lateral"
_SITE_TOKEN = re.compile(
    rf"\b(?:(?P<side>{_SIDE}|(?<=\()[rl](?=\))"
    r"|[rl](?=:|\.? (?:lobe|thyroid|nodule|upper|lower|mid|sup|inf)))"
    rf"|(?P<level>{_LEVEL})|(?P<abbreviation>[rl][ul]p))\b",
    re.IGNORECASE,
)
_WITHIN_SITE = re.compile(
    r"(?:[\s,()/.-]|\b(?:of|the|to|in|at|lobe|pole|third|thyroid|gland|nodule|sided?|neck|cervical"
    r"|level|junction|portion|aspect|[ivx]+[ab]?|\d+|[cm]m)\b){0,24}",
    re.IGNORECASE,
)
_SITE_LIST_SEPARATOR = re.compile(r"[:;&\n]|\band\b", re.IGNORECASE)
_LEVEL_NOUN = re.compile(r"(?:[ -]pole)? nodule|[ -]pole\b|(?=:)", re.IGNORECASE)
_BEFORE_VERB_LEFT = re.compile(
    r"\b(?:is|are|was|were|has|have|been|be|material|cells|tissue|none|nothing|all)\s$", re.I
)
_AFTER_NON_SITE = re.compile(
    r"\s(?:over|behind|shift|away|to (?:air|dry)|unstained|\w*ectomy|vocal|recurrent"
    r"|corner|edge|hand|panel|(?:half |side |part )?of the (?:slide|smear|field|image))",
    re.I,
)
_NAME_PHRASE = (
    r"nodule i{1,3}\b|(?:first|second|third|larger|smaller|dominant|other)"
    r" (?:nodule|specimen|sample|aspirate|lesion)|\d+(?:\.\d)? ?[cm]m nodule"
)
_NAME = re.compile(rf"\b(?:{_NAME_PHRASE})", re.IGNORECASE)
ALL_SPECIMENS = re.compile(
    rf"\b(?:(?:both|each|n?either|all(?: three| four)?)(?: of)?(?: the)?\s(?:{_NOUN}|lobes?|sides?)"
    r"|both(?=\s(?:show|are|contain|lack|have|smears)|[.:])|all three)\b",
    re.IGNORECASE,
)
_COMPARISON = re.compile(
    r"\b(?:unlike|like|than|see|(?:similar|identical|compared|contrast|comparison|adjacent|next"
    r"|close|posterior|inferior|superior|lateral)\s(?:to|with)|resembl\w+|as|extending\s(?:in)?to)"
    r"\s(?:(?:those|that|seen|described|of|in|for|from|with|on|the)\s){0,5}$",
    re.IGNORECASE,
)
_NOT_SAMPLED = re.compile(
    r"\bnot\s(?:been\s)?(?:sampled|aspirated|biopsied)|\bunremarkable|\bis\snormal|\bno\snodule",
    re.IGNORECASE,
)
_SIGNATURE = re.compile(r" ?[\w'-]+,? (?:md|do|m\.d|phd|mbbs|frc\w+|ct)\b", re.IGNORECASE)
# Each passes every sentence that the expressions of its kind can match, and few others.
_LABEL_FILTER = Prefilter(rf"(?:no)?{_ID}(?!\.\d)")
_SITE_FILTER = Prefilter(rf"{_SIDE}|{_LEVEL}|r\b|l\b|r[ul]p|l[ul]p")
_NAME_FILTER = Prefilter(rf"{_NAME_PHRASE}|both|each|n?either|all\s")
_SIDE_BY_INITIAL = {"r": "right", "l": "left", "i": "isthmus"}
_LEVEL_BY_INITIAL = {"u": "upper", "l": "lower"}


@dataclass(slots=True)
class Reference:
    kind: Literal["label", "site", "name", "all", "thyroid"]
    start: int
    end: int
    passage: Passage
    keys: tuple[str, ...] = ()  # a label's letters or numbers, or a name
    starts_line: bool = False  # "B." or "2)"
    has_noun: bool = False  # "specimen B"
    side: str = ""
    level: str = ""
    organ: str = ""  # empty for the thyroid


def find_references(text: str, sections: list[Section], passages: list[Passage]) -> list[Reference]:
    """Return the references in text order, without comparisons ("unlike part A") or history."""
    passage_ends = [passage.sentence.span[1] for passage in passages]
    references = _find_line_labels(text, sections, passages, passage_ends)
    line_label_ends = {reference.end for reference in references}
    label_indices, site_indices, name_indices = (
        prefilter.select_spans(text, passage_ends)
        for prefilter in (_LABEL_FILTER, _SITE_FILTER, _NAME_FILTER)
    )
    for index, passage in enumerate(passages):
        sentence = passage.sentence
        if passage.kind in ("history", "reference"):
            continue
        found = _find_inline_labels(text, passage) if index in label_indices else []
        if index in site_indices or sentence.has_topic("organ"):
            found += _find_sites(text, passage)
        if index in name_indices:
            found += _find_names(text, passage)
        if not found or _is_incidental(text, sentence):
            continue
        for reference in found:
            is_duplicate = reference.kind == "label" and (
                not reference.has_noun and reference.end in line_label_ends
            )
            window_start = max(reference.start - 50, sentence.span[0])
            if not (
                is_duplicate
                or _COMPARISON.search(text, window_start, reference.start)
                or _is_in_past_or_aside(text, reference)
            ):
                references.append(reference)
    return sorted(references, key=lambda reference: reference.start)


def _is_incidental(text: str, sentence: Sentence) -> bool:
    """Return whether the sentence is only about imaging, or about a site that was not sampled."""
    if sentence.get_evidence_spans():
        return False
    is_about_imaging = sentence.has_topic("modality") and not sentence.has_topic("aspirate")
    return is_about_imaging or bool(_NOT_SAMPLED.search(text, *sentence.span))


def _is_in_past_or_aside(text: str, reference: Reference) -> bool:
    sentence = reference.passage.sentence
    earlier_count = bisect.bisect_right(sentence.past_spans, reference.start, key=itemgetter(0))
    if earlier_count and reference.start < sentence.past_spans[earlier_count - 1][1]:
        return not text.startswith(":", reference.end)
    if reference.passage.kind == "comment" or not sentence.has_topic("aside"):
        return False
    return any(t.name == "aside" and t.span[0] < reference.start for t in sentence.topics)


def _find_line_labels(
    text: str, sections: list[Section], passages: list[Passage], passage_ends: list[int]
) -> list[Reference]:
    references = []
    for section in sections:
        offset = section.span[0] - 1
        for match in _LINE_LABEL.finditer("\n" + text[slice(*section.span)]):
            start, end = offset + match.start("ids"), offset + match.end()
            index = bisect.bisect_right(passage_ends, start)
            if index == len(passages) or passages[index].kind in ("history", "reference"):
                continue
            if not _SIGNATURE.match(text, end):
                keys = _split_ids(match["ids"])
                references.append(
                    Reference("label", start, end, passages[index], keys, starts_line=True)
                )
    return references


def _find_inline_labels(text: str, passage: Passage) -> list[Reference]:
    references = []
    for match in _INLINE_LABEL.finditer(text, *passage.sentence.span):
        ids = match["ids"]
        # "A" is also an article, and a digit after a preposition is a count.
        may_be_article = ids == "a" or (ids == "A" and bool(match["preposition"]))
        if may_be_article and not match["bracket"]:
            is_ambiguous = match["preposition"] or not text.islower()
            if is_ambiguous and not _AFTER_BARE_LETTER.match(text, match.end(), match.endpos):
                continue
        if match["preposition"] and ids[0].isdigit():
            continue
        start = match.start("ids") if match["preposition"] else match.start()
        has_noun = bool(match["noun"]) or match[0].startswith("#")
        references.append(
            Reference("label", start, match.end(), passage, _split_ids(ids), has_noun=has_noun)
        )
    return references


def _split_ids(ids: str) -> tuple[str, ...]:
    ids = ids.lower()
    if re.fullmatch(_LETTER_RANGE, ids) and ids[0] < ids[-1]:
        return tuple(map(chr, range(ord(ids[0]), ord(ids[-1]) + 1)))
    return tuple(re.findall(rf"\b{_ID}", ids))


def _find_sites(text: str, passage: Passage) -> list[Reference]:
    tokens = []
    for match in _SITE_TOKEN.finditer(text, *passage.sentence.span):
        token, word = Reference("site", *match.span(), passage), match[0].lower()
        if match["level"]:
            token.level = "mid" if word == "middle" else word
        else:
            is_verb = _BEFORE_VERB_LEFT.search(text, max(token.start - 12, 0), token.start)
            if _AFTER_NON_SITE.match(text, token.end) or (is_verb and word == "left"):
                continue
            token.side = _SIDE_BY_INITIAL[word[0]]
            if match["abbreviation"]:
                token.level = _LEVEL_BY_INITIAL[word[1]]
        tokens.append(token)
    source = find_source_organ(text, passage)
    if source and source.word != THYROID:
        tokens.append(Reference("site", *source.span, passage, organ=source.word))
    elif source and not tokens:
        return [Reference("thyroid", *source.span, passage)]

    sites: list[Reference] = []
    for token in sorted(tokens, key=lambda token: token.start):
        if sites and _is_site_continuation(text, sites[-1], token):
            site = sites[-1]
            site.side, site.level = site.side or token.side, site.level or token.level
            site.organ, site.end = site.organ or token.organ, max(site.end, token.end)
        else:
            sites.append(token)
    references: list[Reference] = []
    for site in sites:
        if references and references[-1].organ:
            gap = text[references[-1].end : site.start]
            if not _SITE_LIST_SEPARATOR.search(gap):
                continue  # a landmark, as in "parathyroid behind the right lobe"
        if site.side or site.organ:
            references.append(site)
        elif noun := _LEVEL_NOUN.match(text, site.end):
            site.keys = (text[site.start : noun.end()].lower(),)
            references.append(site)
    return references


def _is_site_continuation(text: str, site: Reference, token: Reference) -> bool:
    """Return whether `token` belongs to `site`, as in "upper pole of the right lobe"."""
    if {site.side, token.side} == {"right", "left"}:
        return False
    gap = text[site.end : token.start]
    if "\n" in gap and site.side and token.side:
        return False
    if site.level and token.level and "," in gap:
        return False
    return bool(_WITHIN_SITE.fullmatch(gap))


def _find_names(text: str, passage: Passage) -> list[Reference]:
    span = passage.sentence.span
    references = [
        Reference("name", *match.span(), passage, (match[0].lower(),))
        for match in _NAME.finditer(text, *span)
    ]
    if passage.kind in ("description", "diagnosis") or passage.sentence.get_evidence_spans():
        references += [
            Reference("all", *match.span(), passage)
            for match in ALL_SPECIMENS.finditer(text, *span)
        ]
    return references
