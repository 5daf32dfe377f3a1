"""Six generated cases, with the stories that a board knows, and their demonstration meeting."""

import datetime
import functools
import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from thyroboard.cases.context import update_dependent_results
from thyroboard.cases.loops import attach_loops, pack_frames
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import find_case, mark_examples_installed, save_case
from thyroboard.cases.schema import (
    DEMONSTRATION_ID,
    BloodTests,
    Case,
    Decision,
    HistoryItem,
    Meeting,
    Nodule,
    PackedResult,
    Result,
    View,
    get_kind_step,
)
from thyroboard.cytology.fields import read_fields
from thyroboard.cytology.measurement import measure_smears
from thyroboard.meetings.agenda import save_meeting
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import NucleusDecision, SignOff
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text
from thyroboard.synthetic.canvas import PAPILLARY, Atypia
from thyroboard.synthetic.cytology import Smear, generate_smear
from thyroboard.synthetic.histology import Tissue, generate_field
from thyroboard.synthetic.ultrasound import MM_PER_PX, Lesion, generate_scan
from thyroboard.ultrasound.api import build_hint_corrections

_LOCK = threading.Lock()
_ENCAPSULATED = {
    "border": "encapsulated or demarcated",
    "examined": "whole",
    "papillae": "under 1%",
    "solid": "under 30%",
    "mitoses": "under 3",
    **dict.fromkeys(("capsule", "psammoma", "subtype", "necrosis"), "absent"),
    "vessels": "none",
}


@dataclass(frozen=True)
class ExampleReport:
    kind: str  # its modality
    content: str
    settings: dict[str, Any] = field(default_factory=dict)


def _build_radiology_report(content: str) -> ExampleReport:
    """Return a report whose only nodule the user has confirmed."""
    return ExampleReport("radiology", content, {"entries": {"1": {"is_confirmed": True}}})


@dataclass(frozen=True)
class ExampleCase:
    label: str
    age: int
    question: str
    nodule: Nodule
    lesion: Lesion
    look: tuple[str, ...]  # composition, echogenicity, shape, margin and foci
    description: str
    diagnosis: str  # the report's
    smear: Smear | None = None
    atypia: Atypia | None = None
    checklist: dict[str, str] = field(default_factory=dict)
    # The dates of the scan, the FNA and the operation, and further reports that state their own.
    dates: tuple[str, str, str] | None = None
    other_reports: tuple[ExampleReport, ...] = ()
    addendum: str = ""
    notes: str = ""
    history: tuple[HistoryItem, ...] = ()
    tsh_miu_l: float | None = None
    earlier_decision: Decision | None = None
    second_nodule: tuple[Nodule, str] | None = None  # with its radiology report
    has_loop: bool = False


