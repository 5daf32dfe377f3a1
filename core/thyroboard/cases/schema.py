"""Cases and meetings as they are stored. Images and tables are files, named by their digests."""

import datetime
import operator
import secrets
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, model_validator

from thyroboard.cases.dates import get_sort_key
from thyroboard.cases.migration import migrate_format_1, migrate_format_2
from thyroboard.io.studies import Digest, StoredStudy
from thyroboard.modality import MODALITIES, CareStep
from thyroboard.schema.assessment import Profile, Record, Region, Summary
from thyroboard.schema.observations import Observations, StudyDate

FORMAT = 3
MAX_SHOWN_AGE_YEARS = 90  # an exact age over 89 is an identifier
MAX_LOOP_FRAMES = 120
DEMONSTRATION_ID = "demonstration"  # of the examples' meeting
UNASSESSED = "picture"  # the kind of a result that no modality assesses


def _validate_kind(kind: str) -> str:
    if kind != UNASSESSED and kind not in MODALITIES:
        raise ValueError(f"kind is {kind!r}; expected one of {[*MODALITIES, UNASSESSED]}")
    return kind


def get_kind_title(kind: str) -> str:
    return "Picture" if kind == UNASSESSED else MODALITIES[kind].title


def get_kind_step(kind: str) -> CareStep | None:
    return None if kind == UNASSESSED else MODALITIES[kind].step


Kind = Annotated[str, AfterValidator(_validate_kind)]
Id = Annotated[str, Field(pattern="^[a-z0-9-]{1,40}$")]
MAX_LINE_LENGTH, MAX_PARAGRAPH_LENGTH = 120, 4000  # characters
Line = Annotated[str, Field(max_length=MAX_LINE_LENGTH)]
Paragraph = Annotated[str, Field(max_length=MAX_PARAGRAPH_LENGTH)]
Files = Callable[[str], bytes]


def generate_id() -> str:
    return secrets.token_hex(5)


class SlideReference(Record):
    """A slide stays where it is. Its digest tells it again in another place."""

    path: str  # empty in an exported case, since it may name the patient
    digest: Digest
    mpp: float | None = None
    regions: tuple[Region, ...] = ()


class Loop(Record):
    """The cine loop that a still was taken from. `cases.loops` encodes its file."""

    file: Digest
    frame_count: int = Field(ge=1, le=MAX_LOOP_FRAMES)


class View(Record):
    """A part of an image that the presenter marked, to be shown as a screen of its own."""

    image: Digest  # of a source, a slide or a loop's file
    box: tuple[float, float, float, float]  # left, top, right and bottom, in pixels
    has_outlines: bool = False
    frame: int = Field(default=0, ge=0)  # of a loop

    @model_validator(mode="after")
    def _validate_box(self) -> View:
        left, top, right, bottom = self.box
        if left >= right or top >= bottom:
            raise ValueError(f"box is {self.box}; expected a positive width and height")
        return self


class Result(Record):
    """A record. Only a change of the case's own facts, such as the age, computes it again."""

    kind: Kind
    saved_on: datetime.date
    software: str
    study: StoredStudy
    files: dict[Digest, Digest]  # for each source's digest and each evidence's key
    plain: Digest | None = None  # a JPEG to show
    marked: Digest | None = None  # the same, with outlines
    summary: Summary
    profile: Profile | None = None
    caption: Line = ""
    slide: SlideReference | None = None  # then `study` holds only its top hot spot
    study_date: StudyDate | None = None
    observations: Observations = Observations()
    loops: dict[Digest, Loop] = Field(default={}, exclude_if=operator.not_)  # by source digest
    views: tuple[View, ...] = Field(default=(), exclude_if=operator.not_)

    @property
    def title(self) -> str:
        if self.observations.is_molecular_report:
            return "Molecular report"
        return get_kind_title(self.kind)

    @property
    def all_files(self) -> set[str]:
        loop_files = (loop.file for loop in self.loops.values())
        return {*self.files.values(), *loop_files, *filter(None, (self.plain, self.marked))}

    @property
    def generated(self) -> bool:
        study = self.study
        return any(s.generated for s in study.sources) or any(t.generated for t in study.texts)

    @property
    def inputs(self) -> set[str]:
        return {s.digest for s in self.study.sources} | {t.digest for t in self.study.texts}

    def with_annotations_from(self, replaced: Result) -> Result:
        """Return the result with the caption, date, loops and views of the one that it replaces."""
        loops = {key: loop for key, loop in replaced.loops.items() if key in self.inputs}
        loops |= self.loops
        images = self.inputs | {loop.file for loop in loops.values()}
        if self.slide:
            images.add(self.slide.digest)
        kept = {
            "caption": replaced.caption,
            "study_date": replaced.study_date or self.study_date,
            "loops": loops,
            "views": tuple(view for view in replaced.views if view.image in images),
        }
        return self.model_copy(update=kept)


