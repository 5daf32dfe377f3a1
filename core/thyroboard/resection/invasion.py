"""Read extension, vascular invasion, margins and metastasis. The most adverse statement wins."""

import re
from collections.abc import Iterable, Iterator

from thyroboard.resection.document import Document, Reading
from thyroboard.resection.entries import DEFINITIONS, classify_vessel_count
from thyroboard.resection.nodes import COUNT, parse_count

_EXTENSION = re.compile(
    r"\b(?:extra-?\s?(?:thyroid(?:al)?|glandular)"
    r"(?:[\s.]+(?:soft tissues?|extension|invasion|spread|growth|involvement))+"
    r"|ete\b|extra-?\s?thyroidal(?= ?:)|extra-capsular(?=:)|tumou?r extent(?= ?:)"
    r"|extension beyond (?:the )?thyroid(?= ?:))"
)
_STRAP_MUSCLE = r"strap|sterno-?(?:hyoid|thyroid)|(?:omo|thyro|infra)hyoid"
_STRUCTURES = {
    "prevertebral": r"pre-?vertebral|(?:carotid|mediastinal vessel)",
    "visceral": r"\btrachea(?:l (?:wall|cartilage|ring))?\b|\blarynx|o?esophag(?:us|eal (?:wall"
    r"|musc))"
    r"|laryngeal nerve|subcutaneous|subcutis|(?:cricoid|thyroid) cartilage",
    "strap": rf"{_STRAP_MUSCLE}|(?:skeletal|striated)\s+muscle",
}
_INVASION = re.compile(
    r"\b(?!extension:)(?:inva[ds]|exten(?:d|sion)|infiltrat|involv|penetrat|encas|erod)\w*(?::"
    r"|[^\w.:\n]|\n(?!\n))++(?:(?!invasion|extension)[\w-]++[^\w.:]{1,4}+){0,6}?"
    r"(?P<target>(?:peri|extra)-?\s?thyroid\w*(?! +(?:lymph|node|ext|vas))|(?:fibro)?adipose|fat\b"
    r"|soft\s+tissue|(?:beyond|outside)\s+(?:of\s+)?the\s+(?:thyroid|gland)|"
    + "|".join(_STRUCTURES.values())
    + ")"
)
_CONFINED = re.compile(
    r"\b(?:confined|limited)\s+(?:to|within)\s+(?:within\s+)?(?:the\s+)?(?:thyroid|gland|organ)"
    r"(?![\s.,]+or\b)|organ[ -]confined|\bintrathyroidal\b(?!\W+parathyroid)"
)
_GROSS = re.compile(r"\b(?:(?:gross|macroscopic)(?:ally|ly)?|at (?:surgery|operation)|naked eye)\b")
_GROSSLY = re.compile(r"grossly|macroscopically")  # `_GROSS` would match the section's heading
_NOT_GROSS = re.compile(
    r"\b(?:no|not|without)\s+(?:[\w/]+\s+){0,2}(?:gross|macroscopic)|microscopic(?:ally)?\s(?!exam|desc)"
)
_MINOR_EXTENSION = re.compile(rf"{_NOT_GROSS.pattern}|\bmicroscopic$|\bmin(?:imal|or)")
_OUTSIDE_GLAND = re.compile(r"beyond|outside|(?:peri|extra)-?\s?thyroid|surrounding (?:fat|soft)")
_SPARED_LINE = re.compile(r"\n[^\n]*\b(?:not (?:involved|invaded|identified)|uninvolved|free)\b.*")
_BENIGN = re.compile(r"\b(?:benign|normal|non-?neoplastic|fibrosis|thyroiditis|inflammation)\b")
_TUMOUR = re.compile(r"tumou?r|carcinoma|ptc|lesion|nodule|mass|\bit\b")
_PROXIMITY = re.compile(
    r"\b(?:near|towards?|(?:close|adjacent|adherent) to|abut\w*) (?:the )?\w+(?: \w+)?"
)
_T3_DEFINITION = re.compile(r"\bor[\s.]+(?:any[\s.]+tumou?r[\s.]+)?with[\s.]+minimal[\s.]+$")
_VESSELS = re.compile(
    r"\b(?:(?P<combined>(?:lymph(?:o|atic)?|angio|venous)[\s/-]{0,3}(?:vascular|lymphatic)"
    r"(?:\s+space)?(?:\s*\([\w /:]+\))?|lvi\b)"
    r"|(?:blood\s+)?(?:vascular(?: space| \(blood vessels?\))?|vessel)|venous"
    r"|angio-?(?=inv))"
    r"(?:\s+(?:and|or)\s+\w+)?"
    r"(?:\s*(?:invasion|invasive|permeation|(?:tumou?r(?:al)? )?embol\w+)|(?= ?:)|(?<=lvi))"
    r"(?: \(vascular invasion\))?"
    r"|\b(?:inva(?:sions? (?:of|in|into)|des|ding)|tumou?r (?:embol|thromb|plug)\w+) "
    r"(?:(?!or )[\w>≥-]+ ){0,5}(?:vessels?|veins?)\b"
    r"|(?<=no )invasion of (?:the )?capsule or (?:\w+ )?vessels"
    r"|\b(?:vessels?|veins?) (?:is|are) (?:invaded|plugged)"
)
_V_CATEGORY = re.compile(r"\bl[01x][,;]? v([012])\b")  # UICC's venous invasion, as in "L0 V1"
_ARTEFACT = re.compile(r" (?:is|are|represents?) (?:(?!not )\w+ ){0,3}art[ie]fact")
_VESSEL_COUNT = re.compile(
    r"(?P<label>number of (?:\w+ ){0,3}(?:vessels|foci(?! of (?:tumo|carc)))[\w ]{0,20}: ?)?"
    r"(?P<fewer><|(?:less|fewer) than )?(?P<more>>|more than )?(?P<at_least>≥|>=|at least )? ?"
    rf"\b(?P<count>{COUNT})(?: \(\d+\))?(?P<or_more> or more)?"
    r"(?(label)\b| (?:\w+ )?(?:vessels?|foc(?:i|us)|veins?))"
)
_DISTANT_SITE = r"(?:lungs?|pulmonary|(?<!hyoid )bones?|liver|brain|rib|vertebra|femur|skull)"
_DISTANT_METASTASIS = re.compile(
    rf"\bmetasta\w+ (?:\w+ ){{0,3}}(?:in|to|involving) (?:\w+ ){{0,2}}{_DISTANT_SITE}\b"
    rf"|\b{_DISTANT_SITE}(?:,[\w ,]{{0,40}}:\s*metastatic| metastas[ei]s)"
    r"|\b(?P<label>distant metastas[ei]s)(?= *(?:\(\w+\) *)?:| (?:is|are) )"
)
_AMENDMENT = re.compile(r"\baddend(?s:.{0,400}?)\b(?:amended|corrected|revised)\b")
_MARGIN = re.compile(
    r"\bmargins?\b(?:\(s\))?|\b(?:inked|painted) (?:\w+ )?(?:surface|edge)"
    r"|(?:(?<=at )|(?<=to ))ink\b"
    r"|\b(?:surgical|resection|cut) (?:border|edge|limit|plane)s?\b"
    r"|\b(?:in)?completely (?:excised|resected)|\bexcision (?:is|appears) complete"
)
_RESIDUAL = re.compile(
    r"(?<![\w(])\(?r([012])\b(?! ?[-:])|(?:gross|macroscopic) residual (?:tumou?r|disease)"
)
_CLEAR_MARGIN = re.compile(
    r"\b(?:un-?involved|neg(?:ative|\b)|free|clear"
    r"|not\s+(?:\w+\s+){0,2}(?:involv|present|at\b|reach|extend|seen|identif|breach)"
    r"|no\s+(?:tumou?r|carcinoma|involv|evidence)|(?<!not )\bcompletely\s+(?:excised|resected)"
    r"|excision\s+(?:is\s+|appears\s+)?complete)"
)
_DENIED_INVOLVEMENT = re.compile(
    r"\b(?:none|neither) of the (?:\w+ ){0,2}margins"
    r"|(?:involve\w+|(?:tumou?r|carcinoma) at (?:\w+ ){0,2}margins?)"
    r"(?: ?[:?-] *|  +)(?:no|absent)\b"
)
_NOT_CLEAR = re.compile(r"\bnot (?:free|clear)\b|\bincompletely\b")
_CLOSE_MARGIN = re.compile(r"\bclose|\bwithin\b|\d ?[cm]m\b|approach|approximat|distance|\bnear")
_INVOLVED_MARGIN = re.compile(
    r"\b(?:involv|compromised|pos(?:itive|\b)|present\s+(?:\w+\s+)?(?:at|on|in)\b|(?:tumou?r"
    r"|carcinoma)\s+(?:is\s+)?(?:\w+ly\s+)?at\b(?!\s+(?:le|[<\d]))"
    r"|(?:shows?|contains?)\s+(?:tumou?r|carcinoma)"
    r"|exten(?:d|sion)\w*[\s.]+(?:\w+\s+)?to\b(?!\s+(?:within|less|<|\d))|reach|transected"
    r"|(?:tumou?r|carcinoma) (?:\w+ly )?(?:contacts|touches) (?:\w+ ){0,3}(?:margin|ink))"
)


