"""Compare each software answer and each blind reader with the library's final diagnoses."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from thyroboard.cases.answers import (
    MEASURES,
    Answer,
    classify_result,
    compute_input_key,
    iter_reader_answers,
    iter_software_answers,
    select_latest_results,
)
from thyroboard.cases.card_quotes import MIN_QUOTED_PATIENTS
from thyroboard.cases.derived_index import IndexDefinition, read_index
from thyroboard.cases.diagnoses import QUESTIONS, BorderlinePolicy, find_final_diagnosis
from thyroboard.cases.repository import find_case
from thyroboard.cases.schema import Case
from thyroboard.errors import InputError
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import Estimate, Record
from thyroboard.stats.intervals import bootstrap_intervals, estimate_clustered_fraction
from thyroboard.stats.metrics import compute_cohen_kappa, compute_confusion

_INDEX_VERSION = 1  # raise it when `answers` or `diagnoses` change what they return


class Outcome(NamedTuple):
    """One rater's answer for one nodule that has a final diagnosis."""

    case_id: str
    nodule: str
    diagnosis: str  # "" if it was not recognised
    input_key: str
    saved_on: str
    answer: Answer


class Miss(Record):
    case_id: str
    nodule: str
    diagnosis: str
    answer: str | None
    is_false_negative: bool


class TrackRecord(Record):
    """One rater's results. Counts are of nodules, and pairs follow the order of `classes`."""

    kind: str
    rater: str
    is_reader: bool
    model_digest: str
    classes: tuple[str, str]  # negative, then positive
    confusion: tuple[tuple[int, int], tuple[int, int]]  # by final class, then by call
    abstention_counts: tuple[int, int]
    patient_counts: tuple[int, int]  # with an answer
    excluded_counts: dict[str, int]  # by reason
    estimates: dict[str, Estimate]  # among the answered nodules; undefined ones are omitted
    misses: list[Miss]  # false negatives first

    def describe_counts(self) -> str:
        """Return the confusion matrix, the abstentions and the exclusions, in words."""
        sentences = []
        for label in (1, 0):
            row, abstention_count = self.confusion[label], self.abstention_counts[label]
            sentences.append(
                f"Of {sum(row) + abstention_count:,} {self.classes[label]}: {row[label]:,} right, "
                f"{row[1 - label]:,} wrong, {abstention_count:,} indeterminate."
            )
        return " ".join([*sentences, *describe_exclusions(self.excluded_counts)])


def describe_exclusions(excluded_counts: Mapping[str, int]) -> list[str]:
    """Return a sentence with the count for each reason, or nothing if there is none."""
    parts = [f"{reason} ({count:,})" for reason, count in excluded_counts.items()]
    return [f"Left out: {'; '.join(parts)}."] if parts else []


def compute_track_records(
    *,
    generated: bool = False,
    borderline: BorderlinePolicy = "exclude",
    progress: Progress | None = None,
) -> list[TrackRecord]:
    """Compare each software answer and each blind reader with the library's final diagnoses.

    Parameters
    ----------
    generated : bool, default False
        Count the generated cases in place of the real ones. The two are never pooled.
    borderline : {"exclude", "benign", "malignant"}, default "exclude"
        How NIFTP and tumours of uncertain malignant potential count where the question is
        malignancy.
    progress : callable, optional
        It receives the fraction of the new or changed cases that have been read.

    Returns
    -------
    list of TrackRecord
        One for each rater and kind of result. `estimates` has `sensitivity`, `specificity`,
        `kappa`, `accuracy` and `majority_accuracy`, and `misses` has the wrongly called nodules.

    Raises
    ------
    InputError
        If the library cannot be read, or `borderline` has another value.
    """
    if borderline not in (policies := get_args(BorderlinePolicy.__value__)):
        raise InputError(f"borderline is {borderline!r}; expected one of {', '.join(policies)}.")
    groups = _group_outcomes(_read_outcomes(generated, progress))
    records = [_build_record(outcomes, borderline, with_kappa=True) for outcomes in groups.values()]
    kinds = list(MEASURES)
    return sorted(records, key=lambda r: (kinds.index(r.kind), r.is_reader, r.rater.casefold()))


