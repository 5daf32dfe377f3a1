"""The report reader beside negspacy and medspaCy, which must be installed first.

Arguments select the peers: `python -m benchmarks.reports negspacy`.
"""

import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

import spacy
from negspacy.negation import Negex
from spacy.language import Language

from benchmarks.timing import DATA, measure_seconds, print_comparison, use_empty_home
from tests.reports import scoring
from thyroboard import reports
from thyroboard.nlp.lexicon import expand_spellings, load_data_file, load_lexicon
from thyroboard.reports.mentions import read_sentences

ROUND_COUNT = 5
PHRASES = [
    (" ".join(words), name)
    for name, entry in load_data_file("findings")["findings"].items()
    for pattern in entry.get("phrases", ())
    for words in expand_spellings(pattern)
]


def build_bare_negspacy() -> Language:
    """At its fastest: a tokeniser, our own phrases, and none of the usual statistical model."""
    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    ruler = pipeline.add_pipe("entity_ruler", config={"phrase_matcher_attr": "LOWER"})
    ruler.add_patterns([{"label": name, "pattern": phrase} for phrase, name in PHRASES])
    pipeline.add_pipe(Negex.__name__.lower())
    return pipeline


def build_default_medspacy() -> Language:
    """The same job as ours: sentences, phrases, negation, doubt and sections."""
    import medspacy
    from loguru import logger
    from medspacy.ner import TargetRule

    logger.remove()  # its sentence splitter logs every token
    pipeline = medspacy.load()
    pipeline.add_pipe("medspacy_sectionizer")
    pipeline.get_pipe("medspacy_target_matcher").add([TargetRule(*rule) for rule in PHRASES])
    return pipeline


# Each peer's builder, its negation component, and the attribute that the component sets.
PEERS = {
    "negspacy": (build_bare_negspacy, "negex", "negex"),
    "medspaCy": (build_default_medspacy, "medspacy_context", "is_negated"),
}


def compute_negation_f1(peer: Language, judge: str, flag: str) -> float:
    truths, calls = [], []
    for text, span, negated in scoring.iter_negex_rows(DATA):
        document = peer.pipeline[0][1](peer.make_doc(text))
        concept = document.char_span(*span, "concept", alignment_mode="expand")
        document.ents = [concept] if concept else []
        truths.append(negated)
        calls.append(any(entity._.get(flag) for entity in peer.get_pipe(judge)(document).ents))
    return scoring.compute_f1(truths, calls)


def measure_cpu_seconds(*jobs: Callable[[], object]) -> list[float]:
    """Return each job's minimum CPU time. The jobs take turns, so that they share any load."""
    rounds = [
        [timeit.timeit(job, "import gc; gc.enable()", time.process_time, 1) for job in jobs]
        for _ in range(ROUND_COUNT)
    ]
    return list(map(min, zip(*rounds, strict=True)))


def compare_speed(name: str, peer: Language, title: str, texts: list[str]) -> None:
    lexicon = load_lexicon()
    findings_s, whole_s, peer_s = measure_cpu_seconds(
        lambda: [read_sentences(text, lexicon) for text in texts],
        lambda: list(map(reports.assess, texts)),
        lambda: list(peer.pipe(texts)),
    )
    print_comparison(f"Findings in {title}", findings_s, name, peer_s)
    print_comparison(f"Whole assessment of {title}", whole_s, name, peer_s)


def main(peer_names: list[str]) -> None:
    fna = [report["text"] for report in scoring.load_fna_reports()]
    peers = {name: PEERS[name][0]() for name in peer_names}
    rows = list(scoring.iter_negex_rows(DATA))
    ours = scoring.compute_f1(
        [row[2] for row in rows], [scoring.is_denied(*row[:2]) for row in rows]
    )
    print(
        f"Negation F1 on {len(rows)} held-out rows, {sum(row[2] for row in rows)} negated: "
        f"{ours:.3f}"
    )
    tcga = [row["text"] for row in scoring.read_rows(DATA / "reports/tcga-thca/reports.csv")]
    for name, peer in peers.items():
        print(f"Negation F1 of {name}: {compute_negation_f1(peer, *PEERS[name][1:]):.3f}")
        compare_speed(name, peer, "100 FNA reports", fna)
        compare_speed(name, peer, "227 TCGA reports", tcga)
    for title, unit in (
        ("a description", "Sheets with rare grooves. No inclusions.\n"),
        ("text without stops", "no grooves, enlarged nuclei "),
    ):
        short_text, long_text = (unit * (size // len(unit)) for size in (50_000, 500_000))
        short_s, long_s = measure_cpu_seconds(
            partial(reports.assess, short_text), partial(reports.assess, long_text)
        )
        print(
            f"Ten times the length of {title}: {long_s / short_s:.1f} times the time "
            f"({long_s:.2f} s)"
        )
    with use_empty_home() as home:
        (file := home / "report.txt").write_text(fna[0])
        command = [sys.executable, "-m", "thyroboard", "report", str(file)]
        print(
            "thyroboard report, one file: "
            f"{measure_seconds(lambda: subprocess.check_output(command)):.2f} s"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or list(PEERS))
