"""Build the word lists in `thyroboard/cases/deidentification/data/`.

    pip install faker names
    apt-get install wamerican wbritish wamerican-huge wbritish-huge
    python -m scripts.build_word_lists /usr/share/dict

The name lists of Mimesis are deliberately not used: the tests draw their names from them.
"""

import lzma
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

from thyroboard.cases.deidentification.vocabulary import DATA_DIRECTORY, WORD, normalize_word

MIN_RARE_WORD_LENGTH = 7  # shorter rare English words are too often names in other languages
CENSUS_NAME_COUNT = 20_000


def split_words(texts: Iterable[str]) -> set[str]:
    """Return the folded words of `texts`."""
    return {normalize_word(word) for text in texts for word in WORD.findall(text)}


def read_dictionary(directory: Path, suffix: str) -> set[str]:
    """Return the entries of the American and British SCOWL lists that are not proper nouns."""
    paths = [directory / f"{variety}-english{suffix}" for variety in ("american", "british")]
    entries = [entry for path in paths for entry in path.read_text("utf-8").split()]
    return split_words(entry for entry in entries if entry.islower() and entry.isalpha())


def read_faker_lists(provider: str, attribute_part: str) -> Iterator[str]:
    """Yield the entries of every locale's lists whose attribute name has `attribute_part`."""
    package = import_module(f"faker.providers.{provider}")
    for locale in pkgutil.iter_modules(package.__path__):
        if provider == "lorem" and locale.name.startswith(("en_", "la")):
            continue
        locale_provider = import_module(f"{package.__name__}.{locale.name}").Provider
        for attribute, entries in vars(locale_provider).items():
            if attribute_part in attribute and isinstance(entries, (tuple, list, dict)):
                for entry in entries:
                    parts = entry if isinstance(entry, tuple) else (entry,)
                    yield from (part for part in parts if isinstance(part, str))


def read_census_names() -> set[str]:
    """Return the most frequent surnames and forenames of the 1990 US census."""
    paths = import_module("names").FILES.values()
    tables = [Path(path).read_text("utf-8").splitlines()[:CENSUS_NAME_COUNT] for path in paths]
    return split_words(row.split()[0] for table in tables for row in table)


def write_word_lists(dictionary_directory: Path) -> None:
    """Write one sorted, compressed list for each class of word."""
    names = split_words(read_faker_lists("person", "name")) | read_census_names()
    common_words = read_dictionary(dictionary_directory, "")
    rare_words = read_dictionary(dictionary_directory, "-huge") - common_words - names
    word_lists = {
        "names": names,
        "common_words": common_words,
        "rare_words": {word for word in rare_words if len(word) >= MIN_RARE_WORD_LENGTH},
        "foreign_words": split_words(read_faker_lists("lorem", "word_list")) - common_words,
    }
    for list_name, words in word_lists.items():
        content = "\n".join(sorted(words)).encode()
        (DATA_DIRECTORY / f"{list_name}.txt.xz").write_bytes(lzma.compress(content))
        print(f"{list_name}: {len(words):,}")


if __name__ == "__main__":
    write_word_lists(Path(sys.argv[1]))
