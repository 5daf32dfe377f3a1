import pytest

from thyroboard.plotting.stability import plot_sweep
from thyroboard.schema.study import SweepSeries


@pytest.mark.parametrize("scores", [(0.87, 0.8), (0.0, 0.02), (0.0, 1.0), (1.0, None), (0.5, 0.5)])
def test_the_axis_of_a_unit_score_stays_within_0_and_1(scores):
    names = dict.fromkeys(("key", "model_digest", "question", "subject", "scale"), "score")
    series = SweepSeries(**names, answers=("high", "high"), scores=scores)
    figure = plot_sweep(["original", "blurred"], series, 2)
    low, high = figure.layout.xaxis.range
    assert 0 <= low <= min(figure.data[0].x) <= max(figure.data[0].x) <= high <= 1
    assert low < high
