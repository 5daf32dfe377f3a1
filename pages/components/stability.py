"""The stability line under an image's answer, and the dialog in which its sweep streams."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from pages.components.charts import show_chart
from pages.components.text import escape_markdown
from pages.state.draft import Draft
from thyroboard.errors import InputError
from thyroboard.estimators.serialization import AnyModel
from thyroboard.explain.stability import (
    describe_fragility,
    get_current_sweep,
    iter_sweep,
    match_series,
)
from thyroboard.io.images import encode_data_url, encode_jpeg
from thyroboard.modality import get_modality
from thyroboard.plotting.overlay import COUNTED, draw_outlines
from thyroboard.plotting.stability import plot_sweep
from thyroboard.runtime.cache import build_cache_key
from thyroboard.schema.assessment import TRAINED_MODEL_KEY
from thyroboard.schema.source import Box, Source, resample_image
from thyroboard.schema.study import Study, Sweep, SweepSeries
from thyroboard.summary import find_densest_box, to_sentence_case

_PREVIEW_PX, _COLUMN_COUNT = 288, 4
_PREVIEW_ASPECT = 4 / 3


def show_stability(draft: Draft, kind: str, *chosen: AnyModel | None) -> None:
    """Show whether the draft's answers are fragile, with the button that tests them."""
    study, models = draft.study, tuple(filter(None, chosen))
    matched, is_complete = _match_current_series(kind, study, models)
    shown = [series for series in matched if series.subject]
    with st.container(horizontal=True, vertical_alignment="center", key="stability"):
        is_requested = st.button(
            "See the test" if is_complete else "Test stability",
            icon=":material/tune:",
            key=draft.get_key("stability"),
        )
        if study.sweep and shown:
            st.markdown(format_outcome(study.sweep, shown), width="stretch")
        else:
            st.caption("Reruns the answer under changes that should not matter.", width="stretch")
    if is_requested:
        _show_dialog(draft, kind, models)


@functools.lru_cache(16)
def _match_current_series(
    kind: str, study: Study, models: tuple[AnyModel, ...]
) -> tuple[list[SweepSeries], bool]:
    """Return the stored series that apply to the study, and whether a new sweep would add none."""
    modality = get_modality(kind)
    if not (sweep := get_current_sweep(modality, study)):
        return [], False
    assessment = modality.analyze(modality.measure(study, models), models)
    matched = list(match_series(modality, study, assessment).values())
    assert modality.sweep_plan
    card_keys = {*modality.sweep_plan.subjects, TRAINED_MODEL_KEY}
    expected = {(p.key, p.model_digest) for p in assessment.predictions if p.key in card_keys}
    return matched, bool(matched) and expected <= {(s.key, s.model_digest) for s in sweep.series}


def format_outcome(sweep: Sweep, shown: list[SweepSeries]) -> str:
    """Return the outcome as Markdown. If the first answer is stable, that precedes any caveats."""
    count, first = len(sweep.titles) - 1, shown[0]
    if caveats := [describe_fragility(sweep, series) for series in shown if series.is_fragile]:
        warning = f":orange[**{escape_markdown(' '.join(caveats))}**]"
        if first.is_fragile or first.answers[0] is None:
            return warning
        return f"**Stable:** {escape_markdown(first.subject)}.  \n{warning}"
    scores = [score for score in first.scores if score is not None]
    if first.answers[0] is None and scores:
        scale = escape_markdown(first.scale)
        return f"Under {count} changes: {min(scores):.3g} to {max(scores):.3g} ({scale})."
    return f"**Stable** under {count} ordinary changes to the image."


