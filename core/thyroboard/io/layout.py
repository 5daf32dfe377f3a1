"""Convert tables and pages to running text with the same meaning, for every document format."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

UNFILLED = "[not assessed]"  # a bare label would read as a finding that is present
UNREAD_IMAGE = "\n[Unread image].\n"
EMPTY_TEXT_FIELD = "\u2002" * 5  # what Word stores in an unfilled legacy form field
_MAX_LABEL_LENGTH = 50
_CHECKED = re.compile(r"(?i)[\[(]?[x×✓✔✗✘√☒☑■●•][\])]?")
_UNCHECKED = re.compile(r"[☐□○]|\[ ?\]|\( ?\)")
_POSITIVE = re.compile(
    r"(?i)(?:present|yes|y|pos(?:itive)?|seen|identified|observed|detected|\++)[.?]?"
)
_NEGATIVE = re.compile(
    r"(?i)(?:absent|no|n|none|nil|neg(?:ative)?|not (?:seen|identified|present|observed|detected)"
    r"|[-–—])[.?]?"
)
_STATE = re.compile(
    rf"(?i){_POSITIVE.pattern[4:]}|{_NEGATIVE.pattern[4:]}|rare|few|focal|occasional|frequent"
    r"|many|scant|mild|moderate|marked|abundant|equivocal|uncertain|indeterminate|n/a|not assessed"
    r"|cannot (?:assess|be assessed)|not (?:applicable|evaluable)"
)
_GRADES = {"0": "absent", "1+": "present", "2+": "present", "3+": "present"}
_OPTION = re.compile(rf"(?i)([☐□☒☑]|\[[ x]?\]) ?({_STATE.pattern[4:]})(?!\w)")
_OPTIONS = re.compile(rf"(?i)[: \t]{{0,40}}(?:{_OPTION.pattern[4:]}[ \t/,]{{0,40}}){{2,}}")
_FEATURE_HEADER = re.compile(
    r"(?i)(?:\w+ )?(?:features?|findings?|parameters?|criteri\w+|items?|characteristics?)|"
)
_FIELD_HEADER = re.compile(
    r"(?i)(?:(?:final|fna|cyto\w+|micro\w+|bethesda) )?(?:specimen|part|site|side|location|nodule"
    r"|size|adequacy|micro\w+|description|findings|cytology|diagnosis|interpretation|result"
    r"|bethesda|category|comments?)(?: \(\w+\))?:?"
)
_SPECIMEN_HEADER = re.compile(
    r"(?is)(?:(?:specimen|part|nodule|site|sample|lesion|fna) #?[a-h1-9]\b|[a-h](?:[.):]|$)"
    r"|(?:thyroid,? )?(?:right|left|isthmus)\b).{0,50}"
)
_PAGE_NUMBER = re.compile(r"(?i)\bpage:? ?\d+(?: ?(?:of|/) ?\d+)?|^\W*\d+(?: ?(?:of|/) ?\d+)?\W*$")
_CONTINUED = re.compile(
    r"(?i)[^.]{0,50}\bcont(?:inued|'?d|\.)(?: (?:on|from) [\w ]+| overleaf)?\W*"
)
_BOILERPLATE = re.compile(
    r"(?i)\b(?:confidential|laborator|hospital|department|accredit|clia|printed|page \d|cont[.'i])"
)
_IDENTIFIER = re.compile(
    r"(?i)(?:patient(?: name| id)?|name|mrn|dob|accession|case)(?: no\.?| number| ?#)? ?:"
    r"|specimen(?: no\.?| number| id| ?#)?: ?[a-z]*\d+-?\d{3}"
)


def format_table(table: Sequence[Sequence[str]]) -> str:
    """Return the rows as lines in which each value follows its row's and its column's label."""
    rows = [_merge_option_cells(row) for row in table if any(map(str.strip, row))]
    while rows and not any(row[0] for row in rows):  # an empty first column only indents
        rows = [row[1:] for row in rows]
    lines: list[str] = []
    values = [row[1] for row in rows if len(row) > 1 and is_value(row[1])]
    for index, row in enumerate(rows):
        header, body = [" ".join(cell.split()) for cell in row], rows[index + 1 :]
        if body[1:] and _is_specimen_header(header) and _has_state_pairs(body[0]):
            return "\n".join([*lines, *_iter_specimen_checklists(header, body[0], body[1:])])
        if body and _is_specimen_header(header):
            return "\n".join([*lines, *_iter_specimen_columns(header, body)])
        if body and (is_state_header(header) or _has_only_marks_below(header, body)):
            checklist = list(takewhile(lambda row: any(row[1:]) or _is_label(row[0]), body))
            lines += _iter_checklist(header, checklist)
            return "\n".join([*lines, *("\n".join(row).strip() for row in body[len(checklist) :])])
        if body and _is_field_header(header, body[0]):
            for record in body:
                lines += [_join_label(*pair) for pair in _zip_cells(header, record) if pair[1]]
            return "\n".join(lines)
        is_generic_header = header[0] and all(
            _FEATURE_HEADER.fullmatch(cell) or _FIELD_HEADER.fullmatch(cell) for cell in header
        )
        if len(row) > 1 and not any(row[1:]) and values and _is_label(row[0]):
            if _FIELD_HEADER.fullmatch(row[0]):
                lines.append(row[0])
            elif all(map(_CHECKED.fullmatch, values)):
                lines.append(f"☐ {row[0]}")
            else:
                lines.append(_join_label(row[0], UNFILLED))
        elif not (is_generic_header and _FEATURE_HEADER.fullmatch(header[0]) and any(header[1:])):
            lines += _iter_pairs(row)
    return "\n".join(lines)


def resolve_options(line: str) -> str:
    """Replace each choice such as "☐ Present ☒ Absent" with the states that are checked."""

    def select_states(match: re.Match[str]) -> str:
        states = [state for box, state in _OPTION.findall(match[0]) if _CHECKED.fullmatch(box)]
        value = states[0] if len(states) == 1 else UNFILLED
        return f"{': ' if match.start() else ''}{value}{'; ' if match.end() < len(line) else ''}"

    return _OPTIONS.sub(select_states, line) if _OPTION.search(line) else line


def _merge_option_cells(row: Sequence[str]) -> list[str]:
    """Return the stripped cells, with a choice that spans several of them resolved into one."""
    cells = []
    for is_option, run in groupby(map(str.strip, row), lambda cell: bool(_OPTION.fullmatch(cell))):
        texts = list(run)
        cells += [resolve_options(" ".join(texts))] if is_option else texts
    return [resolve_options(" ".join(x.split())) if _OPTION.match(x) else x for x in cells]


def _has_only_marks_below(header: Sequence[str], body: list[list[str]]) -> bool:
    """Return whether `header` names the columns of a checklist, in whatever words."""
    if len(header) < 3 or not all(header[1:]) or any(map(_CHECKED.fullmatch, header)):
        return False
    cells = [cell for row in body[:20] for cell in row[1:] if cell]
    return bool(cells) and all(_CHECKED.fullmatch(x) or _UNCHECKED.fullmatch(x) for x in cells)


def has_values(cells: Sequence[str]) -> bool:
    """Return whether labels alternate with marks, or with states such as "Absent"."""
    return len(cells) % 2 == 0 and all(map(is_value, cells[1::2]))


def is_table_header(cells: Sequence[str]) -> bool:
    """Return whether `cells` name columns of specimens or of states such as "Present"."""
    has_unknown_states = (
        len(cells) > 2
        and all(cells)
        and bool(_FEATURE_HEADER.fullmatch(cells[0]))
        and all(_is_label(cell) and not _FIELD_HEADER.fullmatch(cell) for cell in cells)
    )
    return has_unknown_states or _is_specimen_header(cells) or is_state_header(cells)


def is_continuation(header: Sequence[str], row: Sequence[str]) -> bool:
    """Return whether `row`, after a page break or a subheading, belongs under `header`."""
    if _is_specimen_header(row) or _IDENTIFIER.match(row[0]):
        return False
    if _is_specimen_header(header):
        is_field = _FIELD_HEADER.fullmatch(row[0]) and not row[0].endswith(":")
        return any(map(is_value, row[1:])) or bool(is_field and all(row[1:]))
    # A state in words needs no header, and may belong to a list that follows the checklist.
    return any(_CHECKED.fullmatch(x) or _UNCHECKED.fullmatch(x) or x == "+" for x in row[1:])


def find_header_rows(rows: Sequence[list[str]]) -> list[list[str]]:
    """Return the one or two rows that name the columns, which a title may precede."""
    for row, next_row in pairwise([*rows[:3], []]):
        names = [" ".join(cell.split()) for cell in row]
        if _is_specimen_header(names) and _has_state_pairs(next_row):
            return [row, next_row]
        if is_table_header(names) or (next_row and _is_field_header(names, next_row)):
            return [row]
        if sum(map(bool, row)) > 1:
            break
    return []


def has_page_number(text: str) -> bool:
    return bool(_PAGE_NUMBER.search(text))


def is_section_heading(line: str) -> bool:
    """Return whether `line` starts with a heading such as "Diagnosis", with or without a colon."""
    return bool(_FIELD_HEADER.fullmatch(line.partition(":")[0])) and not _IDENTIFIER.match(line)


def _is_label(cell: str) -> bool:
    return len(cell) < _MAX_LABEL_LENGTH and not cell.endswith(".")


def is_value(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in (_STATE, _CHECKED, _UNCHECKED))


def _is_specimen_header(cells: Sequence[str]) -> bool:
    names = [cell for cell in cells[1:] if cell]
    is_match = len(cells) > 1 and all(map(_SPECIMEN_HEADER.fullmatch, names))
    return (
        is_match
        and len(names) + bool(_SPECIMEN_HEADER.fullmatch(cells[0])) > 1
        and (
            len(names) > 1 or len(cells[0]) > 2  # "A | Right lobe" is one specimen's row
        )
    )


def _parse_state(name: str) -> str:
    """Return the state that a column's name gives, without any legend such as "(+)", or ''."""
    name = re.sub(r"(?<=\w) ?\(.{1,3}\)$", "", name)
    name = _GRADES.get(name, name)
    return name if _STATE.fullmatch(name) and not name.endswith(".") else ""


