import pytest

from thyroboard.nlp.locations import Level, Location, Side, find_locations
from thyroboard.nlp.sizes import find_sizes


@pytest.mark.parametrize(
    ("written", "expected_mm"),
    [
        ("1.2 x 0.8 x 0.9 cm", (12, 8, 9)),
        ("1,2 × 0,8 cm", (12, 8)),
        ("12x8x9mm", (12, 8, 9)),
        ("12mmx8mm", (12, 8)),
        ("1.2 cm x 8 mm", (12, 8)),
        ("1.2 CM. X 0.8 CM", (12, 8)),
        ("1.4 cm (AP) x 1.1 cm (TV) x 2 cm", (14, 11, 20)),
        ("24 (CC) x 15 (TR) x 13 (AP) mm", (24, 15, 13)),
        ("1.8 (L) x 1.2 (AP) x 1.0 (T) cm", (18, 12, 10)),
        ("16 x W 12 x H 10 mm", (16, 12, 10)),
        ("12 x 14 (mm)", (12, 14)),
        ("2.3 by 1.1 centimeters", (23, 11)),
        ("1.5 x\n1.0 cm", (15, 10)),
        (".8 cm", (8,)),
        ("0. 8 cm", (8,)),
        ("14-mm", (14,)),
        ("one point two by point eight centimetres", (12, 8)),
        ("twenty-three millimetres", (23,)),
    ],
)
def test_size_is_converted_to_millimetres(written, expected_mm):
    text = f"Nodule 2, {written} in size."
    (size,) = find_sizes(text)
    assert size.diameters_mm == expected_mm
    assert text[slice(*size.span)] == written


@pytest.mark.parametrize(
    "text", ["3 per 2 mm²", "4.1 cm3", "2 mm2", "120 mmHg", "45 cm/s", "3 (AP)", "2 x 3 slides"]
)
def test_other_quantities_are_not_sizes(text):
    assert find_sizes(text) == []


@pytest.mark.parametrize(
    ("text", "expected_mm"),
    [
        ("A nodule of mm 23.", [(23,)]),
        ("It measures cm. 2,3 x 1,5.", [(23, 15)]),
        ("Size 12 mm 3 nodes", [(12,)]),
        ("mitoses/mm 3", []),
    ],
)
def test_a_unit_may_precede_its_numbers(text, expected_mm):
    assert [size.diameters_mm for size in find_sizes(text)] == expected_mm


def test_ranges_bounds_and_default_unit():
    ranged, bounded = find_sizes("Foci of 0.2-0.5 cm, <1 mm from the ink.")
    assert (ranged.minimum_mm, ranged.largest_mm, ranged.is_upper_bound) == (2, 5, False)
    assert bounded.is_upper_bound
    assert find_sizes("1.2 x 0.8", default_unit="cm")[0].diameters_mm == (12, 8)


@pytest.mark.parametrize(
    ("text", "expected_titles"),
    [
        ("upper pole of the right lobe", ["right upper"]),
        ("Left; inferior", ["left lower"]),
        ("R-sided", ["right"]),
        ("on the L", ["left"]),
        ("RLP", ["right lower"]),
        ("left side of the isthmus", ["isthmus"]),
        ("right lobe at the junction with the isthmus", ["right"]),
        ("right and left lobes", ["right", "left"]),
        ("mid to lower left lobe", ["left mid"]),
        ("inferior to the left lobe", ["left"]),
    ],
)
def test_location_is_normalized(text, expected_titles):
    assert [mention.location.title for mention in find_locations(text)] == expected_titles


def test_unknown_part_of_a_location_matches_any():
    right_upper = Location(Side.RIGHT, Level.UPPER)
    assert right_upper.can_match(Location(Side.RIGHT))
    assert not right_upper.can_match(Location(Side.RIGHT, Level.LOWER))
    assert not right_upper.can_match(Location(Side.LEFT))
