"""Read the operation, the histologic type and its variant."""

import re
from typing import NamedTuple

from thyroboard.nlp.sizes import find_sizes
from thyroboard.resection.document import Document, Reading
from thyroboard.resection.entries import TYPE_TITLES, UNSTAGED_TYPES
from thyroboard.schema.assessment import Span

_CARCINOMA = r"(?:[\s.:]+(?:thyroid|gland|cell))*[\s.:]+(?:micro-?)?(?:carcinoma|cancer|ca\b)"
_TYPE_PATTERNS = {
    "anaplastic": rf"(?:anaplastic|undifferentiated)(?: \(\w+\))?{_CARCINOMA}",
    "poorly-differentiated": rf"(?:poorly[ -]+differentiated(?: \(\w+\))?|insular){_CARCINOMA}"
    r"|pdtc\b",
    "high-grade": rf"high[ -]grade(?: differentiated| papillary| follicular"
    rf"| oncocytic)?{_CARCINOMA}"
    r"|dhgtc\b",
    "medullary": rf"medullary{_CARCINOMA}|mtc\b",
    "niftp": r"niftp\b|non-?\s?invasive\s+follicular\s+thyroid\s+(?:neoplasm|tumou?r)",
    "papillary": rf"papill?ary{_CARCINOMA}|carcinoma,? +papillary|(?:e?fv-?|m)?ptc\b(?![/\d])"
    r"|type\W{1,6}papillary\b",
    "oncocytic": rf"(?:oncocytic|h[uü]e?rthle)(?: \([\w ]+\))?(?: follicular)?{_CARCINOMA}"
    rf"|follicular{_CARCINOMA}, (?:oncocytic|h[uü]e?rthle)",
    "follicular": rf"follicular{_CARCINOMA}|ftc\b",
    "uncertain-potential": r"uncertain\s+malignant\s+potential|(?:ft|wdt)-ump\b",
    "benign": r"adenoma(?:s|tous|toid)?\b(?! ?\(s)|goit(?:er|re)"
    r"|(?:multi)?nodular\s+(?:follicular\s+)?(?:hyperplasia|disease)"
    r"|(?:hyperplastic|colloid|benign)\s+nodule|thyroiditis|graves",
}
_TYPE = re.compile(r"\b(?:" + "|".join(f"({pattern})" for pattern in _TYPE_PATTERNS.values()) + ")")
_DOMINATING_TYPES = ("anaplastic", "poorly-differentiated", "high-grade")
_OTHER_ORGAN = re.compile(
    r"\b(?:breast|kidney|renal|bladder|urothelial|ovar\w+|lung|colon|pancrea\w+)\b"
)
_NOT_THIS_TUMOUR = re.compile(
    r"\b(?:fna|aspirat|history|previous|prior|formerly|differential|criteria|versus|rule out"
    r"|short of|resembl|mimic|rather than|instead of|preclud|argues? against"
    r"|(?:contributing|referring|outside|original) pathologist"
    r"|insufficient for|to suggest|amount to"
    r"|nucle\w+ (?:\w+ ){0,2}of (?:\w+ ){0,3}$|niftp\W{1,3}non-?invasive)"
)
_TRAILING_CUE = re.compile(
    r"(?: (?:component|areas?|features|transformation))?\W*(?:is |are |was )?"
    r"(?:not |cannot|absent|excluded|no(?:ne)? *(?:\n|$))"
)
_ANY_TUMOUR = re.compile(
    r"carcinoma|malignan(?!t pot)|lymphoma|sarcoma|paraganglioma|hyalini[sz]ing trabecular"
)
_VARIANT_PATTERNS = {
    "tall-cell": r"tall[\s.-]+cell",
    "hobnail": r"hobnail",
    "columnar": r"columnar",
    "diffuse-sclerosing": r"diffuse\s+sclerosing",
    "cribriform-morular": r"cribriform",
    "warthin-like": r"warthin",
    "solid": r"solid(?:\W+trabecular)?\s+(?:variant|subtype|type)|(?<=variant: |subtype: )solid",
    "classical": r"papillary(?= and follicular)|(?:classic(?:al)?|conventional"
    r"|usual)\b(?! cytomorph)",
    "follicular": r"(?:m[ia]cro)?follicular(?: and \w+)?[\s.,]+(?:variant|subtype|type)|e?fv-?ptc"
    r"|(?:variant|subtype)(?:s|\(s\)|, specify)?\W{1,6}follicular(?! arch)",
    "oncocytic": r"(?:oncocytic|oxyphilic)\s+(?:variant|subtype|type)"
    r"|(?<=variant: |subtype: )(?:oncocytic|oxyphilic)",
}
_VARIANT = re.compile(r"\b(?:" + "|".join(f"({p})" for p in _VARIANT_PATTERNS.values()) + ")")
_AGGRESSIVE_VARIANTS = ("tall-cell", "hobnail", "columnar")
_AGGRESSIVE_VARIANT = re.compile("|".join(_VARIANT_PATTERNS[name] for name in _AGGRESSIVE_VARIANTS))
_MIN_VARIANT_PERCENT = 30  # WHO 2022, for the tall cell and hobnail subtypes
_PERCENT = re.compile(r"[^%.;\n]{0,40}?(<|less than)? ?(\d{1,3}) ?%")
_TYPE_LABEL = re.compile(r"\b(?:histologic(?:al)?|tumou?r)(?: tumou?r)? type(?:s? and subtypes?)?")
_VARIANT_LABEL = re.compile(r"\b(?:variant|subtype)(?:s|\(s\))?(?:, specify)? ?(?=:)")
_OPERATIONS = {
    "total": r"(?<!sub)(?<!sub-)total\s+thyroid\w*|thyroidectomy(?: specimen)?(?:, | \()total\b",
    "completion": r"completion\s+(?:\w+\s+)?(?:thyroid|lobectomy|hemi)\w*",
    "lobectomy": r"lobectomy|hemi-?\s?thyroid\w*",
    "partial": r"(?:sub-?total|partial)\s+(?:thyroidectomy|resection)|isthmu?s?ectomy",
}


