"""Read the lymph nodes: counts, compartment, size of metastasis and extranodal extension."""

import bisect
import re
from collections.abc import Iterator
from typing import NamedTuple

from thyroboard.nlp.number_words import NUMBER_WORDS, parse_number_words
from thyroboard.nlp.sizes import find_sizes
from thyroboard.resection.document import Document, Reading
from thyroboard.resection.entries import MAX_NODE_COUNT, MAX_SIZE_MM
from thyroboard.resection.repeats import is_same_specimen, list_preceding_words
from thyroboard.schema.assessment import Span

COUNT = rf"(?:\d{{1,3}}|{NUMBER_WORDS}|none)"
_COUNT_BY_OTHER_WORD = {"none": 0, "single": 1}
_COUNT_BY_OTHER_WORD |= {"o": 0, "i": 1, "l": 1}  # as OCR reads the digits
_REPEATED = r"(?: \(\d+\))?"
# The patterns of a count, from the most reliable to the least. A sentence uses the first that fits.
_FRACTION = re.compile(
    r"(?:(?<=\()|(?<=[a-z,:;=-] )(?<!\bon )(?<!dated )|(?<=[a-z]  )|(?<=[a-z]   )"
    r"|(?<![\w/.])(?=\d+/\d+ [a-z]))"
    r"(?P<positive>\d{1,3}) ?/ ?(?P<examined>\d{1,3})(?![\w/]|\.\d|\)? ?(?:hpf|high))"
)
_OUT_OF = re.compile(
    rf"\b(?P<positive>{COUNT}"
    rf"|(?<=in )[il]){_REPEATED}(?: lymph nodes?,?)?[\s.(]+(?:out\s+)?of[\s.]+"
    rf"(?:th(?:e|ese|ose)\s+)?(?P<examined>{COUNT})\b(?!\.\d| ?[cm]m)"
)
_PLAIN = re.compile(
    rf"(?<!level )(?<![\w.])(?P<examined>{COUNT}|single){_REPEATED}(?! ?[cm]m)"
    r"(?: [\d.]+ ?[cm]m)?\s+(?:(?:[a-z-]+|\([\w ]+\))\s+){0,3}?(?:lymph\s+)?nodes?\b"
    rf"|\bnodes?, (?P<trailing>\d{{1,2}})\b(?![./]\d)"
)
# The number examined and the number positive, in either order and without "of".
_POSITIVE_PART = (
    r"(?:of (?:which|them|these) )?(?:(?:is|are) )?"
    r"(?:positive|involved|(?:with|contains?|shows?|harbou?rs?|has|have) (?:(?!no )[\w.]+ ){0,3}?"
    r"(?:(?:micro)?metasta|tumou?r|carcinoma))"
)
_PAIRS = (
    re.compile(
        rf"(?<!level )(?<![\w.])(?P<examined>{COUNT}) (?:(?:\w+ ){{0,3}}nodes?|examined)"
        rf"[ a-z]{{0,20}}?[,;] (?:{COUNT} (?:is|are) (?:negative|benign),? )?"
        rf"(?:and |of which )?(?P<positive>{COUNT}) {_POSITIVE_PART}"
    ),
    re.compile(
        rf"(?<![\w.])(?P<positive>{COUNT}) (?:metastatic|positive|involved)(?: lymph)?(?: nodes?)? "
        rf"(?:on|from|among|out of|of|/) (?P<examined>{COUNT})\b(?!\.\d| ?[cm]m)"
    ),
)
_LABELLED = re.compile(
    r"\b(?:(?:total )?(?:number|no\.)(?: of)?(?: regional)?(?: (?:lymph )?nodes?(?:\(s\))?)?[\s.]+"
    r"|(?:total )?(?:lymph )?nodes (?=\w+ *[:=] *\d+(?![\d/]| of)))"
    r"(?:(?P<examined>examined|found|identified|retrieved|(?<=number of )(?:lymph )?nodes(?=:))"
    r"|involved|positive(?: (?:lymph )?nodes)?"
    rf"|with (?:metasta\w+(?: disease)?|tumou?r))[\s:.=]*(?P<count>{COUNT}|o)\b"
)
_NODAL_SENTENCE = re.compile(r"\b(?:nodes?|lns?)\b|metasta|\(\d+/\d+\)|\blevels? [iv1-7]")
# A heading, and rows such as "Pretracheal 2/4".
_NODE_TABLE = re.compile(r"\bnodes?\b[^\n]{0,40}(?:\n[^\n/]{1,60}/ ?\d{1,3} *(?=\n|$))++")
_SUBSET = re.compile(r"(?:extension|spread|\bene) (?:\w+ ){0,2}in $")
_ALL_NEGATIVE = re.compile(r" (?:is|are) (?:negative|benign)")
_ONE_POSITIVE = re.compile(r"\bnode is (?:positive|involved)")
_OTHER_COUNT = re.compile(r"mito[st]|parathyroid gland")
_NEGATIVE = re.compile(
    r"benign|\bneg(?:ative|\b)|\bno\b|without|neither|(?:un-?|not )involved"
    r"|unremarkable|reactive|\bfree\b|clear of|not (?:identified|seen)"
)
# It excludes an immunostain such as "CK19 positive", and involvement by another disease.
_POSITIVE = re.compile(
    r"(?<!clear of )metasta|(?<![a-z]\d )(?<![a-z]\d\d )positive"
    r"|(?<!un)(?<!un-)involved(?! by (?:[\w-]+ ){0,2}(?:lymphoma|leuk|granulom|sarcoid))"
    r"|carcinoma(?= (?:is )?(?:present )?in\b)"
)
_NO_NODES = re.compile(
    r"\bnodes?\W+(?:(?:were|are) )?(?:none|not? (?:lymph nodes )?)\s*"
    r"(?:submitted|sampled|present|received|found|identified)"
    r"|\bno (?:regional )?(?:lymph )?nodes? (?:were |are |is |was )?(?:submitted|sampled|examined"
    r"|received|found|identified|present|included)"
)
_LATERAL = re.compile(
    r"levels?[\s:-]*(?:[1-5]|i{1,3}|iv|v|one|two|three|four|five)[ab]?\b|\blateral\b(?! para)"
    r"|latero-?cervical"
    r"|\b(?:i{1,3}|iv)[ab]? ?- ?(?:i{2,3}|iv|v)\b|jugular|radical|retropharyngeal|supraclavicular"
    r"|posterior triangle|modified neck|(?:right|left|bilateral) neck dissection"
)
_CENTRAL = re.compile(
    r"levels?[\s:-]*(?:[67]|vii?|six|seven)\b|central|(?:para|pre|peri)-?(?:trache|laryng|thyroid)"
    r"|delphian|mediastin|tracheo-?\s?o?esophageal"
)
_INVOLVED_LEVELS = re.compile(
    r"(?:levels?(?:\(s\))? involved|involved (?:nodal )?levels?) ?:\s*"
    r"(?P<levels>[^\n.:]{1,120}+)(?!:)"
)
_COUNT_END = re.compile(r";|\d ?(?:/|of) ?\d+\)?(?: \w+)?,")
_PART_HEADING = re.compile(
    r"(?:^|(?<=\. ))[ -]{0,6}(?:part )?\(?(?:\d{1,2}|[a-n])[.):]+ ", re.MULTILINE
)
_STAGE = re.compile(r"\bp(?:n ?[01oxil]|t ?[1-4l]|tnm)")
_NODAL_SIZE = re.compile(r"metasta|deposit|(?:involved|positive) (?:lymph )?node|node involved")
_DEPOSIT = re.compile(r" (?:(?:focus|deposit) of )?(?:micro)?metasta")
_EXTRANODAL = re.compile(
    r"\b(?:(?:extra|peri)-?\s?nodal(?: \(\w+\))?|extra-?capsular(?: \(\w+\))?)"
    r"[\s.]+(?:tumou?r\s+)?(?:extension|spread)(?: \(ene\))?|\bene\b"
)
_EARLIER_SPECIMEN = re.compile(r"(?:previous|prior)[^.\n]{0,80}(?:node|dissection|ectomy|specimen)")
_LARGE_NODE_MM = 30


