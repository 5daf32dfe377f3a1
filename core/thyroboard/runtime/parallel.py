"""The one parallel map."""

import operator
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from thyroboard.paths import bind_to_home
from thyroboard.runtime.retention import acquire_task_slot, is_visitor_home

JSON_PROGRESS_VARIABLE = "THYROBOARD_JSON_PROGRESS"  # set for a background job's subprocess
Progress = Callable[[float], None]  # gets the share done
MAX_WORKERS = 8  # each may hold a tile's activations, or its own copy of the libraries
_PARENT_POLL_INTERVAL_S = 0.5
_cores_are_busy = ContextVar("cores are busy", default=False)


def count_workers() -> int:
    return min(os.process_cpu_count() or 1, MAX_WORKERS)


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    progress: Progress | None = None,
    *,
    processes: bool = False,
) -> Iterator[Result]:
    """Yield results in order. Threads serve for work that releases the interpreter's lock."""
    results: Iterator[Result] = map(function, items)
    if not _cores_are_busy.get():
        if is_visitor_home():
            results = map(partial(_run_visitor_task, function), items)
        elif len(items) > 1:
            results = _on_all_cores(function, items, processes)
    return iter_with_progress(results, len(items), progress)


def call_parallel(*functions: Callable[[], Any]) -> list[Any]:
    """Call independent `functions` on threads, and return their results in order."""
    return list(map_parallel(operator.call, functions))


def iter_with_progress[Result](
    results: Iterator[Result], total: int, progress: Progress | None
) -> Iterator[Result]:
    for done, result in enumerate(results, start=1):
        if progress:
            progress(done / total)
        yield result


def format_time_left(spent_s: float, fraction: float) -> str:
    left_s = spent_s * (1 - fraction) / fraction
    if left_s < 90:
        return f"about {max(5 * round(left_s / 5), 5)} s left"
    return (
        f"about {left_s / 60:.0f} min left"
        if left_s < 5400
        else f"about {left_s / 3600:.1f} h left"
    )


def on_one_core[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    """Maps within `function` stay on this thread: more would only multiply the memory."""
    token = _cores_are_busy.set(True)
    try:
        return function(item)
    finally:
        _cores_are_busy.reset(token)


def _run_visitor_task[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    with acquire_task_slot():
        return on_one_core(function, item)


def _watch_parent_process(parent_pid: int) -> None:
    """Make this worker process exit when its parent does, even if the parent is killed."""
    import psutil

    def watch_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_POLL_INTERVAL_S)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()


def _on_all_cores[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], processes: bool
) -> Iterator[Result]:
    own = partial(on_one_core, function) if len(items) >= 2 * count_workers() else function
    run = _map_on_processes if processes else _map_on_threads
    return run(bind_to_home(own), items, min(count_workers(), len(items)))


def _map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Iterator[Result]:
    """joblib's threads would do too, but it polls for results only every 10 ms."""
    executor = ThreadPoolExecutor(worker_count)
    try:
        yield from executor.map(function, items)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _map_on_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Iterator[Result]:
    import joblib

    warnings.filterwarnings("ignore", r"\d+ tasks", module="joblib")  # stopping early is meant
    run = joblib.Parallel(
        worker_count,
        "loky",
        return_as="generator",
        initializer=_watch_parent_process,
        initargs=(os.getpid(),),
    )
    return run(joblib.delayed(function)(item) for item in items)
