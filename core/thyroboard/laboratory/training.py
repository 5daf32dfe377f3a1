"""Train any recipe on the library's cases, with each case as one patient."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from thyroboard.cases.derived_index import WORKSPACE_PREFIX, get_patient_id, read_checksums
from thyroboard.cases.file_store import get_file_path
from thyroboard.cases.track_record import describe_exclusions
from thyroboard.cytology.detector_evaluation import review_boxes, split_cohort
from thyroboard.cytology.detector_training import train_detector
from thyroboard.errors import InputError
from thyroboard.estimators.image_models import Detector
from thyroboard.estimators.serialization import AnyModel
from thyroboard.histology.deep.training import build_training_request, train_deep
from thyroboard.laboratory.comparison import (
    Comparison,
    compare_classifier,
    compare_detector,
    save_comparison,
)
from thyroboard.laboratory.examples import (
    FEATURE_EXTRACTORS,
    IMAGE_WRITERS,
    MIN_REVIEWED_PATIENTS,
    Example,
    FeatureRows,
    ImageFile,
    compute_case_facts,
    open_study,
    select_examples,
)
from thyroboard.paths import ensure_private_directory, use_home
from thyroboard.registry import add_model
from thyroboard.runtime.distributed import map_distributed
from thyroboard.runtime.parallel import Progress
from thyroboard.training.cohort import Choices, Cohort, order_classes
from thyroboard.training.dataset import Dataset
from thyroboard.training.leakage import find_duplicate_rows, group_linked_entries
from thyroboard.training.links import (
    delete_patient_links,
    load_links,
    load_training_patients,
    save_links,
    save_training_patients,
)
from thyroboard.training.recipe import Recipe
from thyroboard.training.review import check_trainable, review_cohort
from thyroboard.training.trainer import train_tabular_model
from thyroboard.ultrasound.training import train_nodule_model

type Stage = Callable[[str], Progress | None]  # given a title


class LibraryModel(NamedTuple):
    model: AnyModel
    path: Path
    comparison: Comparison | None  # None if no bundled rule answers the same question
    notices: list[str]


@dataclass(frozen=True)
class TrainingRun:
    recipe: Recipe
    preset: str
    name: str
    seed: int = 0
    generated: bool = False
    pretrained: bool = True
    stage: Stage = lambda _: None


class _Fit(NamedTuple):
    model: AnyModel
    held_out: list[Example]  # for a classifier, in the order of its results
    training_patients: list[str]
    notices: list[str]


def train_library_model(run: TrainingRun) -> LibraryModel:
    """Train a model, compare it with the bundled rule, and add it to the user's models."""
    examples, excluded_counts = select_examples(run.recipe, run.generated)
    try:
        if run.recipe.model_type == "tabular":
            fit = _fit_features(run, examples, excluded_counts)
        else:
            fit = _fit_images(run, examples, excluded_counts)
    except InputError as error:
        raise InputError(" ".join([str(error), *describe_exclusions(excluded_counts)])) from None
    model, progress = fit.model, run.stage("Comparing with the bundled rule")
    comparison: Comparison | None
    if isinstance(model, Detector):
        comparison = compare_detector(model, fit.held_out, progress)
        save_training_patients(model, fit.training_patients)
    else:
        comparison = compare_classifier(model, fit.held_out, progress)
        cases = _build_case_table(fit.held_out, run.generated)
        save_links(model, cases, fit.training_patients, is_from_library=True)
    for case_id in {example.case.id for example in examples} - read_checksums().keys():
        delete_patient_links(get_patient_id(case_id))  # it was deleted during training
    if comparison:
        save_comparison(model, comparison)
    notices = describe_exclusions(excluded_counts) + fit.notices
    if run.generated:
        notices.insert(0, "It learned from generated cases, so it gives no answer for a patient.")
    return LibraryModel(model, add_model(model), comparison, notices)


def _convert_examples[Value](
    run: TrainingRun,
    convert: Callable[[int], Value],
    examples: Sequence[Example],
    excluded_counts: Counter[str],
) -> dict[int, Value]:
    """Call `convert` with each index of `examples`, and count the failures by their reasons."""
    outcomes = map_distributed(convert, range(len(examples)), run.stage("Reading the cases"))
    converted = {}
    for index, outcome in enumerate(outcomes):
        if isinstance(outcome, InputError):
            excluded_counts[str(outcome).rstrip(".")] += 1
        else:
            converted[index] = outcome
    if not converted:
        needed = "reviewed smears" if run.recipe.model_type == "detector" else "diagnosed cases"
        origin = "generated" if run.generated else "real"
        raise InputError(f"The library has no {origin} {needed} that this recipe can learn from.")
    return converted


def _build_case_table(examples: Sequence[Example], generated: bool) -> pd.DataFrame:
    rows = []
    for index, example in enumerate(examples):
        result = example.result
        # A stored PNG does not record that it is generated, so a page would take it for real.
        sources = result.study.sources if result and not generated else []
        controls = result.study.settings.get("controls", ()) if result else ()
        sources = [source for source in sources if source.digest not in controls]
        rows.append(
            {
                # A model of generated cases stores these names, and must outlive the cases.
                "case": f"nodule {index + 1}",
                "patient": example.patient,
                "nodule": example.nodule,
                "diagnosis": example.diagnosis,
                "label": example.label,
                "files": [str(get_file_path(result.files[s.digest])) for s in sources if result],
                "masks": [""] * len(sources),
                "mpps": [source.scale.mpp if source.scale else np.nan for source in sources],
                "generated": generated,
            }
        )
    return pd.DataFrame(rows)