class NodeCount(NamedTuple):
    positive: int | None
    examined: int | None
    span: Span
    is_total: bool = False


def parse_count(words: str) -> int:
    """Return the value of digits or number words."""
    if words in _COUNT_BY_OTHER_WORD:
        return _COUNT_BY_OTHER_WORD[words]
    return parse_number_words(words)


def read_nodes(document: Document) -> dict[str, Reading | None]:
    """Return the readings of the nodal entries, by key.

    The comments give them if the findings have none or if an addendum corrects pN0, unless the
    comments refer to an earlier specimen.
    """
    readings = _read_section(document, document.findings)
    category = readings.get("n_category")
    may_be_corrected = category and category.value == "N0" and "addend" in document.comments
    if (readings and not may_be_corrected) or _EARLIER_SPECIMEN.search(document.comments):
        return readings
    commented = _read_section(document, document.comments)
    positive = commented.get("nodes_positive")
    return commented if not readings or (positive and positive.value) else readings


def _read_section(document: Document, text: str) -> dict[str, Reading | None]:
    """Return the nodal entries of `text`, one of the copies in `document`."""
    counts = sorted(
        (*_iter_labelled_counts(text), *_iter_narrative_counts(document, text)),
        key=lambda count: count.span,
    )
    # A report may give its nodes twice: part by part, and again in a summary or a repeated page.
    section_starts = [start for start, _ in document.findings_spans]
    sections: dict[int, list[NodeCount]] = {}
    for count in counts:
        sections.setdefault(bisect.bisect_right(section_starts, count.span[0]), []).append(count)
    selected = _select_counts(text, list(sections.values()))
    readings: dict[str, Reading | None] = {}
    spans = tuple(count.span for count in selected)
    for key, values in (
        ("nodes_positive", [count.positive for count in selected]),
        ("nodes_examined", [count.examined for count in selected]),
    ):
        total = sum(value or 0 for value in values)
        if values and None not in values and total <= MAX_NODE_COUNT:
            readings[key] = Reading(total, spans)
    positive_spans = [count.span for count in counts if count.positive]
    if (uncounted := _find_uncounted_metastases(document, text, counts)) and not positive_spans:
        readings.pop("nodes_positive", None)
        readings.pop("nodes_examined", None)
    positive_spans += uncounted
    if positive_spans:
        part_spans = [c.span for c in counts if c.positive and not c.is_total] + uncounted
        readings["n_category"] = _read_compartment(document, text, part_spans or positive_spans)
        readings["node_size_mm"] = _read_metastasis_size(document, text)
        readings["extranodal_extension"] = _read_extranodal_extension(document, text)
    elif any(count.examined and count.positive == 0 for count in selected):
        readings["n_category"] = Reading("N0", spans)
    elif match := _NO_NODES.search(text):
        readings["n_category"] = Reading("NX", (match.span(),))
    return readings


