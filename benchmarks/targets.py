"""The headline ratios of `docs/speed.md`, in one run: `python -m benchmarks.targets`.

It needs the real data, the git history, and the peers `instanseg-torch` and `negspacy`.
"""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet

from benchmarks import inputs, reports
from benchmarks.histology import build_mosaic
from benchmarks.timing import DATA, measure_seconds, print_comparison, use_empty_home
from scripts.segmenter_training.datasets import load_fields
from scripts.segmenter_training.matching import match_instances
from thyroboard import histology, nuclei
from thyroboard.nuclei.segmenter import load_segmenter
from thyroboard.schema.source import resample_image

RELEASE = "03800d0"
ROOT = Path(__file__).parents[1]
_DRAW_COUNT = 6  # the first draw is a warm-up
_TIME_CALLS = """
import json, sys, time
from thyroboard import cytology, histology
function, times_s = eval(sys.argv[1]), []
for file in sys.argv[2:]:
    start = time.perf_counter()
    assert function(file).status == "assessed"
    times_s.append(time.perf_counter() - start)
print(json.dumps(times_s))
"""


def extract_release(directory: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", RELEASE, "core", "models"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(directory, filter="data")
    return directory


def run_python(tree: Path, arguments: Sequence[object]) -> bytes:
    """Run Python on the checkout `tree`, with an empty cache, and return its output."""
    with use_empty_home():
        environment = os.environ | {"PYTHONPATH": str(tree / "core")}
        return subprocess.check_output([sys.executable, *map(str, arguments)], env=environment)


def write_draws(write: inputs.Write, directory: Path, sizes: Sequence[int]) -> list[Path]:
    """Write one input for each multiple of the usual size in `sizes`, all of them different."""
    files = []
    for draw, size in enumerate(sizes):
        (own_directory := directory / f"{write.__name__}-{draw}").mkdir()
        files.append(write(own_directory, size, draw))
    return files


def compare_calls(job: str, function: str, files: list[Path], release: Path) -> None:
    ours_s, released_s = (
        statistics.median(json.loads(run_python(tree, ["-c", _TIME_CALLS, function, *files]))[1:])
        for tree in (ROOT, release)
    )
    print_comparison(job, ours_s, RELEASE, released_s)


def compare_ultrasound_command(files: list[Path], release: Path) -> None:
    def time_command(tree: Path, file: Path) -> float:
        start = time.perf_counter()
        run_python(tree, ["-m", "thyroboard", "ultrasound", file])
        return time.perf_counter() - start

    times_s = [[time_command(tree, file) for tree in (ROOT, release)] for file in files]
    ours_s, released_s = np.median(times_s[1:], axis=0)
    print_comparison("One ultrasound command", ours_s, RELEASE, released_s)


def compare_with_instanseg(rgb: np.ndarray) -> None:
    """Time its default network alone, with random weights, at its usual 0.5 µm per pixel."""
    network = InstanSeg_UNet(3, [[2, 2, 1]]).eval()
    half = resample_image(rgb, 0.5)
    padded = np.pad(half, ((0, -len(half) % 8), (0, -half.shape[1] % 8), (0, 0)))
    batch = torch.from_numpy(padded).permute(2, 0, 1)[None].float().contiguous()
    with torch.inference_mode():
        peer_s = measure_seconds(lambda: network(batch), 3)
    ours_s = measure_seconds(lambda: nuclei.segment(rgb, 0.25))
    print_comparison("Segmenting 1916×1053", ours_s, "InstanSeg", peer_s)


def compare_without_scale(rgb: np.ndarray) -> None:
    def time_uncached(assess: Callable[[], object]) -> float:
        def run() -> None:
            with use_empty_home():
                assess()

        return measure_seconds(run)

    scaled_s = time_uncached(lambda: histology.assess(rgb, 0.25))
    unscaled_s = time_uncached(lambda: histology.assess(rgb))
    segmenter = load_segmenter()
    search_s = measure_seconds(lambda: segmenter.zoom_for(rgb, None))
    print(
        f"An H&E field without a scale: {unscaled_s / scaled_s:.2f} times the time, enlarged "
        f"{segmenter.zoom_for(rgb, None):.2f} times; its search alone: "
        f"{1 + search_s / scaled_s:.2f}"
    )


def print_monuseg_aji() -> None:
    scores = [
        match_instances(field.labels, nuclei.segment(field.rgb, field.mpp))
        for field in load_fields(DATA / "histology", "test")
    ]
    print(f"AJI on the MoNuSeg test set: {np.mean([score.aji for score in scores]):.3f}")


def main() -> None:
    with use_empty_home() as directory:
        release, usual = extract_release(directory / "release"), [1] * _DRAW_COUNT
        for job, function, write, sizes in (
            ("H&E field", "histology.assess", inputs.write_section, usual),
            ("Smear field", "cytology.assess", inputs.write_smear, usual),
            ("Slide", "histology.assess_slide", inputs.write_slide, [1, 10]),
        ):
            compare_calls(job, function, write_draws(write, directory, sizes), release)
        compare_ultrasound_command(write_draws(inputs.write_scan, directory, usual), release)
    compare_with_instanseg(mosaic := build_mosaic(1916, 1053))
    compare_without_scale(mosaic)
    print_monuseg_aji()
    reports.main(["negspacy"])


if __name__ == "__main__":
    main()
