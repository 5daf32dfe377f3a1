"""Encode descriptions as Maleki's 32 categories, for training and for a trained model."""

import functools
import re

import numpy as np
import pandas as pd
import snowballstemmer

from thyroboard.errors import InputError
from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.pipeline import Feature
from thyroboard.explain.shapley import check_applicability, predict_case
from thyroboard.nlp.lexicon import load_lexicon, normalize_word
from thyroboard.reports.analysis import MALEKI_TABLES, check_niftp_possible, check_ratio_applies
from thyroboard.reports.findings import NoduleFindings, read_nodules
from thyroboard.reports.parsing import Report, parse_report
from thyroboard.schema.assessment import Prediction
from thyroboard.schema.text import Text
from thyroboard.training.recipe import Tabulated

CATEGORIES: dict[str, dict[str, list[str]]] = MALEKI_TABLES["categories"]
_STOP_WORDS = {
    "the",
    "a",
    "an",
    "at",
    "to",
    "of",
    "and",
    "or",
    "in",
    "on",
    "with",
    "is",
    "are",
    "no",
    "not",
}


def describe_extractor(report_lexicon_digest: str, as_published: bool) -> str:
    if as_published:
        return "the paper's phrases, without negation"
    return f"lexicon {report_lexicon_digest[:16]}"


def encode_categories(
    report: Report, reading: NoduleFindings, as_published: bool
) -> dict[str, float]:
    """Flag the categories with a present finding, or if `as_published`, with any mention."""
    if as_published:
        stems = _compute_stems(" ".join(report.text[slice(*span)] for span in reading.spans))
        return {
            name: float(any(_phrase_stems(p) in stems for p in row["phrases"]))
            for name, row in CATEGORIES.items()
        }
    present = {finding.name: finding for finding in reading.findings if finding.state == "present"}
    values = {
        name: float(any(finding in present for finding in row["findings"]))
        for name, row in CATEGORIES.items()
    }
    return values | {
        "focal": float(any(finding.quantity == "focal" for finding in present.values()))
    }


def _compute_stems(text: str) -> str:
    normalized = normalize_word(re.sub(r"-\r?\n", "", text))
    words = [word for word in re.findall(r"\w+", normalized) if word not in _STOP_WORDS]
    return f" {' '.join(snowballstemmer.stemmer('porter').stemWords(words))} "


_phrase_stems = functools.cache(_compute_stems)


FEATURES = {
    name: Feature(name=name, title=name.replace("_", " ").capitalize()) for name in CATEGORIES
}


def build_table(texts: pd.Series, preset: str | None) -> Tabulated:
    lexicon, as_published = load_lexicon(), preset == "published"
    rows, reasons = [], []
    for text in texts:
        values, reason = {}, ""
        try:
            report = parse_report(text, lexicon)
            reading, *others = read_nodules(report)
        except InputError as error:
            reason = str(error)
        else:
            values = encode_categories(report, reading, as_published)
            if others:
                reason = "It reports on several nodules. Give each its own row."
            elif reading.rejection or not reading.description:
                reason = reading.rejection or "It has no microscopic description."
        rows.append(values)
        reasons.append(reason)
    table = pd.DataFrame(rows, columns=list(FEATURES), dtype=float)
    return Tabulated(table, reasons, describe_extractor(lexicon.digest, as_published))


def build_feature_row(model: TabularModel, report: Report, reading: NoduleFindings) -> np.ndarray:
    values = encode_categories(report, reading, model.card.preset == "published")
    return np.array([values.get(feature.name) for feature in model.card.features], float)


def predict_with_model(
    model: TabularModel, source: Text, report: Report, reading: NoduleFindings
) -> Prediction:
    card, row = model.card, build_feature_row(model, report, reading)
    about_niftp = "NIFTP" in card.classes
    extractor = describe_extractor(report.lexicon.digest, card.preset == "published")
    decline_reason = check_applicability(model, [source.generated], extractor)
    if card.modality != "report":
        decline_reason = "This model was not trained on reports."
    elif not decline_reason and about_niftp:
        decline_reason = check_ratio_applies(reading)
    if not decline_reason and not reading.findings:
        decline_reason = "The description mentions none of the findings that this model knows."
    if (
        not decline_reason
        and card.classes[model.predictor.pipeline.predict_probabilities(row[None]).argmax()]
        == "NIFTP"
    ):
        decline_reason = check_niftp_possible(reading)
    return predict_case(model, row, decline_reason)
