"""Score a radiologist's descriptors by ACR TI-RADS and by each system in `systems/`."""

import functools
import hashlib
import math
import operator
import tomllib
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from thyroboard.agreement.published import get_published_figures
from thyroboard.schema.assessment import Assessment, Basis, Explanation, Prediction, Record
from thyroboard.ultrasound import reader_variation
from thyroboard.ultrasound.descriptor_risk import describe_observed_rate, predict_descriptor_risk

ADULT_FROM_YEARS = 18
# "spongiform" is ACR's term, for over half of the nodule. EU-TIRADS 2 needs "wholly-spongiform".
Composition = Literal["cystic", "spongiform", "wholly-spongiform", "mixed", "solid", "undetermined"]
Echogenicity = Literal[
    "anechoic", "hyperechoic", "isoechoic", "hypoechoic", "very-hypoechoic", "undetermined"
]
Shape = Literal["wider-than-tall", "taller-than-wide"]
Margin = Literal[
    "smooth", "ill-defined", "lobulated", "irregular", "extrathyroidal", "undetermined"
]
Focus = Literal["none", "comet-tail", "macrocalcification", "rim", "punctate"]


class Descriptors(Record):
    """A radiologist's description of a nodule, which the guidelines score.

    Parameters
    ----------
    composition : str
        One of "cystic", "spongiform", "wholly-spongiform", "mixed", "solid" or "undetermined".
    echogenicity : str
        The solid part's echogenicity: "anechoic", "hyperechoic", "isoechoic", "hypoechoic",
        "very-hypoechoic" or "undetermined".
    shape : str
        Either "wider-than-tall" or "taller-than-wide".
    margin : str
        One of "smooth", "ill-defined", "lobulated", "irregular", "extrathyroidal" or
        "undetermined".
    foci : tuple of str
        One or more of "none", "comet-tail", "macrocalcification", "rim" and "punctate".
    size_mm : float, optional
        The longest diameter in mm, above 0 and up to 300.
    eccentric_solid : bool, default False
        Whether the solid part of a partly cystic nodule lies to one side.
    extrusion : bool, default False
        Whether tissue extrudes through rim calcification.
    age : float, optional
        The patient's age in years, from 0 to 120. Below 18, no adult advice is given.
    suspicious_nodes : bool, default False
        Whether there are suspicious cervical lymph nodes.
    pet_uptake : bool, default False
        Whether the nodule has focal uptake on PET.
    earlier_fna : bool, default False
        Whether the nodule has been aspirated before.

    Raises
    ------
    pydantic.ValidationError
        If a value is missing, unknown or out of range.
    """

    composition: Composition
    echogenicity: Echogenicity
    shape: Shape
    margin: Margin
    foci: tuple[Focus, ...] = Field(min_length=1)
    size_mm: float | None = Field(default=None, gt=0, le=300)
    eccentric_solid: bool = False
    extrusion: bool = False
    age: float | None = Field(default=None, ge=0, le=120)
    suspicious_nodes: bool = False
    pet_uptake: bool = False
    earlier_fna: bool = False

    @property
    def is_child(self) -> bool:
        return self.age is not None and self.age < ADULT_FROM_YEARS

    @property
    def tags(self) -> set[str]:
        """Return the tags that the rules in `systems/` test for."""
        named = {
            f"{group} {getattr(self, group)}"
            for group in ("composition", "echogenicity", "shape", "margin")
        }
        named |= {f"foci {focus}" for focus in self.foci}
        flags = {
            "eccentric solid": self.eccentric_solid,
            "rim extrusion": self.extrusion and "rim" in self.foci,
            "composition spongiform": self.composition == "wholly-spongiform",
            "suspicious nodes": self.suspicious_nodes,
        }
        return named | {name for name, flag in flags.items() if flag}


_FILE = Path(__file__).with_suffix(".toml").read_bytes()
RULES = tomllib.loads(_FILE.decode())
SYSTEMS = {
    file.stem: tomllib.loads(file.read_text("utf-8"))
    for file in sorted(Path(__file__).with_name("systems").glob("*.toml"))
}
QUESTION = "Does it need FNA?"
PREDICTION_KEY = "acr_tirads"
UNCLASSIFIABLE = "unclassifiable"
Advice = Literal["fna", "consider-fna", "follow-up", "none"]
_UNSCORED_COMPOSITIONS = ("cystic", "spongiform", "wholly-spongiform")
_ADVICE_PHRASES = {"fna": "FNA by", "consider-fna": "optional by", "none": "not required by"}


