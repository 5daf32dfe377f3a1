"""Collect the lymph nodes that a report describes one by one."""

import re
from dataclasses import dataclass, field, replace

from thyroboard.nlp.lexicon import Lexicon
from thyroboard.nlp.patterns import resolve_span_states
from thyroboard.nlp.sizes import find_sizes
from thyroboard.ultrasound.radiology.clauses import Clause, Subject
from thyroboard.ultrasound.radiology.mentions import TOPICS
from thyroboard.ultrasound.radiology.nodules import LymphNode
from thyroboard.ultrasound.radiology.sections import SectionKind

_THYROID_WORD = re.compile(r"nodul|thyroid|lobe|isthm|rads|\btr ?\d", re.IGNORECASE)
_ONE_NODE = re.compile(r"\bnode\b", re.IGNORECASE)
_MIN_DESCRIPTION_WORDS = 4  # "Suspicious nodes" alone is a template's label


@dataclass
class LymphNodeReader:
    text: str
    lexicon: Lexicon
    nodes: list[LymphNode] = field(default_factory=list)
    is_active: bool = False  # whether a clause that does not name the thyroid is about a node
    is_summary: bool = False
    has_antecedent: bool = False  # whether the previous clause introduced a node

    def start_section(self, kind: SectionKind) -> None:
        self.is_active = kind is SectionKind.NODES
        self.is_summary = kind is SectionKind.IMPRESSION

    def read_clause(self, clause: Clause) -> bool:
        """Record `clause` if it describes a lymph node. Return whether it is about nodes."""
        self.is_active |= self.has_antecedent and clause.starts_with_pronoun
        self.has_antecedent = False
        if clause.subject is Subject.OTHER_STRUCTURE:
            return False
        if clause.subject is not Subject.LYMPH_NODE:
            self.is_active &= not (clause.labels or _THYROID_WORD.search(clause.text))
            if not self.is_active:
                return False
        if not (self._is_denied(clause) or (self.is_summary and self.nodes)):
            self._record_node(clause)
            self.has_antecedent = bool(_ONE_NODE.search(clause.text)) and not self.is_summary
        return True

    def _is_denied(self, clause: Clause) -> bool:
        noun = TOPICS["lymph_node"].search(self.text, *clause.span)
        if not noun:
            return False
        scope = (clause.span[0], noun.end())
        return "absent" in resolve_span_states(self.text, scope, [noun.span()], self.lexicon)

    def _record_node(self, clause: Clause) -> None:
        span, has_noun = clause.span, clause.subject is Subject.LYMPH_NODE
        sizes = find_sizes(self.text, *span)
        cues = [cue.span() for cue in TOPICS["suspicious_node"].finditer(self.text, *span)]
        is_suspicious = "present" in resolve_span_states(self.text, span, cues, self.lexicon)
        is_description = has_noun and len(clause.text.split()) >= _MIN_DESCRIPTION_WORDS
        if sizes or (is_suspicious and is_description):
            self.nodes.append(
                LymphNode(sizes[0].diameters_mm if sizes else (), span, is_suspicious)
            )
            self.is_active = not self.is_summary
        elif is_suspicious and self.nodes and not has_noun:
            self.nodes[-1] = replace(self.nodes[-1], is_suspicious=True)
