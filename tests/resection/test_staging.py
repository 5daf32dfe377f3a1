"""The rules against the published tables, on both sides of each threshold."""

import itertools
import math
import random

import pytest

from thyroboard import resection
from thyroboard.errors import InputError
from thyroboard.resection.entries import DEFINITIONS, TYPE_TITLES, Entries, is_applicable
from thyroboard.resection.rule_tables import load_tables
from thyroboard.resection.staging import ASSUMED_VALUES, compute_outcomes, list_changes

SMALL_NODES = {"n_category": "N1a", "nodes_positive": 5, "node_size_mm": 1, "clinical_nodes": False}


def compute_measurements(histologic_type="papillary", age_years=40, size_mm=15, **entries):
    return resection.compute_stage(
        histologic_type, age_years=age_years, size_mm=size_mm, **{"n_category": "N0"} | entries
    ).measurements


@pytest.mark.parametrize(
    ("histologic_type", "age_years", "size_mm", "entries", "expected"),
    [
        ("papillary", 54, 30, {"extension": "visceral", "n_category": "N1b"}, ("T4a", "I")),
        ("papillary", 55, 30, {"extension": "visceral", "n_category": "N1b"}, ("T4a", "III")),
        ("papillary", 55, 20, {"extension": "microscopic", "n_category": "NX"}, ("T1b", "I")),
        ("papillary", 60, 10, {"n_category": "N1a"}, ("T1a", "II")),
        ("follicular", 40, 41, {"metastasis": "M1"}, ("T3a", "II")),
        ("follicular", 55, 41, {"metastasis": "M1"}, ("T3a", "IVB")),
        ("medullary", 30, 40, {"n_category": "N1b"}, ("T2", "IVA")),
        ("anaplastic", 70, 30, {"extension": "strap"}, ("T3b", "IVB")),
        ("papillary", 54.9, 41, {}, ("T3a", "I")),
        ("papillary", 55, 10.1, {}, ("T1b", "I")),
        ("papillary", 55, 20.1, {}, ("T2", "I")),
        ("papillary", 55, 40, {}, ("T2", "I")),
        ("papillary", 55, 40.1, {}, ("T3a", "II")),
    ],
)
def test_stage(histologic_type, age_years, size_mm, entries, expected):
    measurements = compute_measurements(histologic_type, age_years, size_mm, **entries)
    assert (measurements["t_category"], measurements["stage_group"]) == expected


# Rows are T1a, T1b, T2, T3a, T3b, T4a and T4b. Columns are N0, NX, N1a, N1b and M1.
STAGE_GRIDS = {
    ("oncocytic", 54): "I I I I II | " * 7,
    ("oncocytic", 55): "I I II II IVB | " * 3
    + "II II II II IVB | " * 2
    + "III III III III IVB | IVA IVA IVA IVA IVB",
    ("medullary", 30): "I - III IVA IVC | " * 2
    + "II - III IVA IVC | " * 3
    + "IVA IVA IVA IVA IVC | IVB IVB IVB IVB IVC",
    ("anaplastic", 30): "IVA IVA IVB IVB IVC | " * 4 + "IVB IVB IVB IVB IVC | " * 3,
}


@pytest.mark.parametrize(("histologic_type", "age_years"), STAGE_GRIDS)
def test_every_cell_of_the_stage_table(histologic_type, age_years):
    tumours = [(size_mm, "microscopic") for size_mm in (10, 20, 40, 41)]
    tumours += [(5, extension) for extension in ("strap", "visceral", "prevertebral")]
    spreads = [(n, "M0") for n in ("N0", "NX", "N1a", "N1b")] + [("N0", "M1")]
    groups = [
        compute_outcomes(
            Entries(
                histologic_type=histologic_type,
                age_years=age_years,
                tumour_size_mm=size_mm,
                extension=extension,
                n_category=n_category,
                metastasis=metastasis,
            )
        )["stage_group"].text
        or "-"
        for (size_mm, extension), (n_category, metastasis) in itertools.product(tumours, spreads)
    ]
    assert groups == STAGE_GRIDS[histologic_type, age_years].replace("|", "").split()


