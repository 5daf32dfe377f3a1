"""The entries of the resection form: their types, titles and possible values."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field

from thyroboard.schema.assessment import Record

MAX_STORED_AGE_YEARS = 90  # an exact age above 89 is an identifier, and changes no rule
MAX_SIZE_MM, MAX_NODE_COUNT = 300, 300
Age = Annotated[
    float, Field(ge=0, le=130), AfterValidator(lambda age: min(age, MAX_STORED_AGE_YEARS))
]
SizeMm = Annotated[float, Field(gt=0, le=MAX_SIZE_MM)]
NodeCount = Annotated[int, Field(ge=0, le=MAX_NODE_COUNT)]
Metastasis = Literal["M0", "M1"]
type Values = Mapping[str, Any]  # by entry key

TYPE_TITLES = {
    "papillary": "Papillary carcinoma",
    "follicular": "Follicular carcinoma",
    "oncocytic": "Oncocytic carcinoma",
    "high-grade": "Differentiated high-grade carcinoma",
    "poorly-differentiated": "Poorly differentiated carcinoma",
    "medullary": "Medullary carcinoma",
    "anaplastic": "Anaplastic carcinoma",
    "niftp": "NIFTP",
    "uncertain-potential": "Tumour of uncertain malignant potential",
    "benign": "Benign",
}
UNSTAGED_TYPES = ("niftp", "uncertain-potential", "benign")


class PatientEntries(Record):
    """The entries that come from the patient's record and not from the specimen."""

    age_years: Age | None = None  # at diagnosis
    metastasis: Metastasis | None = None
    clinical_nodes: bool | None = None  # cN1: evident on examination, imaging or at operation
    high_thyroglobulin: bool | None = None  # postoperative, and suggesting distant metastasis
    avid_neck_foci: bool | None = None  # outside the thyroid bed, on the first radioiodine scan


class Entries(PatientEntries):
    """Every entry of the form. None means unknown."""

    operation: Literal["lobectomy", "partial", "completion", "total"] | None = None
    histologic_type: (
        Literal[
            "papillary", "follicular", "oncocytic", "high-grade", "poorly-differentiated",
            "medullary", "anaplastic", "niftp", "uncertain-potential", "benign",
        ]
        | None
    ) = None  # fmt: skip
    histologic_variant: (
        Literal[
            "classical", "follicular", "oncocytic", "warthin-like", "cribriform-morular",
            "diffuse-sclerosing", "solid", "columnar", "hobnail", "tall-cell",
        ]
        | None
    ) = None  # fmt: skip
    encapsulated: bool | None = None
    widely_invasive: bool | None = None
    tumour_size_mm: SizeMm | None = None
    tumour_site: Literal["right", "left", "isthmus", "bilateral"] | None = None
    focality: Literal["unifocal", "multifocal", "unilateral", "bilateral"] | None = None
    extension: (
        Literal["none", "microscopic", "muscle", "gross", "strap", "visceral", "prevertebral"]
        | None
    ) = None
    vascular_invasion: Literal["absent", "present", "1-3", "extensive", "4", "5+"] | None = None
    margins: Literal["R0", "R1", "R1 anterior", "R1 posterior", "R2"] | None = None
    n_category: Literal["N0", "NX", "N1", "N1a", "N1b"] | None = None
    nodes_positive: NodeCount | None = None
    nodes_examined: NodeCount | None = None
    node_size_mm: SizeMm | None = None
    extranodal_extension: bool | None = None
    braf_v600e: bool | None = None


class EntryDefinition(NamedTuple):
    title: str
    # The title of each option. For a number, of one value in each interval that the rules separate.
    options: Mapping[Any, str]
    # For an option that is a range, the options that it stands for. Its title up to any comma
    # names them all.
    ranges: Mapping[Any, tuple[Any, ...]] = {}
    unit: str | None = None  # of a number; empty for a count

    def format_value(self, value: Any) -> str:
        if self.unit is None:
            return self.options.get(value, str(value))
        return f"{value:g} {self.unit}".rstrip()


