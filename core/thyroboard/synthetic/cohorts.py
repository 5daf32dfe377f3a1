"""Generate again one case of the cohort that a bundled generated model was trained on."""

from thyroboard.schema.study import Study
from thyroboard.synthetic import histology, ultrasound
from thyroboard.ultrasound.api import build_hint_corrections


def generate_cohort_study(recipe_name: str, case_name: str) -> Study:
    """Return the study of `case_name` in the bundled cohort of `recipe_name`."""
    if recipe_name == "embedding":
        return Study((histology.generate_tissue_field(case_name),))
    title = f"Generated: {case_name}"
    if recipe_name == "bohland-features":
        patient = next(one for one in histology.generate_patients() if one.name == case_name)
        return Study((histology.generate_field(patient.tissue, title).source,))
    source, mask = ultrasound.generate_scan(ultrasound.list_cohort_lesions()[case_name][1], title)
    return Study((source,), corrections=tuple(build_hint_corrections(source, mask)))