FOLLICULAR = {"histologic_type": "follicular", "size_mm": 35}
ENCAPSULATED = {"histologic_variant": "follicular", "encapsulated": True}


@pytest.mark.parametrize(
    ("entries", "risk_2015", "risk_2025"),
    [
        ({}, "low", "low"),
        (
            {"size_mm": 30, "focality": "unilateral", "extension": "microscopic"},
            "intermediate",
            "intermediate-high",
        ),
        (FOLLICULAR | {"vascular_invasion": "1-3"}, "low", "low-intermediate"),
        ({"size_mm": 45, "extension": "microscopic"}, "intermediate", "high"),
        ({"size_mm": 40, "extension": "microscopic"}, "intermediate", "low-intermediate"),
        ({"size_mm": 40}, "low", "low"),
        ({"size_mm": 40.1}, "low", "low-intermediate"),
        ({"size_mm": 41, "focality": "unilateral"}, "low", "low-intermediate"),
        ({"extension": "strap"}, "high", "high"),
        ({"metastasis": "M1"}, "high", "high"),
        ({"margins": "R1 anterior"}, "low", "low"),
        ({"margins": "R1 posterior"}, "low", "low-intermediate"),
        ({"margins": "R2"}, "high", "high"),
        ({"high_thyroglobulin": True}, "high", "low"),
        ({"avid_neck_foci": True}, "intermediate", "low"),
        ({"histologic_variant": "tall-cell"}, "intermediate", "intermediate-high"),
        ({"vascular_invasion": "present"}, "intermediate", "intermediate-high"),
        ({"focality": "bilateral", "size_mm": 10, "braf_v600e": True}, "low", "low-intermediate"),
        ({"focality": "bilateral", "size_mm": 10.1}, "low", "intermediate-high"),
        (FOLLICULAR, "low", "low"),
        (FOLLICULAR | {"focality": "bilateral"}, "low", "low"),
        (FOLLICULAR | {"vascular_invasion": "4"}, "high", "high"),
        (FOLLICULAR | {"vascular_invasion": "5+"}, "high", "high"),
        (FOLLICULAR | {"widely_invasive": True}, "intermediate", "high"),
        (ENCAPSULATED | {"vascular_invasion": "1-3"}, "intermediate", "low-intermediate"),
        ({"histologic_type": "poorly-differentiated"}, "intermediate", "high"),
        (SMALL_NODES, "low", "low"),
        (SMALL_NODES | {"nodes_positive": 6}, "intermediate", "low-intermediate"),
        (SMALL_NODES | {"node_size_mm": 1.9}, "low", "low"),
        (SMALL_NODES | {"node_size_mm": 2}, "intermediate", "low"),
        (SMALL_NODES | {"node_size_mm": 2.1}, "intermediate", "low-intermediate"),
        (
            SMALL_NODES | {"node_size_mm": 29.9, "nodes_positive": 9},
            "intermediate",
            "low-intermediate",
        ),
        (SMALL_NODES | {"node_size_mm": 30}, "high", "high"),
        (SMALL_NODES | {"clinical_nodes": True}, "intermediate", "low-intermediate"),
        (
            SMALL_NODES | {"clinical_nodes": True, "n_category": "N1b"},
            "intermediate",
            "intermediate-high",
        ),
        (SMALL_NODES | {"extranodal_extension": True}, "low", "high"),
    ],
)
def test_risk_and_radioiodine(entries, risk_2015, risk_2025):
    measurements = compute_measurements(**entries)
    for year, risk in ((2015, risk_2015), (2025, risk_2025)):
        assert measurements[f"ata_{year}_risk"] == risk
        expected = {"low": "not routine", "high": "routine"}.get(risk, "consider")
        assert measurements[f"ata_{year}_radioiodine"] == expected


def generate_entries(generator, unknown_fraction):
    return {
        key: generator.choice(list(definition.options))
        for key, definition in DEFINITIONS.items()
        if definition.options
        and (key == "histologic_type" or generator.random() > unknown_fraction)
    }


