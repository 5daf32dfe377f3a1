import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import Table2x2

from tests import tables
from thyroboard import reports
from thyroboard.reports.analysis import WEIGHED, compute_likelihood_ratio
from thyroboard.reports.features import encode_categories
from thyroboard.reports.findings import read_nodules
from thyroboard.reports.parsing import parse_report
from thyroboard.reports.recipes.maleki_svm import RECIPE
from thyroboard.schema.assessment import CategoryCorrection, Excerpt, FindingCorrection
from thyroboard.schema.text import Text
from thyroboard.synthetic.reports import generate_reports
from thyroboard.training.dataset import build_dataset
from thyroboard.training.trainer import train_tabular_model

LEANS_TO_NIFTP = "Microfollicles with enlarged nuclei. No grooves or pseudoinclusions."


def predict_text(text, **options):
    return reports.assess(text, **options)[0].predictions[0]


def test_one_finding_is_statsmodels_risk_ratio_of_table_4():
    table = Table2x2(np.array([[20, 9], [5, 25]]) + 0.5)
    ratio = compute_likelihood_ratio({"pseudoinclusions": "present"}).ratio
    assert (ratio.value, ratio.low, ratio.high) == pytest.approx(
        (table.riskratio, *table.riskratio_confint()), rel=1e-4
    )


def test_silence_and_doubt_add_nothing():
    assert compute_likelihood_ratio({"colloid": "present", "grooves": "uncertain"}) is None
    assert (
        reports.assess("Atypical follicular cells with scant colloid.")[0].measurements[
            "likelihood_ratio"
        ]
        is None
    )


@pytest.mark.parametrize("states", list(itertools.product(["present", "absent"], repeat=5))[::3])
def test_contributions_are_the_exact_shapley_values(states):
    said = dict(zip(WEIGHED, states, strict=True))

    def compute_worth(names):
        return (
            compute_likelihood_ratio({name: said[name] for name in names}).explanation.output
            if names
            else 0
        )

    orders = list(itertools.permutations(said))
    for name, value in compute_likelihood_ratio(said).explanation.contributions.items():
        gains = [
            compute_worth(order[: order.index(name) + 1])
            - compute_worth(order[: order.index(name)])
            for order in orders
        ]
        assert value == pytest.approx(np.mean(gains))


def test_correlated_findings_count_in_part():
    grooves, inclusions = (
        math.log(compute_likelihood_ratio({name: "present"}).ratio.value)
        for name in ("grooves", "pseudoinclusions")
    )
    both = compute_likelihood_ratio({"grooves": "present", "pseudoinclusions": "present"})
    assert both.explanation.output == pytest.approx(inclusions + grooves / 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"Microscopy: {LEANS_TO_NIFTP}\nDiagnosis: Bethesda VI.", "Bethesda VI"),
        (f"{LEANS_TO_NIFTP} A psammoma body is seen.", "Psammoma"),
        (
            f"Microscopy: {LEANS_TO_NIFTP}\nDiagnosis: Suspicious for medullary carcinoma.",
            "another kind",
        ),
        (
            f"Microscopy: {LEANS_TO_NIFTP}\nDiagnosis: AUS.\nComment: Metastatic carcinoma "
            "cannot be excluded.",
            "another kind",
        ),
        ("Microscopy: Microfollicles. No grooves.\nDiagnosis: Benign.", "10 of the paper's 30"),
        (
            "Benign follicular cells and abundant colloid. No grooves or inclusions.",
            "10 of the paper's 30",
        ),
        ("Thyroid FNA. Diagnosis: Bethesda IV.", "no microscopic description"),
    ],
)
def test_it_never_leads_with_niftp_where_it_must_not(text, words):
    assert predict_text(LEANS_TO_NIFTP).answer == "favours NIFTP"
    assert (predict_text(text).answer, predict_text(text).explanation) == (None, None)
    assert words in predict_text(text).reason


def test_risk_is_labelled_and_disagreement_is_pointed_out():
    remarks = " ".join(
        reports.assess("Microscopy: Pseudoinclusions and papillae.\nDiagnosis: Bethesda II.")[
            0
        ].remarks
    )
    assert all(
        words in remarks
        for words in (
            "adults: 4% (2 to 7) in the 2023",
            "0 to 3% in the 2017",
            "disagree",
            "resected capsule",
        )
    )


def test_corrections_are_followed_and_recorded():
    text = Text(f"Diagnosis: Thyroid, Bethesda IV.\nComment: {LEANS_TO_NIFTP}")
    corrections = [Excerpt(source=text.digest, span=(42, len(text.content)))]
    assert predict_text(text, corrections=corrections).answer == "favours NIFTP"
    corrections += [
        FindingCorrection(source=text.digest, finding=name, state=state)
        for name, state in (
            ("pseudoinclusions", "present"),
            ("grooves", "present"),
            ("microfollicles", None),
        )
    ]
    (assessment,) = reports.assess(
        text, corrections=[*corrections, CategoryCorrection(source=text.digest, category=5)]
    )
    assert (
        assessment.predictions[0].answer,
        assessment.measurements["bethesda"],
        len(assessment.corrections),
    ) == ("favours classic PTC", 5, 5)
    assert [(f.state, f.software_state) for f in assessment.findings if f.name == "grooves"] == [
        ("present", "absent")
    ]


def test_as_published_ignores_negation_and_ours_does_not():
    report = parse_report("No nuclear grooves. The cells are overlapping, with focal INCIs.")
    ours, published = (
        {
            name
            for name, value in encode_categories(report, read_nodules(report)[0], flag).items()
            if value
        }
        for flag in (False, True)
    )
    assert ours == {"overlap", "focal", "pseudoinclusions"}
    assert published == {"overlap", "focal", "grooves_or_irregular_nuclei"}


@pytest.mark.parametrize("preset", ["negation", "published"])
def test_weights_have_the_papers_signs(tmp_path, preset):
    dataset = build_dataset(
        tables.review_table(generate_reports(400), tmp_path, RECIPE, preset=preset), RECIPE
    )
    model = train_tabular_model(dataset, replace(RECIPE, scheme="folds"), "Signs", preset)
    signs = dict(
        zip(
            [f.name for f in model.card.features],
            np.sign(model.predictor.pipeline.classifier.weights[0]),
            strict=True,
        )
    )
    assert [
        signs[name]
        for name in (
            "grooves_or_irregular_nuclei",
            "pseudoinclusions",
            "papillae",
            "sheets",
            "microfollicles",
        )
    ] == [1, 1, 1, 1, -1]
    assert model.card.metrics["one_finding_accuracy"].value == pytest.approx(0.763, abs=0.05)
    example = Text("Sheets with grooves and pseudoinclusions.", generated=True)
    assert predict_text(example, model=model).probabilities["classic PTC"] > 0.8
    assert "real patient" in predict_text(example.content, model=model).reason
    assert (
        "Psammoma"
        in predict_text(
            Text("Microfollicles, PTC-like nuclei. Psammoma bodies.", generated=True), model=model
        ).reason
    )
