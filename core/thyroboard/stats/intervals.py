"""Compute confidence intervals for data that are clustered by patient or by field."""

from collections.abc import Callable

import numpy as np

from thyroboard.schema.assessment import Estimate

RESAMPLES = 1000


def bootstrap_intervals(
    statistics: Callable[[np.ndarray], dict[str, float]], patients: np.ndarray
) -> dict[str, Estimate]:
    """Return 95% percentile intervals from resampling `patients`.

    `statistics` receives the number of times that each case was drawn. An undefined statistic is
    omitted, and one that is constant across resamples has no interval.
    """
    rng = np.random.default_rng(0)
    unique, patient_indices = np.unique(patients, return_inverse=True)
    with np.errstate(all="ignore"):
        values = statistics(np.ones(len(patients)))
        draws = rng.multinomial(len(unique), np.full(len(unique), 1 / len(unique)), RESAMPLES)
        samples = np.array(
            [list(statistics(draw[patient_indices].astype(float)).values()) for draw in draws]
        )
    estimates = {}
    for (name, value), sample in zip(values.items(), samples.T, strict=True):
        if np.isfinite(value):
            low, high = np.nanquantile(np.r_[sample, value], [0.025, 0.975])
            estimates[name] = (
                Estimate(value=value, low=low, high=high) if low < high else Estimate(value=value)
            )
    return estimates


_Z = 1.959964


def estimate_clustered_fraction(hits: np.ndarray, totals: np.ndarray) -> Estimate | None:
    """Estimate a fraction from counts by field, or return None if `totals` are all 0.

    The interval is Wilson's, widened by Rao and Scott's design effect.
    """
    total, fields = int(totals.sum()), np.count_nonzero(totals)
    if not total:
        return None
    fraction, effective = hits.sum() / total, float(total)
    if fields > 1 and 0 < fraction < 1:
        variance = fields / (fields - 1) * ((hits - fraction * totals) ** 2).sum() / total**2
        effective /= max(variance * total / (fraction * (1 - fraction)), 1)
    centre = (fraction * effective + _Z**2 / 2) / (effective + _Z**2)
    half_width = (
        _Z * np.sqrt(fraction * (1 - fraction) * effective + _Z**2 / 4) / (effective + _Z**2)
    )
    return Estimate(
        value=fraction, low=max(centre - half_width, 0), high=min(centre + half_width, 1)
    )
