"""Assess each nodule of a report: its category, and classic PTC against NIFTP by Maleki's counts.

Only what a report says counts: a finding that is not mentioned, or is uncertain, adds nothing.
Among findings of one kind that point the same way, the strongest counts in full and each other
one half, because they tend to come together.
"""

import functools
import hashlib
import math
import os
import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from thyroboard.agreement.published import describe_category_review, list_category_figures
from thyroboard.nlp.text_kinds import TextKind
from thyroboard.nlp.typed_text import TypedText
from thyroboard.reports.bethesda import (
    describe_disagreement,
    format_category_advice,
    format_category_name,
    get_category_facts,
)
from thyroboard.reports.counterfactuals import search_finding_edits
from thyroboard.reports.findings import NoduleFindings, read_nodules
from thyroboard.reports.molecular_risk import MolecularInterpretation, interpret_result
from thyroboard.reports.parsing import Report, parse_report
from thyroboard.schema.assessment import (
    Assessment,
    Basis,
    Correction,
    Counterfactual,
    Estimate,
    Explanation,
    Prediction,
    State,
)
from thyroboard.schema.text import Text

if TYPE_CHECKING:
    from thyroboard.estimators.model import TabularModel

MIN_FAVOURING_RATIO = 2  # a ratio, either way
_CORRELATED_WEIGHT = 0.5  # the weight of a correlated finding after the strongest
MALEKI_TABLES = tomllib.loads((Path(__file__).parent / "data" / "maleki.toml").read_text("utf-8"))
WEIGHED = tuple(row["finding"] for row in MALEKI_TABLES["counts"])


@dataclass(frozen=True)
class LikelihoodRatio:
    ratio: Estimate  # above 1 for classic PTC
    explanation: Explanation

    @property
    def answer(self) -> str:
        if self.ratio.value >= MIN_FAVOURING_RATIO:
            return "favours classic PTC"
        return "favours NIFTP" if self.ratio.value <= 1 / MIN_FAVOURING_RATIO else "favours neither"


def compute_likelihood_ratio(states: Mapping[str, State]) -> LikelihoodRatio | None:
    """Return the ratio of classic PTC to NIFTP, or None if no weighed finding is definite."""
    table = MALEKI_TABLES
    groups = defaultdict(list)
    for row in table["counts"]:
        if (state := states.get(row["finding"])) in ("present", "absent"):
            log_ratio, variance = 0.0, 0.0
            for tumour, sign in (("classic", 1), ("niftp", -1)):
                cases = table[f"{tumour}_cases"]
                # Half a case on each side keeps a count of 1 in 30 from being taken at face value.
                matching_count = (row[tumour] if state == "present" else cases - row[tumour]) + 0.5
                log_ratio += sign * math.log(matching_count / (cases + 1))
                variance += 1 / matching_count - 1 / (cases + 1)
            groups[row["kind"], math.copysign(1, log_ratio)].append(
                (abs(log_ratio), math.sqrt(variance), row["finding"])
            )
    if not groups:
        return None
    values, variance = {}, 0.0
    for (_, direction), members in groups.items():
        members.sort()
        # The group is worth half its sum plus half its maximum. The Shapley values of a maximum
        # share each step up equally among the findings that reach it.
        fraction_of_maximum, previous_size = 0.0, 0.0
        for position, (size, _, finding) in enumerate(members):
            fraction_of_maximum += (size - previous_size) / (len(members) - position)
            value = _CORRELATED_WEIGHT * size + (1 - _CORRELATED_WEIGHT) * fraction_of_maximum
            values[finding], previous_size = direction * value, size
        # Errors within a group are added as if fully correlated.
        variance += (
            _CORRELATED_WEIGHT * sum(error for _, error, _ in members)
            + (1 - _CORRELATED_WEIGHT) * members[-1][1]
        ) ** 2
    explanation = Explanation.from_additive_terms("log likelihood ratio", values)
    margin = 1.96 * math.sqrt(variance)
    low, value, high = (math.exp(explanation.output + step) for step in (-margin, 0, margin))
    return LikelihoodRatio(Estimate(value=value, low=low, high=high), explanation)


NO_DESCRIPTION = "There is no microscopic description of this nodule. Choose the text to weigh."
OTHER_TUMOUR = (
    "The report raises another kind of tumour, so a choice between these two does not apply."
)
NO_ATYPIA = (
    "A benign or nondiagnostic aspirate without atypia is not weighed. That does not exclude "
    "NIFTP: 10 of the paper's 30 were Bethesda II."
)
NOT_RAISED = (
    "The report does not raise this question: it describes no nuclear features of papillary "
    "carcinoma, and its diagnosis names neither PTC nor NIFTP."
)
SEPARATE_DIAGNOSES = (
    "The report has diagnoses that disagree, so its description may cover several nodules. "
    "Choose this nodule's category and text."
)
_SPECIFIC_NUCLEAR_FEATURES = {"grooves", "pseudoinclusions"}
_NONSPECIFIC_NUCLEAR_FEATURES = {"nuclear_enlargement", "irregular_contours"}
# Oncocytes and thyroiditis have large, irregular nuclei of their own.
_OTHER_CAUSES_OF_ATYPIA = {"oncocytes", "lymphocytes", "cyst_lining_cells", "reactive_change"}
_ATYPIA = {
    "atypia",
    "grooves",
    "pseudoinclusions",
    "nuclear_enlargement",
    "irregular_contours",
    "papillae",
    "psammoma_bodies",
}
_BLAND = {"benign_follicular_cells", "abundant_colloid", "macrofollicles", "low_cellularity"}


