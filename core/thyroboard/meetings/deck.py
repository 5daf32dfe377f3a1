"""A meeting as an editable PowerPoint deck, with a slide for each screen of the presentation."""

import datetime
import io
import math
from typing import Any

import numpy as np
import shapely
from pptx import Presentation
from pptx.dml.color import RGBColor
from pptx.enum.text import MSO_ANCHOR, MSO_AUTO_SIZE, PP_ALIGN
from pptx.util import Emu, Inches

from thyroboard.cases.loops import FRAMES_PER_SECOND, unpack_frames
from thyroboard.cases.pdf import MASKING_STATUS
from thyroboard.cases.repository import load_case, read_library_file
from thyroboard.cases.schema import Meeting, Result
from thyroboard.io.images import encode_jpeg, read_image
from thyroboard.meetings import images, layout
from thyroboard.meetings.masking import prepare_meeting
from thyroboard.meetings.screens import (
    GENERATED,
    Screen,
    ScreenImage,
    list_agenda_screens,
    list_case_screens,
)
from thyroboard.plotting.overlay import COUNTED, draw_outlines
from thyroboard.schema.assessment import NOTICE
from thyroboard.schema.source import Box, Source

_EMU_PER_EM = Inches(7.5) / layout.SCREEN_HEIGHT_EM
_MARGIN_EM = (layout.SCREEN_WIDTH_EM - layout.CONTENT_WIDTH_EM) / 2
_CONTENT_TOP_EM = 4.4
_TITLE_ONLY_LAYOUT = 5  # its index in python-pptx's default template
_MAX_LARGE_TITLE_LENGTH = 60  # characters
_FONT = "Arial"
_ACCENT, _FAINT, _WASH, _HIGHLIGHT = "5340A6", "565266", "F4F2F8", "E4DFF7"
_TONE_COLOURS = {"worrying": "A84800", "reassuring": "00619A", "neutral": "1E1B2B"}


def render_deck(meeting: Meeting, *, mask: bool = True) -> bytes:
    """Return the content of a `.pptx` file, with identifiers masked unless `mask` is false."""
    shown, cases = prepare_meeting(meeting, mask=mask)
    deck, footer = _create_deck(shown.title), f"{NOTICE} {MASKING_STATUS[mask]}"
    for screen in list_agenda_screens(shown, [case.label for case in cases]):
        _add_slide(deck, screen, footer)
    for case in cases:
        stored = load_case(case.id)  # a prepared case has no slide paths
        for screen in list_case_screens(case, shown.id, shown.date):
            slide = _add_slide(deck, screen, f"{GENERATED}. {footer}" if case.generated else footer)
            if image := screen.image:
                _add_image(
                    slide, images.get_result(stored, image.nodule_key, image.result_key), image
                )
    deck.save(content := io.BytesIO())
    return content.getvalue()


def _to_emu(*lengths_em: float) -> list[Emu]:
    return [Emu(round(length_em * _EMU_PER_EM)) for length_em in lengths_em]