def generate_mild_entries(generator):
    """Return entries of which few are adverse, so that a range can end below the top class."""
    values = {key: next(iter(d.options)) for key, d in DEFINITIONS.items() if d.options}
    values |= generate_entries(generator, 0.8)
    values["histologic_type"] = generator.choice(["papillary"] * 4 + list(TYPE_TITLES)[:7])
    for key in generator.sample(sorted(values.keys() - {"histologic_type", *ASSUMED_VALUES}), 3):
        del values[key]
    return values


def test_every_combination_gets_a_result_or_a_reason():
    generator = random.Random(0)
    for _ in range(400):
        entries = Entries(**generate_entries(generator, generator.random()))
        for outcome in compute_outcomes(entries).values():
            assert len(outcome.reason) > 15
            assert (outcome.low is None) == (outcome.high is None)
            assert outcome.low == outcome.high or outcome.missing_keys


def test_a_range_has_the_extremes_of_an_exhaustive_search():
    generator, range_count = random.Random(1), 0
    for _ in range(200):
        values = generate_mild_entries(generator)
        candidates = {}
        for key, definition in DEFINITIONS.items():
            exact = [option for option in definition.options if option not in definition.ranges]
            value = values.get(key)
            candidates[key] = definition.ranges.get(
                value, [value] if key in values else exact or [0]
            )
        if math.prod(map(len, candidates.values())) > 150:
            continue
        outcomes = compute_outcomes(Entries(**values))
        for key, table in load_tables().items():
            results = {
                table.find_rule(dict(zip(candidates, completion, strict=True))).result
                for completion in itertools.product(*candidates.values())
            }
            ordered = sorted(results - {None}, key=table.order.index)
            if outcomes[key].low is None:
                assert None in results
            else:
                assert (outcomes[key].low, outcomes[key].high) == (ordered[0], ordered[-1])
            range_count += len(ordered) > 1
    assert range_count > 50


def test_a_listed_change_gives_its_result():
    generator, change_count = random.Random(2), 0
    for _ in range(15):
        values = generate_mild_entries(generator)
        for key, table in load_tables().items():
            for change in list_changes(table, Entries(**values)):
                assert is_applicable(change.key, dict(Entries(**values)))
                changed = Entries(**values | {change.key: change.options[0]})
                assert compute_outcomes(changed)[key].text == change.result
                change_count += 1
    assert change_count > 50


def test_a_range_names_only_the_entries_that_matter():
    assessment = resection.compute_stage("papillary", age_years=None, size_mm=45, margins=None)
    stage = assessment.get_prediction("stage_group")
    assert stage.answer == "I to II"
    assert stage.reason.startswith("Depends on: age at diagnosis. M0 is assumed")
    assert assessment.measurements["stage_group"] is None
    assert assessment.get_prediction("ata_2015_risk").reason == "Depends on: margins."


@pytest.mark.parametrize(
    ("histologic_type", "key", "reason"),
    [
        ("niftp", "stage_group", "only a carcinoma is staged"),
        ("medullary", "stage_group", "until the nodes are assessed"),
        ("medullary", "ata_2025_radioiodine", "differentiated carcinoma only"),
    ],
)
def test_a_missing_result_has_a_reason(histologic_type, key, reason):
    prediction = resection.compute_stage(histologic_type, age_years=60, size_mm=15).get_prediction(
        key
    )
    assert prediction.answer is None
    assert reason in prediction.reason


def test_a_gap_in_a_guideline_is_stated():
    assessment = resection.compute_stage(
        "follicular", age_years=60, size_mm=15, vascular_invasion="4"
    )
    assert "leaves this case open" in assessment.get_prediction("ata_2015_risk").reason
    assert "leaves this case open" not in assessment.get_prediction("ata_2025_risk").reason


def test_positive_nodes_outrank_a_contradicting_category():
    assert compute_measurements(age_years=60, nodes_positive=2)["stage_group"] == "II"


@pytest.mark.parametrize(
    "entries", [{"size_mm": 0}, {"size_mm": math.nan}, {"age_years": -1}, {"extent": "none"}]
)
def test_an_invalid_entry_is_refused(entries):
    with pytest.raises(InputError):
        compute_measurements(**entries)
