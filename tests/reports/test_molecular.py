import pytest

from tests.reports.molecular_scoring import REPORTS, iter_field_pairs
from thyroboard import reports
from thyroboard.cases.recording import record_study
from thyroboard.reports.molecular import Assay
from thyroboard.reports.molecular_risk import apply_bayes_rule
from thyroboard.schema.assessment import MolecularCorrection
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text

NIFTP_LIKE = (
    "Microscopy: Microfollicles with grooves. No pseudoinclusions, papillae or sheets.\n"
    "Diagnosis: Follicular neoplasm (Bethesda IV).\n"
)


def summarize_text(text):
    return record_study("report", Study(texts=(Text(text),))).result.summary


@pytest.mark.parametrize("transform", [str, str.upper, lambda text: text.replace("\n", "\r\n")])
def test_every_field_matches_the_key(transform):
    pairs = [
        (index, *pair)
        for index, report in enumerate(REPORTS)
        for pair in iter_field_pairs(report, transform)
    ]
    assert [pair for pair in pairs if pair[2] != pair[3]] == []


@pytest.mark.parametrize(
    ("assay", "prevalence", "ppv_percent", "npv_percent"),
    [(Assay.THYROSEQ_V3, 68 / 247, 66, 97), (Assay.AFIRMA_GSC, 45 / 190, 47, 96)],
)
def test_bayes_rule_gives_the_published_predictive_values(
    assay, prevalence, ppv_percent, npv_percent
):
    positive, negative = (apply_bayes_rule(prevalence, assay, call) for call in (True, False))
    assert round(100 * positive.value) == ppv_percent
    assert round(100 * (1 - negative.value)) == npv_percent
    assert negative.low < negative.value < negative.high < prevalence < positive.low


def test_post_test_risk_heads_the_card():
    summary = summarize_text("Thyroid FNA: AUS (Bethesda III).\nAddendum: Afirma benign.")
    assert summary.answer == "Bethesda III; Afirma GSC benign"
    assert summary.detail.startswith("Risk after the test 4% (1 to 9).")
    assert summary.tone == "reassuring"


@pytest.mark.parametrize(
    "text",
    [
        "Thyroid FNA: Bethesda V. Addendum: Afirma benign.",
        "Thyroid FNA: Bethesda III. Addendum: Afirma GEC benign.",
        "Thyroid FNA: Bethesda III. Addendum: BRAF V600E not detected.",
        "Thyroid FNA: Bethesda III. Addendum: Afirma: BRAF V600E negative.",
        "Thyroid FNA: Bethesda III. Addendum: Afirma benign. BRAF V600E detected.",
    ],
)
def test_no_post_test_risk_outside_the_validation(text):
    (assessment,) = reports.assess(text)
    assert assessment.measurements["post_test_risk"] is None
    assert summarize_text(text).tone != "reassuring"


def test_braf_overrides_niftp_and_the_advice_to_test():
    (untested,) = reports.assess(NIFTP_LIKE)
    assert untested.get_prediction("ptc_vs_niftp").answer == "favours NIFTP"
    (tested,) = reports.assess(NIFTP_LIKE + "Addendum: BRAF V600E detected.")
    assert tested.get_prediction("ptc_vs_niftp").answer is None
    assert "over 95%" in tested.remarks[0]
    assert "a molecular test" not in " ".join(tested.remarks).lower()
    (with_ras,) = reports.assess(NIFTP_LIKE + "Addendum: NRAS Q61R detected.")
    assert with_ras.get_prediction("ptc_vs_niftp").answer == "favours NIFTP"


def test_tert_with_another_driver_is_flagged():
    summary = summarize_text(NIFTP_LIKE + "Addendum: NRAS Q61R and TERT C228T were detected.")
    assert summary.caveats[0].startswith("TERT with another driver")


def test_result_without_a_nodule_goes_to_neither_of_two_indeterminate_ones():
    text = (
        "A. Right thyroid: Bethesda III.\nB. Left thyroid: Bethesda IV.\nAddendum: Afirma benign."
    )
    for assessment in reports.assess(text):
        assert assessment.measurements["molecular_result"] is None
        assert any("names no nodule" in remark for remark in assessment.remarks)


def test_call_of_a_test_is_not_a_bethesda_category():
    text = (
        "Thyroid FNA\nDiagnosis: Atypia of undetermined significance.\nAfirma GSC\nResult: Benign"
    )
    (assessment,) = reports.assess(text)
    measured = assessment.measurements
    assert (measured["bethesda"], measured["molecular_result"]) == (3, "benign")


def test_correction_replaces_the_result():
    text = Text("Thyroid, right lower pole, FNA: Bethesda III. Addendum: Afirma benign.")
    correction = MolecularCorrection(
        source=text.digest, assay="ThyroSeq v3", result="positive", variants=("nras p.q61r",)
    )
    (assessment,) = reports.assess(text, corrections=[correction])
    measured = assessment.measurements
    assert measured["molecular_variants"] == ["NRAS Q61R"]
    assert measured["post_test_risk"] == pytest.approx(0.59, abs=0.01)
    assert (measured["side"], measured["site"]) == ("right", "lower")


def test_passing_mention_of_a_test_changes_nothing():
    comment = (
        "Comment: Medullary carcinoma is possible, and material is kept for molecular testing."
    )
    (assessment,) = reports.assess(NIFTP_LIKE + comment)
    assert assessment.measurements["molecular_assay"] is None
    assert "another kind of tumour" in assessment.get_prediction("ptc_vs_niftp").reason


@pytest.mark.parametrize(
    ("addendum", "expected"),
    [
        ("ThyroSeq: Positive for copy number alterations.", "positive"),
        (
            "ThyroSeq is positive for copy number alterations and negative for mutations.",
            "positive",
        ),
        (
            "ThyroSeq is negative for mutations but positive for copy number alterations.",
            "positive",
        ),
        ("ThyroSeq v3. No mutations detected. Copy number alterations: Positive.", "positive"),
        ("ThyroSeq v3. No mutations detected. Copy number alterations: Negative.", "negative"),
        ("ThyroSeq: No mutations or copy number alterations were detected.", "negative"),
        ("ThyroSeq: Currently negative. Copy number alterations: detected.", "currently negative"),
        ("Afirma GSC: Benign. A suspicious result has a 50% risk of malignancy.", "benign"),
        ("Afirma GSC: Suspicious. A benign result carries a 4% risk.", "suspicious"),
    ],
)
def test_result_of_the_whole_test(addendum, expected):
    (assessment,) = reports.assess(f"Thyroid FNA: Bethesda IV.\nADDENDUM: {addendum}")
    assert assessment.measurements["molecular_result"] == expected
