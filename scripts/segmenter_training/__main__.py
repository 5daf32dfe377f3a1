"""Train and compress a segmenter, choose its checkpoint on validation, then test it."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from scripts.segmenter_training.augmentation import Crops
from scripts.segmenter_training.datasets import (
    OutlinedField,
    load_fields,
    load_smear_training_fields,
    load_smears,
)
from scripts.segmenter_training.distillation import distil_segmenter
from scripts.segmenter_training.extra_fields import load_extra_sections, load_extra_smears
from scripts.segmenter_training.matching import match_instances
from scripts.segmenter_training.quantization import export_quantized
from thyroboard.estimators.onnx_inference import Network, load_network, predict_maps
from thyroboard.networks.architectures import UNet, map_loss
from thyroboard.networks.training import Schedule, Task, train_network
from thyroboard.nuclei.segmenter import (
    SECTIONS,
    SMEARS,
    Segmenter,
    Thresholds,
    cut_instances,
    load_segmenter,
)

ENCODER = "resnet18.a1_in1k"
_CALIBRATION_STEP = 10**6  # beyond every training step, so these crops are new


def main(
    data: Annotated[Path, typer.Argument(help="The directory that holds monuseg/ and tnbc/.")],
    smears: Annotated[
        Path | None,
        typer.Option(help="Train the one for smears, from the directory with thyroid-fields/."),
    ] = None,
    steps: int = 20_000,
    student_steps: int = 1600,
    seed: int = 0,
) -> None:
    """Retrain the nuclei segmenter. Run it again to resume."""
    preparation = SMEARS if smears else SECTIONS
    load = partial(load_smears, smears) if smears else partial(load_fields, data)
    training = load_smear_training_fields(smears, data) if smears else load("train")
    validation, out = load("validation"), preparation.directory
    checkpoints = Path("checkpoints", out.name)
    for directory in (out, checkpoints):
        directory.mkdir(parents=True, exist_ok=True)
    build_crops = partial(Crops, mpp=preparation.mpp, smears=bool(smears))
    # The nuclear score and the focus check are calibrated on outlines cut at these thresholds.
    thresholds = load_segmenter(preparation).thresholds
    validate = partial(_score_network, validation, thresholds)
    teacher = train_network(
        partial(UNet, ENCODER, maps=3),
        Task(build_crops(training, seed=seed), map_loss, validate),
        Schedule(steps, seed=seed),
        checkpoints / "teacher.pt",
        _print_progress,
    )
    extra = load_extra_smears(smears) if smears else load_extra_sections(data)
    crops = build_crops(training + extra, seed=seed + 1)
    student = distil_segmenter(
        teacher, crops, validate, student_steps, checkpoints / "student.pt", _print_progress
    )
    calibration = np.concatenate([crops(_CALIBRATION_STEP + index)[0] for index in range(8)])
    (out / "model.onnx").write_bytes(export_quantized(student, calibration))
    segmenter = Segmenter(load_network((out / "model.onnx").read_bytes()), thresholds, preparation)
    for name, fields in (("validation", validation), ("test", load("test"))):
        scores = [
            asdict(match_instances(f.labels, segmenter.predict_labels(f.rgb, f.mpp)))
            for f in fields
        ]
        print(name, *(f"{key} {np.mean([s[key] for s in scores]):.3f}" for key in scores[0]))


def _print_progress(step: int, loss: float, score: float) -> None:
    print(f"step {step}: loss {loss:.3f}, validation {score:.4f}", flush=True)


def _score_network(fields: list[OutlinedField], thresholds: Thresholds, network: Network) -> float:
    """Return the mean of AJI and panoptic quality, weighing `fields` by their nuclei."""
    qualities = []
    for field in fields:
        labels = cut_instances(predict_maps(network, field.rgb), field.labels.shape, thresholds)
        score = match_instances(field.labels, labels)
        qualities.append((score.aji + score.panoptic_quality) / 2)
    return float(np.average(qualities, weights=[field.labels.max() for field in fields]))


if __name__ == "__main__":
    typer.run(main)
