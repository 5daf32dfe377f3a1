"""Read a table of ratings in any of its three usual layouts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from thyroboard.agreement.categories import map_equivalent_spellings, order_categories
from thyroboard.agreement.matching import RatedCase
from thyroboard.errors import InputError
from thyroboard.io.files import MAX_CATEGORIES, MAX_READERS, check_count
from thyroboard.io.tables import as_words, find_column, format_list, is_missing, normalize_name

# Spreadsheet errors, such as #DIV/0!, and phrases for a missing rating.
_NOT_RATED = (
    r"(?i)#[a-z/0]+[!?]|err:\d+|pending|skipped|no (rating|answer|data)"
    r"|(not |un)(done|rated|read|scored|graded|assessed|reviewed|seen|performed|available)\.?"
)

Layout = Literal["wide", "long", "counts"]
Role = Literal["reader", "model", "truth", "case", "patient", "ignored"]
_USUAL_NAMES = {
    "case": (
        "case",
        "case id",
        "nodule",
        "nodule id",
        "id",
        "slide",
        "sample",
        "item",
        "image",
        "file",
        "subject",
    ),
    "patient": ("patient", "patient id", "patient number", "patient no", "patient name", "mrn"),
    "truth": (
        "truth",
        "ground truth",
        "reference",
        "reference standard",
        "gold standard",
        "gold",
        "final diagnosis",
        "outcome",
    ),
    "reader": (
        "reader",
        "rater",
        "observer",
        "reviewer",
        "pathologist",
        "radiologist",
        "expert",
        "reader id",
        "rater id",
    ),
    "rating": (
        "rating",
        "call",
        "answer",
        "score",
        "category",
        "diagnosis",
        "label",
        "grade",
        "value",
    ),
}
_NODULE_NAMES = ("nodule", "nodule id", "nodule number", "nodule no", "lesion", "lesion id")
_READER_LIKE = re.compile(r"reader|rater|observer|reviewer|logist|expert|\bdr\b")
_PANEL_SUMMARY = re.compile(r"\b(consensus|majority|adjudicat\w+|mean|median|average|agreement)\b")
_NOT_A_READER = re.compile(
    r"^(total|sum|n|age|sex|gender)$|\b(size|date|notes?|comments?|remarks?|conf|confidence"
    rf"|certainty|difficulty|quality|time|seconds|minutes|years?)\b|{_PANEL_SUMMARY.pattern}"
)
_MODEL_LIKE = re.compile(
    r"\b(a ?i|ml|dl|cad[xe]?|[cda]nn|svm|llm|(chat)?gpt|models?|algo(rithm)?s?|software|machine"
    r"|computer|classifier|network|(res|dense|efficient|mobile|thy|u) ?net|vgg|deep learning"
    r"|artificial|auto(mated|matic)?|predict(ed|ions?)?|pred|thyroboard|koios|s detect)\d*\b"
)
_TRUTH_LIKE = re.compile(
    r"\b(histo\w*|patholog(y|ic|ical)|truth|gold|reference|surgery|surgical|outcome|final)\b"
)
_DOUBTFUL = re.compile(
    r"\b(cm|mm|diagnosis|dx|result|panel|overall|original|site|side|cent(er|re)|batch|group)\b"
)


SIMULATED_READER_PREFIX = "Simulated reader "  # of the columns of a generated panel


@dataclass(frozen=True, eq=False)
class Ratings:
    """A panel's ratings, coded as indices into `categories`, with -1 for a missing rating."""

    layout: Layout
    cases: tuple[str, ...]  # unique names for display
    identifiers: tuple[RatedCase, ...]
    patients: np.ndarray
    categories: tuple[str, ...]  # of two, the second is the positive one
    graded: bool
    votes: np.ndarray  # (case, category)
    readers: tuple[str, ...]  # none for vote counts
    calls: np.ndarray  # (case, reader)
    truth: np.ndarray | None
    notices: tuple[str, ...] = ()
    roles: dict[str, str] = field(default_factory=dict)  # of each column of the table


