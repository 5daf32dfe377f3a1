"""Whole numbers under 100 that are written as words."""

import re

_DIGITS = "zero one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUE_BY_WORD = {word: value for value, word in enumerate(f"{_DIGITS} {_TEENS}".split())}
_VALUE_BY_WORD |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
# Sources of regular expressions, without a group around their alternatives.
DIGIT_WORD = _DIGITS.replace(" ", "|")
NUMBER_WORDS = (
    rf"(?:{_TENS.replace(' ', '|')})(?:[ -](?:{DIGIT_WORD.removeprefix('zero|')}))?"
    rf"|{DIGIT_WORD}|{_TEENS.replace(' ', '|')}"
)


def parse_number_words(words: str) -> int:
    """Return the value of digits or of lower-case `NUMBER_WORDS`, or 0 for an empty string."""
    return sum(
        int(word) if word.isdigit() else _VALUE_BY_WORD[word] for word in re.findall(r"\w+", words)
    )
