"""Where a deep model looked, and what it has seen before that is most like it."""

import functools
from typing import Any

import numpy as np
import streamlit as st
from plotly.colors import hex_to_rgb
from scipy.special import softmax

from pages.components.charts import show_chart
from pages.components.prediction import get_leading_class
from pages.components.text import escape_markdown
from pages.components.viewer import show_gallery
from pages.state.draft import Draft
from thyroboard.estimators.image_models import DeepModel
from thyroboard.explain.shapley import RegionValues
from thyroboard.histology.deep.cohort import find_nearest_exemplars, load_exemplars
from thyroboard.histology.deep.inference import PatchPredictions, explain_patch, extract_patch
from thyroboard.io.images import encode_data_url, encode_png
from thyroboard.plotting.charts import AGAINST, FOR, SERIES, plot_heat_map, render_heat_layer
from thyroboard.schema.assessment import Prediction
from thyroboard.schema.source import resample_image

HEAT, VOTES, SHAP = "Heat map", "Patch votes", "SHAP of a patch"
_NEAREST = 6
VOTE_COLOURS = (*SERIES[:-1], FOR)  # the last of `SERIES` is too like haematoxylin


def show_deep_evidence(
    draft: Draft, model: DeepModel, prediction: Prediction, look: PatchPredictions
) -> dict[str, Any]:
    """Show the network's evidence, and return its additions to the viewer's scene."""
    classes = model.card.classes
    with st.container(horizontal=True, gap="xsmall"):
        view = st.segmented_control(
            "Show",
            [HEAT, VOTES, SHAP],
            default=HEAT,
            required=True,
            key=draft.get_key("deep-view"),
            label_visibility="collapsed",
        )
        name = st.selectbox(
            "For the class",
            classes,
            classes.index(get_leading_class(prediction)),
            key=draft.get_key(f"class-{model.digest}-{prediction.answer}"),
            label_visibility="collapsed",
            disabled=view == VOTES,
        )
    label = classes.index(name)
    patch = _choose_patch(draft, look, label)
    rgb = _patch(model, look.source, tuple(look.boxes[patch]))
    if view == SHAP:
        _show_shap(model, rgb, label, (model.digest, look.source.digest, *look.boxes[patch], label))
    _show_nearest(model, look, patch, rgb)
    left, top, right, bottom = look.boxes[patch].tolist()
    frame = {"colour": "#fff", "points": [left, top, right, top, right, bottom, left, bottom]}
    return (
        _build_vote_layer(look, classes) if view == VOTES else _build_heat_layer(look, label, name)
    ) | {"frame": frame}


def _choose_patch(draft: Draft, look: PatchPredictions, label: int) -> int:
    """Return the patch nearest the user's click, or else the one that most favours `label`."""
    digest, point = draft.view.get("patch", (None, None))
    if digest != look.source.digest:
        return int(softmax(look.scores, axis=1)[:, label].argmax())
    return int(np.hypot(*(look.boxes.reshape(-1, 2, 2).mean(axis=1) - point).T).argmin())


_patch = functools.lru_cache(8)(extract_patch)


def _build_heat_layer(look: PatchPredictions, label: int, name: str) -> dict[str, Any]:
    return {
        "layer": encode_data_url(encode_png(render_heat_layer(look.compute_heat_map(label)))),
        "legend": [
            {"colours": [FOR], "text": f"For {name}"},
            {"colours": [AGAINST], "text": "Against it"},
        ],
    }


def _build_vote_layer(look: PatchPredictions, classes: tuple[str, ...]) -> dict[str, Any]:
    votes = look.scores.argmax(axis=1)
    fractions = np.dstack(
        [look.map_cells((votes == label)[:, None, None]) for label in range(len(classes))]
    )
    colours = [VOTE_COLOURS[label % len(VOTE_COLOURS)] for label in range(len(classes))]
    laid = np.array(list(map(hex_to_rgb, colours)))[np.nan_to_num(fractions).argmax(axis=2)]
    layer = np.dstack([laid, 130 * np.isfinite(fractions[..., 0])]).astype(np.uint8)
    return {
        "layer": encode_data_url(encode_png(layer)),
        "legend": [
            {"colours": [colour], "text": f"{name}: {count} of {len(votes)} patches"}
            for label, (name, colour) in enumerate(zip(classes, colours, strict=True))
            if (count := np.count_nonzero(votes == label))
        ],
    }


def _show_shap(model: DeepModel, rgb: np.ndarray, label: int, key: tuple) -> None:
    slot = st.empty()
    if st.session_state.get("patch-shap", (None,))[0] != key:

        def show_progress(fraction: float) -> None:
            slot.progress(fraction, "Blurring each part in turn…")

        st.session_state["patch-shap"] = key, explain_patch(model, rgb, label, show_progress)
    slot.empty()
    found: RegionValues = st.session_state["patch-shap"][1]
    show_chart(
        plot_heat_map(rgb, found.values[found.regions]), "patch-shap-chart", "SHAP by region"
    )
    st.caption(
        f"Yellow parts raise the log odds of {escape_markdown(model.card.classes[label])}, "
        "and blue ones "
        f"lower them: from {found.base:z.1f} with all blurred to "
        f"{found.base + found.values.sum():z.1f}. The strongest part gives "
        f"{max(found.values, key=abs):+z.1f}."
    )


def _show_nearest(model: DeepModel, look: PatchPredictions, patch: int, rgb: np.ndarray) -> None:
    if not (exemplars := load_exemplars(model)):
        st.caption("Training patches stay on the computer that trained the model.")
        return
    own = {
        "url": encode_data_url(encode_png(resample_image(rgb, 160 / len(rgb)))),
        "caption": "This patch",
    }
    others = [
        {
            "url": encode_data_url(exemplars.jpegs[i], "jpeg"),
            "caption": model.card.classes[exemplars.labels[i]],
        }
        for i in find_nearest_exemplars(model, exemplars, look.vectors[patch], _NEAREST)
    ]
    show_gallery(
        {"The framed patch, and the training patches nearest to it": [own, *others]}, "nearest"
    )
