import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from thyroboard import paths
from thyroboard.errors import InputError
from thyroboard.paths import ensure_private_directory, get_home, use_home, write_atomically
from thyroboard.runtime import jobs, retention
from thyroboard.runtime.cache import read_cache, write_cache
from thyroboard.runtime.jobs import Job, submit_job
from thyroboard.runtime.parallel import map_parallel
from thyroboard.runtime.retention import check_disk_quota, get_visitor_home


@pytest.fixture(autouse=True)
def small_quotas(tmp_path, monkeypatch):
    monkeypatch.setenv("THYROBOARD_HOME", str(tmp_path))
    monkeypatch.setattr(paths, "check_write_size", check_disk_quota)
    monkeypatch.setattr(retention, "MAX_VISITOR_BYTES", 250_000)
    monkeypatch.setattr(retention, "MAX_TOTAL_BYTES", 350_000)


def as_visitor(key):
    return use_home(get_visitor_home(key))


def write_draft(name, size_bytes):
    write_atomically(ensure_private_directory("drafts") / name, bytes(size_bytes))


def test_the_disk_quota_binds_each_visitor_and_all_together_but_not_the_owner():
    write_draft("large", 10**6)
    with as_visitor("first"):
        write_draft("a", 200_000)
        with pytest.raises(InputError, match="for each visitor"):
            write_draft("b", 100_000)
        write_cache("key", bytes(60_000))
        assert read_cache("key") is None
    with as_visitor("second"), pytest.raises(InputError, match="storage is full"):
        write_draft("a", 200_000)


def test_visitors_run_one_task_each_and_two_in_total():
    running, snapshots = [], []

    def run_task(key):
        running.append(key)
        snapshots.append(list(running))
        list(map_parallel(time.sleep, [0.01, 0.01]))  # a nested map needs no second slot
        running.remove(key)

    def run_map(key):
        with as_visitor(key):
            list(map_parallel(run_task, [key] * 2))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run_map, "aabbcd"))
    assert len(snapshots) == 12
    assert all(len(set(keys)) == len(keys) <= 2 for keys in snapshots)


def test_a_visitor_queues_one_job(monkeypatch):
    monkeypatch.setattr(jobs, "_JOBS", [])
    monkeypatch.setattr(Job, "_run_commands", lambda _: None)
    with as_visitor("first"):
        job = submit_job("page", "First", [["models"]])
        with pytest.raises(InputError, match="job quota"):
            submit_job("another page", "Second", [["models"]])
        job.cancel()
        assert submit_job("page", "Third", [["models"]]).home_directory == get_home()
    assert all(submit_job("owner", "Any", [["models"]]).active for _ in range(3))
