"""A prefilter only saves time: every result is the same when it passes all sentences."""

from tests.reports import scoring
from thyroboard import reports
from thyroboard.nlp.patterns import Prefilter

TEXTS = [
    *(report["text"] for report in scoring.load_fna_reports()),
    "RİGHT LOBE: benign.\nLEFT LOBE: grooves.",
    "Thyroid FNA. Specimen no1 shows grooves; specimen no2 shows colloid.",
    "Thyroid FNA. Grooves (R), colloid (L). Neither has papillae.",
    "RUP: benign. LLP: Bethesda III. The 2.5 cm nodule has grooves.",
    "Thyroid FNA: Bethesda III. B-RAF V600E detected. PPARγ fusion negative.",
    "Thyroid FNA: Bethesda IV. “Thyro-Seq v3”: positive.",
]


def test_results_are_the_same_without_prefilters(monkeypatch):
    actual = list(map(reports.assess, TEXTS))
    monkeypatch.setattr(Prefilter, "select_spans", lambda _, text, ends: set(range(len(ends))))
    assert actual == list(map(reports.assess, TEXTS))


def test_only_the_start_of_a_word_selects_a_span():
    assert Prefilter("right").select_spans("Right. Bright. İ “RİGHT”.", [5, 13, 24]) == {0, 2}
