"""Apply a correction at the end of a report to the nodule that it names."""

import re
from dataclasses import replace

from thyroboard.nlp.lexicon import Lexicon
from thyroboard.nlp.locations import Location
from thyroboard.schema.assessment import Span
from thyroboard.ultrasound.radiology.clauses import Clause, Subject, read_clause
from thyroboard.ultrasound.radiology.mentions import TOPICS
from thyroboard.ultrasound.radiology.nodules import ReportedNodule

_BEFORE_NEW_VALUE = re.compile(r"\bshould\s(?:read|be|have\s(?:read|been))\b", re.IGNORECASE)
_BEFORE_OLD_VALUE = re.compile(r"\b(?:not|rather\sthan|instead\sof)\b", re.IGNORECASE)


def apply_correction(
    text: str, span: Span, lexicon: Lexicon, nodules: list[ReportedNodule]
) -> None:
    """Replace the values that the sentence at `span` corrects, if it identifies one nodule."""
    start, end = span
    if cue := _BEFORE_NEW_VALUE.search(text, start, end):
        start = cue.end()
    if cue := _BEFORE_OLD_VALUE.search(text, start, end):
        end = cue.start()
    clause = read_clause(text, span, lexicon, [])
    if clause.subject in (Subject.LYMPH_NODE, Subject.OTHER_STRUCTURE, Subject.NODULE_GROUP):
        return
    if clause.has_lobe_size or TOPICS["erroneous"].search(text, start, end):
        return
    candidates = _select_nodules(clause, nodules)
    if len(candidates) == 1:
        _replace_values(candidates[0], read_clause(text, (start, end), lexicon, []).content)


def _select_nodules(clause: Clause, nodules: list[ReportedNodule]) -> list[ReportedNodule]:
    if clause.labels:
        return [nodule for nodule in nodules if nodule.label in clause.labels]
    if len(nodules) == 1:
        return nodules
    if not (clause.content.size or clause.content.mentions):
        return []  # the location itself is corrected, so it identifies no nodule
    return [nodule for nodule in nodules if nodule.location.can_match(clause.content.location)]


def _replace_values(nodule: ReportedNodule, correction: ReportedNodule) -> None:
    groups = correction.descriptors
    nodule.mentions = [pair for pair in nodule.mentions if pair[0] not in groups]
    nodule.size, nodule.level = correction.size or nodule.size, correction.level or nodule.level
    if not nodule.location.can_match(correction.location):
        side, level = correction.location.side, correction.location.level
        nodule.location = Location(side or nodule.location.side, level or nodule.location.level)
        nodule.location_spans = correction.location_spans
    nodule.merge(replace(correction, size=None))
