"""Estimate the risk of cancer from a radiologist's descriptors, by a logistic model of patients."""

import functools
import hashlib
import math
from typing import TYPE_CHECKING

from thyroboard.paths import BUNDLED_MODELS
from thyroboard.schema.assessment import Basis, Estimate, Explanation, Prediction, Record

if TYPE_CHECKING:
    from thyroboard.ultrasound.guidelines import Descriptors

MODEL_FILE = BUNDLED_MODELS / "descriptor-risk" / "model.json"
PREDICTION_KEY = "descriptor_malignancy"
QUESTION = "What is the risk of cancer, from the descriptors?"
COHORT_CAVEAT = "Fitted to biopsied or resected nodules of one US centre, 11% of them malignant."
_EXTENSION = (
    "The model's cohort has no nodule with extrathyroidal extension, which itself suggests cancer."
)
_CHILD = "This is a child, and the model was fitted to adults."
_UNCOUNTED_FINDINGS = "It does not count suspicious nodes or PET uptake, which raise the risk."

# The terms of each descriptor, in the order of `encode_descriptors`. Each term is coded so that the
# guidelines expect a larger value to raise the risk, and no weight may be negative.
TERMS = {
    "composition": ("solid part", "wholly solid"),
    "echogenicity": ("hypoechoic", "very hypoechoic"),
    "shape": ("taller than wide",),
    "margin": ("lobulated or irregular",),
    "foci": ("macrocalcification", "rim", "punctate"),
    "age": ("decades under 60",),
    "size": ("log diameter",),
}


class LevelCount(Record):
    malignant: int
    total: int


class RiskModel(Record):
    intercept: float  # the log odds at the cohort's mean of every term
    weights: dict[str, float]
    means: dict[str, float]
    by_acr_level: dict[int, LevelCount]
    metrics: dict[str, Estimate]


def encode_descriptors(nodule: Descriptors) -> dict[str, float | None]:
    """Return the value of each term in `TERMS`, or None where it is unknown.

    As in ACR TI-RADS, a cystic or spongiform nodule scores nothing for its other descriptors, and
    an undetermined composition counts as solid.
    """
    has_solid_part = nodule.composition in ("mixed", "solid", "undetermined")
    flags = {
        "solid part": True,
        "wholly solid": nodule.composition != "mixed",
        "hypoechoic": nodule.echogenicity in ("hypoechoic", "very-hypoechoic"),
        "very hypoechoic": nodule.echogenicity == "very-hypoechoic",
        "taller than wide": nodule.shape == "taller-than-wide",
        "lobulated or irregular": nodule.margin in ("lobulated", "irregular"),
        **{focus: focus in nodule.foci for focus in TERMS["foci"]},
    }
    return {name: float(flag and has_solid_part) for name, flag in flags.items()} | {
        "decades under 60": None if nodule.age is None else max(60 - nodule.age, 0) / 10,
        "log diameter": None if nodule.size_mm is None else math.log(nodule.size_mm),
    }


@functools.cache
def load_risk_model() -> RiskModel:
    return RiskModel.model_validate_json(MODEL_FILE.read_bytes())


def predict_descriptor_risk(nodule: Descriptors) -> Prediction:
    """Return the risk with its exact SHAP values. An unknown age or size counts as the mean."""
    model = load_risk_model()
    build_prediction = functools.partial(
        Prediction,
        key=PREDICTION_KEY,
        question=QUESTION,
        basis=Basis.PATIENTS,
        model="descriptor-risk",
        model_digest=hashlib.sha256(MODEL_FILE.read_bytes()).hexdigest(),
    )
    if nodule.is_child:
        return build_prediction(answer=None, reason=_CHILD)
    if nodule.margin == "extrathyroidal":
        return build_prediction(answer=None, reason=_EXTENSION)
    effects = {
        term: 0.0 if value is None else model.weights[term] * (value - model.means[term])
        for term, value in encode_descriptors(nodule).items()
    }
    contributions = {name: sum(effects[term] for term in terms) for name, terms in TERMS.items()}
    log_odds = model.intercept + sum(contributions.values())
    risk = 1 / (1 + math.exp(-log_odds))
    caveats = [COHORT_CAVEAT]
    if nodule.suspicious_nodes or nodule.pet_uptake:
        caveats.append(_UNCOUNTED_FINDINGS)
    return build_prediction(
        answer="under 1%" if risk < 0.01 else f"{risk:.0%}",
        probabilities={"benign": 1 - risk, "malignant": risk},
        reason=" ".join(caveats),
        explanation=Explanation(
            scale="log odds of cancer",
            base=model.intercept,
            output=log_odds,
            contributions=contributions,
        ),
    )


def describe_descriptor_risk(prediction: Prediction | None, acr_level: int) -> list[str]:
    """Return a case card's note on the risk, or no note if the model gave no answer."""
    if not (prediction and prediction.answer):
        return []
    observed = describe_observed_rate(acr_level)
    risk = f"Risk by the descriptors: {prediction.answer} (basis: {prediction.basis})."
    return [f"{risk} {prediction.reason} {observed}"]


def describe_observed_rate(acr_level: int) -> str:
    """Return a sentence with the cohort's cancers among its nodules of `acr_level`."""
    count = load_risk_model().by_acr_level[acr_level]
    return (
        f"In the model's cohort, {count.malignant} of {count.total} TR{acr_level} nodules "
        f"({count.malignant / count.total:.0%}) were malignant."
    )
