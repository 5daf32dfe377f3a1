"""When a text gets a Bethesda category, and when it gets the likelihood ratio."""

import pytest

from tests.reports.test_reading import summarize_results
from tests.reports.test_specimens import get_categories
from thyroboard import reports
from thyroboard.reports.analysis import NOT_RAISED, OTHER_TUMOUR

TITLES = ("Nondiagnostic", "Benign", "AUS", "Follicular neoplasm")
TITLES += ("Suspicious for malignancy", "Malignant")
NUMERALS = ("I", "II", "III", "IV", "V", "VI")


def get_prediction(text):
    return reports.assess(text)[0].get_prediction("ptc_vs_niftp")


@pytest.mark.parametrize(
    "text",
    [
        "Thyroid FNA. Crowded microfollicles with scant colloid.",
        "Microscopy: Microfollicles. No grooves or inclusions.\nDiagnosis: Bethesda IV.",
        "Microscopy: Sheets of oncocytes with enlarged nuclei.\nDiagnosis: Bethesda IV.",
        "Microscopy: Microfollicles with oval nuclei and fine chromatin.\nDiagnosis: Bethesda IV.",
        "Microscopy: Microfollicles.\nDiagnosis: Bethesda IV. No features of papillary carcinoma.",
        "History: Sister has papillary carcinoma.\nMicroscopy: Microfollicles.\nDiagnosis: AUS.",
    ],
)
def test_no_ratio_unless_the_report_raises_the_question(text):
    assert get_prediction(text).reason == NOT_RAISED


@pytest.mark.parametrize(
    "text",
    [
        "Thyroid FNA. Microfollicles with rare grooves. No papillae or inclusions.",
        "Thyroid FNA. Microfollicles with enlarged, irregular nuclei.",
        "Thyroid FNA. Microfollicles with nuclear clearing.",
        "Microscopy: Microfollicles.\nDiagnosis: Follicular neoplasm; NIFTP cannot be excluded.",
        "Microscopy: Microfollicles.\nDiagnosis: Suspicious for papillary thyroid carcinoma.",
    ],
)
def test_ratio_where_the_report_raises_the_question(text):
    assert get_prediction(text).answer == "favours NIFTP"


@pytest.mark.parametrize(
    ("comment", "expected_reason"),
    [
        ("Neck imaging should be done to exclude nodal metastases.", None),
        ("The lymph nodes should be examined for metastasis.", None),
        ("Metastatic renal cell carcinoma cannot be excluded.", OTHER_TUMOUR),
        ("Parathyroid tissue cannot be excluded.", OTHER_TUMOUR),
    ],
)
def test_spread_of_this_tumour_is_not_another_tumour(comment, expected_reason):
    text = f"Microscopy: Grooves and papillae.\nDiagnosis: Bethesda V.\nComment: {comment}"
    assert get_prediction(text).reason == expected_reason


@pytest.mark.parametrize(
    "statement",
    [
        "Specimen: Thyroid FNA, EU-TIRADS category 4.",
        "Thyroid FNA of a nodule that is category 5 by TI-RADS.",
        "Diagnosis: Thyroid, ACR TI-RADS: category 4, FNA:",
        "Thyroid FNA, ultrasound category IV.",
        "Thyroid FNA near level VI.",
        "Thyroid FNA, reported by the Bethesda 6-tier system.",
    ],
)
def test_other_numerals_are_not_categories(statement):
    assert get_categories(f"{statement}\nDiagnosis: Benign.") == [2]


def test_a_numeral_after_a_tirads_level_is_a_category():
    assert get_categories("Diagnosis: Thyroid, TI-RADS 4 nodule, FNA: Category III.") == [3]


