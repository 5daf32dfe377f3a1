"""The reader on reports in each style, and on single statements."""

import statistics

import pytest

from tests.resection.scoring import compute_scores, load_reports
from thyroboard import resection
from thyroboard.errors import InputError
from thyroboard.io.files import MAX_REPORT_CHARACTERS
from thyroboard.resection.reading import read_report
from thyroboard.schema.assessment import EntryCorrection
from thyroboard.schema.text import Text

CAP = """\
THYROID GLAND: Resection
SPECIMEN
Procedure: Total thyroidectomy
TUMOR
Tumor Focality: Multifocal
Tumor Site: Left lobe
Tumor Size: Greatest Dimension (Centimeters): 4.2
Histologic Tumor Types and Subtypes: Papillary carcinoma, hobnail subtype
Tumor Necrosis: Not identified
Angioinvasion (vascular invasion): Present
Number of vessels involved: 2
Lymphatic Invasion: Not identified
Extrathyroidal Extension: Present, clinical / macroscopic AND histologically confirmed, \
invading only strap muscles
MARGINS
Margin Status: Carcinoma present at margin
Margin(s) Involved by Carcinoma: Posterior
REGIONAL LYMPH NODES
Regional Lymph Node Status: Tumor present in regional lymph node(s)
Number of Lymph Nodes with Tumor: 7
Nodal Level(s) Involved: Left lateral level III
Size of Largest Metastatic Deposit: 3.1 cm
Extranodal Extension (ENE): Present
Number of Lymph Nodes Examined: 24
pT Category: pT3b
pN Category: pN1b
"""
RCPATH = """\
CLINICAL DETAILS
Thy3f right nodule. ?Papillary carcinoma.

MACROSCOPY
Right lobe, 55 x 40 x 30 mm, containing a 38 mm nodule.

MICROSCOPY
Specimen type\tRight hemithyroidectomy
Location of carcinoma\tRight lobe
Histological type\tFollicular carcinoma, minimally invasive
Maximum dimension of largest tumour\t36 mm
Multifocal\tNo
Vascular invasion\tNot identified
Extrathyroidal extension\tNot identified
Excision margins\tFree of tumour (R0), minimum distance 1 mm
Total number of lymph nodes identified\t2
Number of lymph nodes positive\t0
TNM8: pT2 pN0 R0
"""
ICCR = """\
Operative procedure: Total thyroidectomy
Tumour focality: Unifocal
Tumour site: Isthmus
Tumour dimensions: Maximum tumour dimension (largest tumour) 12 mm
Histological tumour type: Medullary thyroid carcinoma
Lymphatic or blood vessel invasion: Not identified
Extrathyroidal extension: Not identified
Margin status: Not involved
Lymph node status: No nodes submitted or found
Pathological staging (UICC TNM 8th edition): pT1b pNX
"""
TICKED = """\
Histologic Type:
___ Follicular carcinoma
_X_ Papillary carcinoma, classic
___ Anaplastic carcinoma
Tumor Size: 0.8 cm
Tumor Site:
[ ] Right lobe
[x] Left lobe
Extrathyroidal Extension:
___ Present
_X_ Not identified
"""
NARRATIVE = """\
Clinical history: Previous medullary carcinoma in her mother. 5 cm goitre.

Diagnosis:
1. Thyroid, total thyroidectomy: A 2,3 cm papillary carcinoma in the right lobe, with a separate
0.4 cm papillary microcarcinoma in the left lobe. Follicular adenoma, 4.5 cm, left lobe. There is no
extrathyroidal extension or vascular invasion. The tumour is 0.5 mm from the nearest margin.
2. Level VII nodes: Metastatic carcinoma in two of five lymph nodes, largest deposit 4 mm, without
extranodal extension.
3. Right level IV nodes: Eight lymph nodes, negative for carcinoma.
Stage (AJCC 7th edition): pT2(m) pN1b
"""


def read_values(text):
    return {key: reading.value for key, reading in read_report(text).entries.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            CAP,
            "total papillary hobnail 42.0 left multifocal strap 1-3 R1 posterior "
            "N1b 7 24 31.0 True",
        ),
        (RCPATH, "lobectomy follicular - 36.0 right unifocal none absent R0 N0 0 2 - -"),
        (ICCR, "total medullary - 12.0 isthmus unifocal none absent R0 NX - - - -"),
        (TICKED, "- papillary classical 8.0 left - none - - - - - - -"),
        (
            NARRATIVE,
            "total papillary classical 23.0 right bilateral none absent R0 N1a 2 13 4.0 False",
        ),
    ],
    ids=["CAP", "RCPath", "ICCR", "ticked", "narrative"],
)
@pytest.mark.parametrize("transform", [str, str.upper, lambda text: text.replace("\n", "\r\n")])
def test_a_whole_report(text, expected, transform):
    keys = (
        "operation histologic_type histologic_variant tumour_size_mm tumour_site focality "
        "extension vascular_invasion margins n_category nodes_positive nodes_examined node_size_mm "
        "extranodal_extension"
    )
    values = read_values(transform(text))
    assert " ".join(str(values.get(key, "-")) for key in keys.split()) == expected


