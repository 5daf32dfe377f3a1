import cv2
import pytest

from thyroboard.cases.recording import record_study
from thyroboard.cases.schema import Case
from thyroboard.histology.api import measure_study
from thyroboard.schema.source import Scale, Source
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text
from thyroboard.synthetic.ultrasound import Lesion, generate_scan

REPORT = """Patient: Nguyễn Thị Lien   DOB: 03/04/1971   MRN: 00482913
MICROSCOPIC DESCRIPTION: Sheets of cells with frequent grooves and pseudoinclusions.
DIAGNOSIS: Malignant (Bethesda VI). Discussed with Lien."""


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="package")
def results(florid):
    screen = generate_scan(Lesion())[0].rgb.copy()
    cv2.putText(screen, "NGUYEN", (50, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
    scan = Source.from_rgb(screen, "Nguyen_scan.dcm")
    section = Source.from_rgb(florid.source.rgb, "Nguyen_section.png", Scale(0.25))
    return {
        "scan": record_study("ultrasound", Study((scan,), settings={"mm_per_px": 0.1})),
        "report": record_study("report", Study(texts=(Text(REPORT, "Nguyen_report.txt"),))),
        "section": record_study("histology", measure_study(section)),
    }


@pytest.fixture
def make_case(results):
    """An unsaved case with some of those results, and its files."""

    def make_case(*names, label="Case 1", **facts):
        case = Case(
            label=label, nodules={"a": {"results": {n: results[n].result for n in names}}}, **facts
        )
        return case, {d: content for n in names for d, content in results[n].files.items()}

    return make_case
