"""Kill a saving process at random moments, or give it a full disk. Run as a script."""

import os
import random
import resource
import signal
import sys
import time

from thyroboard.cases.database import open_transaction, read_backup
from thyroboard.cases.repository import compute_file_digest, load_case, read_library_file, save_case
from thyroboard.errors import InputError


def edit_case(case, number):
    """With a new note and a new file, so that each save writes both and deletes one."""
    content = f"{number}".encode() * 20_000
    key, result = next(iter(case.nodules["a"].results.items()))
    result = result.model_copy(update={"plain": compute_file_digest(content)})
    return case.with_changes(notes=f"{number}").with_results("a", {key: result}), {
        result.plain: content
    }


def run_kill_loop(case_id, times):
    """Kill `times` savers, each at a random point in a save, and print the acknowledged count."""
    rng, saves = random.Random(0), 0
    for index in range(times):
        acknowledged, acknowledge = os.pipe()
        before = int(load_case(case_id).notes)
        if not (child := os.fork()):
            os.write(acknowledge, f"{before}\n".encode())
            while True:
                case = load_case(case_id)
                saved = save_case(*edit_case(case, int(case.notes) + 1), seen=case)
                os.write(acknowledge, f"{saved.notes}\n".encode())
        os.close(acknowledge)
        with os.fdopen(acknowledged, "rb") as pipe:
            acknowledgements = [pipe.readline()]
            # Every fourth saver completes a save first, however loaded the machine is. Its duration
            # scales the delays, so that the kills are spread over all stages of a save.
            if index % 4 == 0:
                start_s = time.monotonic()
                acknowledgements.append(pipe.readline())
                save_duration_s = time.monotonic() - start_s
            time.sleep(rng.uniform(0, 1.2 * save_duration_s))
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            last = int([*acknowledgements, *pipe][-1])
        case = load_case(case_id)
        assert int(case.notes) in (last, last + 1)
        assert all(compute_file_digest(read_library_file(d)) == d for d in case.all_files)
        if last > before:
            assert int(read_backup(case_id).case.notes) >= last
        with open_transaction() as database:
            assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        saves += last - before
    print(saves)


def fill_up(case_id, room_bytes):
    case = load_case(case_id)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))
    try:
        save_case(*edit_case(case, 1), seen=case)
    except InputError as error:
        print(error)


if __name__ == "__main__":
    {"kill": run_kill_loop, "fill": fill_up}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
