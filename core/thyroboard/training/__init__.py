"""Cohorts, splits, model selection, calibration and evaluation."""
