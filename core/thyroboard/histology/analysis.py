"""The quick step: turn measured nuclei and corrections into an assessment with its caveats."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from thyroboard.agreement.published import get_published_figures
from thyroboard.estimators.image_models import DeepModel, FieldClassifier
from thyroboard.estimators.model import UNCERTAIN as ESTIMATORS_UNCERTAIN
from thyroboard.estimators.model import TabularModel
from thyroboard.histology.deep.inference import CAPSULE, analyze_with_network, predict_patches
from thyroboard.histology.features import pool_features, predict_with_model
from thyroboard.histology.fields import (
    MIN_REASSURING_COUNT,
    HistologySettings,
    SectionAnalysis,
    SectionField,
    analyze_fields,
)
from thyroboard.histology.score import (
    MEASURE_TITLES,
    MIN_NUCLEUS_COUNT,
    NOT_PTC_LIKE,
    PTC_LIKE,
    Limitation,
    Score,
    compute_rule_digest,
)
from thyroboard.histology.score import UNCERTAIN as SCORE_UNCERTAIN
from thyroboard.schema.assessment import (
    TRAINED_MODEL_KEY,
    Agreement,
    Assessment,
    Basis,
    Explanation,
    FieldResult,
    Prediction,
    check_basis,
)
from thyroboard.schema.study import Study

UNVALIDATED = (
    "For a pathologist to confirm: the cut-offs are unvalidated, and were set and checked on "
    "1 real PTC case and non-PTC fields of 8 others."
)
LOW_SCORE = "Bland nuclei do not exclude follicular carcinoma."
HIGH_SCORE = "Mimics: lymphocytic thyroiditis, a biopsy site, poor fixation and oncocytic change."
NO_SCALE = "Size is not measured without a scale. Give the scale, or a control at the same zoom."
NOT_MEASURED = (
    "Grooves and pseudoinclusions are not measured: overrule the membrane if you see them."
)
_SHAPE_ALONE = "The nuclei are neither enlarged nor cleared, as in a flattened normal lining."
_LIMITATIONS = {
    Limitation.LITTLE_EPITHELIUM: (
        "Much of the field is stroma or inflammation. Outline the epithelium."
    ),
    Limitation.TINY_NUCLEI: "The nuclei are too small for follicular cells. Check the scale.",
    Limitation.FOCAL_CHANGE: "One part of the field is PTC-like. Outline it, to score it alone.",
    Limitation.SOFT_FOCUS: "The focus is too soft to exclude clearing. Take a sharper image.",
    Limitation.FEW_NUCLEI: (
        f"Fewer than {MIN_REASSURING_COUNT} nuclei cannot exclude it. Add a more cellular field."
    ),
}


def list_cautions(score: Score) -> list[str]:
    by_answer = {PTC_LIKE: [HIGH_SCORE], NOT_PTC_LIKE: [LOW_SCORE], SCORE_UNCERTAIN: []}
    return [UNVALIDATED, *by_answer[score.answer]]


def explain_uncertainty(score: Score) -> str | None:
    """Return what is raised and what would settle it, or None if the answer is not uncertain."""
    if score.answer != SCORE_UNCERTAIN:
        return None
    raised = [
        MEASURE_TITLES[measure].lower()
        for judgement in score.judgements
        if judgement.override is None
        for measure in judgement.raised_measures
    ]
    sentences = [f"Above the range of non-PTC fields: {', '.join(raised)}."] if raised else []
    if raised and "area" not in score.comparisons:
        sentences.append(NO_SCALE)
    elif score.rests_on_shape:
        sentences.append(_SHAPE_ALONE)
    elif score.limitations:
        sentences.append(_LIMITATIONS[score.limitations[0]])
    elif raised and all(c.against == "reference" for c in score.comparisons.values()):
        sentences.append("Add the patient's normal follicles as a control.")
    return " ".join([*sentences, "Your own call on two criteria settles it."])


def describe_comparison(reading: SectionAnalysis, score: Score) -> str:
    """State what this score was compared with, and why a control was not used."""
    if reading.control is None:
        if reading.control_rejection:
            return f"Scored against reference values, not the control. {reading.control_rejection}"
        if reading.control_offered:
            return (
                f"The control has fewer than {MIN_NUCLEUS_COUNT} usable nuclei, "
                "so this is scored against reference values."
            )
        return (
            "Scored against reference values. "
            "The patient's own normal follicles are a better control."
        )
    control = f"{len(reading.control):,} nuclei of the patient's own control"
    area = score.comparisons.get("area")
    if area is None:
        text = f"Shape and chromatin are scored against {control}."
    elif area.against == "reference":
        text = (
            f"Size is scored against reference values, because the control has no scale; "
            f"shape and chromatin against {control}."
        )
    else:
        text = f"Scored against {control}."
    if reading.control_rejection:
        text += f" One control image was left out. {reading.control_rejection}"
    return text


# Medullary and anaplastic carcinoma answer another question.
_AS_NUCLEI = {
    "papillary carcinoma": "ptc-like",
    **dict.fromkeys(
        ("normal", "adenoma", "nodular goitre", "follicular carcinoma"), "not ptc-like"
    ),
}


def compare_predictions(
    deep: Prediction, other: Prediction, other_name: str
) -> tuple[bool, str] | None:
    """Return whether they disagree and a sentence on it, or None if they are not comparable."""
    if {deep.answer, other.answer} & {None, ESTIMATORS_UNCERTAIN}:
        return None
    known = {name.casefold() for name in other.probabilities or ("PTC-like", "not PTC-like")}
    ours, theirs = str(deep.answer).casefold(), str(other.answer).casefold()
    if (ours := ours if ours in known else _AS_NUCLEI.get(ours, ours)) not in known:
        return None
    if ours == theirs:
        return False, f"The network and {other_name} agree."
    return True, f"The network says {deep.answer}, but {other_name} says {other.answer}."


Models = FieldClassifier | Sequence[FieldClassifier] | None
SCORE_KEY = "nuclear_score"
QUESTION = "Are the nuclei PTC-like?"
ONLY_CONTROLS = "Every image is marked as a control. Add a field of the tumour."


def run_networks(study: Study, models: Sequence[FieldClassifier]) -> Study:
    """Return `study` with each deep model's patch predictions for its tumour fields."""
    controls, outputs = HistologySettings(**study.settings).controls, dict(study.network_outputs)
    sources = [source for source in study.sources if source.digest not in controls]
    generated = [source.generated for source in sources]
    for model in models:
        if isinstance(model, DeepModel) and not check_basis(model.card.basis, generated):
            outputs[model.digest] = {one.digest: predict_patches(model, one) for one in sources}
    return replace(study, network_outputs=outputs)


