import io
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.slide_files import write_slide
from thyroboard.cases.archive import export_case
from thyroboard.cases.database import index_case, open_transaction
from thyroboard.cases.integrity import check_library, finish_backup
from thyroboard.cases.repository import delete_case, load_case, save_case
from thyroboard.cases.schema import Case, SlideReference
from thyroboard.errors import InputError
from thyroboard.io.slides import open_slide
from thyroboard.paths import use_home


@pytest.fixture
def upload(empty_home, florid):
    directory = empty_home / "drafts/browser-slide/attachments"
    directory.mkdir(parents=True)
    return write_slide(directory / "upload.tif", florid.source.rgb)


@pytest.fixture
def make_slide_case(results, upload):
    result, files = results["section"]
    reference = SlideReference(path=str(upload), digest=open_slide(upload).digest)
    nodules = {"a": {"results": {"r": result.model_copy(update={"slide": reference})}}}
    return lambda: (Case(label="Slide", nodules=nodules), files)


def get_slide_path(case):
    return Path(load_case(case.id).nodules["a"].results["r"].slide.path)


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_an_upload_outlives_its_draft_until_its_last_case_is_deleted(
    make_slide_case, upload, empty_home, monkeypatch, has_hard_links
):
    def refuse_link(*_):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    slide = open_slide(upload)
    first, second = (save_case(*make_slide_case()) for _ in range(2))
    path = get_slide_path(first)
    assert path.is_relative_to(empty_home / "library")
    assert path.samefile(upload) == has_hard_links
    assert open_slide(upload).version == slide.version  # the draft's cached tiles stay valid
    shutil.rmtree(empty_home / "drafts")
    delete_case(first.id)
    assert open_slide(get_slide_path(second)).digest == slide.digest
    with zipfile.ZipFile(io.BytesIO(export_case(second))) as archive:
        assert path.parent.name not in archive.read("case.json").decode() + str(archive.namelist())
    save_case(second.with_results("a", {"r": None}), seen=second)
    assert list(empty_home.rglob(path.parent.name)) == []


def test_a_replaced_upload_is_refused(make_slide_case, upload, bland):
    upload.unlink()
    write_slide(upload, bland.source.rgb)
    with pytest.raises(InputError, match="Upload it again"):
        save_case(*make_slide_case())


def test_a_slide_follows_a_moved_library_and_is_checked(make_slide_case, empty_home, tmp_path):
    case = save_case(*make_slide_case())
    with use_home(empty_home.rename(tmp_path / "moved")):
        get_slide_path(case).unlink()
        assert "restored its uploaded slide" in check_library().repairs[0]
        os.truncate(get_slide_path(case), 1000)
        assert "uploaded slide is damaged" in check_library().problems[0]


def test_an_upload_saved_by_the_last_release_is_stored_at_startup(make_slide_case, empty_home):
    case, _ = make_slide_case()
    with open_transaction(writing=True) as database:
        index_case(database, case)
    finish_backup()
    shutil.rmtree(empty_home / "drafts")
    assert get_slide_path(case).is_file()
