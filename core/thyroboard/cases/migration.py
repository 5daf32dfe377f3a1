"""Upgrade a stored case to the current format. It runs whenever an older case is read."""

import datetime
from collections.abc import Iterable
from typing import Any

from thyroboard.modality import MODALITIES, get_modality
from thyroboard.nlp.dates import find_study_date
from thyroboard.schema.assessment import Assessment


def migrate_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of a format 1 case in format 2. No stored value changes.

    Each result gains the observations in its stored assessment, and the date that its text states.

    Raises
    ------
    ValueError
        If `stored` does not have the structure of format 1.
    """
    try:
        nodules = {
            key: nodule | {"results": {k: _migrate_result(r) for k, r in nodule["results"].items()}}
            for key, nodule in stored["nodules"].items()
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"The case is not in format 1: {type(error).__name__}.") from error
    return stored | {"format": 2, "nodules": nodules}


def migrate_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of a format 2 case in format 3. Its one decision becomes an undated one."""
    upgraded = stored | {"format": 3}
    if text := upgraded.pop("decision", ""):
        upgraded["decisions"] = {"undated": {"text": text}}
    return upgraded


def read_stated_date(texts: Iterable[str]) -> datetime.date | None:
    """Return the first unambiguous study date in `texts`."""
    mentions = filter(None, map(find_study_date, texts))
    return next((mention.date for mention in mentions if mention.date), None)


def _migrate_result(result: dict[str, Any]) -> dict[str, Any]:
    study = result["study"]
    added: dict[str, Any] = {"study_date": read_stated_date(t["content"] for t in study["texts"])}
    if study["assessment"] and result["kind"] in MODALITIES:
        assessment = Assessment.model_validate(study["assessment"])
        added["observations"] = get_modality(result["kind"]).extract_observations(assessment)
    return result | added