def _drop_repeated_counts(text: str, counts: list[NodeCount]) -> list[NodeCount]:
    """Return `counts` without those that repeat an earlier count of the same specimen."""
    if len(counts) > MAX_NODE_COUNT:  # the comparison is quadratic, and such a sum is discarded
        return counts
    kept: dict[NodeCount, list[str]] = {}
    for count in counts:
        words = list_preceding_words(text, count.span[0])
        if not any(
            earlier[:2] == count[:2] and is_same_specimen(earlier_words, words)
            for earlier, earlier_words in kept.items()
        ):
            kept[count] = words
    return list(kept)


def _select_counts(text: str, sections: list[list[NodeCount]]) -> list[NodeCount]:
    """Return the counts to add up: a stated total, or else each distinct part of the report."""
    parts = [[count for count in section if not count.is_total] for section in sections]
    distinct: list[NodeCount] = []
    for section in parts:
        earlier = [count[:2] for count in distinct]
        is_repeat = (
            len(section) > 0
            and [count[:2] for count in section[: len(earlier)]] == earlier[: len(section)]
        )
        distinct += section[len(earlier) :] if is_repeat else section
    distinct = _drop_repeated_counts(text, distinct)
    totals = [count for section in sections for count in section if count.is_total]
    examined_sum = sum(count.examined or 0 for count in distinct)
    totals += [
        count
        for count in distinct
        if len(distinct) > 2
        and 2 * (count.examined or 0) == examined_sum
        and 2 * (count.positive or 0) == sum(other.positive or 0 for other in distinct) > 0
    ]
    if not totals:
        return distinct
    total = max(totals, key=lambda count: (count.positive or 0, count.examined or 0))
    is_exceeded = any((count.positive or 0) > (total.positive or 0) for count in distinct)
    if is_exceeded:  # it was the total of one part only
        is_counted = total in distinct or (total.examined or 0) >= examined_sum
        return distinct if is_counted else [*distinct, total]
    return [total]


def _iter_labelled_counts(text: str) -> Iterator[NodeCount]:
    matches = list(_LABELLED.finditer(text))
    while matches:
        pair = [matches.pop(0)]
        if (
            matches
            and bool(matches[0]["examined"]) != bool(pair[0]["examined"])
            and matches[0].start() - pair[0].end() < (400 if matches[0]["examined"] else 90)
        ):
            pair.append(matches.pop(0))
        values = {bool(match["examined"]): parse_count(match["count"]) for match in pair}
        start, end = pair[0].start(), pair[-1].end()
        context = text[max(start - 60, 0) : end + 40]
        is_clear = _NEGATIVE.search(context) or values.get(True) == 0
        is_total = re.search("regional|total", pair[0][0]) or _STAGE.search(
            text, max(start - 300, 0), end + 300
        )
        positive = values.get(False, 0 if is_clear else None)
        yield NodeCount(positive, values.get(True), (start, end), bool(is_total))