def read_invasion(document: Document) -> dict[str, Reading | None]:
    """Return the readings of extension, vascular invasion, margins and metastasis, by key."""
    readings: dict[str, Reading | None] = {}
    texts = [document.findings, document.comments]  # the second only fills a gap
    if _AMENDMENT.search(document.comments):
        texts.reverse()
    for text in texts:
        own = {
            "extension": _read_extension(document, text),
            "vascular_invasion": _read_vascular_invasion(document, text),
            "margins": _select_highest("margins", _iter_margins(document, text)),
        }
        readings = {key: readings.get(key) or reading for key, reading in own.items()}
    readings["extension"] = _add_gross_extension(document, readings["extension"])
    return readings | {"metastasis": _read_distant_metastasis(document)}


def _read_extension(document: Document, text: str) -> Reading | None:
    """Return the most adverse extension. Muscle invasion is microscopic if another statement is."""
    readings = list(_iter_extensions(document, text))
    highest = _select_highest("extension", readings)
    if highest and highest.value == "muscle":
        spans = [reading.spans[0] for reading in readings]
        spans += [match.span() for match in _EXTENSION.finditer(text)]
        for start, end in spans:
            if _MINOR_EXTENSION.search(
                text, document.get_sentence(start)[0], document.get_sentence(end - 1)[1]
            ):
                return highest._replace(value="microscopic")
    return highest