def _fit_features(
    run: TrainingRun, examples: Sequence[Example], excluded_counts: Counter[str]
) -> _Fit:
    def compute_features(index: int) -> FeatureRows:
        result = examples[index].result
        if result is None:
            return compute_case_facts(examples[index])
        return FEATURE_EXTRACTORS[result.kind](open_study(result), run.preset)

    rows = _convert_examples(run, compute_features, examples, excluded_counts)
    used, recipe = [examples[index] for index in rows], run.recipe
    offered = next(iter(rows.values()))
    extractor = next(name for name in offered if all(name in own for own in rows.values()))
    table, known = pd.DataFrame([own[extractor] for own in rows.values()]), {}
    pairs = np.empty((0, 2), int)
    if recipe.measurer or recipe.reader:
        known = recipe.load_measurer().FEATURES
        table = table.reindex(columns=list(known)).astype(float)
        # A gap would tell the model which images had a scale.
        table = table.drop(columns=[n for n in known if "_um" in n and table[n].isna().any()])
        pairs = find_duplicate_rows(table)
    cases = _build_case_table(used, run.generated)
    cases["group"] = group_linked_entries(cases["patient"], pairs)
    check_trainable(cases)
    dataset = Dataset(
        cases=cases,
        table=table,
        classes=order_classes(cases["label"], recipe, None),
        unit="nodule",
        identified=True,
        generated=cases["generated"].to_numpy(bool),
        measured_by=extractor,
        known=known,
        failures={},
        columns={},
    )
    progress = run.stage("Searching")
    model = train_tabular_model(dataset, recipe, run.name, run.preset, run.seed, progress)
    return _Fit(model, used, cases["patient"].tolist(), [])


def _fit_images(
    run: TrainingRun, examples: Sequence[Example], excluded_counts: Counter[str]
) -> _Fit:
    """Train in a temporary home, so that no copy, cache entry or checkpoint outlives a case."""
    drafts = ensure_private_directory("drafts")
    with tempfile.TemporaryDirectory(
        prefix=WORKSPACE_PREFIX, dir=drafts, ignore_cleanup_errors=True
    ) as name:
        workspace = Path(name)

        def write_images(index: int) -> list[ImageFile]:
            example = examples[index]
            assert example.result
            (workspace / example.patient).mkdir(exist_ok=True)
            stem = workspace / example.patient / str(index)
            write = IMAGE_WRITERS[run.recipe.model_type]
            return write(open_study(example.result), stem, run.generated)

        files = _convert_examples(run, write_images, examples, excluded_counts)
        with use_home(workspace / ".home"):
            if run.recipe.model_type == "detector":
                return _fit_detector(run, [examples[index] for index in files], workspace)
            return _fit_classifier(run, examples, files)


def _fit_classifier(
    run: TrainingRun, examples: Sequence[Example], files: dict[int, list[ImageFile]]
) -> _Fit:
    entries = pd.DataFrame(
        {
            "name": f"Image {number + 1} of {examples[index].patient}",
            "file": str(image.file),
            "mask": str(image.mask or ""),
            "patient": examples[index].patient,
            "nodule": str(index),
            "diagnosis": examples[index].diagnosis,
            "mpp": np.nan,
        }
        for index, images in files.items()
        for number, image in enumerate(images)
    )
    choices = Choices(classes={example.diagnosis: example.label for example in examples})
    review = review_cohort(Cohort(entries), run.recipe, choices, run.stage("Checking the images"))
    case_names = "nodule " + (review.entries["nodule"].astype(int) + 1).astype(str)
    review = replace(review, entries=review.entries.assign(case=case_names))
    check_trainable(review.entries)
    notices = [f"{name} is left out. {reason}" for name, reason, _ in review.left_out.to_numpy()]
    model: AnyModel
    if run.recipe.model_type == "nodule_classifier":
        model, later = train_nodule_model(
            review, run.recipe, run.name, run.preset, run.seed, run.stage
        )
        indices, patients = load_links(model).nodules or [], load_training_patients(model)
    else:
        request = build_training_request(
            run.recipe, run.preset, seed=run.seed, pretrained=run.pretrained
        )
        trained = train_deep(review, request, run.name, run.stage)
        model, later, patients = trained.model, trained.notices, trained.training_patients
        indices = trained.cases["nodule"].tolist()
    held_out = [examples[int(index)] for index in indices]
    return _Fit(model, held_out, patients, review.notices + notices + later)


def _fit_detector(run: TrainingRun, examples: Sequence[Example], workspace: Path) -> _Fit:
    # With one patient, `review_boxes` would find no slides and split by field.
    if (patient_count := len({example.patient for example in examples})) < MIN_REVIEWED_PATIENTS:
        raise InputError(
            f"Training needs reviewed smears of at least {MIN_REVIEWED_PATIENTS} patients, "
            f"and there are {patient_count}."
        )
    cohort = review_boxes(workspace, run.recipe, None, run.stage("Checking the images"))
    detector = train_detector(
        cohort, run.recipe, run.name, run.preset, run.seed, run.pretrained, run.stage("Training")
    )
    split = split_cohort(cohort, run.seed)
    test_patients = set(split.test["slide"])
    held_out = [example for example in examples if example.patient in test_patients]
    return _Fit(detector, held_out, split.list_training_slides(), cohort.notices)
