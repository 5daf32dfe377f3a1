"""Tell a nodule's current size from its earlier sizes, a lobe's size and other lengths."""

import re
from dataclasses import dataclass, field

from thyroboard.nlp.dates import DateMention
from thyroboard.nlp.sizes import AXIS, LengthUnit, Size, find_sizes
from thyroboard.schema.assessment import Span
from thyroboard.ultrasound.radiology.mentions import TOPICS, Stated
from thyroboard.ultrasound.radiology.nodules import Diameters, EarlierSize, ReportedNodule

# Things that have a size and are no nodule.
_PART = (
    r"(?:components?|portion|area|halo|\w*calcifications?|foci|focus|mural\snodule|spaces?|needles?"
    r"|threshold|cut-?off|ha?ematoma|granuloma|scar|growth|increase|decrease)"
)
_BEFORE_OTHER_SIZE = re.compile(
    r"(?:(?<!-)[<>≥≤]/?=?(?:\s?[\d.]+\s?[-–])?|\b(?:by|than|(?<!just\s)over|least|exceeds|reaches|deviated|displaced)"
    r"|\b(?:distance|(?:after|post)[\s-](?:aspiration|drainage))\b[^,.;]{0,45}"
    r"|\b(?:depth|growth|increase|decrease)\sof|\b(?:threshold|cut-?off)\b[^,.;]{0,45}\b(?:is|of)"
    r"|\b(?:component|portion|(?:solid|cystic)\s(?:part|area|space)|halo|mural\snodule)"
    r"(?:,\swhich|\s\(?(?:of|which|that|measur\w+|is|about|approx\w*|up\sto)){0,4}(?:\s\()?)\s?$",
    re.IGNORECASE,
)
_UP_TO = re.compile(r"(?P<verb>\bmeasur\w+\s)?\bup\s?to\s$", re.IGNORECASE)
_AFTER_OTHER_SIZE = re.compile(
    r"\s(?:from\s(?!\d|top\b|side\b|front\b)|away|deep\sto|below|above|thick|or\s(?:more|greater|larger)"
    r"|of\s(?:\w+\s){0,2}(?:tissue|parenchyma|growth)"
    r"|(?!solid\s\w+\s(?:area|focus)\s(?:with)?in\sthe\s(?:right|left|isthm))"
    rf"(?:(?!(?:with|without|no|and|has|contain\w+|nodule|mass|lesion|cyst)\s)\w+\s){{0,2}}{_PART}\b)",
    re.IGNORECASE,
)
_BEFORE_LOBE_SIZE = re.compile(
    r"\b(?:lobe|isthmus|gland|thyroid|right|left|[rl]tl|[rl]t)\b"
    r"(?:[\s:(,=–-]|\b(?:of|the|thyroid|gland|measur\w+|is|size|dimensions|thickness|enlarged|normal"
    r"|in|and|at|approx\w*|about|\w+geneous)\b){0,24}$",
    re.IGNORECASE,
)
_LOBE_SUBJECT = re.compile(
    r"\W*(?:the\s)?(?:(?:right|left)\s(?:thyroid\s)?lobe|isthmus|thyroid(?!\snodules)|gland)\b",
    re.IGNORECASE,
)
_INTRODUCES_NODULE = re.compile(
    r"\b(?:with|contain\w*|shows?|has|harbou?rs?|demonstrat\w+|there|an?)\b", re.IGNORECASE
)
_BEFORE_CAUSE = re.compile(r",?\s(?:by|due\sto|because\sof)\san?\s", re.IGNORECASE)
_AFTER_EARLIER_SIZE = re.compile(
    r"\s?\(?(?:(?:-+>|→)\s?\d|previously(?!\W{0,3}(?:measur|\d|biops|was))|before|last\syear"
    r"|(?:\w+\s){1,2}(?:years?|months?|weeks?)\s(?:ago|earlier)|initially|originally"
    r"|(?:on|in|at)\s(?:the\s)?(?:prior|previous|last|baseline|initial|outside|diagnosis|\d+[/.-]\d|20\d\d|\w+\s(?:\d+,\s)?20\d\d))",
    re.IGNORECASE,
)
_OTHER_MODALITY = re.compile(
    r"(?:\s(?!correspond|correlat)[\w-]+){0,6}\s(?:on|at|by)\s(?:\w+\s){0,3}(?:ct|mri?|pet|palpation)\b"
    r"|\s(?:\w+\s){0,3}(?:lump|swelling|finding|abnormality)\scorresponds",
    re.IGNORECASE,
)
_KNOWN_NODULE = re.compile(
    r"\s(?:biops|sampl|aspir|seen|noted|descr|ident|report|demonstr|visual|fna|detect|found|observ|the\b|an?\b)",
    re.IGNORECASE,
)
_NOW_MEASURES = re.compile(r"\b(?:now|today|currently)\s(?:(?:it|is|measur\w+)\s){0,2}$", re.I)
_YEAR_LABEL = re.compile(r"\b20\d\d:\s$")
_OTHER_DIMENSIONS = re.compile(r"other\s(?:2|two)\sdimensions", re.IGNORECASE)
# The gap in "12 mm in length and 8 mm in width" or "length 12 mm, width 8 mm".
_NEXT_AXIS = re.compile(
    rf"\W{{1,2}}(?:(?:and|with)\s(?:an?\s)?)?(?:in\s(?:the\s)?)?{AXIS}(?:\s(?:diameter|dimension|axis|plane))?"
    r"\W{1,3}(?:(?:and|by|x|of)\s)?",
    re.IGNORECASE,
)
_PARENTHESES_LEGEND = re.compile(r"\b(?:prior|previous)[\w ]{0,30} in (?:parenthes|bracket)", re.I)
_LABEL_WITH_UNIT = re.compile(r"[^\d:]{1,40}\b(?P<unit>[cm]m)\)?\s?:[\d\s.,x×]+", re.IGNORECASE)
_MAX_CUE_DISTANCE_CHARS = 45
_MAX_LEGEND_DISTANCE_CHARS = 2_000


