"""The compiled loop of `pipeline.Trees`, apart so that other classifiers need not import numba."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def average_tree_votes(
    rows: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    fractions: np.ndarray,
) -> np.ndarray:
    votes = np.zeros((len(rows), fractions.shape[1]))
    for root in roots:
        for row in range(len(rows)):
            node = root
            while features[node] >= 0:
                node = children[node, int(rows[row, features[node]] > thresholds[node])]
            for label in range(fractions.shape[1]):
                votes[row, label] += fractions[node, label]
    return votes / len(roots)
