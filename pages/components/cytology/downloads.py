"""The files that the Cytology page offers."""

from pages.components.cytology.state import get_analysis
from pages.components.model_choice import get_chosen_model
from thyroboard.cytology.analysis import analyze
from thyroboard.cytology.modality import EXPORTS, encode_training_zip
from thyroboard.estimators.image_models import Detector
from thyroboard.explain.stability import attach_stability
from thyroboard.modality import get_modality
from thyroboard.schema.study import Study

TRAINING_SET = "reviewed.zip"
LABELS = {
    "nuclei.csv": "Nuclei as a table (CSV)",
    "nuclei.geojson": "Nuclei for QuPath (GeoJSON)",
    "overlay.png": "Picture with outlines (PNG)",
    "assessment.json": "Assessment (JSON)",
    TRAINING_SET: "Reviewed fields, for training (YOLO)",
}


def build_download(study: Study, number: int, name: str) -> tuple[str, bytes]:
    reading = get_analysis(study)
    if name in EXPORTS:
        return f"field-{number + 1}.{name}", EXPORTS[name](reading.fields[number])
    if name == TRAINING_SET:
        return name, encode_training_zip(reading.fields)
    assessment = analyze(study, get_chosen_model(study, Detector), reading)
    assessment = attach_stability(get_modality("cytology"), study, assessment)
    return name, assessment.model_dump_json(indent=1).encode()
