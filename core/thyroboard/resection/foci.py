"""Read the size, site and focality of the tumour."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from thyroboard.nlp.locations import find_locations
from thyroboard.nlp.sizes import Size, find_sizes
from thyroboard.resection.diagnosis import Mention, find_mentions, select_mentions
from thyroboard.resection.document import Document, Reading
from thyroboard.resection.entries import MAX_SIZE_MM, UNSTAGED_TYPES
from thyroboard.schema.assessment import Span

_NODAL = re.compile(r"metasta|\bnodes?\b(?! *\))|nodal|deposit")
_SIZE_LABEL = re.compile(
    r"\b(?:tumou?r (?:site and )?(?:size|dimensions?)"
    r"|size of (?:\w+ ){0,3}(?:tumou?r|carcinoma|lesion(?= ?:))"
    r"|(?:maximum|greatest) (?:tumou?r (?:dimension|diameter)|dimension of (?:\w+ ){0,2}tumou?r))\b"
    r"|(?:(?<=\n)|(?<=\. ))[ -]{0,6}(?:\d\) )?(?P<bare>size(?= *[:=-]|  | \d)"
    r"|(?:maximum|greatest) (?:dimension|diameter)(?= \([cm]m\))|tumou?r(?=: \d))"
)
_STAGE_DEFINITION = re.compile(r"\bp?t ?[1-4li] ?[ab]?\W{1,6}$")
_THRESHOLD = re.compile(r"(?:>=?|<=|more than|greater than|equal to|within|but <)\s*$")
_OTHER_LENGTH = re.compile(
    r"\)?\s*(?:away\s+)?(?:from|apart|or less|(?:of|to) (?:\w+ ){0,4}margin)"
    r"| (?:(?!and |with )\w+ ){0,4}node\b"
    r"| (?:cyst\b|(?:on|by) (?:\w+ )?(?:ultraso|imaging|us\b|ct\b))"
)
_MEASURED_TUMOUR = re.compile(
    r"\b(?:tumou?r|focus|foci|largest|dominant|(?:greatest|maximum) (?:dimension|diameter))\b"
)
_OTHER_STRUCTURE = re.compile(r"margin|parathyroid|specimen size|weigh|\bink|\bnodes?\b|metasta")
_MEASURED_ORGAN = re.compile(
    r"(?:^|(?<!in )(?<!of )\bthe )\s*(?:right |left )?(?:thyroid )?(?:lobe|gland|specimen|isthmus)"
    r" (?:measures|is) $|\ba (?:thyroid )?(?:lobe|gland|specimen|cyst) (?:measuring|of) $"
)
# The gap after an attributive size, as in "arising in a 3 cm follicular adenoma".
_BEFORE_NOUN = re.compile(r" (?:(?:follicular|oncocytic|h[uü]rthle cell|encapsulated|focus of) )?")
_BENIGN_NODULE = re.compile(r"colloid nodule|hyperplas|adenom|goit|ultraso|imaging")
_GROSS_NODULE = re.compile(r"\b(?:(?:nodule|tumou?r|mass|lesion|neoplasm|larger|growth)s?|foci)\b")
_TUMOUR = re.compile(r"\b(?:tumou?r|neoplasm|invasive|infiltrat)")
_NEAR_MARGIN = re.compile(r"margin|capsule (?:is|measures)|\bink")
_GROSS_ORGAN = re.compile(
    r"\b(?:lobe|isthmus|thyroid(?:ectomy)?|specimen|nodes?|tissue|muscle)\W{1,4}"
    r"(?:(?:which|that|is|measur\w+|approximately)\W+){0,3}$"
)
_ORGAN_AFTER_SIZE = re.compile(
    r"\W*(?:\w+ )?(?:lobe|thyroid|lymph|portion)(?! (?:tumou?r|nodule|mass|lesion))"
)
_SITE_LABEL = re.compile(
    r"\b(?:tumou?r (?:site|location|lateral ?ity)(?: and size)?|laterality|location(?:\(s\))?"
    r"|(?<!\w )site(?: of tumou?r)?)(?= *[:;.\n-]|  )"
)
_LOBE_HEADING = re.compile(r"^[^\n:]*\blobe\b[^\n:]*:\s*\Z", re.MULTILINE)
_BOTH_LOBES = re.compile(
    r"\bbilateral|both (?:thyroid )?lobes|(?:right and left|left and right) (?:thyroid )?lobes"
)
_MIN_BILATERAL_SIZE_MM = 10
_FOCALITY = re.compile(
    r"\b(?:(?P<label>multi-? ?(?:focal(?:ity)?|centric(?:ity)?))|(?P<single>unifocal|single focus"
    r"|solitary|(?<=multiple: )single)|(?<=multiple: )multiple"
    r"|(?:multiple|two|three|four|[2-9]|separate|additional|second|numerous)"
    r"(?: \(\d\))?(?: \w+)? (?:foc(?:i|us) of (?:\w+ ){0,3}(?:micro)?carcinoma"
    r"|(?:papillary )?microcarcinoma|tumou?r (?:nodules|foci))|second(?:ary)? tumou?r)"
)


class Focus(NamedTuple):
    size: Size
    side: Reading | None


def read_foci(
    document: Document, histologic_type: str, is_lobectomy: bool
) -> dict[str, Reading | None]:
    """Return the size, site and focality of the tumour of `histologic_type`, by entry key."""
    mentions = find_mentions(document, document.findings)
    own = select_mentions(mentions, histologic_type)
    foci = list(_iter_foci(document, document.findings, mentions, own))
    if not foci:
        commented = find_mentions(document, document.comments)
        own_commented = select_mentions(commented, histologic_type)
        foci = list(_iter_foci(document, document.comments, commented, own_commented))
    size = _read_size(document, foci) or _infer_size(document, mentions, histologic_type)
    listed = _list_checklist_foci(document)
    site = _read_site(document, own, foci, listed, size)
    focality = _read_focality(document, own, foci + listed, site)
    if focality and focality.value == "multifocal" and is_lobectomy:
        focality = focality._replace(value="unilateral")
    return {"tumour_size_mm": size, "tumour_site": site, "focality": focality}


def _iter_tumour_sizes(text: str, start: int, end: int) -> Iterator[Size]:
    """Yield the sizes in a span, apart from distances, nodes, cysts, imaging and T thresholds."""
    for size in find_sizes(text, start, end):
        prefix = text[max(size.span[0] - 20, 0) : size.span[0]]
        if _THRESHOLD.search(prefix) or _OTHER_LENGTH.match(text, size.span[1]):
            continue
        if size.largest_mm <= MAX_SIZE_MM:
            yield size


def _iter_foci(
    document: Document, text: str, mentions: list[Mention], own: list[Mention]
) -> Iterator[Focus]:
    """Yield each size that a statement gives for the tumour, with the side stated beside it."""
    if not own:
        return
    own_set, starts, index = set(own), [mention.span[0] for mention in mentions], -1
    for size in _iter_tumour_sizes(text, 0, len(text)):
        while index + 1 < len(starts) and starts[index + 1] < size.span[0]:
            index += 1
        start, end = document.get_sentence(size.span[0])
        following = mentions[index + 1] if index + 1 < len(mentions) else None
        subject = mentions[index] if index >= 0 else None
        if following and following.span[0] < end:
            gap = text[size.span[1] : following.span[0]]
            is_first = subject is None or subject.span[0] < start
            if _BEFORE_NOUN.fullmatch(gap) or (
                is_first and len(gap) < 30 and not re.search(r"\):|contain", gap)
            ):
                subject = following
        if subject is None or subject not in own_set or subject.is_nodal:
            continue
        if _MEASURED_ORGAN.search(text, max(start, size.span[0] - 40), size.span[0]):
            continue
        clause = text[max(start, min(subject.span[1], size.span[0])) : size.span[0]]
        if _OTHER_STRUCTURE.search(clause) or re.search(r"\bp?t ?[1-4li] ?[ab]?\b\W", clause):
            continue
        gap = text[subject.span[1] : size.span[0]]
        if subject.span[0] < start and (
            len(gap) > 160
            or _OTHER_STRUCTURE.search(gap)
            or (re.search("[a-z]{3}", clause) and not _MEASURED_TUMOUR.search(clause))
        ):
            continue
        yield Focus(size, _find_side_near(text, size, start, end) or _read_part_side(text, start))


def _read_part_side(text: str, line_start: int) -> Reading | None:
    """Return the side in a heading such as "B. Left lobe:" just above the index `line_start`."""
    heading = _LOBE_HEADING.search(text, max(line_start - 100, 0), line_start)
    sides = _list_sides(text, *heading.span()) if heading else []
    return sides[0] if len(sides) == 1 else None


def _list_checklist_foci(document: Document) -> list[Focus]:
    """Return the foci of a checklist that repeats its site and size for each tumour."""
    text = document.findings
    sides = [
        _read_stated_site(text, *document.get_answer(label)) for label in _SITE_LABEL.finditer(text)
    ]
    sizes = [next(_iter_tumour_sizes(text, *span), None) for span in _iter_size_answers(document)]
    if len(sizes) < 2 or len(sizes) != len(sides):
        return []
    return [Focus(size, side) for size, side in zip(sizes, sides, strict=True) if size]


def _find_side_near(text: str, size: Size, start: int, end: int) -> Reading | None:
    """Return the side that goes with `size`, in a sentence that may pair several of each."""
    sides, sizes = _list_sides(text, start, end), find_sizes(text, start, end)
    if not sides:
        return None
    if len(sides) == len(sizes) and size in sizes:
        return sides[sizes.index(size)]

    def get_distance(side: Reading) -> int:
        side_start, side_end = side.spans[0]
        return max(side_start - size.span[1], size.span[0] - side_end)

    if (
        len(sizes) == 1
        and {"right", "left"} <= {side.value for side in sides}
        and _BOTH_LOBES.search(text, start, end)
    ):
        return None
    return sides[0] if len(sizes) == 1 else min(sides, key=get_distance)


def _list_sides(text: str, start: int, end: int) -> list[Reading]:
    return [
        Reading(mention.location.side.value, (mention.span,))
        for mention in find_locations(text, start, end)
        if mention.location.side
    ]


def _iter_size_answers(document: Document) -> Iterator[Span]:
    text = document.findings
    for label in _SIZE_LABEL.finditer(text):
        prefix = text[max(label.start() - 60, 0) : label.start()]
        is_nodal = label["bare"] and _NODAL.search(prefix)
        if not (is_nodal or _STAGE_DEFINITION.search(prefix) or _NODAL.search(label[0])):
            yield label.end(), document.get_answer(label)[1]


def _iter_labelled_sizes(document: Document) -> Iterator[Reading]:
    text = document.findings
    for start, end in _iter_size_answers(document):
        if first := next(_iter_tumour_sizes(text, start, end), None):
            # A later sentence may be about something else, such as a node or an adenoma.
            end = min(end, max(document.get_sentence(first.span[0])[1], first.span[1]))
            for size in _iter_tumour_sizes(text, start, end):
                yield Reading(size.largest_mm, (size.span,))
            continue
        unit = re.search(r"\((?:in )?(?:(mm|millimet)|cm|centimet)", text[start:end])
        sizes = find_sizes(text, start, end, default_unit="mm" if unit and unit[1] else "cm")
        for size in sizes[:1]:
            if unit and size.largest_mm <= MAX_SIZE_MM:
                yield Reading(size.largest_mm, (size.span,))
            elif size.largest_mm < 100 and re.search(r"\d\.\d|x", text[slice(*size.span)]):
                remark = "The tumour size has no unit, and was read as centimetres."
                yield Reading(size.largest_mm, (size.span,), remark)


def _read_size(document: Document, foci: list[Focus]) -> Reading | None:
    readings = list(_iter_labelled_sizes(document))
    readings = readings or [Reading(focus.size.largest_mm, (focus.size.span,)) for focus in foci]
    return max(readings, key=lambda reading: reading.value, default=None)


def _infer_size(
    document: Document, mentions: list[Mention], histologic_type: str
) -> Reading | None:
    """Return the largest described nodule, unless it may be another diagnosis of the report."""
    others = {
        document.findings[slice(*mention.span)]
        for mention in mentions
        if mention.histologic_type in UNSTAGED_TYPES and mention.histologic_type != histologic_type
    }
    has_other_nodule = bool(others - {"thyroiditis", "graves"})
    for text in (document.gross, document.findings):
        sizes = [focus.size for focus in _list_nodules(document, text)]
        if has_other_nodule:
            sizes = [
                size for size in sizes if _TUMOUR.search(text, *document.get_sentence(size.span[0]))
            ]
        if largest := max(sizes, key=lambda size: size.largest_mm, default=None):
            remark = "The tumour size is that of the largest nodule that the report describes."
            return Reading(largest.largest_mm, (largest.span,), remark)
    return None


def _list_nodules(document: Document, text: str) -> list[Focus]:
    """Return the measured nodules in `text`, one of the copies in `document`."""
    nodules = []
    for size in _iter_tumour_sizes(text, 0, len(text)):
        start, end = document.get_sentence(size.span[0])
        if _is_nodule_size(text, size, start, end):
            side = _find_side_near(text, size, start, end)
            earlier_sides = _list_sides(text, max(start - 150, 0), start)
            nodules.append(Focus(size, side or next(reversed(earlier_sides), None)))
    return nodules


def _is_nodule_size(text: str, size: Size, start: int, end: int) -> bool:
    """Return whether `size`, in the sentence `text[start:end]`, may be that of the tumour."""
    if not _GROSS_NODULE.search(text, start, end):
        return False
    if re.search("node|overall|metasta", text[start:end]):
        return False
    prefix, suffix = text[start : size.span[0]], text[size.span[1] : end]
    is_located = re.search(r"(?:nodule|tumou?r|mass|lesion)\b.{0,60}\b(?:in|of|at) the", prefix)
    follows_organ = _GROSS_ORGAN.search(prefix[-60:]) and not is_located
    if follows_organ or _ORGAN_AFTER_SIZE.match(suffix):
        return False
    if _NEAR_MARGIN.search(prefix[-40:]) or suffix.startswith((" thick", " in thick")):
        return False
    window = max(start, size.span[0] - 40), min(end, size.span[1] + 20)
    return not _BENIGN_NODULE.search(text, *window)


def _read_site(
    document: Document,
    mentions: list[Mention],
    foci: list[Focus],
    listed: list[Focus],
    size: Reading | None,
) -> Reading | None:
    """Return the largest tumour's side, or `bilateral` if stated or over 10 mm in each lobe."""
    text = document.findings
    foci = foci + [
        Focus(own_size, _find_side_near(text, own_size, start, end))
        for start, end in _iter_size_answers(document)
        for own_size in _iter_tumour_sizes(text, start, end)
    ]
    large = {
        focus.side.value: focus.side.spans
        for focus in foci + listed
        if focus.side and focus.size.largest_mm > _MIN_BILATERAL_SIZE_MM
    }
    if "right" in large and "left" in large:
        return Reading("bilateral", large["right"] + large["left"])
    if side := _get_side_of_size(listed, size):
        return side
    for label in _SITE_LABEL.finditer(text):
        if (
            _NODAL.search(text, max(label.start() - 60, 0), label.start())
            and "tumo" not in label[0]
        ):
            continue
        start, end = document.get_answer(label)
        if site := _read_stated_site(text, start, min(end, start + 90)):
            return site
    if side := _get_side_of_size(foci, size):
        return side
    primaries = [mention for mention in mentions if not mention.is_nodal]
    measured = [m for m in primaries if size and m.span[0] < size.spans[0][0]]
    for mention in measured[-1:] + primaries[:3]:
        end = max(document.get_sentence(mention.span[0])[1], mention.span[1])
        if site := _read_stated_site(text, mention.span[1], end) or _read_heading_side(
            text, mention
        ):
            return site
    for label in _SITE_LABEL.finditer(document.gross):
        if site := _read_stated_site(document.gross, *document.get_answer(label)):
            return site
    nodules = sorted(
        _list_nodules(document, document.gross), key=lambda focus: -focus.size.largest_mm
    )
    same_size = [focus for focus in nodules if size and focus.size.largest_mm == size.value]
    return next((focus.side for focus in same_size or nodules[:1] if focus.side), None)