def analyze(
    study: Study, model: Models = None, reading: SectionAnalysis | None = None
) -> Assessment:
    """Assess a measured study. Pass `reading` if `analyze_fields` has already been called on it."""
    reading = reading or analyze_fields(study)
    fields, lead = reading.tumour_fields, reading.lead
    score = lead.score if lead else None
    reasons = dict.fromkeys(field.rejection for field in fields if field.rejection)
    assessment = partial(
        Assessment,
        sources=[field.source.name for field in fields],
        modality="histology",
        generated=any(source.generated for source in study.sources),
        settings=study.settings | {"images": [source.described for source in study.sources]},
        corrections=study.corrections,
        measurements=_collect_measurements(fields, score) | pool_features(fields or reading.fields),
        fields=[
            FieldResult(
                source=f.source.name,
                reason=f.rejection,
                measurements=_collect_measurements([f], f.score),
            )
            for f in fields
        ],
        agreement=_list_agreement(score) if score else [],
    )
    models = model if isinstance(model, Sequence) else [model] if model else []
    # A network needs no nuclei, so it may answer where the score cannot.
    trained = {
        m: analyze_with_network(m, study, reading).prediction
        if isinstance(m, DeepModel)
        else predict_with_model(m, study, reading)
        for m in models
        if score or isinstance(m, DeepModel)
    }
    rejection = " ".join(reasons) or ONLY_CONTROLS
    if score is None and not any(prediction.answer for prediction in trained.values()):
        return assessment(status="cannot_assess", reason=rejection, predictions=[*trained.values()])
    scored = score_predictions(score) if score else []
    return assessment(
        status="assessed",
        findings=[judgement.finding for judgement in score.judgements] if score else [],
        predictions=[*trained.values(), *scored],
        remarks=_list_network_remarks(trained, scored)
        + (
            _list_score_remarks(reading, score)
            if score
            else [f"There is no nuclear score. {rejection}"]
        ),
    )