@dataclass(frozen=True)
class GuidelineResult:
    system: str
    level: int | str
    name: str
    why: str
    risk: str | None
    advice: Advice | None  # None for a child, without a size, or unclassified
    advice_text: str


def compute_acr_points(nodule: Descriptors) -> dict[str, float]:
    """Return the points by descriptor. Foci add up; a cystic or spongiform nodule scores 0."""
    if nodule.composition in _UNSCORED_COMPOSITIONS:
        return {f"composition: {nodule.composition}": 0}
    table = RULES["acr"]["points"]
    points = {
        f"{g}: {getattr(nodule, g)}": table[g][getattr(nodule, g)] for g in table if g != "foci"
    }
    return points | {f"foci: {focus}": table["foci"][focus] for focus in nodule.foci}


def score_acr(nodule: Descriptors) -> GuidelineResult:
    total = int(sum(compute_acr_points(nodule).values()))
    level = next(level for level in RULES["acr"]["levels"] if total >= level["points"])
    why = "1 point" if total == 1 else f"{total} points"
    return _apply_level(RULES["acr"], level | {"why": why}, nodule)


def apply_guidelines(nodule: Descriptors) -> dict[str, GuidelineResult]:
    results = {"acr": score_acr(nodule)}
    tags = _expand_tags(nodule)
    for key, system in SYSTEMS.items():
        level = next((level for level in system["levels"] if _is_rule_met(level, tags)), None)
        if level:
            result = _apply_level(system, level, nodule)
        else:
            reason = system["unclassifiable"]
            result = GuidelineResult(
                system["title"], UNCLASSIFIABLE, "Unclassifiable", reason, None, None, "No advice"
            )
        is_benign = level is not None and "fna" not in level
        if not (nodule.is_child or is_benign or result.advice == "fna"):
            result = _apply_exceptions(system, result, tags, nodule.size_mm)
        results[key] = result
    return results


def _expand_tags(nodule: Descriptors) -> set[str]:
    tags = nodule.tags
    return tags | {name for name, members in RULES["sets"].items() if tags & set(members)}


def _is_rule_met(rule: dict[str, Any], tags: set[str]) -> bool:
    is_excluded = tags & set(rule.get("unless", ()))
    return all(tags & set(options) for options in rule["when"]) and not is_excluded


def _apply_exceptions(
    system: dict[str, Any], result: GuidelineResult, tags: set[str], size_mm: float | None
) -> GuidelineResult:
    """Return `result` with the advice of the first exception to the size thresholds that holds."""
    for rule in system.get("exceptions", ()):
        if not _is_rule_met(rule, tags) or rule.get("level", result.level) != result.level:
            continue
        if "over" in rule and size_mm is None:
            return replace(result, advice_text=rule["text"])
        if "over" not in rule or (size_mm or 0) > rule["over"]:
            return replace(result, advice=rule["advice"], advice_text=rule["text"])
    return result


def list_overrides(nodule: Descriptors) -> list[str]:
    """Return the remarks that take precedence over any size threshold."""
    is_unscored = nodule.composition in _UNSCORED_COMPOSITIONS
    has_extension = nodule.margin == "extrathyroidal"
    flags = {
        "suspicious_nodes": nodule.suspicious_nodes,
        "child": nodule.is_child,
        "extension": has_extension and score_acr(nodule).advice != "fna",
        "unscored_feature": is_unscored and "worrying" in _expand_tags(nodule),
        "pet_uptake": nodule.pet_uptake and not nodule.is_child,
        "pet_uptake_in_child": nodule.pet_uptake and nodule.is_child,
        "earlier_fna": nodule.earlier_fna and not nodule.is_child,
    }
    return [RULES["overrides"][name] for name, is_set in flags.items() if is_set]


def list_cautions(nodule: Descriptors, results: dict[str, GuidelineResult]) -> list[str]:
    notes = []
    if nodule.echogenicity == "anechoic" and nodule.composition != "cystic":
        notes.append("Only a cystic nodule is anechoic. Give the echogenicity of the solid part.")
    elif sum(compute_acr_points(nodule).values()) == 1:
        notes.append("ACR has no level for 1 point, so it is taken as TR1. Check the descriptors.")
    systems_by_advice: dict[str, list[str]] = defaultdict(list)
    for result in results.values():
        if result.advice:
            advice = "none" if result.advice == "follow-up" else result.advice
            systems_by_advice[advice].append(result.system)
    if "fna" in systems_by_advice and len(systems_by_advice) > 1:
        parts = [
            f"{phrase} {' and '.join(systems_by_advice[advice])}"
            for advice, phrase in _ADVICE_PHRASES.items()
            if advice in systems_by_advice
        ]
        notes.append(f"They disagree: {'; '.join(parts)}.")
    return notes


