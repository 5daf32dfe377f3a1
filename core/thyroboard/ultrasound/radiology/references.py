"""Resolve a reference such as "the larger right TR4 nodule" among the known nodules."""

import re

from thyroboard.nlp.locations import Side
from thyroboard.ultrasound.radiology.clauses import Clause
from thyroboard.ultrasound.radiology.nodules import ReportedNodule


def find_referents(clause: Clause, nodules: list[ReportedNodule]) -> list[ReportedNodule]:
    """Return the nodules that `clause` can be about. More than one means that it is ambiguous.

    A label, a location and a size exclude nodules. A level, a descriptor or "the largest" only
    chooses among those that remain, because a summary can disagree with its findings.
    """
    content = clause.content
    candidates = [nodule for nodule in nodules if nodule.location.can_match(content.location)]
    if clause.labels:
        labelled = _select_by_label(clause.labels, nodules)
        is_numbered_by_lobe = content.location.side and not any(n.label for n in nodules)
        if not is_numbered_by_lobe:
            return [nodule for nodule in candidates if any(nodule is n for n in labelled)]
    candidates = [nodule for nodule in candidates if nodule.can_match(content)]
    if len(candidates) > 1 and content.size:
        candidates = [nodule for nodule in candidates if nodule.has_same_size(content)]
    if len(candidates) > 1:
        candidates = [nodule for nodule in candidates if not nodule.has_other_level(content)]
    if len(candidates) > 1:
        candidates = [nodule for nodule in candidates if not nodule.has_other_descriptor(content)]
    if len(candidates) == 2 and clause.has_topic("former"):
        return candidates[:1]
    if len(candidates) == 2 and clause.has_topic("latter"):
        return candidates[1:]
    if len(candidates) > 1 and all(nodule.size for nodule in candidates):
        by_size = sorted(
            candidates, key=lambda nodule: max(nodule.size.value) if nodule.size else 0
        )
        if clause.has_topic("largest"):
            return by_size[-1:]
        if clause.has_topic("smallest"):
            return by_size[:1]
    return candidates


def find_group_members(
    clause: Clause, nodules: list[ReportedNodule], lobe: Side | None = None
) -> list[ReportedNodule]:
    """Return the nodules of "nodules 1 and 2", "both" or "the TR3 nodules", or [] if unclear."""
    content = clause.content
    if clause.labels:
        members = _select_by_label(clause.labels, nodules)
        members = [nodule for nodule in members if nodule.location.can_match(content.location)]
        return members if len(members) == len(clause.labels) else []
    members = [nodule for nodule in nodules if nodule.location.can_match(content.location)]
    is_whole_group = clause.has_topic("whole_group") and len(members) == 2
    if is_whole_group and not clause.has_topic("bound"):
        return [] if any(nodule.has_other_level(content) for nodule in members) else members
    if not clause.has_topic("every_nodule"):
        if content.location.title and len(members) == 1:  # "the right and | left nodules"
            return members
        level = content.level and content.level.value
        return [nodule for nodule in members if nodule.level and nodule.level.value == level]
    in_lobe = [nodule for nodule in members if lobe and nodule.location.side is lobe]
    if len(in_lobe) > 1:
        members = in_lobe
    is_pair = re.search(r"\b(?:both|neither)\b", clause.text, re.IGNORECASE)
    return [] if is_pair and len(members) != 2 else members


def _select_by_label(labels: list[str], nodules: list[ReportedNodule]) -> list[ReportedNodule]:
    """Return the nodules with one of `labels`. If none has a label, their positions count."""
    if any(nodule.label for nodule in nodules):
        return [nodule for nodule in nodules if nodule.label in labels]
    return [nodule for number, nodule in enumerate(nodules, start=1) if str(number) in labels]
