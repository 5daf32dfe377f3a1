"""Assess each nodule of a radiology report, and check the radiologist's own points and level."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from thyroboard.nlp.dates import find_age
from thyroboard.nlp.locations import Level, Location, Side
from thyroboard.nlp.sizes import format_diameters
from thyroboard.nlp.text_kinds import TextKind, classify_text
from thyroboard.nlp.typed_text import TypedText
from thyroboard.schema.assessment import Assessment, Finding, Record
from thyroboard.schema.text import Text
from thyroboard.ultrasound.guidelines import (
    PREDICTION_KEY,
    SYSTEMS,
    assess_descriptors,
    list_overrides,
)
from thyroboard.ultrasound.radiology.mentions import Recommendation, StatedLevel
from thyroboard.ultrasound.radiology.nodules import Diameters, ReportedNodule
from thyroboard.ultrasound.radiology.parsing import RadiologyReport, parse_radiology_report
from thyroboard.ultrasound.radiology.ranges import (
    GROUPS,
    ScoreRange,
    compute_score_range,
    get_acr_level,
)

NO_NODULE = "The report gives no thyroid nodule its own size, descriptor or level."
NOT_RADIOLOGY = "This does not read as a radiology report of the thyroid."
_OTHER_KINDS = {
    TextKind.FNA: "This reads as an FNA report. Open it on the FNA report page.",
    TextKind.MOLECULAR: "This reads as a molecular report. Open it on the FNA report page.",
    TextKind.RESECTION: "This reads as a resection report. Open it on the Resection page.",
}
_LEVEL_PREFIXES = {
    "acr": "TR",
    "eu": "EU ",
    "k": "K ",
    "u": "U",
    "ata": "ATA ",
    "other": "TI-RADS ",
}
_MAX_SIZE_MM = 300


class NoduleEntries(Record):
    """The doctor's corrections to one nodule. What is not here is as the report states it."""

    descriptors: dict[str, Any] = {}  # fields of `Descriptors`; None clears one
    side: Side | None = None
    site: Level | None = None
    is_confirmed: bool = False


class RadiologySettings(Record):
    nodule: str = ""  # the key of the nodule to assess; by default the first
    age_years: float | None = Field(default=None, ge=0, le=120)  # by default the report's
    entries: dict[str, NoduleEntries] = {}  # by nodule key; any other key adds a nodule


@dataclass(frozen=True)
class NoduleReading:
    """A nodule as the report states it, with the doctor's corrections."""

    key: str  # its position in the report, from "1"
    stated: ReportedNodule
    location: Location
    form: dict[str, Any]  # the fields of `Descriptors` that have a value
    is_confirmed: bool

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.key, self.location.title)))

    @property
    def diameters_mm(self) -> Diameters:
        """The stated diameters, or only the largest if the doctor has changed it."""
        size_mm, stated = self.form.get("size_mm"), self.stated.size
        if stated and max(stated.value) == size_mm:
            return stated.value
        return (size_mm,) if size_mm else ()


def assess_report(text: str | Text, *, age_years: float | None = None) -> list[Assessment]:
    """Assess each nodule in the text of a thyroid ultrasound report.

    Parameters
    ----------
    text : str
        The report, of at most 50,000 characters.
    age_years : float, optional
        The patient's age, in place of the one that the report states.

    Returns
    -------
    list of Assessment
        One result for each nodule. A measurement that depends on a descriptor that the report does
        not state is None. Without a nodule, there is one result with the status "cannot_assess".

    Raises
    ------
    InputError
        If `text` exceeds a limit.

    Examples
    --------
    >>> from thyroboard import ultrasound
    >>> (nodule,) = ultrasound.assess_report("Left lobe: 1.2 x 0.9 cm spongiform nodule.")
    >>> nodule.measurements["size_mm"], nodule.measurements["acr_level"]
    (12.0, 1)
    """
    typed = TypedText.from_argument(text)
    source = typed.formatted
    report = parse_radiology_report(source.content)
    if reason := check_suitability(report):
        return [reject_report(source, reason)]
    readings = read_nodules(report, RadiologySettings(age_years=age_years))
    return [typed.restore_spans(analyze(source, report, reading)) for reading in readings]


