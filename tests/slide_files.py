"""Small slides and their annotations."""

import json
from functools import partial

import shapely

from thyroboard.synthetic.histology import tile_mirrored, write_pyramid


def write_slide(path, rgb, size=(1536, 1024), mpp=0.25, **options):
    """Paved with `rgb`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_pyramid(path, partial(tile_mirrored, rgb), size, mpp, **options)
    return path


def encode_qupath(*named):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {"objectType": "annotation", "classification": name and {"name": name}},
        }
        for name, shape in named
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