def check_ratio_applies(reading: NoduleFindings) -> str | None:
    raised = {name for name, state in reading.states.items() if state != "absent"}
    number = reading.category.number
    reads_benign = number is None and raised & _BLAND
    if reading.other_tumour:
        return OTHER_TUMOUR
    if reading.category.has_separate_diagnoses:
        return SEPARATE_DIAGNOSES
    if (number in (1, 2) or reads_benign) and not raised & _ATYPIA:
        return NO_ATYPIA
    if not reading.description and not reading.findings:
        return NO_DESCRIPTION
    return None if is_ptc_or_niftp_raised(reading) else NOT_RAISED


def is_ptc_or_niftp_raised(reading: NoduleFindings) -> bool:
    """Return whether PTC-type nuclear features are present, or the report names PTC or NIFTP."""
    present = {name for name, state in reading.states.items() if state == "present"}
    if reading.names_ptc or reading.has_nuclear_clearing or present & _SPECIFIC_NUCLEAR_FEATURES:
        return True
    return bool(present & _NONSPECIFIC_NUCLEAR_FEATURES) and not present & _OTHER_CAUSES_OF_ATYPIA


def check_niftp_possible(reading: NoduleFindings) -> str | None:
    """Return why the answer must not be NIFTP whatever the ratio is, or None if it may be."""
    molecular = interpret_result(reading.category.number, reading.molecular)
    if molecular and molecular.excludes_niftp:
        return (
            f"The molecular result ({', '.join(reading.molecular.variants)}) is not expected in "
            "NIFTP. That outweighs the description."
        )
    if reading.states.get("psammoma_bodies", "absent") != "absent" or reading.psammoma_elsewhere:
        return "Psammoma bodies, if they are there, rule out NIFTP whatever else is described."
    if reading.category.malignant:
        return (
            "The report says malignant (Bethesda VI), as none of the paper's 30 NIFTPs was. "
            "That outweighs its "
            "description."
        )
    return None


PREDICTION_KEY = "ptc_vs_niftp"
QUESTION = "Classic PTC or NIFTP?"
CONDITIONAL = (
    "It answers only: if this nodule is one of the two, which? NIFTP can be diagnosed only on "
    "the resected capsule."
)
_NO_WEIGHED_FINDINGS = (
    "The description neither affirms nor denies grooves, pseudoinclusions, papillae, sheets or "
    "microfollicles."
)
_BY_COUNTS = functools.partial(
    Prediction,
    key=PREDICTION_KEY,
    question=QUESTION,
    basis=Basis.LITERATURE,
    model="maleki-counts",
    model_digest=hashlib.sha256(repr(MALEKI_TABLES["counts"]).encode()).hexdigest(),
)


def assess(
    text: str | Text,
    *,
    corrections: Sequence[Correction] = (),
    model: TabularModel | str | os.PathLike | None = None,
    counterfactuals: bool = False,
) -> list[Assessment]:
    """Assess each nodule in the text of an FNA report.

    Parameters
    ----------
    text : str
        The report, of at most 500,000 characters.
    corrections : sequence of Correction, optional
        The user's `FindingCorrection`, `CategoryCorrection`, `MolecularCorrection` and
        `Excerpt` records, in order. A later one wins,
        and one whose `source` is another text's digest is ignored.
    model : TabularModel or path, optional
        A trained model or its file. Its prediction comes first.
    counterfactuals : bool, default False
        Give the `ptc_vs_niftp` prediction the fewest changes of findings that alter its answer.

    Returns
    -------
    list of Assessment
        One result for each nodule. Its `status` is "cannot_assess", with a `reason`, if the text
        does not describe a thyroid FNA.

    Raises
    ------
    InputError
        If `text` exceeds a limit, or `model` cannot be read.

    Examples
    --------
    >>> from thyroboard import reports
    >>> (assessment,) = reports.assess("Grooves but no pseudoinclusions.")
    >>> {finding.name: finding.state for finding in assessment.findings}
    {'grooves': 'present', 'pseudoinclusions': 'absent'}
    """
    typed = TypedText.from_argument(text)
    source, corrections = typed.formatted, typed.convert_corrections(corrections)
    if isinstance(model, str | os.PathLike):
        from thyroboard.estimators.serialization import load_model

        model = load_model(Path(model))
    report = parse_report(source.content)
    own = tuple(correction for correction in corrections if correction.source == source.digest)
    return [
        typed.restore_spans(analyze(source, report, reading, own, model, counterfactuals))
        for reading in read_nodules(report, own)
    ]