def _create_deck(title: str) -> Any:
    deck = Presentation()
    deck.slide_width, deck.slide_height = _to_emu(layout.SCREEN_WIDTH_EM, layout.SCREEN_HEIGHT_EM)
    # The template is 4:3, so widen it for the slides that a user adds.
    for template in (deck.slide_master, *deck.slide_layouts):
        for shape in template.placeholders:
            if shape.element.xpath("./p:spPr/a:xfrm"):
                shape.left, shape.width = Emu(shape.left * 4 // 3), Emu(shape.width * 4 // 3)
    properties = deck.core_properties
    properties.title, properties.last_modified_by, properties.comments = title, "", ""
    properties.author = "Thyroboard"
    properties.created = properties.modified = datetime.datetime.now(datetime.UTC)
    return deck


def _add_slide(deck: Any, screen: Screen, footer: str) -> Any:
    slide = deck.slides.add_slide(deck.slide_layouts[_TITLE_ONLY_LAYOUT])
    title, width_em = slide.shapes.title, layout.CONTENT_WIDTH_EM
    title.left, title.top, title.width, title.height = _to_emu(_MARGIN_EM, 0.3, width_em, 2.1)
    size_em = 1.5 if len(screen.title) <= _MAX_LARGE_TITLE_LENGTH else 0.8
    _add_run(_reset_frame(title, 0).paragraphs[0], screen.title, size_em, is_bold=True)
    title.text_frame.vertical_anchor = MSO_ANCHOR.BOTTOM
    for text, top_em, size_em, colour in (
        (screen.subtitle, 2.4, 0.8, _ACCENT),
        (footer, 30.4, layout.FONT_SIZES_EM["source"], _FAINT),
    ):
        box = slide.shapes.add_textbox(*_to_emu(_MARGIN_EM, top_em, width_em, 1.3))
        _add_run(_reset_frame(box, 0).paragraphs[0], text, size_em, colour)
    font_scale = layout.select_font_scale(screen.columns)
    for index, column in enumerate(screen.columns):
        width_em = layout.get_column_width_em(len(screen.columns))
        left_em = _MARGIN_EM + index * (width_em + layout.COLUMN_GAP_EM)
        position = _to_emu(left_em, _CONTENT_TOP_EM, width_em, layout.CONTENT_HEIGHT_EM)
        _fill_column(slide.shapes.add_textbox(*position), column, font_scale)
    return slide


def _reset_frame(shape: Any, padding_em: float) -> Any:
    frame = shape.text_frame
    frame.word_wrap, frame.auto_size = True, MSO_AUTO_SIZE.NONE
    (padding,) = _to_emu(padding_em)
    frame.margin_left = frame.margin_right = frame.margin_top = frame.margin_bottom = padding
    frame.paragraphs[0].alignment = PP_ALIGN.LEFT
    return frame


def _fill_column(box: Any, column: layout.Column, font_scale: float) -> None:
    box.fill.solid()
    box.fill.fore_color.rgb = RGBColor.from_string(_HIGHLIGHT if column.is_highlighted else _WASH)
    frame = _reset_frame(box, layout.COLUMN_PADDING_EM)
    for index, source in enumerate(column.titled_paragraphs):
        paragraph = frame.add_paragraph() if index else frame.paragraphs[0]
        (paragraph.space_after,) = _to_emu(layout.PARAGRAPH_GAP_EM)
        size_em = layout.FONT_SIZES_EM[source.style] * font_scale
        colour = {"heading": _ACCENT, "source": _FAINT}.get(
            source.style, _TONE_COLOURS[source.tone]
        )
        if source.label:
            _add_run(paragraph, f"{source.label} ", size_em, colour, is_bold=True)
        _add_run(
            paragraph, source.text, size_em, colour, is_bold=source.style in layout.BOLD_STYLES
        )


def _add_run(
    paragraph: Any,
    text: str,
    size_em: float,
    colour: str = _TONE_COLOURS["neutral"],
    *,
    is_bold: bool = False,
) -> None:
    run = paragraph.add_run()
    run.text = text
    run.font.name, run.font.bold, (run.font.size,) = _FONT, is_bold, _to_emu(size_em)
    run.font.color.rgb = RGBColor.from_string(colour)


def _add_image(slide: Any, result: Result, image: ScreenImage) -> None:
    source = images.open_image(result, image.digest)
    box, view = images.find_content_box(source), image.view
    if view and not images.is_substitute(result, image.digest, source):
        edges = (*map(math.floor, view.box[:2]), *map(math.ceil, view.box[2:]))
        clipped = Box(*edges).clip_to(source.box)
        if clipped.left < clipped.right and clipped.top < clipped.bottom:
            box = clipped
    width_px, height_px = box.right - box.left, box.bottom - box.top
    em_per_px = min(layout.CONTENT_WIDTH_EM / width_px, layout.CONTENT_HEIGHT_EM / height_px)
    width_em, height_em = width_px * em_per_px, height_px * em_per_px
    left_em = (layout.SCREEN_WIDTH_EM - width_em) / 2
    position = _to_emu(left_em, _CONTENT_TOP_EM, width_em, height_em)
    if image.is_loop:
        frames = _crop_frames(unpack_frames(read_library_file(image.digest)), source, box)
        poster = io.BytesIO(encode_jpeg(frames[min(view.frame, len(frames) - 1) if view else 0]))
        if view:
            slide.shapes.add_picture(poster, *position)
        else:
            slide.shapes.add_movie(_encode_movie(frames), *position, poster, "video/mp4")
        return
    zoom = images.MAX_SIDE_PX / max(width_px, height_px)
    if not (view and view.has_outlines):
        zoom = min(zoom, 1)  # only outlines gain from enlarging
    rgb = source.read_region(box, zoom=zoom)
    if view and view.has_outlines:
        outlines = images.read_outlines(result, image.digest).polygons
        moved = shapely.transform(outlines, lambda points: (points - box[:2]) * zoom)
        rgb = draw_outlines(Source("", "", rgb), moved, [COUNTED] * len(moved), 3, captioned=False)
    slide.shapes.add_picture(io.BytesIO(encode_jpeg(rgb)), *position)


def _crop_frames(jpegs: list[bytes], still: Source, box: Box) -> list[np.ndarray]:
    """Decode a loop's frames, and crop them to `box`, which is in the pixels of its `still`."""
    frames = []
    for jpeg in jpegs:
        frame = read_image(jpeg)
        zoom = frame.box.right / still.box.right
        left, top, right, bottom = (round(edge * zoom) for edge in box)
        frames.append(frame.read_region(Box(left, top, max(right, left + 1), max(bottom, top + 1))))
    return frames


def _encode_movie(frames: list[np.ndarray]) -> io.BytesIO:
    import av

    with av.open(content := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("h264", FRAMES_PER_SECOND, {"preset": "veryfast"})
        # 4:2:0 chroma, which PowerPoint requires, needs even sides.
        stream.cctx.height, stream.cctx.width = (side + side % 2 for side in frames[0].shape[:2])
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())
    content.seek(0)
    return content
