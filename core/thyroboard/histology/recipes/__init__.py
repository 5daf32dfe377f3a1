"""Recipes for H&E."""
