"""Give a tabular model new cases: a typed row, or a table without diagnoses."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from thyroboard.errors import InputError
from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.pipeline import OTHER, Feature, encode_rows
from thyroboard.estimators.serialization import AnyModel
from thyroboard.explain.counterfactuals import describe_feature_edits, search_feature_edits
from thyroboard.explain.shapley import check_applicability, predict_case
from thyroboard.io.files import MAX_TRAINING_CASES, check_count, read_file
from thyroboard.io.tables import (
    as_words,
    convert_column_types,
    find_column,
    format_list,
    is_missing,
    normalize_name,
    read_table,
)
from thyroboard.registry import find_model
from thyroboard.schema.assessment import Assessment, Counterfactual, Prediction
from thyroboard.training.cohort import USUAL_NAMES
from thyroboard.ultrasound import analysis as ultrasound_analysis

_NUMBER_AND_UNIT = re.compile(r"[<>≤≥=+−\-\s]*[.,]?\d[\d.,'\s]*(?:[eE][+-]?\d+)?\s?%?(\D.*)?")
_LENGTH_UNITS = {"mm", "cm"}


class NewCase(NamedTuple):
    name: str
    row: np.ndarray  # encoded by the model's features, with NaN where a value is unknown
    decline_reason: str | None = None
    remarks: tuple[str, ...] = ()
    is_generated: bool = False


def predict(
    model: TabularModel | str | os.PathLike,
    table: pd.DataFrame | str | os.PathLike,
    *,
    counterfactuals: bool = False,
) -> list[Assessment]:
    """Give an explained prediction for each row of a table. It needs no diagnosis column.

    Parameters
    ----------
    model : TabularModel, name or path
        A model that was trained on a table or on measured features.
    table : pandas.DataFrame or path
        The cases, or a CSV, TSV or xlsx file of them, with a column for each feature that the
        model uses. An empty cell is an unknown value.
    counterfactuals : bool, default False
        Also search for the smallest change of each row that gives another answer.

    Returns
    -------
    list of Assessment
        One for each row, with one prediction. Its `status` is "cannot_assess", with a `reason`,
        if the model declines the row.

    Raises
    ------
    InputError
        If `model` is not tabular, a file cannot be read, a column is missing, or a cell that
        should hold a number does not.
    """
    model = require_tabular_model(model if isinstance(model, TabularModel) else find_model(model))
    if isinstance(table, pd.DataFrame):
        content = table.to_csv(index=False).encode()
    else:
        content = read_file(Path(table))
    cases, failures = read_new_cases(model, content)
    for name, reason in failures.items():
        raise InputError(f"{name}: {reason}")
    return [assess_new_case(model, case, counterfactuals=counterfactuals) for case in cases]


def require_tabular_model(model: AnyModel) -> TabularModel:
    if not isinstance(model, TabularModel):
        raise InputError(
            "This model reads images, not a table. "
            f"Use `thyroboard {model.card.modality} IMAGE --model MODEL`."
        )
    return model


def read_new_cases(model: TabularModel, content: bytes) -> tuple[list[NewCase], dict[str, str]]:
    """Return the cases in a table file, and the reason why each other row cannot be read."""
    table, features = read_table(content), model.card.features
    check_count(len(table), MAX_TRAINING_CASES, "rows in this table")
    columns = _match_columns(model, table)
    cells = pd.DataFrame({name: table[column] for name, column in columns.items()})
    names = _build_row_names(model, table)
    present = [feature for feature in features if feature.name in cells]
    failures: dict[int, str] = {}
    remarks: dict[int, list[str]] = {}
    for feature in present:
        for number, text, is_failure in _check_cells(feature, cells[feature.name]):
            if is_failure:
                failures.setdefault(number, text)
            else:
                remarks.setdefault(number, []).append(text)
    cells = cells.drop(index=list(failures))
    rows = encode_rows(_convert_cells(cells, features), features)

    def read_optional_column(role: str) -> pd.Series:
        column = find_column(table, None, USUAL_NAMES[role])
        return table[column] if column else pd.Series("", table.index)

    extractors = read_optional_column("measured_by").replace("", model.feature_extractor)
    is_generated = read_optional_column("generated").str.casefold().isin(["true", "yes", "1"])
    cases = [
        NewCase(
            names[number],
            row,
            check_applicability(model, [is_generated[number]], extractors[number]),
            tuple(remarks.get(number, ())),
            bool(is_generated[number]),
        )
        for number, row in zip(cells.index, rows, strict=True)
    ]
    return cases, {names[number]: reason for number, reason in sorted(failures.items())}


def assess_new_case(
    model: TabularModel, case: NewCase, *, counterfactuals: bool = False
) -> Assessment:
    prediction = predict_new_case(model, case)
    if counterfactuals and prediction.answer:
        found = find_row_counterfactuals(model, case.row)
        prediction = prediction.model_copy(update={"counterfactuals": found})
    measurements: dict[str, float | str | None] = {}
    for feature, value in zip(model.card.features, case.row.tolist(), strict=True):
        known = feature.format_value(value) if feature.categories else value
        measurements[feature.name] = None if np.isnan(value) else known
    return Assessment(
        sources=[case.name],
        modality=model.card.modality,
        status="assessed" if prediction.answer else "cannot_assess",
        reason=None if prediction.answer else prediction.reason,
        generated=case.is_generated,
        measurements=measurements,
        predictions=[prediction],
    )


def predict_new_case(model: TabularModel, case: NewCase) -> Prediction:
    """Predict `case`, with a caveat for each value that is unknown or out of the training range."""
    prediction = predict_case(model, case.row, case.decline_reason)
    if ultrasound_analysis.is_companion(model):
        prediction = ultrasound_analysis.band_companion_prediction(prediction)
    if prediction.answer is None:
        return prediction
    caveats = [prediction.reason, *case.remarks, *_list_value_caveats(model, case.row)]
    return prediction.model_copy(update={"reason": " ".join(filter(None, caveats)) or None})


def find_row_counterfactuals(model: TabularModel, row: np.ndarray) -> tuple[Counterfactual, ...]:
    name_answers = None
    if ultrasound_analysis.is_companion(model):
        name_answers = ultrasound_analysis.name_companion_bands
    return describe_feature_edits(model, row, search_feature_edits(model, row, name_answers))


def build_prediction_table(assessments: Sequence[Assessment]) -> pd.DataFrame:
    """Return a row for each assessment, with its answer, probabilities, caveats and SHAP values."""
    rows = []
    for assessment in assessments:
        (prediction,) = assessment.predictions
        probabilities = (prediction.probabilities or {}).items()
        shap = prediction.explanation.contributions.items() if prediction.explanation else ()
        rows.append(
            {"case": assessment.sources[0], "answer": prediction.answer}
            | {f"probability of {name}": value for name, value in probabilities}
            | {"reason": prediction.reason, "basis": prediction.basis.value}
            | {f"SHAP of {name}": value for name, value in shap}
            | {"notice": assessment.notice}
        )
    return pd.DataFrame(rows)


def _list_value_caveats(model: TabularModel, row: np.ndarray) -> list[str]:
    unknown_titles, caveats = [], []
    for index in model.predictor.pipeline.used:
        feature, observed = model.card.features[index], model.results.rows[:, index]
        low, high = np.nanmin(observed), np.nanmax(observed)
        if np.isnan(row[index]):
            unknown_titles.append(feature.title)
        elif not feature.categories and not low <= row[index] <= high:
            caveats.append(
                f"“{feature.title}” is {feature.format_value(row[index])}, outside the training "
                f"range of {feature.format_value(low)} to {feature.format_value(high)}."
            )
    if unknown_titles:
        caveats.append(f"Unknown, and so taken as typical: {format_list(unknown_titles, 6)}.")
    return caveats


def _match_columns(model: TabularModel, table: pd.DataFrame) -> dict[str, str]:
    """Return the table's column for each feature that the model uses, by the feature's name."""
    columns, missing_names = {}, []
    for index, feature in enumerate(model.card.features):
        column = feature.name if feature.name in table else None
        if column := column or find_column(table, None, [feature.name, feature.title]):
            columns[feature.name] = column
        elif index in model.predictor.pipeline.used:
            missing_names.append(feature.name)
    if missing_names:
        raise InputError(
            f"The model needs columns that this table lacks: {format_list(missing_names)}. "
            "Add each one, and leave its cells empty where the value is unknown."
        )
    return columns


def _build_row_names(model: TabularModel, table: pd.DataFrame) -> dict[int, str]:
    """Name each row by its number in the file, after its patient if the table has that column."""
    usual_names = [*filter(None, [model.card.columns.get("patient")]), *USUAL_NAMES["patient"]]
    column = find_column(table, None, usual_names)
    patients = table[column] if column else pd.Series("", table.index)
    is_repeated = patients.duplicated(keep=False)
    names = {}
    for number, patient in patients.items():
        if patient and not is_repeated[number]:
            names[number] = patient
        else:
            names[number] = f"{patient}, row {number}" if patient else f"row {number}"
    return names


def _normalize_categories(feature: Feature, cells: pd.Series) -> pd.Series:
    """Normalize `cells` as in training. A dash is a gap, unless it is one of the categories."""
    is_category = cells.str.casefold().isin([name.casefold() for name in feature.categories])
    return as_words(cells).mask(is_category, cells)


def _check_cells(feature: Feature, cells: pd.Series) -> Iterator[tuple[int, str, bool]]:
    """Yield the row number and a message for each doubtful cell, and whether it is unusable."""
    if feature.categories:
        known = {"", *(name.casefold() for name in feature.categories)}
        for number, word in _normalize_categories(feature, cells).items():
            if word.casefold() not in known:
                treatment = "a rare value" if OTHER in feature.categories else "unknown"
                text = f"The model has not seen “{word}” for “{feature.title}”"
                yield number, f"{text}, so it counts as {treatment}.", False
        return
    stated_units = set(normalize_name(f"{feature.name} {feature.unit}").split())
    for number, cell in cells[~is_missing(cells)].items():
        text = f"The column “{feature.name}” has “{cell}”"
        if not (match := _NUMBER_AND_UNIT.fullmatch(cell)):
            yield number, f"{text}. Write a number there, or leave it empty.", True
        elif (unit := (match[1] or "").strip().casefold()) and unit not in stated_units:
            if unit in _LENGTH_UNITS and stated_units & _LENGTH_UNITS:
                yield number, f"{text}. Convert it to the column's unit.", True
            else:
                yield number, f"{text}, whose unit is taken to be the training table's.", False


def _convert_cells(cells: pd.DataFrame, features: Sequence[Feature]) -> pd.DataFrame:
    """Return a column of words or of floats for every feature, empty where `cells` has none."""
    cells = cells.reindex(columns=[feature.name for feature in features], fill_value="").astype(str)
    numbers = convert_column_types(cells[[f.name for f in features if not f.categories]])
    columns = {}
    for feature in features:
        if feature.categories:
            columns[feature.name] = _normalize_categories(feature, cells[feature.name])
        elif numbers[feature.name].dtype.kind == "f":
            columns[feature.name] = numbers[feature.name]
        elif is_missing(cells[feature.name]).all():
            columns[feature.name] = pd.Series(np.nan, cells.index)
        else:
            raise InputError(
                f"The column “{feature.name}” must hold numbers, all with one unit or with none."
            )
    return pd.DataFrame(columns)
