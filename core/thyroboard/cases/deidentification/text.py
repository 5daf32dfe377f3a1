"""Find bare names, and mask all identifiers. A masked text keeps its length, and so its spans."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from thyroboard.cases.deidentification.patterns import (
    find_label_tokens,
    find_labelled_names,
    find_number_spans,
)
from thyroboard.cases.deidentification.vocabulary import (
    UNSPACED_SCRIPTS,
    WORD,
    Token,
    TokenizedText,
    WordClass,
    load_terms,
    load_word_list,
    normalize_word,
)
from thyroboard.schema.assessment import Span

_MAX_UNSPACED_NAME_LENGTH = 5
_MAX_NAME_ONLY_TOKENS = 4
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_JOINER = re.compile(r"[-‐‑'’^_]")
_SPACE = re.compile(r"[ \u00a0\u3000]")
_PUNCTUATED_GAPS = (",", ", ", " (")
_NEXT_WORD = re.compile(r",? (?:and )?\(?(\w{1,12})")
_ACRONYM = re.compile(r"[a-z]{1,3}|[^aeiouy]+|.?[^aeiouy]{3}.?")
_AUXILIARY_VERBS = {"was", "is", "has", "had", "will", "would", "does", "needs"}
_NON_DICTIONARY_CLASSES = (WordClass.NAME, WordClass.UNKNOWN)


def find_bare_names(tokenized: TokenizedText) -> set[int]:
    """Return the indices of the tokens that are names by themselves or by their context."""
    is_english = _is_english(tokenized)
    return {
        index
        for index in range(len(tokenized.tokens))
        if _is_bare_name(tokenized, index, is_english=is_english)
        and not is_protected_term(tokenized, index)
    }


def is_protected_term(tokenized: TokenizedText, index: int) -> bool:
    """Return whether the token is part of an eponymous term or of a listed phrase."""
    terms, token = load_terms(), tokenized.tokens[index]
    following = _NEXT_WORD.match(tokenized.text, token.end)
    if following and f"{token.folded}_{normalize_word(following[1])}" in terms["phrases"]:
        return True
    if f"{normalize_word(tokenized.get_previous_word(index))}_{token.folded}" in terms["phrases"]:
        return True
    if token.word_class is not WordClass.EPONYM and token.folded not in terms["contextual_eponyms"]:
        return False
    noun_index = index + 2 if tokenized.get_token(index + 1).folded == "s" else index + 1
    is_adjacent = tokenized.get_gap_before(noun_index) in (" ", "-", "–", "' ", "’ ")
    return is_adjacent and tokenized.get_token(noun_index).folded in terms["eponym_nouns"]


def has_person_context(tokenized: TokenizedText, index: int) -> bool:
    """Return whether a capitalised word is placed as a name is: mid-sentence, or as a subject."""
    token, next_word = tokenized.tokens[index], tokenized.get_next_word(index)
    if not token.is_capitalised:
        return False
    if tokenized.get_previous_word(index).islower() and token.is_title_case:
        return not next_word[:1].isdigit()
    is_possessive = tokenized.text[token.end : token.end + 2].lower() in ("'s", "’s")
    is_subject = next_word in _AUXILIARY_VERBS or next_word in load_terms()["person_verbs"]
    return is_possessive or is_subject


def extend_names(tokenized: TokenizedText, indices: set[int]) -> set[int]:
    """Return `indices` with the initials, particles and further names that adjoin them."""
    extended, pending = set(indices), list(indices)
    while pending:
        index = pending.pop()
        for neighbour in (index - 1, index + 1):
            if neighbour not in extended and _is_adjoining_name(tokenized, index, neighbour):
                extended.add(neighbour)
                pending.append(neighbour)
    return extended


def _is_english(tokenized: TokenizedText) -> bool:
    """Return whether at least a third of the words without a capital are English."""
    words = [token for token in tokenized.tokens if not token.is_capitalised]
    english_count = sum(token.word_class not in _NON_DICTIONARY_CLASSES for token in words)
    return len(words) <= _MAX_NAME_ONLY_TOKENS or english_count * 3 >= len(words)


def _is_bare_name(tokenized: TokenizedText, index: int, *, is_english: bool) -> bool:
    token, terms = tokenized.tokens[index], load_terms()
    if token.is_caseless:
        return _is_caseless_name(token, is_english=is_english)
    if len(token.folded) == 1 or token.folded in terms["titles"] | terms["credentials"]:
        return False
    if token.word_class in _NON_DICTIONARY_CLASSES:
        return _is_non_dictionary_name(tokenized, index, is_english=is_english)
    if token.word_class is WordClass.CLINICAL or not token.is_capitalised:
        return False
    if token.word_class is WordClass.WORD_AND_NAME:
        return token.is_title_case or len(token.folded) > 2
    next_word = tokenized.get_next_word(index)
    if next_word in terms["person_verbs"]:
        return token.word_class is not WordClass.ORDINARY or not token.folded.endswith("s")
    if token.word_class is WordClass.AMBIGUOUS:
        is_whole_text = len(tokenized.tokens) == 1
        return is_whole_text or has_person_context(tokenized, index) or _is_pair(tokenized, index)
    if token.word_class is WordClass.ORDINARY and token.is_title_case:
        return tokenized.get_previous_word(index) in terms["person_prepositions"]
    return False


def _is_non_dictionary_name(tokenized: TokenizedText, index: int, *, is_english: bool) -> bool:
    token = tokenized.tokens[index]
    is_listed = token.word_class is WordClass.NAME
    if not token.is_capitalised:
        if not is_english or token.folded in load_terms()["particles"]:
            return False
        is_foreign_word = token.folded in load_word_list("foreign_words")
        if tokenized.get_previous_word(index) in load_terms()["person_prepositions"] and is_listed:
            return True
        return is_listed and len(token.folded) > 3 and not is_foreign_word
    if is_listed:
        return token.is_title_case or len(token.folded) > 2
    if token.folded in load_word_list("foreign_words") and tokenized.get_next_word(index).islower():
        next_class = tokenized.get_token(index + 1).word_class
        if not is_english or next_class in _NON_DICTIONARY_CLASSES:
            return False
    if token.is_title_case:
        is_marker = tokenized.get_gap_after(index)[:1].isdigit() and len(token.folded) < 5
        return not is_marker and (len(token.folded) > 2 or not token.text.isascii())
    is_marker = tokenized.get_gap_after(index)[:1].isdigit() and len(token.folded) < 7
    is_acronym = token.text.isascii() and _ACRONYM.fullmatch(token.folded)
    return not is_marker and not is_acronym


def _is_caseless_name(token: Token, *, is_english: bool) -> bool:
    if _UNSPACED.match(token.text) and len(token.text) > _MAX_UNSPACED_NAME_LENGTH:
        return is_english and token.text[:2] in load_word_list("names")
    if token.word_class is WordClass.NAME:
        return True
    return is_english and token.folded not in load_word_list("foreign_words")


def _is_pair(tokenized: TokenizedText, index: int) -> bool:
    """Return whether two ambiguous words form a name, as "Mark White" does and "Tan White" not."""
    token, following = tokenized.tokens[index], tokenized.get_token(index + 1)
    if following.word_class is not WordClass.AMBIGUOUS or not following.is_capitalised:
        return False
    are_colours = {token.folded, following.folded} <= load_terms()["colours"]
    return tokenized.get_gap_after(index) in (" ", ", ") and not are_colours


def _is_adjoining_name(tokenized: TokenizedText, name_index: int, index: int) -> bool:
    """Return whether the token at `index` continues the name at the adjacent `name_index`."""
    terms = load_terms()
    name, token = tokenized.tokens[name_index], tokenized.get_token(index)
    if not token.text or token.folded in terms["titles"] or token.folded in terms["credentials"]:
        return False
    gap, precedes_name = tokenized.get_gap_before(max(index, name_index)), index < name_index
    if len(token.text) == 1 and token.is_capitalised:
        return _is_initial(tokenized, index, gap, precedes_name=precedes_name)
    is_joined, is_spaced = bool(_JOINER.fullmatch(gap)), bool(_SPACE.fullmatch(gap))
    if not (is_joined or is_spaced or gap in _PUNCTUATED_GAPS):
        return False
    if is_protected_term(tokenized, index):
        return False
    if token.folded in terms["particles"] and (token.text != "do" or not precedes_name):
        is_infix = tokenized.get_token(index + 1).is_capitalised and len(token.text) > 1
        return (is_joined or is_spaced) and (precedes_name or is_infix)
    if len(token.text) == 1 and not token.is_caseless:
        return False
    if token.word_class is WordClass.CLINICAL:
        return _is_adjoining_clinical_word(tokenized, index, gap, precedes_name=precedes_name)
    if token.is_capitalised and token.word_class in (WordClass.ORDINARY, WordClass.EPONYM):
        is_verb = token.folded in terms["person_prepositions"] | terms["person_verbs"]
        if is_verb or token.folded.endswith(("ed", "ing", "ly")):
            return is_joined
        if tokenized.get_gap_after(index).startswith(":"):
            return False
        if not is_joined and not is_spaced:
            return token.word_class is WordClass.ORDINARY and not tokenized.get_next_word(index)
        return name.text.isupper() or not token.text.isupper()
    if token.word_class is WordClass.AMBIGUOUS and token.folded in terms["person_prepositions"]:
        return not precedes_name
    if token.is_capitalised or token.is_caseless:
        return True
    if token.word_class in _NON_DICTIONARY_CLASSES:
        is_listed = token.word_class is WordClass.NAME and len(token.text) > 3
        return is_joined or is_listed or not name.is_capitalised
    if token.word_class is WordClass.WORD_AND_NAME:
        is_lower_case_name = not name.is_capitalised and name.folded not in terms["particles"]
        return is_lower_case_name or (is_joined and len(token.text) <= 4)
    return False


def _is_initial(tokenized: TokenizedText, index: int, gap: str, *, precedes_name: bool) -> bool:
    """Return whether a capital letter is an initial of the name that `gap` separates it from."""
    is_spaced = bool(_SPACE.fullmatch(gap))
    is_undotted_initial = is_spaced and tokenized.tokens[index].text not in ("A", "I")
    if precedes_name:
        return is_undotted_initial or gap in (".", ". ") or bool(_JOINER.fullmatch(gap))
    next_character = tokenized.get_gap_after(index)[:1]
    if next_character.isdigit() or not (is_spaced or gap in (", ", ".")):
        return False
    return is_undotted_initial or next_character in (".", "")


def _is_adjoining_clinical_word(
    tokenized: TokenizedText, index: int, gap: str, *, precedes_name: bool
) -> bool:
    """Return whether a clinical word is a surname, as in "Mary Gross" and "Gross, Mary"."""
    terms, token = load_terms(), tokenized.tokens[index]
    if token.folded in terms["short_names"]:
        return token.is_title_case and gap == " "
    if gap == "-" and token.is_title_case:  # "Top-Levij"
        return True
    if token.folded in terms["function_words"] or token.folded not in load_word_list("names"):
        return False
    if not token.is_title_case or tokenized.get_gap_after(index).startswith(":"):
        return False
    if _JOINER.fullmatch(gap):
        return True
    if precedes_name:
        return gap == ", " and not tokenized.get_previous_word(index)
    return gap == " " and not tokenized.get_next_word(index).istitle()


MASK = "█"
_MIN_REPEATED_NUMBER_LENGTH = 5  # a shorter one may be a year or a count elsewhere
_NUMBER = re.compile(r"[A-Za-z\d]+(?:[-/.][A-Za-z\d]+)*")
_UNSPACED_RUN = re.compile(f"[{UNSPACED_SCRIPTS}]{{2,}}")


@dataclass(frozen=True)
class Identifiers:
    """The identifiers that are masked wherever they occur in one case."""

    names: frozenset[str] = frozenset()  # folded words
    numbers: frozenset[str] = frozenset()  # in lower case, without punctuation
    added_names: tuple[str, ...] = ()  # by the user


class _Analysis(NamedTuple):
    tokenized: TokenizedText
    name_indices: frozenset[int]
    number_spans: tuple[Span, ...]


def find_identifiers(
    texts: Iterable[str], *, known_names: Iterable[str] = (), added_names: Iterable[str] = ()
) -> Identifiers:
    """Collect the identifiers in `texts`.

    `known_names` count as if they had been found there. `added_names` are masked at every
    occurrence, even as a clinical word or in lower case.
    """
    names = {normalize_word(word) for name in known_names for word in WORD.findall(name)}
    numbers = set()
    for text in texts:
        analysis = _analyze_text(text)
        names |= {analysis.tokenized.tokens[index].folded for index in analysis.name_indices}
        for start, end in analysis.number_spans:
            number = _normalize_number(text[start:end])
            if len(number) >= _MIN_REPEATED_NUMBER_LENGTH:
                numbers.add(number)
    names = {name for name in names if len(name) > 1}
    return Identifiers(frozenset(names), frozenset(numbers), tuple(added_names))


def mask_text(text: str, identifiers: Identifiers | None = None) -> str:
    """Mask the identifiers that `text` shows by itself, and every occurrence of `identifiers`."""
    identifiers = identifiers or find_identifiers([text])
    tokenized, own_indices, number_spans = _analyze_text(text)
    indices = {
        index
        for index, token in enumerate(tokenized.tokens)
        if token.folded in identifiers.names and _is_repeated_name(tokenized, index)
    }
    indices = extend_names(tokenized, indices | own_indices)
    spans = [*number_spans, *_find_added_names(tokenized, identifiers.added_names)]
    for index in indices:
        token = tokenized.tokens[index]
        is_joined = index + 1 in indices and tokenized.get_gap_after(index) in ("-", "'", "’")
        spans.append((token.start, token.end + 1 if is_joined else token.end))
    for match in _NUMBER.finditer(text) if identifiers.numbers else ():
        if _normalize_number(match[0]) in identifiers.numbers:
            spans.append(match.span())
    return _mask_spans(text, spans + _find_unspaced_names(text, identifiers.names))


def mask_added_names(text: str, added_names: Iterable[str]) -> str:
    """Mask only `added_names`, in a text that the user has already reviewed."""
    return _mask_spans(text, _find_added_names(TokenizedText(text), added_names))


@functools.lru_cache(4096)  # a page masks the same case again at every click
def _analyze_text(text: str) -> _Analysis:
    tokenized = TokenizedText(text)
    indices = find_labelled_names(tokenized) | find_bare_names(tokenized)
    number_spans = tuple(find_number_spans(text))
    # The letters of "C24-01234" or "a@b.org" are masked with it, and are not names elsewhere.
    without_numbers = _mask_spans(text, number_spans)
    indices = {index for index in indices if without_numbers[tokenized.tokens[index].start] != MASK}
    indices = extend_names(tokenized, indices - find_label_tokens(tokenized))
    return _Analysis(tokenized, frozenset(indices), number_spans)


def _is_repeated_name(tokenized: TokenizedText, index: int) -> bool:
    """Return whether a token that is spelt like a known name is used as one here."""
    token = tokenized.tokens[index]
    if is_protected_term(tokenized, index):
        return False
    if token.word_class is WordClass.CLINICAL:
        return token.is_title_case and has_person_context(tokenized, index)
    if not token.text.islower():
        return True
    if token.folded in load_terms()["particles"]:
        return False
    if token.word_class in (WordClass.AMBIGUOUS, WordClass.ORDINARY):
        is_person = tokenized.get_previous_word(index) in load_terms()["person_prepositions"]
        return is_person and not tokenized.get_next_word(index)
    return True


def _find_added_names(tokenized: TokenizedText, added_names: Iterable[str]) -> list[Span]:
    """Return the spans of each whole entry, and of each of its words."""
    spans, words = [], set()
    for name in filter(None, map(str.strip, added_names)):
        words |= {normalize_word(word) for word in WORD.findall(name) if len(word) > 1}
        pattern = rf"(?<![^\W_]){re.escape(name)}(?![^\W_])"
        spans += [match.span() for match in re.finditer(pattern, tokenized.text, re.IGNORECASE)]
    spans += [(token.start, token.end) for token in tokenized.tokens if token.folded in words]
    return spans + _find_unspaced_names(tokenized.text, frozenset(words))


def _find_unspaced_names(text: str, names: frozenset[str]) -> list[Span]:
    """Return the spans of `names` inside sentences of scripts that have no spaces."""
    return [
        (start, start + length)
        for run in _UNSPACED_RUN.finditer(text)
        for start in range(*run.span())
        for length in range(2, min(8, run.end() - start) + 1)
        if normalize_word(text[start : start + length]) in names
    ]


def _normalize_number(number: str) -> str:
    return re.sub(r"[\W_]", "", number).lower()


def _mask_spans(text: str, spans: Iterable[Span]) -> str:
    characters = list(text)
    for start, end in spans:
        characters[start:end] = [old if old.isspace() else MASK for old in text[start:end]]
    return "".join(characters)
