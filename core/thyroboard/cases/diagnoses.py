"""Read a nodule's final diagnosis, and define the two-class questions that it answers."""

import functools
import re
from enum import StrEnum
from typing import Literal, NamedTuple

from thyroboard.cases.course import select_pathology
from thyroboard.cases.schema import Nodule


class Diagnosis(StrEnum):
    """Models and indexes hold these values, and never the typed text, which may name a patient."""

    ADENOMA = "follicular adenoma"
    GOITRE = "nodular goitre"
    OTHER_BENIGN = "benign"
    NIFTP = "NIFTP"
    UNCERTAIN_POTENTIAL = "tumour of uncertain malignant potential"
    CLASSIC_PTC = "classic PTC"
    FOLLICULAR_PTC = "FVPTC"
    OTHER_PTC = "papillary carcinoma"
    FOLLICULAR = "follicular carcinoma"
    ONCOCYTIC = "oncocytic carcinoma"
    HIGH_GRADE = "high-grade carcinoma"
    MEDULLARY = "medullary carcinoma"
    ANAPLASTIC = "anaplastic carcinoma"
    OTHER_MALIGNANT = "malignant"


# How NIFTP and tumours of uncertain malignant potential count in the question of malignancy.
type BorderlinePolicy = Literal["exclude", "benign", "malignant"]
_BENIGN = frozenset({Diagnosis.ADENOMA, Diagnosis.GOITRE, Diagnosis.OTHER_BENIGN})
_BORDERLINE = frozenset({Diagnosis.NIFTP, Diagnosis.UNCERTAIN_POTENTIAL})
_PAPILLARY = frozenset({Diagnosis.CLASSIC_PTC, Diagnosis.FOLLICULAR_PTC, Diagnosis.OTHER_PTC})


class Question(NamedTuple):
    classes: tuple[str, str]  # negative, then positive
    negatives: frozenset[Diagnosis]
    positives: frozenset[Diagnosis]

    def get_label(self, diagnosis: str, borderline: BorderlinePolicy = "exclude") -> int | None:
        """Return the index of the class of `diagnosis`, or None if it is in neither."""
        if self == MALIGNANCY and diagnosis in _BORDERLINE and borderline != "exclude":
            return self.classes.index(borderline)
        if diagnosis in self.positives:
            return 1
        return 0 if diagnosis in self.negatives else None


MALIGNANCY = Question(
    ("benign", "malignant"), _BENIGN, frozenset(Diagnosis) - _BENIGN - _BORDERLINE
)
PTC_NUCLEI = Question(
    ("not PTC-like", "PTC-like"),
    _BENIGN | {Diagnosis.FOLLICULAR, Diagnosis.ONCOCYTIC},
    _PAPILLARY | {Diagnosis.NIFTP},
)
PTC_OR_NIFTP = Question(
    ("NIFTP", "classic PTC"), frozenset({Diagnosis.NIFTP}), frozenset({Diagnosis.CLASSIC_PTC})
)
FOLLICULAR_TUMOUR = Question(
    ("adenoma", "carcinoma"), frozenset({Diagnosis.ADENOMA}), frozenset({Diagnosis.FOLLICULAR})
)
QUESTIONS: dict[tuple[str, ...], Question] = {  # by classes
    question.classes: question
    for question in (MALIGNANCY, PTC_NUCLEI, PTC_OR_NIFTP, FOLLICULAR_TUMOUR)
}

