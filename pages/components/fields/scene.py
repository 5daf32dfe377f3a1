"""A field as the viewer and the galleries want it; `viewer.js` describes the form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely

from pages.components.viewer.images import MAX_REACH_PX
from thyroboard.plotting.overlay import Colour
from thyroboard.schema.source import Source
from thyroboard.schema.study import Evidence

_GALLERY_LENGTH = 7


def build_url(page: str, source: Source, path: str) -> str:
    return f"/api/{page}/{source.digest}/{path}"


def format_css_colour(colour: Colour) -> str:
    return "rgb({}, {}, {})".format(*colour)


def build_classed_scene(
    page: str,
    source: Source,
    evidence: Evidence,
    classes: np.ndarray,
    colours: Mapping[str, Colour],
) -> dict[str, Any]:
    """Return the scene of an image, with each nucleus outlined in the colour of its class."""
    corrected = "Lighting corrected for measuring" * evidence.facts.get("light_corrected", False)
    return {
        "picture": {
            "url": build_url(page, source, "tiles"),
            "width": source.box.right,
            "height": source.box.bottom,
        },
        "mpp": source.mpp,
        "flag": "Generated example, not a patient" if source.generated else corrected,
        "objects": build_url(page, source, f"objects?version={evidence.key}"),
        "styles": [
            {"colour": format_css_colour(colour), "filled": False} for colour in colours.values()
        ],
        "styleOf": pd.Categorical(classes, list(colours)).codes.tolist(),
        "legend": [
            {"colours": [format_css_colour(colour)], "text": f"{name} {count:,}"}
            for name, colour in colours.items()
            if (count := np.count_nonzero(classes == name))
        ],
    }


def serialize_outlines(nuclei: pd.DataFrame) -> dict[str, Any]:
    diameter_px = 2 * np.sqrt(nuclei["area_px"].median() / np.pi) if len(nuclei) else 1
    # Simplifying smooths the pixels' steps, and leaves a third of the points.
    outlines = shapely.simplify(nuclei["outline"].to_numpy(), diameter_px / 55)
    return {
        "labels": nuclei.index.tolist(),
        "diameter": float(diameter_px),
        "outlines": list(map(flatten_points, outlines)),
    }


def flatten_points(outline: shapely.Polygon) -> list[float]:
    return shapely.get_coordinates(outline).round(1).ravel().tolist()


class NucleusThumbnails:
    """Small pictures of a field's nuclei, all at one magnification."""

    def __init__(
        self, page: str, source: Source, nuclei: pd.DataFrame, reach: float = 1.25
    ) -> None:
        self.page, self.source = page, source
        self.centres = nuclei[["x_px", "y_px"]].round().astype(int)
        reach_px = round(reach * np.sqrt(nuclei["area_px"].quantile(0.9))) + 1
        self.reach_px = min(reach_px, MAX_REACH_PX)

    def get_url(self, label: int) -> str:
        x, y = self.centres.loc[label]
        return build_url(self.page, self.source, f"portraits/{x}/{y}/{self.reach_px}")

    def build_row(self, captions: pd.Series) -> list[dict[str, Any]]:
        return [
            {"url": self.get_url(label), "caption": caption, "label": label}
            for label, caption in captions.head(_GALLERY_LENGTH).to_dict().items()
        ]

    def group_by_reason(self, reasons: pd.Series) -> dict[str, list[dict[str, Any]]]:
        return {
            str(reason).capitalize(): self.build_row(pd.Series("", group.index))
            for reason, group in reasons.groupby(reasons)
            if reason
        }
