"""Everything known about one patient's input in one modality."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from pydantic import Field

from thyroboard.schema.assessment import Assessment, Corrections, KindConfirmation, Record
from thyroboard.schema.source import Source
from thyroboard.schema.text import Text


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the slow step measured in one source.

    `objects` has a row an object, indexed by label, and a column `outline` of Shapely polygons
    in the source's pixels. `key` digests all that went into it: pixels, scale and models.
    """

    key: str
    objects: pd.DataFrame
    facts: dict[str, Any] = field(default_factory=dict)
    rejection: str | None = None  # why the source cannot be assessed, with the remedy


class Origin(Record):
    """The saved result that a draft was opened from, or last saved as."""

    case: str
    nodule: str
    result: str
    fingerprint: str  # of the draft at that moment


class SweepSeries(Record):
    """One prediction's answer and score at each point of a sweep. The first is the original's."""

    key: str
    model_digest: str
    question: str
    subject: str  # its name in the card's caveat, or "" if the card does not show it
    scale: str
    answers: tuple[str | None, ...] = Field(min_length=1)
    scores: tuple[float | None, ...] = Field(min_length=1)

    @property
    def is_fragile(self) -> bool:
        return len(set(self.answers)) > 1


class Sweep(Record):
    """The result of a stability sweep. It applies only to the inputs that it was run on."""

    sources: tuple[str, ...]  # their digests
    fingerprint: str  # of the other inputs
    titles: tuple[str, ...]  # of its points
    series: tuple[SweepSeries, ...]


@dataclass(frozen=True, eq=False)
class Study:
    """Pages edit a Study by replacing it. Reopening a stored one computes nothing."""

    sources: tuple[Source, ...] = ()
    texts: tuple[Text, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    evidence: dict[str, Evidence] = field(default_factory=dict)  # by source digest
    corrections: Corrections = ()
    model_digest: str | None = None
    assessment: Assessment | None = None
    origin: Origin | None = None
    sweep: Sweep | None = None
    # A trained network's output for each source, by model digest. It is never stored.
    network_outputs: dict[str, dict[str, Any]] = field(default_factory=dict)


def confirm_image_kinds(study: Study) -> Study:
    """Overrule the check of the kind of image, for every source of `study`."""
    confirmations = (KindConfirmation(source=source.digest) for source in study.sources)
    return replace(study, corrections=(*study.corrections, *confirmations))
