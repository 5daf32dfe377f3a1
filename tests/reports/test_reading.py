import textwrap

import pytest

from thyroboard import reports
from thyroboard.errors import InputError
from thyroboard.nlp.lexicon import load_lexicon
from thyroboard.reports.analysis import MALEKI_TABLES
from thyroboard.reports.findings import merge_mentions
from thyroboard.reports.mentions import read_sentences
from thyroboard.synthetic.reports import EXAMPLES

SIGNS = {"present": "+", "absent": "-", "uncertain": "?"}


def format_findings(findings):
    return {SIGNS[finding.state] + finding.name for finding in findings}


def read(text):
    return merge_mentions(read_sentences(text, load_lexicon()), {})


def summarize_results(text):
    return [(a.measurements["bethesda"], format_findings(a.findings)) for a in reports.assess(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No grooves, inclusions or papillae.", "-grooves -pseudoinclusions -papillae"),
        ("Grooves but no pseudoinclusions.", "+grooves -pseudoinclusions"),
        ("Pseudoinclusions are not identified.", "-pseudoinclusions"),
        (
            "Pseudoinclusions: absent\nGrooves: present\nPapillae: no\nSheets: yes",
            "-pseudoinclusions +grooves -papillae +sheets",
        ),
        ("A pseudoinclusion cannot be excluded.", "?pseudoinclusions"),
        ("Not only grooves but also INCIs are seen.", "+grooves +pseudoinclusions"),
        ("Grooves, inclusions and papillae are absent.", "-grooves -pseudoinclusions -papillae"),
        (
            "Grooves are present, and pseudoinclusions and papillae are not seen.",
            "+grooves -pseudoinclusions -papillae",
        ),
        (
            "The cells show grooves and overlap, and inclusions are absent.",
            "+grooves +overlap -pseudoinclusions",
        ),
        ("Nuclei with grooves or inclusions are not seen.", "-grooves -pseudoinclusions"),
        ("The nuclei lack inclusions and show grooves.", "-pseudoinclusions +grooves"),
        ("No papillae, rare grooves.", "-papillae +grooves"),
        ("No colloid, macrophages present.", "-colloid +macrophages"),
        ("Sheets, papillae absent.", "+sheets -papillae"),
        ("Neither grooves nor nuclear holes are seen.", "-grooves -pseudoinclusions"),
        (
            "Sheets without atypia in a background of abundant colloid.",
            "+sheets -atypia +abundant_colloid",
        ),
        ("Possible inclusions and many grooves.", "?pseudoinclusions +grooves"),
        ("No papillae, possible inclusions.", "-papillae ?pseudoinclusions"),
        ("Non-overlapping nuclei in sheets.", "-overlap +sheets"),
        (
            "Negative for:\n- grooves\n- inclusions\nSheets are seen.",
            "-grooves -pseudoinclusions +sheets",
        ),
        ("No papillae\nGrooves\nAbundant colloid", "-papillae +grooves +abundant_colloid"),
        ("Papillary carcinoma. Papillary-like nuclear features. The thyroid is enlarged.", ""),
        ("Enlarged thyroid in the tracheo-oesophageal groove.", ""),
        (
            "The nuclei are enlarged, oval and pale, with irregular contours.",
            "+nuclear_enlargement +nuclear_elongation +pale_chromatin +irregular_contours",
        ),
        (
            "The nuclei are not enlarged and the chromatin is fine.",
            "-nuclear_enlargement +pale_chromatin",
        ),
        ("Large cells with round nuclei and abundant pale cytoplasm.", ""),
        (
            "Enlarged, overlapping nuclei with prominent nucleoli.",
            "+nuclear_enlargement +overlap +prominent_nucleoli",
        ),
        ("Colloid is scant and nucleoli are seen.", "+scant_colloid +nucleoli"),
        (
            "Orphan Annie and coffee-bean nuclei, Hürthle cells, moulding.",
            "+pale_chromatin +grooves +oncocytes +moulding",
        ),
        (
            "Psammomatous calcifications and pseudo-\ninclusions.",
            "+psammoma_bodies +pseudoinclusions",
        ),
        ("Rare grooves. Most cells have no grooves.", "+grooves"),
    ],
)
def test_findings_and_scope(text, expected):
    assert (
        format_findings(read(text)) == format_findings(read(text.upper())) == set(expected.split())
    )


def test_quantities_spans_and_cues():
    text = "Rare grooves, focal overlap; sheets are frequent. No İ papillae."
    grooves, overlap, sheets, papillae = read(text)
    assert [finding.quantity for finding in (grooves, overlap, sheets, papillae)] == [
        "rare",
        "focal",
        "frequent",
        None,
    ]
    assert [text[slice(*span)] for span in papillae.spans + papillae.cues] == ["papillae", "No"]


def test_every_phrase_of_the_paper_falls_in_its_category():
    categories = MALEKI_TABLES["categories"]
    assert (len(categories), sum(len(row["phrases"]) for row in categories.values())) == (32, 59)
    for row in categories.values():
        for phrase in set(row["phrases"]) - {"focal"}:
            (finding,) = read(f"The nuclei are {phrase}.")
            assert finding.name in row["findings"]


