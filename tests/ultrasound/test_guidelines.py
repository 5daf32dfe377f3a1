import itertools
from typing import get_args

import pytest

from thyroboard.ultrasound.guidelines import (
    UNCLASSIFIABLE,
    Composition,
    Descriptors,
    Echogenicity,
    Focus,
    Margin,
    Shape,
    apply_guidelines,
    assess_descriptors,
)


def build_descriptors(echogenicity="isoechoic", composition="solid", foci=("none",), **rest):
    rest = {"shape": "wider-than-tall", "margin": "smooth"} | rest
    return Descriptors(composition=composition, echogenicity=echogenicity, foci=foci, **rest)


def test_every_combination_gets_a_category_or_a_stated_reason():
    groups = (Echogenicity, Composition, Shape, Margin)
    kinds = get_args(Focus)[1:]
    foci = [("none",), *(c for n in range(1, 5) for c in itertools.combinations(kinds, n))]
    levels = {key: set() for key in ("acr", "ata", "eu", "k")}
    for echo, composition, shape, margin, focus, eccentric, extrusion in itertools.product(
        *map(get_args, groups), foci, (False, True), (False, True)
    ):
        rest = {"shape": shape, "margin": margin, "eccentric_solid": eccentric}
        for key, found in apply_guidelines(
            build_descriptors(echo, composition, focus, size_mm=18, extrusion=extrusion, **rest)
        ).items():
            levels[key].add(found.level)
            assert found.why
            assert found.advice is not None or found.level == UNCLASSIFIABLE
            if (
                key in ("eu", "k")
                and "undetermined" not in (echo, composition)
                and echo != "anechoic"
            ):
                assert found.level != UNCLASSIFIABLE
    assert levels["acr"] == {1, 2, 3, 4, 5}
    assert levels["ata"] == {"benign", "very low", "low", "intermediate", "high", UNCLASSIFIABLE}
    assert levels["eu"] == levels["k"] == {2, 3, 4, 5, UNCLASSIFIABLE}


LOW, MIDDLE, HIGH = (
    {},
    {"echogenicity": "hypoechoic"},
    {"echogenicity": "hypoechoic", "foci": ["punctate"]},
)


@pytest.mark.parametrize(
    ("key", "kind", "level", "last_mm", "first_mm", "below", "above"),
    [
        ("acr", LOW, 3, 24.9, 25, "follow-up", "fna"),
        ("acr", LOW, 3, 14.9, 15, "none", "follow-up"),
        ("acr", MIDDLE, 4, 14.9, 15, "follow-up", "fna"),
        ("acr", MIDDLE, 4, 9.9, 10, "none", "follow-up"),
        ("acr", HIGH, 5, 9.9, 10, "follow-up", "fna"),
        ("acr", HIGH, 5, 4.9, 5, "none", "follow-up"),
        ("ata", {"composition": "spongiform"}, "very low", 19.9, 20, "follow-up", "consider-fna"),
        ("ata", {"composition": "spongiform"}, "very low", 10, 10.1, "none", "follow-up"),
        ("ata", LOW, "low", 14.9, 15, "follow-up", "fna"),
        ("ata", MIDDLE, "intermediate", 9.9, 10, "follow-up", "fna"),
        ("ata", HIGH, "high", 9.9, 10, "follow-up", "fna"),
        ("eu", LOW, 3, 20, 20.1, "none", "fna"),
        ("eu", MIDDLE, 4, 15, 15.1, "none", "fna"),
        ("eu", HIGH, 5, 10, 10.1, "follow-up", "fna"),
        ("k", LOW, 3, 20, 20.1, "follow-up", "fna"),
        ("k", MIDDLE, 4, 15, 15.1, "follow-up", "fna"),
        ("k", HIGH, 5, 10, 10.1, "follow-up", "fna"),
    ],
)
def test_both_sides_of_each_threshold(key, kind, level, last_mm, first_mm, below, above):
    found = [
        apply_guidelines(build_descriptors(size_mm=size, **kind))[key]
        for size in (last_mm, first_mm)
    ]
    assert [(each.level, each.advice) for each in found] == [(level, below), (level, above)]


def test_k_tirads_4_depends_on_risk_factors_over_10_mm():
    texts = [
        apply_guidelines(build_descriptors(size_mm=size, **MIDDLE))["k"].advice_text
        for size in (10, 10.1)
    ]
    assert ["risk factors" in text for text in texts] == [False, True]


def test_foci_add_up_and_ata_has_gaps():
    found = apply_guidelines(build_descriptors(foci=["rim", "punctate"]))
    assert (found["acr"].why, found["ata"].level) == ("8 points", UNCLASSIFIABLE)


