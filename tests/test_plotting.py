import pandas as pd

from pages.components.histology.deep_evidence import VOTE_COLOURS
from thyroboard.plotting.agreement import plot_pairwise_kappas
from thyroboard.plotting.charts import NEUTRAL, SERIES
from thyroboard.plotting.explanations import plot_waterfall
from thyroboard.schema.assessment import Explanation


def test_no_chart_prints_a_negative_zero():
    explanation = Explanation.from_additive_terms("points", {"a": -0.001})
    (bars,) = plot_waterfall({"Case": explanation}, {}, "points").data
    assert bars.text == ("+0.00", "<b>0.00</b>")
    (heat_map,) = plot_pairwise_kappas(pd.DataFrame([[1, -0.001], [-0.001, 1]], ["A", "B"])).data
    assert heat_map.text[0][1] == "0.00"


def test_seven_classes_have_distinct_colours_and_none_is_grey():
    for colours in (SERIES, VOTE_COLOURS):
        assert len(set(colours) - {NEUTRAL}) >= 7
