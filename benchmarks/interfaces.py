"""From a file to its result, in Python, by command and in the page."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.inputs import FEATURES, Feature
from benchmarks.timing import use_empty_home
from tests.browser import app

# A child's peak memory starts at its parent's, so a small process stands between.
_TIMED = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
print(json.dumps([time.perf_counter() - start, peak_mb]))
"""
_MODULES = ("histology", "cytology", "reports", "ultrasound")


def time_command(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    line = [sys.executable, "-c", _TIMED, sys.executable, "-m", "thyroboard", *map(str, arguments)]
    return tuple(json.loads(subprocess.check_output(line)))


def time_python(feature: Feature, file: Path) -> float:
    names = {name: getattr(__import__(f"thyroboard.{name}"), name) for name in _MODULES}
    start = time.perf_counter()
    eval(feature.python, names | {"file": file})
    return time.perf_counter() - start


def time_page(browser: Any, address: str, feature: Feature, file: Path) -> float:
    with browser.new_context(viewport=app.SCREEN) as context:
        (tab := context.new_page()).goto(f"{address}/{feature.page}")
        (box := tab.locator("input[type=file]").first).wait_for(state="attached")
        app.wait_until_idle(tab)
        start = time.perf_counter()
        box.set_input_files(file)
        tab.locator(feature.shows).first.wait_for(timeout=300_000)
        return time.perf_counter() - start


def main() -> None:
    print("| feature | input | Python | again | command | again | peak memory | page | again |")
    with use_empty_home() as home, app.run_app(home) as address, app.run_browser() as browser:
        for name, feature in FEATURES.items():
            if feature.python:
                time_python(
                    feature, feature.write(home, 1, 0)
                )  # loads the libraries and the network
            for times in (1, 10):
                cells = ["", ""]
                if feature.python:
                    file = feature.write(home, times, 1)
                    cells = [f"{time_python(feature, file):.2g} s" for _ in range(2)]
                file = feature.write(home, times, 2)
                (first_s, peak_mb), (again_s, _) = (
                    time_command(*feature.command, file) for _ in range(2)
                )
                cells += [f"{first_s:.2g} s", f"{again_s:.2g} s", f"{peak_mb:.0f} MB"]
                file = feature.write(home, times, 3)
                cells += [
                    f"{time_page(browser, address, feature, file):.2g} s" if feature.page else ""
                    for _ in range(2)
                ]
                row = [name, feature.usual] if times == 1 else ["", "tenfold"]
                print("|", " | ".join(row + cells), "|", flush=True)
