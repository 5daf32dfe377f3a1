"""Pool Böhland's 72 features over a patient's fields, and apply a trained model to them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.pipeline import Feature
from thyroboard.explain.shapley import check_applicability, predict_case
from thyroboard.histology.fields import SectionAnalysis, SectionField, analyze_fields
from thyroboard.histology.measurement import SUPPLIED_LABELS, measure_sections
from thyroboard.nuclei.features import VERSION
from thyroboard.nuclei.morphology import RADII
from thyroboard.nuclei.segmenter import (
    SECTIONS,
    SECTIONS_V1,
    SegmenterSpec,
    compute_segmenter_digest,
)
from thyroboard.schema.assessment import Prediction
from thyroboard.schema.study import Study


class Term(NamedTuple):
    name: str
    meaning: str
    unit: str = ""


_CHANNELS = {
    "red": ("Red", "low where haematoxylin is dense"),
    "green": ("Green", "low where either stain is dense"),
    "blue": ("Blue", "low in dark or brownish nuclei"),
    "grey": ("Grey", "high in pale nuclei"),
}
_TEXTURES = {
    "energy": ("uniformity", "High when the chromatin has few tones, as in a glassy nucleus"),
    "homogeneity": (
        "smoothness",
        "High when neighbouring points are alike, as in powdery chromatin",
    ),
    "dissimilarity": (
        "graininess",
        "High when neighbouring points differ, as in granular chromatin",
    ),
    "correlation": ("patchiness", "High when light and dark form broad patches rather than specks"),
}
_ZONE_PAIRS = (("border", "middle"), ("border", "centre"), ("middle", "centre"))

BOHLAND: dict[str, Term] = {
    "area_um2": Term("Nuclear area", "How large the nucleus is in section.", "µm²"),
    "perimeter_um": Term("Perimeter", "The length of the nuclear membrane in section.", "µm"),
    "eccentricity": Term("Eccentricity", "0 for a round nucleus, near 1 for a spindled one."),
    "solidity": Term("Solidity", "1 for a smooth convex nucleus, lower with dents and notches."),
    **{
        f"{channel}_{statistic}": term
        for channel, (name, hint) in _CHANNELS.items()
        for statistic, term in (
            ("mean", Term(f"{name} level", f"Brightness from 0 to 255: {hint}.")),
            (
                "sd",
                Term(f"{name} variation", f"How unevenly {channel} is spread over the nucleus."),
            ),
        )
    },
    "grey_entropy": Term("Variety of tones", "High when the chromatin has many shades.", "bits"),
    **{
        f"{statistic}_d{distance}": Term(f"Chromatin {name}, {grain}", f"{meaning}.")
        for distance, grain in ((1, "fine"), (2, "coarser"))
        for statistic, (name, meaning) in _TEXTURES.items()
    },
    **{
        f"{outer}_{inner}_mean_ratio": Term(
            f"Brightness, {outer} against {inner}",
            f"Under 0.5 when the {outer} is darker than the {inner}, as with margination.",
        )
        for outer, inner in _ZONE_PAIRS
    },
    **{
        f"{outer}_{inner}_sd_ratio": Term(
            f"Unevenness, {outer} against {inner}",
            f"Over 0.5 when the {inner} is more even than the {outer}, as in a cleared nucleus.",
        )
        for outer, inner in _ZONE_PAIRS
    },
    "nearest_um": Term(
        "Distance to nearest nucleus", "Centre to centre; short when crowded.", "µm"
    ),
    **{
        f"neighbours_{radius}r": Term(
            f"Neighbours within {radius} radii",
            f"Crowding: how many nuclei lie within {radius} mean nuclear radii.",
        )
        for radius in RADII
    },
}

# Sizes are named by their unit, so each has a twin for an image without a scale.
IN_PIXELS = {"area_um2": "area_px", "perimeter_um": "perimeter_px", "nearest_um": "nearest_px"}

GLOSSARY: dict[str, Term] = {
    "area_um2": BOHLAND["area_um2"],
    "elongation": Term("Elongation", "Length over width: 1 for a round nucleus."),
    "contact": Term("Overlap", "The share of the outline that touches another nucleus."),
    "irregularity": Term(
        "Irregular contour", "How far the membrane strays from a smooth oval.", "radii"
    ),
    "notch_depth": Term("Notching", "The depth of the deepest dent in the membrane.", "radii"),
    "margination": Term("Margination", "How much paler the centre is than the rim: 0 if no paler."),
    "clearing": Term(
        "Clearing", "0 if the centre is as dark as the rim, 1 if it is as light as the cytoplasm."
    ),
    "pallor": Term("Pallor", "1 if the centre holds no more haematoxylin than the cytoplasm."),
    **BOHLAND,
    **{pixels: BOHLAND[microns]._replace(unit="pixels") for microns, pixels in IN_PIXELS.items()},
}


FEATURES = {
    f"{name}_{statistic}": Feature(
        name=f"{name}_{statistic}", title=f"{term.name}, {word}", unit=term.unit
    )
    for name, term in BOHLAND.items()
    for statistic, word in (("mean", "mean"), ("sd", "SD"))
}


def describe_extractor(*segmenters: str) -> str:
    """Identify the segmenters and feature version. Only features with equal ones compare."""
    names = " and ".join(sorted(name[:16] for name in segmenters))
    return f"segmenter {names}, features {VERSION}"


def pool_features(fields: Sequence[SectionField]) -> dict[str, float | None]:
    """Return each feature's mean and population SD over the kept nuclei of usable fields.

    Sizes are None unless every one of those fields has a scale.
    """
    usable = [field for field in fields if not field.rejection] or fields
    kept = pd.concat(field.kept[list(BOHLAND)] for field in usable)
    if not all(field.source.mpp for field in usable):
        kept[["area_um2", "perimeter_um", "nearest_um"]] = float("nan")
    statistics = {"mean": kept.mean(), "sd": kept.std(ddof=0)}
    return {
        f"{feature}_{name}": None if pd.isna(values[feature]) else float(values[feature])
        for feature in BOHLAND
        for name, values in statistics.items()
    }


def find_segmenter(feature_extractor: str) -> SegmenterSpec:
    """Return the bundled segmenter that `feature_extractor` names, or else the default one."""
    is_v1 = feature_extractor == describe_extractor(compute_segmenter_digest(SECTIONS_V1))
    return SECTIONS_V1 if is_v1 else SECTIONS


def analyze_for_model(
    model: TabularModel, study: Study, analysis: SectionAnalysis
) -> tuple[Study, SectionAnalysis]:
    """Return `study` and `analysis` with the nuclei of the segmenter that `model` was trained on.

    Where that is another segmenter, it runs once, and later calls read the cache.
    """
    spec = find_segmenter(model.feature_extractor)
    usable_segmenters = (compute_segmenter_digest(spec), SUPPLIED_LABELS, None)
    pending = [
        field.source
        for field in analysis.tumour_fields
        if study.evidence[field.source.digest].facts.get("segmenter") not in usable_segmenters
    ]
    if not pending:
        return study, analysis
    study = replace(study, evidence=study.evidence | measure_sections(pending, spec=spec))
    return study, analyze_fields(study)


def build_feature_row(model: TabularModel, study: Study, analysis: SectionAnalysis) -> np.ndarray:
    _, analysis = analyze_for_model(model, study, analysis)
    pooled = pool_features(analysis.tumour_fields)
    return np.array([pooled.get(feature.name) for feature in model.card.features], float)


def predict_with_model(model: TabularModel, study: Study, analysis: SectionAnalysis) -> Prediction:
    # Once here, so that the two calls below find the right nuclei and analyse nothing again.
    study, analysis = analyze_for_model(model, study, analysis)
    decline_reason = check_model(model, study, analysis)
    return predict_case(model, build_feature_row(model, study, analysis), decline_reason)


def check_model(model: TabularModel, study: Study, analysis: SectionAnalysis) -> str | None:
    """Return why `model` cannot be applied to the study's fields, or None if it can."""
    study, analysis = analyze_for_model(model, study, analysis)
    usable = [field.source for field in analysis.tumour_fields if not field.rejection]
    row = build_feature_row(model, study, analysis)
    if not usable:
        return analysis.tumour_fields[0].rejection
    segmenters = {study.evidence[source.digest].facts["segmenter"] for source in usable}
    decline_reason = check_applicability(
        model, [source.generated for source in usable], describe_extractor(*segmenters)
    )
    if model.card.modality != "histology":
        decline_reason = "This model was not trained on H&E images."
    elif not decline_reason and np.isnan(row[model.predictor.pipeline.used]).any():
        decline_reason = "This model uses the size of the nuclei. Give the scale of every image."
    return decline_reason
