"""Draw a stratified random sample for review, and estimate the grooved fraction from it.

Each nucleus has a permanent random key, and each stratum is presented in the order of its keys.
A stratum's sample is the longest decided prefix of that order. A decision made out of order,
such as a click on the image, therefore counts only once the sample reaches its nucleus.

The interval is for the smear that the fields represent, so it has no finite population correction
and does not shrink to a point when every nucleus in the fields is decided.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv, chdtri, ndtr

from thyroboard.cytology.fields import Decision, SmearField
from thyroboard.schema.assessment import Estimate
from thyroboard.stats.intervals import estimate_clustered_fraction

# Independent of the user's threshold, so that changing the threshold cannot change the estimate.
HIGH_SCORE = 0.0
# Neyman's allocation for 5% grooved nuclei and a score with recall 0.3 and specificity 0.975.
HIGH_SCORE_OVERSAMPLING = 2.5


@dataclass(frozen=True, eq=False)
class ReviewQueue:
    """Parallel arrays with one element a nucleus, in the order of review."""

    field_indices: np.ndarray
    labels: np.ndarray
    is_high_score: np.ndarray
    decisions: np.ndarray  # of `Decision`

    def get_strata(self) -> list[np.ndarray]:
        """Return the queue indices of each non-empty stratum."""
        strata = (np.flatnonzero(self.is_high_score), np.flatnonzero(~self.is_high_score))
        return [stratum for stratum in strata if len(stratum)]

    def get_decided_prefix(self, stratum: np.ndarray) -> np.ndarray:
        """Return the indices of `stratum` that precede its first undecided nucleus."""
        is_decided = self.decisions[stratum] != Decision.UNDECIDED
        return stratum[np.logical_and.accumulate(is_decided)]


def build_queue(fields: Sequence[SmearField]) -> ReviewQueue:
    """Pool the nuclei of all `fields`. Those that the user dropped keep their positions."""
    tables = []
    for field_index, field in enumerate(fields):
        nuclei = field.nuclei
        is_eligible = nuclei["software_counted"] | (nuclei["left_out"] == "")
        table = nuclei.loc[is_eligible, ["score", "groove_decision"]]
        keys = generate_keys(field.source.digest, table.index.to_numpy(int))
        tables.append(table.assign(field_index=field_index, key=keys))
    pooled = pd.concat(tables)
    is_high_score = pooled["score"].to_numpy(float) >= HIGH_SCORE
    order = compute_order(is_high_score, pooled["key"].to_numpy())
    return ReviewQueue(
        pooled["field_index"].to_numpy(int)[order],
        pooled.index.to_numpy(int)[order],
        is_high_score[order],
        pooled["groove_decision"].to_numpy(int)[order],
    )


def generate_keys(source_digest: str, labels: np.ndarray) -> np.ndarray:
    """Return a uniform random key for each label, which depends on nothing but the arguments."""
    rng = np.random.default_rng(list(source_digest.encode()))
    return rng.random(labels.max(initial=0) + 1)[labels]


def compute_order(is_high_score: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return indices that interleave the two strata at their sampling rates."""
    priorities = np.zeros(len(keys))
    for members, rate in ((is_high_score, HIGH_SCORE_OVERSAMPLING), (~is_high_score, 1.0)):
        ranks = keys[members].argsort().argsort()
        priorities[members] = ranks / (max(len(ranks), 1) * rate)
    return np.lexsort((~is_high_score, priorities))


MIN_SAMPLE_SIZE = 10  # for an estimate
_MIN_LARGEST_STRATUM_SAMPLE = 5  # so that deciding only the candidates gives no estimate
# The user sees the interval after every decision and stops when it lies within one band. Each
# interval is therefore a 98% one, and stricter past `_PLANNED_SAMPLE_SIZE`, which leaves about
# 95% coverage at the moment of stopping. `python -m benchmarks.groove_sampling` measures that.
_SEQUENTIAL_Z = 2.33
_PLANNED_SAMPLE_SIZE = 80
_HETEROGENEITY_P_VALUE = 0.02


@dataclass(frozen=True)
class GrooveEstimate:
    value: float
    low: float
    high: float
    sample_size: int
    is_full_count: bool  # every assessable nucleus is decided

    @property
    def fraction(self) -> Estimate:
        return Estimate(value=self.value, low=self.low, high=self.high)


