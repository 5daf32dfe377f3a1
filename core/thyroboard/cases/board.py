"""One nodule as the page, the projector and the PDF show it: its cards, and their conflicts."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from thyroboard.cases.card_quotes import get_card_quotes
from thyroboard.cases.course import TYPED_VARIANTS, Step, build_course
from thyroboard.cases.dates import format_study_date
from thyroboard.cases.deidentification.fields import PreparedCase
from thyroboard.cases.options import Condition
from thyroboard.cases.schema import UNASSESSED, Case, Kind, Result
from thyroboard.modality import MODALITIES
from thyroboard.schema.assessment import Summary


class Conflict(Condition):
    title: str
    reason: str


CONFLICT_RULES = [
    Conflict(**rule)
    for rule in tomllib.loads(Path(__file__).with_name("conflicts.toml").read_text("utf-8"))[
        "conflicts"
    ]
]
MOLECULAR = ("No mutation found", *TYPED_VARIANTS)
_BEFORE_FNA = ("none", "imaging")


def find_conflicts(case: Case, nodule_key: str) -> list[Conflict]:
    course, results = build_course(case, nodule_key), case.nodules[nodule_key].results.values()
    facts = {name for r in results for name in r.summary.categories + r.summary.facts}
    if course.step not in _BEFORE_FNA:
        facts.discard("guideline advises FNA")
    facts |= course.facts
    return [rule for rule in CONFLICT_RULES if rule.is_met(facts, {})]


EXCERPT_CHARACTERS = 620


class Card(NamedTuple):
    title: str
    key: str
    result: Result
    summary: Summary  # the result's, without advice for a step that has been taken
    date_text: str = ""
    caption: str = ""


def list_cards(case: PreparedCase, nodule_key: str) -> list[Card]:
    """Return the nodule's cards in the order of care and then of date, unassessed images last."""
    nodule, step = case.nodules[nodule_key], build_course(case, nodule_key).step
    cards, quotes = [], get_card_quotes(case.id, nodule_key)
    for kind in (*MODALITIES, UNASSESSED):
        results = nodule.select_results(kind)
        titles = [result.title for result in results.values()]
        for index, (key, result) in enumerate(results.items()):
            title, summary, caption = (
                result.title,
                _remove_past_advice(result, step).expand_topic(case.question),
                result.caption,
            )
            summary = summary.model_copy(update={"notes": summary.notes + quotes.get(key, ())})
            is_repeated = titles.count(title) > 1
            if is_repeated:
                title += f" {titles[: index + 1].count(title)}"
            if result.generated and not case.generated:
                caption = f"Generated, not this patient's. {caption}"
            has_date_text = result.study_date or is_repeated
            date_text = format_study_date(result.study_date) if has_date_text else ""
            cards.append(Card(title, key, result, summary, date_text, caption))
    return cards


def _remove_past_advice(result: Result, step: Step) -> Summary:
    """Return the result's summary, without advice for a step before `step`."""
    detail, test = result.summary.detail, result.observations.molecular
    if result.observations.imaging and step not in _BEFORE_FNA:
        done = "aspirated" if step == "aspiration" else "diagnosed or removed"
        detail = f"Already {done}, so the size thresholds no longer apply."
        return result.summary.model_copy(update={"detail": detail, "agreement": ""})
    if test and test.risk_text and step != "aspiration":
        detail = f"Risk after the test {test.risk_text}."
    return result.summary.model_copy(update={"detail": detail})


def list_missing_kinds(case: Case, nodule_key: str) -> list[Kind]:
    """Return the modalities of which the nodule has no result."""
    return [kind for kind in MODALITIES if not case.nodules[nodule_key].select_results(kind)]


def format_case_facts(case: PreparedCase, nodule: str) -> str:
    own, count = case.nodules[nodule], len(case.nodules)
    position = f" ({list(case.nodules).index(nodule) + 1} of {count})" * (count > 1)
    parts = [case.patient, own.title + position, ", ".join(own.molecular)]
    parts += [f"Final diagnosis: {own.diagnosis}"] * bool(own.diagnosis)
    return " · ".join(filter(None, parts))


def extract_excerpt(result: Result, *, blind: bool = False) -> str:
    """Return the report's text or, if it is long or `blind` is set, the part with the findings."""
    text = result.study.texts[0].content
    findings = result.study.assessment.findings if result.study.assessment else []
    spans = [span for finding in findings for span in finding.spans + finding.cues]
    if spans and (blind or result.study.settings.get("nodule") or len(text) > EXCERPT_CHARACTERS):
        start = max(text.rfind(mark, 0, min(spans)[0]) for mark in (". ", "\n\n", ":")) + 1
        end = text.find(".", max(end for _, end in spans)) + 1
        text = text[start : end or None]
    elif result.study.settings.get("nodule"):  # the whole text may be about another nodule
        return "The report has no description of this nodule."
    elif blind:
        return "The report has no description to read."
    text = " ".join(text.split())
    return text if len(text) <= EXCERPT_CHARACTERS else f"{text[:EXCERPT_CHARACTERS]}…"