_NO_YES = {False: "no", True: "yes"}
_VARIANTS = (
    *("classical", "follicular", "oncocytic", "warthin-like", "cribriform-morular"),
    *("diffuse-sclerosing", "solid", "columnar", "hobnail", "tall-cell"),
)
# Options are in order of increasing stage and risk, which `staging.py` relies on.
DEFINITIONS = {
    "operation": EntryDefinition(
        "Operation",
        {
            "lobectomy": "lobectomy",
            "partial": "other partial thyroidectomy",
            "completion": "completion thyroidectomy",
            "total": "total thyroidectomy",
        },
    ),
    "histologic_type": EntryDefinition("Diagnosis", TYPE_TITLES),
    "histologic_variant": EntryDefinition(
        "Variant", {name: name.replace("-", " ") for name in _VARIANTS}
    ),
    "encapsulated": EntryDefinition("Encapsulated", _NO_YES),
    "widely_invasive": EntryDefinition("Widely invasive", _NO_YES),
    "tumour_size_mm": EntryDefinition(
        "Tumour size",
        {10: "10 mm or less", 20: "over 10 to 20 mm", 40: "over 20 to 40 mm", 41: "over 40 mm"},
        unit="mm",
    ),
    "tumour_site": EntryDefinition(
        "Site",
        {
            "right": "right lobe",
            "left": "left lobe",
            "isthmus": "isthmus",
            "bilateral": "both lobes",
        },
    ),
    "focality": EntryDefinition(
        "Focality",
        {
            "unifocal": "one focus",
            "multifocal": "multifocal, sides not stated",
            "unilateral": "multifocal in one lobe",
            "bilateral": "multifocal in both lobes",
        },
        {"multifocal": ("unilateral", "bilateral")},
    ),
    "extension": EntryDefinition(
        "Extrathyroidal extension",
        {
            "none": "none",
            "microscopic": "microscopic",
            "muscle": "microscopic or gross (strap)",
            "gross": "gross, structure not stated",
            "strap": "gross (strap muscles only)",
            "visceral": "gross (subcutis, larynx, trachea, oesophagus, nerve)",
            "prevertebral": "gross (prevertebral fascia, encased vessels)",
        },
        {"muscle": ("microscopic", "strap"), "gross": ("strap", "visceral", "prevertebral")},
    ),
    "vascular_invasion": EntryDefinition(
        "Vascular invasion",
        {
            "absent": "absent",
            "present": "present, not counted",
            "1-3": "1 to 3 vessels",
            "extensive": "4 or more vessels",
            "4": "4 vessels",
            "5+": "5 or more vessels",
        },
        {"present": ("1-3", "4", "5+"), "extensive": ("4", "5+")},
    ),
    "margins": EntryDefinition(
        "Margins",
        {
            "R0": "R0 (clear)",
            "R1": "R1, surface not stated",
            "R1 anterior": "R1 (not posterior)",
            "R1 posterior": "R1 (posterior)",
            "R2": "R2 (gross residual tumour)",
        },
        {"R1": ("R1 anterior", "R1 posterior")},
    ),
    "n_category": EntryDefinition(
        "Nodes",
        {
            "N0": "N0",
            "NX": "NX (not assessed)",
            "N1": "N1, level not stated",
            "N1a": "N1a (level VI or VII)",
            "N1b": "N1b (lateral, retropharyngeal)",
        },
        {"N1": ("N1a", "N1b")},
    ),
    "nodes_positive": EntryDefinition(
        "Positive nodes", {5: "5 or fewer", 6: "more than 5"}, unit=""
    ),
    "nodes_examined": EntryDefinition("Nodes examined", {}, unit=""),
    "node_size_mm": EntryDefinition(
        "Largest nodal metastasis",
        {1: "under 2 mm", 2: "2 mm", 29: "over 2 to under 30 mm", 30: "30 mm or more"},
        unit="mm",
    ),
    "extranodal_extension": EntryDefinition("Extranodal extension", _NO_YES),
    "age_years": EntryDefinition(
        "Age at diagnosis", {54: "under 55", 55: "55 or over"}, unit="years"
    ),
    "metastasis": EntryDefinition("Distant metastasis", {"M0": "M0", "M1": "M1"}),
    "clinical_nodes": EntryDefinition("Clinically evident nodes", _NO_YES),
    "high_thyroglobulin": EntryDefinition("Thyroglobulin suggests metastasis", _NO_YES),
    "avid_neck_foci": EntryDefinition("Iodine-avid neck metastases", _NO_YES),
    "braf_v600e": EntryDefinition("BRAF V600E", _NO_YES),
}
NODE_DETAIL_KEYS = ("nodes_positive", "node_size_mm", "extranodal_extension", "clinical_nodes")


def classify_vessel_count(count: int) -> str:
    """Return the option of `vascular_invasion` for `count` invaded vessels."""
    if count == 0:
        return "absent"
    if count < 4:
        return "1-3"
    return "4" if count == 4 else "5+"


def is_in_follicular_group(values: Values) -> bool:
    """Return whether ATA 2025 classes the tumour with follicular carcinoma."""
    if values["histologic_type"] == "papillary":
        return values["histologic_variant"] == "follicular" and values["encapsulated"] is not False
    return values["histologic_type"] in ("follicular", "oncocytic")


def is_applicable(key: str, values: Values) -> bool:
    """Return whether the entry `key` has a meaning, given the other `values`."""
    histologic_type = values["histologic_type"]
    if histologic_type in UNSTAGED_TYPES:
        return key in ("operation", "histologic_type", "tumour_size_mm", "tumour_site")
    if key in ("histologic_variant", "braf_v600e"):
        return histologic_type == "papillary"
    if key == "encapsulated":
        return histologic_type == "papillary" and values["histologic_variant"] == "follicular"
    if key == "widely_invasive":
        return is_in_follicular_group(values)
    if key in NODE_DETAIL_KEYS and key != "nodes_positive":
        return values["n_category"] in ("N1", "N1a", "N1b")
    return True
