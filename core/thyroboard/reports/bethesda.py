"""Describe the Bethesda categories, and find their mentions in a sentence."""

import itertools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from thyroboard.nlp.lexicon import load_data_file
from thyroboard.nlp.sentences import Phrase
from thyroboard.schema.assessment import Span, State

_PTC_SIGNS = {
    "pseudoinclusions": "pseudoinclusions",
    "psammoma_bodies": "psammoma bodies",
    "papillae": "papillae",
}
_NUCLEAR = ("grooves", "nuclear_enlargement", "irregular_contours", "pale_chromatin")


def get_category_facts(number: int) -> dict:
    return load_data_file("bethesda")["categories"][number - 1]


def format_category_name(number: int) -> str:
    facts = get_category_facts(number)
    return f"Bethesda {facts['numeral']}, {facts['title'].lower()}"


def format_category_advice(number: int, management: str | None = None) -> str:
    known = get_category_facts(number)
    return (
        f"{format_category_name(number)}. Risk of malignancy in adults: {known['risk_2023']}"
        " in the 2023 edition, "
        f"{known['risk_2017']} in the 2017 edition. Usual management (2023): "
        f"{management or known['management_2023']}"
    )


def describe_disagreement(
    number: int | None, states: Mapping[str, State], other_tumour: bool
) -> str | None:
    """Return a remark if the findings contradict the stated category `number`."""
    present = {finding for finding, state in states.items() if state == "present"}
    signs = [words for finding, words in _PTC_SIGNS.items() if finding in present]
    nuclear = len(present.intersection(_NUCLEAR))
    denied = all(states.get(finding) == "absent" for finding in ("grooves", "pseudoinclusions"))
    described = None
    if number in (1, 2, 4) and signs:
        described = " and ".join(signs)
    elif number in (1, 2) and nuclear >= 2:
        described = "several nuclear features of papillary carcinoma"
    elif number in (1, 2) and "atypia" in present:
        described = "atypia"
    elif number == 3 and "pseudoinclusions" in present and nuclear >= 2 and len(signs) > 1:
        described = " and ".join(signs)
    elif number == 2 and {"microfollicles", "scant_colloid", "hypercellularity"} <= present:
        described = "a cellular, microfollicular aspirate with scant colloid"
    elif number in (4, 5, 6) and not (signs or nuclear or other_tumour or "atypia" in present):
        bland = "benign_follicular_cells" in present and "microfollicles" not in present
        if bland:
            described = "bland follicular cells"
        elif denied and number > 4:
            described = "neither grooves nor pseudoinclusions"
    if number is None or described is None:
        return None
    return (
        f"Description and category disagree: it describes {described}, but states "
        f"{format_category_name(number)}."
    )


IMPLIED, NAME, NUMERAL = 1, 2, 3  # the values of `Category.firmness`
_ROMAN_NUMERALS = {"ii": 2, "iii": 3, "iv": 4, "v": 5, "vi": 6}
_BETHESDA_WORDS = ("bethesda", "tbsrtc", "tbs", "bsrtc")
_UNIT = re.compile(
    r"[ -]?(?:%|\.\d|(?:tier|categories|[cm]m|pass|slide|edition|ed\b|nodules))", re.I
)
_OTHER_SYSTEM_HEADING = re.compile(r"i-?rads\W*$", re.IGNORECASE)
_RANGE_SIGN = re.compile(r"\s?(?:[/–-]|or|to)\s?", re.IGNORECASE)
_CLAUSE_BOUNDARIES = (":", ";", ",", "(", ")")
_MODAL_VERBS = ("may", "might", "could", "cannot", "would", "should", "if")
_BEFORE_OBJECT = {"a", "an", "the", "as", "for", "of", "be", "criteria", "diagnosis", "threshold"}
_MAX_SYSTEM_DISTANCE = 4  # phrases
_MAX_AMENDMENT_DISTANCE = 10  # phrases


