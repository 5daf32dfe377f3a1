"""Papers' methods for smears."""
