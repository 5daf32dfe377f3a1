"""Find the gene variants that a sentence reports, apart from those that were only tested."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from thyroboard.nlp.patterns import compile_phrases
from thyroboard.schema.assessment import Span

MOLECULAR_DATA = tomllib.loads(
    (Path(__file__).parent / "data" / "molecular.toml").read_text("utf-8")
)
CUES = {name: compile_phrases(patterns) for name, patterns in MOLECULAR_DATA["cues"].items()}

GENE_NAMES = "|".join([*MOLECULAR_DATA["genes"], "[HKN]-RAS", "B-RAF", "PPAR[- ]?(?:γ|gamma)"])
_PARTNER = "|".join([*MOLECULAR_DATA["fusion_partners"], GENE_NAMES])
_AMINO_ACID = "|".join(MOLECULAR_DATA["amino_acids"])
GENE = re.compile(rf"\b(?:{GENE_NAMES})(?=\b|_|V600)", re.IGNORECASE)
_VARIANT = re.compile(
    rf"\b(?:(?P<fusion>(?:{'|'.join(MOLECULAR_DATA['fusion_partners'])})\s?(?:::|[-/–:])\s?(?:{_PARTNER})"
    rf"|\w+::\w+|(?:{GENE_NAMES})[-/](?:{'|'.join(MOLECULAR_DATA['fusion_partners'])})|RET[-/]PTC\d?)\b"
    rf"|(?P<gene>{GENE_NAMES})(?=\b|_|V600))",
    re.IGNORECASE,
)
_CHANGE = re.compile(
    rf"(?:p\.\s?\(?)?(?:(?P<first>{_AMINO_ACID})(?P<codon>\d+)(?P<second>{_AMINO_ACID})"
    r"|(?P<short>[A-Z]\d{2,4}(?:_splice|[A-Z]\b)))|(?P<nucleotide>\d+\s?[ACGT]\s?>\s?[ACGT])",
    re.IGNORECASE,
)
_FILLER = (
    r"(?:[\s:()|=._–-]|c\.\S+|p\.\S+|\d+(?:(?:[/.]|,\s?|,?\sand\s)\d+)*%?|(?:,\s)?[A-Z]\d{2,4}[A-Z]\b"
    r"|\b(?:gene|promoter|point|hotspot|mutations?|variants?|fusions?|rearrangements?|codons?|exons?|region"
    r"|status|result|analysis|testing|test|classifier|is|are|was|were|has|have|been|also|both|all)\b)"
)
_BEFORE_CHANGE = re.compile(rf"(?:{_FILLER}|(?<=mutation),){{0,24}}?(?:c\.[\d-]*?)?", re.IGNORECASE)
# "BRAF: mutation detected (V600E)" names the change after its verdict.
_AFFIRMED_GAP = re.compile(
    rf"{_FILLER}{{0,24}}+(?:detected|identified|positive(?:\sfor)?|present),?{_FILLER}{{0,8}}?",
    re.IGNORECASE,
)
_BEFORE_PREDICATE = re.compile(rf"{_FILLER}{{0,40}}+", re.IGNORECASE)
_LIST_GAP = re.compile(rf"(?:{_FILLER}|[,/&]|\b(?:and|n?or|in|an?|the)\b){{0,40}}+", re.IGNORECASE)
_LEADING_CHANGE = re.compile(
    r"\b([A-Z]\d{2,4}[A-Z])\)?\s(?:(?:mutation|variant|substitution)\s(?:in|of)\s(?:the\s)?)?$",
    re.IGNORECASE,
)
_FUSION_WORD = re.compile(r"\W{0,3}(?:gene\s)?(?:fusion|rearrange)", re.IGNORECASE)
_ALTERATION_WORD = re.compile(r"mutation|variant|fusion|rearrange", re.IGNORECASE)
_WRAPPED_VERDICT = re.compile(r"not\s|detected|identified|negative", re.IGNORECASE)
# In "BRAF V600E; negative for RAS", the verdict is about what follows.
_OTHER_OBJECT = re.compile(
    r"(?:positive|negative)\sfor\s(?!(?:an?\s)?(?:mut|the\s|p\.|[a-z]\d\d))|no\s(?!mutation)",
    re.IGNORECASE,
)
_LATER_DENIAL = re.compile(
    r"(?:(?!detected|identified|positive|\b(?:but|and|with)\b)[^,;])*\b(?:is|are|was|were)\s(?:not|neg)",
    re.IGNORECASE,
)
# The value of a row such as "TERT promoter hotspots: not detected", whatever its label adds.
_ROW_VALUE = re.compile(r"[^\n:;]{0,40}:[ \t]*")
_ROW_DENIAL = re.compile(r"not\s|no\s(?:mutation|variant|fusion)|wild", re.IGNORECASE)
_MAX_GAP_CHARS = 80


@dataclass(frozen=True, slots=True)
class VariantMention:
    name: str  # "BRAF V600E", "TERT promoter" or "CCDC6::RET fusion"
    span: Span
    is_detected: bool


def find_variants(text: str, span: Span) -> list[VariantMention]:
    """Return the variants that the sentence affirms or denies. A list shares one verdict."""
    matches = list(_VARIANT.finditer(text, *span))
    ends = [*(match.start() for match in matches[1:]), span[1]][: len(matches)]
    lists: list[list[tuple[str, Span]]] = []
    for match, limit in zip(matches, ends, strict=True):
        name, end = _parse_variant(text, match, min(limit, match.end() + _MAX_GAP_CHARS))
        gap = text[lists[-1][-1][1][1] : match.start()] if lists else ""
        is_new_row = "\n" in gap and not re.search(r"[,/]|\b(?:and|or)\b", gap)
        if not lists or is_new_row or not _LIST_GAP.fullmatch(gap):
            lists.append([])
        lists[-1].append((name, (match.start(), end)))
    mentions: list[VariantMention] = []
    cue_start = span[0]
    for members in lists:
        start, end = members[0][1][0], members[-1][1][1]
        is_detected = _read_predicate(text, end, span[1])
        has_predicate = is_detected is not None
        if is_detected is None:
            is_detected = _read_prefix(text, max(cue_start, start - 400), start, end, members)
        if has_predicate and (predicate := _BEFORE_PREDICATE.match(text, end, span[1])):
            cue_start = predicate.end() + len("not detected")
        if is_detected is not None:
            mentions += [VariantMention(name, own, is_detected) for name, own in members]
    return mentions


def normalize_variant(name: str) -> str:
    """Return a typed variant as the reader names it, or as typed if it has no known gene."""
    match = _VARIANT.search(name)
    return _parse_variant(name, match, len(name))[0] if match else name.strip()


def _parse_variant(text: str, match: re.Match[str], limit: int) -> tuple[str, int]:
    """Return the variant's normalized name, and the index at which it ends."""
    written = re.sub(r"PPAR[- ]?(?:Γ|GAMMA)", "PPARG", match[0].upper())
    if match["fusion"]:
        name = written.replace("-", "/") if "PTC" in written else re.sub(r"\W+", "::", written)
        return f"{name} fusion", match.end()
    gene = written.replace("-", "")
    for change in _CHANGE.finditer(text, match.end(), limit):
        gap = (match.end(), change.start())
        if not (_BEFORE_CHANGE.fullmatch(text, *gap) or _AFFIRMED_GAP.fullmatch(text, *gap)):
            break
        if change["nucleotide"]:
            name = MOLECULAR_DATA["aliases"].get(change["nucleotide"].upper().replace(" ", ""))
        elif change["short"]:
            name = change["short"].upper().replace("_SPLICE", "_splice")
        else:
            first, second = (
                MOLECULAR_DATA["amino_acids"][change[g].title()] for g in ("first", "second")
            )
            name = f"{first}{change['codon']}{second}"
        if name:
            return f"{gene} {name}", change.end()
    if leading := _LEADING_CHANGE.search(text, max(match.start() - 40, 0), match.start()):
        return f"{gene} {leading[1].upper()}", match.end()
    if fusion := _FUSION_WORD.match(text, match.end(), limit):
        return f"{gene} fusion", fusion.end() if fusion[0][-1] in "nN" else match.end()
    return "TERT promoter" if gene == "TERT" else gene, match.end()


