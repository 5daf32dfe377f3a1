"""Recognise a text as a radiology, FNA, molecular or resection report."""

import functools
import re
from enum import StrEnum

from thyroboard.nlp.lexicon import load_data_file
from thyroboard.nlp.patterns import expand_phrases, fold_case, normalize_spacing
from thyroboard.nlp.sentences import Section, find_sections


class TextKind(StrEnum):
    RADIOLOGY = "radiology"
    FNA = "fna"  # with or without a molecular addendum
    MOLECULAR = "molecular"  # a report of its own
    RESECTION = "resection"
    UNKNOWN = "unknown"


_MAX_CLASSIFIED_CHARS = 40_000
_TITLE_CHARS = 120
_MIN_RESECTION_CUES_BESIDE_IMAGING = 6
_MIN_DESCRIPTION_CUES = 2
_IMAGING_HEADINGS = ("ultraso", "us", "imaging", "radiolog", "sonogra")
# Advice, and an earlier result, say nothing about the kind of this report.
_OTHER_STUDY = re.compile(
    r"\b(?:recommend|advis|suggest(?!ive)|consider|previous|prior|known|history|status\spost|s/p)"
    r"[^.;\n]{0,200}",
    re.IGNORECASE,
)
# "FNA: benign", or "Cytology shows papillary carcinoma".
_CYTOLOGY_VERDICT = re.compile(
    r"\b(?:fna[cb]?|aspirat(?:e|ion)|cytolog\w+|cytopathology|smears?)\b(?:[^.]|\.(?=\s*\w+:)){0,120}?"
    r"\b(?:benign|malignan\w+|carcinoma|colloid\s(?:nodule|goit\w+)|thyroiditis)",
    re.IGNORECASE,
)
# An aspirate that an imaging report asks for, or quotes with its time.
_OTHER_ASPIRATE = re.compile(
    r"\b(?:fna[cb]?|aspiration|cytology)\b(?=[^.:\n]{0,60}\b(?:warranted|indicated|required|needed"
    r"|to\s(?:exclude|rule\sout|confirm)|if|should|pending|ago|last\syear|in\s(?:\w+\s)?20\d\d)\b)",
    re.IGNORECASE,
)


def classify_text(text: str, sections: list[Section] | None = None) -> TextKind:
    """Return the kind of report that `text` is, without regard to its clinical history.

    The organ is not checked: each reader does that. A caller that has already found the
    `sections` of the text can pass them.
    """
    text = normalize_spacing(text[:_MAX_CLASSIFIED_CHARS])
    sections = sections or find_sections(text)
    lowered, cue_count = text.lower(), 0
    if any(trigger in lowered for trigger in load_data_file("text_kinds")["resection"]["triggers"]):
        cue_count = _count_resection_cues(text, _MIN_RESECTION_CUES_BESIDE_IMAGING)
    is_resection = cue_count >= 2 and _is_resection_report(text, sections, cue_count)
    if is_resection and cue_count >= _MIN_RESECTION_CUES_BESIDE_IMAGING:
        return TextKind.RESECTION
    own = "\n".join(
        f"{section.title}: {text[slice(*section.span)]}"
        for section in sections
        if section.kind != "history" or section.title.lower().startswith(_IMAGING_HEADINGS)
    )
    own = _OTHER_STUDY.sub("", own)
    if _has_cue(own, "fna", "microscopy"):
        return TextKind.RESECTION if is_resection else TextKind.FNA
    has_category = _has_cue(own, "fna", "categories")
    may_be_imaging = cue_count < _MIN_RESECTION_CUES_BESIDE_IMAGING
    if may_be_imaging and _is_radiology_report(text, own, has_category):
        return TextKind.RADIOLOGY
    if is_resection:
        return TextKind.RESECTION
    if _is_molecular_report(own, has_category):
        return TextKind.MOLECULAR
    return TextKind.FNA if has_category or _has_aspirate_cue(text) else TextKind.UNKNOWN


