"""Find the diagnosed images that are nearest to a patient's, in the library and in references."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thyroboard.cases.answers import classify_result
from thyroboard.cases.derived_index import IndexDefinition, read_index
from thyroboard.cases.diagnoses import find_final_diagnosis
from thyroboard.cases.recording import reopen_result
from thyroboard.cases.repository import read_library_file
from thyroboard.cases.schema import Case, Result
from thyroboard.errors import InputError
from thyroboard.laboratory.embedding import Embedding, embed_study, get_embedding_version
from thyroboard.laboratory.references import (
    ReferenceRow,
    read_reference_details,
    read_reference_rows,
)
from thyroboard.modality import MODALITIES, get_modality
from thyroboard.runtime.cache import build_source_key, get_or_compute
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import ImageKind
from thyroboard.schema.study import Study

_MIN_STANDARDIZED_COUNT = 10  # fewer images give no usable mean or SD


class ImageQuery(NamedTuple):
    kind: ImageKind
    vector: np.ndarray
    generated: bool
    digests: frozenset[str]  # of its images, whose copies are never returned


class SimilarImage(NamedTuple):
    """A saved nodule, which has `case_id` and `nodule`, or a reference image, which has `file`."""

    diagnosis: str
    similarity: float  # a cosine, for ranking only
    jpeg: bytes
    case_id: str | None = None
    nodule: str | None = None
    file: Path | None = None


def get_image_kind(result: Result) -> ImageKind | None:
    """Return the kind of a result's images, or None if it has none that can be looked up."""
    is_assessed = result.study.assessment and result.study.assessment.status == "assessed"
    if result.kind not in MODALITIES or not (is_assessed and result.plain and result.study.sources):
        return None
    return get_modality(result.kind).image_kind


def build_study_query(kind: ImageKind, study: Study, embedding: Embedding) -> ImageQuery:
    generated = any(source.generated for source in study.sources)
    digests = frozenset(source.digest for source in study.sources)
    return ImageQuery(kind, embedding.vector, generated, digests)


def build_result_query(result: Result) -> ImageQuery:
    """Embed a saved result. The cached vector is deleted with the result's preview."""
    kind = get_image_kind(result)
    if kind is None or result.plain is None:
        raise InputError("This result has no assessed image.")
    version = get_embedding_version(kind)
    vector = get_or_compute(
        build_source_key(result.plain, "embedding", version, result.study.model_dump_json()),
        lambda: embed_study(kind, reopen_result(result, read_library_file)).vector,
        np.ndarray.tobytes,
        lambda content: np.frombuffer(content, np.float32),
    )
    return ImageQuery(kind, vector, result.generated, frozenset(result.inputs))


def find_nearest_images(
    query: ImageQuery,
    excluded_case_id: str | None = None,
    count: int = 5,
    progress: Progress | None = None,
) -> list[SimilarImage]:
    """Return the nearest image of each of the `count` nearest patients.

    Saved cases that are new or changed are embedded first, which `progress` follows.
    """
    saved = read_index(build_index_definition(query.kind, query.generated), progress)
    references = read_reference_rows(query.kind, query.generated)
    vectors = [vector for *_, vector in saved] + [row.vector for row in references]
    if not vectors:
        return []
    matrix = np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1)
    similarities = compute_similarities(query.vector, matrix)
    seen_patients: set[object] = {excluded_case_id}
    seen_digests, found = set(query.digests), []
    for index in np.argsort(-similarities, kind="stable").tolist():
        with suppress(InputError):  # a missing preview
            if index < len(saved):
                image = _read_saved(saved[index], seen_patients, seen_digests)
            else:
                image = _read_reference(references[index - len(saved)], seen_patients, seen_digests)
            found += [image._replace(similarity=float(similarities[index]))] if image else []
        if len(found) >= count:
            break
    return found


def compute_similarities(vector: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the cosine of `vector` to each row of `matrix`, after centring on the rows' mean."""
    if len(matrix) >= _MIN_STANDARDIZED_COUNT:
        mean = matrix.mean(axis=0)
        matrix, vector = matrix - mean, vector - mean
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix)) * np.linalg.norm(vector)
    return matrix @ vector / norms.clip(1e-12)


def build_index_definition(kind: ImageKind, generated: bool) -> IndexDefinition:
    def iter_entries(case: Case) -> Iterator[tuple[str, bytes]]:
        for key, nodule in case.nodules.items():
            diagnosis = find_final_diagnosis(nodule)
            for result in nodule.results.values() if diagnosis else ():
                if get_image_kind(result) == kind and classify_result(case, result) == generated:
                    with suppress(InputError):  # a missing file, or no tissue
                        fields = [key, diagnosis, result.plain, _list_own_digests(result)]
                        yield json.dumps(fields), build_result_query(result).vector.tobytes()

    name = f"images, {kind}, generated={generated}"
    return IndexDefinition(name, get_embedding_version(kind), iter_entries)


def _list_own_digests(result: Result) -> list[str]:
    """Return the digests of a result's images, except controls, which patients may share."""
    return sorted(result.inputs.difference(result.study.settings.get("controls", ())))


def _add_unseen_patient(
    patient: object, digests: Sequence[str], seen_patients: set[object], seen_digests: set[str]
) -> bool:
    """Record a patient and its images, and return whether neither had been seen."""
    is_new = patient not in seen_patients and seen_digests.isdisjoint(digests)
    seen_patients.add(patient)
    seen_digests.update(digests)
    return is_new


def _read_saved(
    entry: tuple[str, str, bytes], seen_patients: set[object], seen_digests: set[str]
) -> SimilarImage | None:
    case_id, fields, _ = entry
    nodule, diagnosis, preview_digest, digests = json.loads(fields)
    if not _add_unseen_patient(case_id, digests, seen_patients, seen_digests):
        return None
    return SimilarImage(diagnosis, 0, read_library_file(preview_digest), case_id, nodule)


def _read_reference(
    row: ReferenceRow, seen_patients: set[object], seen_digests: set[str]
) -> SimilarImage | None:
    patient = row.index_path, row.patient or row.name
    if not _add_unseen_patient(patient, [row.digest], seen_patients, seen_digests):
        return None
    directory, diagnosis, jpeg = read_reference_details(row)
    return SimilarImage(diagnosis, 0, jpeg, file=directory / row.name)
