"""Divide a resection report into findings, comments, gross description and text to ignore."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from thyroboard.schema.assessment import Span

type SectionKind = Literal["findings", "comment", "gross", "ignored"]

_HEADINGS: dict[SectionKind, str] = {
    "ignored": r"""
        (?:patient|pertinent\ clinical|clinical|relevant\ clinical)
          \ (?:history|information|details|diagnosis|data|indications?|notes?)
        | (?:pre|post)-?\ ?op(?:erative)?\ (?:diagnosis|dx)
        | (?:history|hx|clinical|indications?)(?=\ ?:)
        | (?:outside|original|previous|referring|submitt\w+|contribut[\w']+)\ diagnosis(?=\ ?[:(])
        | specimens?(?:\ ?\(s\))?\ (?:received|submitted) | source\ of\ specimen
        | intra-?operative\ (?:consult\w*|diagnosis) | (?:frozen|quick)\ section(?=\ diag|\ ?[:\n])
        | summary\ of\ (?:sections|cassettes) | block\ (?:summary|key) | snomed
        | background(?=:\s+mutations) | references(?=\ ?:) | procedure:?\ sphs""",
    "gross": r"""
        (?:gross|macroscopic)\ (?:description|exam\w*|findings)
        | (?:gross|macroscop(?:y|ic)|macro)(?=\ *[:\n]) | procedure:?\ sp[ge]d
        | (?:the\ )?specimen\ is\ received""",
    "comment": r"(?:diagnostic\ )?comments?(?=\ *[:\n.]) "
    r" | addend(?:um|a)(?=\ *(?:[:\n.(\d-]|report|date))",
    "findings": r"""
        (?:(?:final|pathologic(?:al)?|histo(?:patho)?logic(?:al)?|microscopic|interpretation\ and
              |our|review|consult[\w']*|amended|revised|corrected)\ ){0,2}
          (?:(?:diagnos[ie]s|interpretation)(?=\ *(?:[:\n.;,(-]|\ \ ))
            |(?:impression|opinion|assessment|summary|dx|micro|histology)(?=\ *[:\n]))
        | synoptic(?:\ (?:data|report|summary))?(?=\ *[:\n.-]|\ for) | case\ (?:synopsis|summary)
        | (?:[a-z]+\ ){1,4}(?:summary(?=\ *:|\ checklist)|staging\ synopsis|template|checklist)
        | (?:findings|conclusions?)(?=\ *[:\n]) | microscop(?:y|ic)(?:\ [a-z]+)?(?=\ *[:\n])
        | microscopic\ description | microscopically | histologically | sections\ show
        | procedure:?\ sp(?:dx|m)
        | (?:tumou?r|histologic(?:al)?)\ type(?=\ ?:)""",
}
_HEADING = re.compile(
    r"(?:^|(?<=[.:]\ ))[ \t]{0,20}(?:\d\.\ )?(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _HEADINGS.items())
    + ")",
    re.MULTILINE | re.VERBOSE,
)
# These show that findings have resumed, as after a comment or a page header, without a heading.
_RESUMPTION = re.compile(
    r"\b(?:tumou?r (?:size|site|focality|location|laterality)|histologic type|procedure"
    r"|extra-?thyroid(?:al)? extension|pathologic(?:al)? stag(?:e|ing)) ?:"
    r"|(?:\n {0,9}|(?<=\. ))\(?(?:\d{1,2}|[a-k])[.):] [^\n:]{3,80}:"
)
_HISTORY = re.compile(
    r"[ \t]*(?:[\w'-]+ ){0,2}(?:history|hx|clinical|information|details|indication"
    r"|(?<=op )d[ix]|(?<=operative )d[ix])"
)
_OUTSIDE_DIAGNOSIS = re.compile(r"[ \t]*(?:outside|original|referring|submitt|contribut)")
_CONSULTANT_STATEMENT = re.compile(r"(?<=\n)(?=(?:i|we) )")
_PAST = r"previous|prior|\bs/p\b|status post|underwent|ago\b|\b(?:19|20)\d\d\b|\bfna|biopsy"
# A history without a following heading ends at a line that names the specimen.
_HISTORY_END = re.compile(
    r"\b(?:tumou?r (?:size|site|focality|location|laterality)|specimen integrity) ?:"
    r"|(?<=\n)(?=(?:(?:operative )?procedure|operation|(?:\w+ of )?specimen) ?:)"
    r"|(?<=\n\n)(?=[^\n]{0,40}ectomy[^\n]{0,30}:)"
    rf"|(?<=[.?\n]\n)(?![^\n]{{0,120}}(?:{_PAST}))"
    r"(?=[^\n]{0,60}(?:ectomy|specimen|sections)\b|the (?:right |left )?(?:lobe|gland) )"
)
# A clause in any section that is about a relative, the past, a condition or a definition, or that
# only qualifies a microscopic finding as not gross.
ASIDE = re.compile(
    r"\b(?:(?:history|hx) of|h/o|(?:mother|father|sister|brother) (?:had|has|with|died)|only if"
    r"|(?:previous|initial|original|erroneous)ly (?:\w+ed|read|given)(?: \w+)? as)\b"
    r"(?:\([^()]{0,80}\)|[^,:;.\n()]|\.(?=\d)){0,160}+"
    r"|(?<![^\s.:] )(?<!\S)if\b[^.:\n]{0,160}\b(?:would|should)\b[^.:\n]{0,160}"
    r"|\bp?t[1-4][ab]? (?:requires|denotes|is (?:defined|reserved))[^.:\n]{0,160}"
    r"|, (?:but )?not \w+ (?:grossly|macroscopically)"
    r"|\b(?:would have been|(?:would|should|may) (?:\w+ )?be (?:considered|indicated) (?!an? |as ))"
    r"[^.:\n]{0,160}"
)


def iter_sections(text: str) -> Iterator[tuple[SectionKind, Span]]:
    """Yield the kind and span of each section of the lower-case `text`."""
    headings: list[tuple[Any, int]] = []
    for heading in _HEADING.finditer(text):
        # The label of the tumour's type can resume the findings, but does not divide them.
        if not heading[0].endswith(" type") or (headings and headings[-1][0] != "findings"):
            headings.append((heading.lastgroup, heading.start()))
    kind: SectionKind = "findings"
    start = 0
    headings.append((None, len(text)))
    for next_kind, end in headings:
        resumption = None
        if kind == "comment":
            resumption = _RESUMPTION.search(text, start + 12, end)
        elif kind == "ignored" and _OUTSIDE_DIAGNOSIS.match(text, start):
            resumption = _CONSULTANT_STATEMENT.search(text, start, end)
        elif kind == "ignored" and _HISTORY.match(text, start):
            resumption = _HISTORY_END.search(text, min(start + 12, end), end)
        if resumption:
            yield kind, (start, resumption.start())
            kind, start = "findings", resumption.start()
        if end > start:
            yield kind, (start, end)
        kind, start = next_kind, end
