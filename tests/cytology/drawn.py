"""Trying the groove score on real fields with painted grooves, for tests and benchmarks."""

import numpy as np
import pandas as pd
import shapely

from scripts.segmenter_training.datasets import load_fields, load_smears
from tests.cytology.painting import CONTRASTS, with_grooves
from thyroboard.cytology.analysis import analyze_fields
from thyroboard.cytology.api import measure_study
from thyroboard.cytology.fields import CytologySettings
from thyroboard.schema.study import confirm_image_kinds

PALE_FROM = 100  # mean grey level


def load_held_out_fields(data, kind):
    """Each field with its assessable nuclei. In sections, those are the pale ones only."""
    if kind == "smears":
        fields = load_smears(data / "cytology", "test")
    else:
        fields = load_fields(data / "histology", "test")
    counted = [read_field(field.rgb, field.mpp).counted for field in fields]
    return [
        (field, nuclei[nuclei["brightness"] >= PALE_FROM * (kind == "sections")])
        for field, nuclei in zip(fields, counted, strict=True)
    ]


def read_field(rgb, mpp):
    study = measure_study(rgb, mpp, CytologySettings())
    return analyze_fields(confirm_image_kinds(study)).fields[0]  # sections are read as smears too


def collect_untouched(fields):
    return pd.concat(nuclei for _, nuclei in fields)


def measure_drawn_grooves(fields, seed=0, round_count=4):
    """Paint one nucleus in ten in each round, and read the picture afresh. A groove whose nucleus
    is then missed or left out counts as not found.
    """
    rng, rows = np.random.default_rng(seed), []
    for field, nuclei in fields:
        for contrast in list(CONTRASTS) * round_count:
            chosen = nuclei["outline"][rng.permutation(len(nuclei)) % 10 == 0]
            rgb, middles = with_grooves(field.rgb, chosen, contrast, field.mpp, rng)
            flagged = shapely.union_all(read_field(rgb, field.mpp).grooved["outline"].to_numpy())
            rows += [(contrast, hit) for hit in shapely.intersects_xy(flagged, *middles.T)]
    return pd.DataFrame(rows, columns=["contrast", "found"])
