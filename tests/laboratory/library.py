"""Build libraries of diagnosed cases."""

from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import save_case
from thyroboard.cases.schema import Case
from thyroboard.schema.study import Study
from thyroboard.schema.text import Text

CATEGORIES = {
    "II": "Benign (Bethesda II).",
    "III": "Atypia of undetermined significance (Bethesda III).",
    "V": "Suspicious for papillary carcinoma (Bethesda V).",
    "VI": "Malignant (Bethesda VI).",
}


def record_report(category, description="", generated=True, models=(), corrections=()):
    content = f"MICROSCOPIC DESCRIPTION: {description or 'Thyroid follicular cells.'}"
    text = Text(f"{content}\nDIAGNOSIS: {CATEGORIES[category]}", generated=generated)
    own = tuple(correction.model_copy(update={"source": text.digest}) for correction in corrections)
    return record_study("report", Study(texts=(text,), corrections=own), models)


def save_nodules(label, *nodules, **facts):
    """Save a case. Each nodule is its diagnosis, its packed results and optionally its calls."""
    stored, files = {}, {}
    for index, (diagnosis, packed, *calls) in enumerate(nodules):
        results = {f"r{number}": one.result for number, one in enumerate(packed)}
        stored[f"n{index}"] = {"diagnosis": diagnosis, "results": results, "calls": dict(*calls)}
        for one in packed:
            files |= one.files
    return save_case(Case(id=f"id-{label.lower()}", label=label, nodules=stored, **facts), files)


# The count, final diagnosis, Bethesda category and reader AB's blind call of 40 cases.
CONTINGENCY = [
    (14, "Classic PTC", "VI", "VI"),
    (2, "Papillary carcinoma, tall cell variant", "V", "II"),
    (3, "FTC", "II", "II"),
    (2, "Follicular carcinoma", "III", "V"),
    (11, "Multinodular goitre", "II", "II"),
    (1, "Follicular adenoma", "V", "V"),
    (3, "FA", "III", "IV"),
    (4, "NIFTP", "V", "II"),
]


def save_contingency_library():
    packed = {category: record_report(category) for category in CATEGORIES}
    rows = [row for count, *row in CONTINGENCY for _ in range(count)]
    return [
        save_nodules(f"G{index:02}", (diagnosis, [packed[category]], {"AB": {"report": call}}))
        for index, (diagnosis, category, call) in enumerate(rows)
    ]


def save_learnable_library(count=40, generated=True):
    """Save reports in which colloid, which the bundled rule ignores, tells NIFTP from PTC."""
    rows = [
        ("NIFTP", "Nuclear grooves are seen. There is abundant colloid."),
        ("Classic PTC", "Nuclear grooves are seen. Multinucleated giant cells are present."),
    ]
    packed = [(name, [record_report("V", text, generated)]) for name, text in rows]
    prefix = "G" if generated else "R"
    return [save_nodules(f"{prefix}{index:02}", packed[index % 2]) for index in range(count)]


def read_home(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
