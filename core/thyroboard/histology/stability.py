"""How the answers for H&E fields are tested for stability."""

from dataclasses import replace

from thyroboard.errors import InputError
from thyroboard.histology.analysis import SCORE_KEY
from thyroboard.histology.measurement import SUPPLIED_LABELS
from thyroboard.microscopy.stability import list_field_perturbations
from thyroboard.schema.stability import Perturbation, SweepPlan
from thyroboard.schema.study import Study

_SWEPT_SETTINGS = ("controls", "same_zoom")


def _list_perturbations(study: Study) -> tuple[Perturbation, ...]:
    if any(one.facts.get("segmenter") == SUPPLIED_LABELS for one in study.evidence.values()):
        raise InputError("Stability is tested with the bundled segmenter, so give no label image.")
    return list_field_perturbations(study)


def _select_inputs(study: Study) -> Study:
    settings = {name: value for name, value in study.settings.items() if name in _SWEPT_SETTINGS}
    return replace(study, settings=settings)


SWEEP_PLAN = SweepPlan(_list_perturbations, _select_inputs, {SCORE_KEY: "the nuclear score"})