_SMOOTH = ("wider-than-tall", "smooth", "none")
_SUSPICIOUS = ("solid", "very-hypoechoic", "taller-than-wide", "lobulated", "punctate")
EXAMPLE_CASES = {
    "benign": ExampleCase(
        "Benign nodule",
        58,
        "Can she be discharged to follow-up?",
        Nodule(side="left", size_mm=26),
        Lesion(26, 15, 0.92, seed=11),
        ("solid", "isoechoic", *_SMOOTH),
        "Benign follicular cells in flat sheets, with abundant colloid and macrophages. No grooves "
        "or inclusions are seen.",
        "Benign (Bethesda II).",
        Smear("pap", 0, 0.01, seed=31),
        dates=("2025-05-06", "2025-05-20", ""),
        notes="Found on a carotid scan. She has no pressure symptoms.",
        tsh_miu_l=1.4,
    ),
    "classic-ptc": ExampleCase(
        "Classic PTC",
        34,
        "Is lobectomy enough?",
        Nodule(side="right", size_mm=14, molecular=("BRAF V600E",), diagnosis="Classic PTC"),
        Lesion(12, 14, 0.33, 0.1, 0.25, foci=7, seed=12),
        _SUSPICIOUS,
        "Highly cellular smears, with sheets and papillary fragments. The nuclei are enlarged and "
        "crowded, with frequent grooves and several pseudoinclusions.",
        "Malignant (Bethesda VI). Papillary thyroid carcinoma.",
        Smear("pap", 1, 0.36, 0.02, seed=32),
        Atypia(0.7, 0.85, 0.6),
        {"nuclei": "2-3", "border": "infiltrative", "papillae": "1% or more"}
        | {"necrosis": "absent", "mitoses": "under 3"},
        ("2025-04-08", "2025-04-22", "2025-06-03"),
        (
            _build_radiology_report(
                "THYROID ULTRASOUND\nExam date: 2024-03-05\nRight lobe: a solid, very "
                "hypoechoic, taller-than-wide nodule of 9 x 7 x 6 mm, with lobulated margins "
                "and punctate echogenic foci.",
            ),
            _build_radiology_report(
                "THYROID ULTRASOUND\nExam date: 2025-04-08\nRight lobe: a solid, very "
                "hypoechoic, taller-than-wide nodule of 14 x 12 x 10 mm, with lobulated margins "
                "and punctate echogenic foci.",
            ),
            ExampleReport(
                "resection",
                "Date of surgery: 2025-06-03\nDIAGNOSIS\nThyroid, right lobectomy: Papillary "
                "carcinoma, classic subtype, 14 mm, unifocal, confined to the thyroid. No vascular "
                "invasion. The margins are clear. Three benign lymph nodes (0/3).",
            ),
        ),
        notes="The nodule was under 10 mm when it was found, and she chose surveillance.",
        history=("family_history",),
        tsh_miu_l=2.1,
        earlier_decision=Decision(
            text="Right lobectomy, since the nodule has grown.\nReview with the histology.",
            date=datetime.date(2025, 4, 29),
            owner="Surgery",
            is_done=True,
        ),
    ),
    "niftp": ExampleCase(
        "NIFTP",
        46,
        "Does she need a completion thyroidectomy?",
        Nodule(side="right", size_mm=24, diagnosis="NIFTP"),
        Lesion(24, 15, 0.7, seed=13),
        ("solid", "hypoechoic", *_SMOOTH),
        "Follicular cells lie mainly in microfollicles, with scant colloid. The nuclei are mildly "
        "enlarged and pale, with rare grooves but no pseudoinclusions. No papillae or sheets.",
        "Atypia of undetermined significance (Bethesda III).",
        Smear("pap", 0.6, 0.17, seed=33),
        PAPILLARY,
        _ENCAPSULATED | {"nuclei": "2-3"},
        ("2025-01-14", "2025-04-29", "2025-07-01"),
        (
            ExampleReport(
                "report",
                "Collected: 2025-01-28\nMICROSCOPIC DESCRIPTION: Blood, with too few follicular "
                "cells to assess.\n\nDIAGNOSIS: Nondiagnostic (Bethesda I).",
            ),
            ExampleReport(
                "resection",
                "Date of surgery: 2025-07-01\nDIAGNOSIS\nThyroid, right lobectomy: Noninvasive "
                "follicular thyroid neoplasm with papillary-like nuclear features (NIFTP), 24 mm.",
            ),
        ),
        "\n\nADDENDUM: ThyroSeq v3 is positive, with an NRAS Q61R mutation.",
        notes="The first aspirate was nondiagnostic. A small nodule remains in the left lobe.",
        tsh_miu_l=3.2,
        earlier_decision=Decision(
            text="Diagnostic right lobectomy.\nSubmit the whole capsule.",
            date=datetime.date(2025, 5, 13),
            owner="Surgery",
            is_done=True,
        ),
        second_nodule=(
            Nodule(side="left"),
            "THYROID ULTRASOUND\nExam date: 2025-01-14\nLeft lobe: a solid, isoechoic, "
            "wider-than-tall nodule of 9 x 7 x 6 mm, with smooth margins and no echogenic foci.",
        ),
    ),
    "follicular": ExampleCase(
        "Follicular neoplasm",
        62,
        "Adenoma or carcinoma?",
        Nodule(side="left", size_mm=30, diagnosis="Follicular carcinoma"),
        Lesion(30, 16, 0.6, 0.03, 0.2, seed=14),
        ("solid", "hypoechoic", *_SMOOTH),
        "Highly cellular smears of uniform follicular cells in microfollicles, with scant colloid.",
        "Follicular neoplasm (Bethesda IV).",
        Smear("romanowsky", 0.1, 0.01, seed=34),
        Atypia(0.15, 0.05, 0.05),
        _ENCAPSULATED | {"nuclei": "0-1", "capsule": "present", "oncocytes": "under 75%"},
        ("2025-02-11", "2025-02-25", "2025-04-15"),
        notes="She had a left lobectomy. One block shows tumour through the capsule.",
        tsh_miu_l=1.9,
        earlier_decision=Decision(
            text="Cut deeper levels of the capsule.\nStain for vascular invasion.",
            date=datetime.date(2025, 4, 22),
            owner="Pathology",
        ),
    ),
    "discordant": ExampleCase(
        "Discordant findings",
        41,
        "The scan and the cytology disagree. Repeat the FNA?",
        Nodule(side="right", size_mm=15),
        Lesion(13, 15, 0.3, 0.12, 0.25, foci=6, seed=15),
        _SUSPICIOUS,
        "Follicular cells in flat sheets, with some colloid. No grooves or inclusions are seen.",
        "Benign (Bethesda II).",
        Smear("pap", 0.9, 0.33, seed=35),
        dates=("2025-06-10", "2025-06-17", ""),
        notes="She had mantle radiotherapy for lymphoma in her teens.",
        history=("radiation",),
        tsh_miu_l=2.6,
        has_loop=True,
    ),
    "nondiagnostic": ExampleCase(
        "Nondiagnostic aspirate",
        70,
        "Repeat the FNA, or follow with ultrasound?",
        Nodule(side="isthmus", size_mm=17),
        Lesion(17, 11, 0.55, seed=16),
        ("solid", "hypoechoic", *_SMOOTH),
        "Blood and a few macrophages. Follicular cells are too few to assess.",
        "Nondiagnostic (Bethesda I).",
        dates=("2025-06-03", "2025-06-24", ""),
        notes="She takes an anticoagulant, and would rather avoid another needle.",
        tsh_miu_l=0.9,
    ),
}


