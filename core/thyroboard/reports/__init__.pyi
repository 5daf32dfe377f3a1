from .analysis import assess as assess
