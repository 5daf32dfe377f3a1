"""Adding, removing, scaling and measuring a draft's fields."""

from collections.abc import Collection
from dataclasses import replace

import streamlit as st

from pages.state.draft import Draft
from thyroboard.errors import InputError
from thyroboard.io.images import read_image
from thyroboard.microscopy.modality import MicroscopyModality
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.source import Scale, Source
from thyroboard.schema.study import Study


class FieldReceiver:
    """Adds the files of one drop or paste to a draft, starting a new patient where one is due."""

    def __init__(self, draft: Draft, *, is_paste: bool = False) -> None:
        self.draft, self.is_paste = draft, is_paste

    def __call__(self, content: bytes, name: str) -> None:
        self.add_source(read_image(content, name))

    def add_source(self, source: Source) -> None:
        if self._is_new_patient(source):
            self.draft = self.draft.start_new()
        if any(other.digest == source.digest for other in self.draft.study.sources):
            raise InputError("This image is already open.")
        self.draft.edit(
            lambda study: replace(clear_same_zoom(study), sources=(*study.sources, source))
        )
        self.draft.update_view(source=None)

    def _is_new_patient(self, source: Source) -> bool:
        """Return whether `source` starts a new study. A paste never joins a saved patient."""
        study = self.draft.study
        if self.is_paste and study.origin:
            if self.draft.has_unsaved_work:
                raise InputError(
                    "The open patient is in a case, and has changes that are not. Save them or "
                    "choose New patient. To add to this patient, drop the file under Images."
                )
            return True
        if all(other.generated == source.generated for other in study.sources):
            return False
        if source.generated:
            raise InputError("A generated example cannot join a patient. Choose New patient first.")
        return True


def remove_source(draft: Draft, digest: str) -> None:
    """Remove a field with its corrections. Whatever follows the last one is another patient's."""

    def remove_from_study(study: Study) -> Study:
        settings = dict(study.settings)
        if digest in settings.get("controls", ()):
            settings["controls"] = [other for other in settings["controls"] if other != digest]
        return replace(
            study,
            settings=settings,
            sources=tuple(source for source in study.sources if source.digest != digest),
            evidence={key: found for key, found in study.evidence.items() if key != digest},
            corrections=tuple(c for c in study.corrections if c.source != digest),
        )

    if len(draft.study.sources) <= 1:
        draft.discard()
        return
    draft.edit(remove_from_study)
    draft.clear_history()


def clear_same_zoom(study: Study) -> Study:
    """Remove `same_zoom`, which applied only to the images that were open when it was set."""
    return replace(study, settings={k: v for k, v in study.settings.items() if k != "same_zoom"})


def set_scale(draft: Draft, digests: Collection[str], scale: Scale | None) -> None:
    def apply_scale(study: Study) -> Study:
        sources = (replace(s, scale=scale) if s.digest in digests else s for s in study.sources)
        return replace(study, sources=tuple(sources))

    draft.edit(apply_scale, "the scale")


def measure_draft(draft: Draft, modality: MicroscopyModality) -> Study:
    """Measure each field that is new or has a new scale, showing progress and saving each."""
    slot = st.empty()
    while pending := _list_unmeasured(study := draft.study, modality):
        total = len(study.sources)
        done = total - len(pending)

        def show_progress(fraction: float, done: int = done, total: int = total) -> None:
            text = "Finding the nuclei" + f" in image {done + 1} of {total}" * (total > 1)
            slot.progress((done + fraction) / total, f"{text}…")

        _measure_one(draft, pending[0], modality, show_progress)
        if not draft.is_current:
            st.rerun()
    slot.empty()
    return study


def _list_unmeasured(study: Study, modality: MicroscopyModality) -> list[Source]:
    keys = {evidence.key for evidence in study.evidence.values()}
    return [source for source in study.sources if modality.compute_evidence_key(source) not in keys]


def _measure_one(
    draft: Draft, source: Source, modality: MicroscopyModality, show: Progress
) -> None:
    show(0.02)
    try:
        found = modality.measure(Study((source,)), progress=show).evidence
    except InputError as error:  # too large at this scale, which the user can change
        found = {source.digest: modality.build_empty_evidence(source, str(error))}
    draft.edit(
        lambda study: (
            replace(study, evidence=study.evidence | found) if source in study.sources else study
        )
    )