def _has_state_pairs(cells: Sequence[str]) -> bool:
    """Return whether different states alternate, as under one heading for each specimen."""
    states = [_parse_state(cell).lower() for cell in cells[1:]]
    return len(states) > 3 and all(states) and all(a != b for a, b in pairwise(states))


def is_state_header(cells: Sequence[str]) -> bool:
    states = ["", *(_parse_state(cell).lower() for cell in cells[1:])]
    if not any(states):
        return False
    first = next(index for index, state in enumerate(states) if state)
    if _FEATURE_HEADER.fullmatch(cells[first - 1]) and (first == 1 or cells[first - 1]):
        return True
    return any(states[first + 1 : first + 2]) and states[first] != states[first + 1]


def _is_field_header(cells: Sequence[str], next_row: Sequence[str]) -> bool:
    if len(cells) < 2 or not all(map(_is_label, cells)) or any(map(is_value, cells)):
        return False
    if any(map(_IDENTIFIER.match, cells)):
        return False
    if cells[0] and _FEATURE_HEADER.fullmatch(cells[0]) and len(next_row[0]) < _MAX_LABEL_LENGTH:
        return False
    if any(all(map(_FIELD_HEADER.fullmatch, pair)) for pair in pairwise(cells)):
        return True
    return any(all(map(is_value, pair)) for pair in pairwise(next_row)) and all(cells[1:])