@pytest.mark.parametrize("number", range(1, 7))
@pytest.mark.parametrize(
    ("row", "separator"),
    [
        ("Bethesda {numeral}: {title}, {number}0%", "\n"),
        ("{numeral}. {title}", "\n"),
        ("{number}. {title} ({number}%)", "\n"),
        ("Category {numeral}\n{title}", "\n"),
        ("Category {number}: {title}", "\n"),
        ("Category {numeral} - {title}", "; "),
    ],
)
def test_reference_table_is_ignored(number, row, separator):
    table = separator.join(
        row.format(numeral=numeral, title=title, number=index)
        for index, (numeral, title) in enumerate(zip(NUMERALS, TITLES, strict=True), start=1)
    )
    for diagnosis in (TITLES[number - 1], f"Bethesda {number}"):
        assert get_categories(f"Thyroid FNA.\nDiagnosis: {diagnosis}.\n\n{table}") == [number]


def test_only_the_ticked_category_counts():
    rows = [
        f"[{'x' if numeral == 'V' else ' '}] {title} (Bethesda {numeral})"
        for numeral, title in zip(NUMERALS, TITLES, strict=True)
    ]
    assert get_categories("Thyroid FNA.\nDiagnosis:\n" + "\n".join(rows)) == [5]


@pytest.mark.parametrize(
    ("text", "expected_type"),
    [
        ("US NECK\nImpression: Solid left thyroid nodule, suspicious for malignancy.", "radiology"),
        (
            "Hypoechoic thyroid nodule with papillary projections. Benign. No FNA is needed.",
            "radio",
        ),
        ("CT neck. Impression: Multinodular goitre. Advised FNAC.", "radiology"),
        ("Thyroid sonography. TR3 nodule, previously Bethesda II.\nImpression: Benign.", "radio"),
        (
            "FNA, parathyroid, behind the right thyroid lobe: microfollicles, grooves.",
            "parathyroid",
        ),
        ("Neck mass FNA. Microscopy: Microfollicles.\nDiagnosis: Parathyroid adenoma.", "parathy"),
        ("Left neck, level III, FNA: Malignant. Metastatic papillary thyroid carcinoma.", "node"),
        ("History: Thyroid cancer.\nSpecimen: Cervical node.\nDiagnosis: Benign.", "lymph node"),
        ("FNAC left breast lump. Sheets and colloid.\nImpression: Benign, category II.", "breast"),
        ("Parotid FNA. Oncocytes and lymphocytes.\nDiagnosis: Milan category IV.", "salivary"),
    ],
)
def test_other_texts_are_named_and_not_categorised(text, expected_type):
    (assessment,) = reports.assess(text)
    assert (assessment.measurements["bethesda"], assessment.predictions) == (None, [])
    assert expected_type in assessment.reason


@pytest.mark.parametrize(
    "text",
    [
        "Ultrasound-guided FNA of a hypoechoic TR4 thyroid nodule: Benign.",
        "Ultrasound: Hypoechoic thyroid nodule, suspicious for malignancy.\nCytology: Bethesda II.",
        "History: Breast cancer.\nThyroid FNA.\nDiagnosis: Benign.",
        "Thyroid FNA. Colloid and follicular cells; no parathyroid cells.\nDiagnosis: Benign.",
    ],
)
def test_thyroid_cytology_may_mention_imaging_and_other_organs(text):
    assert get_categories(text) == [2]


@pytest.mark.parametrize(
    ("diagnosis", "expected"),
    [
        ("Suspicious for, but not diagnostic of, papillary carcinoma.", 5),
        ("Suspicious (although not conclusive) for malignancy.", 5),
        ("The cells are suspicious but not diagnostic of a follicular neoplasm.", 4),
        ("Atypical cells, not diagnostic of papillary carcinoma.", None),
        ("A follicular neoplasm cannot completely be ruled out.", None),
        ("Hyperplastic nodule versus follicular neoplasm.", None),
        ("Colloid nodule; papillary carcinoma cannot be excluded.", None),
        ("Features are suggestive of colloid goitre.", 2),
    ],
)
def test_hedged_diagnoses(diagnosis, expected):
    assert summarize_results(f"Thyroid FNA. Microscopy: Sheets.\nDiagnosis: {diagnosis}") == [
        (expected, {"+sheets"})
    ]