@pytest.mark.parametrize("width", [28, 40, 64, 80])
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize("example", EXAMPLES)
def test_wrapping_and_capitals_change_nothing(example, case, width):
    text = EXAMPLES[example].content
    wrapped = "\r\n".join(
        line for paragraph in text.split("\n") for line in textwrap.wrap(paragraph, width) or [""]
    )
    assert summarize_results(case(wrapped)) == summarize_results(text)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("Diagnosis: Suspicious for a follicular neoplasm.", 4),
        ("Diagnosis: Suspicious for papillary thyroid carcinoma.", 5),
        ("Thyroid FNA. Interpretation: FLUS.", 3),
        ("Thyroid FNA. Bethesda category: 2", 2),
        ("Thyroid, FNA: Unsatisfactory.", 1),
        ("Thyroid FNA. Diagnosis: Negative for malignant cells.", 2),
        ("Thyroid FNA. Diagnosis: No malignant cells. Colloid nodule.", 2),
        ("Prior FNA was Bethesda III. Diagnosis: Bethesda II.", 2),
        ("Diagnosis: Bethesda V (Bethesda III on the previous FNA).", 5),
        ("History: Bethesda IV in 2025.\nMicroscopy: Colloid and macrophages.", None),
        ("Diagnosis: AUS; a follicular neoplasm cannot be excluded.", 3),
        ("Diagnosis: Bethesda III.\nComment: Bethesda IV was considered.", 3),
        ("Benign follicular cells and colloid.", None),
        ("Diagnosis: Bethesda III or Bethesda IV.", None),
        ("Diagnosis: Bethesda III/IV.", None),
    ],
)
def test_bethesda(text, number):
    (assessment,) = reports.assess(text)
    assert (assessment.status, assessment.measurements["bethesda"]) == ("assessed", number)


@pytest.mark.parametrize(
    "text",
    [
        "A. Right lobe\nMicroscopy: Grooves.\nDiagnosis: Bethesda V.\n\nB. Left "
        "lobe\nMicroscopy: No grooves.\nDiagnosis: Bethesda II.",
        "Diagnosis:\n1. Thyroid, right: Bethesda V\n2. Thyroid, left: Bethesda "
        "II\nMicroscopy:\n1. Grooves.\n2. No grooves.",
        "Right nodule: grooves. Bethesda V. Left nodule: no grooves. Bethesda II.",
        "Diagnosis: A. Right: Bethesda V. B. Left: Bethesda II.\nMicroscopy: The right "
        "nodule shows grooves. Smears from the left show no grooves.",
    ],
)
def test_nodules_are_never_blended(text):
    assert summarize_results(text) == [(5, {"+grooves"}), (2, {"-grooves"})]


def test_a_description_that_names_no_nodule_is_not_given_to_both():
    text = "Diagnosis:\nA. Right: Bethesda V\nB. Left: Bethesda III\nMicroscopy: {} grooves."
    assert summarize_results(text.format("Smears show")) == [(5, set()), (3, set())]
    assert summarize_results(text.format("Both show")) == [(5, {"+grooves"}), (3, {"+grooves"})]


def test_a_numbered_list_of_findings_is_one_nodule():
    assert summarize_results("Thyroid FNA.\nMicroscopy:\n1. Sheets\n2. No grooves") == [
        (None, {"+sheets", "-grooves"})
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("  ", "no text"),
        ("Please send me the requisition sheet by Friday.", "not read as thyroid"),
        (
            "Breast FNA: sheets of ductal cells with atypia and prominent nucleoli.",
            "not read as thyroid",
        ),
        (
            "Cervical smear. Bethesda: NILM. Sheets of squamous metaplastic cells.",
            "not read as thyroid",
        ),
        (
            "Thyroid ultrasound: a hypoechoic nodule with microcalcifications, TI-RADS 5.",
            "not read as thyroid",
        ),
        (
            "PAAF de tiroides: células foliculares con hendiduras y sin pseudoinclusiones. "
            "Bethesda V.",
            "English",
        ),
        ("Пункция щитовидной железы: фолликулярные клетки, Bethesda II", "English"),
    ],
)
def test_cannot_assess(text, words):
    (assessment,) = reports.assess(text)
    assert (assessment.status, assessment.predictions) == ("cannot_assess", [])
    assert words in assessment.reason


def test_a_laboratory_extends_the_lexicon(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    (tmp_path / "lexicon.toml").write_text(
        '[findings.grooves]\nphrases = ["furrow(s|)"]\n[findings.swirls]\nphrases = ["swirls"]'
    )
    assert format_findings(read("Swirls, but no furrows.")) == {"+swirls", "-grooves"}
    for content, message in [
        ('[findings.grooves]\nphrase = ["x"]', "keys there are: title, phrases"),
        ("[findings", "cannot be read"),
        ('look_alikes = "x"', "list"),
    ]:
        (tmp_path / "lexicon.toml").write_text(content)
        with pytest.raises(InputError, match=message):
            reports.assess("grooves")
