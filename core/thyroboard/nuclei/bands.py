"""Measure the nuclei of a large image in horizontal bands, which bounds the memory."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from thyroboard.nuclei.labels import LabelImage
from thyroboard.runtime.parallel import map_parallel

BAND_PIXELS = 4_000_000
_MIN_BAND_ROWS = 256
_MARGIN_PX = 32  # beyond a nucleus; more than any measure's filter reaches

MeasureBand = Callable[[slice, LabelImage], pd.DataFrame]


def measure_in_bands(nuclei: LabelImage, measure_band: MeasureBand) -> pd.DataFrame:
    """Return the rows that `measure_band` gives, one for each nucleus, indexed by label.

    `measure_band` gets a range of image rows and the nuclei in them, and returns a table indexed
    by label. A nucleus takes its row from the band that holds it whole, with a margin. Each band
    starts on an even row, so a filter of stride 2 sees what it would see in the whole image.
    """
    height, width = nuclei.labels.shape
    band_rows = max(BAND_PIXELS // width, _MIN_BAND_ROWS) // 2 * 2
    if height <= band_rows or not len(nuclei.boxes):
        return measure_band(slice(0, height), nuclei)
    band_indices = nuclei.boxes[:, 1] // band_rows

    def measure_own_nuclei(band_index: int) -> pd.DataFrame:
        own_boxes = nuclei.boxes[band_indices == band_index]
        top = max(band_index * band_rows - _MARGIN_PX, 0)
        rows = slice(top, int(own_boxes[:, 2].max()) + _MARGIN_PX)
        table = measure_band(rows, LabelImage.of(nuclei.labels[rows]))
        return table.loc[own_boxes[:, 0]]

    tables = map_parallel(measure_own_nuclei, np.unique(band_indices).tolist())
    return pd.concat(tables).sort_index().set_axis(nuclei.index)
