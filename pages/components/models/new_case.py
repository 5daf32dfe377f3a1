"""A new case for any model: a typed form or a table of cases, or else its modality's page."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import streamlit as st

from pages.components.models.explaining import rank_by_influence
from pages.components.prediction import format_probability, show_model_answer, show_model_waterfall
from pages.components.tables import show_csv_download
from pages.components.text import escape_markdown
from pages.components.upload import show_file_drop
from pages.state.draft import Draft
from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.serialization import AnyModel
from thyroboard.io.tables import format_list
from thyroboard.modality import MODALITIES
from thyroboard.probing.new_cases import (
    NewCase,
    assess_new_case,
    build_prediction_table,
    predict_new_case,
    read_new_cases,
)
from thyroboard.runtime.parallel import map_parallel
from thyroboard.schema.assessment import Assessment, Basis, check_basis
from thyroboard.training.links import load_links

_SHOWN_FEATURE_COUNT = 8
_TYPED, _UPLOADED = "Type a case", "Upload a table"
_ATTACHMENT = "table"


def show_page_link(model: AnyModel) -> None:
    """Show the button that chooses `model` for the patient on its modality's page."""
    modality = model.card.modality
    if modality not in MODALITIES:
        return
    if st.button(f"Use it on the {MODALITIES[modality].title} page", icon=":material/open_in_new:"):
        Draft.of(modality).edit(
            lambda study: replace(study, model_digest=model.digest), "the choice of model"
        )
        st.switch_page(f"pages/{modality}.py")


def show_new_case(model: TabularModel, label: int) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        mode = st.segmented_control(
            "Input",
            [_TYPED, _UPLOADED],
            default=_TYPED,
            required=True,
            label_visibility="collapsed",
        )
        show_page_link(model)
    if mode == _TYPED:
        _show_form(model, label)
    else:
        _show_uploaded_table(model)


def get_typed_case(model: TabularModel) -> NewCase:
    """Return the form's case: the cohort case that it started from, if any, with every edit."""
    draft = _get_form_draft(model)
    start_index = _get_start_index(model, draft)
    row = np.full(len(model.card.features), np.nan)
    if start_index is not None:
        row = model.results.rows[start_index].copy()
    for index in range(len(row)):
        value = draft.get_value(f"feature {index}", row[index])
        row[index] = np.nan if value is None else value
    # Only a generated model's own cases, edited or not, count as generated.
    return NewCase("", row, check_basis(model.card.basis, [start_index is not None]))


def _get_form_draft(model: TabularModel) -> Draft:
    return Draft.of(f"form-{model.digest[:16]}")


def _get_start_index(model: TabularModel, draft: Draft) -> int | None:
    return draft.get_value("start", 0 if model.card.basis is Basis.GENERATED else None)


