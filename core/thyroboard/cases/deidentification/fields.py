"""De-identify every string of a case or its listing, for every screen, PDF, export and command."""

import dataclasses
import datetime
import functools
import re
import typing
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType

from pydantic import BaseModel

from thyroboard.cases.deidentification.dates import clamp_ages, mask_high_ages, replace_dates
from thyroboard.cases.deidentification.text import MASK, Identifiers, find_identifiers, mask_text
from thyroboard.cases.deidentification.vocabulary import WordClass, tokenize_words
from thyroboard.cases.repository import find_case
from thyroboard.cases.schema import MAX_LINE_LENGTH, Case, Id, Kind, Line, Result
from thyroboard.cases.search import CaseListing, Query, search_cases
from thyroboard.errors import InputError
from thyroboard.io.studies import Digest

Transform = Callable[[str], str]
_DIGEST = re.compile(r"[0-9a-f]{64}")
_CODE = re.compile(r"[a-z][a-z0-9_-]*")


def map_strings[Value](value: Value, transform: Transform, annotation: Any = Any) -> Value:
    """Return a copy of `value` with `transform` applied to each string, keys included.

    Only enums, literals, ids, digests and the program's own codes (`mm_per_px`) are skipped.

    Raises
    ------
    TypeError
        If `value` holds a type that could contain text and that cannot be traversed.
    """
    return typing.cast(Value, _map_value(value, transform, annotation))


def list_strings(value: object) -> list[str]:
    """Return the distinct strings of `value` that `map_strings` visits, in order."""
    strings: dict[str, None] = {}

    def record_string(text: str) -> str:
        strings[text] = None
        return text

    map_strings(value, record_string)
    return list(strings)


def _map_value(value: Any, transform: Transform, annotation: Any) -> Any:
    if isinstance(value, (NoneType, int, float, Enum, datetime.date)):
        return value
    annotation = _remove_optional(annotation)
    if isinstance(value, str):
        return transform(value) if _is_free_text(value, annotation) else value
    if isinstance(value, BaseModel):
        return value.model_copy(update=_map_fields(value, transform))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.replace(value, **_map_fields(value, transform))
    arguments = typing.get_args(annotation)
    if isinstance(value, Mapping):
        return _map_mapping(value, transform, *(arguments if len(arguments) == 2 else (Any, Any)))
    if type(value) in (list, tuple, set, frozenset):
        is_homogeneous = len(arguments) == 1 or arguments[1:] == (...,)
        item_annotation = arguments[0] if is_homogeneous else Any
        return type(value)(_map_value(item, transform, item_annotation) for item in value)
    raise TypeError(f"Cannot de-identify a value of type {type(value).__name__}.")


def _map_fields(record: Any, transform: Transform) -> dict[str, Any]:
    record_type: type = type(record)
    return {
        name: _map_value(getattr(record, name), transform, annotation)
        for name, annotation in _get_field_annotations(record_type).items()
    }


def _map_mapping(
    mapping: Mapping[Any, Any], transform: Transform, key_annotation: Any, value_annotation: Any
) -> dict[Any, Any]:
    mapped = {}
    for index, (key, value) in enumerate(mapping.items(), start=1):
        new_key = _map_value(key, transform, key_annotation)
        if new_key in mapped:  # two masked keys of the same length
            new_key = f"{new_key} {index}"
        mapped[new_key] = _map_value(value, transform, value_annotation)
    return mapped


@functools.cache
def _get_field_annotations(record_type: type) -> dict[str, Any]:
    annotations = typing.get_type_hints(record_type, include_extras=True)
    if issubclass(record_type, BaseModel):
        return {name: annotations[name] for name in record_type.model_fields}
    return annotations


def _remove_optional(annotation: Any) -> Any:
    if isinstance(annotation, UnionType):
        members = [member for member in typing.get_args(annotation) if member is not NoneType]
        return members[0] if len(members) == 1 else Any
    return annotation


def _is_free_text(text: str, annotation: Any) -> bool:
    origin = typing.get_origin(annotation)
    if not text or origin is Literal or annotation in (Id, Digest, Kind) or _DIGEST.fullmatch(text):
        return False
    is_typed_by_user = origin is Annotated  # as `Line` and `Paragraph` are
    return is_typed_by_user or not _is_code(text)


@functools.lru_cache(4096)
def _is_code(text: str) -> bool:
    """Return whether `text` is a lower-case key that contains no name and no long number."""
    if not _CODE.fullmatch(text) or sum(map(str.isdigit, text)) > 4:
        return False
    tokens = tokenize_words(text)
    if "_" in text:
        return all(
            len(token.text) < 4 or token.word_class is not WordClass.NAME for token in tokens
        )
    return all(token.word_class not in (WordClass.NAME, WordClass.UNKNOWN) for token in tokens)


# A case that has been through `prepare_case`. Whatever renders a case accepts only this type.
PreparedCase = NewType("PreparedCase", Case)
_INITIALS = re.compile(r"(?:[^\W\d_][. -]{0,2}){1,3}\d{0,2}")
_ANONYMOUS_READER = MASK * 3


