"""Read the findings, topics and categories that each sentence of a report mentions.

"Enlarged" is a finding in "enlarged, oval nuclei" and in "the nuclei are enlarged", but not in
"the thyroid is enlarged".
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from thyroboard.nlp.lexicon import Lexicon
from thyroboard.nlp.negation import resolve_states
from thyroboard.nlp.sentences import (
    BULLET,
    FuzzyMatch,
    Kind,
    Phrase,
    split_sentences,
    tokenize_phrases,
)
from thyroboard.reports.bethesda import Category, read_categories
from thyroboard.reports.context import (
    DISEASE_TOPICS,
    find_historical_indices,
    find_remark_start,
    find_unobserved_indices,
    has_context_cue,
    has_disease_as_subject,
    is_reassessed,
    remove_interposed_remark,
)
from thyroboard.schema.assessment import Span, State

_MAX_SEARCH_DISTANCE = 30  # phrases; bounds the work in a text without full stops
_BETWEEN_ADJECTIVES = ("", ",", "and", "or", "(", ")", "doubts_either", "doubts_next")
_GENERIC = ("colloid", "nucleoli")  # heads that are findings when nothing qualifies them


def find_named_findings(phrases: list[Phrase]) -> dict[int, tuple[str, int]]:
    """Map a phrase's index to its finding and its head's index (its own, if it has no head)."""
    named, qualified, generic = {}, set(), []
    for position, phrase in enumerate(phrases):
        meaning = phrase.meaning
        if meaning.finding:
            named[position] = meaning.finding, position
        elif meaning.head in _GENERIC:
            generic.append(position)
        elif meaning.qualities:
            head = _find_head(phrases, position)
            if head is None and meaning.headless:
                named[position] = meaning.headless, position
            elif head is not None and (
                finding := meaning.qualities.get(phrases[head].meaning.head)
            ):
                named[position] = finding, head
                qualified.add(head)
    for position in generic:
        if position not in qualified:
            named[position] = phrases[position].meaning.head, position
    return named


def _find_head(phrases: list[Phrase], position: int) -> int | None:
    meaning = phrases[position].meaning
    ahead, behind = _find_next_noun(phrases, position), _find_previous_noun(phrases, position)
    fits = [
        i for i in (ahead, behind) if i is not None and phrases[i].meaning.head in meaning.qualities
    ]
    if meaning.headless:  # a noun itself: "nuclear enlargement", "enlargement of the gland"
        if ahead is not None and phrases[position + 1].meaning.cue == "links":
            return ahead
        near = (
            behind is not None
            and position - behind <= 2
            and phrases[behind + 1].meaning.cue != "shows"
        )
        return behind if behind in fits or near else None
    if ahead is None or ahead in fits:
        return behind if ahead is None else ahead
    # "The nuclei are enlarged and grooves are seen": the noun ahead opens a statement of its own.
    is_separated = phrases[ahead - 1].meaning.cue in (",", "and", "or") or any(
        p.meaning.cue in (",", "and") for p in phrases[position + 1 : position + 2]
    )
    return behind if is_separated and _is_predicate(phrases, position, behind) else ahead


def _find_next_noun(phrases: list[Phrase], position: int) -> int | None:
    """Return the index of the head, or else the finding, that ends this run of adjectives."""
    accepted_heads, first_finding, unknown = phrases[position].meaning.qualities, None, 0
    for ahead in range(position + 1, min(position + _MAX_SEARCH_DISTANCE, len(phrases))):
        meaning, before = phrases[ahead].meaning, phrases[ahead - 1].meaning
        if meaning.head:
            follows = phrases[ahead + 1].meaning.head if ahead + 1 < len(phrases) else ""
            if meaning.head == "nuclei" and follows in ("chromatin", "nucleoli"):
                continue
            adjoins = before.cue not in (",", "and", "or")
            modifies_head = adjoins and (first_finding is None or meaning.head in accepted_heads)
            if modifies_head or (first_finding is None and meaning.head not in accepted_heads):
                return ahead
            return first_finding
        if meaning.finding and first_finding is None:
            first_finding = ahead
        # A quantity has one noun: "scant follicular cells and thick colloid".
        if first_finding and meaning.cue in (",", "and") and phrases[position].meaning.quantity:
            break
        unknown += not (meaning.cue or meaning.finding or meaning.qualities)
        is_of = (
            meaning.cue == "links" and ahead == position + 1 and phrases[position].meaning.headless
        )
        if unknown > 4 or not (meaning.cue in _BETWEEN_ADJECTIVES or is_of):
            break
    return first_finding


def _find_previous_noun(phrases: list[Phrase], position: int) -> int | None:
    """Return the index of the nearest matching head, or of a copula's subject before that."""
    accepted_heads, nearest, passed_verb = phrases[position].meaning.qualities, None, False
    for behind in range(position - 1, max(position - _MAX_SEARCH_DISTANCE, -1), -1):
        meaning = phrases[behind].meaning
        if meaning.head in accepted_heads:
            return behind
        passed_verb |= meaning.cue in ("is", ":")
        if meaning.head or (meaning.finding and passed_verb):
            nearest = behind if nearest is None else nearest
            in_aside = behind > 0 and "links" in (
                p.meaning.cue for p in phrases[max(behind - 2, 0) : behind]
            )
            # In "the nuclei of these cells are", the subject lies further back.
            if not in_aside and (passed_verb or meaning.head == "other"):
                break
    return nearest