class Mention(NamedTuple):
    histologic_type: str
    span: Span
    is_nodal: bool


def read_diagnosis(document: Document) -> dict[str, Reading | None]:
    """Return the readings of the operation, the type and its qualifiers, by entry key."""
    mentions = find_mentions(document, document.findings)
    diagnosis = _read_type(document, mentions)
    if diagnosis is None:
        diagnosis = _read_type(document, find_mentions(document, document.comments))
    readings = {
        "operation": _read_operation(document),
        "histologic_type": diagnosis,
        "widely_invasive": _read_width_of_invasion(document),
    }
    if diagnosis and diagnosis.value == "papillary":
        own = select_mentions(mentions, diagnosis.value)
        readings["histologic_variant"] = _read_variant(document, own, diagnosis)
        readings["encapsulated"] = _read_encapsulation(document)
    return readings


def select_mentions(mentions: list[Mention], histologic_type: str) -> list[Mention]:
    """Return the mentions of one tumour. A high-grade carcinoma includes the one it arose in."""
    if histologic_type in _DOMINATING_TYPES:
        return [m for m in mentions if m.histologic_type not in UNSTAGED_TYPES]
    return [m for m in mentions if m.histologic_type == histologic_type]


def find_mentions(document: Document, text: str) -> list[Mention]:
    """Return the diagnoses that `text`, one of the copies in `document`, affirms."""
    mentions = []
    for match in _TYPE.finditer(text):
        histologic_type = list(_TYPE_PATTERNS)[(match.lastindex or 1) - 1]
        start, end = document.get_sentence(match.start())
        prefix = text[max(start, match.start() - 70) : match.start()]
        if _NOT_THIS_TUMOUR.search(prefix) or prefix.endswith("parathyroid "):
            continue
        # The name of NIFTP starts with "non", and that of a borderline tumour has "uncertain".
        is_name_a_cue = histologic_type in ("niftp", "uncertain-potential")
        anchor = (match.start(), match.start() + 1) if is_name_a_cue else match.span()
        if _is_denied(document, prefix, anchor, text[match.end() : end]):
            continue
        is_nodal = bool(
            re.search(r"metasta\w+ (?:\w+ ){0,2}$", prefix)
            or re.match(
                r" +(?:metastatic|(?:in|involving) (?:\w+ ){0,4}nodes?)", text[match.end() : end]
            )
        )
        mentions.append(Mention(histologic_type, match.span(), is_nodal))
    return mentions


def _is_denied(document: Document, prefix: str, span: Span, suffix: str) -> bool:
    """Return whether a diagnosis is denied or doubted by a cue that refers to it."""
    has_cue = re.search(
        r"\b(?:no[rt]?|neither|negative|without|lack\w*|absence|suspicious|possible|exclude)\b"
        r"[^:;]*$",
        prefix,
    )
    return (
        bool(has_cue or _TRAILING_CUE.match(suffix))
        and document.resolve_negation(span) != "present"
    )


def _read_type(document: Document, mentions: list[Mention]) -> Reading | None:
    if _OTHER_ORGAN.search(document.findings) and "thyroid" not in document.findings:
        return None
    carcinomas = [m for m in mentions if m.histologic_type not in UNSTAGED_TYPES]
    if not carcinomas:
        # An unrecognised tumour must not be filed under the benign finding beside it.
        for match in _ANY_TUMOUR.finditer(document.findings):
            start = max(document.get_sentence(match.start())[0], match.start() - 80)
            prefix = document.findings[start : match.start()]
            if not _NOT_THIS_TUMOUR.search(prefix) and (
                document.resolve_negation(match.span()) != "absent"
            ):
                return None
        is_thyroid = re.search("thyroid|niftp|-ump", document.findings + document.gross)
        ranked = sorted(mentions, key=lambda m: UNSTAGED_TYPES.index(m.histologic_type))
        return (
            Reading(ranked[0].histologic_type, (ranked[0].span,)) if ranked and is_thyroid else None
        )

    def get_priority(mention: Mention) -> tuple[int, bool, bool]:
        name = mention.histologic_type
        rank = (*_DOMINATING_TYPES, name).index(name)
        return rank, mention.is_nodal, "micro" in document.findings[slice(*mention.span)]

    chosen = min(carcinomas, key=get_priority)
    others = {m.histologic_type for m in carcinomas} - {chosen.histologic_type}
    remark = ""
    if others and chosen.histologic_type not in _DOMINATING_TYPES:
        titles = " and ".join(sorted(TYPE_TITLES[name].lower() for name in others))
        remark = f"The report also names {titles}, which needs its own stage."
    return Reading(chosen.histologic_type, (chosen.span,), remark)


