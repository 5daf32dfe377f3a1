"""Query the library's indexes without opening a case: the list and readers' calls."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from thyroboard.cases.database import SEPARATOR, normalize_search_text, open_transaction
from thyroboard.cases.schema import Kind

_COLUMNS = "id, label, date, generated, categories, diagnoses, decided"


class CaseListing(NamedTuple):
    id: str
    label: str
    date: str
    generated: bool
    categories: list[str]
    diagnoses: list[str]
    decided: bool


@dataclass(frozen=True)
class Query:
    words: str = ""  # each must be in the label, date, notes, decisions, categories or diagnoses
    since: datetime.date | None = None
    until: datetime.date | None = None
    category: str | None = None
    diagnosis: str | None = None


def search_cases(query: Query, max_count: int = -1, skip: int = 0) -> tuple[list[CaseListing], int]:
    """Return a page of matches, newest first with examples last, and the total match count."""
    tests = [("instr(words, ?)", word) for word in normalize_search_text(query.words).split()[:50]]
    tests += [("date >= ?", f"{query.since}")] * bool(query.since)
    tests += [("date <= ?", f"{query.until}")] * bool(query.until)
    for column, requested in (("categories", query.category), ("diagnoses", query.diagnosis)):
        tests += [(f"instr({column}, ?)", f"{SEPARATOR}{requested}{SEPARATOR}")] * bool(requested)
    where, values = " AND ".join(["1", *(test for test, _ in tests)]), [value for _, value in tests]
    with open_transaction() as database:
        rows = database.execute(
            f"SELECT {_COLUMNS} FROM cases WHERE {where} "
            "ORDER BY generated, date DESC, iif(generated, rowid, -rowid) LIMIT ? OFFSET ?",
            (*values, max_count, skip),
        ).fetchall()
        (count,) = database.execute(f"SELECT count(*) FROM cases WHERE {where}", values).fetchone()
    return list(map(_parse_listing, rows)), count


def list_filter_values(column: Literal["categories", "diagnoses"]) -> list[str]:
    with open_transaction() as database:
        cells = database.execute(f"SELECT DISTINCT {column} FROM cases").fetchall()
    return sorted(
        {item for (cell,) in cells for item in _split_items(cell)}, key=normalize_search_text
    )


def list_cases(case_ids: Sequence[str]) -> list[CaseListing]:
    """Return the listings of those `case_ids` that exist, in the given order."""
    query = f"SELECT {_COLUMNS} FROM cases WHERE id = ?"
    with open_transaction() as database:
        rows = [database.execute(query, (case_id,)).fetchone() for case_id in case_ids]
    return [_parse_listing(row) for row in rows if row]


def _parse_listing(row: tuple) -> CaseListing:
    key, label, date, generated, categories, diagnoses, decided = row
    return CaseListing(
        key,
        label,
        date,
        bool(generated),
        _split_items(categories),
        _split_items(diagnoses),
        bool(decided),
    )


def _split_items(cell: str) -> list[str]:
    return list(filter(None, cell.split(SEPARATOR)))


SOFTWARE = "Thyroboard"


def build_ratings_table(kind: Kind) -> pd.DataFrame:
    """Return a table with a row for each nodule and a column for each reader, the software last.

    Generated cases are included only while no patient has a call.
    """
    with open_transaction() as database:
        calls = pd.read_sql(
            "SELECT case_id AS patient, case_id || '/' || nodule AS 'case', reader, call, "
            "software, generated FROM calls JOIN cases ON id = case_id WHERE kind = ?",
            database,
            params=[kind],
        )
    calls = calls[calls["generated"] == calls["generated"].min()]
    nodule = ["case", "patient"]
    table = calls.pivot(index=nodule, columns="reader", values="call").add_prefix("Reader ")
    return table.assign(**{SOFTWARE: calls.groupby(nodule)["software"].first()}).reset_index()
