"""Read the pTNM that a report states, and compare it with what the findings give."""

import re
from collections.abc import Mapping

from thyroboard.resection.document import Document, Reading
from thyroboard.resection.entries import Entries
from thyroboard.resection.rule_tables import load_tables
from thyroboard.resection.staging import Outcome

# OCR reads 1 as l or I, and 0 as O. The categories may be written without spaces, as in pT2N0MX.
_CATEGORY_PATTERNS = {
    "T": r"(?:\b(?:[ym]?pt ?(?=[1-4li])|t(?=[1-4](?: ?[ab])?(?:\(m\))?[ ,]*p?n ?[01xoil])))"
    r"([1-4li])(?: ?([ab]))?(?=p?n|m\b|[^a-z\d]|$)",
    # Perineural invasion is written "PNI", or "Pn1" after the V category.
    "N": r"(?:(?<!\bv[012x] )(?<!\bv[012x], )\bpn ?(?!i\b(?! ?[ab]\b))|(?<=t[1-4] )pn(?=i)"
    r"|(?<=t[1-4])p?n|(?<=t[1-4l][ab])p?n|(?<=t[1-4] )n|(?<=t[1-4][ab] )n"
    r"|(?<=t[1-4], )n|(?<=t[1-4][ab], )n|(?<=\(m\) )n)([01xoil])(?: ?([ab]))?(?=p?m|[^a-z\d]|$)",
    "M": r"(?:\b[pc]m|(?:(?<!\d )|(?<=[tn]\d ))\b[pc]m |(?<=n[01xo])m|(?<=n[01][ab])m"
    r"|(?<=n[01xo] )m|(?<=n[01][ab] )m)([01x])()\b",
}
_DENIAL = re.compile(r"(?:\bnot (?:(?!applicable)\w+ ){1,3}(?:as|for|to)|rather than) $")
_DIGITS = str.maketrans("liox", "110X")
_GROUP = re.compile(r"\bstage(?: group)?[ :]{1,4}(iv ?[abc]?|i{1,3})\b")
_EDITION = re.compile(
    r"\b([5-9])(?:th)? ed(?:ition|\b)|\b(sixth|seventh|eighth) edition|tnm ?([5-9])\b"
)
_EDITION_BY_WORD = {"sixth": 6, "seventh": 7, "eighth": 8}
_CURRENT_EDITION = 8


def read_stated_stage(document: Document) -> dict[str, Reading]:
    """Return the highest stated `T`, `N` and `M`, the stage `group` and the `edition`."""
    return _read_categories(document, document.findings) or _read_categories(
        document, document.comments
    )


def _read_categories(document: Document, text: str) -> dict[str, Reading]:
    stated = {}
    for letter, pattern in _CATEGORY_PATTERNS.items():
        readings = [
            Reading(f"{letter}{match[1].translate(_DIGITS)}{match[2] or ''}", (match.span(),))
            for match in re.finditer(pattern, text)
            if not _DENIAL.search(text, max(match.start() - 40, 0), match.start())
        ]
        if readings:
            stated[letter] = max(readings, key=lambda reading: reading.value.replace("X", ""))
    if match := _GROUP.search(text):
        stated["group"] = Reading(match[1].replace(" ", "").upper(), (match.span(),))
    if stated and (match := _EDITION.search(text) or _EDITION.search(document.comments)):
        edition = _EDITION_BY_WORD.get(match[2]) or int(match[1] or match[3])
        stated["edition"] = Reading(edition, (match.span(),))
    return stated


def format_stated_stage(stated: Mapping[str, Reading]) -> str | None:
    categories = " ".join(stated[letter].value for letter in "TNM" if letter in stated)
    parts = [f"p{categories}"] if categories else []
    if "group" in stated:
        parts.append(f"stage {stated['group'].value}")
    return ", ".join(parts) or None


def compare_stated_stage(
    stated: Mapping[str, Reading], entries: Entries, outcomes: Mapping[str, Outcome]
) -> list[str]:
    """Return a remark if the stated stage is of an older edition, and one for each disagreement."""
    values = {key: reading.value for key, reading in stated.items()}
    remarks = []
    if values.get("edition", _CURRENT_EDITION) < _CURRENT_EDITION:
        remarks.append(f"The report stages by the {values['edition']}th edition, not the 8th.")
    elif values.get("T") == "T3" and "edition" not in values:
        remarks.append("The report's pT3, without a or b, is from an edition before the 8th.")
    for stated_key, key, prefix in (("T", "t_category", "p"), ("group", "stage_group", "stage ")):
        outcome, order = outcomes[key], load_tables()[key].order
        if stated_key not in values or not (outcome.low and outcome.high):
            continue
        possible = order[order.index(outcome.low) : order.index(outcome.high) + 1]
        if not any(values[stated_key] in (value, value.rstrip("abABC")) for value in possible):
            remark = f"The report states {prefix}{values[stated_key]}, "
            remark += f"but the entries give {outcome.text}"
            if values[stated_key] == "T3" and entries.extension == "microscopic":
                remark += ": microscopic extension no longer makes T3"
            remarks.append(f"{remark}.")
    stated_n, n_category = values.get("N"), entries.n_category
    if (
        stated_n
        and n_category
        and not (stated_n.startswith(n_category) or n_category.startswith(stated_n))
    ):
        remarks.append(f"The report states p{stated_n}, but the entries give {n_category}.")
    if outcomes["t_category"].low is None and entries.histologic_type and "T" in values:
        remarks.append(f"The report states p{values['T']} for a tumour that is not staged.")
    return remarks
