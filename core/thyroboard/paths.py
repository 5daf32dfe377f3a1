"""Locate the app, the bundled models and the user's home, and write files there atomically."""

import errno
import gc
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import platformdirs

from thyroboard.errors import InputError

_PACKAGE = Path(__file__).resolve().parent
# An editable install also holds a copy in `_app`, which goes stale, so the checkout comes first.
APP_DIRECTORY = _PACKAGE.parents[1] if _PACKAGE.parent.name == "core" else _PACKAGE / "_app"
BUNDLED_MODELS = APP_DIRECTORY / "models"
IS_WINDOWS = os.name == "nt"
FONT_DIRECTORY = Path(__file__).with_name("fonts")  # Korean, Thai and Arabic


_current_home: ContextVar[Path] = ContextVar("home")


def get_home() -> Path:
    """Return the home directory of the user whom the current thread serves."""
    return _current_home.get(None) or find_home()


@contextmanager
def use_home(directory: Path) -> Iterator[None]:
    token = _current_home.set(directory)
    try:
        yield
    finally:
        _current_home.reset(token)


def bind_to_home[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Wrap `function` so that it uses the caller's home directory in any thread."""
    return partial(_call_with_home, get_home(), function)


def _call_with_home[Result](
    directory: Path, function: Callable[..., Result], *arguments: object
) -> Result:
    with use_home(directory):
        return function(*arguments)


def get_owner_home() -> Path:
    chosen = os.environ.get("THYROBOARD_HOME") or platformdirs.user_data_dir("thyroboard", False)
    return Path(chosen).expanduser()


# The dashboard replaces this, to give each visitor a separate home.
find_home: Callable[[], Path] = get_owner_home


# The dashboard sets this to enforce its visitors' quota. It is given the size of a large write.
check_write_size: Callable[[int], None] | None = None
_LARGE_WRITE_BYTES = 2**16  # smaller writes always pass, so that a full home can still be cleared


def ensure_private_directory(name: str) -> Path:
    """Return the directory `name` in the user's home, creating it with mode 700 if missing."""
    parent = ensure_private_directory(name.rpartition("/")[0]) if "/" in name else get_home()
    directory = parent / Path(name).name
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"Thyroboard cannot write to its home directory: {error.strerror}. Make it writable, "
            "or set THYROBOARD_HOME to another directory."
        ) from error
    return directory


# A module that caches open files appends the function that clears its cache.
open_file_cache_clearers: list[Callable[[], None]] = []
_RETRY_DELAYS_S = (0.01, 0.05, 0.2, 0.5)


def retry_while_in_use(operation: Callable[..., object], *arguments: object) -> None:
    """Call `operation`, which replaces or deletes files, again after each `PermissionError`.

    Windows raises that while a file is open, whether in a cache, another thread or a virus scanner.
    """
    for delay_s in _RETRY_DELAYS_S:
        with suppress(PermissionError):
            operation(*arguments)
            return
        for clear_cache in open_file_cache_clearers:
            clear_cache()
        gc.collect()  # closes the files that reference cycles held
        time.sleep(delay_s)
    operation(*arguments)


def delete_directory(directory: Path) -> None:
    """Delete as much of `directory` as can be deleted, and raise no error."""
    try:
        retry_while_in_use(shutil.rmtree, directory)
    except OSError:
        shutil.rmtree(directory, ignore_errors=True)


def write_atomically(path: Path, content: bytes, *, durably: bool = False) -> None:
    """Write `content` so that a reader or a crash sees either the old file or the new one.

    With `durably`, wait for the disk, so that the write also survives a power failure.
    """
    if check_write_size and len(content) > _LARGE_WRITE_BYTES:
        check_write_size(len(content))
    temporary_path = path.with_name(f"{secrets.token_hex(8)}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            if durably:
                file.flush()
                os.fsync(file.fileno())
        retry_while_in_use(temporary_path.replace, path)
    except OSError as error:
        with suppress(OSError):
            temporary_path.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from error
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise
    if durably:
        _sync_directory(path.parent)


def link_or_copy(source: Path, target: Path) -> None:
    """Atomically and durably make `target` a hard link to `source`, or else a copy of it."""
    temporary_path = target.with_name(f"{secrets.token_hex(8)}.partial")
    try:
        try:
            temporary_path.hardlink_to(source.resolve())
        except OSError:  # another volume, or a file system without hard links
            shutil.copyfile(source, temporary_path)
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        retry_while_in_use(temporary_path.replace, target)
    finally:
        temporary_path.unlink(missing_ok=True)
    _sync_directory(target.parent)


def _sync_directory(directory: Path) -> None:
    if IS_WINDOWS:  # it cannot open a directory
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
