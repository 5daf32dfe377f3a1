"""Misspellings, descriptions under other headings, and denials that continue into examples."""

import pytest

from tests.reports.test_reading import format_findings, read, summarize_results
from thyroboard import reports


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Psamoma bodeis and pseudoinculsions.", "+psammoma_bodies +pseudoinclusions"),
        ("Grooves are abscent.", "-grooves"),
        ("Papilae are not identifed.", "-papillae"),
        ("Grooves are not seeen.", "-grooves"),
        ("Sheets withuot groovs.", "+sheets -grooves"),
        ("Inclusions cannot be exculded.", "?pseudoinclusions"),
        ("Macrofolicles and lymphocites.", "+macrofollicles +lymphocytes"),
        ("Mcrofollicles.", ""),  # as near to "micro-" as to "macro-"
        ("Capillary fragments, fibromuscular cores and incisions overlay the sheaths.", ""),
        ("Reported by Dr. Groves.", ""),
        ("A cellular aspirate.", "+hypercellularity"),
        ("An acellular aspirate.", "+low_cellularity"),
    ],
)
def test_spelling(text, expected):
    assert format_findings(read(text)) == set(expected.split())


def test_fuzzy_match_is_reported():
    (assessment,) = reports.assess("Microscopy: Papilae.\nDiagnosis: Suspicous for malignancy.")
    assert assessment.measurements["bethesda"] == 5
    assert any(
        "“Papilae” as “papillae”, “Suspicous” as “suspicious”" in remark
        for remark in assessment.remarks
    )


@pytest.mark.parametrize(
    "text",
    [
        "No nuclear atypia, i.e. grooves or inclusions, is seen.",
        "There are no worrying changes (e.g., grooves, inclusions).",
        "The cells lack the features of PTC, such as grooves and inclusions.",
        "The nuclei do not show the usual signs of malignancy, namely grooves and inclusions.",
        "Features of PTC, viz. grooves and inclusions, are not seen.",
        "Features of PTC are absent, i.e. grooves and inclusions.",
        "Nuclear features of PTC are not identified (grooves, inclusions).",
        "No features of PTC: grooves, inclusions.",
        "No features of PTC (i.e. grooves, inclusions) are seen.",
        "No features such as grooves, inclusions are seen.",
        "No atypia (grooves, inclusions) is seen.",
    ],
)
def test_denial_continues_into_examples(text):
    for variant in (text, text.upper()):
        assert format_findings(read(variant)) - {"-atypia"} == {"-grooves", "-pseudoinclusions"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No atypia, i.e. the cells lie in sheets.", "-atypia +sheets"),
        ("No features of PTC, e.g. grooves, and colloid is seen.", "-grooves +colloid"),
        ("No features of PTC, e.g. grooves, colloid is scant.", "-grooves +scant_colloid"),
        ("No colloid, but features of PTC, i.e. grooves.", "-colloid +grooves"),
    ],
)
def test_denial_does_not_continue_into_a_new_statement(text, expected):
    assert format_findings(read(text)) == set(expected.split())


@pytest.mark.parametrize("heading", ["Comment", "NOTE", "Remarks", "Diagnosis comment"])
@pytest.mark.parametrize("placeholder", ["", "Microscopic description: Performed.\n"])
def test_description_under_a_comment_heading(heading, placeholder):
    text = (
        f"Thyroid FNA.\nDiagnosis: AUS.\n{placeholder}{heading}: There are sheets with grooves. "
        "Papillary carcinoma usually shows pseudoinclusions. Cysts can show macrophages."
    )
    assert summarize_results(text) == [(3, {"+sheets", "+grooves"})]


def test_comment_describes_the_specimen_that_it_names():
    text = (
        "Diagnosis:\nA. Thyroid, right: AUS.\nB. Thyroid, left: Benign.\n"
        "Note: Part A has grooves. The left nodule has abundant colloid."
    )
    assert summarize_results(text) == [(3, {"+grooves"}), (2, {"+abundant_colloid"})]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Grooves = 0, papillae = present.", "-grooves +papillae"),
        ("There are no cells which show grooves.", "-grooves"),
        ("Cells in microfollicles and colloid is absent.", "+microfollicles -colloid"),
        ("The cells show no colloid and form microfollicles.", "-colloid +microfollicles"),
        ("No papillae, and a microfollicular pattern is present.", "-papillae +microfollicles"),
        ("Sheets. The previous aspirate (2022) showed grooves.", "+sheets"),
        ("Nuclear holes are seen, but no true pseudoinclusions.", "-pseudoinclusions"),
        ("Grooving and moulding is not seen.", "-grooves -moulding"),
    ],
)
def test_scope_of_a_cue(text, expected):
    assert format_findings(read(text)) == set(expected.split())
