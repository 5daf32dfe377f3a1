"""The model that this laboratory has chosen for a modality's new studies."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from thyroboard.estimators.serialization import AnyModel
from thyroboard.modality import MODALITIES
from thyroboard.paths import ensure_private_directory, get_home, write_atomically
from thyroboard.registry import list_models
from thyroboard.schema.assessment import Basis
from thyroboard.schema.study import Study


def find_default_model(kind: str, generated: bool) -> AnyModel | None:
    """Return the default for real or for `generated` inputs, or None if it is unset or deleted."""
    with suppress(OSError, ValueError):
        digest = _get_path(kind, generated).read_text("ascii")
        return next((model for model in list_models().values() if model.digest == digest), None)
    return None


def save_default_model(model: AnyModel) -> None:
    ensure_private_directory("defaults")
    path = _get_path(model.card.modality, model.card.basis is Basis.GENERATED)
    write_atomically(path, model.digest.encode())


def delete_default_model(model: AnyModel) -> None:
    if model.digest in {default.digest for default in list_default_models()}:
        _get_path(model.card.modality, model.card.basis is Basis.GENERATED).unlink()


def list_default_models() -> list[AnyModel]:
    found = (find_default_model(kind, flag) for kind in MODALITIES for flag in (False, True))
    return [model for model in found if model]


def apply_default_model(kind: str, study: Study) -> tuple[Study, list[AnyModel]]:
    """Return `study` set to use the default model for its inputs, and that model, if any."""
    flags = {source.generated for source in study.sources} | {t.generated for t in study.texts}
    model = find_default_model(kind, flags.pop()) if len(flags) == 1 else None
    return (replace(study, model_digest=model.digest), [model]) if model else (study, [])


def _get_path(kind: str, generated: bool) -> Path:
    return get_home() / "defaults" / f"{kind}-{'generated' if generated else 'patients'}.txt"
