"""Fit the bundled groove score: `python -m scripts.groove_training`."""
