"""The slide that a draft names, and what its user has said about it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pages.server.access import CLOSED
from pages.state.draft import Draft
from thyroboard.cases.schema import Result, SlideReference
from thyroboard.cytology.fields import Stain
from thyroboard.errors import InputError
from thyroboard.io.annotations import read_sidecar_regions
from thyroboard.io.slides import SLIDE_SUFFIXES, Slide, open_slide
from thyroboard.microscopy.modality import MicroscopyModality, list_microscopy_modalities
from thyroboard.runtime.retention import is_path_allowed
from thyroboard.schema.assessment import Record, Region
from thyroboard.schema.study import Study

DEFAULT_KIND = "histology"
MOVED = (
    "This slide is no longer where it was. Connect its drive, or choose it in its new place below: "
    "its regions are kept."
)


class SlideSettings(Record):
    """A slide stays on disk, so its Study names it here. The Study's corrections are regions."""

    path: str
    name: str
    digest: str
    mpp: float | None = None  # in place of the file's
    kind: str = DEFAULT_KIND  # the name of a microscopy modality
    confirmed_kind: str | None = None  # the kind that the user confirmed against the check
    stain: Stain | None = None

    @property
    def modality(self) -> MicroscopyModality:
        return list_microscopy_modalities()[self.kind]

    @property
    def modality_settings(self) -> dict[str, Any]:
        """The settings that the modality declares too."""
        return self.model_dump(include=set(self.modality.settings_type.model_fields))

    def open_slide(self) -> Slide:
        if not Path(self.path).is_file():
            raise InputError(MOVED)
        slide = _open_allowed_slide(Path(self.path), self.mpp, self.name)
        if slide.digest != self.digest:
            raise InputError(MOVED)
        return slide


def get_settings(study: Study) -> SlideSettings | None:
    return SlideSettings(**study.settings) if study.settings else None


def get_regions(study: Study) -> tuple[Region, ...]:
    return tuple(c for c in study.corrections if isinstance(c, Region))


def open_path(draft: Draft, path: Path, name: str | None = None, kind: str = DEFAULT_KIND) -> None:
    if path.is_dir():  # a DICOM slide is a folder
        if not (series := sorted(file for file in path.iterdir() if file.suffix.lower() == ".dcm")):
            raise InputError("This is a folder. Go into it, and choose a slide.")
        path = series[0]
    slide = _open_allowed_slide(path, None, name or path.name)
    if draft.study.settings.get("digest") == slide.digest:
        draft.update_settings(None, path=str(slide.path), name=slide.name)
    else:
        draft.start_new(_build_study(slide, kind, read_sidecar_regions(path, slide)))


def open_upload(draft: Draft, content: bytes, name: str, kind: str) -> None:
    # OpenSlide knows some formats by their ending alone.
    suffix = Path(name).suffix.lower()
    attachment = "upload" + (suffix if suffix in SLIDE_SUFFIXES else "")
    slide = _open_allowed_slide(draft.attach_file(content, attachment), None, name)
    if draft.study.settings.get("digest") == slide.digest:
        draft.update_settings(None, path=str(slide.path), name=slide.name)
    else:
        draft.start_new(_build_study(slide, kind, ()), kept_attachment=attachment)


def build_slide_study(result: Result, reference: SlideReference) -> Study:
    settings = reference.model_dump(exclude={"regions"}) | {
        "name": Path(reference.path).name,
        "kind": result.kind,
        "confirmed_kind": result.kind,  # it was assessed as that
        "stain": result.study.settings.get("stain"),
    }
    return Study(settings=settings, corrections=reference.regions)


def remove_regions(draft: Draft) -> None:
    draft.edit(lambda study: replace(study, corrections=()), "the removal of all regions")


def _build_study(slide: Slide, kind: str, regions: Sequence[Region]) -> Study:
    settings = {"path": str(slide.path), "name": slide.name, "digest": slide.digest, "kind": kind}
    return Study(settings=settings, corrections=tuple(regions))


def _open_allowed_slide(path: Path, mpp: float | None, name: str) -> Slide:
    if not is_path_allowed(path):
        raise InputError(CLOSED)
    return open_slide(path, mpp, name)