@dataclass(slots=True)
class Category:
    number: int
    firmness: int
    span: Span
    is_standalone: bool = True  # it is a statement of its own, not part of a longer one
    names_bethesda: bool = False
    is_delimited: bool = True  # no word of a running sentence adjoins it
    is_replacement: bool = False  # "amended to Bethesda V"


def read_categories(
    text: str,
    phrases: list[Phrase],
    states: Mapping[int, tuple[State, int]],
    excluded_indices: Collection[int],
) -> tuple[list[Category], list[Category]]:
    """Return the categories that the sentence states, and those that it only considers.

    `states` maps a phrase's index to its state and the index of the cue that sets it.
    """
    stated: list[Category] = []
    uncertain: list[Category] = []
    for index, phrase in enumerate(phrases):
        meaning = phrase.meaning
        if not meaning.category or index in excluded_indices:
            continue
        category = Category(meaning.category, meaning.firmness, (phrase.start, phrase.end))
        state, cue_index = states.get(index, ("present", index))
        cue = phrases[cue_index]
        category.is_delimited = _is_delimited(text, phrases, index)
        category.is_replacement = _is_replacement(phrases, index)
        if meaning.firmness == NUMERAL:
            category.names_bethesda = phrase.text in _BETHESDA_WORDS
            is_unticked = state == "absent" and text[cue.start] in "[(☐□○_"
            is_denied = is_unticked or _is_rejected(phrases, index, cue_index)
            if not is_denied and _is_bethesda_numeral(text, phrases, index):
                stated += [category, *_read_range_end(text, phrases, index)]
            continue
        if _is_radiological(phrases, index):
            continue
        category.is_standalone = _is_standalone(text, phrases, index)
        # "Suggestive of" is how many laboratories word a benign or follicular diagnosis.
        is_conventional = cue.text == "suggestive" and category.number in (2, 4)
        if state == "present" and _has_modal_verb(phrases, index):
            state = "uncertain"
        if state == "present":
            stated.append(category)
        elif state == "uncertain" and is_conventional:
            stated.append(Category(category.number, IMPLIED, category.span, is_standalone=False))
        elif state == "uncertain":
            uncertain.append(category)
    return stated, uncertain


def _is_rejected(phrases: list[Phrase], index: int, cue_index: int) -> bool:
    """Return whether the numeral is the object of a denial: "not enough for category IV"."""
    cue = phrases[cue_index].meaning.cue
    if cue_index > index:  # "Bethesda IV was considered", "Bethesda V is not justified"
        is_subject = all(phrase.meaning.cue == "is" for phrase in phrases[index + 1 : cue_index])
        return is_subject and cue in ("doubts_closing", "denies_last")
    if not (cue.startswith("denies") or cue == "doubts_threshold"):
        return False
    between = [phrase.text for phrase in phrases[cue_index + 1 : index]]
    return _BEFORE_OBJECT.issuperset(between) and between[-1:] != ["diagnosis"]


def _is_replacement(phrases: list[Phrase], index: int) -> bool:
    """Return whether the phrase follows "amended to", or the "to" of "amended from ... to"."""
    before = phrases[max(index - _MAX_AMENDMENT_DISTANCE, 0) : index]
    if not before or any(phrase.text in _MODAL_VERBS or phrase.text == "not" for phrase in before):
        return False
    if before[-1].text == "to":
        return any(phrase.meaning.topic == "replaced" for phrase in before)
    return before[-1].meaning.topic == "replacement"


def _is_delimited(text: str, phrases: list[Phrase], index: int) -> bool:
    """Return whether punctuation, another category or the sentence's end is on each side."""
    for left, right in itertools.pairwise(phrases[max(index - 1, 0) : index + 2]):
        neighbour = (right if left is phrases[index] else left).meaning
        is_boundary = neighbour.category or neighbour.cue in _CLAUSE_BOUNDARIES
        if not is_boundary and text[left.end : right.start] == " ":
            return False
    return True