def install_examples(progress: Progress | None = None) -> None:
    """Put the six in the library, as they first were, and on the demonstration's agenda."""
    for done, key in enumerate(EXAMPLE_CASES, start=1):
        with _LOCK:  # a second browser waits, and finds the work done
            case, files = _build_case(key)
            save_case(case, files, seen=find_case(case.id))
        if progress:
            progress(done / len(EXAMPLE_CASES))
    meeting = Meeting(
        id=DEMONSTRATION_ID,
        date=datetime.date.today(),
        attendees=("Endocrinology", "Pathology", "Radiology", "Surgery"),
        agenda=tuple(f"example-{key}" for key in EXAMPLE_CASES),
    )
    save_meeting(meeting)
    mark_examples_installed()


@functools.cache
def _build_case(key: str) -> tuple[Case, dict[str, bytes]]:
    story = EXAMPLE_CASES[key]
    text = f"MICROSCOPIC DESCRIPTION: {story.description}\n\nDIAGNOSIS: {story.diagnosis}"
    text += story.addendum
    results = [
        _record_scan(story),
        record_study("report", Study(texts=(Text(text, generated=True),))),
    ]
    if story.smear:
        results.append(
            _record_smear(
                replace(story.smear, width_px=1280, height_px=1024), reviewed=key != "discordant"
            )
        )
    if story.atypia:
        source = generate_field(Tissue(story.atypia, 960, 720, seed=story.age)).source
        study = Study((source,), settings={"checklist": story.checklist})
        result, files = record_study("histology", study)
        view = View(image=source.digest, box=(240, 225, 720, 495), has_outlines=True)
        results.append(PackedResult(result.model_copy(update={"views": (view,)}), files))
    by_key = {packed.result.kind: _add_date(packed.result, story) for packed in results}
    for number, other in enumerate(story.other_reports, start=1):
        by_key[f"other-{number}"] = _record_confirmed_report(other)
    nodules = {"first": story.nodule.model_copy(update={"results": by_key})}
    if story.second_nodule:
        nodule, content = story.second_nodule
        report = _record_confirmed_report(_build_radiology_report(content))
        nodules["second"] = nodule.model_copy(update={"results": {"radiology": report}})
    case = Case(
        id=f"example-{key}",
        label=story.label,
        generated=True,
        age=story.age,
        sex="female",
        question=story.question,
        notes=story.notes,
        history=story.history,
        blood_tests=BloodTests(tsh_miu_l=story.tsh_miu_l),
        decisions={"earlier": story.earlier_decision} if story.earlier_decision else {},
        nodules=nodules,
    )
    return update_dependent_results(case), {
        digest: content for one in results for digest, content in one.files.items()
    }


