"""Collect each nodule's findings and stated category, after the user's corrections."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from thyroboard.nlp.locations import Location, find_locations
from thyroboard.nlp.sentences import FuzzyMatch
from thyroboard.reports.bethesda import IMPLIED, NAME, NUMERAL, Category, get_category_facts
from thyroboard.reports.descriptions import select_description
from thyroboard.reports.mentions import Mention, Passage, Sentence, read_sentences
from thyroboard.reports.molecular import (
    UNATTRIBUTED,
    Assay,
    MolecularCall,
    MolecularResult,
    combine_statements,
)
from thyroboard.reports.parsing import RESECTION, Report, check_suitability, describe_other_organ
from thyroboard.reports.specimens import find_other_organ
from thyroboard.reports.variants import normalize_variant
from thyroboard.schema.assessment import (
    CategoryCorrection,
    Correction,
    Excerpt,
    Finding,
    FindingCorrection,
    MolecularCorrection,
    Span,
    State,
)

_MAX_BRIEF_WORDS = 5
_MAX_PERCENTAGE_DISTANCE_CHARS = 40
_AMENDED_HEADINGS = ("amended", "revised", "corrected", "updated")
_NONDIAGNOSTIC, _BENIGN, _SUSPICIOUS, _MALIGNANT = 1, 2, 5, 6
_QUALIFIED_BENIGN = (
    "The diagnosis is benign in part, but also raises atypia or a tumour. Choose the category."
)


@dataclass(frozen=True)
class StatedCategory:
    number: int | None = None
    spans: tuple[Span, ...] = ()
    remark: str | None = None
    malignant: bool = False  # VI is stated, even if beside another category
    has_separate_diagnoses: bool = False  # they may be of specimens that were not told apart


@dataclass(frozen=True, slots=True)
class _Candidate:
    category: Category
    passage: Passage
    is_final: bool  # false for an on-site assessment, or for a numeral in a comment

    @property
    def rank(self) -> tuple[bool, int, bool]:
        return self.is_final, self.category.firmness, self.passage.kind == "diagnosis"


def find_stated_category(passages: list[Passage], text: str) -> StatedCategory:
    """Return the category, or a remark without one where the diagnoses disagree.

    A numeral outranks a category's name, and a name outranks a diagnosis that implies it.
    """
    own = [passage for passage in passages if passage.is_about_specimen]
    candidates = _collect_candidates(own, text)
    malignant = any(passage.sentence.has_topic("malignant") for passage in own)
    if not candidates:
        return StatedCategory(malignant=malignant)
    best = max(
        candidates,
        key=lambda c: (
            c.rank,
            c.category.is_standalone and not _is_thyroiditis(c.category, text),
            c.category.number,
        ),
    )
    conflicting = [c for c in candidates if _is_conflicting(best, c, text)]
    involved = [best, *conflicting]
    malignant |= any(candidate.category.number == _MALIGNANT for candidate in involved)
    if conflicting:
        return StatedCategory(
            spans=tuple(candidate.category.span for candidate in involved),
            remark=describe_conflict(candidate.category.number for candidate in involved),
            malignant=malignant,
            has_separate_diagnoses=any(c.passage is not best.passage for c in conflicting),
        )
    number = best.category.number
    if number == _BENIGN and _is_qualified_benign(best, own):
        return StatedCategory(remark=_QUALIFIED_BENIGN, malignant=malignant)
    min_firmness = min(best.category.firmness, NAME)
    spans = tuple(
        candidate.category.span
        for candidate in candidates
        if candidate.category.number == number and candidate.category.firmness >= min_firmness
    )
    return StatedCategory(number, spans, malignant=malignant)


def describe_conflict(numbers: Iterable[int]) -> str:
    numerals = " and ".join(
        get_category_facts(number)["numeral"] for number in sorted(set(numbers))
    )
    return f"The report states more than one category ({numerals}). Choose this nodule's."


def _collect_candidates(passages: list[Passage], text: str) -> list[_Candidate]:
    has_diagnosis = any(passage.kind == "diagnosis" for passage in passages)
    candidates = []
    for passage in passages:
        sentence = passage.sentence
        for category in sentence.categories:
            if passage.kind == "comment":
                is_amendment = sentence.has_topic("amendment") or category.is_replacement
                is_general = sentence.has_topic("generalisation")
                is_addendum = passage.section_title.lower() == "addendum"
                is_addendum &= category.is_delimited and not _is_general(sentence)
                if is_amendment or (category.firmness == NUMERAL and not is_general):
                    candidates.append(_Candidate(category, passage, is_amendment or is_addendum))
                continue
            # "Benign" and "malignant" are also everyday adjectives.
            is_adjective = text[slice(*category.span)].lower() in ("benign", "malignant")
            is_verdict = passage.kind == "diagnosis" or sentence.words <= _MAX_BRIEF_WORDS
            if passage.kind != "description" or not has_diagnosis:
                is_verdict |= category.is_standalone
            if is_verdict or (category.firmness >= NAME and not is_adjective):
                is_on_site = category.number == _NONDIAGNOSTIC and sentence.has_topic("on_site")
                is_final = not (is_on_site or (passage.kind == "specimen" and has_diagnosis))
                candidates.append(_Candidate(category, passage, is_final))
    if len(candidates) < 2:
        return candidates
    return [c for c in candidates if _is_replacement(c)] or _drop_boilerplate(candidates, text)


def _is_replacement(candidate: _Candidate) -> bool:
    """Return whether an amendment gives the category in place of the report's earlier one."""
    title = candidate.passage.section_title.lower()
    if title.startswith(_AMENDED_HEADINGS):
        return candidate.is_final
    # A molecular test, or a statistic, also reclassifies nodules "as benign".
    is_numeral = candidate.category.firmness == NUMERAL
    return (
        candidate.category.is_replacement
        and is_numeral
        and not _is_general(candidate.passage.sentence)
    )


