"""Indirect denials, and mentions that are not observations of this aspirate."""

import pytest

from tests.reports.test_reading import format_findings, read, summarize_results


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No follicular cell shows grooves.", "+follicular_cells -grooves"),
        ("No follicular cells with grooves are seen.", "+follicular_cells -grooves"),
        ("No colloid with many macrophages.", "-colloid +macrophages"),
        ("Many cells have grooves, none has an inclusion.", "+grooves -pseudoinclusions"),
        ("None of the following is identified: papillae, grooves.", "-papillae -grooves"),
        ("The following are identified: papillae, grooves.", "+papillae +grooves"),
        (
            "Grooves are seen but inclusions are not. Sheets are seen.",
            "+grooves -pseudoinclusions +sheets",
        ),
        ("I looked for grooves and did not find any. Sheets are seen.", "-grooves +sheets"),
        ("A search for grooves revealed two.", "+grooves"),
        ("We have not identified papillae or grooves.", "-papillae -grooves"),
        ("Papillae not identified grooves present.", "-papillae +grooves"),
        ("Grooves, which would be required for the diagnosis, are not seen.", "-grooves"),
        ("Grooves, which are typically seen in PTC, are absent.", "-grooves"),
        ("Grooves, although rare, are present.", "+grooves"),
        ("Grooves as well as papillae are not seen.", "-grooves -papillae"),
        ("Grooves are absent, and so are papillae.", "-grooves -papillae"),
        ("Grooves are absent. So are inclusions.", "-grooves -pseudoinclusions"),
        ("Grooves are not seen; so are papillae.", "-grooves -papillae"),
        ("Colloid is absent. As are papillae and grooves.", "-colloid -papillae -grooves"),
        ("Grooves are present. So are inclusions.", "+grooves +pseudoinclusions"),
        ("Colloid is absent. As is typical, grooves are present.", "-colloid +grooves"),
        ("Absent grooves, inclusions and papillae.", "-grooves -pseudoinclusions -papillae"),
        ("Absent nuclear grooves and psammoma bodies.", "-grooves -psammoma_bodies"),
        ("Absent colloid, grooves and papillae.", "-colloid +grooves +papillae"),
        ("Absent papillae, many grooves.", "-papillae +grooves"),
        ("Scant follicular cells and abundant colloid.", "+follicular_cells +abundant_colloid"),
        ("Abundant macrophages and scant colloid.", "+macrophages +scant_colloid"),
        ("Scant lymphocytes and thick colloid.", "+lymphocytes +dense_colloid"),
        ("Scant, thick colloid.", "+scant_colloid +dense_colloid"),
        ("Colloid is present in abundance.", "+abundant_colloid"),
        ("Grooves? No. Papillae? Yes.", "-grooves +papillae"),
        ("Grooves, the hallmark of PTC, are absent.", "-grooves"),
        ("Grooves could not be convincingly demonstrated.", "-grooves"),
        ("Grooves are convincingly demonstrated.", "+grooves"),
        ("Nuclei lacking grooves and inclusions.", "-grooves -pseudoinclusions"),
        ("Notably absent are papillae and grooves.", "-papillae -grooves"),
        ("Papillae are absent from the smears but present in the block.", "+papillae"),
        ("Papillae are absent but grooves are present in the block.", "-papillae +grooves"),
        ("There is no shortage of grooves.", "+grooves"),
        ("Grooves are considered reactive.", "+grooves +reactive_change"),
        ("Papillae were considered.", "?papillae"),
        ("Grooves of uncertain significance.", "+grooves"),
        ("It is unclear whether these are psammoma bodies.", "?psammoma_bodies"),
        ("Drying precludes assessment of grooves and papillae.", "?grooves ?papillae"),
        ("Grooves and papillae are present and absent, respectively.", "?grooves ?papillae"),
    ],
)
def test_indirect_denial_or_doubt(text, expected):
    assert format_findings(read(text)) == set(expected.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("If grooves were present, this would be suspicious.", ""),
        ("Had grooves been present, it would be suspicious.", ""),
        ("Sheets are seen; repeat if grooves appear.", "+sheets"),
        ("The cells, if well preserved, show grooves.", "+grooves"),
        ("Papillary carcinoma would show grooves and papillae.", ""),
        ("There are grooves that would warrant a repeat.", "+grooves"),
        ("Colloid mimics psammoma bodies.", "+colloid"),
        ("Psammoma-like concretions, but no true psammoma bodies.", "-psammoma_bodies"),
        ("Possible psammoma bodies. No psammoma bodies in the block.", "?psammoma_bodies"),
        ("There are nuclear holes due to drying artefact.", ""),
        ("Artefactual grooves are seen.", ""),
        ("Grooves are seen despite drying artefact.", "+grooves"),
        ("Microfollicles are distorted by clot artefact.", "+microfollicles"),
        ("Her mother's tumour had psammoma bodies.", ""),
        ("The previously described grooves are not seen.", "-grooves"),
        ("It previously showed grooves.", ""),
    ],
)
def test_only_observations_are_findings(text, expected):
    assert format_findings(read(text)) == set(expected.split())


