"""Import, load and compile while the user is still choosing a file.

Two threads that import SciPy at once can deadlock, so pages wait for these imports.
"""

import gc
import threading
from importlib import import_module

from thyroboard.modality import list_modalities

_NOBODY_CAME_S = 10
_FOR_THE_OTHER_PAGES = (
    "agreement.panel",
    "cases.pdf",
    "cases.similar",
    "laboratory.api",
    "synthetic.cases",
    "plotting.explanations",
    "probing.case_images",
    "probing.cohort_map",
    "probing.new_cases",
    "reports.analysis",
    "ultrasound.api",
)
# The library imports these inside functions, so importing its modules does not load them.
_LAZY_IMPORTS = (
    "pydicom",
    "shap",
    "skimage.color.colorconv",
    "skimage.segmentation.slic_superpixels",
)
first_page_drawn = threading.Event()
_first_page_imported, _all_imported = threading.Event(), threading.Event()


def wait_for_imports(*, first_page_only: bool = False) -> None:
    if first_page_only and not first_page_drawn.is_set():
        _first_page_imported.wait()
    else:
        first_page_drawn.set()
        _all_imported.wait()


def run() -> None:
    try:
        import_module("thyroboard.cases.search")
        _first_page_imported.set()
        first_page_drawn.wait(_NOBODY_CAME_S)
        first_page_drawn.set()
        for name in _FOR_THE_OTHER_PAGES:
            import_module(f"thyroboard.{name}")
        list_modalities()
        for name in _LAZY_IMPORTS:
            import_module(name)
    finally:  # if one fails, the page that needs it says so
        _first_page_imported.set()
        _all_imported.set()
    _assess_examples()


def _assess_examples() -> None:
    from thyroboard import reports, ultrasound
    from thyroboard.cytology.measurement import measure_field as measure_cytology_field
    from thyroboard.histology.analysis import analyze
    from thyroboard.histology.measurement import measure_field as measure_histology_field
    from thyroboard.schema.study import Study
    from thyroboard.synthetic.canvas import Atypia
    from thyroboard.synthetic.cytology import Smear, generate_smear
    from thyroboard.synthetic.histology import Tissue, generate_field
    from thyroboard.synthetic.ultrasound import Lesion, generate_scan

    source = generate_field(Tissue(Atypia(), 320, 320)).source
    analyze(Study((source,), evidence={source.digest: measure_histology_field(source)}))
    measure_cytology_field(generate_smear(Smear("pap", 0, 0, 0, 320, 320)).source)
    ultrasound.assess(generate_scan(Lesion())[0])
    reports.assess("Rare grooves.")
    # Streamlit collects garbage after each click, and walking the libraries took most of its time.
    gc.freeze()
