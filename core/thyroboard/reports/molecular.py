"""Read each nodule's molecular assay, result and variants, from an addendum or a report."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from thyroboard.nlp.patterns import Prefilter, compile_phrases, expand_phrases
from thyroboard.reports.bethesda import NUMERAL
from thyroboard.reports.mentions import Passage
from thyroboard.reports.nodules import Marker
from thyroboard.reports.specimens import ALL_SPECIMENS
from thyroboard.reports.variants import CUES, GENE, GENE_NAMES, MOLECULAR_DATA, find_variants
from thyroboard.schema.assessment import Span


class Assay(StrEnum):
    AFIRMA_GSC = "Afirma GSC"
    AFIRMA_GEC = "Afirma GEC"
    THYROSEQ_V3 = "ThyroSeq v3"
    THYROSEQ_V2 = "ThyroSeq v2"
    THYGENEXT = "ThyGeNEXT"
    OTHER = "other"  # a single-gene test, or a laboratory's own panel


class MolecularCall(StrEnum):
    """A test's result. Afirma says benign or suspicious; the others, negative or positive."""

    BENIGN = "benign"
    SUSPICIOUS = "suspicious"
    NEGATIVE = "negative"
    CURRENTLY_NEGATIVE = "currently negative"
    POSITIVE = "positive"
    FAILED = "failed"

    @property
    def is_positive(self) -> bool:
        return self in (MolecularCall.SUSPICIOUS, MolecularCall.POSITIVE)


@dataclass(frozen=True)
class MolecularResult:
    assay: Assay | None = None
    call: MolecularCall | None = None  # None while the test is pending
    variants: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()  # where the report says it
    remark: str | None = None


@dataclass(slots=True)
class MolecularStatement:
    """What one sentence says about a test."""

    nodules: tuple[str, ...]  # empty in a report on one nodule, or where it names none
    assay: Assay | None = None
    call: MolecularCall | None = None
    variants: list[str] = field(default_factory=list)
    has_other_alteration: bool = False  # of copy number or of gene expression
    denies_variant: bool = False
    denies_all_variants: bool = False
    spans: list[Span] = field(default_factory=list)


_ASSAYS = {Assay(n): compile_phrases(a["phrases"]) for n, a in MOLECULAR_DATA["assays"].items()}
_CALLS = {MolecularCall(n): compile_phrases(p) for n, p in MOLECULAR_DATA["results"].items()}
_AFIRMA = (Assay.AFIRMA_GSC, Assay.AFIRMA_GEC)
# A substring test, so that a report without a molecular test costs almost nothing.
_TRIGGERS = MOLECULAR_DATA["triggers"]
_SUBJECT_FILTER = Prefilter(
    expand_phrases([p for assay in MOLECULAR_DATA["assays"].values() for p in assay["phrases"]])
    + f"|{GENE_NAMES.lower()}"
)
_CALL_WORDS = ("benign", "suspicious", "positive", "negative")
_OTHER_TUMOUR = re.compile(r"medullary|\bmtc\b|parathyroid|lymphoma|anaplastic|metasta", re.I)
_NEGATIVE = re.compile(r"\b(?:negative|not\s(?:detected|identified)|no\sevidence)", re.IGNORECASE)
_SEGMENT_START = re.compile(r".*[\n,;(]", re.DOTALL)
_BARE_PREFIX = re.compile(
    r"(?:\W|\b(?:\w|test|final|overall|results?|interpretation|summary|the|is|was|as|and|nodule|part"
    r"|it|this|specimen|sample|thyroid|lobe|right|left|isthmus|upper|mid\w*|lower|pole|[cm]m|reported)\b)*+",
    re.IGNORECASE,
)
UNATTRIBUTED = "The report has a molecular result that names no nodule. Enter it for its nodule."
CONFLICTING = "The report gives this nodule molecular results that disagree. Choose one."


