"""Build the bundled malignancy models from TN5000: the network's file, and Shin's companion."""

import datetime
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import typer

from scripts.ultrasound_training import datasets
from thyroboard.estimators.bands import choose_thresholds, measure_bands
from thyroboard.estimators.serialization import finalize_model, write_model_directory
from thyroboard.runtime.parallel import map_parallel
from thyroboard.schema.assessment import Basis, KindConfirmation
from thyroboard.schema.source import Source
from thyroboard.stats.metrics import estimate_metrics
from thyroboard.training.dataset import Dataset
from thyroboard.training.trainer import train_tabular_model
from thyroboard.ultrasound import training
from thyroboard.ultrasound.analysis import COMPANION_DIRECTORY, NETWORK_DIRECTORY
from thyroboard.ultrasound.api import build_hint_corrections
from thyroboard.ultrasound.cohorts import FEATURES
from thyroboard.ultrasound.malignancy import crop_nodule
from thyroboard.ultrasound.measurement import MeasuredNodule, measure_nodule
from thyroboard.ultrasound.radiomics import RESAMPLED_EXTRACTOR
from thyroboard.ultrasound.recipes.network import NODULE_RECIPE
from thyroboard.ultrasound.recipes.radiomics import SHIN_ANN_RECIPE, SHIN_SVM_RECIPE
from thyroboard.ultrasound.scans import Scan, ScanSettings

_CAVEAT = (
    "Trained at one hospital, mostly on papillary carcinoma. Accuracy falls elsewhere (a trial "
    "model's AUC fell from 0.93 to 0.77), so the ratio is shrunk."
)
_CLASSES = tuple(NODULE_RECIPE.classes)
_SPLITS: tuple[datasets.Split, ...] = ("train", "validation", "test")


def _measure_scan(scan: datasets.BiopsiedScan, is_boxed: bool) -> tuple[Source, MeasuredNodule]:
    """Outline a TN5000 scan within its box, or unaided."""
    source = Source.from_rgb(cv2.cvtColor(scan.grey, cv2.COLOR_GRAY2RGB), scan.file.stem)
    hints = build_hint_corrections(source, box=scan.box) if is_boxed else []
    corrections = [*hints, KindConfirmation(source=source.digest)]
    return source, measure_nodule(Scan(source, ScanSettings()), corrections)


def _measure_cases(data: Path) -> tuple[pd.DataFrame, list[np.ndarray], pd.DataFrame]:
    """Return the cases, their crops and their features.

    Training nodules are outlined within their boxes. The others are found unaided, as in use,
    and from the box only where nothing is found, as a user would then draw one.
    """

    def measure_case(pair: tuple[datasets.Split, datasets.BiopsiedScan]) -> tuple | None:
        split, scan = pair
        source, nodule = _measure_scan(scan, is_boxed=split == "train")
        if nodule.rejection:
            source, nodule = _measure_scan(scan, is_boxed=True)
        if nodule.rejection:
            return None
        diagnosis = _CLASSES[scan.is_malignant]
        case = {"case": scan.file.stem, "box": scan.box, "split": split, "group": scan.block}
        case |= {"patient": "", "diagnosis": diagnosis, "label": diagnosis, "generated": False}
        return case, crop_nodule(source, nodule).rgb, nodule.native_features

    scans = [
        (split, scan) for split in _SPLITS for scan in datasets.load_biopsied_scans(data, split)
    ]
    cases, crops, features = zip(*filter(None, map_parallel(measure_case, scans)), strict=True)
    return pd.DataFrame(cases), list(crops), pd.DataFrame(features)


def _write_network(cases: pd.DataFrame, crops: list[np.ndarray]) -> None:
    onnx, head = training.export_classifier(training.load_bundled_encoder())
    sample = training.NoduleSample(cases, np.arange(len(cases)), crops)
    split = training.CaseSplit(*(np.flatnonzero(cases["split"] == name) for name in _SPLITS))
    card_fields = {
        "name": "Malignancy network (TN5000)",
        "question": NODULE_RECIPE.question,
        "recipe": NODULE_RECIPE.name,
        "preset": "fine-tune",
        "modality": NODULE_RECIPE.modality,
        "basis": Basis.PATIENTS,
        "trained_on": datetime.date.today().isoformat(),
        "software": f"Thyroboard {version('thyroboard')}",
        "seed": 0,
        "classes": _CLASSES,
        "unit": "image",
        "patients": None,
        "network": "EfficientNet-B0, trained on TN5000",
        "caveat": _CAVEAT,
    }
    vectors = training.compute_vectors(onnx, crops)
    model = training.build_nodule_model(onnx, head, sample, vectors, split, card_fields)
    known = cases.iloc[sample.select_stills(split.training, split.validation)]
    test = cases.iloc[split.test]
    references = model.references.model_copy(
        update={
            "names": tuple(known["case"]),
            "boxes": tuple(known["box"]),
            "test_boxes": tuple(test["box"]),
        }
    )
    results = model.results.model_copy(update={"names": tuple(test["case"])})
    model = finalize_model(replace(model, references=references, results=results))
    write_model_directory(model, NETWORK_DIRECTORY)


def _write_companion(cases: pd.DataFrame, features: pd.DataFrame) -> None:
    """Train Shin's network and SVM, and bundle the one with the better cross-validated AUC."""
    is_test = cases["split"] == "test"
    dataset = Dataset(
        cases=cases[~is_test].reset_index(drop=True),
        table=features[~is_test].reset_index(drop=True).round(5),
        classes=_CLASSES,
        unit="image",
        identified=False,
        generated=cases["generated"][~is_test].to_numpy(),
        measured_by=RESAMPLED_EXTRACTOR,  # whose spacing is that of these scans
        known=FEATURES,
        failures={},
        columns={},
    )
    labels = cases["label"][is_test].map(_CLASSES.index).to_numpy()
    blocks, trained = cases["group"][is_test].to_numpy(), []
    for recipe in (SHIN_ANN_RECIPE, SHIN_SVM_RECIPE):
        model = train_tabular_model(
            dataset, replace(recipe, scheme="folds"), "Malignancy by radiomics (TN5000)"
        )
        rows = features[is_test][[feature.name for feature in model.card.features]].to_numpy()
        probabilities = model.predictor.pipeline.predict_probabilities(rows)
        trained.append((model, probabilities[:, 1]))
        print(recipe.name, "cross-validated AUC", model.card.metrics["auc"].format_interval(".3f"))
        for name, estimate in estimate_metrics(labels, probabilities, blocks).items():
            print(f"  test {name}", estimate.format_interval(".3f"))
    model, scores = max(trained, key=lambda pair: pair[0].card.metrics["auc"].value)
    results = model.results.model_copy(update={"names": tuple(dataset.cases["case"])})
    write_model_directory(replace(model, results=results), COMPANION_DIRECTORY)
    thresholds = choose_thresholds(model.results.labels, model.results.probabilities[:, 1])
    bands = measure_bands(thresholds, labels, scores, blocks)
    (COMPANION_DIRECTORY / "bands.json").write_text(bands.model_dump_json(indent=1) + "\n")


def bundle_models(data: Path) -> None:
    """Rebuild both models from DATA/tn5000, with the bundled outliner and trained weights."""
    cases, crops, features = _measure_cases(data)
    _write_network(cases, crops)
    _write_companion(cases, features)


if __name__ == "__main__":
    typer.run(bundle_models)
