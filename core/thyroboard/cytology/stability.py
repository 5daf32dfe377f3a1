"""How the groove candidates of smear fields are tested for stability."""

from dataclasses import replace

from thyroboard.microscopy.stability import list_field_perturbations
from thyroboard.schema.assessment import TRAINED_MODEL_KEY, NucleusDecision, SignOff
from thyroboard.schema.stability import SweepPlan, SweepScore
from thyroboard.schema.study import Study

_CANDIDATES = SweepScore("grooved_percent_before_review", "groove candidates, % of nuclei")


def _select_inputs(study: Study) -> Study:
    """Remove the review, which is of the original image and so cannot be repeated on another."""
    corrections = (c for c in study.corrections if not isinstance(c, NucleusDecision | SignOff))
    return replace(study, settings=study.settings | {"stain": None}, corrections=tuple(corrections))


SWEEP_PLAN = SweepPlan(
    list_field_perturbations,
    _select_inputs,
    subjects={"groove_fraction": "the band", "groove_candidate": "the clearest line"},
    scores={
        "groove_fraction": _CANDIDATES,
        TRAINED_MODEL_KEY: _CANDIDATES._replace(has_categorical_answer=False),
    },
)
