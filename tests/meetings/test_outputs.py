import io
import shutil
import zipfile

import av
import numpy as np
import pptx
import pypdf
import pytest
from PIL import Image

from tests.io.videos import encode_video
from tests.meetings.board import DATE, IDENTIFIERS, create_board, draw_screen
from thyroboard import meetings
from thyroboard.cases.archive import export_case, import_case
from thyroboard.cases.deidentification.fields import prepare_case
from thyroboard.cases.intake import read_item, run_items
from thyroboard.cases.loops import unpack_frames
from thyroboard.cases.repository import load_case, read_library_file, save_case
from thyroboard.cases.schema import Case, View
from thyroboard.meetings import images, layout
from thyroboard.meetings.screens import list_case_screens
from thyroboard.paths import use_home
from thyroboard.runtime.retention import get_visitor_home


@pytest.fixture(scope="module")
def board_directory(tmp_path_factory):
    with use_home((directory := tmp_path_factory.mktemp("board")) / "home"):
        create_board(directory)
    return directory


@pytest.fixture
def meeting(board_directory, empty_home):
    shutil.copytree(board_directory / "home", empty_home)
    return meetings.load_meeting(f"{DATE}")


def list_screens(case):
    return list_case_screens(prepare_case(case), "today", DATE)


def mark_view(subtitle, box, **details):
    image = next(s.image for s in list_screens(load_case("whole")) if subtitle in s.subtitle)
    view = View(image=image.digest, box=box, **details)
    return images.set_view_marked("whole", *image[:2], view, is_marked=True)


def test_the_sequence_has_every_image_and_caveat_and_no_empty_card(meeting):
    case = mark_view("image 2 of 3", (0, 0, 90, 60))
    screens = list_screens(case)
    subtitles = [screen.subtitle for screen in screens]
    assert subtitles[:2] + subtitles[-1:] == [
        "History and question",
        "Nodules",
        "Options and decision",
    ]
    assert len({screen.key for screen in screens}) == len(screens)
    (index,) = [index for index, own in enumerate(screens) if own.image and own.image.view]
    assert subtitles[index] == f"{subtitles[index - 1]} · marked view 1"
    assert sum(screen.image is not None for screen in screens) == 10 + 1
    texts = {own.text for s in screens for column in s.columns for own in column.paragraphs}
    caveats = {caveat for result in case.iter_results() for caveat in result.summary.caveats}
    assert len(caveats) > 3
    assert caveats <= texts
    assert "Not assessed" not in texts


def test_long_text_moves_to_further_screens_and_loses_no_word():
    words = [f"word{number}" for number in range(900)]
    columns = [
        layout.Column("Long", tuple(layout.split_lines(" ".join(words) + "\n" + "ก" * 3000))),
        layout.Column("Empty", ()),
        *[layout.Column("Short", (layout.Paragraph("."),))] * 4,
    ]
    *long_screens, first, second = layout.paginate_columns(columns, 3)
    assert (len(first), len(second)) == (2, 2)
    texts = ["".join(own.text for own in column.paragraphs) for (column,) in long_screens]
    assert "".join(texts).replace(" ", "") == "".join(words) + "ก" * 3000
    assert max(map(len, texts)) < 20 * 120  # lines, and characters a line


def test_an_option_stays_under_its_nodule_on_a_further_screen():
    paragraphs = []
    for number in range(1, 15):
        paragraphs += layout.split_lines(f"{number}", "heading")
        paragraphs += layout.split_lines(f"{number}\n" * (number % 4 + 1))
    screens = layout.paginate_columns([layout.Column("Options", tuple(paragraphs))], 2)
    assert len(screens) > 2
    for (column,) in screens:
        first, second, *_, last = column.paragraphs
        assert (first.style, first.text, last.style) == ("heading", second.text, "body")