def read_ratings(
    table: pd.DataFrame,
    layout: Layout | None = None,
    truth: str | None = None,
    positive: str | None = None,
    roles: Mapping[str, Role] | None = None,
) -> Ratings:
    """Parse `table`. `roles` sets the role of columns by name; the others' roles are inferred.

    Raises `InputError` if the role of a column is doubtful.
    """
    table = _normalize_orientation(table)
    table = table.mask(table.apply(lambda cells: cells.str.fullmatch(_NOT_RATED)), "")
    roles, long_readers = {**(roles or {}), truth or "": "truth"}, _list_long_readers(table)
    reader_roles: dict[str, str] = {
        reader: role
        for name, role in roles.items()
        if name not in table and (reader := long_readers.pop(name.casefold(), None))
    }
    given: dict[str, str] = {
        column: role
        for name, role in roles.items()
        if name.casefold() not in map(str.casefold, reader_roles)
        and (column := find_column(table, name))
    }
    unassigned = table.drop(columns=list(given))
    columns = {role: find_column(unassigned, None, names) for role, names in _USUAL_NAMES.items()}
    nodule = find_column(unassigned, None, _NODULE_NAMES)
    if nodule and nodule != columns["case"] and "case" not in given.values():
        # Beside a column of nodules, a case is a patient.
        if columns["case"] and columns["patient"]:
            given[columns["case"]] = "ignored"
        columns |= {"patient": columns["patient"] or columns["case"], "case": nodule}
    if truth == "":
        given |= {name: "ignored" for name in [columns["truth"]] if name}
        columns["truth"] = None
    for role in ("case", "patient", "truth"):
        if len(names := [name for name in given if given[name] == role]) > 1:
            raise InputError(f"Only one column can be the {role}, not {format_list(names)}.")
        if names:
            given |= {name: "ignored" for name in [columns[role]] if name}
            columns[role] = names[0]
    column_roles = dict.fromkeys(table, "ignored")
    table = table.drop(columns=[name for name in given if given[name] == "ignored"])
    rest = [name for name in table if name not in columns.values()]
    cases = columns["case"] or columns["patient"]
    if (
        columns["reader"]
        and not columns["rating"]
        and len(rest) == 1
        and cases
        and not table[cases].is_unique
    ):
        columns["rating"] = rest[0]
    is_long = bool(columns["reader"] and columns["rating"]) if layout is None else layout == "long"
    if is_long:
        case_table, reader_table, notices = _from_long(table, columns)
        reader_roles |= _infer_long_roles([n for n in reader_table if n not in reader_roles])
        for name in reader_table.columns.intersection(list(reader_roles)):
            if reader_roles[name] == "truth":
                case_table["truth"] = reader_table[name].to_numpy()
            if reader_roles[name] not in ("reader", "model"):
                reader_table = reader_table.drop(columns=name)
        column_roles |= reader_roles
    else:
        columns |= {"reader": None, "rating": None}
        readers = _find_reader_columns(table, columns, given, layout)
        case_table, reader_table, notices = _from_wide(table, columns, readers)
    layout = layout or (
        "long" if is_long else "counts" if _is_count_table(reader_table) else "wide"
    )
    if not is_long:
        column_roles |= dict.fromkeys(reader_table, "votes" if layout == "counts" else "reader")
    column_roles |= {name: role for role, name in columns.items() if name}
    column_roles |= {name: role for name, role in given.items() if role == "model"}
    if len(models := [name for name, role in column_roles.items() if role == "model"]) > 1:
        raise InputError(f"Only one column can be the model, not {format_list(models)}.")
    if ignored := [name for name, role in column_roles.items() if role == "ignored"]:
        notices.append(f"Not taken for readers: {format_list(ignored)}.")
    if reader_table.shape[1] < 2:
        raise InputError(
            f"Agreement needs at least two readers, and this table has {reader_table.shape[1]}."
        )
    check_count(reader_table.shape[1], MAX_READERS, "readers")

    raw_values = (
        reader_table.columns.to_numpy() if layout == "counts" else reader_table.to_numpy().ravel()
    )
    words = as_words(pd.Series([*raw_values, *case_table["truth"]], dtype=str))
    words = words.map(map_equivalent_spellings(set(words)))
    categories, graded = order_categories(set(words) - {""})
    check_count(
        len(categories), MAX_CATEGORIES, f"different ratings ({format_list(categories, 4)})"
    )
    if positive:
        if len(categories) != 2 or positive.casefold() not in map(str.casefold, categories):
            raise InputError(
                f"“{positive}” is not one of two categories. They are: {format_list(categories)}."
            )
        categories = tuple(
            sorted(categories, key=lambda name: name.casefold() == positive.casefold())
        )
    codes, truths = np.split(pd.Index(categories).get_indexer(words), [len(raw_values)])
    if layout == "counts":
        votes, calls = (
            _parse_integers(reader_table) @ np.eye(len(categories), dtype=int)[codes],
            np.empty((len(reader_table), 0), int),
        )
    else:
        calls = codes.reshape(reader_table.shape)
        votes = (calls[..., None] == np.arange(len(categories))).sum(axis=1)

    rated = votes.sum(axis=1) >= 2
    if rated.sum() < 2:
        raise InputError(
            "Agreement needs at least two cases that two readers have both rated, and this table "
            f"has {rated.sum()}."
        )
    if not rated.all():
        notices.append(f"{(~rated).sum():,} cases with fewer than two ratings are left out.")
    patients = case_table["patient"]
    patient_ids = patients.mask(patients == "", "case " + case_table["case"]).str.casefold()
    return Ratings(
        layout,
        tuple(case_table["case"][rated]),
        tuple(map(RatedCase, patients[rated], case_table["typed_case"][rated], strict=True)),
        pd.factorize(patient_ids)[0][rated],
        categories,
        graded,
        votes[rated],
        () if layout == "counts" else tuple(reader_table.columns),
        calls[rated],
        truths[rated] if (truths >= 0).any() else None,
        tuple(notices),
        column_roles,
    )


