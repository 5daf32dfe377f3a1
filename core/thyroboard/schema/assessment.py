"""What Thyroboard says about an input, in the shape that it has as JSON."""

import operator
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_validator

NOTICE = "For research and teaching. Not a medical device."
Point = tuple[float, float]
Span = tuple[int, int]  # of characters, as in a Python slice
Tone = Literal["worrying", "reassuring", "neutral"]
State = Literal["present", "absent", "uncertain"]
# The type depends on the measurement's name, so it is checked at run time and not statically.
type Measurement = Annotated[
    Any, GetPydanticSchema(lambda _, handler: handler(int | float | str | list[Any] | None))
]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Estimate(Record):
    value: float
    low: float | None = None  # a 95% interval, where the data give one
    high: float | None = None

    def format_interval(self, form: str = ".2f") -> str:
        interval = "" if self.low is None else f" ({self.low:z{form}} to {self.high:z{form}})"
        return f"{self.value:z{form}}{interval}"


class Basis(StrEnum):
    PATIENTS = "patients"
    LITERATURE = "literature"
    HEURISTIC = "heuristic"
    GENERATED = "generated"


def check_basis(basis: Basis, generated: Iterable[bool]) -> str | None:
    """Return why a model of this `basis` may not be applied to the inputs, or None if it may."""
    if basis is Basis.GENERATED and not all(generated):
        return (
            "This model was fitted to generated examples, so it gives no number for a real "
            "patient. Train one on your own cases."
        )
    return None


class Region(Record):
    """A polygon that the user drew on a source."""

    kind: Literal["region"] = "region"
    source: str  # its digest
    role: Literal["tumour", "control", "nodule", "box"]
    points: tuple[Point, ...] = Field(min_length=3)


class Mark(Record):
    """The user's word on whether the object under a point counts."""

    kind: Literal["mark"] = "mark"
    source: str
    point: Point
    keep: bool


class Override(Record):
    """The user's own call on a finding."""

    kind: Literal["override"] = "override"
    source: str
    finding: str
    present: bool


class FindingCorrection(Record):
    """The user's word on a finding of a report. None means that it is not mentioned."""

    kind: Literal["flip"] = "flip"
    source: str
    nodule: str = ""
    finding: str
    state: State | None


class Excerpt(Record):
    """The part of a report that the user chose as a nodule's description."""

    kind: Literal["excerpt"] = "excerpt"
    source: str
    nodule: str = ""
    span: Span


class CategoryCorrection(Record):
    """The Bethesda category that the user reads in a report."""

    kind: Literal["call"] = "call"
    source: str
    nodule: str = ""
    category: int | None = Field(ge=1, le=6)


class MolecularCorrection(Record):
    """The molecular result that the user reads in a report. It replaces the one that was read."""

    kind: Literal["molecular"] = "molecular"
    source: str
    nodule: str = ""
    assay: str | None  # a value of `reports.molecular.Assay`
    result: str | None  # a value of `reports.molecular.MolecularCall`
    variants: tuple[str, ...] = ()


class NucleusDecision(Record):
    """The user's word on whether the nucleus under a point has a groove or a pseudoinclusion."""

    kind: Literal["verdict"] = "verdict"
    source: str
    point: Point
    finding: Literal["grooves", "pseudoinclusions"] = "grooves"
    present: bool


class SignOff(Record):
    """The user has checked a source: every groove of a field, or every entry of a form."""

    kind: Literal["sign-off"] = "sign-off"
    source: str
    done: bool = True


class EntryCorrection(Record):
    """The user's value for an entry of a form. None means unknown."""

    kind: Literal["entry"] = "entry"
    source: str = ""  # empty if the form has no text
    entry: str
    value: bool | int | float | str | None


class ImageKind(StrEnum):
    SECTION = "section"
    SMEAR = "smear"
    ULTRASOUND = "ultrasound"
    OTHER = "other"


class KindConfirmation(Record):
    """The user's statement that an image is of the kind that its study assesses."""

    kind: Literal["kind-confirmation"] = "kind-confirmation"
    source: str


Correction = Annotated[
    Region
    | Mark
    | Override
    | FindingCorrection
    | Excerpt
    | CategoryCorrection
    | MolecularCorrection
    | NucleusDecision
    | SignOff
    | EntryCorrection
    | KindConfirmation,
    Field(discriminator="kind"),
]
Corrections = tuple[Correction, ...]  # in the order made; a later one wins


class Finding(Record):
    name: str
    state: State
    software_state: State | None  # before the user's correction
    quantity: str | None = None  # in a report: rare, focal or frequent
    spans: list[Span] = []  # where a report says it
    cues: list[Span] = []  # the words that deny or doubt it


class Explanation(Record):
    """SHAP values: `base` plus the contributions is `output`, on `scale`."""

    scale: str
    base: float
    output: float
    contributions: dict[str, float]

    @classmethod
    def from_additive_terms(cls, scale: str, terms: dict[str, float]) -> Explanation:
        """Build the exact SHAP values of a sum of `terms` that are 0 at the reference."""
        return cls(scale=scale, base=0.0, output=sum(terms.values()), contributions=terms)


