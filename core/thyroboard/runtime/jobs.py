"""Background jobs: the command line in a subprocess, one job at a time."""

import json
import os
import secrets
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import psutil

from thyroboard.errors import InputError
from thyroboard.paths import get_home
from thyroboard.runtime.parallel import JSON_PROGRESS_VARIABLE
from thyroboard.runtime.retention import MAX_CONCURRENT_TASKS, is_visitor_home

_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # on Windows, or a nice value
_LOCK = threading.Lock()
_QUEUE = ThreadPoolExecutor(1)
_JOBS: list[Job] = []


@dataclass
class Job:
    owner: str
    title: str
    commands: list[list[str]]  # arguments to `thyroboard`, run in turn
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    fraction: float = 0.0
    message: str = "Waiting for its turn"
    output: str = ""  # the last command's standard output
    home_directory: Path = field(default_factory=get_home)
    is_visitor: bool = field(default_factory=is_visitor_home)
    _process: subprocess.Popen[str] | None = None

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")

    def cancel(self) -> None:
        with _LOCK, suppress(ProcessLookupError):
            if self.active:
                self.state = "cancelled"
                if self._process and self._process.poll() is None:
                    self._process.terminate()  # its workers exit with it

    def _run_commands(self) -> None:
        for arguments in self.commands:
            with _LOCK:
                if self.state == "cancelled":
                    return
                self.state, self.message = "running", "Starting"
                self._process = process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "thyroboard", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    encoding="utf-8",
                    errors="replace",
                    env=os.environ
                    | {"THYROBOARD_HOME": str(self.home_directory), JSON_PROGRESS_VARIABLE: "1"},
                )
            with suppress(psutil.Error):
                psutil.Process(process.pid).nice(_LOW_PRIORITY)
            self._read_output(process)
            if process.returncode:
                break
        with _LOCK:
            if self.state == "running":
                self.state = "failed" if process.returncode else "done"

    def _read_output(self, process: subprocess.Popen[str]) -> None:
        last_line = "It stopped without saying why. The computer may be short of memory."
        with process:
            for line in process.stdout or ():
                match _parse_json_line(line):
                    case {"event": "progress", "fraction": fraction, "message": message}:
                        self.fraction, self.message = fraction, message
                    case dict():
                        self.output = line
                    case _:
                        last_line = line.strip()
        if process.returncode:
            self.message = last_line


def _parse_json_line(line: str) -> object:
    with suppress(ValueError):
        return json.loads(line)
    return None


def submit_job(owner: str, title: str, commands: list[list[str]]) -> Job:
    job = Job(owner, title, commands)
    with _LOCK:
        if job.is_visitor:
            homes = [other.home_directory for other in _JOBS if other.is_visitor and other.active]
            if job.home_directory in homes or len(homes) >= MAX_CONCURRENT_TASKS:
                raise InputError("The demo's job quota is in use. Wait for a job to finish.")
        _JOBS.append(job)
    _QUEUE.submit(job._run_commands)
    return job


def list_jobs(owner: str) -> list[Job]:
    return [job for job in _JOBS if job.owner == owner]


def remove_job(job: Job) -> None:
    job.cancel()
    with suppress(ValueError):
        _JOBS.remove(job)


def cancel_all_jobs() -> None:
    for job in _JOBS:
        job.cancel()
