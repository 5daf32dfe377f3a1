"""Measuring and segmenting nuclei beside their peers, on mosaics of real fields."""

from functools import partial

import numpy as np
from skimage.measure import regionprops_table

from benchmarks.timing import DATA, measure_seconds, print_comparison
from thyroboard import nuclei
from thyroboard.io.images import read_image

SHAPES = ("area", "perimeter", "eccentricity", "solidity")


def build_mosaic(width_px: int, height_px: int) -> np.ndarray:
    paths = sorted((DATA / "histology/monuseg/test/images").iterdir())
    fields = [read_image(path).rgb for path in paths] * 3
    columns, rows = -(-width_px // 1000), -(-height_px // 1000)
    whole = np.vstack([np.hstack(fields[row * columns :][:columns]) for row in range(rows)])
    return whole[:height_px, :width_px].copy()


def time_features(rgb: np.ndarray) -> None:
    labels = nuclei.segment(rgb, 0.25)
    ours_s = measure_seconds(lambda: nuclei.measure(rgb, labels, 0.25), 9)
    peer_s = measure_seconds(lambda: regionprops_table(labels, properties=SHAPES))
    print_comparison(
        f"36 features of {labels.max()} nuclei", ours_s, "regionprops_table, 4", peer_s
    )
    copies = np.where(labels > 0, labels + labels.max() * np.arange(10)[:, None, None], 0)
    many = np.block([list(copies[:5]), list(copies[5:])]).astype(np.int32)
    tenfold_s = measure_seconds(partial(nuclei.measure, np.tile(rgb, (2, 5, 1)), many, 0.25))
    print(f"Ten times the nuclei: {tenfold_s / ours_s:.1f} times the time")


def time_segmenter(rgb: np.ndarray) -> None:
    from benchmarks.classic_unet import ClassicUNet

    ours_s, peer = measure_seconds(lambda: nuclei.segment(rgb, 0.25)), ClassicUNet().eval()
    peer(rgb[:256, :256])
    print_comparison(
        "Segmenting 1916×1053",
        ours_s,
        "classic U-Net",
        measure_seconds(lambda: peer(rgb), 1, False),
    )


if __name__ == "__main__":
    time_features(field := build_mosaic(1916, 1053))
    time_segmenter(field)