TRAINED_MODEL_KEY = "trained_model"  # several are told apart by `model_digest`
# Predictions that were stored without a key get it from their question.
_KEY_BY_STORED_QUESTION = {
    "Are the nuclei PTC-like?": "nuclear_score",
    "Are the nuclei enlarged, elongated or overlapping?": "size_and_shape",
    "Are the nuclear membranes irregular?": "membrane",
    "Is the chromatin cleared or marginated?": "chromatin",
    "What does the share of grooved nuclei suggest?": "groove_fraction",
    "Is the clearest line a groove?": "groove_candidate",
    "Classic PTC or NIFTP?": "ptc_vs_niftp",
    "Does it need FNA?": "acr_tirads",
}


class Stability(Record):
    """The range of a prediction's score in a stability sweep, and whether its answer changes."""

    min: float | None
    max: float | None
    answer_changes: bool


class Counterfactual(Record):
    """A smallest change of a case that gives it another answer."""

    answer: str
    changes: tuple[str, ...]  # each completes "if …", and all of them are needed


class Prediction(Record):
    key: str
    question: str
    answer: str | None
    probabilities: dict[str, float] | None = None
    reason: str | None = None
    basis: Basis
    model: str
    model_digest: str
    explanation: Explanation | None = None
    stability: Stability | None = Field(default=None, exclude_if=operator.not_)
    counterfactuals: tuple[Counterfactual, ...] = Field(default=(), exclude_if=operator.not_)

    @model_validator(mode="before")
    @classmethod
    def _migrate_missing_key(cls, stored: Any) -> Any:
        if not isinstance(stored, dict) or "key" in stored:
            return stored
        key = TRAINED_MODEL_KEY
        if stored.get("basis") == Basis.LITERATURE:
            key = _KEY_BY_STORED_QUESTION.get(str(stored.get("question")), key)
        return stored | {"key": key}


class Agreement(Record):
    """A published figure for how far human experts agree."""

    task: str
    statistic: str
    value: float
    source: str


class FieldResult(Record):
    """One of several fields that were assessed together."""

    source: str
    reason: str | None
    measurements: dict[str, int | float | None]


class Assessment(Record):
    format: Literal[1] = 1
    sources: list[str]
    modality: str  # a key of `modality.MODALITIES`
    nodule: str | None = None  # where a report covers several
    status: Literal["assessed", "cannot_assess"]
    reason: str | None = None
    generated: bool = False
    settings: dict[str, Any] = {}
    corrections: Corrections = ()
    measurements: Mapping[str, Measurement] = {}
    findings: list[Finding] = []
    predictions: list[Prediction] = []
    fields: list[FieldResult] = []
    agreement: list[Agreement] = []
    remarks: list[str] = []
    notice: str = NOTICE

    def find_prediction(self, key: str) -> Prediction | None:
        """Return the first prediction with this `key`, or None if there is none."""
        return next((prediction for prediction in self.predictions if prediction.key == key), None)

    def get_prediction(self, key: str) -> Prediction:
        """Return the first prediction with this `key`. Raises KeyError if there is none."""
        prediction = self.find_prediction(key)
        if prediction is None:
            raise KeyError(f"This {self.modality} assessment has no prediction with key {key!r}.")
        return prediction


class Reason(Record):
    text: str
    weight: float | None = None  # the length of its bar; negative points away from the finding
    label: str = Field(default="", exclude_if=operator.not_)  # the weight's unit and direction

    @property
    def weight_text(self) -> str:
        """The text beside the bar. A result that was stored without a label has a signed number."""
        return self.label or ("" if self.weight is None else f"{self.weight:+z.1f}")


class Topic(Record):
    """A part of a card that is shown only if the case's question contains one of `keywords`."""

    keywords: tuple[str, ...]
    note: str
    reasons: tuple[Reason, ...]  # they replace the card's own
    scale: str


class Summary(Record):
    """What the board sees of a result. Whatever shows `answer` must show `caveats` with it."""

    answer: str
    detail: str = ""
    caveats: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)
    tone: Tone = "neutral"
    basis: Basis | None = None
    reasons: tuple[Reason, ...] = ()
    scale: str = ""  # the legend of the reasons' bars
    notes: tuple[str, ...] = ()  # further results; in format 1, the caveats too
    agreement: str = ""
    topic: Topic | None = Field(default=None, exclude_if=operator.not_)
    categories: tuple[str, ...] = ()  # to filter by
    call: str | None = None  # the software's answer to the readers' question
    facts: tuple[str, ...] = ()  # what the conflict rules test for

    def expand_topic(self, question: str) -> Summary:
        """Return the card with its topic's note and reasons, if `question` asks about the topic."""
        topic, asked = self.topic, " ".join(question.casefold().split())
        if topic is None or not any(keyword.casefold() in asked for keyword in topic.keywords):
            return self
        notes = (topic.note, *self.notes)
        return self.model_copy(
            update={"notes": notes, "reasons": topic.reasons, "scale": topic.scale, "topic": None}
        )


class Profile(Record):
    """The numbers by which cases compare. Only those of one `space` do."""

    space: str
    values: dict[str, float | None]
