"""Find identifiers by their labels and layout: names, record numbers, dates and addresses."""

import bisect
import itertools
import re
from collections.abc import Iterator

from thyroboard.cases.deidentification.vocabulary import (
    Token,
    TokenizedText,
    WordClass,
    is_possible_surname,
    load_terms,
    load_word_list,
)
from thyroboard.schema.assessment import Span

# The value after one of these is a name, whatever it looks like.
NAME_LABELS = (
    r"(?:(?:patient|pt|client)(?:['’]?s)?\.?[ _-]?)?"
    r"(?:(?:full|first|last|family|given|middle|maiden|preferred|christian|other|sur|fore)[ _-]?)?"
    r"names?(?:\(s\))?(?: of (?:the )?patient)?(?: ?\([a-z ,/]{1,30}\))?"
    r"|alias|aka|next of kin|nok"
    r"|(?:nach|vor|familien|patienten)name|(?:pré|pre)?nom(?: du patient| de famille)?"
    r"|nombres?(?: del paciente)?|apellidos?|(?:cog|sobre)?nome|(?:voor|achter)?naam|navn|namn|nimi"
    r"|nazwisko|imię|jméno|příjmení|név|nama|adı? soyadı?|soyadı?|họ(?: và)? tên|tên"
    r"|фио|фамилия|имя|ονοματεπώνυμο|όνομα|επώνυμο|姓名|氏名|患者名|성명|이름|الاسم|שם|नाम"
)
# These also occur in sentences ("for this patient: lobectomy"), so the value must look like a name.
ROLE_LABELS = (
    r"patient(?:in|e)?|pt|re|subject|client|cc|copy to|copies(?: to)?"
    r"|attn|attention|dear|signature|signed|author"
    r"|physician|doctor|clinician|consultant|surgeon|radiologist|sonographer|endocrinologist|gp"
    r"|(?:cyto)?(?:patho|techno)logist|resident|fellow|registrar|attending|provider|nurse|reader"
    r"|operator|contact|guardian|spouse|mother|father"
    r"|(?:signed|reported|reviewed|referred|requested|ordered|dictated|verified|authori[sz]ed"
    r"|approved|screened|performed|collected|read|seen|typed|transcribed|checked)(?: out)? by"
    r"|paciente|paziente|pacjent|arzt|médecin|médico|bệnh nhân|bác sĩ|пациент|врач|ασθενής|患者"
)
BIRTH_LABELS = (
    r"d\.?o\.?b\.?|date of birth|birth ?date|born(?: on| in)?|year of birth|yob|ngày sinh|năm sinh"
    r"|geburtsdatum|geb\.|date de naissance|fecha de nacimiento"
)
NUMBER_LABELS = (
    r"m\.?r\.?n\.?|mr(?= ?#| no)|ssn|nhs|nhi|chi|urn?|uhid|pid|unit(?= ?#| no| number)"
    r"|(?:medical )?record|hosp(?:ital)?|accession|acc|account|acct|case|chart|lab|patient|pt|id"
    r"|identifier|ref|reference(?= ?[#:]| no| number)|encounter|visit(?= ?#| no| number)|insurance"
    r"|policy|passport|medicare|(?:specimen|sample|order|file)(?= ?#| no| number| id)"
    r"|tel|(?:tele)?phone|mobile|fax|pager|zip|post ?code"
)
NUMBER_LABEL_SUFFIX = r"(?:[ _](?:no|nr|number|id|code)\b\.?| ?#)?"
ADDRESS_LABELS = r"address|addr|adresse|anschrift|dirección|địa chỉ"
# White space, punctuation, table rules and Markdown between a label and its value.
SEPARATOR = r"""[\s:：=|#*_.>"'“”()\[\]–—-]{0,120}"""


_DELIMITER = re.compile(r"\t|\||;|,| {2,}")
_CELL_PADDING = ' *"\r'
_HEADER_CELL = re.compile(
    rf"(?:{NAME_LABELS}|{BIRTH_LABELS}|{NUMBER_LABELS}|age|sex|gender|date"
    rf"|diagnosis|site|specimen|ward){NUMBER_LABEL_SUFFIX}:?",
    re.IGNORECASE,
)


