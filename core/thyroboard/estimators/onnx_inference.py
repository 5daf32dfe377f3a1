"""Run ONNX networks, on one batch or tile by tile over an image of any size."""

import functools
import itertools
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from thyroboard.runtime.parallel import Progress, map_parallel

Network = Callable[[np.ndarray], np.ndarray]
# In order of preference. Only the package `onnxruntime-gpu` has the first.
_PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")

onnxruntime.disable_telemetry_events()


@functools.lru_cache(8)
def load_network(file: Path | bytes) -> Network:
    """Load a network as a thread-safe function of a (batch, height, width, channel) array."""
    return _Session(file)


class _Session:
    def __init__(self, file: Path | bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Tiles run side by side, a thread each, which scales better than threads within a layer.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every tile size seen
        self.file = file
        providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
        self.session = onnxruntime.InferenceSession(file, options, providers)
        self.input = self.session.get_inputs()[0].name

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self.session.run(None, {self.input: batch})[0]

    def __reduce__(self) -> tuple[Callable[..., Network], tuple[Path | bytes]]:
        """Pickle the file only, so that each cluster worker opens its own session."""
        return load_network, (self.file,)


TILE_PX = 576
CONTEXT_PX = 32
_STRIDE_PX = 16  # the encoder's; tiles on this grid see a nucleus as the whole picture would
GRID_PX = 3 * _STRIDE_PX


def round_zoom_to_grid(zoom: float) -> float:
    """Return the nearest zoom at which a whole number of pixels make `GRID_PX`.

    Parts of a slide that start on that grid are then seen just as they would be in one large
    image.
    """
    # So slight a change would only blur.
    return 1.0 if abs(zoom - 1) < 0.03 else GRID_PX / max(round(GRID_PX / zoom), 1)


def predict_maps(
    network: Network, rgb: np.ndarray, progress: Progress | None = None, tile_px: int = TILE_PX
) -> np.ndarray:
    """Return the network's maps as probabilities in 0-255."""

    def predict_probabilities(batch: np.ndarray) -> np.ndarray:
        # The logistic, without overflow.
        return (127.5 * np.tanh(network(batch) / 2) + 128).astype(np.uint8)

    return predict_tiled(predict_probabilities, rgb, progress, tile_px)


def predict_tiled(
    network: Network, rgb: np.ndarray, progress: Progress | None = None, tile_px: int = TILE_PX
) -> np.ndarray:
    """Return the network's maps, at its own resolution.

    The maps are joined before any object is cut out of them, so a seam cannot split or double one.
    """
    tiles = list(itertools.product(*(_split_into_spans(side, tile_px) for side in rgb.shape[:2])))

    def predict(tile: tuple[tuple[int, int], ...]) -> np.ndarray:
        (top, bottom), (left, right) = tile
        y, x = max(top - CONTEXT_PX, 0), max(left - CONTEXT_PX, 0)
        seen = _pad_to_stride(rgb[y : bottom + CONTEXT_PX, x : right + CONTEXT_PX])[None]
        maps = network(seen)[0]
        cell = seen.shape[1] // len(maps)
        return maps[
            (top - y) // cell : (bottom - y) // cell, (left - x) // cell : (right - x) // cell
        ]

    cores = list(map_parallel(predict, tiles, progress))
    columns = len({across for _, across in tiles})
    return np.vstack([np.hstack(cores[i : i + columns]) for i in range(0, len(cores), columns)])


def _pad_to_stride(rgb: np.ndarray) -> np.ndarray:
    height, width = rgb.shape[:2]
    return np.pad(rgb, ((0, -height % _STRIDE_PX), (0, -width % _STRIDE_PX), (0, 0)), "symmetric")


def _split_into_spans(length_px: int, tile_px: int) -> list[tuple[int, int]]:
    """Return spans on the stride's grid that cover `length_px`."""
    length_px += -length_px % _STRIDE_PX
    cuts = np.linspace(0, length_px // _STRIDE_PX, math.ceil(length_px / tile_px) + 1)
    return list(itertools.pairwise((cuts.round().astype(int) * _STRIDE_PX).tolist()))