@st.dialog("Stability under changes that should not matter", width="large", on_dismiss="rerun")
def _show_dialog(draft: Draft, kind: str, models: tuple[AnyModel, ...]) -> None:
    status = st.empty()
    chart_column, image_column = st.columns(2)
    selector, chart = chart_column.empty(), chart_column.empty()
    grid = image_column.container(gap="xxsmall")
    rows: list[list[DeltaGenerator]] = []

    def show_preview(sweep: Sweep, index: int) -> None:
        if index % _COLUMN_COUNT == 0:
            rows.append(list(grid.columns(_COLUMN_COUNT, gap="xxsmall")))
        jpeg = draft.get_attachment_path(_build_preview_name(sweep, index)).read_bytes()
        caption = to_sentence_case(sweep.titles[index])
        rows[-1][index % _COLUMN_COUNT].image(
            encode_data_url(jpeg, "jpeg"), caption, width="stretch", alt=caption
        )

    study = draft.study
    if study.sweep and _match_current_series(kind, study, models)[1] and _has_previews(draft):
        sweep = study.sweep
        for index in range(len(sweep.titles)):
            show_preview(sweep, index)
    else:
        status.progress(0, "Testing…")
        try:
            for index, (sweep, perturbed, total_count) in enumerate(
                iter_sweep(get_modality(kind), study, models)
            ):
                if index == 0:
                    window = _find_preview_window(perturbed)
                draft.attach_file(
                    _render_preview(perturbed, window), _build_preview_name(sweep, index)
                )
                show_preview(sweep, index)
                status.progress((index + 1) / total_count, "Testing…")
                with chart:
                    figure = plot_sweep(sweep.titles, _list_plottable(sweep)[0], total_count)
                    show_chart(figure, f"sweep-step-{index}", "The answer under each change")
        except InputError as error:
            status.error(escape_markdown(str(error)))
            return
        draft.edit(lambda latest: replace(latest, sweep=sweep))

    plottable = _list_plottable(sweep)
    choice = selector.selectbox(
        "Answer",
        range(len(plottable)),
        format_func=lambda i: _format_series_title(plottable[i]),
        label_visibility="collapsed",
        key=draft.get_key("sweep-series"),
    )
    status.markdown(format_outcome(sweep, [plottable[choice]]))
    with chart:
        figure = plot_sweep(sweep.titles, plottable[choice], len(sweep.titles))
        show_chart(figure, "sweep", "The answer under each change")


def _build_preview_name(sweep: Sweep, index: int) -> str:
    return f"sweep-{build_cache_key(sweep.sources, sweep.fingerprint)[:16]}-{index}.jpg"


def _has_previews(draft: Draft) -> bool:
    """Return whether the draft has its sweep's images. One reopened from a case does not."""
    sweep = draft.study.sweep
    assert sweep
    return draft.get_attachment_path(_build_preview_name(sweep, len(sweep.titles) - 1)).exists()


def _list_plottable(sweep: Sweep) -> list[SweepSeries]:
    """Return the series that have a score, with those of the card first."""
    scored = [series for series in sweep.series if series.scores[0] is not None]
    return sorted(scored or sweep.series, key=lambda series: not series.subject)


def _format_series_title(series: SweepSeries) -> str:
    return series.question + (" (fragile)" if series.is_fragile else "")


def _find_preview_window(study: Study) -> tuple[int, np.ndarray]:
    """Return the index of the first usable image, and a box in fractions of its size."""
    usable = (not study.evidence[source.digest].rejection for source in study.sources)
    index = next((i for i, is_usable in enumerate(usable) if is_usable), 0)
    source = study.sources[index]
    return index, _compute_window(source, study.evidence[source.digest].objects)


def _compute_window(source: Source, objects: pd.DataFrame) -> np.ndarray:
    """Return a box around the only one of `objects`, or else where they are densest."""
    if len(objects) == 1:
        left, top, right, bottom = objects["outline"].iloc[0].bounds
        half_height = 0.8 * max(bottom - top, (right - left) / _PREVIEW_ASPECT)
        half_size = np.array([_PREVIEW_ASPECT * half_height, half_height])
    else:
        left, top, right, bottom = find_densest_box(source, objects)
        half_size = np.array([right - left, bottom - top]) / 4
    centre = np.array([left + right, top + bottom]) / 2
    return np.r_[centre - half_size, centre + half_size] / (source.box[2:] * 2)


def _render_preview(study: Study, window: tuple[int, np.ndarray]) -> bytes:
    """Return a JPEG of the `window` of a perturbed study, with the outlines found in it."""
    source = study.sources[window[0]]
    box = Box(*(window[1] * (source.box[2:] * 2)).round().astype(int).tolist()).clip_to(source.box)
    zoom = _PREVIEW_PX / (box.right - box.left)
    evidence = study.evidence.get(source.digest)
    outlines = evidence.objects["outline"].to_numpy() if evidence else np.array([], object)
    is_inside = shapely.intersects(outlines, shapely.box(*box))
    if (
        evidence and len(outlines) == 1 and not is_inside.any()
    ):  # another nodule was outlined, so show that one
        return _render_preview(study, (window[0], _compute_window(source, evidence.objects)))
    outlines = shapely.transform(outlines[is_inside], lambda points: (points - box[:2]) * zoom)
    preview = Source("", "", resample_image(source.read_region(box), zoom))
    colours = [COUNTED] * len(outlines)
    return encode_jpeg(draw_outlines(preview, outlines, colours, thickness_px=2, captioned=False))
