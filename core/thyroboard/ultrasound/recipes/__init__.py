"""Recipes for ultrasound."""
