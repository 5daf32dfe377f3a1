"""Tokenize text, and classify words by how likely they are to be names."""

import functools
import lzma
import re
import tomllib
import unicodedata
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from rapidfuzz.distance import OSA
from rapidfuzz.process import extractOne

DATA_DIRECTORY = Path(__file__).with_name("data")
# `\w` excludes combining marks, which decomposed accents and many scripts need, and joiners.
_JOINERS = "\u00ad\u200c\u200d"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff\u0e31-\u0e4e"
UNSPACED_SCRIPTS = "\u0e01-\u0e4e\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W\d_{UNSPACED_SCRIPTS}]"
WORD = re.compile(rf"[{UNSPACED_SCRIPTS}]+|{_LETTER}(?:{_LETTER}|[{_MARKS}{_JOINERS}])*")
_BASE_LETTERS = str.maketrans({"đ": "d", "ł": "l", "ø": "o", "ı": "i", "æ": "ae", "\u00ad": ""})
_MIN_MISSPELT_LENGTH = 7
_MEDICAL_AFFIX = re.compile(
    r"(?:[a-z]{4}omas?|omatous|itis|ectom(?:y|ies)|tom(?:y|ies)|osis|cyt(?:e|es|ic)|plasi[ac]s?"
    r"|plastic|path(?:y|ic)|log(?:y|ic|ical|ist)|gra(?:phy|phic)|scop(?:y|ic)|echoic|genic|philic"
    r"|[aeiou]mab|[aeiou]nib|azole|statin|mycin|cillin|olol|[a-z]{4}(?:ular|eal|oid|oidal|ous)"
    r"|[a-z]{3}(?:ation|ized|ised|ically|ality))$"
    r"|^(?:thyro|cyto|histo|immuno|lympho|micro|macro|hyper|hypo|intra|extra|multi|adeno|fibro)..."
)


class WordClass(Enum):
    """How strongly a word suggests a name, before its context is considered."""

    CLINICAL = auto()  # a clinical or function word: a name only after a title or a label
    EPONYM = auto()  # "Hashimoto": a name only beside another name
    AMBIGUOUS = auto()  # "White": a frequent clinical word that is also a frequent name
    ORDINARY = auto()  # in the dictionary, and in no name list
    WORD_AND_NAME = auto()  # "Smith": in the dictionary and in a name list
    NAME = auto()  # in a name list only
    UNKNOWN = auto()


class Token(NamedTuple):
    text: str
    start: int
    end: int
    folded: str
    word_class: WordClass

    @property
    def is_capitalised(self) -> bool:
        return self.text[:1].isupper()

    @property
    def is_title_case(self) -> bool:
        """Return whether the word is capitalised like "Smith" or "McKay", but not like "PCs"."""
        return self.is_capitalised and not self.text[:2].isupper()

    @property
    def is_caseless(self) -> bool:
        """Return whether the word's script has no capitals, like Arabic and Chinese."""
        return self.text[:1].isalpha() and self.text.upper() == self.text.lower()


class TokenizedText:
    """A text with its words. Any index is valid: one out of range gives an empty token."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize_words(text)

    def get_token(self, index: int) -> Token:
        if 0 <= index < len(self.tokens):
            return self.tokens[index]
        offset = 0 if index < 0 else len(self.text)
        return Token("", offset, offset, "", WordClass.CLINICAL)

    def get_gap_before(self, index: int) -> str:
        """Return the characters between the token at `index` and the previous one."""
        return self.text[self.get_token(index - 1).end : self.get_token(index).start]

    def get_gap_after(self, index: int) -> str:
        return self.get_gap_before(index + 1)

    def get_previous_word(self, index: int) -> str:
        """Return the previous word as written, if only a space separates the two."""
        return self.get_token(index - 1).text if self.get_gap_before(index) == " " else ""

    def get_next_word(self, index: int) -> str:
        """Return the next word as written, if only a space separates the two."""
        return self.get_token(index + 1).text if self.get_gap_after(index) == " " else ""


def normalize_word(word: str) -> str:
    """Return `word` without case or accents, so that "NGUYEN" equals "Nguyễn"."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word.casefold()).translate(_BASE_LETTERS)
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return unicodedata.normalize("NFC", unaccented)


@functools.cache
def load_word_list(list_name: str) -> frozenset[str]:
    """Return a list that `scripts/build_word_lists.py` built."""
    content = lzma.decompress((DATA_DIRECTORY / f"{list_name}.txt.xz").read_bytes())
    return frozenset(content.decode().split("\n"))


@functools.cache
def load_terms() -> dict[str, frozenset[str]]:
    """Return each list of `terms.toml` by its key."""
    lists = tomllib.loads((DATA_DIRECTORY / "terms.toml").read_text("utf-8"))
    return {key: frozenset(map(normalize_word, words.split())) for key, words in lists.items()}


@functools.lru_cache(50_000)
def classify_word(folded: str) -> WordClass:
    """Return the class of a folded word."""
    terms = load_terms()
    if folded in terms["names"]:
        return WordClass.NAME
    if folded in terms["ambiguous"]:
        return WordClass.AMBIGUOUS
    if folded in terms["eponyms"]:
        return WordClass.EPONYM
    if any(folded in terms[key] for key in ("clinical", "abbreviations", "function_words")):
        return WordClass.CLINICAL
    is_common_word = folded in load_word_list("common_words")
    is_listed_name = folded in load_word_list("names")
    if folded.removesuffix("s") in terms["clinical"] and len(folded) > 4:
        return WordClass.AMBIGUOUS if is_listed_name else WordClass.CLINICAL
    if is_listed_name:
        return WordClass.WORD_AND_NAME if is_common_word else WordClass.NAME
    if _MEDICAL_AFFIX.search(folded):
        return WordClass.CLINICAL
    if is_common_word or folded in load_word_list("rare_words"):
        return WordClass.ORDINARY
    if _is_misspelt_clinical_term(folded):
        return WordClass.CLINICAL
    return WordClass.UNKNOWN


def is_possible_surname(folded: str) -> bool:
    """Return whether a clinical word is also an everyday word, as "coffee" is and "colloid" not."""
    terms = load_terms()
    if any(folded in terms[key] for key in ("function_words", "abbreviations", "non_surnames")):
        return False
    return folded in load_word_list("common_words") and not _MEDICAL_AFFIX.search(folded)


def _is_misspelt_clinical_term(folded: str) -> bool:
    if len(folded) < _MIN_MISSPELT_LENGTH:
        return False
    terms = load_terms()["clinical"]
    return bool(extractOne(folded, terms, scorer=OSA.distance, score_cutoff=1))


def tokenize_words(text: str) -> list[Token]:
    """Split `text` into words. Digits, hyphens, underscores and apostrophes separate words."""
    tokens = []
    for match in WORD.finditer(text):
        folded = normalize_word(match[0])
        word_class = classify_word(folded)
        # "Đỗ" folds to "do", but is not that English word.
        if len(folded) <= 4 and not match[0].isascii() and word_class is not WordClass.UNKNOWN:
            word_class = WordClass.NAME if folded in load_word_list("names") else WordClass.UNKNOWN
        elif match[0].istitle() and len(folded) > 2 and folded in load_terms()["abbreviations"]:
            word_class = WordClass.ORDINARY
        tokens.append(Token(match[0], match.start(), match.end(), folded, word_class))
    return tokens
