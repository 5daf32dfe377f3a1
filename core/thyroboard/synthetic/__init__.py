"""Generators of example inputs and cases."""
