"""`thyroboard models`"""

import json
from typing import Annotated

import typer

from thyroboard.cli.options import AsJson, FailureLog


def print_models(
    recipes: Annotated[
        bool, typer.Option("--recipes", help="List what can be trained instead.")
    ] = False,
    bundled: Annotated[
        bool, typer.Option("--bundled", help="Print the card of every bundled model instead.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List your own models and the shipped ones."""
    from thyroboard.registry import list_model_paths, list_recipes, open_model

    if bundled:
        _print_bundled_cards(as_json)
        return
    if recipes:
        for recipe in list_recipes().values():
            presets = {name: preset.summary for name, preset in recipe.presets.items()}
            lines = [
                f"{recipe.name}: {recipe.title}",
                *(f"  {name}: {text}" for name, text in presets.items()),
            ]
            print(
                json.dumps({"name": recipe.name, "title": recipe.title, "presets": presets})
                if as_json
                else "\n".join(lines)
            )
        return
    failures = FailureLog()
    for path in list_model_paths():
        with failures.suppress_input_error(path):
            model = open_model(path)
            card = model.card
            metrics = {name: estimate.value for name, estimate in card.metrics.items()}
            facts = card.model_dump(include={"name", "recipe", "modality", "basis", "classes"})
            facts |= {
                "id": path.stem,
                "path": str(path),
                "digest": model.digest,
                "metrics": metrics,
            }
            quality = (
                f"mAP 0.5 {metrics['map_50']:.2f}"
                if model.model_type == "detector"
                else f"accuracy {metrics['accuracy']:.0%} "
                f"(commonest class {metrics['majority_accuracy']:.0%})"
            )
            summary = f"{path.stem}: {card.question} {card.recipe}, basis {card.basis}, {quality}"
            print(json.dumps(facts) if as_json else summary)
    failures.exit_if_any()


def _print_bundled_cards(as_json: bool) -> None:
    from thyroboard.probing.bundled_cards import list_bundled_cards

    for card in list_bundled_cards():
        sections = [f"## {heading}\n\n{body}" for heading, body in card.sections.items()]
        text = "\n\n".join([f"# {card.title} ({card.id})", card.introduction, *sections, ""])
        print(json.dumps(card._asdict()) if as_json else text)
