"""The parts of the Slide page."""