STATEMENTS = {
    "extension": {
        "No extrathyroidal extension.": "none",
        "Extrathyroidal extension is not seen.": "none",
        "The tumor does not invade perithyroidal soft tissue.": "none",
        "Minimal extrathyroidal extension is present.": "microscopic",
        "Microscopic extension into strap muscle.": "microscopic",
        "The tumor invades the strap muscle.": "muscle",
        "Extrathyroidal extension: Present, into the sternothyroid muscle": "muscle",
        "The tumor invades the strap muscle. No gross extrathyroidal extension.": "microscopic",
        "Minimal extrathyroidal extension. It invades the sternothyroid muscle.": "microscopic",
        "The tumor invades the strap muscle. Stage: pT1b N0.": "microscopic",
        "The tumor invades the strap muscle. Stage: pT3b N0.": "strap",
        "The tumor invades skeletal muscle.": "microscopic",
        "Extrathyroidal extension: Microscopic strap muscle invasion only, with no clinical / "
        "macroscopic evidence of invasion": "microscopic",
        "Microscopic extrathyroidal extension; no gross extrathyroidal extension.": "microscopic",
        "No gross extrathyroidal extension.": None,
        "Gross extrathyroidal extension is present.": "gross",
        "Gross extrathyroidal extension into the strap muscles.": "strap",
        "The tumor grossly invades the trachea.": "visceral",
        "Tumor invades the strap muscle grossly but not the trachea.": "strap",
        "The tumor encases the carotid artery.": "prevertebral",
        "Extrathyroidal extension: Cannot be determined": None,
        "Suspicious for extrathyroidal extension.": None,
        "Metastatic carcinoma in one node, extending into adipose tissue.": None,
    },
    "vascular_invasion": {
        "Lymphatic invasion is present.": None,
        "Angioinvasion: absent\nLymphovascular invasion: present": "absent",
        "Capsular and vascular invasion are present.": "present",
        "Capsular invasion is present, but no vascular invasion.": "absent",
        "Vascular invasion is present in three vessels.": "1-3",
        "Vascular invasion: present (4 foci)": "4",
        "Vascular invasion: present, more than 4 vessels": "5+",
        "There is invasion of more than four vessels.": "5+",
        "Extensive angioinvasion.": "extensive",
        "Vascular invasion cannot be excluded.": None,
    },
    "margins": {
        "Margins are negative.": "R0",
        "The margins are not involved.": "R0",
        "No tumor at the inked margin.": "R0",
        "Tumor extends to within 1 mm of the margin.": "R0",
        "Tumor does not reach the margin.": "R0",
        "Margins: positive": "R1",
        "Completely excised.": "R0",
        "Not completely excised.": None,
        "Negative for extension, angioinvasion and positive margins.": "R0",
        "The anterior margin is involved; the other margins are negative.": "R1 anterior",
        "Carcinoma is present at the posterior inked margin.": "R1 posterior",
        "The anterior margin is negative, and the posterior margin is positive.": "R1 posterior",
        "Gross residual tumor was left on the trachea.": "R2",
        "Margins: cannot be assessed": None,
        "": None,
    },
    "n_category": {
        "Lymph nodes: 0/6.": "N0",
        "Lymph nodes examined: 12\nLymph nodes involved: 3": "N1",
        "No metastasis in four lymph nodes.": "N0",
        "None of the five lymph nodes contains metastatic carcinoma.": "N0",
        "One of 12 central lymph nodes is positive.": "N1a",
        "Left level III lymph nodes: metastatic carcinoma (2/9).": "N1b",
        "Metastatic carcinoma in 3 of 4 lymph nodes.": "N1",
        "Lymph nodes are positive for metastatic carcinoma.": "N1",
        "No lymph nodes submitted.": "NX",
        "": None,
    },
    "metastasis": {
        "pT2 pN0 pM1": "M1",
        "pT2N0MX": None,
        "Rib, biopsy: Metastatic papillary carcinoma.": "M1",
        "Metastatic carcinoma in the lung.": "M1",
        "Distant metastasis: Present": "M1",
        "Distant metastasis: Not applicable": None,
        "No distant metastasis.": None,
        "No lung metastases.": None,
    },
}


@pytest.mark.parametrize(
    ("key", "statement", "expected"),
    [(key, *case) for key, cases in STATEMENTS.items() for case in cases.items()],
)
def test_a_statement(key, statement, expected):
    text = f"DIAGNOSIS: Papillary thyroid carcinoma, right lobe, 2.5 cm.\n{statement}"
    values = read_values(text)
    assert (values.get(key), values["tumour_size_mm"]) == (expected, 25)


