import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.laboratory.library import (
    read_home,
    record_report,
    save_learnable_library,
    save_nodules,
)
from thyroboard import laboratory
from thyroboard.cases.default_models import find_default_model
from thyroboard.cases.intake import build_item, run_items
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import delete_case, save_case
from thyroboard.cases.similar import find_similar_cases
from thyroboard.cli.main import app
from thyroboard.cytology.fields import read_fields
from thyroboard.errors import InputError
from thyroboard.io.images import read_image
from thyroboard.laboratory.comparison import compare_calls
from thyroboard.laboratory.examples import (
    FEATURE_EXTRACTORS,
    IMAGE_WRITERS,
    list_classes,
    list_tumour_images,
    open_study,
)
from thyroboard.modality import get_modality
from thyroboard.registry import find_model, list_recipes
from thyroboard.schema.assessment import FindingCorrection, NucleusDecision, Region, SignOff
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text
from thyroboard.synthetic.canvas import Atypia
from thyroboard.synthetic.cytology import Smear, generate_smear
from thyroboard.synthetic.histology import Tissue, generate_field
from thyroboard.synthetic.ultrasound import Lesion, generate_scan
from thyroboard.training.links import load_links
from thyroboard.ultrasound.api import build_hint_corrections


def run_command(*arguments):
    return CliRunner().invoke(app, ["laboratory", *arguments])


def test_40_generated_cases_give_a_model_that_becomes_the_default(empty_home):
    cases = save_learnable_library()
    real = save_learnable_library(4, generated=False)
    assert "at least 5 patients in each class" in run_command("train", "maleki-svm").stderr
    report = json.loads(run_command("train", "maleki-svm", "--or-generated", "--json").stdout)
    assert (report["basis"], report["patients"]) == ("generated", 40)
    assert (report["metrics"]["accuracy"], report["metrics"]["majority_accuracy"]) == (1, 0.5)
    # The rule gives both tumours one answer, since it does not read what separates them.
    assert (report["comparison"]["bundled"]["value"], report["comparison"]["decline_reason"]) == (
        0.5,
        None,
    )
    model = find_model(report["model"])
    neighbours = find_similar_cases(cases[0].nodules["n0"].results["r0"].profile, True, count=99)
    assert len(neighbours) == 40  # the model's cohort does not repeat the saved cases
    assert find_default_model("report", True) is None
    assert run_command("default", report["model"]).stdout.startswith("report: Library maleki-svm")

    def list_model_digests(case, generated):
        content = case.nodules["n0"].results["r0"].study.texts[0].content
        ((result, _),) = run_items([build_item(Text(content, generated=generated))], None, None)
        return [prediction.model_digest for prediction in result.study.assessment.predictions]

    assert model.digest in list_model_digests(cases[0], generated=True)
    assert model.digest not in list_model_digests(real[0], generated=False)

    # Its track record counts a new patient, and not a training patient.
    packed = record_report("V", "Nuclear grooves. There is abundant colloid.", models=[model])
    delete_case(cases[0].id)
    assert cases[0].id.encode() not in read_home(empty_home)
    save_case(cases[2].with_results("n0", {"r0": packed.result}), seen=cases[2])
    save_nodules("New", ("NIFTP", [packed]))
    records = laboratory.compute_track_records(generated=True)
    (record,) = [record for record in records if record.model_digest == model.digest]
    assert (record.confusion, record.excluded_counts) == (((1, 0), (0, 0)), {"training patient": 1})
    assert run_command("default", report["model"], "--remove").stdout == ""


def test_a_patients_nodules_share_a_fold_and_an_unproven_model_is_no_default():
    packed = {name: [record_report(name, generated=False)] for name in ("II", "VI")}
    for index in range(10):
        nodules = [("PTC", packed["VI"]), ("MNG", packed["II"]), ("NIFTP", packed["II"])]
        save_nodules(f"P{index}", *nodules, age=30 + index % 3)
    model, _, comparison, notices = laboratory.train_from_library("table", preset="baseline")
    assert (model.card.patients, len(model.results.labels)) == (10, 20)
    assert len(set(zip(load_links(model).patients, model.results.folds, strict=True))) == 10
    assert (comparison, notices) == (None, ["Left out: NIFTP (10)."])
    with pytest.raises(InputError, match="not been compared"):
        laboratory.set_default_model(model)


