import cv2
import numpy as np
import pandas as pd
import shapely
from scipy.special import expit

from thyroboard.cytology.grooves import FILE, filter_input, predict_line_likeness
from thyroboard.cytology.measurement import build_nuclei_table
from thyroboard.estimators.onnx_inference import load_network
from thyroboard.nuclei import bands


def test_filtering_only_around_nuclei_equals_filtering_the_whole_image(smear):
    window = np.s_[300:700, 400:900]
    grey, labels = cv2.cvtColor(smear.source.rgb, cv2.COLOR_RGB2GRAY)[window], smear.labels[window]
    expected = expit(load_network(FILE)(filter_input(grey, labels)[None])[0, ..., 0])
    assert expected[labels > 0].max() > 0.3
    actual = predict_line_likeness(grey, labels)
    np.testing.assert_allclose(actual[labels > 0], expected[labels > 0], atol=1e-4)


def test_measuring_in_bands_equals_measuring_the_whole_image(smear, monkeypatch):
    source = smear.source
    arguments = source, source.rgb, smear.labels, shapely.box(*source.box)
    expected = build_nuclei_table(*arguments)
    monkeypatch.setattr(bands, "BAND_PIXELS", 1)  # four bands of the minimum height
    actual = build_nuclei_table(*arguments)
    assert len(expected) > 50
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)
