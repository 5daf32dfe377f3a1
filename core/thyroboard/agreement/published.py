"""Load the published figures for agreement between experts from `published.toml`."""

import functools
import tomllib
from pathlib import Path

from thyroboard.schema.assessment import Agreement, Record

_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
KAPPA_BANDS: list[tuple[float, str]] = [(band["from"], band["name"]) for band in _DATA["bands"]]
QUESTIONS: dict[str, str] = _DATA["questions"]


class PublishedFigure(Record):
    question: str
    task: str
    readers: str
    statistic: str
    value: float
    source: str
    checked: bool = True  # against the source, its abstract, or the paper that quotes it
    note: str = ""
    subjects: dict[str, str] = {}  # a remark for each criterion or category that it is about

    @property
    def modality(self) -> str:
        return QUESTIONS[self.question].split(":")[0]

    @property
    def is_kappa(self) -> bool:
        return "kappa" in self.statistic

    @property
    def text(self) -> str:
        decimals = 3 if 0 < self.value < 0.1 else 2
        return f"κ {self.value:z.{decimals}f}" if self.is_kappa else f"{self.value:.0%}"

    @property
    def citation(self) -> str:
        return self.source.split(",")[0] + ("" if self.checked else " †")

    @property
    def cited_text(self) -> str:
        band = f"{get_kappa_band(self.value)}, " if self.is_kappa else ""
        return f"{band}{self.text} ({self.citation})"

    @property
    def brief(self) -> Agreement:
        source = self.source + ("" if self.checked else " (not checked against the source)")
        return Agreement(task=self.task, statistic=self.statistic, value=self.value, source=source)


@functools.cache
def get_published_figures(*questions: str) -> tuple[PublishedFigure, ...]:
    """Return the figures for these keys of `QUESTIONS`, the most relevant first."""
    return tuple(
        PublishedFigure(question=q, **row) for q in questions for row in _DATA["figures"][q]
    )


def get_kappa_band(kappa: float) -> str:
    return next(name for min_value, name in reversed(KAPPA_BANDS) if round(kappa, 2) >= min_value)


def select_figures(question: str, subject: str) -> list[PublishedFigure]:
    """Return the figures on `question` that are about the criterion or category `subject`."""
    return [figure for figure in get_published_figures(question) if subject in figure.subjects]


def describe_agreement(question: str) -> str:
    """Return a sentence with the most direct figure on `question`."""
    figure = get_published_figures(question)[0]
    return f"Experts on {figure.task[0].lower()}{figure.task[1:]}: {figure.cited_text}."


def describe_criterion_agreement(criterion_key: str) -> str:
    """Return a sentence with the kappas of one criterion of the nuclear score."""
    figures = select_figures("ptc-like-nuclei", criterion_key)
    kappas = "; ".join(figure.cited_text for figure in figures)
    return f"Experts on the deciding criterion, {figures[0].task.lower()}: {kappas}."


def list_category_figures(numeral: str | None) -> list[PublishedFigure]:
    """Return the figures on review of one Bethesda category, then those on all six categories."""
    if numeral is None:
        return []
    return [*select_figures("bethesda-review", numeral), *get_published_figures("bethesda")]


def describe_category_review(numeral: str) -> str:
    """Return what second opinions do with the Bethesda category `numeral`."""
    for figure in select_figures("bethesda-review", numeral):
        return f"{figure.task}: {figure.cited_text}. {figure.subjects[numeral]}".strip()
    return f"No figure is known here for how often Bethesda {numeral} is kept on review."