def _is_bethesda_numeral(text: str, phrases: list[Phrase], index: int) -> bool:
    """Return False for a quantity, and for a category of another system such as TI-RADS."""
    phrase = phrases[index]
    is_roman = text[phrase.end - 1] in "IViv"
    if not is_roman and _UNIT.match(text, phrase.end):
        return False
    if phrase.text in _BETHESDA_WORDS:
        return True
    if _OTHER_SYSTEM_HEADING.search(text, max(phrase.start - 20, 0), phrase.start):
        return False
    for before in reversed(phrases[max(index - _MAX_SYSTEM_DISTANCE, 0) : index]):
        if before.meaning.topic in ("imaging", "modality", "other_system"):
            return False
        if before.text in _BETHESDA_WORDS or before.meaning.category:
            return True
        if before.meaning.topic == "aspirate" or before.text.isdigit():
            break
    for offset, after in enumerate(phrases[index + 1 : index + _MAX_SYSTEM_DISTANCE], index + 1):
        if after.meaning.category or after.meaning.cue in (";", ","):
            break
        if after.meaning.topic in ("imaging", "modality", "other_system"):
            return any(later.text.isdigit() for later in phrases[offset + 1 : offset + 2])
    return True


def _read_range_end(text: str, phrases: list[Phrase], index: int) -> list[Category]:
    """Return the second category of "III/IV" or "3 or 4", if there is one."""
    first = phrases[index]
    for second in phrases[index + 1 : index + 3]:
        number = _ROMAN_NUMERALS.get(second.text)
        if second.text == str(first.meaning.category + 1) and not _UNIT.match(text, second.end):
            number = first.meaning.category + 1
        if number == 6 and first.meaning.category < 5 and text[first.end : second.start] == "/":
            break  # "IV/VI" is the fourth of six categories
        if number and number <= 6 and _RANGE_SIGN.fullmatch(text, first.end, second.start):
            return [Category(number, NUMERAL, (first.start, second.end))]
    return []


def _has_modal_verb(phrases: list[Phrase], index: int) -> bool:
    """Return whether the phrase is the subject or object of "may", "cannot" or the like."""
    for neighbours in (phrases[index + 1 : index + 3], phrases[max(index - 5, 0) : index][::-1]):
        for phrase in neighbours:
            if phrase.text in _MODAL_VERBS:
                return True
            if phrase.meaning.cue in (*_CLAUSE_BOUNDARIES, "ends_scope"):
                break
    return False


def _is_radiological(phrases: list[Phrase], index: int) -> bool:
    """Return whether the phrase is an imaging impression: "TR5, suspicious for malignancy"."""
    for before in reversed(phrases[max(index - 12, 0) : index]):
        if before.meaning.topic == "aspirate" or before.meaning.cue == ":":
            break
        if before.meaning.topic in ("imaging", "modality"):
            return True
    following = phrases[index + 1 : index + 3]
    return (
        len(following) == 2
        and following[0].text in ("on", "by")
        and following[1].meaning.topic == "modality"
    )


def _is_standalone(text: str, phrases: list[Phrase], index: int) -> bool:
    phrase = phrases[index]
    if index:
        before = phrases[index - 1]
        gap = text[before.end : phrase.start]
        opens_clause = (
            before.meaning.cue in (*_CLAUSE_BOUNDARIES, "or", "and", "is")
            or before.meaning.topic == "conclusion"
            or before.meaning.firmness == NUMERAL
            or gap != " "
        )
        if not opens_clause:
            return False
    if index + 1 == len(phrases) or phrase.text not in ("benign", "malignant"):
        return True
    after = phrases[index + 1]
    return (
        bool(after.meaning.cue or after.meaning.category)
        or text[phrase.end : after.start] != " "
        or after.text in ("follicular", "thyroid", "nodule", "cytology", "cyst", "colloid")
    )
