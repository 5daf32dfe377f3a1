"""Which patient and files each case of a model was. This stays on the computer that trained it."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from thyroboard.agreement.matching import ModelCase
from thyroboard.errors import InputError
from thyroboard.estimators.image_models import AnyClassifier, DeepModel
from thyroboard.estimators.model import UNCERTAIN, TabularModel, TrainedModel
from thyroboard.paths import ensure_private_directory, get_home, write_atomically
from thyroboard.schema.assessment import Record


class Links(Record):
    cases: list[str]
    patients: list[str]
    files: list[list[str]]
    masks: list[list[str]]
    mpps: list[list[float | None]]
    nodules: list[str] | None = None  # empty where the cohort did not name one
    training_patients: list[str] | None = None  # None if they are `patients`
    is_from_library: bool = False


def get_links_path(model_digest: str) -> Path:
    return ensure_private_directory("links") / f"{model_digest}.json"


def get_patches_path(model_digest: str) -> Path:
    return ensure_private_directory("links") / f"{model_digest}.patches"


def save_links(
    model: AnyClassifier,
    cases: pd.DataFrame,
    training_patients: Iterable[str] | None = None,
    *,
    is_from_library: bool = False,
) -> None:
    """Store the held-out `cases`, and the `training_patients` if they differ from theirs."""
    # In a cohort of directories the diagnosis distinguishes a patient's nodules, but names none.
    is_unnamed = cases["nodule"].str.casefold() == cases["diagnosis"].str.casefold()
    links = Links(
        cases=cases["case"].tolist(),
        patients=cases["patient"].tolist(),
        files=[list(filter(None, files)) for files in cases["files"]],
        masks=cases["masks"].tolist(),
        mpps=[[None if np.isnan(mpp) else mpp for mpp in mpps] for mpps in cases["mpps"]],
        nodules=cases["nodule"].mask(is_unnamed, "").tolist(),
        training_patients=None if training_patients is None else sorted(set(training_patients)),
        is_from_library=is_from_library,
    )
    _write_links(model, links)


def save_training_patients(model: TrainedModel, patients: Iterable[str]) -> None:
    """Store the patients of a model that has no held-out cases to link."""
    names = sorted(set(patients))
    _write_links(
        model, Links(cases=[], patients=[], files=[], masks=[], mpps=[], training_patients=names)
    )


def delete_patient_links(patient: str) -> None:
    """Remove `patient` from every model's links. Its rows stay, without a name or files."""
    for path in (get_home() / "links").glob("*.json"):
        with suppress(OSError, ValueError):
            links = Links.model_validate_json(path.read_bytes())
            if patient not in (*links.patients, *(links.training_patients or ())):
                continue
            for row in (row for row, name in enumerate(links.patients) if name == patient):
                links.patients[row] = f"deleted patient {row + 1}"
                links.files[row], links.masks[row], links.mpps[row] = [], [], []
                if links.nodules:
                    links.nodules[row] = ""
            if links.training_patients and patient in links.training_patients:
                links.training_patients.remove(patient)
            write_atomically(path, links.model_dump_json().encode())


def _write_links(model: TrainedModel, links: Links) -> None:
    write_atomically(get_links_path(model.digest), links.model_dump_json().encode())


def _read_links(model: TrainedModel) -> Links | None:
    with suppress(OSError, ValueError):  # the file is missing or damaged
        return Links.model_validate_json(get_links_path(model.digest).read_bytes())
    return None


def load_training_patients(model: TrainedModel) -> list[str]:
    """Return the identifiers of the training patients, if this computer has them."""
    if (links := _read_links(model)) is None:
        return []
    names = links.training_patients
    if names is None:
        has_single_split = isinstance(model, DeepModel) and len(set(model.results.folds)) == 1
        names = [] if has_single_split else links.patients
    return list(filter(None, names))


def load_case_identifiers(model: AnyClassifier) -> list[ModelCase]:
    """Return the real identifiers of the held-out cases, never numbered placeholders."""
    if links := _read_links(model):
        nodules = links.nodules or [name.partition(" / ")[2] for name in links.cases]
        return list(map(ModelCase, links.patients, nodules, links.cases, strict=True))
    if model.results.names:
        return [ModelCase("", "", name) for name in model.results.names]
    raise InputError(
        "This model's cases cannot be matched: their names are kept only on the computer that "
        "trained it, until the model is deleted there. Put its calls in a column of the table."
    )


def load_links(model: AnyClassifier) -> Links:
    """Load the model's case names and files. An imported model's cases are only numbered."""
    if links := _read_links(model):
        return links
    count = len(model.results.labels)
    return Links(
        cases=list(model.results.names) or [f"case {number + 1}" for number in range(count)],
        patients=[f"patient {number + 1}" for number in model.results.patients],
        files=[[]] * count,
        masks=[[]] * count,
        mpps=[[]] * count,
    )


def build_held_out_table(model: AnyClassifier) -> pd.DataFrame:
    """Tabulate each case's fold, that fold's choices and its held-out prediction."""
    card, results, links = model.card, model.results, load_links(model)
    names = np.array([*card.classes, UNCERTAIN])
    table = pd.DataFrame(
        {
            "case": links.cases,
            "patient": links.patients,
            "diagnosis": results.diagnoses,
            "class": names[results.labels],
            "call": names[results.calls],
            "answer": names[model.held_out_answers],
            **{
                f"probability of {name}": results.probabilities[:, i]
                for i, name in enumerate(card.classes)
            },
            "seed": card.seed,
            "fold": results.folds + 1,
        }
    )
    if isinstance(model, TabularModel):
        choices = [model.results.choices[fold] for fold in results.folds]
        table["pipeline"] = [choice.candidate.text for choice in choices]
        table["features"] = [
            "all"
            if choice.candidate.selection == "none"
            else "; ".join(model.card.features[i].name for i in choice.features)
            for choice in choices
        ]
    return table


def build_feature_table(model: TabularModel) -> pd.DataFrame:
    """Return the cohort as a feature table that can be trained on without its files."""
    card, results, links = model.card, model.results, load_links(model)
    columns = {
        feature.name: [feature.format_value(v) for v in values] if feature.categories else values
        for feature, values in zip(card.features, results.rows.T, strict=True)
    }
    facts = {"patient": links.patients, "nodule": links.cases, "diagnosis": results.diagnoses}
    return pd.DataFrame(
        facts | columns | {"measured_by": card.measured_by, "generated": card.basis == "generated"}
    )
