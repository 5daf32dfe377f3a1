"""Find where in the thyroid a text puts a nodule: its side, and its level within the lobe."""

import re
from dataclasses import dataclass
from enum import StrEnum

from thyroboard.schema.assessment import Span


class Side(StrEnum):
    RIGHT = "right"
    LEFT = "left"
    ISTHMUS = "isthmus"


class Level(StrEnum):
    UPPER = "upper"
    MID = "mid"
    LOWER = "lower"


@dataclass(frozen=True, slots=True)
class Location:
    """A position in the thyroid. None stands for a part that the text does not state."""

    side: Side | None = None
    level: Level | None = None

    @property
    def title(self) -> str:
        return " ".join(filter(None, (self.side, self.level)))

    def can_match(self, other: Location) -> bool:
        """Return whether both can be one nodule. An unknown side or level matches any."""
        sides, levels = {self.side, other.side} - {None}, {self.level, other.level} - {None}
        return len(sides) < 2 and len(levels) < 2


@dataclass(frozen=True, slots=True)
class LocationMention:
    location: Location
    span: Span


SIDE_BY_INITIAL = {"r": Side.RIGHT, "l": Side.LEFT, "i": Side.ISTHMUS}
LEVEL_BY_WORD = {
    word: level
    for level, words in {
        Level.UPPER: "upper superior superiorly sup cranial cranially u",
        Level.MID: "mid middle midpole midportion midzone interpolar m",
        Level.LOWER: "lower inferior inferiorly inf caudal caudally l",
    }.items()
    for word in words.split()
}
_TOKEN = re.compile(
    r"\b(?:(?P<side>right|left|isthm(?:us|ic)|rt|lt|(?<=\()[rl](?=\))|[rl]tl"
    r"|(?<=on the )[rl]"
    r"|[rl](?=:|[.)]?[ -](?:lobe|thyroid|nodule|sided?|upper|lower|mid|sup|inf)))"
    rf"|(?P<level>{'|'.join(word for word in LEVEL_BY_WORD if len(word) > 1)})"
    r"|(?P<abbreviation>[rl][uml]p))\b",
    re.IGNORECASE,
)
_WITHIN_LOCATION = re.compile(
    r"(?:[\s,;:()/.|–-]|\b(?:of|the|to|in|at|and|with|lobe|pole|third|thyroid|gland|nodule|sided?"
    r"|junction|portion|aspect|part|zone|region|half|(?:ant|post)erior(?:ly)?|medial|lateral)\b)"
    r"{0,24}",
    re.IGNORECASE,
)
_LANDMARK = re.compile(r"\s(?:to|than|limit)\s(?!(?:the\s)?(?:mid|low|upp|inf|sup))", re.IGNORECASE)


def find_locations(text: str, start: int = 0, end: int | None = None) -> list[LocationMention]:
    """Return the locations in `text[start:end]`, with spans that index `text`.

    "Upper pole of the right lobe" is one location. "Mid to lower" has the first level named, and
    the isthmus has no level.
    """
    mentions: list[LocationMention] = []
    for token in _TOKEN.finditer(text, start, len(text) if end is None else end):
        word = token[0].lower()
        if token["level"]:
            if _LANDMARK.match(text, token.end()):
                continue
            location = Location(level=LEVEL_BY_WORD[word])
        else:
            level = LEVEL_BY_WORD[word[1]] if token["abbreviation"] else None
            location = Location(SIDE_BY_INITIAL[word[0]], level)
        span = token.span()
        if mentions and _is_continuation(text, mentions[-1], location, span[0]):
            previous = mentions.pop()
            location = _merge_locations(text, previous, location, span[0])
            span = (previous.span[0], span[1])
        mentions.append(LocationMention(location, span))
    return mentions


def _is_continuation(text: str, previous: LocationMention, location: Location, start: int) -> bool:
    gap = text[previous.span[1] : start].lower()
    sides = {previous.location.side, location.side}
    if sides == {Side.RIGHT, Side.LEFT} or not _WITHIN_LOCATION.fullmatch(gap):
        return False
    if previous.location.side and location.side:
        return not re.search(r"[\n.;:]|\band\b", gap)
    return not (previous.location.level and location.level and re.search(r"[\n,.;:]", gap))


def _merge_locations(
    text: str, previous: LocationMention, location: Location, start: int
) -> Location:
    """Return one location for two adjacent parts. The "left isthmus" is in the isthmus."""
    side = previous.location.side or location.side
    if location.side is Side.ISTHMUS and "lobe" not in text[previous.span[0] : start].lower():
        side = Side.ISTHMUS
    level = previous.location.level or location.level
    return Location(side, None if side is Side.ISTHMUS else level)
