import datetime

import pytest

from thyroboard.errors import InputError
from thyroboard.nlp.dates import parse_typed_date


@pytest.mark.parametrize(
    "text", ["2024-02-29", " 2024-2-29 ", "2024/02/29", "29/02/2024", "29.2.2024", "29 Feb 2024"]
)
def test_usual_forms_are_read(text):
    assert parse_typed_date(text) == datetime.date(2024, 2, 29)


@pytest.mark.parametrize("text", ["2025-02-29", "2025-13-01", "1850-01-01", "2025-03", "soon"])
def test_an_invalid_date_is_refused(text):
    with pytest.raises(InputError, match="is not a date"):
        parse_typed_date(text)


def test_an_ambiguous_date_is_refused_with_both_readings():
    with pytest.raises(InputError, match=r"2025-0[34]-0[34] or 2025-0[34]-0[34]"):
        parse_typed_date("03/04/2025")
