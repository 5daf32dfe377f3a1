from functools import partial

import numpy as np
import pytest

pytest.importorskip("torch", reason="Training needs the `train` extra.")

from scripts.segmenter_training.augmentation import Crops
from scripts.segmenter_training.datasets import OutlinedField, load_fields
from thyroboard.estimators.onnx_inference import load_network
from thyroboard.networks.architectures import UNet, map_loss
from thyroboard.networks.training import Schedule, Task, build_predictor, export_onnx, train_network


@pytest.mark.figures
def test_the_loop_learns_resumes_and_exports(bland, tmp_path):
    crops = Crops([OutlinedField(bland.source.rgb, bland.labels, 0.25, 0)], 0.25, seed=0)
    steps_seen, reports = [], []

    def build_batch(step):
        steps_seen.append(step)
        if steps_seen == list(range(1, 15)):
            raise KeyboardInterrupt
        rgb, maps = crops(step)
        return rgb[:, :64, :64], maps[:, :32, :32]

    task = Task(build_batch, map_loss, lambda _: np.float64(len(steps_seen)))
    build = partial(UNet, "resnet18", maps=3, pretrained=False)
    run = partial(
        train_network,
        build,
        task,
        Schedule(36, validations=3),
        tmp_path / "c.pt",
        lambda *r: reports.append(r),
    )
    with pytest.raises(KeyboardInterrupt):
        run()
    network = run()
    assert steps_seen[14:] == list(range(13, 37))
    assert reports[-1][1] < 0.8 * reports[0][1]

    rgb = bland.source.rgb[None, :112, :160].copy()
    np.testing.assert_allclose(
        load_network(export_onnx(network))(rgb), build_predictor(network)(rgb), atol=0.03
    )


def test_no_image_is_in_two_splits(shared):
    splits = [load_fields(shared / "histology", split) for split in ("train", "validation", "test")]
    assert (
        len({field.rgb.tobytes() for fields in splits for field in fields})
        == sum(map(len, splits))
        == 94
    )