class PackedResult(NamedTuple):
    result: Result
    files: Mapping[str, bytes]


class Nodule(Record):
    side: Literal["", "right", "left", "isthmus"] = ""
    site: Line = ""
    size_mm: float | None = Field(default=None, gt=0, le=300)
    molecular: tuple[Line, ...] = ()
    diagnosis: Line = ""  # the final one
    results: dict[Id, Result] = {}
    calls: dict[Line, dict[Kind, Line]] = {}  # by reader

    @property
    def title(self) -> str:
        position = " ".join(filter(None, (self.side, self.site))) or "nodule"
        size = f", {size_mm:g} mm" if (size_mm := self.latest_size_mm) else ""
        return position[0].upper() + position[1:] + size

    @property
    def latest_scan(self) -> Observations:
        """The latest observations with a size. On one date, a stated size outranks an outline."""
        measured = [r for r in self.results.values() if r.observations.diameters_mm]
        measured.sort(
            key=lambda r: (
                r.study_date is not None,
                get_sort_key(r.study_date),
                not r.observations.is_from_outline,
                len(r.observations.diameters_mm),
            )
        )
        return measured[-1].observations if measured else Observations()

    @property
    def latest_size_mm(self) -> float | None:
        """The larger of the typed size and the latest scan's. A typed size outranks an outline."""
        scan = self.latest_scan
        if self.size_mm and scan.is_from_outline:
            return self.size_mm
        return max(filter(None, (self.size_mm, *scan.diameters_mm)), default=None)

    def sort_results(self) -> dict[str, Result]:
        """Return the results from the oldest study to the newest, with undated ones last."""
        return dict(sorted(self.results.items(), key=lambda item: get_sort_key(item[1].study_date)))

    def select_results(self, kind: Kind) -> dict[str, Result]:
        return {key: result for key, result in self.sort_results().items() if result.kind == kind}


HistoryItem = Literal[
    "radiation", "family_history", "men2", "gross_extension", "clinical_nodes", "metastasis",
    "radioiodine_given",
]  # fmt: skip
HISTORY_TITLES: dict[HistoryItem, str] = {
    "radiation": "Neck irradiation",
    "family_history": "Thyroid cancer in the family",
    "men2": "MEN 2 or a germline RET variant",
    "gross_extension": "Gross extrathyroidal extension",
    "clinical_nodes": "Clinically evident nodal metastasis",
    "metastasis": "Distant metastasis",
    "radioiodine_given": "Radioiodine already given",
}
BLOOD_TEST_TITLES = {  # the name and unit of each field of `BloodTests`
    "tsh_miu_l": ("TSH", "mIU/L"),
    "calcitonin_pg_ml": ("Calcitonin", "pg/mL"),
    "thyroglobulin_ng_ml": ("Thyroglobulin", "ng/mL"),
}


class BloodTests(Record):
    """The latest value of each test."""

    tsh_miu_l: float | None = Field(default=None, ge=0)
    calcitonin_pg_ml: float | None = Field(default=None, ge=0)
    thyroglobulin_ng_ml: float | None = Field(default=None, ge=0)


class Decision(Record):
    """What the board decided about a case. With an owner or a due date, it is also an action."""

    text: Paragraph
    date: datetime.date | None = None  # unknown for a decision from format 1 or 2
    owner: Line = ""
    due_on: datetime.date | None = None
    present_again_on: datetime.date | None = None
    is_done: bool = False

    @property
    def is_open_action(self) -> bool:
        return bool(self.owner or self.due_on) and not self.is_done

    @property
    def title(self) -> str:
        return f"Decision of {self.date}" if self.date else "Undated decision"

    @property
    def follow_up_text(self) -> str:
        """The owner, the due date and the next presentation, in words."""
        parts = {
            "Owner:": self.owner,
            "Due": self.due_on,
            "Present again on": self.present_again_on,
        }
        texts = [f"{title} {value}" for title, value in parts.items() if value]
        return " · ".join([*texts, "Done"] if self.is_done else texts)


