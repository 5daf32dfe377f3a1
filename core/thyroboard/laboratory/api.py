"""The public functions that use the laboratory's own cases."""

import datetime
import os
from pathlib import Path

from thyroboard.cases import track_record
from thyroboard.cases.default_models import save_default_model
from thyroboard.errors import InputError
from thyroboard.estimators.serialization import AnyModel
from thyroboard.laboratory.comparison import load_comparison
from thyroboard.laboratory.embedding import embed_study
from thyroboard.laboratory.lookup import SimilarImage, build_study_query, find_nearest_images
from thyroboard.laboratory.references import IndexReport, build_image_study, index_directory
from thyroboard.laboratory.training import LibraryModel, Stage, TrainingRun, train_library_model
from thyroboard.registry import find_model, find_recipe
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import ImageKind
from thyroboard.schema.source import Scale
from thyroboard.training.cohort import Choices
from thyroboard.ultrasound.api import Image, open_scan

compute_track_records = track_record.compute_track_records


def train_from_library(
    recipe: str,
    *,
    name: str | None = None,
    preset: str | None = None,
    seed: int = 0,
    generated: bool = False,
    pretrained: bool = True,
    stage: Stage = lambda _: None,
) -> LibraryModel:
    """Train a model on the library's cases, split by patient, and add it to your models.

    Parameters
    ----------
    recipe : str
        A name from `thyroboard models --recipes`.
    name : str, optional
        The model's name. By default it is the recipe's name and today's date.
    preset : str, optional
        One of the recipe's presets. By default it is the first.
    seed : int, default 0
        The seed of the splits and of the fitting.
    generated : bool, default False
        Train on the generated cases in place of the real ones. The two are never pooled.
    pretrained : bool, default True
        Start a fine-tuned network or a detector from pretrained weights.
    stage : callable, optional
        It receives each stage's title, and may return a callback for the fraction done.

    Returns
    -------
    LibraryModel
        The `model` with its held-out figures in `model.card.metrics`, its `path`, the `notices`
        on what was left out, and its `comparison` with the bundled rule, if one is comparable.

    Raises
    ------
    InputError
        If the recipe or preset does not exist, or the library has too few patients in a class.
    """
    found = find_recipe(recipe)
    preset = preset or next(iter(found.presets))
    if preset not in found.presets:
        raise InputError(f"preset is {preset!r}; expected one of {', '.join(found.presets)}.")
    name = name or f"Library {found.name}, {datetime.date.today():%B %Y}"
    return train_library_model(TrainingRun(found, preset, name, seed, generated, pretrained, stage))


def set_default_model(model: AnyModel | str | os.PathLike) -> None:
    """Make a model from the library the default for its modality's new studies.

    Parameters
    ----------
    model : trained model, str or path
        The model, its name or its file.

    Returns
    -------
    None
        A model of generated cases becomes the default for generated inputs only.

    Raises
    ------
    InputError
        If the model does not exist, or did not beat the bundled rule on held-out patients.
    """
    if isinstance(model, str | os.PathLike):
        model = find_model(model)
    comparison = load_comparison(model)
    if comparison is None:
        raise InputError("This model has not been compared with a bundled rule on this library.")
    if comparison.decline_reason:
        raise InputError(comparison.format_summary())
    save_default_model(model)


def index_reference_directory(
    directory: str | os.PathLike,
    *,
    kind: str | None = None,
    label: str | None = None,
    mpp: float | None = None,
    progress: Progress | None = None,
) -> IndexReport:
    """Index diagnosed images for lookup. A second call embeds only the new and changed ones.

    Parameters
    ----------
    directory : path
        A directory or zip with one subdirectory for each diagnosis, or with a table of files and
        diagnoses, as a training cohort has.
    kind : {"section", "smear", "ultrasound"}, optional
        The kind of every image. By default each image's kind is inferred.
    label : str, optional
        The table's column of diagnoses, if its name is not a usual one.
    mpp : float, optional
        The µm per pixel of every field, in place of the files' own.
    progress : callable, optional
        It receives the fraction of the images that have been embedded.

    Returns
    -------
    IndexReport
        The `image_count`, the `embedded_count`, and the `failures` by image name.

    Raises
    ------
    InputError
        If the directory is missing, has no diagnoses, or has no image that can be indexed.
    """
    choices = Choices(label=label, mpp=None if mpp is None else Scale(mpp).mpp)
    return index_directory(Path(directory), _parse_kind(kind), choices, progress)


def find_similar_images(
    image: Image, mpp: float | None = None, *, kind: str | None = None, count: int = 5
) -> list[SimilarImage]:
    """Find the nearest diagnosed images in the library and in the reference directories.

    Parameters
    ----------
    image : path or numpy.ndarray
        A field of a section or a smear, or an ultrasound scan.
    mpp : float, optional
        A field's µm per pixel, in place of the file's own.
    kind : {"section", "smear", "ultrasound"}, optional
        The kind of the image. By default it is inferred.
    count : int, default 5
        The maximum number of patients to return.

    Returns
    -------
    list of SimilarImage
        The nearest first. Each has its `diagnosis`, `similarity` and `jpeg` preview, and either
        its `case_id` and `nodule` or its `file`. A generated image finds only generated ones.

    Raises
    ------
    InputError
        If the image cannot be read or shows no tissue or nodule, or `count` is below 1.
    """
    if count < 1:
        raise InputError(f"count is {count}; expected at least 1.")
    scale = None if mpp is None else Scale(mpp)
    found_kind, study = build_image_study(open_scan(image), _parse_kind(kind), scale)
    query = build_study_query(found_kind, study, embed_study(found_kind, study))
    return find_nearest_images(query, count=count)


def _parse_kind(kind: str | None) -> ImageKind | None:
    names = [name for name in ImageKind if name is not ImageKind.OTHER]
    if kind is not None and kind not in names:
        raise InputError(f"kind is {kind!r}; expected one of {', '.join(names)}.")
    return None if kind is None else ImageKind(kind)
