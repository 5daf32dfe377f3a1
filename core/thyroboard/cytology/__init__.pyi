from .api import assess as assess
from .api import assess_slide as assess_slide
