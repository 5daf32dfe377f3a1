"""Finding recipes and models."""

import functools
import importlib
import json
import ntpath
import os
import pkgutil
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from thyroboard.errors import InputError
from thyroboard.estimators.image_models import AnyClassifier, Detector
from thyroboard.estimators.serialization import CARD, SUFFIX, AnyModel, encode_model, load_any
from thyroboard.io.files import get_file_version
from thyroboard.io.tables import format_list
from thyroboard.paths import BUNDLED_MODELS, ensure_private_directory, get_home, write_atomically
from thyroboard.runtime.retention import DRAFT_EXPIRY_S
from thyroboard.training.links import get_links_path, get_patches_path
from thyroboard.training.recipe import Recipe


@functools.cache
def list_recipes() -> dict[str, Recipe]:
    found: dict[str, Recipe] = {}
    for directory in sorted(Path(__file__).parent.glob("*/recipes")):
        for module in pkgutil.iter_modules([str(directory)]):
            name = f"thyroboard.{directory.parent.name}.recipes.{module.name}"
            values = vars(importlib.import_module(name)).values()
            found |= {value.name: value for value in values if isinstance(value, Recipe)}
    return found


def find_recipe(name: str) -> Recipe:
    if name.casefold() not in list_recipes():
        raise InputError(
            f"There is no recipe “{name}”. The recipes are: {format_list(list_recipes())}."
        )
    return list_recipes()[name.casefold()]


def list_model_paths() -> list[Path]:
    """Return the paths of the user's models, newest first, then of the bundled ones."""
    own = sorted(
        (get_home() / "models").glob(f"*{SUFFIX}"), key=lambda path: -path.lstat().st_mtime
    )
    return own + sorted(part.parent for part in BUNDLED_MODELS.glob(f"*/{CARD}"))


def list_classifiers() -> dict[Path, AnyClassifier]:
    return {path: model for path, model in list_models().items() if not isinstance(model, Detector)}


def list_models() -> dict[Path, AnyModel]:
    """Return the models that can be loaded. `find_unreadable_models` has the others."""
    found = {}
    for path in list_model_paths():
        with suppress(InputError):
            found[path] = open_model(path)
    return found


def find_unreadable_models() -> dict[Path, str]:
    """Return why each damaged or newer model cannot be loaded, by its path."""
    reasons = {}
    for path in list_model_paths():
        try:
            open_model(path)
        except InputError as error:
            reasons[path] = str(error)
    return reasons


def open_model(path: Path) -> AnyModel:
    return _load_model_cached(path, get_file_version(path))


def find_model(name_or_path: str | os.PathLike) -> AnyModel:
    """Load a model by its path or its name."""
    if Path(name_or_path).exists():
        return open_model(Path(name_or_path))
    known = list_models()
    for path, model in known.items():
        if str(name_or_path).casefold() in (path.stem.casefold(), model.card.name.casefold()):
            return model
    for path, reason in find_unreadable_models().items():
        if _slugify(str(name_or_path)) == _slugify(path.stem):
            raise InputError(reason)
    raise InputError(
        "There is no such model file or name. The models are: "
        f"{format_list(p.stem for p in known)}."
    )


def find_free_model_path(name: str) -> Path:
    """Return an unused path for a new model called `name`. Windows reserves "aux" and others."""
    stem = _slugify(name)
    paths = (
        ensure_private_directory("models") / f"{stem}{f'-{n}' * (n > 1)}{SUFFIX}"
        for n in range(1, 10**6)
    )
    return next(path for path in paths if not ntpath.isreserved(path.name) and not path.exists())


def add_model(model: AnyModel, path: Path | None = None) -> Path:
    """Write it to `path`, or else among the user's own."""
    write_atomically(path := path or find_free_model_path(model.card.name), encode_model(model))
    return path


def delete_model(path: Path) -> None:
    with suppress(InputError):  # an unreadable model has no digest to find these files by
        for file in (get_links_path, get_patches_path):
            file(open_model(path).digest).unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    delete_unused_uploads()


def delete_unused_uploads() -> None:
    """Delete uploaded cohorts that are over a day old and that no model links to."""
    try:
        links = repr([json.loads(path.read_bytes()) for path in get_home().glob("links/*.json")])
    except OSError, ValueError:
        return  # a damaged links file may refer to any upload
    for directory in get_home().glob("uploads/*"):
        if time.time() - directory.stat().st_mtime > DRAFT_EXPIRY_S and directory.name not in links:
            shutil.rmtree(directory, ignore_errors=True)


def _slugify(name: str) -> str:
    return re.sub(r"\W+", "-", name.casefold()).strip("-")[:60] or "model"


@functools.lru_cache(64)
def _load_model_cached(path: Path, _version: object) -> AnyModel:
    return load_any(path)
