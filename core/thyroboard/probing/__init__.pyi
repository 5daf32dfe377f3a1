from .bundled_cards import list_bundled_cards as list_bundled_cards
from .cohort_map import compute_subgroup_errors as compute_subgroup_errors
from .cohort_map import map_cohort as map_cohort
from .new_cases import predict as predict
