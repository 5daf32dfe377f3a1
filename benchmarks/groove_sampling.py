"""Coverage and power of the groove estimate, in seeded simulations of a score with recall 0.3."""

import numpy as np

from tests.cytology.simulation import (
    compute_coverage,
    estimate_after,
    estimate_when_settled,
    simulate_smear,
)

RUN_COUNT = 1000
STOPPING_RUN_COUNT = 400
MAX_DECISIONS = 250

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for nucleus_count, field_count in ((150, 1), (500, 3), (3000, 10)):
        for fraction in (0.05, 0.3):
            estimates = [
                estimate_after(simulate_smear(rng, fraction, nucleus_count, field_count), 80)
                for _ in range(RUN_COUNT)
            ]
            excluded = 0.2 if fraction < 0.1 else 0.1
            print(
                f"{nucleus_count} nuclei, true {fraction:.0%}, 80 decisions: "
                f"coverage {compute_coverage(estimates, fraction):.1%}, "
                f"excludes {excluded:.0%} in {1 - compute_coverage(estimates, excluded):.1%}"
            )
    for fraction in (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45):
        estimates = [
            estimate_when_settled(simulate_smear(rng, fraction, 500), MAX_DECISIONS)
            for _ in range(STOPPING_RUN_COUNT)
        ]
        print(
            f"true {fraction:.0%}, stopping when settled: "
            f"coverage {compute_coverage(estimates, fraction):.1%}, "
            f"median {np.median([estimate.sample_size for estimate in estimates]):.0f} decisions"
        )
