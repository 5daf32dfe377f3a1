"""A report on several specimens is split, or its category is left to the user."""

import pytest

from tests.reports.test_reading import summarize_results
from thyroboard import reports


def get_categories(text):
    return [assessment.measurements["bethesda"] for assessment in reports.assess(text)]


@pytest.mark.parametrize("heading", ["Diagnosis:\n", ""])
@pytest.mark.parametrize(
    "template",
    [
        "Needle biopsy of a nodule in the right thyroid: {}.\nNeedle biopsy on the left: {}.",
        "Thyroid gland, ultrasound guided aspiration (right): {}\nThyroid gland (left): {}",
        "Thyroid FNA, upper pole of the left lobe: {}.\nFNA, lower pole of the left lobe: {}.",
        "Thyroid FNA, left lobe, superior pole: {}. Inferior pole: {}.",
        "Thyroid FNA, Rt. lobe - {}; Lt. lobe - {}",
        "Thyroid FNA: {} (right lobe); {} (isthmus).",
        "{}, right thyroid lobe.\n{}, left thyroid lobe.",
        "Thyroid FNA: {} on the right and {} on the left.",
        "The right thyroid nodule is {} and the left is {}.",
        "Thyroid FNA, specimen A: {}. Thyroid FNA, specimen B: {}.",
        "Thyroid FNA #1: {}\nThyroid FNA #2: {}",
        "Thyroid FNA (A): {}\nThyroid FNA (B): {}",
        "Thyroid aspirate, nodule 1: {}, nodule 2: {}",
        "Thyroid FNA of the larger nodule: {}. FNA of the smaller nodule: {}.",
        "Thyroid, right, 2.4 cm nodule: {}.\nThyroid, right, 0.9 cm nodule: {}.",
        "Thyroid FNA RUP: {}\nThyroid FNA LLP: {}",
    ],
)
def test_specimen_is_recognised_anywhere_in_a_line(heading, template):
    assert get_categories(heading + template.format("Benign", "Malignant")) == [2, 6]
    assert get_categories(heading + template.format("Bethesda V", "Bethesda III")) == [5, 3]


@pytest.mark.parametrize(
    "description",
    [
        "Material from the right nodule has grooves. By contrast, that from the left has sheets.",
        "Grooves are seen in the right nodule, whereas sheets are seen in the left.",
        "Grooves are seen on the right and sheets on the left.",
        "The slides of part A show grooves, and those of part B show sheets.",
        "In A, there are grooves. In B, there are sheets.",
        "Right: grooves.\nLeft: unlike the right nodule, it has sheets.",
        "(B) Sheets. (A) Grooves.",
    ],
)
def test_each_specimen_gets_its_own_clause(description):
    diagnosis = "Diagnosis:\nA. Right lobe: Bethesda V\nB. Left lobe: Bethesda II\n"
    assert summarize_results(f"{diagnosis}Microscopy: {description}") == [
        (5, {"+grooves"}),
        (2, {"+sheets"}),
    ]


@pytest.mark.parametrize(
    "diagnosis",
    [
        "Benign.\nPapillary carcinoma.",
        "Colloid nodule. Papillary thyroid carcinoma.",
        "Benign (Bethesda II).\nFurther material: suspicious for malignancy.",
        "Follicular neoplasm.\nMalignant.",
        "Suspicious for malignancy (Bethesda IV).",
        "Right and left lobes: benign and malignant, respectively.",
    ],
)
def test_disagreeing_diagnoses_ask_for_the_category(diagnosis):
    for assessment in reports.assess(f"Thyroid FNA.\nDiagnosis: {diagnosis}"):
        assert assessment.measurements["bethesda"] is None
        assert "more than one category" in assessment.remarks[0]


def test_unsplit_diagnoses_get_no_pooled_ratio():
    (assessment,) = reports.assess(
        "Microscopy: Microfollicles and grooves. No papillae.\nDiagnosis: AUS.\nBenign."
    )
    assert "several nodules" in assessment.get_prediction("ptc_vs_niftp").reason


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Diagnosis: Lymphocytic thyroiditis with papillary carcinoma.", 6),
        ("Diagnosis: Suspicious for malignancy: papillary thyroid carcinoma.", 5),
        ("Diagnosis:\n1. Papillary thyroid carcinoma.\n2. Lymphocytic thyroiditis.", 6),
        ("Diagnosis:\n1. Benign follicular nodule.\n2. Lymphocytic thyroiditis.", 2),
        ("Thyroid FNA. Diagnosis: AUS (Bethesda III), favor benign.", 3),
        ("Diagnosis: Thyroid nodule, previously benign, FNA: Malignant.", 6),
        ("Right thyroid FNA. Sheets in the lower left corner.\nDiagnosis: Benign.", 2),
        ("Specimen: Right lobe and isthmus, FNA.\nDiagnosis: Benign.", 2),
        ("Right thyroid FNA. No material is left in the vial.\nDiagnosis: Benign.", 2),
        ("Right thyroid FNA. The left lobe was not sampled.\nDiagnosis: Benign.", 2),
        ("Right thyroid FNA after left lobectomy.\nDiagnosis: Benign.", 2),
        ("Thyroid FNA 4 passes, nodule 2.5 cm, nodule 3 cm deep.\nDiagnosis: Benign.", 2),
        ("Thyroid FNA.\nOn-site evaluation: Bethesda I.\nFinal diagnosis: Malignant.", 6),
    ],
)
def test_one_specimen_is_not_split(text, expected):
    assert get_categories(text) == [expected]


def test_both_findings_is_not_both_specimens():
    text = "Diagnosis:\nA. Right: Bethesda V\nB. Left: Bethesda II\n"
    assert summarize_results(text + "Microscopy: There are both grooves and sheets.") == [
        (5, set()),
        (2, set()),
    ]


@pytest.mark.parametrize("labels", [("A. ", "B. "), ("", "")])
def test_lymph_node_beside_a_thyroid_specimen(labels):
    thyroid, node = reports.assess(
        "Diagnosis:\n{}Thyroid, left, FNA: Malignant.\nMicroscopy: Grooves and papillae.\n"
        "{}Lymph node, left level IV, FNA:\nDiagnosis: Metastatic carcinoma.".format(*labels)
    )
    assert thyroid.measurements["bethesda"] == 6
    assert thyroid.get_prediction("ptc_vs_niftp").answer == "favours classic PTC"
    assert (node.status, node.measurements["bethesda"]) == ("cannot_assess", None)
    assert "lymph node" in node.reason


def test_a_range_of_letters_names_each_specimen_in_it():
    text = (
        "A. Thyroid, right, FNA: Bethesda II.\nB. Thyroid, isthmus, FNA: Bethesda II.\n"
        "C. Thyroid, left, FNA: Bethesda II.\nD. Thyroid, left lower, FNA: Bethesda V.\n"
        "MICROSCOPIC\nA-C. Abundant colloid.\nD. Grooves."
    )
    names = [[finding.name for finding in own.findings] for own in reports.assess(text)]
    assert names == [["abundant_colloid"]] * 3 + [["grooves"]]


@pytest.mark.parametrize(
    ("text", "expected_side"),
    [
        ("DIAGNOSIS: Thyroid, left, FNA (outside slides): Bethesda III.", "left"),
        ("Previous FNA of the left lobe was benign. Thyroid FNA: Bethesda III.", None),
    ],
)
def test_the_side_is_read_up_to_a_mention_of_the_past(text, expected_side):
    (assessment,) = reports.assess(text)
    assert assessment.measurements["side"] == expected_side