def _list_agreement(score: Score) -> list[Agreement]:
    """Return the experts' figures, first those on the criterion that decides `score`."""
    figures, key = get_published_figures("ptc-like-nuclei"), score.deciding_key
    return [figure.brief for figure in sorted(figures, key=lambda f: key not in f.subjects)]


def _list_score_remarks(reading: SectionAnalysis, score: Score) -> list[str]:
    return [
        *list_cautions(score),
        describe_comparison(reading, score),
        *([] if "area" in score.comparisons else [NO_SCALE]),
        NOT_MEASURED,
    ]


def compare_models(
    models: Sequence[FieldClassifier], predictions: Sequence[Prediction]
) -> list[tuple[bool, str]]:
    """Compare each network's prediction with each feature model's and with the nuclear score."""
    by_digest = {p.model_digest: p for p in predictions if p.key == TRAINED_MODEL_KEY}
    trained = [(model, by_digest[model.digest]) for model in models if model.digest in by_digest]
    deep = [p for model, p in trained if isinstance(model, DeepModel)]
    others = [(p, "the feature model") for model, p in trained if isinstance(model, TabularModel)]
    others += [(p, "the nuclear score") for p in predictions if p.key == SCORE_KEY]
    compared = [compare_predictions(prediction, *other) for prediction in deep for other in others]
    return [outcome for outcome in compared if outcome]


def _list_network_remarks(
    trained: dict[FieldClassifier, Prediction], scored: list[Prediction]
) -> list[str]:
    remarks = [text for _, text in compare_models(list(trained), [*trained.values(), *scored])]
    if any(isinstance(model, DeepModel) and p.answer for model, p in trained.items()):
        remarks.append(CAPSULE)
    return remarks


def _collect_measurements(
    fields: list[SectionField], score: Score | None
) -> dict[str, int | float | None]:
    summary: dict[str, int | float | None] = {
        "nuclei_found": sum(len(field.nuclei) for field in fields),
        "nuclei_kept": sum(len(field.kept) for field in fields),
        "nuclei_scored": sum(len(field.select_scored("tumour")) for field in fields if field.score),
        "nuclear_score": score.low if score and score.low == score.high else None,
        "nuclear_score_min": score.low if score else None,
        "nuclear_score_max": score.high if score else None,
    }
    for compared in score.comparisons.values() if score else ():
        summary[f"{compared.column}_typical"] = compared.value
        summary[f"{compared.column}_normal"] = compared.normal
    return summary


def score_predictions(score: Score) -> list[Prediction]:
    """Return the total, explained by its criteria, and each criterion, by its measures."""
    by_rule = partial(
        Prediction, basis=Basis.HEURISTIC, model="nuclear-score", model_digest=compute_rule_digest()
    )
    points = {j.criterion.key: float(j.present) for j in score.judgements if j.present is not None}
    total = by_rule(
        key=SCORE_KEY,
        question=QUESTION,
        answer=score.answer,
        reason=explain_uncertainty(score),
        explanation=Explanation.from_additive_terms("nuclear score points", points),
    )
    return [total] + [
        by_rule(
            key=j.criterion.key,
            question=j.criterion.question,
            answer=j.finding.software_state,
            explanation=j.explanation,
        )
        for j in score.judgements
    ]