def prepare_case(case: Case, *, mask: bool = True) -> PreparedCase:
    """Return `case` for display or export, with every identifier masked unless `mask` is false.

    The result is never to be saved over `case`.
    """
    case = replace_dates(case, mask=mask)
    if not mask:
        return PreparedCase(case)
    identifiers = find_case_identifiers(case)
    case = _replace_reader_names(_remove_slide_paths(case), identifiers)
    case = clamp_ages(case).model_copy(update={"names_to_mask": ()})
    return PreparedCase(
        map_strings(case, lambda text: mask_high_ages(mask_text(text, identifiers)))
    )


def find_case_identifiers(case: Case) -> Identifiers:
    """Return the identifiers found in any field of `case`, with its readers and added names."""
    readers = [reader for nodule in case.nodules.values() for reader in nodule.calls]
    return find_identifiers(
        list_strings(_remove_slide_paths(case)),
        known_names=[reader for reader in readers if _is_full_name(reader)],
        added_names=case.names_to_mask,
    )


def add_names(case: Case, names: Iterable[str]) -> Case:
    """Return `case` with `names` added to its names to mask."""
    entries = (name.strip()[:MAX_LINE_LENGTH] for name in (*case.names_to_mask, *names))
    return case.with_changes(names_to_mask=tuple(dict.fromkeys(filter(None, entries))))


def _is_full_name(reader: str) -> bool:
    return not _INITIALS.fullmatch(reader) and not reader.startswith(_ANONYMOUS_READER)


def _replace_reader_names(case: Case, identifiers: Identifiers) -> Case:
    """Replace each reader's name by a number. Initials stay.

    The number includes the case's id, so that readers of different imported cases stay distinct.
    """
    pseudonyms: dict[str, str] = {}
    for key, nodule in case.nodules.items():
        for reader in nodule.calls:
            if _is_full_name(reader) or mask_text(reader, identifiers) != reader:
                pseudonym = f"{_ANONYMOUS_READER} {len(pseudonyms) + 1} ({case.id[-4:]})"
                pseudonyms.setdefault(reader, pseudonym)
        calls = {pseudonyms.get(reader, reader): own for reader, own in nodule.calls.items()}
        case = case.with_nodule(key, calls=calls)
    return case


def _remove_slide_paths(case: Case) -> Case:
    for key, nodule in case.nodules.items():
        changes: dict[str, Result] = {}
        for result_key, result in nodule.results.items():
            if result.slide:
                slide = result.slide.model_copy(update={"path": ""})
                changes[result_key] = result.model_copy(update={"slide": slide})
        if changes:
            case = case.with_results(key, changes)
    return case


def list_typed_fields(case: PreparedCase) -> list[tuple[str, str]]:
    """Return the title and text of each non-empty field that a user fills in."""
    fields = [
        ("Label", case.label),
        ("Date", case.date.isoformat()),
        ("Patient", case.patient),
        ("Tests and history", case.clinical_facts),
        ("Question", case.question),
        ("Notes", case.notes),
    ]
    fields += [("Decision", decision.text) for decision in case.sort_decisions().values()]
    for nodule in case.nodules.values():
        fields += [("Site", nodule.site), ("Final diagnosis", nodule.diagnosis)]
        fields += [("Molecular result", name) for name in nodule.molecular]
        fields += [("Reader", reader) for reader in nodule.calls]
        fields += [("Caption", result.caption) for result in nodule.results.values()]
    return [(title, text) for title, text in dict.fromkeys(fields) if text]


def list_report_texts(case: PreparedCase) -> list[str]:
    """Return the distinct texts of the case's reports."""
    contents = (text.content for result in case.iter_results() for text in result.study.texts)
    return list(dict.fromkeys(contents))


def list_other_texts(case: PreparedCase) -> list[str]:
    """Return every text that neither `list_typed_fields` nor `list_report_texts` returns."""
    listed = {text for _, text in list_typed_fields(case)} | set(list_report_texts(case))
    return [text for text in list_strings(case) if text not in listed]


def load_identifiers(case_id: str | None) -> Identifiers | None:
    """Return the identifiers of a saved case, or None if it is missing or damaged."""
    try:
        case = find_case(case_id) if case_id else None
    except InputError:
        return None
    return find_case_identifiers(case) if case else None


def prepare_row(row: CaseListing, *, mask: bool = True) -> CaseListing:
    """Return `row` with the identifiers of its whole case masked, unless `mask` is false."""
    if not mask:
        return row
    transform = partial(mask_text, identifiers=load_identifiers(row.id))
    texts = {name: value for name, value in row._asdict().items() if name not in ("id", "date")}
    return row._replace(
        **{name: map_strings(value, transform, Line) for name, value in texts.items()}
    )


def mask_diagnosis(diagnosis: str) -> str:
    """Return a final diagnosis as the newest case that has it shows it."""
    if all(token.word_class is WordClass.CLINICAL for token in tokenize_words(diagnosis)):
        return mask_text(diagnosis)  # nearly always, which saves loading a case for each choice
    rows, _ = search_cases(Query(diagnosis=diagnosis), 1)
    return mask_text(diagnosis, load_identifiers(rows[0].id) if rows else None)
