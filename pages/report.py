"""The FNA report page: findings, Bethesda category, and classic PTC against NIFTP."""

import math
from dataclasses import replace

import streamlit as st

from pages.components.agreement_panel import show_agreement_panel
from pages.components.case.saving import save_to_case
from pages.components.charts import show_chart
from pages.components.counterfactuals import show_counterfactuals
from pages.components.draft_controls import show_new_patient_menu, show_undo_buttons
from pages.components.model_choice import choose_model, get_chosen_model
from pages.components.prediction import show_cannot_assess, show_model_card, show_model_waterfall
from pages.components.report import checklist, result, toolbar
from pages.components.report.marked_text import show_marked_text
from pages.components.report.molecular import show_molecular_card, show_molecular_form
from pages.components.report.opening import request_report
from pages.components.tabs import show_tabs
from pages.components.text import escape_markdown
from pages.components.upload import show_queued_errors
from pages.state.draft import Draft
from thyroboard.agreement.published import list_category_figures
from thyroboard.errors import InputError
from thyroboard.estimators.model import TabularModel
from thyroboard.nlp.text_kinds import TextKind
from thyroboard.plotting.explanations import plot_waterfall
from thyroboard.reports.analysis import PREDICTION_KEY, analyze, find_counterfactuals
from thyroboard.reports.bethesda import get_category_facts
from thyroboard.reports.features import build_feature_row
from thyroboard.reports.findings import read_nodules
from thyroboard.reports.molecular_risk import interpret_result
from thyroboard.reports.parsing import parse_report
from thyroboard.schema.assessment import TRAINED_MODEL_KEY, Excerpt

draft = Draft.open_page("report")
with st.container():
    show_queued_errors()
if not (study := draft.study).texts:
    request_report(draft)
    st.stop()

model = get_chosen_model(study, TabularModel)
with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
    source = toolbar.choose_text(draft)
    choose_model(draft, "report", "The paper's counts only")
    show_undo_buttons(draft)
    toolbar.show_downloads(study, model)
    saving = st.container(horizontal=True, gap="xsmall", width="content")
    show_new_patient_menu(draft, "New report", "this text and its corrections")
try:
    report = parse_report(source.content)
except InputError as error:
    st.error(escape_markdown(str(error)))
    st.stop()

corrections = [correction for correction in study.corrections if correction.source == source.digest]
text_column, result_column = st.columns([53, 47])
shap: dict[str, float] = {}
with result_column.container(gap="xsmall"):
    reading = toolbar.choose_nodule(draft, source, read_nodules(report, corrections))
    shown = replace(
        study, texts=(source,), corrections=tuple(corrections), settings={"nodule": reading.key}
    )
    with saving:
        save_to_case(draft, "report", [model], part=shown)
    assessment = analyze(source, report, reading, corrections, model)
    if assessment.reason:
        with st.container(border=True, key="result"):
            show_cannot_assess(assessment.reason)
    else:
        molecular = interpret_result(reading.category.number, reading.molecular)
        if molecular:
            show_molecular_card(molecular)
        result.show_category_card(reading, molecular)
        if report.kind is not TextKind.MOLECULAR:
            result.show_ratio_card(assessment)
        if not reading.description and report.kind is not TextKind.MOLECULAR:
            checklist.choose_description(draft, source.digest, report, reading)
        if model:
            show_model_card(model, assessment.get_prediction(TRAINED_MODEL_KEY))
        explanation = assessment.get_prediction(PREDICTION_KEY).explanation
        shap = explanation.contributions if explanation else {}
        names = ["Why"] * bool(explanation) + ["Findings"] + ["Why the model"] * bool(model)
        names.append("Molecular")
        title, tab = show_tabs(names, draft.get_key("tab"))
        if explanation and title == "Why":
            labels = {
                name: f"{report.lexicon.titles[name]}: {state}"
                for name, state in reading.states.items()
            }
            axis = "SHAP: log likelihood ratio, from NIFTP (−) to classic PTC (+)"
            ratio = f"ratio {math.exp(abs(explanation.output)):.1f}"
            figure = plot_waterfall(
                {"Together": explanation}, labels, axis, (0, "even"), output_text=ratio
            )
            with tab:
                show_chart(figure, "waterfall", axis)
                st.caption(
                    "From 59 reports (Maleki 2019). What is not mentioned adds nothing; "
                    "findings that go together count in part."
                )
                show_counterfactuals(find_counterfactuals(reading))
        elif title == "Findings":
            with tab.container(gap="xxsmall"):
                checklist.show_checklist(draft, source.digest, report, reading)
        elif title == "Molecular":
            with tab:
                show_molecular_form(draft, source.digest, reading)
        elif model:
            with tab:
                show_model_waterfall(
                    model,
                    assessment.get_prediction(TRAINED_MODEL_KEY),
                    build_feature_row(model, report, reading),
                )

with text_column.container(key="pinned"):
    show_marked_text(
        report,
        reading,
        shap,
        lambda span: draft.correct(Excerpt(source=source.digest, nodule=reading.key, span=span)),
        draft.get_key("marked"),
    )
if (number := reading.category.number) and not assessment.reason:
    figures = list_category_figures(get_category_facts(number)["numeral"])
    has_answer = model and assessment.get_prediction(TRAINED_MODEL_KEY).answer
    show_agreement_panel(figures, "bethesda", [model] if model and has_answer else [])
