"""Read a classifier's reference nodules from the user's own copy of their public data set."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from thyroboard.estimators.image_models import NoduleModel
from thyroboard.io.files import list_files, read_file
from thyroboard.io.images import IMAGE_SUFFIXES, read_image
from thyroboard.paths import get_home, write_atomically
from thyroboard.ultrasound import views


def get_reference_directory() -> Path | None:
    """Return the directory that the user chose as their copy of TN5000, if any."""
    with suppress(FileNotFoundError):
        return Path(_get_location_file().read_text("utf-8"))
    return None


def save_reference_directory(directory: Path) -> None:
    write_atomically(_get_location_file(), bytes(directory))
    index_reference_files.cache_clear()


def _get_location_file() -> Path:
    return get_home() / "tn5000-directory.txt"


@functools.lru_cache(1)
def index_reference_files(directory: Path) -> dict[str, Path]:
    """Return the images under `directory` by file stem."""
    return {f.stem: f for f in list_files(directory) if f.suffix.lower() in IMAGE_SUFFIXES}


def read_reference_crops(
    model: NoduleModel, indices: Sequence[int], directory: Path
) -> dict[int, np.ndarray]:
    """Return a grey crop of each reference nodule in `indices` whose file is in `directory`."""
    files, crops = index_reference_files(directory), {}
    for index in indices:
        if file := files.get(model.references.names[index]):
            grey = cv2.cvtColor(read_image(read_file(file)).rgb, cv2.COLOR_RGB2GRAY)
            window = views.compute_crop_window(model.references.boxes[index], grey.shape[1])
            warp = views.build_window_warp(window, views.CLASSIFIER_PX)
            crops[index] = views.resample_view(grey, warp, views.CLASSIFIER_PX)
    return crops
