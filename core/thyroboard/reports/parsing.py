"""Parse a report into passages, and check that it is English thyroid cytology."""

import bisect
import functools
import re
from dataclasses import dataclass

from thyroboard.io.files import MAX_NODULES, MAX_REPORT_CHARACTERS, check_count
from thyroboard.nlp.lexicon import Lexicon, load_lexicon
from thyroboard.nlp.patterns import convert_dictated_punctuation, normalize_spacing
from thyroboard.nlp.sentences import Section, find_sections
from thyroboard.nlp.text_kinds import TextKind, classify_text
from thyroboard.reports.bethesda import NUMERAL
from thyroboard.reports.descriptions import classify_passages
from thyroboard.reports.mentions import Passage, Sentence, read_sentences
from thyroboard.reports.molecular import Assay, MolecularStatement, read_statements
from thyroboard.reports.nodules import Marker, find_markers
from thyroboard.reports.specimens import find_other_organ
from thyroboard.schema.assessment import Span

_MIN_ROWS = 4
_MIN_ROWS_WITH_RISKS = 3
_MAX_ROW_GAP_CHARS = 400
_SPECIMEN_WORD = re.compile(
    r"\b(?:right|left|isthmus|(?:specimen|part|nodule|site) #?[a-h1-9])\b"
    r"|^\W*[a-h][.):]\s|[\[(_][x✓][\])_]|[☑☒]",
    re.IGNORECASE | re.MULTILINE,
)
_PERCENTAGE = re.compile(r"\d ?%")


def find_reference_tables(text: str, passages: list[Passage]) -> list[Span]:
    """Return the spans that list consecutive categories without naming a specimen."""
    runs: list[list[tuple[int, Span]]] = []
    previous_end = 0
    for passage in passages:
        sentence = passage.sentence
        if not sentence.categories or _SPECIMEN_WORD.search(text, *sentence.span):
            continue
        numerals = [c for c in sentence.categories if c.firmness == NUMERAL]
        for category in numerals or [c for c in sentence.categories if c.firmness > 1]:
            run = runs[-1] if runs else []
            is_adjacent = (
                bool(run)
                and category.span[0] - previous_end < _MAX_ROW_GAP_CHARS
                and not _SPECIMEN_WORD.search(text, previous_end, category.span[0])
            )
            row = (category.number, _get_line_span(text, category.span, sentence.span))
            if is_adjacent and category.number == run[-1][0] + 1:
                run.append(row)
            elif is_adjacent and category.number == run[-1][0] and (len(run) > 1 or not numerals):
                if not numerals and run[-1][1][1] + 2 >= row[1][0]:  # the name under its numeral
                    run[-1] = (category.number, (run[-1][1][0], row[1][1]))
                elif len(run) == 1:
                    runs.append([row])
            else:
                runs.append([row])
            previous_end = category.span[1]
    runs = [run for run in runs if len(run) >= _MIN_ROWS_WITH_RISKS]
    if not runs:
        return []
    tables = []
    # Cached, because all runs on one long line would search the same span.
    has_percentage = functools.cache(lambda span: bool(_PERCENTAGE.search(text, *span)))
    for run in runs:
        starts = [span[0] for _, span in run]
        ends = [*starts[1:], run[-1][1][1] + 20]
        has_risk = list(map(has_percentage, zip(starts, ends, strict=True)))
        if len(run) > 1 and not has_risk[0] and all(has_risk[1:]):
            run, has_risk = run[1:], has_risk[1:]  # the diagnosis, above a table without that row
        if len(run) >= (_MIN_ROWS_WITH_RISKS if all(has_risk) else _MIN_ROWS):
            tables.append((run[0][1][0], run[-1][1][1]))
    return tables


def _get_line_span(text: str, span: Span, sentence_span: Span) -> Span:
    """Return the part of the sentence that is on the same line as `span`."""
    start = max(text.rfind("\n", sentence_span[0], span[0]) + 1, sentence_span[0])
    end = text.find("\n", span[1], sentence_span[1])
    return start, sentence_span[1] if end < 0 else end


@dataclass(frozen=True)
class Report:
    text: str
    sections: list[Section]
    nodules: dict[str, str]  # titles by key; empty for a report on one nodule
    passages: list[Passage]
    lexicon: Lexicon
    kind: TextKind
    molecular: list[MolecularStatement]

    def get_passages(self, key: str) -> list[Passage]:
        """Return the passages about the specimen `key`, or all of them for the empty key."""
        return [passage for passage in self.passages if not key or key in passage.nodules]


def parse_report(text: str, lexicon: Lexicon | None = None) -> Report:
    check_count(len(text), MAX_REPORT_CHARACTERS, "characters in this report")
    lexicon = lexicon or load_lexicon()
    text = convert_dictated_punctuation(normalize_spacing(text))
    sections = find_sections(text)
    kind = classify_text(text, sections)
    known_by_span: dict[Span, list[Sentence]] = {}  # most sentences are the same in each pass
    passages = _read_passages(text, lexicon, sections, [], known_by_span)
    if tables := find_reference_tables(text, passages):
        sections = _split_off_tables(sections, tables)
        passages = _read_passages(text, lexicon, sections, [], known_by_span)
    nodules, markers = find_markers(text, sections, passages)
    if markers:
        passages = _read_passages(text, lexicon, sections, markers, known_by_span)
    molecular = read_statements(text, passages, markers)
    classify_passages(text, passages)
    return Report(text, sections, nodules, passages, lexicon, kind, molecular)