def _get_side_of_size(foci: list[Focus], size: Reading | None) -> Reading | None:
    same_size = (focus for focus in foci if size and focus.size.largest_mm == size.value)
    return next((focus.side for focus in same_size if focus.side), None)


def _read_heading_side(text: str, mention: Mention) -> Reading | None:
    """Return the side in the specimen's heading, unless that is the side of a neck dissection."""
    end = mention.span[0]
    heading = re.split(r"[.\n] *\(?(?:\d{1,2}|[a-k])[.):] ", text[max(end - 110, 0) : end])[-1]
    sides = [
        side
        for side in _list_sides(text, end - len(heading), end)
        if not re.match(
            r"\W*(?:\w+ )?(?:neck|level|para|central|lymph)", text[side.spans[0][1] : end]
        )
    ]
    lobes = {side.value for side in sides} - {"isthmus"}
    return sides[0] if sides and len(lobes) < 2 and "total" not in heading else None


def _read_stated_site(text: str, start: int, end: int) -> Reading | None:
    if both := _BOTH_LOBES.search(text, start, end):
        return Reading("bilateral", (both.span(),))
    sides = _list_sides(text, start, end)
    lobes = {side.value: side.spans for side in sides if side.value != "isthmus"}
    if len(lobes) == 2:
        return Reading("bilateral", lobes["right"] + lobes["left"])
    return sides[0] if sides else None


