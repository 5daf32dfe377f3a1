"""Read a date as a board states it: a calendar date, or an interval after the meeting."""

import datetime
import re
from contextlib import suppress

import pandas as pd

from thyroboard.nlp.dates import parse_typed_date

_INTERVAL = re.compile(r"(?:in )?(\d{1,3}) ?(d|w|m|y)(?:ays?|eeks?|ks?|o|onths?|ears?|rs?)?")
_UNITS = {"d": "days", "w": "weeks", "m": "months", "y": "years"}
_LAST_YEAR = 2099


def parse_date(text: str, start: datetime.date) -> datetime.date | None:
    """Return the date in `text`, or None if it is blank. An interval counts from `start`.

    Raises
    ------
    InputError
        If `text` is no date, or its order of day and month is ambiguous.
    """
    if interval := _INTERVAL.fullmatch(" ".join(text.casefold().split())):
        with suppress(ValueError, OverflowError):
            date = (start + pd.DateOffset(**{_UNITS[interval[2]]: int(interval[1])})).date()
            if date.year <= _LAST_YEAR:
                return date
    return parse_typed_date(text, example=f"{start}, or “6 weeks”")