@dataclass(slots=True)
class ClauseSizes:
    current: list[Stated[Diameters]] = field(default_factory=list)
    earlier: list[EarlierSize] = field(default_factory=list)
    has_lobe_size: bool = False

    def get_most_complete(self) -> Stated[Diameters] | None:
        """Return the first of the current sizes that have the most diameters."""
        return max(self.current, key=lambda size: len(size.value), default=None)


def classify_sizes(
    text: str, span: Span, noun_start: int | None, content: ReportedNodule, dates: list[DateMention]
) -> ClauseSizes:
    """Return the sizes in `span` by role. `content` has the clause's other attributes."""
    sizes, previous_end = ClauseSizes(), span[0]
    candidates = find_sizes(text, *span, default_unit=_find_label_unit(text, span))
    for size in candidates:
        prefix, previous_end = text[previous_end : size.span[0]], size.span[1]
        if _is_other_length(text, size, prefix, span):
            continue
        if len(candidates) > 1 and _OTHER_MODALITY.match(text, size.span[1], span[1]):
            continue
        if _is_lobe_size(text, size, prefix, noun_start, content):
            sizes.has_lobe_size = True
        elif size.minimum_mm and prefix.rstrip().lower().endswith("from"):
            sizes.earlier.append(EarlierSize((size.minimum_mm,), size.span))
            sizes.current.append(Stated(size.diameters_mm, size.span))
        elif _is_earlier_size(text, size, prefix, span[1]) or (
            sizes.current and _is_earlier_by_legend(text, size, prefix)
        ):
            if sizes.current or not sizes.has_lobe_size:
                sizes.earlier.append(_build_earlier_size(size, span, dates))
        elif sizes.current and _NOW_MEASURES.search(prefix):  # "the 8 mm nodule now measures"
            known = sizes.current.pop()
            sizes.earlier.append(EarlierSize(known.value, known.span))
            sizes.current.append(Stated(size.diameters_mm, size.span))
        elif sizes.current and _OTHER_DIMENSIONS.search(prefix):
            largest = sizes.current.pop()
            diameters_mm = largest.value[:1] + size.diameters_mm[:2]
            sizes.current.append(Stated(diameters_mm, (largest.span[0], size.span[1])))
        elif sizes.current and _NEXT_AXIS.fullmatch(prefix) and len(size.diameters_mm) == 1:
            sizes.current[-1] = append_diameter(
                sizes.current[-1], Stated(size.diameters_mm, size.span)
            )
        else:
            sizes.current.append(Stated(size.diameters_mm, size.span))
    return sizes


