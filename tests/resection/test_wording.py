"""Statements that resemble a finding or a measurement of the tumour, but are not one."""

import pytest

from tests.resection.test_reading import read_values

DIAGNOSIS = "DIAGNOSIS: Total thyroidectomy: Papillary thyroid carcinoma, right lobe, 2.5 cm.\n"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("Four uninvolved lymph nodes.", ("N0", 0, 4)),
        ("Three lymph nodes, not involved by tumour.", ("N0", 0, 3)),
        ("3/3 lymph nodes negative for carcinoma.", ("N0", 0, 3)),
        ("Lymph nodes: 3/3 with metastasis, no extranodal extension.", ("N1", 3, 3)),
        ("Seven lymph nodes are clear of metastatic disease.", ("N0", 0, 7)),
        ("Three lymph nodes involved by sarcoid-like granulomas; no carcinoma.", ("N0", 0, 3)),
        ("Parathyroid glands (2/4) identified. Three benign lymph nodes.", ("N0", 0, 3)),
        ("Mitotic count (2/10). No lymph nodes submitted.", ("NX", None, None)),
        ("PNI - Absent\nFour benign lymph nodes.", ("N0", 0, 4)),
        ("pT2 pN0 L0 V0 Pn1 R0", ("N0", None, None)),
        ("pT2 pNI", ("N1", None, None)),
        ("A single 4 mm lymph node is benign.", ("N0", 0, 1)),
        ("Two pretracheal nodes, one of which contains a 1 mm metastasis.", ("N1a", 1, 2)),
        ("Out of 7 central nodes dissected, 4 show tumour deposits.", ("N1a", 4, 7)),
        ("Right level VI 3/5, left level VI 1/4 nodes involved.", ("N1a", 4, 9)),
        ("Metastasis in 6 of 12 nodes, with extranodal extension in 2 of the 6.", ("N1", 6, 12)),
        ("Nodes: 4/10. Two of the four positive nodes show extranodal spread.", ("N1", 4, 10)),
        ("Seven nodes; six are negative and one contains a micrometastasis.", ("N1", 1, 7)),
        ("Nodes examined: 32\nNodes involved: 4\nNodal levels involved: VI", ("N1a", 4, 32)),
        ("Nodes: Central compartment 3/6; left level II 0/8.", ("N1a", 3, 14)),
        ("Lymph nodes (involved/total):\nCentral     11/12\nRight II-V     7/25", ("N1b", 18, 37)),
        ("No tumor in 1 lymph node\n      10/412", ("N0", 0, 1)),
        ("The Delphian node is positive, and five pretracheal nodes are negative.", ("N1a", 1, 6)),
        ("Metastatic carcinoma in one of those three nodes.", ("N1", 1, 3)),
        ("Three lymph nodes without metastasis.", ("N0", 0, 3)),
        ("A single perithyroidal lymph node shows no evidence of malignancy.", ("N0", 0, 1)),
        ("Two nodes have naevus cells (SOX10 positive), and no metastasis.", ("N0", 0, 2)),
        ("Central lymph nodes: 2 positive / 8 examined.", ("N1a", 2, 8)),
        ("Central nodes: 11 examined, 4 with metastases.", ("N1a", 4, 11)),
        ("Level VI: six nodes, five of which contain tumour.", ("N1a", 5, 6)),
        ("Lymph nodes: Level II - 1/8, Level VI - 4/5.", ("N1b", 5, 13)),
        ("Lymph nodes: Level II - 0/8, Level VI - 4/5.", ("N1a", 4, 13)),
        (
            "Number of lymph nodes with tumor: 3\nNodal levels involved: Level VI\n"
            "Number of lymph nodes examined: 26\nNodal levels examined: Level VI; left level III",
            ("N1a", 3, 26),
        ),
        ("History of breast carcinoma (2.2 cm, 3/14 axillary nodes positive).", (None,) * 3),
        (
            "Five central lymph nodes, negative (0/5).\n\nADDENDUM:\nThe corrected count is one of "
            "five central lymph nodes positive (1/5).",
            ("N1a", 1, 5),
        ),
    ],
)
def test_lymph_nodes(statement, expected):
    values = read_values(DIAGNOSIS + statement)
    assert tuple(map(values.get, ("n_category", "nodes_positive", "nodes_examined"))) == expected