def check_suitability(report: RadiologyReport, has_added_nodule: bool = False) -> str | None:
    """Return why `report` cannot be assessed, or None if it can."""
    kind = classify_text(report.text)
    if kind in _OTHER_KINDS:
        return _OTHER_KINDS[kind]
    if not report.is_about_thyroid:
        return NOT_RADIOLOGY
    if not (report.nodules or has_added_nodule):
        return " ".join([NO_NODULE, *describe_lymph_nodes(report)])
    return None


def reject_report(source: Text, reason: str) -> Assessment:
    return Assessment(
        sources=[source.name],
        modality="radiology",
        status="cannot_assess",
        reason=reason,
        generated=source.generated,
    )


def read_nodules(report: RadiologyReport, settings: RadiologySettings) -> list[NoduleReading]:
    stated_age = find_age(report.text)
    age_years = settings.age_years
    if age_years is None and stated_age:
        age_years = stated_age.years
    readings = []
    nodules = {str(number): nodule for number, nodule in enumerate(report.nodules, start=1)}
    nodules |= {key: ReportedNodule() for key in settings.entries if key not in nodules}
    for key, nodule in nodules.items():
        entries = settings.entries.get(key, NoduleEntries())
        form: dict[str, Any] = {
            group: [stated.value for stated in values] if group == "foci" else values[0].value
            for group, values in nodule.descriptors.items()
        }
        if nodule.size and max(nodule.size.value) <= _MAX_SIZE_MM:
            form["size_mm"] = max(nodule.size.value)
        form["age"] = age_years
        form["suspicious_nodes"] = any(node.is_suspicious for node in report.lymph_nodes)
        form["earlier_fna"] = nodule.has_earlier_fna
        form = {k: v for k, v in (form | entries.descriptors).items() if v not in (None, [])}
        side = entries.side or nodule.location.side
        level = None if side is Side.ISTHMUS else entries.site or nodule.location.level
        readings.append(
            NoduleReading(key, nodule, Location(side, level), form, entries.is_confirmed)
        )
    return readings


def analyze(source: Text, report: RadiologyReport, reading: NoduleReading) -> Assessment:
    score = compute_score_range(reading.form)
    guided = assess_descriptors(score.lowest)
    if score.missing:
        guided = _replace_with_ranges(guided, score)
    discrepancies = list_discrepancies(reading, score)
    settings = {"digest": source.digest, "nodule": reading.key, "descriptors": reading.form}
    changes = {
        "sources": [source.name],
        "modality": "radiology",
        "nodule": reading.title,
        "generated": source.generated,
        "settings": settings
        | {"age_years": reading.form.get("age"), "is_confirmed": reading.is_confirmed},
        "measurements": {
            **guided.measurements,
            "acr_points_min": score.points[0],
            "acr_points_max": score.points[1],
            "acr_level_min": get_acr_level(score.points[0]),
            "acr_level_max": get_acr_level(score.points[1]),
            "missing_descriptors": list(score.missing),
            **_list_stated_values(report, reading),
            "discrepancy_count": len(discrepancies),
        },
        "findings": _list_findings(reading),
        "remarks": [*discrepancies, *guided.remarks, *describe_lymph_nodes(report)],
    }
    return guided.model_copy(update=changes)


def format_level(level: StatedLevel) -> str:
    return f"{_LEVEL_PREFIXES[level.system]}{level.level}"


def describe_missing(score: ScoreRange) -> str:
    return f"Not stated: {', '.join(score.missing)}."


def describe_sizes(reading: NoduleReading) -> str:
    """Return the nodule's diameters, followed by any earlier ones."""
    parts = [format_diameters(reading.diameters_mm) if reading.diameters_mm else "size not stated"]
    parts += [
        f"earlier {format_diameters(size.diameters_mm)}" for size in reading.stated.earlier_sizes
    ]
    return "; ".join(parts)


def describe_lymph_nodes(report: RadiologyReport) -> list[str]:
    return [
        "Lymph node"
        + (f" of {format_diameters(node.diameters_mm)}" if node.diameters_mm else "")
        + (", with suspicious features." if node.is_suspicious else ", not called suspicious.")
        for node in report.lymph_nodes
    ]


