"""Stability sweeps of real images, beside one assessment of the same image."""

import time

from benchmarks.histology import build_mosaic
from benchmarks.timing import DATA, use_empty_home
from thyroboard.explain.stability import iter_sweep
from thyroboard.io.images import read_image
from thyroboard.modality import get_modality
from thyroboard.schema.source import Scale, Source
from thyroboard.schema.study import Study


def time_sweep(name: str, source: Source) -> None:
    """Time a sweep of an image that has been assessed, as it has when the user clicks."""
    modality = get_modality(name)
    mirrored = Source.from_rgb(source.rgb[:, ::-1], "warm-up", source.scale)
    modality.analyze(modality.measure(Study((mirrored,))))
    start_cpu_s = time.process_time()
    study = modality.measure(Study((source,)))
    modality.analyze(study)
    single_cpu_s = time.process_time() - start_cpu_s

    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    times = [
        (time.perf_counter() - start_s, time.process_time() - start_cpu_s)
        for _ in iter_sweep(modality, study)
    ]
    points = {"unchanged": times[0], "first perturbed": times[1], "last": times[-1]}
    print(f"{name}, {source.box.right}×{source.box.bottom}, {len(times)} points:")
    for title, (wall_s, cpu_s) in points.items():
        print(f"  {title} point at {wall_s:.2f} s ({cpu_s:.2f} s of CPU)")
    print(f"  {times[-1][1] / single_cpu_s:.1f} times one assessment's {single_cpu_s:.2f} s of CPU")


if __name__ == "__main__":
    with use_empty_home():
        time_sweep("ultrasound", read_image(DATA / "ultrasound/tn5000/images/003019.webp"))
        time_sweep("histology", Source.from_rgb(build_mosaic(1916, 1053), "", Scale(0.25)))
        time_sweep("cytology", read_image(DATA / "cytology/teaching-fields/guan2019_fig1A.png"))