def _is_resection_report(text: str, sections: list[Section], cue_count: int) -> bool:
    """Return whether enough of the `cue_count` cues lie outside the history and the comments."""
    diagnostic = "\n".join(
        text[slice(*s.span)] for s in sections if s.kind not in ("history", "comment")
    )
    required_count = 1 if cue_count >= 5 else 3
    own_count = _count_resection_cues(diagnostic, required_count)
    if own_count == required_count:
        return True
    return (cue_count >= 3 or own_count > 0) and not _has_aspirate_cue(text)


def _has_aspirate_cue(text: str) -> bool:
    return "bethesda" in text.lower() or _has_cue(text, "fna", "specimen")


def _is_radiology_report(text: str, own: str, has_category: bool) -> bool:
    """Return whether `own`, the text without its history, has imaging and no cytology result."""
    has_title = _has_cue(text[:_TITLE_CHARS].strip().partition("\n")[0], "radiology", "titles")
    is_imaging = has_title or _has_cue(own, "radiology", "findings")
    is_imaging = is_imaging or (not has_category and _has_cue(own, "radiology", "titles"))
    # Findings without a heading of their own can follow the history in the same section.
    is_imaging = is_imaging or _is_sonographic_description(text)
    if not is_imaging or _has_cue(text, "resection", "grossing"):
        return False
    has_cytology = has_category and not (has_title and _is_category_quoted(own))
    if has_title:
        own = _OTHER_ASPIRATE.sub("", own)
    return not (has_cytology or _CYTOLOGY_VERDICT.search(own))


def _is_sonographic_description(text: str) -> bool:
    """Return whether the whole of `text` has sonographic descriptors and no cytology result."""
    has_cytology = _has_cue(text, "fna", "categories") or _has_cue(text, "fna", "microscopy")
    if has_cytology or _CYTOLOGY_VERDICT.search(text):
        return False
    matches = _compile_cues("radiology", "findings").finditer(fold_case(text))
    return len({match.lastindex for match in matches}) >= _MIN_DESCRIPTION_CUES


def _is_category_quoted(text: str) -> bool:
    """Return whether a cytology category is a remark on a nodule, and not a section's content."""
    pattern = r"(?im)^\W*(?:cyto\w+|fna\w?|(?:final\s)?diagnosis|bethesda|result)\b[^.\n]{0,40}:"
    return not re.search(pattern, text)


def _is_molecular_report(text: str, has_category: bool) -> bool:
    """Return whether the test comes before any cytology, which it then only quotes."""
    test = _compile_cues("molecular", "tests").search(fold_case(text))
    if test is None:
        return False
    if not has_category and not _CYTOLOGY_VERDICT.search(text, 0, test.start()):
        return not re.search(r"benign|malignan|carcinoma", text[: test.start()], re.IGNORECASE)
    category = _compile_cues("fna", "categories").search(fold_case(text))
    is_first = category is not None and test.start() < category.start()
    return is_first and not _has_cue(text, "molecular", "fna_headings")


@functools.cache
def _compile_cues(kind: str, *groups: str) -> re.Pattern[str]:
    """Return an expression for a text from `fold_case`. A match's `lastindex` names its cue."""
    patterns = [p for group in groups for p in load_data_file("text_kinds")[kind][group]]
    source = expand_phrases([f"(?:{pattern})()" for pattern in patterns])
    return re.compile(rf"[\W_](?:{source})(?![^\W_])")


def _has_cue(text: str, kind: str, group: str) -> bool:
    return bool(_compile_cues(kind, group).search(fold_case(text)))


def _count_resection_cues(text: str, max_count: int) -> int:
    """Return the number of distinct cues in `text`, and stop searching at `max_count`."""
    cue_indices = set()
    for match in _compile_cues("resection", "grossing", "findings").finditer(fold_case(text)):
        cue_indices.add(match.lastindex)
        if len(cue_indices) == max_count:
            break
    return len(cue_indices)
