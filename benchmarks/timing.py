"""What the benchmarks share."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

DATA = Path(__file__).parents[2] / "shared" / "data"


def measure_seconds(work: Callable[[], object], repeats: int = 5, warm_up: bool = True) -> float:
    """The median of `repeats` runs."""
    times = []
    for _ in range(repeats + warm_up):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def print_comparison(job: str, ours_s: float, peer: str, peer_s: float) -> None:
    print(f"{job}: {ours_s:.3g} s; {peer}: {peer_s:.3g} s; {peer_s / ours_s:.1f} times as fast")


@contextmanager
def use_empty_home() -> Iterator[Path]:
    """So that nothing comes from the cache, and nothing is left in the user's."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ["THYROBOARD_HOME"] = directory
        yield Path(directory)