def _is_general(sentence: Sentence) -> bool:
    return sentence.has_topic("generalisation") or sentence.has_topic("boilerplate")


def _drop_boilerplate(candidates: list[_Candidate], text: str) -> list[_Candidate]:
    """Return `candidates` without the general statements, if another one names a category."""
    specific = [candidate for candidate in candidates if not _is_boilerplate(candidate, text)]
    has_diagnosis = any(c.is_final and c.category.firmness >= NAME for c in specific)
    return specific if has_diagnosis else candidates


def _is_boilerplate(candidate: _Candidate, text: str) -> bool:
    if candidate.category.is_delimited:
        return False
    sentence, start = candidate.passage.sentence, candidate.category.span[0]
    if candidate.category.number == _BENIGN and sentence.has_topic("portion"):
        return True
    prefix = text[max(start - _MAX_PERCENTAGE_DISTANCE_CHARS, sentence.span[0]) : start]
    return _is_general(sentence) or "%" in prefix


def _is_conflicting(best: _Candidate, other: _Candidate, text: str) -> bool:
    """Return whether `other` is a second diagnosis, and not a qualifier of `best`."""
    first, second = best.category, other.category
    if first.number == second.number or other.is_final != best.is_final:
        return False
    if second.firmness == NUMERAL or other.passage.kind == "comment":
        return True
    if first.number <= _BENIGN < second.number:
        return True
    if best.passage.kind == "diagnosis" and other.passage.kind == "description":
        return False
    if second.firmness == IMPLIED:
        if (first.number, second.number) == (_SUSPICIOUS, _MALIGNANT):
            return False  # "Suspicious for malignancy: papillary carcinoma"
        if second.number <= _BENIGN:
            is_background = _is_thyroiditis(second, text)
            is_outranked = first.firmness == NUMERAL or (
                first.firmness == NAME and first.number <= _BENIGN
            )
            if is_background or is_outranked:
                return False
    return second.is_standalone or (second.firmness == NAME and second.number > first.number > 1)


def _is_thyroiditis(category: Category, text: str) -> bool:
    """Return whether the mention is thyroiditis, often the background of another diagnosis."""
    return "thyroiditis" in text[slice(*category.span)].lower()


def _is_qualified_benign(best: _Candidate, passages: list[Passage]) -> bool:
    """Return whether a benign diagnosis without a numeral stands beside a doubt of neoplasia."""
    if best.category.firmness == NUMERAL:
        return False
    for passage in passages:
        sentence = passage.sentence
        if sentence.has_topic("indeterminate_grade") or sentence.has_topic("malignant"):
            return True
        if sentence.has_topic("aside") or passage.kind not in ("diagnosis", best.passage.kind):
            continue
        if sentence.has_topic("neoplasm") or sentence.has_topic("other_tumour"):
            return True
        if any(category.number > _BENIGN for category in sentence.uncertain_categories):
            return True
        has_atypia = any(m.finding == "atypia" and m.state != "absent" for m in sentence.mentions)
        if has_atypia and best.category.firmness == IMPLIED:
            return True
    return False


