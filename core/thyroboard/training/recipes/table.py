"""Böhland's search on any table of numbers and categories."""

from thyroboard.training.recipe import BOHLAND_PRESETS, UNTUNED, Recipe

RECIPE = Recipe(
    name="table",
    title="Any table of numbers and categories",
    modality="table",
    presets=BOHLAND_PRESETS,
    baseline=UNTUNED,
    departures=("Gaps take the training median, and each category becomes a column.",),
)