def _iter_nodal_sentences(document: Document, text: str) -> Iterator[Span]:
    """Yield the disjoint sentences that may count nodes, apart from labels and cross-references."""
    starts = [match.start() for match in _NODAL_SENTENCE.finditer(text)]
    for table in _NODE_TABLE.finditer(text):
        if _CENTRAL.search(table[0]) or _LATERAL.search(table[0]):
            starts += [row.start() for row in _FRACTION.finditer(text, *table.span())]
    covered_until = 0
    for start, end in dict.fromkeys(map(document.get_sentence, sorted(starts))):
        start, covered_until = max(start, covered_until), end
        sentence = text[start:end]
        if (
            _LABELLED.search(sentence)
            or "largest" in sentence[:20]
            or re.search(r"\(see\W+part", sentence)
        ):
            continue
        if re.match(rf"\W*{COUNT} of the {COUNT} (?:positive|involved)", sentence):
            continue
        if "node" not in sentence and _OTHER_COUNT.search(sentence):
            continue
        if re.search(r"number of (?:\w+ ){0,2}nodes", text[max(start - 50, 0) : start]):
            continue
        yield start, end


def _read_paired_counts(document: Document, text: str, start: int, end: int) -> list[NodeCount]:
    """Return the counts of a sentence that give both numbers, as "2/6" and "two of six" do."""
    sentence = text[start:end]
    matches = list(_FRACTION.finditer(text, start, end))
    out_of = list(_OUT_OF.finditer(text, start, end))
    matches = out_of[:1] if len(out_of) == 1 or not matches else matches
    if len(out_of) > 1 and "(" not in sentence:
        matches = out_of
    # In "with extranodal extension in 2 of the 6", the second count is a part of the first.
    matches[1:] = [m for m in matches[1:] if not _SUBSET.search(text, start, m.start())]
    pairs = [match for pattern in _PAIRS for match in pattern.finditer(text, start, end)]
    matches = pairs if len(pairs) >= len(matches) else matches
    if not matches:
        return []
    counts = [
        NodeCount(parse_count(match["positive"]), parse_count(match["examined"]), match.span())
        for match in matches
    ]
    # "3/3 nodes negative" counts the negative nodes.
    may_count_negatives = matches[0].re is _OUT_OF or all(c.positive == c.examined for c in counts)
    is_negative = _NEGATIVE.search(re.split(r"extra|peri-?nodal|[;(]", sentence)[0])
    if may_count_negatives and is_negative and not _has_metastasis(document, text, start, end):
        return [count._replace(positive=0) for count in counts]
    return counts


def _read_plain_counts(document: Document, text: str, start: int, end: int) -> list[NodeCount]:
    """Return the counts of a sentence with one number of nodes, such as "four benign nodes"."""
    match = _PLAIN.search(text, start, end)
    if match is None:
        return []
    examined = parse_count(match["examined"] or match["trailing"])
    negatives = NodeCount(0, examined, match.span())
    if not _has_metastasis(document, text, start, end):
        return [negatives] if _NEGATIVE.search(text[start:end]) else []
    if _ALL_NEGATIVE.match(text, match.end()):
        # "The Delphian node is positive, and five others are negative."
        single = _ONE_POSITIVE.search(text, start, end)
        return [NodeCount(1, 1, single.span()), negatives] if single else []
    stated = re.search(rf"\b({COUNT}) (?:are |is )?positive", text[match.end() : end])
    return [NodeCount(parse_count(stated[1]) if stated else examined, examined, match.span())]


def _iter_narrative_counts(document: Document, text: str) -> Iterator[NodeCount]:
    previous = None
    for start, end in _iter_nodal_sentences(document, text):
        counts = _read_paired_counts(document, text, start, end)
        for count in counts or _read_plain_counts(document, text, start, end):
            if (count.positive or 0) > (count.examined or 0):
                continue
            # "Two of six nodes are positive. (2/6)."
            if (
                previous
                and previous[:2] == count[:2]
                and count.span[0] - previous.span[1] < 90
                and not _PART_HEADING.search(text, previous.span[1], count.span[0])
            ):
                continue
            previous = count
            prefix = text[max(count.span[0] - 70, 0) : count.span[0]]
            is_summary = re.search(
                r"(?:^|[\n.] *-? *)(?:regional )?lymph nodes(?: \(all parts\))?: ",
                prefix.replace("\n", " \n"),
            )
            is_total = re.search(
                r"(?<!/)\btotal\b(?! thyroid)|corrected|all (?:parts|specimens)|\bpn ?[01il]",
                prefix + text[count.span[1] : end],
            ) or (is_summary and _STAGE.search(text, count.span[1], count.span[1] + 250))
            yield count._replace(is_total=bool(is_total))


