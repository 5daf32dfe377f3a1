"""Select the library's nodules for a recipe, and convert each to what the recipe learns from."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from thyroboard.cases.answers import classify_result, compute_input_key, select_latest_results
from thyroboard.cases.course import build_course
from thyroboard.cases.derived_index import get_patient_id, read_checksums
from thyroboard.cases.diagnoses import MALIGNANCY, QUESTIONS, Diagnosis, find_final_diagnosis
from thyroboard.cases.recording import reopen_result
from thyroboard.cases.repository import DamagedCaseError, find_case, read_library_file
from thyroboard.cases.schema import MAX_SHOWN_AGE_YEARS, Case, Result
from thyroboard.cytology.fields import Decision, SmearField, read_fields
from thyroboard.cytology.modality import encode_grooves_yolo
from thyroboard.errors import InputError
from thyroboard.histology import features as histology_features
from thyroboard.histology.fields import analyze_fields
from thyroboard.io.images import encode_png
from thyroboard.microscopy.modality import MicroscopyModality
from thyroboard.modality import MODALITIES, get_modality
from thyroboard.nuclei.segmenter import compute_segmenter_digest
from thyroboard.reports import features as report_features
from thyroboard.reports.analysis import check_ratio_applies
from thyroboard.reports.modality import read_study_nodule
from thyroboard.schema.assessment import Region
from thyroboard.schema.source import Box, Source
from thyroboard.schema.study import Study
from thyroboard.training.cohort import Choices, map_diagnoses
from thyroboard.training.recipe import Recipe
from thyroboard.training.review import MIN_PATIENTS_A_CLASS
from thyroboard.ultrasound.measurement import MeasuredNodule, analyze_nodule, rasterize_outline
from thyroboard.ultrasound.radiomics import NATIVE_EXTRACTOR, RESAMPLED_EXTRACTOR
from thyroboard.ultrasound.scans import list_scans

MIN_REVIEWED_PATIENTS = 3  # for a detector: one each to train, validate and test


class Example(NamedTuple):
    case: Case
    nodule: str
    result: Result | None  # None for a table of the case's own facts
    diagnosis: str  # "" for a detector, which learns from reviewed grooves
    label: str

    @property
    def patient(self) -> str:
        return get_patient_id(self.case.id)


class Selection(NamedTuple):
    examples: list[Example]
    excluded_counts: Counter[str]  # by reason


def list_classes(recipe: Recipe) -> dict[str, str]:
    """Return the class of each diagnosis that `recipe` can learn. The default is malignancy."""
    if len(recipe.classes) > 2:
        mapping = map_diagnoses(map(str, Diagnosis), recipe, Choices())
        return {diagnosis: label for diagnosis, label in mapping.items() if label}
    question = QUESTIONS.get(tuple(recipe.classes), MALIGNANCY)
    indices = {str(diagnosis): question.get_label(diagnosis) for diagnosis in Diagnosis}
    return {name: question.classes[index] for name, index in indices.items() if index is not None}


def select_examples(recipe: Recipe, generated: bool) -> Selection:
    """Return each nodule's latest usable result, or every reviewed one for a detector."""
    selection, classes = Selection([], Counter()), list_classes(recipe)
    first_cases: dict[str, str] = {}
    for case in _iter_cases():
        for key, result in _iter_candidates(case, recipe, generated):
            diagnosis = label = ""
            if recipe.model_type != "detector":
                diagnosis = str(find_final_diagnosis(case.nodules[key]) or "")
                label = classes.get(diagnosis, "")
            input_key = compute_input_key(case, result) if result else case.id
            if result and result.slide:
                reason = "a whole slide"
            elif recipe.model_type != "detector" and not label:
                reason = diagnosis or "no recognised final diagnosis"
            elif first_cases.setdefault(input_key, case.id) != case.id:
                reason = "copy of another case"
            else:
                selection.examples.append(Example(case, key, result, diagnosis, label))
                continue
            selection.excluded_counts[reason] += 1
    return selection