def _read_variant(document: Document, mentions: list[Mention], diagnosis: Reading) -> Reading:
    """Return the variant of the first diagnosis that names one, by default the classical."""
    text = document.findings
    answers = [document.get_answer(label) for label in _TYPE_LABEL.finditer(text)]
    # A checklist repeats the type for each tumour, and an aggressive one decides the risk.
    spans = [span for span in answers[1:] if _AGGRESSIVE_VARIANT.search(text, *span)] + answers[:1]
    spans += _list_diagnosis_sentences(document, mentions)
    if label := _VARIANT_LABEL.search(text):
        spans.append((label.start(), document.get_sentence(document.get_answer(label)[0])[1]))
    second_tumour = re.search(r"second(?:ary)? tumou?r", text)
    for index, (start, end) in enumerate(spans):
        if second_tumour and start > second_tumour.start():
            continue
        is_other_focus = re.search(
            "additional|separate|second|multicentric|focus of", text[start:end]
        )
        if index and is_other_focus and "dominant" not in text[start:end]:
            continue
        named = [
            Reading(list(_VARIANT_PATTERNS)[(match.lastindex or 1) - 1], (match.span(),))
            for match in _VARIANT.finditer(text, start, end)
            if _is_variant_affirmed(document, match)
        ]
        if named:
            sentence_end = document.get_sentence(named[0].spans[0][0])[1]
            aggressive = (
                reading
                for reading in named
                if reading.value in _AGGRESSIVE_VARIANTS and reading.spans[0][0] < sentence_end + 8
            )
            specific = (reading for reading in named if reading.value != "oncocytic")
            return next(aggressive, next(specific, named[0]))
    return Reading("classical", diagnosis.spans)


def _list_diagnosis_sentences(document: Document, mentions: list[Mention]) -> list[Span]:
    """Return the first two sentences that diagnose the tumour, that of a larger focus first."""
    text = document.findings
    spans = [
        (start, max(end, mention.span[1]))
        for mention in mentions
        if not mention.is_nodal
        for start, end in [document.get_sentence(mention.span[0])]
    ][:2]
    sizes = [find_sizes(text, *span) for span in spans]
    if len(spans) == 2 and all(sizes) and sizes[1][0].largest_mm > sizes[0][0].largest_mm:
        is_first_aggressive = _AGGRESSIVE_VARIANT.search(text, *spans[0])
        return spans if is_first_aggressive else spans[::-1]
    return spans


def _is_variant_affirmed(document: Document, match: re.Match[str]) -> bool:
    if (percent := _PERCENT.match(match.string, match.end())) and int(percent[2]) - bool(
        percent[1]
    ) < _MIN_VARIANT_PERCENT:
        return False
    prefix = match.string[max(match.start() - 30, 0) : match.start()]
    suffix = match.string[match.end() : match.end() + 40]
    return not _is_denied(document, prefix, match.span(), re.sub(r"^ \w+", "", suffix))


def _read_encapsulation(document: Document) -> Reading | None:
    match = re.search(
        r"(?P<no>(?:un|non-?|not )encapsulated|infiltrative"
        r"|(?:tumou?r capsule|encapsulation)\W+(?:none|absent|not ))"
        r"|(?<!partially )(?<!partly )\bencapsulated|completely surrounded|\befv",
        document.findings,
    )
    return Reading(not match["no"], (match.span(),)) if match else None


def _read_width_of_invasion(document: Document) -> Reading | None:
    pattern = r"(?P<wide>widely\s+invasive)|minimally\s+invasive|encapsulated,?\s+angio-?invasive"
    readings = [
        Reading(bool(match["wide"]) and state == "present", (match.span(),))
        for match in re.finditer(pattern, document.findings)
        if (state := document.resolve_negation(match.span())) != "uncertain"
    ]
    return max(readings, key=lambda reading: reading.value, default=None)


def _read_operation(document: Document) -> Reading | None:
    for text in (document.findings, document.comments, document.gross):
        matches = {name: re.search(pattern, text) for name, pattern in _OPERATIONS.items()}
        lobes = {
            match[1]
            for match in re.finditer(
                r"\b(right|left)\b[\w ,(]{0,30}?(?:lobectomy|hemi-?thyroid)", text
            )
        }
        for name, match in matches.items():
            if match:
                is_total = name == "lobectomy" and len(lobes) == 2
                return Reading("total" if is_total else name, (match.span(),))
    return None
