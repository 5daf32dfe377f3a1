"""Search exhaustively for the fewest discrete edits that change a rule's answer."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from thyroboard.schema.assessment import Counterfactual

MAX_EDIT_COUNT = 3


class Edit[Value](NamedTuple):
    clause: str  # completes "if …"
    value: Value


def search_edits[Value](
    groups: Sequence[Sequence[Edit[Value]]], evaluate: Callable[[list[Value]], str | None]
) -> tuple[Counterfactual, ...]:
    """Return, for each other answer, every smallest set of edits that reaches it.

    A set takes at most one edit from each of `groups`. Within a group the edits are in order of
    size, and a larger one is omitted where a smaller one gives the same answer. `evaluate`
    returns the answer after some edits, or None for no answer, which is never a target.
    """
    settled_answers, counterfactuals = {evaluate([]), None}, []
    for count in range(1, MAX_EDIT_COUNT + 1):
        reached_answers = set()
        for chosen_groups in itertools.combinations(groups, count):
            skipped_answers = set(settled_answers)
            for edits in itertools.product(*chosen_groups):
                answer = evaluate([edit.value for edit in edits])
                if answer is not None and answer not in skipped_answers:
                    changes = tuple(edit.clause for edit in edits)
                    counterfactuals.append(Counterfactual(answer=answer, changes=changes))
                    skipped_answers.add(answer)
                    reached_answers.add(answer)
        settled_answers |= reached_answers
    return tuple(counterfactuals)