def has_only_generated_cohort(recipe: Recipe) -> bool:
    """Return whether the real examples are too few to train on, and the generated ones are not."""
    min_count = (
        MIN_REVIEWED_PATIENTS if recipe.model_type == "detector" else 2 * MIN_PATIENTS_A_CLASS
    )
    real_count = len(select_examples(recipe, generated=False).examples)
    return real_count < min_count <= len(select_examples(recipe, generated=True).examples)


def _iter_cases() -> Iterator[Case]:
    for case_id in sorted(read_checksums()):
        try:
            case = find_case(case_id)
        except DamagedCaseError:
            continue
        if case:
            yield case


def _iter_candidates(
    case: Case, recipe: Recipe, generated: bool
) -> Iterator[tuple[str, Result | None]]:
    for key, nodule in case.nodules.items():
        if recipe.modality not in MODALITIES:
            flags = {classify_result(case, r) for r in case.iter_results() if r.inputs}
            if (flags or {case.generated}) == {generated}:
                yield key, None
            continue
        results = [
            result
            for result in select_latest_results(nodule, recipe.modality)
            if result.inputs
            and not result.observations.is_molecular_report
            and classify_result(case, result) == generated
        ]
        if recipe.model_type == "detector":
            yield from ((key, result) for result in results if result.study.corrections)
        elif results:
            yield key, min(results, key=lambda result: result.slide is not None)


def open_study(result: Result) -> Study:
    """Reopen a result with its corrections. Nuclei from an older segmenter are found again."""
    study, modality = reopen_result(result, read_library_file), get_modality(result.kind)
    if not isinstance(modality, MicroscopyModality):
        return study  # a scan keeps the outline that its user accepted
    keys = set(map(modality.compute_evidence_key, study.sources))
    current = {digest: own for digest, own in study.evidence.items() if own.key in keys}
    return modality.measure(replace(study, evidence=current))


# Features by extractor, the preferred one first. A model uses the first that every example has.
type FeatureRows = dict[str, dict[str, Any]]


def compute_case_facts(example: Example) -> FeatureRows:
    """Return what is known before surgery, for the recipe that takes any table."""
    case, course = example.case, build_course(example.case, example.nodule)
    levels = {course.imaging.acr_level_min, course.imaging.acr_level_max} if course.imaging else ()
    numbers = {
        "age_years": case.age and min(case.age, MAX_SHOWN_AGE_YEARS),
        "size_mm": case.nodules[example.nodule].latest_size_mm,
        "acr_level": min(levels) if len(levels) == 1 else None,
        "bethesda": course.bethesda,
        "tsh_miu_l": case.blood_tests.tsh_miu_l,
    }
    floats = {name: np.nan if value is None else float(value) for name, value in numbers.items()}
    return {"": floats | {"sex": case.sex}}


def _compute_nuclear_features(study: Study, preset: str) -> FeatureRows:
    fields = analyze_fields(study).tumour_fields
    if all(field.rejection for field in fields):
        raise InputError("no field could be assessed")
    extractor = histology_features.describe_extractor(compute_segmenter_digest())
    return {extractor: histology_features.pool_features(fields)}


def _compute_report_features(study: Study, preset: str) -> FeatureRows:
    report, reading = read_study_nodule(study)
    if reading.rejection or not reading.findings or check_ratio_applies(reading):
        raise InputError("the description does not raise PTC or NIFTP")
    as_published = preset == "published"
    extractor = report_features.describe_extractor(report.lexicon.digest, as_published)
    return {extractor: report_features.encode_categories(report, reading, as_published)}


def _compute_radiomic_features(study: Study, preset: str) -> FeatureRows:
    nodules = [nodule for _, nodule in list_outlined_stills(study)]
    tables = {NATIVE_EXTRACTOR: [nodule.native_features for nodule in nodules]}
    if all(nodule.mm_per_px for nodule in nodules):
        tables = {RESAMPLED_EXTRACTOR: [nodule.features for nodule in nodules]} | tables
    return {
        extractor: {name: np.mean([row[name] for row in rows]) for name in rows[0]}
        for extractor, rows in tables.items()
    }