def _add_gross_extension(document: Document, reading: Reading | None) -> Reading | None:
    """Return the structure that the gross description calls grossly invaded, or else `reading`."""
    if reading and (reading.value not in ("microscopic", "muscle", "gross")):
        return reading
    if reading and _NOT_GROSS.search(
        document.findings, *document.get_sentence(reading.spans[0][0])
    ):
        return reading
    invaded = [
        own
        for own in _iter_extensions(document, document.gross)
        if own.value in _STRUCTURES
        and _GROSSLY.search(document.gross, *document.get_sentence(own.spans[0][0]))
    ]
    return _select_highest("extension", invaded) or reading


def _read_distant_metastasis(document: Document) -> Reading | None:
    for match in _DISTANT_METASTASIS.finditer(document.findings):
        if match["label"] and document.is_label(match):
            state = document.get_state(match)[0]
        else:
            state = document.resolve_negation(match.span())
        if state == "present" and "node" not in match[0]:
            return Reading("M1", (match.span(),))
    return None


def _select_highest(key: str, readings: Iterable[Reading]) -> Reading | None:
    """Return the most adverse reading. A doubt, whose value is None, outranks only an absence."""
    first_option, *other_options = DEFINITIONS[key].options
    order = [first_option, None, *other_options]
    return max(readings, key=lambda reading: order.index(reading.value), default=None)


