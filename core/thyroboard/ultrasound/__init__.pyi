from .api import assess as assess
from .counterfactuals import find_counterfactuals as find_counterfactuals
from .guidelines import Descriptors as Descriptors
from .radiology.analysis import assess_report as assess_report