@pytest.mark.parametrize(
    ("statement", "key", "expected"),
    [
        ("Lymphovascular emboli: Nil", "vascular_invasion", "absent"),
        ("Tumour emboli are seen in veins.", "vascular_invasion", "present"),
        ("The apparent vascular invasion is retraction artefact.", "vascular_invasion", None),
        ("No invasion of capsule or vessels.", "vascular_invasion", "absent"),
        ("Surgery would be considered only for angioinvasion.", "vascular_invasion", None),
        ("Margins negative (slides R1, R2).", "margins", "R0"),
        ("Carcinoma involves the right lobe with negative margins.", "margins", "R0"),
        ("Benign thyroid tissue is present at the isthmic margin.", "margins", None),
        ("Fibrosis extends into perithyroidal soft tissue.", "extension", None),
        ("Tumor with fibrosis extends into perithyroidal soft tissue.", "extension", "microscopic"),
        ("The tumor extends close to the strap muscle.", "extension", None),
        ("Extension into perithyroidal fat near the trachea.", "extension", "microscopic"),
        ("It invades perithyroidal fat, not apparent grossly.", "extension", "microscopic"),
        (
            "Extrathyroidal extension: Present, macroscopic, into strap muscles.\n"
            "Trachea: not involved.",
            "extension",
            "strap",
        ),
        ("The surgeon was called at 3 pm 1/12/2024.", "metastasis", None),
        ("pT2 pN0 pM 1", "metastasis", "M1"),
        ("None of the surgical margins is involved by tumor.", "margins", "R0"),
        ("Margin involvement      No", "margins", "R0"),
        ("Tumour at resection margin: No", "margins", "R0"),
        ("The inked resection margin is not free of tumour.", "margins", "R1"),
        ("It is incompletely excised.", "margins", "R1"),
        ("pT2 pNX L0 V1 R0", "vascular_invasion", "present"),
        ("Macroscopic extrathyroidal extension: Yes", "extension", "gross"),
        ("It invades skeletal muscle, and does not qualify as pT3b.", "extension", "microscopic"),
        ("Note: pT4a requires invasion of the trachea.", "extension", None),
        ("Margins negative.\nAddendum: The margin status is amended to positive.", "margins", "R1"),
        ("LVI: neg", "vascular_invasion", "absent"),
        ("Vascular invasion (+).", "vascular_invasion", "present"),
        ("Tumor is focally at ink.", "margins", "R1"),
        ("Surgical borders are free.", "margins", "R0"),
        ("No extension outside the gland.", "extension", "none"),
        ("It was seen at surgery to invade the strap muscle.", "extension", "strap"),
        ("Gross: The tumour grossly invades the strap muscle.", "extension", "strap"),
        ("Gross: The tumour appears to invade the strap muscle.", "extension", None),
        ("If there was gross extension, the stage would be pT3b.", "extension", None),
    ],
)
def test_invasion(statement, key, expected):
    assert read_values(DIAGNOSIS + statement).get(key) == expected


