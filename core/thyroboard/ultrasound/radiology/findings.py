"""Build the list of nodules from the clauses of a report's findings."""

import re
from dataclasses import dataclass, field

from thyroboard.errors import InputError
from thyroboard.nlp.locations import Location, Side
from thyroboard.ultrasound.radiology.clauses import Clause, Subject
from thyroboard.ultrasound.radiology.diameters import append_diameter
from thyroboard.ultrasound.radiology.mentions import TOPICS
from thyroboard.ultrasound.radiology.nodules import MAX_NODULES, EarlierSize, ReportedNodule
from thyroboard.ultrasound.radiology.references import find_group_members, find_referents
from thyroboard.ultrasound.radiology.sections import Sentence

_BEFORE_ITEM_SIZE = re.compile(r"\W*(?:and\s)?(?:an?\s)?", re.IGNORECASE)
_COUNT_BY_WORD = {"two": 2, "three": 3, "four": 4}
_GROUP_COUNT = re.compile(rf"\b({'|'.join(_COUNT_BY_WORD)})\s(?:[\w,-]+\s){{0,6}}$", re.IGNORECASE)
_OPPOSITE_SIDES: dict[Side | None, Side] = {Side.RIGHT: Side.LEFT, Side.LEFT: Side.RIGHT}
_PLURAL_PRONOUN = re.compile(r"\W*they\b", re.IGNORECASE)
_COMPARISONS = ("largest", "smallest", "former", "latter")  # topics that select one of a pair
_UNKNOWN_HEADING = re.compile(r"\W*(?:(?!nodule|lesion)[a-z ]){3,30}:", re.IGNORECASE)
_DEFINITE = re.compile(r"\W*the\b", re.IGNORECASE)


