"""The histology draft's controls, models and readings."""

import functools

from pages.components.fields.state import FieldReceiver
from pages.components.model_choice import find_model_by_digest, get_chosen_model
from pages.state.draft import Draft
from thyroboard.estimators.image_models import DeepModel
from thyroboard.estimators.model import TabularModel
from thyroboard.histology.analysis import run_networks
from thyroboard.histology.deep.inference import DeepAnalysis, analyze_with_network
from thyroboard.histology.features import predict_with_model
from thyroboard.histology.fields import HistologySettings, SectionAnalysis, analyze_fields
from thyroboard.io.images import read_image
from thyroboard.schema.study import Study

get_analysis = functools.lru_cache(16)(analyze_fields)
get_model_prediction = functools.lru_cache(16)(predict_with_model)


@functools.lru_cache(16)
def get_deep_analysis(model: DeepModel, study: Study, reading: SectionAnalysis) -> DeepAnalysis:
    return analyze_with_network(model, run_networks(study, [model]), reading)


def get_models(study: Study) -> tuple[DeepModel | None, TabularModel | None]:
    if deep := get_chosen_model(study, DeepModel):
        return deep, find_model_by_digest(HistologySettings(**study.settings).beside, TabularModel)
    return None, get_chosen_model(study, TabularModel)


def add_control(receiver: FieldReceiver, content: bytes, name: str) -> None:
    source = read_image(content, name)
    receiver.add_source(source)
    set_control(receiver.draft, source.digest, True, undo_label=None)


def set_control(
    draft: Draft, digest: str, is_control: bool, undo_label: str | None = "the choice of control"
) -> None:
    others = [
        other for other in HistologySettings(**draft.study.settings).controls if other != digest
    ]
    draft.update_settings(undo_label, controls=others + [digest] * is_control)
