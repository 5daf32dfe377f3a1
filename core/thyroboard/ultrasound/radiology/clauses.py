"""Read one clause: what it is about, and what it states."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from thyroboard.nlp.dates import DateMention
from thyroboard.nlp.lexicon import Lexicon
from thyroboard.nlp.locations import (
    SIDE_BY_INITIAL,
    Location,
    LocationMention,
    Side,
    find_locations,
)
from thyroboard.nlp.sizes import AXIS
from thyroboard.schema.assessment import Span
from thyroboard.ultrasound.radiology.diameters import classify_sizes
from thyroboard.ultrasound.radiology.mentions import (
    TOPICS,
    Stated,
    find_descriptors,
    find_level,
    find_points,
    find_recommendation,
)
from thyroboard.ultrasound.radiology.nodules import Diameters, EarlierSize, ReportedNodule

_LABEL = re.compile(
    r"(?:\b(?:nodule:\s?(?=\d\d?\s*$)|(?:nodule|lesion)s?\s?)(?:no\.?\s?|number\s|#\s?)?|#\s?|\b(?-i:N)(?=\d)"
    r"|\b(?-i:(?=[RL]\d\b)))"
    r"(?P<ids>(?:[rl]?\d\d?|(?-i:[A-H])(?=\s?[-–:(,.]|\s*$|\s[a-z]))(?:(?:,\s|,?\sand\s|\s&\s)#?\d\b)*)\b"
    r"(?![.,]\d|\s?(?:[cm]m|[x×]|by)\b|\s?[x×]\s?\d)",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"\b(?:no|not|never|without|neither|nor|free\sof|negative\sfor)\s(?:(?!with\b|in\b|change\b|of\s(?:the|this))[\w/-]+,?\s){0,5}$",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(r"\W{1,3}(?:no|none)\b", re.IGNORECASE)
_INDEFINITE = re.compile(r"\b(?:an?|one|new)\s(?:(?!the\b|this\b)\S+\s){0,14}$", re.IGNORECASE)
# "This is a TR2 lesion" describes a nodule, and introduces none.
_PREDICATE = re.compile(
    r"(?:\b(?:this|it|which)\s(?:is|was|remains)|(?<![io]n\s)\bthe\s(?:right|left)\sis|represents?|(?:consistent|keeping|compatible)\swith"
    r"|(?:typical|characteristic|suggestive)\sof|likely|making\sit|as|for)\s(?:\w+ly\s)?$",
    re.IGNORECASE,
)
_LANDMARK = re.compile(
    r"\b(?:abut\w+|toward\w*|(?:close|adjacent|next|extend\w+|deviat\w+)\s(?:in)?to|into|than"
    r"|(?:displac|deviat|shift|push)\w+\s(?:[\w.]+\s){0,3}to)"
    r"\s(?:the\s)?$",
    re.IGNORECASE,
)
_AFTER_LANDMARK = re.compile(
    r"\s(?:of\s(?:the\s)?mid|margin|border|neck|chest|cervical|(?:thyroid\s)?lobectomy|hemithyroidectomy)",
    re.I,
)
_FIELD = re.compile(
    r"\W*(?:(?P<location>location|site|side|position)|(?P<composition>composition)"
    rf"|(?P<size>(?:max\w*\s)?(?:size|dimensions|measurements?))|(?P<axis>(?![lt]r?\s\d){AXIS}(?=\W+\d)))\b",
    re.IGNORECASE,
)
_PRONOUN = re.compile(
    r"\W*(?:(?:today|now|currently|however|on\s(?:[\w'’]+\s){0,4}?\w+),?\s(?=(?:it|this)\s))?"
    r"(?:it|its|this|which|located|situated)\b(?!\s(?:study|exam|scan))",
    re.IGNORECASE,
)
_BARE_REFERENCE = re.compile(r"\b(?:the|this)\s(?:nodule|lesion|mass)\b", re.IGNORECASE)
_IN_LOBE = re.compile(r"\b(?:with)?in\sthe\s(?:right|left)\s(?:thyroid\s)?lobe", re.IGNORECASE)
_BEFORE_NEIGHBOUR = re.compile(
    r"\bthyroid\snodule|\bnodule\b.*\b(?:near|abut\w+|(?:close|adjacent|next)\sto)\sthe\s(?:\w+\s)?$",
    re.IGNORECASE,
)
_THYROID_PART = re.compile(r"thyroid|lobe|isthm", re.IGNORECASE)


class Subject(Enum):
    """What a clause is about, by its first noun."""

    NODULE = auto()
    NODULE_GROUP = auto()  # nodules that the clause does not tell apart
    GLAND = auto()  # or a lobe
    LYMPH_NODE = auto()
    OTHER_STRUCTURE = auto()
    IMPLICIT = auto()  # no noun: the subject of an earlier clause, or an item of a list


@dataclass(slots=True)
class Clause:
    text: str  # of the clause alone
    span: Span
    content: ReportedNodule
    sizes: list[Stated[Diameters]]  # every current size; `content` has the most complete
    labels: list[str]
    field: str | None  # "location", "size", "axis" or "composition", if that label starts it
    subject: Subject = Subject.IMPLICIT
    has_lobe_size: bool = False
    is_indefinite: bool = False  # "a nodule"
    is_additional: bool = False  # "another nodule"
    is_list_item: bool = False

    def has_topic(self, name: str) -> bool:
        return bool(TOPICS[name].search(self.text))

    @property
    def is_only_advice(self) -> bool:
        content = self.content
        has_subject = self.labels or content.location.title or content.size or content.mentions
        return bool(content.recommendation) and not has_subject

    @property
    def starts_with_pronoun(self) -> bool:
        return bool(_PRONOUN.match(self.text))

    @property
    def is_bare_reference(self) -> bool:
        """Whether the subject is "the nodule", with nothing that tells it from another."""
        has_identifier = self.labels or self.content.location.title
        is_new = self.is_indefinite or self.is_additional
        return bool(_BARE_REFERENCE.search(self.text)) and not (has_identifier or is_new)


def read_clause(text: str, span: Span, lexicon: Lexicon, dates: list[DateMention]) -> Clause:
    label = _LABEL.search(text, *span)
    labels = re.findall(r"[rl]?\d+|\b[a-h]\b", label["ids"].lower()) if label else []
    nouns = [
        noun.start()
        for noun in TOPICS["nodule"].finditer(text, *span)
        if not _NEGATION.search(text, span[0], noun.start())
    ]
    noun_start = label.start() if label else min(nouns, default=None)
    content = _read_attributes(text, span, lexicon)
    if labels and labels[0][0] in "rl" and not content.location.side:  # "R1"
        content.location = Location(SIDE_BY_INITIAL[labels[0][0]], content.location.level)
    first_noun_start = noun_start
    if noun_start is None and (counted := TOPICS["counted_nodules"].search(text, *span)):
        first_noun_start = counted.start()
    sizes = classify_sizes(text, span, first_noun_start, content, dates)
    content.size, content.earlier_sizes = sizes.get_most_complete(), sizes.earlier
    field = _FIELD.match(text, *span)
    clause = Clause(
        text[slice(*span)], span, content, sizes.current, labels, field.lastgroup if field else None
    )
    clause.has_lobe_size = sizes.has_lobe_size
    clause.subject = _classify_subject(clause, has_noun=noun_start is not None)
    if nouns:
        article = _INDEFINITE.search(text, span[0], nouns[0])
        clause.is_indefinite = bool(
            article and not _PREDICATE.search(text, span[0], article.start())
        )
        clause.is_additional = bool(TOPICS["new_nodule"].search(text, span[0], nouns[0] + 12))
    if _is_about_other_study(clause):
        _remove_quoted_attributes(clause)
    return clause


def find_own_locations(text: str, span: Span) -> list[LocationMention]:
    """Return the locations of the clause's subject, without landmarks such as "left of midline"."""
    return [
        mention
        for mention in find_locations(text, *span)
        if not _LANDMARK.search(text, max(span[0], mention.span[0] - 45), mention.span[0])
        and (
            mention.location.side is Side.ISTHMUS
            or not _AFTER_LANDMARK.match(text, mention.span[1])
        )
    ]


