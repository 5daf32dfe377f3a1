"""Recipes for report text."""
