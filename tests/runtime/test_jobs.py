import time

import pytest

from thyroboard.runtime.jobs import list_jobs, submit_job


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.figures
def test_jobs_queue_cancel_fail_and_finish(tmp_path):
    long = submit_job("me", "long", [["examples", "cohort", str(tmp_path)], ["models"]])
    failing = submit_job(
        "me", "failing", [["agreement", str(tmp_path / "none.csv")], ["models", "--json"]]
    )
    last = submit_job("someone else", "last", [["models", "--recipes", "--json"]])
    wait_until(lambda: long.fraction > 0)
    assert (long.message.startswith("Drawing"), long.output) == (True, "")
    assert (long.state, failing.state) == ("running", "waiting")
    long.cancel()
    wait_until(lambda: not last.active)
    assert [job.state for job in (long, failing, last)] == ["cancelled", "failed", "done"]
    assert not (tmp_path / "readers.csv").exists()
    assert (failing.message.endswith("There is no such file."), failing.output) == (True, "")
    assert "presets" in last.output
    assert list_jobs("me") == [long, failing]
