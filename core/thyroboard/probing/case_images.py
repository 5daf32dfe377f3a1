"""Find the images of a model's cases on this computer. Cases are indexed as on the cohort map."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from thyroboard.errors import InputError
from thyroboard.estimators.image_models import AnyClassifier, DeepModel, NoduleModel
from thyroboard.histology.deep.cohort import load_exemplars
from thyroboard.io.images import encode_jpeg
from thyroboard.paths import get_home
from thyroboard.registry import list_models, list_recipes
from thyroboard.schema.assessment import Basis, Region
from thyroboard.schema.source import Box, resample_image
from thyroboard.schema.study import Study
from thyroboard.synthetic.cohorts import generate_cohort_study
from thyroboard.training.links import load_links
from thyroboard.ultrasound import analysis, references
from thyroboard.ultrasound.api import build_hint_corrections, open_scan

_THUMBNAIL_PX = 224
_FIELD_WINDOW_PX = 448


def is_from_reference_set(model: AnyClassifier) -> bool:
    """Return whether the model's cases are the named scans of a public ultrasound set."""
    if isinstance(model, NoduleModel):
        return bool(model.references.names)
    return analysis.is_companion(model)


def load_case_study(model: AnyClassifier, index: int) -> Study | None:
    """Return the case's images as a study that uses `model`, or None if it has none here.

    Raises InputError if its files have moved or changed since training.
    """
    links, study = load_links(model), None
    recipe = list_recipes().get(model.card.recipe)
    if is_from_reference_set(model):
        # A test scan was scored unaided, so its box would hide a mistake of the outliner.
        is_test_scan = isinstance(model, NoduleModel) and index < len(model.results.labels)
        study = _load_reference_study(model, index)
        return replace(study, corrections=()) if study and is_test_scan else study
    if index < len(links.files) and links.files[index] and recipe and recipe.measurer:
        study = recipe.load_measurer().read_case_study(
            links.files[index], links.masks[index], links.mpps[index]
        )
    elif model.card.basis is Basis.GENERATED and model.results.names and _is_bundled(model):
        study = generate_cohort_study(model.card.recipe, model.results.names[index])
    return replace(study, model_digest=model.digest) if study else None


def render_thumbnails(model: AnyClassifier, indices: Sequence[int]) -> dict[int, bytes]:
    """Return a JPEG for each case in `indices` whose images can be read."""
    location = get_home(), references.get_reference_directory()
    thumbnails = {index: _render_thumbnail(model, index, location) for index in indices}
    return {index: jpeg for index, jpeg in thumbnails.items() if jpeg}


def _is_bundled(model: AnyClassifier) -> bool:
    return any(path.is_dir() and one.digest == model.digest for path, one in list_models().items())


def _load_reference_study(model: AnyClassifier, index: int) -> Study | None:
    network = model if isinstance(model, NoduleModel) else analysis.load_bundled_network()
    known = network.references
    boxes = dict(zip(known.names, known.boxes, strict=True))
    boxes |= zip(network.results.names, known.test_boxes, strict=False)
    names = model.results.names or ("",) * len(model.results.labels)
    name, directory = (*names, *known.names)[index], references.get_reference_directory()
    if not directory or name not in boxes:
        return None
    file = references.index_reference_files(directory).get(name)
    if file is None:
        return None
    source = open_scan(file).source
    return Study((source,), corrections=tuple(build_hint_corrections(source, box=boxes[name])))


@functools.lru_cache(256)
def _render_thumbnail(
    model: AnyClassifier, index: int, _location: tuple[Path, Path | None]
) -> bytes | None:
    if isinstance(model, DeepModel) and (exemplars := load_exemplars(model)):
        return next(map(bytes, exemplars.jpegs[exemplars.results == index]), None)
    with suppress(InputError, OSError):
        load_study = _load_reference_study if is_from_reference_set(model) else load_case_study
        if study := load_study(model, index):
            rgb = study.sources[0].read_region(_find_window(study))
            return encode_jpeg(resample_image(rgb, _THUMBNAIL_PX / max(rgb.shape[:2])), 80)
    return None


def _find_window(study: Study) -> Box:
    """Return a square around the study's first region, or else in the middle of its image."""
    source = study.sources[0]
    centre, half_px = np.divide(source.box[2:], 2), _FIELD_WINDOW_PX / 2
    if region := next((c for c in study.corrections if isinstance(c, Region)), None):
        low, high = np.min(region.points, axis=0), np.max(region.points, axis=0)
        centre, half_px = (low + high) / 2, 0.7 * max(high - low) + 20
    return Box(*np.r_[centre - half_px, centre + half_px].astype(int).tolist())
