import subprocess
import sys
import time
from contextlib import suppress

import psutil

_SCRIPT = """
import time
from thyroboard.runtime import parallel

parallel.count_workers = lambda: 2
for _ in parallel.map_parallel(time.sleep, [0, 0, 600, 600], processes=True):
    print(flush=True)
"""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_workers_exit_when_their_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", _SCRIPT], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        workers = psutil.Process(parent.pid).children()
        parent.kill()
        deadline_s = time.monotonic() + 60
        while any(map(is_alive, workers)) and time.monotonic() < deadline_s:
            time.sleep(0.05)
    survivors = list(filter(is_alive, workers))
    for worker in survivors:
        worker.kill()
    assert (len(workers) >= 2, survivors) == (True, [])
