import numpy as np
import pytest
from scipy.spatial import KDTree
from skimage.color import rgb2hed

from thyroboard.estimators.image_models import TIE, Head, Patching, resolve_ties
from thyroboard.histology.deep.fine_tuning import augment_crop, transform_style
from thyroboard.histology.deep.inference import (
    SHIFT,
    find_blobs,
    locate_grid_patches,
    locate_nuclear_patches,
    prepare_patch_image,
    shift_stain,
)


def test_the_laplacian_finds_the_drawn_nuclei(bland):
    drawn = bland.nuclei.query("cell == 'follicular' and 9 < x < 695 and 9 < y < 567")
    found = find_blobs(bland.source.rgb, 14)
    assert (KDTree(found).query(drawn[["x", "y"]])[0] < 12).mean() > 0.85
    assert (bland.labels[tuple(found.astype(int).T[::-1])] > 0).mean() > 0.9


def test_each_of_wangs_patches_holds_a_tenth_of_the_nuclei():
    rng = np.random.default_rng(1)
    nuclei = np.vstack([rng.uniform(0, 2000, (300, 2)), rng.normal(700, 120, (200, 2))])
    corners, relaxed = locate_nuclear_patches(nuclei, (2000, 2000), 448)
    assert (len(corners), relaxed) == (15, False)
    for corner in corners:
        assert ((nuclei >= corner) & (nuclei <= corner + 448)).all(axis=1).sum() >= 50
        assert abs(nuclei - corner - 224).max(axis=1).min() < 1


def test_where_no_patch_can_it_says_so():
    nuclei = np.random.default_rng(1).uniform(0, 4000, (3000, 2))
    corners, relaxed = locate_nuclear_patches(nuclei, (4000, 4000), 448)
    assert (len(corners), relaxed) == (15, True)
    assert len(locate_nuclear_patches(nuclei[:0], (500, 500), 448)[0]) == 0


def test_the_grid_skips_glass_and_a_small_image_is_one_patch(bland):
    rgb = np.hstack([bland.source.rgb[:448, :448], np.full((448, 448, 3), 244, np.uint8)])
    assert locate_grid_patches(rgb, 224).tolist() == [[0, 0], [224, 0], [0, 224], [224, 224]]
    image = prepare_patch_image(
        bland.source, Patching(places="grid", side_px=512, input_px=512, mpp=0.5)
    )
    assert (image.zoom, image.rgb.shape, image.corners.tolist()) == (
        0.5,
        (512, 512, 3),
        [[0, 0]],
    )


def test_the_stain_shift_by_scikit_images_deconvolution(bland):
    rgb = bland.source.rgb
    before, after = (rgb2hed(p).mean(axis=(0, 1))[:2] for p in (rgb, shift_stain(rgb, bluer=True)))
    np.testing.assert_allclose(after / before, [SHIFT, 1 / SHIFT], rtol=0.05)


def test_fourier_adaptation_takes_the_colour_and_keeps_the_nuclei(bland, florid):
    own, other = (
        bland.source.rgb[:256, :256],
        shift_stain(florid.source.rgb[:256, :256], bluer=True),
    )
    styled = transform_style(own, other)
    np.testing.assert_allclose(styled.mean(axis=(0, 1)), other.mean(axis=(0, 1)), atol=2)
    assert (
        np.corrcoef(np.diff(styled[..., 0] / 1).ravel(), np.diff(own[..., 0] / 1).ravel())[0, 1]
        > 0.95
    )


@pytest.mark.parametrize(("level", "versions"), [("minimal", 4), ("turns", 8)])
def test_flips_and_turns(level, versions):
    rgb, rng = np.arange(27, dtype=np.uint8).reshape(3, 3, 3), np.random.default_rng(0)
    assert len({augment_crop(rgb, level, None, rng).tobytes() for _ in range(99)}) == versions


def test_fields_vote_and_a_tie_is_uncertain_in_use_and_wrong_in_evaluation():
    head = Head(weights=np.eye(2), biases=[0, 0], pooling="vote", plausible_from=[0, 0])
    sure, barely = np.array([[9.0, 0]]), np.array([[0, 0.1]])
    probabilities, call = head.pool_fields([sure, barely, barely])
    assert (call, probabilities.argmax()) == (1, 0)
    probabilities, call = head.pool_fields([sure, barely])
    assert head.choose_answers(probabilities[None], np.array([call])) == [TIE]
    for truth in (0, 1):
        assert resolve_ties(np.array([call]), np.array([truth]), probabilities[None]) == [1 - truth]
