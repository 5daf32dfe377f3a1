"""Infer the role, date and nodules of each of a case's files, and assess them together."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from thyroboard.cases.context import update_dependent_results
from thyroboard.cases.default_models import apply_default_model
from thyroboard.cases.loops import PackedLoop, attach_loops, pack_loop
from thyroboard.cases.matching import NoduleSite, build_location
from thyroboard.cases.recording import record_study
from thyroboard.cases.schema import UNASSESSED, Case, Nodule, PackedResult, Result, generate_id
from thyroboard.errors import InputError
from thyroboard.estimators.image_kind import classify_images
from thyroboard.io.dicom import StudyTags, is_dicom, read_study_tags
from thyroboard.io.documents import REPORT_SUFFIXES, read_reports
from thyroboard.microscopy.modality import MicroscopyModality
from thyroboard.modality import Modality, list_modalities
from thyroboard.nlp.dates import find_age, find_study_date
from thyroboard.nlp.locations import Location, find_locations
from thyroboard.nlp.text_kinds import classify_text
from thyroboard.runtime.parallel import Progress, iter_with_progress
from thyroboard.schema.assessment import ImageKind
from thyroboard.schema.observations import CaseContext
from thyroboard.schema.source import Scale
from thyroboard.schema.study import Study, confirm_image_kinds
from thyroboard.schema.text import Text
from thyroboard.ultrasound.localization import read_best_frame
from thyroboard.ultrasound.scans import Scan


@dataclass(frozen=True)
class IntakeItem:
    content: Scan | Text  # every image is read as a scan, so that DICOM opens too
    role: str  # a key of a modality's `roles`, or `UNASSESSED`
    nodule: str = ""  # the key of a report's nodule
    study_date: datetime.date | None = None
    date_candidates: tuple[datetime.date, ...] = ()  # if the order of day and month is ambiguous
    age_years: int | None = None
    location: Location = field(default_factory=Location)  # in an image's name or tags
    loop: PackedLoop | None = None  # the cine loop that `content` is a frame of

    @property
    def modality(self) -> Modality | None:
        return next((one for one in list_modalities().values() if self.role in one.roles), None)

    @property
    def is_scale_missing(self) -> bool:
        is_field = isinstance(self.modality, MicroscopyModality)
        return is_field and isinstance(self.content, Scan) and not self.content.source.scale

    @property
    def accepts_date(self) -> bool:
        """Microscope fields are pooled whatever their dates, so only their result gets one."""
        return not isinstance(self.modality, MicroscopyModality)

    def accepts_setting(self, name: str) -> bool:
        return self.modality is not None and name in self.modality.settings_type.model_fields


def list_image_roles() -> dict[str, str]:
    """Return the title of each role that an image can have."""
    modalities = [one for one in list_modalities().values() if one.image_kind]
    titles = {role: title for one in modalities for role, title in one.roles.items()}
    return titles | {UNASSESSED: "Just a picture"}


def list_text_roles() -> dict[str, str]:
    """Return the title of each role that a text can have."""
    modalities = [one for one in list_modalities().values() if one.text_kinds]
    return {role: title for one in modalities for role, title in one.roles.items()}


def read_item(content: bytes, name: str) -> IntakeItem:
    """Read a file and infer its role, which the user then confirms."""
    if name.lower().endswith(REPORT_SUFFIXES) and not is_dicom(content):
        text, *others = read_reports(content, name)
        if others:
            raise InputError("This table holds several reports. Open it on the FNA report page.")
        return build_item(text)
    scan = read_best_frame(content, name)
    item = build_item(scan)
    if scan.settings.frames > 1:
        item = replace(item, loop=pack_loop(content, scan.source))
    tags = read_study_tags(content) if is_dicom(content) else StudyTags()
    location = _find_single_location(f"{tags.description}. {re.sub(r'[_.-]', ' ', name)}")
    return replace(item, study_date=tags.study_date, age_years=tags.age_years, location=location)


def build_item(content: Scan | Text) -> IntakeItem:
    """Give `content` the default role of the first modality that assesses its kind."""
    modalities = list_modalities().values()
    if isinstance(content, Scan):
        kind = infer_image_kind(content)
        roles = (role for one in modalities if one.image_kind == kind for role in one.roles)
        return IntakeItem(content, next(roles, UNASSESSED))
    text_kind = classify_text(content.content)
    date, age = find_study_date(content.content), find_age(content.content)
    return IntakeItem(
        content,
        next(role for one in modalities if text_kind in one.text_kinds for role in one.roles),
        study_date=date.date if date else None,
        date_candidates=date.candidates if date and not date.date else (),
        age_years=age.years if age else None,
    )


def split_item(item: IntakeItem) -> list[tuple[IntakeItem, NoduleSite]]:
    """Return an item and a site for each nodule that `item` describes."""
    modality = item.modality
    if modality is None or not isinstance(item.content, Text):
        return [(item, NoduleSite(item.location))]
    parts = []
    for key in modality.list_nodule_keys(item.content.content):
        part = replace(item, nodule=key)
        assessment = modality.analyze(_build_study(part, modality, None, None))
        found = modality.extract_observations(assessment)
        size_mm = max(found.diameters_mm, default=None)
        parts.append((part, NoduleSite(build_location(found.side, found.level), size_mm)))
    return parts


def infer_age(items: Sequence[IntakeItem]) -> int | None:
    """Return the most recently stated age, plus the whole years until the latest study."""
    stated = [item for item in items if item.age_years is not None]
    if not stated:
        return None
    item = max(stated, key=lambda own: own.study_date or datetime.date.min)
    age_years = item.age_years or 0
    if item.study_date:
        latest = max(own.study_date for own in items if own.study_date)
        age_years += int((latest - item.study_date).days / 365)
    return min(age_years, 120)


def add_items(
    case: Case,
    items_by_nodule: Mapping[str, Sequence[IntakeItem]],
    stain: str | None = None,
    mpp: float | None = None,
    progress: Progress | None = None,
) -> tuple[Case, dict[str, bytes]]:
    """Return `case` with the items' results, and their files. An unknown key is a new nodule."""
    files: dict[str, bytes] = {}
    for index, (key, items) in enumerate(items_by_nodule.items()):

        def report_progress(fraction: float, done_count: int = index) -> None:
            if progress:
                progress((done_count + fraction) / len(items_by_nodule))

        packed = run_items(items, stain, mpp, report_progress, CaseContext(age_years=case.age))
        nodule = case.nodules.get(key, Nodule())
        results = dict(nodule.results)
        for result, own_files in packed:
            if not any(_is_same_report(result, other) for other in results.values()):
                results[generate_id()] = result
                files |= own_files
        locations = [
            site.location
            for item in items
            for part, site in split_item(item)
            if part.nodule == item.nodule
        ]
        sides = {location.side for location in locations} - {None}
        levels = {location.level for location in locations} - {None}
        side = nodule.side or (str(sides.pop()) if len(sides) == 1 else "")
        site = nodule.site or (str(levels.pop()) if len(levels) == 1 else "")
        case = case.with_nodule(key, side=side, site=site, results=results)
    return update_dependent_results(case), files