def _is_about_other_study(clause: Clause) -> bool:
    """Return whether `clause` only quotes a referral, another modality or an earlier study."""
    cue = TOPICS["earlier_study"].search(clause.text) or TOPICS["referral"].search(clause.text)
    if not cue or TOPICS["this_study"].search(clause.text, cue.end()):
        return False
    starts = [stated.span[0] for stated in (*clause.sizes, *dict(clause.content.mentions).values())]
    return all(start >= clause.span[0] + cue.start() for start in starts)


def _remove_quoted_attributes(clause: Clause) -> None:
    """Keep only the location, so that the next clause can describe the nodule as it is now."""
    content = clause.content
    if content.size and clause.has_topic("earlier_study"):
        content.earlier_sizes.append(EarlierSize(content.size.value, content.size.span))
    clause.sizes, content.mentions = [], []
    content.size = content.level = content.points = content.recommendation = None


def _read_attributes(text: str, span: Span, lexicon: Lexicon) -> ReportedNodule:
    """Return everything that the clause states except its sizes."""
    content = ReportedNodule(spans=[span])
    content.mentions = find_descriptors(text, span, lexicon)
    content.level = find_level(text, span)
    content.points = find_points(text, span, bool(content.mentions))
    content.recommendation = find_recommendation(text, span)
    if earlier_fna := TOPICS["earlier_fna"].search(text, *span):
        is_denied = _NEGATION.search(text, span[0], earlier_fna.start())
        content.has_earlier_fna = not (is_denied or _NO_ANSWER.match(text, earlier_fna.end()))
    for mention in find_own_locations(text, span):
        content.merge(ReportedNodule(location=mention.location, location_spans=[mention.span]))
    if content.location.side is Side.ISTHMUS:
        content.location = Location(Side.ISTHMUS)
    return content