def analyze(
    source: Text,
    report: Report,
    reading: NoduleFindings,
    corrections: Sequence[Correction] = (),
    model: TabularModel | None = None,
    counterfactuals: bool = False,
) -> Assessment:
    number = reading.category.number
    numeral = get_category_facts(number)["numeral"] if number and not reading.rejection else None
    likelihood, prediction = (None, None) if reading.rejection else _predict_from_counts(reading)
    ratio = likelihood.ratio if likelihood else None
    if counterfactuals and prediction:
        prediction = prediction.model_copy(
            update={"counterfactuals": find_counterfactuals(reading)}
        )
    predictions = [prediction] if prediction else []
    if model and prediction:
        from thyroboard.reports.features import predict_with_model

        predictions.insert(0, predict_with_model(model, source, report, reading))
    molecular = interpret_result(number, reading.molecular)
    risk = molecular.post_test_risk if molecular else None
    is_molecular_report = report.kind is TextKind.MOLECULAR
    remarks = [
        *_describe_risk(number, molecular),
        reading.molecular.remark,
        reading.category.remark,
        describe_disagreement(number, reading.states, reading.other_tumour),
        describe_fuzzy_matches(report, reading),
        CONDITIONAL if any(prediction.answer for prediction in predictions) else None,
        describe_category_review(numeral) if numeral else None,
    ]
    return Assessment(
        sources=[source.name],
        modality="report",
        nodule=reading.title or None,
        status="cannot_assess" if reading.rejection else "assessed",
        reason=reading.rejection,
        generated=source.generated,
        settings={"digest": source.digest, "nodule": reading.key, "lexicon": report.lexicon.digest},
        corrections=tuple(c for c in corrections if getattr(c, "nodule", None) == reading.key),
        measurements={
            "bethesda": number,
            "word_count": sum(len(report.text[slice(*span)].split()) for span in reading.spans),
            "likelihood_ratio": ratio.value if ratio else None,
            "likelihood_ratio_low": ratio.low if ratio else None,
            "likelihood_ratio_high": ratio.high if ratio else None,
            "report_kind": (TextKind.MOLECULAR if is_molecular_report else TextKind.FNA).value,
            "side": reading.location.side and reading.location.side.value,
            "site": reading.location.level and reading.location.level.value,
            "molecular_assay": reading.molecular.assay and reading.molecular.assay.value,
            "molecular_result": reading.molecular.call and reading.molecular.call.value,
            "molecular_variants": list(reading.molecular.variants),
            "post_test_risk": risk.value if risk else None,
            "post_test_risk_low": risk.low if risk else None,
            "post_test_risk_high": risk.high if risk else None,
        },
        findings=reading.findings,
        predictions=predictions,
        agreement=[figure.brief for figure in list_category_figures(numeral)],
        remarks=list(filter(None, remarks)),
    )


def find_counterfactuals(reading: NoduleFindings) -> tuple[Counterfactual, ...]:
    return search_finding_edits(reading, WEIGHED, lambda one: _predict_from_counts(one)[1].answer)


def _describe_risk(
    number: int | None, molecular: MolecularInterpretation | None
) -> list[str | None]:
    """Return the remarks on risk and management, with any molecular result first."""
    if molecular is None:
        return [format_category_advice(number) if number else None]
    risk = f" Risk {molecular.risk_text}." if molecular.risk_text else ""
    remarks = [f"{molecular.title}.{risk} {molecular.explanation}".strip(), molecular.flag]
    if number and not molecular.risk_text:
        return [*remarks, format_category_advice(number, molecular.management)]
    category = f"{format_category_name(number)}. " if number else ""
    return [*remarks, molecular.management and f"{category}{molecular.management}"]


def describe_fuzzy_matches(report: Report, reading: NoduleFindings) -> str | None:
    """Return a remark that lists the words that were read as misspellings, if there are any."""
    pairs = dict.fromkeys(
        f"“{report.text[slice(*match.span)]}” as “{match.term}”" for match in reading.fuzzy_matches
    )
    return f"Read despite the spelling: {', '.join(pairs)}." if pairs else None


def _predict_from_counts(reading: NoduleFindings) -> tuple[LikelihoodRatio | None, Prediction]:
    reason, likelihood = check_ratio_applies(reading), compute_likelihood_ratio(reading.states)
    if likelihood and likelihood.ratio.value < 1:
        reason = reason or check_niftp_possible(reading)
    if reason or likelihood is None:
        return None, _BY_COUNTS(answer=None, reason=reason or _NO_WEIGHED_FINDINGS)
    return likelihood, _BY_COUNTS(answer=likelihood.answer, explanation=likelihood.explanation)
