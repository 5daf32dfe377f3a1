"""A smear field against segmenting it alone, and the groove score's figures."""

from dataclasses import replace

import numpy as np

from benchmarks.timing import DATA, measure_seconds, use_empty_home
from scripts.segmenter_training.datasets import load_smears
from tests.cytology.drawn import (
    collect_untouched,
    load_held_out_fields,
    measure_drawn_grooves,
    read_field,
)
from tests.cytology.ground_truth import count_by_label, read_ptc_smear
from thyroboard import cytology
from thyroboard.nuclei.segmenter import SMEARS, load_segmenter
from thyroboard.schema.source import Scale, Source

if __name__ == "__main__":
    with use_empty_home():
        smears = load_smears(DATA / "cytology", "test")
        # The paper's field size, filled with the most cellular part of the most cellular smear.
        densest = max(smears, key=lambda field: field.labels.max())
        rgb = np.pad(densest.rgb, ((0, 1007), (0, 1920), (0, 0)), "reflect")[:1007, :1920].copy()
        source, runs = Source.from_rgb(rgb, "", Scale(densest.mpp)), iter(range(99))
        whole_s = measure_seconds(lambda: cytology.assess(replace(source, digest=f"{next(runs)}")))
        alone_s = measure_seconds(lambda: load_segmenter(SMEARS).find(rgb, 1))
        print(f"1920×1007: {whole_s:.2f} s, {whole_s / alone_s:.2f} times segmenting alone")

        found = sum(len(read_field(field.rgb, field.mpp).nuclei) for field in smears)
        for kind in ("smears", "sections"):
            nuclei = collect_untouched(fields := load_held_out_fields(DATA, kind))
            fraction = f" ({len(nuclei) / found:.0%} of those found)" * (kind == "smears")
            flagged = nuclei["software_grooved"].mean()
            print(f"{kind}: {flagged:.1%} of {len(nuclei)} untouched nuclei{fraction} are flagged")
            grooves = measure_drawn_grooves(fields)
            by_contrast = grooves.groupby("contrast")["found"].mean().round(3).to_dict()
            print(f"  recall {grooves['found'].mean():.3f} of {len(grooves)}: {by_contrast}")

        nuclei = read_ptc_smear(DATA)
        for half in ("tuning", "held_out"):
            print(f"real PTC smear, {half} half:\n{count_by_label(nuclei, half)}")
