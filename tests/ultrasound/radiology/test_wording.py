"""Short texts for each rule of the radiology reader, with texts on which it must not fire."""

import pytest

from thyroboard.ultrasound.radiology.parsing import parse_radiology_report

LEFT_NODULE = "Left 16 mm solid nodule. "


def list_nodules(text):
    """Return each nodule's side, largest diameter and descriptors, separated by spaces."""
    summaries = []
    for nodule in parse_radiology_report(text).nodules:
        size = nodule.size and f"{max(nodule.size.value):g}"
        values = [stated.value for group in nodule.descriptors.values() for stated in group]
        summaries.append(" ".join(filter(None, [nodule.location.side, size, *values])))
    return summaries


@pytest.mark.parametrize(
    ("text", "expected_earlier_mm"),
    [
        ("The left nodule measured 7 mm at baseline; today it is 16 mm.", [7]),
        ("Left nodule, 12 mm two years ago, is 16 mm today.", [12]),
        ("The known 12 mm left nodule now measures 16 mm.", [12]),
        ("The left nodule measured 12 mm. Today it measures 16 mm.", [12]),
        ("Left nodule 16 mm (prev. 14 mm).", [14]),
        ("Left nodule 1.6 L x 1.5 W x 1.2 H cm.", []),
        ("Left nodule 2023: 12 mm; 2024: 14 mm; today: 16 mm.", [12, 14]),
        ("The outside report described a 19 mm solid left nodule. This measures 16 mm.", [19]),
        ("The prior scan showed a 12 mm left nodule, which has grown to 16 mm.", [12]),
        ("CT showed a 2 cm left nodule. On ultrasound this measures 16 mm.", []),
        ("The 2 cm left nodule seen on CT measures 16 mm.", []),
        ("The 3 cm palpable lump corresponds to a 16 mm left nodule.", []),
        ("The left nodule has increased by 4 mm to 16 mm.", []),
        ("A nodule was detected in the left lobe, size about 16 mm.", []),
        ("A nodule was found in the left lobe. Its size was 16 mm.", []),
        ("Arising from the left lobe, a 16 mm nodule.", []),
        ("The left nodule measures up to 16 mm.", []),
        ("The left lobe is enlarged to 62 mm by a 16 mm nodule.", []),
        ("Left nodule AP 9 mm, TR 12 mm, CC 16 mm.", []),
        ("Left nodule, 9 x 12 mm, with a length of 16 mm.", []),
    ],
)
def test_current_size_is_selected(text, expected_earlier_mm):
    assert list_nodules(text) == ["left 16"]
    (nodule,) = parse_radiology_report(text).nodules
    assert [max(size.diameters_mm) for size in nodule.earlier_sizes] == expected_earlier_mm


@pytest.mark.parametrize(
    "ending",
    [
        "The solid portion, which measures 12 mm, is vascular.",
        "A 25 gauge 38 mm needle was used to sample the nodule.",
        "Skin to nodule distance is 11 mm.",
        "After aspiration the nodule measures 9 mm.",
        "The threshold for biopsy of a TR4 nodule is 15 mm.",
        "The 8 mm right nodule questioned on the outside study is not reproduced.",
        "The 9 mm right nodule seen on CT has no sonographic correlate.",
        "There is a 3 cm hypoechoic area in the right upper pole. This is not a nodule.",
        "There is a 14 mm nodule behind the right lobe. This is likely a parathyroid adenoma.",
        "There is a left level IV lymph node. It measures 14 mm and is cystic.",
        "Right 5 mm cyst: resolved.",
        "It was reported as hypoechoic at the outside hospital.",
        "The surrounding tissue is hypoechoic.",
        "Elsewhere there are scattered microcalcifications.",
        "Rescan if it becomes hypoechoic.",
        "Points: anechoic 0, isoechoic 1, hypoechoic 2, very hypoechoic 3.",
        "This is not a parathyroid adenoma.",
        "It is separate from the thyroid capsule.",
        "A second nodule is not identified.",
        "\nDiagnosis: A solid nodule in the left lobe.",
        "\nFINAL IMPRESSION\n1. A solid left nodule.",
        "\nInterpretation - A solid left nodule.",
        "In summary, there is a solid nodule in the left lobe.",
        "The right lobe is normal.\nVerdict: Benign solid nodule.",
        "\nVerdict: A 1.6 cm solid nodule in the left lobe.",
    ],
)
def test_statement_adds_no_nodule_and_no_descriptor(ending):
    assert list_nodules(LEFT_NODULE + ending) == ["left 16 solid"]