def find_column_cells(text: str, header_pattern: str) -> Iterator[Span]:
    """Yield the cells below each header cell that matches `header_pattern`."""
    column_indices: list[int] = []
    delimiter, column_count = "", 0
    for line in re.finditer(r"[^\n]+", text):
        if column_indices:
            cells = _split_cells(line, delimiter)
            if len(cells) == column_count:
                yield from (cells[index] for index in column_indices)
                continue
        column_indices = []
        first_delimiter = _DELIMITER.search(line[0].strip(" "))
        if not first_delimiter:
            continue
        delimiter = " {2,}" if " " in first_delimiter[0] else re.escape(first_delimiter[0])
        headers = [text[start:end] for start, end in _split_cells(line, delimiter)]
        column_count = len(headers)
        is_label = [bool(_HEADER_CELL.fullmatch(header)) for header in headers]
        # In a row of label and value pairs, no label is directly followed by another.
        if any(left and right for left, right in itertools.pairwise(is_label)):
            column_indices = [
                index
                for index, header in enumerate(headers)
                if re.fullmatch(f"(?:{header_pattern}):?", header, re.IGNORECASE)
            ]


def _split_cells(line: re.Match[str], delimiter: str) -> list[Span]:
    """Return the spans of the cells of `line`, without their padding."""
    cells, start = [], line.start()
    for index, part in enumerate(re.split(f"({delimiter})", line[0])):
        if index % 2 == 0:
            content_start = start + len(part) - len(part.lstrip(_CELL_PADDING))
            cells.append((content_start, content_start + len(part.strip(_CELL_PADDING))))
        start += len(part)
    return cells


_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|ene|fév|mär|avr|abr|mai|jui|aoû|ago|okt"
    r"|dez|déc|dic)[a-zéû]{0,7}\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_NO_UNIT = (
    r"(?! ?(?:[mcµu]m|[mµnp]?g|grams?|ml|[mk]?iu|u/|mci|mbq|c?gy|%|px|pixels|cells|nuclei|patients"
    r"|cases|reads|/ ?[µumd]?l)(?![a-z]))"
)
_LABELLED_NUMBER = (
    r"(?:[a-z]{1,5}[-/]?|(?-i:[A-Z]{1,3}) )?\d[\w/.-]{2,30}\w(?: \d{2,6}\b){0,4}"
    r"|[a-z]{1,5}-?\d{3}"
    r"|\(?\+?\d{1,4}\)?(?:[ .-]\d{2,5}){2,5}|\d{2,3} \d{3,5}"
)
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![^\W_])(?:{NUMBER_LABELS}|{BIRTH_LABELS}){NUMBER_LABEL_SUFFIX}"
        rf"{SEPARATOR}(?!\d{{1,3}}[ -]?(?:y|th\b)|\d\d?\.\d\d?\b(?!\.\d))"
        rf"({_LABELLED_NUMBER})(?!\w){_NO_UNIT}",
        rf"\b(?:{ADDRESS_LABELS}) ?[:|\t][\s|*]{{0,40}}"
        r"(\S.{0,160}?)(?=$|\n|\t|  |\||\. (?-i:[A-Z][a-z]+ [a-z])| \w{2,20}:)",
        r"\b(\d{1,5}[a-z]?,? (?-i:(?:[A-Z][\w'’-]{1,20} ){1,3})"
        r"(?:street|st|road|rd|avenue|ave|lane|drive|boulevard|crescent|terrace))\b",
        r"\b((?-i:[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}))\b",  # a UK postcode
        rf"(?<![\d.])((?!0\.)\d{{1,4}}([/.-]) ?\d{{1,2}}\2 ?\d{{2,4}})(?!\d|\.\d){_NO_UNIT}",
        r"(\d{4} ?[年년] ?\d{1,2} ?[月월] ?\d{1,2} ?[日일])",
        rf"\b({_DAY}(?:[ /-]| of | de )?{_MONTH},?(?:[ /-]| de )?\d{{2,4}})\b{_NO_UNIT}",
        rf"\b({_MONTH} {_DAY},? \d{{4}})\b",
        r"(?<![\w.+-])([\w.+-]{1,64}@[\w-][\w.-]{0,100}\w)",
        r"(\+\d{1,3}(?:[ .-]?\(?\d{1,5}\)?){2,6}(?<=\d{2})|\(\d{3,5}\) ?\d{3,4}[ -]?\d{3,4})"
        rf"(?![.,]?\d)(?<=[\d .()-]{{8}}){_NO_UNIT}",
        rf"(?<![\w.])(\d{{3,5}}([ .])\d{{3,4}}\2\d{{3,4}})(?!\d){_NO_UNIT}",
        rf"\b([a-z]{{1,4}}-?\d{{2,4}}[-/]\d{{3,10}})\b{_NO_UNIT}",
    )
]
_ALPHANUMERIC_RUN = re.compile(r"(?<![A-Za-z\d])[A-Za-z\d]+(?:[-/][A-Za-z\d]+)*")
_NO_UNIT_FOLLOWS = re.compile(_NO_UNIT, re.IGNORECASE)
# A digest, a range of years, or the database number of a variant.
_NON_IDENTIFIER = re.compile(
    r"(?=\d*[a-f])(?:[\da-f]{16}|[\da-f]{64})|(?:19|20)\d\d[-/](?:19|20)\d\d|(?:rs|COSM)\d+"
)
_NON_IDENTIFIER_PREFIX = re.compile(r"(?:\d[.,]|\b[cgp]\.|\bN[MPG]_)$")
_MIN_CONSECUTIVE_DIGITS, _MIN_GROUPED_DIGITS = 5, 7