def _has_metastasis(document: Document, text: str, start: int, end: int) -> bool:
    return any(
        document.resolve_negation(match.span()) == "present"
        for match in _POSITIVE.finditer(text, start, end)
    )


def _find_uncounted_metastases(
    document: Document, text: str, counts: list[NodeCount]
) -> list[Span]:
    """Return the statements of nodal metastasis that have no count beside them."""
    spans = []
    starts = [count.span[0] for count in counts]
    for match in re.finditer(
        r"\b(?:micro)?metastatic\b|node metastas[ei]s(?=\W+(?:yes|present))", text
    ):
        index = bisect.bisect_left(starts, match.start() - 120)
        has_count = index < len(starts) and starts[index] < match.end() + 160
        context = text[max(match.start() - 80, 0) : match.end() + 80]
        if (
            not has_count
            and "node" in context
            and document.resolve_negation(match.span()) == "present"
        ):
            spans.append(match.span())
    return spans


def _read_compartment(document: Document, text: str, spans: list[Span]) -> Reading:
    categories = {}
    # A synoptic report lists the levels that are involved apart from those examined.
    if listed := _INVOLVED_LEVELS.search(text):
        levels = re.sub(r"\b(?=[iv1-7])", "level ", listed["levels"])
        for name, pattern in (("N1b", _LATERAL), ("N1a", _CENTRAL)):
            if pattern.search(levels):
                return Reading(name, (listed.span("levels"),))
    for span in spans:
        start, end = document.get_sentence(span[0])
        headings = list(_PART_HEADING.finditer(text, max(span[0] - 260, 0), span[0]))
        contexts = [
            _get_list_item(text, span, (start, end)),
            (start, end),
            (headings[-1].start() if headings else max(start - 150, 0), end),
        ]
        category, source = "N1", span
        for context in contexts:
            lateral, central = _LATERAL.search(text, *context), _CENTRAL.search(text, *context)
            if lateral and not central:
                category, source = "N1b", lateral.span()
            elif central and not lateral:
                category, source = "N1a", central.span()
            if lateral or central:
                break
        categories[category] = source
    category = next(name for name in ("N1b", "N1", "N1a") if name in categories)
    return Reading(category, (categories[category],))


def _get_list_item(text: str, span: Span, sentence: Span) -> Span:
    """Return the part of `sentence` that ends with the count at `span`, after any earlier count."""
    earlier = list(_COUNT_END.finditer(text, sentence[0], span[0]))
    return earlier[-1].end() if earlier else sentence[0], span[1]


def _read_metastasis_size(document: Document, text: str) -> Reading | None:
    """Return the largest deposit, or the node itself if it is large or no deposit is measured."""
    deposits: list[Reading] = []
    nodes: list[Reading] = []
    for size in find_sizes(text):
        start = document.get_sentence(size.span[0])[0]
        prefix = text[start : size.span[0]]
        is_attributive = prefix.endswith(("a ", "an ")) and _DEPOSIT.match(text, size.span[1])
        if not (is_attributive or _NODAL_SIZE.search(prefix)) or size.largest_mm > MAX_SIZE_MM:
            continue
        if re.search(r"(?:extension|tumou?r size)[^,;]*$", prefix[-35:]):
            continue
        size_mm = size.largest_mm - 0.01 if size.is_upper_bound else size.largest_mm
        is_node = re.search(
            r"node(?: involved by tumou?r| with metastasis)?(?: is| measures|:)\W*$", prefix
        )
        (nodes if is_node else deposits).append(Reading(max(size_mm, 0.01), (size.span,)))
    candidates = deposits + [node for node in nodes if node.value >= _LARGE_NODE_MM or not deposits]
    return max(candidates, key=lambda reading: reading.value, default=None)


def _read_extranodal_extension(document: Document, text: str) -> Reading | None:
    readings = []
    for match in _EXTRANODAL.finditer(text):
        state, span = document.get_state(match)
        if state in ("present", "absent"):
            readings.append(Reading(state == "present", (span,)))
    return max(readings, key=lambda reading: reading.value, default=None)