def run_items(
    items: Sequence[IntakeItem],
    stain: str | None,
    mpp: float | None,
    progress: Progress | None = None,
    context: CaseContext | None = None,
) -> list[PackedResult]:
    """Assess one nodule's `items`, pooling those of a date as their modality pools them.

    `mpp` fills a field's missing scale.
    """
    studies = []
    for name, modality in list_modalities().items():
        by_date: dict[datetime.date | None, list[tuple[str, Study]]] = {}
        for item in items:
            if item.role in modality.roles:
                study = _build_study(item, modality, stain, mpp)
                by_date.setdefault(item.study_date, []).append((item.role, study))
        studies += [
            (name, modality.apply_context(study, context or CaseContext()), study_date)
            for study_date, by_role in by_date.items()
            for study in modality.combine_studies(by_role)
        ]
    for item in items:
        if item.role == UNASSESSED and isinstance(item.content, Scan):
            studies.append((UNASSESSED, Study((item.content.source,)), item.study_date))
    packed, loops = [], [item.loop for item in items if item.loop]
    for name, study, study_date in iter_with_progress(iter(studies), len(studies), progress):
        recorded = record_study(name, *apply_default_model(name, study))
        result, files = attach_loops(recorded, loops)
        packed.append(PackedResult(result.model_copy(update={"study_date": study_date}), files))
    return packed


def _is_same_report(result: Result, other: Result) -> bool:
    identities = [
        (own.kind, own.inputs, own.study_date, own.study.settings.get("nodule"))
        for own in (result, other)
    ]
    return bool(result.study.texts) and identities[0] == identities[1]


def _find_single_location(text: str) -> Location:
    """Return the location in `text`, or an empty one if it names no side or several."""
    locations = [mention.location for mention in find_locations(text) if mention.location.side]
    if len({location.side for location in locations}) != 1:
        return Location()
    return max(locations, key=lambda location: location.level is not None)


def _build_study(
    item: IntakeItem, modality: Modality, stain: str | None, mpp: float | None
) -> Study:
    offered = {"stain": stain, "nodule": item.nodule}
    if isinstance(item.content, Text):
        study = Study(texts=(item.content,))
    else:
        source = item.content.source
        offered |= item.content.settings.model_dump(mode="json")
        if mpp and item.is_scale_missing:
            source = replace(source, scale=Scale(mpp))
        study = Study((source,))
        if infer_image_kind(item.content) != modality.image_kind:
            study = confirm_image_kinds(study)  # the user's choice of role overrules the classifier
    settings = {name: value for name, value in offered.items() if item.accepts_setting(name)}
    return replace(study, settings=modality.settings_type(**settings).model_dump(mode="json"))


def infer_image_kind(scan: Scan) -> ImageKind:
    if scan.settings.modality == "US":
        return ImageKind.ULTRASOUND
    return classify_images([scan.source.rgb])
