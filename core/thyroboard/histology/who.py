"""Derive a follicular-patterned tumour's WHO 2022 name from a pathologist's checklist."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

Entries = Mapping[str, str]
INCOMPLETE = "Incomplete"
POORLY_DIFFERENTIATED = "Poorly differentiated thyroid carcinoma"
DIFFERENTIATED_HIGH_GRADE = "Differentiated high-grade thyroid carcinoma"
HIGH_GRADE = "High-grade carcinoma, type not yet decided"
NIFTP = "NIFTP"
WELL_DIFFERENTIATED_UMP = "Well-differentiated tumour of uncertain malignant potential"
_INFILTRATIVE_PTC = "Papillary carcinoma, infiltrative"
_ENCAPSULATED_PTC = "Papillary carcinoma, encapsulated"
PAPILLARY_NAMES = (_INFILTRATIVE_PTC, _ENCAPSULATED_PTC)
SOURCE = "WHO 2022. The names, definitions and limits were not checked against the book."


class ChecklistItem(NamedTuple):
    title: str
    options: tuple[str, ...]
    definition: str = ""
    mimics: str = ""


_YES_NO = ("absent", "present")
ITEMS = {
    "nuclei": ChecklistItem("Nuclear score", ("0-1", "2-3")),
    "border": ChecklistItem("Border", ("encapsulated or demarcated", "infiltrative")),
    "examined": ChecklistItem("Capsule examined", ("whole", "in part")),
    "capsule": ChecklistItem(
        "Capsular invasion",
        ("absent", "questionable", "present", "wide"),
        "Tumour crosses the full thickness of the capsule. It is wide if it infiltrates the gland "
        "extensively, as is usually seen grossly; the number of vessels does not decide that.",
        "A needle track, with haemosiderin or infarction; a tangential cut; follicles trapped in "
        "the capsule.",
    ),
    "vessels": ChecklistItem(
        "Invaded vessels",
        ("none", "questionable", "1-3", "4 or more"),
        "Count vessels in or beyond the capsule in which tumour is attached to the wall or covered "
        "by endothelium, often with fibrin.",
        "Tumour displaced at cut-up; vessels inside the tumour; retraction; endothelial "
        "hyperplasia.",
    ),
    "oncocytes": ChecklistItem("Oncocytic cells", ("under 75%", "75% or more")),
    "papillae": ChecklistItem("True papillae", ("under 1%", "1% or more")),
    "psammoma": ChecklistItem("Psammoma bodies", _YES_NO),
    "subtype": ChecklistItem("Another PTC subtype", _YES_NO),
    "solid": ChecklistItem("Solid, trabecular or insular", ("under 30%", "30% or more")),
    "necrosis": ChecklistItem("Tumour necrosis", _YES_NO),
    "mitoses": ChecklistItem("Mitoses in 2 mm²", ("under 3", "3 or 4", "5 or more")),
    "convoluted": ChecklistItem("Convoluted nuclei", _YES_NO),
}
# The base name depends on the higher of capsular and vascular invasion. Saved cases can hold that
# combined entry in place of the two.
COMBINED_INVASION = ChecklistItem(
    "Capsular or vascular invasion", ("absent", "questionable", "present")
)
_INVASION_KEYS = ("capsule", "vessels")
# The items that decide the base name. The others only make it more specific.
_BASE_ITEMS = {
    key: item for key, item in ITEMS.items() if key not in (*_INVASION_KEYS, "oncocytes")
} | {"invasion": COMBINED_INVASION}
# Saved cases can hold this entry, which stands for either of two options.
_OPTIONS_BY_STORED_RANGE = {("mitoses", "3 or more"): ("3 or 4", "5 or more")}
_BY_INVASION = {
    "absent": ("Follicular adenoma", NIFTP),
    "questionable": (
        "Follicular tumour of uncertain malignant potential",
        WELL_DIFFERENTIATED_UMP,
    ),
    "present": ("Follicular carcinoma", "Invasive encapsulated follicular variant of PTC"),
}
OUTSIDE = "Outside this checklist"
_NOT_NIFTP = "Not NIFTP, though noninvasive with PTC nuclei"
HIGH_GRADE_NAMES = {POORLY_DIFFERENTIATED, DIFFERENTIATED_HIGH_GRADE, HIGH_GRADE}
# Without proven invasion, high-grade features do not make a carcinoma, but the name must show them.
_NAME_WITH_HIGH_GRADE_FEATURES = {
    "Follicular adenoma": "Noninvasive follicular tumour with high-grade features",
    _NOT_NIFTP: "Not NIFTP: noninvasive, with high-grade features",
    **{name: f"{name}, with high-grade features" for name in _BY_INVASION["questionable"]},
}
_ONCOCYTIC_NAMES = {
    "Follicular adenoma": "Oncocytic adenoma",
    "Follicular carcinoma": "Oncocytic carcinoma",
    _BY_INVASION["questionable"][0]: "Oncocytic tumour of uncertain malignant potential",
}
_PTC_KEYS = ("papillae", "psammoma", "subtype")
_GRADE_KEYS = ("solid", "necrosis", "mitoses")


class Opinion(NamedTuple):
    category: str
    notes: list[str]
    turning_points: list[str]  # single entries that would give another category


def evaluate_checklist(entries: Entries) -> Opinion:
    """Return the category, its notes, and the single changes that would alter it.

    A missing entry matters only if some answer to it would change the category.
    """
    entries = _select_valid_entries(entries)
    name = classify_tumour(entries)
    changes = [
        f"{item.title}, {option}: {_describe_category({**entries, key: option})}"
        for key, item in get_applicable_items(entries).items()
        for option in item.options
        if classify_tumour({**entries, key: option}) != name
    ]
    return Opinion(name, list_notes(entries, name), changes)


def list_notes(entries: Entries, name: str) -> list[str]:
    """Return the notes that qualify `name`, the category of `entries`."""
    entries, notes = _select_valid_entries(entries), []
    if name == INCOMPLETE and entries.get("examined") == "in part":
        notes.append("The capsule was not examined whole, so its invasion cannot be judged.")
    if name == INCOMPLETE and list_invasion_levels(entries) == ("present",):
        notes.append("The invasion already seen makes it a carcinoma.")
    if grade_note := describe_raised_grade(entries, name):
        notes.insert(0, grade_note)
    if name in (INCOMPLETE, HIGH_GRADE):
        keys, opening = _find_deciding_keys(entries), "Still to enter"
    else:
        keys, opening = _find_refining_keys(entries), "For a more specific name, enter"
    if keys:
        notes.append(f"{opening}: {'; '.join(ITEMS[key].title for key in keys)}.")
    return notes


def describe_raised_grade(entries: Entries, name: str) -> str | None:
    """Return a note on the raised grade entries, unless the category `name` is high-grade."""
    entries = _select_valid_entries(entries)
    raised_titles = [ITEMS[key].title.lower() for key in _GRADE_KEYS if _is_raised(entries, key)]
    if not raised_titles or name in HIGH_GRADE_NAMES:
        return None
    if name == INCOMPLETE or has_high_grade_features(entries):
        opening = "Consider a high-grade or poorly differentiated carcinoma"
    else:
        opening = "Raised, but short of the criteria for high-grade carcinoma"
    return f"{opening}: {'; '.join(raised_titles)}."


def get_applicable_items(entries: Entries) -> dict[str, ChecklistItem]:
    """Return the items to ask for. Two of them count only without PTC nuclei."""
    omitted_keys = {"convoluted", "oncocytes"} if _is_raised(entries, "nuclei") else set()
    if not _is_raised(entries, "solid"):  # convoluted nuclei are one of the Turin criteria
        omitted_keys.add("convoluted")
    return {key: item for key, item in ITEMS.items() if key not in omitted_keys}


def list_entry_rows(entries: Entries) -> list[tuple[str, str]]:
    """Return the title and answer of each applicable item, and of a saved combined entry."""
    items = get_applicable_items(entries)
    if "invasion" in entries:
        items["invasion"] = COMBINED_INVASION
    return [(item.title, entries.get(key, "not entered")) for key, item in items.items()]


def classify_tumour(entries: Entries) -> str:
    """Return the most specific name that the entries support, or `INCOMPLETE`."""
    entries = _select_valid_entries(entries)
    base_name = name = find_base_name(entries)
    if _is_raised(entries, "oncocytes"):
        name = _ONCOCYTIC_NAMES.get(name, name)
    subtype = _find_invasion_subtype(entries) if base_name in _BY_INVASION["present"] else None
    if subtype is None:
        return name
    if base_name == "Follicular carcinoma":
        return f"{subtype.capitalize()} {name.lower()}"
    return f"{name}, {subtype.removeprefix('encapsulated ')}"


def list_invasion_levels(entries: Entries) -> tuple[str, ...]:
    """Return the options of `COMBINED_INVASION` that agree with `entries`."""
    levels = COMBINED_INVASION.options
    indices_by_item = [
        [min(ITEMS[key].options.index(entries[key]), 2)] if key in entries else range(3)
        for key in _INVASION_KEYS
    ]
    indices = sorted({max(pair) for pair in itertools.product(*indices_by_item)})
    possible = tuple(levels[index] for index in indices)
    # A saved combined entry holds until the separate entries contradict it.
    return (entries["invasion"],) if entries.get("invasion") in possible else possible


def update_entries(entries: Entries, key: str, answer: str | None) -> dict[str, str]:
    """Return `entries` with `answer` for `key`, less a combined entry that this supersedes."""
    updated = {name: value for name, value in {**entries, key: answer}.items() if value}
    if key in _INVASION_KEYS and "invasion" in updated:
        is_contradicted = updated["invasion"] not in list_invasion_levels(updated)
        if is_contradicted or all(name in updated for name in _INVASION_KEYS):
            del updated["invasion"]
    return updated


def _find_invasion_subtype(entries: Entries) -> str | None:
    if entries.get("capsule") == "wide":
        return "widely invasive"
    if _is_raised(entries, "border") or "capsule" not in entries:
        return None
    if entries.get("vessels") in ("1-3", "4 or more"):
        return "encapsulated angioinvasive"
    return "minimally invasive" if entries.get("vessels") == "none" else None


def _find_refining_keys(entries: Entries) -> list[str]:
    """Return the keys of the open entries that could make the name more specific."""
    base_name = find_base_name(entries)
    keys: list[str] = []
    if base_name in _BY_INVASION["present"] and entries.get("capsule") != "wide":
        keys += _INVASION_KEYS
    if base_name in _ONCOCYTIC_NAMES:
        keys.append("oncocytes")
    return [key for key in keys if key not in entries]


def find_base_name(entries: Entries) -> str:
    """Return the name that holds whatever the missing entries are, or `INCOMPLETE`.

    It has no subtype of invasion, and does not tell oncocytic from follicular tumours.
    """
    entries = _select_valid_entries(entries)
    names = set()
    for completed in _iter_complete_entries(entries):
        names.add(_get_tumour_name(completed))
        if len(names) > 1 and not names <= HIGH_GRADE_NAMES:
            return INCOMPLETE
    if len(names) > 1:
        return HIGH_GRADE
    name = names.pop()
    if has_high_grade_features(entries):
        return _NAME_WITH_HIGH_GRADE_FEATURES.get(name, name)
    return name


def _describe_category(entries: Entries) -> str:
    """Return the category, or the low-grade name with a proviso if only the grade is missing."""
    name = classify_tumour(entries)
    if name != INCOMPLETE:
        return name
    low_grade_entries = {key: ITEMS[key].options[0] for key in (*_GRADE_KEYS, "convoluted")}
    low_grade_name = classify_tumour({**low_grade_entries, **entries})
    return name if low_grade_name == INCOMPLETE else f"{low_grade_name}, unless high-grade"


def _select_valid_entries(entries: Entries) -> dict[str, str]:
    return {
        key: value
        for key, value in entries.items()
        if (key in ITEMS and value in ITEMS[key].options)
        or (key == "invasion" and value in COMBINED_INVASION.options)
        or (key, value) in _OPTIONS_BY_STORED_RANGE
    }


def _get_possible_options(entries: Entries, key: str) -> tuple[str, ...]:
    if key == "invasion":
        return list_invasion_levels(entries)
    if key not in entries:
        return ITEMS[key].options
    return _OPTIONS_BY_STORED_RANGE.get((key, entries[key]), (entries[key],))


def _iter_complete_entries(entries: Entries) -> Iterator[dict[str, str]]:
    """Yield every complete checklist that agrees with `entries`."""
    for answers in itertools.product(*(_get_possible_options(entries, key) for key in _BASE_ITEMS)):
        yield dict(zip(_BASE_ITEMS, answers, strict=True))


def _find_deciding_keys(entries: Entries) -> list[str]:
    """Return the keys of the open entries whose answer can change the name."""

    def can_change_name(key: str) -> bool:
        first_option, *other_options = _get_possible_options(entries, key)
        return bool(other_options) and any(
            _get_tumour_name(completed | {key: option}) != _get_tumour_name(completed)
            for completed in _iter_complete_entries({**entries, key: first_option})
            for option in other_options
        )

    keys = {key for key in _BASE_ITEMS if can_change_name(key)}
    if "invasion" in keys:
        keys.update(key for key in _INVASION_KEYS if key not in entries)
    return [key for key in get_applicable_items(entries) if key in keys]


def _get_tumour_name(entries: Entries) -> str:
    """Return the name for a complete checklist."""
    has_ptc_nuclei = _is_raised(entries, "nuclei")
    is_infiltrative = _is_raised(entries, "border")
    is_papillary = has_ptc_nuclei and any(_is_raised(entries, key) for key in _PTC_KEYS)
    is_carcinoma = is_infiltrative or is_papillary or entries["invasion"] == "present"
    # More of the capsule cannot lower the grade, so these two do not wait for it.
    if is_carcinoma and _has_turin_criteria(entries):
        return POORLY_DIFFERENTIATED
    if is_carcinoma and has_high_grade_features(entries):
        return DIFFERENTIATED_HIGH_GRADE
    if is_infiltrative:
        if has_ptc_nuclei:
            return _INFILTRATIVE_PTC
        return "Follicular carcinoma" if entries["invasion"] == "present" else OUTSIDE
    if _is_raised(entries, "examined"):
        return INCOMPLETE
    if is_papillary:
        return _ENCAPSULATED_PTC
    name = _BY_INVASION[entries["invasion"]][has_ptc_nuclei]
    if name == NIFTP and any(_is_raised(entries, key) for key in _GRADE_KEYS):
        return _NOT_NIFTP
    return name


def _has_turin_criteria(entries: Entries) -> bool:
    """Return whether the Turin criteria other than invasion are met."""
    has_pattern = _is_raised(entries, "solid") and entries.get("nuclei") == "0-1"
    return has_pattern and any(
        _is_raised(entries, key) for key in ("necrosis", "mitoses", "convoluted")
    )


def has_high_grade_features(entries: Entries) -> bool:
    return (
        _is_raised(entries, "necrosis")
        or entries.get("mitoses") == "5 or more"
        or _has_turin_criteria(entries)
    )


def _is_raised(entries: Entries, key: str) -> bool:
    """Return whether the entry is given, and is not the item's first option."""
    return key in entries and entries[key] != ITEMS[key].options[0]