def find_number_spans(text: str) -> list[Span]:
    """Return the spans of `text` that identify a person and are not names."""
    spans = [match.span(1) for pattern in _PATTERNS for match in pattern.finditer(text)]
    spans += [match.span() for match in _ALPHANUMERIC_RUN.finditer(text) if _is_identifier(match)]
    header = f"(?:{NUMBER_LABELS}|{BIRTH_LABELS}){NUMBER_LABEL_SUFFIX}"
    for start, end in find_column_cells(text, header):
        if sum(map(str.isdigit, text[start:end])) > 2:
            spans.append((start, end))
    return spans


def _is_identifier(match: re.Match[str]) -> bool:
    """Return whether an unlabelled run of letters and digits has too many digits for a finding."""
    digit_counts = [len(digits) for digits in re.findall(r"\d+", match[0])]
    if not digit_counts or _NON_IDENTIFIER.fullmatch(match[0]):
        return False
    has_many_groups = sum(digit_counts) >= _MIN_GROUPED_DIGITS and "/" not in match[0]
    if max(digit_counts) < _MIN_CONSECUTIVE_DIGITS and not has_many_groups:
        return False
    if _NON_IDENTIFIER_PREFIX.search(match.string, max(match.start() - 4, 0), match.start()):
        return False
    return bool(_NO_UNIT_FOLLOWS.match(match.string, match.end()))


_MAX_NAME_TOKENS = 8
_LABEL = re.compile(
    rf"(?<![^\W_])(?<!</)(?:(?P<name>{NAME_LABELS})|{ROLE_LABELS})(?![^\W_])"
    rf"(?P<separator>,?{SEPARATOR})",
    re.IGNORECASE,
)
_ANY_LABEL = re.compile(
    rf"(?:{NAME_LABELS}|{BIRTH_LABELS}|{NUMBER_LABELS}|age|sex|date)\b",
    re.IGNORECASE,
)
_LABEL_WITH_COLON = re.compile(
    rf"(?<![^\W_])(?:{NAME_LABELS}|{ROLE_LABELS}|{BIRTH_LABELS}"
    rf"|{ADDRESS_LABELS}) ?[:：]",
    re.IGNORECASE,
)
_NON_PERSON_NOUN = re.compile(
    r"(?:specimen|test|procedure|drug|model|file|gene|panel) $", re.IGNORECASE
)
_EXPLICIT_SEPARATOR = re.compile(r"[:：=|\t\n–—]|  | -|- |\.\.")
_NAME_GAP = re.compile(r"[ \u00a0\u3000]|, ?|[-‐‑'’^/_]| [(\"“]|[)\"”] ")
# After a name's last word: no further word, or the patient's age, sex or record number.
_NAME_END = re.compile(
    rf"(?! #?\w)| (?:{BIRTH_LABELS}|age|sex|gender|mrn|nhs|\d{{1,3}}[ -]?(?:y[a-z]*|[mf]))(?!\w)",
    re.IGNORECASE,
)
_INITIAL_GAP = re.compile(r"\.[ -]?")
_TITLE_GAP = re.compile(r"\.?:?[ \u00a0]{0,3}\n?")
# Also multiple sclerosis, magnetic resonance, a stage and a verb.
_AMBIGUOUS_TITLES = {"ms", "mr", "mx", "miss", "sr"}
_EMPTY_VALUES = {"unknown", "redacted"}


def find_labelled_names(tokenized: TokenizedText) -> set[int]:
    """Return the indices of the tokens that a label, title or column header marks as a name."""
    starts = [token.start for token in tokenized.tokens]
    indices: set[int] = set()
    for offset, is_certain in _find_value_offsets(tokenized.text):
        index = bisect.bisect_left(starts, offset)
        if tokenized.get_token(index).start == offset:
            indices.update(_read_name(tokenized, index, is_certain=is_certain))
    for index, token in enumerate(tokenized.tokens):
        if token.folded not in load_terms()["titles"]:
            continue
        gap = tokenized.get_gap_after(index)
        if _TITLE_GAP.fullmatch(gap):
            is_certain = token.folded not in _AMBIGUOUS_TITLES or token.is_title_case
            is_certain = is_certain and "\n" not in gap
            indices.update(_read_name(tokenized, index + 1, is_certain=is_certain, in_prose=True))
    return indices


