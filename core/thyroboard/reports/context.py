"""Find the phrases of a sentence that do not state what was seen in this aspirate."""

import itertools
from collections.abc import Collection

from thyroboard.nlp.sentences import Phrase

_COMPARING = {
    "unlike",
    "compared",
    "comparison",
    "contrast",
    "since",
    "than",
    "as",
    "like",
    "similar",
}
DISEASE_TOPICS = ("other_tumour", "metastasis", "ptc", "neoplasm")
_REMARK_TOPICS = ("aside", "generalisation")
_MAX_DISTANCE = 8  # phrases
_ATTRIBUTING = ("due", "secondary", "attributed", "attributable", "represent", "representing")
_INVERTED_CONDITIONS = ("had", "should")
_OBJECT_TOPICS = ("mimicry", "replaced", "quotation")
_IN_NOUN_PHRASE = ("", "and", "or", "(", "links")
_CONTEXT_TOPICS = frozenset({"condition", "expectation", "artefact", *_OBJECT_TOPICS})


def find_historical_indices(phrases: list[Phrase]) -> set[int]:
    """Return the indices of the phrases in clauses about an earlier aspirate."""
    positions: set[int] = set()
    clause_start, is_past, compares, is_past_complete = 0, False, False, False
    is_bracket_in_past = False
    for position, phrase in enumerate(phrases):
        meaning = phrase.meaning
        if meaning.topic == "past":
            before = {p.text for p in phrases[max(position - 4, 0) : position]}
            is_past, compares, is_past_complete = True, bool(before & _COMPARING), False
            # "Bethesda III on the previous FNA"
            if not compares and (
                phrase.text in ("months", "years", "weeks", "last") or before & {"on", "in", "at"}
            ):
                positions.update(range(clause_start, position))
        elif meaning.topic == "present":
            is_past = False
            if (
                phrases[clause_start].meaning.cue == ","
                and phrases[position - 1].meaning.cue == "is"
            ):
                # As in ", papillae are now seen".
                positions.difference_update(range(clause_start, position))
        elif (
            meaning.cue == ";"
            or (meaning.cue == ")" and not is_bracket_in_past)
            or phrase.text in ("but", "whereas")
            or (
                meaning.cue == ":"
                and is_past_complete
                and phrases[position - 1].meaning.firmness < 3
            )
            or (compares and meaning.cue in (",", "shows", "ends_scope"))
        ):
            is_past = False
        if meaning.cue == "(":  # "the previous aspirate (2022) was benign"
            is_bracket_in_past = is_past and not is_past_complete
        if meaning.cue in (",", ";", "(") or meaning.topic in ("past", "present"):
            clause_start = position
        # In "previously benign, FNA: malignant", the earlier result is given before the colon.
        is_past_complete |= is_past and bool(meaning.category)
        if is_past:
            positions.add(position)
    return positions


def is_reassessed(phrases: list[Phrase], position: int) -> bool:
    """Return whether the finding is like that of "the grooves noted previously are not seen"."""
    nearby = phrases[max(position - 3, 0) : position + 3]
    if all(phrase.text != "previously" for phrase in nearby):
        return False
    following = phrases[position + 1 : position + _MAX_DISTANCE]
    return any(
        verb.text in ("is", "are")
        and (after.meaning.cue == "denies_last" or after.text in ("again", "still"))
        for verb, after in itertools.pairwise(following)
    )


def find_unobserved_indices(phrases: list[Phrase], targets: Collection[int]) -> set[int]:
    """Return the indices in a condition, and the expected, imitated or quoted `targets`."""
    indices: set[int] = set()
    is_conditional = phrases[0].text in _INVERTED_CONDITIONS and phrases[0].meaning.topic != "past"
    is_interposed = False
    for index, phrase in enumerate(phrases):
        topic = phrase.meaning.topic
        if topic == "condition":
            is_conditional = True
            is_interposed = _is_after_comma(phrases, index)
        elif (
            is_interposed
            and phrase.meaning.cue in ("shows", "is")
            and _is_after_comma(phrases, index)
        ):
            is_conditional = False  # "the cells, if well preserved, show grooves"
        elif phrase.meaning.cue in (";", ")") or phrase.text in ("but", "however"):
            is_conditional = False
        elif topic in _OBJECT_TOPICS:
            indices.update(_list_objects(phrases, index, targets))
        elif topic == "artefact":
            indices.update(_list_artefacts(phrases, index, targets))
        elif topic == "expectation":
            indices.update(_list_objects(phrases, index, targets))
            indices.update(_list_subjects(phrases, index, targets))
        if is_conditional:
            indices.add(index)
    return indices


