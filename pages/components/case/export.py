"""The export dialog: a preview of everything that goes out."""

from functools import partial

import streamlit as st

from pages.components.case.blackout import show_blackout_editor
from pages.components.case.downloads import show_deferred_download
from pages.components.case.masking import show_added_names
from pages.components.text import escape_markdown
from thyroboard.cases.archive import (
    SUFFIX,
    Export,
    encode_export,
    list_exported_texts,
    prepare_export,
)
from thyroboard.cases.deidentification.fields import list_other_texts, list_typed_fields
from thyroboard.cases.deidentification.files import Rectangle
from thyroboard.cases.deidentification.text import mask_added_names
from thyroboard.cases.repository import load_case
from thyroboard.cases.schema import Case, get_kind_title
from thyroboard.errors import InputError

_IMAGE_WIDTH_PX = 560


@st.dialog("Export this case", width="large", on_dismiss="rerun")
def export_dialog(case_id: str) -> None:
    try:
        _show_preview(load_case(case_id))  # loaded here, since the dialog can add names
    except InputError as error:
        st.error(escape_markdown(str(error)))


def _show_preview(case: Case) -> None:
    st.markdown(
        "This is everything that goes out. Check the text, and drag over an image to black out "
        "part of it. The saved case does not change."
    )
    fields_column, reports_column = st.columns(2)
    with reports_column:
        texts = _edit_reports(case)
    blackouts = st.session_state.setdefault(f"blackouts-{case.id}", {})
    excluded = [
        (nodule_key, key)
        for nodule_key, nodule in case.nodules.items()
        for key in nodule.results
        if not st.session_state.get(_get_include_key(case, nodule_key, key), True)
    ]
    export = prepare_export(case, texts, blackouts=blackouts, excluded=excluded)
    with fields_column:
        fields = list_typed_fields(export.case)
        st.text("\n".join(f"{title}: {text}" for title, text in fields))
        show_added_names(case, "export")
        if other_texts := list_other_texts(export.case):
            with st.expander("The text of the results and their settings"):
                st.text("\n".join(other_texts))
    _show_results(case, export, blackouts)
    # A click on a download can come before an edit has reached the server, so it takes two steps.
    if st.button("Prepare the file", type="primary"):
        make_file = partial(encode_export, export)
        show_deferred_download("Download the case", make_file, "case", export.case, SUFFIX)


def _edit_reports(case: Case) -> dict[str, str]:
    """Show each report for editing, and return its text by the original's digest."""
    texts = {}
    for digest, masked_text in list_exported_texts(case).items():
        key = f"export-text-{case.id}-{digest}"
        text = mask_added_names(st.session_state.get(key, masked_text), case.names_to_mask)
        if st.session_state.get(key) != text:
            st.session_state[key] = text
        texts[digest] = st.text_area("The report text that goes out", height=220, key=key)
    return texts


def _show_results(case: Case, export: Export, blackouts: dict[str, list[Rectangle]]) -> None:
    for nodule_number, (nodule_key, nodule) in enumerate(case.nodules.items(), start=1):
        for key, result in nodule.results.items():
            title = f"Include: {get_kind_title(result.kind)}"
            if len(case.nodules) > 1:
                title += f", nodule {nodule_number}"
            st.checkbox(title, True, key=_get_include_key(case, nodule_key, key))
            if not (images := export.images.get((nodule_key, key))):
                continue
            with st.container(horizontal=True):
                for index, image in enumerate(images):
                    widget_key = f"blackout-{case.id}-{nodule_key}-{key}-{index}"
                    rectangles = blackouts.setdefault(image.key, [])
                    with st.container(width=_IMAGE_WIDTH_PX, gap="xxsmall"):
                        content = export.files[image.digest]
                        show_blackout_editor(content, image.title, widget_key, rectangles.append)
                        st.caption(escape_markdown(image.title))
                        if rectangles:
                            st.button(
                                "Undo",
                                f"undo-{widget_key}",
                                on_click=_undo_blackout,
                                args=(rectangles,),
                            )


def _undo_blackout(rectangles: list[Rectangle]) -> None:
    del rectangles[-1:]


def _get_include_key(case: Case, nodule_key: str, result_key: str) -> str:
    return f"include-{case.id}-{nodule_key}-{result_key}"
