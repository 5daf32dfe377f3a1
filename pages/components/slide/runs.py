"""Each draft's scan, which goes on while its user is on another page."""

from dataclasses import replace
from functools import partial

from pages.components.slide.state import SlideSettings, get_regions
from pages.state import store
from pages.state.draft import Draft
from thyroboard.io.slides import Slide
from thyroboard.microscopy.results import BackgroundScan
from thyroboard.microscopy.scanning import start_scan


def ensure_run(draft: Draft, slide: Slide, *, resume: bool = False) -> BackgroundScan:
    """Return the run for the draft's present settings and regions, starting it if need be."""
    settings, regions = SlideSettings(**draft.study.settings), get_regions(draft.study)
    method = settings.modality.slide_method
    request = slide, method, regions, settings.stain, settings.confirmed_kind
    previous_request, previous = store.get_run(draft.id) or (None, None)
    if previous and previous_request == request and not resume:
        return previous
    scan = start_scan(slide, method, regions, confirm_kind=settings.confirmed_kind == settings.kind)
    if previous and (previous.scan.slide, previous.scan.method) == (slide, method):
        scan = replace(scan, found=dict(previous.scan.found))
    read = partial(settings.modality.analyze_slide, settings=settings.modality_settings)
    run = BackgroundScan(
        scan, read, previous.findings if previous and previous_request == request else None
    )
    store.put_run(draft.id, request, run)
    return run
