"""Compile the lexicon's data files into a phrase tree, and correct spelling against it."""

import functools
import hashlib
import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rapidfuzz import process
from rapidfuzz.distance import OSA, Prefix

from thyroboard.errors import InputError
from thyroboard.paths import get_home

MIN_TERM_LENGTH = 6
_MIN_LENGTH_FOR_TWO_EDITS = 10
_MIN_STEM_LENGTH = 5
_CACHE_SIZE = 20_000
# Too short to correct elsewhere, but "not seeen" must remain a negation.
_SHORT_PARTICIPLES = ("seen", "noted", "found")
_DOUBLED_LETTER = re.compile(r"(.)(?=\1)")  # "pappilary" is two edits from "papillary"
_BEFORE_SURNAME = re.compile(
    r"\b(?:dr|mrs?|ms|miss|prof|name|patient|by|\w+ologist|physician|surgeon)\W+(?:\w+\W+){0,2}$",
    re.IGNORECASE,
)


class SpellingCorrector:
    """Maps a word that is not in the lexicon to the one term that it can be a misspelling of."""

    def __init__(self, terms: Collection[str], valid_words: Collection[str]) -> None:
        """Index `terms`. The `valid_words` resemble a term, but are never corrected."""
        self._valid_words = frozenset(valid_words)
        self._terms_by_initial: dict[str, list[str]] = defaultdict(list)
        for term in sorted(terms):
            if len(term) >= MIN_TERM_LENGTH:
                self._terms_by_initial[term[0]].append(term)
        self.find_term = functools.lru_cache(_CACHE_SIZE)(self._find_term)

    def correct_word(self, word: str, previous_word: str) -> str | None:
        """Return the term for the lower-case `word`, or None if there is no unambiguous one."""
        if word in self._valid_words:
            return None
        if previous_word == "not":
            for participle in _SHORT_PARTICIPLES:
                if word[0] == participle[0] and OSA.distance(word, participle) == 1:
                    return participle
        return self.find_term(word)

    def _find_term(self, word: str) -> str | None:
        """Return what `correct_word` does for a `word` that does not follow "not"."""
        if len(word) < MIN_TERM_LENGTH - 1 or word in self._valid_words:
            return None
        # The initial must match: "capillary" is one edit from "papillary".
        terms = self._terms_by_initial.get(word[0], [])
        candidates = process.extract(word, terms, scorer=OSA.distance, score_cutoff=2, limit=None)
        matches = [
            (term, distance)
            for term, distance, _ in candidates
            if distance == 1
            or len(term) >= _MIN_LENGTH_FOR_TWO_EDITS
            or _DOUBLED_LETTER.sub("", term) == _DOUBLED_LETTER.sub("", word)
        ]
        if not matches:
            return None
        best_term, min_distance = matches[0]
        for term, distance in matches:
            # A tie between inflections is harmless, unlike one between "micro-" and "macro-".
            if distance == min_distance and Prefix.similarity(term, best_term) < _MIN_STEM_LENGTH:
                return None
        return best_term


def is_surname(text: str, start: int) -> bool:
    """Return whether the word at index `start` is capitalised and follows a title or name label."""
    line_prefix = text[max(start - 40, 0) : start].rpartition("\n")[2]
    return text[start].isupper() and bool(_BEFORE_SURNAME.search(line_prefix))


_PHRASE_KEYS = ("phrases", "doubtful", "qualities", "unless_elsewhere")
_FINDING_KEYS = ("title", *_PHRASE_KEYS, "of")
_CHOICE = re.compile(r"\(([^()]*)\)")
_PATTERN_TOKEN = re.compile(r"[^\W_]+|[,;:?+]")
_MAX_SPELLINGS = 10_000  # of one pattern
END = "$"  # the tree key that holds the meaning of the phrase ending at a node


@dataclass(slots=True)
class PhraseMeaning:
    """All the roles of one phrase: "scant" is both a quantity and a quality of colloid."""

    cue: str = ""
    finding: str = ""
    doubtful: bool = False
    head: str = ""
    qualities: dict[str, str] = field(default_factory=dict)  # from a head to the finding
    headless: str = ""  # the finding that it names when it has no head
    quantity: str = ""
    topic: str = ""
    organ: str = ""
    category: int = 0  # Bethesda's
    firmness: int = 0  # 3 for a numeral, 2 for a category's name, 1 for a diagnosis in it


@dataclass(frozen=True, eq=False)
class Lexicon:
    tree: dict[str, Any]
    words: frozenset[str]
    spelling: SpellingCorrector
    titles: dict[str, str]
    digest: str


@functools.cache
def load_data_file(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "data" / f"{name}.toml").read_text("utf-8"))


def load_lexicon() -> Lexicon:
    """Return the bundled lexicon, merged with the laboratory's own `lexicon.toml`."""
    additions_file = get_home() / "lexicon.toml"
    return _build_lexicon(additions_file.read_bytes() if additions_file.exists() else b"")


def normalize_word(word: str) -> str:
    """Return `word` in lower case, without accents, ligatures or soft hyphens."""
    if word.isascii():
        return word.lower()
    return "".join(
        c for c in unicodedata.normalize("NFKD", word.casefold()) if c.isalnum() or c.isascii()
    )


def expand_spellings(pattern: str) -> set[tuple[str, ...]]:
    done, pending = set(), [pattern]
    while pending:
        if choice := _CHOICE.search(text := pending.pop()):
            pending += [
                text[: choice.start()] + option + text[choice.end() :]
                for option in choice[1].split("|")
            ]
        elif words := tuple(_PATTERN_TOKEN.findall(normalize_word(text))):
            done.add(words)
        if len(done) + len(pending) > _MAX_SPELLINGS:
            raise InputError(f"In lexicon.toml, “{pattern}” has over {_MAX_SPELLINGS:,} spellings.")
    return done


