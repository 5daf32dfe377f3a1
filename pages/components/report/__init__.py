"""The parts of the FNA report page."""
