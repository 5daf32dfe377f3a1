"""Convert scores to probabilities. Importing SciPy's versions would slow each command by 0.15 s."""

import numpy as np


def compute_softmax(scores: np.ndarray) -> np.ndarray:
    """Return probabilities that sum to 1 along the last axis of `scores`."""
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def compute_logistic[Values: (float, np.ndarray)](log_odds: Values) -> Values:
    """Return the probability of each of `log_odds`, without overflow."""
    return 0.5 + 0.5 * np.tanh(log_odds / 2)