def has_context_cue(phrases: list[Phrase], topic_names: Collection[str]) -> bool:
    """Return False if `find_unobserved_indices` can find nothing in the sentence."""
    return phrases[0].text in _INVERTED_CONDITIONS or not _CONTEXT_TOPICS.isdisjoint(topic_names)


def _list_objects(phrases: list[Phrase], verb: int, targets: Collection[int]) -> list[int]:
    """Return the targets in the noun phrase after the index `verb`."""
    objects = []
    for index in range(verb + 1, min(verb + _MAX_DISTANCE, len(phrases))):
        phrase = phrases[index]
        follows_dash = phrase.start - phrases[index - 1].end > 2
        if follows_dash or phrase.text == "to" or phrase.meaning.cue not in _IN_NOUN_PHRASE:
            break
        if phrase.text == "and" and index - 1 not in targets:
            break
        if index in targets:
            objects.append(index)
    return objects


def _list_subjects(phrases: list[Phrase], verb: int, targets: Collection[int]) -> list[int]:
    """Return the targets in the noun phrase before the index `verb`, if that opens a clause."""
    subjects = []
    for index in range(verb - 1, max(verb - _MAX_DISTANCE, -1), -1):
        phrase = phrases[index]
        if phrase.text == "that" or phrase.meaning.cue in ("is", "shows"):
            return []
        if phrase.meaning.cue not in _IN_NOUN_PHRASE:
            break
        if index in targets:
            subjects.append(index)
    return subjects


def _list_artefacts(phrases: list[Phrase], artefact: int, targets: Collection[int]) -> list[int]:
    """Return the target of "artefactual holes" or "holes due to drying artefact"."""
    if phrases[artefact].text.endswith(("al", "ally", "spurious")) and artefact + 1 in targets:
        return [artefact + 1]
    is_attributed = False
    for index in range(artefact - 1, max(artefact - _MAX_DISTANCE, -1), -1):
        phrase = phrases[index]
        if index in targets:
            return [index] if is_attributed else []
        if phrase.text in _ATTRIBUTING or phrase.meaning.cue in ("is", "doubts_closing"):
            is_attributed = True
        elif phrase.meaning.cue not in ("", "(", "doubts_next") and phrase.text != "which":
            break
    return []


def _is_after_comma(phrases: list[Phrase], index: int) -> bool:
    return index > 0 and phrases[index - 1].meaning.cue == ","


def has_disease_as_subject(phrases: list[Phrase]) -> bool:
    """Return whether the sentence is like "NIFTP lacks papillae", and not "PTC is present"."""
    if len(phrases) < 3 or phrases[0].meaning.topic not in DISEASE_TOPICS:
        return False
    is_verb = phrases[1].text in ("is", "has", "shows", "lacks", "displays", "exhibits")
    return is_verb and not phrases[2].meaning.cue


def remove_interposed_remark(phrases: list[Phrase]) -> list[Phrase]:
    """Return `phrases` without the clause in "grooves, which are typically seen in PTC, are"."""
    commas = [index for index, phrase in enumerate(phrases[:-1]) if phrase.meaning.cue == ","]
    for start, stop in itertools.pairwise(commas):
        is_interposed = phrases[start + 1].text == "which" and phrases[stop + 1].meaning.cue == "is"
        if is_interposed and any(p.meaning.topic in _REMARK_TOPICS for p in phrases[start:stop]):
            return phrases[:start] + phrases[stop + 1 :]
    return phrases


def find_remark_start(phrases: list[Phrase]) -> int | None:
    """Return the index at which advice or a generalisation follows a complete statement."""
    boundary, has_verb = None, False
    for index, phrase in enumerate(phrases):
        meaning = phrase.meaning
        if meaning.topic in _REMARK_TOPICS:
            return boundary
        if meaning.topic in ("condition", "past"):  # its scope may cross the boundary
            return None
        if meaning.cue == ";":
            boundary = index
        elif has_verb and phrase.text in ("and", "so", "which") and _is_after_comma(phrases, index):
            boundary = index - 1
        has_verb |= meaning.cue in ("is", "shows", "affirms", "denies_last")
    return None
