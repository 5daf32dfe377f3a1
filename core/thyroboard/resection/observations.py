"""Extract a case's observations from the assessment of a resection."""

from typing import Any

from thyroboard.resection.document import Reading
from thyroboard.resection.reading import read_report
from thyroboard.schema.assessment import Assessment
from thyroboard.schema.observations import Observations, Pathology, TumourGroup

_GROUP_BY_TYPE: dict[Any, TumourGroup] = {
    "benign": "benign",
    "niftp": "low-risk",
    "uncertain-potential": "low-risk",
    "papillary": "papillary",
    "follicular": "other-differentiated",
    "oncocytic": "other-differentiated",
    "high-grade": "other-differentiated",
    "poorly-differentiated": "other-differentiated",
    "medullary": "other-carcinoma",
    "anaplastic": "other-carcinoma",
}


def read_typed_diagnosis(diagnosis: str) -> dict[str, Reading]:
    """Return the entries that a typed final diagnosis states, by key."""
    # Without an operation, NIFTP's full name would be taken for the report of an aspirate.
    return read_report(f"FINAL DIAGNOSIS\nThyroid, lobectomy: {diagnosis}.").entries


def classify_diagnosis(diagnosis: str) -> TumourGroup | None:
    """Return the group of a typed final diagnosis, or None if it names no known tumour."""
    reading = read_typed_diagnosis(diagnosis).get("histologic_type")
    return _GROUP_BY_TYPE[reading.value] if reading else None


def extract_observations(assessment: Assessment) -> Observations:
    values: dict[str, Any] = dict(assessment.measurements)
    if not values.get("histologic_type"):
        return Observations()
    answers = {prediction.key: prediction.answer for prediction in assessment.predictions}
    site, n_category = values["tumour_site"], values["n_category"]
    stage = answers.get("stage_group")
    if stage and (categories := " ".join(filter(None, (answers.get("t_category"), n_category)))):
        stage += f" ({categories})"
    nodes = n_category
    if values["nodes_examined"] and values["nodes_positive"] is not None:
        counts = f"{values['nodes_positive']} of {values['nodes_examined']} positive"
        nodes = ", ".join(filter(None, (n_category, counts)))
    pathology = Pathology(
        diagnosis=values["final_diagnosis"],
        tumour_group=_GROUP_BY_TYPE[values["histologic_type"]],
        operation=values["operation"],
        tumour_size_mm=values["tumour_size_mm"],
        extension=values["extrathyroidal_extension"],
        is_bilateral="bilateral" in (site, values["focality"]),
        has_positive_nodes=n_category in ("N1", "N1a", "N1b"),
        has_clinical_nodes=values["clinical_nodes"] == "yes",
        has_metastasis=values["metastasis"] == "M1",
        is_radioiodine_routine="routine"
        in (values["ata_2015_radioiodine"], values["ata_2025_radioiodine"]),
        is_confirmed=values["needs_confirmation"] == "no",
        stage=stage,
        nodes=nodes,
        risk_2015=answers.get("ata_2015_risk"),
        risk_2025=answers.get("ata_2025_risk"),
        radioiodine_2015=_describe_advice(assessment, "ata_2015_radioiodine"),
        radioiodine_2025=_describe_advice(assessment, "ata_2025_radioiodine"),
    )
    return Observations(side=None if site == "bilateral" else site, pathology=pathology)


def _describe_advice(assessment: Assessment, key: str) -> str:
    answer = assessment.get_prediction(key).answer
    return str(assessment.measurements[key] or f"undecided ({answer or 'no risk class'})")
