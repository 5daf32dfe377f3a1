"""The stability line's text and the cohort map's colours."""

from pages.components.models.cohort_map import select_colours
from pages.components.stability import format_outcome
from thyroboard.plotting.charts import AWAY, TOWARDS
from thyroboard.probing.cohort_map import CLASS
from thyroboard.schema.study import Sweep, SweepSeries


def build_series(subject, *answers):
    return SweepSeries(
        key=subject,
        model_digest="",
        question="",
        subject=subject,
        scale="score",
        answers=answers,
        scores=(0.5, 0.5),
    )


def test_a_stable_main_answer_is_stated_before_another_answers_caveat():
    stable = build_series("the suspicion", "high", "high")
    fragile = build_series("the subtype", "adenoma", "carcinoma")
    sweep = Sweep(sources=(), fingerprint="", titles=("no change", "a blur"), series=())
    first_line, second_line = format_outcome(sweep, [stable, fragile]).splitlines()
    assert first_line.strip() == "**Stable:** the suspicion."
    assert "the subtype becomes" in second_line
    assert "Stable" not in format_outcome(sweep, [fragile, stable])


def test_the_positive_class_has_the_positive_colour_whatever_its_alphabetical_order():
    expected = {"not PTC-like": AWAY, "PTC-like": TOWARDS}
    assert select_colours(CLASS, ("not PTC-like", "PTC-like")) == expected
