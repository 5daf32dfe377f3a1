"""Weigh the groove measures on real nuclei with and without grooves drawn in."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from scripts.groove_training.datasets import Sheet
from scripts.groove_training.drawing import apply_stain
from thyroboard.cytology.grooves import MEASURES, GrooveRule, transform_measures
from thyroboard.cytology.measurement import describe_extractor, measure_field
from thyroboard.nuclei.segmenter import SMEARS
from thyroboard.schema.source import Scale, Source

FLAGGED_FRACTION = 0.025  # of untouched smear nuclei
INCLUSION_FRACTION = 0.005
_MIN_WEIGHT = 0.08  # for an SD. Each measure is in the definition, so each counts.


def measure_sheets(
    sheets: Sequence[Sheet], drawing: Callable[..., np.ndarray] | None
) -> pd.DataFrame:
    """The chosen nuclei, found and measured afresh after drawing into each."""
    rng, tables = np.random.default_rng(0), []
    for sheet in sheets:
        rgb = sheet.rgb.copy()
        for label, top, bottom, left, right in sheet.chosen:
            if drawing:
                window = np.s_[top:bottom, left:right]
                shade = drawing(sheet.labels[window] == label, SMEARS.mpp, rng)
                rgb[window] = apply_stain(rgb[window], shade, rng)
        nuclei = measure_field(Source.from_rgb(rgb, "", Scale(SMEARS.mpp))).objects
        under = sheet.labels[nuclei["y_px"].astype(int), nuclei["x_px"].astype(int)]
        tables.append(nuclei[np.isin(under, sheet.chosen[:, 0])].assign(is_smear=sheet.is_smear))
    return pd.concat(tables, ignore_index=True)


def fit_rule(plain: pd.DataFrame, alike: pd.DataFrame, grooved: pd.DataFrame) -> GrooveRule:
    """Logistic weights, each held to the direction that its meaning allows."""
    means, spreads = transform_measures(plain).mean(), transform_measures(plain).std()
    rows = (
        ((transform_measures(pd.concat([plain, alike, grooved])) - means) / spreads)
        .assign(base=1)
        .to_numpy()
    )
    signs = np.r_[-np.ones(len(plain) + len(alike)), np.ones(len(grooved))]

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (rows @ weights)
        return -log_expit(margins).sum(), -(signs * expit(-margins)) @ rows

    bounds = [
        (_MIN_WEIGHT, None) if m.direction > 0 else (None, -_MIN_WEIGHT) for m in MEASURES.values()
    ]
    start = np.zeros(rows.shape[1])
    fitted = minimize(compute_loss, start, jac=True, bounds=[*bounds, (None, None)]).x[:-1]
    scores = pd.Series(rows[: len(plain), :-1] @ fitted)
    cut_off = scores[plain["is_smear"]].quantile(1 - FLAGGED_FRACTION)
    return GrooveRule(
        measured_by=describe_extractor(),
        base=round(-cut_off, 3),
        means=means.round(4).to_dict(),
        weights=(fitted / spreads).round(4).to_dict(),
        inclusion_contrast=round(plain["inclusion_contrast"].quantile(1 - INCLUSION_FRACTION), 3),
    )
