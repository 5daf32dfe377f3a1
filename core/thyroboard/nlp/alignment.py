"""Follow spans of a text through a user's edits."""

import bisect
import difflib
import itertools
import re
from collections.abc import Iterable, Iterator

from thyroboard.schema.assessment import Span

_LINE = re.compile(r"[^\n]+\n*|\n+")
_TOKEN = re.compile(r"\w+|\W")
_MAX_COMPARISON_COUNT = 4_000_000  # pairs of tokens; it bounds the time for a rewritten text


class TextAlignment:
    """The parts that `old_text` and its edited version `new_text` have in common."""

    def __init__(self, old_text: str, new_text: str) -> None:
        self._blocks = list(_match_text(old_text, new_text, 0, 0, (_LINE, _TOKEN)))

    def move_spans(self, spans: Iterable[Span]) -> list[Span]:
        """Return each span's extent in the new text, without those of which no word is left."""
        moved = []
        for start, end in spans:
            first = bisect.bisect_right(self._blocks, start, key=lambda block: block[1])
            last = bisect.bisect_left(self._blocks, end, key=lambda block: block[0]) - 1
            if first <= last:
                (low, _, low_shift), (_, high, high_shift) = self._blocks[first], self._blocks[last]
                moved.append((max(start, low) + low_shift, min(end, high) + high_shift))
        return moved


def _match_text(
    old: str, new: str, old_offset: int, new_offset: int, patterns: tuple[re.Pattern[str], ...]
) -> Iterator[tuple[int, int, int]]:
    """Yield the start, end and shift of each unchanged block, splitting by each of `patterns`.

    Whole lines are matched first, so that a word is never matched across to a similar paragraph.
    """
    old_parts, new_parts = patterns[0].findall(old), patterns[0].findall(new)
    if len(old_parts) * len(new_parts) > _MAX_COMPARISON_COUNT:
        return
    old_starts, new_starts = (
        list(itertools.accumulate(map(len, parts), initial=0)) for parts in (old_parts, new_parts)
    )
    for tag, i1, i2, j1, j2 in difflib.SequenceMatcher(None, old_parts, new_parts).get_opcodes():
        old_part, new_part = (
            old[old_starts[i1] : old_starts[i2]],
            new[new_starts[j1] : new_starts[j2]],
        )
        old_start, new_start = old_offset + old_starts[i1], new_offset + new_starts[j1]
        if tag == "equal" and any(map(str.isalnum, old_part)):
            yield old_start, old_start + len(old_part), new_start - old_start
        elif tag == "replace" and patterns[1:]:
            yield from _match_text(old_part, new_part, old_start, new_start, patterns[1:])
