"""The records of a stability sweep: what a modality declares, and what the sweep finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from thyroboard.schema.study import Study


class Perturbation(NamedTuple):
    title: str  # completes "with …"
    apply: Callable[[Study], Study]  # from a measured study to one that is yet to be measured


class SweepScore(NamedTuple):
    measurement: str  # a key of `Assessment.measurements`
    scale: str
    has_categorical_answer: bool = True  # False for a count, which any perturbation changes


@dataclass(frozen=True)
class SweepPlan:
    """How a modality's answers are tested for stability."""

    list_perturbations: Callable[[Study], Sequence[Perturbation]]
    # Removes the settings and corrections that the swept answers do not depend on.
    select_inputs: Callable[[Study], Study]
    # By prediction key, the name of each answer whose fragility is shown on the card.
    subjects: Mapping[str, str]
    # By prediction key, the score that replaces its probability or its explanation's output.
    scores: Mapping[str, SweepScore] = field(default_factory=dict)
