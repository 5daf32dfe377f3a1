"""Assess a filled form: the stage, recurrence risks and radioiodine advice, as an Assessment."""

from collections.abc import Iterable, Mapping
from typing import Any

from thyroboard.nlp.typed_text import TypedText
from thyroboard.resection.entries import DEFINITIONS, TYPE_TITLES, UNSTAGED_TYPES, Entries
from thyroboard.resection.form import Form, ResectionSettings, fill_form, validate_entries
from thyroboard.resection.rule_tables import RuleTable, load_tables
from thyroboard.resection.staging import (
    ASSUMED_VALUES,
    Outcome,
    compute_outcomes,
    compute_radioiodine_outcome,
    list_changes,
)
from thyroboard.resection.stated_stage import compare_stated_stage, format_stated_stage
from thyroboard.schema.assessment import (
    Assessment,
    Basis,
    Correction,
    EntryCorrection,
    Finding,
    Prediction,
)
from thyroboard.schema.text import Text

NO_DIAGNOSIS = "No diagnosis of a thyroid resection was found. Check the report, or enter it."
_ASSUMPTIONS = {
    "metastasis": "no distant metastasis (M0)",
    "high_thyroglobulin": "no thyroglobulin that suggests it",
    "avid_neck_foci": "no iodine-avid neck metastases",
}
# `compute_stage` takes a tumour's adverse findings, so these are absent unless they are given.
STAGE_DEFAULTS = {
    "histologic_variant": "classical",
    "widely_invasive": False,
    "focality": "unifocal",
    "extension": "none",
    "vascular_invasion": "absent",
    "margins": "R0",
    "n_category": "NX",
    "extranodal_extension": False,
}


def assess(
    report: str | Text,
    *,
    age_years: float | None = None,
    metastasis: str | None = None,
    corrections: Iterable[Correction] = (),
) -> Assessment:
    """Read a resection report, and give its stage, recurrence risk and radioiodine advice.

    Parameters
    ----------
    report
        The text of a narrative or synoptic report.
    age_years
        The patient's age at diagnosis. Without it, the stage may be a range.
    metastasis
        "M0" or "M1". If neither it nor the report says, M0 is assumed and a remark says so.
    corrections
        `EntryCorrection` records, which override what is read.

    Returns
    -------
    Assessment
        `measurements` has each entry and result, or None where it is unknown or a range. The
        prediction of the same key has the range and the reason.

    Raises
    ------
    InputError
        If the text is over the limit of length, or a value is out of range.

    Examples
    --------
    >>> from thyroboard import resection
    >>> text = "Papillary carcinoma, right lobe, 2.4 cm, confined to the thyroid. pN0."
    >>> resection.assess(text, age_years=60).measurements["t_category"]
    'T2'
    """
    typed = TypedText.from_argument(report)
    text, corrections = typed.formatted, typed.convert_corrections(corrections)
    patient = validate_entries({"age_years": age_years, "metastasis": metastasis})
    settings = ResectionSettings(age_years=patient.age_years, metastasis=patient.metastasis)
    return typed.restore_spans(analyze(text, settings, fill_form(text, settings, corrections)))


def compute_stage(
    histologic_type: str, *, age_years: float | None, size_mm: float | None, **entries: Any
) -> Assessment:
    """Give the stage, recurrence risk and radioiodine advice of a tumour, without a report.

    Parameters
    ----------
    histologic_type
        "papillary", "follicular", "oncocytic", "medullary", "anaplastic" or another diagnosis.
    age_years
        The patient's age at diagnosis, or None if it is unknown.
    size_mm
        The largest diameter of the largest focus, or None if it is unknown.
    entries
        Further keywords, which are the keys in docs/resection.md, such as `n_category="N1a"`. An
        adverse finding that is left out counts as absent, and a remark says so. None is unknown.

    Returns
    -------
    Assessment
        As `assess` returns it.

    Raises
    ------
    InputError
        If an entry does not exist, or its value is out of range.

    Examples
    --------
    >>> from thyroboard import resection
    >>> result = resection.compute_stage("papillary", age_years=60, size_mm=10, n_category="N1a")
    >>> result.measurements["stage_group"]
    'II'
    """
    given = {"histologic_type": histologic_type, "age_years": age_years, "tumour_size_mm": size_mm}
    defaults = {key: value for key, value in STAGE_DEFAULTS.items() if key not in entries}
    if entries.get("nodes_positive"):
        defaults.pop("n_category", None)
    values = validate_entries(defaults | given | entries).model_dump(exclude_none=True)
    settings = ResectionSettings()
    form = fill_form(None, settings, [EntryCorrection(entry=k, value=v) for k, v in values.items()])
    assumed = [
        f"{DEFINITIONS[key].title.lower()}, {DEFINITIONS[key].options[value]}"
        for key, value in defaults.items()
        if getattr(form.entries, key) is not None
    ]
    if assumed:
        form.remarks.append(f"Not given, and taken as follows: {'; '.join(assumed)}.")
    return analyze(None, settings, form)


