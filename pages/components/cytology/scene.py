"""A smear as the viewer wants it."""

from typing import Any

import numpy as np

from pages.components.fields.scene import (
    build_classed_scene,
    flatten_points,
    format_css_colour,
    serialize_outlines,
)
from thyroboard.cytology.fields import SmearField
from thyroboard.cytology.measurement import LINE_COLUMNS
from thyroboard.cytology.modality import CLASS_COLOURS, classify_nuclei
from thyroboard.schema.source import Source
from thyroboard.schema.study import Evidence, Study

_UNMARKED = "Not marked"


def build_scene(study: Study, field: SmearField) -> dict[str, Any]:
    evidence, nuclei = study.evidence[field.source.digest], field.nuclei
    classes = classify_nuclei(nuclei)
    missed = ~nuclei.index.isin(evidence.objects.index)
    # Most of these nuclei are unreviewed, so the legend must not say that they have no groove.
    titles = np.where(classes == "No groove", _UNMARKED, classes)
    colours = {_UNMARKED if name == "No groove" else name: c for name, c in CLASS_COLOURS.items()}
    return build_classed_scene("cytology", field.source, evidence, titles, colours) | {
        "tools": [*["groove", "mark"] * (not field.rejection), "ruler"],
        "reasons": nuclei["left_out"].tolist(),
        "traced": [] if field.finds else np.flatnonzero(nuclei["software_grooved"]).tolist(),
        "regions": [
            {"colour": format_css_colour(CLASS_COLOURS[name]), "points": flatten_points(outline)}
            for name, outline in zip(classes[missed], nuclei["outline"][missed], strict=True)
        ],
    }


def serialize_objects(source: Source, evidence: Evidence) -> dict[str, Any]:
    """Return the part of a scene that no correction changes, which the viewer fetches once."""
    nuclei = evidence.objects[:0] if evidence.rejection else evidence.objects
    diameter = 2 * np.sqrt(nuclei["area_px"] / np.pi) * (source.mpp or 1)
    values = [
        ("Diameter", "µm" if source.mpp else "pixels", diameter.round(1)),
        ("Contrast of its clearest line", "%", (100 * nuclei["contrast"]).round()),
        ("Length of that line", "diameters", nuclei["length"].round(1)),
    ]
    return serialize_outlines(nuclei) | {
        "values": [[name, unit, column.tolist()] for name, unit, column in values],
        "lines": nuclei[LINE_COLUMNS].to_numpy().round(1).tolist(),
    }