def list_discrepancies(reading: NoduleReading, score: ScoreRange) -> list[str]:
    """Return a sentence for each stated result that no value of the missing entries can give."""
    points, level, advice = (
        reading.stated.points,
        reading.stated.level,
        reading.stated.recommendation,
    )
    sentences = []
    if points and not score.points[0] <= points.value <= score.points[1]:
        sentences.append(
            f"The report gives {points.value} points, but the descriptors give {score.points_text}."
        )
    system = level.value.system if level else "acr"
    computed = score.by_system.get(system)
    if level and computed and level.value.level not in computed.levels:
        sentences.append(
            f"The report says {format_level(level.value)}, but the descriptors give "
            f"{computed.name}."
        )
    elif level and points and system == "acr" and get_acr_level(points.value) != level.value.level:
        sentences.append(
            f"The report says {format_level(level.value)}, but its {points.value} points are "
            f"TR{get_acr_level(points.value)}."
        )
    is_overridden = bool(list_overrides(score.lowest))
    if advice and level and computed and computed.advice and not is_overridden:
        title = computed.results[0].system
        if advice.value is not Recommendation.FNA and computed.advice == "fna":
            sentences.append(f"The report does not advise FNA, but {title} does at this size.")
        elif advice.value is Recommendation.FNA and computed.advice == "none":
            sentences.append(f"The report advises FNA, but {title} does not at this size.")
        elif advice.value is Recommendation.FNA and computed.advice == "follow-up":
            sentences.append(f"The report advises FNA; {title} says: {computed.advice_text}.")
    return sentences


def _replace_with_ranges(guided: Assessment, score: ScoreRange) -> Assessment:
    """Keep of one completion's assessment only what holds for every completion."""
    acr, overrides = score.by_system["acr"], list_overrides(score.lowest)
    measurements: dict[str, Any] = dict.fromkeys(guided.measurements)
    if score.points[0] == score.points[1]:
        measurements["acr_points"] = score.points[0]
    for system, own in score.by_system.items():
        level_name = SYSTEMS.get(system, {}).get("level_name", "level")
        measurements[f"{system}_{level_name}"] = own.levels[0] if len(own.levels) == 1 else None
        measurements[f"{system}_advice"] = own.advice
    reason = " ".join([*overrides, describe_missing(score)])
    ranged = {"answer": f"{acr.name}: {acr.advice_text}", "reason": reason, "explanation": None}
    unanswered = {"answer": None, "probabilities": None, "explanation": None}
    predictions = [
        prediction.model_copy(
            update=ranged
            if prediction.key == PREDICTION_KEY
            else unanswered | {"reason": describe_missing(score)}
        )
        for prediction in guided.predictions
    ]
    lines = [
        f"{own.results[0].system}: {own.name}. {own.advice_text}."
        for own in score.by_system.values()
    ]
    changes = {
        "measurements": measurements,
        "predictions": predictions,
        "remarks": [*overrides, *lines],
    }
    return guided.model_copy(update=changes)


def _list_stated_values(report: RadiologyReport, reading: NoduleReading) -> dict[str, Any]:
    nodule, location = reading.stated, reading.location
    return {
        "side": location.side and location.side.value,
        "site": location.level and location.level.value,
        "size_mm": reading.form.get("size_mm"),
        "diameters_mm": list(reading.diameters_mm),
        "earlier_diameters_mm": [list(size.diameters_mm) for size in nodule.earlier_sizes],
        "earlier_dates": [size.date and size.date.isoformat() for size in nodule.earlier_sizes],
        "stated_points": nodule.points and nodule.points.value,
        "stated_system": nodule.level and nodule.level.value.system,
        "stated_level": nodule.level and nodule.level.value.level,
        "stated_recommendation": nodule.recommendation and nodule.recommendation.value.value,
        "lymph_node_count": len(report.lymph_nodes),
        "suspicious_node_count": sum(node.is_suspicious for node in report.lymph_nodes),
    }


def _list_findings(reading: NoduleReading) -> list[Finding]:
    """Return a finding such as "margin smooth" for each descriptor, with its phrase."""
    spans = {
        (group, stated.value): stated.span
        for group, values in reading.stated.descriptors.items()
        for stated in values
    }
    pairs = [
        (group, reading.form[group])
        for group in GROUPS
        if group in reading.form and group != "foci"
    ]
    pairs += [("foci", focus) for focus in reading.form.get("foci", ())]
    return [
        Finding(
            name=" ".join(pair),
            state="present",
            software_state="present" if pair in spans else None,
            spans=[spans[pair]] if pair in spans else [],
        )
        for pair in pairs
    ]