def _classify_subject(clause: Clause, has_noun: bool) -> Subject:
    content = clause.content
    if clause.has_topic("other_structure") and not (
        content.level or _is_nodule_named_first(clause)
    ):
        return Subject.OTHER_STRUCTURE
    if clause.has_topic("absent_nodule") or _is_pseudonodule(clause):
        return Subject.OTHER_STRUCTURE
    if _is_about_lymph_node(clause):
        return Subject.LYMPH_NODE
    if len(clause.labels) > 1 or clause.has_topic("every_nodule"):
        return Subject.NODULE_GROUP
    if has_noun:
        return Subject.NODULE
    if clause.field == "location":
        return Subject.IMPLICIT
    plural = TOPICS["nodules"].search(clause.text)
    if plural and _NEGATION.search(clause.text, 0, plural.start()) and not content.recommendation:
        return Subject.GLAND
    if plural:
        # "Right lobe nodules: 12 mm, ..." goes on to the first item of its list.
        has_item = content.size and content.size.span[0] > clause.span[0] + plural.start()
        is_item = has_item and not clause.has_topic("bound")
        return Subject.NODULE if is_item else Subject.NODULE_GROUP
    return Subject.GLAND if _is_about_gland(clause) else Subject.IMPLICIT


def _is_pseudonodule(clause: Clause) -> bool:
    """Return whether `clause` denies that its subject is a nodule."""
    denial = TOPICS["not_a_nodule"].search(clause.text)
    if not denial or clause.content.level:
        return False
    return not re.search(
        r"(?i)\bnodule\b", clause.text[: denial.start()] + clause.text[denial.end() :]
    )


def _is_nodule_named_first(clause: Clause) -> bool:
    """Return whether another structure is only a landmark or a differential of a nodule."""
    structure = TOPICS["other_structure"].search(clause.text)
    prefix = clause.text[: structure.start() if structure else 0]
    return bool(clause.labels or _BEFORE_NEIGHBOUR.search(prefix))


def _is_about_lymph_node(clause: Clause) -> bool:
    node = TOPICS["lymph_node"].search(clause.text)
    if not node:
        return False
    if node[0].lower() == "node" and clause.content.mentions and _IN_LOBE.search(clause.text):
        return False  # a translated report's word for a nodule
    prefix = clause.text[: node.start()]
    level = clause.content.level
    if level and level.span[0] < clause.span[0] + node.start():
        return False
    if "nodul" in prefix.lower() or (clause.sizes and TOPICS["nodule_noun"].search(prefix)):
        return False
    # "Below the left lobe is a 9 mm node" names the lobe as a landmark.
    return not _THYROID_PART.search(prefix) or bool(re.search(r"(?i)\b(?:an?|no)\s", prefix))


def _is_about_gland(clause: Clause) -> bool:
    content = clause.content
    if clause.has_lobe_size:
        return True
    if clause.starts_with_pronoun or content.size or clause.has_topic("compared_with_gland"):
        return False
    if background := TOPICS["background"].search(clause.text):
        starts = [stated.span[0] - clause.span[0] for _, stated in content.mentions]
        if (
            background.start() < min(starts, default=len(clause.text))
            and not content.location.level
        ):
            return True
    is_described = content.location.level or content.level or content.recommendation
    return bool(content.location.side and not is_described)