def _add_date(result: Result, story: ExampleCase) -> Result:
    if story.dates is None:
        return result
    date_by_step = dict(zip(("imaging", "aspiration", "excision"), story.dates, strict=True))
    study_date = datetime.date.fromisoformat(date_by_step[str(get_kind_step(result.kind))])
    return result.model_copy(update={"study_date": study_date})


def _record_confirmed_report(report: ExampleReport) -> Result:
    text = Text(report.content, generated=True)
    sign_off = SignOff(source=text.digest)
    study = Study(texts=(text,), settings=report.settings, corrections=(sign_off,))
    return record_study(report.kind, study).result


def _record_scan(story: ExampleCase) -> PackedResult:
    source, mask = generate_scan(story.lesion)
    look = dict(zip(("composition", "echogenicity", "shape", "margin"), story.look, strict=False))
    facts = {"foci": list(story.look[-1:]), "size_mm": story.nodule.size_mm, "age": story.age}
    study = Study(
        (source,),
        settings={"mm_per_px": MM_PER_PX, "descriptors": look | facts},
        corrections=tuple(build_hint_corrections(source, mask)),
    )
    packed = record_study("ultrasound", study)
    if not story.has_loop:
        return packed
    # A sweep across the nodule, whose section grows and then shrinks.
    width_mm, depth_mm = story.lesion.width_mm, story.lesion.depth_mm
    frames = [
        generate_scan(replace(story.lesion, width_mm=width_mm * own, depth_mm=depth_mm * own))[0]
        for own in (0.5, 0.66, 0.79, 0.89, 0.96)
    ]
    return attach_loops(packed, [pack_frames([*frames, source, *reversed(frames)], source)])


def _record_smear(smear: Smear, reviewed: bool) -> PackedResult:
    """A review here decides every assessable nucleus as it was drawn."""
    drawn = generate_smear(smear)
    source, grooved = drawn.source, drawn.nuclei.query("finding == 'groove'")
    study = Study((source,), settings={"stain": smear.stain}, evidence=measure_smears([source]))
    if reviewed:
        counted = read_fields(study)[0].counted
        points = counted[["x_px", "y_px"]].to_numpy()
        real = np.isin(drawn.labels[tuple(points.astype(int).T[::-1])], grooved.index)
        verdicts = [
            NucleusDecision(source=source.digest, point=tuple(point), present=is_grooved)
            for point, is_grooved in zip(points, real.tolist(), strict=True)
        ]
        study = replace(study, corrections=(*verdicts, SignOff(source=source.digest)))
    return record_study("cytology", study)