@pytest.mark.parametrize(
    ("local", "bundled", "expected"),
    [
        ([0] * 20 + [1] * 20, [-1] * 40, None),
        ([0] * 20 + [1] * 20, [1] + [0] * 19 + [1] * 20, "not clearly better."),
        ([-1] * 40, [1] * 20 + [0] * 20, "than a guess"),
        ([0] * 22 + [1] * 18, [-1] * 40, "more false negatives: 2 against 0"),
        ([0] * 9 + [1] * 9, [-1] * 18, "needs 10 held-out patients"),
    ],
)
def test_a_default_is_offered_only_for_a_clear_and_safe_gain(local, bundled, expected):
    labels = np.repeat([0, 1], len(local) // 2)
    calls = np.array(local), np.array(bundled)
    reason = compare_calls("rule", labels, *calls, np.arange(len(local))).decline_reason
    assert expected in reason if expected else reason is None


@pytest.mark.parametrize("recipe", list_recipes().values(), ids=list_recipes())
def test_every_recipe_has_classes_and_refuses_an_empty_library(recipe):
    assert len(set(list_classes(recipe).values())) >= 2
    assert recipe.model_type in IMAGE_WRITERS or recipe.modality in (*FEATURE_EXTRACTORS, "table")
    with pytest.raises(InputError, match="The library has no real"):
        laboratory.train_from_library(recipe.name)


def test_a_corrected_finding_is_what_a_model_learns():
    flip = FindingCorrection(source="", finding="pseudoinclusions", state="present")
    packed = record_report("V", "Grooves, but no pseudoinclusions.", corrections=[flip])
    (row,) = FEATURE_EXTRACTORS["report"](open_study(packed.result), "negation").values()
    assert row["pseudoinclusions"] == 1


def test_a_drawn_region_crops_its_field_and_a_control_is_left_out(bland, florid):
    points = ((10, 20), (310, 20), (200, 270))
    study = Study(
        (florid.source, bland.source),
        settings={"controls": [bland.source.digest]},
        corrections=(Region(source=florid.source.digest, role="tumour", points=points),),
    )
    (image,) = list_tumour_images(study)
    assert np.array_equal(image.rgb, florid.source.rgb[20:270, 10:310])


def test_a_corrected_outline_is_the_mask(tmp_path):
    source, _ = generate_scan(Lesion())
    points = ((200, 140), (300, 140), (300, 220), (200, 220))
    outline = Region(source=source.digest, role="nodule", points=points)
    study = get_modality("ultrasound").measure(Study((source,), corrections=(outline,)))
    ((image, mask),) = IMAGE_WRITERS["nodule_classifier"](study, tmp_path / "a", True)
    assert read_image(image).generated
    assert np.count_nonzero(read_image(mask).rgb[..., 0]) == pytest.approx(8000, rel=0.03)


def review_smear(source, groove_count):
    """Measure `source`, and confirm a groove in its first assessable nuclei."""
    study = get_modality("cytology").measure(Study((source,)))
    nuclei = read_fields(study)[0].counted[:groove_count]
    points = list(zip(nuclei["x_px"], nuclei["y_px"], strict=True))
    decisions = [NucleusDecision(source=source.digest, point=p, present=True) for p in points]
    return replace(study, corrections=tuple(decisions)), points


def add_sign_off(study):
    return replace(study, corrections=(*study.corrections, SignOff(source=study.sources[0].digest)))


def test_only_the_grooves_of_a_signed_off_field_are_labels(smear, tmp_path):
    source = Source.from_rgb(smear.source.rgb[:500, :600], "a", smear.source.scale, generated=True)
    study, points = review_smear(source, 2)
    with pytest.raises(InputError, match="no field is fully reviewed"):
        IMAGE_WRITERS["detector"](study, tmp_path / "a", True)
    ((image, _),) = IMAGE_WRITERS["detector"](add_sign_off(study), tmp_path / "a", True)
    centres_px = np.loadtxt(image.with_suffix(".txt"))[:, 1:3] * (600, 500)
    assert centres_px == pytest.approx(np.array(points), abs=3)


@pytest.mark.figures
def test_the_histology_recipes_train_and_leave_no_image_behind(empty_home):
    cases = []
    for index in range(12):
        diagnosis, level = [("FA", 0.05), ("PTC", 0.9)][index % 2]
        source = generate_field(Tissue(Atypia(*[level] * 3), 512, 448, seed=100 + index)).source
        packed = record_study("histology", Study((source,)))
        cases.append(save_nodules(f"H{index}", (diagnosis, [packed])))
    for recipe, preset in (("bohland-features", "baseline"), ("embedding", None)):
        trained = laboratory.train_from_library(recipe, preset=preset, generated=True)
        assert trained.model.card.metrics["accuracy"].value > 0.8
        assert (trained.model.card.basis, trained.comparison.patient_count) == ("generated", 12)
    for case in cases:
        delete_case(case.id)
    assert b"id-h" not in read_home(empty_home)
    assert not [*empty_home.glob("cache/*"), *empty_home.glob("drafts/*")]
    assert not list(empty_home.glob("links/*.patches"))


@pytest.mark.figures
def test_the_ultrasound_recipes_train():
    for index in range(16):
        diagnosis, echo = [("FA", 0.9), ("FTC", 0.35)][index % 2]
        source, mask = generate_scan(Lesion(14 + index / 2, 11, echo, seed=index))
        study = Study((source,), corrections=tuple(build_hint_corrections(source, mask)))
        save_nodules(f"U{index}", (diagnosis, [record_study("ultrasound", study)]))
    radiomic = laboratory.train_from_library("radiomics", preset="baseline", generated=True)
    assert radiomic.model.card.classes == ("benign", "malignant")
    assert radiomic.model.card.metrics["accuracy"].value > 0.8
    network = laboratory.train_from_library("nodule-cnn", generated=True)
    assert network.comparison.patient_count == len(network.model.results.labels) < 16


@pytest.mark.figures
def test_the_detector_trains_on_reviewed_smears_without_a_diagnosis():
    for index in range(4):
        source = generate_smear(Smear("pap", 0.8, 0.28, 0.03, 640, 640, seed=index), "a").source
        packed = record_study("cytology", add_sign_off(review_smear(source, 3)[0]))
        save_nodules(f"S{index}", ("", [packed]))
    detector, _, comparison, _ = laboratory.train_from_library(
        "rende-detector", preset="trial", generated=True, pretrained=False
    )
    assert (detector.card.unit, detector.card.basis) == ("slide", "generated")
    assert sum(detector.card.grooves) + detector.card.test_grooves == 12
    assert "needs 5 held-out patients" in comparison.decline_reason
