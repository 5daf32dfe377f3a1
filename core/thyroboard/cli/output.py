"""Print assessments to standard output, and progress to standard error."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from thyroboard.runtime.parallel import JSON_PROGRESS_VARIABLE, format_time_left

if TYPE_CHECKING:
    from thyroboard.schema.assessment import Assessment, Prediction


def print_assessment(assessment: Assessment, summary: list[str], as_json: bool) -> None:
    if as_json:
        print(assessment.model_dump_json(ensure_ascii=True), flush=True)
        return
    lines = [f"Cannot assess. {assessment.reason}"] if assessment.reason else []
    lines += summary
    for text, prediction in {_format_prediction(p): p for p in assessment.predictions}.items():
        lines += [text, *(f"  {line}" for line in _format_probes(prediction))]
    lines += [remark for remark in assessment.remarks if not any(remark in line for line in lines)]
    lines += [
        f"Experts on “{figure.task}”: {figure.statistic} {figure.value:.2f} ({figure.source})."
        for figure in assessment.agreement[: bool(assessment.predictions)]
        if not any(figure.task in line for line in lines)
    ]
    title = ", ".join(assessment.sources) + f", nodule {assessment.nodule}" * bool(
        assessment.nodule
    )
    print(title, *lines, assessment.notice, sep="\n  ", flush=True)


def _format_prediction(prediction: Prediction) -> str:
    if prediction.answer is None:
        return f"{prediction.question} No answer. {prediction.reason}"
    details = [f"basis: {prediction.basis}"]
    details += [f"{name} {p:.0%}" for name, p in (prediction.probabilities or {}).items()]
    if prediction.explanation:
        ranked = sorted(
            prediction.explanation.contributions.items(), key=lambda item: -abs(item[1])
        )
        details += [
            ", ".join(f"{name.replace('_', ' ')} {value:+z.2f}" for name, value in ranked[:3])
        ]
    answer = prediction.answer[:1].upper() + prediction.answer[1:]
    parts = [prediction.question, answer, f"({'; '.join(filter(None, details))})"]
    if prediction.reason:
        # A rule's override comes before its answer, and a fitted model's caveat after it.
        parts.insert(len(parts) if prediction.basis == "patients" else 1, prediction.reason)
    return " ".join(parts)


def _format_probes(prediction: Prediction) -> list[str]:
    """Return a line for the prediction's stability, and one for each counterfactual."""
    lines = []
    if (stability := prediction.stability) and stability.min is not None:
        verdict = "the answer changes" if stability.answer_changes else "the answer does not change"
        lines.append(f"Stability: {verdict}; score {stability.min:.2f} to {stability.max:.2f}.")
    return lines + [
        f"It would be “{one.answer}” if {' and '.join(one.changes)}."
        for one in prediction.counterfactuals
    ]


_QUIET_S = 10  # in a log, a shorter run says nothing
_GUESS_AFTER_S = 5


def start_stage(title: str, quiet_s: float = 0) -> Callable[[float], None]:
    """Return a callback that prints `40% Title, about 3 min left`, or a JSON line in a job."""
    shown, line_width, start = -100, 0, time.monotonic()

    def report_progress(fraction: float) -> None:
        nonlocal shown, line_width
        percent, terminal, spent_s = (
            int(100 * fraction),
            sys.stderr.isatty(),
            time.monotonic() - start,
        )
        if spent_s >= quiet_s and (
            percent >= shown + (1 if terminal else 4) or shown < percent == 100
        ):
            shown = percent
            left = (
                f", {format_time_left(spent_s, fraction)}"
                if spent_s > _GUESS_AFTER_S and 0 < fraction < 1
                else ""
            )
            line = f"{percent}% {title}{left}"
            if os.environ.get(JSON_PROGRESS_VARIABLE):
                event = {"event": "progress", "fraction": percent / 100, "message": title + left}
                line = json.dumps(event)
            end = "\r" if terminal and percent < 100 else "\n"
            if terminal:  # spaces erase the previous line; not every console takes escape codes
                line, line_width = line.ljust(line_width), len(line)
            print(line, end=end, file=sys.stderr, flush=True)

    return report_progress


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a progress callback whose bar results may be printed over."""
    if not sys.stderr.isatty():
        yield start_stage(title, _QUIET_S)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(title, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)