@pytest.mark.parametrize(
    "text",
    [
        "Diagnosis: Bethesda III.\nThere are grooves.",
        "Diagnosis: Bethesda III, with grooves.",
        "Specimen: Thyroid FNA.\nThere are grooves.\nDiagnosis: Bethesda III.",
        "Procedure: FNA.\nM/E: Grooves.\nImp: Bethesda III.",
        "History: Nodule.\nReport: Grooves. Bethesda III.",
        "Hx: Nodule.\nThe direct smears are notable for grooves.\nDiagnosis: Bethesda III.",
        "Hx: Nodule.\nThyroid, right, FNA: Bethesda III.\nGrooves.",
        "Thyroid FNA. Grooves are seen, and a repeat is recommended. Bethesda III.",
        "Diagnosis: Bethesda III.\nNote: Nuclei are often grooved.",
        "Thyroid FNA period Grooves comma rare period Bethesda category three period",
        # The other finding of each report is not an observation.
        "Hx: Nodule.\nThyroid FNA in 2020: papillae, Bethesda V.\n\nGrooves. Bethesda III.",
        "Diagnosis: Bethesda III. Grooves.\nPerformed at Acme Pathology, Inc.",
        "Gross: Colloid.\nGrooves.\nDiagnosis: Bethesda III.",
        "ROSE: Papillae.\nDiagnosis: Bethesda III. Grooves.",
        "Diagnosis: Bethesda III. Grooves. NIFTP lacks papillae.",
        "Diagnosis: Bethesda III. Grooves.\nNote: Papillae are often seen in PTC.",
        "Microscopy: Grooves.\nAbout this result: Papillae are one sign.\nDiagnosis: Bethesda III.",
    ],
)
def test_description_under_another_heading(text):
    assert summarize_results(text) == [(3, {"+grooves"})]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Sheets with grooves.", {"+sheets", "+grooves"}),
        ("A biopsy showed sheets with grooves.", set()),
        ("Prior FNA:\nSheets with grooves.", set()),
    ],
)
def test_history_ends_at_a_description(line, expected):
    assert summarize_results(f"History: Nodule.\n{line}\nDx: Bethesda III.") == [(3, expected)]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("Bethesda category four.", 4),
        ("Benign. The Bethesda six-tier system is used.", 2),
        ("Bethesda IIIa.", 3),
        ("Bethesda IV/VI.", 4),
        ("Bethesda V/VI.", None),
        ("Previous diagnosis: Bethesda III.\nAmended diagnosis: Bethesda VI.", 6),
        ("Diagnosis: Bethesda III.\nAmended diagnosis: Bethesda V.", 5),
        ("Submitting diagnosis: Bethesda V.\nOur interpretation: Bethesda II.", 2),
        ("The diagnosis is changed from Bethesda II to Bethesda V.", 5),
        ("Diagnosis: Bethesda III.\nAddendum: This is revised to Bethesda V.", 5),
        ("Diagnosis: Bethesda III.\nAddendum: Consensus opinion, Bethesda V.", None),
        ("Diagnosis: Bethesda III.\nComment: It may be upgraded to Bethesda V.", 3),
        ("Diagnosis: Bethesda III.\nComment: Many cases are reclassified as Bethesda II.", 3),
        ("Originally reported as Bethesda II. I would call this Bethesda IV.", 4),
        ("Repeat FNA after a Bethesda I result. Diagnosis: Benign.", 2),
        ("Repeat FNA for thyroid nodule - Bethesda II.", 2),
        ("Pass 1: nondiagnostic. Benign (Bethesda II).", 2),
        ("The mother had papillary carcinoma. Benign.", 2),
        ("Bethesda III. If the repeat is Bethesda IV, consider lobectomy.", 3),
        ("The findings are not enough for category IV. Bethesda III.", 3),
        ("Insufficient for a diagnosis - Bethesda I.", 1),
        ("No atypia in keeping with a Bethesda II lesion.", 2),
        ("Bethesda III. Bethesda V is not justified.", 3),
        ("Diagnosis: Bethesda IV. About 30% are malignant.", 4),
        ("Diagnosis: Bethesda II. Reflex testing applies to Bethesda III results.", 2),
        ("Diagnosis: Bethesda II. Bethesda IV (risk 30%).", None),
        ("AUS. Most of the sample appears benign.", 3),
    ],
)
def test_category_among_other_mentions(text, number):
    assert [category for category, _ in summarize_results(f"Thyroid FNA.\n{text}")] == [number]


def test_tumour_type_is_not_a_finding():
    assert summarize_results("Thyroid FNA.\nDiagnosis: Malignant, papillary.") == [(6, set())]


def test_either_specimen_applies_to_both():
    text = "A. Right thyroid: Bethesda V.\nB. Left: Bethesda II.\nNo papillae in either specimen."
    assert summarize_results(text) == [(5, {"-papillae"}), (2, {"-papillae"})]


def test_metastasis_is_not_a_second_specimen():
    text = "Thyroid, right, FNA: Bethesda VI. Metastatic renal cell carcinoma. No papillae."
    assert summarize_results(text) == [(6, {"-papillae"})]