@pytest.mark.parametrize(
    "text",
    [
        "A 16 mm solid left nodule was not seen on the prior study.",
        "A 16 mm solid left nodule lies near the submandibular gland.",
        "A 16 mm solid left nodule, with no parathyroid adenoma seen.",
        "A 16 mm solid left lesion, which is not a pseudonodule.",
        "A 16 mm solid node in the left lobe of the thyroid.",
        "Left 16 mm nodule. Solid, no lymphadenopathy.",
        "Left 16 mm nodule. The trachea is midline. The nodule is solid.",
        "Left 16 mm nodule. It displaces the trachea to the right. It is solid.",
        "There was a 16 mm left nodule. It was solid.",
        "The right lobe is normal but the left contains a 16 mm solid nodule.",
        "The right lobe is normal. On the opposite side is a 16 mm solid nodule.",
        "Hx: 2 cm right nodule.\nLeft 16 mm solid nodule.",
        "Diagnosis: 3 cm right nodule\nFindings: Left 16 mm solid nodule.",
        "Indication: Lump. Within the left lobe is a 16 mm solid nodule.",
        "right lobe 4 cm period the left nodule is 16 mm comma solid period",
    ],
)
def test_nodule_is_read(text):
    assert list_nodules(text) == ["left 16 solid"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "The one on the right is 18 mm and the one on the left 27 mm. Both are solid.",
            ["right 18 solid", "left 27 solid"],
        ),
        (
            "Right 18 mm nodule and left 27 mm nodule. They are solid.",
            ["right 18 solid", "left 27 solid"],
        ),
        (
            "Right 18 mm nodule and left 27 mm nodule. The larger is solid. The smaller is cystic.",
            ["right 18 cystic", "left 27 solid"],
        ),
        (
            "Right 18 mm nodule and left 27 mm nodule. The former is solid. The latter is cystic.",
            ["right 18 solid", "left 27 cystic"],
        ),
        ("Two left cysts measuring 4 and 6 mm.", ["left 4 cystic", "left 6 cystic"]),
        ("Left 16 mm solid nodule with an adjacent 6 mm cyst.", ["left 16 solid", "left 6 cystic"]),
        ("Left 9 mm cyst. There is also a 9 mm left cyst.", ["left 9 cystic"] * 2),
        ("Left 16 mm nodule. There are other tiny nodules. They are cystic.", ["left 16"]),
        ("Indication: lump on CT.\nA 16 mm hypoechoic left nodule.", ["left 16 hypoechoic"]),
        ("CT chest\nA 16 mm solid nodule in the left upper lobe.", []),
        ("The right lobe is absent. There is a 16 mm nodule.", ["16"]),
    ],
)
def test_statements_are_attributed(text, expected):
    assert list_nodules(text) == expected


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("almost completely solid, with a cystic space", "solid"),
        ("solid with minimal cystic change", "solid"),
        ("solid with cystic change", "mixed"),
        ("cystic with a mural nodule", "mixed"),
        ("cystic with a solid hypoechoic mural component", "mixed hypoechoic"),
        ("cystic with no solid component", "cystic"),
        ("50% cystic", "mixed"),
        ("isoechoic with small hypoechoic areas", "isoechoic"),
        ("isoechoic with a hypoechoic peripheral halo", "isoechoic"),
        ("darker than the surrounding thyroid", "hypoechoic"),
        ("less echogenic than the strap muscles", "very-hypoechoic"),
        ("isoechoic to muscle", ""),
        ("W>T", "wider-than-tall"),
        ("AP/T ratio >1", "taller-than-wide"),
        ("height greater than width", "taller-than-wide"),
        ("previously described as taller than wide", ""),
        ("with a smooth halo-defined margin", "smooth"),
        ("with a smooth halo", ""),
        ("with unclear margins", "ill-defined"),
        ("with micro- and macrocalcifications", "punctate macrocalcification"),
        ("with calcification along its rim", "rim"),
        ("tiny bright foci with large comet tails", "comet-tail"),
        ("negative for microcalcification, irregular margin, ETE", "none"),
        ("no halo, irregular margin", "irregular"),
        ("which lies deep in the lobe and which has no\nmicrocalcifications", "none"),
    ],
)
def test_descriptor_is_read(description, expected):
    assert list_nodules(f"Left 16 mm nodule, {description}.") == [f"left 16 {expected}".strip()]


