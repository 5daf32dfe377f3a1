from .api import compute_track_records as compute_track_records
from .api import find_similar_images as find_similar_images
from .api import index_reference_directory as index_reference_directory
from .api import set_default_model as set_default_model
from .api import train_from_library as train_from_library
