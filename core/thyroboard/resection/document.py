"""Normalise a resection report, and read its statements and labelled answers with negation."""

import bisect
import functools
import re
import string
from typing import Any, NamedTuple

from thyroboard.nlp.lexicon import SpellingCorrector, load_lexicon
from thyroboard.nlp.negation import resolve_states
from thyroboard.nlp.sentences import split_sentences, tokenize_phrases
from thyroboard.resection.sections import ASIDE, iter_sections
from thyroboard.schema.assessment import Span, State

MAX_CONTEXT_LENGTH = 300  # characters on each side of a match; it keeps the time linear


class Reading(NamedTuple):
    """The value that a report gives for an entry, with its source phrases."""

    value: Any
    spans: tuple[Span, ...]
    remark: str = ""


_MARKUP = re.compile(r"&#?\w{2,5};|(?<=\n)\* | \(\+\)|[#*|\\]|-{3,}")
_PADDING = re.compile(r"(?<=   ) +")
# These repairs keep the length: "3. 9 cm" to " 3.9 cm", and "1.4 and 1.0 cm" to "1.4cm & 1.0 cm".
_SPLIT_DECIMAL = re.compile(r"(?<![\w.])(\d)\. (\d)(?= ?(?:x ?\d|cm))", re.IGNORECASE)
_SHARED_UNIT = re.compile(r"(?<=\d\.\d) and (?=\d{1,2}\.\d ?([cm]m))", re.IGNORECASE)
_TEXT_BY_MARKUP = {"&#x3c;": "<", "&lt;": "<", "&gt;": ">", "* ": "- ", " (+)": ":pos"}
_PUNCTUATION = str.maketrans("‐‑–—\u00a0\r\t\f", "----    ")
_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_WRAPPED_LINE_END = re.compile(
    r"(?i:\b(the|into|to|of|at|from|than|with|adjacent|surrounding|anterior|soft|lymph|regional"
    r"|maximum|greatest))\.(?= )|\.(?= [a-z]{2})"
)
_SPELLING = SpellingCorrector(
    (
        *("thyroid", "thyroidal", "thyroidectomy", "hemithyroidectomy", "extrathyroid"),
        *("extrathyroidal", "papillary", "follicular", "carcinoma", "variant", "identified"),
        *("extension", "invasion", "isthmus", "diagnosis"),
    ),
    ("thyroiditis", "variants", "extensive", "invasive", "isthmic", "carcinomas", "diagnostic"),
)
_WORD = re.compile(r"\b[ptfcveidh][a-z]{5,18}\b")
# The labels of a synoptic report, each of which ends the answer to the label before it.
_LABEL = re.compile(
    r"""(?:(?<=[\n;])|(?<=[.,]\ )|(?<=\ \ ))[\s\d.)+-]{0,12}(?:
        (?:tumou?r\ )?(?:multi-?\ ?(?:focal|centricity)|focality|size|site|location|laterality
            |extent|type|grade|capsule|variant)\ *[:=-]
        | tumou?r\ (?:type|size|site|location|lateral|focality|capsul|encaps|multi|necros|growth)
        | histolog | mitotic | (?:surgical\ |resection\ )?margins?\b | (?:regional\ )?lymph | venous
        | (?:blood\ )?(?:vascular|vessel(?:s?\ ?:|s?\ inv)) | angio
        | extra-?\ ?(?:thyroid\w*|nodal)(?:\ ext|\ inv|:)
        | perineural | capsular | background | non-neoplastic | adenoma\ ?\( | parathyroid\ glands
        | additional\ (?:patho|find) | primary\ tumo | distant | pathologic | extent\ of | specimen
        | other\ (?:tumo|sig) | status\ of | tnm | ptnm | (?:second\w*|dominant)\ tumo | distance
    )""",
    re.VERBOSE,
)
_SEPARATOR = re.compile(r"(?:\s*\([^()]{0,45}\)(?=\s*[:(\n]))*[\s:;.=?-]*")
_NEGATIVE_ANSWER = re.compile(
    r"(?:(?:is|are) +)?"
    r"(?:absent|neg(?:ative|\b)|none|nil|no\b|not +(?!applic|assess|eval|spec|stat))"
)
_POSITIVE_ANSWER = re.compile(
    r"(?:(?:is|are) +)?(?:present|yes|pos(?:itive|\b)|identified|seen|detected|noted|observed"
    r"|invades|(?:multi)?focal|extensive|minimal)"
)
_UNCERTAIN_ANSWER = re.compile(
    r"not +(?:applic|assess|eval|spec|stat)|n[./]a\b|can ?not|indeterminate|uncertain|equivocal"
    r"|(?:\w+ ){0,2}(?:suspicious|suggestive|possible|questionable)"
)
_ANSWER_ON_NEXT_LINE = re.compile(
    r" *[.\n][\s-]*(?:not (?:identified|present|seen)|absent|present)\b"
)
_STATE_BY_FIRST_WORD: dict[str, State] = {
    "negative": "absent",
    "no": "absent",
    "suspicious": "uncertain",
}
_UNTICKED_OPTION = re.compile(r"^ {0,9}(?:- )?(?:_{2,5}(?!_|x_)|\[ ?\]|☐) ?[a-z].*", re.MULTILINE)
_TICK = re.compile(r"_+x_+|\[x\]|[☒☑]")


