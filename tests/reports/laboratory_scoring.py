"""The reader against `keys/laboratories.toml`. Run as a module, it prints each batch's figures."""

import tomllib
from collections import Counter
from pathlib import Path

from thyroboard import reports
from thyroboard.reports.analysis import WEIGHED

SIGNS = {"present": "+", "absent": "-", "uncertain": "?"}
KEY_PATH = Path(__file__).with_name("keys") / "laboratories.toml"
REPORTS = tomllib.loads(KEY_PATH.read_text("utf-8"))["reports"]


def normalize_entry(entry):
    return entry if entry.startswith("!") else " ".join(sorted(entry.split(), key=get_sort_key))


def get_sort_key(token):
    return not token.isdigit(), token


def get_expected_entries(report):
    return sorted(map(normalize_entry, report["expected"]))


def get_actual_entries(report):
    """Return the reader's results in the notation of the key."""
    entries = []
    for assessment in reports.assess(report["text"]):
        if assessment.reason:
            matching = (e for e in report["expected"] if e[0] == "!" and e[1:] in assessment.reason)
            entries.append(next(matching, f"!{assessment.reason}"))
            continue
        tokens = [str(assessment.measurements["bethesda"] or 0)]
        tokens += [SIGNS[f.state] + f.name for f in assessment.findings if f.name in WEIGHED]
        if assessment.measurements["likelihood_ratio"]:
            tokens.append("ratio")
        entries.append(normalize_entry(" ".join(tokens)))
    return sorted(entries)


def count_categories(entries):
    return Counter(entry[0] for entry in entries if entry[0] not in "!0")


if __name__ == "__main__":
    for batch in sorted({report["batch"] for report in REPORTS}):
        counts = Counter()
        for report in (report for report in REPORTS if report["batch"] == batch):
            expected, actual = get_expected_entries(report), get_actual_entries(report)
            counts["reports"] += 1
            counts["fully correct"] += expected == actual
            counts["wrong category"] += bool(count_categories(actual) - count_categories(expected))
            counts["missed category"] += bool(count_categories(expected) - count_categories(actual))
            counts["specimens merged"] += len(actual) < len(expected)
            if expected != actual:
                print(f"{report['text'][:60]!r}\n  expected {expected}\n  actual   {actual}")
        print(f"Batch {batch}: {dict(counts)}")
