"""Fit the line filter on two thirds of the development fields, and the rule on the rest."""

from functools import partial
from pathlib import Path

import numpy as np
import typer

from scripts.groove_training.crops import build_batch
from scripts.groove_training.datasets import load_development_sheets
from scripts.groove_training.drawing import draw_groove, look_alike_in
from scripts.groove_training.weights import fit_rule, measure_sheets
from thyroboard.cytology.grooves import FILE, RULE_FILE
from thyroboard.networks.architectures import LineFilter, compute_line_loss
from thyroboard.networks.training import Predict, Schedule, Task, export_onnx, train_network


def main(sections: Path, smears: Path, steps: int = 4_000) -> None:
    """Set the groove score. Run it again to resume."""
    sheets = load_development_sheets(sections, smears)
    likelihood = sheets[::3]
    del sheets[::3]
    (checkpoint := Path("checkpoints", "grooves.pt")).parent.mkdir(exist_ok=True)
    inputs, lines = map(
        np.concatenate, zip(*(build_batch(likelihood, step) for step in range(30)), strict=True)
    )

    def validate_filter(predict: Predict) -> float:
        logits = predict(inputs)
        return -100 * float((np.logaddexp(0, logits) - lines * logits).mean())

    task = Task(partial(build_batch, sheets), compute_line_loss, validate_filter)
    network = train_network(LineFilter, task, Schedule(steps, 6e-3), checkpoint, print)
    FILE.parent.mkdir(exist_ok=True)
    FILE.write_bytes(export_onnx(network))
    plain, alike, grooved = (
        measure_sheets(likelihood, how) for how in (None, look_alike_in, draw_groove)
    )
    RULE_FILE.write_text(
        (fitted := fit_rule(plain, alike, grooved)).model_dump_json(indent=1) + "\n"
    )
    for name, nuclei in (("untouched", plain), ("look-alikes", alike), ("grooved", grooved)):
        flagged = (fitted.compute_scores(nuclei) >= 0).groupby(nuclei["is_smear"])
        print(name, flagged.agg(["size", "mean"]).round(3).to_dict("index"))


if __name__ == "__main__":
    typer.run(main)
