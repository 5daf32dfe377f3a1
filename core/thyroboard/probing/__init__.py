"""Probe a trained model: give it new cases, map its cohort, and read the bundled models' cards."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
