import io
import json
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader
from skimage.color import hed_from_rgb
from typer.testing import CliRunner

from thyroboard.cases.archive import export_case, import_case
from thyroboard.cases.pdf import render_cases_pdf
from thyroboard.cases.recording import record_study, reopen_result
from thyroboard.cases.repository import delete_case, read_library_file, save_case
from thyroboard.cases.schema import Case
from thyroboard.cli.main import app
from thyroboard.errors import InputError
from thyroboard.explain import perturbations
from thyroboard.explain.stability import analyze_with_stability, get_current_sweep, iter_sweep
from thyroboard.io.images import encode_png
from thyroboard.modality import MODALITIES, Modality, Registration, SummarizedStudy, get_modality
from thyroboard.runtime.cache import delete_cached_sources, read_cache
from thyroboard.schema.assessment import (
    Assessment,
    Basis,
    Mark,
    NucleusDecision,
    Prediction,
    Record,
    Region,
    Summary,
)
from thyroboard.schema.source import Source
from thyroboard.schema.stability import SweepPlan, SweepScore
from thyroboard.schema.study import Study
from thyroboard.synthetic.ultrasound import Lesion, generate_scan
from thyroboard.ultrasound.modality import list_stills

CAVEAT = "Fragile: the tone becomes “bright” with 25% more gain, and is withheld with a blackout."


class ToneModality(Modality):
    """Calls an image bright from a mean level of 128, and cannot assess a black one."""

    settings_type = Record
    sweep_plan = SweepPlan(
        lambda _study: [
            perturbations.build_pixel_perturbation(title, perturbations.apply_tone_curve, gain=gain)
            for title, gain in {
                "20% less gain": 0.8,
                "25% more gain": 1.25,
                "a blackout": 0,
            }.items()
        ],
        select_inputs=lambda study: study,
        subjects={"tone": "the tone"},
        scores={"tone": SweepScore("mean", "mean level")},
    )

    def measure(self, study, models=(), progress=None):
        return study

    def analyze(self, study, models=()):
        mean = float(study.sources[0].rgb.mean())
        if not mean:
            return Assessment(sources=[], modality="tone", status="cannot_assess", reason="Black.")
        prediction = Prediction(
            key="tone",
            question="Is it bright?",
            answer="bright" if mean >= 128 else "dark",
            basis=Basis.HEURISTIC,
            model="tone",
            model_digest="",
        )
        return Assessment(
            sources=[],
            modality="tone",
            status="assessed",
            measurements={"mean": mean},
            predictions=[prediction],
        )

    def summarize(self, study, models=()):
        return SummarizedStudy(self.analyze(study), Summary(answer="Dark", caveats=("Other.",)))

    def export(self, study, models=()):
        return {}

    def deidentify(self, source):
        return source.rgb.copy()


def build_flat_study(level):
    return Study((Source.from_rgb(np.full((80, 90, 3), level, np.uint8), "flat"),))


def add_sweep(modality, study):
    return replace(study, sweep=list(iter_sweep(modality, study))[-1].sweep)


def test_the_range_and_the_caveat_follow_from_the_perturbations():
    (prediction,) = analyze_with_stability(ToneModality(), build_flat_study(120)).predictions
    assert prediction.model_dump()["stability"] == {"min": 96, "max": 150, "answer_changes": True}
    assert (prediction.answer, prediction.reason) == ("dark", CAVEAT)


def test_an_answer_that_holds_gets_no_caveat():
    modality = ToneModality()
    gains = modality.sweep_plan.list_perturbations(None)[:2]
    modality.sweep_plan = replace(modality.sweep_plan, list_perturbations=lambda _study: gains)
    (prediction,) = analyze_with_stability(modality, build_flat_study(80)).predictions
    assert prediction.model_dump()["stability"] == {"min": 64, "max": 100, "answer_changes": False}
    assert prediction.reason is None


def test_a_sweep_yields_each_point_as_it_is_computed():
    steps = list(iter_sweep(ToneModality(), build_flat_study(120)))
    assert [step.sweep.series[0].scores[-1] for step in steps] == [120, 96, 150, None]
    assert [len(step.sweep.titles) for step in steps] == [1, 2, 3, 4]
    with pytest.raises(InputError, match="no answer to test"):
        next(iter_sweep(ToneModality(), build_flat_study(0)))


def test_the_fragile_mark_reaches_the_card_the_pdf_and_an_exported_case(monkeypatch, tmp_path):
    monkeypatch.setitem(MODALITIES, "tone", Registration("Tone", f"{__name__}:ToneModality"))
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    result, files = record_study("tone", add_sweep(ToneModality(), build_flat_study(120)))
    assert result.summary.caveats == (CAVEAT, "Other.")
    assert result.study.assessment.predictions[0].reason == CAVEAT
    case = Case(label="Case 1", nodules={"a": {"results": {"r": result}}})
    save_case(case, files)
    pdf_text = PdfReader(io.BytesIO(render_cases_pdf([case]))).pages[0].extract_text()
    assert CAVEAT in " ".join(pdf_text.split())

    archive = export_case(case)
    delete_case(case.id)
    (imported,) = import_case(archive).iter_results()
    recorded_again = record_study("tone", reopen_result(imported, read_library_file)).result
    assert recorded_again.summary.caveats[0] == CAVEAT