_CLEARING = re.compile(r"clear|powder|orphan|ground|glass|pall?[eo]|margin|washed", re.IGNORECASE)
_UNATTRIBUTED = "A diagnosis in the report names no nodule. Choose this nodule's category."
_NoduleCorrection = FindingCorrection | Excerpt | CategoryCorrection | MolecularCorrection
_RANK: dict[State, int] = {"absent": 0, "uncertain": 1, "present": 2}


@dataclass(frozen=True)
class NoduleFindings:
    key: str  # "" in a report on one nodule
    title: str
    rejection: str | None
    description: list[Sentence]  # the text that is weighed
    findings: list[Finding]
    category: StatedCategory = StatedCategory()
    psammoma_elsewhere: bool = False  # reported, though outside the description
    other_tumour: bool = False  # medullary, anaplastic, metastatic or lymphoid tumour is suspected
    names_ptc: bool = False  # the diagnosis or the description names PTC or NIFTP
    has_nuclear_clearing: bool = False  # pale chromatin, in words that are specific to PTC
    fuzzy_matches: tuple[FuzzyMatch, ...] = ()
    molecular: MolecularResult = field(default_factory=MolecularResult)
    location: Location = field(default_factory=Location)

    @property
    def states(self) -> dict[str, State]:
        return {finding.name: finding.state for finding in self.findings}

    @property
    def spans(self) -> list[Span]:
        return [sentence.span for sentence in self.description]


def read_nodules(report: Report, corrections: Sequence[Correction] = ()) -> list[NoduleFindings]:
    if rejection := check_suitability(report):
        specimen_sentences = [
            p.sentence for p in report.passages if p.is_about_specimen and rejection == RESECTION
        ]
        findings = merge_mentions(specimen_sentences, {})
        return [NoduleFindings("", "", rejection, specimen_sentences, findings)]
    edits = [c for c in corrections if isinstance(c, _NoduleCorrection)]
    return [
        _read_nodule(report, key, [edit for edit in edits if edit.nodule == key])
        for key in report.nodules or [""]
    ]


def _read_nodule(report: Report, key: str, corrections: list[_NoduleCorrection]) -> NoduleFindings:
    own = report.get_passages(key)
    common = [passage for passage in report.passages if key and not passage.nodules]
    if key and (organ := find_other_organ(report.text, own)):
        rejection = describe_other_organ(organ)
        return NoduleFindings(key, report.nodules[key], rejection, [], [])
    description = select_description(own)
    category = find_stated_category(own, report.text)
    if key:
        category = _apply_unattributed_diagnosis(report, category, common)
    molecular = _read_molecular_result(report, key)
    corrected_states = {}
    for correction in corrections:
        if isinstance(correction, Excerpt):
            description = read_sentences(report.text, report.lexicon, correction.span)
        elif isinstance(correction, CategoryCorrection):
            category = StatedCategory(correction.category, malignant=correction.category == 6)
        elif isinstance(correction, MolecularCorrection):
            molecular = MolecularResult(
                Assay(correction.assay) if correction.assay else None,
                MolecularCall(correction.result) if correction.result else None,
                tuple(map(normalize_variant, correction.variants)),
                molecular.spans,
            )
        else:
            corrected_states[correction.finding] = correction.state
    specimen_sentences = [passage.sentence for passage in own + common if passage.is_about_specimen]
    reported = {
        mention.finding
        for sentence in specimen_sentences
        if not sentence.has_topic("aside")
        for mention in sentence.mentions
        if mention.state != "absent" and mention.finding not in corrected_states
    }
    findings = merge_mentions(description, corrected_states)
    diagnosed = [p.sentence for p in own if p.is_about_specimen and p.kind != "comment"]
    clearing_spans = [
        span
        for finding in findings
        if (finding.name, finding.state) == ("pale_chromatin", "present")
        for span in finding.spans
    ]
    return NoduleFindings(
        key,
        report.nodules.get(key, ""),
        None,
        description,
        findings,
        category,
        "psammoma_bodies" in reported,
        "amyloid" in reported or any(map(_has_other_tumour, specimen_sentences)),
        any(sentence.has_topic("ptc") for sentence in diagnosed),
        any(_CLEARING.search(report.text, *span) for span in clearing_spans),
        _collect_fuzzy_matches([*description, *diagnosed]),
        molecular,
        _find_location(report, key, own),
    )


