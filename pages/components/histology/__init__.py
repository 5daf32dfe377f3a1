"""The parts of the Histology page."""
