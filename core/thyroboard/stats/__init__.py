"""Confidence intervals and metrics."""