def test_a_sweep_does_not_apply_to_another_image_or_correction():
    modality = ToneModality()
    study = add_sweep(modality, build_flat_study(120))
    mark = Mark(source=study.sources[0].digest, point=(1, 1), keep=True)
    assert get_current_sweep(modality, study) is study.sweep
    assert not get_current_sweep(modality, replace(study, corrections=(mark,)))
    assert not get_current_sweep(modality, replace(study, sources=build_flat_study(121).sources))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ultrasound", {"descriptors": {"composition": "solid"}, "pretest_probability": 0.4}),
        ("histology", {"shown": True, "checklist": {"psammoma": "present"}}),
        ("cytology", {"stain": "pap"}),
    ],
)
def test_a_setting_that_the_swept_answers_ignore_keeps_the_sweep(name, settings):
    modality, study = get_modality(name), build_flat_study(120)
    swept = [
        modality.sweep_plan.select_inputs(s) for s in (study, replace(study, settings=settings))
    ]
    assert modality.settings_type(**swept[0].settings) == modality.settings_type(
        **swept[1].settings
    )


def test_a_review_of_grooves_is_not_swept():
    study = build_flat_study(120)
    decision = NucleusDecision(source=study.sources[0].digest, point=(1, 1), present=True)
    plan = get_modality("cytology").sweep_plan
    assert plan.select_inputs(replace(study, corrections=(decision,))).corrections == ()


def test_magnification_moves_regions_and_controls_with_their_image():
    study = build_flat_study(120)
    digest = study.sources[0].digest
    region = Region(source=digest, role="tumour", points=((0, 0), (40, 0), (40, 20)))
    study = replace(study, corrections=(region,), settings={"controls": [digest]})
    magnified = perturbations.magnify_sources(1.5, study)
    (source,), (moved,) = magnified.sources, magnified.corrections
    assert source.rgb.shape == (120, 135, 3)
    assert moved.points == ((0, 0), (60, 0), (60, 30))
    assert magnified.settings["controls"] == [moved.source] == [source.digest] != [digest]


def test_scale_stains_changes_only_the_named_stain():
    rgb = np.full((2, 2, 3), (150, 90, 170), np.uint8)
    before, after = (
        -np.log((image[0, 0] + 1.0) / 256) @ hed_from_rgb
        for image in (rgb, perturbations.scale_stains(rgb, haematoxylin=1.25))
    )
    assert after == pytest.approx(before * [1.25, 1, 1], abs=0.015)


def test_outline_and_resolution_perturbations_have_their_stated_geometry():
    modality, (source, _) = get_modality("ultrasound"), generate_scan(Lesion())
    corners = ((150, 120), (350, 120), (350, 250), (150, 250))
    region = Region(source=source.digest, role="nodule", points=corners)
    study = modality.measure(Study((source,), settings={"mm_per_px": 0.1}, corrections=(region,)))
    by_title = {one.title: one for one in modality.sweep_plan.list_perturbations(study)}
    for title, expected_mm in {"25% less resolution": 20, "a 10% larger outline": 22}.items():
        (still,) = list_stills(modality.measure(by_title[title].apply(study)))
        assert still.nodule.measurements["width_mm"] == pytest.approx(expected_mm)


def test_deleting_a_field_from_the_cache_deletes_its_perturbed_copies(bland):
    modality = get_modality("histology")
    source = Source.from_rgb(bland.source.rgb[:128, :128], "crop", bland.source.scale)
    study = modality.measure(perturbations.JPEG_PERTURBATION.apply(Study((source,))))
    (evidence,) = study.evidence.values()
    assert read_cache(evidence.key)
    delete_cached_sources([source.digest])
    assert read_cache(evidence.key) is None


@pytest.mark.parametrize(
    ("command", "key", "measurement"),
    [
        ("histology", "nuclear_score", "nuclear_score_min"),
        pytest.param("cytology", "groove_fraction", "grooved_percent", marks=pytest.mark.figures),
        pytest.param(
            "ultrasound", "image_malignancy", "malignancy_score", marks=pytest.mark.figures
        ),
    ],
)
def test_the_stability_option_gives_every_prediction_a_range(
    command, key, measurement, florid, smear, tmp_path
):
    images = {
        "histology": lambda: florid.source.rgb[:448, :448],
        "cytology": lambda: smear.source.rgb[:500, :600],
        "ultrasound": lambda: generate_scan(Lesion(seed=2))[0].rgb,
    }
    (tmp_path / "image.png").write_bytes(encode_png(images[command](), 0.25))
    arguments = [command, str(tmp_path / "image.png"), "--stability", "--json"]
    assessment = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    by_key = {one["key"]: one["stability"] for one in assessment["predictions"]}
    assert all(one.keys() == {"min", "max", "answer_changes"} for one in by_key.values())
    assert by_key[key]["min"] <= assessment["measurements"][measurement] <= by_key[key]["max"]
    assert any(one["min"] < one["max"] for one in by_key.values() if one["min"] is not None)
