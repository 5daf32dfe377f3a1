"""Tell a passage that a report prints twice, as on a repeated page, from a similar specimen."""

import re
from itertools import takewhile

_MAX_CONTEXT_LENGTH = 600  # characters before a statement that are compared
_LABEL_WORD_COUNT = 5  # words before a shared passage that may name its specimen
_SIDE = re.compile(r"\b(?:right|left)\b")
_SPECIMEN_NAME = re.compile(
    rf"{_SIDE.pattern}|\b(?:level|central|lateral|delphian|\w+tracheal|\w+laryngeal)\b"
    r"|(?<!\S)\(?(?:\d{1,2}|[a-n])[.):](?!\S)|\b(?:part|specimen) (?:\d{1,2}|[a-n])\b"
)


def list_preceding_words(text: str, index: int) -> list[str]:
    """Return the words of the lower-case `text` before `index`, the nearest first."""
    return text[max(index - _MAX_CONTEXT_LENGTH, 0) : index].split()[::-1]


def is_same_specimen(first_words: list[str], second_words: list[str]) -> bool:
    """Return whether two equal statements describe one specimen, given their preceding words.

    The words that they share must name a specimen. Where the words start to differ, they must not
    name two, as "A. Right neck" and "B. Left neck" do above equal lists of levels.
    """
    pairs = zip(first_words, second_words, strict=False)
    shared_count = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    if not _has_specimen_name(first_words[:shared_count]):
        return False
    label = slice(shared_count, shared_count + _LABEL_WORD_COUNT)
    if _has_specimen_name(first_words[label]) and _has_specimen_name(second_words[label]):
        return False
    first_side, second_side = (_SIDE.search(" ".join(x)) for x in (first_words, second_words))
    return not (first_side and second_side and first_side[0] != second_side[0])


def _has_specimen_name(reversed_words: list[str]) -> bool:
    return bool(_SPECIMEN_NAME.search(" ".join(reversed(reversed_words))))