@pytest.mark.parametrize(
    ("diagnosis", "histologic_type", "size_mm"),
    [
        ("Follicular adenoma, 3 cm. No evidence of papillary carcinoma.", "benign", 30),
        ("Multinodular goitre. Negative for malignancy.", "benign", None),
        (
            "Noninvasive follicular thyroid neoplasm with papillary-like nuclear features "
            "(NIFTP), 2.1 cm.",
            "niftp",
            21,
        ),
        ("NIFTP, 3 cm, right lobe. Papillary microcarcinoma, 4 mm, left lobe.", "papillary", 4),
        ("Follicular tumour of uncertain malignant potential, 28 mm.", "uncertain-potential", 28),
        ("The lobe measures 5 x 3 cm and has a 2.2 cm papillary carcinoma.", "papillary", 22),
        ("Hürthle cell carcinoma, 4.5 cm.", "oncocytic", 45),
        ("Follicular variant of papillary thyroid carcinoma, 1.2 cm.", "papillary", 12),
        ("Papillary microcarcinoma, 2 mm. Follicular carcinoma, 5 cm.", "follicular", 50),
        ("Anaplastic carcinoma arising in papillary carcinoma, 6 cm.", "anaplastic", 60),
        (
            "Papillary carcinoma, 3 cm. No poorly differentiated or anaplastic carcinoma.",
            "papillary",
            30,
        ),
        ("Metastatic renal cell carcinoma, 3 cm. Multinodular goitre.", None, None),
        ("Suspicious for papillary carcinoma. Thyroiditis.", None, None),
    ],
)
def test_a_diagnosis(diagnosis, histologic_type, size_mm):
    values = read_values(f"Thyroid, lobectomy:\n{diagnosis}")
    assert (values.get("histologic_type"), values.get("tumour_size_mm")) == (
        histologic_type,
        size_mm,
    )


@pytest.mark.parametrize(
    ("foci", "expected"),
    [("1.0 cm", "right"), ("1.1 cm", "bilateral")],
)
def test_the_site_is_bilateral_with_over_10_mm_in_each_lobe(foci, expected):
    text = f"Papillary carcinoma, left lobe, {foci}.\nPapillary carcinoma, right lobe, 2 cm."
    assert read_values(text)["tumour_site"] == expected


def test_spans_index_the_original_text():
    text = f"| Tumor type: {' ' * 400}| Papillary carcinoma |\n| Tumor size: {' ' * 400}| 2.5 cm |"
    ((start, end),) = read_report(text).entries["tumour_size_mm"].spans
    assert text[start:end] == "2.5 cm"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("Minimal extrathyroidal extension. pT3 pN0", "no longer makes T3"),
        ("Confined to the thyroid. pT2 (AJCC 7th edition)", "7th edition"),
        ("Confined to the thyroid. pT1b", "states pT1b, but the entries give T2"),
        ("Confined to the thyroid. Level VI nodes: 1/3 positive. pT2 pN0", "states pN0"),
        ("Confined to the thyroid. pT2 pN0, stage II", "states stage II, but the entries give I"),
        ("Confined to the thyroid. pT2 pN0, stage I", None),
    ],
)
def test_the_stated_stage_is_compared(statement, expected):
    assessment = resection.assess(f"Papillary carcinoma, 2.5 cm. {statement}", age_years=60)
    remarks = [remark for remark in assessment.remarks if remark.startswith("The report")]
    assert expected in " ".join(remarks) if expected else remarks == []


def test_a_correction_overrides_only_its_own_text():
    text = Text("Papillary carcinoma, 2.5 cm, confined to the thyroid.")
    for source, expected in ((text.digest, "T3a"), (Text("other").digest, "T2")):
        correction = EntryCorrection(source=source, entry="tumour_size_mm", value=45)
        assert (
            resection.assess(text, corrections=[correction]).measurements["t_category"] == expected
        )


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "Invoice 2/3, margin 5 mm.",
        "Margins:",
        "Breast: papillary carcinoma, 2 cm.",
        "İ\u0301 pT",
    ],
)
def test_a_text_without_a_diagnosis_is_not_assessed(text):
    assert resection.assess(text).status == "cannot_assess"


def test_a_text_over_the_limit_is_refused():
    with pytest.raises(InputError, match="limit"):
        resection.assess("a" * (MAX_REPORT_CHARACTERS + 1))


def test_real_reports(shared):
    scores = compute_scores(load_reports(shared, held_out=False))
    assert statistics.mean(f1 for f1, _ in scores.values()) > 0.94


def test_an_aspirate_is_not_staged():
    text = "FNA, right thyroid. DIAGNOSIS: Malignant (Bethesda VI). Papillary thyroid carcinoma."
    assert resection.assess(f"{text} Lobectomy is advised.").status == "cannot_assess"
