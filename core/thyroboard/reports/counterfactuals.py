"""Find the smallest changes of a report's findings that alter classic PTC against NIFTP."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from thyroboard.explain.edit_search import Edit, search_edits
from thyroboard.reports.findings import NoduleFindings
from thyroboard.schema.assessment import Counterfactual, Finding, State

_VERBS: dict[State | None, str] = {None: "not mentioned", "present": "present", "absent": "absent"}


def search_finding_edits(
    reading: NoduleFindings, names: Sequence[str], predict: Callable[[NoduleFindings], str | None]
) -> tuple[Counterfactual, ...]:
    """Return the fewest changes of the findings `names` that alter the answer of `predict`."""

    def predict_answer(changes: list[tuple[str, State | None]]) -> str | None:
        states = dict(changes)
        findings = [finding for finding in reading.findings if finding.name not in states]
        findings += [
            Finding(name=name, state=state, software_state=None)
            for name, state in states.items()
            if state
        ]
        return predict(replace(reading, findings=findings))

    if predict_answer([]) is None:
        return ()
    groups = [
        [
            Edit(f"{name} were {verb}", (name, state))
            for state, verb in _VERBS.items()
            if state != reading.states.get(name)
        ]
        for name in names
    ]
    return search_edits(groups, predict_answer)
