"""Export outlined nuclei, and a slide's tables and maps, as files that other programs read."""

import json
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import pandas as pd
import shapely

from thyroboard.io.images import encode_labels, encode_png
from thyroboard.microscopy.results import SlideResults
from thyroboard.nuclei.rasterization import rasterize_outlines
from thyroboard.schema.source import Box


def encode_geojson(
    nuclei: pd.DataFrame,
    columns: Sequence[str],
    classes: np.ndarray,
    colours: Mapping[str, tuple[int, int, int]],
) -> bytes:
    """Return the nuclei as GeoJSON detections that QuPath reads."""
    # Dropping the points along straight runs changes no outline.
    outlines = shapely.simplify(nuclei["outline"].to_numpy(), 1e-6, preserve_topology=False)
    geometries = shapely.to_geojson(shapely.transform(outlines, lambda points: points.round(2)))
    values = nuclei[list(columns)].round(4).reset_index().to_dict("records")
    features = [
        {
            "type": "Feature",
            "geometry": json.loads(geometry),
            "properties": {
                "objectType": "detection",
                "classification": {"name": name, "color": colours[name]},
                "measurements": {key: value for key, value in row.items() if pd.notna(value)},
            },
        }
        for geometry, name, row in zip(geometries, classes, values, strict=True)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


def encode_label_image(nuclei: pd.DataFrame, shape: tuple[int, ...]) -> tuple[str, bytes]:
    """Return the file-name suffix and the content of a label image of every nucleus."""
    labels = rasterize_outlines(nuclei["outline"].to_numpy(), nuclei.index.to_numpy(), shape)
    suffix, content = encode_labels(labels)
    return f"nuclei.{suffix}", content


_OPACITIES = 45, 170  # of the lowest value and the highest, so that quiet tissue stays readable
_OVERVIEW_PX = 1200


def map_to_viridis(fractions: np.ndarray) -> np.ndarray:
    """Return the viridis RGB colour of each value from 0 to 1."""
    colours = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_VIRIDIS)[
        :, 0, ::-1
    ]
    return colours[np.rint(255 * fractions.clip(0, 1)).astype(int)]


def get_value_range(findings: SlideResults) -> tuple[float, float]:
    """Return the map's range: of the nuclear score, or of the percentage of grooved nuclei."""
    return 0, 30 if findings.scan.method.smear else 3


def render_tile_map(
    findings: SlideResults, values: pd.Series, low: float, high: float
) -> np.ndarray:
    """Return an RGBA pixel for each tile. `values` is indexed as the measured tiles are."""
    slide = findings.scan.slide
    side_px = findings.scan.method.get_side_px(slide)
    layer = np.zeros((*(-(-side // side_px) for side in slide.size[::-1]), 4), np.uint8)
    corners = np.array(findings.tiles, int).reshape(-1, 4)[values.index.to_numpy(int), :2]
    columns, rows = corners.T // side_px
    fractions = (values.to_numpy(float) - low) / max(high - low, 1e-9)
    layer[rows, columns] = np.c_[
        map_to_viridis(fractions), np.interp(fractions, (0, 1), _OPACITIES)
    ]
    return layer


def render_overview(
    findings: SlideResults, side_px: int = _OVERVIEW_PX
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slide's overview, plain and under its map."""
    slide = findings.scan.slide
    zoom = min(side_px / max(slide.size), 1)
    rgb = slide.read_region(slide.box, zoom=zoom)
    if findings.ranked is None:
        return rgb, rgb
    layer = render_tile_map(findings, findings.ranked["value"], *get_value_range(findings))
    tile_px = zoom * findings.scan.method.get_side_px(slide)
    rows, columns = (((np.arange(side) + 0.25) / tile_px).astype(int) for side in rgb.shape[:2])
    layer = layer.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    return rgb, (rgb + layer[..., 3:] / 255 * (layer[..., :3] - rgb.astype(float))).astype(np.uint8)


def build_tile_table(findings: SlideResults) -> pd.DataFrame:
    table = pd.DataFrame(findings.tiles, columns=[f"{edge}_px" for edge in Box._fields])
    counted = findings.nuclei["tile"][findings.nuclei["why_not"] == ""].value_counts()
    name = "grooved_percent" if findings.scan.method.smear else "nuclear_score"
    return table.assign(
        nuclei_counted=counted.reindex(table.index, fill_value=0),
        **{name: None if findings.ranked is None else findings.ranked["value"]},
        skipped=[findings.scan.found[tile].rejection for tile in findings.tiles],
    )


def build_slide_files(findings: SlideResults) -> dict[str, bytes]:
    nuclei = findings.nuclei.drop(columns=["outline", "label"], errors="ignore")
    # The lines are in each tile's own pixels.
    nuclei = nuclei.drop(columns=[name for name in nuclei if name.startswith("line_")])
    return {
        "tiles.csv": build_tile_table(findings).to_csv(index_label="tile").encode(),
        "nuclei.parquet": nuclei.to_parquet(index=False),
        "map.png": encode_png(
            render_overview(findings)[1], generated=findings.scan.slide.generated
        ),
    }