def _read_passages(
    text: str,
    lexicon: Lexicon,
    sections: list[Section],
    markers: list[Marker],
    known_by_span: dict[Span, list[Sentence]],
) -> list[Passage]:
    marker_starts = [marker.start for marker in markers]
    passages: list[Passage] = []
    current: tuple[str, ...] = ()
    for section in sections:
        start, end = section.span
        own = markers[
            bisect.bisect_left(marker_starts, start) : bisect.bisect_left(marker_starts, end)
        ]
        segment_starts = [Marker(start, current), *own]
        segments = []
        for boundary, segment_end in zip(
            segment_starts, [*(marker.start for marker in own), end], strict=True
        ):
            sentences = read_sentences(text, lexicon, (boundary.start, segment_end), known_by_span)
            passages += [
                Passage(s, section.kind, boundary.nodules, section.title) for s in sentences
            ]
            if own:
                segments.append((boundary.nodules, any(s.get_evidence_spans() for s in sentences)))
        if own:
            current = _get_specimens_for_next_section(segments)
    return passages


def _get_specimens_for_next_section(
    segments: list[tuple[tuple[str, ...], bool]],
) -> tuple[str, ...]:
    """Return whom the next section is about, from each segment's specimens and evidence flag.

    After a list of specimens it is about none, unless the last entry is only a heading.
    """
    last_specimens, last_has_evidence = segments[-1]
    if len({specimens for specimens, _ in segments[1:]}) == 1:
        return last_specimens if len(last_specimens) == 1 else ()
    is_heading = not last_has_evidence and any(has_evidence for _, has_evidence in segments)
    return last_specimens if is_heading else ()


def _split_off_tables(sections: list[Section], tables: list[Span]) -> list[Section]:
    boundaries = sorted(index for table in tables for index in table)
    parts = []
    for section in sections:
        start, end = section.span
        cuts = boundaries[
            bisect.bisect_right(boundaries, start) : bisect.bisect_left(boundaries, end)
        ]
        for span in zip([start, *cuts], [*cuts, end], strict=True):
            if bisect.bisect_right(boundaries, span[0]) % 2:
                parts.append(Section("reference", "Reference table", span))
            else:
                parts.append(Section(section.kind, section.title, span))
    return parts


EMPTY = "There is no text. Paste a cytology report."
MANY_REPORTS = "This looks like many reports in one text. Put them in a table, one a row."
NOT_ENGLISH = "This does not read as English, the only language that Thyroboard can read."
NOT_THYROID_CYTOLOGY = (
    "This does not read as thyroid cytology. Paste an FNA report, or its microscopic description."
)
RESECTION = (
    "This reads as a resection report, not an FNA. Its findings are marked, but the Bethesda "
    "categories and the paper's counts are for cytology. Open it on the Resection page."
)
RADIOLOGY = (
    "This does not read as thyroid cytology: it is an ultrasound or other radiology report. "
    "Open it on the Radiology report page."
)
_ENGLISH = re.compile(
    r"\b(?:the|and|of|with|are|is|not|for|without|cells|seen|present|show)\b", re.IGNORECASE
)
_THYROID = re.compile(r"thyro|follic|colloid|h[uü]e?rthle|\bptc\b", re.IGNORECASE)
_OTHER_PRIMARY = re.compile(r"\b(?:lung|colon|colorectal|melanoma|breast|marrow)\b", re.IGNORECASE)
_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
_THYROID_SPECIFIC_FINDINGS = {"grooves", "pseudoinclusions", "psammoma_bodies", "papillae"}


def describe_other_organ(organ: str) -> str:
    return (
        f"This does not read as thyroid cytology: the specimen is from another site ({organ}). "
        "Bethesda thyroid categories and the ratio do not apply to it."
    )


def check_suitability(report: Report) -> str | None:
    text = report.text
    latin_count = len(text.encode("ascii", "ignore").translate(None, _NOT_LETTERS))
    letters = latin_count if text.isascii() else sum(map(str.isalpha, text))
    if not letters:
        return EMPTY
    if len(report.nodules) > MAX_NODULES:
        return MANY_REPORTS
    specimen_passages = [passage for passage in report.passages if passage.is_about_specimen]
    own = [passage for passage in specimen_passages if passage.kind != "comment"]
    topics = [topic for passage in report.passages for topic in passage.sentence.topics]
    foreign = sum(topic.name == "foreign" for topic in topics)
    if (foreign >= 2 and foreign > len(_ENGLISH.findall(text))) or latin_count < 0.6 * letters:
        return NOT_ENGLISH
    if report.kind is TextKind.RADIOLOGY:
        return RADIOLOGY
    if report.kind is TextKind.RESECTION:
        return RESECTION if _THYROID.search(text) else NOT_THYROID_CYTOLOGY
    names_assay = any(s.assay is not Assay.OTHER for s in report.molecular)
    is_molecular = report.kind is TextKind.MOLECULAR and report.molecular
    if is_molecular:
        is_thyroid = names_assay or _THYROID.search(text) or not _OTHER_PRIMARY.search(text)
        return None if is_thyroid else NOT_THYROID_CYTOLOGY

    findings = {mention.finding for passage in own for mention in passage.sentence.mentions}
    categories = [c for passage in specimen_passages for c in passage.sentence.categories]
    firmness = max((category.firmness for category in categories), default=0)
    names_thyroid = bool(_THYROID.search(text))
    if report.nodules:
        organs = [find_other_organ(text, report.get_passages(key)) for key in report.nodules]
        if any(organs):
            return None  # each specimen gets its own result or reason
    elif organ := find_other_organ(text, report.passages):
        return describe_other_organ(organ)
    is_brief = letters < 80
    if firmness == 3 or (firmness and (names_thyroid or is_brief)):
        return None
    if findings & _THYROID_SPECIFIC_FINDINGS or len(findings) >= (1 if names_thyroid else 2):
        return None
    return NOT_THYROID_CYTOLOGY
