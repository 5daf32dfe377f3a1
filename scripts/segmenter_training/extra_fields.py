"""Fields without expert outlines, on which the student also learns to imitate its teacher."""

import itertools
from pathlib import Path
from typing import get_args

import numpy as np

from scripts.segmenter_training.datasets import OutlinedField, read_manifest
from thyroboard.io.images import read_image
from thyroboard.nuclei import segment
from thyroboard.nuclei.segmenter import SMEARS, load_segmenter
from thyroboard.synthetic import cytology, histology

_TILE_MPP = 0.5
_HELD_OUT_SLIDES = ("BN_1", "FTC_1")  # the nuclear score and robustness are checked on these
_TUNING_WIDTH_PX = 2036  # of the PTC smear; the groove score's held-out half lies beyond
_GENERATED_PX = 640
_FIRST_SEED = 90_000  # no example or test uses these seeds


def load_extra_sections(directory: Path) -> list[OutlinedField]:
    """Return thyroid tiles with the bundled segmenter's labels, and six generated fields."""
    fields = []
    for row in read_manifest(directory / "thyroid-tiles"):
        if row["slide"] not in _HELD_OUT_SLIDES:
            rgb = read_image(directory / "thyroid-tiles" / row["file"]).rgb
            fields.append(OutlinedField(rgb, segment(rgb, _TILE_MPP), _TILE_MPP, 0.0, 2.0))
    for seed, level in enumerate(np.linspace(0, 1, 6), _FIRST_SEED):
        atypia = histology.Atypia(level, level, level)
        field = histology.generate_field(
            histology.Tissue(atypia, _GENERATED_PX, _GENERATED_PX, seed=seed)
        )
        fields.append(OutlinedField(field.source.rgb, field.labels, histology.MPP, 0.0, 0.6))
    return fields


def load_extra_smears(directory: Path) -> list[OutlinedField]:
    """Return wet-fixed thyroid smears with the bundled segmenter's labels, and generated ones."""
    teaching, segmenter = directory / "teaching-fields", load_segmenter(SMEARS)
    images = [(read_image(teaching / "ptc_smear.jpg").rgb[:, :_TUNING_WIDTH_PX].copy(), 3.0)]
    images += [(read_image(teaching / f"guan2019_fig1{part}.png").rgb, 2.0) for part in "ABDE"]
    fields = []
    for rgb, weight in images:
        found = segmenter.find(rgb, segmenter.zoom_for(rgb, None))
        fields.append(OutlinedField(found.rgb, found.labels, SMEARS.mpp, 0.0, weight))
    kinds = itertools.product(get_args(cytology.Stain), (0.1, 0.9))
    for seed, (stain, atypia) in enumerate(kinds, _FIRST_SEED):
        field = cytology.generate_smear(
            cytology.Smear(stain, atypia, 0.2, 0.03, _GENERATED_PX, _GENERATED_PX, seed)
        )
        fields.append(OutlinedField(field.source.rgb, field.labels, cytology.MPP, 0.0, 0.3))
    return fields