def read_statements(
    text: str, passages: list[Passage], markers: list[Marker]
) -> list[MolecularStatement]:
    """Return the statements about molecular tests, and keep them out of the cytology.

    A passage that is only about a test gets the kind "molecular", and a call such as "Afirma
    benign" is removed from the Bethesda categories of its sentence.
    """
    lowered = text.lower()
    if not any(trigger in lowered for trigger in _TRIGGERS):
        return []
    statements = []
    assay: Assay | None = None
    block_start: int | None = None  # of an addendum, or of a heading that names the assay
    previous: Passage | None = None  # the last passage, if it was about a test
    methods_end = addendum_start = 0
    subject_indices = _SUBJECT_FILTER.select_spans(text, [p.sentence.span[1] for p in passages])
    if not subject_indices:
        return []
    addenda = [match.start() for match in CUES["addendum"].finditer(text)]
    all_nodules = tuple(dict.fromkeys(key for marker in markers for key in marker.nodules))
    for index, passage in enumerate(passages):
        sentence, span = passage.sentence, passage.sentence.span
        while addenda and addenda[0] < span[1]:
            block_start = addendum_start = addenda.pop(0)
        if passage.kind in ("history", "reference") and block_start is None:
            continue
        named = subject = None
        if index in subject_indices:
            named = _find_assay(text, span)
            subject = named[1] if named else (gene := GENE.search(text, *span)) and gene.span()
        # "PTC" in "RET/PTC" is no diagnosis.
        sentence.categories = [
            c
            for c in sentence.categories
            if text[max(c.span[0] - 4, 0) : c.span[0] - 1].upper() != "RET"
        ]
        has_cytology = bool(sentence.mentions) or any(
            not text[slice(*category.span)].lower().startswith(_CALL_WORDS)
            for category in sentence.categories
        )
        is_continuation = block_start is not None or (
            previous is not None
            and previous.nodules == passage.nodules
            and (
                previous.section_title == passage.section_title
                or "result" in passage.section_title.lower()
            )
        )
        if not subject and (has_cytology or not is_continuation or assay is None):
            previous = None
            continue
        if CUES["methods"].match(text, span[0] + _count_leading_spaces(text, span)):
            methods_end = text.find("\n\n", span[0]) % (len(text) + 1)
        is_current = span[0] >= methods_end and _is_current(text, span, subject or span)
        is_pending = bool(CUES["pending"].search(text, *span))
        statement = MolecularStatement(passage.nodules)
        if is_current:
            _read_findings(text, span, named[1] if named else None, statement, is_pending)
        has_result = bool(statement.call or statement.variants or statement.denies_variant)
        has_result |= statement.has_other_alteration
        if named and (is_current or is_pending) and (assay is None or named[0] is not Assay.OTHER):
            assay = named[0]
            statement.spans.append(named[1])
            if not (has_result or is_pending or has_cytology) and block_start is None:
                block_start = span[0]
        if statement.spans or has_result:
            statement.assay = assay = assay or Assay.OTHER
            marker_count = bisect.bisect_left(markers, span[1], key=lambda marker: marker.start)
            last_marker = markers[marker_count - 1].start if marker_count else 0
            if last_marker < addendum_start:
                statement.nodules = ()  # an addendum does not continue the last specimen
            if not statement.nodules and ALL_SPECIMENS.search(text, *span):
                statement.nodules = all_nodules
            statements.append(statement)
        if is_current or has_result:
            _remove_calls_from_cytology(text, passage, subject[0] if subject else span[0])
        raises_tumour = _OTHER_TUMOUR.search(text, *span) and not _NEGATIVE.search(text, *span)
        if is_current and not (has_cytology or sentence.categories or raises_tumour):
            passage.kind = "molecular"
        previous = passage if has_result or (named and is_current and not is_pending) else None
    return statements


def combine_statements(statements: Sequence[MolecularStatement]) -> MolecularResult:
    """Return one nodule's result. Of two assays, the one with the later result is kept."""
    if not statements:
        return MolecularResult()
    with_call = [statement for statement in statements if statement.call]
    named = [s.assay for s in with_call or statements if s.assay is not Assay.OTHER]
    assay = named[-1] if named else Assay.OTHER
    calls = [s.call for s in with_call if s.call and s.assay in (assay, Assay.OTHER)]
    calls = [call for call in calls if call is not MolecularCall.FAILED] or calls
    variants = list(dict.fromkeys(name for s in statements for name in s.variants))
    variants = [
        name
        for name in variants
        if not any(
            other.startswith(name.removesuffix(" promoter") + " ")
            for other in variants
            if other != name
        )
    ]
    spans = tuple(span for statement in statements for span in statement.spans)
    if len({call.is_positive for call in calls}) > 1:
        return MolecularResult(assay, None, tuple(variants), spans, CONFLICTING)
    call = calls[0] if calls else None
    if call is None and (variants or any(s.has_other_alteration for s in statements)):
        call = MolecularCall.POSITIVE
    elif call is None and assay not in _AFIRMA:  # its classifier does not depend on variants
        denies_all = any(statement.denies_all_variants for statement in statements)
        if denies_all or (assay is Assay.OTHER and any(s.denies_variant for s in statements)):
            call = MolecularCall.NEGATIVE
    if assay in _AFIRMA and call in (MolecularCall.POSITIVE, MolecularCall.NEGATIVE):
        call = MolecularCall.SUSPICIOUS if call.is_positive else MolecularCall.BENIGN
    if assay is Assay.OTHER and call is None:
        return MolecularResult()  # a passing mention of molecular testing
    return MolecularResult(assay, call, tuple(variants), spans)