def list_unrecognised_diagnoses(*, generated: bool = False) -> list[tuple[str, str]]:
    """Return the case ID and key of each nodule whose final diagnosis could not be classified."""
    outcomes = _read_outcomes(generated)
    return sorted({(own.case_id, own.nodule) for own in outcomes if not own.diagnosis})


@functools.lru_cache(64)  # a page, a slide and a PDF each list the cards several times
def build_card_quotes(
    home: Path, checksums: object, case_id: str, nodule_key: str
) -> dict[str, tuple[str, ...]]:
    """Return the sentences for a nodule's cards, by result key, without its case or any copy.

    `home` and `checksums` identify the library's content, for the cache.
    """
    case, quotes = find_case(case_id), {}
    if case is None or nodule_key not in case.nodules:
        return {}
    own_keys = {compute_input_key(case, result) for result in case.iter_results()}
    for key, result in case.nodules[nodule_key].results.items():
        generated = classify_result(case, result)
        if generated is None:
            continue
        outcomes, groups = _read_grouped_cached(home, checksums, generated)
        own_cases = {case_id} | {own.case_id for own in outcomes if own.input_key in own_keys}
        sentences = []
        for answer in iter_software_answers(case, result):
            others = [
                o for o in groups.get(_get_rater_key(answer), ()) if o.case_id not in own_cases
            ]
            if answer.answer and others:
                record = _build_record(others, "exclude", with_kappa=False)
                if min(record.patient_counts) >= MIN_QUOTED_PATIENTS:
                    sentences.append(_format_quote(record, generated))
        quotes[key] = tuple(sentences)
    return quotes


@functools.lru_cache(2)
def _read_grouped_cached(
    _home: Path, _checksums: object, generated: bool
) -> tuple[list[Outcome], dict[tuple, list[Outcome]]]:
    outcomes = _read_outcomes(generated)
    return outcomes, _group_outcomes(outcomes)


def _format_quote(record: TrackRecord, generated: bool) -> str:
    negative_count, positive_count = map(sum, record.confusion)
    sensitivity, specificity = (
        record.estimates[name].format_interval(".0%") for name in ("sensitivity", "specificity")
    )
    text = (
        f"{record.rater}, on this library's other {'generated ' if generated else ''}cases: "
        f"sensitivity {sensitivity} in {positive_count:,} {record.classes[1]}, "
        f"specificity {specificity} in {negative_count:,} {record.classes[0]}"
    )
    abstention_count = sum(record.abstention_counts)
    return (
        f"{text}; indeterminate in {abstention_count:,} more." if abstention_count else f"{text}."
    )


def _read_outcomes(generated: bool, progress: Progress | None = None) -> list[Outcome]:
    index = IndexDefinition(
        f"outcomes, generated={generated}",
        str(_INDEX_VERSION),
        lambda case: [(json.dumps(list(_iter_outcomes(case, generated))), b"")],
    )
    outcomes = []
    for _, content, _ in sorted(read_index(index, progress)):
        for *fields, (kind, rater, is_reader, digest, classes, *rest) in json.loads(content):
            answer = Answer(kind, rater, is_reader, digest, tuple(classes), *rest)
            outcomes.append(Outcome._make([*fields, answer]))
    return outcomes


def _iter_outcomes(case: Case, generated: bool) -> Iterator[Outcome]:
    """Yield one outcome for each nodule and rater, from the latest result that the rater has."""
    for key, nodule in case.nodules.items():
        if not (nodule.diagnosis or any(r.observations.pathology for r in nodule.results.values())):
            continue
        diagnosis, seen_raters = find_final_diagnosis(nodule) or "", set()
        for kind in MEASURES:
            for result in select_latest_results(nodule, kind):
                if classify_result(case, result) != generated:
                    continue
                source = compute_input_key(case, result), result.saved_on.isoformat()
                for answer in (
                    *iter_software_answers(case, result),
                    *iter_reader_answers(nodule, kind),
                ):
                    rater = kind, answer.is_reader, answer.rater.casefold()
                    if rater not in seen_raters:
                        seen_raters.add(rater)
                        yield Outcome(case.id, key, diagnosis, *source, answer)


