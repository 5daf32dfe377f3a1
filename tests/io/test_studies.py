from dataclasses import replace

import numpy as np
import pandas as pd

from thyroboard.histology.analysis import analyze
from thyroboard.histology.api import measure_study
from thyroboard.io.studies import load_study, save_study
from thyroboard.schema.assessment import Mark, Override, Region
from thyroboard.schema.source import Source


def test_a_study_round_trips_and_reads_the_same(bland, florid, tmp_path):
    glass = Source.from_rgb(np.full((99, 99, 3), 240, np.uint8), "glass")
    digest = florid.source.digest
    study = replace(
        measure_study([florid.source, glass], control=bland.source),
        corrections=(
            Region(source=digest, role="tumour", points=((0, 0), (700, 0), (700, 570))),
            Mark(source=digest, point=(400, 100), keep=False),
            Override(source=digest, finding="membrane", present=False),
        ),
    )
    study = replace(study, assessment=analyze(study))
    save_study(study, tmp_path)
    loaded = load_study(tmp_path)
    assert loaded.sources == study.sources
    np.testing.assert_array_equal(loaded.sources[0].rgb, florid.source.rgb)
    pd.testing.assert_frame_equal(loaded.evidence[digest].objects, study.evidence[digest].objects)
    assert loaded.assessment == study.assessment == analyze(loaded)


def test_a_removed_source_leaves_no_file(bland, florid, tmp_path):
    save_study(measure_study([florid.source, bland.source]), tmp_path)
    save_study(measure_study(bland.source), tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".npy", ".parquet"]
    assert not list(tmp_path.glob(f"{florid.source.digest}*"))
