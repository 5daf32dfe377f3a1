"""Explain predictions by SHAP values, over a table's features or an image's regions."""

import itertools
import math
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from thyroboard.estimators.model import UNCERTAIN, Predictor, TabularModel, check_distribution
from thyroboard.runtime.parallel import Progress, map_parallel
from thyroboard.schema.assessment import TRAINED_MODEL_KEY, Explanation, Prediction, check_basis

EVALUATIONS = 16_000
_EXACT_EVALUATIONS_FACTOR = 2.5  # exact values may cost this many times as much as sampled ones
_BLOCK_CELLS = 4_000_000
_GLOBAL_RNG_LOCK = threading.Lock()


def _explain_coalitions(
    evaluate: Callable[[np.ndarray], np.ndarray], player_count: int, permutation_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the base value and the SHAP values of `evaluate`, by shap's permutation explainer.

    `evaluate` maps a (coalition, player) boolean array to outputs, and is called once. The values
    add up to the output exactly, and are exact up to pairwise interactions.
    """

    def run_explainer(model: Callable[[np.ndarray], np.ndarray]) -> Any:
        # shap seeds and draws from NumPy's global generator, so its state is restored afterwards.
        with _GLOBAL_RNG_LOCK:
            from shap import PermutationExplainer

            state = np.random.get_state()  # noqa: NPY002
            try:
                explainer = PermutationExplainer(model, np.zeros((1, player_count)), seed=0)
                max_evals = permutation_count * (2 * player_count + 1)
                return explainer(np.ones((1, player_count)), max_evals=max_evals, silent=True)
            finally:
                np.random.set_state(state)  # noqa: NPY002

    # A first pass collects the coalitions, so that `evaluate` runs in one batch, outside the lock.
    indices: dict[bytes, int] = {}

    def index_coalitions(masks: np.ndarray) -> np.ndarray:
        return np.array([indices.setdefault(mask.tobytes(), len(indices)) for mask in masks > 0])

    run_explainer(lambda masks: index_coalitions(masks).astype(float))
    outputs = evaluate(np.array([np.frombuffer(mask, bool) for mask in indices]))
    explanation = run_explainer(lambda masks: outputs[index_coalitions(masks)])
    return explanation.base_values[0], explanation.values[0]


def compute_exact_shap_values(outputs: np.ndarray) -> list[float]:
    """Return each player's Shapley value. `outputs` has an axis a player: absent, then present."""
    player_count = outputs.ndim
    sizes = np.indices(outputs.shape[1:]).sum(axis=0)
    coalition_counts = np.array([math.comb(player_count - 1, size) for size in range(player_count)])
    weights = 1 / (player_count * coalition_counts[sizes])
    gains = (np.diff(outputs, axis=player).squeeze(player) for player in range(player_count))
    return [float((weights * gain).sum()) for gain in gains]


def _explain_all_coalitions(
    evaluate: Callable[[np.ndarray], np.ndarray], player_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return what `_explain_coalitions` estimates, exactly, and without importing shap."""
    outputs = evaluate(np.array(list(itertools.product((False, True), repeat=player_count))))
    values = [compute_exact_shap_values(one.reshape((2,) * player_count)) for one in outputs.T]
    return outputs[0], np.transpose(values)


def compute_shap_values(
    predictor: Predictor, row: np.ndarray, evaluations: int = EVALUATIONS
) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's base probability, and (feature, class) values that sum to the output."""
    pipeline, used = predictor.pipeline, predictor.pipeline.used
    # Preparation works column by column, so rows can be mixed after it rather than before.
    target, background = map(pipeline.preparation.apply, (row[None], predictor.background))
    features = [used.index(source) for source in pipeline.preparation.sources.tolist()]
    # Each background row numbers the features differently, so that one permutation of the players
    # samples a different order for each row. That cuts the sampling error about fourfold.
    players = np.tile(np.arange(len(used)), (len(background), 1))
    players = np.random.default_rng(0).permuted(players, axis=1)

    def predict_coalitions(coalitions: np.ndarray) -> np.ndarray:
        blocks = np.array_split(coalitions, len(coalitions) * background.size // _BLOCK_CELLS + 1)
        mixed = (np.where(block[:, players[:, features]], target, background) for block in blocks)
        outputs = [pipeline.from_prepared(rows.reshape(-1, len(features))) for rows in mixed]
        return np.concatenate(outputs).reshape(len(coalitions), -1)

    if 2 ** len(used) * len(background) <= _EXACT_EVALUATIONS_FACTOR * evaluations:
        base, by_player = _explain_all_coalitions(predict_coalitions, len(used))
    else:
        permutation_count = evaluations // (2 * len(background) * (len(used) + 1))
        base, by_player = _explain_coalitions(
            predict_coalitions, len(used), int(np.clip(permutation_count, 1, 32))
        )
    by_player = by_player.reshape(len(used), len(background), -1)
    values = np.zeros((len(row), by_player.shape[2]))
    values[used] = np.take_along_axis(by_player, players.T[..., None], axis=0).mean(axis=1)
    return base.reshape(len(background), -1).mean(axis=0), values


def check_applicability(
    model: TabularModel, generated: Iterable[bool], measured_by: str
) -> str | None:
    """Return why the model does not apply to these inputs' basis or feature extractor, or None."""
    if decline_reason := check_basis(model.card.basis, generated):
        return decline_reason
    if measured_by != model.feature_extractor:
        return (
            "This model was trained on features from another segmenter, feature version or table, "
            "so the numbers do not compare. Train it again from its original files."
        )
    return None


def predict_case(
    model: TabularModel,
    row: np.ndarray,
    decline_reason: str | None = None,
    *,
    check_novelty: bool = True,
) -> Prediction:
    """Predict one encoded row. Decline with `decline_reason`, or if it is out of distribution."""
    card = model.card
    prediction = partial(
        Prediction,
        key=TRAINED_MODEL_KEY,
        question=card.question,
        basis=card.basis,
        model=card.name,
        model_digest=model.digest,
    )
    if check_novelty and not decline_reason:
        decline_reason = check_distribution(model, row[None])[0]
    if decline_reason:
        return prediction(answer=None, reason=decline_reason)
    probabilities = model.predictor.pipeline.predict_probabilities(row[None])[0]
    answer = model.predictor.choose_answers(probabilities[None])[0]
    explained = 1 if len(card.classes) == 2 else int(probabilities.argmax())
    base, values = compute_shap_values(model.predictor, row)
    is_training_case = np.isclose(model.results.rows, row, equal_nan=True).all(axis=1).any()
    return prediction(
        reason="The model trained on this very case, so this is no test of it."
        if is_training_case
        else None,
        answer=UNCERTAIN if answer < 0 else card.classes[answer],
        probabilities=dict(zip(card.classes, probabilities.tolist(), strict=True)),
        explanation=Explanation(
            scale=f"probability of {card.classes[explained]}",
            base=base[explained],
            output=probabilities[explained],
            contributions={
                card.features[i].name: values[i, explained] for i in model.predictor.pipeline.used
            },
        ),
    )


_ACROSS = 4  # superpixels along each side
_WALKS = 4  # each of which is also walked backwards


class RegionValues(NamedTuple):
    regions: np.ndarray  # each pixel's number
    values: np.ndarray  # by region; with `base` they add up to the output
    base: float


def segment_superpixels(rgb: np.ndarray) -> np.ndarray:
    """Return each pixel's SLIC superpixel index, from 0 to 15, for a square image."""
    from skimage.segmentation import slic

    # Enforcing connectivity would merge and split regions, and so change their number.
    return slic(
        rgb,
        _ACROSS**2,
        compactness=30,
        sigma=len(rgb) / 32,
        enforce_connectivity=False,
        start_label=0,
    )


def explain_regions(
    output: Callable[[np.ndarray], float], rgb: np.ndarray, progress: Progress | None = None
) -> RegionValues:
    """Return the SHAP value of each superpixel. An absent one is blurred until no cell shows."""
    regions, blurred = segment_superpixels(rgb), cv2.GaussianBlur(rgb, (0, 0), len(rgb) / 20)

    def evaluate_coalition(kept: np.ndarray) -> float:
        return output(np.where(kept[regions][..., None], rgb, blurred))

    base, values = _explain_coalitions(
        lambda masks: np.array(
            list(map_parallel(evaluate_coalition, list(masks), progress)), float
        ),
        _ACROSS**2,
        _WALKS,
    )
    return RegionValues(regions, values, float(base))