@pytest.mark.parametrize(
    ("addendum", "expected"),
    [
        ("Correction: the nodule measures 21 mm.", ["left 21 solid"]),
        ("Addendum: 16 mm should read 21 mm.", ["left 21 solid"]),
        ("Addendum: The nodule is in the right lobe, not the left.", ["right 16 solid"]),
        ("Correction: The nodule is cystic, not solid.", ["left 16 cystic"]),
        ("Correction: A 5 mm right cyst was omitted.", ["left 16 solid", "right 5 cystic"]),
        ("Addendum: The nodule measured 9 mm in 2021.", ["left 16 solid"]),
    ],
)
def test_correction_replaces_a_value(addendum, expected):
    assert list_nodules(f"{LEFT_NODULE}\nImpression: Benign.\n{addendum}") == expected


def test_correction_that_identifies_no_nodule_is_ignored():
    text = f"{LEFT_NODULE}Right 5 mm cyst.\nCorrection: the nodule measures 21 mm."
    assert list_nodules(text) == ["left 16 solid", "right 5 cystic"]


@pytest.mark.parametrize(
    ("advice", "expected"),
    [
        ("Recommend FNA, if not previously performed.", "fna"),
        ("Recommend FNA if not already performed.", "fna"),
        ("If not previously performed, FNA is recommended.", "fna"),
        ("FNA recommended: Yes", "fna"),
        ("FNA recommended: No", "none"),
        ("Biopsy indicated? No", "none"),
        ("Follow-up recommended: No", "none"),
        ("FNA recommended: No\nFollow-up recommended: Yes", "follow-up"),
    ],
)
def test_recommendation_is_read(advice, expected):
    (nodule,) = parse_radiology_report(f"{LEFT_NODULE}\n{advice}").nodules
    assert nodule.recommendation.value == expected


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("TI-RADS score: 5\nTI-RADS level: TR4", (4, 5)),
        ("TI-RADS score: 6\nTI-RADS category: TR4", (4, 6)),
        ("TR5 (>/= 7 points).", (5, None)),
        ("TR5 (≥ 7 points).", (5, None)),
        ("TR5 (7 points).", (5, 7)),
    ],
)
def test_points_are_told_from_the_level_and_its_threshold(statement, expected):
    (nodule,) = parse_radiology_report(f"{LEFT_NODULE}\n{statement}").nodules
    assert (nodule.level.value.level, nodule.points and nodule.points.value) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "The right lobe is hypoechoic and contains a 12 mm hyperechoic nodule.",
            ["right 12 hyperechoic"],
        ),
        ("The left lobe is hypoechoic with a 9 mm isoechoic nodule.", ["left 9 isoechoic"]),
        (
            "Thyroid nodules measure 8 mm on the right and 11 mm on the left.",
            ["right 8", "left 11"],
        ),
    ],
)
def test_the_gland_and_each_nodule_keep_their_own_attributes(text, expected):
    assert list_nodules(text) == expected


def test_each_listed_size_has_its_own_pole():
    text = "Left lobe: two nodules, 8 mm in the upper pole and 11 mm in the lower pole."
    nodules = parse_radiology_report(text).nodules
    assert [(n.location.title, *n.size.value) for n in nodules] == [
        ("left upper", 8),
        ("left lower", 11),
    ]
