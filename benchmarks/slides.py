"""Whole slides and clusters. `python -m benchmarks.slides [cluster]`"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import DATA, print_comparison, use_empty_home
from thyroboard.io.images import encode_png, read_image
from thyroboard.schema.source import Box
from thyroboard.synthetic.histology import tile_mirrored, write_pyramid

_SIDES_PX = {"a tenth": 10_240, "a gigapixel": 31_744}
_PATCH_PX = 2048


def load_real_fields() -> list[np.ndarray]:
    return [
        read_image(file).rgb for file in sorted((DATA / "histology/monuseg/test/images").iterdir())
    ]


def write_slide(path: Path, side_px: int) -> None:
    fields = load_real_fields()

    def paint_box(box: Box) -> np.ndarray:
        return tile_mirrored(
            fields[(box.left // _PATCH_PX + 5 * (box.top // _PATCH_PX)) % len(fields)], box
        )

    write_pyramid(path, paint_box, (side_px, side_px), 0.25)


def time_scan(path: Path) -> None:
    """As the page does it, in a process of its own so that the peak memory is its own."""
    start = time.perf_counter()
    from thyroboard.histology.api import SLIDE_METHOD, analyze_slide
    from thyroboard.io.slides import open_slide
    from thyroboard.microscopy.results import BackgroundScan
    from thyroboard.microscopy.scanning import start_scan

    run = BackgroundScan(start_scan(open_slide(path), SLIDE_METHOD), analyze_slide)
    while run.active and not run.findings:
        time.sleep(0.05)
    first_s = time.perf_counter() - start
    while run.active:
        time.sleep(0.2)
    assert run.findings
    figures = {
        "first estimate, s": first_s,
        "million pixels a second": np.prod(run.scan.slide.size)
        / 1e6
        / (time.perf_counter() - start),
        "peak memory, MB": int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        / 1e3,
        "results, MB": run.findings.nuclei.memory_usage(deep=True).sum() / 1e6,
        "nuclei": len(run.findings.nuclei),
        "tiles skipped": run.findings.assessment.measurements["tiles_skipped"],
    }
    print(json.dumps(figures, default=float))


def measure_single_field_rate(directory: Path) -> float:
    from thyroboard import histology

    files = []
    for number, rgb in enumerate(load_real_fields()):
        files.append(file := directory / f"{number}.png")
        file.write_bytes(encode_png(tile_mirrored(rgb, Box(0, 0, 1916, 1053)), 0.25))
    histology.assess(files.pop())
    start = time.perf_counter()
    for file in files:
        histology.assess(file)
    return len(files) * 1916 * 1053 / 1e6 / (time.perf_counter() - start)


def time_slides() -> None:
    with use_empty_home() as home:
        print(
            f"single fields: {measure_single_field_rate(home):.2f} million pixels a second",
            flush=True,
        )
        for name, side_px in _SIDES_PX.items():
            write_slide(path := home / "slide.tif", side_px)
            print(name, end=": ", flush=True)
            subprocess.run([sys.executable, "-m", "benchmarks.slides", path], check=True)


def time_cluster() -> None:
    from tests.clusters import run_cluster

    times = []
    for workers in (1, 2):
        with use_empty_home() as home, run_cluster(home / "cluster", workers) as (address, _):
            for directory, copies in (("warm", 1), ("timed", 4)):
                (home / directory).mkdir()
                for number, rgb in enumerate(
                    load_real_fields()[: None if copies > 1 else 4] * copies
                ):
                    box = Box(number * copies, 0, number * copies + 1916, 1053 + copies)
                    (home / directory / f"{number}.png").write_bytes(
                        encode_png(tile_mirrored(rgb, box), 0.25)
                    )
                start = time.perf_counter()
                command = [sys.executable, "-m", "thyroboard", "histology", str(home / directory)]
                subprocess.run([*command, "--scheduler", address], check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    print_comparison("Two workers", times[1], "one", times[0])


if __name__ == "__main__":
    if sys.argv[1:] == ["cluster"]:
        time_cluster()
    elif sys.argv[1:]:
        time_scan(Path(sys.argv[1]))
    else:
        time_slides()
