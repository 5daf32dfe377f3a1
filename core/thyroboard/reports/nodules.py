"""Resolve which specimens a report covers, and which part of its text belongs to each."""

import bisect
import itertools
import re
from collections import defaultdict
from dataclasses import dataclass

from thyroboard.nlp.sentences import Section
from thyroboard.reports.mentions import Passage
from thyroboard.reports.specimens import THYROID, Reference, find_references

_SEPARATOR = re.compile(r"(?P<strong>;|\b(?:while|whilst|whereas)\b)|[,\n]|\b(?:and|but)\b", re.I)
_SITE_NOUNS = r"(?:[\s,()]|\b(?:the|of|in|from|thyroid|lobes?|nodules?|poles?|gland)\b){0,12}"
_COORDINATION = re.compile(rf"{_SITE_NOUNS}(?:\band\b|[&/+,]){_SITE_NOUNS}", re.IGNORECASE)
_LABEL_END = re.compile(r"[^\n.:;]{0,50}:")
_RESPECTIVELY = re.compile(r"\brespectively\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ResolvedReference:
    reference: Reference
    keys: tuple[str, ...]
    is_ambiguous: bool = False  # it denotes one of `keys`, not all of them


@dataclass(frozen=True, slots=True)
class Marker:
    start: int
    nodules: tuple[str, ...]  # empty where the text cannot be attributed


def is_coordinated(text: str, first: Reference, second: Reference) -> bool:
    """Return whether the two references form one phrase, such as "right and left lobes"."""
    if first.passage is not second.passage or first.kind != second.kind or second.starts_line:
        return False
    return bool(_COORDINATION.fullmatch(text, first.end, second.start))


def locate_markers(text: str, resolved: list[ResolvedReference]) -> list[Marker]:
    """Return one marker for each change of specimen, at the start of the reference's clause."""
    markers: list[Marker] = []
    previous: Reference | None = None
    evidence_starts: list[int] = []
    is_distributive = False
    for current in sorted(resolved, key=lambda item: item.reference.start):
        reference, keys = current.reference, current.keys
        if previous and previous.passage is not reference.passage:
            previous = None
        if previous is None:
            sentence = reference.passage.sentence
            evidence_starts = sorted(start for start, _ in sentence.get_evidence_spans())
            is_distributive = bool(_RESPECTIVELY.search(text, *sentence.span))
        current_keys = markers[-1].nodules if markers else ()
        if current.is_ambiguous:
            if current_keys and set(current_keys) <= set(keys):
                continue
            keys = ()
        if is_distributive:
            keys = ()
        if previous and is_coordinated(text, previous, reference):
            markers[-1] = Marker(markers[-1].start, tuple(dict.fromkeys(current_keys + keys)))
        elif previous is None or keys != current_keys:
            start = _find_clause_start(text, reference, previous, markers, evidence_starts)
            while markers and markers[-1].start >= start:
                start = markers.pop().start
            markers.append(Marker(start, keys))
        previous = reference
    return markers


def _find_clause_start(
    text: str,
    reference: Reference,
    previous: Reference | None,
    markers: list[Marker],
    evidence_starts: list[int],
) -> int:
    def has_evidence(start: int, end: int) -> bool:
        return bisect.bisect_left(evidence_starts, start) < bisect.bisect_left(evidence_starts, end)

    if reference.starts_line:
        return reference.start
    sentence_start, sentence_end = reference.passage.sentence.span
    gap_start = previous.end if previous else sentence_start
    separators = list(_SEPARATOR.finditer(text, gap_start, reference.start))
    strong = [separator for separator in separators if separator["strong"]]
    if previous is None:
        is_label = bool(_LABEL_END.match(text, reference.end))
        line_start = text.rfind("\n", sentence_start, reference.start) + 1
        if is_label and line_start:
            return line_start
        if strong and (is_label or has_evidence(reference.end, sentence_end)):
            return strong[-1].end()
        return sentence_start
    if not has_evidence(markers[-1].start, reference.start) and not separators:
        return markers[-1].start if reference.kind != previous.kind else reference.start
    # In "benign on the right and malignant on the left", each reference follows its statement.
    if has_evidence(markers[-1].start, previous.start):
        return (strong or separators)[0].end() if separators else previous.end
    if not separators:
        return reference.start
    if strong and has_evidence(separators[-1].end(), reference.start):
        return strong[-1].end()
    return separators[-1].end()


_SITE_WORD = re.compile(
    r"\b(?:right|left|isthm\w+|thyroid(?! carc)|lobes?|nodes?|pole|fnac?)\b|^\W*nodule",
    re.IGNORECASE,
)
_VERDICT_WORD = re.compile(
    r"bethesda|category|benign|malignan|suspicious|atypia of|neoplasm|non-?diag|carcinoma|nodule"
    r"|goit|thy ?\d|\baus\b|unsatisf",
    re.IGNORECASE,
)
_CATEGORY_AT_START = re.compile(
    r"\W*(?:bethesda|category|benign|malignant|suspicious|atypia of|non-?diag|follicular neoplasm"
    r"|aus\b|unsatisf)",
    re.IGNORECASE,
)
_MAX_LABEL_DISTANCE_CHARS = 70
_INDEX_BY_ORDINAL = {"first": 0, "second": 1, "third": 2}
_CANONICAL_LEVEL = {"superior": "upper", "inferior": "lower"}


@dataclass(frozen=True, slots=True)
class Site:
    side: str = ""
    level: str = ""
    organ: str = ""

    @property
    def title(self) -> str:
        return " ".join(filter(None, (self.side, self.level, self.organ)))

    @property
    def canonical_level(self) -> str:
        return _CANONICAL_LEVEL.get(self.level, self.level)

    def can_match(self, other: Site) -> bool:
        """Return whether both can be one site. An empty side or level matches any."""
        sides = {self.side, other.side} - {""}
        levels = {self.canonical_level, other.canonical_level} - {""}
        return self.organ == other.organ and len(sides) < 2 and len(levels) < 2


def find_markers(
    text: str, sections: list[Section], passages: list[Passage]
) -> tuple[dict[str, str], list[Marker]]:
    """Return the specimens' titles by key, and where the text turns to each.

    Both are empty for a report on one specimen.
    """
    references = find_references(text, sections, passages)
    if len(references) > 1:
        for resolve in (_resolve_by_label, _resolve_by_site, _resolve_by_name):
            titles, resolved = resolve(text, references)
            if len(titles) > 1:
                resolved += [
                    ResolvedReference(reference, tuple(titles))
                    for reference in references
                    if reference.kind == "all"
                ]
                return titles, locate_markers(text, resolved)
    return _split_by_repeated_headings(sections)


def _resolve_by_label(
    text: str, references: list[Reference]
) -> tuple[dict[str, str], list[ResolvedReference]]:
    labels = [reference for reference in references if reference.kind == "label"]
    specimen_keys = {
        key for label in labels if _is_specimen_label(text, label) for key in label.keys
    }
    keys = sorted(key for key in specimen_keys if key.isalpha())
    if len(keys) < 2:
        keys = sorted(key for key in specimen_keys if key.isdigit())
    if len(keys) < 2:
        return {}, []
    resolved = [
        ResolvedReference(label, label.keys) for label in labels if set(label.keys) <= set(keys)
    ]
    sites = _find_label_sites(text, references, keys)
    for reference in references:
        if reference.kind == "site":
            matching = tuple(key for key in sites if sites[key].can_match(_get_site(reference)))
            if matching:
                resolved.append(ResolvedReference(reference, matching, len(matching) > 1))
        elif reference.kind == "name":
            index = _INDEX_BY_ORDINAL.get(reference.keys[0].split()[0], len(keys))
            if index < len(keys):
                resolved.append(ResolvedReference(reference, (keys[index],)))
    titles = {key: key.upper() for key in keys}
    titles |= {key: f"{key.upper()}, {site.title}" for key, site in sites.items()}
    return titles, resolved


def _is_specimen_label(text: str, label: Reference) -> bool:
    """Return whether `label` names a specimen, and not an item in a list of findings."""
    if label.has_noun:
        return True
    line = text[label.end : label.end + _MAX_LABEL_DISTANCE_CHARS].split("\n")[0]
    is_letter = label.keys[0].isalpha()
    if not label.starts_line:
        if text[label.end - 1] != ")":
            return text[label.start].isupper() and not text.isupper()
        has_evidence = bool(label.passage.sentence.categories)
        return bool(_SITE_WORD.search(line)) or (is_letter and has_evidence)
    if _SITE_WORD.search(line) or _CATEGORY_AT_START.match(line):
        return True
    is_statement = len(line.split()) > 3 and label.passage.kind != "diagnosis"
    return is_letter and (is_statement or bool(_VERDICT_WORD.search(line)) or not line.strip())


def _find_label_sites(text: str, references: list[Reference], keys: list[str]) -> dict[str, Site]:
    """Pair each label with the site beside it: "A. Right lobe" or "right lobe (A)"."""
    sites: dict[str, Site] = {}
    paired_starts: set[int] = set()
    candidates = [r for r in references if r.kind == "site" or set(r.keys) & set(keys)]
    for first, second in itertools.pairwise(candidates):
        if {first.kind, second.kind} != {"label", "site"} or first.start in paired_starts:
            continue
        label, site = (first, second) if first.kind == "label" else (second, first)
        gap = text[first.end : second.start]
        if len(gap) > _MAX_LABEL_DISTANCE_CHARS or len(label.keys) > 1:
            continue
        if label is second and (label.starts_line or label.passage is not site.passage):
            continue
        if "\n" in gap and gap.split("\n")[0].strip(" :.)"):
            continue
        paired_starts.add(second.start)
        sites.setdefault(label.keys[0], _get_site(site))
    return sites


def _resolve_by_site(
    text: str, references: list[Reference]
) -> tuple[dict[str, str], list[ResolvedReference]]:
    located: list[tuple[Reference, Site]] = []
    side = ""
    has_other_organ = any(reference.organ for reference in references)
    for reference in references:
        if reference.kind == "thyroid" and has_other_organ:
            located.append((reference, Site()))
        elif reference.kind == "site":
            side = reference.side or side
            # A pole without a side is on the side that was named last.
            own_side = reference.side if reference.organ else side
            located.append((reference, Site(own_side, reference.level, reference.organ)))
    declared = [pair for pair in located if pair[0].passage.kind != "comment"]
    sites = _merge_sites([site for _, site in declared])
    if len(sites) < 2:
        return {}, []
    resolved = []
    for reference, site in located:
        matching = tuple(key for key in sites if sites[key].can_match(site))
        if matching:
            resolved.append(ResolvedReference(reference, matching, len(matching) > 1))
    # "Right lobe and isthmus", always named together, is one specimen.
    groups: list[set[str]] = []
    for index, current in enumerate(resolved):
        if index and is_coordinated(text, resolved[index - 1].reference, current.reference):
            groups[-1].update(current.keys)
        else:
            groups.append(set(current.keys))
    distinct_groups = {frozenset(group) for group in groups}
    has_disjoint_groups = any(
        a.isdisjoint(b) for a, b in itertools.combinations(distinct_groups, 2)
    )
    if not has_disjoint_groups and "respectively" not in text.lower():
        return {}, []
    is_one_lobe = len({(site.side, site.organ) for site in sites.values()}) == 1
    pole_names = {
        current.keys[0]: current.reference.keys[0]
        for current in reversed(resolved)
        if current.reference.keys and not current.is_ambiguous
    }
    if is_one_lobe and pole_names.keys() == sites.keys():
        # Saved cases have the keys of poles as they are written.
        return {pole_names[key]: _format_name(pole_names[key]) for key in sites}, [
            ResolvedReference(
                r.reference, tuple(map(pole_names.__getitem__, r.keys)), r.is_ambiguous
            )
            for r in resolved
        ]
    return {key: key.capitalize() for key in sites}, resolved


def _merge_sites(sites: list[Site]) -> dict[str, Site]:
    """Return the distinct sites by key. "Right" is "right upper" unless another level is named."""
    sided_organs = {site.organ for site in sites if site.side}
    by_lobe: dict[tuple[str, str], dict[str, Site]] = defaultdict(dict)
    for site in sites:
        if site.side or site.organ not in sided_organs:
            by_lobe[site.side, site.organ].setdefault(site.canonical_level, site)
    merged = []
    for (side, organ), by_level in by_lobe.items():
        levels = [site for site in by_level.values() if site.level]
        merged += levels if len(levels) > 1 else [Site(side, "", organ)]
    return {site.title or THYROID: site for site in merged}


def _resolve_by_name(
    text: str, references: list[Reference]
) -> tuple[dict[str, str], list[ResolvedReference]]:
    names = [r for r in references if r.kind == "name" and r.passage.kind != "comment"]
    # An ordinal and a size can denote one nodule, so sizes count only without ordinals.
    ordinals = [name for name in names if not name.keys[0][0].isdigit()]
    key_by_qualifier: dict[str, str] = {}
    resolved = []
    for name in ordinals if len(ordinals) > 1 else [n for n in names if n.keys[0][0].isdigit()]:
        key = key_by_qualifier.setdefault(_format_name(name.keys[0]), name.keys[0])
        resolved.append(ResolvedReference(name, (key,)))
    return {key: title for title, key in key_by_qualifier.items()}, resolved


def _format_name(name: str) -> str:
    qualifier = re.sub(r"nodule|specimen|sample|aspirate|lesion", "", name).strip()
    if qualifier[0].isdigit():
        return qualifier
    return qualifier.upper() if set(qualifier) == {"i"} else qualifier.title()


def _get_site(reference: Reference) -> Site:
    return Site(reference.side, reference.level, reference.organ)


def _split_by_repeated_headings(sections: list[Section]) -> tuple[dict[str, str], list[Marker]]:
    """Split at each repeat of description and diagnosis, which implies an unnamed specimen."""
    main = [section for section in sections if section.kind in ("description", "diagnosis")]
    alternating = [next(run) for _, run in itertools.groupby(main, lambda section: section.kind)]
    if len(alternating) < 4:
        return {}, []
    markers = [
        Marker(section.span[0], (str(n),)) for n, section in enumerate(alternating[::2], start=1)
    ]
    return {marker.nodules[0]: marker.nodules[0] for marker in markers}, markers
