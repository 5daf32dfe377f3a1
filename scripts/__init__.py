"""Maintainers' scripts that fit the bundled models. They are not in the wheel."""