def get_sample_size(queue: ReviewQueue) -> int:
    """Return the number of assessable nuclei in the decided part of the random sample."""
    return sum(len(_get_sample(queue, stratum)) for stratum in queue.get_strata())


def count_confirmed(queue: ReviewQueue) -> Estimate | None:
    """Return confirmed over assessable nuclei: a lower bound, however the user found them."""
    is_grooved, is_assessable = queue.decisions == Decision.YES, queue.decisions != Decision.DROPPED
    return estimate_clustered_fraction(
        np.bincount(queue.field_indices, is_grooved),
        np.bincount(queue.field_indices, is_assessable),
    )


def estimate_fraction(queue: ReviewQueue) -> GrooveEstimate | None:
    """Return the stratified estimate, or None while the sample is too small for one."""
    confirmed = count_confirmed(queue)
    if confirmed is None:
        return None
    confirmed_low, confirmed_high = confirmed.low or 0.0, confirmed.high or 1.0
    sample_size = get_sample_size(queue)
    if not (queue.decisions == Decision.UNDECIDED).any():
        return GrooveEstimate(confirmed.value, confirmed_low, confirmed_high, sample_size, True)
    strata = [s for s in queue.get_strata() if (queue.decisions[s] != Decision.DROPPED).any()]
    samples = [_get_sample(queue, stratum) for stratum in strata]
    if sample_size < MIN_SAMPLE_SIZE or not all(map(len, samples)):
        return None

    sizes = np.array([len(sample) for sample in samples])
    if sizes[np.argmax([len(stratum) for stratum in strata])] < _MIN_LARGEST_STRATUM_SAMPLE:
        return None
    grooved = np.array([(queue.decisions[sample] == Decision.YES).sum() for sample in samples])
    # The user would drop unseen nuclei at the same rate as sampled ones.
    seen = np.array([len(queue.get_decided_prefix(stratum)) for stratum in strata])
    populations = np.array([len(stratum) for stratum in strata]) * sizes / seen
    value = float(np.average(grooved / sizes, weights=populations))
    design_effect = _compute_design_effect(queue, samples, populations / sizes)
    low, high = _compute_interval(grooved, sizes, populations, design_effect)
    # Grooves that were confirmed outside the sample exist, whatever the sample suggests.
    value = max(value, confirmed.value)
    return GrooveEstimate(
        value, min(low, value), max(high, confirmed_high, value), sample_size, False
    )


def _get_sample(queue: ReviewQueue, stratum: np.ndarray) -> np.ndarray:
    prefix = queue.get_decided_prefix(stratum)
    return prefix[queue.decisions[prefix] != Decision.DROPPED]


def _compute_interval(
    grooved: np.ndarray, sizes: np.ndarray, populations: np.ndarray, design_effect: float
) -> tuple[float, float]:
    """Match a beta distribution to the weighted sum of the strata's Jeffreys posteriors."""
    weights = populations / populations.sum()
    means = (grooved + 0.5) / (sizes + 1)
    mean = weights @ means
    within_strata = weights**2 @ (means * (1 - means) / (sizes + 2))
    between_strata = weights @ (means - mean) ** 2 / (populations.sum() + 1)
    concentration = (mean * (1 - mean) / (within_strata + between_strata) - 1) / design_effect
    z = np.sqrt(_SEQUENTIAL_Z**2 + 2 * np.log(max(sizes.sum() / _PLANNED_SAMPLE_SIZE, 1)))
    low, high = betaincinv(mean * concentration, (1 - mean) * concentration, ndtr([-z, z]))
    return float(low), float(high)


def _compute_design_effect(
    queue: ReviewQueue, samples: list[np.ndarray], sampling_weights: np.ndarray
) -> float:
    """Return the variance inflation from fields that differ by more than chance, or else 1."""
    indices = np.concatenate(samples)
    weights = np.repeat(sampling_weights, [len(sample) for sample in samples])
    is_grooved = queue.decisions[indices] == Decision.YES
    residuals = weights * (is_grooved - np.average(is_grooved, weights=weights))
    field_indices = queue.field_indices[indices]
    field_count = len(np.unique(field_indices))
    if field_count < 2 or not residuals.any():
        return 1.0
    by_field = np.bincount(field_indices, residuals)
    statistic = field_count * (by_field @ by_field) / (residuals @ residuals)
    if statistic < chdtri(field_count - 1, _HETEROGENEITY_P_VALUE):
        return 1.0
    return float(statistic / (field_count - 1))