class Document:
    """A report in lower case, with a copy for each kind of section in which the rest is blank."""

    def __init__(self, content: str) -> None:
        cased = _MARKUP.sub(_replace_markup, content.translate(_PUNCTUATION))
        # The cells of a table are padded, which would put an answer out of its label's reach.
        self._cut_indices, self._removed_counts = [0], [0]
        for padding in _PADDING.finditer(cased):
            self._cut_indices.append(padding.start() - self._removed_counts[-1])
            self._removed_counts.append(self._removed_counts[-1] + len(padding[0]))
        cased = _PADDING.sub("", cased)
        cased = _SPLIT_DECIMAL.sub(r" \1.\2", _SHARED_UNIT.sub(r"\1 & ", cased))
        if _has_full_stops_for_line_breaks(cased):
            cased = _WRAPPED_LINE_END.sub(r"\1 ", cased)
        text = _WORD.sub(_correct_word, cased.translate(_LOWER_CASE))
        text = _TICK.sub(_replace_with_spaces, _UNTICKED_OPTION.sub(_replace_with_spaces, text))
        sections = list(iter_sections(text))
        self._text = text = ASIDE.sub(_replace_with_spaces, text)
        self.findings, self.comments, self.gross = (
            "".join(
                text[start:end] if own_kind == kind else "\n".ljust(end - start)[: end - start]
                for own_kind, (start, end) in sections
            )
            for kind in ("findings", "comment", "gross")
        )
        self.findings_spans = [span for kind, span in sections if kind == "findings"]
        self._lexicon = load_lexicon()
        self._sentence_starts = [0] + [
            start
            for kind, span in sections
            for start, _ in (
                [span] if kind == "ignored" else split_sentences(cased, *span, self._lexicon)
            )
        ]

    def restore_spans(self, reading: Reading) -> Reading:
        """Return `reading` with spans that index the original text, without outer white space."""
        spans = []
        for start, end in reading.spans:
            phrase = self._text[start:end]
            first, last = end - len(phrase.lstrip(" \n-")), start + len(phrase.rstrip()) - 1
            spans.append((self._restore_index(first), self._restore_index(last) + 1))
        return reading._replace(spans=tuple(spans))

    def _restore_index(self, index: int) -> int:
        return index + self._removed_counts[bisect.bisect_right(self._cut_indices, index) - 1]

    def get_sentence(self, index: int) -> Span:
        """Return the span of the sentence that contains `index`, cut to a bounded length."""
        position = bisect.bisect_right(self._sentence_starts, index)
        end = (self._sentence_starts[position : position + 1] or [len(self._text)])[0]
        return (
            max(self._sentence_starts[position - 1], index - MAX_CONTEXT_LENGTH),
            min(end, index + MAX_CONTEXT_LENGTH),
        )

    def get_answer(self, label: re.Match[str]) -> Span:
        """Return the span that follows `label`, up to the next label."""
        text, limit = label.string, min(label.end() + MAX_CONTEXT_LENGTH, len(label.string))
        separator = _SEPARATOR.match(text, label.end(), limit)
        start = separator.end() if separator else label.end()
        following = _LABEL.search(text, label.end(), limit)
        end = following.start() if following else limit
        return min(start, end), end

    def is_label(self, match: re.Match[str]) -> bool:
        """Return whether `match` heads an answer, as opposed to being part of a statement."""
        if re.search(r" (?:is|are) ", match[0]):
            return False
        following = match.string[match.end() : match.end() + 60]
        if re.match(r"(?: *\([^()]*\))* *[:=?]", following):
            return True
        if _ANSWER_ON_NEXT_LINE.match(following):
            return True
        prefix = match.string[self.get_sentence(match.start())[0] : match.start()]
        is_wrapped = re.search(r"\b(?:no|without|with|for|of|or|and)\s+$", prefix)
        begins_line = not is_wrapped and not re.search("[a-z]{2}", prefix.rpartition("\n")[2])
        return begins_line and bool(re.match(r"(?: *\([^()]*\))*(?: *[\n.;-]| {2})", following))

    def get_state(self, match: re.Match[str]) -> tuple[State | None, Span]:
        """Return what the report says of `match`, and where. A blank answer gives None."""
        if not self.is_label(match):
            return self.resolve_negation(match.span()), self._get_phrase(match)
        start, end = self.get_answer(match)
        answer = match.string[start:end]
        span = match.start(), max(min(end, self.get_sentence(start)[1]), match.end())
        if _UNCERTAIN_ANSWER.match(answer):
            return "uncertain", span
        if _NEGATIVE_ANSWER.match(answer):
            return "absent", span
        return ("present" if _POSITIVE_ANSWER.match(answer) else None), span

    def resolve_negation(self, span: Span) -> State:
        """Return whether the sentence around `span` affirms, denies or doubts it."""
        start, end = self.get_sentence(span[0])
        phrases = tokenize_phrases(self._text, start, max(end, span[1]), self._lexicon)
        targets = [i for i, p in enumerate(phrases) if p.start < span[1] and p.end > span[0]]
        # The lexicon has "negative for malignancy" and "suspicious for ..." as single phrases.
        if (
            targets
            and phrases[targets[0]].start < span[0]
            and (state := _STATE_BY_FIRST_WORD.get(phrases[targets[0]].text))
        ):
            return state
        states = resolve_states(phrases, targets)
        return next((states[target][0] for target in targets if target in states), "present")

    def _get_phrase(self, match: re.Match[str]) -> Span:
        start, end = self.get_sentence(match.start())
        return (start, max(end, match.end())) if end - start < 110 else match.span()


def _replace_markup(match: re.Match[str]) -> str:
    return _TEXT_BY_MARKUP.get(match[0].lower(), "").rjust(len(match[0]))


def _replace_with_spaces(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _has_full_stops_for_line_breaks(text: str) -> bool:
    """Return whether `text` is one line of capitalised sentences, as some OCR output is."""
    return "\n" not in text and len(re.findall(r"\. [A-Z]", text)) > 5


def _correct_word(match: re.Match[str]) -> str:
    return _find_correction(match[0])


@functools.lru_cache(20_000)
def _find_correction(word: str) -> str:
    term = _SPELLING.correct_word(word, "")
    return term.ljust(len(word)) if term and len(term) <= len(word) else word
