"""Apply the rule tables to entries that may be unknown, giving a value or a range.

Every table is monotonic in the ordered options of each entry, apart from `_UNORDERED_KEYS`. So the
ends of a range come from the lowest and the highest completion, with no search between them.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from thyroboard.resection.entries import (
    DEFINITIONS,
    TYPE_TITLES,
    UNSTAGED_TYPES,
    Entries,
    Values,
    is_applicable,
)
from thyroboard.resection.rule_tables import Rule, RuleTable, load_tables

# A resection report cannot state these. AJCC 8 has no MX, and ATA counts the others only if known.
ASSUMED_VALUES = {
    "metastasis": "M0",
    "high_thyroglobulin": False,
    "avid_neck_foci": False,
    "braf_v600e": False,
}
_UNORDERED_KEYS = ("histologic_variant", "encapsulated")  # they select the tumour group
type Candidates = dict[str, tuple[Any, ...]]  # the possible values of each entry, in order


class Outcome(NamedTuple):
    """The result of one rule table. `low` and `high` are None if the table gives no result."""

    low: str | None
    high: str | None
    reason: str  # the deciding criterion, the missing entries, or why there is no result
    missing_keys: tuple[str, ...] = ()

    @property
    def value(self) -> str | None:
        """The result, or None if there is none or it is a range."""
        return self.low if self.low == self.high else None

    @property
    def text(self) -> str | None:
        return format_range(self.low, self.high)


class Change(NamedTuple):
    """A change of one entry, with the result that it would give."""

    key: str
    options: tuple[Any, ...]  # any one of them
    result: str

    def format_text(self) -> str:
        definition = DEFINITIONS[self.key]
        text = " or ".join(definition.options[option] for option in self.options)
        for name, members in definition.ranges.items():
            if members == self.options:
                text = definition.options[name].partition(",")[0]
        return f"{definition.title}, {text}: {self.result}"


def format_range(low: str | None, high: str | None) -> str | None:
    return low if low == high else f"{low} to {high}"


def compute_outcomes(entries: Entries) -> dict[str, Outcome]:
    """Return the outcome of every rule table, by its key."""
    if entries.histologic_type is None:
        outcome = Outcome(None, None, "Enter the diagnosis.", ("histologic_type",))
        return dict.fromkeys(load_tables(), outcome)
    if entries.histologic_type in UNSTAGED_TYPES:
        reason = f"{TYPE_TITLES[entries.histologic_type]}: only a carcinoma is staged."
        return dict.fromkeys(load_tables(), Outcome(None, None, reason))
    outcomes = {key: _compute_outcome(table, entries) for key, table in load_tables().items()}
    if entries.metastasis is None:
        outcomes["stage_group"] = _append_m1_stage(outcomes["stage_group"], entries)
    return outcomes


def _append_m1_stage(stage: Outcome, entries: Entries) -> Outcome:
    """Return `stage` with a reason that states the assumed M0, and the stage that M1 gives."""
    table = load_tables()["stage_group"]
    m1_stage = _find_result_text(table, _list_candidates(table, entries) | {"metastasis": ("M1",)})
    if m1_stage is None:
        return stage
    return stage._replace(reason=f"{stage.reason} M0 is assumed; M1 would give stage {m1_stage}.")


def compute_radioiodine_outcome(table: RuleTable, risk: Outcome, entries: Entries) -> Outcome:
    """Return the radioiodine advice that `table` gives for the class or classes in `risk`."""
    if risk.low is None or risk.high is None:
        return risk
    low, high = table.radioiodine[risk.low], table.radioiodine[risk.high]
    reason = f"The risk is {risk.text}."
    if low == high and high in table.activity:
        reason += f" Usual activity: {table.activity[high]}."
    if high != table.radioiodine[table.order[0]] and entries.operation not in (
        "total",
        "completion",
    ):
        reason += " It needs a total thyroidectomy"
        reason += ", which has not been done." if entries.operation else "."
    return Outcome(low, high, reason, () if low == high else risk.missing_keys)


def list_changes(table: RuleTable, entries: Entries) -> list[Change]:
    """Return the changes of one known or assumed entry that would alter the result of `table`."""
    if entries.histologic_type in (None, *UNSTAGED_TYPES):
        return []
    values, candidates = dict(entries), _list_candidates(table, entries)
    current, changes = _find_result_text(table, candidates), []
    for key in DEFINITIONS:
        if key == "histologic_type" or key not in table.entry_keys:
            continue
        if not is_applicable(key, values) or (values[key] is None and key not in ASSUMED_VALUES):
            continue
        options_by_result: dict[str, list[Any]] = {}
        for option in _list_exact_options(key):
            result = _find_result_text(table, candidates | {key: (option,)})
            if result and result != current:
                options_by_result.setdefault(result, []).append(option)
        changes += [Change(key, tuple(own), result) for result, own in options_by_result.items()]
    return changes


def _compute_outcome(table: RuleTable, entries: Entries) -> Outcome:
    candidates = _list_candidates(table, entries)
    low, high = _find_extreme_rules(table, candidates)
    if low.result == high.result:
        if low.result is None:
            return Outcome(None, None, f"{low.text[0].upper()}{low.text[1:]}.")
        return Outcome(low.result, high.result, _describe_decision(low, high, candidates))
    keys = _find_missing_keys(table, candidates)
    applicable_keys = [key for key in keys if is_applicable(key, dict(entries))] or keys
    titles = "; ".join(DEFINITIONS[key].title.lower() for key in applicable_keys)
    if low.result is None:
        reason = f"{low.text[0].upper()}{low.text[1:]}. Depends on: {titles}."
        return Outcome(None, None, reason, tuple(applicable_keys))
    return Outcome(low.result, high.result, f"Depends on: {titles}.", tuple(applicable_keys))


def _describe_decision(low: Rule, high: Rule, candidates: Candidates) -> str:
    """Name the deciding rule, or both if an unknown entry selects between two with one result."""
    text = low.text
    if high.text != low.text and any(len(candidates.get(key, ())) > 1 for key, _ in low.conditions):
        text += f"; or else {high.text}"
    caveat = " The guideline leaves this case open." if low.unsettled else ""
    return f"Decided by: {text}.{caveat}"


def _list_exact_options(key: str) -> tuple[Any, ...]:
    definition = DEFINITIONS[key]
    return tuple(option for option in definition.options if option not in definition.ranges)


def _list_candidates(table: RuleTable, entries: Entries) -> Candidates:
    values, candidates = dict(entries), {}
    for key, definition in DEFINITIONS.items():
        value = ASSUMED_VALUES.get(key) if values[key] is None else values[key]
        if value is None:
            options = _list_exact_options(key) or (None,)
        else:
            options = definition.ranges.get(value, (value,))
        is_irrelevant = key not in table.entry_keys
        if key in _UNORDERED_KEYS and entries.histologic_type != "papillary":
            options, is_irrelevant = _list_exact_options(key), True
        candidates[key] = options[:1] if is_irrelevant else options
    return candidates


def _iter_extreme_completions(candidates: Candidates) -> Iterator[tuple[Values, Values]]:
    """Yield the lowest and the highest completion, for each tumour group that is possible."""
    lowest = {key: options[0] for key, options in candidates.items()}
    highest = {key: options[-1] for key, options in candidates.items()}
    for variant in candidates["histologic_variant"]:
        count = None if variant == "follicular" else 1
        for encapsulated in candidates["encapsulated"][:count]:
            group = {"histologic_variant": variant, "encapsulated": encapsulated}
            yield lowest | group, highest | group


def _find_extreme_rules(table: RuleTable, candidates: Candidates) -> tuple[Rule, Rule]:
    def get_rank(rule: Rule) -> int:
        return table.order.index(rule.result) if rule.result else -1

    completions = list(_iter_extreme_completions(candidates))
    return (
        min((table.find_rule(lowest) for lowest, _ in completions), key=get_rank),
        max((table.find_rule(highest) for _, highest in completions), key=get_rank),
    )


def _find_result_text(table: RuleTable, candidates: Candidates) -> str | None:
    low, high = _find_extreme_rules(table, candidates)
    return format_range(low.result, high.result) if low.result else None


def _find_missing_keys(table: RuleTable, candidates: Candidates) -> list[str]:
    """Return the open entries that change the result at either extreme, or on a path between."""
    open_keys = [key for key, options in candidates.items() if len(options) > 1]
    ordered_keys = [key for key in open_keys if key not in _UNORDERED_KEYS]
    missing_keys = set()
    completions = list(_iter_extreme_completions(candidates))
    for lowest, highest in completions:
        low, high = table.find_rule(lowest).result, table.find_rule(highest).result
        raised, previous = dict(lowest), low
        for key in ordered_keys:
            raised[key] = highest[key]
            current = table.find_rule(raised).result
            if (
                current != previous
                or table.find_rule({**lowest, key: highest[key]}).result != low
                or table.find_rule({**highest, key: lowest[key]}).result != high
            ):
                missing_keys.add(key)
            previous = current
    for key in set(open_keys).intersection(_UNORDERED_KEYS):
        for completion in itertools.chain.from_iterable(completions):
            if len({table.find_rule({**completion, key: v}).result for v in candidates[key]}) > 1:
                missing_keys.add(key)
                break
    return [key for key in open_keys if key in missing_keys]