_MAX_INCIDENTAL_MM = 10
_HEDGE = re.compile(
    r"\?|\b(?:vs|versus|or|suspicious|suspected|possibl[ey]|probabl[ey]|likely|favou?rs?|pending"
    r"|rule out|r/o|(?:cannot|not)(?: be)? (?:excluded?|ruled out)|bethesda|awaiting"
    r"|indeterminate|risk of|fna)\b"
    r"|\b(?:ptc|ftc|niftp|carcinoma|adenoma) ?/"
)
_SECONDARY_FINDING = re.compile(r"\b(?:incidental|separate|background)\b.*")
_NO_MALIGNANCY = re.compile(
    r"\b(?:no|not|non|negative for|without)[ -](?:evidence of )?(?:malignan\w+|carcinoma|cancer)"
)
_FORMER_NIFTP_NAME = re.compile(r"non-? ?invasive (?:efv|encapsulated (?:fv|follicular variant))")
_ABBREVIATIONS = {
    "fa": "follicular adenoma",
    "fta": "follicular adenoma",
    "fc": "follicular carcinoma",
    "mng": "nodular goitre",
    "fnd": "follicular nodular disease",
    "tfnd": "follicular nodular disease",
    "cptc": "classic ptc",
    "ptmc": "papillary microcarcinoma",
    "ifvptc": "fvptc",
    "iefvptc": "fvptc",
    "mi-ftc": "ftc",
    "miftc": "ftc",
    "nift-p": "niftp",
    "atc": "anaplastic carcinoma",
}
_BY_TYPE = {
    "niftp": Diagnosis.NIFTP,
    "uncertain-potential": Diagnosis.UNCERTAIN_POTENTIAL,
    "follicular": Diagnosis.FOLLICULAR,
    "oncocytic": Diagnosis.ONCOCYTIC,
    "high-grade": Diagnosis.HIGH_GRADE,
    "poorly-differentiated": Diagnosis.HIGH_GRADE,
    "medullary": Diagnosis.MEDULLARY,
    "anaplastic": Diagnosis.ANAPLASTIC,
}
_BY_VARIANT = {"classical": Diagnosis.CLASSIC_PTC, "follicular": Diagnosis.FOLLICULAR_PTC}


def find_final_diagnosis(nodule: Nodule) -> Diagnosis | None:
    """Return the typed diagnosis or, if there is none, that of the nodule's resection report.

    A microcarcinoma of under half the nodule's size is incidental, and does not diagnose it.
    """
    if nodule.diagnosis:
        return parse_diagnosis(nodule.diagnosis)
    pathology = select_pathology(nodule)
    if pathology is None:
        return None
    diagnosis, tumour_mm = parse_diagnosis(pathology.diagnosis), pathology.tumour_size_mm
    is_small = tumour_mm and tumour_mm <= min(_MAX_INCIDENTAL_MM, (nodule.latest_size_mm or 0) / 2)
    return None if is_small and diagnosis in MALIGNANCY.positives else diagnosis


@functools.lru_cache(1024)
def parse_diagnosis(text: str) -> Diagnosis | None:
    """Return the diagnosis that `text` states, or None if it is hedged or names none."""
    from thyroboard.resection.observations import read_typed_diagnosis

    text = _SECONDARY_FINDING.sub("", " ".join(text.casefold().split())) or text.casefold()
    if _HEDGE.search(text):
        return None
    text = re.sub(r"[\w-]+", lambda word: _ABBREVIATIONS.get(word[0], word[0]), text)
    entries = read_typed_diagnosis(text)
    if "histologic_type" not in entries:
        return _parse_general_term(text)
    histologic_type = entries["histologic_type"].value
    if histologic_type == "papillary":
        if _FORMER_NIFTP_NAME.search(text):
            return Diagnosis.NIFTP
        return _BY_VARIANT.get(entries["histologic_variant"].value, Diagnosis.OTHER_PTC)
    if histologic_type != "benign":
        return _BY_TYPE[histologic_type]
    if re.search(r"\badenomas?\b", text):
        return Diagnosis.ADENOMA
    return Diagnosis.OTHER_BENIGN if re.search("thyroiditis|graves", text) else Diagnosis.GOITRE


def _parse_general_term(text: str) -> Diagnosis | None:
    """Classify a text that names no thyroid tumour, such as "benign" or "lymphoma"."""
    remainder = _NO_MALIGNANCY.sub("benign", text)
    if re.search(r"\b(?:no|not|negative|without|excluded|ruled out|absent|free)\b", remainder):
        return None
    if re.search("carcinoma|malignan|cancer|lymphoma|sarcoma|metasta", remainder):
        return Diagnosis.OTHER_MALIGNANT
    return Diagnosis.OTHER_BENIGN if re.search(r"benign|hashimoto|\bcyst\b", remainder) else None