def _read_molecular_result(report: Report, key: str) -> MolecularResult:
    """Return a nodule's result. One that names no nodule goes to the only indeterminate one."""
    own = [s for s in report.molecular if not key or key in s.nodules]
    unattributed = [s for s in report.molecular if key and not s.nodules]
    if not any(statement.call or statement.variants for statement in unattributed):
        return combine_statements(own)
    if any(statement.call for statement in own):
        return combine_statements(own)
    indeterminate = [
        other
        for other in report.nodules
        if find_stated_category(report.get_passages(other), report.text).number not in (1, 2, 6)
    ]
    if indeterminate == [key]:
        return combine_statements([*own, *unattributed])
    return (
        combine_statements(own) if len(indeterminate) == 1 else MolecularResult(remark=UNATTRIBUTED)
    )


def _find_location(report: Report, key: str, passages: list[Passage]) -> Location:
    """Return the side and level on which the nodule's title and passages agree."""
    locations = [mention.location for mention in find_locations(report.nodules.get(key, ""))]
    if not locations or not (locations[0].side and locations[0].level):
        stated = [
            mention.location
            for passage in passages
            if passage.kind in ("specimen", "diagnosis", "unheaded", "molecular")
            and len(passage.nodules) < 2
            for mention in find_locations(report.text, *_get_current_span(passage.sentence))
        ]
        title = locations[0] if locations else Location()
        locations += [own for own in stated if own.side and own.can_match(title)]
    sides = {location.side for location in locations} - {None}
    levels = {location.level for location in locations} - {None}
    if len(sides) > 1:
        return Location()
    return Location(next(iter(sides), None), levels.pop() if len(levels) == 1 else None)


def _get_current_span(sentence: Sentence) -> Span:
    """Return the part of `sentence` before any words about an earlier specimen."""
    start, end = sentence.span
    return start, sentence.past_spans[0][0] if sentence.past_spans else end


def _apply_unattributed_diagnosis(
    report: Report, own: StatedCategory, common: list[Passage]
) -> StatedCategory:
    """Return a specimen's category, given the passages that name no specimen."""
    shared = find_stated_category(common, report.text)
    if shared == StatedCategory():
        return own
    is_missing = [
        find_stated_category(report.get_passages(key), report.text) == StatedCategory()
        for key in report.nodules
    ]
    if all(is_missing):
        return shared
    shared = find_stated_category([p for p in common if p.kind != "comment"], report.text)
    if shared.spans and any(is_missing) and own.number != shared.number:
        return StatedCategory(remark=_UNATTRIBUTED, malignant=own.malignant or shared.malignant)
    return own


def _has_other_tumour(sentence: Sentence) -> bool:
    if sentence.has_topic("other_tumour"):
        return True
    organs = {topic.word for topic in sentence.topics if topic.name == "organ"}
    if "parathyroid" in organs:
        return True
    is_about_spread = "lymph node" in organs or any(
        map(sentence.has_topic, ("staging", "modality", "ptc"))
    )
    names_primary = bool(organs - {"lymph node", "thyroid"})
    return sentence.has_topic("metastasis") and (names_primary or not is_about_spread)


def _collect_fuzzy_matches(sentences: list[Sentence]) -> tuple[FuzzyMatch, ...]:
    matches = {match for sentence in sentences for match in sentence.fuzzy_matches}
    return tuple(sorted(matches, key=lambda match: match.span))


def merge_mentions(
    sentences: list[Sentence], corrected_states: dict[str, State | None]
) -> list[Finding]:
    """Return one finding for each name. Present outranks uncertain, which outranks absent."""
    by_name: dict[str, list[Mention]] = {}
    for sentence in sentences:
        for mention in sentence.mentions:
            by_name.setdefault(mention.finding, []).append(mention)
    findings = []
    for name in by_name | corrected_states:
        mentions = by_name.get(name, [])
        if len(mentions) > 1 and any(mention.state == "absent" for mention in mentions):
            mentions = [mention for mention in mentions if not mention.is_look_alike]
        found = max((mention.state for mention in mentions), key=_RANK.__getitem__, default=None)
        deciding = [mention for mention in mentions if mention.state == found]
        if state := corrected_states.get(name, found):
            quantity = next((m.quantity for m in deciding if m.quantity), None)
            finding = Finding(
                name=name,
                state=state,
                software_state=found,
                quantity=quantity if state == found else None,
                spans=[mention.span for mention in deciding],
                cues=list(dict.fromkeys(mention.cue for mention in deciding if mention.cue)),
            )
            findings.append(finding)
    return findings