def _read_focality(
    document: Document,
    mentions: list[Mention],
    foci: list[Focus],
    site: Reading | None,
) -> Reading | None:
    text, single, multiple = document.findings, None, None
    statements: list[Span] = []
    for match in _FOCALITY.finditer(text):
        context = text[max(match.start() - 35, 0) : match.end() + 25]
        if re.search(
            r"(?:invasion|extension)\W+(?:\w+\W+){0,2}(?:multi|single)"
            r"|focus of (?:\w+ )?(?:\w+ )?inv",
            context,
        ):
            continue
        state, span = ("absent", match.span()) if match["single"] else document.get_state(match)
        if state is None and match["label"]:
            answer = text[slice(*document.get_answer(match))]
            is_value = re.search(r"(?:focality|centricity)\W+$", context[: context.find(match[0])])
            if is_value or re.search(r"foc[iu]|carcinoma", answer[:60]):
                state = "absent" if re.match("unifocal|single", answer) else "present"
        if state == "absent" or (state is None and match["single"]):
            single = single or Reading("unifocal", (span,))
        elif state == "present" or (state is None and not match["label"]):
            multiple = multiple or Reading("multifocal", (span,))
            statements.append((span[0], document.get_sentence(span[1] - 1)[1]))
    sides = {focus.side.value for focus in foci if focus.side} | {site and site.value}
    if multiple:
        for mention in mentions:
            if not mention.is_nodal:
                end = max(document.get_sentence(mention.span[0])[1], mention.span[1])
                sides |= {side.value for side in _list_sides(text, mention.span[1], end)}
        statement = " ".join(text[start:end] for start, end in statements)
        sides |= {side.value for side in _list_sides(statement, 0, len(statement))}
        if _BOTH_LOBES.search(statement) or "bilateral" in sides or {"right", "left"} <= sides:
            return multiple._replace(value="bilateral")
        if re.search("ipsilateral|unilateral", statement):
            return multiple._replace(value="unilateral")
        return multiple
    if not single and site and ("bilateral" in sides or {"right", "left"} <= sides):
        return Reading("bilateral", site.spans)
    return single
