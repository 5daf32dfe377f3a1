"""A section as the viewer wants it."""

from typing import Any

import numpy as np
import pandas as pd
from plotly.colors import sample_colorscale

from pages.components.fields.scene import build_classed_scene, format_css_colour, serialize_outlines
from thyroboard.histology.features import GLOSSARY
from thyroboard.histology.fields import SectionField
from thyroboard.histology.modality import CLASS_COLOURS, classify_nuclei
from thyroboard.plotting.overlay import CONTROL, COUNTED
from thyroboard.schema.assessment import Region
from thyroboard.schema.source import Source
from thyroboard.schema.study import Evidence, Study

_TOOLTIP_COLUMNS = ("elongation", "contact", "irregularity", "notch_depth", "clearing", "pallor")
_RAMP = sample_colorscale("Viridis", 12)


def build_scene(study: Study, field: SectionField, coloured_by: str | None) -> dict[str, Any]:
    source, nuclei = field.source, field.nuclei
    classes = classify_nuclei(nuclei)
    shown = build_classed_scene(
        "histology", source, study.evidence[source.digest], classes, CLASS_COLOURS
    )
    values = nuclei[coloured_by].where(classes != "Left out") if coloured_by else pd.Series([])
    if coloured_by and values.notna().any():
        low, high = values.quantile([0.02, 0.98])
        shades = len(CLASS_COLOURS) + np.interp(values, [low, high + 1e-9], [0, len(_RAMP) - 1])
        shown["styleOf"] = (
            np.where(values.notna(), shades.round(), shown["styleOf"]).astype(int).tolist()
        )
        shown["styles"] += [{"colour": colour, "filled": True} for colour in _RAMP]
        term = GLOSSARY[coloured_by]
        text = f"{term.name}: {low:.3g} to {high:.3g} {term.unit}"
        shown["legend"] = [{"colours": _RAMP, "text": text}]
    return shown | {
        "tools": ["tumour", "control", "mark", "ruler"],
        "reasons": nuclei["left_out_of_score"].tolist(),
        "regions": [
            {
                "colour": format_css_colour(COUNTED if c.role == "tumour" else CONTROL),
                "points": np.ravel(c.points).tolist(),
            }
            for c in study.corrections
            if isinstance(c, Region) and c.source == source.digest
        ],
    }


def serialize_objects(source: Source, evidence: Evidence) -> dict[str, Any]:
    """Return the part of a scene that no correction changes, which the viewer fetches once."""
    nuclei, area = evidence.objects, "area_um2" if source.mpp else "area_px"
    values = {area: (nuclei["area_px"] * (source.mpp or 1) ** 2).round(1)}
    values |= {name: nuclei[name].round(2) for name in _TOOLTIP_COLUMNS}
    rows = [[GLOSSARY[name].name, GLOSSARY[name].unit, v.tolist()] for name, v in values.items()]
    return serialize_outlines(nuclei) | {"values": rows}
