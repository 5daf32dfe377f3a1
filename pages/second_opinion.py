"""The Second opinion page: from a few fields and a checklist to a WHO category."""

from functools import partial

import streamlit as st

from pages.components.case.masking import is_masking, show_masking_menu
from pages.components.case.saving import save_to_case
from pages.components.case.similar import show_similar
from pages.components.case.similar_images import show_images_like_study
from pages.components.download import show_download_button
from pages.components.draft_controls import show_new_patient_menu, show_undo_buttons
from pages.components.fields.scale import show_scale_menu
from pages.components.fields.state import FieldReceiver, measure_draft
from pages.components.histology.result import show_result_card
from pages.components.histology.state import add_control, get_analysis, get_models
from pages.components.model_choice import select_default_model
from pages.components.prediction import show_verdict
from pages.components.upload import accept_pasted_files, show_file_drop, show_queued_errors
from pages.state.draft import Draft
from thyroboard.cases.pdf import render_consultation_pdf
from thyroboard.cases.recording import record_study
from thyroboard.cases.schema import MAX_LINE_LENGTH
from thyroboard.estimators.image_models import AnyClassifier
from thyroboard.histology.consultation import (
    NEXT_STEPS_SOURCE,
    compose_report_text,
    describe_expert_agreement,
    list_next_steps,
)
from thyroboard.histology.fields import HistologySettings
from thyroboard.histology.modality import HistologyModality
from thyroboard.histology.who import (
    COMBINED_INVASION,
    INCOMPLETE,
    ITEMS,
    SOURCE,
    evaluate_checklist,
    get_applicable_items,
    update_entries,
)
from thyroboard.io.images import encode_data_url, encode_jpeg
from thyroboard.schema.assessment import Basis
from thyroboard.schema.study import Study

draft = Draft.open_page("histology")  # shared, so that the Histology page has the evidence in full
accept_pasted_files(FieldReceiver(draft, is_paste=True))
with st.container():
    show_queued_errors()
    study = measure_draft(draft, HistologyModality())
select_default_model(draft, "histology")
settings, models = HistologySettings(**study.settings), get_models(study)


def store_entry(key: str, answer: str | None) -> None:
    now = HistologySettings(**draft.study.settings)
    entries = update_entries(now.checklist, key, answer)
    if key == "nuclei" and not now.shown:  # Undo cannot make a reader blind again
        draft.update_settings(None, blind_score=answer, shown=True)
    draft.update_settings(
        f"the entry “{ITEMS.get(key, COMBINED_INVASION).title}”", checklist=entries
    )


def show_fields(study: Study) -> None:
    found, reading = HistologyModality().summarize(study), get_analysis(study)
    field = reading.lead or reading.fields[0]
    if found.images:
        st.image(
            encode_data_url(encode_jpeg(found.images[settings.shown][60:-60]), "jpeg"),
            width="stretch",
            alt="The most cellular part of the tumour",
        )
    show_scale_menu(draft, field.source, can_trace_bar=False)
    if study.sources[0].generated:
        st.caption("Generated example, not a patient.")
    if not settings.shown:
        st.button(
            "Show the software's reading",
            help="Or enter your own nuclear score first, and it is recorded as made blind.",
            on_click=draft.update_settings,
            args=(None,),
            kwargs={"shown": True},
        )
        return
    show_result_card(draft, reading, field)
    st.page_link(
        "pages/histology.py", label="See every nucleus, and why", icon=":material/arrow_forward:"
    )
    if found.profile and st.toggle("Similar cases", key=draft.get_key("similar")):
        generated = any(source.generated for source in study.sources)
        show_images_like_study(HistologyModality.image_kind, study)
        show_similar(found.profile, generated, study.origin.case if study.origin else None)


fields_column, checklist_column = st.columns([44, 56], gap="medium")
with fields_column.container(gap="xsmall"):
    with (
        st.popover(
            "Add images",
            icon=":material/add_photo_alternate:",
            key=draft.get_key(f"images-{len(study.sources)}"),
        )
        if study.sources
        else st.container()
    ):
        show_file_drop("H&E fields of the tumour, at 20× or 40×", FieldReceiver(draft), "tumour")
        show_file_drop(
            "This patient's normal follicles", partial(add_control, FieldReceiver(draft)), "normal"
        )
    if study.sources:
        show_fields(study)

with checklist_column.container(gap="xsmall"):
    opinion = evaluate_checklist(settings.checklist)
    with st.container(border=True, gap="xsmall", key="who"):
        tone = "gray" if opinion.category == INCOMPLETE else "violet"
        show_verdict(opinion.category, tone, Basis.LITERATURE, key="who")  # type: ignore[arg-type]
        if settings.checklist:
            st.markdown(
                " ".join(opinion.notes) or "This follows from your entries alone.", help=SOURCE
            )
            if steps := list_next_steps(settings.checklist):
                st.markdown(f"**Next step:** {' '.join(steps)}", help=NEXT_STEPS_SOURCE)
            if sentences := describe_expert_agreement(settings.checklist):
                st.caption(f"Experts on the deciding criterion. {' '.join(sentences)}")
        else:
            st.markdown(
                "Go through the checklist, and this names the WHO category that it implies."
            )
    with st.container(gap="xxsmall"):
        items = get_applicable_items(settings.checklist)
        if "invasion" in settings.checklist:  # from a saved case
            items = {"invasion": COMBINED_INVASION} | items
        for key, item in items.items():
            answer, options = settings.checklist.get(key), item.options
            if answer and answer not in options:  # a range from a saved case, such as "3 or more"
                options = (*options, answer)
            with st.container(horizontal=True, vertical_alignment="center", key=f"entry-{key}"):
                explanation = item.definition and f"{item.definition}  \n**Mimics:** {item.mimics}"
                st.markdown(item.title, width=220, help=explanation or None)
                st.segmented_control(
                    item.title,
                    options,
                    format_func=lambda option: option[0].upper() + option[1:],
                    label_visibility="collapsed",
                    **draft.bind_widget(f"who-{key}", answer, partial(store_entry, key)),
                )
    with st.container(horizontal=True, gap="xsmall"):
        label = st.text_input(
            "Reference",
            max_chars=MAX_LINE_LENGTH,
            placeholder="Reference for the sheet",
            label_visibility="collapsed",
            **draft.bind_widget(
                "reference",
                draft.get_value("reference", ""),
                lambda text: draft.set_values(reference=text),
            ),
        )
        chosen: list[AnyClassifier] = [model for model in models if model]
        show_download_button(
            "Consultation sheet",
            lambda: render_consultation_pdf(
                record_study("histology", study, chosen), label, mask=is_masking()
            ),
            "consultation.pdf",
            draft.get_key("sheet"),
        )
        save_to_case(draft, "histology", models)
        show_undo_buttons(draft)
        show_masking_menu()
        show_new_patient_menu(draft, "New patient", "these images and entries")
    if report_text := compose_report_text(settings.checklist):
        st.markdown("**Wording for your report**")
        st.code(report_text, language=None, wrap_lines=True)
    if opinion.turning_points:
        lines = "".join(f"\n- {line}" for line in opinion.turning_points)
        st.markdown(f"**One entry would change it**{lines}")