def append_diameter(size: Stated[Diameters], axis: Stated[Diameters]) -> Stated[Diameters]:
    """Return `size` with a further diameter that is written separately, up to three in all."""
    return Stated((*size.value, *axis.value)[:3], (size.span[0], axis.span[1]))


def _find_label_unit(text: str, span: Span) -> LengthUnit | None:
    """Return the unit in a label such as "Size (cm):", which applies to its bare numbers."""
    label = _LABEL_WITH_UNIT.fullmatch(text, *span)
    if not label:
        return None
    return "cm" if label["unit"].lower() == "cm" else "mm"


def _is_other_length(text: str, size: Size, prefix: str, clause: Span) -> bool:
    """Return whether `size` is a bound, a distance, a change, or the size of a part or a tool."""
    if size.minimum_mm and prefix.lower().endswith(" by "):  # "grew by 4 mm to 16 mm"
        return False
    if _BEFORE_OTHER_SIZE.search(prefix) or _AFTER_OTHER_SIZE.match(text, size.span[1], clause[1]):
        return True
    if bound := _UP_TO.search(prefix):  # one nodule "measures up to" its largest diameter
        return not bound["verb"] or bool(TOPICS["nodules"].search(text, clause[0], size.span[0]))
    return False


def _is_lobe_size(
    text: str, size: Size, prefix: str, noun_start: int | None, content: ReportedNodule
) -> bool:
    if not _BEFORE_LOBE_SIZE.search(prefix):
        if not _LOBE_SUBJECT.match(prefix):
            return False
        if noun_start is None:
            return not content.mentions
        return bool(_BEFORE_CAUSE.match(text, size.span[1], noun_start))
    if noun_start is None:
        has_composition = any(group == "composition" for group, _ in content.mentions)
        return not (has_composition or content.level or content.location.level)
    if noun_start < size.span[0]:
        return False
    gap = text[size.span[1] : noun_start]
    return bool(_INTRODUCES_NODULE.search(gap) or find_sizes(gap) or gap.startswith((")", ":")))


def _is_earlier_size(text: str, size: Size, prefix: str, clause_end: int) -> bool:
    window = prefix[-_MAX_CUE_DISTANCE_CHARS:]
    cues = [
        cue
        for cue in TOPICS["earlier"].finditer(window)
        if not _KNOWN_NODULE.match(window, cue.end())
    ]
    present = list(TOPICS["present"].finditer(window))
    if present and (not cues or present[-1].start() > cues[-1].start()):
        return False
    # In "compared with the prior study, the nodule measures", the cue is not about the size.
    if cues and not re.search(
        r"nodule|measures|\w,\smeasuring|\bis\b|\bat\s$|\)", window[cues[-1].end() :], re.I
    ):
        return True
    if _YEAR_LABEL.search(prefix) and not TOPICS["nodule"].search(text, size.span[1], clause_end):
        return True
    is_past_tense = prefix.lower().endswith("measured ")
    if is_past_tense and TOPICS["present"].search(text, size.span[1], clause_end):
        return True
    return bool(_AFTER_EARLIER_SIZE.match(text, size.span[1], clause_end))


def _is_earlier_by_legend(text: str, size: Size, prefix: str) -> bool:
    """Return whether `size` is in parentheses, which a preceding note reserves for prior sizes."""
    window = (max(size.span[0] - _MAX_LEGEND_DISTANCE_CHARS, 0), size.span[0])
    return prefix.strip() == "(" and bool(_PARENTHESES_LEGEND.search(text, *window))


def _build_earlier_size(size: Size, clause: Span, dates: list[DateMention]) -> EarlierSize:
    """Return `size` with the date that stands next to it, if there is one."""
    distances = {
        max(mention.span[0] - size.span[1], size.span[0] - mention.span[1]): mention
        for mention in dates
        if clause[0] <= mention.span[0] < clause[1]
    }
    is_dated = distances and min(distances) < _MAX_CUE_DISTANCE_CHARS
    date = distances[min(distances)].date if is_dated else None
    return EarlierSize(size.diameters_mm, size.span, date)
