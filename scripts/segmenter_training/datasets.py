"""Public sections and smears as outlined fields, split by patient."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

Split = Literal["train", "validation", "test"]

# Four organs, fixed and frozen, and one patient of the second laboratory.
VALIDATION_PATIENTS = {"TCGA-38-6178", "TCGA-AR-A1AK", "TCGA-DK-A2I6", "TCGA-G9-6356", "11"}
# The thyroid smears name no patients, so fields that look alike share a split. The rest train.
HELD_OUT_SMEARS: dict[str, Split] = {
    **{f"B5_{n}": "validation" for n in (194, 197, 199, 213, 221)},
    **{f"B5_{n}": "test" for n in (150, 201, 161, 163, 164, 189, 167, 175, 218, 212, 216)},
}
SMEAR_MPP = 0.32  # by the scale bar in some of them


@dataclass(frozen=True)
class OutlinedField:
    rgb: np.ndarray
    labels: np.ndarray
    mpp: float
    label_offset_px: float  # how far up and left of the picture the labels lie
    weight: float = 1.0  # how often it is drawn, against other fields as large and as cellular


def load_fields(directory: Path, split: Split) -> list[OutlinedField]:
    """Read one split from the folder that holds `monuseg/` and `tnbc/`, each with a manifest."""
    fields = []
    for dataset in ("monuseg", "tnbc"):
        for row in read_manifest(directory / dataset):
            held_out = row["patient"] in VALIDATION_PATIENTS
            if ("validation" if held_out else row.get("split", "train")) != split:
                continue
            fields.append(
                OutlinedField(
                    *_read_pair(
                        *(directory / dataset / row[key] for key in ("file", "label_file"))
                    ),
                    # The three TCGA-HE slides were scanned at 20x.
                    mpp=0.5 if row["patient"].startswith("TCGA-HE") else 0.25,
                    label_offset_px=0.5 if row.get("split") == "train" else 0.0,
                )
            )
    return fields


def load_smears(directory: Path, split: Split) -> list[OutlinedField]:
    """One split of the thyroid smears, from the folder that holds `thyroid-fields/`."""
    fields = []
    for row in read_manifest(directory := directory / "thyroid-fields"):
        if HELD_OUT_SMEARS.get(row["id"], "train") == split:
            at_20x = float(row["median_diameter_px"]) < 16
            fields.append(_load_smear(directory, row, SMEAR_MPP * (2 if at_20x else 1)))
    return fields


def load_smear_training_fields(smears: Path, sections: Path) -> list[OutlinedField]:
    """The thyroid smears are all Romanowsky, so cervical smears and sections add other stains."""
    cervical = [
        _load_smear(smears / "pap-nuclei", row, 0.8) for row in read_manifest(smears / "pap-nuclei")
    ]
    return [
        *load_smears(smears, "train"),
        *(replace(field, weight=0.2) for field in cervical),
        *(replace(field, weight=0.09) for field in load_fields(sections, "train")),
    ]


def _load_smear(directory: Path, row: dict[str, str], mpp: float) -> OutlinedField:
    return OutlinedField(*_read_pair(directory / row["image"], directory / row["label"]), mpp, 0.0)


def _read_pair(image: Path, labels: Path) -> tuple[np.ndarray, np.ndarray]:
    return np.array(Image.open(image).convert("RGB")), np.array(Image.open(labels), np.int32)


def read_manifest(directory: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((directory / "manifest.csv").read_text("utf-8").splitlines()))
