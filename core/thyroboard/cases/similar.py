"""The saved and cohort cases that are nearest to a result, and what makes them near."""

import warnings
from typing import NamedTuple

import numpy as np

from thyroboard.cases.database import open_transaction
from thyroboard.estimators.model import TabularModel
from thyroboard.modality import Modality, list_modalities
from thyroboard.registry import list_models
from thyroboard.schema.assessment import Basis, Profile
from thyroboard.training.links import load_links


class Neighbour(NamedTuple):
    case_id: str | None  # None for a case of a model's cohort
    title: str
    diagnosis: str
    distance: float  # root mean square, in SDs of all these cases
    shared: list[str]  # what sets both apart from the rest


def find_similar_cases(
    profile: Profile, generated: bool, but_not: str | None = None, count: int = 5
) -> list[Neighbour]:
    """Return the `count` nearest cases. Generated cases and patients are never mixed."""
    names = sorted(profile.values)
    who, rows = _load_saved_profiles(profile.space, generated, but_not, len(names))
    for path, model in list_models().items():
        # A bundled model's real cases have no image or case to open.
        if isinstance(model, TabularModel) and (generated or not path.is_dir()):
            card, links = model.card, load_links(model)
            if links.is_from_library:  # its cases are the saved ones
                continue
            if f"{card.modality}: {card.measured_by}" == profile.space and generated == (
                card.basis is Basis.GENERATED
            ):
                columns = dict(
                    zip((f.name for f in card.features), model.results.rows.T, strict=True)
                )
                gaps = np.full(len(model.results.rows), np.nan)
                rows = np.vstack([rows, np.transpose([columns.get(name, gaps) for name in names])])
                cases = zip(links.cases, model.results.diagnoses, strict=True)
                who += [(None, f"{case} of “{card.name}”", diagnosis) for case, diagnosis in cases]
    rows = np.vstack([np.array([profile.values[name] for name in names], float), rows])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all-NaN slices
        spreads = np.nanstd(rows, axis=0)
        own, *_ = scores = (rows - np.nanmean(rows, axis=0)) / np.where(
            spreads > 1e-6, spreads, np.inf
        )
        distances = np.sqrt(np.nanmean((scores[1:] - own) ** 2, axis=1))
    found: dict[str, Neighbour] = {}
    for row in np.argsort(distances)[: np.isfinite(distances).sum()]:
        key, title, diagnosis = who[row]
        shared = _describe_shared_features(names, own, scores[row + 1], profile.space)
        # Two models of one cohort hold the same cases.
        found.setdefault(
            key or f"{distances[row]:.6f}{title.split(' of “')[0]}",
            Neighbour(key, title, diagnosis, distances[row], shared),
        )
        if len(found) == count:
            break
    return list(found.values())


def _load_saved_profiles(
    space: str, generated: bool, but_not: str | None, width: int
) -> tuple[list[tuple[str | None, str, str]], np.ndarray]:
    with open_transaction() as database:
        rows = database.execute(
            "SELECT id, label, diagnosis, numbers FROM profiles JOIN cases ON id = case_id WHERE "
            "space = ? AND profiles.generated = ? AND id IS NOT ? AND length(numbers) = ?",
            (space, generated, but_not, 4 * width),
        ).fetchall()
    numbers = np.frombuffer(b"".join(row[3] for row in rows), "<f4").reshape(-1, width)
    return [row[:3] for row in rows], numbers


def _describe_shared_features(
    names: list[str], own: np.ndarray, other: np.ndarray, space: str
) -> list[str]:
    together = np.nan_to_num(
        np.minimum(abs(own), abs(other)) * (own * other > 0) - abs(own - other) / 2
    )
    modality = list_modalities().get(space.partition(":")[0]) or Modality  # for its defaults
    titles = [modality.feature_titles.get(n, n.replace("_", " ").capitalize()) for n in names]
    return [
        f"{titles[i]}: {modality.feature_levels[int(own[i] > 0)]}"
        for i in np.argsort(-together)[:3]
        if together[i] > 0
    ]