def _count_leading_spaces(text: str, span: Span) -> int:
    content = text[slice(*span)]
    return len(content) - len(content.lstrip())


def _find_assay(text: str, span: Span) -> tuple[Assay, Span] | None:
    for assay, pattern in _ASSAYS.items():
        if match := pattern.search(text, *span):
            return assay, match.span()
    return None


def _is_current(text: str, span: Span, subject: Span) -> bool:
    """Return whether the sentence is about a test of this specimen that has been ordered."""
    clause_start = max(span[0], *(text.rfind(mark, span[0], subject[0]) for mark in ";,"))
    if any(CUES[name].search(text, clause_start, subject[1]) for name in ("past", "relative")):
        return False
    cues = [
        cue.start()
        for name in ("hypothetical", "general")
        if (cue := CUES[name].search(text, *span))
    ]
    if not cues:
        return True
    # "NRAS Q61R was detected, which is associated with ..." states its result first.
    results = [CUES["affirmation"], CUES["denial"], *_CALLS.values()]
    head = text[span[0] : min(cues)]
    is_generic = re.match(
        r"\W*an?\s\W?(?:\w+\s)?(?:benign|negative|positive|suspicious)", head, re.I
    )
    return not is_generic and any(pattern.search(head) for pattern in results)


def _read_findings(
    text: str, span: Span, assay_span: Span | None, statement: MolecularStatement, is_pending: bool
) -> None:
    ends = [
        cue.start()
        for name in ("hypothetical", "general")
        if (cue := CUES[name].search(text, *span))
    ]
    span = (span[0], min(ends, default=span[1]))
    if is_pending and not re.search(
        r"\b(?:was|is|and|back|returned)\W+(?:\w+\s){0,2}(?:benign|suspicious|positive|negative|detected)",
        text[slice(*span)],
        re.I,
    ):
        return
    for mention in find_variants(text, span):
        statement.denies_variant |= not mention.is_detected
        if mention.is_detected:
            statement.variants.append(mention.name)
            statement.spans.append(mention.span)
    other = CUES["other_alteration"].search(text, *span)
    if other and (
        other[0].lower().startswith("positive")
        or not CUES["denial"].search(text, span[0], other.start())
    ):
        statement.has_other_alteration = True
        statement.spans.append(other.span())
    if nothing := CUES["nothing_found"].search(text, *span):
        statement.denies_variant = True
        statement.denies_all_variants = (
            not GENE.search(text, *span) and "other" not in nothing[0].lower()
        )
        statement.spans.append(nothing.span())
    matches = [(m, call) for call, pattern in _CALLS.items() for m in pattern.finditer(text, *span)]
    for match, call in sorted(matches, key=lambda pair: pair[0].start()):
        if _is_call(text, span, match, assay_span):
            statement.call = call
            statement.spans.append(match.span())
            break


def _is_call(text: str, span: Span, match: re.Match[str], assay_span: Span | None) -> bool:
    """Return whether the word is the result of the whole test, and not of a gene or the smear."""
    prefix, suffix = text[span[0] : match.start()], text[match.end() : span[1]]
    if assay_span and match.start() < assay_span[0]:
        gap = text[match.end() : assay_span[0]]
        return bool(re.fullmatch(r"\W?\s(?:(?:result\s)?(?:by|on|with)\s(?:the\s)?)?", gap, re.I))
    segment = _SEGMENT_START.sub("", prefix, count=1)
    if (
        GENE.search(segment)
        or CUES["component"].search(segment)
        or re.search(r"(?i)\bnot\s$|cytolog|cytopath", segment)
    ):
        return False
    if re.match(
        r"(?i)\sfor\s(?!malignan|(?:the\s)?(?:right|left|isthm|nodule|specimen|part|both))", suffix
    ) or (GENE.search(prefix) and not assay_span):
        return False
    return assay_span is not None or bool(_BARE_PREFIX.fullmatch(segment))


def _remove_calls_from_cytology(text: str, passage: Passage, start: int) -> None:
    passage.sentence.categories = [
        category
        for category in passage.sentence.categories
        if category.firmness == NUMERAL
        or category.span[1] < start - 1
        or not text[slice(*category.span)].lower().startswith(_CALL_WORDS)
    ]