@pytest.mark.parametrize(
    ("text", "expected_mm"),
    [
        ("Total thyroidectomy (right lobe 5.5 cm): papillary carcinoma, 1.7 cm.", 17),
        ("Papillary carcinoma (0.8 cm) arising within a 3.5 cm adenomatoid nodule.", 8),
        ("Papillary carcinoma, 0.9 cm, adjacent to a 4.1 cm follicular adenoma.", 9),
        ("Papillary carcinoma, 1.2 cm, in a lobe measuring 5.5 x 3 x 2 cm.", 12),
        ("Papillary carcinoma, two foci, 1.1 cm and 0.4 cm, situated 2.5 cm apart.", 11),
        ("Papillary carcinoma, 6 mm, and a 35 mm cystic level III lymph node.", 6),
        ("Right lobe, 5.5 x 3 x 2 cm, contains a 14 mm papillary carcinoma.", 14),
        ("A 40 mm adenomatoid nodule contains a 4 mm focus of papillary carcinoma.", 4),
        ("Papillary carcinoma, 12 mm, within a 30 mm cyst.", 12),
        ("Papillary carcinoma, 8 mm (25 mm on ultrasound).", 8),
        ("The tumor size was previously mistyped as 13 cm.\nPapillary carcinoma, 1.3 cm.", 13),
        ("NIFTP, 15 mm\nNodular follicular disease, largest nodule 28 mm", 15),
        ("There is a 21 mm tumour. The features are those of medullary carcinoma.", 21),
        ("Oncocytic carcinoma\nMaximum diameter (mm): 33", 33),
        (
            "Gross: There is a 3 cm nodule, and a 1.2 cm lesion.\n"
            "Diagnosis: Follicular adenoma. Papillary carcinoma.",
            None,
        ),
    ],
)
def test_tumour_size(text, expected_mm):
    assert read_values(f"Thyroid, lobectomy.\n{text}").get("tumour_size_mm") == expected_mm


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NIFTP. The follicles have nuclear features of papillary carcinoma.", "niftp"),
        ("NIFTP (noninvasive follicular variant of papillary thyroid carcinoma).", "niftp"),
        ("Noninvasive follicular variant of papillary thyroid carcinoma. Goitre.", "papillary"),
        ("Follicular adenoma. It lacks the nuclear features of papillary carcinoma.", "benign"),
        ("FT-UMP. The changes fall short of follicular carcinoma.", "uncertain-potential"),
        (
            "Papillary carcinoma. Poorly differentiated carcinoma component: not identified.",
            "papillary",
        ),
        ("NIFTP. With invasion, this would have been a papillary carcinoma.", "niftp"),
        ("WDT-UMP. Questionable invasion precludes a diagnosis of NIFTP.", "uncertain-potential"),
        ("FT-UMP. The invasion is insufficient for follicular carcinoma.", "uncertain-potential"),
        ("WDT-UMP. Neither NIFTP nor papillary carcinoma applies.", "uncertain-potential"),
        ("Hyalinizing trabecular tumor. Nodular hyperplasia.", None),
        ("Her sister had papillary thyroid cancer. Multinodular goitre.", "benign"),
        ("Outside diagnosis: Papillary carcinoma.\nConsultant's diagnosis: NIFTP.", "niftp"),
        ("Hx: Graves disease.\nGross: A scar.\nDx: Papillary microcarcinoma.", "papillary"),
        ("Gross: A white nodule.\nImpression: Medullary carcinoma.", "medullary"),
        ("Clinical: Papillary carcinoma?\nRight hemithyroidectomy.\nFollicular adenoma.", "benign"),
        (
            "Clinical: Goitre.\nLobectomy in 2019 for papillary carcinoma.\nDiagnosis: Goitre.",
            "benign",
        ),
    ],
)
def test_diagnosis(text, expected):
    assert read_values(f"Thyroid, lobectomy.\n{text}").get("histologic_type") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Histologic type: Papillary carcinoma\nVariant: Follicular", "follicular"),
        ("Histologic type: Papillary carcinoma\nSubtype: Tall cell", "tall-cell"),
        ("Papillary carcinoma.\nVariant, specify: Hobnail", "hobnail"),
        ("Papillary carcinoma.\nVariant: Solid", "solid"),
        ("Papillary carcinoma.\nTall cell variant: Not identified", "classical"),
        (
            "Papillary carcinoma, follicular subtype, 0.6 cm.\n"
            "Papillary carcinoma, classic subtype, 2.3 cm.",
            "classical",
        ),
        (
            "Papillary carcinoma, tall cell subtype, 0.6 cm.\n"
            "Papillary carcinoma, classic subtype, 2.3 cm.",
            "tall-cell",
        ),
        (
            "Tumor 1\nHistologic type: Papillary carcinoma, classic\n"
            "Tumor 2\nHistologic type: Papillary carcinoma, tall cell subtype",
            "tall-cell",
        ),
    ],
)
def test_variant(text, expected):
    assert read_values(f"Thyroid, lobectomy.\n{text}")["histologic_variant"] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Papillary carcinoma\nTumor focality: Multifocal\nTumor 1\nTumor site: Right lobe\n"
            "Tumor size: 0.6 cm\nTumor 2\nTumor site: Left lobe\nTumor size: 2.3 cm",
            ("left", "bilateral"),
        ),
        (
            "A. Right lobe:\n- Papillary carcinoma, 1.6 cm.\n"
            "B. Left lobe:\n- Papillary carcinoma, 1.2 cm.",
            ("bilateral", "bilateral"),
        ),
        ("Papillary carcinoma, left lobe.\nSingle or multiple: Single", ("left", "unifocal")),
        ("Papillary carcinoma, left lobe.\nSingle or multiple: Multiple", ("left", "multifocal")),
    ],
)
def test_site_and_focality(text, expected):
    values = read_values(text)
    assert (values["tumour_site"], values["focality"]) == expected


@pytest.mark.parametrize(
    ("statement", "key", "expected"),
    [
        ("Angioinvasion: present, 2 vessels.", "vascular_invasion", "1-3"),
        ("Angioinvasion: Yes\nNumber of vessels: 4 or more", "vascular_invasion", "extensive"),
        ("Angioinvasion: Yes\nNumber of vessels: Less than 4", "vascular_invasion", "1-3"),
        ("pT2, L0, V0, R0", "vascular_invasion", "absent"),
        ("The tumor contacts the inked surgical margin.", "margins", "R1"),
        ("The adenoma touches the inked margin.", "margins", None),
        ("Angioinvasion: Present\nNumber of foci of tumour: 2", "vascular_invasion", "present"),
        ("Limited to the organ.", "extension", "none"),
        ("Right laterocervical nodes: Metastasis in 7 of 18 nodes.", "n_category", "N1b"),
        ("Nodes: 3/4 positive\nLargest metastatic deposit (cm): 0.5", "node_size_mm", 5),
        ("A 1 mm focus of metastatic carcinoma in 1/4 lymph nodes.", "node_size_mm", 1),
        (
            "Lymph nodes: negative (0/4).\nADDENDUM 03/08/2024\nMetastasis in 1/4 lymph nodes.",
            "nodes_examined",
            4,
        ),
    ],
)
def test_checklist_answer(statement, key, expected):
    assert read_values(DIAGNOSIS + statement).get(key) == expected


@pytest.mark.parametrize(
    "heading",
    ["Clinical history: MNG\nSpecimen: Total thyroidectomy", "Thyroidectomy specimen (total)"],
)
def test_operation_in_the_heading(heading):
    assert read_values(f"{heading}\nDIAGNOSIS: Papillary carcinoma.")["operation"] == "total"
