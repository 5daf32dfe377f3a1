"""The case card of the guidelines' results, for typed descriptors and for a radiology report."""

from thyroboard.schema.assessment import Basis, Summary, Tone
from thyroboard.summary import select_top_reasons
from thyroboard.ultrasound.descriptor_risk import describe_descriptor_risk, predict_descriptor_risk
from thyroboard.ultrasound.guidelines import (
    apply_guidelines,
    compute_acr_points,
    list_cautions,
    list_overrides,
    predict_readers,
)
from thyroboard.ultrasound.radiology.ranges import ScoreRange
from thyroboard.ultrasound.reader_variation import describe_reader_spread


def summarize_guidelines(score: ScoreRange) -> Summary:
    """Return the card of a nodule. With a descriptor missing it has a range, and no risk."""
    acr, nodule = score.by_system["acr"], score.lowest
    overrides = list_overrides(nodule)
    advice = [f"{'By size alone' if overrides and acr.advice else 'Advice'}: {acr.advice_text}."]
    notes, points = [], {}
    if not score.missing:
        # These qualify the advice, so a case drops them with it once the nodule is aspirated.
        advice += list_cautions(nodule, apply_guidelines(nodule))
        notes = describe_descriptor_risk(predict_descriptor_risk(nodule), int(acr.levels[0]))
        points = {name.replace("-", " "): n for name, n in compute_acr_points(nodule).items()}
    is_fna_advised = any(own.advice == "fna" for own in score.by_system.values())
    return Summary(
        answer=f"ACR {acr.name}",
        detail=" ".join(advice),
        caveats=tuple(overrides),
        tone="worrying" if overrides else _get_tone(score),
        basis=Basis.LITERATURE,
        reasons=select_top_reasons(points, _format_points),
        scale=f"ACR TI-RADS: {score.points_text} in all" if any(points.values()) else "",
        notes=tuple(notes),
        agreement="" if score.missing else describe_reader_spread(predict_readers(nodule)),
        categories=(f"TR{acr.levels[0]}",) if len(acr.levels) == 1 else (),
        facts=("guideline advises FNA",) if is_fna_advised else (),
    )


def _format_points(points: float) -> str:
    return "1 point" if points == 1 else f"{points:g} points"


def _get_tone(score: ScoreRange) -> Tone:
    acr = score.by_system["acr"]
    if acr.advice == "fna" or min(acr.levels) == 5:  # the tone colours the level, at any size
        return "worrying"
    results = [result for own in score.by_system.values() for result in own.results]
    is_low_risk = acr.advice and 5 not in acr.levels and all(r.advice != "fna" for r in results)
    return "reassuring" if is_low_risk else "neutral"
