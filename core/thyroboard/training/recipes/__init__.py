"""Recipes that belong to no modality."""