def _iter_extensions(document: Document, text: str) -> Iterator[Reading]:
    for match in _EXTENSION.finditer(text):
        start = document.get_sentence(match.start())[0]
        prefix = text[max(match.start() - 50, 0) : match.start()]
        if _T3_DEFINITION.search(prefix):
            continue
        state, span = document.get_state(match)
        statement = text[min(start, span[0]) : max(span[1], match.end())]
        if document.is_label(match):
            statement = _SPARED_LINE.sub("", text[slice(*document.get_answer(match))])
            if state is None and re.match(r"gross|macroscopic|microscopic|into", statement):
                state = "present"
            if _GROSS.search(prefix[-15:]):  # the label is "Gross extrathyroidal extension"
                statement = f"gross {statement}"
        if state == "present":
            yield Reading(_classify_extension(statement), (span,))
        elif state == "absent" and not _GROSS.search(prefix[-15:]):
            yield Reading("none", (span,))
        elif state == "uncertain" and not re.match(r"not applic|n[./]a", statement):
            yield Reading(None, (span,), "The report leaves extrathyroidal extension in doubt.")
    for match in _INVASION.finditer(text):
        start, end = document.get_sentence(match.start())
        prefix = text[start : match.start()]
        if re.search(r"metasta|\bnodes?\b|nodal|capsular\W+$|\be\.?g\b|vascular\W+$", prefix):
            continue
        if re.search(r"\be\.?g\b|\bnodes?\b|vascular", match[0]) or match.end() > end:
            continue
        if _has_benign_subject(prefix) or _PROXIMITY.search(match[0]):
            continue
        suffix = text[match.end() : match.end() + 45]
        if re.match(r"[\w ]{0,30}: *(?:no|neg|absent)", suffix):
            continue
        state = document.resolve_negation(match.span())
        if state == "present":
            yield Reading(_classify_extension(text[start:end]), (match.span(),))
        elif state == "absent" and _OUTSIDE_GLAND.search(match[0]):
            yield Reading("none", (match.span(),))
    for match in _CONFINED.finditer(text):
        is_question = re.match(r" *: *no", text[match.end() : match.end() + 9])
        is_denied = text[max(match.start() - 4, 0) : match.start()] == "not "
        yield Reading("microscopic" if is_question or is_denied else "none", (match.span(),))


def _has_benign_subject(prefix: str) -> bool:
    """Return whether the last clause of `prefix` names benign tissue, and no tumour."""
    clause = re.split("[,;:]", prefix)[-1]
    return bool(_BENIGN.search(clause)) and not _TUMOUR.search(clause)


def _classify_extension(statement: str) -> str:
    """Return the extent of an extension that is present, which by default is microscopic."""
    statement = re.split(
        r"\be\.?g\b|\b(?:without|but not|no)\b(?! (?:\w+ )?(?:gross|clinical))", statement
    )[0]
    statement = _PROXIMITY.sub("", statement)
    is_gross = bool(_GROSS.search(statement)) and not _NOT_GROSS.search(statement)
    for option, pattern in _STRUCTURES.items():
        if re.search(pattern, statement) and (
            is_gross or (option != "strap" and "microscopic" not in statement)
        ):
            return option
    if is_gross:
        return "gross"
    return "muscle" if re.search(_STRAP_MUSCLE, statement) else "microscopic"


def _read_vascular_invasion(document: Document, text: str) -> Reading | None:
    """Return blood vessel invasion, or else lymphovascular invasion if only that is stated."""
    specific: list[Reading] = []
    combined: list[Reading] = []
    for match in _VESSELS.finditer(text):
        state, span = document.get_state(match)
        start, end = document.get_sentence(match.start())
        if document.is_label(match):
            start, end = document.get_answer(match)
            if state is None and _VESSEL_COUNT.search(text, start, end):
                state = "present"
        if state == "present" and _ARTEFACT.match(text, match.end()):
            continue
        if state == "present":
            reading = Reading(_classify_vessel_count(text[start:end]), (span,))
        elif state == "absent":
            reading = Reading("absent", (span,))
        elif state == "uncertain":
            reading = Reading(None, (span,), "The report leaves vascular invasion in doubt.")
        else:
            continue
        (combined if match["combined"] else specific).append(reading)
    for match in _V_CATEGORY.finditer(text):
        combined.append(Reading("absent" if match[1] == "0" else "present", (match.span(),)))
    return _select_highest("vascular_invasion", specific or combined)


