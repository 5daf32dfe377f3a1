"""Parse an ultrasound report into its nodules and lymph nodes.

The stages are `sections` (sentences), `splitting` and `clauses` (one subject each), then
`findings`, `impression` and `lymph_nodes` (attribution). `tables` reads tabular nodules, and
`corrections` applies an addendum.
"""

import re
from dataclasses import dataclass, replace

from thyroboard.io.files import MAX_REPORT_CHARACTERS, check_count
from thyroboard.nlp.dates import DateMention, DateRole, find_dates
from thyroboard.nlp.lexicon import load_lexicon
from thyroboard.nlp.patterns import convert_dictated_punctuation, normalize_spacing
from thyroboard.ultrasound.radiology.clauses import Subject
from thyroboard.ultrasound.radiology.corrections import apply_correction
from thyroboard.ultrasound.radiology.findings import FindingsReader
from thyroboard.ultrasound.radiology.impression import ImpressionReader
from thyroboard.ultrasound.radiology.lymph_nodes import LymphNodeReader
from thyroboard.ultrasound.radiology.mentions import TOPICS
from thyroboard.ultrasound.radiology.nodules import LymphNode, ReportedNodule
from thyroboard.ultrasound.radiology.sections import SectionKind, split_sections
from thyroboard.ultrasound.radiology.splitting import ClauseSplitter
from thyroboard.ultrasound.radiology.tables import read_tables

MAX_RADIOLOGY_CHARACTERS = MAX_REPORT_CHARACTERS // 10  # a long report has 5,000
_THYROID = re.compile(r"\bthyroid|isthmus|ti-?rads|goit(?:er|re)|\btr ?[1-5]\b", re.IGNORECASE)
_OTHER_ORGAN = re.compile(
    r"\b(?:breast|bi-?rads|liver|hepat|renal|kidney|lung|pulmon|ovar|uter|testi|prostat|pancrea)",
    re.IGNORECASE,
)
_WHOLE_BODY_TITLE = re.compile(
    r"\s*+(?!.*(?:ultraso|sonogra|\bus\b)).{0,60}(?<!\bon\s)\b(?:ct|mri|pet)\b", re.IGNORECASE
)
_SONOGRAPHIC_TERM = re.compile(r"echoic|echogenic|echotexture|spongiform|doppler", re.IGNORECASE)


@dataclass(frozen=True)
class RadiologyReport:
    text: str  # with the indices of the original
    nodules: list[ReportedNodule]
    lymph_nodes: list[LymphNode]

    @property
    def is_about_thyroid(self) -> bool:
        """False for a text that names another organ and not the thyroid, or that names nothing."""
        if _THYROID.search(self.text):
            return True
        return bool(self.nodules) and not _OTHER_ORGAN.search(self.text)


def parse_radiology_report(text: str) -> RadiologyReport:
    """Return the nodules and lymph nodes that `text` describes. Raises InputError over a limit."""
    check_count(len(text), MAX_RADIOLOGY_CHARACTERS, "characters in this radiology report")
    text, lexicon = convert_dictated_punctuation(normalize_spacing(text)), load_lexicon()
    without_provisos = TOPICS["proviso"].sub(lambda match: " " * len(match[0]), text)
    splitter = ClauseSplitter(without_provisos, lexicon, find_dates(text))
    findings, node_reader = FindingsReader(), LymphNodeReader(text, lexicon)
    tables = read_tables(text, lexicon)
    for _, nodules in tables:
        for nodule in nodules:
            findings.add_nodule(nodule)
    # A lung has lobes and nodules too. An ultrasound report can name a CT in its indication.
    covers_other_organs = _WHOLE_BODY_TITLE.match(text) and not _SONOGRAPHIC_TERM.search(text)
    for section in split_sections(text, lexicon, excluded=[span for span, _ in tables]):
        findings.start_section()
        node_reader.start_section(section.kind)
        is_summary = section.kind is SectionKind.IMPRESSION and findings.nodules
        impression = ImpressionReader(findings) if is_summary else None
        for sentence in section.sentences:
            is_excluded = covers_other_organs and not _THYROID.search(text, *sentence.span)
            clauses = splitter.split_sentence(sentence)
            if section.kind is SectionKind.ADDENDUM and not any(c.is_indefinite for c in clauses):
                apply_correction(text, sentence.span, lexicon, findings.nodules)
                continue
            for clause in clauses:
                if is_excluded:
                    clause.subject = Subject.OTHER_STRUCTURE
                elif node_reader.read_clause(clause):
                    clause.subject = Subject.LYMPH_NODE
            if impression:
                impression.read_sentence(clauses)
            else:
                findings.read_sentence(sentence, clauses)
        findings.remove_undescribed_nodules()
    _set_comparison_date(findings.nodules, splitter.dates)
    return RadiologyReport(text, findings.nodules, node_reader.nodes)


def _set_comparison_date(nodules: list[ReportedNodule], dates: list[DateMention]) -> None:
    """Give a nodule's only earlier size the date of the only comparison study."""
    earlier_dates = {mention.date for mention in dates if mention.role == DateRole.EARLIER_STUDY}
    for nodule in nodules:
        if len(earlier_dates) == len(nodule.earlier_sizes) == 1:
            (size,), (date,) = nodule.earlier_sizes, earlier_dates
            nodule.earlier_sizes = [replace(size, date=size.date or date)]