def _zip_cells(header: Sequence[str], row: Sequence[str]) -> Iterator[tuple[str, str]]:
    return zip([*header, *[""] * len(row)], row, strict=False)


def _join_label(label: str, value: str) -> str:
    if _CHECKED.fullmatch(value) or _UNCHECKED.fullmatch(value):
        return f"{'☒' if _CHECKED.fullmatch(value) else '☐'} {label.rstrip(':')}"
    value = {"y": "yes", "n": "no"}.get(value.lower(), value)
    return f"{label.rstrip(':')}: {value}" if label else value


def _iter_specimen_columns(header: Sequence[str], body: list[list[str]]) -> Iterator[str]:
    has_labels = not _SPECIMEN_HEADER.fullmatch(header[0])
    for row in body:
        label = row[0] if has_labels else ""
        is_heading = bool(_FIELD_HEADER.fullmatch(label))
        values = list(_zip_cells(header, row))[has_labels:]
        if is_heading:
            yield f"{label.rstrip(':')}:"
        elif not any(value for _, value in values):
            yield _join_label(label, UNFILLED) if len(row) > 1 and _is_label(label) else label
        for name, value in values:
            if value:
                yield _join_label(name, value if is_heading else _join_label(label, value))


def _iter_specimen_checklists(
    names: Sequence[str], header: Sequence[str], body: list[list[str]]
) -> Iterator[str]:
    """Yield a checklist in which each of the specimens in `names` has its own state columns."""
    names = [name for name in names[1:] if name]
    width = (len(header) - 1) // len(names)
    for row in body:
        for index, name in enumerate(names):
            columns = slice(1 + index * width, 1 + (index + 1) * width)
            line = _format_checklist_row(["", *header[columns]], [row[0], *row[columns]])
            yield _join_label(name, line)


