"""The model-labelled nuclei of one real PTC smear, and the software's results on them."""

from pathlib import Path
from typing import Literal

import pandas as pd
import shapely

from tests.cytology.drawn import read_field
from thyroboard.paths import BUNDLED_MODELS

LABELS_FILE = BUNDLED_MODELS / "grooves" / "ptc_smear_labels.csv"
Half = Literal["tuning", "held_out"]


def read_ptc_smear(data: Path) -> pd.DataFrame:
    """Return the nuclei of the labelled smear, read with no scale as a user's upload would be."""
    return read_field(data / "cytology" / "teaching-fields" / "ptc_smear.jpg", None).nuclei


def load_labels(half: Half) -> pd.DataFrame:
    """Return `x_px`, `y_px` and `label` for each labelled nucleus in one half of the image."""
    labels = pd.read_csv(LABELS_FILE)
    return labels[labels["split"] == half]


def match_labels(nuclei: pd.DataFrame, half: Half) -> pd.DataFrame:
    """Join each label to the row of `nuclei` under its point, or to NaN if none was found."""
    truth = load_labels(half).reset_index(drop=True)
    points = shapely.points(truth[["x_px", "y_px"]])
    point_rows, nucleus_rows = shapely.STRtree(nuclei["outline"]).query(points, "intersects")
    matched = nuclei.iloc[nucleus_rows].set_axis(point_rows)
    return truth[["label"]].join(matched[~matched.index.duplicated()])


def count_by_label(nuclei: pd.DataFrame, half: Half) -> pd.DataFrame:
    """Return how many nuclei of each label there are, and how many are assessable and flagged."""
    matched = match_labels(nuclei, half)
    flags = matched[["software_counted", "software_grooved"]].eq(True).assign(labelled=True)
    return flags.groupby(matched["label"]).sum()
