import csv
import re
import unicodedata

import pytest

from tests.cases.identifiers import (
    BARE_LAYOUTS,
    CLINICAL_SENTENCES,
    LABELLED_LAYOUTS,
    SECOND_LABELLED_LAYOUTS,
    IdentifierGenerator,
    split_words,
)
from thyroboard.cases.deidentification.text import MASK, find_identifiers, mask_text
from thyroboard.synthetic.reports import EXAMPLES


@pytest.mark.parametrize(
    "marked_text",
    [
        "Patient Name: «O'BRIEN», «Mary-Jo»  Age: 54\n«O'Brien» has a nodule.",
        "PATIENT: «doe», «jane» DOB: «1/2/60» MRN# «12 345 678»",
        "Name\t«Ελένη Παππά»\nNHS No: «943 476 5919»",
        "Họ và tên: «Trần Văn Đức»\nNăm sinh: «1964»",
        "Mrs «Okafor» was seen by Dr. «A». «Weiß» on «3 March 2024».",
        "Born «March 3rd, 1971». Accession «C24-01234»; «a@b.org»",
        "Name | «Li Na» | Date of birth | «1971-03-04» |",
        "Surname:\n«Small»\nDiagnosis: Small cyst.",
        "patient name: «peri sarıgül»\nSpecimen name: Thyroid",
        "Patient name:\nClinical history: goitre",
        "Seen by Dr «van der Berg». Papillary carcinoma. Papillary fragments.",
        "Patient: «Yuki Hashimoto». «Hashimoto» has Hashimoto thyroiditis.",
        "Patient: «Jane Example».",
        "Patient: «Jane Mary Table»\nThe table is an example.",
        "Patient: «Jane» «Q». «Coffee» Age: 54",
        "PATIENT: «JANE EXAMPLE»",
        "Patient: «Example», «Jane»",
        "Name: «Doe», «Example»",
        "Patient: «Example Jane»",
        "PATIENT: «COFFEE MARK» DOB: «1/2/60»",
        "Patient: «Needle Mary-Jo»\nThyroid FNA",
        "Patient: «Table Li»",
        "Patient: «Small» «J».",
        "Surgeon: «Gross Peter»",
        "Patient: Female «Jane Doe»",
        "Patient: Benign Hashimoto thyroiditis",
        "Patient: «Jane Mary Example» DOB: «1/2/60»",
        "Patient: «Jane Mary Example» 54y",
        "Mrs «Jane Example» reports pain. Dr «Omar Coffee» Pathology",
        "Patient: «Jane Doe» Dissection of the neck",
        "Name: «Jane Window» Sex: F",
        "Mrs «Jane Example» was seen by Dr «Omar Needle».",
        "Patient: «Jane Example» Thyroid nodule, solid.",
        "Patient: «Jane Doe» Female, 54. Dr «Okafor» Pathology",
        "Patient: «Jane Doe» Benign.",
        "Patient: «Jane Doe» Size 12 mm",
        "Patient: «Jane Doe» Clinical History: goitre",
        "Seen by Dr «Okafor» Needle biopsy advised",
        "Mr «White» has a white nodule. «White» agreed.",
        "discussed with «nguyen» and «john smith»",
        "«Nguyễn Văn An» and «NGUYEN», «Đỗ Thị Lan»",
        unicodedata.normalize("NFD", "Seen with «Zoë Müller» today"),
        "姓名：«张伟»\n«张伟»的甲状腺结节需要手术治疗",
        "MRN: «AB123». Filed under «ab123». Call «(555) 201-3344».",
        "Address: «4 Mill Road, Leeds LS1 4AB»\nSolid nodule.",
        "See Yang and Demirci 2003. «Landis» and her husband agree.",
        "Best for this patient: lobectomy. Re: completion thyroidectomy",
        "The patient has a 1.2 x 0.8 x 3.4 cm nodule, TR4; BRAF V600E. Risk 5-15% (Bethesda 2023).",
        "Orphan Annie nuclei; Berry's ligament; de Quervain thyroiditis; May-Grünwald-Giemsa stain",
        "pT1b N0, Ki-67 3%, CK19+, TTF-1+, NM_004333.4:c.1799T>A, TSH 0.01 mIU/L, 100-2000 cells",
        "Patient: 45-year-old woman. On Lenvatinib and Levothyroxine. Refer to Endocrinology.",
        *(example.content for example in EXAMPLES.values()),
    ],
)
def test_exactly_the_marked_text_is_masked(marked_text):
    expected = re.sub("«(.*?)»", lambda match: re.sub(r"\S", MASK, match[1]), marked_text)
    assert mask_text(re.sub("[«»]", "", marked_text)) == expected


def test_an_added_name_is_masked_in_any_case_and_spelling():
    identifiers = find_identifiers([], added_names=["Zoë Lobe", "K-17"])
    assert mask_text("zoe LOBE, bed K-17, K-170", identifiers) == "███ ████, bed ████, K-170"


@pytest.mark.parametrize("layouts", [LABELLED_LAYOUTS, SECOND_LABELLED_LAYOUTS, BARE_LAYOUTS])
def test_invented_people_are_masked_between_clinical_sentences(layouts):
    generator = IdentifierGenerator(seed=4)
    leak_count = word_count = surviving_count = 0
    for layout in layouts * 100:
        text, identifying_words = generator.fill_layout(layout)
        before, after = generator.random.sample(CLINICAL_SENTENCES, 2)
        masked = mask_text(f"{before}\n{text}\n{after}")
        leak_count += bool(identifying_words & set(split_words(masked[len(before) : -len(after)])))
        word_count += len(split_words(f"{before} {after}"))
        surviving_count += len(split_words(f"{masked[: len(before)]} {masked[-len(after) :]}"))
    print(f"{leak_count} of {len(layouts) * 100} leak; {surviving_count / word_count:.2%} survive")
    assert leak_count <= len(layouts)  # 1%
    assert surviving_count / word_count > 0.99


def test_real_reports_keep_their_words(shared):
    with (shared / "reports/tcga-thca/reports.csv").open(encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    masked_flags = []
    for text in texts[1::2]:  # the other half was used to write the word lists
        masked = mask_text(text)
        words = re.finditer(r"[^\W\d_]{3,}", text)
        masked_flags += [MASK in masked[word.start() : word.end()] for word in words]
    print(f"{sum(masked_flags)} of {len(masked_flags)} words are masked")
    assert sum(masked_flags) / len(masked_flags) < 0.01