@functools.lru_cache(64)  # a page asks for it several times in each run
def predict_readers(nodule: Descriptors) -> reader_variation.ReaderSpread | None:
    """Return how radiologists would score `nodule`, or None if the study has none like it."""
    return reader_variation.predict_reader_spread(nodule, RULES["acr"])


def assess_descriptors(nodule: Descriptors) -> Assessment:
    results, overrides = apply_guidelines(nodule), list_overrides(nodule)
    acr, points = results["acr"], compute_acr_points(nodule)
    prediction = Prediction(
        key=PREDICTION_KEY,
        question=QUESTION,
        answer=f"{acr.name}: {acr.advice_text}",
        reason=" ".join(overrides) or None,
        basis=Basis.LITERATURE,
        model="acr-tirads-2017",
        model_digest=hashlib.sha256(_FILE).hexdigest(),
        explanation=Explanation.from_additive_terms("ACR TI-RADS points", points),
    )
    risk = predict_descriptor_risk(nodule)
    lines = []
    for result in results.values():
        stated_risk = f"Risk {result.risk}. " if result.risk else ""
        summary = f"{result.system}: {result.name} ({result.why.rstrip('.')})."
        lines.append(f"{summary} {stated_risk}{result.advice_text}.")
    if risk.answer:
        lines.append(describe_observed_rate(int(acr.level)))
    spread = predict_readers(nodule)
    reader_remarks = [reader_variation.describe_reader_spread(spread)]
    if spread:
        reader_remarks.append(spread.describe_levels())
    return Assessment(
        sources=[],
        modality="ultrasound",
        status="assessed",
        settings={"descriptors": nodule.model_dump(mode="json")},
        measurements={
            "acr_points": int(sum(points.values())),
            "acr_level": acr.level,
            **{
                f"{key}_{own.get('level_name', 'level')}": results[key].level
                for key, own in SYSTEMS.items()
            },
            **{f"{key}_advice": result.advice for key, result in results.items()},
            **reader_variation.to_measurements(spread),
        },
        predictions=[prediction, risk],
        agreement=[figure.brief for figure in get_published_figures("ultrasound-descriptors")],
        remarks=[*overrides, *lines, *reader_remarks, *list_cautions(nodule, results)],
    )


def _apply_level(
    system: dict[str, Any], level: dict[str, Any], nodule: Descriptors
) -> GuidelineResult:
    if nodule.is_child:
        risk, advice, text = None, None, "No adult advice for a child"
    else:
        risk = level["risk"]
        advice, text = _advise_by_size(level, nodule.size_mm, is_inclusive=system["inclusive"])
    return GuidelineResult(
        system["title"], level["level"], level["name"], level["why"], risk, advice, text
    )


def _advise_by_size(
    level: dict[str, Any], size_mm: float | None, *, is_inclusive: bool
) -> tuple[Advice | None, str]:
    """Return the advice and its text. `is_inclusive` says whether a threshold means "at least"."""
    reaches, preposition = (operator.ge, "from") if is_inclusive else (operator.gt, "over")
    if "fna" not in level:
        if size_mm is not None and size_mm > level.get("follow_up_over", math.inf):
            return "none", f"No FNA; follow up {level['interval']}"
        return "none", "No FNA"
    threshold = f"{preposition} {level['fna']} mm"
    is_optional = level.get("optional", False)
    if size_mm is None:
        return None, f"Consider FNA {threshold}" if is_optional else f"FNA {threshold}"
    if reaches(size_mm, level["fna"]):
        return ("consider-fna", "Consider FNA, or observe") if is_optional else ("fna", "FNA")
    needs_follow_up = reaches(size_mm, level.get("follow_up", math.inf))
    if not needs_follow_up and size_mm <= level.get("follow_up_over", math.inf):
        return "none", f"No FNA (only {threshold})"
    text = f"Follow up {level['interval']}"
    if size_mm > level.get("fna_at_risk", math.inf):
        text += "; FNA with risk factors"
    elif size_mm > level.get("fna_optional_over", math.inf):
        text += "; FNA is optional"
    return "follow-up", text
