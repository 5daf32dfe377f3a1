"""The nearest diagnosed images, beside the patient's own."""

import numpy as np
import streamlit as st
from PIL import Image, ImageOps

from pages.components.case.masking import get_shown_case, is_masking
from pages.components.text import escape_markdown, truncate_text
from thyroboard.cases.repository import find_case, read_library_file
from thyroboard.cases.schema import Result
from thyroboard.errors import InputError
from thyroboard.io.images import encode_data_url, encode_jpeg, read_image
from thyroboard.laboratory.embedding import embed_study
from thyroboard.laboratory.lookup import (
    ImageQuery,
    SimilarImage,
    build_result_query,
    build_study_query,
    find_nearest_images,
    get_image_kind,
)
from thyroboard.schema.assessment import ImageKind
from thyroboard.schema.study import Study
from thyroboard.summary import to_sentence_case

_TILE_PX = (480, 360)


def show_images_like_result(result: Result, case_id: str) -> None:
    if get_image_kind(result) and result.plain:
        try:
            query, jpeg = build_result_query(result), read_library_file(result.plain)
        except InputError as error:
            st.caption(escape_markdown(f"This image cannot be looked up. {error}"))
        else:
            _show_gallery(query, jpeg, case_id, column_count=6)


def show_images_like_study(kind: ImageKind, study: Study) -> None:
    try:
        embedding = embed_study(kind, study)
    except InputError as error:
        st.caption(escape_markdown(f"This image cannot be looked up. {error}"))
        return
    query = build_study_query(kind, study, embedding)
    case_id = study.origin.case if study.origin else None
    _show_gallery(query, encode_jpeg(embedding.preview), case_id, column_count=3)


def _show_gallery(
    query: ImageQuery, own_jpeg: bytes, case_id: str | None, column_count: int
) -> None:
    bar = st.empty()

    def show_progress(fraction: float) -> None:
        bar.progress(fraction, "Indexing the new cases…")

    found = find_nearest_images(query, case_id, progress=show_progress)
    bar.empty()
    if not found:
        st.caption("No other diagnosed image of this kind is saved or indexed yet.")
        return
    for index, image in enumerate([None, *found]):
        if index % column_count == 0:
            columns = st.columns(column_count, gap="xsmall")
        with columns[index % column_count].container(gap="xxsmall"):
            title = to_sentence_case(image.diagnosis) if image else "This patient"
            url = _encode_tile(image.jpeg if image else own_jpeg)
            st.image(url, width="stretch", alt=title)
            st.markdown(f"**{escape_markdown(title)}**")
            if image:
                _show_origin(image)
    st.caption(
        "The nearest is first, however far it is. Stain, camera and machine count as well as "
        "disease, so a likeness is no diagnosis."
    )


def _encode_tile(jpeg: bytes) -> str:
    """Return a data URL of the preview, padded so that the tiles of a row are equally high."""
    padded = ImageOps.pad(Image.fromarray(read_image(jpeg).rgb), _TILE_PX)
    return encode_data_url(encode_jpeg(np.asarray(padded)), "jpeg")


def _show_origin(image: SimilarImage) -> None:
    if image.file:  # a file's name may be a patient's
        st.caption("Reference image" if is_masking() else escape_markdown(image.file.name))
    elif case := find_case(image.case_id or ""):
        st.page_link(
            "pages/case.py",
            label=escape_markdown(truncate_text(get_shown_case(case).label, 20)),
            icon=":material/folder_open:",
            query_params={"case": case.id, "nodule": image.nodule or ""},
        )