@functools.lru_cache(2)
def _build_lexicon(additions: bytes) -> Lexicon:
    tree: dict[str, Any] = {}
    words: set[str] = set()

    def iter_meanings(patterns: Iterable[str]) -> Iterator[PhraseMeaning]:
        for phrase in {phrase for pattern in patterns for phrase in expand_spellings(pattern)}:
            words.update(phrase)
            yield functools.reduce(
                lambda node, word: node.setdefault(word, {}), phrase, tree
            ).setdefault(END, PhraseMeaning())

    tree |= {bracket: {END: PhraseMeaning(cue=bracket)} for bracket in "()"}
    cues, bundled = load_data_file("cues"), load_data_file("findings")
    custom = _validate_additions(additions)
    simple = {"cue": cues["cues"] | {mark: [mark] for mark in (",", ";", ":", "?", "and")}}
    simple |= {"quantity": cues["quantities"], "topic": cues["topics"], "head": bundled["heads"]}
    simple |= {"organ": cues["organs"]}
    for attribute, groups in simple.items():
        for name, patterns in groups.items():
            for meaning in iter_meanings(patterns):
                setattr(meaning, attribute, name)
    titles: dict[str, str] = {}
    for source in (bundled, custom):
        for meaning in iter_meanings(source.get("look_alikes", ())):
            meaning.finding = ""
        for name, entry in source.get("findings", {}).items():
            titles[name] = (
                entry.get("title") or titles.get(name) or name.replace("_", " ").capitalize()
            )
            heads = entry.get("of") or bundled["findings"].get(name, {}).get("of", ())
            for key in _PHRASE_KEYS:
                for meaning in iter_meanings(entry.get(key, ())):
                    if key in ("phrases", "doubtful"):
                        meaning.finding, meaning.doubtful = name, key == "doubtful"
                    else:
                        meaning.qualities |= dict.fromkeys(heads, name)
                        meaning.headless = name if key == "unless_elsewhere" else meaning.headless
    for number, category in enumerate(load_data_file("bethesda")["categories"], start=1):
        # OCR reads a numeral's I as l.
        numeral = f"({number}|{category['numeral']}|{category['numeral'].replace('I', 'l')})"
        other_numeral = f"({'|'.join(category['other_numerals'])})"
        system = "(bethesda|tbsrtc|tbs|bsrtc)( system|)( 2017| 2023|)"
        noun = "( category| cat| class| classification| grade| group|)"
        numbered = [
            f"{system}( diagnostic|){noun}( :|) {numeral}",
            f"(category|cat|dc)( :| is|) {numeral}",
            f"bethesda (category (is|no|number)|(score|equivalent)( :|)) {numeral}",
            f"bethesda system for reporting thyroid cytopathology( :|) {numeral}",
            f"(bethesda( category| class|)|category)( :| is|) {other_numeral}",
        ]
        for firmness, patterns in enumerate(
            (category.get("implied", ()), category["names"], numbered), start=1
        ):
            for meaning in iter_meanings(patterns):
                meaning.category, meaning.firmness = number, firmness
    # The longest phrase wins, so one that holds another tumour's name must carry that topic itself.
    tumours = {
        phrase[0]
        for pattern in (*cues["topics"]["other_tumour"], "metastatic")
        for phrase in expand_spellings(pattern)
    }
    for category in load_data_file("bethesda")["categories"]:
        for pattern in (*category["names"], *category.get("implied", ())):
            for meaning in iter_meanings(
                " ".join(phrase) for phrase in expand_spellings(pattern) if tumours & set(phrase)
            ):
                meaning.topic = "other_tumour"
    digest = hashlib.sha256(repr((cues, bundled, custom)).encode()).hexdigest()
    valid_words = load_data_file("spelling")["valid_words"].split()
    spelling = SpellingCorrector(_collect_correctable_words(tree), valid_words)
    return Lexicon(tree, frozenset(words), spelling, titles, digest)


def _collect_correctable_words(node: dict[str, Any], prefix: tuple[str, ...] = ()) -> set[str]:
    """Return the words of the findings, categories, tumours and cues under `node`."""
    words: set[str] = set()
    for word, child in node.items():
        if word != END:
            words |= _collect_correctable_words(child, (*prefix, word))
        elif (
            child.finding
            or child.category
            or child.qualities
            or child.head not in ("", "other")
            or child.cue.startswith(("denies", "doubts", "affirms"))
            or child.topic in ("ptc", "other_tumour", "metastasis", "past")
            or child.organ in ("thyroid", "parathyroid")
        ):
            words.update(prefix)
    return words


def _validate_additions(content: bytes) -> dict[str, Any]:
    try:
        additions = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"lexicon.toml cannot be read: {error}.") from None
    findings = additions.get("findings", {})
    tables: list[tuple[Any, tuple[str, ...]]] = [(additions, ("look_alikes", "findings"))]
    entries = findings.values() if isinstance(findings, dict) else [findings]
    tables += [(entry, _FINDING_KEYS) for entry in entries]
    for table, valid in tables:
        if not isinstance(table, dict):
            raise InputError(
                "In lexicon.toml, each finding needs a heading such as [findings.grooves]."
            )
        for key, value in table.items():
            if key not in valid:
                raise InputError(
                    f"lexicon.toml has the key “{key}”. The keys there are: {', '.join(valid)}."
                )
            texts = [value] if key == "title" else [] if key == "findings" else value
            if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
                raise InputError(
                    f"In lexicon.toml, “{key}” must be "
                    f"{'text' if key == 'title' else 'a list of phrases'} in quotes."
                )
    return additions
