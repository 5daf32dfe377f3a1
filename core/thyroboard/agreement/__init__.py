"""Measure agreement between human readers."""
