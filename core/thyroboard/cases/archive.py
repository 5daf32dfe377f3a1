"""A case as one file, without what would name the patient."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from PIL import Image

from thyroboard.cases.deidentification.fields import (
    PreparedCase,
    find_case_identifiers,
    prepare_case,
)
from thyroboard.cases.deidentification.files import (
    Blackouts,
    ExportImage,
    clean_files,
    replace_digests,
)
from thyroboard.cases.deidentification.text import mask_added_names, mask_text
from thyroboard.cases.recording import reopen_result
from thyroboard.cases.repository import add_imported, compute_file_digest
from thyroboard.cases.schema import FORMAT, Case, Decision, Result
from thyroboard.errors import InputError
from thyroboard.io.files import MAX_CASE_BYTES, MAX_CASE_INDEX_BYTES, check_count
from thyroboard.io.studies import StoredStudy
from thyroboard.nlp.alignment import TextAlignment
from thyroboard.schema.assessment import Correction, Excerpt

SUFFIX = ".thyrocase"
_INDEX = "case.json"
_DAMAGED = "This is not a Thyroboard case, or it is damaged. Ask for a fresh copy."


class Export(NamedTuple):
    case: PreparedCase
    files: Mapping[str, bytes]  # by digest
    images: Mapping[tuple[str, str], list[ExportImage]]  # by nodule key and result key


def list_exported_texts(case: Case) -> dict[str, str]:
    """Return each report's masked text by the original's digest, for the user to check and edit."""
    return {
        original.digest: masked.content
        for result, prepared in zip(
            case.iter_results(), prepare_case(case).iter_results(), strict=True
        )
        for original, masked in zip(result.study.texts, prepared.study.texts, strict=True)
    }


def prepare_export(
    case: Case,
    texts: Mapping[str, str] | None = None,
    *,
    blackouts: Blackouts | None = None,
    excluded: Collection[tuple[str, str]] = (),
) -> Export:
    """Return exactly what an export of `case` contains.

    Parameters
    ----------
    texts
        Replacements for entries of `list_exported_texts`. The user has reviewed these, so only
        `case.names_to_mask` are masked in them.
    blackouts
        The rectangles to fill with black, by the `ExportImage.key` of their image.
    excluded
        The nodule and result keys of the results to leave out. Their names are still masked.
    """
    prepared: Case = prepare_case(case)
    # A decision's dates would anchor the studies' intervals, and its action is not the recipient's.
    decisions = {key: Decision(text=own.text) for key, own in prepared.sort_decisions().items()}
    prepared = prepared.model_copy(update={"decisions": decisions})
    mask = partial(mask_text, identifiers=find_case_identifiers(case))
    reviewed_texts = {
        digest: mask_added_names(text, case.names_to_mask) for digest, text in (texts or {}).items()
    }
    files: dict[str, bytes] = {}
    images: dict[tuple[str, str], list[ExportImage]] = {}
    for nodule_key, nodule in case.nodules.items():
        results: dict[str, Result | None] = dict.fromkeys(nodule.results)
        for key, original in nodule.results.items():
            if (nodule_key, key) in excluded:
                continue
            result = _replace_texts(
                prepared.nodules[nodule_key].results[key], original, reviewed_texts
            )
            (results[key], result_files), images[nodule_key, key] = clean_files(
                result, blackouts or {}, mask
            )
            files |= result_files
        prepared = prepared.with_results(nodule_key, results)
    return Export(PreparedCase(prepared), files, images)


def encode_export(export: Export) -> bytes:
    """Return the content of the `.thyrocase` file."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(_INDEX, export.case.model_dump_json(), zipfile.ZIP_DEFLATED)
        for digest in sorted(export.case.all_files):
            archive.writestr(f"files/{digest}", export.files[digest])
    return packed.getvalue()


def export_case(case: Case, texts: Mapping[str, str] | None = None) -> bytes:
    """Return the `.thyrocase` file of the whole case. See `prepare_export` for `texts`."""
    return encode_export(prepare_export(case, texts))


def import_case(content: bytes, notify: Callable[[str], object] = lambda _: None) -> Case:
    """Import a case file. `notify` gets a sentence if the library already has that case."""
    try:
        case, files = _unpack_archive(content)
    except InputError:
        raise
    except Exception as error:  # from the zip, the JSON, a picture or a table
        raise InputError(_DAMAGED) from error
    return add_imported(case, files, notify)


def _unpack_archive(content: bytes) -> tuple[Case, dict[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = [member for member in archive.infolist() if member.filename != "files/"]
        if not all(re.fullmatch(r"case\.json|files/[0-9a-f]{64}", m.filename) for m in members):
            raise InputError(
                "This file holds paths that do not belong to a case, so it is refused."
            )
        check_count(
            sum(m.file_size for m in members),
            MAX_CASE_BYTES,
            "bytes in this case once unpacked",
        )
        check_count(
            archive.getinfo(_INDEX).file_size,
            MAX_CASE_INDEX_BYTES,
            "bytes in this case's index",
        )
        if (version := json.loads(index := archive.read(_INDEX))["format"]) > FORMAT:
            raise InputError(f"This case has format {version}, from a newer Thyroboard. Upgrade.")
        case = Case.model_validate_json(index)
        files = {digest: archive.read(f"files/{digest}") for digest in case.all_files}
    if any(compute_file_digest(own) != digest for digest, own in files.items()):
        raise InputError(_DAMAGED)
    for result in case.iter_results():
        reopen_result(result, files.__getitem__)
        for digest in filter(None, (result.plain, result.marked)):
            Image.open(io.BytesIO(files[digest]), formats=["JPEG"]).load()
    return case, files


def _replace_texts(result: Result, original: Result, reviewed_texts: Mapping[str, str]) -> Result:
    """Put the reviewed texts into the masked `result`, and update the digests that name them."""
    for index, old in enumerate(original.study.texts):
        texts = list(result.study.texts)
        masked = texts[index]
        texts[index] = new = replace(masked, content=reviewed_texts.get(old.digest, masked.content))
        study = result.study.model_copy(update={"texts": tuple(texts)})
        if new.content != masked.content:
            study = _update_spans(study, masked.content, new.content)
        result = replace_digests(
            result.model_copy(update={"study": study}), {old.digest: new.digest}
        )
    return result


def _update_spans(study: StoredStudy, old_text: str, new_text: str) -> StoredStudy:
    """Move each excerpt and finding to its offsets in `new_text`. A deleted span is dropped."""
    if not study.assessment:
        return study
    move_spans = TextAlignment(old_text, new_text).move_spans
    corrections: list[Correction] = []
    for correction in study.corrections:
        if isinstance(correction, Excerpt):
            moved = move_spans([correction.span])
            corrections += [correction.model_copy(update={"span": span}) for span in moved]
        else:
            corrections.append(correction)
    findings = [
        f.model_copy(update={"spans": move_spans(f.spans), "cues": move_spans(f.cues)})
        for f in study.assessment.findings
    ]
    assessment = study.assessment.model_copy(update={"findings": findings})
    return study.model_copy(update={"corrections": tuple(corrections), "assessment": assessment})
