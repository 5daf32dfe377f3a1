"""The open nodule's stills, and the still and frame that are shown."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import streamlit as st

from pages.components.model_choice import get_chosen_model
from pages.state.draft import Draft
from pages.state.history import describe_correction
from thyroboard.errors import InputError
from thyroboard.estimators.image_models import NoduleModel
from thyroboard.estimators.model import TabularModel
from thyroboard.modality import Models
from thyroboard.schema.assessment import Correction
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study
from thyroboard.synthetic.ultrasound import EXAMPLES, MM_PER_PX, generate_scan
from thyroboard.ultrasound.localization import read_best_frame
from thyroboard.ultrasound.scans import Scan, list_scans, read_scan, replace_scans

_CINE_ATTACHMENT = "cine"
OFFERED_STUDY = "offered study"  # the settings and origin of descriptors entered before the scan


def get_models(study: Study) -> Models:
    model = get_chosen_model(study, NoduleModel) or get_chosen_model(study, TabularModel)
    return [model] if model else []


def get_shown_index(draft: Draft) -> int:
    digests = [source.digest for source in draft.study.sources]
    shown = draft.view.get("source")
    return digests.index(shown) if shown in digests else 0


def update_shown_still(
    draft: Draft, undo_label: str | None, *corrections: Correction, **changes: Any
) -> None:
    """Change the settings of the shown still, and add `corrections`, as one step of Undo."""
    index = get_shown_index(draft)

    def apply_changes(study: Study) -> Study:
        scans = list_scans(study)
        scans[index] = Scan(scans[index].source, scans[index].settings.model_copy(update=changes))
        return replace(replace_scans(study, scans), corrections=study.corrections + corrections)

    draft.edit(apply_changes, undo_label)


def add_hint(draft: Draft, hint: Correction) -> None:
    """Add a click, box or outline. It overrides the choice of pane and nodule."""
    update_shown_still(draft, describe_correction(hint), hint, pane=None, candidate=None)


def open_file(draft: Draft, content: bytes, name: str) -> None:
    """Start a new study with this scan, and offer it any descriptors that were entered first."""
    earlier = draft.study
    if earlier.sources and draft.has_unsaved_work:
        raise InputError(
            "A scan is open. Choose New nodule first, or Add a still if it shows the same nodule."
        )
    scan = read_best_frame(content, name)
    fresh = draft.start_new(replace_scans(Study(), [scan]))
    if scan.settings.frames > 1:
        fresh.attach_file(content, _CINE_ATTACHMENT)
        fresh.update_view(frame=scan.settings.frame)
    descriptors = earlier.settings.get("descriptors", {})
    if not earlier.sources and any(descriptors.values()):
        origin = earlier.origin and earlier.origin.model_dump()
        fresh.set_values(**{OFFERED_STUDY: {"descriptors": descriptors, "origin": origin}})


def add_still(draft: Draft, content: bytes, name: str) -> None:
    scan, sources = read_best_frame(content, name), draft.study.sources
    if any(source.generated != scan.source.generated for source in sources):
        raise InputError("A generated image cannot be pooled with a patient's.")
    if any(source.digest == scan.source.digest for source in sources):
        raise InputError("This still is already open.")
    _set_stills(draft, [*list_scans(draft.study), scan])
    draft.update_view(source=scan.source.digest)


def remove_shown_still(draft: Draft) -> None:
    scans = list_scans(draft.study)
    if has_cine(draft):  # or the next still would inherit this one's loop
        get_cine_path(draft).unlink()
    del scans[get_shown_index(draft)]
    _set_stills(draft, scans)


def _set_stills(draft: Draft, scans: list[Scan]) -> None:
    draft.edit(lambda study: replace_scans(study, scans))
    draft.clear_history()  # earlier steps hold the settings of another list of stills


def get_cine_path(draft: Draft) -> Path:
    return draft.get_attachment_path(_CINE_ATTACHMENT)


def has_cine(draft: Draft) -> bool:
    """Return whether the shown still is a frame of a loop. Only the first keeps its loop."""
    return get_shown_index(draft) == 0 and get_cine_path(draft).exists()


def load_viewed_frame(draft: Draft) -> None:
    """Follow the slider, or Undo. Outlines belong to their frame, and come back with it."""
    frame = draft.view.get("frame")
    if frame and frame != draft.study.settings.get("frame"):
        first, *others = list_scans(draft.study)
        path = get_cine_path(draft)
        settings = first.settings.model_copy(
            update={"frame": frame, "pane": None, "candidate": None}
        )
        scan = Scan(read_scan(path, first.source.name, frame).source, settings)
        draft.edit(lambda study: replace_scans(study, [scan, *others]))


@functools.cache
def _generate_example(title: str) -> Source:
    return generate_scan(EXAMPLES[title], title)[0]


def show_example_buttons(draft: Draft) -> bool:
    """Show the examples, and return whether one was opened. None replaces unsaved work."""
    opened = False
    for column, title in zip(st.columns(len(EXAMPLES)), EXAMPLES, strict=True):
        with column.container(border=True, gap="xsmall"):
            st.image(
                _generate_example(title).rgb[80:290, 45:465],
                width="stretch",
                alt="A generated scan",
            )
            if st.button(title, width="stretch", disabled=draft.has_unsaved_work):
                draft.start_new(
                    Study((_generate_example(title),), settings={"mm_per_px": MM_PER_PX})
                )
                opened = True
            st.caption("Generated ultrasound, not a patient.")
    return opened
