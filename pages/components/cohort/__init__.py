"""Choosing a cohort, and checking how it was understood."""
