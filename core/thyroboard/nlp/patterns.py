"""Match regular expressions that are kept as data, and resolve the negation of their matches."""

import bisect
import re
from collections.abc import Sequence

from thyroboard.nlp.lexicon import Lexicon, PhraseMeaning
from thyroboard.nlp.negation import resolve_states
from thyroboard.nlp.sentences import Phrase, tokenize_phrases
from thyroboard.schema.assessment import Span, State

_PLAIN_SPACING = str.maketrans("\r\v\f\u2028\u00a0\u202f\u2010\u2011", "\n\n\n\n  --")
_ASCII_CASE_VARIANTS = str.maketrans("İıſ", "iis")  # equal for `re.IGNORECASE`, but not for `lower`
_MARK_BY_WORD = {"period": ".", "full stop": ".", "comma": ",", "colon": ":", "semicolon": ";"}
_MARK_BY_WORD |= {"new line": "\n", "new paragraph": "\n"}
_DICTATED_MARK = re.compile(rf"\s(?a:({'|'.join(_MARK_BY_WORD)}))\b", re.IGNORECASE)
_MIN_DICTATED_STOPS = 2


def normalize_spacing(text: str) -> str:
    """Return `text` with plain line breaks, spaces and hyphens, and with the same indices."""
    return text.replace("\r\n", " \n").translate(_PLAIN_SPACING)


def convert_dictated_punctuation(text: str) -> str:
    """Return a raw dictation with marks for "period" and "comma", and with the same indices."""
    lowered = text.lower()
    stop_count = lowered.count(" period") + lowered.count(" full stop")
    if stop_count < max(_MIN_DICTATED_STOPS, text.count(". ") + 1):
        return text
    return _DICTATED_MARK.sub(lambda word: _MARK_BY_WORD[word[1].lower()].ljust(len(word[0])), text)


def expand_phrases(patterns: Sequence[str]) -> str:
    """Return the source of an expression that matches any of `patterns`.

    In `patterns`, a space matches a short run of white space or hyphens, and `~` an optional one.
    """
    return "|".join(patterns).replace(" ", r"[\s-]{1,4}").replace("~", r"[\s-]{0,4}")


def compile_phrases(patterns: Sequence[str]) -> re.Pattern[str]:
    """Return one expression for `patterns` as whole words, in any case."""
    return re.compile(rf"(?<![^\W_])(?:{expand_phrases(patterns)})(?![^\W_])", re.IGNORECASE)


def fold_case(text: str) -> str:
    """Return `text` in lower case after one space, for an expression that starts at a separator.

    Such a search is several times as fast as a case-insensitive one, because `re` skips to a
    leading character class, and rejects a case-sensitive alternative by its first letter. A match
    starts at the index that its first word has in `text`.
    """
    return " " + (text if text.isascii() else text.translate(_ASCII_CASE_VARIANTS)).lower()


class Prefilter:
    """Selects the spans in which a word may start a match of the lower-case expression `source`."""

    def __init__(self, source: str) -> None:
        self._pattern = re.compile(rf"[^a-z0-9](?={source})")

    def select_spans(self, text: str, span_ends: Sequence[int]) -> set[int]:
        """Return the indices of those spans. `span_ends` must be in ascending order."""
        matches = self._pattern.finditer(fold_case(text))
        return {bisect.bisect_right(span_ends, match.start()) for match in matches}


def resolve_span_states(
    text: str, scope: Span, targets: Sequence[Span], lexicon: Lexicon
) -> list[State]:
    """Return whether the words of `scope` affirm, deny or doubt each of `targets`.

    `targets` lie in `scope`, in order, and do not overlap. No word inside one acts as a cue.
    """
    phrases: list[Phrase] = []
    indices, offset = [], scope[0]
    for start, end in targets:
        phrases += tokenize_phrases(text, offset, start, lexicon)
        indices.append(len(phrases))
        phrases.append(Phrase(PhraseMeaning(), start, end, ""))
        offset = end
    phrases += tokenize_phrases(text, offset, scope[1], lexicon)
    states = resolve_states(phrases, set(indices))
    return [states[index][0] if index in states else "present" for index in indices]
