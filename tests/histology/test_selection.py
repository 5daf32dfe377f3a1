import cv2
import numpy as np

from thyroboard.histology.api import measure_study
from thyroboard.histology.fields import ExclusionReason, analyze_fields


def test_the_score_keeps_the_large_and_long_nuclei_that_the_papers_filter_drops():
    labels = np.zeros((420, 520), np.int32)
    for i, (y, x) in enumerate(np.mgrid[60:380:50, 60:480:50].reshape(2, -1).T.tolist(), start=1):
        axes = {11: (21, 19), 13: (24, 9), 15: (5, 7), 31: (22, 4)}.get(i, (12, 12))
        if i == 33:
            for shift in (-13, 13):
                cv2.circle(labels, (x, y + shift), 13, i, -1)
            cv2.circle(labels, (x + 12, y - 22), 9, i, -1)
        else:
            cv2.ellipse(labels, (x, y), axes, 0, 0, 360, i, -1)
    cv2.circle(labels, (3, 100), 12, 99, -1)
    rgb = np.where(labels[..., None] > 0, (90, 60, 150), (225, 150, 200)).astype(np.uint8)
    table = analyze_fields(measure_study(rgb, 0.25, nuclei=labels)).fields[0].nuclei
    reasons = table.loc[:, ["left_out", "left_out_of_score"]].apply(tuple, axis=1)
    assert reasons[reasons != ("", "")].to_dict() == {
        11: (ExclusionReason.LARGE, ""),
        13: (ExclusionReason.LONG, ""),
        15: (ExclusionReason.SMALL, ExclusionReason.SLIVER),
        31: (ExclusionReason.LONG, ExclusionReason.STROMA),
        33: (ExclusionReason.LARGE, ExclusionReason.MERGED),
        99: (ExclusionReason.CUT, ExclusionReason.CUT),
    }


def test_generated_lymphocytes_and_stroma_are_left_out_and_follicular_cells_kept(bland, florid):
    for field in (bland, florid):
        table = analyze_fields(measure_study(field.source, nuclei=field.labels)).fields[0].nuclei
        table = table[~table["cut"]].join(field.nuclei["cell"])
        scored = (table["left_out_of_score"] == "").groupby(table["cell"]).mean()
        assert scored["follicular"] > 0.9
        assert scored.drop("follicular").max() <= 0.25
