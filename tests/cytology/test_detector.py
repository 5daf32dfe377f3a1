import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.special import logit

from thyroboard.cytology.detector_evaluation import (
    BoxCohort,
    compute_detection_metrics,
    match_detections,
    split_cohort,
)
from thyroboard.cytology.detector_training import build_mosaic
from thyroboard.errors import InputError
from thyroboard.estimators.box_maps import Detections, build_target_maps, decode_detections


def sample_boxes(rng, count):
    corners = rng.uniform(0, 600, (count, 2))
    return np.c_[corners, corners + rng.uniform(20, 45, (count, 2))]


@pytest.mark.parametrize("seed", range(4))
def test_map_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    truths = [sample_boxes(rng, count) for count in (0, 1, 12, 40, 90)]
    found = []
    for truth in truths:
        near = np.repeat(truth, rng.integers(0, 3, len(truth)), axis=0)
        boxes = rng.permutation(
            np.vstack([near + rng.normal(0, 2.5, near.shape), sample_boxes(rng, 20)])
        )
        found.append(Detections(boxes, np.sort(rng.random(len(boxes)))[::-1]))

    def build_entry(image, box, **more):
        return {
            "image_id": image,
            "category_id": 1,
            "bbox": [*box[:2], *(box[2:] - box[:2])],
            **more,
        }

    rows = [build_entry(i, box, area=900, iscrowd=0) for i, own in enumerate(truths) for box in own]
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(len(truths))],
        "categories": [{"id": 1}],
        "annotations": [row | {"id": i} for i, row in enumerate(rows, start=1)],
    }
    coco.createIndex()
    calls = [
        build_entry(i, b, score=s) for i, own in enumerate(found) for b, s in zip(*own, strict=True)
    ]
    peer = COCOeval(coco, coco.loadRes(calls), "bbox")
    peer.evaluate(), peer.accumulate(), peer.summarize()
    ours = compute_detection_metrics(match_detections(truths, found), 0.5)
    assert 0.1 < ours["map_50"] < 0.9
    assert [ours["map_50_95"], ours["map_50"]] == pytest.approx(peer.stats[:2], abs=1e-9)


def test_perfect_maps_give_the_boxes_back():
    boxes = np.array([[10.5, 20, 41, 47], [41, 22, 80, 49.5], [0, 100, 25, 128]])
    maps = build_target_maps(boxes, (32, 32))[..., :5]
    maps[..., 0] = logit(maps[..., 0].clip(1e-6, 0.99))
    np.testing.assert_allclose(decode_detections(maps).boxes, boxes, atol=1e-3)


def test_boxes_follow_their_nuclei_through_every_augmentation():
    y, x = np.indices((500, 700)) + 0.5
    centres = np.array([(150, 130), (420, 300), (560, 110)])
    dark = np.any([np.hypot((x - cx) / 20, (y - cy) / 12) < 1 for cx, cy in centres], axis=0)
    rgb = np.where(dark[..., None], 20, np.full((500, 700, 3), 240)).astype(np.uint8)
    boxes = np.add(np.tile(centres, 2), (-20, -12, 20, 12))
    rng, checked = np.random.default_rng(0), 0
    for _ in range(8):
        tile, moved = build_mosaic(lambda _: (rgb, boxes), [3], rng)
        assert tile.shape == (640, 640, 3)
        for left, top, right, bottom in np.rint(moved).astype(int):
            # An ellipse fills π/4 of its box, and a little less when it is tilted.
            assert 0.62 < (tile[top:bottom, left:right, 0] < 128).mean() < 0.9
            checked += 1
    assert checked > 20


@pytest.mark.parametrize("slide_count", [3, 4, 22])
def test_every_split_has_grooves_and_its_own_slides(slide_count):
    slides = np.arange(slide_count + 2).repeat(3)
    fields = pd.DataFrame({"name": "", "group": slides, "grooves": 5 * (slides < slide_count)})
    split = split_cohort(BoxCohort(fields, [], [], "slide"), 0)
    assert sorted(group for part in split for group in set(part["group"])) == sorted(set(slides))
    assert all(part["grooves"].any() for part in split)
    with pytest.raises(InputError, match="at least three slides"):
        split_cohort(BoxCohort(fields[:6], [], [], "slide"), 0)
