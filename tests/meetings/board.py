"""Build a meeting of three invented patients. The first has three nodules and ten images."""

import datetime
import re

import cv2

from tests.cases.patient import REPORTS, drop_files, find_nodule_key
from tests.io.videos import encode_video
from tests.slide_files import write_slide
from thyroboard import meetings
from thyroboard.cases.loops import attach_loops, pack_loop
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import save_case
from thyroboard.cases.schema import Case, Decision, SlideReference
from thyroboard.io.slides import open_slide
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text
from thyroboard.synthetic.canvas import Atypia
from thyroboard.synthetic.histology import Tissue, generate_field
from thyroboard.synthetic.ultrasound import Lesion, generate_scan
from thyroboard.ultrasound.api import build_hint_corrections

DATE = datetime.date(2031, 3, 4)
IDENTIFIERS = re.compile(r"Okafor|Lindqvist|00482913|2025-03-25", re.IGNORECASE)
REPORT = "Name: Ada Lindqvist\nMRN: 00482913\nMICROSCOPY: Microfollicles.\nDIAGNOSIS: Bethesda IV."


def draw_screen(seed):
    """Return a scan with a name in the top 20 rows of its frame, and the nodule's mask."""
    source, mask = generate_scan(Lesion(seed=seed))
    rgb = source.rgb.copy()
    cv2.putText(rgb, "OKAFOR", (50, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
    return Source.from_rgb(rgb, ""), mask


def record_images(directory, section_size_px):
    """Return results with ten images: two scans, a loop, four fields, a slide and two pictures."""
    (first, mask), (second, _) = draw_screen(1), draw_screen(2)
    hints = tuple(build_hint_corrections(first, mask))
    scan = record_study(
        "ultrasound", Study((first,), settings={"mm_per_px": 0.1}, corrections=hints)
    )
    loop = pack_loop(encode_video([first.rgb, second.rgb] * 2), first)
    field = generate_field(Tissue(Atypia(1, 1, 1), *section_size_px, seed=12)).source
    fields = [
        Source.from_rgb(rgb, "", field.scale)
        for rgb in (field.rgb, field.rgb[::-1], field.rgb[:, ::-1], field.rgb[::-1, ::-1])
    ]
    slide = open_slide(write_slide(directory / "Okafor.tif", field.rgb))
    hot_spot = record_study("histology", Study((fields[0],)))
    reference = SlideReference(path=str(slide.path), digest=slide.digest, mpp=slide.mpp)
    return {
        "scan": attach_loops(scan, [loop]),
        "sections": record_study("histology", Study(tuple(fields[:3]))),
        "slide": hot_spot._replace(result=hot_spot.result.model_copy(update={"slide": reference})),
        **{
            f"picture-{index}": record_study("picture", Study((source,)))
            for index, source in enumerate((second, *fields[2:]))
        },
    }


def create_board(directory, section_size_px=(384, 288)):
    """Save the cases and their meeting in the current home, and return the meeting."""
    earlier = Decision(text="Right lobectomy for Mrs Okafor.", date=datetime.date(2030, 1, 8))
    case = Case(
        id="whole",
        label="Okafor, three nodules",
        sex="female",
        question="Does she need a completion thyroidectomy?",
        notes="Mrs Okafor had mantle radiotherapy.\nShe would rather avoid lifelong thyroxine.",
        history=("radiation",),
        decisions={"earlier": earlier},
    )
    case, files = drop_files(REPORTS, case)
    case = case.with_nodule("isthmus", side="isthmus", size_mm=8)
    for key, packed in record_images(directory, section_size_px).items():
        side = {"scan": "left", "sections": "right", "slide": "right"}.get(key, "isthmus")
        case = case.with_results(find_nodule_key(case, side), {key: packed.result})
        files |= packed.files
    save_case(case, files)
    report = record_study("report", Study(texts=(Text(REPORT),))).result
    nodules = {"a": {"side": "left", "size_mm": 31, "results": {"report": report}}}
    save_case(Case(id="aspirate", label="Lindqvist, aspirate", age=44, nodules=nodules))
    save_case(Case(id="empty", label="Late addition"))
    attendees = ["Dr Okafor", "Pathology", "Surgery"]
    return meetings.create_meeting(DATE, attendees, ["whole", "aspirate", "empty"])
