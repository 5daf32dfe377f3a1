"""The check of an image's kind. `make image-kind` gives its cross-validated accuracy."""

import numpy as np
import pytest
import skimage.data

from thyroboard import cytology, histology, ultrasound
from thyroboard.cases.intake import read_item, run_items
from thyroboard.estimators.image_kind import classify_images
from thyroboard.histology.api import assess_slide
from thyroboard.histology.recipes.wang import CLASSES
from thyroboard.io.images import encode_png
from thyroboard.synthetic.histology import generate_type
from thyroboard.synthetic.ultrasound import Lesion, generate_scan


@pytest.mark.parametrize(
    ("pattern", "expected_role"),
    [
        ("histology/thyroid-tiles/images/*[02468].webp", "tumour"),
        ("histology/teaching-fields/*g", "tumour"),
        ("cytology/teaching-fields/*g", "smear"),
        ("cytology/thyroid-fields/images/*[01].jpg", "smear"),
        ("ultrasound/tn5000/images/*11.webp", "ultrasound"),
        ("ultrasound/dicom/*.dcm", "ultrasound"),
    ],
)
def test_intake_sorts_real_images(shared, pattern, expected_role):
    assert {read_item(p.read_bytes(), p.name).role for p in shared.glob(pattern)} == {expected_role}


@pytest.mark.parametrize("tissue_type", CLASSES)
def test_every_generated_tissue_type_is_a_section(tissue_type):
    assert classify_images([generate_type(tissue_type, seed=5)]) == "section"


def test_each_modality_declines_the_other_kinds(bland, smear):
    images = {
        histology: (bland.source.rgb, "a tissue section"),
        cytology: (smear.source.rgb[:500, :600], "a cytology smear"),
        ultrasound: (generate_scan(Lesion(seed=3))[0].rgb, "an ultrasound image"),
        None: (skimage.data.astronaut(), "something other"),
    }
    for modality in (histology, cytology, ultrasound):
        for owner, (rgb, description) in images.items():
            assessment = modality.assess(rgb)
            if owner is modality:
                assert assessment.status == "assessed"
            else:
                assert (assessment.status, assessment.predictions) == ("cannot_assess", [])
                assert f"looks like {description}" in assessment.reason


def test_the_user_can_overrule_it_and_the_record_says_so(bland):
    assessment = cytology.assess(bland.source, confirm_kind=True)
    assert assessment.status == "assessed"
    assert [correction.kind for correction in assessment.corrections] == ["kind-confirmation"]
    scan_on_white = 255 - np.asarray(generate_scan(Lesion())[0].rgb) // 3
    assert ultrasound.assess(scan_on_white).status == "cannot_assess"
    assert ultrasound.assess(
        scan_on_white, box=(150, 100, 350, 250), confirm_kind=True
    ).measurements


def test_a_role_chosen_at_intake_overrules_it(bland):
    item = read_item(encode_png(bland.source.rgb, 0.25), "field.png")
    (packed,) = run_items([type(item)(item.content, "smear")], "he", None)
    assert packed.result.study.assessment.status == "assessed"


def test_a_section_slide_is_not_read_as_a_smear(example_slide):
    assert assess_slide(example_slide, tiles=2).status == "assessed"
    assert "looks like a tissue section" in cytology.assess_slide(example_slide, tiles=2).reason