def test_the_deck_is_editable_masked_and_has_every_image(meeting):
    mark_view("image 2 of 3", (-20, 10, 120, 70), has_outlines=True)
    mark_view("cine loop", (100, 100, 300, 200), frame=99)
    meetings.record_decision(meeting, "whole", "Tell Okafor\nCheck <calcium> & PTH\x1b")
    content = meetings.render_deck(meeting)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert not IDENTIFIERS.search(b"".join(files.values()).decode("latin-1"))
    (movie,) = [own for name, own in files.items() if name.endswith(".mp4")]
    assert len(list(av.open(io.BytesIO(movie)).decode())) == 4
    deck = pptx.Presentation(io.BytesIO(content))
    shapes = [shape for slide in deck.slides for shape in slide.shapes]
    assert deck.slides[0].shapes.title.text == "Tumour board, 2031-03-04"
    assert any("Check <calcium> & PTH" in own.text for own in shapes if own.has_text_frame)
    assert sum(not shape.has_text_frame for shape in shapes) == 10 + 2
    assert any(
        own.width == pytest.approx(2 * own.height) for own in shapes if hasattr(own, "image")
    )
    for shape in shapes:
        assert 0 <= shape.left < shape.left + shape.width <= deck.slide_width
        assert 0 <= shape.top < shape.top + shape.height <= deck.slide_height


def test_no_scan_shows_its_frame_and_a_loop_is_not_exported(meeting):
    case = mark_view("cine loop", (0, 0, 90, 60))
    case = mark_view("Ultrasound", (0, 0, 90, 60))
    (scan,) = [result for result in case.iter_results() if result.loops]
    ((still_digest, loop),) = scan.loops.items()
    jpegs = [
        images.encode_overview(scan, still_digest),
        *unpack_frames(read_library_file(loop.file)),
    ]
    assert draw_screen(1)[0].rgb[:16].max() > 200
    assert [np.asarray(Image.open(io.BytesIO(jpeg)))[:16].max() < 9 for jpeg in jpegs] == [True] * 5
    imported = import_case(export_case(case))
    (screen,) = [s for s in list_screens(imported) if s.image and s.image.view]
    assert not any(result.loops for result in imported.iter_results())
    assert "Ultrasound" in screen.subtitle
    (slide,) = [result for result in imported.iter_results() if result.slide]
    substitute = images.open_image(slide, slide.slide.digest)  # an export has no slide's path
    assert images.is_substitute(slide, slide.slide.digest, substitute)


def test_a_visitor_gets_no_slide_from_outside_its_home(meeting, empty_home):
    (result,) = [result for result in load_case("whole").iter_results() if result.slide]
    assert images.open_image(result, result.slide.digest).box == (0, 0, 1536, 1024)
    shutil.copytree(
        empty_home / "library", (visitor_home := get_visitor_home("a" * 32)) / "library"
    )
    with use_home(visitor_home):
        source = images.open_image(result, result.slide.digest)
    assert images.is_substitute(result, result.slide.digest, source)


def test_a_dropped_loop_keeps_its_frames_when_its_result_is_saved_again():
    item = read_item(encode_video([draw_screen(1)[0].rgb] * 3), "sweep.mp4")
    ((result, files),) = run_items([item], None, None)
    (loop,) = result.loops.values()
    assert loop.frame_count == len(unpack_frames(files[loop.file])) == 3
    assert result.model_copy(update={"loops": {}}).with_annotations_from(result) == result


@pytest.mark.parametrize(
    ("text", "font"),
    [
        ("갑상선 결절", "NanumSquare"),
        ("ต่อมไทรอยด์", "NotoSansThai"),
        ("الغدة الدرقية", "NotoSansArabic"),
    ],
)
def test_the_minutes_embed_a_bundled_font_for_each_script(text, font):
    meeting = meetings.create_meeting(DATE, [], [save_case(Case(label="A", question=text)).id])
    (page,) = pypdf.PdfReader(io.BytesIO(meetings.render_minutes_pdf(meeting, mask=False))).pages
    assert any(font in own["/BaseFont"] for own in page["/Resources"]["/Font"].values())


def test_an_attendee_who_is_named_only_in_a_case_is_masked():
    case = save_case(Case(label="Surname: Tulip"))
    meeting = meetings.create_meeting(DATE, ["Tulip family", "Surgery"], [case.id])
    assert "Attendees: █████ family; Surgery" in meetings.format_minutes(meeting)
    assert "Attendees: Tulip family" in meetings.format_minutes(meeting, mask=False)
