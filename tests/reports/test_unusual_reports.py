"""Layouts and wordings in which a misreading would mislead a doctor."""

import pytest

from tests.reports.test_reading import format_findings, read, summarize_results
from thyroboard import reports
from thyroboard.errors import InputError
from thyroboard.io.documents import read_reports

LEANS = "Microscopic: Microfollicles with nuclear grooves. No pseudoinclusions or papillae.\n"


def list_answers(text):
    return [prediction.answer for a in reports.assess(text) for prediction in a.predictions]


@pytest.mark.parametrize(
    "text",
    [
        LEANS + "Diagnosis: Bethesda V. Psammoma bodies present.",
        LEANS + "Comment: Psammoma bodies are seen in the cell block.",
        LEANS + "Diagnosis: Bethesda V\nAddendum: On review, amended to Bethesda VI.",
        LEANS + "Diagnosis: Upgraded from Bethesda III to Bethesda VI.",
        LEANS + "Diagnosis: Bethesda V/VI",
        LEANS + "Diagnosis: Bethesda Vl",
        LEANS + "Diagnosis: Thy5",
        "Thyroid FNA. Compared with the prior aspirate there are psammoma bodies. Microfollicles.",
        "Benign follicular cells in sheets and microfollicles. No grooves or papillae.",
        "Thyroid FNA. Microfollicles, salt-and-pepper chromatin and amyloid. No papillae.",
        "Thyroid FNA, right\nMicroscopic:\na) Microfollicles\nb) No papillae\nc) Psammoma bodies",
    ],
)
def test_niftp_is_withheld(text):
    assert list_answers(LEANS) == ["favours NIFTP"]
    assert list_answers(text) == [None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Unlike the previous FNA, inclusions and papillae are now seen.",
            "+pseudoinclusions +papillae",
        ),
        ("Grooves: 0\nPapillae: N\nSheets: not assessed", "-grooves -papillae ?sheets"),
        (
            "Grooves +, INCI -, papillae -ve, sheets -",
            "+grooves -pseudoinclusions -papillae -sheets",
        ),
        ("[ ] Grooves\n[x] Sheets\n☐ Papillae", "-grooves +sheets -papillae"),
        ("| Grooves | Absent |\n| Sheets | Present |", "-grooves +sheets"),
        ("Grooves (+) Pseudoinclusions (-)", "+grooves -pseudoinclusions"),
        ("Grooves: yes Pseudoinclusions: no Papillae: yes", "+grooves -pseudoinclusions +papillae"),
        (
            "FNA of thyroid. Grooves present\nNo papillae\nPseudoinclusions present",
            "+grooves -papillae +pseudoinclusions",
        ),
        ("No. of pseudoinclusions: 5", "+pseudoinclusions"),
        (
            "Grooves, no inclusions, papillae and sheets present.",
            "+grooves -pseudoinclusions +papillae +sheets",
        ),
    ],
)
def test_checklists_and_shorthand(text, expected):
    assert format_findings(read(text)) == set(expected.split())


@pytest.mark.parametrize(
    "names",
    [
        ("R lobe:", "L lobe:"),
        ("Nodule I:", "Nodule II:"),
        ("Upper pole nodule:", "Lower pole nodule:"),
        ("First nodule:", "Second nodule:"),
        ("2.1 cm right nodule:", "1.2 cm left nodule:"),
        ("B. Right thyroid:", "C. Right thyroid, second nodule:"),
        ("The right nodule shows", "while the left nodule shows"),
    ],
)
def test_other_names_for_nodules(names):
    assert summarize_results("Thyroid FNA.\n{} grooves,\n{} papillae.".format(*names)) == [
        (None, {"+grooves"}),
        (None, {"+papillae"}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Thyroid FNA. Papillae.\nBethesda V\nA. Smith, MD\nB. Lee, MD",
        "Microscopy: Papillae.\nDiagnosis:\nA. Suspicious (Bethesda V).\nB. Recommend lobectomy.",
        "Clinical history: thyroid nodule.\nSmears show papillae.\nBethesda V.",
        "Microscopic:\nAdequacy: satisfactory.\nPapillae.\nDiagnosis: Bethesda V",
    ],
)
def test_one_nodule_whole(text):
    assert summarize_results(text) == [(5, {"+papillae"})]


def test_tables_lose_no_text_and_no_category():
    rows = [
        "Thyroid FNA. No grooves, papillae or inclusions.",
        "Thyroid FNA. Sheets, psammoma bodies.",
    ]
    assert [
        text.content for text in read_reports("\n".join(["report", *rows]).encode(), "a.csv")
    ] == rows
    with pytest.raises(InputError, match="must name the columns"):
        read_reports("\n".join(rows).encode(), "a.csv")
    (text,) = read_reports(
        b"description,diagnosis\nMicrofollicles and no papillae at all,Bethesda VI", "a.csv"
    )
    assert list_answers(text) == [None]
