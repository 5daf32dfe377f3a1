"""Read a labelled YOLO cohort, and evaluate a detector on it by COCO's average precision."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from thyroboard.cytology.detection import find_boxes
from thyroboard.errors import InputError
from thyroboard.estimators.box_maps import Detections
from thyroboard.estimators.image_models import Detector
from thyroboard.estimators.model import DIGEST_LENGTH
from thyroboard.estimators.onnx_inference import Network, load_network
from thyroboard.io.files import read_file
from thyroboard.io.images import read_image
from thyroboard.io.yolo import Problem, read_yolo_directory
from thyroboard.microscopy.fields import prepare_view
from thyroboard.nuclei.segmenter import SMEARS, load_segmenter
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import Estimate, check_basis
from thyroboard.stats.intervals import bootstrap_intervals
from thyroboard.training.leakage import find_duplicate_images, group_linked_entries
from thyroboard.training.recipe import Recipe
from thyroboard.training.review import Survey, inspect_files, survey_source
from thyroboard.training.training_patients import (
    ALL_PATIENTS_TRAINED,
    find_training_patients,
)

SPLIT_FRACTIONS = np.array([0.6, 0.2, 0.2])  # training, validation, test
NO_SLIDES = (
    "Slides are not identified, so the split is by field, and the figures are too good if a slide "
    "has several. Put each patient's fields in a subfolder."
)


@dataclass(frozen=True, eq=False)
class BoxCohort:
    fields: pd.DataFrame  # a picture's name, file, boxes and fold `group`, and its Survey
    problems: list[Problem]
    unreadable: list[Problem]
    unit: str

    @property
    def summary(self) -> str:
        fields = self.fields
        slides = f" from {fields['slide'].nunique():,} slides" * (self.unit == "slide")
        return (
            f"{fields['grooves'].sum():,} grooves in {len(fields):,} fields{slides}. "
            f"Fields labelled as having none: {(fields['grooves'] == 0).sum():,}."
        )

    @property
    def notices(self) -> list[str]:
        mended = f"{len(self.problems):,} boxes or files were mended or left out on reading."
        return [NO_SLIDES] * (self.unit == "field") + [mended] * bool(self.problems)


def survey_file(path: Path) -> Survey:
    return survey_source(source := read_image(read_file(path)), source.rgb)


def review_boxes(
    directory: Path, recipe: Recipe, mpp: float | None = None, progress: Progress | None = None
) -> BoxCohort:
    images, problems = read_yolo_directory(directory)
    fields = pd.DataFrame(map(vars, images))
    entries = pd.DataFrame({"file": fields["file"].map(str), "mpp": np.nan})
    fields = fields.join(inspect_files(entries, recipe, progress).drop(columns="file"))
    bad = fields["error"] != ""
    unreadable = [Problem(row.name, None, row.error) for row in fields[bad].itertuples()]
    if bad.all():
        raise InputError("None of the pictures can be read. {0}: {2}".format(*unreadable[0]))
    repeated = fields["digest"].duplicated() & ~bad
    problems += [
        Problem(n, None, "Left out: it repeats a picture.") for n in fields["name"][repeated]
    ]
    fields = fields[~bad & ~repeated].reset_index(drop=True)
    if fields["generated"].nunique() > 1:
        raise InputError("This folder mixes generated images with real ones. Use one kind.")
    by_slide = bool(fields["slide"].any())
    pairs = find_duplicate_images(np.array(fields["thumbnail"].tolist()))
    owners = fields["slide"] if by_slide else fields["original"].str.rsplit("/").str[-1]
    fields = fields.assign(
        group=group_linked_entries(owners, pairs),
        grooves=fields["boxes"].map(len),
        mpp=mpp or fields["mpp"],
    )
    return BoxCohort(fields, problems, unreadable, "slide" if by_slide else "field")


class CohortSplit(NamedTuple):
    training: pd.DataFrame
    validation: pd.DataFrame  # chooses the epoch and the confidence threshold
    test: pd.DataFrame

    def list_training_slides(self) -> list[str]:
        """Return the names of the slides that the detector depends on."""
        return [*self.training["slide"], *self.validation["slide"]]


def split_cohort(cohort: BoxCohort, seed: int) -> CohortSplit:
    """Return the seeded split by slide that is nearest to 60/20/20 in both fields and grooves."""
    fields = cohort.fields
    sizes = fields.groupby("group").agg(fields=("name", "size"), grooves=("grooves", "sum"))
    if (count := np.count_nonzero(sizes["grooves"])) < len(SPLIT_FRACTIONS):
        raise InputError(
            f"Training needs grooves in at least three {cohort.unit}s, one each for training, "
            f"validation and testing, and this folder has {count}."
        )
    parts = range(len(SPLIT_FRACTIONS))
    trials = np.random.default_rng(seed).choice(parts, (1000, len(sizes)), p=SPLIT_FRACTIONS)
    # By (part, trial, fields or grooves).
    fractions = np.array([(trials == part) @ (sizes / sizes.sum()).to_numpy() for part in parts])
    errors = abs(fractions - SPLIT_FRACTIONS[:, None, None]).sum(axis=(0, 2))
    best = trials[np.where(fractions[..., 1].all(axis=0), errors, np.inf).argmin()]
    return CohortSplit(*(fields[fields["group"].isin(sizes.index[best == p])] for p in parts))


def with_scales(fields: pd.DataFrame) -> pd.DataFrame:
    """Fields with no scale get the one at which a sample of their size segments best."""
    fields = fields.copy()
    for _, own in fields[fields["mpp"].isna()].groupby(["width_px", "height_px"]):
        sample = own.nlargest(7, "grooves")["file"]
        segmenter = load_segmenter(SMEARS)
        zooms = [segmenter.zoom_for(read_image(read_file(file)).rgb, None) for file in sample]
        fields.loc[own.index, "mpp"] = SMEARS.mpp * np.median(zooms)
    return fields


class CohortImages:
    """Fields at the detector's scale, read as they are needed so that memory stays flat."""

    def __init__(self, fields: pd.DataFrame, mpp: float) -> None:
        self.fields, self.mpp = fields, mpp
        self.read = functools.lru_cache(128)(self._read_field)

    def _read_field(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        field = self.fields.iloc[number]
        rgb = prepare_view(read_image(read_file(field["file"])).rgb, field["mpp"] / self.mpp)
        return rgb, field["boxes"] * (rgb.shape[1::-1] * 2)


_OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MAX_A_FIELD = 100


class MatchedDetections(NamedTuple):
    """All fields' boxes, from the most confident down."""

    confidences: np.ndarray
    hits: np.ndarray  # (box, overlap)
    owners: np.ndarray  # each box's field
    grooves: np.ndarray  # how many each field really has


def match_detections(
    truths: Sequence[np.ndarray], found: Sequence[Detections]
) -> MatchedDetections:
    kept = [Detections(*(values[:_MAX_A_FIELD] for values in own)) for own in found]
    confidences = np.concatenate([own.confidences for own in kept])
    hits = np.vstack(
        [_match_boxes(truth, own.boxes) for truth, own in zip(truths, kept, strict=True)]
    )
    owners = np.repeat(np.arange(len(kept)), [len(own.boxes) for own in kept])
    order = np.argsort(-confidences, kind="stable")
    return MatchedDetections(
        confidences[order], hits[order], owners[order], np.array(list(map(len, truths)))
    )


def find_best_confidence(judged: MatchedDetections) -> float:
    """Return the confidence threshold at which F1 is highest."""
    if not judged.hits[:, 0].any():
        return 0.5
    called = np.arange(1, len(judged.hits) + 1)
    best = np.argmax(judged.hits[:, 0].cumsum() / (called + judged.grooves.sum()))
    return float(min(judged.confidences[best], 0.999))


def compute_detection_metrics(
    judged: MatchedDetections, confidence: float, weights: np.ndarray | None = None
) -> dict[str, float]:
    """Compute mAP, precision, recall and F1. `weights` has each field's multiplicity."""
    weights = np.ones(len(judged.grooves)) if weights is None else weights
    counts, grooves = weights[judged.owners], weights @ judged.grooves
    right = (judged.hits * counts[:, None]).cumsum(axis=0)
    precisions = right / counts.cumsum()[:, None].clip(1)
    ceilings = np.vstack([np.maximum.accumulate(precisions[::-1])[::-1], np.zeros(len(_OVERLAPS))])
    averages = [
        ceiling[np.searchsorted(own / grooves, _RECALLS)].mean()
        for ceiling, own in zip(ceilings.T, right.T, strict=True)
    ]
    called = counts * (judged.confidences >= confidence)
    found = called @ judged.hits[:, 0]
    return {
        "map_50": averages[0],
        "map_50_95": np.mean(averages),
        "precision": found / max(called.sum(), 1),
        "recall": found / grooves,
        "f1": 2 * found / (called.sum() + grooves),
    }


def _match_boxes(truth: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Match each box in turn to the unmatched groove that it overlaps most."""
    hits, free = np.zeros((len(boxes), 10), bool), np.ones((len(_OVERLAPS), len(truth)), bool)
    if len(truth):
        sides = np.minimum(boxes[:, None, 2:], truth[:, 2:]) - np.maximum(
            boxes[:, None, :2], truth[:, :2]
        )
        shared = sides.clip(0).prod(axis=2)
        own, true = ((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (boxes, truth))
        for row, overlaps in enumerate(shared / (own[:, None] + true - shared)):
            hits[row] = (overlaps * free).max(axis=1) >= _OVERLAPS
            free[hits[row], (overlaps * free).argmax(axis=1)[hits[row]]] = False
    return hits


def match_field_detections(
    network: Network, images: CohortImages, progress: Progress | None = None
) -> MatchedDetections:
    truths, found = [], []
    for number in range(count := len(images.fields)):
        rgb, boxes = images.read(number)
        truths.append(boxes)
        found.append(find_boxes(network, rgb))
        if progress:
            progress((number + 1) / count)
    return match_detections(truths, found)


def estimate_detection_metrics(
    judged: MatchedDetections, confidence: float, fields: pd.DataFrame
) -> dict[str, Estimate]:
    """Compute the detection metrics, with intervals from resampling slides."""
    return bootstrap_intervals(
        lambda drawn: compute_detection_metrics(judged, confidence, drawn),
        fields["group"].to_numpy(),
    )


def evaluate_detector(
    detector: Detector,
    cohort: BoxCohort,
    progress: Progress | None = None,
    new_patients: bool = False,
) -> tuple[dict[str, Estimate], int, list[str]]:
    """Return the metrics, the number of fields evaluated, and the notices to show."""
    if decline_reason := check_basis(detector.card.basis, cohort.fields["generated"]):
        raise InputError(decline_reason)
    digests, history = cohort.fields["digest"].str[:DIGEST_LENGTH], detector.history
    overlap = find_training_patients(detector, cohort.fields["slide"], new_patients)
    is_seen = digests.isin(history.trained + history.validated) | overlap.is_training_patient
    is_excluded = cohort.fields["group"].isin(cohort.fields["group"][is_seen])
    fields = cohort.fields[~is_excluded]
    if fields.empty:
        raise InputError(ALL_PATIENTS_TRAINED)
    if not np.any(fields["grooves"]):
        raise InputError(
            "No groove is labelled in the slides that the detector has not trained on."
        )
    notices = cohort.notices + overlap.notices
    if is_excluded.any():
        notices.append(overlap.describe_exclusion(int(is_excluded.sum()), "fields"))
    images = CohortImages(with_scales(fields), detector.card.mpp)
    judged = match_field_detections(load_network(detector.onnx), images, progress)
    return (
        estimate_detection_metrics(judged, detector.card.confidence, fields),
        len(fields),
        notices,
    )
