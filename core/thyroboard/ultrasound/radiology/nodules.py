"""What a report states about one nodule or lymph node."""

import datetime
from collections import Counter
from dataclasses import dataclass, field, replace

from thyroboard.nlp.locations import Location
from thyroboard.schema.assessment import Span
from thyroboard.ultrasound.radiology.mentions import PHRASES, Recommendation, Stated, StatedLevel

Diameters = tuple[float, ...]  # in mm, in the order written
MAX_NODULES = 30
_ROUNDING_MM = 0.6
_IDENTIFYING_GROUPS = ("composition", "echogenicity")


@dataclass(frozen=True, slots=True)
class EarlierSize:
    diameters_mm: Diameters
    span: Span
    date: datetime.date | None = None  # None if it is unstated, incomplete or ambiguous


@dataclass(frozen=True, slots=True)
class LymphNode:
    diameters_mm: Diameters
    span: Span  # of its description
    is_suspicious: bool


@dataclass(slots=True)
class ReportedNodule:
    """A nodule as one clause, or a whole report, describes it. None is "not stated"."""

    label: str = ""  # the report's own number or letter
    location: Location = field(default_factory=Location)
    location_spans: list[Span] = field(default_factory=list)
    size: Stated[Diameters] | None = None
    earlier_sizes: list[EarlierSize] = field(default_factory=list)
    mentions: list[tuple[str, Stated[str]]] = field(default_factory=list)  # with their groups
    points: Stated[int] | None = None
    level: Stated[StatedLevel] | None = None
    recommendation: Stated[Recommendation] | None = None
    has_earlier_fna: bool = False
    spans: list[Span] = field(default_factory=list)  # the clauses about it

    @property
    def descriptors(self) -> dict[str, list[Stated[str]]]:
        """Return the value of each stated group. Only "foci" can have several."""
        by_group = {}
        for group, values in PHRASES["descriptors"].items():
            first_by_value = {s.value: s for own, s in reversed(self.mentions) if own == group}
            ranked = [first_by_value[value] for value in values if value in first_by_value]
            if group == "foci":
                has_foci = any(stated.value != "none" for stated in ranked)
                omitted = ("unspecified", "none") if has_foci else ()
                ranked = [stated for stated in ranked if stated.value not in omitted]
            else:
                ranked = [
                    Stated(PHRASES["aliases"].get(s.value, s.value), s.span) for s in ranked[:1]
                ]
            if ranked:
                by_group[group] = ranked
        return by_group

    @property
    def is_described(self) -> bool:
        return bool(self.size or self.descriptors or self.level)

    def list_unambiguous_mentions(self) -> list[tuple[str, Stated[str]]]:
        """Return the mentions whose group has one value, which several nodules can share."""
        aliases = PHRASES["aliases"]
        values = {(group, aliases.get(s.value, s.value)) for group, s in self.mentions}
        counts = Counter(group for group, _ in values)
        return [mention for mention in self.mentions if counts[mention[0]] == 1]

    def has_other_level(self, other: ReportedNodule) -> bool:
        """Return whether both have a level of one system, and the levels differ."""
        if not (self.level and other.level):
            return False
        first, second = self.level.value, other.level.value
        return first.system == second.system and first.level != second.level

    def has_other_descriptor(self, other: ReportedNodule) -> bool:
        """Return whether both have a composition, or an echogenicity, and the values differ."""
        first, second = self.descriptors, other.descriptors
        return any(
            first[group][0].value != second[group][0].value
            for group in _IDENTIFYING_GROUPS
            if group in first and group in second
        )

    def has_same_size(self, other: ReportedNodule) -> bool:
        """Return whether both have a size, and their largest diameters agree."""
        if not (self.size and other.size):
            return False
        return abs(max(self.size.value) - max(other.size.value)) < _ROUNDING_MM

    def can_match(self, other: ReportedNodule) -> bool:
        sizes_agree = not (self.size and other.size) or self.has_same_size(other)
        return sizes_agree and self.location.can_match(other.location)

    def merge_shared(self, group: ReportedNodule) -> None:
        """Add what a statement about several nodules says of each: no size and no location."""
        shared = replace(group, size=None, earlier_sizes=[], location=Location())
        self.merge(shared, is_summary=True)

    def merge(self, other: ReportedNodule, *, is_summary: bool = False) -> None:
        """Add what `other` states. A summary fills only the groups that have no value."""
        self.label = self.label or other.label
        location = Location(
            self.location.side or other.location.side, self.location.level or other.location.level
        )
        if location != self.location:
            self.location = location
            self.location_spans += other.location_spans
        if other.size and (not self.size or len(other.size.value) > len(self.size.value)):
            self.size = other.size if self.can_match(other) else self.size or other.size
        known = {max(earlier.diameters_mm) for earlier in self.earlier_sizes}
        self.earlier_sizes += [s for s in other.earlier_sizes if max(s.diameters_mm) not in known]
        stated_groups = self.descriptors if is_summary else {}
        self.mentions += [pair for pair in other.mentions if pair[0] not in stated_groups]
        self.points, self.level = self.points or other.points, self.level or other.level
        # "Does not meet criteria for FNA" is often followed by the advice to follow up.
        advice = filter(None, (self.recommendation, other.recommendation))
        self.recommendation = max(advice, key=lambda stated: stated.value.rank, default=None)
        self.has_earlier_fna |= other.has_earlier_fna
        self.spans += other.spans