def analyze(text: Text | None, settings: ResectionSettings, form: Form) -> Assessment:
    """Return the Assessment of `form`, which was filled from `text` and `settings`."""
    entries, outcomes = form.entries, compute_outcomes(form.entries)
    predictions, results, change_remarks = [], {}, []
    for key, table in load_tables().items():
        outcome = outcomes[key]
        results[key] = outcome.value
        if changes := "; ".join(change.format_text() for change in list_changes(table, entries)):
            change_remarks.append(f"{table.title}, after one change. {changes}.")
        predictions.append(_build_prediction(key, table.title, table, outcome.text, outcome.reason))
        if table.radioiodine_key:
            advice = compute_radioiodine_outcome(table, outcome, entries)
            results[table.radioiodine_key] = advice.value
            title = f"Radioiodine by {table.edition}"
            predictions.append(
                _build_prediction(table.radioiodine_key, title, table, advice.text, advice.reason)
            )
    predictions.sort(key=lambda prediction: prediction.key != "stage_group")
    has_diagnosis = entries.histologic_type is not None
    return Assessment(
        sources=[text.name if text else "Entries"],
        modality="resection",
        status="assessed" if has_diagnosis else "cannot_assess",
        reason=None if has_diagnosis else NO_DIAGNOSIS,
        generated=bool(text and text.generated),
        settings=settings.model_dump(mode="json"),
        corrections=form.corrections,
        measurements=_build_measurements(form) | results,
        findings=[
            Finding(name=key, state="present", software_state="present", spans=list(reading.spans))
            for key, reading in form.readings.entries.items()
            if key not in form.corrected_keys and getattr(entries, key) is not None
        ],
        predictions=predictions if has_diagnosis else [],
        remarks=list_warnings(form, outcomes)
        + list_assumptions(entries, outcomes)
        + change_remarks,
    )


def list_warnings(form: Form, outcomes: Mapping[str, Outcome]) -> list[str]:
    """Return the remarks on the stated stage, and on entries that need a second look."""
    return compare_stated_stage(form.readings.stated_stage, form.entries, outcomes) + form.remarks


def list_assumptions(entries: Entries, outcomes: Mapping[str, Outcome]) -> list[str]:
    """Return a remark on the assumed entries that a result depends on, if there are any."""
    used_keys = {
        entry_key
        for key, table in load_tables().items()
        if outcomes[key].low
        for entry_key in table.entry_keys.intersection(ASSUMED_VALUES)
    }
    assumed = [
        text
        for key, text in _ASSUMPTIONS.items()
        if key in used_keys and getattr(entries, key) is None
    ]
    return [f"Assumed until entered: {', '.join(assumed)}."] if assumed else []


def describe_diagnosis(entries: Entries) -> str | None:
    """Return the final diagnosis in words, such as "Papillary carcinoma, tall cell variant"."""
    if entries.histologic_type is None:
        return None
    title = TYPE_TITLES[entries.histologic_type]
    if entries.histologic_variant:
        title += f", {entries.histologic_variant.replace('-', ' ')} variant"
    return title


def _build_measurements(form: Form) -> dict[str, Any]:
    entries = form.entries
    measurements = {
        key: ("yes" if value else "no") if isinstance(value, bool) else value
        for key, value in entries
    }
    extension = entries.extension
    if extension == "muscle":  # it is at least microscopic
        extension = "microscopic"
    elif extension not in (None, "none", "microscopic"):
        extension = "gross"
    behaviour = "malignant" if entries.histologic_type else None
    if entries.histologic_type in UNSTAGED_TYPES:
        behaviour = "benign" if entries.histologic_type == "benign" else "low-risk"
    return measurements | {
        "final_diagnosis": describe_diagnosis(entries),
        "behaviour": behaviour,
        "extrathyroidal_extension": extension,
        "margins": entries.margins and entries.margins[:2],
        "stated_stage": format_stated_stage(form.readings.stated_stage),
        "needs_confirmation": "yes" if form.needs_confirmation else "no",
    }


def _build_prediction(
    key: str, title: str, table: RuleTable, answer: str | None, reason: str
) -> Prediction:
    return Prediction(
        key=key,
        question=f"{title}?",
        answer=answer,
        reason=reason,
        basis=Basis.LITERATURE,
        model=table.edition + ("" if table.is_checked else ", from secondary sources"),
        model_digest=table.digest,
    )
