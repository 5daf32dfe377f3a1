import pytest

from thyroboard.cases.diagnoses import find_final_diagnosis, parse_diagnosis
from thyroboard.cases.recording import record_study
from thyroboard.cases.schema import Nodule
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text

SPELLINGS = {
    "classic PTC": [
        "PTC",
        "cPTC",
        "Papillary thyroid carcinoma, classic type, pT1b N0",
        "papillary ca",
        "Papillary carcinoma in a background of Hashimoto thyroiditis",
        "Incidental papillary microcarcinoma",
        "Papillary thyroid cancer",
    ],
    "FVPTC": [
        "FV-PTC",
        "Follicular variant of papillary carcinoma",
        "Invasive encapsulated follicular variant papillary thyroid carcinoma",
    ],
    "papillary carcinoma": ["PTC, tall cell subtype", "Papillary carcinoma, hobnail variant"],
    "NIFTP": [
        "niftp",
        "NIFT-P",
        "Non-invasive follicular thyroid neoplasm with papillary-like nuclear features",
        "Noninvasive EFVPTC",
        "NIFTP, no carcinoma",
    ],
    "tumour of uncertain malignant potential": [
        "FT-UMP",
        "WDT-UMP",
        "Follicular tumor of uncertain malignant potential",
    ],
    "follicular adenoma": [
        "FA",
        "Hürthle cell adenoma",
        "Follicular adenoma, negative for malignancy",
        "Follicular adenoma with incidental papillary microcarcinoma",
    ],
    "nodular goitre": ["MNG", "Colloid nodule", "Follicular nodular disease", "Adenomatoid nodule"],
    "benign": ["Benign", "No malignancy", "Negative for carcinoma", "Hashimoto's thyroiditis"],
    "follicular carcinoma": ["FTC", "Minimally invasive follicular carcinoma", "miFTC"],
    "oncocytic carcinoma": ["Hurthle cell carcinoma", "Oncocytic carcinoma"],
    "high-grade carcinoma": ["PDTC", "Poorly differentiated thyroid carcinoma"],
    "medullary carcinoma": ["MTC", "Medullary thyroid cancer"],
    "anaplastic carcinoma": ["ATC"],
    "malignant": ["Malignant", "Diffuse large B-cell lymphoma", "Metastatic renal cell carcinoma"],
    None: [
        "?PTC",
        "PTC vs NIFTP",
        "Suspicious for papillary carcinoma",
        "Follicular neoplasm",
        "Benign (Bethesda II)",
        "Pending",
        "Not benign",
        "No PTC",
        "Parathyroid adenoma",
        "PTC/NIFTP",
        "see report",
        "Follicular adenoma or carcinoma",
        "Atypia of undetermined significance",
        "Unknown",
        "Indeterminate for malignancy",
        "Low risk of malignancy",
        "Malignancy excluded",
        "Likely benign",
        "Benign on FNA",
    ],
}


@pytest.mark.parametrize(
    ("text", "expected"), [(text, name) for name, texts in SPELLINGS.items() for text in texts]
)
def test_a_typed_diagnosis_is_classified(text, expected):
    assert parse_diagnosis(text) == expected


def test_a_resection_diagnoses_its_nodule_unless_the_carcinoma_is_incidental():
    text = (
        "FINAL DIAGNOSIS: Thyroid, right lobectomy: Papillary carcinoma, 0.4 cm. Margins negative."
    )
    results = {"a": record_study("resection", Study(texts=(Text(text),))).result}
    assert find_final_diagnosis(Nodule(size_mm=6, results=results)) == "classic PTC"
    assert find_final_diagnosis(Nodule(size_mm=35, results=results)) is None
    assert find_final_diagnosis(Nodule(diagnosis="FA", results=results)) == "follicular adenoma"