def _classify_vessel_count(statement: str) -> str:
    if match := _VESSEL_COUNT.search(statement):
        count = parse_count(match["count"]) + bool(match["more"])
        if match["fewer"]:
            return "1-3" if count <= 4 else "present"
        if count < 5 and (match["more"] or match["at_least"] or match["or_more"]):
            return "extensive" if count == 4 else "present"
        return classify_vessel_count(count)
    if re.search(r"\bextensive\b", statement):
        return "extensive"
    return "1-3" if re.search(r"\b(?:focal|limited|single focus)\b", statement) else "present"


def _iter_margins(document: Document, text: str) -> Iterator[Reading]:
    for match in _RESIDUAL.finditer(text):
        context = text[max(match.start() - 60, 0) : match.start()]
        if re.search(r"\b(?:block|slide|section|cassette)s?\b[^.:\n]{0,20}$", context):
            continue
        if match[1] and re.search(r"margin|resid|resection|excision|\bp?[tn][0-4x]", context):
            yield Reading(f"R{match[1]}", (match.span(),))
        elif not match[1] and document.get_state(match)[0] == "present":
            yield Reading("R2", (match.span(),))
    for match in _MARGIN.finditer(text):
        start, end = document.get_sentence(match.start())
        if document.is_label(match):
            start = max(start, text.rfind("\n", start, match.start()) + 1, match.start() - 25)
            answer_start = document.get_answer(match)[0]
            end = document.get_sentence(min(answer_start + 2, len(text) - 1))[1]
        else:
            start = max(start, *(text.rfind(mark, start, match.start()) + 1 for mark in ";\n"))
            end = min([end, *(i for i in [text.find(";", match.end(), end)] if i > 0)])
        if value := _classify_margin(text[start:end], match.start() - start):
            yield Reading(value, ((start, end),))


def _classify_margin(statement: str, index: int) -> str | None:
    """Return the status that `statement` gives to the margin that it names at `index`."""
    clause_start = 0
    for boundary in re.finditer(
        r"\b(?:but|however|and is|whereas|while)\b"
        r"|, (?=(?:and the )?(?:(?!and |or )\w+ ){0,3}margin)",
        statement,
    ):
        if boundary.start() < index:
            clause_start = boundary.end()
        else:
            statement = statement[: boundary.start()]
            break
    clause = statement[clause_start:]
    if re.search(r"can ?not be|indeterminate", clause):
        return None
    if _DENIED_INVOLVEMENT.search(clause):
        return "R0"
    clause = _NOT_CLEAR.sub(lambda match: "involved".ljust(len(match[0])), clause)
    involved = [
        match
        for match in _INVOLVED_MARGIN.finditer(clause)
        if abs(match.start() + clause_start - index) < 60
        and not _has_benign_subject(clause[: match.start()])
    ]
    if re.search(r"with (?:negative|clear|free|uninvolved) (?:\w+ )?$", statement[:index]):
        return "R0"
    clear = _CLEAR_MARGIN.search(clause)
    if involved and (not clear or clear.start() > involved[-1].end() + 25):
        first, last = sorted((involved[-1].end(), index - clause_start))
        if not _CLOSE_MARGIN.search(clause, first, last) and not re.search(
            r"\bno\b", clause[:first]
        ):
            if re.search(r"posterior|deep|trache", clause):
                return "R1 posterior"
            return "R1 anterior" if "anterior" in clause else "R1"
    return "R0" if clear or _CLOSE_MARGIN.search(clause) else None