def _read_predicate(text: str, start: int, end: int) -> bool | None:
    """Return the verdict that follows a list: "BRAF and TERT are wild type"."""
    row = _ROW_VALUE.match(text, start, end)
    is_own_row = row and not (GENE.search(row[0]) or CUES["affirmation"].search(row[0]))
    if row and is_own_row and _ROW_DENIAL.match(text, row.end(), end):
        return False
    filler = _BEFORE_PREDICATE.match(text, start, end)
    index = filler.end() if filler else start
    following = text[index : min(index + _MAX_GAP_CHARS, end)]
    is_next_row = "\n" in text[start:index] and not _WRAPPED_VERDICT.match(following)
    if is_next_row or _OTHER_OBJECT.match(following):
        return None
    if _is_followed_by_denial(text, index, end):
        return False
    if CUES["denial"].match(text, index, end) or re.search(r"\([-–]\)", text[start:index]):
        return False
    if CUES["affirmation"].match(text, index, end):
        # In "no BRAF mutation was detected", the denial before the list decides.
        is_passive = text[index : index + 3].lower() != "pos" and ":" not in text[start:index]
        return None if is_passive else True
    return None


def _is_followed_by_denial(text: str, start: int, end: int) -> bool:
    return bool(re.match(r"\w+\s(?:no|wild)\b", text[start : min(start + 30, end)], re.IGNORECASE))


def _read_prefix(
    text: str, cue_start: int, start: int, end: int, members: list[tuple[str, Span]]
) -> bool | None:
    """Return the verdict of the nearest cue before a list, or None if it was only tested."""
    clause_start = max(
        cue_start, *(text.rfind(mark, cue_start, start) + 1 for mark in (";", " but "))
    )
    cues = [
        (cue.end(), name)
        for name in ("affirmation", "denial", "tested")
        for cue in CUES[name].finditer(text, min(clause_start, start), start)
    ]
    last = max(cues, default=(0, ""))[1]
    names = {name for _, name in cues}
    prefix = text[clause_start:start]
    # "No mutation was detected in BRAF", but not "Result: negative\nNRAS Q61R".
    is_denied = re.search(
        r"\b(?:no|not|negative\sfor|without|neither)\b[^:,]*(?::[^:]*)?$", prefix, re.I
    )
    if last == "denial" or (
        is_denied and not re.search(r"\b(?:positive\sfor|except|and\san?)\b", is_denied[0], re.I)
    ):
        return False
    following = text[end : end + _MAX_GAP_CHARS].partition("\n")[0]
    if last != "affirmation" and _LATER_DENIAL.match(following):
        return False
    is_affirmed = last == "affirmation" or bool(CUES["affirmation"].search(following))
    if last == "tested" and not is_affirmed:
        return None
    if last == "tested" and (len(members) > 1 or CUES["denial"].search(following)):
        return None
    is_specific = all(" " in name and name != "TERT promoter" for name, _ in members)
    is_alteration = len(members) == 1 and _ALTERATION_WORD.match(following.strip())
    return True if is_affirmed or is_specific or (is_alteration and "tested" not in names) else None