@dataclass
class FindingsReader:
    """Reads sentences in order. A clause with an implicit subject is about `current`.

    `current` is None wherever the subject is in doubt, so that the attributes are dropped and not
    given to the nodule that happens to precede them.
    """

    nodules: list[ReportedNodule] = field(default_factory=list)
    current: ReportedNodule | None = None
    lobe: ReportedNodule | None = None  # the location of the lobe that was named last
    is_in_list: bool = False  # whether a plural noun has announced nodules
    group_members: list[ReportedNodule] = field(default_factory=list)  # yet to be described
    pending_size: ReportedNodule | None = None  # a "Size:" line: a lobe's, or the next nodule's
    has_inferred_side: bool = False  # whether the side of `current` is only that of `lobe`
    introduced: list[ReportedNodule] = field(default_factory=list)  # by the previous sentence

    def start_section(self) -> None:
        self.lobe = None
        self._reset_list()

    def remove_undescribed_nodules(self) -> None:
        self.nodules = [nodule for nodule in self.nodules if nodule.is_described]

    def add_nodule(self, nodule: ReportedNodule) -> None:
        if len(self.nodules) == MAX_NODULES:
            raise InputError(f"This text describes over {MAX_NODULES} nodules. Give one report.")
        self.nodules.append(nodule)
        self.current, self.has_inferred_side = nodule, False

    def read_sentence(self, sentence: Sentence, clauses: list[Clause]) -> None:
        known_count = len(self.nodules)
        for clause in clauses:
            if sentence.is_paragraph_start and clause.is_only_advice and known_count > 1:
                self.current = None  # a closing paragraph without its heading
            self._read_clause(clause)
        self.introduced = self.nodules[known_count:]
        if len(self.nodules) > known_count + 1 and "\n" not in "".join(c.text for c in clauses):
            self.current = None  # "it" could be any of the nodules in this sentence

    def _read_clause(self, clause: Clause) -> None:
        content = clause.content
        pending_size, self.pending_size = self.pending_size, None
        if clause.subject in (Subject.LYMPH_NODE, Subject.OTHER_STRUCTURE):
            if self.current and not self.current.level and _is_retraction(clause):
                self.nodules = [nodule for nodule in self.nodules if nodule is not self.current]
            self.current = None
        elif clause.subject is Subject.NODULE_GROUP:
            self._read_group(clause)
        elif len(self.introduced) > 1 and _PLURAL_PRONOUN.match(clause.text):
            for nodule in self.introduced:
                nodule.merge_shared(content)
        elif clause.labels:
            self._read_labelled(clause)
        elif self.current and self._is_location_of_current(clause, self.current):
            if self.has_inferred_side and content.location.side:
                self.current.location = Location(level=self.current.location.level)
                self.has_inferred_side = False
            self.current.merge(content)
        elif clause.subject is Subject.GLAND:
            self._reset_list()
            self._set_lobe(content)
            if clause.has_topic("absent_lobe"):
                self.lobe = None
        elif clause.field == "axis" and content.size and self.current and self.current.size:
            self.current.size = append_diameter(self.current.size, content.size)
            self.current.mentions += content.mentions
        elif clause.field == "size" and content.size and not self._can_continue(clause):
            self.current, self.pending_size = None, content
        elif self._is_first_field(clause):
            if pending_size:
                content.merge(pending_size)
            self._add_in_lobe(clause)
        else:
            self._read_description(clause)

    def _read_description(self, clause: Clause) -> None:
        """Add `clause` to the current nodule, to an earlier one that it refers to, or as new."""
        content = clause.content
        if self.current and self.current.size and _is_size_update(clause, self.current):
            earlier = EarlierSize(self.current.size.value, self.current.size.span)
            self.current.earlier_sizes.append(earlier)
            self.current.size = None
        if self.current and self._can_continue(clause):
            self.current.merge(content)
        elif referent := self._find_referent(clause):
            referent.merge(content, is_summary=True)
            self.current, self.has_inferred_side = referent, False
        elif self._can_introduce_nodule(clause):
            self._add_in_lobe(clause)
        elif clause.is_only_advice and len(self.nodules) == 1:
            self.nodules[0].merge(content, is_summary=True)
        else:
            self.current = None

    def _read_labelled(self, clause: Clause) -> None:
        content = clause.content
        content.label = clause.labels[0]
        same = [n for n in self.nodules if n.label == content.label and n.can_match(content)]
        # Some reports number the nodules of each lobe from 1.
        side = content.location.side or self._get_lobe_side()
        in_lobe = [nodule for nodule in same if nodule.location.can_match(Location(side))]
        if in_lobe or (len(same) == 1 and content.recommendation and not content.size):
            self.current, self.has_inferred_side = (in_lobe or same)[-1], False
            self.current.merge(content)
        else:
            self._add_in_lobe(clause)

    def _read_group(self, clause: Clause) -> None:
        content, lobe = clause.content, self._get_lobe_side()
        if clause.labels or clause.has_topic("every_nodule"):
            for nodule in find_group_members(clause, self.nodules, lobe):
                nodule.merge_shared(content)
        self.current = None
        self._set_lobe(content)
        self._set_group(clause)

    def _reset_list(self) -> None:
        self.current, self.is_in_list, self.group_members = None, False, []

    def _get_lobe_side(self) -> Side | None:
        return self.lobe.location.side if self.lobe else None

    def _set_lobe(self, content: ReportedNodule) -> None:
        if side := content.location.side:
            self.lobe = ReportedNodule(
                location=Location(side), location_spans=content.location_spans
            )

    def _set_group(self, clause: Clause) -> None:
        """Keep what "two solid nodules" says of each, for that many nodules that follow."""
        plural = TOPICS["nodules"].search(clause.text)
        if not plural:
            return
        self.is_in_list, self.group_members = True, []
        if count := _GROUP_COUNT.search(clause.text, 0, plural.start()):
            start, end = clause.span[0] + count.start(), clause.span[0] + plural.start()
            mentions = [
                (group, stated)
                for group, stated in clause.content.list_unambiguous_mentions()
                # "Two solid and cystic nodules" may be one of each.
                if start <= stated.span[0] <= end and stated.value != "mixed"
            ]
            member = ReportedNodule(mentions=mentions)
            self.group_members = [member] * _COUNT_BY_WORD[count[1].lower()]

    def _add_in_lobe(self, clause: Clause) -> None:
        """Add a nodule. If it has no side, it lies in the lobe that was named last."""
        content = clause.content
        self.add_nodule(content)
        if not content.location.side and clause.has_topic("opposite_side"):
            side = _OPPOSITE_SIDES.get(self._get_lobe_side())
            content.location, self.lobe = Location(side, content.location.level), None
        if content.location.side:
            self._set_lobe(ReportedNodule(location=content.location))
        elif self.lobe and not (self.lobe.location.side is Side.ISTHMUS and content.location.level):
            content.merge(self.lobe)
            self.has_inferred_side = True
        self._set_group(clause)
        if self.group_members:
            member = self.group_members.pop()
            if not clause.is_indefinite:  # "a nodule" need not be one of the group
                content.merge(member, is_summary=True)

    def _is_location_of_current(self, clause: Clause, current: ReportedNodule) -> bool:
        """Return whether `clause` locates a nodule that was introduced without a stated side."""
        if current.location.side and not self.has_inferred_side:
            return False
        if clause.subject is Subject.NODULE or clause.has_lobe_size:
            return False
        if not clause.content.location.side:
            return False
        is_bare_heading = bool(current.label) and not current.mentions
        if clause.content.size and current.size:
            return False
        return is_bare_heading or clause.field == "location" or clause.starts_with_pronoun

    def _is_first_field(self, clause: Clause) -> bool:
        """Return whether "Location:" or "Composition:" starts a nodule that has no label."""
        location = clause.content.location
        if clause.field == "location" and location.title:
            if not self.current:
                return True
            is_repeated = self.current.location == location and self.current.mentions
            return bool(is_repeated) or not self.current.location.can_match(location)
        return clause.field == "composition" and not self.current

    def _can_continue(self, clause: Clause) -> bool:
        """Return whether `clause` can be about the current nodule."""
        content, current = clause.content, self.current
        if not current or clause.is_additional or not current.location.can_match(content.location):
            return False
        if clause.has_topic("latter"):
            return False
        if not (current.size or current.descriptors):
            return True
        if clause.is_indefinite or (clause.is_list_item and content.size and current.size):
            return False
        # A pronoun overrides a second size, which is then that of a part or of another study.
        return clause.starts_with_pronoun or (
            current.can_match(content) and not current.has_other_level(content)
        )

    def _find_referent(self, clause: Clause) -> ReportedNodule | None:
        """Return the one earlier nodule that `clause` refers to or repeats, if any."""
        content = clause.content
        referents = find_referents(clause, self.nodules)
        if len(referents) != 1 or referents[0].has_other_level(content):
            return None
        # "The smaller is cystic" describes one of several nodules that have only their sizes.
        is_comparison = _DEFINITE.match(clause.text) and any(map(clause.has_topic, _COMPARISONS))
        if is_comparison and len(self.nodules) > 1 and not (content.size or referents[0].mentions):
            return referents[0]
        if clause.is_additional or (clause.is_indefinite and not content.size):
            return None
        if clause.is_bare_reference:
            is_reference = True
        elif content.size:
            is_located = bool(content.location.side) and not clause.is_list_item
            is_reference = referents[0].has_same_size(content)
            is_reference &= is_located or bool(
                content.recommendation and clause.subject is Subject.NODULE
            )
            is_reference &= not (
                clause.is_indefinite and referents[0].has_other_descriptor(content)
            )
        elif content.recommendation:
            is_reference = bool(content.location.title) or clause.subject is Subject.NODULE
        else:
            is_definite = not content.descriptors or _DEFINITE.match(clause.text) is not None
            is_repeated = bool(referents[0].size) and not (
                clause.is_list_item or referents[0].has_other_descriptor(content)
            )
            if content.location.side:
                is_reference = is_definite or is_repeated
            else:
                is_reference = is_repeated and bool(_UNKNOWN_HEADING.match(clause.text))
        return referents[0] if is_reference else None

    def _can_introduce_nodule(self, clause: Clause) -> bool:
        content = clause.content
        has_description = bool(content.descriptors or content.level)
        if clause.is_bare_reference and self.nodules and not content.size:
            return False
        if clause.subject is Subject.NODULE:
            return bool(content.size or has_description or content.location.title)
        if content.size:
            prefix = clause.text[: content.size.span[0] - clause.span[0]]
            is_next_item = (self.current or self.is_in_list) and _BEFORE_ITEM_SIZE.fullmatch(prefix)
            if has_description or is_next_item or (self.is_in_list and content.location.title):
                return True
        return bool(content.location.level)  # its size may be in the next sentence


def _is_retraction(clause: Clause) -> bool:
    """Return whether `clause` says that the preceding finding is not a thyroid nodule."""
    is_reference = clause.starts_with_pronoun or clause.has_topic("appearance")
    if not is_reference or clause.content.size:
        return False
    return clause.has_topic("not_a_nodule") or clause.has_topic("other_diagnosis")


def _is_size_update(clause: Clause, current: ReportedNodule) -> bool:
    """Return whether `clause` is "it now measures 16 mm", which makes the known size earlier."""
    content = clause.content
    if not content.size or current.has_same_size(content) or content.location.title:
        return False
    is_reference = clause.starts_with_pronoun or clause.is_bare_reference
    is_reference |= clause.subject is Subject.IMPLICIT and not (
        clause.is_list_item or current.earlier_sizes
    )
    prefix = clause.text[: content.size.span[0] - clause.span[0]]
    return is_reference and bool(TOPICS["present"].search(prefix))