def test_overrides_come_first_and_a_child_gets_no_adult_advice():
    assert (
        "lymph nodes"
        in assess_descriptors(build_descriptors(size_mm=4, suspicious_nodes=True)).remarks[0]
    )
    child = apply_guidelines(build_descriptors(size_mm=30, age=17, **HIGH)).values()
    assert {(each.advice, each.risk) for each in child} == {(None, None)}


@pytest.mark.parametrize(
    ("kind", "size_mm", "expected_ata", "expected_k"),
    [
        (MIDDLE, 8, "fna", "fna"),
        (MIDDLE, 5.1, "fna", "fna"),
        (MIDDLE, 5, "fna", "consider-fna"),
        (LOW, 8, "fna", "consider-fna"),
        (LOW, 12, "fna", "fna"),
    ],
)
def test_extrathyroidal_extension_overrides_size(kind, size_mm, expected_ata, expected_k):
    assessment = assess_descriptors(
        build_descriptors(size_mm=size_mm, margin="extrathyroidal", **kind)
    )
    advice = assessment.measurements["ata_advice"], assessment.measurements["k_advice"]
    assert advice == (expected_ata, expected_k)
    assert "Extrathyroidal extension" in assessment.get_prediction("acr_tirads").reason


def test_suspicious_nodes_override_size_but_not_a_pure_cyst():
    solid = apply_guidelines(build_descriptors(size_mm=4, suspicious_nodes=True, **HIGH))
    cyst = apply_guidelines(
        build_descriptors("anechoic", "cystic", size_mm=4, suspicious_nodes=True)
    )
    assert [solid[key].advice for key in ("ata", "k")] == ["fna", "fna"]
    assert [cyst[key].advice for key in ("ata", "k")] == ["none", "none"]


@pytest.mark.parametrize(
    ("key", "kind", "size_mm", "expected_text"),
    [
        ("ata", HIGH, 8, "6 to 12 months"),
        ("ata", MIDDLE, 8, "12 to 24 months"),
        ("ata", LOW, 12, "12 to 24 months"),
        ("ata", {"composition": "spongiform"}, 15, "after 24 months"),
        ("ata", {"composition": "cystic", "echogenicity": "anechoic"}, 15, "after 24 months"),
        ("k", HIGH, 8, "6-monthly for 1 to 2 years, then yearly; FNA is optional"),
        ("k", MIDDLE, 8, "1, 3 and 5 years, then every 3 to 5"),
        ("k", LOW, 15, "1, 3 and 5 years, then every 5"),
    ],
)
def test_follow_up_intervals(key, kind, size_mm, expected_text):
    assert (
        expected_text
        in apply_guidelines(build_descriptors(size_mm=size_mm, **kind))[key].advice_text
    )


@pytest.mark.parametrize("composition", ["cystic", "spongiform", "wholly-spongiform"])
def test_cystic_and_spongiform_nodules_score_no_acr_points(composition):
    plain, suspicious = (
        assess_descriptors(build_descriptors("hypoechoic", composition, foci, size_mm=30))
        for foci in (["rim"], ["punctate"])
    )
    assert plain.measurements["acr_points"] == suspicious.measurements["acr_points"] == 0
    assert plain.get_prediction("acr_tirads").reason is None
    assert "suspicious feature" in suspicious.get_prediction("acr_tirads").reason


def test_eu_tirads_2_needs_a_wholly_spongiform_nodule():
    over_half, wholly = (
        [
            verdict.level
            for verdict in apply_guidelines(build_descriptors(composition=composition)).values()
        ]
        for composition in ("spongiform", "wholly-spongiform")
    )
    assert (over_half, wholly) == ([1, "very low", 3, 2], [1, "very low", 2, 2])


def test_a_childs_suspicious_nodes_and_pet_uptake_are_stated():
    child = build_descriptors(size_mm=8, age=12, suspicious_nodes=True, pet_uptake=True)
    assessment = assess_descriptors(child)
    reason = assessment.get_prediction("acr_tirads").reason
    assert all(words in reason for words in ("sample the node", "paediatric", "FDG-PET"))
    assert assessment.measurements["ata_advice"] is None


def test_optional_fna_is_not_counted_as_fna():
    alone = assess_descriptors(build_descriptors(composition="wholly-spongiform", size_mm=25))
    assert alone.measurements["ata_advice"] == "consider-fna"
    assert not any("disagree" in remark for remark in alone.remarks)
    beside_fna = assess_descriptors(build_descriptors(composition="mixed", size_mm=25))
    assert beside_fna.remarks[-1] == (
        "They disagree: FNA by EU-TIRADS 2017 and K-TIRADS 2021; optional by ATA 2015; "
        "not required by ACR TI-RADS 2017."
    )
