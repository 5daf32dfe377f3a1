"""Texture statistics inside outlined objects."""
