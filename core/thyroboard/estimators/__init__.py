"""Trained models as they are stored and applied, without torch or scikit-learn."""
