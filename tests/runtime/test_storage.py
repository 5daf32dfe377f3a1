import os
import time
import zipfile

import pytest

from thyroboard.runtime import cache
from thyroboard.runtime.cache import get_checkpoint_path, get_or_compute, read_cache, write_cache
from thyroboard.runtime.retention import DRAFT_EXPIRY_S, delete_expired_drafts, get_draft_directory


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))


def test_cache_is_private_and_drops_the_least_recently_used(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 250)
    for age_s, key in [(20, "old but used"), (10, "unused")]:
        write_cache(key, bytes(100))
        os.utime(tmp_path / "cache" / key, (time.time() - age_s,) * 2)
    read_cache("old but used")
    write_cache("new", bytes(100))
    assert {path.name for path in (tmp_path / "cache").iterdir()} == {"old but used", "new"}
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("kept_bytes", [0, 3, 50, 103, None])
def test_a_damaged_cache_entry_is_a_miss(tmp_path, kept_bytes):
    write_cache("key", bytes(range(100)))
    assert read_cache("key") == bytes(range(100))
    path = tmp_path / "cache" / "key"
    entry = path.read_bytes()
    path.write_bytes(entry[:-1] + b"x" if kept_bytes is None else entry[:kept_bytes])
    assert read_cache("key") is None


def test_a_damaged_checkpoint_is_discarded():
    path = get_checkpoint_path("run")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.pkl", bytes(100))
    assert get_checkpoint_path("run").exists()
    path.write_bytes(path.read_bytes()[:-30])
    assert not get_checkpoint_path("run").exists()


@pytest.mark.parametrize(("idle_days", "is_kept"), [(3, True), (29, True), (31, False)])
def test_a_draft_with_corrections_is_kept_for_30_days(idle_days, is_kept):
    (directory := get_draft_directory("browser", "page")).mkdir()
    (directory / "study.json").write_text('{"corrections": [{"kind": "mark"}]}')
    os.utime(directory, (time.time() - idle_days * 86_400,) * 2)
    delete_expired_drafts()
    assert directory.exists() == is_kept


def test_drafts_expire_unless_used():
    stale, used = (get_draft_directory(key, "page") for key in ("stale", "../used"))
    for directory in (stale, used):
        directory.mkdir()
        os.utime(directory, (time.time() - DRAFT_EXPIRY_S - 1,) * 2)
    get_draft_directory("../used", "page")
    delete_expired_drafts()
    assert list(stale.parent.iterdir()) == [used]


def test_a_value_is_computed_once_unless_its_entry_cannot_be_decoded():
    values = iter([[], [1], [2]])
    assert [get_or_compute("list", lambda: next(values)) for _ in range(2)] == [[], []]
    write_cache("list", b"not JSON")
    assert [get_or_compute("list", lambda: next(values)) for _ in range(2)] == [[1], [1]]
