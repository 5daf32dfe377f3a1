"""Build the advice that goes with a checklist's category: next steps, agreement and wording."""

from thyroboard.agreement.published import get_published_figures
from thyroboard.histology.who import (
    HIGH_GRADE,
    HIGH_GRADE_NAMES,
    INCOMPLETE,
    ITEMS,
    NIFTP,
    OUTSIDE,
    PAPILLARY_NAMES,
    WELL_DIFFERENTIATED_UMP,
    Entries,
    classify_tumour,
    describe_raised_grade,
    find_base_name,
    get_applicable_items,
    has_high_grade_features,
    list_invasion_levels,
)

NEXT_STEPS_SOURCE = "Usual practice, from teaching texts; not checked against a guideline."
_QUESTION_BY_KEY = {
    "nuclei": "ptc-like-nuclei",
    "capsule": "capsular-invasion",
    "vessels": "vascular-invasion",
}
_INVASION_SENTENCES = {
    ("capsule", "absent"): "No capsular invasion is identified.",
    ("capsule", "questionable"): "Capsular invasion is questionable.",
    ("capsule", "present"): "Capsular invasion is present.",
    ("capsule", "wide"): "The tumour invades the thyroid widely.",
    ("vessels", "none"): "No vascular invasion is identified.",
    ("vessels", "questionable"): "Vascular invasion is questionable.",
    ("vessels", "1-3"): "Vascular invasion is present and limited (1 to 3 vessels).",
    ("vessels", "4 or more"): "Vascular invasion is present and extensive (4 or more vessels).",
    ("invasion", "absent"): "No capsular or vascular invasion is identified.",
    ("invasion", "questionable"): "Capsular or vascular invasion is questionable.",
    ("invasion", "present"): "Capsular or vascular invasion is present.",
    ("examined", "whole"): "The whole capsule was examined.",
    ("examined", "in part"): "The capsule was examined in part.",
}


def list_next_steps(entries: Entries) -> list[str]:
    """Return the further work that could settle or change the category."""
    steps = []
    capsule, vessels = entries.get("capsule"), entries.get("vessels")
    is_unspecified = entries.get("invasion") == "questionable"
    if entries.get("examined") == "in part":
        steps.append("Embed the whole capsule.")
    if is_unspecified or "questionable" in (capsule, vessels):
        steps.append("Cut deeper levels through the questionable focus.")
    if vessels == "questionable" or (is_unspecified and vessels is None):
        steps.append("Stain for CD31 or ERG, to show whether endothelium lines the space.")
    if vessels == "1-3":
        steps.append("Count vessels in every block: from 4, the invasion is extensive.")
    if find_base_name(entries) in (NIFTP, WELL_DIFFERENTIATED_UMP):
        steps.append("Stain for BRAF VE1: a positive result points to PTC, and against NIFTP.")
    return steps


def find_deciding_keys(entries: Entries) -> list[str]:
    """Return the keys of the criteria on which the category rests."""
    name = find_base_name(entries)
    if name == INCOMPLETE:
        return []

    def is_deciding(key: str) -> bool:
        lowest = ITEMS[key].options[0]
        return entries.get(key, lowest) != lowest and name != find_base_name(
            {**entries, key: lowest}
        )

    grade_keys = ("necrosis", "mitoses", "solid", "convoluted")
    if keys := list(
        filter(is_deciding, (*grade_keys, "border", "papillae", "psammoma", "subtype"))
    ):
        return keys
    raised_keys = [key for key in ITEMS if entries.get(key) in ITEMS[key].options[1:]]
    # Two sufficient criteria hide each other from the test above.
    if name in HIGH_GRADE_NAMES or has_high_grade_features(entries):
        return [key for key in raised_keys if key in grade_keys]
    if name in PAPILLARY_NAMES:
        return [key for key in raised_keys if key in ("border", "papillae", "psammoma", "subtype")]
    invasion_keys = ["capsule", "vessels"]
    if list_invasion_levels(entries) == ("absent",):
        return ["nuclei", *invasion_keys] if "nuclei" in raised_keys else invasion_keys
    return [key for key in invasion_keys if key in raised_keys] or invasion_keys


def describe_expert_agreement(entries: Entries) -> list[str]:
    """Return a sentence on the experts' kappa for each deciding criterion."""
    sentences = []
    for key in find_deciding_keys(entries):
        if key not in _QUESTION_BY_KEY:
            sentences.append(f"{ITEMS[key].title}: no published kappa is known here.")
            continue
        question = _QUESTION_BY_KEY[key]
        if (key, entries.get(key)) == ("capsule", "questionable"):
            question = "questionable-capsular-invasion"
        figure = get_published_figures(question)[0]
        sentences.append(f"{figure.task}: {figure.cited_text}.")
    return sentences


def compose_report_text(entries: Entries) -> str | None:
    """Return wording for a report, or None while the category is open. It states only `entries`."""
    name = classify_tumour(entries)
    if name in (INCOMPLETE, HIGH_GRADE, OUTSIDE):
        return None
    title = name
    if name == NIFTP:
        title = (
            "Noninvasive follicular thyroid neoplasm with papillary-like nuclear features (NIFTP)"
        )
    sentences = [text for entry, text in _INVASION_SENTENCES.items() if entry in entries.items()]
    described_keys = {key for key, _ in _INVASION_SENTENCES}
    sentences += [
        f"{item.title}: {entries[key]}."
        for key, item in get_applicable_items(entries).items()
        if key in entries and key not in described_keys
    ]
    if grade_note := describe_raised_grade(entries, name):
        sentences.append(grade_note)
    return f"{title} (WHO 2022).\n{' '.join(sentences)}"
