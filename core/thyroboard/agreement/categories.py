"""Merge the spellings of rating categories, and put the categories in order."""

import re
from collections.abc import Iterable

from thyroboard.io.tables import normalize_name

_ROMAN = ("i", "ii", "iii", "iv", "v", "vi")
_SYNONYMS = {numeral: str(number) for number, numeral in enumerate(_ROMAN, start=1)}
_SYNONYMS |= {
    "y": "yes",
    "true": "yes",
    "n": "no",
    "false": "no",
    "pos": "positive",
    "neg": "negative",
}
_SCALE_PREFIX = re.compile(
    r"^(?:(?:acr|eu|k|ti ?rads|tr|bethesda|b|category|cat|class|grade)[ -]*)+(?=(\d|[iv]+)$)"
)
_BETHESDA = (  # categories I to VI
    r"non ?diagnostic( or)?( unsatisfactory)?|unsatisfactory",
    r"benign",
    r"aus|flus|aus flus|atypia( of undetermined significance)?",
    r"fn|sfn|fn sfn|(suspicious for (a )?)?follicular neoplasm",
    r"sfm|suspicious( for malignancy)?",
    r"malignant",
)
_POSITIVE = re.compile("cancer|malign|carcinoma|positive|suspicious|ptc", re.IGNORECASE)
_NEGATIVE = re.compile(r"(0|n|no|neg|not|non|false|negative|absent|benign|normal)\b")


def is_negative(category: str) -> bool:
    return category == "-" or bool(_NEGATIVE.match(normalize_name(category)))


def get_sign_order(category: str) -> tuple[bool, bool, str]:
    """Return a sort key that puts negative categories first and positive ones last."""
    return not is_negative(category), bool(_POSITIVE.search(category)), category.casefold()


def map_equivalent_spellings(ratings: set[str]) -> dict[str, str]:
    """Map each rating to the longest of its synonyms in use, such as Y to yes and 4 to IV."""
    keys, bethesda = {}, _parse_bethesda_terms(ratings)
    for rating in sorted(ratings, key=lambda rating: (len(rating), rating)):
        key = _SCALE_PREFIX.sub("", rating.casefold().replace("ti-rads", "tirads"))
        keys[rating] = str(bethesda.get(rating) or _SYNONYMS.get(key, key))
    longest = {key: rating for rating, key in keys.items()}
    return {rating: longest[key] for rating, key in keys.items()}


def _parse_bethesda_terms(ratings: Iterable[str]) -> dict[str, int]:
    """Return the category of each Bethesda term, if a term specific to that system is in use."""
    numbers = {
        rating: number
        for rating in ratings
        for number, pattern in enumerate(_BETHESDA, start=1)
        if re.fullmatch(pattern, normalize_name(rating))
    }
    return numbers if {1, 3, 4} & set(numbers.values()) else {}


def order_categories(categories: Iterable[str]) -> tuple[tuple[str, ...], bool]:
    """Sort `categories`, negative first, and return whether they are grades such as TR4 or V."""
    grades = {category: _parse_grade(category) for category in sorted(categories)}
    if len(grades) > 2:
        grades |= _parse_bethesda_terms(grades)
    if None not in grades.values() and len(set(grades.values())) == len(grades):
        return tuple(sorted(grades, key=lambda category: grades[category] or 0)), len(grades) > 2
    return tuple(sorted(grades, key=get_sign_order)), False


def _parse_grade(category: str) -> float | None:
    if number := re.search(r"(?:^-)?\d+(?:\.\d+)?", category):
        return float(number[0])
    words = normalize_name(category).split()
    return next((_ROMAN.index(word) + 1 for word in words if word in _ROMAN), None)
