"""Simulated reviews that run the product's sampling order, estimator and stopping rule."""

from dataclasses import replace

import numpy as np

from thyroboard.cytology.bands import is_settled
from thyroboard.cytology.fields import Decision
from thyroboard.cytology.sampling import (
    ReviewQueue,
    compute_order,
    estimate_fraction,
    generate_keys,
)


def simulate_smear(rng, fraction, nucleus_count, field_count=1, recall=0.3, false_rate=0.025):
    """Return a queue with every true decision. `fraction` is one value, or one a field."""
    labels = np.arange(nucleus_count)
    field_indices = labels % field_count
    is_grooved = rng.random(nucleus_count) < np.broadcast_to(fraction, field_count)[field_indices]
    is_high_score = rng.random(nucleus_count) < np.where(is_grooved, recall, false_rate)
    order = compute_order(is_high_score, generate_keys(rng.bytes(8).hex(), labels))
    decisions = np.where(is_grooved, Decision.YES, Decision.NO)
    return ReviewQueue(field_indices[order], order, is_high_score[order], decisions[order])


def estimate_after(truth, decision_count, also_decided=False):
    """Estimate from the first `decision_count` nuclei and the mask `also_decided`."""
    is_decided = (np.arange(len(truth.labels)) < decision_count) | also_decided
    decisions = np.where(is_decided, truth.decisions, Decision.UNDECIDED)
    return estimate_fraction(replace(truth, decisions=decisions))


def estimate_when_settled(truth, max_decisions, step=1):
    """Stop as soon as the band is settled, or at `max_decisions`."""
    for decision_count in range(50, max_decisions + 1, step):
        estimate = estimate_after(truth, decision_count)
        if is_settled(estimate, "pap"):
            break
    return estimate


def compute_coverage(estimates, fraction):
    return np.mean([estimate.low <= fraction <= estimate.high for estimate in estimates])
