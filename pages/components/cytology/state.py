"""The cached analysis of the cytology draft."""

import functools

from pages.components.model_choice import get_chosen_model
from thyroboard.cytology.analysis import SmearAnalysis, analyze_fields
from thyroboard.cytology.detection import run_detector
from thyroboard.estimators.image_models import Detector
from thyroboard.schema.study import Study


@functools.lru_cache(16)
def _analyze_cached(study: Study, detector: Detector | None) -> SmearAnalysis:
    return analyze_fields(run_detector(study, detector), detector)


def get_analysis(study: Study) -> SmearAnalysis:
    return _analyze_cached(study, get_chosen_model(study, Detector))