def find_label_tokens(tokenized: TokenizedText) -> set[int]:
    """Return the indices of the labels' own words, which in other languages resemble names."""
    starts = [token.start for token in tokenized.tokens]
    indices: set[int] = set()
    for match in _LABEL_WITH_COLON.finditer(tokenized.text):
        indices.update(range(*(bisect.bisect_left(starts, offset) for offset in match.span())))
    return indices


def _find_value_offsets(text: str) -> Iterator[tuple[int, bool]]:
    """Yield the offset of each labelled value, and whether that value is certainly a name."""
    for match in _LABEL.finditer(text):
        preceding = text[max(match.start() - 3, 0) : match.start()]
        is_mid_sentence = bool(re.search(r"[a-z] $", preceding)) and match[0][0].islower()
        is_explicit = bool(_EXPLICIT_SEPARATOR.search(match["separator"]))
        names_non_person = _NON_PERSON_NOUN.search(text, max(match.start() - 12, 0), match.start())
        if match["name"] and not names_non_person and (is_explicit or not is_mid_sentence):
            yield match.end(), True
        elif is_explicit:
            yield match.end(), False
    for start, _ in find_column_cells(text, f"{NAME_LABELS}|patient"):
        yield start, True


def _read_name(
    tokenized: TokenizedText, start_index: int, *, is_certain: bool, in_prose: bool = False
) -> list[int]:
    """Return the indices of the name that starts at `start_index`, which may be none."""
    terms = load_terms()
    indices: list[int] = []
    particle_indices: list[int] = []
    for index in range(start_index, min(start_index + _MAX_NAME_TOKENS, len(tokenized.tokens))):
        token = tokenized.tokens[index]
        if index > start_index and not _is_name_continuation(tokenized, index, in_prose=in_prose):
            break
        if token.folded in terms["titles"] and not indices and tokenized.get_next_word(index):
            continue
        if token.folded in terms["titles"] and tokenized.get_gap_after(index).startswith("."):
            continue
        if token.folded in terms["credentials"] and indices:
            break
        if token.folded in terms["particles"] and not token.is_capitalised:
            particle_indices.append(index)
            continue
        is_first = not indices
        if not is_first and in_prose and _is_end_of_capitalised_name(tokenized, indices[-1], index):
            break
        if not (
            _is_name_part(tokenized, index, is_certain, is_first=is_first, in_prose=in_prose)
            or _is_clinical_surname(tokenized, index, indices, in_prose=in_prose)
        ):
            break
        indices += [*particle_indices, index]
        particle_indices = []
    return indices


def _is_name_continuation(tokenized: TokenizedText, index: int, *, in_prose: bool) -> bool:
    gap, previous = tokenized.get_gap_before(index), tokenized.get_token(index - 1)
    is_initial = len(previous.text) == 1 and not previous.is_caseless
    if is_initial or previous.folded in load_terms()["titles"] | {"st"}:
        return bool(_INITIAL_GAP.fullmatch(gap) or _NAME_GAP.fullmatch(gap))
    if in_prose and gap.startswith(","):
        return False
    return bool(_NAME_GAP.fullmatch(gap))


def _is_end_of_capitalised_name(tokenized: TokenizedText, last_index: int, index: int) -> bool:
    is_lower_case = tokenized.tokens[index].text.islower()
    is_separate_word = tokenized.get_gap_before(index) != "-"
    return tokenized.tokens[last_index].is_capitalised and is_lower_case and is_separate_word