class Case(Record):
    format: Literal[3] = 3
    id: Id = Field(default_factory=generate_id)
    label: Line = Field(min_length=1)
    date: datetime.date = Field(default_factory=datetime.date.today)
    generated: bool = False
    age: int | None = Field(default=None, ge=0, le=120)
    sex: Literal["", "female", "male", "other"] = ""
    blood_tests: BloodTests = BloodTests()
    history: tuple[HistoryItem, ...] = ()
    question: Paragraph = ""
    notes: Paragraph = ""
    decisions: dict[Id, Decision] = {}  # one that was made at a meeting has that meeting's id
    # Never exported.
    names_to_mask: tuple[Line, ...] = Field(default=(), exclude_if=lambda names: not names)
    nodules: dict[Id, Nodule] = Field(
        default_factory=lambda: {generate_id(): Nodule()}, min_length=1
    )

    @model_validator(mode="before")
    @classmethod
    def _migrate_format(cls, data: Any) -> Any:
        for version, migrate in ((1, migrate_format_1), (2, migrate_format_2)):
            if isinstance(data, dict) and data.get("format") == version:
                data = migrate(data)
        return data

    def sort_decisions(self) -> dict[str, Decision]:
        """Return the decisions from the oldest to the newest, with undated ones first."""
        items = sorted(self.decisions.items(), key=lambda item: item[1].date or datetime.date.min)
        return dict(items)

    @property
    def latest_decision(self) -> Decision | None:
        return next(reversed(self.sort_decisions().values()), None)

    @property
    def patient(self) -> str:
        parts: list[str] = [self.sex] if self.sex else []
        if self.age is not None:
            suffix = " or over" if self.age == MAX_SHOWN_AGE_YEARS else ""
            parts = [f"{self.age} years{suffix}", *parts]
        return ", ".join(parts)

    @property
    def clinical_facts(self) -> str:
        """The blood tests and the history, in words."""
        tests = [
            f"{title} {value:g} {unit}"
            for name, (title, unit) in BLOOD_TEST_TITLES.items()
            if (value := getattr(self.blood_tests, name)) is not None
        ]
        return " · ".join([*tests, *(HISTORY_TITLES[item] for item in self.history)])

    def iter_results(self) -> Iterator[Result]:
        return (result for nodule in self.nodules.values() for result in nodule.results.values())

    @property
    def all_files(self) -> set[str]:
        return set().union(*(result.all_files for result in self.iter_results()))

    @property
    def digests(self) -> set[str]:
        """Of its files, and of the inputs that they hold."""
        return self.all_files.union(*(result.inputs for result in self.iter_results()))

    def with_changes(self, **changes: object) -> Case:
        return self.model_validate(dict(self) | changes)

    def with_decision(self, key: str, decision: Decision | None) -> Case:
        """Return the case with `decision` under `key`. None removes that decision."""
        merged = self.decisions | {key: decision}
        return self.with_changes(decisions={k: own for k, own in merged.items() if own})

    def with_nodule(self, key: str, **changes: object) -> Case:
        nodule = Nodule.model_validate(dict(self.nodules.get(key, Nodule())) | changes)
        return self.with_changes(nodules=self.nodules | {key: nodule})

    def with_moved_result(self, key: str, source_nodule: str, target_nodule: str) -> Case:
        result = self.nodules[source_nodule].results[key]
        removed = self.with_results(source_nodule, {key: None})
        # Two nodules can use one key, and neither result may replace the other.
        target_key = generate_id() if key in removed.nodules[target_nodule].results else key
        return removed.with_results(target_nodule, {target_key: result})

    def with_results(self, nodule: str, results: Mapping[str, Result | None]) -> Case:
        """Return the case with `results` merged into `nodule`. A value of None removes a result."""
        merged = {**self.nodules[nodule].results, **results}
        return self.with_nodule(
            nodule, results={k: result for k, result in merged.items() if result}
        )


class Meeting(Record):
    """A meeting's date, attendees and agenda. Its decisions are stored with their cases."""

    id: Id = Field(default_factory=generate_id)
    date: datetime.date
    attendees: tuple[Line, ...] = ()
    agenda: tuple[Id, ...] = ()  # case ids, in order
    cleared: tuple[Id, ...] = ()  # the agenda before it was last cleared

    @property
    def is_demonstration(self) -> bool:
        return self.id == DEMONSTRATION_ID

    @property
    def title(self) -> str:
        return "Demonstration meeting" if self.is_demonstration else f"Tumour board, {self.date}"
