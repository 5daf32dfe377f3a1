"""The disk cache and training checkpoints: bounded, private to their owner, and safe to delete."""

import hashlib
import json
import os
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from thyroboard.errors import InputError
from thyroboard.paths import ensure_private_directory, get_home, write_atomically
from thyroboard.runtime.retention import check_disk_quota

MAX_CACHE_BYTES = 4 * 2**30
_OWNER_LENGTH = 16
_CHECKSUM_BYTES = 4
# Listing the cache after every write would make a large batch quadratic.
_PRUNE_AFTER_FRACTION = 0.02
_bytes_since_pruning = MAX_CACHE_BYTES


def build_cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def build_source_key(digest: str, *parts: object) -> str:
    """Return a key that `delete_cached_sources` can find from the source's `digest`."""
    return digest[:_OWNER_LENGTH] + build_cache_key(digest, *parts)[_OWNER_LENGTH:]


def delete_cached_sources(digests: Collection[str]) -> None:
    owners = {digest[:_OWNER_LENGTH] for digest in digests}
    if not owners:
        return
    for path in _get_directory().glob("*"):
        if path.name[:_OWNER_LENGTH] in owners:
            with suppress(FileNotFoundError, IsADirectoryError):
                path.unlink()


def clear_cache() -> None:
    shutil.rmtree(_get_directory(), ignore_errors=True)


def get_or_compute[Value](
    key: str,
    compute: Callable[[], Value],
    encode: Callable[[Value], bytes] = lambda value: json.dumps(value).encode(),
    decode: Callable[[bytes], Value] = json.loads,
) -> Value:
    """Return the value cached under `key`. If there is none that decodes, compute and store it."""
    if (cached := read_cache(key)) is not None:
        with suppress(ValueError):
            return decode(cached)
    value = compute()
    write_cache(key, encode(value))
    return value


def read_cache(key: str) -> bytes | None:
    """Return exactly what was stored, or None if the entry is missing or damaged."""
    path = _get_directory() / key
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum != _compute_checksum(key, content):
        return None
    with suppress(OSError):  # a read-only cache is still usable
        os.utime(path)
    return content


def write_cache(key: str, content: bytes) -> None:
    """Keep `content` if the disk and the quota allow; a result never depends on it."""
    global _bytes_since_pruning
    with suppress(OSError, InputError):
        check_disk_quota(len(content))
        write_atomically(
            ensure_private_directory("cache") / key, _compute_checksum(key, content) + content
        )
        _bytes_since_pruning += len(content)
        if _bytes_since_pruning > _PRUNE_AFTER_FRACTION * MAX_CACHE_BYTES:
            _bytes_since_pruning = 0
            _drop_min_recently_used()


def _compute_checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)


def _get_directory() -> Path:
    return get_home() / "cache"


def _drop_min_recently_used() -> None:
    entries = [(path.stat(), path) for path in ensure_private_directory("cache").iterdir()]
    total_bytes = 0
    for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        total_bytes += stat.st_size
        if total_bytes > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)


EXPIRY_S = 14 * 24 * 3600


def get_checkpoint_path(*all_that_shapes_the_run: object) -> Path:
    """Return the run's checkpoint path. Delete that file if it is damaged, and expired ones."""
    own = (
        ensure_private_directory("checkpoints") / f"{build_cache_key(*all_that_shapes_the_run)}.pt"
    )
    for file in own.parent.iterdir():
        if file != own and time.time() - file.stat().st_mtime > EXPIRY_S:
            file.unlink(missing_ok=True)
    if own.exists() and not _is_intact(own):
        own.unlink()
    return own


def _is_intact(checkpoint: Path) -> bool:
    """Return whether the checkpoint, a zip, passes the CRC check of each member."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except Exception:  # zipfile raises several unrelated types
        return False
