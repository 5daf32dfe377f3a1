from dataclasses import replace

import pytest

from thyroboard.cases.board import find_conflicts
from thyroboard.cases.course import build_course
from thyroboard.cases.intake import read_item
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import load_case
from thyroboard.cases.schema import Case, Nodule
from thyroboard.histology.api import measure_study
from thyroboard.histology.score import CRITERIA
from thyroboard.io.images import encode_png
from thyroboard.registry import find_model
from thyroboard.schema.assessment import Override
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text
from thyroboard.synthetic.cases import EXAMPLE_CASES, install_examples
from thyroboard.synthetic.ultrasound import Lesion, generate_scan

IMAGE_BANDS = {"image band low", "image band high"}
LIKE_NIFTP = "Microfollicles with enlarged nuclei. No pseudoinclusions, papillae or sheets."


def find_result_conflicts(result, molecular=()):
    nodule = Nodule(molecular=molecular, results={"r": result})
    return find_conflicts(Case(label="A", nodules={"a": nodule}), "a")


@pytest.mark.parametrize(
    ("text", "molecular", "words"),
    [
        (LIKE_NIFTP, (), []),
        (LIKE_NIFTP, ("RAS", "BRAF V600E not detected"), []),
        (LIKE_NIFTP, ("braf p.V600E",), ["BRAF"]),
        (f"{LIKE_NIFTP} A psammoma body is seen.", (), ["psammoma"]),
        ("Papillae, sheets, pseudoinclusions and psammoma bodies.", ("BRAF V600E",), []),
    ],
)
def test_a_description_that_favours_niftp(text, molecular, words):
    result = record_study("report", Study(texts=(Text(text),))).result
    found = find_result_conflicts(result, molecular)
    assert len(found) == len(words)
    assert all(word in rule.title for word, rule in zip(words, found, strict=True))


def test_a_network_at_odds_with_the_nuclear_score(florid):
    study, network = measure_study(florid.source), find_model("generated-tissue")
    bland = [Override(source=florid.source.digest, finding=c.key, present=False) for c in CRITERIA]
    for corrections, count in (((), 0), (tuple(bland), 1)):
        result = record_study(
            "histology", replace(study, corrections=corrections), [network]
        ).result
        assert len(find_result_conflicts(result)) == count


def test_the_six_examples_tell_their_stories():
    install_examples()
    cases = {key: load_case(f"example-{key}") for key in EXAMPLE_CASES}
    said = {key: [r.summary for r in case.iter_results()] for key, case in cases.items()}
    assert {key: [name for s in own for name in s.categories] for key, own in said.items()} == {
        "benign": ["TR3", "Bethesda II"],
        "classic-ptc": [
            "TR5",
            "Bethesda VI",
            "PTC-like",
            "Papillary carcinoma, infiltrative",
            "TR5",
            "TR5",
            "Resection: Papillary carcinoma",
        ],
        "niftp": [
            "TR4",
            "Bethesda III",
            "PTC-like",
            "NIFTP",
            "Bethesda I",
            "Resection: NIFTP",
            "TR3",
        ],
        "follicular": [
            "TR4",
            "Bethesda IV",
            "not PTC-like",
            "Follicular carcinoma",
            "Minimally invasive follicular carcinoma",
        ],
        "discordant": ["TR5", "Bethesda II"],
        "nondiagnostic": ["TR4", "Bethesda I"],
    }
    ptc, niftp = (build_course(cases[key], "first") for key in ("classic-ptc", "niftp"))
    assert (ptc.growth.status, ptc.pathology.stage) == ("grown", "I (T1b N0)")
    assert (len(niftp.aspirates), niftp.molecular.outcome) == (2, "positive")
    smears = [said[key][2].detail for key in ("benign", "niftp", "classic-ptc")]
    assert smears == ["PTC less likely.", "Grey zone.", "In the range of PTC."]
    # The network's band for a generated scan is no part of a story.
    named = {
        key: [r.title for r in find_conflicts(case, "first") if IMAGE_BANDS.isdisjoint(r.when[0])]
        for key, case in cases.items()
    }
    assert named.pop("discordant") == [
        "TR5 with Bethesda II",
        "The report denies grooves, but the smear has many",
    ]
    assert not any(named.values())


def test_files_are_told_apart(florid, smear):
    images = {
        "tumour": florid.source,
        "smear": smear.source,
        "ultrasound": generate_scan(Lesion())[0],
    }
    assert [read_item(encode_png(s.rgb), "a").role for s in images.values()] == list(images)
    assert read_item(b"No grooves.", "A.TXT").role == "report"