def _is_name_part(
    tokenized: TokenizedText, index: int, is_certain: bool, *, is_first: bool, in_prose: bool
) -> bool:
    token, gap_after = tokenized.tokens[index], tokenized.get_gap_after(index)
    next_word = tokenized.get_next_word(index)
    is_listed = token.folded in load_word_list("names")
    if len(token.text) == 1 and not token.is_caseless:
        is_initial = gap_after[:1] in (".", "'", "’") or not next_word.islower()
        return is_initial and (is_certain or not is_first) and not gap_after[:1].isdigit()
    if token.word_class in (WordClass.NAME, WordClass.UNKNOWN):
        is_next_label = gap_after.lstrip(" ").startswith(":") and not is_first and not is_listed
        return not is_next_label and (is_certain or is_listed or not token.text.islower())
    if not in_prose and gap_after.lstrip(" ").startswith(":"):
        return False
    if token.word_class is WordClass.CLINICAL:
        if token.folded in load_terms()["short_names"] and token.is_capitalised:
            return not is_first or is_certain
        if in_prose and is_first and is_certain and token.is_title_case:
            # "Dr." can also end a sentence.
            return is_listed or tokenized.get_token(index - 1).folded != "dr"
        if (
            is_certain
            and not in_prose
            and _is_name_field_value(tokenized, index, is_first=is_first)
        ):
            return True
        if not is_listed or not token.is_capitalised:
            return False
        if in_prose:
            return is_certain and token.is_title_case and not next_word[:1].isupper()
        is_label = _ANY_LABEL.match(tokenized.text, token.start)
        starts_phrase = next_word and tokenized.get_token(index + 1).word_class is token.word_class
        return (is_certain or not is_first) and not is_label and not starts_phrase
    starts_line = is_first and "\n" in tokenized.get_gap_before(index)
    if token.word_class is WordClass.EPONYM:
        is_term = tokenized.get_token(index + 1).folded in load_terms()["eponym_nouns"]
        is_category = re.match(r" (?:[IV]{1,3}|[1-6])\b", tokenized.text[token.end : token.end + 5])
        return not is_term and not is_category
    next_class = tokenized.get_token(index + 1).word_class
    if starts_line and next_word.islower() and next_class is WordClass.CLINICAL:
        return False  # the label has no value, and a sentence follows
    if token.is_capitalised:
        is_sentence = next_word.islower() and not is_listed
        return is_certain or not is_first or not is_sentence
    if in_prose:
        return is_certain and is_listed and token.folded not in ("will", "may")
    return is_certain or (is_listed and token.word_class is WordClass.WORD_AND_NAME)


def _is_clinical_surname(
    tokenized: TokenizedText, index: int, name_indices: list[int], *, in_prose: bool
) -> bool:
    """Return whether a clinical word completes the name read so far, as in "Jane Coffee"."""
    token, following = tokenized.tokens[index], tokenized.get_token(index + 1)
    gap_after = tokenized.get_gap_after(index)
    if token.word_class is not WordClass.CLINICAL or not token.is_capitalised:
        return False
    is_label = _ANY_LABEL.match(tokenized.text, token.start) or _LABEL.match(token.text)
    if is_label or gap_after.lstrip(" ").startswith(":") or not is_possible_surname(token.folded):
        return False
    if not name_indices:  # "Coffee, Jane" or "Coffee Jane"
        return (
            not in_prose and gap_after in (",", ", ", " ") and _is_given_name(tokenized, index + 1)
        )
    has_one_word = sum(len(tokenized.tokens[own].text) > 1 for own in name_indices) < 2
    next_word = tokenized.get_next_word(index)
    if "," in tokenized.get_gap_before(index) and (next_word or not has_one_word):
        return False
    if next_word.islower():
        return (in_prose or has_one_word) and not _is_clinical_noun(following)
    if has_one_word:
        return not (in_prose and next_word and is_possible_surname(following.folded))
    return bool(_NAME_END.match(tokenized.text, token.end))


def _is_given_name(tokenized: TokenizedText, index: int) -> bool:
    """Return whether the token can be the given name, or its initial, after a surname."""
    token = tokenized.get_token(index)
    if len(token.text) == 1:
        return token.is_capitalised and tokenized.get_gap_after(index).startswith(".")
    return token.is_capitalised and token.word_class not in (
        WordClass.CLINICAL,
        WordClass.EPONYM,
        WordClass.ORDINARY,
    )


def _is_clinical_noun(token: Token) -> bool:
    """Return whether a word continues a clinical phrase, as "biopsy" does and "reports" not."""
    if token.word_class is not WordClass.CLINICAL or token.folded in load_terms()["function_words"]:
        return False
    return not token.folded.endswith(("s", "ed")) or token.folded.endswith(("is", "ss", "us"))


def _is_name_field_value(tokenized: TokenizedText, index: int, *, is_first: bool) -> bool:
    """Return whether a clinical word is a name field's whole value, or is followed by a name."""
    token, gap_after = tokenized.tokens[index], tokenized.get_gap_after(index)
    if token.folded in load_terms()["function_words"] or _ANY_LABEL.fullmatch(token.text):
        return False
    if tokenized.get_token(index + 1).word_class in (WordClass.NAME, WordClass.UNKNOWN):
        return gap_after in (" ", "-", ", ", ",")
    is_beside_label = is_first and "\n" not in tokenized.get_gap_before(index)
    return is_beside_label and gap_after != " " and token.folded not in _EMPTY_VALUES
