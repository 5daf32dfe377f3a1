"""Count how Buda's eight readers depart from the consensus, and validate the model by nodule."""

from pathlib import Path

import numpy as np
import pandas as pd
import typer

from thyroboard.schema.assessment import Estimate
from thyroboard.stats.intervals import bootstrap_intervals
from thyroboard.ultrasound.guidelines import RULES
from thyroboard.ultrasound.reader_variation import (
    COUNTS_FILE,
    FOCUS_TITLES,
    GROUPS,
    ReaderCounts,
    compute_spread,
)

DESCRIPTORS = [*GROUPS, *FOCUS_TITLES]


def read_ratings(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the consensus's and the readers' rows by case, with each descriptor in points."""
    table = pd.read_csv(data / "buda2019" / "ratings.csv", index_col="case")
    table = table.rename(columns={f"{group}_points": group for group in GROUPS})
    for focus in FOCUS_TITLES:
        table[focus] *= RULES["acr"]["points"]["foci"][focus]
    table["size_mm"] = (10 * table["size_cm"]).round(1)
    is_consensus = table["reader"] == "consensus"
    return table[is_consensus], table[~is_consensus]


def count_readings(consensus: pd.DataFrame, readers: pd.DataFrame) -> ReaderCounts:
    readings: dict[str, dict[int, dict[int, int]]] = {name: {} for name in DESCRIPTORS}
    for name, table in readings.items():
        for agreed, given in sorted(
            zip(readers.index.map(consensus[name]), readers[name], strict=True)
        ):
            row = table.setdefault(agreed, {})
            row[given] = row.get(given, 0) + 1
    return ReaderCounts(readings=readings)


def predict_held_out(consensus: pd.DataFrame, readers: pd.DataFrame) -> pd.DataFrame:
    """Return each nodule's fraction of FNA advice by each method, fitted to the other nodules."""
    rows = {}
    for case, nodule in consensus.iterrows():
        others = readers.drop(index=case)
        counts, points = count_readings(consensus, others), nodule[DESCRIPTORS].to_dict()
        spread = compute_spread(counts, points, nodule["size_mm"], RULES["acr"]["levels"])
        has_same_advice = others.index.map(consensus["acr_fna"]) == nodule["acr_fna"]
        rows[case] = {
            "model": spread.fna_fraction,
            "constant": others["acr_fna"].mean(),
            "consensus": nodule["acr_fna"],
            "calibrated consensus": others["acr_fna"][has_same_advice].mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def estimate_brier_scores(consensus: pd.DataFrame, readers: pd.DataFrame) -> dict[str, Estimate]:
    """Return each method's Brier score over readings, and each baseline's excess over the model."""
    predicted = predict_held_out(consensus, readers).loc[readers.index]
    errors = predicted.sub(readers["acr_fna"].to_numpy(), axis=0) ** 2
    excesses = errors.drop(columns="model").sub(errors["model"].to_numpy(), axis=0)
    columns = dict(errors.items()) | {f"{name} less model": e for name, e in excesses.items()}
    return bootstrap_intervals(
        lambda weights: {name: np.average(e, weights=weights) for name, e in columns.items()},
        readers.index.to_numpy(),
    )


def write_reader_counts(data: Path) -> None:
    """Rebuild the counts from DATA/buda2019, and print the held-out Brier scores."""
    consensus, readers = read_ratings(data)
    COUNTS_FILE.write_text(count_readings(consensus, readers).model_dump_json(indent=1) + "\n")
    for name, score in estimate_brier_scores(consensus, readers).items():
        print(f"{name}: {score.format_interval('.3f')}")


if __name__ == "__main__":
    typer.run(write_reader_counts)
