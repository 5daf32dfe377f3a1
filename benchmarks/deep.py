"""The frozen encoder beside a fine-tuned ResNet-18, on frozen against paraffin sections of MoNuSeg.

It takes a quarter of an hour. Name parts to run those alone: training, prediction or memory.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.interfaces import time_command
from benchmarks.timing import DATA, measure_seconds, print_comparison, use_empty_home
from thyroboard.estimators.onnx_inference import load_network
from thyroboard.histology.deep.training import (
    BUNDLED_ENCODER,
    BUNDLED_FILE,
    build_training_request,
    train_deep,
)
from thyroboard.io.images import encode_png
from thyroboard.registry import find_recipe
from thyroboard.runtime.parallel import map_parallel
from thyroboard.synthetic.histology import generate_type
from thyroboard.training.dataset import load_review


def time_training(home: Path) -> None:
    directory = DATA / "histology" / "monuseg"
    manifest = pd.read_csv(directory / "manifest.csv")
    table = manifest[["patient"]].assign(
        file=[directory / name for name in manifest["file"]],
        diagnosis=manifest["slide_type"],
        mpp=np.where(manifest["patient"].str.startswith("TCGA-HE"), 0.5, 0.25),
    )
    table.to_csv(home / "cohort.csv", index=False)
    times_s = []
    for recipe in map(find_recipe, ("embedding", "bohland-cnn")):
        start = time.perf_counter()
        model = train_deep(
            load_review(home / "cohort.csv", recipe), build_training_request(recipe), ""
        ).model
        times_s.append(time.perf_counter() - start)
        print(
            recipe.name,
            {name: figure.format_interval() for name, figure in model.card.metrics.items()},
        )
    print_comparison("embedding", times_s[0], "bohland-cnn", times_s[1])


def time_prediction(_: Path) -> None:
    from thyroboard.networks.architectures import FeatureMap, FrozenEncoder, PatchClassifier
    from thyroboard.networks.training import export_onnx

    _compare_with_torch("The shipped encoder", FrozenEncoder(BUNDLED_ENCODER), BUNDLED_FILE, 224)
    resnet = PatchClassifier("resnet18.a1_in1k", 2, pretrained=True, dropout=0, wang_filter=False)
    _compare_with_torch("ResNet-18", mapper := FeatureMap(resnet), export_onnx(mapper, 512), 512)


def _compare_with_torch(name: str, module: Any, onnx: Path | bytes, side_px: int) -> None:
    import torch

    patches = np.random.default_rng(0).integers(256, size=(24, side_px, side_px, 3), dtype=np.uint8)
    network, pixels = load_network(onnx), torch.from_numpy(patches).permute(0, 3, 1, 2).float()
    ours_s = measure_seconds(lambda: list(map_parallel(network, list(patches[:, None]))))

    def time_eager(inputs: Any, batch: int) -> float:
        return measure_seconds(lambda: list(map(module, inputs.split(batch))), 3)

    with torch.inference_mode():
        for layout, inputs in (("as it comes", pixels.contiguous()), ("channels last", pixels)):
            print_comparison(
                name,
                ours_s,
                f"eager torch, {layout}",
                min(time_eager(inputs, 1), time_eager(inputs, 8)),
            )
        ours, theirs = network(patches[:1]), module(pixels[:1]).permute(0, 2, 3, 1).numpy()
    print(f"  largest difference: {abs(ours - theirs).max() / abs(theirs).max():.2%} of the range")


def measure_memory(home: Path) -> None:
    kinds = ("normal", "papillary carcinoma")
    sheets = [generate_type(kind, 0, 2400) for kind in kinds]
    for count in (30, 300):
        rng = np.random.default_rng(count)
        for number, (top, left) in enumerate(rng.integers(1500, size=(count, 2))):
            (directory := home / f"{count}" / kinds[number % 2] / f"{number}").mkdir(parents=True)
            rgb = sheets[number % 2][top : top + 540, left : left + 540]
            (directory / "a.png").write_bytes(encode_png(rgb, 0.25))
        for recipe, *options in (["embedding"], ["bohland-cnn", "--preset=trial"]):
            _, peak_mb = time_command("train", recipe, home / f"{count}", *options)
            print(f"{recipe}, {count} images: peak {peak_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    for part in (time_training, time_prediction, measure_memory):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with use_empty_home() as home:
                part(home)