def _get_rater_key(answer: Answer) -> tuple:
    return answer.kind, answer.is_reader, answer.rater.casefold(), answer.model_digest


def _group_outcomes(outcomes: Iterable[Outcome]) -> dict[tuple, list[Outcome]]:
    """Group by rater and model version. A rejected input joins the version that answered last."""
    outcomes = sorted(outcomes, key=lambda outcome: outcome.saved_on)
    keys = [_get_rater_key(outcome.answer) for outcome in outcomes]
    latest_keys = {key[:-1]: key for key in keys if key[-1]}
    groups = defaultdict(list)
    for key, outcome in zip(keys, outcomes, strict=True):
        groups[key if key[-1] else latest_keys.get(key[:-1], key)].append(outcome)
    return dict(groups)


def _build_record(
    outcomes: Sequence[Outcome], borderline: BorderlinePolicy, *, with_kappa: bool
) -> TrackRecord:
    first = outcomes[0].answer
    question, excluded_counts = QUESTIONS[first.classes], defaultdict[str, int](int)
    trained_cases = {own.case_id for own in outcomes if own.answer.is_training_patient}
    first_cases: dict[str, str] = {}
    rows, misses, abstention_counts = [], [], [0, 0]
    for own in outcomes:
        label, call = question.get_label(own.diagnosis, borderline), own.answer.call
        if not own.diagnosis:
            excluded_counts["diagnosis not recognised"] += 1
        elif label is None:
            excluded_counts[own.diagnosis] += 1
        elif own.case_id in trained_cases:
            excluded_counts["training patient"] += 1
        elif own.answer.is_original_unknown:
            excluded_counts["overruled, with the first answer unknown"] += 1
        elif first_cases.setdefault(own.input_key, own.case_id) != own.case_id:
            excluded_counts["copy of another case"] += 1
        elif call is None:
            abstention_counts[label] += 1
        else:
            rows.append((label, call, own.case_id))
            if call != label:
                misses.append(_build_miss(own, label))
    labels, calls = (np.array([row[column] for row in rows], int) for column in (0, 1))
    patients = np.unique([row[2] for row in rows], return_inverse=True)[1]
    return TrackRecord(
        kind=first.kind,
        rater=first.rater,
        is_reader=first.is_reader,
        model_digest=max(own.answer.model_digest for own in outcomes),
        classes=first.classes,
        confusion=compute_confusion(labels, calls, 2).tolist(),
        abstention_counts=(abstention_counts[0], abstention_counts[1]),
        patient_counts=(len(set(patients[labels == 0])), len(set(patients[labels == 1]))),
        excluded_counts=excluded_counts,
        estimates=_estimate_accuracy(labels, calls, patients, with_kappa),
        misses=sorted(misses, key=lambda miss: not miss.is_false_negative),
    )


def _build_miss(outcome: Outcome, label: int) -> Miss:
    return Miss(
        case_id=outcome.case_id,
        nodule=outcome.nodule,
        diagnosis=outcome.diagnosis,
        answer=outcome.answer.answer,
        is_false_negative=bool(label),
    )


def _estimate_accuracy(
    labels: np.ndarray, calls: np.ndarray, patients: np.ndarray, with_kappa: bool
) -> dict[str, Estimate]:
    """Return the metrics, with intervals that allow for several nodules of one patient."""
    estimates = {}
    subsets = {"sensitivity": labels == 1, "specificity": labels == 0, "accuracy": labels >= 0}
    for name, is_counted in subsets.items():
        hits = np.bincount(patients, is_counted & (calls == labels))
        if estimate := estimate_clustered_fraction(hits, np.bincount(patients, is_counted)):
            estimates[name] = estimate
    if len(labels):
        estimates["majority_accuracy"] = Estimate(value=np.bincount(labels).max() / len(labels))

    def compute_kappa(weights: np.ndarray) -> dict[str, float]:
        return {"kappa": float(compute_cohen_kappa(compute_confusion(labels, calls, 2, weights)))}

    if with_kappa and len(set(labels)) == 2:
        estimates |= bootstrap_intervals(compute_kappa, patients)
    return estimates
