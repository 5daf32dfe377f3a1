"""The report reader against its keys. `python -m tests.reports.scoring` prints the tables."""

import csv
import re
import tomllib
from collections import Counter
from pathlib import Path

from thyroboard import reports
from thyroboard.nlp.lexicon import load_data_file, load_lexicon
from thyroboard.nlp.negation import resolve_states
from thyroboard.nlp.sentences import split_sentences, tokenize_phrases
from thyroboard.reports.findings import merge_mentions
from thyroboard.reports.mentions import read_sentences

KEYS = Path(__file__).with_name("keys")
STATES = ("present", "absent", "uncertain")
KEYED = (
    set(re.findall(r"`(\w+)`", (KEYS / "README.md").read_text()))
    & load_data_file("findings")["findings"].keys()
)


def read_rows(path, **options):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **options))


def load_fna_reports():
    return tomllib.loads((KEYS / "fna.toml").read_text("utf-8"))["reports"]


def to_label_set(findings):
    return {(finding.name, finding.state) for finding in findings if finding.name in KEYED}


def iter_fna_pairs():
    """(text, true labels, found labels) for each nodule. A missed one is all wrong."""
    for report in load_fna_reports():
        found = reports.assess(report["text"])
        for index in range(max(len(found), len(report["nodules"]))):
            key = report["nodules"][index] if index < len(report["nodules"]) else {}
            truth = {(name, state) for state in STATES for name in key.get(state, ())}
            yield (
                report["text"],
                truth,
                to_label_set(found[index].findings if index < len(found) else []),
            )


def iter_bethesda_pairs():
    for report in load_fna_reports():
        found = [
            assessment.measurements["bethesda"] for assessment in reports.assess(report["text"])
        ]
        for index, key in enumerate(report["nodules"]):
            yield (
                report["text"],
                key.get("bethesda"),
                found[index] if index < len(found) else "missed",
            )


def iter_tcga_pairs(shared):
    texts = {
        row["patient_id"]: row["text"]
        for row in read_rows(shared / "reports/tcga-thca/reports.csv")
    }
    for row in read_rows(KEYS / "tcga.csv"):
        text = texts[row["patient_id"]][int(row["start"]) : int(row["end"])]
        truth = {(name, state) for state in STATES for name in row[state].split()}
        yield text, truth, to_label_set(merge_mentions(read_sentences(text, load_lexicon()), {}))


def count_matches(pairs):
    """Counts by (finding, kind), and the share right of all findings that either side names."""
    counts = Counter()
    for _, truth, found in pairs:
        for kind, labels in (("true", truth), ("found", found), ("right", truth & found)):
            counts.update((key, kind) for name, _ in labels for key in (name, "all"))
        counts["all", "named"] += len({name for name, _ in truth | found})
    return counts, counts["all", "right"] / counts["all", "named"]


def iter_negex_rows(shared, held_out=True):
    """(sentence, concept's span, negated). The rules were written on the odd-numbered reports."""
    for row in read_rows(shared / "reports/negex/negex.tsv", delimiter="\t"):
        if (int(row["report_id"]) % 2 == 0) == held_out:
            pattern = r"\s+".join(map(re.escape, row["concept"].split()))
            found = re.search(pattern.upper(), row["sentence"]) or re.search(
                pattern, row["sentence"], re.I
            )
            # A few concepts are not in their sentence word for word; the capitals still mark them.
            capitals = re.finditer(r"[A-Z][A-Z\W]+[A-Z]\b", row["sentence"])
            found = found or max(capitals, key=lambda run: len(run[0]), default=None)
            yield row["sentence"], found.span() if found else (0, 0), row["label"] == "negated"


def is_denied(text, span):
    """The concept stands in for a phrase of the lexicon, so it is one word to the scope rules."""
    text = text[: span[0]] + "x" * (span[1] - span[0]) + text[span[1] :]
    for start, end in split_sentences(text, 0, len(text), load_lexicon()):
        phrases = tokenize_phrases(text, start, end, load_lexicon())
        if inside := [
            i for i, phrase in enumerate(phrases) if phrase.start < span[1] and phrase.end > span[0]
        ]:
            return any(state == "absent" for state, _ in resolve_states(phrases, inside).values())
    return False


def compute_f1(truths, calls):
    return 2 * sum(t and c for t, c in zip(truths, calls, strict=True)) / (sum(truths) + sum(calls))


if __name__ == "__main__":
    shared = Path(__file__).parents[3] / "shared" / "data"
    for title, pairs in (("FNA", iter_fna_pairs()), ("TCGA", iter_tcga_pairs(shared))):
        counts, fraction = count_matches(pairs)
        print(f"{title}: {fraction:.1%} of {counts['all', 'named']} right")
        for name in ["all", *sorted(KEYED)]:
            right, found, true = (counts[name, kind] for kind in ("right", "found", "true"))
            if found or true:
                print(f"  {name:22} precision {right}/{found}  recall {right}/{true}")
    categories = [truth == found for _, truth, found in iter_bethesda_pairs()]
    print(f"Bethesda category: {sum(categories)} of {len(categories)}")
