"""A case's pages, and the consultation sheet. Users' text reaches Typst as data, not as markup."""

import datetime
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import typst

from thyroboard.cases.board import (
    Card,
    extract_excerpt,
    find_conflicts,
    format_case_facts,
    list_cards,
    list_missing_kinds,
)
from thyroboard.cases.course import build_course
from thyroboard.cases.deidentification.fields import PreparedCase, prepare_case
from thyroboard.cases.options import list_options
from thyroboard.cases.patient import build_patient_table, list_timeline
from thyroboard.cases.repository import read_library_file
from thyroboard.cases.schema import Case, Nodule, PackedResult, get_kind_title
from thyroboard.histology.consultation import describe_expert_agreement, list_next_steps
from thyroboard.histology.fields import HistologySettings
from thyroboard.histology.who import SOURCE, evaluate_checklist, list_entry_rows
from thyroboard.paths import FONT_DIRECTORY, ensure_private_directory
from thyroboard.schema.assessment import NOTICE

_TEMPLATES = Path(__file__).with_name("templates")
_GENERATED = "Generated example, not a patient."
MASKING_STATUS = {
    True: "Names, dates and record numbers are masked in the text.",
    False: "NOT MASKED: this may identify the patient.",
}


def render_cases_pdf(cases: Sequence[Case], *, mask: bool = True) -> bytes:
    """Return a PDF in which each case starts a page, and takes as many as it needs."""
    prepared = [prepare_case(case, mask=mask) for case in cases]
    data = {"meeting": None, "cases": list(map(serialize_case, prepared))}
    return compile_template("cases", data, read_card_images(prepared), mask)


def read_card_images(cases: Sequence[PreparedCase]) -> dict[str, bytes]:
    digests = (result.marked for case in cases for result in case.iter_results())
    return {digest: read_library_file(digest) for digest in digests if digest}


def render_consultation_pdf(packed: PackedResult, label: str, *, mask: bool = True) -> bytes:
    """Return the sheet for a histology result with its checklist. `label` is its reference."""
    nodule = Nodule(results={"a": packed.result})
    case = prepare_case(Case(label="Consultation", notes=label, nodules={"a": nodule}), mask=mask)
    (result,) = case.iter_results()
    settings = HistologySettings(**result.study.settings)
    opinion, assessment = evaluate_checklist(settings.checklist), result.study.assessment
    data = {
        "label": case.notes,
        "flag": _GENERATED * any(source.generated for source in result.study.sources),
        **opinion._asdict(),
        "source": SOURCE,
        "entries": list_entry_rows(settings.checklist),
        "next_steps": list_next_steps(settings.checklist),
        "agreement": describe_expert_agreement(settings.checklist),
        "blind": settings.blind_score,
        "card": _serialize_card(Card("The software's suggestion", "a", result, result.summary))
        if assessment
        else None,
        "remarks": assessment.remarks if assessment else [],
    }
    images = {digest: packed.files[digest] for digest in filter(None, [result.marked])}
    return compile_template("consultation", data, images, mask)


def serialize_case(case: PreparedCase) -> dict[str, Any]:
    texts = {
        "Question": case.question,
        "Tests and history": case.clinical_facts,
        "Notes": case.notes,
    }
    table = build_patient_table(case)
    return {
        "label": case.label,
        "date": case.date.isoformat(),
        "flag": _GENERATED * case.generated,
        "texts": [[title, text] for title, text in texts.items() if text],
        "decisions": [
            [decision.title, decision.text, decision.follow_up_text]
            for decision in reversed(case.sort_decisions().values())
        ],
        "table": table._asdict() | {"rows": list(table.rows.values())},
        "nodules": [
            {
                "facts": format_case_facts(case, key),
                "cards": [_serialize_card(card) for card in list_cards(case, key)],
                "conflicts": [[rule.title, rule.reason] for rule in find_conflicts(case, key)],
                "options": [o._asdict() for o in list_options(case, key, build_course(case, key))],
                "timeline": list_timeline(case, key),
                "missing": list(map(get_kind_title, list_missing_kinds(case, key))),
            }
            for key in case.nodules
        ],
    }


def _serialize_card(card: Card) -> dict[str, Any]:
    result = card.result
    corrected = len(result.study.corrections)
    return {
        "title": card.title,
        "date": card.date_text,
        "summary": card.summary.model_dump(mode="json"),
        "caveats": card.summary.caveats,
        "reasons": [(reason.text, reason.weight_text) for reason in card.summary.reasons],
        "picture": result.marked,
        "excerpt": extract_excerpt(result) if result.study.texts else "",
        "caption": card.caption,
        "record": f"{result.software}, {result.saved_on}"
        + f"; corrections: {corrected}" * bool(corrected),
    }


def compile_template(
    template: str, data: dict[str, Any], images: Mapping[str, bytes], mask: bool
) -> bytes:
    """Return the PDF of a file in `templates/`. `mask` states whether `data` has been masked."""
    files = {f"{digest}.jpg": content for digest, content in images.items()}
    files["parts.typ"] = (_TEMPLATES / "parts.typ").read_bytes()
    files["main.typ"] = (_TEMPLATES / f"{template}.typ").read_bytes()
    common = {
        "notice": NOTICE,
        "today": datetime.date.today().isoformat(),
        "is_masked": mask,
        "masking_status": MASKING_STATUS[mask],
    }
    files["data.json"] = json.dumps(data | common).encode()
    # Among the drafts, where it is private, and is swept away if this is interrupted.
    with tempfile.TemporaryDirectory(dir=ensure_private_directory("drafts")) as directory:
        for name, content in files.items():
            Path(directory, name).write_bytes(content)
        return typst.compile(Path(directory, "main.typ"), font_paths=[FONT_DIRECTORY])
