"""Real fields at the segmenter's scale, with the nuclei that can be judged."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from scripts.segmenter_training.datasets import Split, load_fields, load_smears
from thyroboard.cytology.fields import find_exclusion_reasons
from thyroboard.cytology.measurement import build_visibility_table
from thyroboard.nuclei.labels import LabelImage
from thyroboard.nuclei.segmenter import SMEARS, load_segmenter
from thyroboard.schema.source import Scale, Source, resample_image

_PALE_FROM = 100  # mean grey level
_MAX_A_SECTION = 50  # so that smears weigh as much


class Sheet(NamedTuple):
    rgb: np.ndarray
    labels: np.ndarray
    chosen: np.ndarray  # rows of label, top, bottom, left and right
    is_smear: bool


def load_development_sheets(sections: Path, smears: Path) -> list[Sheet]:
    """The segmenters' training and validation fields. Of sections, the pale nuclei are chosen."""
    splits: tuple[Split, ...] = ("train", "validation")
    fields = [(f, True) for s in splits for f in load_smears(smears, s) if f.mpp == SMEARS.mpp]
    fields += [(f, False) for s in splits for f in load_fields(sections, s) if f.mpp < SMEARS.mpp]
    sheets = []
    for field, is_smear in fields:
        rgb = resample_image(field.rgb, field.mpp / SMEARS.mpp)
        labels, nuclei = find_assessable(rgb)
        if not is_smear:
            nuclei = nuclei[nuclei["brightness"] >= _PALE_FROM].sample(frac=1, random_state=0)
            nuclei = nuclei[:_MAX_A_SECTION]
        boxes = LabelImage.of(labels).boxes
        sheets.append(Sheet(rgb, labels, boxes[np.isin(boxes[:, 0], nuclei.index)], is_smear))
    return [sheet for sheet in sheets if len(sheet.chosen)]


def find_assessable(rgb: np.ndarray) -> tuple[np.ndarray, pd.DataFrame]:
    labels, source = (
        load_segmenter(SMEARS).find(rgb, 1).labels,
        Source.from_rgb(rgb, "", Scale(SMEARS.mpp)),
    )
    nuclei = build_visibility_table(source, rgb, LabelImage.of(labels), shapely.box(*source.box))
    return labels, nuclei[find_exclusion_reasons(nuclei, SMEARS.mpp) == ""]
