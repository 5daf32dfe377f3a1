from .features import measure as measure
from .segmenter import segment as segment
