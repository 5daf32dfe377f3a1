"""Measure the nuclear score's reference values on real non-PTC fields.

Usage: `python -m scripts.measure_nuclear_reference HISTOLOGY_DATA_DIRECTORY`.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from thyroboard.histology.features import GLOSSARY, IN_PIXELS
from thyroboard.histology.fields import select_nuclei
from thyroboard.histology.measurement import measure_sections
from thyroboard.histology.score import REFERENCE_FILE, Reference, build_measure_table
from thyroboard.io.images import as_sources
from thyroboard.nuclei.segmenter import compute_segmenter_digest

MPP = 0.5  # judged by eye: no source states its scale
_BN_1_TILES = (104, 105, 1006, 1030, 1046, 1047, 1050, 1052, 1054, 1056, 1059, 1060)
# Every field that its source calls normal and that shows 20 bland follicular nuclei
# (model-labelled), by case.
FIELDS_BY_CASE = {
    "BN_1": [f"thyroid-tiles/images/n_BN_1_{number}.webp" for number in _BN_1_TILES],
    "PTC_1, normal part": ["thyroid-tiles/images/n_PTC_1_48.webp"],
    "OpenStax": ["teaching-fields/normal_1.png"],
    "Columbia": ["teaching-fields/normal_2.jpg"],
}


def measure_reference(paths: Sequence[Path]) -> Reference:
    fields = []
    for evidence in measure_sections(list(as_sources(list(paths), MPP).values())).values():
        nuclei = select_nuclei(evidence.objects, (), is_control=True).query(
            "left_out_of_score == ''"
        )
        fields.append(nuclei.assign(area_um2=nuclei["area_px"] * MPP**2))
    values = pd.DataFrame([build_measure_table(nuclei, "area_um2").mean() for nuclei in fields])
    pooled = pd.concat(fields)
    columns = [name for name in GLOSSARY if name in pooled and name not in IN_PIXELS.values()]
    levels = (np.arange(40) + 0.5) / 40
    return Reference(
        segmenter=compute_segmenter_digest(),
        means=values.mean().round(4).to_dict(),
        spreads=values.std().round(4).to_dict(),
        quantiles={name: pooled[name].quantile(levels).round(3).tolist() for name in columns},
    )


if __name__ == "__main__":
    all_paths = [Path(sys.argv[1], file) for files in FIELDS_BY_CASE.values() for file in files]
    REFERENCE_FILE.write_text(measure_reference(all_paths).model_dump_json() + "\n")
