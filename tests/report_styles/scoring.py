"""Score the three report readers on the reports in this directory."""

import tomllib
from collections import Counter, defaultdict
from pathlib import Path

from thyroboard import reports, ultrasound
from thyroboard.nlp.typed_text import TypedText
from thyroboard.resection.reading import read_report


def read_fna(text):
    return [
        {finding.name: finding.state for finding in assessment.findings} | assessment.measurements
        for assessment in reports.assess(text)
        if assessment.status == "assessed"
    ]


def read_resection(text):
    """Return the entries, with vascular invasion and margins as coarse as they are labelled."""
    entries = read_report(TypedText.from_argument(text).formatted.content).entries
    values = {key: reading.value for key, reading in entries.items()}
    if invasion := values.get("vascular_invasion"):
        values["vascular"] = "absent" if invasion == "absent" else "present"
    if margins := values.get("margins"):
        values["margins"] = margins.split()[0]
    return [values]


def read_radiology(text):
    assessments = ultrasound.assess_report(text)
    return [own.measurements for own in assessments if own.status == "assessed"]


READERS = {"fna": read_fna, "resection": read_resection, "radiology": read_radiology}


def iter_outcomes(expected_items, actual_items):
    """Yield "right", "unread" or "wrong" for each value that the key or the reader gives.

    With too many or too few specimens or nodules, every expected value is wrong.
    """
    if len(expected_items) != len(actual_items):
        value_count = sum(value != "not stated" for own in expected_items for value in own.values())
        yield from ["wrong" if actual_items else "unread"] * max(value_count, 1)
        return
    for expected, actual in zip(expected_items, actual_items, strict=True):
        for key, value in expected.items():
            if actual.get(key) is not None:
                yield "right" if actual[key] == value else "wrong"
            elif value != "not stated":
                yield "unread"


def load_reports(kind, split):
    path = Path(__file__).with_name(f"{kind}_{split}.toml")
    return tomllib.loads(path.read_text("utf-8"))["reports"]


def count_majority_matches(labelled_reports):
    """Return how many stated values equal the most common value of their key."""
    counts_by_key = defaultdict(Counter)
    for report in labelled_reports:
        for expected in report["expected"]:
            for key, value in expected.items():
                counts_by_key[key][value] += value != "not stated"
    return sum(max(counts.values()) for counts in counts_by_key.values())


def count_outcomes(kind, split):
    labelled_reports = load_reports(kind, split)
    counts = Counter({"right by majority class": count_majority_matches(labelled_reports)})
    for report in labelled_reports:
        outcomes = list(iter_outcomes(report["expected"], READERS[kind](report["text"])))
        counts.update(outcomes)
        counts.update({"reports": 1, "entirely right reports": int(set(outcomes) <= {"right"})})
    return counts


if __name__ == "__main__":
    for kind in READERS:
        for split in ("development", "held_out"):
            print(kind, split, dict(sorted(count_outcomes(kind, split).items())))
