"""The files that the Histology page offers."""

from pages.components.histology.state import get_analysis, get_models
from thyroboard.explain.stability import attach_stability
from thyroboard.histology.analysis import analyze, run_networks
from thyroboard.histology.modality import EXPORTS
from thyroboard.modality import get_modality
from thyroboard.schema.study import Study

LABELS = {
    "nuclei.csv": "Nuclei as a table (CSV)",
    "nuclei.geojson": "Nuclei for QuPath (GeoJSON)",
    "overlay.png": "Picture with outlines (PNG)",
    "assessment.json": "Assessment (JSON)",
}


def build_download(study: Study, number: int, name: str) -> tuple[str, bytes]:
    reading = get_analysis(study)
    if name in EXPORTS:
        return f"field-{number + 1}.{name}", EXPORTS[name](reading.fields[number])
    models = [model for model in get_models(study) if model]
    assessment = analyze(run_networks(study, models), models, reading)
    assessment = attach_stability(get_modality("histology"), study, assessment)
    return name, assessment.model_dump_json(indent=1).encode()