def _is_predicate(phrases: list[Phrase], position: int, head: int | None) -> bool:
    if head is None or phrases[head].meaning.head not in phrases[position].meaning.qualities:
        return False
    cues = [phrase.meaning.cue for phrase in phrases[head + 1 : position]]
    return "shows" not in cues and not (cues and cues[0] in (",", "and") and "is" not in cues)


_GRADE_TOPICS = ("malignant", "indeterminate_grade", "low_grade")


@dataclass(slots=True)
class Mention:
    finding: str
    state: State
    quantity: str | None
    span: Span
    cue: Span | None  # the words that deny or doubt it
    is_look_alike: bool = False  # "psammoma-like", or "resembling psammoma bodies"


@dataclass(slots=True)
class Topic:
    name: str
    word: str  # the phrase's first word; for the topic "organ", the organ's name
    span: Span
    is_uncertain: bool = False


@dataclass(slots=True)
class Sentence:
    span: Span
    words: int
    mentions: Sequence[Mention] = ()
    # Stated of this aspirate, and not denied or doubted.
    categories: Sequence[Category] = ()
    uncertain_categories: Sequence[Category] = ()
    topics: Sequence[Topic] = ()
    past_spans: Sequence[Span] = ()  # phrases about an earlier specimen, in text order
    fuzzy_matches: tuple[FuzzyMatch, ...] = ()
    first_verb_start: int | None = None
    topic_names: Set[str] = frozenset()

    @property
    def is_remark(self) -> bool:
        """Return whether the sentence has advice, a differential or a generalisation."""
        return "aside" in self.topic_names or "generalisation" in self.topic_names

    def has_topic(self, name: str) -> bool:
        return name in self.topic_names

    def has_verb_before(self, index: int) -> bool:
        return self.first_verb_start is not None and self.first_verb_start < index

    def get_evidence_spans(self) -> list[Span]:
        """Return the spans of the findings, categories and grades."""
        spans = [mention.span for mention in self.mentions]
        spans += [category.span for category in (*self.categories, *self.uncertain_categories)]
        return spans + [topic.span for topic in self.topics if topic.name in _GRADE_TOPICS]


def read_sentences(
    text: str,
    lexicon: Lexicon,
    span: Span | None = None,
    known_by_span: dict[Span, list[Sentence]] | None = None,
) -> list[Sentence]:
    """Read the sentences in `span`. Calls on one `text` may share `known_by_span`, a cache."""
    known_by_span = {} if known_by_span is None else known_by_span
    sentences = []
    heading: list[Phrase] = []  # such as "Negative for:", which governs the bullets under it
    for sentence_span in split_sentences(text, *(span or (0, len(text))), lexicon):
        if not heading and sentence_span in known_by_span:
            sentences += known_by_span[sentence_span]
        elif phrases := tokenize_phrases(text, *sentence_span, lexicon):
            if heading and not BULLET.match(text, sentence_span[0]):
                heading = []
            parts = _read_parts(text, heading + phrases, sentence_span)
            sentences += parts
            if phrases[-1].meaning.cue == ":":
                cues = [p for p in phrases if p.meaning.cue.startswith(("denies", "doubts"))]
                heading = [cues[-1], phrases[-1]] if cues else []
            elif not heading:
                known_by_span[sentence_span] = parts
    return sentences


def _read_parts(text: str, phrases: list[Phrase], span: Span) -> list[Sentence]:
    """Read "grooves are absent; a repeat is advised" as two sentences, and others as one."""
    sentence = _read_sentence(text, phrases, span)
    if not (sentence.mentions or sentence.categories) or not sentence.is_remark:
        return [sentence]
    phrases = remove_interposed_remark(phrases)
    index = find_remark_start(phrases)
    if not index or phrases[index].start <= span[0]:
        return [_read_sentence(text, phrases, span)]
    boundary = phrases[index].start
    return [
        _read_sentence(text, phrases[:index], (span[0], boundary)),
        _read_sentence(text, phrases[index:], (boundary, span[1])),
    ]


