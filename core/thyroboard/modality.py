"""The Modality protocol, and the registry that cases, export and the command line iterate over.

This module imports no numerical library, and a modality's package is imported on first use.
"""

import functools
import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np

    from thyroboard.estimators.serialization import AnyModel
    from thyroboard.runtime.parallel import Progress
    from thyroboard.schema.assessment import Assessment, ImageKind, Profile, Record, Summary
    from thyroboard.schema.observations import CaseContext, Observations
    from thyroboard.schema.source import Source
    from thyroboard.schema.stability import SweepPlan
    from thyroboard.schema.study import Study

type CareStep = Literal["imaging", "aspiration", "excision"]
type Models = Sequence[AnyModel]
type ExportFiles = Mapping[str, Callable[[], bytes]]  # an encoder for each file-name suffix


class ReaderQuestion(NamedTuple):
    """What a blind reader is asked. `Summary.call` is the software's answer to it."""

    text: str
    answers: tuple[str, ...]


class SummarizedStudy(NamedTuple):
    assessment: Assessment | None
    summary: Summary
    profile: Profile | None = None
    images: tuple[np.ndarray, np.ndarray] | None = None  # plain, and with outlines


class Modality(Protocol):
    """One kind of evidence. A subclass cannot be instantiated without its five abstract methods."""

    settings_type: type[Record]  # validates `Study.settings`
    question: ReaderQuestion | None = None
    # The kind of image that it assesses, or None if it reads text.
    image_kind: ImageKind | None = None
    outline_title: str = "Outlines"  # what `select_outlines` returns
    # The values of `nlp.text_kinds.TextKind` that intake gives to it.
    text_kinds: tuple[str, ...] = ()
    # The title of each role that a file can have at intake. The first is the default.
    roles: Mapping[str, str] = MappingProxyType({})
    # How a low and a high value of a `Profile` feature are worded, and the features' titles.
    feature_levels: tuple[str, str] = ("low", "high")
    feature_titles: Mapping[str, str] = MappingProxyType({})
    # How its answers are tested for stability, or None if they do not depend on an image.
    sweep_plan: SweepPlan | None = None

    @abstractmethod
    def measure(self, study: Study, models: Models = (), progress: Progress | None = None) -> Study:
        """Return `study` with its evidence. Every network runs in this step."""

    @abstractmethod
    def analyze(self, study: Study, models: Models = ()) -> Assessment:
        """Assess a measured study, quickly and without running a network."""

    @abstractmethod
    def summarize(self, study: Study, models: Models = ()) -> SummarizedStudy:
        """Return what a case card shows of a measured study."""

    @abstractmethod
    def export(self, study: Study, models: Models = ()) -> Mapping[str, ExportFiles]:
        """Return the evidence files of a measured study, by the digest of their input."""

    @abstractmethod
    def deidentify(self, source: Source) -> np.ndarray:
        """Return the pixels of `source` that may be exported. Text is masked for every modality."""

    def select_outlines(self, study: Study) -> Mapping[str, np.ndarray]:
        """Return the polygons to draw on each source of a measured study, by its digest."""
        return {key: own.objects["outline"].to_numpy() for key, own in study.evidence.items()}

    def combine_studies(self, studies: Sequence[tuple[str, Study]]) -> list[Study]:
        """Group the one-file studies of an intake, each with its role, into studies to assess."""
        return [study for _, study in studies]

    def embed_study(self, study: Study, model: AnyModel) -> np.ndarray | None:
        """Return the feature row or network vector that `model` sees, or None if it cannot."""
        return None

    def list_nodule_keys(self, text: str) -> list[str]:
        """Return a value of the setting `nodule` for each nodule that `text` describes."""
        return [""]

    def apply_context(self, study: Study, context: CaseContext) -> Study:
        """Return `study` with the settings that its case supplies."""
        return study

    def extract_observations(self, assessment: Assessment) -> Observations:
        """Return what `assessment`, which an older release may have stored, tells its case."""
        from thyroboard.schema.observations import Observations

        return Observations()


class Registration(NamedTuple):
    title: str
    class_path: str  # `module:Class`
    step: CareStep | None = None  # what a result shows to have been done to the nodule


MODALITIES = {  # in the order of care
    "radiology": Registration(
        "Radiology report", "thyroboard.ultrasound.radiology.modality:RadiologyModality", "imaging"
    ),
    "ultrasound": Registration(
        "Ultrasound", "thyroboard.ultrasound.modality:UltrasoundModality", "imaging"
    ),
    "report": Registration(
        "FNA report", "thyroboard.reports.modality:ReportModality", "aspiration"
    ),
    "cytology": Registration(
        "Cytology", "thyroboard.cytology.modality:CytologyModality", "aspiration"
    ),
    "histology": Registration(
        "Histology", "thyroboard.histology.modality:HistologyModality", "excision"
    ),
    "resection": Registration(
        "Resection", "thyroboard.resection.modality:ResectionModality", "excision"
    ),
}


def get_modality(name: str) -> Modality:
    """Return the registered modality `name`. Raises KeyError if there is none."""
    return _load_modality(MODALITIES[name].class_path)


def list_modalities() -> dict[str, Modality]:
    """Import and return every registered modality, by name."""
    return {name: get_modality(name) for name in MODALITIES}


def select_model[ModelType](models: Models, model_type: type[ModelType]) -> ModelType | None:
    """Return the first of `models` that is a `model_type`, or None."""
    return next((model for model in models if isinstance(model, model_type)), None)


@functools.cache
def _load_modality(class_path: str) -> Modality:
    return pkgutil.resolve_name(class_path)()