def _iter_checklist(header: Sequence[str], body: list[list[str]]) -> Iterator[str]:
    """Yield a line for each label. Checklists may stand side by side, or repeat their header."""
    for row in body:
        states = [bool(_parse_state(name)) for name in header]
        if len(row) == len(header) and sorted(row[1:]) == sorted(header[1:]):
            header = row
            continue
        if len(row) == 1:  # merged across the table
            yield row[0]
            continue
        # A label is the column before a run of states. Any before the first is a number or group.
        starts = [index for index, pair in enumerate(pairwise(states)) if pair == (False, True)]
        starts = starts or [0]
        for start, end in pairwise([*starts, None]):
            label, *cells = row[start:end] or [""]
            if start == starts[0]:
                label = " ".join(filter(None, [*row[:start], label]))
            if label or any(cells):
                yield _format_checklist_row(header[start:end], [label, *cells])


def _format_checklist_row(header: Sequence[str], row: Sequence[str]) -> str:
    """Return "label: state", from the column in which `row` has a mark."""
    header = [_parse_state(name) or name for name in header]
    states, remarks = [], []
    state_count = sum(bool(_STATE.fullmatch(name)) for name in header[1:])
    for name, cell in list(_zip_cells(header, row))[1:]:
        if not _STATE.fullmatch(name):
            remarks.append(name if _CHECKED.fullmatch(cell) else _UNCHECKED.sub("", cell))
        elif _CHECKED.fullmatch(cell) or _POSITIVE.fullmatch(cell):
            states.append(name.rstrip("?"))
        elif _UNCHECKED.fullmatch(cell) or _NEGATIVE.fullmatch(cell):
            if state_count == 1 and _POSITIVE.fullmatch(name):
                states.append("absent")
        elif cell:
            states.append(name if _NEGATIVE.fullmatch(name) else cell)
    if not states and _FIELD_HEADER.fullmatch(row[0]):
        return _join_label(row[0], " ".join(remarks))
    if any(map(_POSITIVE.fullmatch, states)) and any(map(_NEGATIVE.fullmatch, states)):
        states = ["uncertain"]
    value = "; ".join(filter(None, states + remarks))
    return _join_label(row[0], value or UNFILLED)


def _iter_pairs(row: Sequence[str]) -> Iterator[str]:
    """Yield a row without a header, in which labels and values alternate."""
    cells = [cell for cell in row if cell]
    while cells:
        cell = cells.pop(0)
        if cells and (_CHECKED.fullmatch(cell) or _UNCHECKED.fullmatch(cell)):
            yield _join_label(cells.pop(0), cell)
        elif not cells or len(cell) >= _MAX_LABEL_LENGTH:
            yield cell
        elif is_value(cells[0]) or (len(cells) % 2 and not any(map(is_value, cells[1:2]))):
            yield _join_label(cell, cells.pop(0))
        else:
            yield cell


class Line(NamedTuple):
    text: str
    position: float | None  # from the page's edge, or None outside the header and footer zones


def split_running_lines(pages: Sequence[Sequence[Line]]) -> tuple[list[list[str]], list[str]]:
    """Return each page's lines without running headers and footers, and those lines, each once.

    The first page keeps its header, which interrupts nothing.
    """

    def get_key(line: Line) -> str:
        return " ".join(_PAGE_NUMBER.sub("", line.text).split())

    margins = [[line for line in page if line.position is not None] for page in pages]
    positions = [{get_key(line): line.position or 0 for line in page[::-1]} for page in margins]

    first_lines = takewhile(lambda line: not _FIELD_HEADER.match(line.text), margins[0][:4])
    letterhead = {get_key(line).casefold() for line in first_lines}

    def is_running(line: Line) -> bool:
        if line.position is None or len(pages) < 2:
            return False
        if not line.text.strip():
            return True
        if line.text.rstrip().endswith(".") and not _BOILERPLATE.search(line.text):
            return False  # two pages may well end with the same finding
        if _PAGE_NUMBER.search(line.text) or get_key(line).casefold() in letterhead:
            return True
        if _CONTINUED.fullmatch(line.text) or _IDENTIFIER.match(line.text):
            return True
        key = get_key(line)
        count = sum(abs(page.get(key, 1e9) - line.position) < 0.5 for page in positions)
        return count >= max(2, len(pages) - 1)

    bodies, removed = [], []
    for index, page in enumerate(pages):
        header = list(takewhile(is_running, page)) if index else []
        footer = list(takewhile(is_running, page[len(header) :][::-1]))[::-1]
        bodies.append([line.text for line in page[len(header) : len(page) - len(footer)]])
        removed += [get_key(x) for x in header + footer if not _CONTINUED.fullmatch(x.text)]
    kept = {get_key(line) for line in pages[0][: len(bodies[0])]}
    return bodies, [text for text in dict.fromkeys(removed) if text and text not in kept]


def join_pages(bodies: Sequence[Sequence[str]], running_lines: Sequence[str]) -> str:
    text = "\n".join(line for body in bodies for line in body)
    return "\n\n".join(filter(None, [text, "\n".join(running_lines)]))