def _read_sentence(text: str, phrases: list[Phrase], span: Span) -> Sentence:
    named = find_named_findings(phrases)
    others = [
        index
        for index, phrase in enumerate(phrases)
        if phrase.meaning.category or phrase.meaning.topic or phrase.meaning.organ
    ]
    if not named and not others:
        return Sentence(span, len(phrases))
    tumours = [
        index
        for index in others
        if phrases[index].meaning.category or phrases[index].meaning.topic in DISEASE_TOPICS
    ]
    states = resolve_states(phrases, {*named, *tumours}) if named or tumours else {}
    topic_names = {phrases[index].meaning.topic for index in others}
    past = find_historical_indices(phrases) if "past" in topic_names else set()
    excluded = past
    if (named or tumours) and has_context_cue(phrases, topic_names):
        excluded = past | find_unobserved_indices(phrases, {*named, *tumours}.difference(states))
    mentions = []
    for position, (finding, head) in sorted(named.items()):
        phrase = phrases[position]
        unqualified: State = "uncertain" if phrase.meaning.doubtful else "present"
        state, cue = states.get(position) or (unqualified, None)
        near = sorted((position, head if abs(head - position) == 1 else position))
        if position not in excluded or is_reassessed(phrases, position):
            quantity = None if state == "absent" else _find_quantity(phrases, position)
            mention_span = phrases[near[0]].start, phrases[near[1]].end
            cue_span = None if cue is None else (phrases[cue].start, phrases[cue].end)
            is_look_alike = state == "uncertain" and (
                cue is None or phrases[cue].text.startswith(("resembl", "reminiscent"))
            )
            mentions.append(
                Mention(finding, state, quantity, mention_span, cue_span, is_look_alike)
            )
    sentence = Sentence(span, len(phrases), mentions)
    if tumours:
        sentence.categories, sentence.uncertain_categories = read_categories(
            text, phrases, states, excluded
        )
    if others:
        sentence.topics = _read_topics(phrases, others, states, past)
        stated_names = {topic.name for topic in sentence.topics}
        if mentions and has_disease_as_subject(phrases):
            stated_names |= {"aside", "generalisation"}
        elif "frequency" in stated_names and (tumours or "thyroiditis" in text[slice(*span)]):
            stated_names.add("generalisation")
        sentence.topic_names = stated_names
    if past:
        sentence.past_spans = sorted((phrases[index].start, phrases[index].end) for index in past)
    for phrase in phrases:
        if phrase.fuzzy_matches:
            sentence.fuzzy_matches += phrase.fuzzy_matches
    if sentence.has_topic("organ"):
        verb_starts = (p.start for p in phrases if p.meaning.cue in ("is", "shows"))
        sentence.first_verb_start = next(verb_starts, None)
    return sentence


def _read_topics(
    phrases: list[Phrase],
    indices: list[int],
    states: Mapping[int, tuple[State, int]],
    past_indices: Set[int],
) -> list[Topic]:
    organ_indices = [
        index for index in indices if phrases[index].meaning.organ not in ("", "thyroid")
    ]
    organ_states = resolve_states(phrases, set(organ_indices)) if organ_indices else {}
    topics = []
    for index in indices:
        phrase = phrases[index]
        meaning, span = phrase.meaning, (phrase.start, phrase.end)
        is_past = index in past_indices
        if meaning.organ and not is_past:
            state = organ_states.get(index, ("present",))[0]
            if state != "absent":
                topics.append(Topic("organ", meaning.organ, span, state == "uncertain"))
        if meaning.topic in DISEASE_TOPICS:
            if is_past or states.get(index, ("present",))[0] == "absent":
                continue
        elif is_past and meaning.topic in ("aspirate", *_GRADE_TOPICS):
            continue
        if meaning.topic:
            topics.append(Topic(meaning.topic, phrase.text, span))
    return topics


def _find_quantity(phrases: list[Phrase], position: int) -> str | None:
    """Return the quantity just before the finding, or else one after it ("... are frequent")."""
    for phrase in reversed(phrases[max(position - 3, 0) : position]):
        if phrase.meaning.quantity:
            return phrase.meaning.quantity
        if phrase.meaning.cue not in ("", "links") or phrase.meaning.finding:
            break
    for ahead in range(position + 1, min(position + 5, len(phrases))):
        meaning = phrases[ahead].meaning
        if meaning.quantity:
            return meaning.quantity
        if meaning.cue not in ("", "is", ":", "affirms", "(") and phrases[ahead].text != "only":
            break
    return None


@dataclass(slots=True)
class Passage:
    sentence: Sentence
    kind: Kind
    nodules: tuple[str, ...] = ()  # empty where the report does not say
    section_title: str = ""

    @property
    def is_about_specimen(self) -> bool:
        """Return False for the clinical history, a reference table and a molecular test."""
        return self.kind not in ("history", "reference", "molecular")