FEATURE_EXTRACTORS: dict[str, Callable[[Study, str], FeatureRows]] = {  # by modality
    "histology": _compute_nuclear_features,
    "report": _compute_report_features,
    "ultrasound": _compute_radiomic_features,
}


def list_outlined_stills(study: Study) -> list[tuple[Source, MeasuredNodule]]:
    """Return each assessable still with its nodule. Raises InputError if there is none."""
    stills = [
        (scan.source, analyze_nodule(scan, study.evidence[scan.source.digest]))
        for scan in list_scans(study)
    ]
    if all(nodule.rejection for _, nodule in stills):
        raise InputError("no nodule is outlined")
    return [(source, nodule) for source, nodule in stills if not nodule.rejection]


def list_tumour_images(study: Study) -> list[Source]:
    """Return the fields that are no control, cropped to the box around each drawn tumour region."""
    controls, images = study.settings.get("controls", ()), []
    for source in study.sources:
        boxes = [
            Box(*map(round, shapely.MultiPoint(region.points).bounds)).clip_to(source.box)
            for region in study.corrections
            if isinstance(region, Region)
            and (region.source, region.role) == (source.digest, "tumour")
        ]
        images += [
            Source.from_rgb(rgb, source.name, source.scale, generated=source.generated)
            for box in boxes
            if (rgb := source.read_region(box)).size
        ]
        if not boxes and source.digest not in controls:
            images.append(source)
    return images


class ImageFile(NamedTuple):
    file: Path
    mask: Path | None = None


def _write_tumour_images(study: Study, stem: Path, generated: bool) -> list[ImageFile]:
    return [
        ImageFile(_write_png(f"{stem}-{index}", source.rgb, source.mpp, generated))
        for index, source in enumerate(list_tumour_images(study))
    ]


def _write_outlined_stills(study: Study, stem: Path, generated: bool) -> list[ImageFile]:
    files = []
    for index, (source, nodule) in enumerate(list_outlined_stills(study)):
        assert nodule.outline
        mask = 255 * rasterize_outline(nodule.outline, source.rgb.shape).astype(np.uint8)
        # A PNG has square pixels.
        size = source.box.right, round(source.box.bottom * nodule.pixel_aspect)
        rgb = cv2.resize(np.asarray(source.rgb), size)
        mask = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        image_file = _write_png(f"{stem}-{index}", rgb, None, generated)
        files.append(ImageFile(image_file, _write_png(f"{stem}-{index}.mask", mask, None, False)))
    return files


def list_reviewed_fields(study: Study) -> list[SmearField]:
    """Return the fields in which an unmarked nucleus is known to have no groove."""
    return [
        field
        for field in read_fields(study)
        if len(field.counted)
        and (field.signed_off or field.counted["groove_decision"].ne(Decision.UNDECIDED).all())
    ]


def _write_reviewed_fields(study: Study, stem: Path, generated: bool) -> list[ImageFile]:
    files = []
    for index, field in enumerate(list_reviewed_fields(study)):
        file = _write_png(f"{stem}-{index}", field.source.rgb, field.source.mpp, generated)
        file.with_suffix(".txt").write_bytes(encode_grooves_yolo(field))
        files.append(ImageFile(file))
    if not files:
        raise InputError("no field is fully reviewed")
    return files


IMAGE_WRITERS: dict[str, Callable[[Study, Path, bool], list[ImageFile]]] = {  # by model type
    "image_classifier": _write_tumour_images,
    "nodule_classifier": _write_outlined_stills,
    "detector": _write_reviewed_fields,
}


def _write_png(stem: str, pixels: np.ndarray, mpp: float | None, generated: bool) -> Path:
    path = Path(f"{stem}.png")
    path.write_bytes(encode_png(np.asarray(pixels), mpp, generated=generated))
    return path
