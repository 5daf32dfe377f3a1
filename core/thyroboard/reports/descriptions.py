"""Select the sentences that describe a specimen, under whichever heading they stand."""

import itertools
import re
from operator import attrgetter

from thyroboard.reports.bethesda import NUMERAL
from thyroboard.reports.mentions import Passage, Sentence

_FREE_TEXT_HEADING = re.compile(
    r"(?!educational|explanatory)(?:\w+ )?(?:comment|note|remark|discussion)", re.IGNORECASE
)
_CLINICAL_HEADING = re.compile(r"clinical|history|hx|indication|reason|c/o", re.IGNORECASE)
_EARLIER_RESULT = re.compile(r"\b(?:showed|had|was|reported|(?:19|20)\d\d)\b", re.IGNORECASE)
_ON_SITE_HEADING = re.compile(r"rose|rapid|on-? ?site|immediate", re.IGNORECASE)
# These also occur in the name of a specimen or a diagnosis, and in a gross description.
_NONSPECIFIC_FINDINGS = {"colloid", "cystic_change", "calcification", "atypia", "oncocytes"}


def classify_passages(text: str, passages: list[Passage]) -> None:
    """Set the `kind` of the passages whose content contradicts their heading, or that have none."""
    _close_histories(text, passages)
    _classify_unheaded_passages(passages)
    _label_descriptive_comments(passages)


def _close_histories(text: str, passages: list[Passage]) -> None:
    """End each clinical history at a new line that describes cells, unless it quotes a result."""
    for (kind, title), section in itertools.groupby(passages, attrgetter("kind", "section_title")):
        if kind != "history" or not _CLINICAL_HEADING.search(title):
            continue
        has_ended = False
        for index, passage in enumerate(section):
            sentence = passage.sentence
            if not has_ended and sentence.has_topic("past"):
                break
            if index and "\n" in text[sentence.span[0] - 1 : sentence.span[0] + 1]:
                has_ended |= _is_cell_description(text, sentence)
            if has_ended:
                passage.kind, passage.section_title = "unheaded", ""


def _is_cell_description(text: str, sentence: Sentence) -> bool:
    findings = {m.finding for m in sentence.mentions if m.state != "uncertain"}
    is_quoted = sentence.has_topic("imaging") or _EARLIER_RESULT.search(text, *sentence.span)
    return len(findings - _NONSPECIFIC_FINDINGS) > 1 and not is_quoted


def _classify_unheaded_passages(passages: list[Passage]) -> None:
    """Mark unheaded descriptions as such, and exclude differentials from descriptions."""
    described = {p.nodules for p in passages if p.kind == "description" and p.sentence.mentions}
    for passage in passages:
        sentence = passage.sentence
        if passage.kind in ("unheaded", "description") and sentence.has_topic("aside"):
            passage.kind = "comment"
        elif passage.kind == "unheaded" and passage.nodules not in described:
            states_category = any(category.firmness == NUMERAL for category in sentence.categories)
            if states_category and len(sentence.mentions) < 2:
                passage.kind = "diagnosis"
            elif sentence.mentions:
                passage.kind = "description"


def _label_descriptive_comments(passages: list[Passage]) -> None:
    """Take the observations under "Comment" or "Note" for a specimen without a description."""
    comments = [p for p in passages if p.kind == "comment" and _is_observation(p.sentence)]
    if not comments:
        return
    described = {
        key
        for passage in passages
        if _is_headed_description(passage)
        for key in passage.nodules or ("",)
    }
    for passage in comments:
        is_described = not described.isdisjoint(passage.nodules or ("",))
        if not is_described and _FREE_TEXT_HEADING.match(passage.section_title):
            passage.kind = "description"


def select_description(passages: list[Passage]) -> list[Sentence]:
    """Return the description in one specimen's `passages`.

    If no description has a heading, it includes the observations under the diagnosis and specimen.
    """
    has_heading = any(map(_is_headed_description, passages))
    return [
        passage.sentence
        for passage in passages
        if passage.kind == "description" or (not has_heading and _is_misplaced_description(passage))
    ]


def _is_headed_description(passage: Passage) -> bool:
    if passage.kind != "description" or not passage.sentence.mentions:
        return False
    return bool(passage.section_title) and not _FREE_TEXT_HEADING.match(passage.section_title)


def _is_misplaced_description(passage: Passage) -> bool:
    sentence = passage.sentence
    if passage.kind not in ("diagnosis", "specimen") or not _is_observation(sentence):
        return False
    if _ON_SITE_HEADING.match(passage.section_title):
        return False
    findings = {mention.finding for mention in sentence.mentions} - _NONSPECIFIC_FINDINGS
    if sentence.categories:  # "malignant, papillary" names the tumour
        findings.discard("papillae")
    return bool(findings)


def _is_observation(sentence: Sentence) -> bool:
    return bool(sentence.mentions) and not sentence.is_remark