def list_columns(table: pd.DataFrame) -> list[str]:
    """Return the names that can be given a role: the columns, and a long table's readers."""
    table = _normalize_orientation(table)
    return list(dict.fromkeys([*table, *_list_long_readers(table).values()]))


def _list_long_readers(table: pd.DataFrame) -> dict[str, str]:
    """Return the readers of a table with a row for each rating, by their case-folded names."""
    column = find_column(table, None, _USUAL_NAMES["reader"])
    names = as_words(table[column]).unique() if column else []
    return {name.casefold(): name for name in names if name}


def _infer_long_roles(readers: list[str]) -> dict[str, str]:
    """Return the roles of those `readers` of a long table that are not people."""
    roles = {}
    for name in readers:
        title = _normalize_title(name)
        if _PANEL_SUMMARY.search(title):
            roles[name] = "ignored"
        elif _MODEL_LIKE.search(title) or (
            _TRUTH_LIKE.search(title) and not _READER_LIKE.search(title)
        ):
            raise _build_doubtful_role_error(name)
    return roles


def _normalize_title(name: str) -> str:
    return normalize_name(re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", name))


def _build_doubtful_role_error(name: str) -> InputError:
    return InputError(
        f"“{name}” may not be a reader. Set its role under Columns on the page, or name it with "
        "--reader, --truth, --model or --ignore."
    )


def describe_roles(roles: Mapping[str, str]) -> str:
    """List the columns by role, as in "Case: id. Reader: A, B."."""
    return " ".join(
        f"{role.capitalize()}: {', '.join(name for name in roles if roles[name] == role)}."
        for role in dict.fromkeys(roles.values())
    )


def _normalize_orientation(table: pd.DataFrame) -> pd.DataFrame:
    """Drop any row of totals, and transpose a table that has one row for each reader."""
    table = table[~table.iloc[:, 0].str.casefold().isin(["total", "totals", "sum"])]
    first, heading = table.iloc[:, 0], normalize_name(str(table.columns[0]))
    if set(first.str.casefold()) == set(table.columns[1:].str.casefold()) - {"total"}:
        raise InputError(
            "This is a cross-table of two readers. Give a row a case and a column a reader."
        )
    if heading in _USUAL_NAMES["reader"] and first.is_unique and table.shape[1] > 3:
        transposed = table.set_index(table.columns[0]).T
        return transposed.rename_axis(index="case", columns=None).reset_index()
    return table


def _extract_case_columns(table: pd.DataFrame, columns: dict[str, str | None]) -> pd.DataFrame:
    names = {role: columns[role] for role in ("case", "patient", "truth")}
    cells = {role: table[name] if name else "" for role, name in names.items()}
    case_table = pd.DataFrame(cells | {"typed_case": cells["case"]}, table.index)
    # Nodules are often numbered within each patient.
    if (
        columns["case"]
        and columns["patient"]
        and case_table.groupby("case")["patient"].nunique().max() > 1
    ):
        case_table["case"] = case_table["patient"] + " / " + case_table["case"]
    return case_table if columns["case"] else case_table.assign(case=case_table["patient"])


def _from_long(
    table: pd.DataFrame, columns: dict[str, str | None]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    if not (columns["reader"] and columns["rating"] and (columns["case"] or columns["patient"])):
        raise InputError(
            "With a row a rating, the table needs the columns case, reader and rating."
        )
    rows = _extract_case_columns(table, columns).assign(
        reader=as_words(table[columns["reader"]]), rating=as_words(table[columns["rating"]])
    )
    rows = rows[rows["rating"] != ""].drop_duplicates(["case", "reader", "rating"])
    if (is_unnamed := (rows["case"] == "") | (rows["reader"] == "")).any():
        raise InputError(f"Row {is_unnamed.idxmax()} has a rating, but no case or no reader.")
    if (is_duplicate := rows.duplicated(["case", "reader"])).any():
        raise InputError(
            f"Row {is_duplicate.idxmax()} gives a second, different rating by the same reader of "
            "the same case."
        )
    check_count(rows["reader"].nunique(), MAX_READERS, "readers")
    case_table = rows.groupby("case", sort=False)[["patient", "truth", "typed_case"]].max()
    reader_table = rows.pivot(index="case", columns="reader", values="rating")
    return case_table.reset_index(), reader_table.loc[case_table.index].fillna(""), []


def _from_wide(
    table: pd.DataFrame, columns: dict[str, str | None], readers: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    case_table, notices = _extract_case_columns(table, columns), []
    if columns["case"]:  # with only a patient column, equal rows may be different nodules
        is_copy = pd.concat([case_table, table[readers]], axis=1, ignore_index=True).duplicated()
        is_copy &= case_table["case"] != ""
        if is_copy.any():
            rows = format_list(table.index[is_copy])
            notices.append(f"Rows that duplicate an earlier row are left out: {rows}.")
        table, case_table = table[~is_copy], case_table[~is_copy]
        repeated_cases = case_table["case"][case_table["case"].duplicated()]
        if names := sorted(set(repeated_cases) - {""}):
            notices.append(
                f"Each row counts as a case, although these cases have several different rows: "
                f"{format_list(names)}."
            )
    repeated = (case_table["case"] == "") | case_table["case"].duplicated(keep=False)
    case_table["case"] = case_table["case"].mask(
        repeated, (case_table["case"] + " row " + table.index.astype(str)).str.strip()
    )
    return case_table, table[readers], notices


def _find_reader_columns(
    table: pd.DataFrame,
    columns: dict[str, str | None],
    given: Mapping[str, str],
    layout: Layout | None,
) -> list[str]:
    """Return the readers' columns of a wide table, and add an inferred case or truth to `columns`.

    Raises `InputError` if a column that is not in `given` may or may not be a reader.
    """
    titles = {name: _normalize_title(name) for name in table}
    reader_like = {name for name in table if _READER_LIKE.search(titles[name])}
    first = table.columns[0]
    is_identifier = table[first].is_unique and first not in reader_like and first not in given
    if not columns["case"] and not columns["patient"] and is_identifier and len(titles) > 2:
        columns["case"] = first
    names = [
        name
        for name in table
        if name not in columns.values()
        and not is_missing(table[name]).all()
        and (name in given or not _NOT_A_READER.search(titles[name]))
    ]
    if layout == "counts" or (names and _is_count_table(table[names])):
        return names

    words = {name: set(as_words(table[name]).str.casefold()) - {""} for name in names}
    spelling = map_equivalent_spellings(set().union(*words.values()))
    values = {name: {spelling[word] for word in own} for name, own in words.items()}
    shared = {
        name: own & set().union(*(values[other] for other in names if other != name))
        for name, own in values.items()
    }
    # A reader's ratings are mostly ones that some other reader uses too.
    outliers = [n for n in names if n not in given and len(shared[n]) < len(values[n]) / 2]
    if len(outliers) < len(names) - 1:
        names = [name for name in names if name not in outliers]
    inferred = [name for name in names if name not in given]
    truths = [n for n in inferred if n not in reader_like and _TRUTH_LIKE.search(titles[n])]
    if len(truths) == 1 and not columns["truth"] and shared[truths[0]] == values[truths[0]]:
        columns["truth"] = truths[0]
        names.remove(truths[0])
        inferred.remove(truths[0])
    # Names such as "A" and "R1" are a naming pattern too.
    reader_like |= {name for name in names if re.fullmatch(r"[a-z]|[a-z]{0,4} ?\d+", titles[name])}
    has_naming_pattern = len(reader_like.intersection(names)) >= 2
    prefixes = tuple(f"{titles[name]} " for name in names if len(titles[name]) > 1)  # no initials
    for name in inferred:
        extends_reader = titles[name].startswith(prefixes)
        is_unusual = has_naming_pattern or name in truths or _DOUBTFUL.search(titles[name])
        is_model_like = _MODEL_LIKE.search(titles[name])
        if extends_reader or is_model_like or (is_unusual and name not in reader_like):
            raise _build_doubtful_role_error(name)
    return names


def _is_count_table(reader_table: pd.DataFrame) -> bool:
    """Return whether the columns are vote counts, whose row totals are nearly constant."""
    numbers = reader_table.replace("", "0").apply(pd.to_numeric, errors="coerce")
    if numbers.isna().any(axis=None) or any(
        _READER_LIKE.search(normalize_name(name)) for name in reader_table
    ):
        return False
    totals = numbers.sum(axis=1)
    return bool(totals.min() >= 2 and totals.var() < 0.5 * numbers.var().sum())


def _parse_integers(reader_table: pd.DataFrame) -> np.ndarray:
    for name, cells in reader_table.items():
        if (bad := ~cells.str.fullmatch(r"(\d{1,6}([.,]0+)?)?")).any():
            raise InputError(
                f"Row {bad.idxmax()} has “{cells[bad.idxmax()]}” under “{name}”, which is no "
                "count of votes."
            )
    return reader_table.replace(r"[.,]0+$", "", regex=True).replace("", "0").to_numpy(int)
