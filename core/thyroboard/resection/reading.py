"""Read a resection report into the entries of the form, each with its source phrase."""

import re
from typing import NamedTuple

from thyroboard.errors import InputError
from thyroboard.io.files import MAX_REPORT_CHARACTERS
from thyroboard.nlp.text_kinds import TextKind, classify_text
from thyroboard.resection.diagnosis import read_diagnosis
from thyroboard.resection.document import Document, Reading
from thyroboard.resection.entries import UNSTAGED_TYPES
from thyroboard.resection.foci import read_foci
from thyroboard.resection.invasion import read_invasion
from thyroboard.resection.nodes import read_nodes
from thyroboard.resection.stated_stage import read_stated_stage

_EXTENSION_BY_T = {"T3b": "strap", "T4a": "visceral", "T4b": "prevertebral", "T4": "gross"}
_OTHER_KINDS = (TextKind.FNA, TextKind.RADIOLOGY, TextKind.MOLECULAR)
_SPECIMEN_KEYS = {"margins", "vascular_invasion", "nodes_examined"}
_MAX_T2_SIZE_MM = 40


class ReportReadings(NamedTuple):
    entries: dict[str, Reading]  # by entry key; an entry that is not stated is absent
    stated_stage: dict[str, Reading]


def read_report(content: str) -> ReportReadings:
    """Return what `content` states. Raises InputError if it is over the limit of length."""
    if len(content) > MAX_REPORT_CHARACTERS:
        raise InputError(
            f"This has {len(content):,} characters, and the limit is {MAX_REPORT_CHARACTERS:,}."
        )
    document = Document(content)
    readings = read_diagnosis(document) | read_invasion(document) | read_nodes(document)
    diagnosis, operation = readings["histologic_type"], readings["operation"]
    if diagnosis:
        is_lobectomy = operation is not None and operation.value == "lobectomy"
        readings |= read_foci(document, diagnosis.value, is_lobectomy)
    entries = {key: reading for key, reading in readings.items() if reading}
    stated = read_stated_stage(document)
    # An aspirate can name a carcinoma too, but any operation in it is advice after the diagnosis.
    is_operation_heading = operation and diagnosis and operation.spans[0] < diagnosis.spans[0]
    has_specimen_findings = stated or entries.keys() & _SPECIMEN_KEYS
    if (
        not (has_specimen_findings or is_operation_heading)
        and classify_text(content) in _OTHER_KINDS
    ):
        return ReportReadings({}, {})
    if diagnosis and diagnosis.value not in UNSTAGED_TYPES:
        entries |= _infer_from_stated_stage(document, entries, stated)
    return ReportReadings(
        {key: document.restore_spans(reading) for key, reading in entries.items()},
        {key: document.restore_spans(reading) for key, reading in stated.items()},
    )


def _infer_from_stated_stage(
    document: Document, entries: dict[str, Reading], stated: dict[str, Reading]
) -> dict[str, Reading]:
    """Return the entries that only the stated pTNM gives, such as extension seen at operation."""
    values = {key: reading.value for key, reading in entries.items()}
    inferred = {}
    # Before the 8th edition, every anaplastic carcinoma was T4.
    if "T" in stated and values["histologic_type"] != "anaplastic":
        category, extension = stated["T"].value, values.get("extension")
        if category in _EXTENSION_BY_T and extension in (None, "microscopic", "muscle", "gross"):
            remark = f"Gross extension was taken from the stated p{category}."
            inferred["extension"] = Reading(_EXTENSION_BY_T[category], stated["T"].spans, remark)
        elif extension == "muscle" and category not in ("T3", "TX"):  # plain T3 covers both
            remark = (
                f"The muscle invasion counts as microscopic, because of the stated p{category}."
            )
            inferred["extension"] = Reading("microscopic", entries["extension"].spans, remark)
        elif (
            category == "T3"
            and "extension" not in entries
            and values.get("tumour_size_mm", _MAX_T2_SIZE_MM + 1) <= _MAX_T2_SIZE_MM
        ):
            remark = "Microscopic extension was taken from the stated pT3, at 40 mm or less."
            inferred["extension"] = Reading("microscopic", stated["T"].spans, remark)
    if "N" in stated:
        stated_n, found_n = stated["N"].value, values.get("n_category")
        stated_n = stated_n if stated_n.startswith("N1") else stated_n[:2]
        # Level VII was N1b before the 8th edition, and is the only reason to lower that category.
        has_level_seven = re.search(
            r"level (?:vii|7|seven)\b(?!\))|mediastinal (?:\w+ )?(?:dissection|contents)",
            document.findings,
        )
        is_reclassified = found_n == "N1a" and has_level_seven
        is_more_specific = stated_n.startswith("N1") and (found_n or "") < stated_n
        if found_n in (None, "NX") or (is_more_specific and not is_reclassified):
            inferred["n_category"] = Reading(stated_n, stated["N"].spans)
    if "M" in stated and stated["M"].value != "MX" and "metastasis" not in entries:
        inferred["metastasis"] = stated["M"]
    return inferred