def _show_form(model: TabularModel, label: int) -> None:
    draft, case = _get_form_draft(model), get_typed_case(model)
    names, ranked = load_links(model).cases, rank_by_influence(model, label)

    def start_case(index: int | None) -> None:
        draft.start_new().set_values(start=index)

    left, right = st.columns(2, gap="large")
    with left.container(gap="xsmall"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.selectbox(
                "Start from",
                range(len(names)),
                None,
                lambda i: f"{names[i]} ({model.results.diagnoses[i]})",
                placeholder="Start from a case of the cohort…",
                label_visibility="collapsed",
                **draft.bind_widget("start", _get_start_index(model, draft), start_case),
            )
            st.button("Clear", on_click=draft.discard)
            is_complete = len(ranked) > _SHOWN_FEATURE_COUNT and st.toggle(
                f"All {len(ranked)} features", key=f"all-features-{model.digest[:16]}"
            )
        shown = ranked if is_complete else ranked[:_SHOWN_FEATURE_COUNT]
        for position, index in enumerate(shown):
            if position % 2 == 0:
                columns = st.columns(2)
            with columns[position % 2]:
                _show_feature_input(draft, model, index, case.row[index])
    with right.container(gap="xsmall"):
        if np.isnan(case.row).all():
            st.markdown("Enter the values that you know, and leave the others empty.")
        else:
            _show_prediction(model, case)


def _show_feature_input(draft: Draft, model: TabularModel, index: int, value: float) -> None:
    feature = model.card.features[index]
    title = escape_markdown(f"{feature.title} {feature.unit}")
    current: float | None = None
    if not np.isnan(value):
        current = int(value) if feature.categories else float(value)

    def store_value(entered: float | None) -> None:
        draft.set_values(**{f"feature {index}": entered})

    binding = draft.bind_widget(f"feature-{index}", current, store_value)
    if feature.categories:
        codes = range(len(feature.categories))
        format_code = feature.categories.__getitem__
        st.selectbox(title, codes, None, format_code, placeholder="Unknown", **binding)
        return
    observed = model.results.rows[:, index]
    low, high = (feature.format_value(end(observed)) for end in (np.nanmin, np.nanmax))
    is_integer = (np.nan_to_num(observed) % 1 == 0).all()
    step = 1.0 if is_integer else float(10 ** np.floor(np.log10(np.nanstd(observed) / 2)))
    placeholder = f"Unknown (seen: {low} to {high})"
    st.number_input(title, value=None, step=step, format="%.6g", placeholder=placeholder, **binding)


def _show_prediction(model: TabularModel, case: NewCase) -> None:
    prediction = predict_new_case(model, case)
    with st.container(border=True, gap="xsmall", key="model-result"):
        show_model_answer(prediction)
    show_model_waterfall(model, prediction, case.row)


def _show_uploaded_table(model: TabularModel) -> None:
    draft = Draft.of(f"table-{model.digest[:16]}")

    def accept_table(content: bytes, _name: str) -> None:
        read_new_cases(model, content)
        draft.start_new().attach_file(content, _ATTACHMENT)

    left, right = st.columns(2, gap="large")
    path = draft.get_attachment_path(_ATTACHMENT)
    with left:
        label = "A row for each case (CSV, TSV, xlsx). It needs no diagnosis column."
        show_file_drop(label, accept_table, "new-cases", several=False)
        if not path.exists():
            used = [model.card.features[i].name for i in model.predictor.pipeline.used]
            st.caption(escape_markdown(f"The model needs the columns {format_list(used, 40)}."))
            return
        cases, failures = read_new_cases(model, path.read_bytes())
        if failures:
            lines = [escape_markdown(f"{name}: {why}") for name, why in list(failures.items())[:5]]
            st.error("  \n".join([f"{len(failures):,} rows cannot be read.", *lines]))
        if not cases:
            return
        table = build_prediction_table(_assess_cases(draft, model, cases))
        show_csv_download("The predictions", lambda: table, f"predictions-{draft.id}.csv")
        probabilities = table.filter(regex="^probability of ")
        shown = table[["case", "answer"]].fillna("no answer")
        shown = shown.join(probabilities.map(format_probability, na_action="ignore").fillna(""))
        selection = st.dataframe(
            shown,
            hide_index=True,
            on_select="rerun",
            selection_mode="single-row",
            key=draft.get_key("rows"),
        ).selection
    with right.container(gap="xsmall"):
        case = cases[next(iter(selection.rows), 0)]
        st.markdown(f"**{escape_markdown(case.name)}**")
        _show_prediction(model, case)


def _assess_cases(draft: Draft, model: TabularModel, cases: Sequence[NewCase]) -> list[Assessment]:
    """Assess the uploaded cases once, and resume after a click that interrupts the work."""
    if st.session_state.get("assessed table", (None,))[0] != draft.id:
        st.session_state["assessed table"] = draft.id, []
    assessments, slot = st.session_state["assessed table"][1], st.empty()
    for assessment in map_parallel(partial(assess_new_case, model), cases[len(assessments) :]):
        assessments.append(assessment)
        slot.progress(len(assessments) / len(cases), "Explaining each row…")
    slot.empty()
    return assessments
